//! Conditions on a message's headers.

use crate::Message;
use crate::protocol::MessageId;

/// A condition that a subscription sets.
#[derive(Clone, Debug)]
pub enum Selector {}

/// Text that is no selector.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("selectors are not supported")]
pub struct SelectorError;

/// A message as a selector sees it.
#[derive(Clone, Copy, Debug)]
pub struct Candidate<'a> {
    /// The message.
    pub message: &'a Message,
    /// Its id, unless it is only now being copied from a topic.
    pub id: Option<MessageId>,
    /// When it reached the broker, in milliseconds since 1970.
    pub stored_at: u64,
    /// Which delivery this would be, from 1.
    pub count: u32,
}

impl Selector {
    /// Reads `text`.
    pub fn parse(_text: &str) -> Result<Self, SelectorError> {
        Err(SelectorError)
    }

    /// Whether the subscription wants `candidate`.
    pub fn matches(&self, _candidate: &Candidate<'_>) -> bool {
        match *self {}
    }
}
