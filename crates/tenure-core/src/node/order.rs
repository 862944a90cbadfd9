//! What operators ask for: checking it and storing it.

use super::goal::{Aim, Goal};
use super::placement::Field;
use super::{
    ClusterState, Event, EventKind, NodeId, NodeIntent, NodeState, NodeStatus, Overview, Phase,
    Target, keys,
};
use crate::records::Commit;
use crate::rules::WallTime;
use crate::{Moment, Name};

/// A request to the cluster. A node is named by its label or its identity.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Order {
    /// Move all work off a node, and give it none, also after it restarts.
    Drain(Name),
    /// Let a drained node take work again.
    Resume(Name),
    /// Shut a node down.
    StopNode(Name),
    /// Let a stopped service run.
    Start(Name),
    /// Keep a service from running, also after restarts.
    Stop(Name),
    /// Stop a service and start it again.
    Restart(Name),
    /// Move a service to this node, or to the least loaded other one.
    Move(Name, Option<Name>),
}

/// Why an [`Order`] is refused.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum OrderError {
    /// No node has this label or identity.
    #[error("there is no node '{0}'; `tenure status` lists them")]
    NoSuchNode(Name),
    /// Several live nodes have this label.
    #[error("several nodes are labelled '{0}'; name one by its id: {ids}", ids = crate::list_ids(.1))]
    Ambiguous(Name, Vec<NodeId>),
    /// The node has failed, and no coordinator has recovered its work yet.
    #[error("{0} has died or fallen silent, and its work has not been recovered yet")]
    Unrecovered(Name),
    /// No node names this service.
    #[error("there is no service '{0}'; `tenure service list` lists them")]
    NoSuchService(Name),
    /// The service is stopped.
    #[error("'{0}' is stopped; start it first")]
    Stopped(Name),
    /// The node is not active, or not a candidate for the service.
    #[error("{1} cannot take '{0}': it is not active, or not a candidate")]
    CannotTake(Name, Name),
    /// No other node could take the service.
    #[error("no other active node can take '{0}'")]
    NowhereElse(Name),
}

impl Order {
    /// The commit that stores this order, unless it is in force already, and its goal. `request` is
    /// a random number that stays the same when this is tried again.
    pub fn prepare(
        &self,
        (state, overview): (&ClusterState, &Overview),
        request: u64,
        by: &Name,
        wall: WallTime,
    ) -> Result<(Option<Commit>, Goal), OrderError> {
        let mut commit = Commit { wake: vec![keys::coordinator_lease()], ..Commit::default() };
        let (subject, wish, aim) = match self {
            Self::Drain(node) | Self::Resume(node) | Self::StopNode(node) => {
                self.prepare_for_node(state, overview, node, &mut commit)?
            }
            Self::Start(name) | Self::Stop(name) | Self::Restart(name) | Self::Move(name, _) => {
                self.prepare_for_service(state, overview, name, request, &mut commit)?
            }
        };
        if commit.writes.is_empty() {
            return Ok((None, Goal(aim)));
        }
        let event =
            Event { by: Some(by.clone()), ..Event::new(wall, EventKind::Ordered, &subject, wish) };
        keys::announce(&mut commit.writes, [&event]);
        Ok((Some(commit), Goal(aim)))
    }

    fn prepare_for_node(
        &self,
        state: &ClusterState,
        overview: &Overview,
        word: &Name,
        commit: &mut Commit,
    ) -> Result<(Name, String, Aim), OrderError> {
        let node = match find_node(overview, word) {
            // A label can stay drained after its last node is forgotten.
            Err(_)
                if matches!(self, Self::Resume(_))
                    && !overview.nodes.iter().any(|it| it.id == *word)
                    && state.drains.contains_key(word) =>
            {
                set(commit, state, &keys::drain(word), &state.drains[word], &false);
                return Ok((word.clone(), format!("resume node {}", word.as_str()), Aim::Stored));
            }
            found => found?,
        };
        let (id, label) = (node.node_id, &node.id);
        let before = state.node_intents.get(&id).copied().unwrap_or_default();
        let has_twin = overview
            .nodes
            .iter()
            .any(|it| it.id == *label && it.node_id != id && it.state != NodeState::Down);
        let mut drain = |drained: bool| {
            if !has_twin {
                set(
                    commit,
                    state,
                    &keys::drain(label),
                    state.drains.get(label).unwrap_or(&false),
                    &drained,
                );
            }
            NodeIntent { drained: has_twin.then_some(drained), ..before }
        };
        let (verb, intent, aim) = match self {
            // The only node there is has no elsewhere.
            Self::Drain(_) if overview.nodes.iter().all(|it| it.id == *label) && !has_twin => {
                ("drain", drain(true), Aim::Drained(id, Vec::new(), Vec::new()))
            }
            Self::Drain(_) => {
                let groups = node.queue_groups.clone();
                // What an earlier drain left without a node still counts.
                let displaced = state.placements.iter().filter(|(name, placement)| {
                    placement.displaced && placement.node.is_none() && state.can_run(id, name)
                });
                let services = node.work.iter().chain(displaced.map(|(name, _)| name));
                ("drain", drain(true), Aim::Drained(id, services.cloned().collect(), groups))
            }
            Self::Resume(_) => ("resume", drain(false), Aim::Stored),
            _ => {
                let phase = state.report(id).map(|report| report.phase);
                let has_failed = matches!(phase, Some(Phase::Starting | Phase::Active));
                if node.state == NodeState::Down && has_failed && !before.stop {
                    // Its failure would count as a shutdown, which moves fewer services.
                    return Err(OrderError::Unrecovered(label.clone()));
                }
                // One that only fell silent may come back, and must then find the order.
                let stop = before.stop || phase != Some(Phase::Stopped);
                let intent = NodeIntent { stop, ..before };
                ("stop", intent, Aim::Down(id, node.work.clone()))
            }
        };
        set(commit, state, &keys::node_intent(id), &before, &intent);
        commit.wake.push(keys::node_lease(id));
        Ok((label.clone(), format!("{verb} node {}", label.as_str()), aim))
    }

    fn prepare_for_service(
        &self,
        state: &ClusterState,
        overview: &Overview,
        name: &Name,
        request: u64,
        commit: &mut Commit,
    ) -> Result<(Name, String, Aim), OrderError> {
        let service = overview
            .service(name.as_str())
            .ok_or_else(|| OrderError::NoSuchService(name.clone()))?;
        let before = state.service_intents.get(name).cloned().unwrap_or_default();
        let mut intent = before.clone();
        let wish = match self {
            Self::Stop(_) => {
                intent.stopped = true;
                format!("stop '{}'", name.as_str())
            }
            Self::Start(_) => {
                intent.restart =
                    if std::mem::take(&mut intent.stopped) { request } else { intent.restart };
                format!("start '{}'", name.as_str())
            }
            _ if before.stopped => return Err(OrderError::Stopped(name.clone())),
            Self::Move(_, to) => {
                let repeated = before.target.clone().filter(|target| target.request == request);
                let fresh =
                    || choose_target(state, overview, name, service.node_id, to.as_ref(), request);
                let target = intent.target.insert(repeated.map_or_else(fresh, Ok)?);
                format!("move '{}' to {}", name.as_str(), target.label.as_str())
            }
            _ => {
                intent.restart = request;
                format!("restart '{}'", name.as_str())
            }
        };
        set(commit, state, &keys::service_intent(name), &before, &intent);
        intent.target.take_if(|target| target.request != request);
        let aim = if intent.stopped {
            Aim::Stopped(name.clone())
        } else {
            Aim::Running(name.clone(), intent)
        };
        Ok((name.clone(), wish, aim))
    }
}

fn set<T: PartialEq + serde::Serialize>(
    commit: &mut Commit,
    state: &ClusterState,
    key: &str,
    old: &T,
    new: &T,
) {
    if old != new || state.damaged.contains_key(key) {
        commit.expect.push(state.unchanged(key));
        commit.writes.push(keys::put(key, new));
    }
}

/// A live node comes before one of the same label that is down.
fn find_node<'a>(overview: &'a Overview, word: &Name) -> Result<&'a NodeStatus, OrderError> {
    let id = word.as_str().parse().ok();
    let named = overview.nodes.iter().filter(|node| node.id == *word || Some(node.node_id) == id);
    let (down, live): (Vec<_>, Vec<_>) = named.partition(|node| node.state == NodeState::Down);
    if live.len() > 1 {
        return Err(OrderError::Ambiguous(
            word.clone(),
            live.iter().map(|it| it.node_id).collect(),
        ));
    }
    live.into_iter().chain(down).next().ok_or_else(|| OrderError::NoSuchNode(word.clone()))
}

fn choose_target(
    state: &ClusterState,
    overview: &Overview,
    service: &Name,
    from: Option<NodeId>,
    to: Option<&Name>,
    request: u64,
) -> Result<Target, OrderError> {
    let active = overview.nodes.iter().filter(|node| node.state == NodeState::Active);
    let open = active.map(|node| (node.node_id, Moment::ZERO)).collect();
    let field = Field::new(state, Moment::ZERO, &open);
    let wanted = to.map(|to| find_node(overview, to)).transpose()?;
    let allowed = |node: &NodeId| wanted.map_or(Some(*node) != from, |it| it.node_id == *node);
    let node =
        field.best(service, open.keys().copied().filter(allowed)).and_then(|it| overview.node(it));
    let node = node.ok_or_else(|| match wanted {
        Some(wanted) => OrderError::CannotTake(service.clone(), wanted.id.clone()),
        None => OrderError::NowhereElse(service.clone()),
    })?;
    Ok(Target { request, node: node.node_id, label: node.id.clone() })
}
