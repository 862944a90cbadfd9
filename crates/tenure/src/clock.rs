//! The clock by which a member judges its validity.

use std::sync::{Arc, Mutex};
use std::time::{Duration, UNIX_EPOCH};

use tenure_core::rules::WallTime;
use tokio::time::Instant;

use crate::{Moment, os};

/// tokio's timers stand still during a suspend, so no sleep trusts them for longer than this.
const LONGEST_NAP: Duration = Duration::from_millis(250);

/// This host's wall clock, which no lease depends on.
pub(crate) fn wall() -> WallTime {
    UNIX_EPOCH.elapsed().unwrap_or_default().as_micros().try_into().unwrap_or(WallTime::MAX)
}

/// A monotonic clock that counts suspend.
#[derive(Clone, Debug)]
pub struct Clock(Option<Arc<Simulated>>);

/// Follows tokio's clock, which tests can pause, plus any jumps.
#[derive(Debug)]
struct Simulated {
    origin: Instant,
    jumped: Mutex<Duration>,
}

impl Clock {
    /// The system's boot clock. All processes of a host read the same one.
    pub const SYSTEM: Self = Self(None);

    pub(crate) fn simulated() -> Self {
        Self(Some(Arc::new(Simulated { origin: Instant::now(), jumped: Mutex::default() })))
    }

    pub(crate) fn jump(&self, by: Duration) {
        if let Some(simulated) = &self.0 {
            *crate::lock(&simulated.jumped) += by;
        }
    }

    /// The present.
    pub fn now(&self) -> Moment {
        Moment::ZERO
            + self.0.as_ref().map_or_else(os::since_boot, |simulated| {
                simulated.origin.elapsed() + *crate::lock(&simulated.jumped)
            })
    }

    /// Resolves at `deadline`; never, if there is none.
    pub async fn sleep_until(&self, deadline: Option<Moment>) {
        let Some(deadline) = deadline else { return std::future::pending().await };
        loop {
            match deadline.since(self.now()) {
                Duration::ZERO => return,
                left => tokio::time::sleep(left.min(LONGEST_NAP)).await,
            }
        }
    }
}
