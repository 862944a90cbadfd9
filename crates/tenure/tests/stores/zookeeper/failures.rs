//! Connections and servers that fail, and data that goes back.

use std::time::Duration;

use tenure::{Attempt, Clock, Guard, LeaseConfig, Member, Store, StoreErrorKind};
use tenure_lab::{Relay, Server, ZooKeeper};

use super::Place;
use crate::support::*;

/// Waits for a heartbeat that was sent after this call.
async fn keeps(member: &Member, guard: &Guard) {
    let validity = member.config().timing(Clock::SYSTEM.now()).expires_at();
    let extended = soon("a heartbeat is confirmed", guard.extended_past(validity)).await;
    assert!(extended.is_some(), "the lease was lost: {}", guard.lost().await);
}

/// Long enough to outlive a failure on a busy machine, and short enough to notice a silence soon.
fn sturdy() -> LeaseConfig {
    let millis = Duration::from_millis;
    LeaseConfig::new(millis(20_000), millis(200), millis(25)).unwrap()
}

#[tokio::test]
#[ignore = "needs ZooKeeper: run cargo xtask test"]
async fn opening_outlasts_a_first_connection_that_falls_silent() {
    let place = Place::new().await;
    let relay = Relay::to(&place.host).unwrap();
    relay.stall_next(place.path.as_bytes());
    open(&format!("zk://{}{}", relay.address(), place.path)).await;
    assert_eq!(relay.stalled(), 1);
}

#[tokio::test]
#[ignore = "needs ZooKeeper: run cargo xtask test"]
async fn cut_connections_and_lost_replies_cost_no_ticket_and_strand_none() {
    let place = Place::new().await;
    let relay = Relay::to(&place.host).unwrap();
    let url = format!("zk://{}{}", relay.address(), place.path);
    let (a, b) = (join(&url, "a", steady()).await, join(&url, "b", steady()).await);
    acquire(&a, "g").await.release().await.unwrap();
    relay.lose_next_reply(b"-latch-");
    let held = acquire(&a, "g").await;
    relay.lose_next_reply(b"-latch-");
    let standby = b.stand_by("g").unwrap();
    standby.obstacle().await.unwrap();
    let tickets = place.children("/g").await;
    assert_eq!(tickets.len(), 2);

    relay.cut();
    keeps(&a, &held).await;
    assert_eq!(place.children("/g").await, tickets);
    held.release().await.unwrap();
    let next = soon("b succeeds", standby.granted()).await.unwrap();
    next.release().await.unwrap();
    assert_eq!(place.children("/g").await, NONE);
}

#[tokio::test]
#[ignore = "needs ZooKeeper: run cargo xtask test"]
async fn a_frozen_host_blocks_no_other() {
    let place = Place::new().await;
    let relays = [(); 2].map(|()| Relay::to(&place.host).unwrap());
    let url = format!("zk://{},{}{}", relays[0].address(), relays[1].address(), place.path);
    relays[0].blackhole();
    // Each starts at a host of chance.
    for _ in 0..4 {
        open(&url).await;
    }
    let member = join(&url, "a", sturdy()).await;
    let held = acquire(&member, "g").await;
    relays[0].heal();
    relays[1].blackhole();
    keeps(&member, &held).await;
}

#[tokio::test]
#[ignore = "needs ZooKeeper: run cargo xtask test"]
async fn a_connection_that_is_taken_and_never_answered_is_made_again() {
    let place = Place::new().await;
    let relay = Relay::to(&place.host).unwrap();
    let url = format!("zk://me:secret@{}{}", relay.address(), place.path);
    relay.stall_next(b"me:secret");
    open(&url).await;
    relay.blackhole();
    assert_fails(Store::open(&url).await, StoreErrorKind::Unreachable, "cannot reach");
}

#[tokio::test]
#[ignore = "needs ZooKeeper: run cargo xtask test"]
async fn a_member_whose_session_expires_comes_back() {
    let place = Place::new().await;
    let relay = Relay::to(&place.host).unwrap();
    let member = join(&format!("zk://{}{}", relay.address(), place.path), "a", brief()).await;
    let (held, id) = (acquire(&member, "g").await, member.id());
    relay.blackhole();
    until("the ticket expires", async || place.children("/g").await.is_empty()).await;
    assert!(!held.is_valid(), "Curator would lead beside it");
    let token = held.token();
    drop(held);
    relay.heal();
    assert!(acquire(&member, "g").await.token() > token && member.id() != id);
    let findings = member.cluster().diagnose(brief()).await.unwrap();
    assert!(findings.iter().any(|it| it.found == "grants are allowed"), "{findings:?}");
}

#[tokio::test]
#[ignore = "needs ZooKeeper: run cargo xtask test"]
async fn an_ensemble_loses_its_leader_and_nobody_a_lease() {
    let mut ensemble = ZooKeeper::builder().ensemble().start().unwrap();
    let (a, b) =
        (join(&ensemble.url(), "a", steady()).await, join(&ensemble.url(), "b", steady()).await);
    let (held, standby) = (acquire(&a, "g").await, b.stand_by("g").unwrap());
    standby.obstacle().await.unwrap();
    // No server answers from before a commit that another has confirmed.
    let mut readers = Vec::new();
    for host in ensemble.hosts().split(',') {
        readers.push(open(&format!("zk://{host}/tenure")).await);
    }
    for reader in readers.iter().cycle().take(30) {
        let guard = acquire(&a, "quick").await;
        assert!(reader.check("quick", guard.token()).await.unwrap());
        guard.release().await.unwrap();
    }

    ensemble.kill_member(ensemble.leader().unwrap()).unwrap();
    keeps(&a, &held).await;
    let token = held.token();
    held.release().await.unwrap();
    assert!(soon("b succeeds", standby.granted()).await.unwrap().token() > token);
    let findings = a.cluster().diagnose(steady()).await.unwrap();
    assert!(findings[0].found.contains("does not serve") && findings[0].advice.is_some());
}

#[tokio::test]
#[ignore = "needs ZooKeeper: run cargo xtask test"]
async fn a_restart_stops_nobody_and_a_restore_pauses_grants() {
    let mut server = ZooKeeper::start().unwrap();
    let url = server.url();
    let early = join(&url, "early", steady()).await;
    let kept = acquire(&early, "kept").await;
    server.kill().unwrap();
    server.revive().unwrap();
    keeps(&early, &kept).await;
    assert!(matches!(early.try_acquire("other").await, Ok(Attempt::Acquired(_))));

    // The backup knows neither this member nor its session.
    let backup = server.backup().unwrap();
    let late = join(&url, "late", steady()).await;
    let forgotten = acquire(&late, "forgotten").await;
    server.restore(&backup).unwrap();
    soon("the forgotten holder is told", forgotten.lost()).await;
    keeps(&early, &kept).await;
    let cluster = open(&url).await;
    until("grants are paused", async || {
        let findings = cluster.diagnose(brief()).await.unwrap();
        findings.iter().any(|it| it.found.contains("grants are paused"))
    })
    .await;
    until("the grant is affirmed", async || cluster.check("kept", kept.token()).await.unwrap())
        .await;
    assert!(!cluster.check("forgotten", forgotten.token()).await.unwrap());
}

#[tokio::test]
#[ignore = "needs ZooKeeper: run cargo xtask test"]
async fn tokens_rise_past_elections_and_a_restore_that_loses_them() {
    let mut server = ZooKeeper::builder().ensemble_of_one().start().unwrap();
    let (url, mut last) = (server.url(), None);
    let mut tokens_rise = async || {
        let member = join(&url, "a", brief()).await;
        for _ in 0..20 {
            let guard = acquire(&member, "g").await;
            assert!(last.replace(guard.token()) < Some(guard.token()));
        }
        member.leave().await.unwrap();
    };
    tokens_rise().await;
    let backup = server.backup().unwrap();
    for _ in 0..3 {
        server.kill().unwrap();
        server.revive().unwrap();
        tokens_rise().await;
    }
    server.restore(&backup).unwrap();
    open(&url).await.store().restored().await.unwrap();
    tokens_rise().await;
}

#[tokio::test]
#[ignore = "needs ZooKeeper: run cargo xtask test"]
async fn handles_agree_on_tokens_in_a_store_that_was_deleted_and_set_up_anew() {
    let place = Place::new().await;
    let old = open(&place.url).await;
    let mark = place.children("/.tenure/count").await.remove(0);
    for node in [&format!("/.tenure/count/{mark}"), "/.tenure/count", "/.tenure"] {
        place.client.delete(&format!("{}{node}", place.path), None).await.unwrap();
    }
    let (new, mut last) = (open(&place.url).await, None);
    for cluster in [&old, &new, &old] {
        let member = cluster.join("a", LeaseConfig::default()).await.unwrap();
        let guard = acquire(&member, "g").await;
        assert!(last.replace(guard.token()) < Some(guard.token()));
        assert!(new.check("g", guard.token()).await.unwrap());
        member.leave().await.unwrap();
    }
}
