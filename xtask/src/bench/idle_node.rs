//! The memory and processor time of a node that has nothing to decide.

use std::fmt;
use std::fs;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use rustix::process::Pid;

use super::memory::mebibytes;
use super::report::Figure;
use super::rig::{Rig, STORES, side_by_side};
use super::trio::{NODES, SERVICES_EACH, Trio};
use crate::process;
use crate::sql::StoreKind;

const WINDOW: Duration = Duration::from_secs(20);
const LIMIT_MIB: f64 = 30.0;
const LIMIT_PERCENT: f64 = 1.0;
/// The unit of the times in /proc, whatever the kernel's own tick.
const TICK: Duration = Duration::from_millis(10);

/// One process, from the start of the window.
struct Meter {
    id: Pid,
    since: Instant,
    spent: Duration,
}

struct Meters {
    node: Meter,
    sentinel: Meter,
    guards: Vec<Meter>,
}

#[derive(Clone, Copy, Default)]
struct Usage {
    rss: f64,
    pss: f64,
    percent: f64,
}

pub fn measure(rig: &Rig) -> Result<Vec<Figure>> {
    let figures = side_by_side(STORES, |kind| measure_on(rig, kind))?;
    Ok(figures.into_iter().flatten().collect())
}

fn measure_on(rig: &Rig, kind: StoreKind) -> Result<Vec<Figure>> {
    let (trio, store) = (Trio::start(rig, kind)?, kind.name());
    let coordinator = trio.settle()?;
    let mut others = (0..NODES).map(|it| Meters::start(&trio, it)).collect::<Result<Vec<_>>>()?;
    let coordinating = [others.remove(coordinator)];
    thread::sleep(rig.size(WINDOW, WINDOW / 10));

    let mut figures = Vec::new();
    for (role, meters) in [("coordinator", &coordinating[..]), ("plain node", &others)] {
        let node = highest(meters.iter().map(|it| &it.node))?;
        let sentinel = highest(meters.iter().map(|it| &it.sentinel))?;
        // A node always has a sentinel, so that counts against its target.
        let holds =
            node.rss + sentinel.rss < LIMIT_MIB && node.percent + sentinel.percent < LIMIT_PERCENT;
        let target = format!("together under {LIMIT_MIB} MiB of RSS and {LIMIT_PERCENT}%");
        let figure = Figure::new(format!("idle {role}, {store}"), node);
        figures.push(figure.beside(format!("its sentinel: {sentinel}")).target(target, holds));
    }
    let guard = highest(coordinating.iter().chain(&others).flat_map(|it| &it.guards))?;
    figures.push(Figure::new(format!("the guard of one service, {store}"), guard));
    ensure!(trio.settle()? == coordinator, "the coordinator changed in an idle cluster");
    Ok(figures)
}

/// Of each measure separately.
fn highest<'a>(mut meters: impl Iterator<Item = &'a Meter>) -> Result<Usage> {
    meters.try_fold(Usage::default(), |most, meter| {
        let Usage { rss, pss, percent } = meter.read()?;
        let percent = most.percent.max(percent);
        Ok(Usage { rss: most.rss.max(rss), pss: most.pss.max(pss), percent })
    })
}

impl Meters {
    fn start(trio: &Trio<'_>, node: usize) -> Result<Self> {
        let tree = trio.tree(node);
        let guards = process::service_guards(&tree);
        ensure!(guards.len() == SERVICES_EACH, "a node has {} guards with commands", guards.len());
        Ok(Self {
            node: Meter::start(tree[0].id)?,
            sentinel: Meter::start(process::sentinel(&tree).context("a node has no sentinel")?)?,
            guards: guards.into_iter().map(Meter::start).collect::<Result<_>>()?,
        })
    }
}

impl Meter {
    fn start(id: Pid) -> Result<Self> {
        Ok(Self { id, since: Instant::now(), spent: processor_time(id)? })
    }

    fn read(&self) -> Result<Usage> {
        let share = (processor_time(self.id)? - self.spent).div_duration_f64(self.since.elapsed());
        let (rss, pss) = (mebibytes(self.id, "Rss:")?, mebibytes(self.id, "Pss:")?);
        Ok(Usage { rss, pss, percent: 100.0 * share })
    }
}

/// User and system time of all threads, those that have ended too.
fn processor_time(id: Pid) -> Result<Duration> {
    let stat = fs::read_to_string(format!("/proc/{}/stat", id.as_raw_nonzero()))?;
    let fields = stat.rsplit_once(')').context("no name in stat")?.1.split_whitespace();
    Ok(TICK * fields.skip(11).take(2).map(str::parse::<u32>).sum::<Result<u32, _>>()?)
}

impl fmt::Display for Usage {
    fn fmt(&self, to: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { rss, pss, percent } = self;
        write!(to, "RSS {rss:.1} MiB, PSS {pss:.1} MiB, {percent:.2}% of a core")
    }
}
