//! The two usual ways to lock in MySQL, as prepared statements.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Instant;

use anyhow::{Result, ensure};
use futures_util::future::try_join_all;
use mysql_async::prelude::Queryable;
use mysql_async::{Conn, Opts, OptsBuilder};
use tenure_lab::Cycles;
use tokio::time::sleep;

pub const TABLE: &str = "
    CREATE TABLE locks (name int PRIMARY KEY, held bool, token bigint, until datetime(6));
    INSERT INTO locks SELECT seq, false, 0, NULL FROM seq_0_to_999";

/// Each pair takes and releases a lock. A statement that worked changes one row, or answers 1.
pub const ROW: [&str; 2] = [
    "UPDATE locks SET held = true, token = LAST_INSERT_ID(token + 1), until = now(6) + INTERVAL 10 SECOND
     WHERE name = ? AND (NOT held OR until < now(6))",
    "UPDATE locks SET held = false WHERE name = ? AND held",
];
pub const NAMED_LOCK: [&str; 2] =
    ["SELECT GET_LOCK(CONCAT('lock', ?), 10)", "SELECT RELEASE_LOCK(CONCAT('lock', ?))"];

/// Each client has a connection and a name of its own.
pub fn count(url: &str, statements: [&'static str; 2], cycles: Cycles) -> Result<Vec<f64>> {
    let options = Opts::from(OptsBuilder::from_opts(Opts::from_url(url)?).prefer_socket(false));
    let (done, stopping) = (Arc::new(AtomicU32::new(0)), tokio::sync::watch::Sender::new(false));
    let client = |name: usize| {
        let (options, done, stopping) = (options.clone(), done.clone(), stopping.subscribe());
        tokio::spawn(async move {
            let mut connection = Conn::new(options).await?;
            while !*stopping.borrow() {
                for statement in statements {
                    let answer: Option<u64> = connection.exec_first(statement, (name,)).await?;
                    ensure!(
                        answer.unwrap_or(connection.affected_rows()) == 1,
                        "a lock was refused"
                    );
                }
                done.fetch_add(1, Ordering::Relaxed);
            }
            Ok(connection.disconnect().await?)
        })
    };
    crate::runtime()?.block_on(async {
        let (clients, mut rates) = (try_join_all((0..cycles.clients).map(client)), Vec::new());
        sleep(cycles.warm_up).await;
        for _ in 0..cycles.rounds {
            let (before, start) = (done.load(Ordering::Relaxed), Instant::now());
            sleep(cycles.round).await;
            let count = done.load(Ordering::Relaxed) - before;
            rates.push(f64::from(count) / start.elapsed().as_secs_f64());
        }
        stopping.send_replace(true);
        clients.await?.into_iter().collect::<Result<()>>()?;
        Ok(rates)
    })
}
