//! What it costs the store to keep many leases of one library member.

use std::fmt;
use std::fs;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use futures_util::{StreamExt, TryStreamExt, stream};
use tenure::{Attempt, Guard, LeaseConfig, Member, Store};
use tokio::time::timeout;

use super::frozen::await_heartbeat;
use super::report::{self, Figure};
use super::rig::{Rig, STORES};
use crate::sql::Sql;

const MANY: usize = 100_000;
/// How many acquires are under way at a time.
const IN_FLIGHT: usize = 1000;
const INTERVALS: u32 = 2;
const PATIENCE: Duration = Duration::from_secs(300);

/// What the store wrote in [`INTERVALS`] renew intervals. The bytes would show one commit that
/// touched every lease.
struct Writes {
    commits: i64,
    log_bytes: i64,
}

struct Holding {
    taking: Duration,
    writes: Writes,
    leaving: tenure::Result<Duration>,
}

pub fn measure(rig: &Rig) -> Result<Vec<Figure>> {
    let (count, mut figures) = (rig.size(MANY, MANY / 100), Vec::new());
    for kind in STORES {
        let one = hold(&rig.fresh_store(kind)?, 1)?.writes;
        let Holding { taking, writes: many, leaving } = hold(&rig.fresh_store(kind)?, count)?;
        let store = kind.name();
        let holds = many.commits <= INTERVALS.into() && many.log_bytes <= 2 * one.log_bytes;
        figures.push(Figure::new(format!("taking {count} leases, {store}"), report::time(taking)));
        let figure = Figure::new(format!("holding them, per renew interval, {store}"), &many);
        figures.push(figure.beside(format!("holding one: {one}")).target("one write", holds));
        let leaving = leaving.map_or_else(|error| format!("**failed**: {error}"), report::time);
        figures.push(Figure::new(format!("leaving with them, {store}"), leaving));
    }
    Ok(figures)
}

fn hold(url: &str, count: usize) -> Result<Holding> {
    crate::runtime()?.block_on(async {
        let cluster = Store::open(url).await?.cluster("default")?;
        let member = cluster.join("bench", LeaseConfig::default()).await?;
        let start = Instant::now();
        let acquires = stream::iter(0..count).map(|number| take(&member, number));
        let all = timeout(PATIENCE, acquires.buffer_unordered(IN_FLIGHT).try_collect()).await;
        let guards: Vec<_> = all.context("taking the leases did not end in time")??;
        let taking = start.elapsed();

        let url = url.to_owned();
        let writes = tokio::task::spawn_blocking(move || watch(&url)).await??;
        ensure!(guards.iter().all(|guard| guard.is_valid()), "the member lost leases");
        let start = Instant::now();
        let leaving = member.leave().await.map(|()| start.elapsed());
        Ok(Holding { taking, writes, leaving })
    })
}

async fn take(member: &Member, number: usize) -> Result<Guard> {
    match member.try_acquire(format!("lease{number}")).await.context("cannot take a lease")? {
        Attempt::Acquired(guard) => Ok(guard),
        refusal => bail!("a free lease was refused: {refusal:?}"),
    }
}

fn watch(url: &str) -> Result<Writes> {
    let (sql, interval) = (Sql::connect(url)?, LeaseConfig::default().renew_interval());
    // Half-way between heartbeats, so that none falls on an edge of the window.
    await_heartbeat(&sql)?;
    thread::sleep(interval / 2);
    match url.strip_prefix("sqlite:") {
        Some(path) => watch_sqlite(&sql, path, interval * INTERVALS),
        None => watch_postgres(&sql, interval * INTERVALS),
    }
}

/// Only a transaction that writes takes an id.
fn watch_postgres(sql: &Sql, window: Duration) -> Result<Writes> {
    let query =
        "SELECT pg_snapshot_xmax(pg_current_snapshot()), pg_current_wal_insert_lsn() - '0/0'";
    let before = sql.rows(query)?.concat();
    thread::sleep(window);
    let after = sql.rows(query)?.concat();
    Ok(Writes { commits: after[0] - before[0], log_bytes: after[1] - before[1] })
}

/// `data_version` only says that something was committed since the last look, so this looks often.
fn watch_sqlite(sql: &Sql, path: &str, window: Duration) -> Result<Writes> {
    let start = Instant::now();
    ensure!(sql.integer("PRAGMA wal_checkpoint(TRUNCATE)")? == 0, "cannot empty SQLite's log");
    let (mut version, mut commits) = (sql.integer("PRAGMA data_version")?, 0);
    while start.elapsed() < window {
        thread::sleep(Duration::from_micros(200));
        let before = std::mem::replace(&mut version, sql.integer("PRAGMA data_version")?);
        commits += i64::from(version != before);
    }
    Ok(Writes { commits, log_bytes: fs::metadata(format!("{path}-wal"))?.len().try_into()? })
}

impl fmt::Display for Writes {
    fn fmt(&self, to: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [commits, bytes] =
            [self.commits, self.log_bytes].map(|it| it as f64 / f64::from(INTERVALS));
        write!(to, "{commits:.1} commits, {bytes:.0} bytes of log")
    }
}
