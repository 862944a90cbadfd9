//! Attempts that wait: which are given up, and which this node claims.

use super::cursor::TOO_LATE;
use super::{Turn, jitter};
use crate::cron::clock::FAR_AHEAD;
use crate::cron::runs::Claimed;
use crate::cron::state::{Cause, Holder, MOST_RUNNING, Open, Stage};
use crate::cron::{CatchUp, Outcome, Overlap, Seat};
use crate::rules::WallTime;
use crate::time::micros;

impl Turn<'_> {
    /// Gives up the waiting ticks that the job's options no longer let start.
    pub(super) fn thin_out(&mut self) {
        if self.is_gone() {
            let why = "the job is no longer in the crontab";
            self.close(Outcome::Missed, why, Open::is_fresh);
            return self.close(Outcome::Cancelled, why, Open::is_waiting);
        }
        self.expire();
        self.keep_latest(self.most_fresh(), Outcome::Missed, "later ticks have taken its place");
        let in_turn = matches!(self.options.catch_up, CatchUp::All(_));
        if self.options.overlap == Overlap::Allow || in_turn {
            return;
        }
        let is_busy = self.state.hook.is_some()
            || self.state.open.iter().any(|open| !open.is_fresh() && !open.is_lost());
        let waits = self.options.overlap == Overlap::Wait;
        let why = if is_busy { "an earlier run had not ended" } else { "a later tick was due too" };
        self.keep_latest(usize::from(waits || !is_busy), Outcome::Skipped, why);
        for open in self.state.open.iter_mut().filter(|open| is_busy && open.is_fresh()) {
            if let Stage::Waiting { patient, .. } = &mut open.stage {
                *patient = true;
            }
        }
    }

    fn keep_latest(&mut self, count: usize, outcome: Outcome, why: &str) {
        let fresh = self.state.open.iter().filter(|open| open.is_fresh());
        let mut ticks: Vec<_> = fresh.map(|open| open.tick).collect();
        ticks.sort_unstable();
        if let Some(&last) = ticks.iter().rev().nth(count) {
            self.close(outcome, why, |open| open.is_fresh() && open.tick <= last);
        }
    }

    fn expire(&mut self) {
        let (in_force, lateness) = (self.scene.in_force, micros::of(self.options.lateness));
        let nobody_has_it =
            !self.is_local() && self.scene.roster.0.iter().all(|it| it.version != in_force.version);
        let (limit, why) = match nobody_has_it {
            true => (lateness.min(self.scene.patience), "no node has the crontab that is in force"),
            false => (lateness, TOO_LATE),
        };
        let (delay, now) = (jitter(self.key, self.options) + limit, self.scene.now);
        let catch_up = self.options.catch_up;
        self.close(Outcome::Missed, why, |it| can_expire(it, catch_up) && it.tick < now - delay);
        let left = self.state.open.iter().filter(|open| can_expire(open, catch_up));
        if let Some(first) = left.map(|open| open.tick).min() {
            self.wake(first.saturating_add(delay + 1));
        }
    }

    /// After this an attempt is one of catching up.
    pub(super) fn too_late_at(&self, open: &Open) -> WallTime {
        open.tick.saturating_add(jitter(self.key, self.options) + micros::of(self.options.lateness))
    }

    /// The first node that has not failed at it; if all have, the one that did so longest ago.
    pub(super) fn runner(&self, open: &Open) -> Option<&Seat> {
        let last_failure = |seat: &&Seat| open.failed_on.iter().rposition(|it| *it == seat.node);
        self.runners.iter().copied().min_by_key(last_failure)
    }

    pub(super) fn claim_waiting(&mut self) {
        let (me, now, (local, shared)) = (self.scene.me, self.scene.now, self.scene.starts);
        if !(if self.is_local() { local } else { shared }) {
            return;
        }
        for index in 0..self.state.open.len() {
            let open = &self.state.open[index];
            let Some(ready_at) = self.ready_at(open) else { continue };
            if self.runner(open).is_none_or(|seat| seat.node != me.node) || !self.has_room(open) {
                continue;
            } else if ready_at > now {
                self.wake(ready_at);
                continue;
            }
            let (is_scheduled, tick) = (open.cause == Cause::Schedule, open.tick);
            let holder = Holder {
                node: me.node,
                label: me.label.clone(),
                token: me.token,
                since: now,
                gap: self.scene.in_force.gap,
            };
            self.state.open[index].stage = Stage::Running(holder);
            if is_scheduled {
                self.state.spent.insert(tick, self.entry.and_then(|it| it.schedule.as_ref()));
                self.state.behind = None;
            }
            let open = self.state.open[index].clone();
            self.claimed.extend(open.claim().map(|claim| Claimed {
                claim,
                open,
                job: self.state.name.clone(),
                lease: self.entry.map_or(&self.state.name, |it| it.listed.lease()).clone(),
                host: self.state.host().cloned(),
                options: self.options.clone(),
                due: tick.saturating_add(if is_scheduled {
                    jitter(self.key, self.options)
                } else {
                    0
                }),
            }));
        }
    }

    /// `None` unless it waits, and only for its time.
    fn ready_at(&self, open: &Open) -> Option<WallTime> {
        let Stage::Waiting { not_before, .. } = open.stage else { return None };
        let now = self.scene.now;
        if self.state.paused && open.cause != Cause::Operator {
            None
        } else if open.is_fresh() {
            Some(open.tick)
        } else if not_before > now + self.retry_delay(open.failed_on.len()) + FAR_AHEAD {
            // The store's clock was set back.
            Some(now)
        } else {
            Some(not_before)
        }
    }

    fn has_room(&self, open: &Open) -> bool {
        let mut running = self.state.open.iter().filter(|other| other.is_running());
        let catches_up = |other: &Open, at: WallTime| {
            other.cause == Cause::Schedule && other.attempt == 1 && at > self.too_late_at(other)
        };
        if self.options.overlap != Overlap::Allow {
            running.next().is_none() && self.state.hook.is_none()
        } else if catches_up(open, self.scene.now) {
            !running.any(|other| other.holder().is_some_and(|it| catches_up(other, it.since)))
        } else {
            running.count() < MOST_RUNNING
        }
    }
}

fn can_expire(open: &Open, catch_up: CatchUp) -> bool {
    catch_up == CatchUp::None
        && open.is_fresh()
        && matches!(open.stage, Stage::Waiting { patient: false, .. })
}
