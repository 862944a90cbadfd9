//! The producer that is bound to a grant.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Command, Stdio};

use rustix::process::{Pid, Signal, kill_process};
use tenure::kafka::{Producer, Record};
use tenure::memory::Memory;
use tenure::{Error, LeaseConfig, StoreErrorKind};
use tenure_lab::Server;

use super::{shared, store_error};
use crate::support::*;

const LEADER_STORE: &str = "TENURE_TEST_KAFKA_LEADER";

/// How a request for an epoch starts: InitProducerId, version 4.
const INIT_PRODUCER: &[u8] = &[0, 22, 0, 4];

struct Leader(Child);

impl Drop for Leader {
    fn drop(&mut self) {
        _ = self.0.kill();
        _ = self.0.wait();
    }
}

/// Writes each line of its input, and never looks at its lease again.
async fn lead(url: &str) -> ! {
    let guard = acquire(&join(url, "old", brief()).await, "frozen").await;
    let producer = Producer::new(&guard).unwrap();
    for line in std::io::stdin().lines() {
        println!("sent: {:?}", producer.send([Record::new("valves", line.unwrap())]).await);
    }
    std::process::exit(0)
}

#[tokio::test]
#[ignore = "needs Kafka: run cargo xtask test"]
async fn a_frozen_leader_wakes_writes_and_is_fenced() {
    if let Ok(url) = std::env::var(LEADER_STORE) {
        lead(&url).await;
    }
    let shared = shared();
    let url = shared.url("frozen");
    shared.ask("create valves 1");
    let member = join(&url, "new", steady()).await;
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.arg("kafka::fence::a_frozen_leader_wakes_writes_and_is_fenced");
    command.args(["--exact", "--include-ignored", "--nocapture"]).env(LEADER_STORE, &url);
    let mut leader = Leader(command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap());
    let (mut input, output) = (leader.0.stdin.take().unwrap(), leader.0.stdout.take().unwrap());
    let lines = BufReader::new(output).lines().map(Result::unwrap);
    let mut outcomes = lines.filter_map(|line| Some(line.split_once("sent: ")?.1.to_owned()));
    // Under load a transaction can run out of the time that so short a lease gives it.
    while {
        writeln!(input, "before").unwrap();
        let outcome = outcomes.next().unwrap();
        assert!(!outcome.contains("Fenced"), "{outcome}");
        outcome != "Ok(())"
    } {}

    kill_process(Pid::from_child(&leader.0), Signal::STOP).unwrap();
    let guard = acquire(&member, "frozen").await;
    let producer = Producer::new(&guard).unwrap();
    producer.send([Record::new("valves", "successor")]).await.unwrap();
    writeln!(input, "stale\nstale").unwrap();
    kill_process(Pid::from_child(&leader.0), Signal::CONT).unwrap();
    let outcomes = [outcomes.next().unwrap(), outcomes.next().unwrap()];
    assert!(outcomes[0].starts_with("Err(") && outcomes[1].contains("Fenced"), "{outcomes:?}");

    producer.send([Record::new("valves", "after")]).await.unwrap();
    shared.answers("committed valves 0", |it| it.ends_with("after")).await;
    let committed = shared.ask("committed valves 0");
    assert_eq!(committed.trim_start_matches("before "), "successor after");
    renews(&guard).await;
}

/// The relay is this test's alone.
#[tokio::test]
#[ignore = "needs Kafka: run cargo xtask test"]
async fn requests_that_arrive_after_a_takeover_change_nothing() {
    let shared = shared();
    let (relay, direct) = (&shared.kafka.relays()[0], shared.url("late"));
    let relayed = shared.kafka.url() + "?journal=late";
    let quiet = LeaseConfig::from_duration(LeaseConfig::MAX_DURATION).unwrap();
    shared.ask("create late-data 1");
    let (cluster, new) = (open(&direct).await, join(&direct, "new", quiet).await);
    let record = |value| [Record::new("late-data", value)];

    // A write that left while its leader was valid, and that only the broker can refuse.
    let old = join(&relayed, "old", quiet).await;
    let old_guard = acquire(&old, "late-write").await;
    let stale = Producer::new(&old_guard).unwrap();
    relay.stall_next(b"stale value");
    let (refusal, _guard) = tokio::join!(stale.send(record("stale value")), async {
        until("the write is held up", async || relay.stalled() == 1).await;
        cluster.declare_dead(old.id()).await.unwrap();
        let guard = acquire(&new, "late-write").await;
        relay.thaw();
        guard
    });
    assert!(matches!(refusal, Err(Error::Fenced(_))), "{refusal:?}");

    // A winner's request for its epoch, which fences the successor when it arrives.
    let old = join(&relayed, "old", quiet).await;
    relay.stall_next(INIT_PRODUCER);
    let waiting = old.stand_by("late-epoch").unwrap();
    until("the request is held up", async || relay.stalled() == 1).await;
    cluster.declare_dead(old.id()).await.unwrap();
    let guard = acquire(&new, "late-epoch").await;
    shared.ask("candidate late-epoch java 600000 0");
    relay.thaw();
    shared
        .answers("holder late-epoch", |it| it.starts_with("new#") && it.ends_with("superseded"))
        .await;
    Producer::new(&guard).unwrap().send(record("valid")).await.unwrap();
    shared
        .answers("holder late-epoch", |it| it.starts_with("new#") && it.ends_with("current"))
        .await;
    shared.answers("committed late-data 0", |it| it == "valid").await;
    assert!(guard.is_valid() && old.remaining("late-epoch").is_none());
    drop(waiting);

    // A cut in the middle of a transaction: it is written once, and the lease is kept.
    let member = join(&relayed, "cut", steady()).await;
    let guard = acquire(&member, "late-cut").await;
    let producer = Producer::new(&guard).unwrap();
    relay.stall_next(b"despite-a-cut");
    let (sent, ()) = tokio::join!(producer.send(record("despite-a-cut")), async {
        until("the write is held up", async || relay.stalled() == 1).await;
        relay.cut();
        relay.thaw();
    });
    sent.unwrap();
    renews(&guard).await;
    shared.answers("committed late-data 0", |it| it == "valid despite-a-cut").await;
}

#[tokio::test]
#[ignore = "needs Kafka: run cargo xtask test"]
async fn a_transaction_is_whole_and_ends_with_its_grant() {
    let shared = shared();
    shared.ask("create keyed 16 max.message.bytes=4096");
    let member = join(&shared.url("whole-transactions"), "a", steady()).await;
    let guard = acquire(&member, "keyed").await;
    let producer = Producer::new(&guard).unwrap();
    let keyed = |key, value: &str| Record::new("keyed", value.to_owned()).key(key);

    let too_long = keyed("dispatcher", &"x".repeat(5000));
    let error = store_error(producer.send([keyed("controller", "aborted"), too_long]).await);
    assert_eq!(error.kind(), StoreErrorKind::Refused, "{error}");
    let error = store_error(producer.send([Record::new("missing", "")]).await);
    assert_eq!(error.to_string(), "Kafka has no topic 'missing'");
    let pinned = keyed("controller", "pinned").partition(10).header("origin", "test");
    producer.send([keyed("controller", "one"), keyed("dispatcher", "two"), pinned]).await.unwrap();
    shared.answers("committed keyed 12", |it| it == "one").await;
    shared.answers("committed keyed 10", |it| it == "two pinned").await;

    // Heartbeats get through a queue of transactions that never empties.
    let flood = (0..20).map(|_| async {
        loop {
            producer.send([Record::new("keyed", "more")]).await.unwrap();
        }
    });
    tokio::select! {
        _ = futures_util::future::join_all(flood) => unreachable!(),
        () = renews(&guard) => {}
    }

    guard.release().await.unwrap();
    let _next = acquire(&member, "keyed").await;
    assert!(matches!(producer.send([keyed("late", "")]).await, Err(Error::Fenced(_))));
}

#[tokio::test]
async fn other_stores_have_no_producer() {
    let cluster = Memory::new().host().store().cluster("default").unwrap();
    let guard = acquire(&cluster.join("a", steady()).await.unwrap(), "x").await;
    assert_eq!(store_error(Producer::new(&guard)).kind(), StoreErrorKind::Unsupported);
}
