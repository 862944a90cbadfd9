use std::time::Duration;

use futures_util::FutureExt;
use tenure::memory::{Fault, Memory};
use tenure::{Error, LeaseConfig, Loss, MemberEvent};
use tokio::time::{Instant, sleep};

use crate::{DURATION, cluster, drain, is_idle, join, owner, settle};

#[tokio::test(start_paused = true)]
async fn validity_ends_before_the_successor_starts_and_every_listener_hears() {
    let memory = Memory::new();
    let ((host, a), (_, b)) = (join(&memory, "a").await, join(&memory, "b").await);
    let (start, mut listeners) = (Instant::now(), [a.events(), a.events()]);
    let guards = [a.acquire("x").await.unwrap(), a.acquire("y").await.unwrap()];
    let standby = b.stand_by("x").unwrap();
    host.fail(Fault::Silent);

    assert_eq!(guards[0].lost().await, Loss::Lapsed);
    assert_eq!(start.elapsed(), DURATION * 99 / 100);
    assert!(standby.granted().await.unwrap().token() > guards[0].token());
    assert_eq!(start.elapsed(), DURATION + DURATION / 20);
    for events in listeners.iter_mut().map(drain) {
        let missed = events.iter().filter_map(|event| match event {
            MemberEvent::HeartbeatMissed { missed, .. } => Some(*missed),
            _ => None,
        });
        assert_eq!(missed.collect::<Vec<_>>(), [1, 2, 3, 4]);
        let lost = events.iter().filter_map(|event| match event {
            MemberEvent::LeaseLost { token, .. } => Some(*token),
            _ => None,
        });
        assert_eq!(lost.collect::<Vec<_>>(), guards.each_ref().map(|guard| guard.token()));
    }
}

#[tokio::test(start_paused = true)]
async fn a_short_outage_is_reported_and_costs_nothing() {
    let (host, a) = join(&Memory::new(), "a").await;
    let (guard, mut events) = (a.acquire("x").await.unwrap(), a.events());
    host.fail(Fault::Silent);
    sleep(DURATION * 4 / 10).await;
    host.heal();
    sleep(DURATION * 2).await;
    assert!(guard.is_valid());
    let events = drain(&mut events);
    assert!(matches!(events[0], MemberEvent::HeartbeatMissed { missed: 1, .. }), "{events:?}");
    assert_eq!(events.last(), Some(&MemberEvent::Recovered));
}

#[tokio::test(start_paused = true)]
async fn a_slow_store_keeps_the_lease_counted_from_each_send() {
    let (host, a) = join(&Memory::new(), "a").await;
    let (guard, delay) = (a.acquire("x").await.unwrap(), Duration::from_secs(3));
    host.fail(Fault::LateReplies(delay));
    sleep(DURATION).await;
    for _ in 0..200 {
        assert!(guard.is_valid() && guard.remaining() <= DURATION - delay);
        sleep(Duration::from_millis(130)).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_suspend_ends_validity_at_once_and_for_good() {
    let (host, a) = join(&Memory::new(), "a").await;
    let (guard, id) = (a.acquire("x").await.unwrap(), a.id());
    host.jump_clock(DURATION);
    assert!(!guard.is_valid());
    assert!(matches!(guard.publish("here").await, Err(Error::Lost(_, Loss::Lapsed))));
    sleep(DURATION).await;
    assert!(!guard.is_valid() && a.id() != id);
    assert!(a.acquire("x").await.unwrap().token() > guard.token());
}

#[tokio::test(start_paused = true)]
async fn a_grant_that_ran_out_unseen_is_never_handed_over() {
    let memory = Memory::new();
    let ((host, a), (_, b)) = (join(&memory, "a").await, join(&memory, "b").await);
    let unseen = a.stand_by("x").unwrap();
    settle().await;
    assert_eq!(owner(&memory, "x").await.as_deref(), Some("a"));
    host.fail(Fault::Silent);
    let theirs = b.acquire("x").await.unwrap();
    host.heal();

    let mut granted = Box::pin(unseen.granted());
    assert!((&mut granted).now_or_never().is_none());
    let last = theirs.token();
    drop(theirs);
    assert!(granted.await.unwrap().token() > last);
}

#[tokio::test(start_paused = true)]
async fn roles_with_different_timings_share_a_process() {
    let host = Memory::new().host();
    let short = LeaseConfig::from_duration(Duration::from_secs(1)).unwrap();
    let quick = cluster(&host).join("a", short).await.unwrap().acquire("quick").await.unwrap();
    let patient = cluster(&host).join("a", LeaseConfig::default()).await.unwrap();
    let patient = patient.acquire("patient").await.unwrap();
    host.fail(Fault::Unreachable);
    sleep(Duration::from_secs(3)).await;
    assert_eq!((quick.is_valid(), patient.is_valid()), (false, true));
}

#[tokio::test(start_paused = true)]
async fn a_restore_keeps_what_both_sides_know_and_pauses_new_grants() {
    let memory = Memory::new();
    let ((_, a), (_, b)) = (join(&memory, "a").await, join(&memory, "b").await);
    let (kept, released) = (a.acquire("kept").await.unwrap(), a.acquire("released").await.unwrap());
    let backup = memory.snapshot();
    released.release().await.unwrap();
    let forgotten = a.acquire("forgotten").await.unwrap();

    memory.restore(&backup);
    assert_eq!(forgotten.lost().await, Loss::Forgotten);
    let start = Instant::now();
    assert!(b.acquire("forgotten").await.unwrap().token() > forgotten.token());
    assert!(start.elapsed() >= DURATION);
    assert!(kept.is_valid() && b.cluster().check("kept", kept.token()).await.unwrap());
    assert!(is_idle(&memory, "released").await);
}

#[tokio::test(start_paused = true)]
async fn the_living_sweep_the_dead() {
    let memory = Memory::new();
    let ((host, a), _bystander) = (join(&memory, "a").await, join(&memory, "b").await);
    let _guard = a.acquire("x").await.unwrap();
    host.fail(Fault::Silent);
    sleep(DURATION * 6).await;
    assert!(is_idle(&memory, "x").await);
}
