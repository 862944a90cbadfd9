//! Holders that fall silent, and holders that only seem to.

use std::process::{Command, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use rustix::process::Signal;
use tenure::{LeaseConfig, format_duration};

use super::contender::Contender;
use super::report::{self, Figure, Times};
use super::rig::{Rig, STORES, side_by_side};
use super::takeover::SETTLE;
use crate::process::{Family, run, wait_until};
use crate::sql::{Sql, StoreKind};

/// When to freeze, as a share of the renew interval after a heartbeat. Just after one is the worst
/// case, and is repeated because the standby's polls fall differently each time.
const PHASES: [f64; 10] = [0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.25, 0.5, 0.75, 0.95];
const ALLOWANCE: Duration = Duration::from_millis(100);
const SHORT: Duration = Duration::from_secs(1);
/// Rounds mostly wait, so they overlap, each in a store of its own.
const APART: Duration = Duration::from_millis(230);
/// Holders under load, each with a standby.
const PAIRS: usize = 5;

pub fn measure(rig: &Rig) -> Result<Vec<Figure>> {
    let mut figures = Vec::new();
    for duration in [LeaseConfig::DEFAULT_DURATION, SHORT] {
        for kind in STORES {
            figures.push(measure_on(rig, kind, LeaseConfig::from_duration(duration)?)?);
        }
    }
    Ok(figures)
}

fn measure_on(rig: &Rig, kind: StoreKind, config: LeaseConfig) -> Result<Figure> {
    let phases = &PHASES[..rig.size(PHASES.len(), 1)];
    let urls: Vec<_> = phases.iter().map(|_| rig.fresh_store(kind)).collect::<Result<_>>()?;
    let times = Times::from_iter(side_by_side(0..phases.len(), |number| {
        thread::sleep(APART.mul_f64(number as f64));
        round(rig, &urls[number], config, phases[number])
    })?);
    let (lease, limit) = (config.duration(), config.duration() + config.grace() + ALLOWANCE);
    let what =
        format!("takeover from a frozen holder, {} lease, {}", format_duration(lease), kind.name());
    let target = format!("worst under {}", report::time(limit));
    Ok(Figure::new(what, &times).target(target, times.worst() < limit))
}

/// From stopping wrapper, guard and command to the start of the successor's command.
fn round(rig: &Rig, url: &str, config: LeaseConfig, phase: f64) -> Result<Duration> {
    let mut holder = contend(rig, url, "x", config.duration())?;
    holder.started()?;
    thread::sleep(config.poll_interval().mul_f64(fastrand::f64()));
    let mut standby = contend(rig, url, "x", config.duration())?;
    thread::sleep(SETTLE.max(config.renew_interval() / 4));

    let (sql, tree) = (Sql::connect(url)?, holder.tree());
    await_heartbeat(&sql)?;
    thread::sleep(config.renew_interval().mul_f64(phase));
    let frozen = Instant::now();
    tree.iter().for_each(|process| _ = process.signal(Signal::STOP));
    standby.started_after(frozen)
}

/// Counts the grants that end while two spinning processes for each core compete with the holders.
pub fn false_takeovers(rig: &Rig) -> Result<Vec<Figure>> {
    let (url, time) = (rig.fresh_store(StoreKind::Postgres)?, rig.size(600, 3));
    let mut contenders = Vec::new();
    for name in (0..PAIRS).map(|number| format!("lease{number}")) {
        let mut holder = contend(rig, &url, &name, SHORT)?;
        holder.started()?;
        contenders.extend([holder, contend(rig, &url, &name, SHORT)?]);
    }
    thread::sleep(SHORT);
    let before = tokens(rig, &url)?;
    ensure!(before.iter().flatten().count() == PAIRS, "not every lease is held");
    let spinners = 2 * thread::available_parallelism()?.get();
    let spin = |_| Family::spawn(Command::new("sha256sum").arg("/dev/zero").stdin(Stdio::null()));
    let _busy = (0..spinners).map(spin).collect::<Result<Vec<_>>>()?;
    thread::sleep(Duration::from_secs(time));

    let after = tokens(rig, &url)?;
    let lost = before.iter().filter(|token| !after.contains(token)).count();
    if lost > 0 {
        for contender in &mut contenders {
            eprintln!("{}", contender.end()?);
        }
    }
    let what = format!("false takeovers in {time} s, 1s lease, {spinners} processes spinning");
    Ok(vec![Figure::new(what, format!("{lost} of {PAIRS} holders")).target("none", lost == 0)])
}

fn tokens(rig: &Rig, url: &str) -> Result<Vec<Option<i64>>> {
    let leases: Vec<serde_json::Value> =
        serde_json::from_str(&run(rig.tenure(url).args(["leases", "--json"]))?)?;
    Ok(leases.iter().map(|lease| lease["token"].as_i64()).collect())
}

fn contend(rig: &Rig, url: &str, name: &str, lease: Duration) -> Result<Contender> {
    let mut tenure = rig.tenure(url);
    tenure.args(["run", name, "--ttl", &format!("{}ms", lease.as_millis()), "--"]);
    Contender::spawn(tenure)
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
