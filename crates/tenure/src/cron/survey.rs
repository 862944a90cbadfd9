//! One reading of a cluster's jobs, and the logs that it leads to.

use futures_util::{StreamExt, TryStreamExt, stream};
use tenure_core::cron::{Log, Replica};

use super::{Listing, RunRecord};
use crate::node::Controller;
use crate::records::{PAGE_RECORDS, Scan};
use crate::{Error, Name, Result};

const CONCURRENT_READS: usize = 4;

/// The jobs as [`Cron::survey`](super::Cron::survey) found them. Dropping a read has no effect.
#[derive(Debug)]
pub struct Survey {
    pub(super) controller: Controller,
    pub(super) replica: Replica,
}

impl Survey {
    /// As [`Cron::list`](super::Cron::list).
    pub fn listing(&self) -> Listing {
        self.replica.listing()
    }

    /// As [`Cron::runs`](super::Cron::runs).
    pub async fn runs(&self, job: Option<&Name>, count: usize) -> Result<Vec<RunRecord>> {
        if let Some(job) = job.filter(|job| !self.replica.knows(job)) {
            return Err(Error::NoSuchJob(job.clone()));
        }
        let mut logs = self.replica.logs(job);
        logs.truncate(count);
        // A tick can have several entries, so only a whole log is sure to hold `count` ticks.
        let entries = if job.is_some() { usize::MAX } else { count.saturating_mul(2).max(20) };
        self.ticks(logs, entries, count).await
    }

    /// The ticks in the last `entries` entries of a job's log, oldest first. A tick has an entry for
    /// each attempt, and a local job has a log for each node.
    pub async fn recent(&self, job: &Name, entries: usize) -> Result<Vec<RunRecord>> {
        self.ticks(self.replica.logs(Some(job)), entries, usize::MAX).await
    }

    async fn ticks(&self, logs: Vec<Log>, entries: usize, count: usize) -> Result<Vec<RunRecord>> {
        let reads = stream::iter(logs).map(|log| self.read(log, entries));
        let mut reads = reads.buffered(CONCURRENT_READS);
        let mut ticks = Vec::new();
        while let Some(more) = reads.try_next().await? {
            ticks.extend(more);
            if ticks.len() / 2 > count {
                keep_last(&mut ticks, count);
            }
        }
        keep_last(&mut ticks, count);
        Ok(ticks)
    }

    async fn read(&self, log: Log, entries: usize) -> Result<Vec<RunRecord>> {
        let limit = u32::try_from(entries).unwrap_or(u32::MAX).min(PAGE_RECORDS);
        let found = self.controller.scan(Scan { limit, ..log.scan.clone() }, entries).await?;
        Ok(log.ticks(&found))
    }
}

fn keep_last(ticks: &mut Vec<RunRecord>, count: usize) {
    ticks.sort_by(|one, other| {
        (one.scheduled, &one.job, &one.node).cmp(&(other.scheduled, &other.job, &other.node))
    });
    ticks.drain(..ticks.len().saturating_sub(count));
}
