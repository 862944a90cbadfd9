//! Where each name has its latch, and who else stands there.

use std::time::Duration;

use tenure::{Attempt, Election, Error, Successor};
use tenure_lab::Elector;
use zookeeper_client::{Acls, CreateMode};

use super::Place;
use crate::support::*;

#[tokio::test]
#[ignore = "needs ZooKeeper and Curator: run cargo xtask test"]
async fn leadership_passes_both_ways_with_curator() {
    let place = Place::new().await;
    let election = Election::under("/p", "g").unwrap();
    let name = election.lease().as_str();
    let (a, b) = (join(&place.url, "a é", steady()).await, join(&place.url, "b", steady()).await);
    let cluster = a.cluster();
    let line = async || {
        let standbys = cluster.lease(name).await.unwrap().unwrap().standbys;
        standbys.iter().map(|it| (it.label().to_string(), it.foreign)).collect::<Vec<_>>()
    };

    let first = acquire(&a, name).await;
    let hosts = format!("{}{}", place.host, place.path);
    let session = Duration::from_secs(60);
    let mut curator = Elector::curator(&hosts, "/p/g", "java", session, None).unwrap();
    let standby = b.stand_by(name).unwrap();
    standby.obstacle().await.unwrap();
    assert_eq!(curator.participants().unwrap(), ["a é", "java", "b"]);
    assert_eq!(curator.leader().unwrap(), "a é");
    assert_eq!(line().await, [("java".to_owned(), true), ("b".to_owned(), false)]);
    assert!(!curator.is_leader());

    let token = first.token();
    first.release().await.unwrap();
    curator.wait_for("leader").unwrap();
    let foreign = cluster.owner(name).await.unwrap().unwrap();
    assert!(foreign.holder.foreign && *foreign.holder.label() == "java" && foreign.token > token);
    assert!(matches!(a.try_acquire(name).await, Ok(Attempt::Busy(it)) if *it.label() == "java"));
    assert!(matches!(cluster.revoke(name).await, Err(Error::ForeignHolder(..))));
    let refused = cluster.hand_over(name, &Successor::Next).await;
    assert!(matches!(refused, Err(Error::ForeignHolder(..))));
    assert_eq!(curator.participants().unwrap(), ["java", "b"]);
    assert!(curator.is_leader() && b.remaining(name).is_none());

    curator.resign().unwrap();
    let second = soon("b follows Curator", standby.granted()).await.unwrap();
    assert!(second.token() > foreign.token);
    curator.join().unwrap();
    assert_eq!(curator.leader().unwrap(), "b");
    b.leave().await.unwrap();
    curator.wait_for("leader").unwrap();
}

/// Each is made as Curator makes its own, and expires as a dead Curator's does.
#[tokio::test]
#[ignore = "needs ZooKeeper: run cargo xtask test"]
async fn a_stranger_is_waited_for_whatever_its_label_and_rights() {
    let place = Place::new().await;
    let member = join(&place.url, "a", steady()).await;
    let cases: [(&str, &[u8], Acls<'_>); 3] = [
        ("empty", b"", Acls::anyone_all()),
        ("binary", b"\xff\0", Acls::anyone_all()),
        ("hidden", b"label", Acls::creator_all()),
    ];
    for (name, label, acl) in cases {
        place.make(&format!("/{name}"), b"kept", Acls::anyone_all()).await;
        let stranger = super::connect(&place.host, Some("other:secret")).await;
        let (path, mode) = (format!("{}/{name}", place.path), CreateMode::EphemeralSequential);
        stranger.create(&format!("{path}/latch-"), label, &mode.with_acls(acl)).await.unwrap();
        let busy = member.try_acquire(name).await.unwrap();
        assert!(
            matches!(&busy, Attempt::Busy(it) if *it.label() == "latch-0000000000"),
            "{busy:?}"
        );
        assert_eq!(place.children(&format!("/{name}")).await, ["latch-0000000000"]);

        let standby = member.stand_by(name).unwrap();
        standby.obstacle().await.unwrap();
        drop(stranger);
        let _held = soon("the stranger's session ends", standby.granted()).await.unwrap();
        assert_eq!(place.client.get_data(&path).await.unwrap().0, b"kept");
    }
}

#[tokio::test]
#[ignore = "needs ZooKeeper: run cargo xtask test"]
async fn no_two_names_share_a_latch() {
    let place = Place::new().await;
    let mut held = Vec::new();
    let shared = ["g", "/p/g", "/p/q/g", "p", "é %41", "zookeeper"];
    let own = [
        "/g",
        "p/g",
        "g/",
        "//g",
        "/p//g",
        "/p/./g",
        "/p/g/",
        "/",
        ".",
        "..",
        ".tenure",
        "/.tenure/store",
        "/p/.tenure",
        "/g/latch-0000000000",
        "tab\t",
        "\u{1f512}",
        "\u{e000}",
    ];
    let store = open(&place.url).await.store().clone();
    // A member for each, so that any two that met would wait for each other.
    for (cluster, names) in [("default", &shared[..]), ("default", &own), ("..", &["g", "/p/g"])] {
        for name in names {
            let member = store.cluster(cluster).unwrap().join(name, steady()).await.unwrap();
            let attempt = member.try_acquire(name).await.unwrap();
            assert!(matches!(attempt, Attempt::Acquired(_)), "{name}: {attempt:?}");
            held.push((member, attempt));
        }
    }

    assert_eq!(place.children("").await, [".tenure", "g", "p", "zookeeper", "é %41"]);
    assert_eq!(place.children("/.tenure/clusters/default/latches").await.len(), own.len());
    for (name, (member, _)) in shared.iter().zip(&held) {
        let (latch, id) = (format!("/{}", name.trim_start_matches('/')), member.id().to_string());
        let uuid = [&id[..8], &id[8..12], &id[12..16], &id[16..20], &id[20..]].join("-");
        let mut children = place.children(&latch).await;
        children.retain(|child| *name != "p" || !["g", "q"].contains(&child.as_str()));
        let [ticket] = &children[..] else { panic!("{name}: {children:?}") };
        assert!(ticket.starts_with(&format!("_c_{uuid}-latch-000000000")), "{ticket}");
        let (label, _) =
            place.client.get_data(&format!("{}{latch}/{ticket}", place.path)).await.unwrap();
        assert_eq!(label, name.as_bytes());
    }
}

#[tokio::test]
#[ignore = "needs ZooKeeper: run cargo xtask test"]
async fn a_latch_that_has_vanished_is_made_again() {
    let place = Place::new().await;
    let (member, mut last) = (join(&place.url, "a", steady()).await, None);
    for _ in 0..3 {
        let guard = acquire(&member, "/p/g").await;
        assert!(last.replace(guard.token()) < Some(guard.token()));
        guard.release().await.unwrap();
        for container in ["/p/g", "/p"] {
            // The server may have removed it first.
            let deleted = place.client.delete(&format!("{}{container}", place.path), None).await;
            assert!(matches!(deleted, Ok(()) | Err(zookeeper_client::Error::NoNode)));
        }
    }
}

#[tokio::test]
#[ignore = "needs ZooKeeper: run cargo xtask test"]
async fn a_holder_whose_ticket_is_deleted_loses_and_is_not_overlapped() {
    let place = Place::new().await;
    let (a, b) = (join(&place.url, "a", brief()).await, join(&place.url, "b", steady()).await);
    let held = acquire(&a, "g").await;
    let ticket = place.children("/g").await.remove(0);
    let standby = b.stand_by("g").unwrap();
    standby.obstacle().await.unwrap();
    place.client.delete(&format!("{}/g/{ticket}", place.path), None).await.unwrap();
    let next = soon("b succeeds", standby.granted()).await.unwrap();
    assert!(!held.is_valid() && next.token() > held.token());
}
