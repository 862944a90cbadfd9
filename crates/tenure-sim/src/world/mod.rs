//! One seeded run: actors that exchange steps through an agenda, under the oracle's eye.
//!
//! An actor is a file with its state, an enum of its steps and a handler. To add one, give it a
//! variant of [`Step`]; it then shares the clocks, the network, the store and the faults.

/// Adds a line to the trace, if one is kept.
macro_rules! note {
    ($world:expr, $($line:tt)*) => {
        if let Some(trace) = &mut $world.trace {
            trace.push(format!("{:>11.6} {}", $world.now.as_secs_f64(), format_args!($($line)*)));
        }
    };
}

mod agenda;
mod command;
mod counter;
mod ending;
mod faults;
mod member;
mod network;
pub mod nodes;
mod store;
mod workload;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

use fastrand::Rng;

use self::agenda::Agenda;
use self::command::{Run, RunStep};
use self::counter::CounterStep;
use self::ending::Phase;
use self::member::{MemberStep, Process};
use self::network::Request;
use self::nodes::{Cluster, ClusterStep};
use self::store::Store;
pub use self::store::{WALL_START, sure};
use crate::clock::Time;
use crate::oracle::{Oracle, Speed, Verdict, ensure};
use crate::plan::{Dice, Plan};
use crate::{Check, Fault, Tally, Violation};

/// No sound run comes near this many steps.
const MAX_STEPS: usize = 2_000_000;

/// The result of one run.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Report {
    /// What it did and suffered.
    pub tally: Tally,
    /// The check that ended it, if one failed.
    pub violation: Option<Violation>,
    /// What happened, a line at a time. Only [`trace`] fills it.
    pub trace: Vec<String>,
}

/// Whether the processes of this seed are nodes, as those of every twentieth are, and those with jobs.
pub fn runs_nodes(seed: u64) -> bool {
    seed % 20 == 19 || runs_jobs(seed)
}

/// Whether the processes of this seed are nodes with a crontab, as those of every fiftieth are.
pub fn runs_jobs(seed: u64) -> bool {
    seed % 50 == 48
}

/// Runs the world that `seed` picks.
pub fn simulate(seed: u64) -> Report {
    World::new(seed, None).report()
}

/// Runs the same world as [`simulate`], and records what happens.
pub fn trace(seed: u64) -> Report {
    World::new(seed, Some(Vec::new())).report()
}

/// Like [`simulate`], with a bug planted in the nodes' driver: it starts a service without waiting
/// for the lease.
pub fn simulate_without_leases(seed: u64) -> Report {
    let mut world = World::new(seed, None);
    world.cluster.skips_leases = true;
    world.report()
}

enum Step {
    /// A process starts in this seat.
    Start(usize),
    Member(usize, MemberStep),
    Run(usize, RunStep),
    Counter(CounterStep),
    Request(Request),
    Operator,
    Strike(Fault),
    LoseHistory(Fault),
    Inspect,
    Cluster(ClusterStep),
}

struct World {
    now: Time,
    rng: Rng,
    plan: Plan,
    agenda: Agenda<Step>,
    phase: Phase,
    /// When the last effect of any fault so far is over.
    disturbed_until: Time,
    store: Store,
    processes: Vec<Process>,
    runs: Vec<Run>,
    /// Has no seats unless the processes are nodes.
    cluster: Cluster,
    oracle: Oracle,
    /// One for each lease.
    speed: Vec<Speed>,
    trace: Option<Vec<String>>,
}

impl World {
    fn new(seed: u64, trace: Option<Vec<String>>) -> Self {
        // The generator's first outputs for neighbouring seeds are alike; those of a fork are not.
        let mut rng = Rng::with_seed(seed).fork();
        let mut plan = Plan::draw(&mut rng, runs_jobs(seed));
        let mut cluster =
            if runs_nodes(seed) { Cluster::draw(&mut rng, &mut plan) } else { Cluster::default() };
        if runs_jobs(seed) {
            cluster.draw_crontabs(&mut rng);
        }
        Self::with(rng, plan, cluster, trace)
    }

    fn with(rng: Rng, plan: Plan, cluster: Cluster, trace: Option<Vec<String>>) -> Self {
        Self {
            now: Time::ZERO,
            rng,
            agenda: Agenda::new(),
            phase: Phase::Storm,
            disturbed_until: Time::ZERO,
            store: Store::new(plan.names.len()),
            processes: Vec::new(),
            runs: Vec::new(),
            cluster,
            oracle: Oracle::default(),
            speed: vec![Speed::default(); plan.names.len()],
            plan,
            trace,
        }
    }

    fn report(mut self) -> Report {
        let verdict = catch_unwind(AssertUnwindSafe(|| self.run())).unwrap_or_else(|_| {
            Err(Violation { check: Check::Panic, detail: "see the message above".into() })
        });
        let trace = self.trace.unwrap_or_default();
        Report { tally: self.oracle.tally, violation: verdict.err(), trace }
    }

    fn run(&mut self) -> Verdict {
        note!(self, "{:?}", self.plan);
        for seat in 0..self.plan.seats.len() {
            self.within(self.plan.scale / 2, Step::Start(seat));
        }
        let mut last = Time::ZERO;
        for _ in 0..self.plan.strike_count {
            // Faults come in bursts, so that one strikes the recovery from another.
            let burst = last + self.rng.up_to(self.plan.scale / 2);
            let alone = self.rng.up_to(self.plan.storm);
            last = if self.rng.percent(40) && burst < self.plan.storm { burst } else { alone };
            self.agenda.add(last, Step::Strike(self.rng.pick(&self.plan.strikes)));
        }
        if self.has_jobs() {
            self.schedule_job_upheavals();
        }
        if self.has_nodes() {
            self.schedule_upheavals();
        } else {
            for _ in 0..self.rng.u8(..4) {
                self.within(self.plan.storm, Step::Operator);
            }
        }
        self.agenda.add(self.plan.storm, Step::Inspect);
        for _ in 0..MAX_STEPS {
            let (at, step) = self.agenda.pop().expect("an inspection is always to come");
            self.now = at;
            self.take(step)?;
            if self.phase == Phase::Over {
                break;
            }
        }
        ensure!(self.phase == Phase::Over, BusyLoop, "the run took {MAX_STEPS} steps");
        Ok(())
    }

    fn take(&mut self, step: Step) -> Verdict {
        match step {
            Step::Start(seat) => self.start_process(seat),
            Step::Member(process, step) => self.step_member(process, step),
            Step::Run(run, step) => self.step_run(run, step),
            Step::Counter(step) => self.step_counter(step),
            Step::Request(request) => self.serve(request),
            Step::Operator => self.operate(),
            Step::Strike(fault) => self.strike(fault),
            Step::LoseHistory(fault) => self.lose_history(fault),
            Step::Inspect if self.has_nodes() => self.inspect_nodes(),
            Step::Inspect => self.inspect(),
            Step::Cluster(step) => self.step_cluster(step),
        }
    }

    /// Schedules `step` for a random time up to `most` from now, and returns that time.
    fn within(&mut self, most: Duration, step: Step) -> Time {
        let at = self.now + self.rng.up_to(most);
        self.agenda.add(at, step);
        at
    }

    fn disturb_until(&mut self, until: Time) {
        self.disturbed_until = self.disturbed_until.max(until);
    }
}
