//! A host's network namespace, wired to the sandbox's by a veth pair.
//!
//! The host's own loopback stays down, and its one route takes 127.0.0.1 over the wire. So it reaches
//! the lab's servers by their usual URLs, and nothing else at all.

use std::ffi::OsStr;
use std::fs;
use std::net::{Ipv4Addr, SocketAddr};
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result};

use crate::process::{Family, run, wait_until};
use crate::sandbox::Inside;

/// A loopback address that every host can listen on.
pub const LISTENING_ADDRESS: &str = "127.0.0.2";

/// What the firewall does to a host's packets.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Filter {
    DropBothWays,
    DropToStore,
    DropFromStore,
    Reset,
}

pub struct Network {
    /// A loopback address of the host, which the sandbox reaches over the wire.
    pub address: Ipv4Addr,
    /// Keeps the namespace alive.
    anchor: Family,
    /// The sandbox's end of the wire, and the firewall table for it.
    link: String,
}

impl Network {
    /// Changes links and routes, so it asks for proof that they are not the machine's.
    pub fn build(number: u8, _: &Inside) -> Result<Self> {
        let anchor = Family::spawn(Command::new("unshare").args(["--net", "sleep", "infinity"]))?;
        let (id, own) = (anchor.0.id(), fs::read_link("/proc/self/ns/net")?);
        wait_until("a host has its namespace", Duration::from_secs(10), || {
            Ok(fs::read_link(format!("/proc/{id}/ns/net"))? != own)
        })?;
        // From the block that is set aside for documentation.
        let [near, far] = [1, 2].map(|end| format!("192.0.2.{}", number * 4 + end));
        let address = Ipv4Addr::new(127, 0, 1, number + 1);
        let network = Self { address, anchor, link: format!("host{number}") };
        let link = &network.link;
        let near_end = format!(
            "ip link add {link} type veth peer name wire netns {id}
             ip address add {near}/30 dev {link}
             echo 1 > /proc/sys/net/ipv4/conf/{link}/route_localnet
             ip link set {link} up
             ip route add {address} dev {link} src {near} table local"
        );
        let far_end = format!(
            "ip address add {far}/30 dev wire
             echo 1 > /proc/sys/net/ipv4/conf/wire/route_localnet
             ip link set wire up
             ip address add {LISTENING_ADDRESS}/32 dev wire
             ip address add {address}/32 dev wire
             ip route add 127.0.0.1 via {near} src {far}"
        );
        run(Command::new("sh").args(["-ec", &near_end])).context("cannot make a veth pair")?;
        run(network.command("sh").args(["-ec", &far_end])).context("cannot wire a host")?;
        Ok(network)
    }

    /// A command that runs on this network.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new("nsenter");
        command.arg(format!("--net=/proc/{}/ns/net", self.anchor.0.id())).arg(program);
        command
    }

    /// Sends the host's connections for one port to another. Unlike a changed URL, this also
    /// catches clients that learn an address from the server or from a file.
    pub fn divert(&self, from: u16, to: SocketAddr) -> Result<()> {
        let link = &self.link;
        let rule = format!("iifname {link} tcp dport {from} dnat to {to};");
        let chain = format!("chain divert {{ type nat hook prerouting priority -100; {rule} }};");
        run(Command::new("nft").arg(format!("table ip {link}-relay {{ {chain} }}"))).map(drop)
    }

    /// Filters in the sandbox's namespace, so that the host's own kernel reports no error.
    pub fn filter(&self, filter: Filter) -> Result<()> {
        let link = &self.link;
        let drop_in = format!("iifname {link} counter drop;");
        let drop_out = format!("oifname {link} counter drop;");
        let reset = format!("iifname {link} ip protocol tcp counter reject with tcp reset;");
        let (input, output) = match filter {
            Filter::DropBothWays => (drop_in, drop_out),
            Filter::DropToStore => (drop_in, String::new()),
            Filter::DropFromStore => (String::new(), drop_out),
            Filter::Reset => (reset, String::new()),
        };
        let chain =
            |hook, rule| format!("chain {hook} {{ type filter hook {hook} priority 0; {rule} }};");
        let table =
            format!("table ip {link} {{ {} {} }}", chain("input", input), chain("output", output));
        run(Command::new("nft").arg(table)).map(drop)
    }

    /// Removes the filter. True if it caught a packet.
    pub fn clear(&self) -> Result<bool> {
        let nft = |verb| run(Command::new("nft").args([verb, "table", "ip", &self.link]));
        let rules = nft("list")?;
        nft("delete")?;
        Ok(rules.split("counter packets ").skip(1).any(|count| !count.starts_with('0')))
    }
}
