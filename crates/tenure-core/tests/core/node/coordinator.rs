use tenure_core::basis::StoreError;
use tenure_core::node::{Coordinator, Duty, Phase, Policy, Rules};
use tenure_core::records::{Answer, Request};

use super::{Site, id, name, relay, token};

#[test]
fn a_restart_under_the_same_label_does_not_make_a_shutdown_a_failure() {
    let policy = Policy::FailureRecovery;
    let services = [("relay", Rules { policy, prefer: Some(name("a")), ..Rules::default() })];
    let mut site = Site::new();
    site.node(1, "a", &services);
    let mut rescuer = site.node(2, "b", &services);
    site.term(2, "b", &[]);
    site.term(2, "b", &[1]);
    assert_eq!(site.state().placements[&name("relay")].node, Some(id(2)));
    rescuer.update(0, |report| report.phase = Phase::Stopped);
    site.settle(&mut rescuer);
    site.node(3, "b", &services);
    site.term(3, "b", &[]);
    assert_eq!(site.state().placements[&name("relay")].reason, "it waits for a");
    assert_eq!(site.state().report(id(2)), None);
}

#[test]
fn the_drain_of_a_twin_outlasts_its_lapse() {
    let mut site = Site::new();
    let (mut drained, _twin) = (site.node(1, "a", &[]), site.node(2, "a", &[]));
    site.put(&format!("nodes/state/node/{}/intent", id(1)), r#"{"drained":true,"stop":false}"#);
    site.term(2, "a", &[1]);
    drained.handle_presence(0, Some(token(2)));
    site.settle(&mut drained);
    assert!(site.state().is_drained(id(1)));
}

#[test]
fn a_drained_node_that_is_handed_the_token_keeps_it_for_a_duration() {
    let mut site = Site::new();
    site.node(1, "a", &[]);
    site.node(2, "b", &[]);
    let mut first = site.coordinator(1, "a");
    assert!(!site.coordinate(&mut first, &[]));
    site.put("nodes/state/drain/a", "true");
    assert!(site.coordinate(&mut first, &[]));
    let mut second = site.coordinator(1, "a");
    assert!(!site.coordinate(&mut second, &[]));
    site.wait(10);
    assert!(site.coordinate(&mut second, &[]));
}

/// Serves the coordinator up to its first commit, which then times out.
fn hold_back_commit(site: &mut Site, coordinator: &mut Coordinator) -> Request {
    for _ in 0..100 {
        while let Some(Duty::Watch(node)) = coordinator.poll_duty() {
            coordinator.handle_seized(site.now, node);
        }
        site.now = site.now.max(coordinator.next_deadline().unwrap());
        let request = coordinator.poll_request(site.now, 0).unwrap().request;
        if matches!(request, Request::Commit(_)) {
            coordinator.handle_answer(site.now, Err(StoreError::timed_out()));
            return request;
        }
        coordinator.handle_answer(site.now, Ok(site.serve(request)));
    }
    panic!("the coordinator commits nothing");
}

#[test]
fn a_late_commit_does_not_bury_a_node_that_is_back() {
    let mut site = Site::new();
    let (_, mut lapsed) = (site.node(1, "a", &relay()), site.node(2, "b", &relay()));
    let mut coordinator = site.coordinator(1, "a");
    hold_back_commit(&mut site, &mut coordinator);
    let burial = hold_back_commit(&mut site, &mut coordinator);
    lapsed.handle_presence(0, Some(token(2)));
    site.settle(&mut lapsed);
    assert_eq!(site.serve(burial), Answer::Conflict);
}

#[test]
fn a_round_of_long_names_is_split_to_fit_the_commits() {
    let names: Vec<_> = (0..2_000).map(|nth| format!("{nth}{}", "\u{1}".repeat(500))).collect();
    let services: Vec<_> = names.iter().map(|it| (it.as_str(), Rules::default())).collect();
    let (mut site, label) = (Site::new(), "\u{1}".repeat(500));
    site.node(1, &label, &services);
    site.term(1, &label, &[]);
    site.node(2, &label, &services);
    site.term(2, &label, &[1]);
    assert_eq!(site.state().plans[&id(2)].services.len(), names.len());
}
