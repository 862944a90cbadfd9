//! A host's monotonic clock, against true time.

use std::time::Duration;

use tenure_core::Moment;

/// True time, from the start of a run. No simulated process can read it.
pub type Time = Duration;

const MILLION: u64 = 1_000_000;

#[derive(Clone, Copy, Debug)]
pub struct Clock {
    /// The clock reads `reading` until `running_from`.
    reading: Moment,
    running_from: Time,
    /// Its nanoseconds in a million true ones.
    rate: u64,
}

impl Clock {
    /// No clock is slow, and none is faster than this, so all are within 1% of each other.
    pub const MAX_GAIN_PPM: u64 = 10_000;

    pub fn new(now: Time, reading: Moment, gain_ppm: u64) -> Self {
        Self { reading, running_from: now, rate: MILLION + gain_ppm }
    }

    pub fn read(&self, now: Time) -> Moment {
        let elapsed = now.saturating_sub(self.running_from).as_nanos() as u64;
        self.reading + Duration::from_nanos(elapsed * self.rate / MILLION)
    }

    /// When the clock first reads `moment`, if that is still to come.
    pub fn when(&self, moment: Moment) -> Time {
        let ahead = moment.since(self.reading).as_nanos() as u64;
        self.running_from + Duration::from_nanos((ahead * MILLION).div_ceil(self.rate))
    }

    /// Stands still, as in a paused virtual machine.
    pub fn stop(&mut self, now: Time, until: Time) {
        (self.reading, self.running_from) = (self.read(now), self.running_from.max(until));
    }

    /// The least true time in which any clock can count `duration`.
    pub fn soonest(duration: Duration) -> Duration {
        Duration::from_nanos(duration.as_nanos() as u64 * MILLION / (MILLION + Self::MAX_GAIN_PPM))
    }
}
