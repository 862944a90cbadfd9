//! Batches: packing the pending changes into one, and taking its result.

use std::collections::BTreeMap;

use super::claims::Held;
use super::history::{Doubt, Knowledge};
use super::{ClaimId, Event, Loss, MemberMachine, Sent};
use crate::basis::{
    Batch, Call, Claim, History, Outcome, PAGE, Publication, Standing, StoreError, Written,
};
use crate::{Moment, Name, Token};

/// Which wishes a batch carried, to tell them from newer ones when its answer comes.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct SentBatch {
    known: Knowledge,
    releases: Vec<(Name, u64)>,
    claims: Vec<(Name, ClaimId)>,
    publications: Vec<Publication>,
    /// The step back to trust that it takes.
    step: Option<Doubt>,
}

impl SentBatch {
    pub fn is_audit(&self) -> bool {
        self.step == Some(Doubt::Audit)
    }

    pub fn names(&self) -> impl Iterator<Item = &Name> {
        let releases = self.releases.iter().map(|(name, _)| name);
        let claims = self.claims.iter().map(|(name, _)| name);
        releases.chain(claims).chain(self.publications.iter().map(|it| &it.name))
    }
}

impl MemberMachine {
    pub(super) fn next_write(&mut self, now: Moment, number: u64) -> (Call, Sent) {
        let (known, doubt) = (self.trust.known, self.trust.doubt);
        if let Some(Doubt::Report(epoch)) = doubt {
            return (Call::Forget { known: Some(epoch) }, Sent::Forget);
        }
        let audit = doubt == Some(Doubt::Audit);
        let mut sent = SentBatch { known, ..SentBatch::default() };
        let claims = if audit { Vec::new() } else { self.pack_changes(&mut sent) };
        // Affirming vouches for every grant on record, so the unwanted ones must be gone first.
        // A member without doubts affirms too: a slow join can leave its row in an earlier epoch.
        let affirm = !audit && sent.releases.len() == self.claims.dropping.len();
        sent.step = doubt.filter(|_| audit || affirm);
        let batch = Batch {
            member: self.profile.id,
            after: if audit { 0 } else { known.seq },
            seq: number,
            floor: self.trust.floor,
            open: self.trust.openable(now),
            releases: sent.releases.iter().map(|(name, _)| name.clone()).collect(),
            claims,
            publications: sent.publications.clone(),
            affirm: affirm.then_some(known.epoch),
            audit,
        };
        (Call::Write(batch), Sent::Batch(sent))
    }

    fn pack_changes(&mut self, sent: &mut SentBatch) -> Vec<Claim> {
        self.gathering.handle_departure(self.claims.changes());
        let mut claims = Vec::new();
        for _ in 0..PAGE {
            let Some(name) = self.claims.next_change() else { break };
            if let Some(&serial) = self.claims.dropping.get(&name) {
                sent.releases.push((name.clone(), serial));
            }
            if let Some(sought) = self.claims.sought.get_mut(&name) {
                sought.sent = true;
                sent.claims.push((name.clone(), sought.claim));
                let wait = !sought.once || sought.in_line_since.is_some();
                claims.push(Claim { jump: self.lines.may_jump(&name), name, wait });
            } else if let Some(Held { token, value: Some(value), .. }) = self.claims.held.get(&name)
            {
                sent.publications.push(Publication { name, token: *token, value: value.clone() });
            }
        }
        claims
    }

    pub(super) fn retry(&mut self, now: Moment, sent: &SentBatch, history: History) {
        self.writes.succeed();
        self.claims.requeue(sent.names());
        self.note_history(now, history);
        self.trust.check(sent.known, history.epoch, true);
    }

    pub(super) fn accept_written(
        &mut self,
        now: Moment,
        number: u64,
        sent: &SentBatch,
        written: Written,
    ) -> Result<(), StoreError> {
        if written.outcomes.len() != sent.claims.len() {
            return Err(StoreError::misfit());
        }
        self.writes.succeed();
        self.note_history(now, written.history);
        self.trust.known.seq = number;
        if sent.is_audit() && written.history.epoch >= sent.known.epoch {
            self.accept_audit(now, written.history, written.stakes);
        } else if sent.step == self.trust.doubt {
            self.trust.doubt = None;
        }
        self.trust.check(sent.known, written.history.epoch, false);
        for (name, serial) in &sent.releases {
            if self.claims.dropping.get(name) == Some(serial) {
                self.claims.dropping.remove(name);
                self.events.push_back(Event::Dropped(name.clone(), None));
            }
        }
        let is_grant = |outcome: &&Outcome| matches!(outcome, Outcome::Granted(_));
        let granted = written.outcomes.iter().filter(is_grant).count();
        for ((name, claim), outcome) in sent.claims.iter().zip(written.outcomes) {
            if written.history.epoch != sent.known.epoch && matches!(outcome, Outcome::Granted(_)) {
                // Its token would fail the fence. The audit drops it, and the next bid also affirms.
                self.claims.touch(name);
            } else if self.claims.sought.get(name).is_some_and(|sought| sought.claim == *claim) {
                self.accept_outcome(now, name, *claim, outcome);
            }
        }
        self.gathering.handle_answer(now, sent.releases.len() + granted, self.claims.changes());
        for Publication { name, token, value } in &sent.publications {
            let held = self.claims.held.get(name);
            let latest = held.filter(|it| it.token == *token && it.value.as_ref() == Some(value));
            self.events.extend(latest.map(|held| Event::Published(held.claim)));
        }
        Ok(())
    }

    fn accept_outcome(&mut self, now: Moment, name: &Name, claim: ClaimId, outcome: Outcome) {
        match outcome {
            Outcome::Granted(token) => {
                self.trust.saw(token);
                self.claims.sought.remove(name);
                self.claims.held.insert(name.clone(), Held { claim, token, value: None });
                self.events.push_back(Event::Granted(claim, token));
            }
            Outcome::Busy(holder) if self.sightings.is_condemned(holder.id()) => {
                // Its end is certain and near: get in line, and wait for that.
                self.accept_waiting(now, name, Standing::Behind(holder));
            }
            Outcome::Busy(holder) => {
                self.claims.sought.remove(name);
                self.events.push_back(Event::Busy(claim, holder));
            }
            Outcome::Waiting(standing) => self.accept_waiting(now, name, standing),
        }
    }

    /// Keeps only the grants on which the member and the store agree.
    fn accept_audit(&mut self, now: Moment, history: History, stakes: Vec<(Name, Option<Token>)>) {
        let mut stakes: BTreeMap<_, _> = stakes.into_iter().collect();
        let mut forgotten = Vec::new();
        let mut restate: Vec<Name> = self.claims.sought.keys().cloned().collect();
        for (name, held) in &self.claims.held {
            if stakes.remove(name) != Some(Some(held.token)) {
                forgotten.push(name.clone());
            } else if held.value.is_some() {
                restate.push(name.clone());
            }
        }
        for name in &forgotten {
            self.claims.lose(name, Loss::Forgotten, &mut self.events);
            self.claims.drop_from_store(name);
        }
        for (name, token) in stakes {
            if token.is_some() || !self.claims.sought.contains_key(&name) {
                self.claims.drop_from_store(&name);
            }
        }
        self.claims.requeue(restate.iter());
        if self.trust.doubt == Some(Doubt::Audit) {
            let unnoticed = !forgotten.is_empty() && history.epoch == self.trust.known.epoch;
            let next = if unnoticed { Doubt::Report(history.epoch) } else { Doubt::Affirm };
            self.trust.doubt = Some(next);
        }
        self.trust.known.epoch = history.epoch;
        self.heartbeat.send_at = now;
    }
}
