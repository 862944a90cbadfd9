//! etcd: documents in its keys, and a ticket in the layout of `etcdctl lock` for each contender.

mod client;
mod diagnose;
mod errors;
mod layout;
mod proto;
mod sessions;
mod target;
mod transaction;
mod watches;

use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use futures_util::{FutureExt, StreamExt};
use tenure_core::rules::{Stored, WallTime};
use tonic::Code;

use self::client::Client;
use self::layout::Layout;
use self::proto::{Action, Event, Txn};
use self::sessions::Sessions;
use self::target::Target;
use super::documents::{Backend, Documents, Election, Exchange, Exchanged, Folder, Found, Key};
use crate::basis::{BoxStream, Finding, Profile, async_trait};
use crate::{MemberId, Name, StoreKind, lock};

pub struct Etcd {
    client: Arc<Client>,
    sessions: Sessions,
    cluster_id: AtomicU64,
    /// For each cluster, the comings and goings since its last sweep.
    presences: Mutex<HashMap<Name, BoxStream<'static, Vec<Event>>>>,
}

/// Opens what follows `etcd:` in a URL.
pub async fn open(location: &str) -> Stored<Documents> {
    let client = Arc::new(Client::new(Target::parse(location)?));
    let (sessions, cluster_id, presences) = Default::default();
    Documents::open(Etcd { client, sessions, cluster_id, presences }).await
}

impl Etcd {
    fn layout(&self, cluster: &Name) -> Layout {
        Layout::new(&self.client.target.prefix, cluster)
    }

    async fn act(&self, action: Action) -> Stored<proto::TxnResponse> {
        self.client.call(Txn { success: transaction::operations([action]), ..Txn::default() }).await
    }
}

#[async_trait]
impl Backend for Etcd {
    fn kind(&self) -> StoreKind {
        StoreKind::ETCD
    }

    fn election(&self) -> Election {
        Election::Tickets
    }

    /// etcd tells no time.
    fn now(&self) -> WallTime {
        crate::clock::wall()
    }

    /// So a token is its key's create revision, as it is for etcd's own clients.
    fn first_base(&self) -> i64 {
        0
    }

    fn identity(&self) -> Option<String> {
        Some(self.cluster_id.load(Relaxed)).filter(|&id| id != 0).map(|id| format!("{id:x}"))
    }

    async fn exchange(&self, cluster: &Name, exchange: Exchange) -> Stored<Exchanged> {
        let layout = self.layout(cluster);
        let request =
            || transaction::request(&layout, &exchange, |it| self.sessions.lease(cluster, it));
        let bound = exchange.writes.iter().find_map(transaction::session_of);
        let response = match (self.client.attempt(request()?).await?, bound) {
            (Err(status), Some(member)) if status.code() == Code::NotFound => {
                self.sessions.reopen(&self.client, cluster, member).await?;
                self.client.call(request()?).await?
            }
            (response, _) => response.map_err(|status| errors::of_status(&status))?,
        };
        self.cluster_id.store(response.header.unwrap_or_default().cluster_id, Relaxed);
        transaction::result(&layout, exchange, response)
    }

    async fn list(
        &self,
        cluster: &Name,
        folder: Folder,
        after: Option<&Key>,
        limit: usize,
    ) -> Stored<Vec<(Key, Option<Found>)>> {
        let layout = self.layout(cluster);
        let mut range = proto::Range { limit: limit as i64, ..layout.folder(folder) };
        range.key = after.map_or(range.key, |after| layout.document(after) + "\0");
        let entries = transaction::readings(self.act(Action::Read(range)).await?).concat();
        let keys = entries.iter().filter_map(|entry| {
            let key = layout.key_in(folder, &entry.key)?;
            let is_whole = layout.companions(&key).is_none();
            let found = is_whole.then(|| layout.found(&key, [entry].into_iter(), 0));
            Some((key, found))
        });
        Ok(keys.collect())
    }

    fn watch(&self, cluster: &Name, key: &Key) -> BoxStream<'static, Found> {
        watches::findings(self.client.clone(), self.layout(cluster), key.clone())
    }

    async fn enter(&self, cluster: &Name, member: &Profile) -> Stored<()> {
        self.sessions.open(&self.client, cluster, member).await
    }

    async fn attend(&self, cluster: &Name, member: MemberId) -> Stored<bool> {
        self.sessions.attend(&self.client, cluster, member).await
    }

    fn leave(&self, cluster: &Name, member: MemberId) {
        if !self.sessions.close(cluster, member) {
            lock(&self.presences).remove(cluster);
        }
    }

    async fn is_quiet(&self, cluster: &Name) -> bool {
        let mut events = lock(&self.presences).remove(cluster);
        let is_quiet = events.as_mut().is_some_and(|events| events.next().now_or_never().is_none());
        if !is_quiet {
            events = watches::events(&self.client, vec![self.layout(cluster).presences()], 0).await;
        }
        lock(&self.presences).extend(events.map(|events| (cluster.clone(), events)));
        is_quiet
    }

    async fn diagnose(&self) -> Stored<Vec<Finding>> {
        diagnose::run(&self.client).await
    }
}
