//! Checking a store, and saying what to change.

use std::time::{Duration, Instant};

use super::Cluster;
use crate::basis::{Call, Finding, Level, Profile, Reply};
use crate::{LeaseConfig, Name, Result, StoreError, format_duration};

const HEARTBEATS: u64 = 15;

/// After a problem in one of these checks a heartbeat would only fail, or hang.
const PRECONDITIONS: [&str; 3] = ["grants", "replicas", "connections"];

/// A heartbeat is tried again after a tenth of the duration, so the slowest should take half that.
const HEADROOM: u32 = 20;

impl Cluster {
    /// Examines the store, and whether `config` and the timings in use suit it. It joins for a
    /// moment, to time real heartbeats; if the future is dropped, that member is swept later.
    pub async fn diagnose(&self, config: LeaseConfig) -> Result<Vec<Finding>> {
        let mut findings = self.store.diagnose().await?;
        if findings.iter().any(|it| it.level == Level::Problem && PRECONDITIONS.contains(&it.check))
        {
            return Ok(findings);
        }
        let (open, times) = self.time_heartbeats().await?;
        let (median, slowest) = (times[times.len() / 2], times[times.len() - 1]);
        let found = format!("a heartbeat takes {median:.1?}, and the slowest took {slowest:.1?}");
        findings.push(Finding::ok("round trip", found));

        let leases = self.leases().await?;
        let in_use = leases.iter().filter_map(|lease| lease.owner());
        let durations = in_use.map(|grant| grant.holder.profile.config.duration());
        findings.push(timings(durations.fold(config.duration(), Duration::min), slowest));
        findings.push(match open {
            true => Finding::ok("history", "grants are allowed"),
            false => Finding::warning(
                "history",
                "the store crashed, was promoted or was restored, so grants are paused",
                "nothing: they resume once a member has waited out the longest lease in use",
            ),
        });
        Ok(findings)
    }

    /// Whether grants are allowed, and the times in rising order.
    async fn time_heartbeats(&self) -> Result<(bool, Vec<Duration>)> {
        // The shortest duration, so as not to lengthen the pause after a loss of history.
        let config = LeaseConfig::from_duration(LeaseConfig::MIN_DURATION)?;
        let (member, label) = (crate::random_id(), Name::new("doctor")?);
        let profile = Profile { id: member, label, config, process: None };
        let Reply::Pulse(pulse) =
            self.store.call(&self.name, Call::Join { profile, number: 1 }).await?
        else {
            return Err(StoreError::misfit().into());
        };
        let mut times = Vec::new();
        for beat in 2..HEARTBEATS + 2 {
            let start = Instant::now();
            self.store.call(&self.name, Call::Renew { member, beat }).await?;
            times.push(start.elapsed());
        }
        self.declare_dead(member).await?;
        times.sort_unstable();
        Ok((pulse.history.open, times))
    }
}

/// The shortest lease duration, in whole seconds, that leaves room for heartbeats as slow as this.
pub fn shortest_lease(heartbeat: Duration) -> Duration {
    Duration::from_secs(heartbeat.saturating_mul(HEADROOM).as_secs().saturating_add(1))
}

fn timings(shortest: Duration, slowest: Duration) -> Finding {
    let (lease, least) = (format_duration(shortest), slowest * HEADROOM);
    if shortest >= least {
        return Finding::ok(
            "timings",
            format!("a lease of {lease} leaves room for slow heartbeats"),
        );
    }
    let advice = format!("use a --ttl of {}s or more", shortest_lease(slowest).as_secs());
    Finding::warning("timings", format!("a lease of {lease} is too tight for this latency"), advice)
}
