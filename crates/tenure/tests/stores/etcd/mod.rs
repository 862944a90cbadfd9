//! etcd.

mod access;
mod failures;
mod mixed;

use std::io::Write;
use std::process::Stdio;

use tenure::{Capability, Store, StoreErrorKind, conformance};
use tenure_lab::{Etcd, Server};

use crate::support::*;

fn etcdctl(server: &Etcd, arguments: &[&str]) -> String {
    let output = server.etcdctl().args(arguments).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

fn keys(server: &Etcd, prefix: &str) -> Vec<String> {
    let listing = etcdctl(server, &["get", "--prefix", "--keys-only", prefix]);
    listing.lines().filter(|line| !line.is_empty()).map(str::to_owned).collect()
}

/// Whether a transaction with this comparison commits.
fn commits(server: &Etcd, comparison: &tenure::etcd::Comparison) -> bool {
    let mut txn = server.etcdctl();
    let mut txn = txn.arg("txn").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    write!(txn.stdin.take().unwrap(), "{comparison}\n\nput work done\n\n\n").unwrap();
    let output = txn.wait_with_output().unwrap();
    assert!(output.status.success());
    output.stdout.starts_with(b"SUCCESS")
}

#[tokio::test]
#[ignore = "needs etcd: run cargo xtask test"]
async fn it_conforms_and_leaves_only_its_clusters_behind() {
    let server = Etcd::start().unwrap();
    let (url, check) =
        (server.url(), |result: Result<(), _>| result.unwrap_or_else(|it| panic!("{it}")));
    check(conformance::run(&Store::open(&url).await.unwrap()).await);
    let open = async || Store::open(&url).await.unwrap();
    check(conformance::run_apart(&[open().await, open().await, open().await]).await);
    let is_kept = |key: &String| key.ends_with("/cluster") || key.contains("/turns/");
    let mut left = keys(&server, "");
    left.retain(|key| !is_kept(key));
    assert_eq!(left, ["__tenure/store"]);
}

#[tokio::test]
#[ignore = "needs etcd: run cargo xtask test"]
async fn the_comparison_holds_for_one_grant_only() {
    let server = Etcd::start().unwrap();
    let (member, name) = (join(&server.url(), "a", steady()).await, "a \"job\") = é");
    let cluster = member.cluster();
    let first = acquire(&member, name).await;
    let (token, fence) = (first.token(), async |it| tenure::etcd::fence(cluster, name, it).await);
    let comparison = fence(token).await.unwrap().unwrap();
    assert_eq!(comparison.create_revision, token.get());
    assert!(commits(&server, &comparison));

    // The same member has the same key again.
    first.release().await.unwrap();
    assert!(!commits(&server, &comparison));
    let second = acquire(&member, name).await;
    assert!(!commits(&server, &comparison) && fence(token).await.unwrap().is_none());
    assert!(commits(&server, &fence(second.token()).await.unwrap().unwrap()));

    let elsewhere = open(&File::new().url).await;
    let refused = tenure::etcd::fence(&elsewhere, name, token).await;
    assert_fails(refused, StoreErrorKind::Unsupported, "takes one of: etcd");
    assert_fails(
        cluster.store().require(Capability::Records),
        StoreErrorKind::Unsupported,
        "MySQL",
    );
}

#[tokio::test]
#[ignore = "needs etcd: run cargo xtask test"]
async fn an_idle_standby_sends_only_its_heartbeats() {
    let server = Etcd::start().unwrap();
    let millis = std::time::Duration::from_millis;
    let config = tenure::LeaseConfig::new(millis(120_000), millis(1000), millis(25)).unwrap();
    let (a, b) = (join(&server.url(), "a", config).await, join(&server.url(), "b", config).await);
    let (held, _standby) = (acquire(&a, "x").await, b.stand_by("x").unwrap());
    let count = |method: &str| -> f64 {
        let metrics = server.metrics(0).unwrap();
        let started = metrics.lines().filter(|it| it.starts_with("grpc_server_started_total"));
        let lines = started.filter(|line| line.contains(method));
        lines.map(|line| line.rsplit_once(' ').unwrap().1.parse::<f64>().unwrap()).sum()
    };
    // A heartbeat is a transaction and a keep-alive. Polling would add four calls a second.
    let others = || count("etcdserverpb") - 2.0 * count("\"LeaseKeepAlive\"");
    let three_heartbeats = async || {
        let from = count("\"LeaseKeepAlive\"");
        until("both have renewed", async || count("\"LeaseKeepAlive\"") >= from + 6.0).await;
    };
    three_heartbeats().await;
    let before = others();
    three_heartbeats().await;
    // The counts are read one after the other, and heartbeats may fall between.
    assert!(others() - before <= 4.0, "{} further calls", others() - before);
    assert!(held.is_valid());
}

#[tokio::test]
#[ignore = "needs etcd: run cargo xtask test"]
async fn a_member_whose_clock_differs_is_not_overdue() {
    let server = Etcd::start().unwrap();
    let slow = tenure::LeaseConfig::from_duration(std::time::Duration::from_secs(600)).unwrap();
    let member = join(&server.url(), "a", slow).await;
    let _held = acquire(&member, "x").await;
    let key = format!("__tenure/clusters/default/members/{}", member.id());
    let body = etcdctl(&server, &["get", "--print-value-only", &key]);
    let mut body: serde_json::Value = serde_json::from_str(&body).unwrap();
    body["beat_at"] = (body["beat_at"].as_i64().unwrap() - 3_600_000_000).into();
    etcdctl(&server, &["put", &key, &body.to_string()]);

    let reader = open(&server.url()).await;
    assert!(reader.owner("x").await.unwrap().is_some());
    etcdctl(&server, &["del", &key.replace("members", "present")]);
    assert!(reader.owner("x").await.unwrap().is_none());
}

#[tokio::test]
#[ignore = "needs etcd: run cargo xtask test"]
async fn another_format_and_a_damaged_record_are_named() {
    let server = Etcd::start().unwrap();
    let cluster = open(&server.url()).await;
    etcdctl(&server, &["put", "__tenure/clusters/default/leases/x", "{"]);
    assert_fails(cluster.lease("x").await, StoreErrorKind::Damaged, "the lease 'x'");
    etcdctl(&server, &["put", "__tenure/store", r#"{"format":2}"#]);
    assert_fails(Store::open(&server.url()).await, StoreErrorKind::Config, "has format 2");
}

#[tokio::test]
#[ignore = "needs etcd: run cargo xtask test"]
async fn a_member_that_once_held_many_leases_is_indexed_again() {
    let server = Etcd::start().unwrap();
    let member = join(&server.url(), "a", steady()).await;
    let stakes = || {
        let key = format!("__tenure/clusters/default/stakes/{}", member.id());
        let body = etcdctl(&server, &["get", "--print-value-only", &key]);
        serde_json::from_str::<serde_json::Value>(&body).unwrap()
    };
    let mut guards = Vec::new();
    for number in 0..30 {
        guards.push(acquire(&member, &format!("job-{number}")).await);
    }
    assert_eq!(stakes()["overflowed"], true);
    for guard in guards.drain(..29) {
        guard.release().await.unwrap();
    }
    assert_eq!(stakes()["overflowed"], false);
    assert!(stakes()["held"].as_array().unwrap().contains(&"job-29".into()), "{}", stakes());
    member.cluster().declare_dead(member.id()).await.unwrap();
    assert_eq!(keys(&server, "__tenure/clusters/default/leases/"), [""; 0]);
}
