//! A message that has arrived.

use std::fmt;
use std::ops::Deref;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use tenure_queue::protocol::{self, DeliveryId, MessageId, Verdict};
use tenure_queue::stomp::headers::TEXT;
use tenure_queue::{Attributes, Destination};

use super::Confirmation;
use super::calls::Job;
use super::line::Line;
use crate::Token;

/// A message, with what the broker says of it. Clones share its bytes.
#[derive(Clone, Debug)]
pub struct Envelope(pub(super) protocol::Delivery);

/// A message that one consumer holds until it settles it, however long that takes.
///
/// Dropping it, as an early return or a panic does, is a [`Delivery::nack`].
#[must_use = "a delivery that is dropped has failed; call `ack`"]
pub struct Delivery {
    envelope: Envelope,
    /// `None` once it is settled.
    line: Option<Arc<Line>>,
}

impl Envelope {
    /// Its body.
    pub fn body(&self) -> &[u8] {
        self.0.message.body()
    }

    /// Its body, if that is UTF-8.
    pub fn text(&self) -> Option<&str> {
        str::from_utf8(self.body()).ok()
    }

    /// The sender's headers in their order, and those that say where a dead letter comes from.
    pub fn headers(&self) -> impl Iterator<Item = (&str, &str)> + Clone {
        self.0.message.headers().filter(|(name, _)| *name != TEXT)
    }

    /// The first of those called `name`.
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers().find_map(|(other, value)| (other == name).then_some(value))
    }

    /// Where its sender wants an answer.
    pub fn reply_to(&self) -> Option<Destination> {
        self.header("reply-to")?.parse().ok()
    }

    /// Its persistence, priority, expiry and key.
    pub fn attributes(&self) -> Attributes<'_> {
        self.0.message.attributes()
    }

    /// Its id, which is the same in each of its deliveries.
    pub fn id(&self) -> MessageId {
        self.0.id.message
    }

    /// Which delivery of the message this is, from 1. Above 1, somebody may have seen it before.
    pub fn count(&self) -> u32 {
        self.0.count()
    }

    /// The token of the owner that delivered it.
    pub fn token(&self) -> Token {
        self.0.token
    }

    /// When it reached the broker.
    pub fn stored_at(&self) -> SystemTime {
        SystemTime::UNIX_EPOCH + Duration::from_millis(self.0.stored_at)
    }
}

impl Delivery {
    pub(super) fn new(delivery: protocol::Delivery, line: Arc<Line>) -> Self {
        Self { envelope: Envelope(delivery), line: Some(line) }
    }

    /// Says that it is done with. That happens whether or not the result is awaited, and
    /// acknowledgements that follow each other closely are stored together.
    pub fn ack(self) -> Confirmation {
        self.settle(Verdict::Ack)
    }

    /// Says that it failed. It comes again after a pause, or is dead-lettered at the limit.
    pub fn nack(self) -> Confirmation {
        self.settle(Verdict::Nack)
    }

    /// As [`Delivery::nack`], but it comes again at once, and keeps its place.
    pub fn retry(self) -> Confirmation {
        self.settle(Verdict::Retry)
    }

    /// Gives it back although it has not failed. It comes again at once, as a redelivery.
    pub fn release(self) -> Confirmation {
        self.settle(Verdict::Release)
    }

    /// Gives it back as if it had never been delivered, because nothing was done with it.
    pub fn put_back(self) -> Confirmation {
        self.settle(Verdict::Unseen)
    }

    /// Whether the client knows that it holds the message no more, as after an outage that was
    /// longer than the replay window. Long work can stop then: somebody else gets the message.
    pub fn is_revoked(&self) -> bool {
        !self.line().holds(self.envelope.0.id)
    }

    pub(super) fn line(&self) -> &Arc<Line> {
        self.line.as_ref().expect("settling consumes a delivery")
    }

    /// Leaves its settlement to the caller.
    pub(super) fn detach(mut self) -> (Arc<Line>, DeliveryId) {
        (self.line.take().expect("settling consumes a delivery"), self.envelope.0.id)
    }

    fn settle(self, verdict: Verdict) -> Confirmation {
        let (line, id) = self.detach();
        line.submit(Job::Settle(verdict, id))
    }
}

impl Deref for Delivery {
    type Target = Envelope;

    fn deref(&self) -> &Envelope {
        &self.envelope
    }
}

impl Drop for Delivery {
    fn drop(&mut self) {
        if let Some(line) = &self.line {
            line.submit(Job::Settle(Verdict::Nack, self.envelope.0.id));
        }
    }
}

impl fmt::Debug for Delivery {
    fn fmt(&self, to: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.envelope.0.fmt(to)
    }
}
