//! The servers and the binary that the rows share.

use std::path::PathBuf;
use std::process::Command;

use anyhow::Result;
use tenure_lab::Postgres;

use crate::process::run;
use crate::sandbox::Inside;
use crate::sql::StoreKind;

pub const STORES: [StoreKind; 2] = [StoreKind::Postgres, StoreKind::Sqlite];

pub struct Rig {
    pub postgres: Postgres,
    inside: Inside,
}

impl Rig {
    pub fn start(inside: Inside) -> Result<Self> {
        // Autovacuum's writes would be counted as a member's.
        let builder = Postgres::builder().setting("fsync", "on").setting("autovacuum", "off");
        Ok(Self { postgres: builder.start()?, inside })
    }

    /// The URL of a new store, already set up.
    pub fn fresh_store(&self, kind: StoreKind) -> Result<String> {
        let url = match kind {
            StoreKind::Postgres => self.postgres.fresh_database()?,
            StoreKind::Sqlite => format!("sqlite:{}", self.fresh_path().display()),
        };
        run(self.tenure(&url).arg("leases"))?;
        Ok(url)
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
