//! Ports and addresses that parallel tests do not take from each other.

use std::net::{Ipv4Addr, TcpListener, UdpSocket};
use std::ops::Range;

use anyhow::{Context, Result};

/// Below the ports that kernels hand to outgoing connections, which could take a stopped server's.
const PORTS: Range<u16> = 10_000..16_000;

/// A loopback address that no other test has.
///
/// A client goes on dialling a server that has gone. On a shared address it would reach whichever
/// test is given that port next.
pub fn own_host() -> Ipv4Addr {
    let [b, c, d] = [(); 3].map(|()| fastrand::u8(1..255));
    Ipv4Addr::new(127, b, c, d)
}

/// A TCP port that stays reserved while its server is down.
///
/// The reservation is the UDP port of the same number: every process sees it, and it ends with its owner.
pub(crate) struct Port {
    pub number: u16,
    _reservation: UdpSocket,
}

impl Port {
    pub fn reserve() -> Result<Self> {
        let try_one = |_| {
            let number = fastrand::u16(PORTS);
            let reservation = UdpSocket::bind((Ipv4Addr::LOCALHOST, number)).ok()?;
            TcpListener::bind((Ipv4Addr::LOCALHOST, number)).ok()?;
            Some(Self { number, _reservation: reservation })
        };
        (0..1000).find_map(try_one).context("no free port on loopback")
    }

    /// Starts a server on a free port, and again on another if some other program got there first.
    pub fn launch<T>(mut start: impl FnMut(u16) -> Result<T>) -> Result<(Self, T)> {
        let mut tries_left = 5;
        loop {
            let port = Self::reserve()?;
            match start(port.number) {
                Err(error) if tries_left > 0 && format!("{error:#}").contains("already in use") => {
                    tries_left -= 1
                }
                outcome => return Ok((port, outcome?)),
            }
        }
    }
}
