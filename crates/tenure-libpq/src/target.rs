//! A parsed connection string, and the search for a writer among its hosts.

use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use tokio_postgres::AsyncMessage;

use crate::connection::OnMessage;
use crate::error::Failure;
use crate::handshake::Handshake;
use crate::host::Host;
use crate::race::first_success;
use crate::settings::Settings;
use crate::socket::{self, Address};
use crate::{ConnectError, ConnectErrorKind, Connection, ParseError, service, syntax};

/// Where and how to connect. Clones share the memory of which host last worked.
///
/// Displays as a URL with the user, hosts and database, and never a password.
#[derive(Clone)]
pub struct Target {
    pub(crate) settings: Arc<Settings>,
    last_worked: Arc<Mutex<Option<Route>>>,
}

#[derive(Clone, Copy)]
struct Route {
    host: usize,
    address: Address,
}

impl Target {
    /// Parses a `postgres://` or `postgresql://` URL, or `key=value` pairs.
    ///
    /// What the text leaves out comes from its service file, then from `PG*` variables, then from the defaults.
    pub fn parse(text: &str) -> Result<Self, ParseError> {
        Self::parse_with(text, |name| {
            let value = if name == "HOME" {
                std::env::home_dir().map(Into::into)
            } else {
                std::env::var_os(name)
            };
            // A value that is not UTF-8 must fail where it is used, not vanish as if it were unset.
            value.map(|value| value.to_string_lossy().into_owned())
        })
    }

    /// Like [`Target::parse`], with `env` in place of the process's environment, `HOME` included.
    pub fn parse_with(
        text: &str,
        env: impl Fn(&str) -> Option<String>,
    ) -> Result<Self, ParseError> {
        let mut options = syntax::parse(text)?;
        service::fill(&mut options, &env)?;
        options.fill_from_environment(&env);
        Ok(Self { settings: Arc::new(Settings::new(&options, &env)?), last_worked: Arc::default() })
    }

    /// Connects to the first host that accepts writes, reading the password file and certificates afresh.
    ///
    /// The host that last worked goes first. One that has not answered within 250 ms gets the next started beside
    /// it, and is given up after `connect_timeout`. Dropping the future closes every socket that it opened.
    ///
    /// `on_message` receives notifications and notices on the connection's task, so it must not block.
    pub async fn connect(
        &self,
        on_message: impl Fn(AsyncMessage) + Send + Sync + 'static,
    ) -> Result<Connection, ConnectError> {
        let on_message: OnMessage = Arc::new(on_message);
        let last = *self.last_worked();
        let hosts =
            self.in_order((0..self.settings.hosts.len()).collect(), last.map(|route| route.host));
        let favourite = last.map(|route| route.address);
        let attempts =
            hosts.into_iter().map(|host| self.try_host(host, favourite, &on_message)).collect();
        let (connection, route) = first_success(attempts).await.map_err(ConnectError::join)?;
        *self.last_worked() = Some(route);
        Ok(connection)
    }

    async fn try_host(
        &self,
        index: usize,
        favourite: Option<Address>,
        on_message: &OnMessage,
    ) -> Result<(Connection, Route), ConnectError> {
        let host = &self.settings.hosts[index];
        let addresses = self.in_time(async { Ok(socket::resolve(host).await?) }).await;
        let addresses = addresses.map_err(|failure| ConnectError::at(host, failure))?;
        let attempts = self.in_order(addresses, favourite).into_iter().map(|address| async move {
            match self
                .in_time(Handshake { settings: &self.settings, host, address }.run(on_message))
                .await
            {
                Ok(connection) => Ok((connection, Route { host: index, address })),
                Err(failure) => Err(ConnectError::at(describe(host, address), failure)),
            }
        });
        first_success(attempts.collect()).await.map_err(ConnectError::join)
    }

    fn in_order<T: PartialEq>(&self, mut candidates: Vec<T>, favourite: Option<T>) -> Vec<T> {
        if self.settings.shuffle_hosts {
            fastrand::shuffle(&mut candidates);
        }
        candidates.sort_by_key(|candidate| Some(candidate) != favourite.as_ref());
        candidates
    }

    async fn in_time<T>(
        &self,
        step: impl Future<Output = Result<T, Failure>>,
    ) -> Result<T, Failure> {
        let limit = self.settings.connect_timeout;
        // Boxed because a TLS handshake holds kilobytes of state, which every caller's future would otherwise embed.
        tokio::time::timeout(limit, Box::pin(step)).await.unwrap_or_else(|_| {
            let cause = format!("no answer within {} s (connect_timeout)", limit.as_secs());
            Err(Failure::new(ConnectErrorKind::Unreachable, cause))
        })
    }

    fn last_worked(&self) -> MutexGuard<'_, Option<Route>> {
        self.last_worked.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn describe(host: &Host, address: Address) -> String {
    match address {
        Address::Tcp(address) if address.ip().to_string() != host.name => {
            format!("{host} ({})", address.ip())
        }
        _ => host.to_string(),
    }
}

impl fmt::Display for Target {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        const RESERVED: &AsciiSet =
            &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
        let encode = |text| utf8_percent_encode(text, RESERVED);
        write!(out, "postgres://{}", encode(&self.settings.user))?;
        for (index, host) in self.settings.hosts.iter().enumerate() {
            out.write_str(if index == 0 { "@" } else { "," })?;
            match host.name.parse::<std::net::Ipv6Addr>() {
                Ok(_) => write!(out, "[{}]:{}", host.name, host.port)?,
                Err(_) => write!(out, "{}:{}", encode(&host.name), host.port)?,
            }
        }
        write!(out, "/{}", encode(&self.settings.database))
    }
}

impl fmt::Debug for Target {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "Target({self})")
    }
}
