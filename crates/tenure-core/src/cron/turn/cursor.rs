//! Moving a job's cursor up to the present. Each tick that it passes is queued or recorded.

use super::{Knowledge, Turn, jitter};
use crate::cron::book::Entry;
use crate::cron::clock::{FAR_AHEAD, timestamp};
use crate::cron::state::{Cause, Local, MOST_RUNNING, Open};
use crate::cron::ticks::Ticks;
use crate::cron::{CatchUp, Outcome, RunRecord, Schedule};
use crate::rules::WallTime;
use crate::time::micros;

const BOOTS_KEPT: usize = 8;

pub(super) const LOST_HISTORY: &str = "the store has lost the history of that time";
pub(super) const TOO_LATE: &str = "no node could start it in time";

impl Turn<'_> {
    pub(super) fn advance(&mut self, knowledge: &Knowledge<'_>) {
        let now = self.scene.now;
        if self.state.host() == Some(&self.scene.me.label) || self.is_local() {
            self.adopt_local(knowledge.booted);
        }
        let Some(entry) = self.entry else { return };
        if knowledge.damaged {
            (self.state.cursor, self.must_store) = (now, true);
            let record = RunRecord::new(&self.state.name, timestamp(now), Outcome::Unknown);
            self.log(record.because("the job's record was damaged, and starts afresh"));
        }
        if !self.is_local() && self.state.since != entry.listed.since {
            self.adopt_activation(entry);
        }
        let Some(schedule) = &entry.schedule else { return };
        self.cross_gap(schedule);
        let delay = jitter(self.key, self.options);
        let horizon = now - delay;
        if planted!(self.state.cursor > now + FAR_AHEAD, CursorNeverGoesBack => false) {
            (self.state.cursor, self.must_store) = (horizon, true);
            let why = "the store's clock was set back";
            self.close(Outcome::Missed, why, |open| open.is_fresh() && open.tick > horizon);
            self.state.behind = None;
        }
        let resumed = self.state.resumed.take();
        if let Some(through) = if self.state.paused { Some(horizon) } else { resumed } {
            self.pass(schedule, through.min(horizon), Outcome::Skipped, "the job was paused");
        }
        self.enqueue(schedule, horizon);
        if let Some(next) = self.ticks(schedule).after(self.state.cursor) {
            self.wake(next.saturating_add(delay));
        }
    }

    pub(super) fn is_local(&self) -> bool {
        self.entry.is_some_and(|entry| entry.place.is_none())
    }

    fn ticks<'a>(&'a self, schedule: &'a Schedule) -> Ticks<'a> {
        Ticks { schedule, spent: &self.state.spent }
    }

    /// A local job's schedule starts when its node first has it.
    fn adopt_local(&mut self, booted: Option<WallTime>) {
        let timetable = self.entry.and_then(|entry| entry.listed.timetable.clone());
        let local = Some(Box::new(Local { host: self.scene.me.label.clone(), timetable }));
        if self.state.local != local {
            self.state.cursor = self.state.cursor.max(self.scene.now);
            (self.state.local, self.must_store) = (local, true);
        }
        if let Some(booted) = booted.filter(|at| !self.state.boots.contains(at))
            && self.entry.is_some()
        {
            self.state.boots.insert(0, booted);
            self.state.boots.truncate(BOOTS_KEPT);
            let open = Open::new(booted, Cause::Start, self.scene.in_force.gap);
            if self.state.paused {
                let record = open.record(&self.state.name, Outcome::Skipped);
                self.log(record.because("the job was paused"));
            } else {
                self.state.open.push(open);
            }
        }
    }

    fn adopt_activation(&mut self, entry: &Entry) {
        for stretch in &entry.listed.former {
            let Some(schedule) = stretch.timetable.schedule() else { continue };
            self.state.cursor = self.state.cursor_under(stretch.since);
            if self.state.gap != self.scene.in_force.gap {
                let through = stretch.until.min(self.scene.in_force.gap);
                self.pass(&schedule, through, Outcome::Unknown, LOST_HISTORY);
            }
            self.pass(&schedule, stretch.until, Outcome::Missed, "the crontab changed first");
        }
        self.state.cursor = self.state.cursor_under(entry.listed.since);
        self.state.since = entry.listed.since;
    }

    fn cross_gap(&mut self, schedule: &Schedule) {
        let (gap, now) = (self.scene.in_force.gap, self.scene.now);
        if planted!(std::mem::replace(&mut self.state.gap, gap) != gap, GapTicksRun => false) {
            let was_set_back = gap > now + FAR_AHEAD;
            self.must_store |= was_set_back;
            self.pass(
                schedule,
                if was_set_back { now } else { gap },
                Outcome::Unknown,
                LOST_HISTORY,
            );
        }
    }

    /// Queues the ticks that the job's catch-up allows. Those before them are missed.
    fn enqueue(&mut self, schedule: &Schedule, horizon: WallTime) {
        let cursor = self.state.cursor;
        let from = match self.options.catch_up {
            CatchUp::None => cursor.max(horizon - micros::of(self.options.lateness) - 1),
            _ => cursor,
        };
        let due = self.ticks(schedule).last(from, horizon, self.most_fresh());
        self.pass(
            schedule,
            due.first().map_or(horizon, |tick| tick - 1),
            Outcome::Missed,
            TOO_LATE,
        );
        let gap = self.scene.in_force.gap;
        self.state.open.extend(due.into_iter().map(|tick| Open::new(tick, Cause::Schedule, gap)));
        self.state.cursor = cursor.max(horizon);
    }

    /// How many ticks may wait for their first attempt.
    pub(super) fn most_fresh(&self) -> usize {
        match self.options.catch_up {
            CatchUp::None => MOST_RUNNING,
            CatchUp::Latest => 1,
            CatchUp::All(most) => most as usize,
        }
    }

    /// Moves the cursor to `through`, and records the ticks on the way: the last ones singly, and
    /// all before those as one entry.
    fn pass(&mut self, schedule: &Schedule, through: WallTime, outcome: Outcome, why: &str) {
        let (ticks, cursor) = (self.ticks(schedule), self.state.cursor);
        if let Some(first) = ticks.after(cursor).filter(|&tick| tick <= through) {
            let last = ticks.last(cursor, through, self.scene.log_length / 10);
            for (index, tick) in last.into_iter().enumerate() {
                let from = if index == 0 { first } else { tick };
                let record =
                    RunRecord::new(&self.state.name, timestamp(from), outcome).because(why);
                self.log(RunRecord { through: (from != tick).then(|| timestamp(tick)), ..record });
            }
        }
        self.state.cursor = cursor.max(through);
    }
}
