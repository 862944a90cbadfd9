//! Whether ten times the work takes more than ten times the time, or the memory.

use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use clap::{Args, ValueEnum};
use futures_util::future::try_join_all;
use futures_util::{StreamExt, TryStreamExt, stream};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use serde::{Deserialize, Serialize};
use tenure::{Cluster, LeaseConfig, Member, Store};

use super::queues;
use super::report::{Figure, time};
use super::rig::{self, Rig};
use crate::process::{run, status_mebibytes};

/// Ten, and a fifth for noise.
const LIMIT: f64 = 12.0;
/// Resident memory says little of less than this.
const LEAST_MEBIBYTES: f64 = 0.25;
const AT_ONCE: usize = 8;

#[derive(Clone, Copy, Deserialize, Serialize)]
pub struct Cost {
    pub time: Duration,
    /// By how much the peak of resident memory rose.
    pub mebibytes: f64,
}

/// The library's work, in a process of its own so that its memory can be told. It prints the [`Cost`].
#[derive(Debug, Args)]
pub struct Grow {
    what: Dimension,
    count: usize,
    url: String,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Dimension {
    Leases,
    Members,
    Standbys,
}

pub fn measure(rig: &Rig) -> Result<Vec<Figure>> {
    let maximum = getrlimit(Resource::Nofile).maximum;
    setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum })?;
    let (postgres, mut figures) = (rig::ordinary_postgres()?, Vec::new());
    for (what, usual) in [("leases", 10_000), ("members", 100), ("standbys", 20)] {
        figures.extend(compare(rig, what, usual, |_, count| {
            let mut grow = Command::new(std::env::current_exe()?);
            grow.args(["grow", what, &count.to_string(), &postgres.fresh_database()?]);
            Ok(serde_json::from_str(&run(&mut grow)?)?)
        }));
    }
    figures.extend(compare(rig, "queues", 100, queues::growth::queues));
    figures.extend(compare(rig, "waiting messages", 100_000, queues::growth::backlog));
    figures.extend(compare(rig, "connections", 100, queues::growth::connections));
    Ok(figures)
}

/// Work that breaks down at some size has outgrown its target, and the rest is still measured.
fn compare(
    rig: &Rig,
    what: &str,
    usual: usize,
    cost: impl Fn(&Rig, usize) -> Result<Cost>,
) -> Vec<Figure> {
    try_compare(rig, what, usual, cost).map(Vec::from).unwrap_or_else(|error| {
        eprintln!("{error:#}");
        let figure = Figure::new(format!("time for {error}"), "**failed**");
        vec![figure.target(format!("within {LIMIT} times"), false)]
    })
}

fn try_compare(
    rig: &Rig,
    what: &str,
    usual: usize,
    cost: impl Fn(&Rig, usize) -> Result<Cost>,
) -> Result<[Figure; 2]> {
    let usual = rig.size(usual, (usual / 100).max(2));
    let cost = |count| cost(rig, count).with_context(|| format!("{count} {what}"));
    // The short run is the noisy one.
    let mut rounds = (0..rig.rounds()).map(|_| cost(usual)).collect::<Result<Vec<_>>>()?;
    rounds.sort_by_key(|it| it.time);
    let (few, many) = (rounds[rounds.len() / 2], cost(10 * usual)?);
    let figure = |measure: &str, ratio: f64, [many, few]: [String; 2]| {
        let figure = Figure::new(format!("{measure} for {} {what}", 10 * usual), many)
            .beside(format!("for {usual}: {few}"))
            .target(format!("within {LIMIT} times"), ratio <= LIMIT);
        Figure { ratio: Some(ratio), ..figure }
    };
    let memory = [many, few].map(|it| it.mebibytes.max(LEAST_MEBIBYTES));
    Ok([
        figure("time", many.time.div_duration_f64(few.time), [many.time, few.time].map(time)),
        figure("added memory", memory[0] / memory[1], memory.map(|it| format!("{it:.2} MiB"))),
    ])
}

impl Grow {
    pub fn main(&self) -> Result<()> {
        let cost = crate::runtime()?.block_on(async {
            let cluster = Store::open(&self.url).await?.cluster("default")?;
            let first = cluster.join("first", LeaseConfig::default()).await?;
            first.acquire("first").await?.release().await?;

            let peak = || status_mebibytes(std::process::id(), "VmHWM");
            let (before, start) = (peak()?, Instant::now());
            match self.what {
                Dimension::Leases => leases(&first, self.count).await?,
                Dimension::Members => members(&cluster, self.count).await?,
                Dimension::Standbys => standbys(&first, self.count).await?,
            }
            anyhow::Ok(Cost { time: start.elapsed(), mebibytes: peak()? - before })
        })?;
        println!("{}", serde_json::to_string(&cost)?);
        Ok(())
    }
}

/// One member takes them, and leaves.
async fn leases(member: &Member, count: usize) -> Result<()> {
    let acquires = stream::iter(0..count).map(|number| member.acquire(format!("lease{number}")));
    let _guards: Vec<_> = acquires.buffer_unordered(1000).try_collect().await?;
    Ok(member.leave().await?)
}

/// All join, each takes a lease of its own, and all leave.
async fn members(cluster: &Cluster, count: usize) -> Result<()> {
    let members = join(cluster, count).await?;
    let acquires = stream::iter(&members).map(|member| member.acquire(member.label()));
    let _guards: Vec<_> = acquires.buffer_unordered(AT_ONCE).try_collect().await?;
    let leaves = stream::iter(&members).map(Member::leave).buffer_unordered(AT_ONCE);
    Ok(leaves.try_collect().await?)
}

/// All get in line behind `holder`, and then each has its turn.
async fn standbys(holder: &Member, count: usize) -> Result<()> {
    let (guard, mut line) = (holder.acquire("wanted").await?, Vec::new());
    for member in join(holder.cluster(), count).await? {
        let standby = member.stand_by("wanted")?;
        standby.obstacle().await;
        line.push(standby);
    }
    guard.release().await?;
    try_join_all(line.into_iter().map(async |it| it.granted().await?.release().await)).await?;
    Ok(())
}

async fn join(cluster: &Cluster, count: usize) -> Result<Vec<Member>> {
    let join = |number| cluster.join(format!("member{number}"), LeaseConfig::default());
    Ok(stream::iter(0..count).map(join).buffer_unordered(AT_ONCE).try_collect().await?)
}
