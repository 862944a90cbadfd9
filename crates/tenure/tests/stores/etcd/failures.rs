//! Members of the cluster that fail, sessions that vanish, and history that is lost.

use tenure::{Clock, Guard, Loss};
use tenure_lab::{Etcd, Server};

use super::{etcdctl, keys};
use crate::support::*;

#[tokio::test]
#[ignore = "needs etcd: run cargo xtask test"]
async fn leases_outlast_the_loss_of_each_leader() {
    let mut server = Etcd::builder().cluster().start().unwrap();
    let (a, b) =
        (join(&server.url(), "a", steady()).await, join(&server.url(), "b", steady()).await);
    let (held, standby) = (acquire(&a, "x").await, b.stand_by("x").unwrap());
    let leader = server.leader().unwrap();
    server.kill_member(leader).unwrap();
    renews(&held).await;
    server.revive_member(leader).unwrap();

    // A frozen member accepts connections, and answers none.
    let leader = server.leader().unwrap();
    server.freeze_member(leader).unwrap();
    renews(&held).await;
    assert!(b.remaining("x").is_none());
    let mut hosts: Vec<_> = server.hosts().split(',').map(str::to_owned).collect();
    hosts.rotate_left(leader);
    let reader = open(&format!("etcd://{}", hosts.join(","))).await;
    assert!(reader.check("x", held.token()).await.unwrap());
    let token = held.token();
    drop(held);
    assert!(soon("the standby takes over", standby.granted()).await.unwrap().token() > token);
}

/// Its validity as it stands once the grant is lost, which no heartbeat can then extend.
async fn last_validity(held: &Guard) -> tenure::Moment {
    let mut until = held.valid_until().unwrap();
    while let Some(later) = soon("it is lost", held.extended_past(until)).await {
        until = later;
    }
    until
}

#[tokio::test]
#[ignore = "needs etcd: run cargo xtask test"]
async fn a_revoked_session_costs_the_successor_the_holders_whole_time() {
    let server = Etcd::start().unwrap();
    let (a, b) =
        (join(&server.url(), "a", brief()).await, join(&server.url(), "b", steady()).await);
    let held = acquire(&a, "x").await;
    let session = keys(&server, "x/").remove(0).replace("x/", "");
    let standby = b.stand_by("x").unwrap();
    let revoke = async { etcdctl(&server, &["lease", "revoke", &session]) };
    let (validity, _) = tokio::join!(last_validity(&held), revoke);
    let next = soon("the standby takes over", standby.granted()).await.unwrap();
    assert!(Clock::SYSTEM.now() >= validity && next.token() > held.token());
}

#[tokio::test]
#[ignore = "needs etcd: run cargo xtask test"]
async fn a_holder_whose_key_is_deleted_loses_the_lease() {
    let server = Etcd::start().unwrap();
    let member = join(&server.url(), "a", steady()).await;
    let held = acquire(&member, "x").await;
    etcdctl(&server, &["del", "--prefix", "x/"]);
    assert_eq!(soon("it is lost", held.lost()).await, Loss::Ended);

    let held = acquire(&member, "y").await;
    etcdctl(&server, &["del", "__tenure/clusters/default/leases/y"]);
    assert_eq!(soon("it is lost", held.lost()).await, Loss::Forgotten);
}

#[tokio::test]
#[ignore = "needs etcd: run cargo xtask test"]
async fn tokens_rise_across_a_restore_and_a_restart_stops_nobody() {
    let mut server = Etcd::start().unwrap();
    let config = tenure::LeaseConfig::from_duration(std::time::Duration::from_secs(2)).unwrap();
    let first = join(&server.url(), "a", config).await;
    acquire(&first, "x").await.release().await.unwrap();
    first.leave().await.unwrap();
    let snapshot = server.snapshot().unwrap();
    let (member, mut last) = (join(&server.url(), "b", config).await, None);
    for _ in 0..30 {
        last = Some(acquire(&member, "x").await.token());
    }
    member.leave().await.unwrap();

    server.restore(&snapshot).unwrap();
    open(&server.url()).await.store().restored().await.unwrap();
    let member = join(&server.url(), "c", config).await;
    assert!(Some(acquire(&member, "x").await.token()) > last);
    member.leave().await.unwrap();

    let member = join(&server.url(), "d", steady()).await;
    let held = acquire(&member, "y").await;
    server.kill().unwrap();
    server.revive().unwrap();
    renews(&held).await;
    assert!(member.cluster().check("y", held.token()).await.unwrap());
}

#[tokio::test]
#[ignore = "needs etcd: run cargo xtask test"]
async fn a_join_that_is_tried_again_refreshes_its_session() {
    let server = Etcd::start().unwrap();
    let relay = tenure_lab::Relay::to(server.hosts()).unwrap();
    let cluster = open(&format!("etcd://{}", relay.address())).await;
    // The session is granted, and the first attempt then gets no further.
    relay.stall_next(b"/members/");
    let seconds = std::time::Duration::from_secs;
    let config = tenure::LeaseConfig::new(seconds(20), seconds(15), seconds(1)).unwrap();
    let member = cluster.join("a", config).await.unwrap();
    assert_eq!(relay.stalled(), 1);

    let validity = member.timing().unwrap().remaining(Clock::SYSTEM.now());
    let start = std::time::Instant::now();
    let session = etcdctl(&server, &["lease", "list"]).lines().nth(1).unwrap().to_owned();
    let left = etcdctl(&server, &["lease", "timetolive", &session]);
    let left = left.split_once("remaining(").unwrap().1.split_once('s').unwrap().0;
    // etcd rounds down.
    assert!(seconds(left.parse::<u64>().unwrap() + 1) + start.elapsed() >= validity, "{left} s");
}
