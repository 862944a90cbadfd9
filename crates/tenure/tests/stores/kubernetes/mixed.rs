//! Lease objects as other clients see them, and one election with client-go.

use std::time::Duration;

use serde_json::json;
use tenure::{Attempt, Error, LeaseConfig, Successor};
use tenure_lab::Elector;

use super::{Namespace, calm, renews, until};
use crate::support::*;

#[tokio::test]
#[ignore = "needs kube-apiserver: run cargo xtask test"]
async fn leadership_passes_to_client_go_and_back_on_release() {
    let namespace = Namespace::new();
    let long = Duration::from_secs(15);
    // It has the label of Tenure's member for its identity.
    let mut go = Elector::client_go(&namespace.api, &namespace.name, "job", "a", long).unwrap();
    go.wait_for("leader").unwrap();
    let member = join(&namespace.url, "a", calm()).await;
    let cluster = member.cluster();
    let owner = cluster.owner("job").await.unwrap().unwrap();
    assert!(owner.holder.foreign && owner.holder.label() == &"a", "{owner:?}");
    assert!(matches!(member.try_acquire("job").await, Ok(Attempt::Busy(it)) if it.foreign));

    let standby = member.stand_by("job").unwrap();
    soon("it is in line", standby.obstacle()).await.unwrap();
    assert!(matches!(cluster.revoke("job").await, Err(Error::ForeignHolder(..))));
    let handover = cluster.hand_over("job", &Successor::Next).await;
    assert!(matches!(handover, Err(Error::ForeignHolder(..))));
    assert_eq!(cluster.owner("job").await.unwrap().unwrap().token, owner.token);
    assert!(go.is_leader());

    go.resign().unwrap();
    let first = soon("it follows client-go", standby.granted()).await.unwrap();
    go.join().unwrap();
    go.wait_for(&format!("sees a_{}", member.id())).unwrap();
    assert_eq!(namespace.lease("job").unwrap()["spec"]["leaseTransitions"], 1);
    assert!(!go.is_leader());

    let token = first.token();
    first.release().await.unwrap();
    go.wait_for("leader").unwrap();
    go.resign().unwrap();
    assert!(acquire(&member, "job").await.token() > token);
}

#[tokio::test]
#[ignore = "needs kube-apiserver: run cargo xtask test"]
async fn the_spec_tells_client_go_how_long_to_wait() {
    let namespace = Namespace::new();
    let (duration, second) = (Duration::from_millis(119_500), Duration::from_secs(1));
    let spec = |name: &str| namespace.lease(name).unwrap()["spec"].clone();
    let slow = LeaseConfig::new(duration, second * 100, second).unwrap();
    let slow = join(&namespace.url, "web-1", slow).await;
    let mut first = json!(null);
    // A claim that is slow is sent again, and that renews it.
    until("a grant is written once", async || {
        let held = acquire(&slow, "slow").await;
        first = spec("slow");
        held.release().await.unwrap();
        first["acquireTime"] == first["renewTime"]
    })
    .await;
    let expected = json!({
        "holderIdentity": format!("web-1_{}", slow.id()),
        "leaseDurationSeconds": 120,
        "acquireTime": first["renewTime"].as_str().unwrap(),
        "renewTime": first["acquireTime"],
        "leaseTransitions": 0,
    });
    assert_eq!(first, expected);

    // client-go cannot tell two renewals in one second apart.
    let quick = LeaseConfig::new(duration, second / 5, second).unwrap();
    let quick = join(&namespace.url, "web-2", quick).await;
    let _held = acquire(&quick, "quick").await;
    let acquired = spec("quick")["acquireTime"].clone();
    until("a second is added", async || spec("quick")["leaseDurationSeconds"] == 121).await;
    let later = spec("quick");
    assert!(later["acquireTime"] == acquired && later["renewTime"] != acquired, "{later}");
}

#[tokio::test]
#[ignore = "needs kube-apiserver: run cargo xtask test"]
async fn what_others_put_on_a_lease_stays_and_moves_no_token() {
    let namespace = Namespace::new();
    let theirs = json!({"labels": {"team": "a"}, "annotations": {"example.org/note": "keep"}});
    let patch = json!({"metadata": theirs}).to_string();
    namespace.request("POST", "", r#"{"metadata":{"name":"made"}}"#).unwrap();
    let member = join(&namespace.url, "a", calm()).await;
    let cluster = member.cluster();

    let (made, edited) = (acquire(&member, "made").await, acquire(&member, "edited").await);
    namespace.request("PATCH", "/edited", &patch).unwrap();
    renews(&edited, calm()).await;
    assert!(cluster.check("edited", edited.token()).await.unwrap());

    let plain = acquire(&member, "plain").await;
    for guard in [made, edited, plain] {
        guard.release().await.unwrap();
    }
    assert_eq!(namespace.lease("plain"), None);
    assert_eq!(namespace.lease("made").unwrap()["spec"]["holderIdentity"], "");
    let kept = &namespace.lease("edited").unwrap()["metadata"];
    assert_eq!(json!({"labels": kept["labels"], "annotations": kept["annotations"]}), theirs);
    assert_eq!(cluster.leases().await.unwrap(), []);
}

#[tokio::test]
#[ignore = "needs kube-apiserver: run cargo xtask test"]
async fn no_name_reaches_another_object() {
    let namespace = Namespace::new();
    let member = join(&namespace.url, "a", calm()).await;
    let elsewhere = member.cluster().store().cluster("other").unwrap();
    let elsewhere = elsewhere.join("b", calm()).await.unwrap();
    let mut guards = vec![acquire(&elsewhere, "job").await, acquire(&member, "Job").await];
    assert_eq!(namespace.lease("job"), None);

    let (objects, long) = (namespace.objects(), format!("{}.b", "a".repeat(251)));
    for name in objects.iter().map(String::as_str).chain(["job", "tenure.example", &long]) {
        guards.push(acquire(&member, name).await);
    }
    assert_eq!(namespace.objects().len(), objects.len() * 2 + 3);
    assert!(["job", "tenure.example", &long].iter().all(|it| namespace.lease(it).is_some()));
    renews(&guards[1], calm()).await;
}

#[tokio::test]
#[ignore = "needs kube-apiserver: run cargo xtask test"]
async fn a_holder_stops_when_another_client_takes_its_lease() {
    let namespace = Namespace::new();
    let member = join(&namespace.url, "a", calm()).await;
    let held = acquire(&member, "job").await;
    namespace.request("PATCH", "/job", r#"{"spec":{"holderIdentity":"thief"}}"#).unwrap();
    assert_eq!(soon("it notices", held.lost()).await, tenure::Loss::Ended);
    assert_eq!(namespace.lease("job").unwrap()["spec"]["holderIdentity"], "thief");
}
