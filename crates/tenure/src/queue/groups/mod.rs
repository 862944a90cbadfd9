//! A node's part in the groups of queues: it stands in line for each, runs the broker of those that
//! it owns, and finds the owners of the others.
//!
//! A group follows the line of its lease, not the coordinator. So its failover node is known before
//! the failure, and takes over without waiting for anybody's decision.

mod directory;
mod serving;
mod standing;
mod topology;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

pub use tenure_queue::broker::BrokerSettings;
use tenure_queue::protocol::Closure;
use tokio::sync::{oneshot, watch};
use tokio::task::JoinSet;

use self::directory::{Directory, outlast_outage};
use self::serving::{Door, Visit};
pub use self::topology::{Seat, Server, Topology, group_lease};
use super::carrier::{self, Link};
use super::{Group, QueueStatus};
use crate::node::{NodeHandle, Policy, Rules};
use crate::{Result, lock};

/// The pause before another look for an owner grows by this with each look, up to the longest.
const PAUSE_STEP: Duration = Duration::from_millis(1);
const LONGEST_PAUSE: Duration = Duration::from_millis(100);
/// Well within the time that a client gives a handshake.
const REFRESH_TIME: Duration = Duration::from_millis(500);

/// A group that a node can own.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct GroupOptions {
    /// The group.
    pub group: Group,
    /// Which nodes may own it, and which should. Its `policy` plays no part.
    pub rules: Rules,
    /// Its limits and timings, while this node owns it.
    pub settings: BrokerSettings,
}

impl GroupOptions {
    /// A group that any node which names it may own.
    pub fn new(group: Group) -> Self {
        Self { group, rules: Rules::default(), settings: BrokerSettings::default() }
    }

    /// Names the first rule that these options break.
    pub fn check(&self) -> Result<(), &'static str> {
        Rules { policy: Policy::ExactlyOnce, ..self.rules.clone() }.check()?;
        self.settings.check()
    }
}

/// The way to a group's broker.
pub(crate) enum Route {
    Local(Link),
    Remote(Server),
}

#[derive(Clone)]
pub(crate) struct Groups(Arc<Inner>);

struct Inner {
    directory: Arc<Directory>,
    secret: [u8; 32],
    /// Also those that this node may not own.
    named: Vec<Group>,
    /// Each is there while this node runs the group's broker.
    doors: BTreeMap<Group, watch::Receiver<Option<Door>>>,
    stopping: watch::Sender<bool>,
    standing: Mutex<JoinSet<()>>,
    _listing: JoinSet<()>,
}

impl Groups {
    /// The brokers run on the calling runtime. `default` is served even if `groups` leave it out.
    pub async fn start(
        node: &NodeHandle,
        address: String,
        tls: bool,
        mut groups: Vec<GroupOptions>,
    ) -> Result<Self> {
        if !groups.iter().any(|it| it.group == Group::default()) {
            groups.push(GroupOptions::new(Group::default()));
        }
        let secret = outlast_outage(|| node.member().cluster().queue_secret()).await?;
        let (mut listing, mut standing) = (JoinSet::new(), JoinSet::new());
        let server = Server { label: node.member().label(), address, tls };
        let directory = Directory::join(node, server, &mut listing).await?;
        let (stopping, mut doors) = (watch::Sender::new(false), BTreeMap::new());
        let named = groups.iter().map(|it| it.group.clone()).collect();
        for options in groups.into_iter().filter(|it| node.is_admitted_by(&it.rules)) {
            let (door, watcher) = watch::channel(None);
            doors.insert(options.group.clone(), watcher);
            standing.spawn(standing::stand(directory.clone(), options, door, stopping.subscribe()));
        }
        let standing = Mutex::new(standing);
        Ok(Self(Arc::new(Inner {
            directory,
            secret,
            named,
            doors,
            stopping,
            standing,
            _listing: listing,
        })))
    }

    /// Hands over the groups that this node owns, and stands for none again.
    pub async fn stop(&self) {
        self.0.stopping.send_replace(true);
        let standing = std::mem::take(&mut *lock(&self.0.standing));
        standing.join_all().await;
    }

    /// Waits until the group has an owner. After `failures`, it first asks the store again.
    /// A `stock` client's session would end with this process, so no later owner waits for it.
    pub async fn route(&self, group: &Group, failures: u32, stock: bool) -> Result<Route, Closure> {
        let directory = &self.0.directory;
        for looks in failures.. {
            let look = async {
                if looks > 0 {
                    tokio::time::sleep((PAUSE_STEP * (looks - 1)).min(LONGEST_PAUSE)).await;
                    directory.refresh().await;
                }
            };
            let is_local = tokio::select! {
                biased;
                () = self.door_opens(group) => true,
                () = look => false,
            };
            if let Some(link) = is_local.then(|| self.enter(group, stock)).flatten() {
                return Ok(Route::Local(link));
            } else if let Some(owner) = directory.other_owner(group) {
                return Ok(Route::Remote(owner));
            } else if looks > 0 && !self.0.doors.contains_key(group) && directory.lacks(group).await
            {
                break;
            }
            tokio::task::yield_now().await;
        }
        Err(Closure::NoGroup)
    }

    /// A link to the group's broker for another node, if this one owns it or is just about to.
    pub async fn own(&self, group: &Group) -> Option<Link> {
        tokio::time::timeout(LONGEST_PAUSE / 5, self.door_opens(group)).await.ok()?;
        self.enter(group, false)
    }

    /// Brings the topology up to date, unless the store is slow. A client that knows only this node
    /// must hear of the others from the start.
    pub async fn refresh(&self) {
        _ = tokio::time::timeout(REFRESH_TIME, self.0.directory.refresh()).await;
    }

    pub fn topology(&self) -> watch::Receiver<Arc<Topology>> {
        self.0.directory.topology.subscribe()
    }

    pub fn seats(&self) -> BTreeMap<Group, Seat> {
        let mut seats = self.0.directory.topology.borrow().groups.clone();
        self.0.named.iter().for_each(|group| _ = seats.entry(group.clone()).or_default());
        seats
    }

    pub fn secret(&self) -> [u8; 32] {
        self.0.secret
    }

    /// The queues of the groups that this node owns.
    pub async fn statuses(&self) -> Vec<QueueStatus> {
        let mut all = Vec::new();
        for door in self.0.doors.values() {
            let (to_caller, answer) = oneshot::channel();
            door.borrow().as_ref().map(|door| door.send(Visit::Statuses(to_caller)));
            all.extend(answer.await.unwrap_or_default());
        }
        all
    }

    async fn door_opens(&self, group: &Group) {
        let opened = match self.0.doors.get(group).cloned() {
            Some(mut door) => door.wait_for(Option::is_some).await.is_ok(),
            None => false,
        };
        if !opened {
            std::future::pending().await
        }
    }

    fn enter(&self, group: &Group, stock: bool) -> Option<Link> {
        let (link, far_end) = carrier::link();
        let door = self.0.doors.get(group)?.borrow().clone()?;
        door.send(Visit::Link { far_end, stock }).ok().map(|()| link)
    }
}
