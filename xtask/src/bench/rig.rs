//! The servers and the binary that the rows share.

use std::path::PathBuf;
use std::process::Command;
use std::thread;
use std::time::Duration;

use anyhow::Result;
use tenure_lab::Postgres;

use crate::process::run;
use crate::sandbox::Inside;
use crate::sql::{Sql, StoreKind};

pub const STORES: [StoreKind; 2] = [StoreKind::Postgres, StoreKind::Sqlite];

pub struct Rig {
    pub postgres: Postgres,
    small: bool,
    inside: Inside,
}

impl Rig {
    pub fn start(inside: Inside, small: bool) -> Result<Self> {
        // Autovacuum's writes would be counted as a member's.
        let builder = Postgres::builder().setting("fsync", "on").setting("autovacuum", "off");
        Ok(Self { postgres: builder.start()?, small, inside })
    }

    /// One or the other, by `--small`.
    pub fn size<T>(&self, full: T, small: T) -> T {
        if self.small { small } else { full }
    }

    /// How many rounds a rate is the median of.
    pub fn rounds(&self) -> usize {
        self.size(3, 1)
    }

    /// How long a round lasts, if its work is not a fixed amount.
    pub fn round(&self) -> Duration {
        Duration::from_secs(self.size(2, 1))
    }

    /// The URL of a new store, already set up.
    pub fn fresh_store(&self, kind: StoreKind) -> Result<String> {
        let url = match kind {
            StoreKind::Postgres => self.postgres.fresh_database()?,
            StoreKind::Sqlite => format!("sqlite:{}", self.fresh_path().display()),
            other => anyhow::bail!("the rig has no {} server", other.name()),
        };
        run(self.tenure(&url).arg("leases"))?;
        Ok(url)
    }

    pub fn inside(&self) -> &Inside {
        &self.inside
    }

    pub fn fresh_path(&self) -> PathBuf {
        self.inside.folder.join(format!("{:016x}", fastrand::u64(..)))
    }

    pub fn tenure(&self, url: &str) -> Command {
        let mut tenure = Command::new(&self.inside.binary);
        tenure.env("TENURE_STORE", url);
        tenure
    }

    /// `tenure run` at the default timings, lacking only its command.
    pub fn tenure_run(&self, url: &str, lease: &str) -> Command {
        let mut tenure = self.tenure(url);
        tenure.args(["run", lease, "--"]);
        tenure
    }
}

/// A server with PostgreSQL's own defaults, autovacuum among them, but for the number of connections.
pub fn ordinary_postgres() -> Result<Postgres> {
    let builder = Postgres::builder().setting("shared_buffers", "128MB");
    builder.setting("wal_keep_size", "0").setting("max_connections", "600").start()
}

/// Also returns how many transactions wrote meanwhile, since only those take an id.
pub fn commits_during<T>(url: &str, work: impl FnOnce() -> Result<T>) -> Result<(T, f64)> {
    let sql = Sql::connect(url)?;
    let next_id = || sql.integer("SELECT pg_snapshot_xmax(pg_current_snapshot())");
    let (before, outcome) = (next_id()?, work()?);
    Ok((outcome, (next_id()? - before) as f64))
}

/// Does each piece of work on a thread of its own. It is for work that mostly waits.
pub fn side_by_side<I: Send, T: Send>(
    inputs: impl IntoIterator<Item = I>,
    work: impl Fn(I) -> Result<T> + Sync,
) -> Result<Vec<T>> {
    thread::scope(|scope| {
        let work = &work;
        let threads = Vec::from_iter(inputs.into_iter().map(|it| scope.spawn(move || work(it))));
        threads.into_iter().map(|it| it.join().expect("a round does not panic")).collect()
    })
}
