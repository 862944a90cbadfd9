//! The journal: its bounds, its format, and its loss.

use std::time::Duration;

use tenure::basis::Level;
use tenure::{Attempt, LeaseConfig, Loss, Store, StoreErrorKind};

use super::{shared, store_error};
use crate::support::*;

#[tokio::test]
#[ignore = "needs Kafka: run cargo xtask test"]
async fn a_late_starter_needs_only_the_end_of_the_journal() {
    let shared = shared();
    let url = shared.url("trimmed");
    let quiet = LeaseConfig::from_duration(LeaseConfig::MAX_DURATION).unwrap();
    let member = join(&url, "a", quiet).await;
    let guard = acquire(&member, "trimmed").await;
    let (cluster, year) = (member.cluster(), Duration::from_secs(365 * 86_400));
    // These make a snapshot of several parts.
    let name = |number: usize| format!("{number}{}", "é".repeat(250));
    let mut taken = 0;
    until("the journal is trimmed", async || {
        for _ in 0..100 {
            assert!(cluster.take_turn(name(taken), year).await.unwrap());
            taken += 1;
        }
        let start: usize =
            shared.ask("offsets trimmed").split(' ').next().unwrap().parse().unwrap();
        start > 480
    })
    .await;

    let late = open(&url).await;
    assert_eq!(late.owner("trimmed").await.unwrap().unwrap().token, guard.token());
    for number in [0, taken / 2, taken - 1] {
        assert!(!late.take_turn(name(number), year).await.unwrap(), "turn {number} was forgotten");
    }
}

#[tokio::test]
#[ignore = "needs Kafka: run cargo xtask test"]
async fn a_lost_journal_begins_anew_and_its_holders_are_waited_out() {
    let shared = shared();
    let quiet = LeaseConfig::from_duration(LeaseConfig::MAX_DURATION).unwrap();
    for loss in ["empty", "delete"] {
        let url = shared.url(loss);
        let guard = acquire(&join(&url, "old", quiet).await, loss).await;
        let watchful = acquire(&join(&url, "watchful", steady()).await, &format!("{loss}!")).await;
        shared.ask(&format!("{loss} {loss}"));
        let new = join(&url, "new", steady()).await;
        assert_eq!(soon("a holder notices", watchful.lost()).await, Loss::Ended);
        let attempt = new.try_acquire(loss).await.unwrap();
        assert!(guard.is_valid() && matches!(attempt, Attempt::Busy(_)), "{attempt:?}");
    }
}

#[tokio::test]
#[ignore = "needs Kafka: run cargo xtask test"]
async fn a_topic_that_is_no_journal_of_this_format_is_refused() {
    let shared = shared();
    let refusal = async |journal| {
        let error = store_error(Store::open(&shared.url(journal)).await);
        assert_eq!(error.kind(), StoreErrorKind::Config, "{error}");
        error.to_string()
    };
    shared.ask("create orders 1");
    shared.ask("write orders socks origin shop");
    assert!(refusal("orders").await.contains("not a journal"));
    assert_eq!(shared.ask("offsets orders"), "0 1");

    shared.ask("create unstamped 1");
    assert!(refusal("unstamped").await.contains("LogAppendTime"));

    shared.ask("create compacted 1 cleanup.policy=compact message.timestamp.type=LogAppendTime");
    assert!(refusal("compacted").await.contains("cleanup.policy=delete"));

    let running = open(&shared.url("newer")).await;
    shared.ask("write newer stray origin console");
    assert_eq!(running.lease("x").await, Ok(None));
    shared.ask("write newer {} tenure-format 2");
    assert!(refusal("newer").await.contains("format 2"));
    assert!(store_error(running.lease("x").await).to_string().contains("upgrade"));
}

#[tokio::test]
#[ignore = "needs Kafka: run cargo xtask test"]
async fn the_doctor_reads_the_settings_of_the_topics() {
    let shared = shared();
    let findings = async |journal| {
        let findings = open(&shared.url(journal)).await.diagnose(steady()).await.unwrap();
        let bad = findings.into_iter().filter(|it| it.level != Level::Ok);
        bad.map(|it| (it.check, it.level)).collect::<Vec<_>>()
    };
    let one_replica = ("durability", Level::Warning);
    assert_eq!(findings("examined").await, [one_replica; 2]);
    let settings = "message.timestamp.type=LogAppendTime unclean.leader.election.enable=true";
    shared.ask(&format!("create careless 1 {settings}"));
    let expected = [("durability", Level::Problem), ("retention", Level::Warning), one_replica];
    assert_eq!(findings("careless").await, expected);
}

#[tokio::test]
#[ignore = "needs Kafka: run cargo xtask test"]
async fn a_scratch_cluster_leaves_nothing_in_the_state() {
    let shared = shared();
    let scratch = Store::open(&shared.url("scratch")).await.unwrap().scratch();
    let (cluster, hour) = (scratch.cluster().clone(), Duration::from_secs(3600));
    assert!(cluster.take_turn("x", hour).await.unwrap());
    scratch.remove().await.unwrap();
    assert!(cluster.take_turn("x", hour).await.unwrap(), "the turn was kept");
}

#[tokio::test]
#[ignore = "needs Kafka: run cargo xtask test"]
async fn a_journal_is_read_across_its_segments() {
    let shared = shared();
    shared.ask("create rolled 1 message.timestamp.type=LogAppendTime segment.ms=1");
    let (writer, hour) = (open(&shared.url("rolled")).await, Duration::from_secs(3600));
    for number in 0..8 {
        pause(5).await;
        assert!(writer.take_turn(number.to_string(), hour).await.unwrap());
    }
    assert!(!open(&shared.url("rolled")).await.take_turn("7", hour).await.unwrap());
}
