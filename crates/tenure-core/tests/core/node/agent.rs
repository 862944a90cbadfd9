use tenure_core::LeaseConfig;
use tenure_core::basis::StoreError;
use tenure_core::node::{Activity, Agent, EventKind, Phase, Report, Rules};

use super::{Site, id, name, relay, token};

#[test]
fn a_node_that_is_forgotten_as_it_comes_back_reports_again() {
    let mut site = Site::new();
    let (mut lapsed, _twin) = (site.node(1, "a", &[]), site.node(2, "a", &[]));
    lapsed.handle_presence(0, Some(token(2)));
    site.step(&mut lapsed);
    site.term(2, "a", &[1]);
    assert_eq!(site.state().report(id(1)), None);
    site.settle(&mut lapsed);
    assert_eq!(site.state().report(id(1)).unwrap().phase, Phase::Active);
}

#[test]
fn a_goodbye_that_is_forgotten_at_once_is_not_said_again() {
    let mut site = Site::new();
    let (mut leaver, _twin) = (site.node(1, "a", &[]), site.node(2, "a", &[]));
    leaver.update(0, |report| report.phase = Phase::Stopped);
    site.step(&mut leaver);
    site.term(2, "a", &[]);
    site.settle(&mut leaver);
    assert_eq!((site.count(EventKind::NodeStopped), site.state().report(id(1))), (1, None));
}

#[test]
fn a_first_report_that_lands_after_its_node_is_forgotten_repeats_no_event() {
    let mut site = Site::new();
    site.node(2, "a", &[]);
    let mut leaver = Agent::new(id(1), Report::new(name("a"), "0"), LeaseConfig::default());
    leaver.handle_presence(0, Some(token(1)));
    site.step(&mut leaver);
    let late = leaver.poll_request(site.now).unwrap().request;
    leaver.handle_answer(site.now, Err(StoreError::timed_out()));
    leaver.update(0, |report| report.phase = Phase::Stopped);
    site.settle(&mut leaver);
    site.term(2, "a", &[]);
    assert_eq!(site.state().report(id(1)), None);
    site.serve(late);
    assert_eq!(site.count(EventKind::NodeJoined), 2);
}

#[test]
fn a_goodbye_after_lost_history_is_said_once() {
    let mut site = Site::new();
    site.node(2, "a", &[]);
    let backup = site.store.clone();
    let mut leaver = site.node(1, "a", &[]);
    site.store = backup;
    site.wait(30);
    site.step(&mut leaver);
    leaver.update(0, |report| report.phase = Phase::Stopped);
    site.step(&mut leaver);
    site.term(2, "a", &[]);
    site.settle(&mut leaver);
    assert_eq!(site.count(EventKind::NodeStopped), 1);
}

#[test]
fn an_idle_node_restores_a_report_that_the_store_lost_unnoticed() {
    let mut site = Site::new();
    let mut agent = site.node(1, "a", &relay());
    site.term(1, "a", &[]);
    site.settle(&mut agent);
    let backup = site.store.clone();
    agent.handle_running(site.now, 0, &name("relay"), token(7));
    site.settle(&mut agent);
    site.store = backup;
    site.wait(30);
    site.settle(&mut agent);
    let activity = site.state().report(id(1)).unwrap().work[&name("relay")].activity;
    assert_eq!(activity, Activity::Running(token(7)));
}

#[test]
fn a_report_of_many_long_failures_fits_a_commit() {
    let names: Vec<_> = (0..6_000).map(|nth| format!("s{nth}")).collect();
    let services: Vec<_> = names.iter().map(|it| (it.as_str(), Rules::default())).collect();
    let mut site = Site::new();
    let mut agent = site.node(1, "a", &services);
    site.term(1, "a", &[]);
    site.step(&mut agent);
    site.step(&mut agent);
    let escaped_sixfold = "\u{1b}".repeat(500);
    names.iter().for_each(|it| agent.handle_ended(site.now, 0, &name(it), Some(&escaped_sixfold)));
    site.settle(&mut agent);
    let state = site.state();
    assert!(state.report(id(1)).unwrap().work.values().all(|work| work.failures == 1));
}
