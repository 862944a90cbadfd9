//! Servers that are not a sound single writer, and what `doctor` says of them.

use tenure::StoreErrorKind::{Config, Refused, Unreachable};
use tenure::basis::Level;
use tenure::records::{Commit, Request};
use tenure::{Cluster, Store};
use tenure_lab::{MariaDb, Server, database_name, mysql};

use crate::support::{
    acquire, assert_fails, commit, join, open, put, records, renews, steady, until,
};

#[tokio::test]
#[ignore = "needs MariaDB and Galera: run cargo xtask test"]
async fn a_cluster_with_several_writers_is_refused() {
    let (builder, words) = match MariaDb::is_mysql() {
        false => (MariaDb::builder().galera(), "a Galera cluster"),
        true => {
            let builder = MariaDb::builder()
                .setting("plugin_load_add", "group_replication.so")
                .setting(
                    "loose_group_replication_group_name",
                    "7b1ac7c0-5f0e-4c0b-9a53-0f6a3f1d2e44",
                )
                .setting("loose_group_replication_single_primary_mode", "OFF")
                .setting("loose_group_replication_start_on_boot", "OFF");
            (builder, "a multi-primary replication group")
        }
    };
    let server = builder.start().unwrap();
    assert_fails(Store::open(&server.url()).await, Config, words);
    assert_eq!(server.sql("SHOW TABLES").unwrap(), "");
}

/// The administrator, whom `read_only` does not stop, made the procedures.
#[tokio::test]
#[ignore = "needs MariaDB: run cargo xtask test"]
async fn a_primary_that_turns_read_only_is_left_for_the_writer() {
    let (old, new) =
        (MariaDb::start().unwrap(), MariaDb::builder().setting("read_only", "ON").start().unwrap());
    let name = database_name(&old.url()).to_owned();
    new.sql(&format!("CREATE DATABASE {name}")).unwrap();
    mysql(&new.admin_url(&name), &Store::mysql_schema(None)).unwrap();
    let url = old.admin_url(&name).replace('@', &format!("@127.0.0.1:{},", new.port()));
    let member = join(&url, "a", steady()).await;
    let guard = acquire(&member, "x").await;
    let count = |server: &MariaDb| {
        mysql(&server.admin_url(&name), "SELECT count(*) FROM tenure_members").unwrap()
    };
    assert_eq!([count(&old), count(&new)], ["1", "0"]);

    old.sql("SET GLOBAL read_only = ON").unwrap();
    assert_fails(member.cluster().leases().await, Unreachable, "read-only");
    assert_fails(Store::open(&url).await, Unreachable, "read-only");
    let fence = format!("CALL tenure_fence('x', {}, 'default')", guard.token());
    assert!(old.sql(&fence).unwrap_err().to_string().contains("stale"));
    new.sql("SET GLOBAL read_only = OFF").unwrap();
    until("the member has rejoined", async || count(&new) == "1").await;
    assert!(!guard.is_valid());
}

async fn complaints(cluster: &Cluster) -> Vec<(&'static str, Level)> {
    let findings = cluster.diagnose(steady()).await.unwrap().into_iter();
    findings.filter(|it| it.level != Level::Ok).map(|it| (it.check, it.level)).collect()
}

#[tokio::test]
#[ignore = "needs MariaDB: run cargo xtask test"]
async fn harmful_settings_are_named() {
    let builder = MariaDb::builder().setting("log_bin", "binlog").setting("sync_binlog", "1");
    let server = builder.start().unwrap();
    assert_eq!(complaints(&open(&server.url()).await).await, []);
    let set = async |setting: &str| {
        server.sql(&format!("SET GLOBAL {setting}")).unwrap();
        open(&server.url()).await
    };
    assert_eq!(complaints(&set("sync_binlog = 0").await).await, [("durability", Level::Warning)]);
    let careless = set("innodb_flush_log_at_trx_commit = 2").await;
    assert_eq!(complaints(&careless).await, [("durability", Level::Problem)]);

    let narrow = set("max_allowed_packet = 65536").await;
    assert!(complaints(&narrow).await.contains(&("packets", Level::Warning)));
    let value: Vec<_> = (0..=255).cycle().take(65536).collect();
    commit(&narrow, (0..5).map(|it| put(&it.to_string(), value.clone())).collect()).await;
    let stored = records(&narrow, "").await;
    assert!(stored.len() == 5 && stored.iter().all(|it| it.value == value));
    let too_large = Commit { writes: vec![put("k", vec![0; 65537])], ..Commit::default() };
    assert_fails(narrow.records(Request::Commit(too_large)).await, Refused, "max_allowed_packet");
    renews(&acquire(&narrow.join("a", steady()).await.unwrap(), "x").await).await;

    let logged = set("binlog_format = STATEMENT").await;
    assert!(complaints(&logged).await.contains(&("replicas", Level::Problem)));
    assert_fails(logged.join("a", steady()).await, Config, "binlog_format");
}
