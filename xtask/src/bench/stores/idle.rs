//! What a holder and a standby send while nothing happens. Each has a network of its own, whose
//! kernel counts for the wrapper and its guard together.

use std::thread;
use std::time::Duration;

use anyhow::{Context, Result};
use tenure::{Capability, LeaseConfig};

use super::subjects::Subject;
use crate::bench::contender::Contender;
use crate::bench::report::Figure;
use crate::bench::rig::Rig;
use crate::chaos::Network;
use crate::process::run;

/// As long as from one sweep to the next.
const HEARTBEATS: u32 = 15;
/// One writes the member's beat, and one keeps up what other clients go by: a session or a Lease.
const REQUESTS_IN_A_HEARTBEAT: u32 = 2;
/// Past each member's first sweep, which comes one lease after it joins and always reads.
const SETTLE: Duration = Duration::from_secs(12);

pub fn measure(rig: &Rig, subject: &Subject) -> Result<Vec<Figure>> {
    let Subject { kind, url, requests, .. } = subject;
    let networks = [Network::build(0, rig.inside())?, Network::build(1, rig.inside())?];
    let start = |network: &Network| {
        let mut tenure = network.command(&rig.inside().binary);
        tenure.env("TENURE_STORE", url).args(["run", "idle", "--"]);
        Contender::spawn(tenure)
    };
    let mut holder = start(&networks[0])?;
    holder.started()?;
    let _standby = start(&networks[1])?;
    super::wait_for_standby(rig, url, "idle")?;
    thread::sleep(SETTLE);

    let read = || -> Result<[f64; 3]> {
        let by_server = requests.as_ref().map_or(Ok(0.0), |count| count())?;
        Ok([segments(&networks[0])?, segments(&networks[1])?, by_server])
    };
    let (before, heartbeats) = (read()?, rig.size(HEARTBEATS, 2));
    thread::sleep(LeaseConfig::default().renew_interval() * heartbeats);
    let after = read()?;
    let [holder, standby, both] = [0, 1, 2].map(|at| after[at] - before[at]);

    let what = format!("in {heartbeats} idle heartbeats on {}", kind.name());
    let on_wire = format!("holder {holder}, standby {standby}");
    let mut figures = vec![Figure::new(format!("TCP segments sent {what}"), on_wire)];
    if requests.is_some() {
        let figure = Figure::new(format!("requests of holder and standby {what}"), both);
        // A heartbeat can fall on both edges of the time.
        let holds = both <= f64::from(2 * REQUESTS_IN_A_HEARTBEAT * (heartbeats + 1));
        figures.push(match kind.has(Capability::Watches) {
            true => figure.target("only heartbeats, of two requests each", holds),
            false => figure,
        });
    }
    Ok(figures)
}

/// Those with new data, so neither bare acknowledgements nor retransmissions.
fn segments(network: &Network) -> Result<f64> {
    let statistics = run(network.command("cat").arg("/proc/net/netstat"))?;
    let mut lines = statistics.lines().filter(|line| line.starts_with("TcpExt:"));
    let (names, values) = lines.next().zip(lines.next()).context("no statistics of TCP")?;
    let found =
        names.split(' ').zip(values.split(' ')).find(|(name, _)| *name == "TCPOrigDataSent");
    Ok(found.context("no count of segments")?.1.parse()?)
}
