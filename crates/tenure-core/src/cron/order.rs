//! What operators can ask about a job. An order changes the job's record, and needs no node.

use jiff::Timestamp;

use super::clock::{timestamp, wall_time};
use super::keys::{self, JobKey};
use super::state::{Cause, Holder, JobState, MOST_RUNNING, Open};
use super::{CrontabVersion, Outcome, Overlap, Replica, RunRecord, StopCause};
use crate::Name;
use crate::node::keys::put;
use crate::records::Commit;
use crate::time::micros;

/// What to do about a job.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum JobOrder {
    /// Run it once more, now.
    Run,
    /// Skip its ticks.
    Pause,
    /// Stop skipping them.
    Resume,
    /// Stop its runs and drop those that wait: all, or those of one tick.
    Cancel(Option<Timestamp>),
}

/// An order, ready to be stored.
#[derive(Clone, Debug)]
pub struct Prepared {
    /// It conflicts if the job has changed since it was read.
    pub commit: Commit,
    /// The instant by which a run that it asks for is known.
    pub at: Timestamp,
    /// What it cancels.
    pub cancelled: Cancelled,
}

/// What an order to cancel has found.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Cancelled {
    /// How many runs are stopped or dropped.
    pub count: usize,
    /// Runs whose node is gone, and which may still be going on its host.
    pub out_of_reach: Vec<RunRecord>,
}

/// Why an order cannot be given.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Refusal {
    /// No job has that name.
    NoSuchJob,
    /// This is what is wrong with the job.
    Job(&'static str),
}

impl Replica {
    /// Prepares `order` for the job `name`; if that is local, on every node.
    pub fn prepare(&self, name: &Name, order: JobOrder) -> Result<Prepared, Refusal> {
        let (commit, at) = (self.begin(self.now), timestamp(self.now));
        let mut prepared = Prepared { commit, at, cancelled: Cancelled::default() };
        let mut jobs = self.named(name);
        match order {
            JobOrder::Run => jobs.retain(|&key| self.is_listed(key)),
            // A node that is down, or lacks the job for now, must find the order when it is back.
            JobOrder::Pause | JobOrder::Resume if jobs.iter().any(|&key| self.exists(key)) => {}
            JobOrder::Pause | JobOrder::Resume => jobs.clear(),
            // What is gone from the crontab may still be running.
            JobOrder::Cancel(_) => {}
        }
        if jobs.is_empty() {
            return Err(Refusal::NoSuchJob);
        }
        for key in jobs {
            if self.jobs.get(&key).is_some_and(|job| job.1.is_none()) {
                return Err(Refusal::Job("has a damaged record, which its node will replace"));
            }
            let mut state = self.state(key).cloned().unwrap_or_else(|| JobState::new(name.clone()));
            let mut records = Vec::new();
            match order {
                JobOrder::Run => self.enqueue(key, &mut state)?,
                JobOrder::Pause => state.paused = true,
                JobOrder::Resume if state.paused => {
                    (state.paused, state.resumed) = (false, Some(self.now))
                }
                JobOrder::Resume => {}
                JobOrder::Cancel(tick) => {
                    records = self.cancel(key, &mut state, tick, &mut prepared.cancelled)
                }
            }
            prepared.commit.expect.push(self.job_unchanged(key));
            prepared.commit.writes.extend(state.store(key, &mut records, self.log_length()));
        }
        self.signal(&mut prepared.commit);
        Ok(prepared)
    }

    /// Prepares to have the crontab of the live node `label` put in force.
    pub fn prepare_activation(&self, label: &Name) -> Option<(Commit, CrontabVersion)> {
        let version = self.roster.0.iter().find(|seat| seat.label == *label)?.version;
        let (mut commit, mut seen) = (self.begin(self.now), self.seen.clone());
        seen.wanted = Some(version);
        commit.expect.push(self.unchanged(keys::SEEN));
        commit.writes.push(put(keys::SEEN, &seen));
        self.signal(&mut commit);
        Some((commit, version))
    }

    /// Whether it is listed, or would be if its node were up.
    fn exists(&self, key: JobKey) -> bool {
        let local = self.state(key).and_then(|state| state.local.as_ref());
        self.is_listed(key) || local.is_some_and(|local| local.timetable.is_some())
    }

    fn enqueue(&self, key: JobKey, state: &mut JobState) -> Result<(), Refusal> {
        let in_force = self.in_force.ok_or(Refusal::NoSuchJob)?;
        let by_hand = state.open.iter().filter(|it| it.cause == Cause::Operator && !it.is_lost());
        if self.node_of(key).is_none() {
            return Err(Refusal::Job("has no node that can run it"));
        } else if in_force.epoch != self.epoch {
            // The run would be taken for one that lost history may have started.
            return Err(Refusal::Job("cannot start until the store's pause is over; try again"));
        } else if by_hand.clone().count() >= MOST_RUNNING
            || by_hand.clone().any(|it| it.tick == self.now)
        {
            return Err(Refusal::Job("has too many runs waiting already"));
        }
        state.open.push(Open::new(self.now, Cause::Operator, in_force.gap));
        Ok(())
    }

    /// Returns the entries for the log.
    fn cancel(
        &self,
        key: JobKey,
        state: &mut JobState,
        tick: Option<Timestamp>,
        found: &mut Cancelled,
    ) -> Vec<RunRecord> {
        let (why, mut records) = (StopCause::Cancelled.to_string(), Vec::new());
        state.open.retain_mut(|open| {
            if tick.is_some_and(|tick| wall_time(tick) != open.tick) {
                return true;
            }
            match open.holder().filter(|it| self.roster.seat(it.node).is_none()) {
                None => found.count += 1,
                Some(holder) if self.may_go_on(key, holder) => {
                    found.out_of_reach.push(open.record(&state.name, Outcome::Unknown));
                }
                Some(_) => {}
            }
            open.cancelled = true;
            if open.is_waiting() {
                records.push(open.record(&state.name, Outcome::Cancelled).because(&why));
            }
            !open.is_waiting()
        });
        records
    }

    /// Whether a run can have outlasted its node until now.
    fn may_go_on(&self, key: JobKey, holder: &Holder) -> bool {
        self.entries.get(&key).map(|entry| &entry.listed.options).is_none_or(|options| {
            let longest = options.timeout.map(|it| micros::of(it + options.stop_timeout));
            options.overlap == Overlap::Allow
                && longest.is_none_or(|longest| self.now - holder.since < longest)
        })
    }
}
