use futures_util::StreamExt;
use tenure::basis::{Basis, Call, Reply};
use tenure::memory::{Fault, Host, Memory};
use tenure::node::NodeState::{Active, Down, Drained};
use tenure::node::{EventKind, Node, Order, OrderError, Progress, Rules, async_trait};
use tenure::records::{Commit, Request, Write};
use tenure::{Error, Name, Store, StoreError, StoreErrorKind};
use tokio::time::sleep;

use super::{A_WHILE, Site, name, preferring};
use crate::{DURATION, cluster};

const DONE: tenure::Result<Progress> = Ok(Progress::Done);

#[tokio::test(start_paused = true)]
async fn a_drain_moves_the_work_and_the_token_and_outlasts_a_restart() {
    let mut site = Site::start(&["a", "b"], &[("relay", preferring("a"))]).await;
    site.stage().stop_time = DURATION;
    assert_eq!(site.order(Order::Drain(name("a"))).await, DONE);
    assert_eq!((site.place("relay").as_str(), site.coordinator().await.as_str()), ("b", "b"));

    site.stage().stop_time = Default::default();
    site.shut_down("a").await;
    site.shut_down("b").await;
    site.add("a").await;
    sleep(A_WHILE).await;
    assert_eq!((site.states().await, &*site.place("relay")), (vec![Drained, Down], ""));
    assert_eq!(site.order(Order::Resume(name("a"))).await, DONE);
    sleep(A_WHILE).await;
    assert_eq!((site.states().await, &*site.place("relay")), (vec![Active, Down], "a"));
    let asked = site.history(EventKind::Ordered).await;
    assert_eq!(asked, ["tester asked to drain node a", "tester asked to resume node a"]);
}

#[tokio::test(start_paused = true)]
async fn a_stopped_service_stays_stopped_until_it_is_started() {
    let mut site = Site::start(&["a"], &[("relay", Rules::default())]).await;
    assert_eq!(site.order(Order::Restart(name("relay"))).await, DONE);
    assert_eq!(site.order(Order::Start(name("relay"))).await, DONE);
    assert_eq!(site.order(Order::Stop(name("relay"))).await, DONE);
    assert_eq!(site.place("relay"), "");
    site.crash("a").await;
    site.add("b").await;
    sleep(DURATION).await;
    let refused = site.order(Order::Restart(name("relay"))).await;
    assert_eq!(refused, Err(Error::Order(OrderError::Stopped(name("relay")))));
    assert_eq!(site.order(Order::Start(name("relay"))).await, DONE);
    assert_eq!(site.starts(), ["a", "a", "b"]);
}

#[tokio::test(start_paused = true)]
async fn a_node_hears_that_it_should_stop_and_its_next_run_does_not() {
    let mut site = Site::start(&["a", "b"], &[("relay", preferring("b"))]).await;
    let (_, node) = site.nodes.remove("b").unwrap();
    let obey = async { (node.stop_requested().await, node.shutdown().await.unwrap()) };
    assert_eq!(tokio::join!(site.order(Order::StopNode(name("b"))), obey).0, DONE);
    assert_eq!(site.place("relay"), "a");
    site.add("b").await;
    assert!(tokio::time::timeout(DURATION, site.nodes["b"].1.stop_requested()).await.is_err());
}

#[tokio::test(start_paused = true)]
async fn orders_name_one_node_that_can_take_the_service() {
    let rules = Rules { candidates: [name("a")].into(), ..Rules::default() };
    let mut site = Site::start(&["a"], &[("relay", rules)]).await;
    site.add_as("one", "twin").await;
    site.add_as("two", "twin").await;
    let refusal = async |order| match site.order(order).await {
        Err(Error::Order(refusal)) => refusal,
        other => panic!("{other:?}"),
    };
    let two = name(&site.nodes["two"].1.id().to_string());
    assert!(matches!(refusal(Order::Drain(name("z"))).await, OrderError::NoSuchNode(_)));
    assert!(matches!(refusal(Order::Stop(name("z"))).await, OrderError::NoSuchService(_)));
    assert!(
        matches!(refusal(Order::Drain(name("twin"))).await, OrderError::Ambiguous(_, ids) if ids.len() == 2)
    );
    assert!(matches!(refusal(Order::Move(name("relay"), None)).await, OrderError::NowhereElse(_)));
    assert!(matches!(
        refusal(Order::Move(name("relay"), Some(two.clone()))).await,
        OrderError::CannotTake(..)
    ));
    assert_eq!(site.history(EventKind::Ordered).await, [""; 0]);

    assert_eq!(site.order(Order::Drain(two)).await, DONE);
    let overview = site.controller().overview().await.unwrap();
    let state = |key: &str| overview.node(site.nodes[key].1.id()).unwrap().state;
    assert_eq!([state("one"), state("two")], [Active, Drained]);
}

#[tokio::test(start_paused = true)]
async fn the_history_is_bounded_and_a_follower_misses_nothing_across_an_outage() {
    let (memory, by) = (Memory::new(), name("tester"));
    let (host, writer) = (memory.host(), cluster(&memory.host()).controller().unwrap());
    let mut entries = cluster(&host).controller().unwrap().follow_events(0);
    writer.record_request(&by, "begin", &by).await.unwrap();
    assert_eq!(entries.next().await.unwrap().unwrap().text, "tester asked to begin");
    host.fail(Fault::Unreachable);
    assert!(entries.next().await.unwrap().is_err());
    for number in 0..10_000 {
        writer.record_request(&by, &number.to_string(), &by).await.unwrap();
    }
    host.heal();
    for number in 0..10_000 {
        assert_eq!(entries.next().await.unwrap().unwrap().event.reason, number.to_string());
    }
    let kept = writer.events(u32::MAX).await.unwrap();
    assert_eq!((kept.len(), &*kept[0].event.reason), (10_000, "0"));
}

#[tokio::test(start_paused = true)]
async fn damaged_records_are_named_and_then_written_anew() {
    let site = Site::start(&["a", "b"], &[("relay", preferring("b"))]).await;
    let node = format!("nodes/state/node/{}", site.nodes["b"].1.id());
    let own = [
        format!("{node}/report"),
        format!("{node}/plan"),
        "nodes/state/placement/relay".to_owned(),
    ];
    let keys =
        own.into_iter().chain(["nodes/state/intent/relay".to_owned(), "nodes/signal".to_owned()]);
    let writes = keys.map(|key| Write::Put { key, value: b"\xff{".to_vec() }).collect();
    let commit = Request::Commit(Commit { writes, ..Commit::default() });
    cluster(&site.memory.host()).records(commit).await.unwrap();
    sleep(DURATION).await;

    let damaged = site.controller().overview().await.unwrap().damaged;
    assert_eq!(damaged.into_keys().collect::<Vec<_>>(), ["nodes/state/intent/relay"]);
    assert_eq!(site.place("relay"), "b");
    assert_eq!(site.order(Order::Start(name("relay"))).await, DONE);
    assert!(site.controller().overview().await.unwrap().damaged.is_empty());
}

#[tokio::test]
async fn a_store_without_records_says_which_have_them() {
    struct LeasesOnly(Host);
    #[async_trait]
    impl Basis for LeasesOnly {
        async fn call(&self, cluster: &Name, call: Call) -> Result<Reply, StoreError> {
            self.0.call(cluster, call).await
        }
    }
    let cluster = Store::from_basis(LeasesOnly(Memory::new().host())).cluster("default").unwrap();
    let Err(Error::Store(error)) = Node::builder(&cluster, "a").unwrap().start().await else {
        panic!()
    };
    assert_eq!(error.kind(), StoreErrorKind::Unsupported);
    assert!(error.to_string().contains("one of: SQLite, PostgreSQL, MySQL"));
}
