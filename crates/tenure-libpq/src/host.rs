//! The list of servers that `host`, `hostaddr` and `port` describe together.

use std::fmt;
use std::net::IpAddr;
use std::path::Path;

use crate::ParseError;
use crate::options::{Options, label};

const DEFAULT_PORT: u16 = 5432;

/// One server to try.
pub(crate) struct Host {
    /// A host name, a numeric address or a socket folder.
    pub name: String,
    /// Where to connect without looking `name` up.
    pub address: Option<IpAddr>,
    pub port: u16,
}

impl Host {
    pub fn list(options: &Options) -> Result<Vec<Self>, ParseError> {
        let split = |name| {
            options.text(name).map_or_else(Vec::new, |list| list.split(',').collect::<Vec<_>>())
        };
        let (names, addresses, ports) = (split("host"), split("hostaddr"), split("port"));
        let count = names.len().max(addresses.len()).max(1);
        if !names.is_empty() && !addresses.is_empty() && names.len() != addresses.len() {
            return Err(ParseError::new("host and hostaddr must list the same number of servers"));
        }
        if ports.len() > 1 && ports.len() != count {
            return Err(ParseError::new("give one port, or one for each host"));
        }
        let item =
            |list: &[&str], index: usize| list.get(index).copied().unwrap_or_default().to_owned();
        let port_of = |index| item(&ports, if ports.len() == 1 { 0 } else { index });
        (0..count)
            .map(|index| Self::new(&item(&names, index), &item(&addresses, index), &port_of(index)))
            .collect()
    }

    fn new(name: &str, address: &str, port: &str) -> Result<Self, ParseError> {
        let invalid = |option, rule| ParseError::new(format!("{} must be {rule}", label(option)));
        let port = match port {
            "" => Some(DEFAULT_PORT),
            digits => digits.trim().parse().ok().filter(|port| *port != 0),
        };
        let port = port.ok_or_else(|| invalid("port", "a number from 1 to 65535"))?;
        let name = [name, address]
            .into_iter()
            .find(|it| !it.is_empty())
            .unwrap_or_else(|| default_socket_folder());
        let address = (!address.is_empty()).then(|| address.parse()).transpose();
        Ok(Self {
            name: name.to_owned(),
            address: address.map_err(|_| invalid("hostaddr", "an IP address"))?,
            port,
        })
    }

    pub fn is_socket(&self) -> bool {
        self.address.is_none() && self.name.starts_with(['/', '@'])
    }

    /// The name under which the password file lists this host.
    pub fn name_in_passfile(&self) -> &str {
        if self.is_socket() && self.name == default_socket_folder() {
            "localhost"
        } else {
            &self.name
        }
    }
}

/// Distributions compile the first folder into libpq, and other builds the second. The choice must not depend on
/// which server is up, or an outage would send clients to a different database.
fn default_socket_folder() -> &'static str {
    const PACKAGED: &str = "/var/run/postgresql";
    if Path::new(PACKAGED).is_dir() { PACKAGED } else { "/tmp" }
}

impl fmt::Display for Host {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { name, port, .. } = self;
        match (self.is_socket(), name.contains(':')) {
            (true, _) => write!(out, "{name}/.s.PGSQL.{port}"),
            (false, true) => write!(out, "[{name}]:{port}"),
            (false, false) => write!(out, "{name}:{port}"),
        }
    }
}
