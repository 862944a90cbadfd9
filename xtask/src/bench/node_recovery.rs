//! From kill -9 of a node to the start of its services' commands elsewhere.

use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use rustix::process::Signal;
use tenure::LeaseConfig;

use super::report::{self, Figure, Times};
use super::rig::{Rig, STORES};
use super::trio::{NODES, Trio};

const ROUNDS: usize = 7;
const LIMIT: Duration = Duration::from_millis(250);

pub fn measure(rig: &Rig) -> Result<Vec<Figure>> {
    let mut figures = Vec::new();
    for kind in STORES {
        let mut trio = Trio::start(rig, kind)?;
        let [mut plain, mut coordinating] = <[Times; 2]>::default();
        for _ in 0..rig.size(ROUNDS, 1) {
            let another = |coordinator| (coordinator + fastrand::usize(1..NODES)) % NODES;
            plain.add(round(&mut trio, another)?);
            coordinating.add(round(&mut trio, |coordinator| coordinator)?);
        }
        for (whom, times) in [("a plain node", plain), ("the coordinator", coordinating)] {
            let what = format!("services elsewhere after kill -9 of {whom}, {}", kind.name());
            let target = format!("worst within {}", report::time(LIMIT));
            figures.push(Figure::new(what, &times).target(target, times.worst() <= LIMIT));
        }
    }
    Ok(figures)
}

/// `choose` is given the coordinator, and returns the node to kill.
fn round(trio: &mut Trio<'_>, choose: impl Fn(usize) -> usize) -> Result<Duration> {
    let victim = choose(trio.settle()?);
    // The kill falls anywhere between two polls.
    thread::sleep(LeaseConfig::default().poll_interval().mul_f64(fastrand::f64()));
    let node = trio.tree(victim).into_iter().next().context("a node has ended")?;

    let killed = Instant::now();
    ensure!(node.signal(Signal::KILL), "a node has ended");
    let time = trio.recovered_after(victim, killed)?;

    trio.restart(victim)?;
    Ok(time)
}
