//! The cluster at a glance, from its records and its leases.

use std::collections::BTreeMap;

use serde::Serialize;

use super::{
    Activity, ClusterState, ComponentState, NodeId, Phase, Policy, Report, Rules, Work, keys,
};
use crate::basis::Lease;
use crate::{Name, Token};

/// Who coordinates, and what runs where.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Overview {
    /// The label of the node that holds the cluster token.
    pub coordinator: Option<Name>,
    /// The nodes, by label.
    pub nodes: Vec<NodeStatus>,
    /// The services, by name.
    pub services: Vec<ServiceStatus>,
    /// The keys of records that make no sense, with why.
    pub damaged: BTreeMap<String, String>,
}

/// One node.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct NodeStatus {
    /// Its label.
    pub id: Name,
    /// Its identity, for when labels repeat.
    pub node_id: NodeId,
    /// How it is.
    pub state: NodeState,
    /// Whether it holds the cluster token.
    pub coordinator: bool,
    /// Whether operators have drained it. That outlasts a restart.
    pub drained: bool,
    /// Where its operations controller listens.
    pub address: Option<String>,
    /// What services can ask of it.
    pub labels: BTreeMap<Name, Name>,
    /// Its program's version.
    pub version: String,
    /// Its components, in starting order.
    pub components: Vec<ComponentStatus>,
    /// The services that it is starting, running or stopping.
    pub work: Vec<Name>,
    /// The groups of queues that it owns.
    pub queue_groups: Vec<String>,
}

/// One component of a node.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct ComponentStatus {
    /// Its name.
    pub name: Name,
    /// How it is, as the node last said.
    pub state: ComponentState,
}

/// How a node is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum NodeState {
    /// Its components are starting.
    Starting,
    /// It takes work.
    Active,
    /// It is handing its work over, for a drain or a shutdown.
    Draining,
    /// It has no work, and takes none.
    Drained,
    /// Its heartbeat is late.
    Overdue,
    /// It has stopped or failed.
    Down,
}

/// One service.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct ServiceStatus {
    /// Its name, which is also that of its lease.
    pub name: Name,
    /// How it is.
    pub state: ServiceState,
    /// The label of its node.
    pub node: Option<Name>,
    /// The identity of its node.
    pub node_id: Option<NodeId>,
    /// Its grant, while it runs.
    pub token: Option<Token>,
    /// When it moves.
    pub policy: Policy,
    /// The label of its preferred node.
    pub prefer: Option<Name>,
    /// Why it is there, or nowhere.
    pub reason: String,
    /// How often it has failed since it was put there.
    pub failures: u32,
    /// Why it last failed there.
    pub last_failure: Option<String>,
}

/// How a service is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum ServiceState {
    /// Its node is about to run it, or is waiting for its lease.
    Starting,
    /// It runs.
    Running,
    /// It is being stopped.
    Stopping,
    /// It has failed, and will be started again.
    Restarting,
    /// An operator has stopped it.
    Stopped,
    /// It has no node.
    Unplaced,
    /// Its node is overdue, or down and not yet recovered.
    Unknown,
}

impl Overview {
    /// Joins `state` with `leases`, which are the cluster token and the nodes' own.
    pub fn new(state: &ClusterState, leases: &[Lease]) -> Self {
        let leases: BTreeMap<_, _> = leases.iter().map(|lease| (&lease.name, lease)).collect();
        let token = leases.get(&keys::coordinator_lease()).and_then(|lease| lease.owner());
        let mut nodes = BTreeMap::new();
        let mut working: BTreeMap<&Name, Vec<(NodeId, &Work)>> = BTreeMap::new();
        for (&node, report) in state.reports.iter().map(|(node, it)| (node, &it.value)) {
            let grant = leases.get(&keys::node_lease(node)).and_then(|lease| lease.grant.as_ref());
            let holder =
                grant.filter(|grant| Some(grant.token) == report.token).map(|it| &it.holder);
            let mut status = node_status(state, node, report, holder.map(|it| it.is_overdue()));
            status.coordinator =
                holder.zip(token).is_some_and(|(it, token)| it.id() == token.holder.id());
            if !matches!(status.state, NodeState::Down | NodeState::Overdue) {
                report
                    .work
                    .iter()
                    .for_each(|(name, work)| working.entry(name).or_default().push((node, work)));
            }
            nodes.insert(node, status);
        }
        let services = state.catalog().into_iter().map(|(name, rules)| {
            service_status(state, name, rules, working.get(name).map_or(&[], Vec::as_slice), &nodes)
        });
        let services = services.collect();
        let mut nodes: Vec<_> = nodes.into_values().collect();
        nodes.sort_by(|one, other| one.id.cmp(&other.id));
        let coordinator = token.map(|token| token.holder.label().clone());
        Self { coordinator, nodes, services, damaged: state.damaged.clone() }
    }

    /// The node with this identity.
    pub fn node(&self, id: NodeId) -> Option<&NodeStatus> {
        self.nodes.iter().find(|node| node.node_id == id)
    }

    /// The service of this name.
    pub fn service(&self, name: &str) -> Option<&ServiceStatus> {
        let found = self.services.binary_search_by(|service| service.name.as_str().cmp(name));
        found.ok().map(|index| &self.services[index])
    }
}

/// `overdue` is `None` if the node does not hold its lease.
fn node_status(
    state: &ClusterState,
    node: NodeId,
    report: &Report,
    overdue: Option<bool>,
) -> NodeStatus {
    let drained = state.is_drained(node);
    let planned = state.plans.get(&node).is_some_and(|plan| !plan.services.is_empty());
    let has_runs = report.crontab.is_some_and(|crontab| !crontab.vacated);
    let has_work = !report.work.is_empty() || !report.queue_groups.is_empty();
    let how = match (overdue, report.phase) {
        (None, _) | (_, Phase::Stopped | Phase::Failed) => NodeState::Down,
        (Some(true), _) => NodeState::Overdue,
        _ if state.is_leaving(node) => NodeState::Draining,
        (_, Phase::Starting) => NodeState::Starting,
        _ if drained && (planned || has_runs || has_work) => NodeState::Draining,
        _ if drained => NodeState::Drained,
        _ => NodeState::Active,
    };
    let components = report.components.iter().cloned();
    NodeStatus {
        id: report.label.clone(),
        node_id: node,
        state: how,
        coordinator: false,
        drained,
        address: report.address.clone(),
        labels: report.labels.clone(),
        version: report.version.clone(),
        components: components.map(|(name, state)| ComponentStatus { name, state }).collect(),
        work: report.work.keys().filter(|_| how != NodeState::Down).cloned().collect(),
        queue_groups: report
            .queue_groups
            .iter()
            .filter(|_| how != NodeState::Down)
            .cloned()
            .collect(),
    }
}

fn service_status(
    state: &ClusterState,
    name: &Name,
    rules: &Rules,
    working: &[(NodeId, &Work)],
    nodes: &BTreeMap<NodeId, NodeStatus>,
) -> ServiceStatus {
    let placement = state.placements.get(name);
    let placed = placement.and_then(|placement| placement.node);
    let token =
        |work: &Work| if let Activity::Running(token) = work.activity { Some(token) } else { None };
    // While it moves, the node that still has it is the one to show.
    let shown = working.iter().max_by_key(|(node, work)| {
        (token(work), work.activity == Activity::Stopping, Some(*node) == placed)
    });
    let (node, work) = (shown.map(|it| it.0).or(placed), shown.map(|it| it.1));
    let node = node.and_then(|node| nodes.get(&node));
    let how = match (work.map(|work| work.activity), node.map(|node| node.state)) {
        (Some(Activity::Running(_)), _) => ServiceState::Running,
        (Some(Activity::Stopping), _) => ServiceState::Stopping,
        (Some(Activity::Restarting | Activity::GaveUp), _) => ServiceState::Restarting,
        (None, Some(NodeState::Overdue)) => ServiceState::Unknown,
        (None, None | Some(NodeState::Down)) => match state.service_intents.get(name) {
            Some(intent) if intent.stopped => ServiceState::Stopped,
            _ if node.is_some_and(|node| !state.is_leaving(node.node_id)) => ServiceState::Unknown,
            _ => ServiceState::Unplaced,
        },
        _ => ServiceState::Starting,
    };
    let node = node.filter(|_| !matches!(how, ServiceState::Stopped | ServiceState::Unplaced));
    let reason = placement.filter(|it| node.is_some() == it.node.is_some() || work.is_some());
    let is_deserted = || nodes.values().all(|node| node.state == NodeState::Down);
    let reason = match reason {
        Some(placement) => &placement.reason,
        None if is_deserted() => "no node is up",
        None => "no coordinator has seen to it yet",
    };
    ServiceStatus {
        name: name.clone(),
        state: how,
        node: node.map(|node| node.id.clone()),
        node_id: node.map(|node| node.node_id),
        token: work.and_then(token),
        policy: rules.policy,
        prefer: rules.prefer.clone(),
        reason: reason.to_owned(),
        failures: work.map_or(0, |work| work.failures),
        last_failure: work.and_then(|work| work.last_failure.clone()),
    }
}
