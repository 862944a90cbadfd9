//! Runs whose processes are nodes.
//!
//! `driver`, `campaign` and `service` do what the library's drivers do. `files` and `operator` are
//! the workload, and `records`, `truth` and `ending` the checks. `jobs` has all three for crontabs.

mod campaign;
mod driver;
mod ending;
mod files;
mod jobs;
mod large;
mod operator;
mod records;
mod service;
mod truth;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use tenure_core::Name;
use tenure_core::cron::Jobs;

use self::driver::Node;
pub use self::driver::{Asker, NodeStep};
use self::ending::Lull;
use self::files::{Habit, Host};
use self::jobs::{Diary, JobStep};
pub use self::large::measure;
pub use self::operator::Ledger;
use self::operator::{Errand, OrderStep};
use super::World;
use crate::clock::Time;
use crate::oracle::Verdict;
use crate::scale::Meter;

pub enum ClusterStep {
    /// An operator thinks of an order.
    Whim,
    Order(usize, OrderStep),
    /// A service's rules change, in one file after another.
    Rollout,
    /// A node is shut down, and later started again.
    Restart,
    /// The recovery from a crash may be due.
    Recovered,
    Job(JobStep),
}

#[derive(Default)]
pub struct Cluster {
    /// One for each seat.
    hosts: Vec<Host>,
    /// One for each process.
    nodes: Vec<Node>,
    /// The services, each with how its runs behave.
    habits: Vec<(Name, Habit)>,
    errands: Vec<Errand>,
    /// The versions of the crontab, if there is one, and which of them the seats have now.
    crontabs: Vec<Arc<Jobs>>,
    crontab: usize,
    pub diary: Diary,
    /// Labels that a drain was ever sent for.
    ever_drained: BTreeSet<Name>,
    /// Services whose rules have changed.
    revised: BTreeSet<Name>,
    last_commit_at: Time,
    /// In a calm run: when all upheavals so far must be over, and the last crash without proof.
    recovery_due: Time,
    silence_at: Option<Time>,
    lull: Option<Lull>,
    pub meter: Meter,
    pub skips_leases: bool,
}

impl World {
    pub(super) fn has_nodes(&self) -> bool {
        !self.cluster.hosts.is_empty()
    }

    pub(super) fn step_cluster(&mut self, step: ClusterStep) -> Verdict {
        match step {
            ClusterStep::Whim => self.think_of_order(),
            ClusterStep::Order(errand, step) => self.step_order(errand, step),
            ClusterStep::Rollout => self.roll_out(),
            ClusterStep::Restart => self.restart_a_node(),
            ClusterStep::Recovered => self.check_recovery(),
            ClusterStep::Job(step) => self.step_jobs(step),
        }
    }

    /// The longest of some timing among the seats.
    fn slowest(&self, timing: fn(&tenure_core::LeaseConfig) -> Duration) -> Duration {
        self.plan.seats.iter().map(|seat| timing(&seat.config)).max().unwrap_or_default()
    }
}
