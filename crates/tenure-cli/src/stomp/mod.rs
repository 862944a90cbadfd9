//! A node's STOMP listener.

mod config;

use std::io;
use std::net::SocketAddr;
use std::str::FromStr;

use tenure::queue::server::{Listener, Queues, QueuesHandle};

pub use self::config::StompConfig;
use crate::config::ConfigFile;
use crate::failure::Result;
use crate::listening::{Place, parse_address};
use crate::log;

pub const DEFAULT_PORT: u16 = 61613;

/// Where a node serves queues.
#[derive(Clone, Copy, Debug)]
pub enum Choice {
    At(SocketAddr),
    Off,
}

/// What a reload needs of the listener.
pub struct Running {
    address: SocketAddr,
    handle: QueuesHandle,
}

impl FromStr for Choice {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, &'static str> {
        let flaw = |_| "write an IP address and a port, such as 127.0.0.1:61613, or off";
        if text == "off" { Ok(Self::Off) } else { parse_address(text).map(Self::At).map_err(flaw) }
    }
}

/// Listens at `option`, or else where `file` says, or else on loopback.
pub fn listen(option: Option<Choice>, file: &ConfigFile) -> Result<Option<(Queues, Running)>> {
    let groups = file.groups()?;
    let place = match option.or(file.stomp.address(file)?) {
        Some(Choice::Off) => return Ok(None),
        Some(Choice::At(address)) => Place::new(Some(address), DEFAULT_PORT),
        None => Place::new(None, DEFAULT_PORT),
    };
    let admission = file.stomp.admission(file, place.address)?;
    let listener = Listener::new(place.bind()?, admission)?.on_trouble(|it| log::warn(it));
    let listener = file.stomp.adjust(file, listener)?;
    let address = listener.address();
    let queues = listener.into_component(groups);
    let handle = queues.handle();
    Ok(Some((queues, Running { address, handle })))
}

impl Running {
    pub fn announce(&self) {
        announce(self.address);
    }

    /// Reads the users and the certificates again. They take effect when the result is called, so
    /// that a reload can fail as a whole.
    pub fn reread(&self, file: &ConfigFile) -> Result<impl FnOnce() -> io::Result<()> + use<'_>> {
        let admission = file.stomp.admission(file, self.address)?;
        Ok(|| self.handle.set_admission(admission))
    }
}

pub fn announce(address: SocketAddr) {
    log::info(format!("listening for STOMP at {address}"));
}
