//! Taking and releasing locks as fast as possible: each task its own, or all the same one.

mod line;
mod peers;

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use futures_util::future::try_join_all;
use tenure::{LeaseConfig, Store};

pub use self::line::{Line, LockLoop};
use self::peers::Peer;
use super::distance::Distance;
use super::report::{Figure, Rates};
use super::rig::{self, Rig};

const TASKS: usize = 64;
const PROCESSES: usize = 8;
const WAITING: usize = 100;
/// Two rates this close are the same, as far as three short rounds can tell.
const SAME: f64 = 0.9;

pub fn measure_cycles(rig: &Rig, distance: Distance) -> Result<Vec<Figure>> {
    let (postgres, mut figures) = (rig::ordinary_postgres()?, distance.proof()?);
    let store = postgres.fresh_database()?;
    let url = distance.reach(&store)?;
    let peers = [
        Peer::etcd(distance)?,
        Peer::zookeeper(rig, distance)?,
        Peer::row_per_lock(rig, &postgres, distance)?,
    ];
    cycles(&url, TASKS, rig.round() / 2)?;
    for (clients, who) in [(1, "1 client"), (TASKS, "64 tasks with their own names")] {
        let (mut ours, mut per_commit) = (Rates::default(), 0.0);
        for _ in 0..rig.rounds() {
            let (rate, commits) =
                rig::commits_during(&store, || cycles(&url, clients, rig.round()))?;
            per_commit = rate * rig.round().as_secs_f64() / commits;
            ours.add(rate);
        }
        let theirs = peers.iter().map(|peer| peer.rates(rig, clients, clients));
        let theirs = theirs.collect::<Result<Vec<_>>>()?;
        let what = format!("lock cycles, {who}{}", distance.suffix());
        let best = theirs.iter().map(Rates::median).fold(0.0, f64::max);
        for (peer, rates) in peers.iter().zip(&theirs) {
            let figure = Figure::rates(&what, &ours, peer.name, rates);
            figures.push(match clients {
                1 if peer.name == peers::ETCD => figure.at_least(1.5),
                TASKS if rates.median() == best => figure.at_least(4.0),
                _ => figure,
            });
        }
        let what = format!("cycles for each commit, {who}{}", distance.suffix());
        figures.push(Figure::new(what, format!("{per_commit:.1}")));
    }
    Ok(figures)
}

pub fn measure_hand_offs(rig: &Rig, distance: Distance) -> Result<Vec<Figure>> {
    let postgres = rig::ordinary_postgres()?;
    let url = distance.reach(&postgres.fresh_database()?)?;
    let peer = Peer::zookeeper(rig, distance)?;
    let (mut line, mut figures, mut all) = (Line::new(&url), Vec::new(), Vec::new());
    let (mut grants, mut overtaken) = (0, 0);
    for processes in [PROCESSES, 1 + rig.size(WAITING, 15)] {
        line.grow_to(processes)?;
        // The peer warms up too. Each new connection first has its statements to plan.
        line.round(rig.round())?;
        let mut ours = Rates::default();
        for _ in 0..rig.rounds() {
            let round = line.round(rig.round())?;
            (grants, overtaken) = (grants + round.grants, overtaken + round.overtaken);
            ours.add(round.rate);
        }
        let theirs = peer.rates(rig, processes, 1)?;
        let what =
            format!("hand-offs of one name among {processes} processes{}", distance.suffix());
        let figure = Figure::rates(&what, &ours, peer.name, &theirs);
        figures.push(if processes == PROCESSES { figure.at_least(1.0) } else { figure });
        if let Some(few) = all.first() {
            figures.push(Figure::rates(what, &ours, "among 8", few).keeps(SAME));
        }
        all.push(ours);
    }
    let what = format!("waiters overtaken by a later one{}", distance.suffix());
    let figure = Figure::new(what, format!("{overtaken} of {grants}"));
    figures.push(figure.target("never", overtaken == 0));
    Ok(figures)
}

/// Cycles a second of one member's `tasks`, each of which takes and releases a name of its own.
pub fn cycles(url: &str, tasks: usize, time: Duration) -> Result<f64> {
    crate::runtime()?.block_on(async {
        let cluster = Store::open(url).await?.cluster("default")?;
        let member = cluster.join("bench", LeaseConfig::default()).await?;
        let start = Instant::now();
        let task = |number| {
            let (member, name) = (member.clone(), format!("lock{number}"));
            tokio::spawn(async move {
                let mut count = 0_u32;
                while start.elapsed() < time {
                    let guard = member.acquire(&name).await?;
                    ensure!(guard.is_valid(), "a new grant is not valid");
                    guard.release().await?;
                    count += 1;
                }
                Ok(count)
            })
        };
        let counts = try_join_all((0..tasks).map(task)).await?;
        let rate =
            f64::from(counts.into_iter().sum::<Result<u32>>()?) / start.elapsed().as_secs_f64();
        member.leave().await?;
        Ok(rate)
    })
}
