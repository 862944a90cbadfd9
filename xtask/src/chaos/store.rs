//! The store under test.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use anyhow::{Result, bail};
use tenure::Capability;
use tenure_lab::{Etcd, Kafka, KubeApi, MariaDb, Postgres, Server, ZooKeeper, program_folder};

use super::LEASE_DURATION;
use super::clock::{self, WallClock};
use crate::sandbox::{Inside, Sandbox};
use crate::sql::{Sql, StoreKind};

const CLOCK_FILE: &str = "store.clock";

pub struct Store {
    kind: StoreKind,
    backend: Backend,
    url: String,
    counters_url: String,
    starting: Duration,
}

enum Backend {
    File,
    Postgres(Postgres, WallClock),
    MariaDb(MariaDb),
    Other(Box<dyn Server>),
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
        let file = |name| format!("sqlite:{}", inside.folder.join(name).display());
        let other = |server: Box<dyn Server>| (server.url(), Backend::Other(server));
        let (url, backend) = match kind {
            StoreKind::Sqlite => (file("store.db"), Backend::File),
            StoreKind::Postgres => start_postgres(inside)?,
            StoreKind::Mysql => start_mariadb()?,
            StoreKind::Etcd => other(Box::new(Etcd::start()?)),
            StoreKind::Zookeeper => other(Box::new(ZooKeeper::start()?)),
            StoreKind::Kubernetes => other(Box::new(KubeApi::start()?)),
            StoreKind::Kafka => other(Box::new(Kafka::start()?)),
        };
        let counters_url =
            if kind.has(Capability::SqlFence) { url.clone() } else { file("counters.db") };
        Ok(Self { kind, backend, url, counters_url, starting: Duration::ZERO })
    }

    pub fn kind(&self) -> StoreKind {
        self.kind
    }

    /// How long a lease lasts. Two servers need so much processor time that they would miss a short one.
    pub fn lease(&self) -> Duration {
        let is_heavy = matches!(self.kind, StoreKind::Kafka | StoreKind::Kubernetes);
        LEASE_DURATION * if is_heavy { 2 } else { 1 }
    }

    /// From the lab's own network, no network fault touches it.
    pub fn url(&self) -> &str {
        &self.url
    }

    /// The store itself if it has a fence for SQL, or else a file.
    pub fn counters_url(&self) -> &str {
        &self.counters_url
    }

    /// `None` if there is no server.
    pub fn port(&self) -> Option<u16> {
        match &self.backend {
            Backend::File => None,
            Backend::Postgres(server, _) => Some(server.port()),
            Backend::MariaDb(server) => Some(server.port()),
            Backend::Other(server) => server.ports().first().copied(),
        }
    }

    /// Bytes that mark the requests whose replies are worst to lose. No bytes mark any request.
    pub fn telling_requests(&self) -> &'static [&'static str] {
        match self.kind {
            // A change of a lease, a heartbeat, and a commit of records or of a command.
            StoreKind::Postgres | StoreKind::Sqlite => {
                &[r#""write""#, r#""renew""#, r#""commit""#, "COMMIT"]
            }
            StoreKind::Mysql => &["tenure_write(", "tenure_renew(", "COMMIT"],
            // TLS hides them all.
            StoreKind::Kubernetes => &["", ""],
            // The leases that change hands most.
            StoreKind::Etcd | StoreKind::Zookeeper | StoreKind::Kafka => &["", "lock", "mixed"],
        }
    }

    /// Only PostgreSQL can be stopped cleanly.
    pub fn stop(&mut self, cleanly: bool) -> Result<()> {
        match &mut self.backend {
            Backend::File => bail!("this store has no server"),
            // A clean shutdown can wait for ever under a stepped clock and held connections.
            Backend::Postgres(server, _) if cleanly => server.stop_or_crash(Duration::from_secs(3)),
            Backend::Postgres(server, _) => server.crash(),
            Backend::MariaDb(server) => server.kill(),
            Backend::Other(server) => server.kill(),
        }
    }

    pub fn start_again(&mut self) -> Result<()> {
        let start = Instant::now();
        match &mut self.backend {
            Backend::File => bail!("this store has no server"),
            Backend::Postgres(server, _) => server.start_again()?,
            Backend::MariaDb(server) => server.revive()?,
            Backend::Other(server) => server.revive()?,
        }
        self.starting += start.elapsed();
        Ok(())
    }

    /// How long the lab has waited for the server to start again, in all.
    pub fn time_starting(&self) -> Duration {
        self.starting
    }

    pub fn set_clock(&self, offset: i64) -> Result<()> {
        match &self.backend {
            Backend::Postgres(_, clock) => clock.set(offset),
            Backend::MariaDb(server) => server.set_clock(offset.try_into()?),
            _ => bail!("this store's clock cannot be stepped"),
        }
    }

    pub fn save_log(&self, folder: &Path) -> Result<()> {
        let log = match &self.backend {
            Backend::File => return Ok(()),
            Backend::Postgres(server, _) => server.log()?,
            Backend::MariaDb(server) => server.log()?,
            Backend::Other(server) => server.log()?,
        };
        Ok(fs::write(folder.join("server.log"), log)?)
    }
}

fn start_postgres(inside: &Inside) -> Result<(String, Backend)> {
    let clock = WallClock::new(&inside.folder.join(CLOCK_FILE))?;
    // A black hole leaves connections behind that the server never sees end.
    let builder = Postgres::builder().setting("max_connections", "1000");
    // A shutdown waits this long for a connection that a fault caught before its first message.
    let server = builder.setting("authentication_timeout", "1s").start()?;
    let url = server.fresh_database()?;
    clock.prove(|| time_of(&url, "SELECT extract(epoch FROM clock_timestamp())::bigint"))?;
    Ok((url, Backend::Postgres(server, clock)))
}

fn start_mariadb() -> Result<(String, Backend)> {
    let server = MariaDb::builder().setting("max_connections", "1000").false_clock().start()?;
    clock::prove(
        |offset| server.set_clock(offset.try_into()?),
        || {
            std::thread::sleep(MariaDb::CLOCK_LAG);
            time_of(&server.url(), "SELECT UNIX_TIMESTAMP()")
        },
    )?;
    std::thread::sleep(MariaDb::CLOCK_LAG);
    Ok((server.url(), Backend::MariaDb(server)))
}

fn time_of(url: &str, query: &str) -> Result<SystemTime> {
    Ok(UNIX_EPOCH + Duration::from_secs(Sql::connect(url)?.integer(query)?.try_into()?))
}
