//! One cluster as this process sees it: its own members, the documents that it remembers, and the
//! watches that keep some of those current.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::atomic::{AtomicBool, AtomicI64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock, Weak};
use std::time::{Duration, Instant};

use futures_util::StreamExt;
use tenure_core::rules::Stored;
use tokio::task::AbortHandle;

use super::backend::{Backend, Exchange, Found, Key};
use super::bodies::LeaseBody;
use super::strays::Doubts;
use crate::basis::Hint;
use crate::store::hints::Subscribers;
use crate::{LeaseConfig, MemberId, Name, Token, lock};

/// A document that nothing has used for this long, and for at most twice that, is forgotten.
const RETENTION: Duration = Duration::from_secs(30);

pub struct Site {
    pub backend: Arc<dyn Backend>,
    pub cluster: Name,
    /// Whether the next sweep must look, even if the backend has seen nothing happen.
    pub is_unswept: AtomicBool,
    subscribers: Arc<Subscribers>,
    latest_revision: AtomicI64,
    state: Mutex<State>,
}

struct State {
    members: HashMap<MemberId, Resident>,
    documents: HashMap<Key, Remembered>,
    watches: HashMap<Key, Weak<Watch>>,
    /// Counts what is remembered, to tell which exchanges began after it.
    tick: u64,
    pruned_at: Instant,
}

/// A member of this process.
pub struct Resident {
    /// The grants that it has been told of, and has not begun to release.
    pub granted: BTreeMap<Name, Token>,
    /// How many heartbeats it has begun.
    pub beats: usize,
    pub doubts: Doubts,
    watching: BTreeMap<Key, Arc<Watch>>,
    heard_at: Instant,
}

struct Remembered {
    found: Arc<Found>,
    tick: u64,
    is_used: bool,
}

#[derive(Default)]
struct Watch {
    task: OnceLock<AbortHandle>,
    is_current: AtomicBool,
}

impl Drop for Watch {
    fn drop(&mut self) {
        self.task.get().inspect(|task| task.abort());
    }
}

impl Watch {
    fn has_ended(&self) -> bool {
        self.task.get().is_some_and(AbortHandle::is_finished)
    }
}

impl Site {
    pub fn new(backend: Arc<dyn Backend>, cluster: Name, subscribers: Arc<Subscribers>) -> Self {
        let (members, documents, watches) = Default::default();
        let state = State { members, documents, watches, tick: 0, pruned_at: Instant::now() };
        let (is_unswept, latest_revision) = (AtomicBool::new(true), AtomicI64::new(0));
        Self { backend, cluster, is_unswept, subscribers, latest_revision, state: state.into() }
    }

    pub fn admit(&self, member: MemberId) {
        let (granted, doubts, watching) = Default::default();
        let resident = Resident { granted, beats: 0, doubts, watching, heard_at: Instant::now() };
        lock(&self.state).members.entry(member).or_insert(resident);
        self.is_unswept.store(true, Relaxed);
    }

    pub fn dismiss(&self, member: MemberId) {
        if lock(&self.state).members.remove(&member).is_some() {
            self.backend.leave(&self.cluster, member);
        }
    }

    pub fn is_deserted(&self) -> bool {
        lock(&self.state).members.is_empty()
    }

    pub fn resident<T>(&self, id: MemberId, visit: impl FnOnce(&mut Resident) -> T) -> Option<T> {
        let mut state = lock(&self.state);
        let resident = state.members.get_mut(&id)?;
        resident.heard_at = Instant::now();
        Some(visit(resident))
    }

    pub fn latest_revision(&self) -> i64 {
        self.latest_revision.load(Relaxed)
    }

    /// A store that was wiped counts from the start again, and its members all join afresh.
    pub fn recount_from(&self, revision: i64) {
        self.latest_revision.store(revision, Relaxed);
    }

    /// What is remembered of `key`, and whether a watch keeps that current.
    pub fn recall(&self, key: &Key) -> (Option<Arc<Found>>, bool) {
        let mut state = lock(&self.state);
        let is_watched = state.watch(key).is_some_and(|watch| watch.is_current.load(Relaxed));
        let remembered = state.documents.get_mut(key).map(|remembered| {
            remembered.is_used = true;
            remembered.found.clone()
        });
        (remembered, is_watched)
    }

    /// The lease in which a stranger that challengers must end was seen.
    pub fn lease_of_stranger(&self, id: MemberId) -> Option<Name> {
        lock(&self.state).documents.iter().find_map(|(key, Remembered { found, .. })| {
            let stranger =
                found.tickets.iter().find(|ticket| ticket.id == id)?.stranger.as_ref()?;
            if let Key::Lease(name) = key { stranger.renewal.map(|_| name.clone()) } else { None }
        })
    }

    pub async fn exchange(&self, exchange: Exchange) -> Stored<(bool, Vec<(Key, Arc<Found>)>)> {
        let began = lock(&self.state).tick;
        let exchanged = self.backend.exchange(&self.cluster, exchange).await?;
        let found: Vec<_> = exchanged.found.into_iter().map(|(k, it)| (k, Arc::new(it))).collect();
        let mut state = lock(&self.state);
        for (key, found) in &found {
            let revision = found.document.as_ref().map_or(0, |document| document.revision);
            let newest = found.tickets.iter().map(|ticket| ticket.number).fold(revision, i64::max);
            self.latest_revision.fetch_max(newest, Relaxed);
            state.remember(key, found, began);
        }
        Ok((exchanged.applied, found))
    }

    /// Has `member` watch `keys`, and those that it watches already if `keep` says so.
    pub fn watch(
        self: &Arc<Self>,
        member: MemberId,
        keys: impl IntoIterator<Item = Key>,
        keep: impl Fn(&Key) -> bool,
    ) {
        let mut state = lock(&self.state);
        let Some(resident) = state.members.get(&member) else { return };
        let mut keys: BTreeSet<_> = keys.into_iter().chain([Key::Asks(member)]).collect();
        keys.extend(resident.watching.keys().filter(|key| keep(key)).cloned());
        let mut watch = |key: Key| {
            let watch = state.watch(&key).unwrap_or_else(|| self.start_watch(&key));
            state.watches.insert(key.clone(), Arc::downgrade(&watch));
            (key, watch)
        };
        let watching = keys.into_iter().map(&mut watch).collect();
        state.members.get_mut(&member).expect("the lock is held").watching = watching;
    }

    pub fn watched_by(&self, member: MemberId, limit: usize) -> Vec<Key> {
        let keys =
            |resident: &mut Resident| resident.watching.keys().take(limit).cloned().collect();
        self.resident(member, keys).unwrap_or_default()
    }

    fn start_watch(self: &Arc<Self>, key: &Key) -> Arc<Watch> {
        let watch = Arc::new(Watch::default());
        let (site, own, key) = (Arc::downgrade(self), Arc::downgrade(&watch), key.clone());
        let mut changes = self.backend.watch(&self.cluster, &key);
        let task = tokio::spawn(async move {
            while let Some(found) = changes.next().await
                && let (Some(site), Some(own)) = (site.upgrade(), own.upgrade())
            {
                let found = Arc::new(found);
                lock(&site.state).remember(&key, &found, 0);
                own.is_current.store(true, Relaxed);
                site.nudge(&key, &found);
            }
        });
        _ = watch.task.set(task.abort_handle());
        watch
    }

    /// Standbys far down a line are left to their polling, so that a release wakes no herd.
    fn nudge(&self, key: &Key, found: &Found) {
        match key {
            Key::Lease(name) => {
                let Ok(lease) = LeaseBody::of(name, found) else { return };
                let is_own = |id| lease.names(id);
                let is_free =
                    lease.holder().is_none() && found.tickets.iter().all(|it| is_own(it.id));
                for (rank, &standby) in lease.line.iter().take(2).enumerate() {
                    let is_next = is_free && rank == 0;
                    let hint = if is_next { Hint::Free(name.clone()) } else { Hint::Look };
                    self.subscribers.send(standby, hint);
                }
            }
            Key::Asks(member) if found.document.is_some() => {
                self.subscribers.send(*member, Hint::Look);
            }
            Key::Member(_) if found.document.is_none() => {
                let state = lock(&self.state);
                let watchers = state.members.iter().filter(|(_, it)| it.watching.contains_key(key));
                watchers.for_each(|(&member, _)| self.subscribers.send(member, Hint::Look));
            }
            _ => {}
        }
    }

    /// Forgets documents that are not in use, and members that were dropped without an end.
    pub fn prune(&self) {
        let mut state = lock(&self.state);
        if state.pruned_at.elapsed() < RETENTION {
            return;
        }
        let State { members, documents, watches, pruned_at, .. } = &mut *state;
        *pruned_at = Instant::now();
        let is_silent = |it: &mut Resident| it.heard_at.elapsed() > LeaseConfig::MAX_DURATION * 2;
        for (member, _) in members.extract_if(|_, resident| is_silent(resident)) {
            self.backend.leave(&self.cluster, member);
        }
        watches.retain(|_, watch| watch.strong_count() > 0);
        documents.retain(|key, it| std::mem::take(&mut it.is_used) || watches.contains_key(key));
    }
}

impl State {
    fn watch(&self, key: &Key) -> Option<Arc<Watch>> {
        self.watches.get(key)?.upgrade().filter(|watch| !watch.has_ended())
    }

    /// Answers overtake each other. One to an exchange that `began` after the last was remembered is
    /// the later whatever it says, which is how a store that has gone back is noticed.
    fn remember(&mut self, key: &Key, found: &Arc<Found>, began: u64) {
        let last = self.documents.get(key);
        if last.is_some_and(|last| last.tick > began && last.found.as_of > found.as_of) {
            return;
        }
        self.tick += 1;
        let is_blank = found.document.is_none() && found.tickets.is_empty();
        if is_blank && matches!(key, Key::Lease(_)) && self.watch(key).is_none() {
            self.documents.remove(key);
        } else {
            let remembered = Remembered { found: found.clone(), tick: self.tick, is_used: true };
            self.documents.insert(key.clone(), remembered);
        }
    }
}
