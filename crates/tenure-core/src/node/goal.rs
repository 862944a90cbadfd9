//! Telling when an operator's order is carried out.

use super::{
    Activity, ClusterState, NodeId, NodeState, Overview, Phase, Policy, ServiceIntent, ServiceState,
};
use crate::Name;

/// What the cluster looks like once an [`Order`](super::Order) is carried out.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Goal(pub(super) Aim);

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Aim {
    Stored,
    /// The node is drained, and these services and groups of queues run elsewhere.
    Drained(NodeId, Vec<Name>, Vec<String>),
    /// The node has shut down, and these services have left it.
    Down(NodeId, Vec<Name>),
    Stopped(Name),
    /// The service runs, as this intent asks.
    Running(Name, ServiceIntent),
}

/// How far an [`Order`](super::Order) has come.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Progress {
    /// It is carried out.
    Done,
    /// It is stored, and waits for this.
    Pending(String),
    /// It is stored, but cannot take effect for this reason.
    Stuck(String),
}

impl Goal {
    /// How far the cluster is from it, leaving aside [`Goal::queue_groups`].
    pub fn progress(&self, state: &ClusterState, overview: &Overview) -> Progress {
        let obstacle = match &self.0 {
            Aim::Stored => None,
            Aim::Stopped(name) => stopped(state, overview, name),
            Aim::Drained(node, services, _) => {
                vacating(overview, *node, state.is_drained(*node), NodeState::Drained)
                    .or_else(|| moving(state, overview, *node, services))
                    .or_else(|| services.iter().find_map(|name| stranded(overview, name)))
            }
            Aim::Down(node, services) => {
                vacating(overview, *node, state.is_leaving(*node), NodeState::Down)
                    .or_else(|| moving(state, overview, *node, services))
                    .or_else(|| silent(state, *node))
            }
            Aim::Running(name, intent) => return running(state, overview, name, intent),
        };
        obstacle.unwrap_or(Progress::Done)
    }

    /// The groups of queues that must have a new owner, which only their leases show.
    pub fn queue_groups(&self) -> &[String] {
        if let Aim::Drained(_, _, groups) = &self.0 { groups } else { &[] }
    }
}

fn replaced() -> Progress {
    Progress::Stuck("a later order has replaced it".to_owned())
}

fn stopped(state: &ClusterState, overview: &Overview, name: &Name) -> Option<Progress> {
    let service = overview.service(name.as_str())?;
    if !state.service_intents.get(name).is_some_and(|it| it.stopped) {
        return Some(replaced());
    }
    let pending = || Progress::Pending(format!("'{name}' has not stopped yet"));
    (service.state != ServiceState::Stopped).then(pending)
}

fn vacating(overview: &Overview, node: NodeId, stands: bool, end: NodeState) -> Option<Progress> {
    let node = overview.node(node).filter(|it| it.state != NodeState::Down)?;
    if !stands {
        return Some(replaced());
    }
    (node.state != end).then(|| Progress::Pending(format!("{} has not finished yet", node.id)))
}

fn moving(
    state: &ClusterState,
    overview: &Overview,
    from: NodeId,
    services: &[Name],
) -> Option<Progress> {
    let is_moving = |name: &&Name| {
        state.placements.get(*name).is_some_and(|it| it.node == Some(from))
            || overview.service(name.as_str()).is_some_and(|it| it.state == ServiceState::Starting)
    };
    let serving = overview.nodes.iter().any(|node| node.state != NodeState::Down);
    let name = services.iter().find(is_moving).filter(|_| serving)?;
    Some(Progress::Pending(format!("'{name}' has not started yet")))
}

/// A manual service is meant to wait for its node.
fn stranded(overview: &Overview, name: &Name) -> Option<Progress> {
    let service = overview.service(name.as_str()).filter(|it| it.policy != Policy::Manual)?;
    Some(match service.state {
        ServiceState::Unknown => unanswered(name),
        ServiceState::Unplaced => {
            Progress::Stuck(format!("'{name}' runs nowhere: {}", service.reason))
        }
        ServiceState::Restarting => {
            let cause = service.last_failure.as_deref().unwrap_or("it ended");
            Progress::Stuck(format!("'{name}' has failed on its new node: {cause}"))
        }
        _ => return None,
    })
}

fn unanswered(name: &Name) -> Progress {
    Progress::Pending(format!("'{name}' is on a node that does not answer"))
}

fn silent(state: &ClusterState, node: NodeId) -> Option<Progress> {
    let label = &state.report(node).filter(|report| report.phase == Phase::Failed)?.label;
    Some(Progress::Stuck(format!("{label} died or fell silent; it stops if it answers again")))
}

fn running(
    state: &ClusterState,
    overview: &Overview,
    name: &Name,
    intent: &ServiceIntent,
) -> Progress {
    let pending = Progress::Pending(format!("'{name}' has not started yet"));
    let current = state.service_intents.get(name).cloned().unwrap_or_default();
    let moved_again = intent.target.is_some() && current.target != intent.target;
    if overview.nodes.iter().all(|node| node.state == NodeState::Down) {
        return Progress::Stuck("no node is serving".to_owned());
    } else if current.stopped || current.restart != intent.restart || moved_again {
        return replaced();
    } else if overview.service(name.as_str()).is_none() {
        return Progress::Stuck("no node names it any more".to_owned());
    }
    let seen = state.placements.get(name).filter(|placement| {
        placement.restart == intent.restart
            && intent.target.as_ref().is_none_or(|it| it.request == placement.moved)
    });
    let Some(placement) = seen else { return pending };
    let Some(node) = placement.node else { return Progress::Stuck(placement.reason.clone()) };
    let is_silent = |how| matches!(how, NodeState::Overdue | NodeState::Down);
    if let Some(target) = intent.target.as_ref().filter(|target| target.node != node) {
        return Progress::Stuck(format!("{} could not take it", target.label));
    } else if overview.node(node).is_some_and(|node| is_silent(node.state)) {
        return unanswered(name);
    }
    let work = state.report(node).and_then(|report| report.work.get(name));
    match work.filter(|work| work.generation == placement.generation) {
        Some(work) if matches!(work.activity, Activity::Running(_)) => Progress::Done,
        Some(work) if work.failures > 0 => Progress::Stuck(format!(
            "it failed: {}",
            work.last_failure.as_deref().unwrap_or_default()
        )),
        _ => pending,
    }
}
