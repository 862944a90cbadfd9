use std::time::Duration;

use tenure::memory::Fault;
use tenure::node::NodeState::{Active, Down, Overdue};
use tenure::node::{EventKind, Rules, ServiceState};
use tokio::time::sleep;

use super::{A_WHILE, Site, preferring};
use crate::{DURATION, is_idle};

#[tokio::test(start_paused = true)]
async fn nodes_that_start_together_share_the_work() {
    let services = ["p", "q", "r", "s", "t", "u"].map(|name| (name, Rules::default()));
    let site = Site::start(&["a", "b", "c"], &services).await;
    let mut starts = site.starts();
    starts.sort();
    assert_eq!(starts, ["a", "a", "b", "b", "c", "c"]);
    let view = site.nodes["c"].1.view();
    assert_eq!(view.nodes.iter().map(|node| node.work.len()).collect::<Vec<_>>(), [2, 2, 2]);
    assert_eq!(view.coordinator.as_ref().unwrap(), &"a");
}

#[tokio::test(start_paused = true)]
async fn a_silent_node_loses_its_locks_and_its_work_and_the_token_stays_away() {
    let site = Site::start(&["a", "b", "c"], &[("relay", preferring("a"))]).await;
    let lock = site.nodes["a"].1.member().acquire("a lock of its own").await.unwrap();
    site.host("a").fail(Fault::Silent);
    let valid = lock.remaining();
    sleep(valid + DURATION / 50).await;
    assert_eq!(
        (site.states().await, site.place("relay")),
        (vec![Overdue, Active, Active], String::new())
    );
    let overview = site.controller().overview().await.unwrap();
    assert_eq!(overview.services[0].state, ServiceState::Unknown);

    sleep(DURATION / 20).await;
    assert_eq!((site.states().await, &*site.place("relay")), (vec![Down, Active, Active], "b"));
    assert!(is_idle(&site.memory, lock.name().as_str()).await);

    site.host("a").heal();
    sleep(DURATION * 3).await;
    assert_eq!(site.states().await, [Active, Active, Active]);
    assert_eq!(
        (site.coordinator().await.as_str(), site.starts()),
        ("b", vec!["a".into(), "b".into()])
    );
    assert_eq!(
        site.history(EventKind::Placed).await.last().unwrap(),
        "'relay' goes to b: a is down"
    );
}

#[tokio::test(start_paused = true)]
async fn the_next_coordinator_finishes_a_recovery_at_whatever_step_it_stopped() {
    let step = Duration::from_millis(10);
    for steps in 0..12 {
        let services = [("p", preferring("b")), ("q", preferring("b"))];
        let mut site = Site::start(&["a", "b", "c"], &services).await;
        site.host("a").fail(Fault::LateRequests(step));
        site.nodes.remove("b");
        sleep(step * steps + step / 2).await;
        site.host("a").fail(Fault::Silent);
        sleep(DURATION * 3).await;
        assert_eq!([site.place("p"), site.place("q")], ["c", "c"], "after {steps} steps");
        assert_eq!(site.history(EventKind::NodeFailed).await.len(), 2, "after {steps} steps");
    }
}

#[tokio::test(start_paused = true)]
async fn after_an_outage_everything_goes_back_where_it_was() {
    let services = [("p", preferring("b")), ("q", preferring("c"))];
    let site = Site::start(&["a", "b", "c"], &services).await;
    site.nodes.values().for_each(|(host, _)| host.fail(Fault::Unreachable));
    sleep(DURATION * 2).await;
    assert!(site.stage().running.is_empty());
    for (host, _) in site.nodes.values() {
        host.heal();
        sleep(Duration::from_millis(200)).await;
    }
    sleep(A_WHILE).await;
    assert_eq!([site.place("p"), site.place("q")], ["b", "c"]);
    assert_eq!(site.history(EventKind::NodeFailed).await, [""; 0]);
}

#[tokio::test(start_paused = true)]
async fn a_restored_store_learns_the_nodes_again() {
    let mut site = Site::start(&["a"], &[("relay", Rules::default())]).await;
    let backup = site.memory.snapshot();
    site.add("b").await;
    site.shut_down("a").await;
    site.memory.restore(&backup);
    site.host("b").store().restored().await.unwrap();
    sleep(DURATION * 5).await;
    assert_eq!((site.states().await, &*site.place("relay")), (vec![Down, Active], "b"));
}

#[tokio::test(start_paused = true)]
async fn a_shutdown_keeps_the_lease_while_the_service_stops() {
    let mut site = Site::start(&["a", "b"], &[("relay", preferring("a"))]).await;
    site.stage().stop_time = DURATION * 2;
    site.nodes.remove("a").unwrap().1.shutdown().await.unwrap();
    crate::settle().await;
    assert_eq!((site.place("relay").as_str(), site.coordinator().await.as_str()), ("b", "b"));
    assert_eq!(site.history(EventKind::NodeStopped).await, ["node a stopped: it was shut down"]);
    assert_eq!(site.history(EventKind::NodeFailed).await, [""; 0]);

    site.add("a").await;
    sleep(A_WHILE).await;
    assert_eq!(site.states().await, [Active, Active], "its earlier run is forgotten");
}
