//! The identities in the protocol, and their text.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use tenure_core::Token;

use crate::Priority;

/// The random identity of a session. Its text is 32 hexadecimal digits.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct SessionId(pub u128);

/// A session's number for one of its subscriptions.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct SubscriptionId(pub u32);

/// A group's number for one of its queues.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct QueueId(pub u64);

/// One message in one queue. Its text is `TOKEN-QUEUE-PRIORITY-OFFSET`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct MessageId {
    /// The token of the owner that took it in, so that no id repeats in a store that has gone back.
    pub token: Token,
    /// Its queue.
    pub queue: QueueId,
    /// Its priority.
    pub priority: Priority,
    /// Its place among that queue's messages of that priority.
    pub offset: u64,
}

/// One delivery of a message. Its text is the message's id, `-` or if it is fleeting `~`, and
/// `returns`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct DeliveryId {
    /// The message.
    pub message: MessageId,
    /// How often it has come back to its queue.
    pub returns: u32,
    /// Whether the message was in its owner's memory only, so that a crash leaves nothing to settle.
    pub fleeting: bool,
}

/// Text that is no id of its kind.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("not an id that Tenure gave")]
pub struct IdError;

impl MessageId {
    /// Hands its text to `put`, piece by piece. Every delivery needs it, and `fmt` is slow.
    pub fn write(&self, mut put: impl FnMut(&str)) {
        let mut digits = itoa::Buffer::new();
        put(digits.format(self.token.get()));
        for number in [self.queue.0, self.priority.get().into(), self.offset] {
            put("-");
            put(digits.format(number));
        }
    }
}

impl DeliveryId {
    /// As [`MessageId::write`].
    pub fn write(&self, mut put: impl FnMut(&str)) {
        self.message.write(&mut put);
        put(if self.fleeting { "~" } else { "-" });
        put(itoa::Buffer::new().format(self.returns));
    }
}

fn number<'a, T: FromStr>(parts: &mut impl Iterator<Item = &'a str>) -> Result<T, IdError> {
    parts.next().and_then(|part| part.parse().ok()).ok_or(IdError)
}

impl FromStr for MessageId {
    type Err = IdError;

    fn from_str(text: &str) -> Result<Self, IdError> {
        let parts = &mut text.splitn(4, '-');
        Ok(Self {
            token: number(parts)?,
            queue: QueueId(number(parts)?),
            priority: number::<u8>(parts)?.try_into().map_err(|_| IdError)?,
            offset: number(parts)?,
        })
    }
}

impl FromStr for DeliveryId {
    type Err = IdError;

    fn from_str(text: &str) -> Result<Self, IdError> {
        let (message, returns) = text.rsplit_once(['-', '~']).ok_or(IdError)?;
        let fleeting = text[message.len()..].starts_with('~');
        Ok(Self {
            message: message.parse()?,
            returns: returns.parse().map_err(|_| IdError)?,
            fleeting,
        })
    }
}

impl FromStr for SessionId {
    type Err = IdError;

    fn from_str(text: &str) -> Result<Self, IdError> {
        let canonical = text.len() == 32 && text.bytes().all(|byte| byte.is_ascii_hexdigit());
        u128::from_str_radix(text, 16).ok().filter(|_| canonical).map(Self).ok_or(IdError)
    }
}

impl fmt::Display for MessageId {
    fn fmt(&self, to: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut result = Ok(());
        self.write(|piece| result = result.and_then(|()| to.write_str(piece)));
        result
    }
}

impl fmt::Display for DeliveryId {
    fn fmt(&self, to: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut result = Ok(());
        self.write(|piece| result = result.and_then(|()| to.write_str(piece)));
        result
    }
}

impl fmt::Display for SessionId {
    fn fmt(&self, to: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(to, "{:032x}", self.0)
    }
}

impl fmt::Debug for SessionId {
    fn fmt(&self, to: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(to, "#{:x}", self.0)
    }
}
