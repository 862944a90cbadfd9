//! A MariaDB server of one's own, or a MySQL one from the folder in `TENURE_TEST_MYSQL_BIN`.

use std::fs;
use std::io::{Seek, Write};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use rustix::process::Signal;
use tempfile::TempDir;

use crate::authority::{Authority, Identity};
use crate::clock;
use crate::database::PASSWORD;
use crate::port::Port;
use crate::process::{Server, command, run, server_command, server_folder, write_server_file};
use crate::url::{Url, database_name, with_database};

const SETTINGS: &str = "[mysqld]\nbind_address = 127.0.0.1\nskip_name_resolve\nmax_connections = 500\n\
    innodb_buffer_pool_size = 64M\nperformance_schema = OFF\nloose_mysqlx = OFF\n\
    loose_innodb_log_file_size = 48M\nloose_innodb_use_native_aio = OFF\nsecure_file_priv = ''\n";

fn mysql_folder() -> Option<PathBuf> {
    std::env::var_os("TENURE_TEST_MYSQL_BIN").map(PathBuf::from)
}

/// A program by its name in MySQL, or else in MariaDB.
fn program(mysql: &str, mariadb: &str) -> PathBuf {
    mysql_folder().map_or_else(|| mariadb.into(), |folder| folder.join(mysql))
}

/// A client program that logs in as `url` says, over TCP.
fn client(program: PathBuf, url: &str) -> Result<Command> {
    let Url { credentials, address, .. } = Url::parse(url)?;
    let credentials = credentials.trim_end_matches('@');
    let (user, password) = credentials.split_once(':').unwrap_or((credentials, ""));
    let (host, port) = address.rsplit_once(':').context("the URL has no port")?;
    let mut client = command(program);
    client.args(["--no-defaults", "--protocol=tcp", "--default-character-set=utf8mb4"]);
    client.args(["--host", host, "--port", port, "--user", user]).env("MYSQL_PWD", password);
    Ok(client)
}

/// Runs statements one by one, stopping at the first error. Returns a line for each row, with `|` between columns.
pub fn mysql(url: &str, sql: &str) -> Result<String> {
    let mut script = tempfile::tempfile()?;
    script.write_all(sql.as_bytes())?;
    script.rewind()?;
    let mut client = client(program("mysql", "mariadb"), url)?;
    client.args(["--batch", "--raw", "--skip-column-names"]);
    client.args(Some(database_name(url)).filter(|name| !name.is_empty()));
    Ok(run(client.stdin(script))?.trim_end_matches('\n').replace('\t', "|"))
}

/// The URL of a new database, and of a user with all rights on it alone, on the server that
/// `TENURE_TEST_MYSQL` names.
///
/// # Panics
///
/// If that variable is not set or the database cannot be made.
#[track_caller]
pub fn shared_mysql_database() -> String {
    create(&shared_server()).expect("cannot create a database on the server in TENURE_TEST_MYSQL")
}

/// The administrator's URL for a database from [`shared_mysql_database`].
#[track_caller]
pub fn shared_mysql_admin_url(database: &str) -> String {
    with_database(&shared_server(), database).expect("TENURE_TEST_MYSQL must hold a URL")
}

#[track_caller]
fn shared_server() -> String {
    std::env::var("TENURE_TEST_MYSQL")
        .expect("TENURE_TEST_MYSQL must hold an administrator's URL; `cargo xtask test` sets it")
}

fn create(admin_url: &str) -> Result<String> {
    let name = format!("lab{:012x}", fastrand::u64(..1 << 48));
    let sql = format!(
        "CREATE DATABASE {name}; CREATE USER {name} IDENTIFIED BY '{PASSWORD}'; GRANT ALL ON {name}.* TO {name};"
    );
    mysql(admin_url, &sql)?;
    let (credentials, path) = (&format!("{name}:{PASSWORD}@"), &format!("/{name}"));
    Ok(Url { credentials, path, ..Url::parse(admin_url)? }.join())
}

/// How to set a server up. The administrator `root` never needs a password.
#[derive(Default)]
pub struct MariaDbBuilder {
    settings: String,
    tls: Option<(String, Identity)>,
    galera: bool,
    false_clock: bool,
}

impl MariaDbBuilder {
    /// Adds a line to `my.cnf`.
    pub fn setting(mut self, name: &str, value: &str) -> Self {
        self.settings += &format!("{name} = \"{value}\"\n");
        self
    }

    /// Offers TLS with `identity`, and accepts client certificates that `authority` issued.
    pub fn tls(mut self, authority: &Authority, identity: &Identity) -> Self {
        self.tls = Some((authority.root_certificate(), identity.clone()));
        self
    }

    /// Makes the server the first node of a Galera cluster.
    pub fn galera(mut self) -> Self {
        self.galera = true;
        self
    }

    /// Runs the server under libfaketime, for [`MariaDb::set_clock`].
    pub fn false_clock(mut self) -> Self {
        self.false_clock = true;
        self
    }

    /// Creates the server with one database, and waits until it accepts connections.
    pub fn start(mut self) -> Result<MariaDb> {
        let folder = server_folder()?;
        let file = |name: &str| folder.path().join(name).display().to_string();
        self = self.setting("datadir", &file("data")).setting("tmpdir", &file(""));
        self = self.setting("socket", &file("socket")).setting("pid_file", &file("pid"));
        write_server_file(file("my.cnf").as_ref(), &format!("{SETTINGS}{}", self.settings))?;
        let mut install = server_command(program("mysqld", "mariadb-install-db"));
        install.arg(format!("--defaults-file={}", file("my.cnf")));
        match mysql_folder() {
            Some(_) => install.arg("--initialize-insecure"),
            None => install.args(["--skip-test-db", "--auth-root-authentication-method=normal"]),
        };
        run(&mut install).context("install Debian's mariadb-server")?;

        if let Some((root, identity)) = self.tls.take() {
            self.settings += &save_tls(folder.path(), root, identity)?;
        }
        let group_port = self.galera.then(Port::reserve).transpose()?;
        if let Some(Port { number, .. }) = group_port {
            let options = format!("gcache.size=4M;gmcast.listen_addr=tcp://127.0.0.1:{number}");
            self = self.setting("wsrep_on", "ON").setting("binlog_format", "ROW");
            self = self.setting("wsrep_provider", "/usr/lib/galera/libgalera_smm.so");
            self = self.setting("wsrep_cluster_address", "gcomm://");
            self = self.setting("wsrep_node_address", "127.0.0.1");
            self = self.setting("wsrep_provider_options", &options);
        }
        let administrator = "SET sql_log_bin = 0;\nCREATE USER IF NOT EXISTS root@'127.0.0.1';\n\
            GRANT ALL ON *.* TO root@'127.0.0.1' WITH GRANT OPTION;\n";
        if mysql_folder().is_some() {
            write_server_file(file("init.sql").as_ref(), administrator)?;
            self = self.setting("init_file", &file("init.sql"));
        }
        write_server_file(file("my.cnf").as_ref(), &format!("{SETTINGS}{}", self.settings))?;

        if self.false_clock {
            clock::set(folder.path(), 0)?;
        }
        let (port, server) = Port::launch(|port| spawn(folder.path(), port))?;
        let url = create(&admin_url(port.number, ""))?;
        Ok(MariaDb { server: Some(server), port, _group_port: group_port, folder, url })
    }
}

/// Saves a server's certificates in its folder, and returns the settings that name them.
fn save_tls(folder: &Path, root: String, identity: Identity) -> Result<String> {
    let Identity { certificate, key, .. } = identity;
    let save = |(name, text): (&str, String)| {
        write_server_file(&folder.join(name), &text)?;
        Ok(format!("{name} = \"{}\"\n", folder.join(name).display()))
    };
    [("ssl_ca", root), ("ssl_cert", certificate), ("ssl_key", key)].into_iter().map(save).collect()
}

/// A server on loopback that flushes its commits. Dropping it stops it and deletes its data.
///
/// Methods that take a `database` accept its name or its URL.
pub struct MariaDb {
    // Dropped first, so that the server has stopped when its ports and folder go.
    server: Option<Server>,
    port: Port,
    _group_port: Option<Port>,
    folder: TempDir,
    url: String,
}

impl MariaDb {
    /// How long a [step of the clock](MariaDb::set_clock) may take to show.
    pub const CLOCK_LAG: std::time::Duration = std::time::Duration::from_millis(1100);

    /// Starts a server with the usual settings.
    pub fn start() -> Result<Self> {
        Self::builder().start()
    }

    /// Begins to describe a server with other settings.
    pub fn builder() -> MariaDbBuilder {
        MariaDbBuilder::default()
    }

    /// Whether the lab runs MySQL in place of MariaDB.
    pub fn is_mysql() -> bool {
        mysql_folder().is_some()
    }

    /// The TCP port, which stays the same across restarts.
    pub fn port(&self) -> u16 {
        self.port.number
    }

    /// The server's Unix socket.
    pub fn socket(&self) -> PathBuf {
        self.folder.path().join("socket")
    }

    /// The administrator's URL for a database, or for none.
    pub fn admin_url(&self, database: &str) -> String {
        admin_url(self.port(), database)
    }

    /// The URL of a new database, and of a new user of the same name with [`crate::PASSWORD`].
    pub fn fresh_database(&self) -> Result<String> {
        create(&self.admin_url(""))
    }

    /// [`mysql`] as the administrator, in the database of [`Server::url`](crate::Server::url).
    pub fn sql(&self, sql: &str) -> Result<String> {
        mysql(&self.admin_url(&self.url), sql)
    }

    /// Steps the wall clock of a server with a [false one](MariaDbBuilder::false_clock) to this
    /// many seconds from the true time.
    pub fn set_clock(&self, offset: i32) -> Result<()> {
        ensure!(clock::is_false(self.folder.path()), "this server has the true clock");
        clock::set(self.folder.path(), offset)
    }

    /// As [`MariaDbBuilder::tls`], from the next start on.
    pub fn add_tls(&self, authority: &Authority, identity: &Identity) -> Result<()> {
        let settings =
            save_tls(self.folder.path(), authority.root_certificate(), identity.clone())?;
        let file = self.folder.path().join("my.cnf");
        write_server_file(&file, &(fs::read_to_string(&file)? + &settings))
    }

    /// Shuts down cleanly, ending all connections.
    pub fn stop(&mut self) -> Result<()> {
        self.end(Signal::TERM)
    }

    fn end(&mut self, signal: Signal) -> Result<()> {
        self.server.take().context("the server is not running")?.end(signal)
    }
}

/// The contents of the database of `url`, as SQL for [`mysql`]. `options` are for `mysqldump`.
pub fn mysql_dump(url: &str, options: &[&str]) -> Result<String> {
    let mut dump = client(program("mysqldump", "mariadb-dump"), url)?;
    dump.args(mysql_folder().map(|_| "--set-gtid-purged=OFF"));
    run(dump.args(["--single-transaction", "--hex-blob"]).args(options).arg(database_name(url)))
}

impl crate::Server for MariaDb {
    fn url(&self) -> String {
        self.url.clone()
    }

    fn ports(&self) -> Vec<u16> {
        vec![self.port()]
    }

    fn kill(&mut self) -> Result<()> {
        self.end(Signal::KILL)
    }

    fn revive(&mut self) -> Result<()> {
        ensure!(self.server.is_none(), "the server is already running");
        self.server = Some(spawn(self.folder.path(), self.port())?);
        Ok(())
    }

    fn log(&self) -> Result<String> {
        Ok(String::from_utf8_lossy(&fs::read(self.folder.path().join("log"))?).into_owned())
    }
}

fn admin_url(port: u16, database: &str) -> String {
    format!("mysql://root@127.0.0.1:{port}/{}", database_name(database))
}

fn spawn(folder: &Path, port: u16) -> Result<Server> {
    let mut arguments = clock::variables(folder);
    arguments.extend([
        // The server reads the time too often for libfaketime to read its file each time.
        "FAKETIME_NO_CACHE=0".to_owned(),
        "FAKETIME_CACHE_DURATION=0".to_owned(),
        // Linux shares processors out by session, and the server must not queue behind its clients.
        "setsid".to_owned(),
        program("mysqld", "mariadbd").display().to_string(),
        format!("--defaults-file={}", folder.join("my.cnf").display()),
        format!("--port={port}"),
        format!("--server-id={port}"),
    ]);
    let (program, log) = (PathBuf::from("env"), folder.join("log"));
    let mut server = Server::spawn(&program, &arguments, &log, ("KILL", Signal::KILL))?;
    server.wait_until_ready(|server| {
        // A Galera node listens before it takes statements.
        server.log().contains("ready for connections")
            && mysql(&admin_url(port, ""), "SELECT count(*) FROM mysql.user").is_ok()
    })?;
    Ok(server)
}
