use std::time::Duration;

use tenure::Error;
use tenure::node::{Ending, Order, Policy, Progress, Rules, Service, ServiceState};
use tokio::time::sleep;

use super::{A_WHILE, Site, name, preferring};

fn under(policy: Policy) -> [(&'static str, Rules); 1] {
    [("relay", Rules { policy, ..preferring("a") })]
}

#[tokio::test(start_paused = true)]
async fn each_policy_moves_on_its_own_occasions() {
    // Where it runs without its preferred node, after that node's shutdown, and after its crash.
    for (policy, places) in [
        (Policy::ExactlyOnce, ["b", "b", "b"]),
        (Policy::FailureRecovery, ["", "", "b"]),
        (Policy::Manual, ["", "", ""]),
    ] {
        assert_eq!(
            Site::start(&["b"], &under(policy)).await.place("relay"),
            places[0],
            "{policy:?}"
        );
        let mut site = Site::start(&["b", "a"], &under(policy)).await;
        assert_eq!(site.place("relay"), "a");
        site.shut_down("a").await;
        assert_eq!(site.place("relay"), places[1], "{policy:?}");
        let mut site = Site::start(&["b", "a"], &under(policy)).await;
        site.crash("a").await;
        assert_eq!(site.place("relay"), places[2], "{policy:?}");

        site.add("a").await;
        sleep(A_WHILE).await;
        assert_eq!(site.place("relay"), if places[2].is_empty() { "a" } else { "b" }, "{policy:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_manual_service_stays_with_the_node_that_it_was_moved_to() {
    let mut site = Site::start(&["a", "b"], &under(Policy::Manual)).await;
    assert_eq!(site.order(Order::Move(name("relay"), Some(name("b")))).await, Ok(Progress::Done));
    site.crash("b").await;
    let overview = site.controller().overview().await.unwrap();
    let relay = overview.service("relay").unwrap();
    assert_eq!((relay.state, &*relay.reason), (ServiceState::Unplaced, "it waits for b"));
    site.add("b").await;
    sleep(A_WHILE).await;
    assert_eq!(site.starts(), ["a", "b", "b"]);
}

#[tokio::test(start_paused = true)]
async fn candidates_and_labels_limit_the_nodes() {
    let among = Rules { candidates: [name("b"), name("c")].into(), ..Rules::default() };
    let with = Rules { labels: [(name("host"), name("c"))].into(), ..Rules::default() };
    let mut site = Site::start(&["a", "b", "c"], &[("among", among), ("with", with)]).await;
    assert_eq!([site.place("among"), site.place("with")], ["b", "c"]);
    site.crash("b").await;
    assert_eq!([site.place("among"), site.place("with")], ["c", "c"]);
    site.nodes["c"].1.set_labels([]);
    sleep(A_WHILE).await;
    assert_eq!([site.place("among"), site.place("with")], ["c", ""]);
}

#[tokio::test(start_paused = true)]
async fn failback_waits_for_its_delay_and_respects_an_operator() {
    let delay = Duration::from_secs(30);
    let mut site =
        Site::start(&["b", "a"], &[("relay", Rules { failback: Some(delay), ..preferring("a") })])
            .await;
    site.crash("a").await;
    site.add("a").await;
    sleep(delay - A_WHILE).await;
    assert_eq!(site.place("relay"), "b");
    sleep(A_WHILE * 2).await;
    assert_eq!(site.place("relay"), "a");

    assert_eq!(site.order(Order::Move(name("relay"), None)).await, Ok(Progress::Done));
    sleep(delay * 3).await;
    assert_eq!(site.starts(), ["a", "b", "a", "b"]);
}

#[tokio::test(start_paused = true)]
async fn a_node_runs_only_what_it_names_and_a_reload_restarts_only_what_changed() {
    let mut site = Site::start(&["a", "b"], &[("old", preferring("a"))]).await;
    site.rules.push(("new".to_owned(), preferring("a")));
    site.nodes["b"].1.set_services(site.services("b")).unwrap();
    sleep(A_WHILE).await;
    site.nodes["a"].1.set_services(site.services("a")).unwrap();
    sleep(A_WHILE).await;
    assert_eq!(site.starts(), ["a", "b"]);

    let revised = site.services("a").into_iter().map(|service| service.revision(2));
    site.nodes["a"].1.set_services(revised.collect()).unwrap();
    sleep(A_WHILE).await;
    assert_eq!(site.starts(), ["a", "b", "a"]);
    site.nodes.values().for_each(|(_, node)| node.set_services(Vec::new()).unwrap());
    sleep(A_WHILE).await;
    assert!(site.stage().running.is_empty());
    assert_eq!(site.controller().overview().await.unwrap().services, []);
}

#[test]
fn rules_that_cannot_work_are_refused() {
    let service = |name| Service::from_fn(name, |_, _| async { Ending::Stopped });
    assert!(matches!(service("tenure/coordinator"), Err(Error::Service(..))));
    let failback = Some(Duration::ZERO);
    for rules in [
        Rules { policy: Policy::FailureRecovery, ..Rules::default() },
        Rules { failback, ..Rules::default() },
        Rules { candidates: [name("b")].into(), ..preferring("a") },
        Rules { policy: Policy::Manual, failback, ..preferring("a") },
    ] {
        assert!(matches!(service("x").unwrap().rules(rules), Err(Error::Service(..))));
    }
}

#[tokio::test(start_paused = true)]
async fn a_service_without_a_preference_keeps_clear_of_one_that_has() {
    let site =
        Site::start(&["a", "b"], &[("any", Rules::default()), ("relay", preferring("a"))]).await;
    assert_eq!([site.place("any"), site.place("relay")], ["b", "a"]);
}
