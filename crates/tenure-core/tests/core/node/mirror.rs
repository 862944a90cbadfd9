use tenure_core::node::{Mirror, Policy, Rules, keys};
use tenure_core::records::{Commit, Request, Write};

use super::{Site, file, id, name, relay};

#[test]
fn one_damaged_copy_of_an_offer_costs_no_service() {
    let mut site = Site::new();
    site.node(1, "a", &relay());
    site.node(2, "b", &relay());
    site.put(&format!("nodes/offer/{}", id(1)), "garbage");
    let state = site.state();
    assert!(state.can_run(id(1), &name("relay")) && state.can_run(id(2), &name("relay")));
    assert_eq!(state.damaged.len(), 1);
}

#[test]
fn an_offer_that_was_damaged_is_found_once_a_node_brings_it_again() {
    let (mut site, mut mirror) = (Site::new(), Mirror::default());
    site.node(1, "a", &relay());
    site.put(&format!("nodes/offer/{}", id(1)), "garbage");
    site.refresh(&mut mirror);
    site.node(2, "b", &relay());
    site.refresh(&mut mirror);
    assert!(mirror.state.can_run(id(2), &name("relay")));
}

#[test]
fn every_mirror_takes_the_rules_that_were_brought_last() {
    let manual = [("relay", Rules { policy: Policy::Manual, ..Rules::default() })];
    let (mut site, mut mirror) = (Site::new(), Mirror::default());
    let mut first = site.node(1, "a", &relay());
    site.node(2, "b", &manual);
    site.refresh(&mut mirror);
    site.node(3, "c", &relay());
    let mut policies = |site: &mut Site| {
        site.refresh(&mut mirror);
        [&mirror.state, &site.state()].map(|state| state.catalog()[&name("relay")].policy)
    };
    assert_eq!(policies(&mut site), [Policy::ExactlyOnce; 2]);
    first.configure(file(&manual));
    site.settle(&mut first);
    assert_eq!(policies(&mut site), [Policy::Manual; 2]);
}

#[test]
fn a_mirror_sees_a_deletion() {
    let (mut site, mut mirror) = (Site::new(), Mirror::default());
    site.node(1, "a", &[]);
    site.node(2, "a", &[]);
    site.refresh(&mut mirror);
    site.term(2, "a", &[1]);
    site.refresh(&mut mirror);
    assert_eq!(mirror.state.reports.keys().collect::<Vec<_>>(), [&id(2)]);
}

#[test]
fn a_mirror_sees_a_loss_of_history_behind_a_later_commit() {
    let (mut site, mut mirror) = (Site::new(), Mirror::default());
    site.node(1, "a", &[]);
    let backup = site.store.clone();
    site.put("nodes/state/drain/a", "true");
    site.refresh(&mut mirror);
    site.store = backup;
    site.put("nodes/state/drain/b", "true");
    site.refresh(&mut mirror);
    assert_eq!(mirror.state.drains.keys().collect::<Vec<_>>(), [&name("b")]);
}

#[test]
fn a_mirror_sees_a_loss_of_history_between_any_two_of_its_reads() {
    let moments = (0..4).flat_map(|written| (written..8).map(move |lost| (written, lost)));
    for ((written, lost), is_new) in moments.flat_map(|it| [(it, true), (it, false)]) {
        let (mut site, mut mirror) = (Site::new(), Mirror::default());
        site.put("nodes/state/drain/a", "true");
        if !is_new {
            site.refresh(&mut mirror);
        }
        site.put("nodes/state/drain/b", "true");
        let backup = site.store.clone();
        for read in 0..8 {
            if read == written {
                site.put("nodes/state/drain/lost", "true");
            }
            if read == lost {
                site.store = backup.clone();
                site.put("nodes/state/drain/c", "true");
            }
            mirror.accept(site.serve(mirror.request())).unwrap();
        }
        (0..2).for_each(|_| site.refresh(&mut mirror));
        assert_eq!(mirror.state.drains, site.state().drains, "{written}, {lost}, {is_new}");
    }
}

#[test]
fn a_record_that_was_written_by_hand_stops_no_mirror() {
    for key in [keys::SIGNAL, "nodes/state/drain/b"] {
        let (mut site, mut mirror) = (Site::new(), Mirror::default());
        site.put("nodes/state/drain/a", "true");
        let writes = vec![Write::Put { key: key.to_owned(), value: b"true".to_vec() }];
        site.serve(Request::Commit(Commit { writes, ..Commit::default() }));
        for _ in 0..3 {
            assert!((0..10).any(|_| mirror.accept(site.serve(mirror.request())).unwrap()));
            assert!(mirror.state.drains.contains_key(&name("a")));
        }
    }
}
