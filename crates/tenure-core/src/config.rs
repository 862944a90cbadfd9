//! The timings of a member, and the questions that they answer.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::time::{Moment, format_duration, micros};

/// The timings of one member, and so of every lease that it holds.
///
/// They decide how early or late a failover comes. No choice of them lets a stale token through
/// the fence.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(try_from = "Timings", into = "Timings")]
pub struct LeaseConfig(Timings);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
struct Timings {
    #[serde(with = "micros")]
    duration: Duration,
    #[serde(with = "micros")]
    renew_interval: Duration,
    #[serde(with = "micros")]
    challenge_stagger: Duration,
    #[serde(with = "micros")]
    grace: Duration,
}

/// Timings that cannot work.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ConfigError {
    /// One timing is too short or too long.
    #[error("the {timing} must be from {} to 10m", format_duration(*least))]
    OutOfRange {
        /// Which timing.
        timing: &'static str,
        /// Its least value. The greatest is [`LeaseConfig::MAX_DURATION`].
        least: Duration,
    },
    /// The lease would run out before its first renewal.
    #[error("the renew interval must be shorter than the lease duration")]
    RenewsTooLate,
}

impl LeaseConfig {
    /// The duration of [`LeaseConfig::default`].
    pub const DEFAULT_DURATION: Duration = Duration::from_secs(10);
    /// The shortest duration.
    pub const MIN_DURATION: Duration = Duration::from_millis(100);
    /// The longest duration, which bounds the wait after a store has lost history.
    pub const MAX_DURATION: Duration = Duration::from_secs(600);

    /// Timings with a grace of a twentieth of the duration.
    pub fn new(
        duration: Duration,
        renew_interval: Duration,
        challenge_stagger: Duration,
    ) -> Result<Self, ConfigError> {
        Timings { duration, renew_interval, challenge_stagger, grace: duration / 20 }.try_into()
    }

    /// Timings that renew every fifth of `duration`, with a stagger of a fortieth and a grace of a
    /// twentieth.
    pub fn from_duration(duration: Duration) -> Result<Self, ConfigError> {
        Self::new(duration, duration / 5, duration / 40)
    }

    /// The same timings with another grace.
    pub fn with_grace(self, grace: Duration) -> Result<Self, ConfigError> {
        Timings { grace, ..self.0 }.try_into()
    }

    /// The same timings, in proportion, with a duration of at most `longest`.
    pub fn shortened_to(self, longest: Duration) -> Result<Self, ConfigError> {
        let duration = self.duration().min(longest);
        let ratio = duration.div_duration_f64(self.duration());
        let [renew_interval, challenge_stagger, grace] =
            [self.renew_interval(), self.challenge_stagger(), self.grace()]
                .map(|it| it.mul_f64(ratio).max(Duration::from_millis(1)));
        Timings { duration, renew_interval, challenge_stagger, grace }.try_into()
    }

    /// How long one heartbeat keeps the member's leases.
    pub fn duration(&self) -> Duration {
        self.0.duration
    }

    /// The time from one heartbeat to the next.
    pub fn renew_interval(&self) -> Duration {
        self.0.renew_interval
    }

    /// What each rank in the line of standbys adds to the wait for a free lease.
    pub fn challenge_stagger(&self) -> Duration {
        self.0.challenge_stagger
    }

    /// How long challengers wait past the duration, so that a holder can wind its work down.
    pub fn grace(&self) -> Duration {
        self.0.grace
    }

    /// Whether three renew intervals fit in the duration, which leaves two spare heartbeats.
    pub fn renews_with_margin(&self) -> bool {
        self.renew_interval() * 3 <= self.duration()
    }

    /// How long the standby of `rank` holds back; zero for the first. Saturates.
    pub fn challenge_delay(&self, rank: u32) -> Duration {
        self.challenge_stagger().saturating_mul(rank)
    }

    /// The clock questions about a heartbeat that was sent, or first seen, at `heartbeat`.
    pub fn timing(&self, heartbeat: Moment) -> LeaseTiming {
        LeaseTiming { config: *self, heartbeat }
    }

    /// How often standbys and observers look at the store when no notification comes.
    pub fn poll_interval(&self) -> Duration {
        self.challenge_stagger().clamp(Duration::from_millis(10), Duration::from_millis(250))
    }

    /// The duration less the allowance for clocks that run 1% apart.
    fn validity(&self) -> Duration {
        self.duration() - self.duration() / 100
    }

    /// How long an attempt has before another starts beside it.
    pub(crate) fn slice(&self) -> Duration {
        let spare = self.validity().saturating_sub(self.renew_interval());
        (self.renew_interval() / 2).min(spare / 4).max(self.duration() / 100)
    }
}

impl Default for LeaseConfig {
    fn default() -> Self {
        Self::from_duration(Self::DEFAULT_DURATION).expect("the default duration is in range")
    }
}

impl TryFrom<Timings> for LeaseConfig {
    type Error = ConfigError;

    fn try_from(timings: Timings) -> Result<Self, ConfigError> {
        // A store keeps whole microseconds, and others must read back what was checked here.
        let kept = |it: Duration| Duration::new(it.as_secs(), it.subsec_micros() * 1_000);
        let timings = Timings {
            duration: kept(timings.duration),
            renew_interval: kept(timings.renew_interval),
            challenge_stagger: kept(timings.challenge_stagger),
            grace: kept(timings.grace),
        };
        let millisecond = Duration::from_millis(1);
        for (timing, value, least) in [
            ("lease duration", timings.duration, Self::MIN_DURATION),
            ("renew interval", timings.renew_interval, millisecond),
            ("challenge stagger", timings.challenge_stagger, millisecond),
            ("grace", timings.grace, millisecond),
        ] {
            if !(least..=Self::MAX_DURATION).contains(&value) {
                return Err(ConfigError::OutOfRange { timing, least });
            }
        }
        if timings.renew_interval >= timings.duration {
            return Err(ConfigError::RenewsTooLate);
        }
        Ok(Self(timings))
    }
}

impl From<LeaseConfig> for Timings {
    fn from(config: LeaseConfig) -> Self {
        config.0
    }
}

/// One heartbeat bound to its member's timings.
///
/// A holder counts from when it *sent* the heartbeat and a challenger from when it first *saw* it,
/// each by its own clock. The holder's count therefore always ends first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct LeaseTiming {
    config: LeaseConfig,
    heartbeat: Moment,
}

impl LeaseTiming {
    /// When validity ends: after the duration, less 1% for clock drift.
    pub fn expires_at(&self) -> Moment {
        self.heartbeat + self.config.validity()
    }

    /// Whether the heartbeat still holds the lease at `now`.
    pub fn is_live(&self, now: Moment) -> bool {
        now < self.expires_at()
    }

    /// The validity left at `now`.
    pub fn remaining(&self, now: Moment) -> Duration {
        self.expires_at().since(now)
    }

    /// When the next heartbeat is due.
    pub fn renew_at(&self) -> Moment {
        self.heartbeat + self.config.renew_interval()
    }

    /// When the standby of `rank` may take the lease, if the heartbeat has not moved.
    pub fn challenge_at(&self, rank: u32) -> Moment {
        let config = &self.config;
        let grace = planted!(config.grace(), NoGrace => Duration::ZERO);
        self.heartbeat + config.duration() + grace + config.challenge_delay(rank)
    }
}
