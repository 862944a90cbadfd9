//! Keeps a fold of one partition up to date, and notices when the partition's past has changed.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use krafka::__private::protocol::RecordBatch;
use tokio::sync::watch;

use super::brokers::{Brokers, Link, Route};
use super::errors::{Backoff, Fallible, unknown};
use super::partition::{Edge, Fetched, Mark};
use crate::{StoreError, lock};

/// How long the broker holds a fetch that has nothing to bring.
const LONG_POLL: Duration = Duration::from_secs(10);

/// A long poll that is overtaken by this much has lost its connection.
const OVERTAKEN: Duration = Duration::from_secs(1);

/// What is made of a partition's batches.
pub trait Fold: Send {
    fn take(&mut self, mark: Mark, batch: RecordBatch);

    /// The partition will be read again from its start: because what was read is `lost`, or only
    /// because the reader fell behind.
    fn restart(&mut self, lost: bool);
}

pub struct Follower<F> {
    brokers: Arc<Brokers>,
    topic: String,
    partition: i32,
    progress: Mutex<Progress<F>>,
    moved: watch::Sender<()>,
    is_tailing: AtomicBool,
}

struct Progress<F> {
    fold: F,
    place: Place,
    topic_id: Option<[u8; 16]>,
    /// Whether it has reached the end since it last started.
    is_whole: bool,
}

#[derive(Clone, Copy, Default)]
struct Place {
    /// Counts restarts, so that an answer from before one is not used after it.
    reading: u64,
    last: Option<Mark>,
    next: i64,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Fetch {
    /// Reads the last batch again, to see that it is still there. The others follow such a one on
    /// its connection, and to a leader of the same epoch.
    Checking,
    Onward,
    Waiting,
}

impl<F: Fold> Follower<F> {
    pub fn new(brokers: Arc<Brokers>, topic: &str, partition: i32, fold: F) -> Self {
        let progress = Progress { fold, place: Place::default(), topic_id: None, is_whole: false };
        Self {
            brokers,
            topic: topic.to_owned(),
            partition,
            progress: Mutex::new(progress),
            moved: watch::Sender::new(()),
            is_tailing: AtomicBool::new(false),
        }
    }

    /// The fold, which is never older than it was at an earlier call unless records were lost.
    pub fn read<T>(&self, look: impl FnOnce(&mut F) -> Fallible<T>) -> Fallible<T> {
        let mut progress = lock(&self.progress);
        if !progress.is_whole {
            return Err(unknown(format!("the topic '{}' is being read anew", self.topic)));
        }
        look(&mut progress.fold)
    }

    /// The fold, however far it has come.
    pub fn peek<T>(&self, look: impl FnOnce(&mut F) -> T) -> T {
        look(&mut lock(&self.progress).fold)
    }

    pub fn next_offset(&self) -> i64 {
        lock(&self.progress).place.next
    }

    pub fn is_tailing(&self) -> bool {
        self.is_tailing.load(Ordering::Relaxed)
    }

    pub async fn route(&self) -> Fallible<Route> {
        self.brokers.route(&self.topic, self.partition).await
    }

    /// Takes in all that was acknowledged before this call. A dropped future keeps what it has read.
    pub async fn catch_up(&self) -> Fallible<()> {
        let route = self.route().await?;
        let mut link = self.brokers.leader(&route).await?;
        self.read_to_end(&mut link, &route).await
    }

    /// Only the first fetch goes back: an answer ends with its segment, so one that starts at the
    /// last batch may bring nothing else.
    async fn read_to_end(&self, link: &mut Link<'_>, route: &Route) -> Fallible<()> {
        let mut fetch = Fetch::Checking;
        while !self.advance(link, route, fetch).await? {
            fetch = Fetch::Onward;
        }
        Ok(())
    }

    /// Takes in each batch as it comes, for as long as it is polled.
    pub async fn tail(&self) {
        let mut backoff = Backoff::default();
        loop {
            _ = self.tail_on_one_connection(&mut backoff).await;
            backoff.pause().await;
        }
    }

    async fn tail_on_one_connection(&self, backoff: &mut Backoff) -> Fallible<()> {
        struct Lowered<'a>(&'a AtomicBool);
        impl Drop for Lowered<'_> {
            fn drop(&mut self) {
                self.0.store(false, Ordering::Relaxed);
            }
        }

        let route = self.route().await?;
        let mut link = self.brokers.leader(&route).await?;
        self.read_to_end(&mut link, &route).await?;
        let _flag = Lowered(&self.is_tailing);
        self.is_tailing.store(true, Ordering::Relaxed);
        loop {
            let mut moved = self.moved.subscribe();
            let overtaken = async {
                _ = moved.changed().await;
                tokio::time::sleep(OVERTAKEN).await;
            };
            tokio::select! {
                biased;
                result = self.advance(&mut link, &route, Fetch::Waiting) => result?,
                () = overtaken => return Err(StoreError::timed_out()),
            };
            *backoff = Backoff::default();
        }
    }

    /// One fetch. Returns whether it reached the end.
    async fn advance(&self, link: &mut Link<'_>, route: &Route, fetch: Fetch) -> Fallible<bool> {
        let from = lock(&self.progress).place;
        let expected = from.last.filter(|_| fetch == Fetch::Checking);
        let wait = if fetch == Fetch::Waiting { LONG_POLL } else { Duration::ZERO };
        let fetched = link.fetch(route, expected.map_or(from.next, |it| it.offset), wait).await?;
        let Some(fetched) = fetched.filter(|it| expected.is_none() || !it.batches.is_empty())
        else {
            let end = link.edge(route, Edge::End).await?;
            let start = link.edge(route, Edge::Start).await?;
            let mut progress = lock(&self.progress);
            if progress.place.reading == from.reading {
                let lost = from.last.is_some_and(|last| end <= last.offset);
                progress.restart(route, start, lost);
            }
            return Ok(false);
        };
        let mut progress = lock(&self.progress);
        if progress.place.reading != from.reading {
            return Ok(false);
        }
        let first = fetched.batches.first().map(|&(mark, _)| mark);
        if progress.is_of_another_topic(route) || (expected.is_some() && expected != first) {
            progress.restart(route, 0, true);
            return Ok(false);
        }
        progress.topic_id = Some(route.topic_id);
        let before = progress.place.next;
        let is_at_end = progress.take(fetched);
        self.moved.send_if_modified(|()| progress.place.next != before);
        Ok(is_at_end)
    }
}

impl<F: Fold> Progress<F> {
    fn is_of_another_topic(&self, route: &Route) -> bool {
        self.topic_id.is_some_and(|id| id != route.topic_id)
    }

    fn restart(&mut self, route: &Route, next: i64, lost: bool) {
        self.fold.restart(lost || self.is_of_another_topic(route));
        self.place = Place { reading: self.place.reading + 1, last: None, next };
        (self.topic_id, self.is_whole) = (Some(route.topic_id), false);
    }

    fn take(&mut self, Fetched { batches, end }: Fetched) -> bool {
        let was_empty = batches.is_empty();
        for (mark, batch) in batches {
            let next = mark.offset + i64::from(batch.last_offset_delta) + 1;
            if next > self.place.next {
                (self.place.last, self.place.next) = (Some(mark), next);
                self.fold.take(mark, batch);
            }
        }
        let is_at_end = was_empty || self.place.next >= end;
        self.is_whole |= is_at_end;
        is_at_end
    }
}
