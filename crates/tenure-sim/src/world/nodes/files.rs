//! What the nodes' own files say, and how that changes.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use tenure_core::Name;
use tenure_core::node::{Policy, Restarts, Rules, keys};

use super::{Cluster, ClusterStep, NodeStep};
use crate::oracle::Verdict;
use crate::plan::{Dice, Plan, name};
use crate::world::member::MemberStep;
use crate::world::{Step, World};

/// Each service's rules, restarts and revision.
pub type Services = BTreeMap<Name, (Rules, Restarts, u64)>;

/// A seat's file.
#[derive(Clone, Debug)]
pub struct Host {
    pub label: Name,
    pub labels: BTreeMap<Name, Name>,
    pub services: Arc<Services>,
    /// For how many nodes its views of the cluster count; none are taken at zero.
    pub view_weight: u64,
}

impl Host {
    /// Whether it names `service` and is admitted, worked out without the code under test.
    pub fn can_run(&self, service: &Name) -> bool {
        self.services.get(service).is_some_and(|(rules, ..)| {
            let is_candidate =
                rules.candidates.is_empty() || rules.candidates.contains(&self.label);
            is_candidate && rules.labels.iter().all(|it| self.labels.iter().any(|own| own == it))
        })
    }
}

/// How the runs of a service behave.
#[derive(Clone, Copy, Debug, Default)]
pub struct Habit {
    /// Of a hundred runs in the storm, how many fail.
    pub failing_percent: u8,
    /// The seat in which every run fails.
    pub broken_in: Option<usize>,
    pub is_mended: bool,
    /// The longest that it takes to stop.
    pub stop_time: Duration,
}

impl Habit {
    pub fn fails_in(&self, seat: usize) -> bool {
        self.broken_in == Some(seat) && !self.is_mended
    }
}

impl Cluster {
    /// Turns `plan` into one for nodes. So that there is always work, the first seat is never
    /// drained, and the first service can run anywhere and is never stopped.
    pub fn draw(rng: &mut Rng, plan: &mut Plan) -> Self {
        plan.seats.iter_mut().for_each(|seat| seat.wrapper = false);
        plan.storm += plan.scale * 2;
        let mut labels: Vec<_> = (0..plan.seats.len()).map(|it| name(&format!("n{it}"))).collect();
        if labels.len() > 2 && rng.percent(30) {
            labels[2] = labels[1].clone();
        }
        let (mut services, mut habits) = (Services::new(), Vec::new());
        for nth in 0..rng.usize(1..=6) {
            let service = name(&format!("s{nth}"));
            let rules = if nth == 0 { Rules::default() } else { draw_rules(rng, &labels, plan) };
            let delay = plan.scale / rng.pick(&[10, 50]);
            services
                .insert(service.clone(), (rules, Restarts { in_place: rng.u32(..3), delay }, 0));
            let habit = Habit {
                failing_percent: rng.pick(&[0, 0, 0, 30, 80]),
                broken_in: rng.percent(20).then(|| rng.usize(..labels.len())),
                is_mended: false,
                stop_time: plan.scale * rng.pick(&[0, 0, 1, 15]) / 10,
            };
            habits.push((service, habit));
        }
        plan.names = services.keys().cloned().chain([keys::coordinator_lease()]).collect();
        let omitted_percent = rng.pick(&[0, 0, 30]);
        let hosts = labels.into_iter().map(|label| {
            let mut own = services.clone();
            own.retain(|service, _| *service == "s0" || !rng.percent(omitted_percent));
            Host { label, labels: draw_zone(rng), services: Arc::new(own), view_weight: 1 }
        });
        Self { hosts: hosts.collect(), habits, ..Self::default() }
    }
}

fn draw_zone(rng: &mut Rng) -> BTreeMap<Name, Name> {
    BTreeMap::from([(name("zone"), name(rng.pick(&["east", "west"])))])
}

/// Only rules that the library accepts.
fn draw_rules(rng: &mut Rng, labels: &[Name], plan: &Plan) -> Rules {
    let policy = rng.pick(&[
        Policy::ExactlyOnce,
        Policy::ExactlyOnce,
        Policy::FailureRecovery,
        Policy::Manual,
    ]);
    let prefers = policy == Policy::FailureRecovery || rng.percent(65);
    let prefer = rng.choice(labels).filter(|_| prefers).cloned();
    let restricted = rng.percent(30);
    let candidates =
        labels.iter().filter(|&it| restricted && (prefer.as_ref() == Some(it) || rng.bool()));
    let candidates = candidates.cloned().collect();
    let fails_back = prefer.is_some() && policy != Policy::Manual && rng.bool();
    Rules {
        policy,
        prefer,
        candidates,
        labels: if rng.percent(25) { draw_zone(rng) } else { BTreeMap::new() },
        failback: fails_back.then(|| rng.up_to(plan.scale * 2)),
    }
}

impl World {
    pub(in crate::world) fn schedule_upheavals(&mut self) {
        note!(self, "{:?}\n{:?}", self.cluster.hosts, self.cluster.habits);
        for _ in 0..self.rng.pick(&[0, 3, 6, 12]) {
            self.within(self.plan.storm, Step::Cluster(ClusterStep::Whim));
        }
        for _ in 0..self.rng.pick(&[0, 0, 1, 3]) {
            self.within(self.plan.storm, Step::Cluster(ClusterStep::Rollout));
        }
        for _ in 0..self.rng.pick(&[0, 0, 1, 4]) {
            self.within(self.plan.storm, Step::Cluster(ClusterStep::Restart));
        }
    }

    /// Changes or removes one service, in most files, and now and then a node's zone.
    pub(super) fn roll_out(&mut self) -> Verdict {
        let labels: Vec<_> = self.cluster.hosts.iter().map(|host| host.label.clone()).collect();
        let nth = self.rng.usize(..self.cluster.habits.len());
        let service = self.cluster.habits[nth].0.clone();
        let rules = if nth == 0 {
            Rules::default()
        } else {
            draw_rules(&mut self.rng, &labels, &self.plan)
        };
        let restarts = Restarts { in_place: 1, delay: self.plan.scale / 20 };
        let (removed, revision) = (nth > 0 && self.rng.percent(25), self.rng.u64(..2));
        self.cluster.revised.insert(service.clone());
        for host in &mut self.cluster.hosts {
            let services = Arc::make_mut(&mut host.services);
            match self.rng.u8(..100) {
                0..10 => {}
                10..20 => host.labels = draw_zone(&mut self.rng),
                _ if removed => _ = services.remove(&service),
                _ => _ = services.insert(service.clone(), (rules.clone(), restarts, revision)),
            }
        }
        for index in self.running().collect::<Vec<_>>() {
            let reload = Step::Member(index, MemberStep::Node(NodeStep::Reload));
            let at = self.within(self.plan.scale, reload);
            self.disturb_until(at);
        }
        Ok(())
    }

    pub(super) fn restart_a_node(&mut self) -> Verdict {
        let running: Vec<_> = self.running().collect();
        let Some(index) = self.rng.choice(running) else { return Ok(()) };
        self.step_member(index, MemberStep::Node(NodeStep::Shutdown))
    }
}
