use tenure_core::node::{Goal, NodeState, Order, Overview, Progress};
use tenure_core::records::Request;

use super::{Site, file, name, relay};

/// The overview as if every node held its lease.
fn overview(site: &mut Site) -> Overview {
    let mut overview = Overview::new(&site.state(), &[]);
    overview.nodes.iter_mut().for_each(|node| node.state = NodeState::Active);
    overview
}

fn give(site: &mut Site, order: Order) -> Goal {
    let (state, overview) = (site.state(), overview(site));
    let (commit, goal) = order.prepare((&state, &overview), 1, &name("me"), 0).unwrap();
    site.serve(Request::Commit(commit.unwrap()));
    goal
}

fn is_stuck(site: &mut Site, goal: &Goal) -> bool {
    matches!(goal.progress(&site.state(), &overview(site)), Progress::Stuck(_))
}

#[test]
fn nobody_waits_for_an_order_that_was_taken_back() {
    let (node, service) = (name("a"), name("relay"));
    let drain = (Order::Drain(node.clone()), Order::Resume(node));
    for (order, undo) in [drain, (Order::Stop(service.clone()), Order::Start(service))] {
        let mut site = Site::new();
        site.node(1, "a", &relay());
        let goal = give(&mut site, order);
        assert!(!is_stuck(&mut site, &goal));
        give(&mut site, undo);
        assert!(is_stuck(&mut site, &goal));
    }
}

#[test]
fn nobody_waits_for_a_service_that_was_removed() {
    let mut site = Site::new();
    let mut agent = site.node(1, "a", &relay());
    let goal = give(&mut site, Order::Restart(name("relay")));
    assert!(!is_stuck(&mut site, &goal));
    agent.configure(file(&[]));
    site.settle(&mut agent);
    assert!(is_stuck(&mut site, &goal));
}
