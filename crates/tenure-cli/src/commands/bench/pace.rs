//! Working in short bursts with rests between, so that the store's other users get their turns.

use std::time::{Duration, Instant};

use indicatif::ProgressBar;
use tokio::sync::watch;
use tokio::time::sleep;

use crate::failure::{self, Failure, Result};

/// Of the progress bar, for each measure.
pub const STEPS: u64 = 100;
pub const BURST: Duration = Duration::from_millis(50);
const LONGEST_REST: Duration = Duration::from_millis(250);
/// Longer than a store that has lost history holds back a new cluster's first grant.
const PATIENCE: Duration = Duration::from_secs(40);

pub struct Pace {
    time: Duration,
    bar: ProgressBar,
    interrupted: watch::Receiver<Option<i32>>,
}

/// So many things done in so much time.
#[derive(Clone, Copy, Default)]
pub struct Tally {
    pub count: usize,
    pub time: Duration,
}

impl Pace {
    pub fn new(
        time: Duration,
        bar: ProgressBar,
        interrupted: watch::Receiver<Option<i32>>,
    ) -> Self {
        Self { time, bar, interrupted }
    }

    /// Repeats `burst` until the time is up, or what it counts has reached `most`.
    pub async fn repeat(
        &self,
        what: &str,
        most: usize,
        mut burst: impl AsyncFnMut() -> Result<usize>,
    ) -> Result<Tally> {
        self.bar.set_message(what.to_owned());
        let (start, origin, mut tally) = (Instant::now(), self.bar.position(), Tally::default());
        loop {
            let began = Instant::now();
            let count = self.watch(burst()).await?;
            let time = began.elapsed();
            tally = Tally { count: tally.count + count, time: tally.time + time };
            sleep(time.min(LONGEST_REST)).await;

            let share = start.elapsed().div_duration_f64(self.time);
            let share = share.max(tally.count as f64 / most as f64).min(1.0);
            self.bar.set_position(origin + (share * STEPS as f64) as u64);
            if share >= 1.0 {
                return Ok(tally);
            }
        }
    }

    /// Drops `work` on a signal, or if it stalls.
    pub async fn watch<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        let mut interrupted = self.interrupted.clone();
        tokio::select! {
            biased;
            Ok(signal) = interrupted.wait_for(Option::is_some) => {
                Err(Failure::silent(failure::of_signal(signal.unwrap_or_default())))
            }
            outcome = work => outcome,
            () = sleep(PATIENCE) => {
                Err(Failure::new(failure::UNREACHABLE, "the store has stopped answering"))
            }
        }
    }
}

impl Tally {
    pub fn per_second(self) -> f64 {
        self.count as f64 / self.time.as_secs_f64()
    }
}
