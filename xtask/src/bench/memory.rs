//! Resident memory of a wrapper and its guard while they lead.

use std::fs;
use std::thread;

use anyhow::{Context, Result, ensure};
use rustix::process::Pid;
use tenure::LeaseConfig;

use super::contender::Contender;
use super::report::Figure;
use super::rig::{Rig, STORES};
use crate::sql::StoreKind;

const LIMIT_MIB: f64 = 15.0;

pub fn measure(rig: &Rig) -> Result<Vec<Figure>> {
    STORES.into_iter().map(|kind| measure_on(rig, kind)).collect()
}

fn measure_on(rig: &Rig, kind: StoreKind) -> Result<Figure> {
    let mut holder = Contender::spawn(rig.tenure_run(&rig.fresh_store(kind)?, "x"))?;
    holder.started()?;
    // By then both have connected, and the wrapper has renewed.
    thread::sleep(LeaseConfig::default().renew_interval().mul_f64(2.5));
    let mut pair = holder.tree();
    pair.retain(|process| process.depth <= 1);
    ensure!(pair.len() == 2, "expected a wrapper and a guard, and found {} processes", pair.len());
    let total =
        |field| pair.iter().map(|process| mebibytes(process.id, field)).sum::<Result<f64>>();
    let (rss, pss) = (total("Rss:")?, total("Pss:")?);
    let what = format!("memory of wrapper and guard, {}", kind.name());
    let figure = Figure::new(what, format!("RSS {rss:.1} MiB, PSS {pss:.1} MiB"));
    // RSS counts the pages that the two share twice, so it is the stricter.
    Ok(figure.target(format!("RSS under {LIMIT_MIB} MiB"), rss < LIMIT_MIB))
}

pub fn mebibytes(id: Pid, field: &str) -> Result<f64> {
    let sums = fs::read_to_string(format!("/proc/{}/smaps_rollup", id.as_raw_nonzero()))?;
    let line = sums.lines().find_map(|line| line.strip_prefix(field)?.strip_suffix("kB"));
    Ok(line.with_context(|| format!("no {field} in smaps_rollup"))?.trim().parse::<f64>()? / 1024.0)
}
