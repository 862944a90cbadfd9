//! When this node's crontab may come into force, and what its log says of that.

use super::{Closing, Scheduler};
use crate::cron::Notice;
use crate::cron::book::Entry;

impl Scheduler {
    /// Whether to tell the store now which crontab this node has.
    pub(super) fn brings(&self) -> bool {
        self.must_bring && (!self.holds_back() || self.is_overtaken())
    }

    /// A node that takes no work would put in force a crontab that nobody runs, unless another has it.
    fn holds_back(&self) -> bool {
        let takes_work = self.closing == Closing::No && self.seat().is_some_and(|seat| seat.open);
        let in_force = self.replica.in_force.filter(|_| self.replica.has_book);
        let mut seats = self.replica.roster.0.iter();
        let is_run = takes_work || seats.any(|it| it.open && Some(it.version) == self.version());
        !is_run && in_force.is_some_and(|it| Some(it.version) != self.version())
    }

    /// Whether another node's crontab has come into force while this one's was held back.
    pub(super) fn is_overtaken(&self) -> bool {
        let own = self.replica.seen.brought_by(&self.me.1);
        let both = self.held_under.zip(self.replica.in_force);
        both.is_some_and(|(then, it)| it.activated != then && Some(it.version) != own)
    }

    /// Takes the versions that a complete refresh has found.
    pub(super) fn review_versions(&mut self) {
        let in_force = self.replica.in_force;
        self.must_bring &= self.replica.seen.brought_by(&self.me.1) != self.version();
        let is_held = self.must_bring && self.holds_back();
        let held_under = self.held_under.or(in_force.filter(|_| is_held).map(|it| it.activated));
        self.held_under = held_under.filter(|_| self.must_bring);
        let is_settled = !self.must_bring || is_held && self.seat().is_some();
        let versions = in_force.map(|it| it.version).zip(self.version());
        if let Some((in_force, own)) = versions.filter(|_| versions != self.told && is_settled) {
            self.told = versions;
            self.notices.push_back(Notice::Version { in_force, own });
        }
    }

    /// Tells of jobs that lack a node only for their labels, if this node runs the others.
    pub(super) fn review_labels(&mut self) {
        let (replica, version) = (&self.replica, self.replica.in_force.map(|it| it.version));
        let is_runner = self.seat().is_some_and(|it| it.open && Some(it.version) == version);
        let asks =
            |it: &Entry| it.listed.timetable.is_some() && !it.listed.options.labels.is_empty();
        let asking = replica.entries.iter().filter(|(_, entry)| is_runner && asks(entry));
        let mut unplaced = asking.filter(|(key, _)| replica.node_of(**key).is_none());
        let notice = unplaced.next().map(|(_, entry)| Notice::Unplaced {
            job: entry.listed.name.clone(),
            others: unplaced.count(),
        });
        if self.unplaced != notice {
            self.notices.extend(notice.clone());
            self.unplaced = notice;
        }
    }
}
