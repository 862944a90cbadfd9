//! Carrying out a plan on one node: starting, stopping and restarting its services.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::{Activity, Assignment, Plan, Work};
use crate::{Moment, Name, Token};

/// The longest pause between two starts.
const LONGEST_DELAY: Duration = Duration::from_secs(30);
/// A run of this length forgives the failures before it.
const STABLE_AFTER: Duration = Duration::from_secs(60);
/// The most bytes of reasons for failures in one report, which has to fit a commit.
const REASON_BYTES: usize = 1 << 20;

/// How a service that fails is started again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Restarts {
    /// How many times in a row on one node, before another is tried.
    pub in_place: u32,
    /// The pause after the first failure. It doubles with each one after, up to 30 s.
    pub delay: Duration,
}

impl Default for Restarts {
    fn default() -> Self {
        Self { in_place: 3, delay: Duration::from_millis(500) }
    }
}

/// What the driver must do about a service.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Step {
    /// Wait for its lease, report [`Agent::handle_running`](super::Agent::handle_running), run it,
    /// release the lease, and report [`Agent::handle_ended`](super::Agent::handle_ended).
    Start(Name, Assignment),
    /// Cut that short, at whatever point it has reached. The end is still reported.
    Stop(Name),
}

#[derive(Clone, Debug, Default)]
pub(super) struct Runner {
    /// The services of this node's own configuration, each with a number that changes when what it
    /// runs does.
    known: BTreeMap<Name, (u64, Restarts)>,
    plan: Plan,
    slots: BTreeMap<Name, Slot>,
    /// Services that may need a step.
    touched: BTreeSet<Name>,
    /// Services that pause after a failure, by when that ends.
    pauses: BTreeSet<(Moment, Name)>,
}

/// A service that has been here. It stays while it has failures, so that coming back brings no
/// fresh run of quick restarts.
#[derive(Clone, Debug, Default)]
struct Slot {
    generation: u64,
    order: u64,
    run: Option<Run>,
    /// Failures in a row on this node, and those of them in this generation.
    streak: u32,
    failures: u32,
    last_failure: Option<String>,
    paused: bool,
}

#[derive(Clone, Copy, Debug)]
struct Run {
    revision: u64,
    started: Option<(Moment, Token)>,
    stopping: bool,
}

impl Runner {
    pub fn configure(&mut self, known: BTreeMap<Name, (u64, Restarts)>) {
        // What was changed may have been mended.
        for (name, slot) in &mut self.slots {
            if known.get(name) != self.known.get(name) {
                (slot.streak, slot.failures, slot.paused) = (0, 0, false);
            }
        }
        self.pauses.retain(|(_, name)| self.slots.get(name).is_some_and(|slot| slot.paused));
        self.known = known;
        self.touch_all();
    }

    pub fn follow(&mut self, plan: Plan) {
        self.plan = plan;
        self.touch_all();
    }

    pub fn is_idle(&self) -> bool {
        self.slots.values().all(|slot| slot.run.is_none())
    }

    pub fn running(&mut self, now: Moment, name: &Name, token: Token) {
        if let Some(run) = self.slots.get_mut(name).and_then(|slot| slot.run.as_mut()) {
            run.started = Some((now, token));
        }
    }

    /// Returns whether that counts as a failure: one that was told to stop has not failed.
    pub fn ended(&mut self, now: Moment, name: &Name, failure: Option<&str>) -> bool {
        let Some(slot) = self.slots.get_mut(name) else { return false };
        let Some(run) = slot.run.take() else { return false };
        self.touched.insert(name.clone());
        if run.started.is_some_and(|(at, _)| now.since(at) >= STABLE_AFTER) {
            (slot.streak, slot.failures) = (0, 0);
        }
        let Some(failure) = failure.filter(|_| !run.stopping) else { return false };
        let first = self.known.get(name).map_or(Duration::ZERO, |(_, restarts)| restarts.delay);
        let delay = first.saturating_mul(1 << slot.streak.min(20)).min(LONGEST_DELAY.max(first));
        (slot.streak, slot.failures) =
            (slot.streak.saturating_add(1), slot.failures.saturating_add(1));
        (slot.last_failure, slot.paused) = (Some(failure.to_owned()), true);
        self.pauses.insert((now + delay, name.clone()));
        true
    }

    pub fn poll_step(&mut self, now: Moment) -> Option<Step> {
        while self.next_deadline().is_some_and(|at| at <= now) {
            let (_, name) = self.pauses.pop_first()?;
            self.slots.entry(name.clone()).or_default().paused = false;
            self.touched.insert(name);
        }
        while let Some(name) = self.touched.pop_first() {
            if let Some(step) = self.step(name) {
                return Some(step);
            }
        }
        None
    }

    pub fn next_deadline(&self) -> Option<Moment> {
        self.pauses.first().map(|&(at, _)| at)
    }

    pub fn work(&self) -> BTreeMap<Name, Work> {
        let mut reason_bytes = 0;
        let work = self.slots.iter().filter_map(|(name, slot)| {
            let activity = match slot.run {
                Some(Run { stopping: true, .. }) => Activity::Stopping,
                Some(Run { started: Some((_, token)), .. }) => Activity::Running(token),
                Some(_) => Activity::Starting,
                None if slot.failures > self.wanted(name)?.2.in_place => Activity::GaveUp,
                None => Activity::Restarting,
            };
            let Slot { generation, failures, .. } = *slot;
            reason_bytes += slot.last_failure.as_ref().map_or(0, String::len);
            let last_failure = slot.last_failure.clone().filter(|_| reason_bytes <= REASON_BYTES);
            Some((name.clone(), Work { generation, activity, failures, last_failure }))
        });
        work.collect()
    }

    fn wanted(&self, name: &Name) -> Option<(Assignment, u64, Restarts)> {
        let (revision, restarts) = *self.known.get(name)?;
        Some((*self.plan.services.get(name)?, revision, restarts))
    }

    fn step(&mut self, name: Name) -> Option<Step> {
        let wanted = self.wanted(&name);
        let slot = self.slots.entry(name.clone()).or_default();
        if let Some(run) = &mut slot.run {
            let is_right = wanted.is_some_and(|(assignment, revision, _)| {
                (assignment.generation, revision) == (slot.generation, run.revision)
            });
            return (!is_right && !std::mem::replace(&mut run.stopping, true))
                .then_some(Step::Stop(name));
        }
        let Some((assignment, revision, restarts)) = wanted else {
            if slot.streak == 0 {
                self.slots.remove(&name);
            }
            return None;
        };
        if std::mem::replace(&mut slot.generation, assignment.generation) != assignment.generation {
            slot.failures = 0;
        }
        if std::mem::replace(&mut slot.order, assignment.order) != assignment.order {
            (slot.streak, slot.paused) = (0, false);
            self.pauses.retain(|(_, paused)| *paused != name);
        }
        if slot.failures > restarts.in_place || slot.paused {
            return None;
        }
        slot.run = Some(Run { revision, started: None, stopping: false });
        Some(Step::Start(name, assignment))
    }

    fn touch_all(&mut self) {
        self.touched.extend(self.slots.keys().chain(self.plan.services.keys()).cloned());
    }
}
