//! Kubernetes, where every document is a Lease object with its body in an annotation.
//!
//! **No transactions.** Each write is conditional on its own object, and that is all that exclusion
//! rests on: a grant on the lease's, a heartbeat and an end on the member's. The other conditions of
//! an exchange are looked at just before its writes.
//!
//! **client-go** knows only a lease's spec. So the holder renews each of its leases with every
//! heartbeat, and whoever else is named there is waited for like a member.

mod access;
mod api;
mod census;
mod clock;
mod diagnose;
mod election;
mod errors;
mod exchange;
mod history;
mod mirror;
mod object;
mod place;
mod stakes;

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use futures_util::StreamExt;
use tenure_core::rules::{Stored, WallTime};
use tokio::task::AbortHandle;

use self::api::Api;
use self::census::Census;
use self::history::History;
use self::mirror::{Interest, Mirror, Sight};
use self::place::Place;
use self::stakes::OwnStakes;
use super::documents::{Backend, Documents, Election, Exchange, Exchanged, Folder, Found, Key};
use crate::basis::{BoxStream, Finding, Profile, async_trait};
use crate::{MemberId, Name, StoreKind, lock};

struct Kubernetes {
    api: Arc<Api>,
    mirror: Arc<Mirror>,
    clusters: Mutex<HashMap<Name, Presence>>,
    history: Mutex<History>,
    _watch: Task,
}

/// This process in one cluster.
#[derive(Default)]
struct Presence {
    residents: HashMap<MemberId, Resident>,
    census: Option<Census>,
}

struct Resident {
    stakes: OwnStakes,
    /// The revisions of its last two heartbeats. A read of one before the last shows a restore.
    beats: [i64; 2],
    /// In all that its heartbeats read.
    _interests: [Interest; 5],
}

/// It ends when dropped.
struct Task(AbortHandle);

impl Task {
    fn spawn(work: impl Future<Output = ()> + Send + 'static) -> Self {
        Self(tokio::spawn(work).abort_handle())
    }
}

impl Drop for Task {
    fn drop(&mut self) {
        self.0.abort();
    }
}

/// `rest` is what follows the URL's scheme.
pub async fn open(rest: &str) -> Stored<Documents> {
    let api = Arc::new(Api::open(rest).await?);
    let mirror = Arc::new(Mirror::new(api.clone()));
    let watch = Task::spawn(mirror.clone().run());
    let (clusters, history) = Default::default();
    Documents::open(Kubernetes { api, mirror, clusters, history, _watch: watch }).await
}

fn found_in(key: &Key, sight: &Sight, api: &Api) -> Found {
    let (object, as_of) = (sight.object.as_deref(), sight.as_of);
    let lease = object.filter(|_| matches!(key, Key::Lease(_)));
    let tickets = Vec::from_iter(lease.and_then(|it| election::stranger(it, api.clock.now())));
    Found { document: object.map(|object| object.document()), tickets, as_of }
}

impl Kubernetes {
    /// Visits the member whose heartbeat or stakes `key` names, if it is of this process.
    fn resident<T>(
        &self,
        cluster: &Name,
        key: &Key,
        visit: impl FnOnce(&mut Resident) -> T,
    ) -> Option<T> {
        let (Key::Member(id) | Key::Stakes(id)) = key else { return None };
        lock(&self.clusters).get_mut(cluster)?.residents.get_mut(id).map(visit)
    }
}

#[async_trait]
impl Backend for Kubernetes {
    fn kind(&self) -> StoreKind {
        StoreKind::KUBERNETES
    }

    fn election(&self) -> Election {
        Election::Renewals
    }

    fn now(&self) -> WallTime {
        self.api.clock.now()
    }

    fn identity(&self) -> Option<String> {
        lock(&self.history).new_identity.map(String::from)
    }

    async fn exchange(&self, cluster: &Name, exchange: Exchange) -> Stored<Exchanged> {
        self.carry_out(cluster, exchange).await
    }

    /// The server orders objects by their own names, so each page takes the whole folder.
    async fn list(
        &self,
        cluster: &Name,
        folder: Folder,
        after: Option<&Key>,
        limit: usize,
    ) -> Stored<Vec<(Key, Option<Found>)>> {
        let began = self.mirror.timeline();
        let objects = self.api.list(&place::selector(cluster, folder)).await?.items.into_iter();
        let keyed = objects.filter_map(|it| Some((place::key_of(cluster, folder, &it)?, it)));
        let mut keyed: Vec<_> = keyed.filter(|(key, _)| Some(key) > after).collect();
        keyed.sort_by(|(left, _), (right, _)| left.cmp(right));
        let page = keyed.into_iter().take(limit).map(|(key, object)| {
            let found = self.found(cluster, &key, &self.mirror.sight(began, Some(object), 0));
            (key, Some(found))
        });
        Ok(page.collect())
    }

    fn watch(&self, cluster: &Name, key: &Key) -> BoxStream<'static, Found> {
        let sights = self.mirror.follow(Place::of(cluster, key).name);
        let (key, api) = (key.clone(), self.api.clone());
        sights.map(move |sight| found_in(&key, &sight, &api)).boxed()
    }

    async fn enter(&self, cluster: &Name, member: &Profile) -> Stored<()> {
        let id = member.id;
        let keys = [Key::Store, Key::Cluster, Key::Member(id), Key::Stakes(id), Key::Asks(id)];
        let interests = keys.map(|key| self.mirror.want(Place::of(cluster, &key).name));
        let new = Resident { stakes: OwnStakes::default(), beats: [0; 2], _interests: interests };
        lock(&self.clusters).entry(cluster.clone()).or_default().residents.entry(id).or_insert(new);
        Ok(())
    }

    fn leave(&self, cluster: &Name, member: MemberId) {
        let mut clusters = lock(&self.clusters);
        clusters.get_mut(cluster).map(|presence| presence.residents.remove(&member));
        clusters.retain(|_, presence| !presence.residents.is_empty());
    }

    async fn is_quiet(&self, cluster: &Name) -> bool {
        let mut clusters = lock(&self.clusters);
        let Some(Presence { census, .. }) = clusters.get_mut(cluster) else { return false };
        let is_quiet = census.as_ref().is_some_and(|census| census.is_quiet(self.now()));
        if !is_quiet {
            *census = Some(Census::start(self.api.clone(), cluster));
        }
        is_quiet
    }

    async fn diagnose(&self) -> Stored<Vec<Finding>> {
        diagnose::diagnose(&self.api).await
    }
}
