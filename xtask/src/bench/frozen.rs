//! From stopping wrapper, guard and command to the start of the successor's command.

use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;
use rustix::process::Signal;
use tenure::LeaseConfig;

use super::contender::Contender;
use super::report::{self, Figure, Times};
use super::rig::{Rig, STORES};
use crate::process::wait_until;
use crate::sql::{Sql, StoreKind};

/// When to freeze, as a share of the renew interval after a heartbeat. Just after one is the worst
/// case, and is repeated because the standby's polls fall differently each time.
const PHASES: [f64; 10] = [0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.25, 0.5, 0.75, 0.95];
const ALLOWANCE: Duration = Duration::from_millis(100);

struct Round {
    _holder: Contender,
    standby: Contender,
    frozen: Instant,
}

pub fn measure(rig: &Rig) -> Result<Vec<Figure>> {
    STORES.into_iter().map(|kind| measure_on(rig, kind)).collect()
}

fn measure_on(rig: &Rig, kind: StoreKind) -> Result<Figure> {
    // A round only waits once it is frozen, so the next starts meanwhile, in a store of its own.
    let urls: Vec<_> = PHASES.iter().map(|_| rig.fresh_store(kind)).collect::<Result<_>>()?;
    let rounds: Result<Vec<_>> =
        urls.iter().zip(PHASES).map(|(url, phase)| freeze(rig, url, phase)).collect();
    let mut times = Times::default();
    for round in &mut rounds? {
        times.add(round.standby.started_after(round.frozen)?);
    }
    let config = LeaseConfig::default();
    let limit = config.duration() + config.grace() + ALLOWANCE;
    let figure = Figure::new(format!("takeover from a frozen holder, {}", kind.name()), &times);
    Ok(figure.target(format!("worst within {}", report::time(limit)), times.worst() <= limit))
}

fn freeze(rig: &Rig, url: &str, phase: f64) -> Result<Round> {
    let config = LeaseConfig::default();
    let mut holder = Contender::spawn(rig.tenure_run(url, "x"))?;
    holder.started()?;
    thread::sleep(config.poll_interval().mul_f64(fastrand::f64()));
    let standby = Contender::spawn(rig.tenure_run(url, "x"))?;
    thread::sleep(config.renew_interval() / 4);

    let (sql, tree) = (Sql::connect(url)?, holder.tree());
    await_heartbeat(&sql)?;
    thread::sleep(config.renew_interval().mul_f64(phase));
    let frozen = Instant::now();
    tree.iter().for_each(|process| _ = process.signal(Signal::STOP));
    Ok(Round { _holder: holder, standby, frozen })
}

/// Returns as soon as the store shows the next heartbeat of the one member that holds leases.
pub fn await_heartbeat(sql: &Sql) -> Result<()> {
    let prefix = if sql.kind() == StoreKind::Postgres { "tenure." } else { "tenure_" };
    let query = format!(
        "SELECT beat FROM {prefix}members WHERE id = (SELECT member FROM {prefix}leases LIMIT 1)"
    );
    let before = sql.integer(&query)?;
    wait_until("a heartbeat", LeaseConfig::DEFAULT_DURATION, || Ok(sql.integer(&query)? != before))
}
