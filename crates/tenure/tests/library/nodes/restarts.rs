use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tenure::memory::Memory;
use tenure::node::{
    Component, ComponentState, EventKind, Failure, Node, NodeHandle, Order, Progress, Rules,
    Service, Singleton, async_trait,
};
use tenure::{Error, Measurement, Term};
use tokio::time::sleep;

use super::{A_WHILE, Site, name, preferring};
use crate::cluster;

#[tokio::test(start_paused = true)]
async fn a_failing_service_restarts_in_place_then_moves_and_does_not_fail_back() {
    let rules = Rules { failback: Some(Duration::ZERO), ..preferring("a") };
    let mut site = Site::start(&[], &[("relay", rules)]).await;
    site.stage().broken.push("a");
    site.add("a").await;
    site.add("b").await;
    // A second to settle, then pauses of a half, one and two seconds.
    sleep(Duration::from_millis(4400)).await;
    assert_eq!(site.starts(), ["a"; 3]);
    sleep(Duration::from_secs(300)).await;
    assert_eq!(site.starts(), ["a", "a", "a", "a", "b"]);
    let failures = site.history(EventKind::Failed).await;
    assert_eq!(failures, ["'relay' failed on a: it could not activate: no disk"; 4]);
}

#[tokio::test(start_paused = true)]
async fn a_service_that_fails_everywhere_goes_on_slowly_until_it_is_mended() {
    for labels in [&["a"][..], &["a", "b"]] {
        let mut site = Site::start(&[], &[("relay", Rules::default())]).await;
        site.stage().broken.extend(labels);
        for label in labels {
            site.add(label).await;
        }
        sleep(Duration::from_secs(600)).await;
        let starts = site.starts();
        assert!((20..45).contains(&starts.len()), "{starts:?}");
        assert!(labels.iter().all(|label| starts[10..].iter().any(|node| node == label)));
        site.stage().broken.clear();
        sleep(Duration::from_secs(31)).await;
        assert_ne!(site.place("relay"), "");
    }
}

#[tokio::test(start_paused = true)]
async fn failed_health_checks_count_as_a_failure() {
    let site = Site::start(&["a", "b"], &[("relay", preferring("a"))]).await;
    site.stage().sick.push("a");
    sleep(Duration::from_secs(120)).await;
    assert_eq!(site.starts(), ["a", "a", "a", "a", "b"]);
    assert!(site.history(EventKind::Failed).await[0].ends_with("its health check failed: stuck"));
}

#[tokio::test(start_paused = true)]
async fn a_service_that_panics_is_deactivated_and_one_that_hangs_is_given_up() {
    struct Awful(Arc<AtomicU32>);
    #[async_trait]
    impl Singleton for Awful {
        async fn activate(&self, _: Term) -> Result<(), Failure> {
            std::panic::resume_unwind(Box::new(()))
        }
        async fn deactivate(&self) {
            self.0.fetch_add(1, Ordering::Relaxed);
            std::future::pending().await
        }
    }
    let deactivations = Arc::new(AtomicU32::new(0));
    let builder = Node::builder(&cluster(&Memory::new().host()), "a").unwrap();
    let _node = builder
        .service(Service::new("x", Awful(deactivations.clone())).unwrap())
        .start()
        .await
        .unwrap();
    sleep(Duration::from_secs(29)).await;
    assert_eq!(deactivations.load(Ordering::Relaxed), 1);
    sleep(A_WHILE).await;
    assert_eq!(deactivations.load(Ordering::Relaxed), 2);
}

struct Noting(&'static str, Arc<Mutex<Vec<String>>>);

#[async_trait]
impl Component for Noting {
    async fn start(&mut self, _: &NodeHandle) -> Result<(), Failure> {
        self.1.lock().unwrap().push(format!("+{}", self.0));
        if self.0 == "bad" { Err("no port".into()) } else { Ok(()) }
    }

    async fn stop(&mut self) {
        self.1.lock().unwrap().push(format!("-{}", self.0));
    }
}

#[tokio::test(start_paused = true)]
async fn components_start_in_order_and_stop_in_reverse_even_after_a_failure() {
    let (cluster, notes) = (cluster(&Memory::new().host()), Arc::new(Mutex::new(Vec::new())));
    let start = |parts: &[&'static str]| {
        let builder = Node::builder(&cluster, "a").unwrap();
        parts
            .iter()
            .fold(builder, |it, part| it.component(name(part), Noting(part, notes.clone())))
            .start()
    };
    let node = start(&["one", "two"]).await.unwrap();
    let reported = node.controller().overview().await.unwrap().nodes.remove(0).components;
    let names: Vec<_> = reported.iter().map(|component| component.name.as_str()).collect();
    assert_eq!(names, ["membership", "one", "two", "services", "coordinator"]);
    assert!(reported.iter().all(|component| component.state == ComponentState::Running));
    node.shutdown().await.unwrap();

    let failed = start(&["one", "bad", "two"]).await.map(drop);
    assert_eq!(failed, Err(Error::Component(name("bad"), "no port".to_owned())));
    assert_eq!(*notes.lock().unwrap(), ["+one", "+two", "-two", "-one", "+one", "+bad", "-one"]);
}

#[tokio::test(start_paused = true)]
async fn an_operators_restart_does_not_wait_out_the_pause() {
    let mut site = Site::start(&[], &[("relay", Rules::default())]).await;
    site.stage().broken.push("a");
    site.add("a").await;
    sleep(Duration::from_secs(100)).await;
    site.stage().broken.clear();
    let start = tokio::time::Instant::now();
    assert_eq!(site.order(Order::Restart(name("relay"))).await, Ok(Progress::Done));
    assert!(start.elapsed() < Duration::from_secs(1));
}

#[tokio::test(start_paused = true)]
async fn a_failover_is_one_takeover_however_often_the_service_then_restarts() {
    let mut site = Site::start(&["b", "a"], &[("relay", preferring("a"))]).await;
    let mut measurements = site.nodes["b"].1.member().measurements();
    site.stage().broken.push("b");
    site.crash("a").await;
    site.stage().broken.clear();
    assert_eq!(site.order(Order::Restart(name("relay"))).await, Ok(Progress::Done));
    assert!(site.starts().len() > 3);
    let measured = std::iter::from_fn(|| measurements.try_recv().ok());
    assert_eq!(
        measured
            .filter(|it| matches!(it, Measurement::Takeover(name, _) if *name == "relay"))
            .count(),
        1
    );
}

#[tokio::test(start_paused = true)]
async fn a_listener_that_panics_stops_nothing() {
    let site = Site::start(&[], &[("relay", Rules::default())]).await;
    let builder = Node::builder(&cluster(&site.memory.host()), "a").unwrap();
    let builder = builder.on_event(|_| std::panic::resume_unwind(Box::new(())));
    let _node = builder.service(site.services("a").remove(0)).start().await.unwrap();
    sleep(A_WHILE).await;
    assert_eq!(site.place("relay"), "a");
}
