//! Messages packed in one record.
//!
//! The time of storing and the first offset take 8 bytes each. Each message follows its distance
//! from that offset and its length, of 4 bytes each. Numbers are little-endian.

use bytes::{Buf, BufMut, Bytes};

use super::{Damage, Offsets, seal, unseal};
use crate::Message;

/// What a message costs in memory beside its own bytes.
const OVERHEAD: usize = 64;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Chunk {
    /// In milliseconds since 1970.
    pub stored_at: u64,
    /// By rising offset.
    messages: Vec<(u64, Message)>,
    bytes: usize,
}

impl Chunk {
    /// A chunk takes no more messages once it weighs this much.
    pub const FULL: usize = 256 << 10;

    pub fn new(stored_at: u64) -> Self {
        Self { stored_at, messages: Vec::new(), bytes: 0 }
    }

    pub fn push(&mut self, offset: u64, message: Message) {
        self.bytes += message.size();
        self.messages.push((offset, message));
    }

    pub fn messages(&self) -> &[(u64, Message)] {
        &self.messages
    }

    pub fn get(&self, offset: u64) -> Option<&Message> {
        // Until it is compacted, it has every offset.
        let guess = usize::try_from(offset.checked_sub(self.first())?).ok()?;
        let index = match self.messages.get(guess) {
            Some((found, _)) if *found == offset => guess,
            _ => self.messages.binary_search_by_key(&offset, |it| it.0).ok()?,
        };
        Some(&self.messages[index].1)
    }

    pub fn first(&self) -> u64 {
        self.messages.first().map_or(0, |it| it.0)
    }

    pub fn last(&self) -> u64 {
        self.messages.last().map_or(0, |it| it.0)
    }

    pub fn offsets(&self) -> Offsets {
        self.messages.iter().map(|it| it.0).collect()
    }

    /// The size of its messages.
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// Its size in memory.
    pub fn weight(&self) -> usize {
        self.bytes + self.messages.len() * OVERHEAD
    }

    pub fn earliest_expiry(&self) -> Option<u64> {
        self.messages.iter().filter_map(|(_, message)| message.attributes().expires).min()
    }

    /// Those of its messages that are in `live`.
    pub fn survivors(&self, live: &Offsets) -> Self {
        let mut chunk = Self::new(self.stored_at);
        let survivors = self.messages.iter().filter(|(offset, _)| live.contains(*offset));
        survivors.for_each(|(offset, message)| chunk.push(*offset, message.clone()));
        chunk
    }

    pub fn seal(&self, key: &str) -> Vec<u8> {
        seal(key, 16 + self.messages.len() * 8 + self.bytes, |value| {
            value.put_u64_le(self.stored_at);
            value.put_u64_le(self.first());
            for (offset, message) in &self.messages {
                value.put_u32_le((offset - self.first()) as u32);
                value.put_u32_le(message.size() as u32);
                value.put_slice(message.as_bytes());
            }
        })
    }

    pub fn unseal(key: &str, value: Vec<u8>) -> Result<Self, Damage> {
        Self::decode(unseal(key, value)?)
    }

    pub fn decode(mut payload: Bytes) -> Result<Self, Damage> {
        let mut read = || {
            let mut chunk = Self::new(payload.try_get_u64_le().ok()?);
            let first = payload.try_get_u64_le().ok()?;
            while payload.has_remaining() {
                let offset = first.checked_add(payload.try_get_u32_le().ok()?.into())?;
                let length = payload.try_get_u32_le().ok()? as usize;
                let rises = chunk.messages.is_empty() || offset > chunk.last();
                let bytes = (rises && length <= payload.len()).then(|| payload.split_to(length))?;
                chunk.push(offset, Message::from_bytes(bytes)?);
            }
            Some(chunk)
        };
        read().ok_or(Damage::Contents)
    }
}
