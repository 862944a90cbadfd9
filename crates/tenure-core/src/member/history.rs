//! Whether the store still has everything that it confirmed.
//!
//! When it may not, the member stops extending its validity and takes up to three steps: it reports
//! a loss that the store has not noticed, audits its leases against the store's, and affirms those
//! that remain, which lets their tokens through the fence again.

use super::MemberMachine;
use crate::basis::{History, Pulse};
use crate::{Epoch, LeaseConfig, Moment, Token};

/// What the store had confirmed at some moment.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Knowledge {
    pub seq: u64,
    pub epoch: Epoch,
}

/// The next step back to trust, in rising order of urgency.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Doubt {
    Affirm,
    Audit,
    /// The store went back without leaving this epoch for a later one.
    Report(Epoch),
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Trust {
    pub known: Knowledge,
    pub doubt: Option<Doubt>,
    /// The highest token or epoch seen.
    pub floor: i64,
    /// An epoch in which nothing is granted yet, and when this member may end that.
    closed: Option<(Epoch, Moment)>,
}

impl Trust {
    pub fn start(&mut self, joined: &Pulse) {
        let epoch = joined.history.epoch;
        self.doubt = (epoch < self.known.epoch).then_some(Doubt::Report(self.known.epoch));
        self.known = Knowledge { seq: joined.seq, epoch };
    }

    /// Compares an answer with what was `known` when its call left, since answers overtake each
    /// other. Returns whether it confirms what the member holds.
    pub fn check(&mut self, known: Knowledge, epoch: Epoch, seq_fell: bool) -> bool {
        let doubt = if epoch < known.epoch || (epoch == known.epoch && seq_fell) {
            Some(Doubt::Report(known.epoch))
        } else {
            (epoch > self.known.epoch).then_some(Doubt::Audit)
        };
        self.doubt = self.doubt.max(doubt);
        // An audit raises the stored seq, which then proves nothing until the audit is answered.
        epoch == known.epoch && !seq_fell && self.doubt < Some(Doubt::Audit)
    }

    pub fn reported(&mut self) {
        self.doubt = Some(Doubt::Audit);
    }

    pub fn saw(&mut self, token: Token) {
        self.floor = self.floor.max(token.get());
    }

    pub fn needs_write(&self) -> bool {
        self.doubt.is_some()
    }

    pub fn is_closed(&self) -> bool {
        self.closed.is_some()
    }

    pub fn open_at(&self) -> Option<Moment> {
        self.closed.map(|(_, at)| at)
    }

    /// The epoch that this member has now seen closed for long enough.
    pub fn openable(&self, now: Moment) -> Option<Epoch> {
        self.closed.filter(|&(_, at)| at <= now).map(|(epoch, _)| epoch)
    }
}

impl MemberMachine {
    /// Times a pause in grants by the member's own clock, from when it first hears of the pause.
    pub(super) fn note_history(&mut self, now: Moment, history: History) {
        let trust = &mut self.trust;
        trust.floor = trust.floor.max(history.epoch.0);
        if history.open {
            trust.closed = None;
        } else if trust.closed.is_none_or(|(epoch, _)| epoch != history.epoch) {
            // The record of the longest duration can be among what was lost.
            let longest =
                history.longest.clamp(self.profile.config.duration(), LeaseConfig::MAX_DURATION);
            let open_at = planted!(now + longest + longest / 20, NoPauseAfterLostHistory => now);
            trust.closed = Some((history.epoch, open_at));
            self.sightings.forget_beats();
            self.lines.forget_vacancies();
        }
    }
}
