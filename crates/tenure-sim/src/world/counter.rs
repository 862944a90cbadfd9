//! The holders' work: each reads its lease's counter, and stores one more under the fence.

use tenure_core::rules;

use super::store::sure;
use super::{Step, World};
use crate::oracle::{Grant, GrantId, Verdict, ensure};
use crate::{Deed, Excuse};

pub enum CounterStep {
    Read(GrantId),
    /// The write reaches the store. `losses` tells in which history the counter was read.
    Commit {
        grant: GrantId,
        value: u64,
        losses: u32,
    },
}

impl World {
    pub(super) fn start_counting(&mut self, grant: GrantId) {
        self.agenda.add(self.now, Step::Counter(CounterStep::Read(grant)));
    }

    pub(super) fn step_counter(&mut self, step: CounterStep) -> Verdict {
        match step {
            CounterStep::Read(id) => {
                let grant = &self.oracle.grants[id];
                if grant.is_valid(self.now) || grant.tree_alive {
                    self.read_counter(id);
                }
            }
            // A restore breaks the transaction. Its retry still carries the old token.
            CounterStep::Commit { grant, losses, .. } if losses != self.store.losses => {
                self.read_counter(grant);
            }
            CounterStep::Commit { grant, value, .. } => {
                self.commit(grant, value)?;
                self.within(self.plan.scale / 2, Step::Counter(CounterStep::Read(grant)));
            }
        }
        Ok(())
    }

    fn read_counter(&mut self, grant: GrantId) {
        let Grant { lease, process, .. } = self.oracle.grants[grant];
        let (value, losses) = (self.store.data.counters[lease] + 1, self.store.losses);
        // A holder that is paused between its check and its write is what the fence is for.
        let at = self.arrival().max(self.processes[process].frozen_until);
        self.agenda.add(at, Step::Counter(CounterStep::Commit { grant, value, losses }));
    }

    fn commit(&mut self, id: GrantId, value: u64) -> Verdict {
        let grant = &self.oracle.grants[id];
        let name = &self.plan.names[grant.lease];
        if sure(rules::passes_fence(&mut self.store.tables(), name, grant.token)) {
            // The store issued this number twice, which `Oracle::issue` has had to excuse.
            let standing = self.store.holder(grant.lease).filter(|&it| it != id && grant.forgotten);
            if standing.is_some_and(|it| self.oracle.grants[it].token == grant.token) {
                self.oracle.tally.excuse(Excuse::ClockBehindLostTokens);
                return Ok(());
            }
            note!(self, "{grant} sets the counter of {name} to {value}");
            self.store.data.counters[grant.lease] = value;
            self.store.data.writes.push((id, value));
            self.oracle.tally.did(Deed::Write);
            return self.oracle.commit(id, self.store.unnoticed_loss.is_some());
        }
        note!(self, "{grant} is fenced off {name}");
        self.oracle.tally.did(Deed::FencedOff);
        // A valid holder is refused only for a while after a change of history.
        let settled = self.now > self.disturbed_until + grant.config.duration();
        let fresh = grant.issued_at > self.store.changed_at && grant.vacated_at.is_none();
        let exempt = self.oracle.exemption(self.now, grant).is_some();
        let entitled = grant.is_valid(self.now) && (settled || (fresh && !exempt));
        ensure!(!entitled, Progress, "{grant} is valid, and fenced off");
        Ok(())
    }
}
