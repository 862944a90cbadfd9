//! A node's own entry among those that serve queues, and its view of the others.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{Notify, watch};
use tokio::task::JoinSet;

use super::topology::{LEASES, Server, Topology, node_lease};
use crate::node::NodeHandle;
use crate::queue::Group;
use crate::{Error, Guard, Lease, Result};

/// A look costs a row for each node, so in a large cluster each node takes one less often.
const LOOK_TIME_PER_NODE: Duration = Duration::from_millis(40);
/// However many sessions ask, looks are at least this far apart.
const LEAST_PAUSE: Duration = Duration::from_millis(2);
/// However long the lease is, clients hear of a new node within this.
const LONGEST_USUAL_PAUSE: Duration = Duration::from_secs(2);
const PAUSE_AFTER_FAILURE: Duration = Duration::from_millis(100);

pub struct Directory {
    pub node: NodeHandle,
    server: Server,
    /// Changes only when it differs.
    pub topology: watch::Sender<Arc<Topology>>,
    /// Changes with every look that succeeds.
    pub leases: watch::Sender<Vec<Lease>>,
    /// The numbers of the last look that began, and of the last that succeeded.
    looks: watch::Sender<(u64, u64)>,
    wanted: Notify,
}

/// A node that has joined waits for its store, and does not give up on starting.
pub async fn outlast_outage<T, F: Future<Output = Result<T>>>(
    attempt: impl Fn() -> F,
) -> Result<T> {
    loop {
        match attempt().await {
            Err(Error::Store(error)) if error.is_transient() => {
                tokio::time::sleep(PAUSE_AFTER_FAILURE).await;
            }
            result => return result,
        }
    }
}

impl Directory {
    /// Returns once the node is listed, and knows who else is and whether it is drained.
    pub async fn join(
        node: &NodeHandle,
        server: Server,
        tasks: &mut JoinSet<()>,
    ) -> Result<Arc<Self>> {
        let (topology, leases, looks, wanted) = Default::default();
        let directory =
            Arc::new(Self { node: node.clone(), server, topology, leases, looks, wanted });
        let listed = directory.enlist().await?;
        tokio::try_join!(
            outlast_outage(|| directory.look()),
            outlast_outage(|| node.refresh_view())
        )?;
        tasks.spawn(directory.clone().stay_listed(listed));
        tasks.spawn(directory.clone().keep_looking());
        Ok(directory)
    }

    /// Asks for a look, without waiting for it.
    pub fn hurry(&self) {
        self.wanted.notify_one();
    }

    /// Resolves when the store has answered a look that began after this call.
    pub async fn refresh(&self) {
        let (begun, _) = *self.looks.borrow();
        self.hurry();
        _ = self.looks.subscribe().wait_for(|&(_, done)| done > begun).await;
    }

    pub fn other_owner(&self, group: &Group) -> Option<Server> {
        self.topology.borrow().groups.get(group)?.owner.clone().filter(|it| *it != self.server)
    }

    /// Whether there is no sign of the group. One that has been used is waited for, since all its
    /// nodes may be on their way back.
    pub async fn lacks(&self, group: &Group) -> bool {
        let is_listed = self.topology.borrow().groups.contains_key(group);
        !is_listed && self.node.member().cluster().has_used_queue_group(group).await == Ok(false)
    }

    /// Whether this node listens for its own host only, while others are on a network. They could
    /// not reach a group that it owned.
    pub fn is_out_of_reach(&self) -> bool {
        let is_local = |server: &Server| {
            server.address.starts_with("localhost:")
                || server.address.parse().is_ok_and(|it: SocketAddr| it.ip().is_loopback())
        };
        is_local(&self.server) && !self.topology.borrow().servers.iter().all(is_local)
    }

    async fn enlist(&self) -> Result<Guard> {
        let guard = self.node.member().acquire(node_lease(self.node.id())).await?;
        // If it is lost already, its keeper takes it again.
        _ = guard.publish(self.server.to_value()).await;
        Ok(guard)
    }

    async fn stay_listed(self: Arc<Self>, guard: Guard) {
        let mut listed = Ok(guard);
        while let Ok(guard) = listed {
            guard.lost().await;
            drop(guard);
            listed = self.enlist().await;
            self.hurry();
        }
    }

    async fn look(&self) -> Result<()> {
        self.looks.send_modify(|(begun, _)| *begun += 1);
        let leases = self.node.member().cluster().leases_under(LEASES).await?;
        let topology = Arc::new(Topology::of(&leases));
        self.topology.send_if_modified(|old| *std::mem::replace(old, topology) != **old);
        self.leases.send_replace(leases);
        self.looks.send_modify(|(begun, done)| *done = *begun);
        Ok(())
    }

    async fn keep_looking(self: Arc<Self>) {
        // Nodes that start together find each other soon.
        let mut pause = PAUSE_AFTER_FAILURE;
        loop {
            _ = tokio::time::timeout(pause, self.wanted.notified()).await;
            while self.look().await.is_err() {
                tokio::time::sleep(PAUSE_AFTER_FAILURE).await;
            }
            let nodes = u32::try_from(self.topology.borrow().servers.len()).unwrap_or(u32::MAX);
            let usual = self.node.member().config().renew_interval().min(LONGEST_USUAL_PAUSE);
            pause = usual.max(LOOK_TIME_PER_NODE * nodes).min(pause * 2);
            tokio::time::sleep(LEAST_PAUSE).await;
        }
    }
}
