//! One round of the coordinator: from the state that it read to the commit that it wants.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use serde::Serialize;

use super::placement::{Field, Service, place};
use super::{
    Assignment, ClusterState, Event, EventKind, NodeId, NodeIntent, Phase, Placement, Plan,
    ServiceIntent, keys,
};
use crate::cron::{self, Roster};
use crate::records::{MAX_COMMIT_BYTES, Version, Write};
use crate::rules::WallTime;
use crate::{Moment, Name};

/// The most services, and the most nodes, that one round changes. The next round goes on.
const MOST_CHANGES: usize = 2000;
/// A round that has this many bytes takes up nothing more, which leaves room for a large plan.
const MOST_BYTES: usize = MAX_COMMIT_BYTES / 4;

/// Nodes that are gone stay on record this long, up to this many.
const KEPT_FOR: Duration = Duration::from_secs(24 * 3600);
const KEPT_NODES: usize = 100;

/// What a coordinator times by its own clock. A new one starts these afresh.
#[derive(Clone, Debug, Default)]
pub struct Timers {
    open_since: BTreeMap<NodeId, Moment>,
    gone_since: BTreeMap<NodeId, Moment>,
    known_since: BTreeMap<Name, Moment>,
}

/// The changes of one round, which `state` shows as if they were stored.
pub struct Round<'a> {
    pub state: &'a mut ClusterState,
    pub now: Moment,
    pub wall: WallTime,
    pub expect: Vec<(String, Option<Version>)>,
    pub writes: Vec<Write>,
    pub events: Vec<Event>,
    pub wake: Vec<Name>,
    pub review_at: Option<Moment>,
    /// The size of `writes` and `events`.
    bytes: usize,
}

/// Keeps the times of `present` keys, and starts those that are new.
fn track<K: Ord>(times: &mut BTreeMap<K, Moment>, present: impl Iterator<Item = K>, now: Moment) {
    let before = std::mem::take(times);
    let timed = |key| {
        let since = before.get(&key).copied().unwrap_or(now);
        (key, since)
    };
    *times = present.map(timed).collect();
}

impl<'a> Round<'a> {
    pub fn new(state: &'a mut ClusterState, now: Moment, wall: WallTime) -> Self {
        let (writes, events, wake) = (Vec::new(), Vec::new(), Vec::new());
        let expect = vec![state.unchanged(keys::COORDINATOR)];
        Self { state, now, wall, expect, writes, events, wake, review_at: None, bytes: 0 }
    }

    fn put(&mut self, key: String, value: &impl Serialize) {
        let value = keys::encode(value);
        self.bytes += value.len();
        self.writes.push(Write::Put { key, value });
    }

    fn tell(&mut self, event: Event) {
        self.bytes += keys::encode(&event).len();
        self.events.push(event);
    }

    fn is_full(&self) -> bool {
        self.bytes >= MOST_BYTES
    }

    /// Records that the coordinator holds the leases of `nodes`.
    pub fn mark_failed(&mut self, nodes: impl Iterator<Item = NodeId>) {
        for node in nodes.take(MOST_CHANGES) {
            if self.is_full() {
                break;
            }
            let stored = self.state.reports.get_mut(&node);
            let Some(stored) = stored.filter(|it| !it.value.phase.is_over()) else { continue };
            stored.value.offered = Some(stored.offered());
            let report = &mut stored.value;
            // One that dies while shutting down was meant to go, which some policies care about.
            report.phase =
                if report.phase == Phase::Stopping { Phase::Stopped } else { Phase::Failed };
            report.work.clear();
            let (key, report) = (keys::report(node), report.clone());
            // A commit that arrives late must not bury a node that has come back.
            self.expect.push(self.state.unchanged(&key));
            self.put(key, &report);
            let reason = "it died or fell silent, and its locks were released";
            self.tell(Event::new(self.wall, EventKind::NodeFailed, &report.label, reason));
        }
    }

    pub fn place_services(&mut self, timers: &mut Timers, patience: Duration) {
        let (state, now) = (&*self.state, self.now);
        let catalog = state.catalog();
        let open = state.reports.keys().copied().filter(|&node| state.is_open(node));
        track(&mut timers.open_since, open, now);
        track(&mut timers.known_since, catalog.keys().map(|&name| name.clone()), now);
        let mut field = Field::new(state, now, &timers.open_since);
        let (unplaced, no_intent) = (Placement::default(), ServiceIntent::default());
        let unknown = state.placements.keys().filter(|name| !catalog.contains_key(name));
        let mut changes: Vec<_> = unknown.map(|name| (name.clone(), None)).collect();
        // Those with a preference go first, so that the others see the load that they bring.
        let (particular, others): (Vec<_>, Vec<_>) =
            catalog.into_iter().partition(|it| it.1.prefer.is_some());
        for (name, rules) in particular.into_iter().chain(others) {
            if changes.len() >= MOST_CHANGES {
                break;
            }
            let current = state.placements.get(name).unwrap_or(&unplaced);
            let intent = state.service_intents.get(name).unwrap_or(&no_intent);
            let patient_until = timers.known_since[name] + patience;
            let decision = place(&Service { name, rules, intent, patient_until }, current, &field);
            self.review_at = [self.review_at, decision.review_at].into_iter().flatten().min();
            if decision.placement != *current {
                field.shift(current.node, decision.placement.node);
                changes.push((name.clone(), Some(decision.placement)));
            }
        }
        for (name, placement) in changes.into_iter().take(MOST_CHANGES) {
            if !self.is_full() {
                self.store_placement(name, placement);
            }
        }
    }

    fn store_placement(&mut self, name: Name, placement: Option<Placement>) {
        let (key, before) = (keys::placement(&name), self.state.placements.remove(&name));
        let Some(placement) = placement else {
            self.writes.push(Write::delete(&key));
            let reason = "no node names it any more";
            return self.tell(Event::new(self.wall, EventKind::Unplaced, &name, reason));
        };
        let before = before.unwrap_or_default();
        let event = |kind| Event::new(self.wall, kind, &name, &placement.reason);
        match placement.node.and_then(|node| self.state.report(node)) {
            Some(report) if placement.generation != before.generation => {
                self.tell(event(EventKind::Placed).on(&report.label));
            }
            None if placement.reason != before.reason => self.tell(event(EventKind::Unplaced)),
            _ => {}
        }
        self.put(key, &placement);
        self.state.placements.insert(name, placement);
    }

    pub fn write_plans(&mut self) {
        let nodes = self.state.reports.keys();
        let mut plans: BTreeMap<_, _> = nodes.map(|&node| (node, Plan::default())).collect();
        for (name, placement) in &self.state.placements {
            if let Some(plan) = placement.node.and_then(|node| plans.get_mut(&node)) {
                let Placement { generation, displaced: rescued, .. } = *placement;
                plan.services.insert(
                    name.clone(),
                    Assignment { generation, rescued, order: placement.restart ^ placement.moved },
                );
            }
        }
        let nothing = Plan::default();
        plans.retain(|node, plan| {
            self.state.plans.get(node).unwrap_or(&nothing) != plan
                || self.state.damaged.contains_key(&keys::plan(*node))
        });
        for (node, plan) in plans.into_iter().take(2 * MOST_CHANGES) {
            if self.is_full() {
                break;
            }
            self.put(keys::plan(node), &plan);
            self.wake.push(keys::node_lease(node));
            self.state.plans.insert(node, plan);
        }
    }

    /// Tells the schedulers which nodes there are, which is how jobs are spread and moved.
    pub fn write_roster(&mut self) {
        let roster = Roster::of(self.state);
        if roster != self.state.roster || self.state.damaged.contains_key(keys::ROSTER) {
            self.put(keys::ROSTER.to_owned(), &roster);
            self.put(cron::keys::ROSTER.to_owned(), &roster);
            self.wake.extend(roster.0.iter().map(|seat| keys::node_lease(seat.node)));
            self.state.roster = roster;
        }
    }

    /// Forgets nodes that are gone, once another has their label or they have been gone for long.
    pub fn prune(&mut self, timers: &mut Timers) {
        let reports = &self.state.reports;
        let (mut gone, live): (Vec<_>, Vec<_>) =
            reports.iter().partition(|it| it.1.value.phase.is_over());
        track(&mut timers.gone_since, gone.iter().map(|(node, _)| **node), self.now);
        gone.sort_by_key(|(_, report)| std::cmp::Reverse(report.version));
        let mut labels: BTreeSet<_> = live.iter().map(|(_, report)| &report.value.label).collect();
        let (mut kept, mut pruned) = (0, Vec::new());
        // How a node ended decides where its services go, so it stays until they have.
        let placed: BTreeSet<_> = self.state.placements.values().filter_map(|it| it.node).collect();
        for (&node, report) in gone.into_iter().filter(|(node, _)| !placed.contains(node)) {
            // One that only fell silent may come back beside its twin, and must find its orders.
            let has_orders = report.value.phase == Phase::Failed
                && self
                    .state
                    .node_intents
                    .get(&node)
                    .is_some_and(|it| *it != NodeIntent::default());
            let is_wanted = labels.insert(&report.value.label) || has_orders;
            let expires_at = timers.gone_since[&node] + KEPT_FOR;
            if is_wanted && self.now < expires_at && kept < KEPT_NODES {
                kept += 1;
                self.review_at = Some(self.review_at.map_or(expires_at, |at| at.min(expires_at)));
            } else {
                pruned.push(node);
            }
        }
        pruned.truncate(MOST_CHANGES);
        pruned.into_iter().for_each(|node| self.forget_node(node));
    }

    fn forget_node(&mut self, node: NodeId) {
        let (prefix, state) = (keys::node(node), &mut *self.state);
        self.expect
            .extend([keys::report(node), keys::node_intent(node)].map(|it| state.unchanged(&it)));
        self.writes.extend([Write::delete_under(&prefix), Write::delete(&keys::offer(node))]);
        state.reports.remove(&node);
        state.plans.remove(&node);
        state.node_intents.remove(&node);
        for key in
            [keys::report(node), keys::plan(node), keys::node_intent(node), keys::offer(node)]
        {
            state.versions.remove(&key);
            state.damaged.remove(&key);
        }
    }
}
