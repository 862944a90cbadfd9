//! What a seed decides before its run starts.

use std::time::Duration;

use fastrand::Rng;
use tenure_core::{LeaseConfig, Name};

use crate::Fault;

/// The faults that strike at a moment, as opposed to those that befall a message.
const STRIKES: [Fault; 12] = [
    Fault::Crash,
    Fault::ProvedCrash,
    Fault::Pause,
    Fault::GuardPause,
    Fault::Suspend,
    Fault::ClockStop,
    Fault::Partition,
    Fault::Outage,
    Fault::WallStep,
    Fault::DetectedLoss,
    Fault::SilentLoss,
    Fault::FalseHint,
];

#[derive(Debug)]
pub struct Plan {
    /// The shortest lease duration, by which everything else is scaled.
    pub scale: Duration,
    pub names: Vec<Name>,
    pub seats: Vec<Seat>,
    /// When faults and new work stop.
    pub storm: Duration,
    /// A calm run has a fast, reliable network and no fault but crashes, so speed can be checked.
    pub calm: bool,
    /// Whether the store sends hints, which it cannot through a pooler.
    pub hints: bool,
    /// Each run has only some kinds of fault, so that the rare ones are not drowned.
    pub strikes: Vec<Fault>,
    pub strike_count: usize,
    /// Of a hundred messages in the storm, how many are lost and how many delayed.
    pub lost_percent: u8,
    pub delayed_percent: u8,
}

/// A place for a process. When one crashes or leaves, another takes it.
#[derive(Clone, Copy, Debug)]
pub struct Seat {
    pub config: LeaseConfig,
    /// Whether it runs commands under one lease at a time, or uses the library.
    pub wrapper: bool,
}

/// Random choices in the simulator's terms.
pub trait Dice {
    fn percent(&mut self, percent: u8) -> bool;
    fn up_to(&mut self, most: Duration) -> Duration;
    fn pick<T: Copy>(&mut self, among: &[T]) -> T;
}

impl Dice for Rng {
    fn percent(&mut self, percent: u8) -> bool {
        self.u8(..100) < percent
    }

    fn up_to(&mut self, most: Duration) -> Duration {
        Duration::from_nanos(self.u64(..=most.as_nanos() as u64))
    }

    fn pick<T: Copy>(&mut self, among: &[T]) -> T {
        among[self.u32(..among.len() as u32) as usize]
    }
}

impl Plan {
    /// Ticks are a second apart at least, so a run `with_jobs` has long leases.
    pub fn draw(rng: &mut Rng, with_jobs: bool) -> Self {
        let millis = if rng.percent(2) { 10_000 } else { rng.pick(&[100, 100, 200, 500, 1_000]) };
        let scale =
            Duration::from_millis(if with_jobs { millis.clamp(1_000, 2_000) } else { millis });
        let calm = rng.percent(20);
        let common = rng.percent(40).then(|| draw_config(rng, scale));
        let seats = (0..rng.pick(&[2, 3, 3, 3, 4, 5])).map(|_| Seat {
            config: common.unwrap_or_else(|| draw_config(rng, scale)),
            wrapper: rng.percent(35),
        });
        let seats = seats.collect();
        let names = ["a", "b", "c"].into_iter().take(rng.pick(&[1, 1, 2, 3]));
        let strikes = if calm {
            vec![Fault::Crash, Fault::ProvedCrash]
        } else {
            let certain = rng.pick(&STRIKES);
            STRIKES.into_iter().filter(|&fault| fault == certain || rng.percent(30)).collect()
        };
        Self {
            scale,
            names: names.map(name).collect(),
            seats,
            storm: scale * rng.u32(3..=8),
            calm,
            hints: rng.percent(75),
            strikes,
            strike_count: rng.u32(1..=if calm { 3 } else { 12 }) as usize,
            lost_percent: if calm { 0 } else { rng.pick(&[0, 0, 2, 10]) },
            delayed_percent: if calm { 0 } else { rng.pick(&[0, 3, 10, 40]) },
        }
    }

    pub fn longest(&self) -> Duration {
        self.seats.iter().map(|seat| seat.config.duration()).fold(self.scale, Duration::max)
    }
}

pub fn name(text: &str) -> Name {
    Name::new(text).expect("the simulator's names are valid")
}

fn draw_config(rng: &mut Rng, scale: Duration) -> LeaseConfig {
    let duration = scale * rng.pick(&[2, 2, 2, 3, 4]) / 2;
    let renew_interval = duration / rng.pick(&[2, 3, 3, 5]);
    let stagger = duration / rng.pick(&[4, 4, 8, 8, 40]);
    let grace = rng.pick(&[Duration::from_millis(1), duration / 20, duration / 20, duration / 4]);
    let config = LeaseConfig::new(duration, renew_interval, stagger);
    config.and_then(|config| config.with_grace(grace)).expect("the timings are in range")
}
