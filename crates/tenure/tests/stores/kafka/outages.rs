//! A broker that is killed, and one whose disk is put back.

use std::time::Duration;

use tenure::kafka::{Producer, Record};
use tenure::{Attempt, LeaseConfig, Loss};
use tenure_lab::{Kafka, Server};

use super::*;

#[tokio::test]
#[ignore = "needs Kafka: run cargo xtask test"]
async fn a_restart_stops_nobody_and_a_restore_pauses_grants() {
    let mut kafka = Kafka::start().unwrap();
    let url = kafka.url();
    let (a, b) = (join(&url, "a", steady()).await, join(&url, "b", steady()).await);
    let kept = acquire(&a, "kept").await;
    let waiting = b.stand_by("kept").unwrap();
    waiting.obstacle().await;

    kafka.kill().unwrap();
    let error = store_error(Store::open(&url).await);
    assert_eq!(error.kind(), tenure::StoreErrorKind::Unreachable, "{error}");
    kafka.backup().unwrap();
    kafka.revive().unwrap();
    renews(&kept).await;
    let tombstone = Record::tombstone("__coordination_state", "no role's");
    Producer::new(&kept).unwrap().send([tombstone]).await.unwrap();
    let old = kept.token();
    kept.release().await.unwrap();
    let next = soon("the standby takes over", waiting.granted()).await.unwrap();
    assert!(next.token() > old);

    kafka.kill().unwrap();
    kafka.restore().unwrap();
    kafka.revive().unwrap();
    let loss = soon("the holder notices", next.lost()).await;
    assert!(matches!(loss, Loss::Forgotten | Loss::Ended), "{loss:?}");
    let config = LeaseConfig::from_duration(Duration::from_secs(60)).unwrap();
    let c = join(&url, "c", config).await;
    let attempt = tokio::time::timeout(Duration::from_secs(1), c.try_acquire("new")).await;
    assert!(!matches!(attempt, Ok(Ok(Attempt::Acquired(_)))), "granted at once after a restore");
    let findings = c.cluster().diagnose(config).await.unwrap();
    assert!(findings.iter().any(|it| it.check == "history" && it.advice.is_some()), "{findings:?}");
}

#[tokio::test]
#[ignore = "needs Kafka: run cargo xtask test three_brokers"]
async fn three_brokers_keep_a_lease_through_the_loss_of_each() {
    let mut kafka = Kafka::builder().cluster().start().unwrap();
    let (a, b) = (join(&kafka.url(), "a", steady()).await, join(&kafka.url(), "b", steady()).await);
    let kept = acquire(&a, "kept").await;
    let findings = a.cluster().diagnose(steady()).await.unwrap();
    assert!(findings.iter().all(|it| it.advice.is_none()), "{findings:?}");
    let mut last = kept.token();
    for index in 0..3 {
        kafka.revive().unwrap();
        kafka.kill_member(index).unwrap();
        renews(&kept).await;
        let guard = acquire(&b, "passed").await;
        assert!(std::mem::replace(&mut last, guard.token()) < guard.token());
        assert!(matches!(b.try_acquire("kept").await, Ok(Attempt::Busy(_))));
    }
}
