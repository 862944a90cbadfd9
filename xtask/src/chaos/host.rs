//! One host: a wall clock and, if the store is a server, a path to it that can fail.

use std::os::unix::process::CommandExt;
use std::process::Command;
use std::time::SystemTime;

use anyhow::{Context, Result};
use tenure_lab::Relay;

use super::clock::WallClock;
use super::network::Network;
use super::store::Store;
use crate::process::run;
use crate::sandbox::Inside;

pub struct Host {
    pub name: String,
    pub clock: WallClock,
    uplink: Option<Uplink>,
    script: String,
    store_url: String,
    counters_url: String,
}

/// The path to the store: over a wire, then through a relay.
pub struct Uplink {
    pub network: Network,
    pub relay: Relay,
}

impl Uplink {
    fn build(number: u8, port: u16, inside: &Inside) -> Result<Self> {
        let (network, relay) = (Network::build(number, inside)?, Relay::to(("127.0.0.1", port))?);
        network.divert(port, relay.address())?;
        Ok(Self { network, relay })
    }
}

/// Also the label of its members.
pub fn name(number: usize) -> String {
    format!("host{number}")
}

impl Host {
    pub fn build(number: u8, store: &Store, inside: &Inside) -> Result<Self> {
        let name = name(number.into());
        let uplink = store.port().map(|port| Uplink::build(number, port, inside)).transpose()?;
        let (store_url, counters_url) = (store.url().into(), store.counters_url().into());
        let clock = WallClock::new(&inside.folder.join(format!("{name}.clock")))?;
        let script = clock.script_for_one_process(&inside.binary)?;
        let host = Self { name, clock, uplink, script, store_url, counters_url };
        run(host.tenure().arg("leases")).context("a host cannot reach the store")?;
        host.clock.prove(|| host.logged_time(inside))?;
        Ok(host)
    }

    /// `tenure` on this host. Its commands find their counters' URL in `LAB_STORE`.
    pub fn tenure(&self) -> Command {
        let mut command = match &self.uplink {
            Some(uplink) => uplink.network.command("sh"),
            None => Command::new("sh"),
        };
        command.args(["-c", &self.script, "tenure"]).process_group(0).env("TENURE_ID", &self.name);
        command.env("TENURE_STORE", &self.store_url).env("LAB_STORE", &self.counters_url);
        command
    }

    pub fn uplink(&self) -> Result<&Uplink> {
        self.uplink.as_ref().context("there is no network between a host and this store")
    }

    /// The time on a member's first log line.
    fn logged_time(&self, inside: &Inside) -> Result<SystemTime> {
        let scratch = format!("sqlite:{}", inside.folder.join("scratch.db").display());
        let output =
            self.tenure().args(["--store", &scratch, "run", "x", "--", "true"]).output()?;
        let log = String::from_utf8_lossy(&output.stderr);
        log.split_whitespace()
            .find_map(|word| humantime::parse_rfc3339(word).ok())
            .with_context(|| format!("no time in this log: {log}"))
    }
}
