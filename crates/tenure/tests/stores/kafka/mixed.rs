//! Elections with a Java client that follows krabka's layout.

use std::time::{Duration, Instant};

use tenure::{Attempt, Cluster, Error, LeaseConfig, Loss, MemberId, Successor};

use super::shared;
use crate::support::*;

async fn standbys(cluster: &Cluster, name: &str) -> Vec<String> {
    let standbys = cluster.lease(name).await.unwrap().into_iter().flat_map(|it| it.standbys);
    standbys.map(|standby| standby.label().as_str().to_owned()).collect()
}

#[tokio::test]
#[ignore = "needs Kafka: run cargo xtask test"]
async fn leadership_passes_both_ways_in_the_order_of_the_roster() {
    let shared = shared();
    let url = shared.url("both-ways") + "&stagger=10m";
    let (a, b) = (join(&url, "a", steady()).await, join(&url, "b", steady()).await);
    let cluster = open(&url).await;
    let first = acquire(&a, "controller").await;
    shared.ask("candidate controller java 600000 0");
    shared
        .answers("holder controller", |it| it.starts_with("a#") && it.ends_with(" current"))
        .await;
    assert_eq!(shared.ask("challenge controller"), "false");
    let waiting = b.stand_by("controller").unwrap();
    shared.answers("roster controller", |it| it.starts_with("java b#")).await;
    assert_eq!(standbys(&cluster, "controller").await, ["java", "b"]);

    let first_token = first.token();
    first.release().await.unwrap();
    shared.answers("holder controller", str::is_empty).await;
    pause(300).await;
    assert_eq!(cluster.owner("controller").await.unwrap(), None, "b jumped the line");
    assert_eq!(shared.ask("challenge controller"), "true");
    until("java is seen to lead", async || cluster.owner("controller").await.unwrap().is_some())
        .await;
    let holder = cluster.owner("controller").await.unwrap().unwrap().holder;
    assert!(holder.foreign && *holder.label() == "java", "{holder:?}");
    let listed = cluster.leases().await.unwrap();
    assert!(listed.iter().any(|it| it.name == "controller" && it.grant.is_some()), "{listed:?}");
    assert!(matches!(a.try_acquire("controller").await, Ok(Attempt::Busy(it)) if it.foreign));
    assert!(matches!(cluster.revoke("controller").await, Err(Error::ForeignHolder(..))));
    let handed = cluster.hand_over("controller", &Successor::Next).await;
    assert!(matches!(handed, Err(Error::ForeignHolder(..))));
    assert_eq!(shared.ask("renew controller"), "true", "a standby fenced the holder");

    assert_eq!(shared.ask("resign controller"), "true");
    let second = soon("b leads", waiting.granted()).await.unwrap();
    assert!(second.token() > first_token);
    assert_eq!(shared.ask("renew controller"), "false");
    shared
        .answers("holder controller", |it| it.starts_with("b#") && it.ends_with(" current"))
        .await;
    b.leave().await.unwrap();
    shared.answers("holder controller", str::is_empty).await;
    assert_eq!(shared.ask("roster controller"), "");
}

#[tokio::test]
#[ignore = "needs Kafka: run cargo xtask test"]
async fn a_silent_holder_is_waited_out_and_fenced() {
    let shared = shared();
    let member = join(&shared.url("silent"), "a", steady()).await;
    shared.ask("candidate silent java 1500 0");
    let start = Instant::now();
    assert_eq!(shared.ask("challenge silent"), "true");
    let _guard = acquire(&member, "silent").await;
    assert!(start.elapsed() >= Duration::from_millis(1500), "after {:?}", start.elapsed());
    assert_eq!(shared.ask("renew silent"), "false");
}

#[tokio::test]
#[ignore = "needs Kafka: run cargo xtask test"]
async fn a_dead_standby_costs_one_stagger_once() {
    let shared = shared();
    let member = join(&(shared.url("dead") + "&stagger=1s"), "a", steady()).await;
    shared.ask("candidate dead java 600000 0");
    let start = Instant::now();
    shared.ask("register dead");
    let Ok(Attempt::Acquired(guard)) = member.try_acquire("dead").await else { panic!("refused") };
    assert!(start.elapsed() >= Duration::from_secs(1), "after {:?}", start.elapsed());
    guard.release().await.unwrap();
    shared.answers("roster dead", str::is_empty).await;
}

#[tokio::test]
#[ignore = "needs Kafka: run cargo xtask test"]
async fn a_holder_that_another_client_deposes_is_told_and_does_not_fight() {
    let shared = shared();
    let config =
        LeaseConfig::new(Duration::from_secs(120), Duration::from_secs(2), steady().grace());
    let member = join(&shared.url("deposed"), "a", config.unwrap()).await;
    let guard = acquire(&member, "deposed").await;
    shared.ask("candidate deposed java 600000 0");
    // A heartbeat between the client's epoch and its record wins the role back.
    until("java has the role", async || {
        shared.ask("seize deposed") == "true"
            && tokio::time::timeout(Duration::from_secs(5), guard.lost()).await.is_ok()
            && shared.ask("renew deposed") == "true"
    })
    .await;
    assert_eq!(guard.lost().await, Loss::Ended);
    assert!(matches!(member.try_acquire("deposed").await, Ok(Attempt::Busy(it)) if it.foreign));
    assert_eq!(shared.ask("renew deposed"), "true");
}

#[tokio::test]
#[ignore = "needs Kafka: run cargo xtask test"]
async fn whoever_ends_a_member_clears_its_records() {
    let shared = shared();
    let url = shared.url("cleared");
    let quiet = LeaseConfig::from_duration(LeaseConfig::MAX_DURATION).unwrap();
    let (holder, standby) = (join(&url, "a", quiet).await, join(&url, "b", quiet).await);
    let _held = acquire(&holder, "cleared").await;
    let _waiting = standby.stand_by("cleared").unwrap();
    shared.ask("candidate cleared java 600000 0");
    shared.answers("roster cleared", |it| it.starts_with("b#")).await;

    let before = shared.ask("offsets cleared");
    pause(1000).await;
    assert_eq!(shared.ask("offsets cleared"), before, "idle members wrote between heartbeats");

    let elsewhere = open(&url).await;
    elsewhere.declare_dead(standby.id()).await.unwrap();
    let id = standby.id().to_string();
    standby.leave().await.unwrap();
    elsewhere.declare_dead(holder.id()).await.unwrap();
    shared.answers("roster cleared", |it| !it.contains(&id)).await;
    shared.answers("holder cleared", str::is_empty).await;
}

#[tokio::test]
#[ignore = "needs Kafka: run cargo xtask test"]
async fn the_next_holder_clears_a_registration_that_outlived_its_member() {
    let shared = shared();
    let url = shared.url("outlived");
    let (a, b) = (join(&url, "a", steady()).await, join(&url, "b", steady()).await);
    let held = acquire(&a, "outlived").await;
    shared.ask("candidate outlived java 600000 0");
    shared.answers("holder outlived", |it| it.starts_with("a#")).await;
    let holder = shared.ask("holder outlived");
    let signature = holder.split(['@', ' ']).nth(1).unwrap();
    shared.ask(&format!("candidate outlived dead#{}@{signature} 600000 0", MemberId::new(1)));
    shared.ask("register outlived");
    let waiting = b.stand_by("outlived").unwrap();
    shared.answers("roster outlived", |it| it.contains("dead#") && it.contains("b#")).await;

    held.release().await.unwrap();
    let _held = soon("b leads", waiting.granted()).await.unwrap();
    shared.answers("roster outlived", |it| !it.contains("dead#")).await;
}
