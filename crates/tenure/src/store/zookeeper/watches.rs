//! Persistent watches, which cost no request while nothing but heartbeats happens.

use std::collections::BTreeMap;
use std::future::pending;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::{OptionFuture, join};
use futures_util::{FutureExt, StreamExt, stream};
use tokio::time::{Instant, timeout_at};
use zookeeper_client::{AddWatchMode, EventType, PersistentWatcher, WatchedEvent};

use super::Ensemble;
use super::connection::Connection;
use super::layout::told_by;
use crate::Name;
use crate::basis::BoxStream;
use crate::store::documents::{Document, Found, Key, Ticket};

/// A line that moves fast would have every standby read at every step. So one with tickets still
/// ahead of it reads this much later.
const DEFERRAL: Duration = Duration::from_millis(20);

struct Watch {
    ensemble: Arc<Ensemble>,
    cluster: Name,
    key: Key,
    connection: Arc<Connection>,
    document: (String, PersistentWatcher),
    latch: Option<(String, PersistentWatcher)>,
    /// The tickets before the first of this process's own.
    ahead: Vec<String>,
}

enum Change {
    Told(Found),
    Untold,
}

/// It ends with its connection.
pub fn watch(ensemble: Arc<Ensemble>, cluster: Name, key: Key) -> BoxStream<'static, Found> {
    let changes = Watch::start(ensemble, cluster, key).map(|started| {
        let (watch, first) = started.unzip();
        let later = stream::unfold(watch, |watch| async {
            let mut watch = watch?;
            Some((watch.next().await?, Some(watch)))
        });
        stream::iter(first).chain(later)
    });
    Box::pin(changes.flatten_stream())
}

impl Watch {
    async fn start(ensemble: Arc<Ensemble>, cluster: Name, key: Key) -> Option<(Self, Found)> {
        let (_, connection) = ensemble.any_session(&cluster)?;
        let add = |path: String| async {
            let watcher = connection.client.watch(&path, AddWatchMode::PersistentRecursive);
            let watcher = connection.ask(watcher).await.ok()?;
            Some((path, watcher))
        };
        let latch = match &key {
            Key::Lease(name) => Some(add(ensemble.layout.latch(&cluster, name))),
            _ => None,
        };
        let added = join(add(ensemble.layout.document(&cluster, &key)), OptionFuture::from(latch));
        let read = ensemble.read_latest(&connection, &cluster, vec![key.clone()]);
        let ((document, latch), read) = join(added, read).await;
        let (document, latch) = (document?, latch.map_or(Some(None), |it| it.map(Some))?);
        let (_, first) = read.ok()?.pop()?;
        let mut watch = Self { ensemble, cluster, key, connection, document, latch, ahead: vec![] };
        watch.note_place(&first);
        Some((watch, first))
    }

    fn note_place(&mut self, found: &Found) {
        let is_own = |ticket: &Ticket| self.ensemble.session(&self.cluster, ticket.id).is_some();
        let place = found.tickets.iter().position(is_own).unwrap_or(0);
        self.ahead = found.tickets[..place].iter().map(|ticket| ticket.handle.clone()).collect();
    }

    async fn next(&mut self) -> Option<Found> {
        let mut change = self.change().await?;
        let due = Instant::now() + DEFERRAL;
        while !self.ahead.is_empty()
            && let Ok(later) = timeout_at(due, self.change()).await
            && Instant::now() < due
        {
            change = later?;
        }
        // One read serves all the changes so far.
        while let Some(later) = self.change().now_or_never() {
            change = later?;
        }
        if let Change::Told(found) = change {
            return Some(found);
        }
        let Self { ensemble, connection, cluster, key, .. } = &*self;
        let seen = ensemble.look(connection, cluster, [key.clone()]).await.ok()?;
        let mut found =
            ensemble.complete(connection, cluster, seen, &BTreeMap::new()).await.ok()?;
        found.pop().map(|(_, found)| found).inspect(|found| self.note_place(found))
    }

    /// `None` once the connection has closed.
    async fn change(&mut self) -> Option<Change> {
        loop {
            let in_latch = async {
                let Some((path, watcher)) = &mut self.latch else { return pending().await };
                let event = watcher.changed().await;
                let child = event.path.strip_prefix(path.as_str())?.strip_prefix('/')?;
                if event.event_type == EventType::NodeDeleted {
                    self.ahead.retain(|ticket| ticket != child);
                }
                // Other latches may lie below it.
                (!child.contains('/')).then_some(Change::Untold)
            };
            let change = tokio::select! {
                biased;
                () = self.connection.closed() => return None,
                event = self.document.1.changed() => change_of(&self.connection, &self.document.0, event),
                change = in_latch => change,
            };
            if change.is_some() {
                return change;
            }
        }
    }
}

/// Each write ends with a new stamp, or with the document's deletion.
fn change_of(connection: &Connection, document: &str, event: WatchedEvent) -> Option<Change> {
    match (event.event_type, event.path.strip_prefix(document)?.strip_prefix('/')) {
        (EventType::NodeCreated, Some(stamp)) => {
            let Some((body, as_of)) = told_by(stamp) else { return Some(Change::Untold) };
            let (revision, stamp) = (connection.revision(as_of), stamp.to_owned());
            let document = Some(Document { body, revision, stamp });
            Some(Change::Told(Found { document, tickets: Vec::new(), as_of }))
        }
        (EventType::NodeDeleted, None) => Some(Change::Untold),
        _ => None,
    }
}

impl Ensemble {
    /// Whether no session of the cluster has come or gone since this was last asked.
    pub(super) async fn is_quiet(&self, cluster: &Name) -> Option<bool> {
        let (session, connection) = self.any_session(cluster)?;
        let mut roll = session.roll.lock().await;
        if let Some((_, watcher)) = roll.as_mut().filter(|(watched, _)| watched.is_open()) {
            return Some(std::iter::from_fn(|| watcher.changed().now_or_never()).count() == 0);
        }
        let sessions = self.layout.sessions(cluster);
        let watcher = connection.client.watch(&sessions, AddWatchMode::PersistentRecursive);
        let watcher = connection.ask(watcher).await.ok()?;
        *roll = Some((connection, watcher));
        Some(false)
    }
}
