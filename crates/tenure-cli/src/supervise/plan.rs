//! What to run under a lease, and how.

use std::ffi::OsString;
use std::num::NonZeroU32;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tenure::Name;
use tenure::supervise::{Health, Policy};

use super::Chore;

#[derive(Clone, Hash, Serialize, Deserialize)]
pub struct Plan {
    pub lease: Name,
    pub command: Vec<OsString>,
    pub health: Option<Vec<OsString>>,
    pub policy: Policy,
    pub directory: Option<OsString>,
    pub environment: Vec<(OsString, OsString)>,
    pub chore: Option<Chore>,
}

/// A health check as the user gave it.
pub struct HealthCheck {
    pub command: Vec<OsString>,
    pub interval: Option<Duration>,
    pub timeout: Option<Duration>,
    pub failures: Option<NonZeroU32>,
}

impl Plan {
    pub fn new(
        lease: Name,
        command: Vec<OsString>,
        duration: Duration,
        check: Option<HealthCheck>,
    ) -> Self {
        let health = check.as_ref().map(|check| Health {
            interval: check.interval.unwrap_or(duration / 2),
            timeout: check.timeout.unwrap_or(duration / 2),
            failures: check.failures.map_or(3, NonZeroU32::get),
        });
        Self {
            lease,
            command,
            health: check.map(|check| check.command),
            policy: Policy { duration, finish_on_loss: false, stop_timeout: None, health },
            directory: None,
            environment: Vec::new(),
            chore: None,
        }
    }
}

pub fn shell(line: OsString) -> Vec<OsString> {
    vec!["/bin/sh".into(), "-c".into(), line]
}
