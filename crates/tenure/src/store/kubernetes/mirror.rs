//! One watch on all the objects that this process wants to hear of.
//!
//! Its changes come in the order of their commits. So once it has shown a member's own heartbeat,
//! all that it shows is at least that recent; and if it does not, it has stalled.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use futures_util::{Stream, StreamExt, stream};
use tokio::sync::{Notify, watch};
use tokio::time::{sleep, timeout};

use super::api::{Api, Change};
use super::object::Object;
use super::place::{TAG, tag};
use crate::lock;
use crate::store::CONNECT_TIME;

/// An object stays in the watch this long after its last use, since adding one starts a new watch.
const LINGER: Duration = Duration::from_secs(30);
/// How long a heartbeat may take to show.
const STALL: Duration = Duration::from_secs(2);
const FIRST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);
/// Past this many, the watch takes all of Tenure's objects instead of naming them.
const MOST_TAGS: usize = 256;

/// An object, or its absence, at one moment.
#[derive(Clone)]
pub struct Sight {
    pub object: Option<Arc<Object>>,
    pub as_of: i64,
}

/// Makes revisions into numbers that keep rising when the store is restored, which breaks the watch.
#[derive(Clone, Copy, Default)]
pub struct Timeline {
    origin: i64,
    latest: i64,
}

/// Keeps an object in the watch. It has `None` while the watch does not cover that.
pub type Interest = watch::Receiver<Option<Sight>>;

pub struct Mirror {
    api: Arc<Api>,
    entries: Mutex<HashMap<String, Entry>>,
    timeline: Mutex<Timeline>,
    /// The revision up to which it has shown every change.
    reached: watch::Sender<i64>,
    grown: Notify,
    stalled: Notify,
}

struct Entry {
    sight: watch::Sender<Option<Sight>>,
    used_at: Instant,
    /// The latest revision that a request has written or found.
    known: i64,
}

impl Entry {
    fn is_wanted(&mut self) -> bool {
        if !self.sight.is_closed() {
            self.used_at = Instant::now();
        }
        self.used_at.elapsed() < LINGER
    }
}

impl Mirror {
    pub fn new(api: Arc<Api>) -> Self {
        let (entries, timeline, reached, grown, stalled) = Default::default();
        Self { api, entries, timeline, reached, grown, stalled }
    }

    /// To be taken before a request, for the [`Mirror::sight`] of its answer.
    pub fn timeline(&self) -> Timeline {
        *lock(&self.timeline)
    }

    /// An absence has no revision of its own, but is known to have held at `revision` or later.
    pub fn sight(&self, began: Timeline, object: Option<Object>, revision: i64) -> Sight {
        let as_of = match &object {
            Some(object) => began.origin + object.metadata.revision(),
            None => began.latest.max(began.origin + revision),
        };
        let mut timeline = lock(&self.timeline);
        timeline.latest = timeline.latest.max(as_of);
        Sight { object: object.map(Arc::new), as_of }
    }

    pub fn want(&self, name: String) -> Interest {
        let mut entries = lock(&self.entries);
        let entry = entries.entry(name).or_insert_with(|| {
            self.grown.notify_one();
            Entry { sight: watch::Sender::new(None), used_at: Instant::now(), known: 0 }
        });
        entry.used_at = Instant::now();
        entry.sight.subscribe()
    }

    /// The object once the watch covers it, and after changes. It ends if the watch breaks.
    pub fn follow(&self, name: String) -> impl Stream<Item = Sight> + use<> {
        stream::unfold((self.want(name), true), |(mut interest, is_first)| async move {
            let sight = if is_first {
                interest.wait_for(Option::is_some).await.ok()?.clone()
            } else {
                interest.changed().await.ok()?;
                interest.borrow_and_update().clone()
            };
            Some((sight?, (interest, false)))
        })
    }

    /// The object as the watch has it, unless this process knows of a later version.
    pub fn current(&self, name: &str) -> Option<Sight> {
        let entries = lock(&self.entries);
        let entry = entries.get(name).filter(|entry| self.has_reached(entry.known))?;
        entry.sight.borrow().clone()
    }

    /// Takes the revision at which a request has written or found an object.
    pub fn note(&self, name: &str, revision: i64) {
        if let Some(entry) = lock(&self.entries).get_mut(name) {
            entry.known = entry.known.max(revision);
        }
    }

    pub fn has_reached(&self, revision: i64) -> bool {
        *self.reached.borrow() >= revision
    }

    /// Starts the watch afresh unless it soon shows the write of `name` at `revision`.
    pub fn expect(self: &Arc<Self>, name: &str, revision: i64) {
        if lock(&self.entries).get(name).is_none_or(|entry| entry.sight.borrow().is_none()) {
            return;
        }
        let (mirror, mut reached) = (self.clone(), self.reached.subscribe());
        tokio::spawn(async move {
            if timeout(STALL, reached.wait_for(|&reached| reached >= revision)).await.is_err() {
                mirror.stalled.notify_waiters();
            }
        });
    }

    pub async fn run(self: Arc<Self>) {
        let mut pause = FIRST_PAUSE;
        loop {
            let began = Instant::now();
            let is_whole = tokio::select! {
                outcome = self.watch() => outcome.is_some(),
                () = self.stalled.notified() => false,
            };
            if !is_whole {
                self.break_off();
                let has_lasted = began.elapsed() > STALL;
                pause = if has_lasted { FIRST_PAUSE } else { (pause * 2).min(LONGEST_PAUSE) };
                sleep(pause).await;
            }
        }
    }

    fn break_off(&self) {
        for entry in lock(&self.entries).values_mut() {
            entry.sight.send_if_modified(|sight| sight.take().is_some());
            entry.known = 0;
        }
        let mut timeline = lock(&self.timeline);
        timeline.origin = timeline.latest;
    }

    /// Runs until other objects are wanted. `None` if it broke.
    async fn watch(&self) -> Option<()> {
        let names: HashSet<_> = {
            let mut entries = lock(&self.entries);
            entries.retain(|_, entry| entry.is_wanted());
            entries.keys().cloned().collect()
        };
        if names.is_empty() {
            self.grown.notified().await;
            return Some(());
        }
        let (selector, began) = (selector(&names), self.timeline());
        let listing = timeout(CONNECT_TIME, self.api.list(&selector)).await.ok()?.ok()?;
        let revision = listing.metadata.revision();
        let listed = listing.items.into_iter().map(|it| (it.metadata.name.clone(), it));
        let mut listed: HashMap<_, _> = listed.collect();
        for name in &names {
            self.show(name, self.sight(began, listed.remove(name), revision));
        }
        self.reached.send_replace(revision);

        let has_grown = async {
            while lock(&self.entries).len() == names.len() {
                self.grown.notified().await;
            }
        };
        tokio::select! {
            biased;
            () = has_grown => Some(()),
            outcome = self.show_changes(&selector, revision, began) => outcome,
        }
    }

    async fn show_changes(&self, selector: &str, after: i64, began: Timeline) -> Option<()> {
        let mut changes = self.api.watch(selector, after).await?;
        loop {
            let change = changes.next().await?;
            let (Change::Written(object) | Change::Gone(object)) = &change;
            let (name, revision) = (object.metadata.name.clone(), object.metadata.revision());
            let object = if let Change::Written(object) = change { Some(object) } else { None };
            let is_wanted = self.show(&name, self.sight(began, object, revision));
            self.reached.send_replace(revision);
            if !is_wanted {
                return Some(());
            }
        }
    }

    /// False if the object should leave the watch.
    fn show(&self, name: &str, sight: Sight) -> bool {
        lock(&self.entries).get_mut(name).is_none_or(|entry| {
            entry.sight.send_replace(Some(sight));
            entry.is_wanted()
        })
    }
}

fn selector(names: &HashSet<String>) -> String {
    if names.len() > MOST_TAGS {
        return TAG.to_owned();
    }
    format!("{TAG} in ({})", names.iter().map(|name| tag(name)).collect::<Vec<_>>().join(","))
}
