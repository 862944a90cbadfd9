//! ZooKeeper, as a store of [documents](super::documents) whose own election is Curator's
//! `LeaderLatch`.
//!
//! **Conditions.** A node's version starts again when it is made again, so it cannot tell two
//! documents apart. Each write therefore replaces the document's one child, its *stamp*, with one
//! of a random name. A condition is that the stamp which was seen still exists.
//!
//! **Sessions.** Each member has one, which owns its tickets and outlasts its validity. None is
//! ever closed, since the member's work may outlive this process: tickets are withdrawn by name, or
//! expire.
//!
//! **Reads** follow a write or a `sync` on their connection, so no follower answers from the past.

mod clock;
mod commits;
mod connection;
mod count;
mod diagnose;
mod discard;
mod errors;
mod latches;
mod layout;
mod nodes;
mod reads;
mod sessions;
mod target;
mod watches;

use std::collections::BTreeMap;
use std::sync::atomic::AtomicUsize;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tenure_core::rules::{Stored, WallTime};
use tokio::sync::Semaphore;

use self::clock::{History, ServerClock};
use self::latches::Latches;
use self::layout::Layout;
use self::nodes::Rights;
use self::sessions::{Common, GUESTS, Session};
use super::address::Address;
use super::documents::{Backend, Documents, Election, Exchange, Exchanged, Folder, Found, Key};
use crate::basis::{BoxStream, Finding, Profile, async_trait};
use crate::{LeaseConfig, MemberId, Name, StoreKind, lock};

struct Ensemble {
    target: Address,
    layout: Layout,
    clock: ServerClock,
    history: History,
    latches: Latches,
    rights: Mutex<Arc<Rights>>,
    sessions: Mutex<BTreeMap<(Name, MemberId), Arc<Session>>>,
    common: Arc<Common>,
    guests: Semaphore,
    /// The longest session timeout that a member's timings were fitted to.
    longest_fitted: Mutex<Duration>,
    /// The host that last gave a connection.
    last_host: AtomicUsize,
}

struct ZooKeeper(Arc<Ensemble>);

/// Opens what follows `zk:`.
pub async fn open(location: &str) -> Stored<Documents> {
    let target = target::parse(location)?;
    let ensemble = Ensemble {
        layout: Layout::new(&target.path),
        target,
        clock: ServerClock::new(),
        history: History::default(),
        latches: Latches::default(),
        rights: Mutex::default(),
        sessions: Mutex::default(),
        common: Arc::default(),
        guests: Semaphore::new(GUESTS),
        longest_fitted: Mutex::default(),
        last_host: usize::from(crate::random::<1>()[0]).into(),
    };
    Documents::open(ZooKeeper(Arc::new(ensemble))).await
}

#[async_trait]
impl Backend for ZooKeeper {
    fn kind(&self) -> StoreKind {
        StoreKind::ZOOKEEPER
    }

    fn election(&self) -> Election {
        Election::Tickets
    }

    fn now(&self) -> WallTime {
        self.0.clock.now()
    }

    fn identity(&self) -> Option<String> {
        self.0.history.unrecorded_break()
    }

    async fn exchange(&self, cluster: &Name, exchange: Exchange) -> Stored<Exchanged> {
        let (connection, _guest) = self.0.connection_for(cluster, &exchange).await?;
        if exchange.writes.is_empty() && exchange.checks.is_empty() {
            let found = self.0.read_latest(&connection, cluster, exchange.reads).await?;
            return Ok(Exchanged { applied: true, found });
        }
        self.0.commit(&connection, cluster, &exchange).await
    }

    async fn list(
        &self,
        cluster: &Name,
        folder: Folder,
        after: Option<&Key>,
        limit: usize,
    ) -> Stored<Vec<(Key, Option<Found>)>> {
        let mut keys = self.0.list(cluster, folder).await?;
        keys.retain(|key| Some(key) > after);
        keys.sort_unstable();
        Ok(keys.into_iter().take(limit).map(|key| (key, None)).collect())
    }

    fn watch(&self, cluster: &Name, key: &Key) -> BoxStream<'static, Found> {
        watches::watch(self.0.clone(), cluster.clone(), key.clone())
    }

    async fn enter(&self, cluster: &Name, member: &Profile) -> Stored<()> {
        self.0.enter(cluster, member).await
    }

    async fn attend(&self, cluster: &Name, member: MemberId) -> Stored<bool> {
        let Some(session) = self.0.session(cluster, member) else { return Ok(false) };
        Ok(self.0.resume(&session).await?.is_some())
    }

    fn leave(&self, cluster: &Name, member: MemberId) {
        lock(&self.0.sessions).remove(&(cluster.clone(), member));
    }

    async fn discard(&self, cluster: &Name) -> Stored<()> {
        self.0.discard(cluster).await
    }

    async fn is_quiet(&self, cluster: &Name) -> bool {
        self.0.is_quiet(cluster).await.unwrap_or(false)
    }

    async fn fit(&self, wanted: LeaseConfig) -> Stored<LeaseConfig> {
        self.0.fit(wanted).await
    }

    async fn diagnose(&self) -> Stored<Vec<Finding>> {
        self.0.diagnose().await
    }
}
