//! Queues in a seeded world: real brokers, sessions and relays, under takeovers and broken links.
//!
//! Grants are handed out here by decree, since the other world checks how they come about. That
//! lets a deposed owner go on for a while, which a real lease would not.

mod audit;
mod network;
mod owners;
mod programs;

use std::collections::BTreeMap;
use std::fmt::Write;

use fastrand::Rng;

use self::audit::Audit;
use self::network::Network;
use self::owners::Owners;
use self::programs::{Program, Role};

/// In milliseconds: how long faults go on, and how long the queues then have to empty.
const STORMY: u64 = 12_000;
const CALM: u64 = 60_000;

/// How often each thing happened.
pub type Counts = BTreeMap<&'static str, u64>;

/// How one seed went.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Report {
    /// The first promise that was broken.
    pub violation: Option<String>,
    /// What was done and suffered.
    pub counts: Counts,
    /// What happened, if that was asked for.
    pub trace: String,
}

/// How much a seed's faults may cost.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Weather {
    /// Every client is back within the replay window, so no program may notice anything.
    Gentle,
    /// Consumers also fail, die and stay away, so messages come again.
    Rough,
    /// The store also loses commits, and with them messages.
    Forgetful,
}

/// What all parts of the world share.
struct Scene {
    rng: Rng,
    now: u64,
    weather: Weather,
    report: Report,
    is_traced: bool,
    audit: Audit,
}

impl Scene {
    fn is_stormy(&self) -> bool {
        self.now < STORMY
    }

    /// Whether a fault that comes once in so many chances comes now.
    fn suffers(&mut self, once_in: u32, fault: &'static str) -> bool {
        let comes = self.is_stormy() && self.rng.u32(..once_in) == 0;
        if comes {
            self.count(fault);
            self.note(format_args!("fault: {fault}"));
        }
        comes
    }

    fn count(&mut self, what: &'static str) {
        *self.report.counts.entry(what).or_default() += 1;
    }

    fn note(&mut self, line: std::fmt::Arguments<'_>) {
        if self.is_traced {
            _ = writeln!(self.report.trace, "{:>6} {line}", self.now);
        }
    }

    fn require(&mut self, holds: bool, promise: impl FnOnce() -> String) {
        if !holds && self.report.violation.is_none() {
            self.report.violation = Some(format!("at {} ms, {}", self.now, promise()));
        }
    }
}

/// The command that runs `seed` again, and prints its trace.
pub fn replay_command(seed: u64) -> String {
    format!("cargo run --release -p tenure-sim -- queues --seed {seed} --trace")
}

/// Runs one seed.
pub fn simulate(seed: u64, is_traced: bool) -> Report {
    let weather =
        [Weather::Gentle, Weather::Rough, Weather::Gentle, Weather::Rough, Weather::Forgetful];
    let (rng, weather) = (Rng::with_seed(seed), weather[(seed % 5) as usize]);
    let scene = &mut Scene {
        rng,
        now: 0,
        weather,
        report: Report::default(),
        is_traced,
        audit: Audit::default(),
    };
    let (mut owners, mut network) = (Owners::new(scene), Network::default());
    let roles =
        [Role::Producer, Role::Producer, Role::Mover, Role::Reader("plain"), Role::Reader("out")];
    let extra = [Role::Mover, Role::Reader("plain")].into_iter().filter(|_| scene.rng.bool());
    let letters = ["in.dead", "plain.dead", "out.dead"].map(Role::Reader);
    let roles: Vec<_> = roles.into_iter().chain(extra).chain(letters).collect();
    let mut programs: Vec<_> = roles.into_iter().map(|role| Program::new(scene, role)).collect();
    let mut quiet_since = None;
    while scene.report.violation.is_none()
        && quiet_since.is_none_or(|since| scene.now < since + 1000)
    {
        scene.now += scene.rng.u64(1..if scene.is_stormy() { 30 } else { 60 });
        owners.step(scene, &mut network);
        network.step_relays(scene, &owners);
        programs.iter_mut().for_each(|program| program.step(scene, &mut network, &owners));
        let is_quiet =
            !scene.is_stormy() && programs.iter().all(Program::is_idle) && owners.is_empty();
        quiet_since = is_quiet.then(|| quiet_since.unwrap_or(scene.now));
        scene.require(scene.now < STORMY + CALM, || {
            format!("the queues have not emptied: {:?}", owners.statuses())
        });
    }
    let leftovers = owners.message_records();
    scene.require(leftovers.is_empty(), || format!("the store still has {leftovers:?}"));
    scene.conclude();
    std::mem::take(&mut scene.report)
}
