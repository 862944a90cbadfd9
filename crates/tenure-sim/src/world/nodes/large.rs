//! A large cluster without faults: it starts, idles, and loses a node and then its coordinator.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use tenure_core::LeaseConfig;
use tenure_core::node::{Restarts, Rules};

use super::Cluster;
use super::files::{Host, Services};
use super::service::RunState;
use crate::Violation;
use crate::clock::Time;
use crate::oracle::{Verdict, ensure};
use crate::plan::{Plan, Seat, name};
use crate::scale::{Figures, GROUP, Load, Meter, Recovery, Size};
use crate::world::{Step, World};

/// At most this many nodes take views, and count for the rest, to spare the simulator's memory.
const VIEWERS: usize = 50;
/// A cluster has come to rest once nothing was committed for this long.
const REST: Duration = Duration::from_secs(3);

/// Simulates a cluster of `size`, with the default timings.
pub fn measure(size: Size) -> Result<Figures, Violation> {
    let cluster = Cluster { hosts: hosts(size), ..Cluster::default() };
    let mut world = World::with(Rng::with_seed(0), plan(size), cluster, None);
    let view_interval = LeaseConfig::default().renew_interval();
    for seat in 0..size.nodes {
        world.within(view_interval / 4, Step::Start(seat));
    }
    world.cluster.meter.is_on = true;
    world.come_to_rest(size)?;
    let first_round = world.cluster.meter.longest_round;
    let view_interval = world.view_interval(0, size.nodes);
    world.run_until(world.now + view_interval)?;
    // Whole numbers of views, and at least one of every slower periodic call.
    let window =
        view_interval * Duration::from_secs(30).div_duration_f64(view_interval).ceil() as u32;
    world.cluster.meter = Meter { is_on: true, ..Meter::default() };
    world.run_until(world.now + window)?;
    let Meter { work: idle, views: idle_views, .. } = world.cluster.meter;
    let coordinator = world.coordinator().expect("the services were placed");
    let plain = world.running().filter(|&it| it != coordinator);
    let plain =
        plain.max_by_key(|&it| world.cluster.nodes[it].runs.len()).expect("there are several");
    let node = world.recover_from(plain, size, view_interval)?;
    let coordinator = world.recover_from(coordinator, size, view_interval)?;
    Ok(Figures { size, window, idle, idle_views, first_round, node, coordinator })
}

fn plan(size: Size) -> Plan {
    Plan {
        scale: LeaseConfig::DEFAULT_DURATION,
        names: Vec::new(),
        seats: vec![Seat { config: LeaseConfig::default(), wrapper: false }; size.nodes],
        storm: Duration::ZERO,
        calm: true,
        hints: true,
        strikes: Vec::new(),
        strike_count: 0,
        lost_percent: 0,
        delayed_percent: 0,
    }
}

fn hosts(size: Size) -> Vec<Host> {
    let groups = (size.nodes / GROUP).max(1);
    let mut files = vec![Services::new(); groups];
    for nth in 0..size.services {
        let service = name(&format!("service-{nth:05}"));
        files[nth % groups].insert(service, (Rules::default(), Restarts::default(), 0));
    }
    let files: Vec<_> = files.into_iter().map(Arc::new).collect();
    let stride = size.nodes.div_ceil(VIEWERS);
    let host = |seat: usize| Host {
        label: name(&format!("node-{seat:04}")),
        labels: BTreeMap::new(),
        services: files[seat % groups].clone(),
        view_weight: if seat.is_multiple_of(stride) {
            stride.min(size.nodes - seat) as u64
        } else {
            0
        },
    };
    (0..size.nodes).map(host).collect()
}

impl World {
    fn run_until(&mut self, until: Time) -> Verdict {
        while let Some((at, step)) = self.agenda.pop_by(until) {
            self.now = at;
            self.take(step)?;
        }
        self.now = until;
        Ok(())
    }

    fn run_until_all_run(&mut self, size: Size, stride: Duration) -> Verdict {
        let limit = self.now + self.plan.scale * 3;
        loop {
            let runs = self.running().flat_map(|index| self.cluster.nodes[index].runs.values());
            let running = runs.filter(|run| matches!(run.state, RunState::Running(_))).count();
            if running == size.services {
                return Ok(());
            }
            ensure!(self.now < limit, Recovery, "only {running} services run");
            self.run_until(self.now + stride)?;
        }
    }

    fn come_to_rest(&mut self, size: Size) -> Verdict {
        self.run_until_all_run(size, Duration::from_millis(100))?;
        let limit = self.now + self.plan.scale * 3;
        while self.now < self.cluster.last_commit_at + REST {
            ensure!(self.now < limit, Quiet, "the commits never end");
            self.run_until(self.cluster.last_commit_at + REST)?;
        }
        Ok(())
    }

    /// Kills a node, with proof.
    fn recover_from(
        &mut self,
        index: usize,
        size: Size,
        view_interval: Duration,
    ) -> Result<Recovery, Violation> {
        let (since, moved) = (self.now, self.cluster.nodes[index].runs.len());
        self.cluster.meter = Meter { is_on: true, ..Meter::default() };
        self.crash(index, true)?;
        self.run_until_all_run(size, Duration::from_micros(100))?;
        let took = self.now - since;
        // The reports of the new runs, and the round that reads them, belong to it too.
        self.run_until(self.now + Duration::from_millis(2))?;
        let work: Load = self.cluster.meter.work;
        self.cluster.meter.views = Load::default();
        self.run_until(self.now + view_interval)?;
        let Meter { views, longest_round, .. } = self.cluster.meter;
        self.come_to_rest(size)?;
        Ok(Recovery { moved, took, work, views, longest_round })
    }
}
