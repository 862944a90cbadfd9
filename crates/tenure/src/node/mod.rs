//! Nodes: processes that share a set of services, and keep each running on exactly one of them.
//!
//! One node holds the cluster token and places the services. When a node fails, that coordinator
//! releases its locks and moves its work. A service runs only under its own lease, whose name is the
//! service's.
//!
//! ```no_run
//! use tenure::node::{Failure, Node, Service, Singleton, async_trait};
//! use tenure::{Store, Term};
//!
//! struct Relay;
//!
//! #[async_trait]
//! impl Singleton for Relay {
//!     async fn activate(&self, term: Term) -> Result<(), Failure> {
//!         println!("relaying with token {}", term.token());
//!         Ok(())
//!     }
//!
//!     async fn deactivate(&self) {
//!         println!("no longer relaying");
//!     }
//! }
//!
//! # async fn example() -> tenure::Result<()> {
//! let cluster = Store::open("postgres://app@db/jobs").await?.cluster("default")?;
//! let node = Node::builder(&cluster, "a")?.service(Service::new("relay", Relay)?).start().await?;
//! node.stop_requested().await;
//! node.shutdown().await
//! # }
//! ```

mod agent;
mod builder;
mod chronicle;
mod controller;
mod coordinator;
#[cfg(feature = "queues")]
mod queues;
mod service;

use std::sync::Arc;
use std::time::Duration;

pub use async_trait::async_trait;
pub use tenure_core::node::keys::RESERVED;
use tenure_core::node::{Agent, Outgoing, Phase};
pub use tenure_core::node::{
    ComponentState, ComponentStatus, Entry, Event, EventKind, NodeId, NodeState, NodeStatus, Order,
    OrderError, Overview, Policy, Progress, Restarts, Rules, ServiceState, ServiceStatus,
};
use tokio::task::JoinSet;

pub(crate) use self::agent::Core;
pub use self::builder::NodeBuilder;
pub use self::chronicle::Chronicle;
pub use self::controller::{Controller, Ticket};
pub use self::service::{Ending, Failure, Service, Singleton, SingletonOptions, Stop};
use crate::cron::{Crontab, Timekeeper};
use crate::records::Answer;
use crate::{Cluster, Member, Name, Result, StoreError};

/// How long a node that is shutting down tries to store its last report.
const FAREWELL: Duration = Duration::from_secs(3);

/// A running node. Dropping it stops its services and leaves without a word, which the others take
/// for a failure; [`Node::shutdown`] hands over in good order.
#[must_use = "dropping it stops the node"]
pub struct Node {
    handle: NodeHandle,
    /// Those that have started, in order.
    components: Vec<(Name, Part)>,
    timekeeper: Arc<Timekeeper>,
    tasks: JoinSet<()>,
}

/// What others can see of a [`Node`]. Clones are cheap, and none of them keeps the node running.
#[derive(Clone)]
pub struct NodeHandle(Arc<Core>);

/// A part of a node, such as a listener, that starts before its services and stops after them.
#[async_trait]
pub trait Component: Send + 'static {
    /// Starts it. An error stops the components before it, and the node does not start.
    async fn start(&mut self, node: &NodeHandle) -> Result<(), Failure>;

    /// Stops it.
    async fn stop(&mut self);
}

enum Part {
    Membership,
    Own(Box<dyn Component>),
    Services,
    Coordinator(JoinSet<()>),
}

impl Node {
    /// A node that people will know by `label`.
    pub fn builder(cluster: &Cluster, label: impl AsRef<str>) -> Result<NodeBuilder> {
        Ok(NodeBuilder::new(cluster.clone(), Name::new(label)?))
    }

    /// Replaces the services that this node can run. One whose [revision](Service::revision) has
    /// changed is restarted.
    pub fn set_services(&self, services: Vec<Service>) -> Result<()> {
        self.handle.0.configure(services)
    }

    /// Replaces the jobs that this node can run, which puts them in force in the whole cluster if
    /// they have changed. Runs in progress go on.
    pub fn set_crontab(&self, crontab: Crontab) {
        self.timekeeper.configure(crontab);
    }

    /// Replaces the labels that services can ask of this node.
    pub fn set_labels(&self, labels: impl IntoIterator<Item = (Name, Name)>) {
        let labels = labels.into_iter().collect();
        self.handle.0.update(|report| report.labels = labels);
    }

    /// Hands everything over and leaves: the components stop in reverse order, so the cluster token
    /// goes first, then the services. Runs of jobs may [finish](Crontab::shutdown_wait).
    ///
    /// After an error the store was not told, and the leases lapse. If the future is dropped, so is
    /// the node.
    pub async fn shutdown(mut self) -> Result<()> {
        let core = self.handle.0.clone();
        core.update(|report| report.phase = Phase::Stopping);
        self.timekeeper.close();
        while let Some((name, part)) = self.components.pop() {
            core.set_component(&name, ComponentState::Stopping);
            match part {
                Part::Coordinator(mut campaign) => campaign.shutdown().await,
                Part::Services => {
                    core.until(Agent::is_idle).await;
                    self.timekeeper.finish(FAREWELL).await;
                }
                Part::Own(mut component) => component.stop().await,
                Part::Membership => {}
            }
            core.set_component(&name, ComponentState::Stopped);
        }
        core.update(|report| report.phase = Phase::Stopped);
        _ = tokio::time::timeout(FAREWELL, core.until(Agent::is_reported)).await;
        self.tasks.shutdown().await;
        core.member.leave().await
    }
}

impl std::ops::Deref for Node {
    type Target = NodeHandle;

    fn deref(&self) -> &NodeHandle {
        &self.handle
    }
}

impl NodeHandle {
    /// The node's identity.
    pub fn id(&self) -> NodeId {
        self.0.id
    }

    /// The member that holds its leases.
    pub fn member(&self) -> &Member {
        &self.0.member
    }

    /// Its operations controller, which answers for the whole cluster.
    pub fn controller(&self) -> &Controller {
        &self.0.controller
    }

    /// The cluster as the node's heartbeat last saw it. It needs no store, so it may be stale.
    pub fn view(&self) -> Arc<Overview> {
        crate::lock(&self.0.view).clone()
    }

    /// The names of the services that it can run.
    pub fn services(&self) -> Vec<Name> {
        self.0.service_names()
    }

    /// Resolves when an operator asks this node to stop. Dropping the future has no effect.
    pub async fn stop_requested(&self) {
        self.0.until(Agent::is_stop_requested).await;
    }

    /// Resolves once the node's own loop has come round, for a watchdog. That needs no store.
    pub async fn ping(&self) {
        self.0.ping().await;
    }
}

pub(crate) async fn send(cluster: &Cluster, outgoing: Outgoing) -> Result<Answer, StoreError> {
    tokio::select! {
        biased;
        result = cluster.store.request(&cluster.name, outgoing.request) => result,
        () = cluster.store.clock.sleep_until(Some(outgoing.deadline)) => Err(StoreError::timed_out()),
    }
}
