//! A server that goes back to an earlier state, or might have.

use tenure_lab::{
    MariaDb, Relay, Server, mysql, mysql_dump, shared_mysql_admin_url, shared_mysql_database,
};

use super::{Client, Puppet};
use crate::fence_sql::Session;
use crate::support::{acquire, brief, join, open, pause, renews, steady, until};

/// The signs of a new start and of a new table count whole seconds.
const A_SECOND: u64 = 1100;

/// Takes a backup, makes grants that it lacks, and restores it behind the holder's back. `restore`
/// returns the URL of the result.
async fn survives_going_back<B>(
    url: &str,
    back_up: impl AsyncFnOnce() -> B,
    restore: impl FnOnce(B) -> String,
) {
    let first = Puppet::join(url, brief()).await;
    let stale = first.take("recorded").await;
    pause(A_SECOND).await;
    let backup = back_up().await;
    first.write('r', &["recorded"]).await;

    let relay = Relay::for_url(url).unwrap();
    let holder = join(&relay.url(), "holder", brief()).await;
    let (recorded, forgotten) =
        (acquire(&holder, "recorded").await, acquire(&holder, "forgotten").await);
    relay.blackhole();
    let url = restore(backup);

    let (cluster, app) = (open(&url).await, Client::connect(&url).await);
    assert_eq!(app.number("SELECT token FROM tenure_leases").await, stale.get());
    assert!(!app.passes("recorded", stale).await, "it passed before any member noticed");
    let heir = cluster.join("heir", brief()).await.unwrap();
    assert!(!app.passes("recorded", stale).await, "it passed after a member noticed");
    for old in [forgotten, recorded] {
        let new = acquire(&heir, old.name().as_str()).await;
        assert!(!old.is_valid(), "two members hold {}", old.name());
        assert!(new.token() > old.token());
        assert!(app.passes(new.name().as_str(), new.token()).await || !new.is_valid());
    }
}

#[tokio::test]
#[ignore = "needs MariaDB: run cargo xtask test"]
async fn a_lagging_replica_is_promoted() {
    let primary = MariaDb::builder().setting("log_bin", "binlog").start().unwrap();
    let replica = MariaDb::builder().setting("read_only", "ON").start().unwrap();
    let logs = primary.sql("SHOW BINARY LOGS").unwrap();
    let last: Vec<_> = logs.lines().last().unwrap().split('|').collect();
    let (port, file, position) = (primary.port(), last[0], last[1]);
    let follow = format!(
        "CHANGE MASTER TO MASTER_HOST = '127.0.0.1', MASTER_PORT = {port}, MASTER_USER = 'root',
        MASTER_LOG_FILE = '{file}', MASTER_LOG_POS = {position}; START REPLICA"
    );
    let in_mysql = follow.replace("MASTER TO", "REPLICATION SOURCE TO").replace("MASTER", "SOURCE");
    replica.sql(if MariaDb::is_mysql() { &in_mysql } else { &follow }).unwrap();

    let url = primary.fresh_database().unwrap();
    let stop_following = async || {
        let count = || mysql(&replica.admin_url(&url), "SELECT count(*) FROM tenure_leases");
        until("the replica has the grant", async || count().is_ok_and(|it| it == "1")).await;
        replica.sql("STOP REPLICA").unwrap();
    };
    let promote = |()| {
        replica.sql("SET GLOBAL read_only = OFF").unwrap();
        url.replace(&format!(":{port}/"), &format!(":{}/", replica.port()))
    };
    survives_going_back(&url, stop_following, promote).await;
}

/// By default a dump has no procedures.
#[tokio::test]
#[ignore = "needs MariaDB: run cargo xtask test"]
async fn a_dump_is_restored_in_place_or_into_a_fresh_database() {
    let each = [true, false].map(async |in_place| {
        let url = shared_mysql_database();
        let restore = |dump: String| {
            let target = if in_place { url.clone() } else { shared_mysql_database() };
            mysql(&shared_mysql_admin_url(&target), &dump).unwrap();
            target
        };
        let dump = async || mysql_dump(&shared_mysql_admin_url(&url), &[]).unwrap();
        survives_going_back(&url, dump, restore).await;
    });
    for case in each {
        case.await;
    }
}

#[tokio::test]
#[ignore = "needs MariaDB: run cargo xtask test"]
async fn a_holder_keeps_its_lease_through_a_crash_that_pauses_grants() {
    let mut server = MariaDb::start().unwrap();
    let relay = Relay::for_url(&server.url()).unwrap();
    let member = join(&relay.url(), "a", steady()).await;
    let guard = acquire(&member, "x").await;
    pause(A_SECOND).await;
    relay.refuse(true);
    server.kill().and_then(|()| server.revive()).unwrap();
    let app = Client::connect(&server.url()).await;
    assert!(!app.passes("x", guard.token()).await);
    relay.refuse(false);
    until("the token passes", async || app.passes("x", guard.token()).await).await;
    renews(&guard).await;
    assert!(member.stand_by("y").unwrap().obstacle().await.is_some());
}

#[tokio::test]
#[ignore = "needs MariaDB: run cargo xtask test"]
async fn maintenance_changes_no_history_and_keeps_the_counter() {
    let url = shared_mysql_database();
    let holder = Puppet::join(&url, steady()).await;
    let token = holder.take("x").await;
    // As after the clock was set back.
    let ahead = token.get() + 3_600_000_000;
    holder.client.run(&format!("CALL tenure_mint({ahead}, @number)")).await;
    pause(A_SECOND).await;
    for command in
        ["ANALYZE TABLE tenure_basis", "CHECK TABLE tenure_basis", "OPTIMIZE TABLE tenure_numbers"]
    {
        holder.client.run(command).await;
        assert!(holder.client.passes("x", token).await, "{command}");
    }
    assert!(holder.take("y").await.get() > ahead);
}

#[tokio::test]
#[ignore = "needs MariaDB: run cargo xtask test"]
async fn rows_are_deleted_by_hand() {
    let each = ["tenure_leases", "tenure_members"].map(|table| (table, shared_mysql_database()));
    let each = each.map(async |(table, url)| {
        let (relay, app) = (Relay::for_url(&url).unwrap(), Client::connect(&url).await);
        let holder = join(&relay.url(), "a", brief()).await;
        let old = acquire(&holder, "x").await;
        relay.freeze();
        app.run(&format!("DELETE FROM {table}")).await;
        let new = acquire(&join(&url, "b", brief()).await, "x").await;
        assert!(!old.is_valid() && new.token() > old.token(), "{table}");
        assert!(!app.passes("x", old.token()).await);
    });
    futures_util::future::join_all(each).await;
}
