//! The roles of `__coordination_state`, read from the partitions that this process has a use for.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use futures_util::{StreamExt, TryStreamExt, stream};
use krafka::__private::protocol::RecordBatch;

use super::brokers::{Brokers, Route};
use super::errors::Fallible;
use super::follower::{Fold, Follower};
use super::journal::Journal;
use super::layout::{self, Change, STATE_TOPIC, Signature};
use super::partition::{self, Mark};
use super::role::{Role, View};
use crate::basis::Hint;
use crate::store::hints::Subscribers;
use crate::{MemberId, lock};

/// How long a partition is watched after a standby last looked at it.
const WATCH_TIME: Duration = Duration::from_secs(5);

/// Partitions that are read at once for a list.
const ABREAST: usize = 4;

/// The key of the control record that commits a transaction.
const COMMIT: &[u8] = &[0, 0, 0, 1];

pub struct Board {
    brokers: Arc<Brokers>,
    journal: Arc<Journal>,
    subscribers: Arc<Subscribers>,
    partitions: Mutex<HashMap<i32, Arc<Follower<Roles>>>>,
}

/// What one partition has committed.
///
/// Transactions are put together here and not by the broker, which would let one that a dead holder
/// left open hide every later record of every role in the partition.
struct Roles {
    roles: HashMap<String, Role>,
    open: HashMap<i64, Vec<(String, Change, i64)>>,
    /// Whom to nudge at a role's next change.
    watchers: HashMap<String, BTreeSet<MemberId>>,
    watched_until: Option<Instant>,
    subscribers: Arc<Subscribers>,
}

impl Fold for Roles {
    fn take(&mut self, mark: Mark, batch: RecordBatch) {
        let changes = batch.records.iter().filter_map(|record| {
            let (role, change) = Change::decode(record)?;
            Some((role, change, mark.offset + i64::from(record.offset_delta)))
        });
        let committed = if batch.attributes.is_control_batch {
            let commits = batch.records.first().is_some_and(|it| it.key.as_deref() == Some(COMMIT));
            self.open.remove(&batch.producer_id).filter(|_| commits).unwrap_or_default()
        } else if batch.attributes.is_transactional {
            return self.open.entry(batch.producer_id).or_default().extend(changes);
        } else {
            changes.collect()
        };
        for (name, change, offset) in committed {
            for member in self.watchers.remove(&name).unwrap_or_default() {
                self.subscribers.send(member, Hint::Look);
            }
            let mut role = self.roles.remove(&name).unwrap_or_default();
            role.apply(change, offset, Instant::now());
            self.roles.extend((!role.is_empty()).then_some((name, role)));
        }
    }

    fn restart(&mut self, _: bool) {
        (self.roles, self.open) = Default::default();
    }
}

impl Board {
    pub fn new(
        brokers: Arc<Brokers>,
        journal: Arc<Journal>,
        subscribers: Arc<Subscribers>,
    ) -> Self {
        Self { brokers, journal, subscribers, partitions: Mutex::default() }
    }

    pub async fn route(&self, role: &str) -> Fallible<Route> {
        let routes = self.brokers.routes(STATE_TOPIC).await?;
        Ok(routes[layout::partition_of(role.as_bytes(), routes.len())].clone())
    }

    fn follower(&self, partition: i32) -> Arc<Follower<Roles>> {
        let start = || {
            let roles = Roles {
                roles: HashMap::new(),
                open: HashMap::new(),
                watchers: HashMap::new(),
                watched_until: None,
                subscribers: self.subscribers.clone(),
            };
            Arc::new(Follower::new(self.brokers.clone(), STATE_TOPIC, partition, roles))
        };
        lock(&self.partitions).entry(partition).or_insert_with(start).clone()
    }

    async fn catch_up(&self, partitions: BTreeSet<i32>) -> Fallible<()> {
        let each = stream::iter(partitions).map(|partition| {
            let follower = self.follower(partition);
            async move { follower.catch_up().await }
        });
        each.buffer_unordered(ABREAST).try_collect().await
    }

    /// Reads the partitions of `roles` to their ends.
    pub async fn refresh(&self, roles: &[String]) -> Fallible<()> {
        let mut partitions = BTreeSet::new();
        for role in roles {
            partitions.insert(self.route(role).await?.partition);
        }
        self.catch_up(partitions).await
    }

    /// Reads the whole topic, and names its roles.
    pub async fn all_roles(&self) -> Fallible<Vec<String>> {
        let routes = self.brokers.routes(STATE_TOPIC).await?;
        self.catch_up(routes.iter().map(|route| route.partition).collect()).await?;
        let mut all = Vec::new();
        for route in routes.iter() {
            let follower = self.follower(route.partition);
            all.extend(follower.read(|it| Ok(it.roles.keys().cloned().collect::<Vec<_>>()))?);
        }
        Ok(all)
    }

    /// `role` as far as its partition has been read.
    pub async fn view(&self, role: &str) -> Fallible<View> {
        let follower = self.follower(self.route(role).await?.partition);
        Ok(View {
            name: role.to_owned(),
            role: follower.read(|it| Ok(it.roles.get(role).cloned().unwrap_or_default()))?,
            signature: Signature::new(self.journal.generation()?),
            at: Instant::now(),
            clock: self.journal.now(),
            stagger: self.brokers.settings.stagger,
        })
    }

    pub async fn fresh_view(&self, role: &str) -> Fallible<View> {
        self.follower(self.route(role).await?.partition).catch_up().await?;
        self.view(role).await
    }

    /// A view that costs no request while the partition is watched.
    pub async fn recent_view(&self, role: &str) -> Fallible<View> {
        match self.follower(self.route(role).await?.partition).is_tailing() {
            true => self.view(role).await,
            false => self.fresh_view(role).await,
        }
    }

    /// Follows the partition of `role` for a while, and nudges `member` when the role changes.
    pub async fn watch(&self, role: &str, member: MemberId) -> Fallible<()> {
        let follower = self.follower(self.route(role).await?.partition);
        let was_watched = follower.peek(|it| {
            it.watchers.entry(role.to_owned()).or_default().insert(member);
            it.watched_until.replace(Instant::now() + WATCH_TIME).is_some()
        });
        if !was_watched {
            tokio::spawn(async move {
                tokio::select! {
                    () = follower.tail() => {}
                    () = until_unwatched(&follower) => {}
                }
            });
        }
        Ok(())
    }

    /// Registers `member`, or with no time takes its registration back.
    pub async fn register(&self, role: &str, member: &str, at: Option<i64>) -> Fallible<()> {
        let record = Change::Registration { member: member.to_owned(), at }.encode(role);
        partition::append(&self.brokers, &self.route(role).await?, record).await.map(drop)
    }
}

async fn until_unwatched(follower: &Follower<Roles>) {
    loop {
        let until = follower.peek(|it| {
            if it.watched_until.take_if(|until| *until <= Instant::now()).is_some() {
                it.watchers.clear();
            }
            it.watched_until
        });
        let Some(until) = until else { return };
        tokio::time::sleep_until(until.into()).await;
    }
}
