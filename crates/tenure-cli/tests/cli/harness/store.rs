//! Reaching into a site's store, and coming between it and a member.

use std::collections::HashSet;
use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use rusqlite::Connection;
use rusqlite::types::Value;
use rustix::process::Signal;
use tenure_lab::Relay;

use super::{PATIENCE, Site, is_stopped, signal, until};

/// What every heartbeat through `relay` contains.
pub fn renewal(relay: &Relay) -> &'static [u8] {
    if relay.url().starts_with("mysql:") { b"tenure_renew(" } else { br#""verb":"renew""# }
}

/// One member's own way to the store.
pub enum Route {
    Relay(Relay),
    /// A member follows its path on every call, so a link to a locked file cuts it off alone.
    Link {
        link: PathBuf,
        store: PathBuf,
        dead_end: PathBuf,
        _lock: Connection,
    },
}

impl Site {
    pub fn sqlite_file(&self) -> Option<&Path> {
        self.url.strip_prefix("sqlite:").map(Path::new)
    }

    pub fn is_mysql(&self) -> bool {
        self.url.starts_with("mysql:")
    }

    /// Runs one statement, with PostgreSQL's table names, and returns its first value.
    pub fn sql(&self, statement: &str) -> String {
        if self.is_mysql() {
            return tenure_lab::mysql(&self.url, &statement.replace("tenure.", "tenure_")).unwrap();
        }
        let Some(file) = self.sqlite_file() else {
            return tenure_lab::psql(&self.url, statement).unwrap();
        };
        let statement = statement.replace("tenure.", "tenure_");
        match connect(file).query_row(&statement, [], |row| row.get(0)) {
            Ok(Value::Integer(number)) => number.to_string(),
            Ok(Value::Text(text)) => text,
            Ok(Value::Blob(bytes)) => String::from_utf8_lossy(&bytes).into_owned(),
            Err(rusqlite::Error::QueryReturnedNoRows) => String::new(),
            other => panic!("{statement}: {other:?}"),
        }
    }

    /// SQLite's one write lock, until it is dropped; `None` on another store.
    pub fn write_lock(&self) -> Option<Connection> {
        let connection = connect(self.sqlite_file()?);
        connection.execute_batch("BEGIN IMMEDIATE").unwrap();
        Some(connection)
    }

    /// Stops processes, but never inside a SQLite commit, where they would stop everyone else too.
    pub fn freeze(&self, ids: &[u32]) {
        let _lock = self.write_lock();
        for &id in ids {
            signal(id, Signal::STOP);
            until("the process has stopped", || is_stopped(id));
        }
    }

    /// Five of them make one lease duration.
    #[track_caller]
    pub fn await_heartbeats(&self, label: &str, count: usize) {
        let query = format!("SELECT beat FROM tenure.members WHERE label = '{label}'");
        let mut seen = HashSet::new();
        until(&format!("{label} has sent {count} heartbeats"), || {
            std::thread::sleep(std::time::Duration::from_millis(150));
            seen.insert(self.sql(&query));
            seen.len() > count
        });
    }

    pub fn route(&self) -> Route {
        let Some(store) = self.sqlite_file() else {
            return Route::Relay(Relay::for_url(&self.url).unwrap());
        };
        // A link cannot lead to a store that does not exist yet.
        self.tenure("leases").finish().exits(0);
        let folder = tempfile::tempdir_in(self.home()).unwrap().keep();
        let (link, dead_end) = (folder.join("link.db"), folder.join("locked.db"));
        let _lock = connect(&dead_end);
        _lock.execute_batch("BEGIN EXCLUSIVE").unwrap();
        point(&link, store);
        Route::Link { link, store: store.to_owned(), dead_end, _lock }
    }
}

impl Route {
    pub fn url(&self) -> String {
        match self {
            Self::Relay(relay) => relay.url(),
            Self::Link { link, .. } => format!("sqlite:{}", link.display()),
        }
    }

    /// Nothing arrives, and nobody is told.
    pub fn drop_traffic(&self) {
        match self {
            Self::Relay(relay) => relay.blackhole(),
            Self::Link { link, dead_end, .. } => point(link, dead_end),
        }
    }

    /// Holds the next heartbeat on its way, and all that follows it.
    pub fn freeze_in_mid_request(&self) {
        let Self::Relay(relay) = self else { return self.drop_traffic() };
        relay.stall_next(renewal(relay));
        until("a heartbeat is held", || relay.stalled() > 0);
        relay.freeze();
    }

    /// What a freeze held is delivered.
    pub fn mend(&self) {
        match self {
            Self::Relay(relay) => {
                relay.heal();
                relay.thaw();
            }
            Self::Link { link, store, .. } => point(link, store),
        }
    }
}

fn point(link: &Path, target: &Path) {
    let next = link.with_extension("next");
    symlink(target, &next).unwrap();
    fs::rename(next, link).unwrap();
}

fn connect(file: &Path) -> Connection {
    let connection = Connection::open(file).unwrap();
    connection.busy_timeout(PATIENCE).unwrap();
    connection
}
