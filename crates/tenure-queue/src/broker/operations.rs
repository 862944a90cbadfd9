//! Carrying out each numbered operation once.

use std::collections::BTreeSet;

use tenure_core::planted;

use super::LinkId;
use super::batch::Effect;
use super::owner::Owner;
use super::sessions::Stall;
use crate::limits::{TRANSACTION_BYTES, TRANSACTION_SENDS};
use crate::protocol::{
    Operation, Outcome, Refusal, Reply, SessionId, Target, Transaction, Verdict,
};
use crate::stored::Entry;

/// Why an operation has changed nothing.
pub enum Halt {
    Stalled,
    Refused(Refusal),
}

impl From<Refusal> for Halt {
    fn from(refusal: Refusal) -> Self {
        Self::Refused(refusal)
    }
}

impl From<Stall> for Halt {
    fn from(_: Stall) -> Self {
        Self::Stalled
    }
}

impl Owner {
    pub fn apply(
        &mut self,
        link: LinkId,
        session: SessionId,
        number: u64,
        operation: &Operation,
    ) -> Result<(), Stall> {
        let Some(producer) = self.state.sessions.get(&session) else { return Ok(()) };
        let is_repeat = planted!(number <= producer.number, RetriesApplyAgain => false);
        let unknown = (number <= producer.unknown).then_some(Outcome::Refused(Refusal::Forgotten));
        let earlier = producer.outcomes.get(&number).copied().filter(|_| is_repeat).or(unknown);
        let mut ended = None;
        let result = match operation {
            _ if earlier.is_some() => Ok(earlier),
            // Readers are not stored, so a repeat sees to them again.
            Operation::Subscribe(subscription) if is_repeat => {
                self.resubscribe(session, subscription);
                Ok(None)
            }
            Operation::Subscribe(subscription) => {
                self.subscribe(session, subscription, true).map(|any| {
                    ended = (!any).then_some(subscription.id);
                    None
                })
            }
            Operation::Unsubscribe(id) => {
                self.reopening(session).map(|it| it.ended.remove(id));
                self.remove_reader(session, *id);
                self.leave_unused(session);
                Ok(None)
            }
            Operation::Create(queue) => self.create_temporary(session, queue).map(|()| None),
            // The opening may have made it again.
            Operation::Delete(Target::Queue(queue)) if is_repeat => {
                self.delete_own_temporary(session, queue);
                Ok(None)
            }
            _ if is_repeat => Ok(None),
            _ => self.carry_out(session, operation).map(|count| count.map(Outcome::Counted)),
        };
        let outcome = match result {
            Ok(outcome) => outcome,
            Err(Halt::Stalled) => return Err(Stall),
            Err(Halt::Refused(refusal)) => {
                // That a message was taken from it is no failure of the others.
                let verdict =
                    if refusal == Refusal::Revoked { Verdict::Release } else { Verdict::Nack };
                self.settle(session, operation.settled().map(|id| (verdict, id)));
                Some(Outcome::Refused(refusal))
            }
        };
        if !is_repeat {
            self.state.sessions.entry(session).and_modify(|producer| producer.number = number);
            self.clients.entry(session).and_modify(|client| client.has_acted = true);
            self.batch.advanced.insert(session);
        }
        match outcome {
            None => self.batch.confirm(link, number),
            Some(outcome) => {
                self.record(Entry::Answered(session, number, outcome));
                self.batch.effects.push(Effect::Reply(link, Reply::Answered(number, outcome)));
            }
        }
        self.batch.effects.extend(ended.map(|id| Effect::Reply(link, Reply::Ended(id, None))));
        if is_repeat {
            // Only after a loss of history does the session still hold what its client now forgets.
            self.settle(session, operation.settled().map(|id| (Verdict::Release, id)));
            self.catch_up(link, session, number);
        }
        Ok(())
    }

    /// Returns the count, for an operation that has one.
    fn carry_out(
        &mut self,
        session: SessionId,
        operation: &Operation,
    ) -> Result<Option<u64>, Halt> {
        match operation {
            Operation::Send(posting) => self.send(std::slice::from_ref(posting), &[])?,
            Operation::Settle(verdict, ids) => {
                self.settle(session, ids.iter().map(|&id| (*verdict, id)));
            }
            Operation::Transaction(transaction) => self.transact(session, transaction)?,
            Operation::Delete(target) => self.delete(session, target)?,
            Operation::Purge(target) => return self.purge(session, target).map(Some),
            Operation::DiscardDamaged(target) => return self.discard(session, target).map(Some),
            Operation::Redrive(queue) => return self.redrive(session, queue).map(Some),
            Operation::Refuse(refusal, _) => return Err((*refusal).into()),
            Operation::Subscribe(_) | Operation::Unsubscribe(_) | Operation::Create(_) => {}
        }
        Ok(None)
    }

    fn transact(&mut self, session: SessionId, transaction: &Transaction) -> Result<(), Halt> {
        let Transaction { sends, settlements } = transaction;
        let bytes: usize = sends.iter().map(|posting| posting.message.size()).sum();
        // One that is named twice was handled twice.
        let mut named = BTreeSet::new();
        let holds_all =
            settlements.iter().all(|&(_, id)| self.holds(session, id) && named.insert(id));
        if sends.len() > TRANSACTION_SENDS || bytes > TRANSACTION_BYTES {
            return Err(Refusal::TooLarge.into());
        } else if planted!(!holds_all, RevokedTransactionsCommit => false) {
            return Err(Refusal::Revoked.into());
        }
        self.send(sends, settlements)?;
        self.settle(session, settlements.iter().copied());
        Ok(())
    }
}
