//! A PostgreSQL server of one's own.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use rustix::process::Signal;
use tempfile::TempDir;

use crate::authority::{Authority, Identity};
use crate::clock;
use crate::database::{self, psql};
use crate::port::Port;
use crate::process::{
    PATIENCE, Server, command, run, server_command, server_folder, write_server_file,
};
use crate::url::database_name;
use crate::wait::poll;

/// The folder with `postgres`, `psql` and the rest: `TENURE_TEST_POSTGRES_BIN`, or else Debian's newest version.
pub fn program_folder() -> Result<PathBuf> {
    if let Some(folder) = std::env::var_os("TENURE_TEST_POSTGRES_BIN") {
        return Ok(folder.into());
    }
    let versions = fs::read_dir("/usr/lib/postgresql").into_iter().flatten().flatten();
    versions
        .filter(|version| version.path().join("bin/postgres").exists())
        .max_by_key(|version| version.file_name().to_string_lossy().parse::<u32>().ok())
        .map(|version| version.path().join("bin"))
        .context("PostgreSQL is not installed; install Debian's postgresql or set TENURE_TEST_POSTGRES_BIN")
}

/// How to set a server up. The superuser `postgres` never needs a password.
#[derive(Default)]
pub struct PostgresBuilder {
    settings: String,
    rules: String,
    password_auth: bool,
    false_clock: bool,
    tls: Option<(String, Identity)>,
}

impl PostgresBuilder {
    /// Adds a line to `postgresql.conf`.
    pub fn setting(mut self, name: &str, value: &str) -> Self {
        self.settings += &format!("{name} = '{}'\n", value.replace('\'', "''"));
        self
    }

    /// Makes ordinary roles log in with SCRAM.
    pub fn password_auth(mut self) -> Self {
        self.password_auth = true;
        self
    }

    /// Runs the server under libfaketime, for [`Postgres::set_clock`].
    pub fn false_clock(mut self) -> Self {
        self.false_clock = true;
        self
    }

    /// Adds a line to `pg_hba.conf`, ahead of the catch-all rules for ordinary roles.
    pub fn access_rule(mut self, line: &str) -> Self {
        self.rules += &format!("{line}\n");
        self
    }

    /// Offers TLS with `identity`, and accepts client certificates that `authority` issued.
    pub fn tls(mut self, authority: &Authority, identity: &Identity) -> Self {
        self.tls = Some((authority.root_certificate(), identity.clone()));
        self.setting("ssl", "on").setting("ssl_ca_file", "root.crt")
    }

    /// Creates the cluster and waits until it accepts connections.
    pub fn start(self) -> Result<Postgres> {
        let folder = server_folder()?;
        let data = folder.path().join("data");
        let mut initdb = server_command(program_folder()?.join("initdb"));
        run(initdb
            .args([
                "--no-sync",
                "--no-locale",
                "--encoding=UTF8",
                "--username=postgres",
                "--auth=trust",
            ])
            .arg(&data))?;

        let defaults = "listen_addresses = '127.0.0.1'\nshared_buffers = 32MB\nmax_connections = 300\nwal_keep_size = 128MB\n";
        // Shared memory inside the data folder goes with it, even after a crash.
        let settings = format!("{defaults}dynamic_shared_memory_type = mmap\n{}", self.settings);
        write_server_file(&data.join("postgresql.conf"), &settings)?;
        let method = if self.password_auth { "scram-sha-256" } else { "trust" };
        let admin = "local all,replication postgres trust\nhost all,replication postgres all trust";
        let rules =
            format!("{admin}\n{}local all all {method}\nhost all all all {method}\n", self.rules);
        write_server_file(&data.join("pg_hba.conf"), &rules)?;
        if let Some((root, identity)) = &self.tls {
            write_server_file(&data.join("root.crt"), root)?;
            write_server_file(&data.join("server.crt"), &identity.certificate)?;
            write_server_file(&data.join("server.key"), &identity.key)?;
        }
        if self.false_clock {
            clock::set(folder.path(), 0)?;
        }
        Postgres::launch(folder)
    }
}

/// A server on loopback with `fsync` on. Dropping it stops it and deletes its data.
///
/// Methods that take a `database` accept its name or its URL.
pub struct Postgres {
    // Dropped first, so that the server has stopped when its port and folder go.
    server: Option<Server>,
    port: Port,
    folder: TempDir,
}

impl Postgres {
    /// Starts a server without TLS that trusts every role.
    pub fn start() -> Result<Self> {
        Self::builder().start()
    }

    /// Begins to describe a server with other settings.
    pub fn builder() -> PostgresBuilder {
        PostgresBuilder::default()
    }

    fn launch(folder: TempDir) -> Result<Self> {
        let (port, server) = Port::launch(|port| spawn(folder.path(), port))?;
        Ok(Self { server: Some(server), port, folder })
    }

    /// The TCP port, which stays the same across restarts.
    pub fn port(&self) -> u16 {
        self.port.number
    }

    /// The cluster's data folder.
    pub fn data_folder(&self) -> PathBuf {
        self.folder.path().join("data")
    }

    /// The folder with the server's Unix socket.
    pub fn socket_folder(&self) -> &Path {
        self.folder.path()
    }

    /// Everything that the server has logged.
    pub fn log(&self) -> Result<String> {
        Ok(String::from_utf8_lossy(&fs::read(self.folder.path().join("log"))?).into_owned())
    }

    /// The superuser's URL for a database.
    pub fn admin_url(&self, database: &str) -> String {
        format!("postgres://postgres@127.0.0.1:{}/{}", self.port(), database_name(database))
    }

    /// The URL of a new database, owned by a new ordinary role of the same name with [`crate::PASSWORD`].
    pub fn fresh_database(&self) -> Result<String> {
        database::create(&self.admin_url("postgres"))
    }

    /// Shuts down cleanly, ending all connections.
    pub fn stop(&mut self) -> Result<()> {
        self.server.take().context("the server is not running")?.end(Signal::INT)
    }

    /// Like [`Postgres::stop`], but crashes a server that has not stopped after `limit`.
    pub fn stop_or_crash(&mut self, limit: std::time::Duration) -> Result<()> {
        let server = self.server.as_mut().context("the server is not running")?;
        // Crashing one that has stopped does nothing.
        _ = server.end_within(Signal::INT, limit);
        self.crash()
    }

    /// Shuts down without a checkpoint, so that the next start recovers from the log.
    pub fn crash(&mut self) -> Result<()> {
        // It would wait for each client that connected while it turned clients away, and said nothing.
        self.server.take().context("the server is not running")?.end_with_children(Signal::QUIT)
    }

    /// Starts a stopped or crashed server and waits until it accepts connections.
    pub fn start_again(&mut self) -> Result<()> {
        ensure!(self.server.is_none(), "the server is already running");
        self.server = Some(spawn(self.folder.path(), self.port())?);
        Ok(())
    }

    /// Stops cleanly and starts again.
    pub fn restart(&mut self) -> Result<()> {
        self.stop()?;
        self.start_again()
    }

    /// Starts an asynchronous streaming standby with this server's settings.
    pub fn replica(&self) -> Result<Self> {
        let folder = server_folder()?;
        let mut backup = server_command(program_folder()?.join("pg_basebackup"));
        backup.args(["--write-recovery-conf", "--checkpoint=fast", "--no-sync", "--no-manifest"]);
        run(backup
            .args(["--dbname", &self.admin_url("postgres"), "--pgdata"])
            .arg(folder.path().join("data")))?;
        Self::launch(folder)
    }

    /// Lets this standby catch up with `primary`, and then cuts it off.
    pub fn stop_following(&self, primary: &Self) -> Result<()> {
        let position = psql(&primary.admin_url("postgres"), "SELECT pg_current_wal_flush_lsn()")?;
        self.wait_for(&format!("SELECT pg_last_wal_replay_lsn() >= '{position}'"))?;
        self.configure("primary_conninfo", "")?;
        self.wait_for("SELECT count(*) = 0 FROM pg_stat_wal_receiver")
    }

    /// Changes a setting of the running server, and waits until new sessions have it.
    pub fn configure(&self, name: &str, value: &str) -> Result<()> {
        let change = format!("ALTER SYSTEM SET {name} = '{value}'; SELECT pg_reload_conf()");
        psql(&self.admin_url("postgres"), &change)?;
        self.wait_for(&format!("SELECT current_setting('{name}') = '{value}'"))
    }

    /// Waits until the superuser's `query` answers true.
    pub fn wait_for(&self, query: &str) -> Result<()> {
        let outcome = poll(PATIENCE, || match psql(&self.admin_url("postgres"), query) {
            Ok(answer) => (answer == "t").then_some(Ok(())),
            Err(error) => Some(Err(error)),
        });
        outcome.with_context(|| format!("gave up waiting for: {query}"))?
    }

    /// Steps the wall clock of a server with a [false one](PostgresBuilder::false_clock) to this
    /// many seconds from the true time.
    pub fn set_clock(&self, offset: i32) -> Result<()> {
        ensure!(clock::is_false(self.folder.path()), "this server has the true clock");
        clock::set(self.folder.path(), offset)
    }

    /// Makes a standby a primary, and waits until it accepts writes.
    pub fn promote(&self) -> Result<()> {
        ensure!(
            psql(&self.admin_url("postgres"), "SELECT pg_promote()")? == "t",
            "the promotion did not finish"
        );
        Ok(())
    }

    /// A database's contents as SQL, for [`Postgres::restore`].
    pub fn dump(&self, database: &str) -> Result<String> {
        self.dump_with(database, &[])
    }

    /// Like [`Postgres::dump`], with options for `pg_dump`.
    pub fn dump_with(&self, database: &str, options: &[&str]) -> Result<String> {
        run(command(program_folder()?.join("pg_dump"))
            .args(options)
            .args(["--dbname", &self.admin_url(database)]))
    }

    /// Ends a database's connections and replaces it with a dump. Nobody sees it half restored.
    pub fn restore(&self, database: &str, dump: &str) -> Result<()> {
        let (admin, name) = (self.admin_url("postgres"), database_name(database));
        let owner = self.owner_of(name)?;
        psql(
            &admin,
            &format!(r#"CREATE DATABASE "{name}_restored" OWNER "{owner}" TEMPLATE template0"#),
        )?;
        psql(&self.admin_url(&format!("{name}_restored")), dump)?;
        let swap = format!(
            r#"DROP DATABASE "{name}" WITH (FORCE); ALTER DATABASE "{name}_restored" RENAME TO "{name}""#
        );
        psql(&admin, &swap).map(drop)
    }

    pub(crate) fn owner_of(&self, database: &str) -> Result<String> {
        psql(
            &self.admin_url(database),
            "SELECT pg_get_userbyid(datdba) FROM pg_database WHERE datname = current_database()",
        )
    }
}

fn spawn(folder: &Path, port: u16) -> Result<Server> {
    let data = folder.join("data");
    let mut arguments = clock::variables(folder);
    arguments.extend([
        program_folder()?.join("postgres").display().to_string(),
        format!("-D{}", data.display()),
        format!("-k{}", folder.display()),
        format!("-p{port}"),
    ]);
    let mut server =
        Server::spawn(Path::new("env"), &arguments, &folder.join("log"), ("QUIT", Signal::QUIT))?;
    server.wait_until_ready(|server| {
        // The file has the server's process id on its first line and its state on the eighth.
        let status = fs::read_to_string(data.join("postmaster.pid")).unwrap_or_default();
        let line = |index| status.lines().nth(index).map(str::trim);
        line(0) == Some(&server.id().to_string()) && matches!(line(7), Some("ready" | "standby"))
    })?;
    // With several addresses to listen on, losing one is only a warning.
    ensure!(!server.log().contains("already in use"), "port {port} is already in use");
    Ok(server)
}
