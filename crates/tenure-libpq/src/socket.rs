//! Finds a host's addresses and opens a socket to one.

use std::io;
use std::net::SocketAddr;
use std::time::Duration;

use socket2::{SockRef, TcpKeepalive};
use tokio::net::{TcpStream, UnixStream, lookup_host};

use crate::ParseError;
use crate::host::Host;
use crate::options::Options;
use crate::wire::Wire;

/// One place where a host may be listening.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Address {
    Tcp(SocketAddr),
    Unix,
}

/// How the kernel notices a dead peer.
pub(crate) struct TcpSettings {
    keepalive: Option<TcpKeepalive>,
    #[cfg_attr(not(target_os = "linux"), allow(dead_code))]
    user_timeout: Option<Duration>,
}

impl TcpSettings {
    pub fn new(options: &Options) -> Result<Self, ParseError> {
        // Zero or less leaves the system's default in place.
        let positive =
            |name| Ok(options.integer(name)?.filter(|number| *number > 0).map(i32::unsigned_abs));
        let mut keepalive = TcpKeepalive::new();
        if let Some(seconds) = positive("keepalives_idle")? {
            keepalive = keepalive.with_time(Duration::from_secs(seconds.into()));
        }
        if let Some(seconds) = positive("keepalives_interval")? {
            keepalive = keepalive.with_interval(Duration::from_secs(seconds.into()));
        }
        if let Some(count) = positive("keepalives_count")? {
            keepalive = keepalive.with_retries(count);
        }
        Ok(Self {
            keepalive: (options.integer("keepalives")? != Some(0)).then_some(keepalive),
            user_timeout: positive("tcp_user_timeout")?
                .map(|millis| Duration::from_millis(millis.into())),
        })
    }

    fn apply(&self, stream: &TcpStream) -> io::Result<()> {
        stream.set_nodelay(true)?;
        let socket = SockRef::from(stream);
        if let Some(keepalive) = &self.keepalive {
            socket.set_tcp_keepalive(keepalive)?;
        }
        #[cfg(target_os = "linux")]
        if self.user_timeout.is_some() {
            socket.set_tcp_user_timeout(self.user_timeout)?;
        }
        Ok(())
    }
}

pub(crate) async fn resolve(host: &Host) -> io::Result<Vec<Address>> {
    match host.address {
        Some(address) => Ok(vec![Address::Tcp((address, host.port).into())]),
        None if host.is_socket() => Ok(vec![Address::Unix]),
        None => {
            let mut addresses: Vec<_> =
                lookup_host((host.name.as_str(), host.port)).await?.map(Address::Tcp).collect();
            addresses.dedup();
            if addresses.is_empty() {
                Err(io::Error::other("the name has no address"))
            } else {
                Ok(addresses)
            }
        }
    }
}

pub(crate) async fn open(host: &Host, address: Address, tcp: &TcpSettings) -> io::Result<Wire> {
    match address {
        Address::Tcp(address) => {
            let stream = TcpStream::connect(address).await?;
            tcp.apply(&stream)
                .map_err(|error| io::Error::other(format!("cannot set keepalives: {error}")))?;
            Ok(Wire::plain(stream))
        }
        Address::Unix => {
            let path = host.to_string();
            // A leading @ names Linux's abstract namespace, which the kernel spells with a zero byte.
            let path =
                path.strip_prefix('@').map_or_else(|| path.clone(), |name| format!("\0{name}"));
            Ok(Wire::plain(UnixStream::connect(path).await?))
        }
    }
}
