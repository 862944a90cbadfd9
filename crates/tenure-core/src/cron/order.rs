//! What operators can ask about a job. An order changes the job's record, and needs no node.

use jiff::Timestamp;

use super::clock::{timestamp, wall_time};
use super::keys::{self, JobKey};
use super::state::{Cause, JobState, MOST_RUNNING, Open};
use super::{CrontabVersion, Outcome, Replica, RunRecord, StopCause};
use crate::Name;
use crate::node::keys::put;
use crate::records::Commit;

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
    /// How many runs it cancels.
    pub cancelled: usize,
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
        let mut prepared = Prepared { commit, at, cancelled: 0 };
        let mut jobs = self.named(name);
        // What is gone from the crontab may still be running.
        jobs.retain(|&key| matches!(order, JobOrder::Cancel(_)) || self.is_listed(key));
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
                    prepared.cancelled += self.cancel(&mut state, tick, &mut records)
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

    fn enqueue(&self, key: JobKey, state: &mut JobState) -> Result<(), Refusal> {
        let in_force = self.in_force.ok_or(Refusal::NoSuchJob)?;
        let by_hand = state.open.iter().filter(|it| it.cause == Cause::Operator && !it.is_lost());
        if self.node_of(key).is_none() {
            return Err(Refusal::Job("has no node that can run it"));
        } else if by_hand.clone().count() >= MOST_RUNNING
            || by_hand.clone().any(|it| it.tick == self.now)
        {
            return Err(Refusal::Job("has too many runs waiting already"));
        }
        state.open.push(Open::new(self.now, Cause::Operator, in_force.gap));
        Ok(())
    }

    fn cancel(
        &self,
        state: &mut JobState,
        tick: Option<Timestamp>,
        records: &mut Vec<RunRecord>,
    ) -> usize {
        let (why, mut count) = (StopCause::Cancelled.to_string(), 0);
        state.open.retain_mut(|open| {
            if tick.is_some_and(|tick| wall_time(tick) != open.tick) {
                return true;
            }
            let has_node = open.holder().is_some_and(|it| self.roster.seat(it.node).is_some());
            count += usize::from(!open.is_lost() || has_node);
            open.cancelled = true;
            if open.is_waiting() {
                records.push(open.record(&state.name, Outcome::Cancelled).because(&why));
            }
            !open.is_waiting()
        });
        count
    }
}
