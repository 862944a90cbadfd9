//! The store under test.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;
use std::time::{Duration, UNIX_EPOCH};

use anyhow::{Result, bail};
use tenure_lab::{Postgres, program_folder};

use super::clock::WallClock;
use crate::sandbox::{Inside, Sandbox};
use crate::sql::{Sql, StoreKind};

const CLOCK_FILE: &str = "store.clock";

pub enum Store {
    Postgres { server: Postgres, clock: WallClock, url: String },
    Sqlite { url: String },
}

/// Has the sandbox find a `postgres` that reads the store's clock.
pub fn use_faked_postgres(sandbox: &mut Sandbox) -> Result<()> {
    let (real, faked) = (program_folder()?, sandbox.folder().join("postgres-programs"));
    fs::create_dir(&faked)?;
    for program in ["initdb", "psql"] {
        symlink(real.join(program), faked.join(program))?;
    }
    let clock = WallClock::new(&sandbox.folder().join(CLOCK_FILE))?;
    let inner = faked.join("postgres-with-clock");
    write_script(&inner, &clock.script(&real.join("postgres"))?)?;
    // Linux shares processors out by session, and the server must not queue behind its clients.
    let outer = format!("#!/bin/sh\nexec setsid '{}' \"$@\"\n", inner.display());
    write_script(&faked.join("postgres"), &outer)?;
    sandbox.env("TENURE_TEST_POSTGRES_BIN", &faked);
    Ok(())
}

fn write_script(path: &Path, script: &str) -> Result<()> {
    fs::write(path, script)?;
    Ok(fs::set_permissions(path, Permissions::from_mode(0o755))?)
}

impl Store {
    pub fn start(kind: StoreKind, inside: &Inside) -> Result<Self> {
        if kind == StoreKind::Sqlite {
            let url = format!("sqlite:{}", inside.folder.join("store.db").display());
            return Ok(Self::Sqlite { url });
        }
        let clock = WallClock::new(&inside.folder.join(CLOCK_FILE))?;
        // A black hole leaves connections behind that the server never sees end.
        let builder = Postgres::builder().setting("max_connections", "1000");
        // A shutdown waits this long for a connection that a fault caught before its first message.
        let server = builder.setting("authentication_timeout", "1s").start()?;
        let url = server.fresh_database()?;
        let sql = Sql::connect(&url)?;
        clock.prove(|| {
            let seconds = sql.integer("SELECT extract(epoch FROM clock_timestamp())::bigint")?;
            Ok(UNIX_EPOCH + Duration::from_secs(seconds.try_into()?))
        })?;
        Ok(Self::Postgres { server, clock, url })
    }

    /// The way in that no network fault touches.
    pub fn url(&self) -> &str {
        let (Self::Postgres { url, .. } | Self::Sqlite { url }) = self;
        url
    }

    pub fn server(&mut self) -> Result<&mut Postgres> {
        let Self::Postgres { server, .. } = self else { bail!("this store has no server") };
        Ok(server)
    }

    pub fn clock(&self) -> Result<&WallClock> {
        let Self::Postgres { clock, .. } = self else { bail!("this store has no clock") };
        Ok(clock)
    }

    pub fn save_log(&self, folder: &Path) -> Result<()> {
        if let Self::Postgres { server, .. } = self {
            fs::write(folder.join("postgres.log"), server.log()?)?;
        }
        Ok(())
    }
}
