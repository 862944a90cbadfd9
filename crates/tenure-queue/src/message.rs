//! A message, kept in the bytes in which it is stored so that nothing converts it on its way.
//!
//! | bytes | field |
//! |---|---|
//! | 1 | the priority in the low four bits, and the flags below |
//! | 8, if flagged | when it expires |
//! | 1 and that many, if flagged | its group key |
//! | 4 and that many, if flagged | headers: names and values, each after a length of 2 bytes |
//! | the rest | the body |
//!
//! Numbers are little-endian.

use std::fmt;

use bytes::{BufMut, Bytes};
use serde::{Deserialize, Serialize};

use crate::limits::{BODY_BYTES, HEADER_BYTES, NAME_BYTES};

const PRIORITY: u8 = 0x0f;
const PERSISTENT: u8 = 0x10;
const EXPIRES: u8 = 0x20;
const KEYED: u8 = 0x40;
const HEADERS: u8 = 0x80;

/// From 0 to 9, and 4 by default. Higher ones are delivered first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "u8")]
pub struct Priority(u8);

/// What the broker acts on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Attributes<'a> {
    /// Whether it must outlast a crash. It does by default.
    pub persistent: bool,
    /// How soon it is delivered.
    pub priority: Priority,
    /// When it is dropped, in milliseconds since 1970.
    pub expires: Option<u64>,
    /// Messages with one key go to one consumer at a time, in order.
    pub key: Option<&'a str>,
}

/// A message. Clones share its bytes.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Message(Bytes);

/// What is past the limits of a message.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum MessageError {
    /// Its body is too large.
    #[error("a message's body is at most {} MiB", BODY_BYTES >> 20)]
    Body,
    /// Its headers are too large.
    #[error("a message's headers are at most {} KiB", HEADER_BYTES >> 10)]
    Headers,
    /// Its key is too long.
    #[error("a message group key is at most {NAME_BYTES} bytes")]
    Key,
    /// The number is no priority.
    #[error("a priority is from 0 to 9")]
    Priority,
}

struct Parts<'a> {
    attributes: Attributes<'a>,
    headers: &'a [u8],
    body: &'a [u8],
}

impl Priority {
    /// Zero.
    pub const LOWEST: Self = Self(0);
    /// Nine.
    pub const HIGHEST: Self = Self(9);

    /// The number.
    pub fn get(self) -> u8 {
        self.0
    }
}

impl Default for Priority {
    fn default() -> Self {
        Self(4)
    }
}

impl TryFrom<u8> for Priority {
    type Error = MessageError;

    fn try_from(number: u8) -> Result<Self, MessageError> {
        (number <= 9).then_some(Self(number)).ok_or(MessageError::Priority)
    }
}

impl Default for Attributes<'_> {
    fn default() -> Self {
        Self { persistent: true, priority: Priority::default(), expires: None, key: None }
    }
}

impl Message {
    /// Packs a message. The broker passes `headers` on, and only selectors read them.
    pub fn new<'a>(
        attributes: Attributes<'_>,
        headers: impl Iterator<Item = (&'a str, &'a str)> + Clone,
        body: &[u8],
    ) -> Result<Self, MessageError> {
        let header_bytes = headers.clone().map(|(name, value)| 4 + name.len() + value.len()).sum();
        if body.len() > BODY_BYTES {
            Err(MessageError::Body)
        } else if attributes.key.is_some_and(|key| key.len() > NAME_BYTES) {
            Err(MessageError::Key)
        } else if HEADER_BYTES < header_bytes {
            Err(MessageError::Headers)
        } else {
            Ok(Self::pack(attributes, headers, body))
        }
    }

    /// As [`Message::new`], with room for the few headers that the broker adds.
    pub(crate) fn pack<'a>(
        attributes: Attributes<'_>,
        headers: impl Iterator<Item = (&'a str, &'a str)> + Clone,
        body: &[u8],
    ) -> Self {
        let Attributes { persistent, priority, expires, key } = attributes;
        let texts = headers.flat_map(|(name, value)| [name, value]);
        let header_bytes: usize = texts.clone().map(|text| 2 + text.len()).sum();
        let flag = |flag: u8, is_set: bool| if is_set { flag } else { 0 };
        let mut bytes =
            Vec::with_capacity(14 + key.map_or(0, str::len) + header_bytes + body.len());
        bytes.put_u8(
            priority.0
                | flag(PERSISTENT, persistent)
                | flag(EXPIRES, expires.is_some())
                | flag(KEYED, key.is_some())
                | flag(HEADERS, header_bytes > 0),
        );
        if let Some(at) = expires {
            bytes.put_u64_le(at);
        }
        if let Some(key) = key {
            bytes.put_u8(key.len() as u8);
            bytes.put_slice(key.as_bytes());
        }
        if header_bytes > 0 {
            bytes.put_u32_le(header_bytes as u32);
        }
        for text in texts {
            bytes.put_u16_le(text.len() as u16);
            bytes.put_slice(text.as_bytes());
        }
        bytes.put_slice(body);
        Self(bytes.into())
    }

    /// The message that `bytes` are, if they are one.
    pub fn from_bytes(bytes: Bytes) -> Option<Self> {
        let mut headers = parts(&bytes)?.headers;
        while !headers.is_empty() {
            take_header(&mut headers)?;
        }
        Some(Self(bytes))
    }

    /// Its stored form.
    pub fn as_bytes(&self) -> &[u8] {
        &self.0
    }

    /// The bytes that it counts for, in credit and in every limit.
    pub fn size(&self) -> usize {
        self.0.len()
    }

    /// What the broker acts on.
    pub fn attributes(&self) -> Attributes<'_> {
        self.parts().attributes
    }

    /// Its other headers, in the sender's order.
    pub fn headers(&self) -> impl Iterator<Item = (&str, &str)> + Clone {
        let mut rest = self.parts().headers;
        std::iter::from_fn(move || take_header(&mut rest))
    }

    /// The first header called `name`.
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers().find_map(|(other, value)| (other == name).then_some(value))
    }

    /// Its body.
    pub fn body(&self) -> &[u8] {
        self.parts().body
    }

    fn parts(&self) -> Parts<'_> {
        parts(&self.0).expect("a message was checked when it was made")
    }
}

fn take<const BYTES: usize>(bytes: &mut &[u8]) -> Option<[u8; BYTES]> {
    bytes.split_off(..BYTES)?.try_into().ok()
}

fn take_text<'a>(bytes: &mut &'a [u8], length: usize) -> Option<&'a str> {
    str::from_utf8(bytes.split_off(..length)?).ok()
}

fn take_header<'a>(bytes: &mut &'a [u8]) -> Option<(&'a str, &'a str)> {
    let mut text = || {
        let length = u16::from_le_bytes(take(bytes)?);
        take_text(bytes, length.into())
    };
    Some((text()?, text()?))
}

fn parts(mut bytes: &[u8]) -> Option<Parts<'_>> {
    let [flags] = take(&mut bytes)?;
    let (persistent, priority) = (flags & PERSISTENT != 0, (flags & PRIORITY).try_into().ok()?);
    let mut attributes = Attributes { persistent, priority, expires: None, key: None };
    if flags & EXPIRES != 0 {
        attributes.expires = Some(u64::from_le_bytes(take(&mut bytes)?));
    }
    if flags & KEYED != 0 {
        let [length] = take(&mut bytes)?;
        attributes.key = Some(take_text(&mut bytes, length.into())?);
    }
    let length = if flags & HEADERS != 0 { u32::from_le_bytes(take(&mut bytes)?) } else { 0 };
    let headers = bytes.split_off(..length as usize)?;
    Some(Parts { attributes, headers, body: bytes })
}

impl fmt::Debug for Message {
    fn fmt(&self, to: &mut fmt::Formatter<'_>) -> fmt::Result {
        let start = &self.body()[..self.body().len().min(64)];
        to.debug_struct("Message")
            .field("attributes", &self.attributes())
            .field("headers", &self.headers().collect::<Vec<_>>())
            .field("body", &Bytes::copy_from_slice(start))
            .finish()
    }
}
