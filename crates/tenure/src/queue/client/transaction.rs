//! Sends and acknowledgements that happen together.

use std::fmt;
use std::mem::take;
use std::sync::Arc;

use tenure_queue::Destination;
use tenure_queue::limits::{TRANSACTION_BYTES, TRANSACTION_SENDS};
use tenure_queue::protocol::{self, Operation, Posting, Refusal, Verdict};

use super::calls::Job;
use super::{Client, ClientError, Delivery, Draft, Result};

/// Sends and acknowledgements within one group, of which all happen or none. It stays in this
/// process until its commit, so a failover takes nothing from it.
///
/// Dropping it rolls it back: nothing is sent, and each of its deliveries is
/// [nacked](Delivery::nack).
#[must_use = "a transaction that is dropped is rolled back; call `commit`"]
pub struct Transaction {
    client: Client,
    sends: Vec<Posting>,
    bytes: usize,
    deliveries: Vec<Delivery>,
    /// What it could not take, so that the rest is not committed without that.
    fault: Option<ClientError>,
}

impl Transaction {
    pub(super) fn new(client: Client) -> Self {
        Self { client, sends: Vec::new(), bytes: 0, deliveries: Vec::new(), fault: None }
    }

    /// Adds a message. If that fails, so does the commit.
    pub fn send<'a>(&mut self, to: &Destination, message: impl Into<Draft<'a>>) -> Result<()> {
        let posting = self.check_group(to.group_name()).and_then(|()| message.into().post(to));
        let added = posting.and_then(|posting| {
            self.bytes += posting.message.size();
            if self.sends.len() == TRANSACTION_SENDS || self.bytes > TRANSACTION_BYTES {
                return Err(Refusal::TooLarge.into());
            }
            self.sends.push(posting);
            Ok(())
        });
        self.remember(added)
    }

    /// Adds an acknowledgement. All deliveries must come from one consumer, or from consumers that
    /// are [beside](super::Consumer::beside) each other. If this fails, so does the commit.
    pub fn ack(&mut self, delivery: Delivery) -> Result<()> {
        let line = delivery.line();
        let is_alike = self.deliveries.first().is_none_or(|first| Arc::ptr_eq(first.line(), line));
        let rule = "a transaction settles deliveries of one consumer, and of those beside it";
        let added = self.check_group(line.group.as_str());
        let added = added.and(is_alike.then_some(()).ok_or(ClientError::Invalid(rule)));
        self.deliveries.push(delivery);
        self.remember(added)
    }

    /// Returns when the store has all of it. A commit whose answer is lost in a failover is
    /// repeated, and happens once. If one of its deliveries was revoked, it is refused.
    ///
    /// If the future is dropped after its first poll, the commit may still happen.
    pub async fn commit(mut self) -> Result<()> {
        self.fault.take().map_or(Ok(()), Err)?;
        let line = match (self.deliveries.first(), self.sends.first()) {
            (Some(delivery), _) => delivery.line().clone(),
            (None, Some(posting)) => self.client.sender(posting.destination.group_name())?,
            (None, None) => return Ok(()),
        };
        let ack = |delivery: Delivery| (Verdict::Ack, delivery.detach().1);
        let settlements = take(&mut self.deliveries).into_iter().map(ack).collect();
        let whole = protocol::Transaction { sends: self.sends, settlements };
        line.submit(Job::Apply(Operation::Transaction(whole.into()))).await
    }

    /// The same as dropping it.
    pub fn roll_back(self) {}

    fn check_group(&self, group: &str) -> Result<()> {
        let sent = self.sends.first().map(|posting| posting.destination.group_name());
        let own = sent.or(self.deliveries.first().map(|delivery| delivery.line().group.as_str()));
        own.is_none_or(|own| own == group).then_some(()).ok_or(Refusal::OtherGroup.into())
    }

    fn remember(&mut self, added: Result<()>) -> Result<()> {
        added.inspect_err(|error| _ = self.fault.get_or_insert_with(|| error.clone()))
    }
}

impl fmt::Debug for Transaction {
    fn fmt(&self, to: &mut fmt::Formatter<'_>) -> fmt::Result {
        to.debug_struct("Transaction")
            .field("sends", &self.sends.len())
            .field("deliveries", &self.deliveries.len())
            .finish_non_exhaustive()
    }
}
