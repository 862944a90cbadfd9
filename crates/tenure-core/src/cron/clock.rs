//! Following the store's clock with a monotonic one.

use std::time::Duration;

use jiff::Timestamp;

use crate::Moment;
use crate::rules::WallTime;
use crate::time::micros;

pub(super) const SECOND: WallTime = 1_000_000;
/// A stored time that is further ahead than this was written before the clock was set back.
pub(super) const FAR_AHEAD: WallTime = 60 * SECOND;

/// The instant `at`, or the nearest that there is.
pub fn timestamp(at: WallTime) -> Timestamp {
    Timestamp::from_microsecond(at).unwrap_or(if at < 0 { Timestamp::MIN } else { Timestamp::MAX })
}

/// The instant in microseconds since 1970.
pub fn wall_time(at: Timestamp) -> WallTime {
    at.as_microsecond()
}

/// A time that the store's clock has reached, unless it was set back since the last reading.
#[derive(Clone, Copy, Debug)]
pub(super) struct StoreClock {
    read: WallTime,
    received: Moment,
}

impl StoreClock {
    pub fn new(read: WallTime, received: Moment) -> Self {
        Self { read, received }
    }

    /// Takes a reading that was made between `sent` and `received`. Returns by how much that shows
    /// the clock to have been set back.
    pub fn observe(&mut self, read: WallTime, sent: Moment, received: Moment) -> WallTime {
        let (expected, at_sending) = (self.at(received), self.at(sent));
        let set_back = if at_sending > read { expected - read } else { 0 };
        // A slow answer says less than the reading before it did.
        if read >= expected || set_back > 0 {
            *self = Self { read, received };
        }
        set_back
    }

    /// Runs 1% slow, as the monotonic clock may run that much fast.
    pub fn at(&self, now: Moment) -> WallTime {
        let passed = micros::of(now.since(self.received));
        self.read.saturating_add(passed - passed / 100)
    }

    /// When [`StoreClock::at`] will have reached `time`.
    pub fn when(&self, time: WallTime) -> Moment {
        let left = time.saturating_sub(self.read).max(0).cast_unsigned();
        self.received + Duration::from_micros(left.saturating_add(left.div_ceil(99)))
    }
}
