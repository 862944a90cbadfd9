//! One connection, to whichever listed server accepts writes.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use mysql_async::prelude::{FromValue, Protocol, Queryable};
use mysql_async::{Conn, DriverError, Error, QueryResult, Row, Value};

use super::errors;
use super::target::{Host, SslMode, Target};
use crate::StoreError;
use crate::StoreErrorKind::{Config, Unreachable};

/// How long a host has before the next is tried beside it.
const HEAD_START: Duration = Duration::from_millis(250);
const HANDSHAKE_TIME: Duration = Duration::from_secs(5);

/// Undoes whatever defaults of the server would change a call, and asks what kind of server it is.
const GREETING: &str = "SET NAMES binary, autocommit = 1, completion_type = 0, time_zone = '+00:00',
        sql_mode = 'STRICT_ALL_TABLES', sql_safe_updates = 0, sql_big_selects = 1,
        sql_select_limit = 18446744073709551615, group_concat_max_len = 65536,
        innodb_lock_wait_timeout = 2, lock_wait_timeout = 2, wait_timeout = 28800;
    SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED, READ WRITE;
    SHOW GLOBAL VARIABLES WHERE variable_name IN (
        'version', 'have_ssl', 'read_only', 'innodb_read_only', 'max_allowed_packet', 'wsrep_on', 'wsrep_provider',
        'group_replication_group_name', 'group_replication_single_primary_mode')";

/// The result sets of one message.
pub type Sets = Vec<Vec<Row>>;

/// Names and values, as `SHOW` gives them.
pub struct Variables(HashMap<String, String>);

impl Variables {
    pub fn new(sets: Sets) -> Self {
        let pairs =
            sets.into_iter().flatten().filter_map(|row| mysql_async::from_row_opt(row).ok());
        Self(pairs.collect())
    }

    /// Empty for one that the server lacks.
    pub fn get(&self, name: &str) -> &str {
        self.0.get(name).map_or("", String::as_str)
    }

    pub fn number(&self, name: &str) -> usize {
        self.get(name).parse().unwrap_or_default()
    }

    pub fn is_on(&self, name: &str) -> bool {
        !["", "OFF"].contains(&self.get(name))
    }
}

pub struct Link {
    connection: Conn,
    /// The server's `max_allowed_packet`.
    pub packet_limit: usize,
    /// Whether the server says that it has no TLS.
    lacks_tls: bool,
}

async fn collect<P: Protocol>(mut result: QueryResult<'_, '_, P>) -> Result<Sets, Error> {
    let mut sets = Vec::new();
    while !result.is_empty() {
        sets.push(result.collect().await?);
    }
    // The error of a later statement shows only on a further read.
    result.drop_result().await.map(|()| sets)
}

impl Link {
    pub async fn query(&mut self, sql: &str) -> Result<Sets, Error> {
        collect(self.connection.query_iter(sql).await?).await
    }

    /// Sends `parameters` as they are. A connection's first use of `sql` costs a second round trip.
    pub async fn execute(&mut self, sql: &str, parameters: Vec<Value>) -> Result<Sets, Error> {
        collect(self.connection.exec_iter(sql, parameters).await?).await
    }

    /// The first value that `sql` gives.
    pub async fn value<T: FromValue>(&mut self, sql: &str) -> Result<Option<T>, Error> {
        let row = self.query(sql).await?.into_iter().flatten().next();
        Ok(row.and_then(|mut row| row.take_opt(0)?.ok()))
    }

    pub fn is_encrypted(&self) -> bool {
        self.connection.opts().ssl_opts().is_some()
    }
}

pub struct Dialer {
    pub target: Target,
    last_good: AtomicUsize,
    /// Whether the last server had no TLS. Asking one for it in vain costs a connection.
    was_plain: AtomicBool,
}

impl Dialer {
    pub fn new(target: Target) -> Self {
        Self { target, last_good: AtomicUsize::new(0), was_plain: AtomicBool::new(false) }
    }

    /// Tries the host that last worked, then the others, without waiting for a silent one.
    pub async fn connect(&self) -> Result<Link, StoreError> {
        let (hosts, first) = (&self.target.hosts, self.last_good.load(Relaxed));
        let mut order = [first].into_iter().chain((0..hosts.len()).filter(|&it| it != first));
        let (mut attempts, mut failures) = (FuturesUnordered::new(), Vec::new());
        while failures.len() < hosts.len() {
            attempts.extend(order.next().map(|index| async move {
                let host = &hosts[index];
                let silent = |_| {
                    StoreError::new(Unreachable, format!("cannot reach MySQL at {host}: no answer"))
                };
                let attempt =
                    tokio::time::timeout(HANDSHAKE_TIME, self.connect_to(host, index == first));
                (index, attempt.await.map_err(silent).flatten())
            }));
            match tokio::time::timeout(HEAD_START, attempts.next()).await {
                Ok(Some((index, Ok(link)))) => {
                    self.last_good.store(index, Relaxed);
                    self.was_plain.store(link.lacks_tls, Relaxed);
                    return Ok(link);
                }
                Ok(Some((_, Err(failure)))) => failures.push(failure),
                Ok(None) | Err(_) => {}
            }
        }
        self.was_plain.store(false, Relaxed);
        let kind = if failures.iter().any(|it| it.kind() == Config) { Config } else { Unreachable };
        let failures: Vec<_> = failures.iter().map(ToString::to_string).collect();
        Err(StoreError::new(kind, failures.join("; ")))
    }

    async fn connect_to(&self, host: &Host, is_last_good: bool) -> Result<Link, StoreError> {
        let tls = !matches!(host, Host::Socket(_)) && self.target.ssl_mode != SslMode::Disabled;
        let is_optional = tls && self.target.ssl_mode == SslMode::Preferred;
        if is_optional && is_last_good && self.was_plain.load(Relaxed) {
            let link = self.log_in(host, false).await?;
            if link.lacks_tls {
                return Ok(link);
            }
        }
        self.log_in(host, tls).await
    }

    async fn log_in(&self, host: &Host, tls: bool) -> Result<Link, StoreError> {
        let connection = match Conn::new(self.target.options(host, tls)?).await {
            Err(Error::Driver(DriverError::NoClientSslFlagFromServer))
                if self.target.ssl_mode == SslMode::Preferred =>
            {
                Conn::new(self.target.options(host, false)?).await
            }
            other => other,
        };
        let failure = |error| errors::of_connect(host, &error);
        let connection = connection.map_err(failure)?;
        let mut link = Link { connection, packet_limit: 0, lacks_tls: false };
        check_version(host, link.connection.server_version())?;
        let variables = Variables::new(link.query(GREETING).await.map_err(failure)?);
        check_role(host, &variables)?;
        link.packet_limit = variables.number("max_allowed_packet");
        link.lacks_tls = ["DISABLED", "NO"].contains(&variables.get("have_ssl"));
        Ok(link)
    }
}

/// Older ones lack `SKIP LOCKED` or `CREATE PROCEDURE IF NOT EXISTS`.
fn check_version(host: &Host, version: (u16, u16, u16)) -> Result<(), StoreError> {
    if ((8, 0, 29)..(10, 0, 0)).contains(&version) || version >= (10, 6, 0) {
        return Ok(());
    }
    let (major, minor, patch) = version;
    let message = format!(
        "{host} has the unsupported version {major}.{minor}.{patch}; Tenure needs MySQL 8.0.29 or MariaDB 10.6, or later"
    );
    Err(StoreError::new(Config, message))
}

/// Row locks hold on one server only, so with several writers the fence would hold off nobody.
fn check_role(host: &Host, variables: &Variables) -> Result<(), StoreError> {
    let provider = variables.get("wsrep_provider");
    // Percona's cluster has no global wsrep_on.
    let is_galera = !["", "none"].contains(&provider) && variables.get("wsrep_on") != "OFF";
    let is_multi_primary = !variables.get("group_replication_group_name").is_empty()
        && !variables.is_on("group_replication_single_primary_mode");
    if is_galera || is_multi_primary {
        let cluster =
            if is_galera { "a Galera cluster" } else { "a multi-primary replication group" };
        let message = format!(
            "{host} belongs to {cluster}, where several servers take writes and a lock on one does not \
             hold on another; use a server that is the only writer"
        );
        return Err(StoreError::new(Config, message));
    } else if variables.is_on("read_only") || variables.is_on("innodb_read_only") {
        return Err(StoreError::new(Unreachable, format!("{host} is read-only")));
    }
    Ok(())
}
