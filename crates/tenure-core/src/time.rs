//! Readings of a monotonic clock, and durations as people type them.

use std::ops::{Add, Sub};
use std::time::Duration;

use serde::{Deserialize, Serialize};

/// A reading of one member's monotonic clock. Readings of two clocks are not comparable.
///
/// Arithmetic saturates, so a huge delay means "never" instead of wrapping into the past.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Moment(u64);

impl Moment {
    /// The clock's origin.
    pub const ZERO: Self = Self(0);

    /// The time from `earlier` to this moment, or zero if `earlier` is later.
    pub fn since(self, earlier: Self) -> Duration {
        Duration::from_nanos(self.0.saturating_sub(earlier.0))
    }
}

fn nanos(duration: Duration) -> u64 {
    u64::try_from(duration.as_nanos()).unwrap_or(u64::MAX)
}

impl Add<Duration> for Moment {
    type Output = Self;

    fn add(self, duration: Duration) -> Self {
        Self(self.0.saturating_add(nanos(duration)))
    }
}

impl Sub<Duration> for Moment {
    type Output = Self;

    fn sub(self, duration: Duration) -> Self {
        Self(self.0.saturating_sub(nanos(duration)))
    }
}

/// Text that is not a duration.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("not a duration; write it like 500ms, 10s or 1h30m")]
pub struct DurationError;

/// Reads `500ms`, `10s` or `1h30m`. A bare number is seconds.
pub fn parse_duration(text: &str) -> Result<Duration, DurationError> {
    let text = text.trim();
    if text.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.') {
        let seconds = text.parse().map_err(|_| DurationError)?;
        return Duration::try_from_secs_f64(seconds).map_err(|_| DurationError);
    }
    // Term by term, because `humantime` panics on some sums that overflow.
    let (mut rest, mut sum) = (text, Duration::ZERO);
    while !rest.is_empty() {
        let unit = rest.trim_start_matches(|it: char| !it.is_alphabetic());
        let next = unit.trim_start_matches(char::is_alphabetic);
        let term = humantime::parse_duration(&rest[..rest.len() - next.len()]);
        sum = term.ok().and_then(|term| sum.checked_add(term)).ok_or(DurationError)?;
        rest = next;
    }
    Ok(sum)
}

/// Writes a duration, to the millisecond, so that [`parse_duration`] reads it back.
pub fn format_duration(duration: Duration) -> String {
    let rounded = Duration::new(duration.as_secs(), duration.subsec_millis() * 1_000_000);
    humantime::format_duration(rounded).to_string().replace(' ', "")
}

/// Durations travel to and from a store as whole microseconds.
pub(crate) mod micros {
    use std::time::Duration;

    use serde::{Deserialize, Deserializer, Serializer};

    pub fn of(duration: Duration) -> i64 {
        i64::try_from(duration.as_micros()).unwrap_or(i64::MAX)
    }

    pub fn serialize<S: Serializer>(duration: &Duration, to: S) -> Result<S::Ok, S::Error> {
        to.serialize_i64(of(*duration))
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<Duration, D::Error> {
        u64::deserialize(from).map(Duration::from_micros)
    }
}
