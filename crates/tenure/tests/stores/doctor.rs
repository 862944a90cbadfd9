//! Each of the doctor's findings, good and bad.

use std::time::Duration;

use tenure::basis::{Call, Finding, Level};
use tenure::{Cluster, LeaseConfig};
use tenure_lab::{PgBouncer, Postgres, Relay, database_name, psql, shared_database, with_database};

use crate::support::*;

async fn examine(cluster: &Cluster) -> Vec<Finding> {
    cluster.diagnose(steady()).await.unwrap()
}

#[track_caller]
fn assert_finds(findings: &[Finding], check: &str, level: Level, words: &str) {
    let finding = findings.iter().find(|it| it.check == check);
    let finding = finding.unwrap_or_else(|| panic!("no {check} in {findings:#?}"));
    let text = format!("{} {}", finding.found, finding.advice.as_deref().unwrap_or_default());
    assert!(finding.level == level && text.contains(words), "{finding:?}");
    assert_eq!(finding.advice.is_none(), level == Level::Ok);
}

#[tokio::test]
async fn on_sqlite_all_is_well_until_history_is_lost() {
    let store = File::new();
    let cluster = open(&store.url).await;
    let findings = examine(&cluster).await;
    for check in ["store", "file system", "space", "round trip", "timings", "history"] {
        assert_finds(&findings, check, Level::Ok, "");
    }
    let members = "SELECT count(*) FROM tenure_members";
    assert_eq!(store.connect().query_row(members, [], |row| row.get(0)), Ok(0));
    cluster.store().restored().await.unwrap();
    assert_finds(&examine(&cluster).await, "history", Level::Warning, "paused");
}

#[tokio::test]
#[ignore = "needs PostgreSQL: run cargo xtask test"]
async fn a_plain_server_is_well_and_each_change_to_it_is_found() {
    let server =
        Postgres::builder().false_clock().setting("max_connections", "30").start().unwrap();
    let url = server.fresh_database().unwrap();
    let cluster = open(&url).await;
    let findings = examine(&cluster).await;
    let checks = ["store", "grants", "durability", "replicas", "snapshots", "connections", "clock"];
    for check in checks.into_iter().chain(["pooler", "round trip", "timings", "history"]) {
        assert_finds(&findings, check, Level::Ok, "");
    }

    server.configure("synchronous_commit", "off").unwrap();
    server.set_clock(3600).unwrap();
    let pooler = PgBouncer::start(&server, &url, 2).unwrap();
    let findings = examine(&open(&pooler.url()).await).await;
    assert_finds(&findings, "durability", Level::Warning, "synchronous_commit is off");
    assert_finds(&findings, "clock", Level::Warning, "s ahead of");
    assert_finds(&findings, "pooler", Level::Warning, "transaction pooler");
    drop(pooler);

    server.configure("fsync", "off").unwrap();
    server.set_clock(-3600).unwrap();
    let findings = examine(&cluster).await;
    assert_finds(&findings, "durability", Level::Problem, "fsync is off");
    assert_finds(&findings, "clock", Level::Warning, "s behind");
}

#[tokio::test]
#[ignore = "needs PostgreSQL: run cargo xtask test"]
async fn a_server_with_no_connection_to_spare_is_still_examined() {
    let server = Postgres::builder().setting("max_connections", "12").start().unwrap();
    let url = server.fresh_database().unwrap();
    let cluster = open(&url).await;
    let target = tenure_libpq::Target::parse(&url).unwrap();
    let mut hogs = Vec::new();
    while let Ok(hog) = target.connect(drop).await {
        hogs.push(hog);
    }
    assert_finds(&examine(&cluster).await, "connections", Level::Problem, "max_connections");
    hogs.truncate(hogs.len() - 3);
    until("a few are free", async || {
        let findings = cluster.diagnose(steady()).await.unwrap_or_default();
        findings.iter().any(|it| it.check == "connections" && it.level == Level::Warning)
    })
    .await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL: run cargo xtask test"]
async fn replicas_are_asynchronous_synchronous_or_missing() {
    const REPLICAS: &str = "SELECT count(*) FROM pg_stat_replication";
    let primary = Postgres::start().unwrap();
    let (url, replica) = (primary.fresh_database().unwrap(), primary.replica().unwrap());
    let cluster = open(&url).await;
    primary.wait_for(&format!("SELECT ({REPLICAS} WHERE state = 'streaming') = 1")).unwrap();
    assert_finds(&examine(&cluster).await, "replicas", Level::Warning, "1 asynchronous");
    primary.configure("synchronous_standby_names", "*").unwrap();
    assert_finds(&examine(&cluster).await, "replicas", Level::Ok, "synchronous standby");
    drop(replica);
    primary.wait_for(&format!("SELECT ({REPLICAS}) = 0")).unwrap();
    assert_finds(&examine(&cluster).await, "replicas", Level::Problem, "none is connected");
}

#[tokio::test]
#[ignore = "needs PostgreSQL: run cargo xtask test"]
async fn an_old_snapshot_under_load_stops_no_renewal_and_is_named() {
    let server = Postgres::builder().setting("fsync", "off").start().unwrap();
    let url = server.fresh_database().unwrap();
    let (member, mut load) = (join(&url, "a", steady()).await, Puppet::join(&url, steady()).await);
    let guard = acquire(&member, "kept").await;
    // Another role's, of which PostgreSQL shows the least.
    let blocker =
        App::connect(&format!("{}?application_name=report", server.admin_url(&url))).await;
    blocker.run("BEGIN ISOLATION LEVEL REPEATABLE READ").await;
    let process = blocker.number("SELECT pg_backend_pid()").await;
    for beat in 2..400 {
        load.take("churned").await;
        load.release("churned").await;
        load.app.call(&Call::Renew { member: load.id, beat }).await.unwrap();
    }
    renews(&guard).await;
    let findings = examine(member.cluster()).await;
    assert_finds(&findings, "snapshots", Level::Warning, "application 'report'");
    assert_finds(
        &findings,
        "snapshots",
        Level::Warning,
        &format!("pg_terminate_backend({process})"),
    );
    blocker.run("COMMIT").await;
    assert_finds(&examine(member.cluster()).await, "snapshots", Level::Ok, "");
}

#[tokio::test]
#[ignore = "needs PostgreSQL: run cargo xtask test"]
async fn a_missing_grant_comes_with_the_statement_that_gives_it() {
    let (owner, guest) = (shared_database(), shared_database());
    open(&owner).await;
    psql(&owner, &format!("GRANT USAGE ON SCHEMA tenure TO {}", database_name(&guest))).unwrap();
    let cluster = open(&with_database(&guest, &owner).unwrap()).await;
    let findings = examine(&cluster).await;
    assert_finds(&findings, "grants", Level::Problem, "not hold leases");
    let advice = findings.into_iter().find(|it| it.check == "grants").unwrap().advice;
    psql(&owner, &advice.unwrap()).unwrap();
    assert_finds(&examine(&cluster).await, "grants", Level::Ok, "");
}

#[tokio::test]
#[ignore = "needs PostgreSQL: run cargo xtask test"]
async fn timings_are_too_tight_for_a_slow_link() {
    let url = shared_database();
    let relay = Relay::for_url(&url).unwrap();
    let cluster = open(&relay.url()).await;
    relay.delay(Duration::from_millis(30));
    let tight = LeaseConfig::from_duration(Duration::from_secs(1)).unwrap();
    let findings = cluster.diagnose(tight).await.unwrap();
    assert_finds(&findings, "timings", Level::Warning, "a lease of 1s is too tight");
    assert_finds(&findings, "pooler", Level::Ok, "");
    assert_finds(&examine(&cluster).await, "timings", Level::Ok, "a lease of 2m");

    // A holder's timings count too.
    let mut holder =
        Puppet::join(&url, LeaseConfig::from_duration(Duration::from_secs(100)).unwrap()).await;
    holder.take("x").await;
    assert_finds(&examine(&cluster).await, "timings", Level::Ok, "a lease of 1m40s");
}
