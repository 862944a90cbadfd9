//! Reading and steering a cluster's jobs. All of it goes through the store, so it needs no node.

use tenure_core::cron::{JobOrder, Prepared, Refusal, Replica};
use tenure_core::node::{Event, EventKind, keys};

use super::{Cancelled, CrontabVersion, Listing, RunRecord, Survey, Timestamp};
use crate::clock::wall;
use crate::node::Controller;
use crate::records::{Answer, Commit, Request};
use crate::{Cluster, Error, Name, Result, StoreError, StoreErrorKind};

/// How often an order is tried while nodes change the same job.
const ORDER_ATTEMPTS: u32 = 20;

/// The jobs of a cluster, for an operator.
///
/// Dropping a read has no effect. After a store's error, or if its future is dropped, an order may
/// still be stored. Each order adds an event that says `by` asked.
#[derive(Clone, Debug)]
pub struct Cron {
    controller: Controller,
}

impl Cluster {
    /// This cluster's jobs. Fails on a store without records.
    pub fn cron(&self) -> Result<Cron> {
        Ok(Cron { controller: self.controller()? })
    }
}

impl Cron {
    /// The crontab in force, its nodes and its jobs. It reads the record of every job.
    pub async fn list(&self) -> Result<Listing> {
        Ok(self.read().await?.listing())
    }

    /// The last `count` ticks of one job, or of all, oldest first. Those that wait or run are among
    /// them. A job keeps its last 1,000 entries; fewer, down to 10, if there are over 100 jobs.
    pub async fn runs(&self, job: Option<&Name>, count: usize) -> Result<Vec<RunRecord>> {
        self.survey().await?.runs(job, count).await
    }

    /// Reads the record of every job once, for several questions about them.
    pub async fn survey(&self) -> Result<Survey> {
        Ok(Survey { controller: self.controller.clone(), replica: self.read().await? })
    }

    /// Asks for one more run of `job`, even if it is paused; of a local job, on every node. Returns
    /// the instant under which [`Cron::runs`] shows it.
    pub async fn run(&self, job: &Name, by: &Name) -> Result<Timestamp> {
        Ok(self.order(job, JobOrder::Run, "run", by).await?.at)
    }

    /// Has the job's ticks skipped until [`Cron::resume`]. Runs in progress go on. A local job is
    /// paused on every node that has had it, also on those that are down.
    pub async fn pause(&self, job: &Name, by: &Name) -> Result<()> {
        self.order(job, JobOrder::Pause, "pause", by).await.map(drop)
    }

    /// Ends a [`Cron::pause`]. The ticks in between are not caught up on.
    pub async fn resume(&self, job: &Name, by: &Name) -> Result<()> {
        self.order(job, JobOrder::Resume, "resume", by).await.map(drop)
    }

    /// Has the job's runs stopped, and drops those that wait: all, or those of one tick. None of
    /// them is retried.
    pub async fn cancel(
        &self,
        job: &Name,
        scheduled: Option<Timestamp>,
        by: &Name,
    ) -> Result<Cancelled> {
        Ok(self.order(job, JobOrder::Cancel(scheduled), "cancel", by).await?.cancelled)
    }

    /// Has the crontab of the live node labelled `node` put in force. That takes asking only when
    /// nodes with new labels bring back an earlier crontab.
    pub async fn activate(&self, node: &Name, by: &Name) -> Result<CrontabVersion> {
        let what = format!("put the crontab of {} in force", node.as_str());
        self.store(node, &what, by, |replica| {
            replica.prepare_activation(node).ok_or_else(|| Error::NoCrontab(node.clone()))
        })
        .await
    }

    async fn order(&self, job: &Name, order: JobOrder, verb: &str, by: &Name) -> Result<Prepared> {
        let what = format!("{verb} the job '{}'", job.as_str());
        self.store(job, &what, by, |replica| match replica.prepare(job, order) {
            Ok(mut prepared) => Ok((std::mem::take(&mut prepared.commit), prepared)),
            Err(Refusal::NoSuchJob) => Err(Error::NoSuchJob(job.clone())),
            Err(Refusal::Job(flaw)) => Err(Error::Job(job.clone(), flaw)),
        })
        .await
    }

    /// A commit in doubt is not tried again, since a second `run` would be a second run.
    async fn store<T>(
        &self,
        subject: &Name,
        what: &str,
        by: &Name,
        prepare: impl Fn(&Replica) -> Result<(Commit, T)>,
    ) -> Result<T> {
        let mut replica = self.read().await?;
        for _ in 0..ORDER_ATTEMPTS {
            let (mut commit, result) = prepare(&replica)?;
            let event = Event::new(wall(), EventKind::Ordered, subject, what);
            keys::announce(&mut commit.writes, [&Event { by: Some(by.clone()), ..event }]);
            if let Answer::Committed(_) = self.cluster().records(Request::Commit(commit)).await? {
                return Ok(result);
            }
            self.refresh(&mut replica).await?;
        }
        Err(StoreError::new(StoreErrorKind::Refused, "others keep changing it; try again").into())
    }

    async fn read(&self) -> Result<Replica> {
        let mut replica = Replica::default();
        self.refresh(&mut replica).await?;
        Ok(replica)
    }

    async fn refresh(&self, replica: &mut Replica) -> Result<()> {
        replica.mark_stale();
        while !replica.accept(self.cluster().records(replica.request()).await?)? {}
        replica.forget_departed(&self.cluster().leases_under(keys::NODE_LEASES).await?);
        Ok(())
    }

    fn cluster(&self) -> &Cluster {
        self.controller.cluster()
    }
}
