//! The jobs at a glance, and where their ticks are recorded.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::Serialize;

use super::book::Timetable;
use super::clock::{FAR_AHEAD, timestamp};
use super::keys::JobKey;
use super::state::JobState;
use super::ticks::Ticks;
use super::turn::jitter;
use super::{CrontabVersion, Options, Outcome, Replica, RunRecord, one_per_tick};
use crate::Name;
use crate::basis::Lease;
use crate::node::keys::node_lease;
use crate::records::{Record, Scan};
use crate::time::micros;

/// The crontab in force, its nodes and its jobs. Times are by the store's clock.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Listing {
    /// When this was read.
    pub now: Timestamp,
    /// The version in force.
    pub version: Option<CrontabVersion>,
    /// Since when it is.
    pub activated: Option<Timestamp>,
    /// The live nodes that have a crontab, by label.
    pub nodes: Vec<CronNode>,
    /// The jobs, by name. A local job is here once for each live node.
    pub jobs: Vec<JobStatus>,
}

/// A node that has a crontab.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct CronNode {
    /// Its label.
    pub id: Name,
    /// The version of its crontab.
    pub version: CrontabVersion,
    /// Whether that is the one in force.
    pub in_force: bool,
    /// Whether it is neither drained nor shutting down.
    pub takes_work: bool,
}

/// One job.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct JobStatus {
    /// Its name.
    pub name: Name,
    /// Its time fields, or `@reboot`.
    pub schedule: String,
    /// The time zone of those.
    pub zone: Option<String>,
    /// Whether it runs on every node.
    pub local: bool,
    /// Whether an operator has paused it.
    pub paused: bool,
    /// The label of the node that its next tick goes to; `None` if no node can run it.
    pub node: Option<Name>,
    /// Its next tick.
    pub next: Option<Timestamp>,
    /// How many of its runs are in progress.
    pub running: usize,
    /// The tick whose outcome was recorded last.
    pub last_scheduled: Option<Timestamp>,
    /// That outcome.
    pub last_outcome: Option<Outcome>,
    /// The label of that tick's node.
    pub last_node: Option<Name>,
    /// When a run last ended well.
    pub last_success: Option<Timestamp>,
    /// The first tick since the job last started that was missed, or is unclaimed past its lateness.
    pub overdue_since: Option<Timestamp>,
}

/// One job's log, and its ticks that are not in there yet.
#[derive(Clone, Debug)]
pub struct Log {
    /// Reads the log, the newest entry first.
    pub scan: Scan,
    open: Vec<RunRecord>,
}

impl Listing {
    /// Whether a node that takes work has the crontab in force. If not, its ticks are missed.
    pub fn is_served(&self) -> bool {
        self.nodes.iter().any(|node| node.in_force && node.takes_work)
    }
}

impl Log {
    /// One record for each tick, given what the scan found. A damaged entry is left out.
    pub fn ticks(self, found: &[Record]) -> Vec<RunRecord> {
        let ended = found.iter().rev().filter_map(|it| serde_json::from_slice(&it.value).ok());
        one_per_tick(ended.chain(self.open))
    }
}

impl Replica {
    /// Leaves out the nodes that do not hold theirs among `leases`, which were read after the last
    /// refresh. The roster keeps the last nodes to stop, since no coordinator is left to strike them.
    pub fn forget_departed(&mut self, leases: &[Lease]) {
        let grants = leases.iter().filter_map(|it| Some((&it.name, it.grant.as_ref()?.token)));
        let grants = BTreeMap::from_iter(grants);
        self.roster.0.retain(|seat| grants.get(&node_lease(seat.node)) == Some(&seat.token));
        self.is_deserted = leases.iter().all(|lease| lease.owner().is_none());
    }

    /// The jobs at a glance.
    pub fn listing(&self) -> Listing {
        let version = self.in_force.map(|in_force| in_force.version);
        let nodes = self.roster.0.iter().map(|seat| CronNode {
            id: seat.label.clone(),
            version: seat.version,
            in_force: Some(seat.version) == version,
            takes_work: seat.open,
        });
        let local = self.jobs.keys().filter(|key| !self.entries.contains_key(key));
        let mut jobs: Vec<_> =
            self.entries.keys().chain(local).filter_map(|&key| self.status(key)).collect();
        jobs.sort_by(|one, other| (&one.name, &one.node).cmp(&(&other.name, &other.node)));
        let activated = self.in_force.map(|in_force| timestamp(in_force.activated));
        Listing { now: timestamp(self.now), version, activated, nodes: nodes.collect(), jobs }
    }

    /// Whether a job has that name, or had it lately.
    pub fn knows(&self, name: &Name) -> bool {
        !self.named(name).is_empty()
    }

    /// The logs of the job `name`, or of all, the most recently active first.
    pub fn logs(&self, name: Option<&Name>) -> Vec<Log> {
        let keys = match name {
            Some(name) => self.named(name),
            None => self.jobs.keys().copied().collect(),
        };
        let mut states: Vec<_> =
            keys.into_iter().filter_map(|key| Some((key, self.state(key)?))).collect();
        states.sort_by_key(|(_, state)| {
            let ticks = state
                .open
                .iter()
                .map(|open| open.tick)
                .chain(state.last.as_ref().map(|it| it.tick));
            std::cmp::Reverse(ticks.max())
        });
        let logs = states.into_iter().map(|(key, state)| {
            let open = state.open.iter().filter(|open| !open.is_lost()).map(|open| {
                let record = match open.is_running() {
                    true if self.is_deserted => {
                        open.record(&state.name, Outcome::Unknown).because("no node is up")
                    }
                    true => open.record(&state.name, Outcome::Running),
                    false => open.record(&state.name, Outcome::Waiting),
                };
                RunRecord { node: record.node.clone().or_else(|| state.host().cloned()), ..record }
            });
            Log { scan: Scan { reverse: true, ..Scan::under(&key.log()) }, open: open.collect() }
        });
        logs.collect()
    }

    /// The job of that name, and those that are local to a node.
    pub(super) fn named(&self, name: &Name) -> Vec<JobKey> {
        let shared = JobKey::new(name, None);
        let is_named =
            |key: &JobKey| *key != shared && self.state(*key).is_some_and(|it| it.name == *name);
        let is_known = self.jobs.contains_key(&shared)
            || self.entries.get(&shared).is_some_and(|entry| !entry.listed.has_expired(self.now));
        self.jobs.keys().copied().filter(is_named).chain(is_known.then_some(shared)).collect()
    }

    pub(super) fn is_listed(&self, key: JobKey) -> bool {
        self.timetable(key).is_some()
    }

    fn timetable(&self, key: JobKey) -> Option<&Timetable> {
        match self.entries.get(&key) {
            Some(entry) => entry.listed.timetable.as_ref(),
            None => self.node_of(key).and(self.state(key)?.local.as_ref()?.timetable.as_ref()),
        }
    }

    pub(super) fn node_of(&self, key: JobKey) -> Option<&Name> {
        let Some(entry) = self.entries.get(&key) else {
            let host = self.state(key)?.host();
            return host.filter(|host| self.roster.0.iter().any(|seat| seat.label == **host));
        };
        let labels = &entry.listed.options.labels;
        self.roster
            .runners(self.in_force?.version, entry.place?, labels)
            .first()
            .map(|it| &it.label)
    }

    fn status(&self, key: JobKey) -> Option<JobStatus> {
        let (timetable, entry) = (self.timetable(key)?, self.entries.get(&key));
        let blank = entry.map(|entry| JobState::new(entry.listed.name.clone()));
        let state = self.state(key).or(blank.as_ref())?;
        let options = entry.map_or_else(Options::default, |entry| entry.listed.options.clone());
        let schedule = entry.map_or_else(|| timetable.schedule(), |entry| entry.schedule.clone());
        let ticks = schedule.as_ref().map(|schedule| Ticks { schedule, spent: &state.spent });
        let horizon = self.now - jitter(key, &options);
        let cursor = entry.map_or(state.cursor, |entry| state.cursor_under(entry.listed.since));
        let cursor = if cursor > self.now + FAR_AHEAD { horizon } else { cursor };
        let waiting = state.open.iter().filter(|open| open.is_fresh()).map(|open| open.tick);
        let unclaimed = waiting.chain(ticks.and_then(|ticks| ticks.after(cursor)));
        let late = unclaimed.filter(|&tick| tick < horizon - micros::of(options.lateness));
        Some(JobStatus {
            name: state.name.clone(),
            schedule: timetable.0.clone(),
            zone: timetable.1.clone(),
            local: entry.is_none(),
            paused: state.paused,
            node: self.node_of(key).cloned(),
            next: ticks.and_then(|ticks| ticks.after(cursor.max(horizon))).map(timestamp),
            running: state
                .open
                .iter()
                .filter(|open| open.is_running() && !self.is_deserted)
                .count(),
            last_scheduled: state.last.as_ref().map(|last| timestamp(last.tick)),
            last_outcome: state.last.as_ref().map(|last| last.outcome),
            last_node: state.last.as_ref().and_then(|last| last.node.clone()),
            last_success: state.last_success.map(timestamp),
            overdue_since: late.chain(state.behind).min().filter(|_| !state.paused).map(timestamp),
        })
    }
}
