//! Nodes, and the services that a coordinator places on them.
//!
//! **Authority.** None here. A node runs a service only under that service's own lease, so nothing
//! in this module can make one run twice; it only decides where and how soon it runs.
//!
//! **Who writes what.** Each node's [`Agent`] writes its [`Report`] and its [`Offer`], under the
//! node's own lease. Operators write intents. The [`Coordinator`], under the cluster token, writes a
//! [`Placement`] for each service and a [`Plan`] for each node.
//!
//! **Recovery.** The coordinator stands by for every node's lease, so the lease protocol itself ends
//! a failed node with all its locks, and hands the coordinator that lease as proof. One commit then
//! marks the node down and moves its work. The coordinator keeps nothing that it could not read
//! again, so its successor finishes whatever it began.
//!
//! **Not promised.** An even load: a running service is moved only for a reason.

mod agent;
mod coordinator;
mod decide;
mod event;
mod goal;
pub mod keys;
mod mirror;
mod model;
mod order;
mod overview;
mod placement;
mod runner;
mod state;

pub use self::agent::Agent;
pub use self::coordinator::{Coordinator, Duty};
pub use self::event::{Entry, Event, EventKind};
pub use self::goal::{Goal, Progress};
pub use self::mirror::Mirror;
pub use self::model::{
    Activity, Assignment, ComponentState, CronReport, NodeIntent, Offer, Phase, Placement, Plan,
    Policy, Report, Rules, ServiceIntent, Target, Work,
};
pub use self::order::{Order, OrderError};
pub use self::overview::{
    ComponentStatus, NodeState, NodeStatus, Overview, ServiceState, ServiceStatus,
};
pub use self::runner::{Restarts, Step};
pub use self::state::{ClusterState, Versioned};
use crate::Moment;
use crate::records::Request;

/// A node's identity: the id under which its member first joined. Labels may repeat; this does not.
pub type NodeId = crate::MemberId;

/// A request for the driver to make, once. It owes the machine exactly one result, and gives up with
/// an error at the deadline.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Outgoing {
    /// What to ask.
    pub request: Request,
    /// When to give up.
    pub deadline: Moment,
}
