//! The counters in the store, and the transaction that raises one.

use std::thread;
use std::time::Duration;

use anyhow::Result;
use fastrand::Rng;

use super::{Event, Term, What};
use crate::sql::{Sql, StoreKind};

const ISOLATION_LEVELS: [&str; 4] =
    ["READ COMMITTED", "READ COMMITTED", "REPEATABLE READ", "SERIALIZABLE"];

pub fn create(sql: &Sql, leases: &[&str]) -> Result<()> {
    let serial = match sql.kind() {
        StoreKind::Postgres => "bigserial",
        StoreKind::Sqlite => "integer",
    };
    sql.execute(&format!(
        "CREATE TABLE counters (lease text PRIMARY KEY, value bigint);
         CREATE TABLE writes (place {serial} PRIMARY KEY, lease text, token bigint, value bigint)"
    ))?;
    let start = |lease| sql.execute(&format!("INSERT INTO counters VALUES ('{lease}', 0)"));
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
    fenced: bool,
    rng: Rng,
    connection: Option<Sql>,
}

impl Writer {
    pub fn new(url: &str, fenced: bool, rng: Rng) -> Self {
        Self { url: url.into(), fenced, rng, connection: None }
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
        let on_postgres = sql.kind() == StoreKind::Postgres;
        let level = ISOLATION_LEVELS[self.rng.usize(..ISOLATION_LEVELS.len())];
        if on_postgres {
            sql.execute(&format!("BEGIN ISOLATION LEVEL {level}; SET LOCAL lock_timeout = '1s'"))?;
            // The snapshot is taken now, and can be older than a takeover by the time of the fence.
            sql.execute("SELECT 1")?;
            self.dawdle(300);
        } else {
            sql.execute("BEGIN IMMEDIATE")?;
        }
        if self.fenced && !sql.fence(lease, *token)? {
            // SQLite has rolled back already.
            if on_postgres {
                sql.execute("ROLLBACK")?;
            }
            return Ok(Outcome::Refused);
        }
        if on_postgres {
            // Writers with one token take turns. Only the fence stands between different tokens.
            sql.execute(&format!("SELECT pg_advisory_xact_lock({token})"))?;
        }
        let value =
            sql.integer(&format!("SELECT value FROM counters WHERE lease = '{lease}'"))? + 1;
        // On SQLite this holds up every heartbeat too.
        self.dawdle(if on_postgres { 500 } else { 60 });
        // The counter's row stays locked until the commit, so places follow the order of commits.
        sql.execute(&format!(
            "UPDATE counters SET value = {value} WHERE lease = '{lease}';
             INSERT INTO writes (lease, token, value) VALUES ('{lease}', {token}, {value});
             COMMIT"
        ))?;
        Ok(Outcome::Committed)
    }

    fn dawdle(&mut self, most_millis: u64) {
        if self.rng.usize(..8) == 0 {
            thread::sleep(Duration::from_millis(self.rng.u64(..most_millis)));
        }
    }
}
