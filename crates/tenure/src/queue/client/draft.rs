//! A message before it is sent.

use std::time::{Duration, SystemTime};

use tenure_queue::protocol::Posting;
use tenure_queue::stomp::headers::{TEXT, is_reserved};
use tenure_queue::{Attributes, Destination, Message};

use super::options::check_name;
use super::{ClientError, Result};

/// A message to send, with its options. A reference to text or to bytes converts into one.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Draft<'a> {
    body: &'a [u8],
    is_text: bool,
    headers: Vec<(&'a str, &'a str)>,
    is_volatile: bool,
    priority: Option<u8>,
    key: Option<&'a str>,
    delay: Duration,
    time_to_live: Option<Duration>,
    duplicate_id: Option<&'a str>,
}

impl<'a> Draft<'a> {
    /// A persistent message, which JMS sees as a `BytesMessage`.
    pub fn bytes(body: &'a [u8]) -> Self {
        Self { body, ..Self::default() }
    }

    /// A persistent message, which JMS sees as a `TextMessage` unless it has a NUL.
    pub fn text(body: &'a str) -> Self {
        Self { is_text: !body.contains('\0'), ..Self::bytes(body.as_bytes()) }
    }

    /// Adds a header of your own, such as `content-type` or `correlation-id`.
    pub fn header(mut self, name: &'a str, value: &'a str) -> Self {
        self.headers.push((name, value));
        self
    }

    /// Says where an answer should go.
    pub fn reply_to(self, destination: &'a Destination) -> Self {
        self.header("reply-to", destination.as_str())
    }

    /// With `false`, the message is not written to the store, and a crash of the owner loses it.
    pub fn persistent(self, persistent: bool) -> Self {
        Self { is_volatile: !persistent, ..self }
    }

    /// From 0 to 9, and 4 by default. Higher ones are delivered first.
    pub fn priority(self, priority: u8) -> Self {
        Self { priority: Some(priority), ..self }
    }

    /// Messages with one key go to one consumer at a time, in order.
    pub fn key(self, key: &'a str) -> Self {
        Self { key: Some(key), ..self }
    }

    /// Keeps it from consumers for so long.
    pub fn delay(self, delay: Duration) -> Self {
        Self { delay, ..self }
    }

    /// Drops it if it is still waiting so long after it was sent, by this host's clock.
    pub fn time_to_live(self, time: Duration) -> Self {
        Self { time_to_live: Some(time), ..self }
    }

    /// A later message to the same destination with the same id is confirmed, but not stored. The
    /// client's own retries need none.
    pub fn duplicate_id(self, id: &'a str) -> Self {
        Self { duplicate_id: Some(id), ..self }
    }

    pub(super) fn post(&self, destination: &Destination) -> Result<Posting> {
        for (name, value) in &self.headers {
            if is_reserved(name.trim()) {
                return Err(ClientError::ReservedHeader((*name).to_owned()));
            } else if name.contains('\0') || value.contains('\0') {
                return Err(ClientError::Invalid("a header cannot have a NUL character"));
            }
        }
        self.key.into_iter().chain(self.duplicate_id).try_for_each(check_name)?;
        let expiry = |time: Duration| {
            let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
            now.saturating_add(time).as_millis().try_into().unwrap_or(i64::MAX).unsigned_abs()
        };
        let attributes = Attributes {
            persistent: !self.is_volatile,
            priority: self.priority.map(TryInto::try_into).transpose()?.unwrap_or_default(),
            expires: self.time_to_live.map(expiry),
            key: self.key,
        };
        let headers = self.headers.iter().copied().chain(self.is_text.then_some((TEXT, "")));
        Ok(Posting {
            destination: destination.clone(),
            message: Message::new(attributes, headers, self.body)?,
            delay: self.delay,
            duplicate_id: self.duplicate_id.map(String::from),
        })
    }
}

impl<'a> From<&'a str> for Draft<'a> {
    fn from(body: &'a str) -> Self {
        Self::text(body)
    }
}

impl<'a> From<&'a String> for Draft<'a> {
    fn from(body: &'a String) -> Self {
        Self::text(body)
    }
}

impl<'a> From<&'a [u8]> for Draft<'a> {
    fn from(body: &'a [u8]) -> Self {
        Self::bytes(body)
    }
}

impl<'a> From<&'a Vec<u8>> for Draft<'a> {
    fn from(body: &'a Vec<u8>) -> Self {
        Self::bytes(body)
    }
}

impl<'a, const BYTES: usize> From<&'a [u8; BYTES]> for Draft<'a> {
    fn from(body: &'a [u8; BYTES]) -> Self {
        Self::bytes(body)
    }
}
