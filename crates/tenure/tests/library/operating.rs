use std::time::Duration;

use tenure::memory::{Fault, Memory};
use tenure::{Error, LeaseConfig, Loss, MemberOptions, Name, Successor};
use tokio::time::{Instant, sleep};

use crate::{DURATION, cluster, is_idle, join, settle};

fn named(label: impl AsRef<str>) -> Successor {
    Successor::Named(Name::new(label).unwrap())
}

#[tokio::test(start_paused = true)]
async fn a_holder_that_ignores_a_request_loses_that_lease_after_its_notice() {
    let memory = Memory::new();
    let options = MemberOptions::new(LeaseConfig::default()).notice(DURATION * 3);
    let a = cluster(&memory.host()).join_with("a", options).await.unwrap();
    let (asked, other) = (a.acquire("x").await.unwrap(), a.acquire("y").await.unwrap());
    let (start, operator) = (Instant::now(), cluster(&memory.host()));
    let (revoked, ()) = tokio::join!(operator.revoke("x"), async {
        asked.asked().await;
        assert!(asked.is_valid());
        assert_eq!((asked.lost().await, start.elapsed()), (Loss::Revoked, DURATION * 3));
        assert!(!is_idle(&memory, "x").await, "the grace is still running");
    });
    assert_eq!(revoked.unwrap().token, asked.token());
    assert!(other.is_valid() && is_idle(&memory, "x").await);
}

#[tokio::test(start_paused = true)]
async fn a_silent_holder_is_waited_out() {
    let memory = Memory::new();
    let (host, a) = join(&memory, "a").await;
    let guard = a.acquire("x").await.unwrap();
    host.fail(Fault::Silent);
    let start = Instant::now();
    cluster(&memory.host()).revoke("x").await.unwrap();
    assert!(start.elapsed() >= DURATION + DURATION / 20 && !guard.is_valid());
    assert!(matches!(cluster(&memory.host()).revoke("x").await, Err(Error::NotHeld(_))));
}

#[tokio::test(start_paused = true)]
async fn a_handover_needs_one_live_standby_and_changes_nothing_without() {
    let memory = Memory::new();
    let (operator, (_, a)) = (cluster(&memory.host()), join(&memory, "a").await);
    let guard = a.acquire("x").await.unwrap();
    assert!(matches!(operator.hand_over("x", &Successor::Next).await, Err(Error::NoStandby(_))));
    let ((_, one), (_, two)) = (join(&memory, "twin").await, join(&memory, "twin").await);
    let _first = one.stand_by("x").unwrap();
    settle().await;
    let second = two.stand_by("x").unwrap();
    settle().await;
    assert!(matches!(operator.hand_over("x", &named("z")).await, Err(Error::NoSuchStandby(..))));
    let ambiguous = operator.hand_over("x", &named("twin")).await.unwrap_err().to_string();
    assert!(ambiguous.contains(&one.id().to_string()) && ambiguous.contains(&two.id().to_string()));
    sleep(DURATION * 2).await;
    assert!(guard.is_valid());

    let to = named(two.id().to_string());
    let (moved, (), taken) = tokio::join!(
        operator.hand_over("x", &to),
        async move { guard.asked().await },
        second.granted()
    );
    assert_eq!(moved.unwrap().unwrap().token, taken.unwrap().token());
}

#[tokio::test(start_paused = true)]
async fn one_caller_a_period_gets_the_turn() {
    let (cluster, hour) = (cluster(&Memory::new().host()), Duration::from_secs(3600));
    let mut turns = 0;
    for _ in 0..10 * 60 {
        turns += u32::from(cluster.take_turn("report", hour).await.unwrap());
        sleep(Duration::from_secs(59)).await;
    }
    assert_eq!(turns, 10);
}
