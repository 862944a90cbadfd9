//! What is particular to records on PostgreSQL: locks, isolation, poolers, rights and the log.

use futures_util::future::join_all;
use tenure::records::{Answer, Commit, Request, Scan, Write};
use tenure::{Name, StoreErrorKind};
use tenure_lab::{PgBouncer, Postgres, database_name, psql, shared_database, with_database};

use crate::support::*;

fn append(prefix: &str, value: &str) -> Write {
    Write::Append { prefix: prefix.to_owned(), value: value.into(), keep: 1000 }
}

#[tokio::test]
#[ignore = "needs PostgreSQL: run cargo xtask test"]
async fn a_range_deletion_holds_up_only_its_own_folder() {
    let url = shared_database();
    let (member, app) = (join(&url, "a", steady()).await, App::connect(&url).await);
    let (cluster, guard) = (member.cluster(), acquire(&member, "x").await);
    let fence = Some((Name::new("x").unwrap(), guard.token()));
    let writes = vec![Write::delete_under("queues/a/m/")];
    let deletion = Request::Commit(Commit { writes, ..Commit::default() });
    let deletion = serde_json::to_string(&deletion).unwrap();
    app.run(&format!("BEGIN; SELECT tenure.call_records(2, 'default', '{deletion}', '{{0}}', '')"))
        .await;

    let attempts = [None, fence].map(|fence| async move {
        let attempt = |key| {
            let (fence, writes) = (fence.clone(), vec![put(key, "")]);
            cluster.records(Request::Commit(Commit { fence, writes, ..Commit::default() }))
        };
        for key in ["queues/b/m/1", "nodes/a"] {
            assert!(matches!(attempt(key).await, Ok(Answer::Committed(_))), "{key}");
        }
        assert_fails(attempt("queues/a/m/1").await, StoreErrorKind::Unreachable, "lock timeout");
    });
    join_all(attempts).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL: run cargo xtask test"]
async fn racing_commits_through_a_pooler_to_a_serializable_database_all_apply_and_log_no_value() {
    let builder = Postgres::builder().setting("default_transaction_isolation", "serializable");
    let server = builder.start().unwrap();
    let pooler = PgBouncer::start(&server, &server.fresh_database().unwrap(), 3).unwrap();
    let member = join(&pooler.url(), "a", steady()).await;
    let (cluster, guard) = (member.cluster(), acquire(&member, "x").await);
    // Fenced commits lock the folder, and the others their keys.
    let fence = (Name::new("x").unwrap(), guard.token());
    let racers = (0..60).map(|racer| {
        let (fence, writes) = ((racer % 2 == 0).then(|| fence.clone()), vec![append("a/b/", "v")]);
        cluster.records(Request::Commit(Commit { fence, writes, ..Commit::default() }))
    });
    for answer in join_all(racers).await {
        assert!(matches!(answer, Ok(Answer::Committed(_))), "{answer:?}");
    }
    assert_eq!(records(cluster, "a/b/").await.len(), 60);

    let writes = vec![put("log/1x", "confidential"), append("log/", "confidential")];
    let damaged = cluster.records(Request::Commit(Commit { writes, ..Commit::default() })).await;
    assert_fails(damaged, StoreErrorKind::Damaged, "log/1x");
    let log = server.log().unwrap();
    assert!(log.contains("CALL tenure.exchange"), "{log}");
    assert!(!["confidential", "Y29uZmlk", "636f6e666964"].iter().any(|it| log.contains(it)));
}

#[tokio::test]
#[ignore = "needs PostgreSQL: run cargo xtask test"]
async fn a_scan_that_is_the_first_call_after_a_crash_has_the_new_epoch() {
    for level in ["read committed", "serializable"] {
        let url = shared_database();
        let setting = format!("SET default_transaction_isolation = '{level}'");
        psql(&url, &format!("ALTER DATABASE {} {setting}", database_name(&url))).unwrap();
        let cluster = open(&url).await;
        commit(&cluster, vec![put("k", "v")]).await;
        let scan = async || match cluster.records(Request::Scan(Scan::key("k"))).await.unwrap() {
            Answer::Page(page) => page,
            other => panic!("{other:?}"),
        };
        let before = scan().await;
        // All that a crash leaves of it.
        psql(&url, "TRUNCATE tenure.canary").unwrap();
        let after = scan().await;
        assert!(after.epoch > before.epoch, "{level}");
        assert_eq!((after.records.len(), after.records), (1, before.records));
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL: run cargo xtask test"]
async fn records_need_the_grant_of_calls() {
    let (owner, guest) = (shared_database(), shared_database());
    let (role, url) = (database_name(&guest), with_database(&guest, &owner).unwrap());
    commit(&open(&owner).await, vec![put("k", "v")]).await;
    psql(&owner, &format!("GRANT USAGE ON SCHEMA tenure TO {role}")).unwrap();
    let scan = open(&url).await.records(Request::Scan(Scan::key("k"))).await;
    assert_fails(scan, StoreErrorKind::Config, "grants");
    psql(&owner, &format!("GRANT EXECUTE ON FUNCTION tenure.call TO {role}")).unwrap();
    assert_eq!(records(&open(&url).await, "k").await.len(), 1);
}

#[tokio::test]
#[ignore = "needs PostgreSQL: run cargo xtask test"]
async fn autovacuum_gives_the_space_of_deleted_values_back() {
    let server = Postgres::builder().setting("autovacuum_naptime", "1").start().unwrap();
    let url = server.fresh_database().unwrap();
    let (cluster, app) = (open(&url).await, App::connect(&url).await);
    let size = async || app.number("SELECT pg_total_relation_size('tenure.records')").await;
    commit(&cluster, vec![put("stays", vec![1; 100_000]), put("goes", vec![0; 12 << 20])]).await;
    assert!(size().await > 12 << 20, "the value was compressed");
    commit(&cluster, vec![Write::delete("goes")]).await;
    until("the table has shrunk", async || size().await < 1 << 20).await;
}
