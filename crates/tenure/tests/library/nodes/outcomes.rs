//! An order counts as done only when it is.

use std::time::Duration;

use tenure::memory::Fault;
use tenure::node::{Order, OrderError, Policy, Progress, Rules};
use tokio::time::sleep;

use super::{A_WHILE, Site, name, preferring};
use crate::{DURATION, cluster};

fn stuck(cause: &str) -> tenure::Result<Progress> {
    Ok(Progress::Stuck(cause.to_owned()))
}

async fn reason(site: &Site) -> String {
    site.controller().overview().await.unwrap().service("relay").unwrap().reason.clone()
}

#[tokio::test(start_paused = true)]
async fn a_drain_is_not_done_while_its_work_runs_nowhere() {
    let drain = || Order::Drain(name("a"));
    let site = Site::start(&["a", "b"], &[("relay", preferring("a"))]).await;
    site.host("b").fail(Fault::Silent);
    let nowhere = "'relay' runs nowhere: no active node can run it";
    assert_eq!(site.order(drain()).await, stuck(nowhere));
    assert_eq!(site.order(drain()).await, stuck(nowhere));

    let site = Site::start(&["a", "b"], &[("relay", preferring("a"))]).await;
    site.stage().broken.push("b");
    let outcome = site.order(drain()).await;
    assert!(matches!(&outcome, Ok(Progress::Stuck(it)) if it.contains("no disk")), "{outcome:?}");
}

#[tokio::test(start_paused = true)]
async fn a_drain_is_done_if_its_work_was_never_to_go_elsewhere() {
    for (nodes, policy) in [(&["a"][..], Policy::ExactlyOnce), (&["a", "b"], Policy::Manual)] {
        let site = Site::start(nodes, &[("relay", Rules { policy, ..preferring("a") })]).await;
        assert_eq!(site.order(Order::Drain(name("a"))).await, Ok(Progress::Done));
        assert_eq!(site.place("relay"), "");
    }
}

#[tokio::test(start_paused = true)]
async fn a_silent_node_finds_the_order_to_stop_when_it_is_back() {
    let site = Site::start(&["a", "b"], &[]).await;
    site.host("b").fail(Fault::Silent);
    sleep(DURATION * 2).await;
    let unconfirmed = "b died or fell silent; it stops if it answers again";
    assert_eq!(site.order(Order::StopNode(name("b"))).await, stuck(unconfirmed));
    site.host("b").heal();
    tokio::time::timeout(DURATION * 3, site.nodes["b"].1.stop_requested()).await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_stop_does_not_turn_a_crash_into_a_shutdown() {
    let rules = Rules { policy: Policy::FailureRecovery, ..preferring("a") };
    let mut site = Site::start(&["a"], &[("relay", rules)]).await;
    site.crash("a").await;
    let refusal = OrderError::Unrecovered(name("a"));
    assert_eq!(site.order(Order::StopNode(name("a"))).await, Err(refusal.into()));
    site.add("b").await;
    sleep(DURATION).await;
    assert_eq!(site.place("relay"), "b");
}

#[tokio::test(start_paused = true)]
async fn a_service_on_a_silent_node_is_not_taken_to_run() {
    let site = Site::start(&["a"], &[("relay", Rules::default())]).await;
    site.host("a").fail(Fault::Silent);
    sleep(DURATION * 2).await;
    let unanswered = Progress::Pending("'relay' is on a node that does not answer".to_owned());
    assert_eq!(site.order(Order::Start(name("relay"))).await, Ok(unanswered));
}

#[tokio::test(start_paused = true)]
async fn a_wait_for_an_order_outlasts_an_outage() {
    let site = Site::start(&["a"], &[("relay", Rules::default())]).await;
    let host = site.memory.host();
    let (controller, restart) =
        (cluster(&host).controller().unwrap(), Order::Restart(name("relay")));
    let ticket = controller.order(&restart, &name("tester")).await.unwrap();
    host.fail(Fault::Unreachable);
    assert!(matches!(ticket.wait(Duration::ZERO).await, Ok(Progress::Pending(_))));
    let heal = async { (sleep(DURATION).await, host.heal()) };
    assert_eq!(tokio::join!(ticket.wait(DURATION * 2), heal).0, Ok(Progress::Done));
}

#[tokio::test(start_paused = true)]
async fn a_service_says_what_became_of_its_node() {
    let mut site = Site::start(&["a"], &[("relay", Rules::default())]).await;
    site.shut_down("a").await;
    assert_eq!(reason(&site).await, "no node is up");
    site.add("a").await;
    sleep(A_WHILE).await;
    assert_eq!(reason(&site).await, "an earlier a was shut down");
}
