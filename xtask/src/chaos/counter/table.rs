//! The counters, and the transaction that raises one.

use std::thread;
use std::time::Duration;

use anyhow::{Result, ensure};
use clap::ValueEnum;
use fastrand::Rng;

use super::{Event, Term, What};
use crate::sql::{Sql, StoreKind};

const ISOLATION_LEVELS: [&str; 4] =
    ["READ COMMITTED", "READ COMMITTED", "REPEATABLE READ", "SERIALIZABLE"];

/// What keeps a stale writer from a counter.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Fence {
    /// The store's own, in the writer's transaction.
    Store,
    /// The counter refuses a token below the highest that it has seen, as any resource can.
    Tokens,
    None,
}

pub fn create(sql: &Sql, leases: &[&str]) -> Result<()> {
    let serial = match sql.kind() {
        StoreKind::Postgres => "bigserial",
        StoreKind::Mysql => "bigint AUTO_INCREMENT",
        _ => {
            sql.execute("PRAGMA journal_mode = WAL")?;
            "integer"
        }
    };
    sql.execute(&format!(
        "CREATE TABLE counters (lease varchar(64) PRIMARY KEY, value bigint, token bigint);
         CREATE TABLE writes (place {serial} PRIMARY KEY, lease text, token bigint, value bigint)"
    ))?;
    let start = |lease| sql.execute(&format!("INSERT INTO counters VALUES ('{lease}', 0, 0)"));
    leases.iter().try_for_each(start)
}

/// Every committed write, in order for each lease.
pub fn stored(sql: &Sql, leases: &[&str]) -> Result<Vec<Event>> {
    let mut events = Vec::new();
    for &lease in leases {
        let query =
            format!("SELECT token, value FROM writes WHERE lease = '{lease}' ORDER BY place");
        for row in sql.rows(&query)? {
            let term = Term { lease: lease.into(), token: row[0] };
            events.push(Event {
                what: What::Stored(row[1].try_into()?),
                who: "store".into(),
                term,
            });
        }
    }
    Ok(events)
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Outcome {
    Committed,
    Refused,
    /// It failed, or its reply was lost.
    Unknown,
}

pub struct Writer {
    url: String,
    fence: Fence,
    rng: Rng,
    connection: Option<Sql>,
}

impl Writer {
    pub fn new(url: &str, fence: Fence, rng: Rng) -> Self {
        Self { url: url.into(), fence, rng, connection: None }
    }

    /// Rests, then tries to add one to the term's counter.
    pub fn increment(&mut self, term: &Term) -> Outcome {
        thread::sleep(Duration::from_millis(self.rng.u64(10..100)));
        let mut attempt = || -> Result<Outcome> {
            // After an error the connection is dropped, which ends its transaction.
            let sql = self.connection.take().map_or_else(|| Sql::connect(&self.url), Ok)?;
            let outcome = self.transact(&sql, term)?;
            self.connection = Some(sql);
            Ok(outcome)
        };
        attempt().unwrap_or(Outcome::Unknown)
    }

    fn transact(&mut self, sql: &Sql, Term { lease, token }: &Term) -> Result<Outcome> {
        let (kind, row) = (sql.kind(), format!("FROM counters WHERE lease = '{lease}'"));
        let level = ISOLATION_LEVELS[self.rng.usize(..ISOLATION_LEVELS.len())];
        self.begin(sql, level)?;
        let may_write = match self.fence {
            Fence::Store => sql.fence(lease, *token)?,
            Fence::Tokens => sql.integer(&format!("SELECT token {row}"))? <= *token,
            Fence::None => true,
        };
        if !may_write {
            // SQLite's own fence has rolled back already.
            if (kind, self.fence) != (StoreKind::Sqlite, Fence::Store) {
                sql.execute("ROLLBACK")?;
            }
            return Ok(Outcome::Refused);
        }
        // Writers with one token take turns. Only the fence stands between different tokens.
        match kind {
            StoreKind::Postgres => {
                sql.execute(&format!("SELECT pg_advisory_xact_lock({token})"))?
            }
            StoreKind::Mysql => {
                let got = sql.integer(&format!("SELECT GET_LOCK('{lease} {token}', 1)"))?;
                ensure!(got == 1, "another writer has the turn");
            }
            _ => {}
        }
        // InnoDB would read the old snapshot, and not notice the lost update as PostgreSQL does.
        let is_blind = kind == StoreKind::Mysql && level != "READ COMMITTED";
        let lock = if is_blind { "FOR UPDATE" } else { "" };
        let value = sql.integer(&format!("SELECT value {row} {lock}"))? + 1;
        // On SQLite this holds up every other writer too.
        self.dawdle(if kind == StoreKind::Sqlite { 60 } else { 500 });
        // The counter's row stays locked until the commit, so places follow the order of commits.
        sql.execute(&format!(
            "UPDATE counters SET value = {value}, token = {token} WHERE lease = '{lease}';
             INSERT INTO writes (lease, token, value) VALUES ('{lease}', {token}, {value});
             COMMIT{}",
            if kind == StoreKind::Mysql {
                format!("; DO RELEASE_LOCK('{lease} {token}')")
            } else {
                String::new()
            }
        ))?;
        Ok(Outcome::Committed)
    }

    /// The snapshot is taken now, and can be older than a takeover by the time of the fence.
    fn begin(&mut self, sql: &Sql, level: &str) -> Result<()> {
        match sql.kind() {
            StoreKind::Postgres => {
                sql.execute(&format!(
                    "BEGIN ISOLATION LEVEL {level}; SET LOCAL lock_timeout = '1s'"
                ))?;
                sql.execute("SELECT 1")?;
            }
            StoreKind::Mysql => sql.execute(&format!(
                "SET innodb_lock_wait_timeout = 1; SET TRANSACTION ISOLATION LEVEL {level};
                 START TRANSACTION WITH CONSISTENT SNAPSHOT"
            ))?,
            _ => return sql.execute("BEGIN IMMEDIATE"),
        }
        self.dawdle(300);
        Ok(())
    }

    fn dawdle(&mut self, most_millis: u64) {
        if self.rng.usize(..8) == 0 {
            thread::sleep(Duration::from_millis(self.rng.u64(..most_millis)));
        }
    }
}
