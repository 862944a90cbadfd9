//! The records that nodes, operators and the coordinator write. None of them holds a command.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::NodeId;
use crate::cron::CrontabVersion;
use crate::records::Version;
use crate::{Name, Token};

/// When a service moves.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Policy {
    /// It runs as long as any candidate does.
    #[default]
    ExactlyOnce,
    /// It starts only on its preferred node, and moves when its node fails or is drained. When its
    /// node is shut down, it waits for the preferred one.
    FailureRecovery,
    /// It runs only on its preferred node, or where an operator last moved it.
    Manual,
}

/// Where a service may run.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Rules {
    /// When it moves.
    pub policy: Policy,
    /// The label of the node to choose when it can be chosen.
    pub prefer: Option<Name>,
    /// The labels of the only nodes that may run it; any, if empty.
    pub candidates: BTreeSet<Name>,
    /// The labels that a node must have.
    pub labels: BTreeMap<Name, Name>,
    /// How long the preferred node must be back before the service returns to it; never, if `None`.
    pub failback: Option<Duration>,
}

impl Rules {
    /// Names their first contradiction, as said of what they govern: "needs a preferred node …".
    pub fn check(&self) -> Result<(), &'static str> {
        Err(match &self.prefer {
            None if self.policy == Policy::FailureRecovery => {
                "needs a preferred node for failure-recovery"
            }
            None if self.failback.is_some() => "needs a preferred node to fail back to",
            Some(node) if !self.candidates.is_empty() && !self.candidates.contains(node) => {
                "prefers a node that is not among its candidates"
            }
            _ if self.policy == Policy::Manual && self.failback.is_some() => {
                "is manual, so it cannot fail back"
            }
            _ => return Ok(()),
        })
    }

    /// Whether they admit the node of `report`.
    pub fn admit(&self, report: &Report) -> bool {
        (self.candidates.is_empty() || self.candidates.contains(&report.label))
            && self.labels.iter().all(|(key, value)| report.labels.get(key) == Some(value))
    }
}

/// The services that a node's own configuration names.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Offer {
    /// The same on all nodes with the same services.
    pub digest: u64,
    /// The services.
    pub services: BTreeMap<Name, Rules>,
}

impl Offer {
    /// The offer of `services`.
    pub fn new(services: BTreeMap<Name, Rules>) -> Self {
        let mut hasher = DefaultHasher::new();
        services.hash(&mut hasher);
        Self { digest: hasher.finish(), services }
    }
}

/// Where a node is in its life.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Phase {
    /// Its components are starting.
    Starting,
    /// It takes work.
    Active,
    /// It is shutting down.
    Stopping,
    /// It shut down.
    Stopped,
    /// The coordinator found it dead.
    Failed,
}

impl Phase {
    /// Whether the node is gone.
    pub fn is_over(self) -> bool {
        matches!(self, Self::Stopped | Self::Failed)
    }
}

/// Where one of a node's components is in its life.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ComponentState {
    /// It has not started, or has stopped.
    Stopped,
    /// It is starting.
    Starting,
    /// It runs.
    Running,
    /// It is stopping.
    Stopping,
    /// It could not start.
    Failed,
}

/// What a node says of itself.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Report {
    /// Its name for people.
    pub label: Name,
    /// Where its operations controller listens.
    pub address: Option<String>,
    /// What services can ask of it.
    pub labels: BTreeMap<Name, Name>,
    /// Its program's version.
    pub version: String,
    /// Where it is in its life.
    pub phase: Phase,
    /// Its components, in starting order.
    pub components: Vec<(Name, ComponentState)>,
    /// The digest of its [`Offer`].
    pub offer: u64,
    /// The version of the report that first had this offer, unless that is this one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub offered: Option<Version>,
    /// The services that it has been given, or is still stopping.
    pub work: BTreeMap<Name, Work>,
    /// The grant of the node's lease under which this was written.
    pub token: Option<Token>,
    /// How many events it has stored, which tells whether a commit in doubt applied.
    pub events: u64,
    /// Its crontab, if it has one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub crontab: Option<CronReport>,
    /// The groups of queues that it owns.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub queue_groups: BTreeSet<String>,
}

/// What a node says of its crontab.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct CronReport {
    /// Its version.
    pub version: CrontabVersion,
    /// Whether the node knows that it takes no work, and the runs that it had have ended.
    pub vacated: bool,
}

impl Report {
    /// The report of a node that is starting.
    pub fn new(label: Name, version: impl Into<String>) -> Self {
        Self {
            label,
            address: None,
            labels: BTreeMap::new(),
            version: version.into(),
            phase: Phase::Starting,
            components: Vec::new(),
            offer: Offer::new(BTreeMap::new()).digest,
            offered: None,
            work: BTreeMap::new(),
            token: None,
            events: 0,
            crontab: None,
            queue_groups: BTreeSet::new(),
        }
    }
}

/// One service on one node.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Work {
    /// The generation of the assignment that the node is carrying out.
    pub generation: u64,
    /// What it is doing.
    pub activity: Activity,
    /// How often it has failed under this assignment.
    pub failures: u32,
    /// Why it last failed on this node.
    pub last_failure: Option<String>,
}

/// What a node is doing about a service.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Activity {
    /// Waiting for its lease.
    Starting,
    /// Running it under this grant.
    Running(Token),
    /// Stopping it.
    Stopping,
    /// Pausing after a failure.
    Restarting,
    /// Nothing more: it has failed too often here.
    GaveUp,
}

/// What the coordinator wants of one node.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Plan {
    /// The services to run.
    pub services: BTreeMap<Name, Assignment>,
}

/// One service in a [`Plan`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Assignment {
    /// A change restarts the service, and forgives its failures.
    pub generation: u64,
    /// Whether it comes from a node that failed it.
    pub rescued: bool,
    /// Changes with each order of an operator, which need not wait out a pause after a failure.
    pub order: u64,
}

/// What the coordinator has decided of one service, and remembers of it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Placement {
    /// Where it should run.
    pub node: Option<NodeId>,
    /// Rises with each new start. Zero until it is first placed.
    pub generation: u64,
    /// Why it is there, or nowhere.
    pub reason: String,
    /// Whether it last left a node that failed it, or was drained.
    pub displaced: bool,
    /// Whether an operator put it there, which failback respects.
    pub pinned: bool,
    /// Nodes that have given up on it and have taken work ever since. An operator's order clears it.
    pub avoid: BTreeSet<NodeId>,
    /// The last [`ServiceIntent::restart`] that was carried out.
    pub restart: u64,
    /// The last [`Target::request`] that was carried out.
    pub moved: u64,
}

/// What operators want of one service.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct ServiceIntent {
    /// Whether it must not run.
    pub stopped: bool,
    /// Names the last request to start or restart it.
    pub restart: u64,
    /// The last request to move it.
    pub target: Option<Target>,
}

/// Where an operator asked for a service to go.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Target {
    /// Names the request.
    pub request: u64,
    /// The node.
    pub node: NodeId,
    /// Its label, by which a manual service finds it again after a restart.
    pub label: Name,
}

/// What operators want of one run of a node. A drain that should outlast it is kept by its label.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct NodeIntent {
    /// Overrides the drain of its label.
    pub drained: Option<bool>,
    /// Whether it should shut down.
    pub stop: bool,
}
