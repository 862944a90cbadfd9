//! Readings of the queues, and their depths and rates over time.
//!
//! The first look starts the sampling, and it ends when nobody has looked for as long as the charts
//! reach back. So a node whose console is closed asks nobody.

use std::collections::{BTreeMap, VecDeque};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use jiff::Timestamp;
use serde::Serialize;
use tenure::Name;
use tenure::queue::{Destination, Group, QueueStatus, Totals};
use tokio::time::{Instant, sleep};

use crate::http::brokers;
use crate::http::component::App;
use crate::http::lock;
use crate::http::refusal::Refusal;

const SPAN: Duration = Duration::from_secs(15 * 60);
/// Looks that come closer together share one reading.
const FRESH_FOR: Duration = Duration::from_millis(900);
const UNWATCHED_INTERVAL: Duration = Duration::from_secs(5);
/// All queues share these, so the charts of thousands of queues reach less far back.
const MOST_SAMPLES: usize = 200_000;

/// A topic's subscriptions that have no name count as one.
pub type Key = (Destination, Option<String>);

pub struct Traffic {
    app: App,
    /// It is locked while a reading is under way.
    last: tokio::sync::Mutex<Option<Arc<Reading>>>,
    trends: Mutex<BTreeMap<Key, VecDeque<Sample>>>,
    /// `None` while nothing samples.
    looked_at: Mutex<Option<Instant>>,
}

pub struct Reading {
    at: Instant,
    pub groups: BTreeMap<Group, Seat>,
    pub queues: BTreeMap<Key, QueueStatus>,
}

#[derive(Clone, Serialize)]
pub struct Seat {
    pub owner: Option<Name>,
    pub failover: Option<Name>,
    pub answered: bool,
}

#[derive(Clone, Copy, Serialize)]
pub struct Sample {
    /// In milliseconds since 1970.
    at: i64,
    depth: u64,
    /// Messages a second since the sample before; `None` across a change of owner.
    sent: Option<f32>,
    acknowledged: Option<f32>,
}

impl Traffic {
    pub fn new(app: App) -> Arc<Self> {
        let (last, trends, looked_at) = Default::default();
        Arc::new(Self { app, last, trends, looked_at })
    }

    /// The queues as they are now.
    pub async fn look(self: Arc<Self>) -> Result<Arc<Reading>, Refusal> {
        if lock(&self.looked_at).replace(Instant::now()).is_none() {
            tokio::spawn(self.clone().keep_sampling());
        }
        self.read().await
    }

    /// The last `count` samples of a queue, oldest first.
    pub fn trend(&self, key: &Key, count: usize) -> Vec<Sample> {
        let trends = lock(&self.trends);
        let Some(trend) = trends.get(key) else { return Vec::new() };
        trend.range(trend.len().saturating_sub(count)..).copied().collect()
    }

    async fn keep_sampling(self: Arc<Self>) {
        while lock(&self.looked_at).take_if(|at| at.elapsed() > SPAN).is_none() {
            sleep(UNWATCHED_INTERVAL).await;
            _ = self.read().await;
        }
        lock(&self.trends).clear();
        *self.last.lock().await = None;
    }

    async fn read(&self) -> Result<Arc<Reading>, Refusal> {
        let mut last = self.last.lock().await;
        if let Some(fresh) = last.as_ref().filter(|it| it.at.elapsed() < FRESH_FOR) {
            return Ok(fresh.clone());
        }
        let reading = Arc::new(Reading::of(brokers::reports(&self.app).await?));
        self.sample(&reading, last.as_deref());
        Ok(last.insert(reading).clone())
    }

    fn sample(&self, now: &Reading, before: Option<&Reading>) {
        let (at, mut trends) = (Timestamp::now().as_millisecond(), lock(&self.trends));
        // A queue keeps its past while its group fails over.
        trends.retain(|key, _| {
            now.queues.contains_key(key) || now.seat(&key.0).is_some_and(|it| !it.answered)
        });
        let most = (MOST_SAMPLES / now.queues.len().max(1)).max(2);
        for (key, queue) in &now.queues {
            let rate = |count: fn(&Totals) -> u64| now.rate(before?, key, count);
            let trend = trends.entry(key.clone()).or_default();
            let expired = trend.partition_point(|it| at - it.at > SPAN.as_millis() as i64);
            trend.drain(..expired.max((trend.len() + 1).saturating_sub(most)));
            trend.push_back(Sample {
                at,
                depth: queue.waiting + queue.held + queue.delayed,
                sent: rate(|it| it.sent),
                acknowledged: rate(|it| it.acknowledged),
            });
        }
    }
}

impl Reading {
    fn of(reports: Vec<brokers::GroupReport>) -> Self {
        let mut reading =
            Self { at: Instant::now(), groups: BTreeMap::new(), queues: BTreeMap::new() };
        for brokers::GroupReport { group, owner, failover, queues } in reports {
            reading.groups.insert(group, Seat { owner, failover, answered: queues.is_some() });
            for queue in queues.into_iter().flatten() {
                let key = (queue.destination.clone(), queue.subscription.clone());
                reading.queues.entry(key).and_modify(|sum| add(sum, &queue)).or_insert(queue);
            }
        }
        reading
    }

    pub fn seat(&self, destination: &Destination) -> Option<&Seat> {
        self.groups.get(&destination.group())
    }

    /// The dead letters of a queue or a topic; or the queue itself, if it is of dead letters.
    pub fn letters(&self, destination: &Destination) -> Option<&QueueStatus> {
        let letters = destination.dead_letters().unwrap_or_else(|| destination.clone());
        self.queues.get(&(letters, None))
    }

    /// Each owner counts from zero.
    fn rate(&self, before: &Self, key: &Key, count: fn(&Totals) -> u64) -> Option<f32> {
        let [(owner, total), (earlier_owner, earlier)] = [self, before].map(|it| {
            (it.seat(&key.0).map(|it| &it.owner), it.queues.get(key).map(|it| count(&it.totals)))
        });
        let added = total?.checked_sub(earlier?).filter(|_| owner == earlier_owner)?;
        Some(added as f32 / (self.at - before.at).as_secs_f32())
    }
}

fn add(sum: &mut QueueStatus, other: &QueueStatus) {
    sum.waiting += other.waiting;
    sum.held += other.held;
    sum.delayed += other.delayed;
    sum.bytes += other.bytes;
    sum.consumers += other.consumers;
    sum.totals.sent += other.totals.sent;
    sum.totals.acknowledged += other.totals.acknowledged;
    sum.totals.expired += other.totals.expired;
    sum.totals.dead_lettered += other.totals.dead_lettered;
    sum.damaged.extend_from_slice(&other.damaged);
}
