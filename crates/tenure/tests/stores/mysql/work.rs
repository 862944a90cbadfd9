//! How much a call reads, whom it holds up, and whom it wakes.

use std::time::Duration;

use mysql_async::prelude::Queryable;
use tenure::LeaseConfig;
use tenure::records::{Commit, Request};
use tenure_lab::{Relay, shared_mysql_database};

use super::{Client, Puppet};
use crate::fence_sql::Session;
use crate::support::{acquire, commit, join, open, put, records, soon, steady, until};

async fn rows_read(client: &Client) -> u64 {
    let mut connection = client.0.lock().await;
    let counters =
        connection.query::<(String, u64), _>("SHOW SESSION STATUS LIKE 'Handler_read%'").await;
    // Showing them reads rows too, but only in this way.
    counters
        .unwrap()
        .iter()
        .filter(|(name, _)| name != "Handler_read_rnd_next")
        .map(|it| it.1)
        .sum()
}

/// The procedures are first used while the tables are tiny, and then the tables grow.
#[tokio::test]
#[ignore = "needs MariaDB: run cargo xtask test"]
async fn no_call_reads_what_other_leases_and_records_take() {
    let url = shared_mysql_database();
    let [small, big, waiting] = [(); 3].map(|()| Puppet::join(&url, steady()));
    let (small, big, waiting) = (small.await, big.await, waiting.await);
    let id = small.id;
    let calls = async || {
        let before = rows_read(&small.client).await;
        let token = small.take("m").await;
        for call in [
            format!("renew(1, 'default', '{id}', 2)"),
            format!("survey(1, 'default', '{id}')"),
            format!("fence('m', {token}, 'default')"),
            format!("ask(1, 'default', 'm', {token}, NULL, '001')"),
            "list(1, 'default', 'm', x'6d00', 1)".to_owned(),
            "sweep(1, 'default')".to_owned(),
            "scan(1, 'default', 'm', 'n', 0, 100, FALSE)".to_owned(),
            "scan(1, 'default', 'm', 'n', 0, 100, TRUE)".to_owned(),
            "scan(1, 'default', '', '~', 0, 1, TRUE)".to_owned(),
            format!(
                "commit(1, 'default', '256', 'a{:020}000200000000m/d{:020}000100000001mn', 0)",
                1, 0
            ),
        ] {
            small.client.run(&format!("CALL tenure_{call}")).await;
        }
        small.write('r', &["m"]).await;
        small.write('c', &["m", "n", "o"]).await;
        small.write('r', &["m", "n", "o"]).await;
        rows_read(&small.client).await - before
    };
    let few = calls().await;
    let names: Vec<_> = (0..200).flat_map(|it| [format!("a{it}"), format!("z{it}")]).collect();
    let names: Vec<_> = names.iter().map(String::as_str).collect();
    big.write('c', &names).await;
    waiting.write('c', &names).await;
    commit(&open(&url).await, names.iter().map(|key| put(key, "")).collect()).await;
    let many = calls().await;
    assert!(few > 20 && many < few + 50, "{few} rows were read, and then {many}");
}

#[tokio::test]
#[ignore = "needs MariaDB: run cargo xtask test"]
async fn a_client_that_freezes_within_a_large_commit_holds_nobody_up() {
    let url = shared_mysql_database();
    let (relay, other) = (Relay::for_url(&url).unwrap(), open(&url).await);
    let frozen = open(&(relay.url() + "?ssl-mode=DISABLED")).await;
    let large: Vec<_> = (0..=250).cycle().take(4 << 20).collect();
    let writes = vec![put("k", large.clone())];
    relay.stall_next(b"CALL tenure_commit");
    let request = Request::Commit(Commit { writes: writes.clone(), ..Commit::default() });
    tokio::spawn(async move { frozen.records(request).await });
    until("the parts are sent, and the call is held", async || relay.stalled() == 1).await;
    commit(&other, writes).await;
    assert!(records(&other, "k").await[0].value == large);
}

/// The holder's next heartbeat is minutes away, and it waits for nothing, so it does not poll.
#[tokio::test]
#[ignore = "needs MariaDB: run cargo xtask test"]
async fn a_hint_reaches_another_process_also_after_a_cut() {
    let url = shared_mysql_database();
    let (relay, app) = (Relay::for_url(&url).unwrap(), Client::connect(&url).await);
    let seconds = Duration::from_secs;
    let quiet = LeaseConfig::new(seconds(600), seconds(300), seconds(1)).unwrap();
    let (holder, operator) = (join(&relay.url(), "a", quiet).await, open(&url).await);
    let mut last = 0;
    for _ in 0..2 {
        let listener = "SELECT COALESCE(MAX(p.id), 0) FROM tenure_members m, information_schema.processlist p
            WHERE p.id = IS_USED_LOCK(CONCAT('tenure:', CONVERT(m.listener USING ascii))) AND p.state = 'User sleep'";
        until("it listens anew", async || app.number(listener).await > last).await;
        last = app.number(listener).await;
        let guard = acquire(&holder, "x").await;
        let let_go = async {
            soon("the holder hears", guard.asked()).await;
            holder.release("x").await.unwrap();
        };
        tokio::join!(operator.revoke("x"), let_go).0.unwrap();
        relay.cut();
    }
}
