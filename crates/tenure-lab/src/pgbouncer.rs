//! PgBouncer in front of a server.

use std::path::Path;

use anyhow::Result;
use rustix::process::Signal;
use tempfile::TempDir;

use crate::port::Port;
use crate::process::{Server, server_folder, write_server_file};
use crate::{PASSWORD, Postgres, database_name};

/// A pooler in transaction mode, stopped when dropped.
pub struct PgBouncer {
    url: String,
    _server: Server,
    _port: Port,
    folder: TempDir,
}

impl PgBouncer {
    /// Pools `database` (its name or URL) for its owner over at most `server_connections` connections.
    pub fn start(postgres: &Postgres, database: &str, server_connections: usize) -> Result<Self> {
        let (name, owner) = (database_name(database), postgres.owner_of(database)?);
        let folder = server_folder()?;
        let [config, users, log] =
            ["pgbouncer.ini", "users", "log"].map(|file| folder.path().join(file));
        write_server_file(&users, &format!("\"{owner}\" \"{PASSWORD}\"\n"))?;
        let (port, server) = Port::launch(|port| {
            let lines = [
                "[databases]",
                &format!("{name} = host=127.0.0.1 port={}", postgres.port()),
                "[pgbouncer]",
                "listen_addr = 127.0.0.1",
                &format!("listen_port = {port}"),
                &format!("unix_socket_dir = {}", folder.path().display()),
                "auth_type = md5",
                &format!("auth_file = {}", users.display()),
                "pool_mode = transaction",
                &format!("default_pool_size = {server_connections}"),
                "max_client_conn = 500",
                // Spreads transactions over the pool, which exposes any reliance on session state.
                "server_round_robin = 1",
                "server_login_retry = 1\n",
            ];
            write_server_file(&config, &lines.join("\n"))?;
            let arguments = [config.display().to_string()];
            let mut server =
                Server::spawn(Path::new("pgbouncer"), &arguments, &log, ("KILL", Signal::KILL))?;
            server.wait_until_ready(|server| server.log().contains("process up"))?;
            Ok(server)
        })?;
        let url = format!("postgres://{owner}:{PASSWORD}@127.0.0.1:{}/{name}", port.number);
        Ok(Self { url, _server: server, _port: port, folder })
    }

    /// The owner's URL for the database, through the pooler.
    pub fn url(&self) -> String {
        self.url.clone()
    }

    /// The folder with the pooler's Unix socket.
    pub fn socket_folder(&self) -> &Path {
        self.folder.path()
    }
}
