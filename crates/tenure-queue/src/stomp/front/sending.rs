//! SEND, ACK and NACK, alone or in transactions, and the temporary queues that they name.

use std::collections::BTreeMap;

use sha2::{Digest, Sha256};

use super::fault::{Fault, shown};
use super::lane::Held;
use super::{Front, short};
use crate::limits::{HELD, SUBSCRIPTIONS, TRANSACTION_BYTES, TRANSACTION_SENDS};
use crate::protocol::{DeliveryId, MessageId, Operation, Posting, Refusal, Transaction, Verdict};
use crate::stomp::Frame;
use crate::stomp::headers::{self, HeaderError, required};
use crate::{Destination, DestinationKind, Group};

const TEMPORARY: &str = "/temp-queue/";
const OPEN_TRANSACTIONS: usize = 256;

#[derive(Default)]
pub(super) struct Transactions {
    open: BTreeMap<String, Draft>,
    /// What all of them hold together.
    load: Load,
}

#[derive(Default)]
struct Draft {
    lane: Option<usize>,
    sends: Vec<Posting>,
    settlements: BTreeMap<DeliveryId, (Verdict, Held)>,
    /// It settles what the client does not hold, so its sends could be made twice.
    is_doomed: bool,
}

#[derive(Default)]
struct Load {
    sends: usize,
    bytes: usize,
    settlements: usize,
}

impl Transactions {
    pub fn begin(&mut self, frame: &Frame<'_>) -> Result<(), Fault> {
        let name = short(frame, "transaction")?.ok_or(HeaderError::Missing("transaction"))?;
        if self.open.contains_key(name) {
            return Err(Fault::Taken("transaction", shown(name)));
        } else if self.open.len() == OPEN_TRANSACTIONS {
            return Err(Fault::TooMany("open transactions", OPEN_TRANSACTIONS));
        }
        self.open.insert(name.to_owned(), Draft::default());
        Ok(())
    }

    /// The transaction `name`, which is from now on in `lane`.
    fn join(&mut self, name: &str, lane: Option<usize>) -> Result<(&mut Draft, &mut Load), Fault> {
        let draft = self.open.get_mut(name).ok_or_else(|| unknown(name))?;
        if lane.is_some_and(|lane| *draft.lane.get_or_insert(lane) != lane) {
            return Err(Refusal::OtherGroup.into());
        }
        Ok((draft, &mut self.load))
    }

    fn end(&mut self, frame: &Frame<'_>) -> Result<Draft, Fault> {
        let name = required(frame, "transaction")?;
        let draft = self.open.remove(name).ok_or_else(|| unknown(name))?;
        self.load.sends -= draft.sends.len();
        self.load.bytes -= draft.sends.iter().map(|it| it.message.size()).sum::<usize>();
        self.load.settlements -= draft.settlements.len();
        Ok(draft)
    }
}

impl Load {
    fn check(&self) -> Result<(), Fault> {
        let fits = self.sends <= TRANSACTION_SENDS
            && self.bytes <= TRANSACTION_BYTES
            && self.settlements <= HELD;
        fits.then_some(()).ok_or(Fault::TransactionTooLarge)
    }
}

fn unknown(name: &str) -> Fault {
    Fault::Unknown("open transaction", shown(name))
}

impl Front {
    pub(super) fn send(&mut self, frame: &Frame<'_>) -> Result<Option<usize>, Fault> {
        let destination = self.destination(required(frame, "destination")?)?;
        let reply_to = frame.header("reply-to").filter(|it| it.starts_with(TEMPORARY));
        let reply_to = reply_to.map(|it| self.destination(it)).transpose()?;
        let posting =
            headers::read_posting(frame, destination, reply_to.as_ref().map(Destination::as_str))?;
        if !self.visitor.rights.may_post(&posting) {
            return Err(Fault::Forbidden("send to", posting.destination.to_string()));
        }
        let lane = self.lane(posting.destination.group_name())?;
        let Some(name) = frame.header("transaction") else {
            self.lanes[lane].push(Operation::Send(posting));
            return Ok(Some(lane));
        };
        let (draft, load) = self.transactions.join(name, Some(lane))?;
        load.sends += 1;
        load.bytes += posting.message.size();
        draft.sends.push(posting);
        load.check().map(|()| None)
    }

    pub(super) fn settle(
        &mut self,
        frame: &Frame<'_>,
        verdict: Verdict,
    ) -> Result<Option<usize>, Fault> {
        if verdict == Verdict::Nack && headers::flag(frame, "requeue")? == Some(false) {
            return Err(HeaderError::Unsupported("requeue").into());
        }
        let (lane, message, id) = self.delivery(frame)?;
        let Some(name) = frame.header("transaction") else {
            let (Some(index), Some(id)) = (lane, id) else { return Ok(None) };
            let (lane, mut has_settled) = (&mut self.lanes[index], false);
            while let Some((id, _)) = lane.take_towards(id) {
                lane.settle(verdict, id);
                has_settled = true;
            }
            return Ok(has_settled.then_some(index));
        };
        let (draft, load) = self.transactions.join(name, lane)?;
        load.settlements -= draft.settlements.len();
        if let (Some(lane), Some(id)) = (lane, id) {
            while let Some((id, held)) = self.lanes[lane].take_towards(id) {
                draft.settlements.insert(id, (verdict, held));
            }
        }
        load.settlements += draft.settlements.len();
        let first =
            draft.settlements.range(DeliveryId { message, returns: 0, fleeting: false }..).next();
        draft.is_doomed |= first.is_none_or(|(id, _)| id.message != message);
        load.check().map(|()| None)
    }

    pub(super) fn commit(&mut self, frame: &Frame<'_>) -> Result<Option<usize>, Fault> {
        let Draft { lane, sends, settlements, is_doomed } = self.transactions.end(frame)?;
        if is_doomed {
            return Err(Refusal::Revoked.into());
        }
        if let Some(lane) = lane {
            let settlements = settlements.into_iter().map(|(id, (verdict, _))| (verdict, id));
            let transaction = Transaction { sends, settlements: settlements.collect() };
            self.lanes[lane].push(Operation::Transaction(Box::new(transaction)));
        }
        Ok(lane)
    }

    /// What it would have settled is the client's again, to settle later.
    pub(super) fn abort(&mut self, frame: &Frame<'_>) -> Result<(), Fault> {
        let Draft { lane, settlements, .. } = self.transactions.end(frame)?;
        if let Some(lane) = lane {
            settlements.into_iter().for_each(|(id, (_, held))| self.lanes[lane].hold(id, held));
        }
        Ok(())
    }

    /// What an ACK or NACK names. 1.2 has the delivery's id in `id`, and older versions have the
    /// message's in `message-id`; clients mix them up, so either is read from either.
    fn delivery(
        &self,
        frame: &Frame<'_>,
    ) -> Result<(Option<usize>, MessageId, Option<DeliveryId>), Fault> {
        let text = frame.header("id").or_else(|| frame.header("message-id"));
        let text = text.ok_or(HeaderError::Missing("id or message-id"))?;
        let (bare, group) = text.split_once('@').unwrap_or((text, Group::DEFAULT));
        let lane = self.find_lane(group);
        if let Ok(id) = bare.parse::<DeliveryId>() {
            return Ok((lane, id.message, Some(id)));
        }
        let message = bare.parse().map_err(|_| Fault::Unknown("message", shown(text)))?;
        Ok((lane, message, lane.and_then(|lane| self.lanes[lane].find(message))))
    }

    /// The destination that `text` names. A `/temp-queue/` is made when it is first named.
    pub(super) fn destination(&mut self, text: &str) -> Result<Destination, Fault> {
        let Some(name) = text.strip_prefix(TEMPORARY) else {
            return Ok(self.last_destination.parse(text)?);
        };
        if let Some(queue) = self.temporaries.get(name) {
            return Ok(queue.clone());
        } else if self.temporaries.len() == SUBSCRIPTIONS {
            return Err(Fault::TooMany("temporary queues", SUBSCRIPTIONS));
        }
        let group = Destination::queue(name)?.group();
        let digest = Sha256::new().chain_update(self.visitor.seed.to_le_bytes()).chain_update(name);
        let random = digest.finalize().first_chunk().copied().map_or(0, u128::from_le_bytes);
        let queue =
            Destination::new(DestinationKind::Temporary, &format!("{random:032x}@{group}"))?;
        let lane = self.lane(group.as_str())?;
        self.lanes[lane].push(Operation::Create(queue.clone()));
        self.receipts.expect(Some((lane, self.lanes[lane].last)), None);
        self.barrier = Some((lane, self.lanes[lane].last));
        self.temporaries.insert(name.to_owned(), queue.clone());
        Ok(queue)
    }
}
