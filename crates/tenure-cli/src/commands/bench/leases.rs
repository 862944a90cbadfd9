//! Timing heartbeats, lock cycles and hand-offs.

use std::cell::Cell;
use std::time::{Duration, Instant};

use futures_util::future::try_join_all;
use tenure::{LeaseConfig, Measurement, Member};

use super::pace::{BURST, Pace};
use crate::failure::Result;

/// In one measure. Some stores keep each write until they are compacted.
const MOST_CYCLES: usize = 20_000;
const MOST_HEARTBEATS: usize = 200;

/// Timings for many heartbeats. The long duration keeps a slow call from being repeated sooner
/// than usual, since a late copy of a join would bring the member back after it has left.
pub fn eager_config() -> tenure::Result<LeaseConfig> {
    let stagger = LeaseConfig::default().challenge_stagger();
    Ok(LeaseConfig::new(Duration::from_secs(100), Duration::from_millis(20), stagger)?)
}

/// In rising order, and at least one.
pub async fn heartbeats(pace: &Pace, member: &Member) -> Result<Vec<Duration>> {
    let (mut measurements, mut times) = (member.measurements(), Vec::new());
    let next = async || {
        loop {
            if let Ok(Measurement::Heartbeat(time)) = measurements.recv().await {
                times.push(time);
                return Ok(1);
            }
        }
    };
    pace.repeat("heartbeats", MOST_HEARTBEATS, next).await?;
    times.sort_unstable();
    Ok(times)
}

/// Cycles a second of `tasks` that each take and release a name of their own.
pub async fn cycles(pace: &Pace, member: &Member, tasks: usize) -> Result<f64> {
    let burst = async || {
        let start = Instant::now();
        let task = async |number| {
            let (name, mut count) = (format!("lock-{number}"), 0);
            while count == 0 || start.elapsed() < BURST {
                member.acquire(&name).await?.release().await?;
                count += 1;
            }
            Ok::<_, tenure::Error>(count)
        };
        Ok(try_join_all((0..tasks).map(task)).await?.into_iter().sum())
    };
    // The first burst opens connections.
    pace.watch(burst()).await?;
    Ok(pace.repeat("lock cycles", MOST_CYCLES, burst).await?.per_second())
}

/// How often a second one name passes from one of `members` to another.
pub async fn hand_offs(pace: &Pace, members: &[Member]) -> Result<f64> {
    let burst = async || {
        let (start, holder, count) = (Instant::now(), Cell::new(None), Cell::new(0));
        let contend = async |member: &Member| {
            loop {
                let guard = member.acquire("contended").await?;
                let id = Some(member.id());
                count.update(|count| count + usize::from(holder.replace(id) != id));
                guard.release().await?;
                if start.elapsed() >= BURST {
                    return Ok::<_, tenure::Error>(());
                }
            }
        };
        try_join_all(members.iter().map(contend)).await?;
        Ok(count.get())
    };
    Ok(pace.repeat("hand-offs", MOST_CYCLES, burst).await?.per_second())
}
