//! Reading and steering a cluster of nodes. All of it goes through the store, so it needs no node.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use futures_util::{StreamExt, stream};
use tenure_core::node::{ClusterState, Goal, Mirror, keys};
use tokio::sync::Mutex;
use tokio::time::Instant;

use super::{Entry, Event, EventKind, Order, Overview, Progress};
use crate::basis::BoxStream;
use crate::clock::wall;
use crate::records::{Answer, Commit, PAGE_RECORDS, Page, Record, Request, Scan, Version};
use crate::{Cluster, Name, Result, StoreError, StoreErrorKind};

/// How often an order is tried while others change the same thing, or its outcome is unknown.
const ORDER_ATTEMPTS: u32 = 8;
const FOLLOW_INTERVAL: Duration = Duration::from_millis(200);

/// The operations controller of a cluster. Clones share what they have read.
#[derive(Clone, Debug)]
pub struct Controller {
    cluster: Cluster,
    mirror: Arc<Mutex<Mirror>>,
}

/// An [`Order`] that is stored.
#[derive(Clone, Debug)]
pub struct Ticket {
    controller: Controller,
    goal: Goal,
}

impl Cluster {
    /// The controller of this cluster's nodes. Fails on a store without records.
    pub fn controller(&self) -> Result<Controller> {
        self.store.records()?;
        Ok(Controller { cluster: self.clone(), mirror: Arc::default() })
    }
}

impl Controller {
    /// The cluster.
    pub fn cluster(&self) -> &Cluster {
        &self.cluster
    }

    /// Who coordinates, and what runs where. Dropping the future has no effect.
    pub async fn overview(&self) -> Result<Overview> {
        self.look(|_, overview| overview).await
    }

    /// Stores an order, with an event that says `by` asked. The coordinator carries it out.
    ///
    /// After a store's error, or if the future is dropped, the order may still be stored.
    pub async fn order(&self, order: &Order, by: &Name) -> Result<Ticket> {
        let request = u64::from_ne_bytes(crate::random());
        let mut failure =
            StoreError::new(StoreErrorKind::Refused, "others keep changing it; try again");
        for _ in 0..ORDER_ATTEMPTS {
            let prepare =
                |state: &_, overview| order.prepare((state, &overview), request, by, wall());
            let (commit, goal) = self.look(prepare).await??;
            let ticket = Ticket { controller: self.clone(), goal };
            let Some(commit) = commit else { return Ok(ticket) };
            match self.cluster.records(Request::Commit(commit)).await {
                Ok(Answer::Committed(_)) => return Ok(ticket),
                Ok(_) => {}
                Err(crate::Error::Store(error)) if error.kind() == StoreErrorKind::Unknown => {
                    failure = error
                }
                Err(error) => return Err(error),
            }
        }
        Err(failure.into())
    }

    /// Adds to the history that `by` asked to do `what` about `subject`, for requests that are not
    /// [`Order`]s. If the future is dropped, this may or may not happen.
    pub async fn record_request(&self, subject: &Name, what: &str, by: &Name) -> Result<()> {
        let event =
            Event { by: Some(by.clone()), ..Event::new(wall(), EventKind::Ordered, subject, what) };
        self.announce(&event).await
    }

    pub(super) async fn announce(&self, event: &Event) -> Result<()> {
        let mut commit = Commit::default();
        keys::announce(&mut commit.writes, [event]);
        self.cluster.records(Request::Commit(commit)).await.map(drop)
    }

    /// The last `count` events, oldest first. The store keeps 10,000.
    pub async fn events(&self, count: u32) -> Result<Vec<Entry>> {
        let last = Scan {
            reverse: true,
            limit: count.clamp(1, PAGE_RECORDS),
            ..Scan::under(keys::EVENTS)
        };
        let mut records = self.scan(last, count as usize).await?;
        records.truncate(count as usize);
        Ok(records.iter().rev().map(Entry::read).collect())
    }

    /// The events past the id `after`, and then each as it happens. An outage yields one error, and
    /// the stream then goes on where it was.
    pub fn follow_events(&self, after: i64) -> BoxStream<'static, Result<Entry>> {
        let start = Follower {
            controller: self.clone(),
            after: Version(after),
            signal: None,
            unread: VecDeque::new(),
        };
        let entries = stream::unfold((start, false), |(mut follower, mut failing)| async move {
            loop {
                match follower.next().await {
                    Ok(Some(entry)) => return Some((Ok(entry), (follower, false))),
                    Ok(None) => failing = false,
                    Err(error) if !failing => return Some((Err(error), (follower, true))),
                    Err(_) => {}
                }
                tokio::time::sleep(FOLLOW_INTERVAL).await;
            }
        });
        entries.boxed()
    }

    async fn look<T>(&self, read: impl FnOnce(&ClusterState, Overview) -> T) -> Result<T> {
        // Taken out, so that a slow store holds up nobody else, and a dropped future spoils nothing.
        let mut mirror = std::mem::take(&mut *self.mirror.lock().await);
        while !mirror.accept(self.cluster.records(mirror.request()).await?)? {}
        let mut leases = self.cluster.leases_under(keys::NODE_LEASES).await?;
        leases.extend(self.cluster.lease(keys::coordinator_lease()).await?);
        let result = read(&mirror.state, Overview::new(&mirror.state, &leases));
        *self.mirror.lock().await = mirror;
        Ok(result)
    }

    /// Reads pages until there are `enough` records, or no more.
    pub(crate) async fn scan(&self, scan: Scan, enough: usize) -> Result<Vec<Record>> {
        let (mut next, mut records) = (Some(scan), Vec::new());
        while let Some(scan) = next.filter(|_| records.len() < enough) {
            let page: Page = match self.cluster.records(Request::Scan(scan.clone())).await? {
                Answer::Page(page) => page,
                _ => return Err(StoreError::misfit().into()),
            };
            next = scan.rest(&page);
            records.extend(page.records);
        }
        Ok(records)
    }
}

struct Follower {
    controller: Controller,
    after: Version,
    signal: Option<Version>,
    unread: VecDeque<Record>,
}

impl Follower {
    async fn next(&mut self) -> Result<Option<Entry>> {
        if self.unread.is_empty() {
            let signal =
                self.controller.scan(Scan::key(keys::SIGNAL), 1).await?.pop().map(|it| it.version);
            if signal != self.signal {
                let newer = Scan { newer_than: self.after, ..Scan::under(keys::EVENTS) };
                (self.unread, self.signal) =
                    (self.controller.scan(newer, usize::MAX).await?.into(), signal);
            }
        }
        let record =
            self.unread.pop_front().inspect(|record| self.after = self.after.max(record.version));
        Ok(record.as_ref().map(Entry::read))
    }
}

impl Ticket {
    /// Waits until the order is carried out or stuck, for up to `limit`, and through outages of the
    /// store. Dropping the future has no effect.
    pub async fn wait(&self, limit: Duration) -> Result<Progress> {
        let (since, mut pause) = (Instant::now(), Duration::from_millis(5));
        loop {
            let progress = match self.progress().await {
                Err(crate::Error::Store(error)) if error.is_transient() => {
                    Progress::Pending(format!("the store does not answer: {error}"))
                }
                progress => progress?,
            };
            if !matches!(progress, Progress::Pending(_)) || since.elapsed() >= limit {
                return Ok(progress);
            }
            tokio::time::sleep(pause).await;
            pause = (pause * 3 / 2).min(FOLLOW_INTERVAL);
        }
    }

    async fn progress(&self) -> Result<Progress> {
        let progress = |state: &_, overview| self.goal.progress(state, &overview);
        let progress = self.controller.look(progress).await?;
        #[cfg(feature = "queues")]
        if progress == Progress::Done {
            return self.controller.cluster.arrival_of(self.goal.queue_groups()).await;
        }
        Ok(progress)
    }
}
