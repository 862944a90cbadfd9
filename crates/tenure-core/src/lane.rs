//! Calls of one kind, made one at a time, with more patience after each failure.

use std::time::Duration;

use crate::{LeaseConfig, Moment};

/// After this many failed calls in a row, callers that wait for an answer get the error.
pub const PATIENCE: u32 = 3;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Lane {
    /// `None` while a call is in flight.
    free_at: Option<Moment>,
    failures: u32,
}

impl Lane {
    pub const IDLE: Self = Self { free_at: Some(Moment::ZERO), failures: 0 };

    /// When work that is due at `due` can start.
    pub fn ready_at(&self, due: Option<Moment>) -> Option<Moment> {
        Some(self.free_at?.max(due?))
    }

    /// Occupies the lane, and returns the call's deadline.
    pub fn start(&mut self, now: Moment, config: &LeaseConfig) -> Moment {
        self.free_at = None;
        let first = config.slice().clamp(Duration::from_millis(250), Duration::from_secs(1));
        now + first * (1 << self.failures.min(4))
    }

    pub fn succeed(&mut self) {
        *self = Self::IDLE;
    }

    /// Returns whether callers have waited long enough.
    pub fn fail(&mut self, now: Moment, config: &LeaseConfig) -> bool {
        self.failures = self.failures.saturating_add(1);
        let pause = config.poll_interval() / 8 * (1 << self.failures.min(10));
        self.free_at = Some(now + pause.min(LeaseConfig::default().poll_interval()));
        self.failures >= PATIENCE
    }
}
