//! Attempts that have ended, that never started, or whose node is gone.

use super::Turn;
use crate::cron::runs::{Ended, Sequel};
use crate::cron::state::{Claim, MOST_RETRYING, Open, Stage, TOO_MANY_RETRIES};
use crate::cron::{Outcome, StopCause, wall_time};
use crate::rules::WallTime;
use crate::time::micros;

/// A job that kills its node must not go on to kill them all for ever.
const MOST_RERUNS: usize = 3;
const MOST_DOUBLINGS: usize = 6;
/// How many lost runs are remembered, for a retry or an operator's cancellation.
const LOST_KEPT: usize = 8;

impl Turn<'_> {
    /// Records the end of a run of this node's. Doing that twice is harmless.
    pub(super) fn settle(&mut self, ended: &Ended) {
        let Ended { claim, record, sequel } = ended;
        self.log(record.clone());
        let took = micros::of(record.duration.unwrap_or_default());
        let ended_at = record.started.map(|at| wall_time(at).saturating_add(took));
        if record.outcome == Outcome::Succeeded {
            self.state.last_success = ended_at;
            // A node that was taken for dead has done the work after all.
            let is_rerun = |it: &Open| (it.tick, it.cause) == (claim.tick, claim.cause);
            self.state.open.retain(|open| !(open.is_retrying() && is_rerun(open)));
        }
        let Some(mut open) = self.withdraw(*claim).filter(|open| !open.cancelled) else { return };
        match sequel {
            Sequel::Nothing => {}
            Sequel::Rerun => _ = self.rerun(&open),
            Sequel::Retry => {
                let delay = self.retry_delay(open.failed_on.len());
                open.failed_on.push(self.scene.me.node);
                // Lost history can hold no retry of a run that ended after it, though a rerun.
                let is_first = !self.options.rerun && ended_at > Some(self.scene.in_force.gap);
                self.follow(&open, self.scene.now + delay, is_first);
            }
        }
    }

    /// Puts back claims of this node's that never started, so that they can be made again.
    pub(super) fn requeue(&mut self, unstarted: &[Claim]) {
        for open in unstarted.iter().filter_map(|claim| self.withdraw(*claim)).collect::<Vec<_>>() {
            let (gap, patient) = (self.scene.in_force.gap, self.is_overdue_by_design(&open));
            let stage = Stage::Waiting { not_before: 0, gap, patient };
            let place = self.state.open.partition_point(|other| other.tick <= open.tick);
            self.state.open.insert(place, Open { stage, ..open });
        }
        let why = StopCause::Cancelled.to_string();
        self.close(Outcome::Cancelled, &why, |open| open.cancelled && open.is_waiting());
    }

    /// Whether it was already past its lateness when it was claimed.
    fn is_overdue_by_design(&self, open: &Open) -> bool {
        open.holder().is_some_and(|holder| holder.since > self.too_late_at(open))
    }

    /// Records as unknown the runs whose node has lost its seat, and those that the store shows
    /// here although they are not: it has forgotten their end.
    pub(super) fn bury(&mut self, is_here: &dyn Fn(Claim) -> bool) {
        let (me, seats) = (self.scene.me, &self.scene.roster.0);
        for index in 0..self.state.open.len() {
            let open = self.state.open[index].clone();
            let (Stage::Running(holder), Some(claim)) = (&open.stage, open.claim()) else {
                continue;
            };
            let why = if holder.token == me.token && !is_here(claim) {
                "the store has lost its outcome"
            } else if self.is_keeper && seats.iter().all(|seat| seat.token != holder.token) {
                planted!("its node died or lost the store", DeadRunsStayOpen => continue)
            } else {
                continue;
            };
            self.log(open.record(&self.state.name, Outcome::Unknown).because(why));
            let replaced = holder.token != me.token && !open.cancelled && self.rerun(&open);
            self.state.open[index].stage = Stage::Lost { holder: holder.clone(), replaced };
        }
        let lost = self.state.open.iter().filter(|open| open.is_lost()).count();
        let surplus = self.state.open.extract_if(.., |open| open.is_lost());
        surplus.take(lost.saturating_sub(LOST_KEPT)).for_each(drop);
    }

    /// What waited before the store lost history may have started in that history.
    pub(super) fn doubt_waiting(&mut self) {
        let current = self.scene.in_force.gap;
        self.close(
            Outcome::Unknown,
            super::cursor::LOST_HISTORY,
            |open| matches!(open.stage, Stage::Waiting { gap, .. } if gap != current),
        );
    }

    /// Drops the oldest retries that are over the limit, as after many runs have failed at once.
    pub(super) fn limit_retries(&mut self) {
        let mut surplus = 0..self.state.retrying().saturating_sub(MOST_RETRYING);
        let chosen = |open: &Open| open.is_retrying() && surplus.next().is_some();
        self.close(Outcome::Cancelled, TOO_MANY_RETRIES, chosen);
    }

    /// Keeps the job busy for as long as a hook has its lease, on whichever node.
    pub(super) fn note_hook(&mut self, is_here: bool) {
        let (me, seats) = (self.scene.me, &self.scene.roster.0);
        let elsewhere = self.state.hook.filter(|&token| {
            token != me.token && (!self.is_keeper || seats.iter().any(|seat| seat.token == token))
        });
        let hook = elsewhere.or(is_here.then_some(me.token));
        self.must_store |= std::mem::replace(&mut self.state.hook, hook) != hook;
    }

    pub(super) fn retry_delay(&self, failures: usize) -> WallTime {
        micros::of(self.options.retry_delay) << failures.min(MOST_DOUBLINGS)
    }

    /// Removes the attempt of `claim`, and returns it unless another has taken its place.
    fn withdraw(&mut self, claim: Claim) -> Option<Open> {
        let open = self.state.open.extract_if(.., |open| open.claim() == Some(claim)).next();
        open.filter(|open| !matches!(open.stage, Stage::Lost { replaced: true, .. }))
    }

    fn rerun(&mut self, open: &Open) -> bool {
        let again =
            self.options.rerun && open.attempt as usize <= open.failed_on.len() + MOST_RERUNS;
        if again {
            self.follow(open, 0, false);
        }
        again
    }

    /// Queues the next attempt. If history was lost since this one was claimed, the next may have
    /// started in that history, and will be recorded as unknown, unless it `is_first` for certain.
    fn follow(&mut self, open: &Open, not_before: WallTime, is_first: bool) {
        let claimed_in = open.holder().map(|holder| holder.gap).filter(|_| !is_first);
        let gap = claimed_in.unwrap_or(self.scene.in_force.gap);
        let stage = Stage::Waiting { not_before, gap, patient: false };
        self.state.open.push(Open {
            attempt: open.attempt.saturating_add(1),
            stage,
            ..open.clone()
        });
    }
}
