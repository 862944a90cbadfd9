//! Where one service should run: a pure function of its rules, the nodes, and what operators want.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::{Activity, ClusterState, NodeId, Phase, Placement, Policy, Rules, ServiceIntent};
use crate::{Moment, Name};

/// The nodes, as one round of placing sees them.
pub struct Field<'a> {
    pub state: &'a ClusterState,
    pub now: Moment,
    /// The nodes that take work, with since when.
    pub open: &'a BTreeMap<NodeId, Moment>,
    /// The same nodes, by label.
    by_label: BTreeMap<&'a Name, Vec<NodeId>>,
    /// How many services each node has.
    load: BTreeMap<NodeId, usize>,
    /// The nodes that take work, the least loaded first.
    by_load: BTreeSet<Rank<'a>>,
}

/// A node's load, label and identity: the order in which nodes are chosen.
type Rank<'a> = (usize, Option<&'a Name>, NodeId);

/// The service to place.
pub struct Service<'a> {
    pub name: &'a Name,
    pub rules: &'a Rules,
    pub intent: &'a ServiceIntent,
    /// Until when a service that has never run waits for its preferred node.
    pub patient_until: Moment,
}

/// A decision, and when it would change by itself.
pub struct Decision {
    pub placement: Placement,
    pub review_at: Option<Moment>,
}

/// Why a service cannot stay where it is.
struct Eviction {
    reason: String,
    /// False when its node was shut down, after which only an exactly-once service moves.
    displaced: bool,
}

impl<'a> Field<'a> {
    pub fn new(state: &'a ClusterState, now: Moment, open: &'a BTreeMap<NodeId, Moment>) -> Self {
        let (by_label, load, by_load) = Default::default();
        let mut field = Self { state, now, open, by_label, load, by_load };
        for node in state.placements.values().filter_map(|placement| placement.node) {
            *field.load.entry(node).or_default() += 1;
        }
        for (node, report) in open.keys().filter_map(|&node| Some((node, state.report(node)?))) {
            field.by_label.entry(&report.label).or_default().push(node);
            field.by_load.insert(field.rank(node));
        }
        field
    }

    /// Counts a service as moved.
    pub fn shift(&mut self, from: Option<NodeId>, to: Option<NodeId>) {
        for (node, change) in [(from, -1), (to, 1)] {
            let Some(node) = node else { continue };
            let is_open = self.by_load.remove(&self.rank(node));
            let load = self.load.entry(node).or_default();
            *load = load.saturating_add_signed(change);
            self.by_load.extend(is_open.then_some(self.rank(node)));
        }
    }

    /// The least loaded of `nodes` that can run `service`.
    pub fn best(&self, service: &Name, nodes: impl Iterator<Item = NodeId>) -> Option<NodeId> {
        nodes.filter(|&node| self.state.can_run(node, service)).min_by_key(|&node| self.rank(node))
    }

    /// The least loaded node that takes work, is `allowed`, and can run `service`.
    fn best_of_all(&self, service: &Name, allowed: impl Fn(&NodeId) -> bool) -> Option<NodeId> {
        let mut nodes = self.by_load.iter().map(|&(.., node)| node);
        nodes.find(|node| allowed(node) && self.state.can_run(*node, service))
    }

    fn rank(&self, node: NodeId) -> Rank<'a> {
        (self.load.get(&node).copied().unwrap_or(0), self.label(node), node)
    }

    fn labelled(&self, label: Option<&Name>) -> impl Iterator<Item = NodeId> {
        label.and_then(|label| self.by_label.get(label)).into_iter().flatten().copied()
    }

    fn label(&self, node: NodeId) -> Option<&'a Name> {
        self.state.report(node).map(|report| &report.label)
    }
}

pub fn place(service: &Service<'_>, current: &Placement, field: &Field<'_>) -> Decision {
    let Service { name, intent, .. } = *service;
    let mut next = current.clone();
    next.avoid.retain(|node| field.open.contains_key(node));
    let restart = std::mem::replace(&mut next.restart, intent.restart) != intent.restart;
    let target = intent.target.as_ref().filter(|target| target.request != current.moved);
    next.moved = target.map_or(next.moved, |target| target.request);
    if restart || target.is_some() {
        next.avoid.clear();
    }
    let can_take =
        |node: &NodeId| field.open.contains_key(node) && field.state.can_run(*node, name);

    if intent.stopped {
        next.displaced = false;
        return settled(unassign(next, "an operator stopped it".to_owned()));
    } else if let Some(node) = target.map(|target| target.node).filter(can_take) {
        (next.displaced, next.pinned) = (false, true);
        return settled(assign(next, node, "an operator moved it".to_owned()));
    }
    let Some(node) = current.node else { return choose(service, next, None, field) };
    match eviction(name, node, current, field) {
        _ if restart && can_take(&node) => {
            settled(assign(next, node, "an operator restarted it".to_owned()))
        }
        None => stay_or_fail_back(service, next, node, field),
        Some(Eviction { reason, displaced }) => {
            next.avoid.extend(can_take(&node).then_some(node));
            (next.displaced, next.pinned) = (displaced, false);
            choose(service, next, Some(reason), field)
        }
    }
}

fn eviction(name: &Name, node: NodeId, current: &Placement, field: &Field<'_>) -> Option<Eviction> {
    let state = field.state;
    let Some(report) = state.report(node) else {
        return Some(Eviction { reason: "its node is gone".to_owned(), displaced: true });
    };
    let work = report.work.get(name).filter(|work| work.generation == current.generation);
    let (cause, displaced) = if state.is_leaving(node) {
        ("was shut down", false)
    } else if planted!(report.phase == Phase::Failed, DeadNodeKeepsWork => false) {
        ("is down", true)
    } else if state.is_drained(node) {
        ("is drained", true)
    } else if !state.can_run(node, name) {
        ("is no longer a candidate", true)
    } else if work.is_some_and(|work| work.activity == Activity::GaveUp) {
        ("gave up on it", true)
    } else {
        return None;
    };
    let is_replaced =
        report.phase.is_over() && field.labelled(Some(&report.label)).next().is_some();
    let which = if is_replaced { "an earlier " } else { "" };
    Some(Eviction { reason: format!("{which}{} {cause}", report.label.as_str()), displaced })
}

fn stay_or_fail_back(
    service: &Service<'_>,
    next: Placement,
    node: NodeId,
    field: &Field<'_>,
) -> Decision {
    let Rules { prefer, failback, policy, .. } = service.rules;
    let away = field.label(node) != prefer.as_ref() && !next.pinned && *policy != Policy::Manual;
    let Some(delay) = failback.filter(|_| away) else { return settled(next) };
    let homes = field.labelled(prefer.as_ref()).filter(|home| !next.avoid.contains(home));
    match field.best(service.name, homes).map(|home| (home, field.open[&home] + delay)) {
        Some((home, due)) if due <= field.now => {
            let back = Placement { displaced: false, ..next };
            settled(assign(back, home, "its preferred node is back".to_owned()))
        }
        waiting => Decision { placement: next, review_at: waiting.map(|(_, due)| due) },
    }
}

/// Finds a node for a service that has none, or has just lost it for the reason `left`.
fn choose(
    service: &Service<'_>,
    mut next: Placement,
    left: Option<String>,
    field: &Field<'_>,
) -> Decision {
    let Service { name, rules, intent, patient_until } = *service;
    let moved_to = intent.target.as_ref().filter(|_| rules.policy == Policy::Manual);
    let home = moved_to.map(|target| &target.label).or(rules.prefer.as_ref());
    let patient = next.generation == 0 && home.is_some() && field.now < patient_until;
    let roams = match rules.policy {
        Policy::ExactlyOnce => !patient,
        Policy::FailureRecovery => next.displaced,
        Policy::Manual => false,
    };
    let pick = |allowed: &dyn Fn(&NodeId) -> bool| {
        let anywhere = || roams.then(|| field.best_of_all(name, allowed)).flatten();
        field.best(name, field.labelled(home).filter(allowed)).or_else(anywhere)
    };
    let mut node = pick(&|node| !next.avoid.contains(node));
    if node.is_none() && !next.avoid.is_empty() {
        // It has failed everywhere: go round again, and to the last node only if no other is left.
        next.avoid.retain(|&node| Some(node) == next.node);
        node = pick(&|node| !next.avoid.contains(node)).or_else(|| pick(&|_| true));
    }
    let Some(node) = node else {
        let reason = match home.filter(|_| !roams) {
            Some(home) => format!("it waits for {}", home.as_str()),
            None if roams => "no active node can run it".to_owned(),
            None => "it waits for an operator to move it".to_owned(),
        };
        return Decision {
            placement: unassign(next, reason),
            review_at: patient.then_some(patient_until),
        };
    };
    let why_there = if field.label(node) == home { "preferred" } else { "least loaded" };
    next.avoid.remove(&node);
    settled(assign(next, node, left.unwrap_or_else(|| format!("the {why_there} candidate"))))
}

fn assign(placement: Placement, node: NodeId, reason: String) -> Placement {
    let generation = placement.generation.wrapping_add(1).max(1);
    Placement { node: Some(node), generation, reason, ..placement }
}

fn unassign(placement: Placement, reason: String) -> Placement {
    Placement { node: None, pinned: false, reason, ..placement }
}

fn settled(placement: Placement) -> Decision {
    Decision { placement, review_at: None }
}

/// How long nodes that start, or reload, together are given to show up.
pub fn settling_time(lease: Duration) -> Duration {
    (lease / 10).min(Duration::from_secs(1))
}
