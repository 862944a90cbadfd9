use std::time::Duration;

use futures_util::FutureExt;
use tenure::memory::{Fault, Memory};
use tenure::{Attempt, Error, LeaseConfig, Loss, MemberEvent, Name, NameError, Obstacle};
use tokio::time::{Instant, sleep, timeout};

use crate::{DURATION, cluster, drain, is_idle, join, owner, settle};

fn name(text: &str) -> Name {
    Name::new(text).unwrap()
}

#[tokio::test(start_paused = true)]
async fn a_one_shot_tells_acquired_from_held_here_from_busy() {
    let memory = Memory::new();
    let ((_, a), (_, b)) = (join(&memory, "a").await, join(&memory, "b").await);
    let Attempt::Acquired(guard) = a.try_acquire("x").await.unwrap() else { panic!() };
    assert!(matches!(a.try_acquire("x").await.unwrap(), Attempt::AlreadyHeld));
    assert_eq!(a.acquire("x").await.unwrap_err(), Error::AlreadyHeld(name("x")));

    let start = Instant::now();
    let Attempt::Busy(holder) = b.try_acquire("x").await.unwrap() else { panic!() };
    assert_eq!((holder.id(), start.elapsed()), (a.id(), Duration::ZERO));

    let first = guard.token();
    guard.release().await.unwrap();
    assert!(is_idle(&memory, "x").await);
    assert!(b.acquire("x").await.unwrap().token() > first);
}

#[tokio::test(start_paused = true)]
async fn a_one_shot_waits_out_an_overdue_holder_by_the_holders_timings() {
    let memory = Memory::new();
    let (host, slow) = join(&memory, "slow").await;
    let _guard = slow.acquire("x").await.unwrap();
    host.fail(Fault::Silent);
    sleep(DURATION + Duration::from_secs(1)).await;
    assert_eq!(owner(&memory, "x").await, None);
    assert_eq!(cluster(&memory.host()).previous_owner("x").await.unwrap(), Some(name("slow")));

    let config = LeaseConfig::from_duration(Duration::from_secs(1)).unwrap();
    let quick = cluster(&memory.host()).join("quick", config).await.unwrap();
    let start = Instant::now();
    assert!(matches!(quick.try_acquire("x").await.unwrap(), Attempt::Acquired(_)));
    assert_eq!(start.elapsed(), DURATION + DURATION / 20);
}

#[tokio::test(start_paused = true)]
async fn a_holder_that_only_looks_overdue_keeps_its_lease() {
    for step in [3600, -3600] {
        let memory = Memory::new();
        let ((_, a), (_, b)) = (join(&memory, "a").await, join(&memory, "b").await);
        let guard = a.acquire("x").await.unwrap();
        memory.step_clock(step);
        assert!(matches!(b.try_acquire("x").await.unwrap(), Attempt::Busy(_)));
        sleep(DURATION * 5).await;
        assert!(guard.is_valid());
    }
}

#[tokio::test(start_paused = true)]
async fn a_second_wait_is_an_error_and_release_cancels_the_first() {
    let memory = Memory::new();
    let ((_, a), (_, b)) = (join(&memory, "a").await, join(&memory, "b").await);
    let guard = a.acquire("x").await.unwrap();
    let standby = b.stand_by("x").unwrap();
    assert!(matches!(standby.obstacle().await, Some(Obstacle::Holder(it)) if it.id() == a.id()));
    assert_eq!(b.acquire("x").await.unwrap_err(), Error::AlreadyWaiting(name("x")));
    assert_eq!(b.try_acquire("x").await.unwrap_err(), Error::AlreadyWaiting(name("x")));

    b.release("x").await.unwrap();
    assert_eq!(standby.granted().await.unwrap_err(), Error::Cancelled(name("x")));
    b.release("never asked for").await.unwrap();
    a.release("x").await.unwrap();
    assert_eq!((guard.is_valid(), guard.lost().await), (false, Loss::Released));
    assert!(is_idle(&memory, "x").await);
}

#[tokio::test(start_paused = true)]
async fn an_old_guard_cannot_release_a_newer_grant() {
    let (_, a) = join(&Memory::new(), "a").await;
    let old = a.acquire("x").await.unwrap();
    a.release("x").await.unwrap();
    let new = a.acquire("x").await.unwrap();
    assert!(new.token() > old.token() && !old.is_valid());
    drop(old);
    settle().await;
    assert!(new.is_valid());
}

#[tokio::test(start_paused = true)]
async fn a_wait_survives_outages_and_a_one_shot_reports_them() {
    let memory = Memory::new();
    let ((_, a), (host, b)) = (join(&memory, "a").await, join(&memory, "b").await);
    let (guard, mut events) = (a.acquire("x").await.unwrap(), b.events());
    let standby = b.stand_by("x").unwrap();
    for _ in 0..10 {
        host.fail(Fault::Unreachable);
        assert!(matches!(b.try_acquire("y").await, Err(Error::Store(it)) if it.is_transient()));
        sleep(DURATION * 2).await;
        host.heal();
        sleep(DURATION).await;
    }
    let failures =
        drain(&mut events).into_iter().filter(|it| matches!(it, MemberEvent::StoreFailed(_)));
    assert_eq!(failures.count(), 10);
    drop(guard);
    assert!(timeout(Duration::from_millis(1), standby.granted()).await.unwrap().is_ok());
}

#[tokio::test(start_paused = true)]
async fn an_abandoned_acquire_strands_nothing() {
    let late = Duration::from_secs(3);
    for fault in [Fault::LostReplies, Fault::LateRequests(late), Fault::LateReplies(late)] {
        let memory = Memory::new();
        let (host, a) = join(&memory, "a").await;
        host.fail(fault);
        assert!(timeout(Duration::from_millis(100), a.acquire("x")).await.is_err());
        host.heal();
        sleep(late * 2).await;
        assert!(is_idle(&memory, "x").await, "{fault:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn standbys_succeed_in_order_and_a_dead_one_costs_one_stagger() {
    let memory = Memory::new();
    let (_, a) = join(&memory, "a").await;
    let guard = a.acquire("x").await.unwrap();
    let mut line = Vec::new();
    for label in ["b", "c", "d"] {
        let (host, member) = join(&memory, label).await;
        line.push((host, member.id(), member.stand_by("x").unwrap()));
        settle().await;
    }
    let lease = cluster(&memory.host()).lease("x").await.unwrap().unwrap();
    let ranks: Vec<_> = line.iter().map(|(_, id, _)| lease.rank_of(*id)).collect();
    assert_eq!(ranks, [Some(0), Some(1), Some(2)]);

    line[0].0.fail(Fault::Silent);
    let start = Instant::now();
    drop(guard);
    let _guard = line.remove(1).2.granted().await.unwrap();
    let stagger = LeaseConfig::default().challenge_stagger();
    assert!(start.elapsed().abs_diff(stagger) < Duration::from_millis(5), "{:?}", start.elapsed());
    assert_eq!(cluster(&memory.host()).previous_owner("x").await.unwrap(), Some(name("a")));
}

#[tokio::test(start_paused = true)]
async fn polling_alone_is_enough() {
    let memory = Memory::new();
    let ((_, a), (host, b)) = (join(&memory, "a").await, join(&memory, "b").await);
    host.fail(Fault::NoHints);
    let (guard, standby) = (a.acquire("x").await.unwrap(), b.stand_by("x").unwrap());
    sleep(Duration::from_millis(1100)).await;
    drop(guard);
    assert!(timeout(b.config().poll_interval(), standby.granted()).await.unwrap().is_ok());
}

#[tokio::test(start_paused = true)]
async fn guards_keep_their_member_and_the_last_drop_leaves() {
    let memory = Memory::new();
    let (_, a) = join(&memory, "a").await;
    let (guard, mut events) = (a.acquire("x").await.unwrap(), a.events());
    drop(a);
    sleep(DURATION * 3).await;
    assert!(guard.is_valid());
    drop(guard);
    assert_eq!(events.next().await, None);
    assert!(is_idle(&memory, "x").await);
}

#[tokio::test(start_paused = true)]
async fn leaving_ends_grants_and_waits() {
    let memory = Memory::new();
    let ((_, a), (_, b)) = (join(&memory, "a").await, join(&memory, "b").await);
    let (_theirs, ours) = (b.acquire("y").await.unwrap(), a.acquire("x").await.unwrap());
    let standby = a.stand_by("y").unwrap();
    a.leave().await.unwrap();
    assert!(!ours.is_valid() && is_idle(&memory, "x").await);
    assert_eq!(standby.granted().now_or_never().unwrap().unwrap_err(), Error::Cancelled(name("y")));
    assert_eq!(a.acquire("z").await.unwrap_err(), Error::Left);
}

#[tokio::test(start_paused = true)]
async fn bad_names_and_values_are_refused() {
    let (_, a) = join(&Memory::new(), "a").await;
    assert_eq!(a.acquire("").await.unwrap_err(), Error::Name(NameError::Empty));
    assert_eq!(a.acquire("x".repeat(513)).await.unwrap_err(), Error::Name(NameError::TooLong(513)));
    let guard = a.acquire("x".repeat(512)).await.unwrap();
    assert_eq!(guard.publish("v".repeat(4097)).await, Err(Error::Value));
    assert_eq!(guard.publish("v".repeat(4096)).await, Ok(()));
}

#[tokio::test(start_paused = true)]
async fn joining_a_failing_store_is_an_error() {
    for fault in [Fault::Unreachable, Fault::Silent] {
        let host = Memory::new().host();
        host.fail(fault);
        let joined = cluster(&host).join("a", LeaseConfig::default()).await;
        assert!(matches!(joined, Err(Error::Store(error)) if error.is_transient()));
    }
}
