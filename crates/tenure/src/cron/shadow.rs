//! Shadow mode: telling of each tick, by the store's clock, and running none.

use std::collections::BTreeSet;
use std::sync::{Arc, Weak};
use std::time::Duration;

use tenure_core::cron::{Jobs, timestamp};

use super::{Notice, Timekeeper, Timestamp, When};
use crate::Cluster;
use crate::records::{Answer, Request, Scan};

/// The store's clock is read at least this often, in case it is set.
const LONGEST_NAP: Duration = Duration::from_secs(1);
/// After a longer leap of the clock, or outage, the ticks in between are passed over.
const LONGEST_LEAP: Duration = Duration::from_secs(60);

pub(super) async fn follow(cluster: Cluster, jobs: Arc<Jobs>, keeper: Weak<Timekeeper>) {
    let tell = |index: usize, scheduled| {
        let job = jobs.specs()[index].name.clone();
        keeper.upgrade().inspect(|keeper| (keeper.listener)(&Notice::WouldRun { job, scheduled }));
    };
    let next = |index: usize, after| {
        Some((jobs.specs()[index].when.schedule()?.next_after(after)?, index))
    };
    let (all, mut last) = (0..jobs.specs().len(), store_time(&cluster).await);
    let at_start = all.clone().filter(|&index| matches!(jobs.specs()[index].when, When::Start));
    at_start.for_each(|index| tell(index, last));
    let plan = |now| all.clone().filter_map(|index| next(index, now)).collect();
    let mut agenda: BTreeSet<(Timestamp, usize)> = plan(last);
    while let Some(&(first, _)) = agenda.first() {
        tokio::time::sleep(apart(first, last).min(LONGEST_NAP)).await;
        let now = store_time(&cluster).await;
        if apart(std::mem::replace(&mut last, now), now) > LONGEST_LEAP {
            agenda = plan(now);
        }
        while let Some(&(tick, index)) = agenda.first().filter(|(tick, _)| *tick <= now) {
            tell(index, tick);
            agenda.pop_first();
            agenda.extend(next(index, tick));
        }
    }
}

fn apart(one: Timestamp, other: Timestamp) -> Duration {
    Duration::from_micros(one.as_microsecond().abs_diff(other.as_microsecond()))
}

async fn store_time(cluster: &Cluster) -> Timestamp {
    loop {
        match cluster.records(Request::Scan(Scan::key(""))).await {
            Ok(Answer::Page(page)) => return timestamp(page.now),
            _ => tokio::time::sleep(LONGEST_NAP).await,
        }
    }
}
