//! The API server's wall clock.

use std::sync::atomic::{AtomicI64, Ordering::Relaxed};

use jiff::fmt::rfc2822::DateTimeParser;
use tenure_core::rules::WallTime;

use crate::clock::wall;

pub const SECOND: WallTime = 1_000_000;

/// This host's clock, moved no more than it takes to agree with each answer's `Date`. That has
/// whole seconds, so a host whose clock is right keeps it.
#[derive(Default)]
pub struct ServerClock {
    lead: AtomicI64,
}

impl ServerClock {
    pub fn now(&self) -> WallTime {
        wall() + self.lead()
    }

    /// How far it is known to be ahead of this host's, in microseconds.
    pub fn lead(&self) -> i64 {
        self.lead.load(Relaxed)
    }

    pub fn adjust(&self, date: &[u8], sent_at: WallTime) {
        let Ok(date) = DateTimeParser::new().parse_timestamp(date) else { return };
        let date = date.as_microsecond();
        let (least, most) = (date - wall(), date + SECOND - sent_at);
        self.lead.store(self.lead().min(most).max(least), Relaxed);
    }
}
