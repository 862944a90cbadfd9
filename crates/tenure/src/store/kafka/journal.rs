//! The arbiter among Tenure's members: one partition, to which each call is appended.
//!
//! The order of the partition is the order of the calls, and the broker's stamp is the store's
//! clock. A call is answered by this process's own replay, once that has come to it.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use tenure_core::rules::{self, Tables, WallTime};
use tokio::sync::oneshot;

use super::brokers::Brokers;
use super::entry::{Entry, Part, Step};
use super::errors::{Fallible, unknown};
use super::follower::Follower;
use super::partition;
use super::replica::{Answer, Replica};
use crate::basis::{Call, Reply};
use crate::store::any_cluster;
use crate::store::hints::Subscribers;
use crate::store::misconfigured;
use crate::{Lease, Name, StoreError, lock};

/// How long after its acknowledgement an entry is left to the tail to bring.
const TAIL_LAG: Duration = Duration::from_millis(20);

/// How long a reading of the broker's clock is carried forward by this host's.
const CLOCK_LIFE: Duration = Duration::from_secs(60);

/// A reading that is behind the last by less than this is late, and the clock has not stepped.
const CLOCK_JITTER: WallTime = 50_000;

/// How long a call may wait for the snapshot that it began. Its process may be about to exit, and
/// there may be no other.
const SNAPSHOT_WAIT: Duration = Duration::from_millis(250);

const PART_BYTES: usize = 256 * 1024;

pub struct Journal {
    brokers: Arc<Brokers>,
    pub follower: Follower<Replica>,
    clock: Mutex<Option<(WallTime, Instant)>>,
    is_snapshotting: AtomicBool,
}

struct Waiting<'a>(&'a Follower<Replica>, u64);

impl Drop for Waiting<'_> {
    fn drop(&mut self) {
        self.0.peek(|replica| replica.waiters.remove(&self.1));
    }
}

fn nonce() -> u64 {
    u64::from_ne_bytes(crate::random())
}

impl Journal {
    pub fn new(brokers: Arc<Brokers>, subscribers: Arc<Subscribers>) -> Self {
        let replica = Replica::new(subscribers);
        Self {
            follower: Follower::new(brokers.clone(), &brokers.settings.journal, 0, replica),
            brokers,
            clock: Mutex::default(),
            is_snapshotting: AtomicBool::new(false),
        }
    }

    /// Sees that there is a state, and that a loss of history has been reported.
    pub async fn prepare(self: &Arc<Self>) -> Fallible<()> {
        while self.generation().is_err() {
            self.follower.catch_up().await?;
            let at = self.follower.next_offset();
            match self.generation() {
                Err(error) if error.is_transient() => self.begin(at).await?,
                other => drop(other?),
            }
        }
        if let Some(known) = self.follower.peek(|replica| replica.lost) {
            self.step(&any_cluster(), Call::Forget { known: Some(known) }, Vec::new()).await?;
            self.follower.peek(|replica| replica.lost.take_if(|lost| *lost == known));
        }
        Ok(())
    }

    async fn begin(&self, at: i64) -> Fallible<()> {
        if self.follower.read(|replica| Ok(replica.is_somebody_elses()))? {
            let topic = &self.brokers.settings.journal;
            return Err(misconfigured(format!("the topic '{topic}' is not a journal of Tenure's")));
        }
        self.append(&Entry::Begin { at, generation: nonce() }).await
    }

    pub fn generation(&self) -> Fallible<u64> {
        self.follower.read(|replica| Ok(replica.state()?.generation))
    }

    /// The broker's clock, as near as this process can tell.
    pub fn now(&self) -> WallTime {
        let carried = lock(&self.clock).map_or(0, carry);
        carried.max(self.follower.peek(|replica| replica.time))
    }

    /// The tables as far as they have been replayed. `look` must not change them.
    pub fn look<T>(
        &self,
        cluster: &Name,
        look: impl FnOnce(&mut dyn Tables) -> Fallible<T>,
    ) -> Fallible<T> {
        self.follower.read(|replica| look(&mut replica.state()?.tables.tables(cluster)))
    }

    /// Answers a call that changes nothing, from what has been replayed.
    pub fn answer(&self, cluster: &Name, call: &Call) -> Fallible<Reply> {
        let now = self.now();
        self.look(cluster, |tables| Ok(rules::apply(tables, now, call)?.reply))
    }

    pub fn lease(&self, cluster: &Name, name: &Name) -> Fallible<Option<Lease>> {
        match self.answer(cluster, &Call::Read { name: name.clone() })? {
            Reply::Leases(mut leases) => Ok(leases.pop()),
            _ => Err(StoreError::misfit()),
        }
    }

    /// Brings the replay and the clock up to date.
    pub async fn refresh(self: &Arc<Self>, cluster: &Name) -> Fallible<()> {
        if lock(&self.clock).is_some_and(|(_, at)| at.elapsed() < CLOCK_LIFE) {
            self.follower.catch_up().await?;
            return self.prepare().await;
        }
        // Only a write is told the time. This one changes nothing.
        self.write(cluster, Call::Sweep, Vec::new()).await.map(drop)
    }

    pub async fn write(
        self: &Arc<Self>,
        cluster: &Name,
        call: Call,
        queues: Vec<Name>,
    ) -> Fallible<Answer> {
        self.prepare().await?;
        let is_urgent = call.is_heartbeat() || matches!(call, Call::Write(_));
        let answer = self.step(cluster, call, queues).await?;
        if self.follower.peek(|replica| replica.wants_snapshot())
            && !self.is_snapshotting.swap(true, Ordering::Relaxed)
        {
            let journal = self.clone();
            let snapshot = tokio::spawn(async move {
                // A later write tries again, and `doctor` reports a right that is missing.
                _ = journal.snapshot().await;
                journal.is_snapshotting.store(false, Ordering::Relaxed);
            });
            if !is_urgent {
                _ = tokio::time::timeout(SNAPSHOT_WAIT, snapshot).await;
            }
        }
        Ok(answer)
    }

    pub async fn discard(&self, cluster: &Name) -> Fallible<()> {
        self.append(&Entry::Discard(cluster.clone())).await
    }

    async fn step(&self, cluster: &Name, call: Call, queues: Vec<Name>) -> Fallible<Answer> {
        let (nonce, (sender, mut answer)) = (nonce(), oneshot::channel());
        self.follower.peek(|replica| replica.waiters.insert(nonce, sender));
        let _waiting = Waiting(&self.follower, nonce);
        self.append(&Entry::Step(Step { nonce, cluster: cluster.clone(), call, queues })).await?;
        if self.follower.is_tailing()
            && let Ok(Ok(answer)) = tokio::time::timeout(TAIL_LAG, &mut answer).await
        {
            return answer;
        }
        self.follower.catch_up().await.map_err(after_writing)?;
        answer.try_recv().unwrap_or_else(|_| {
            self.generation()?;
            Err(unknown("the journal moved on before the call's answer was read"))
        })
    }

    async fn append(&self, entry: &Entry) -> Fallible<()> {
        let route = self.follower.route().await?;
        let produced = partition::append(&self.brokers, &route, entry.encode()).await?;
        let time = produced.appended_at.ok_or_else(|| {
            misconfigured(format!("set message.timestamp.type=LogAppendTime on '{}'", route.topic))
        })? * 1000;
        let mut clock = lock(&self.clock);
        let carried = clock.map(carry).filter(|it| (time..time + CLOCK_JITTER).contains(it));
        *clock = Some((carried.unwrap_or(time), Instant::now()));
        Ok(())
    }

    /// Writes the state, then drops what precedes the snapshot before it: a reader that is a little
    /// behind can then still go on.
    async fn snapshot(&self) -> Fallible<()> {
        let snapshot = self.follower.read(Replica::snapshot)?;
        let (mut rest, mut pieces) = (snapshot.text.as_str(), Vec::new());
        while !rest.is_empty() {
            let piece;
            (piece, rest) = rest.split_at(rest.floor_char_boundary(PART_BYTES));
            pieces.push(piece);
        }
        let (nonce, after, count) = (nonce(), snapshot.after, pieces.len());
        for (index, text) in pieces.into_iter().map(String::from).enumerate() {
            self.append(&Entry::Part(Part { nonce, after, index, count, text })).await?;
        }
        self.trim(snapshot.previous).await
    }

    pub async fn trim(&self, before: i64) -> Fallible<()> {
        let route = self.follower.route().await?;
        self.brokers.leader(&route).await?.delete_before(&route, before).await
    }
}

fn carry((time, at): (WallTime, Instant)) -> WallTime {
    time.saturating_add(at.elapsed().as_micros() as WallTime)
}

/// Once a call is in the journal, no passing failure may say that it was not sent.
pub fn after_writing(error: StoreError) -> StoreError {
    if error.is_transient() { unknown(error.to_string()) } else { error }
}
