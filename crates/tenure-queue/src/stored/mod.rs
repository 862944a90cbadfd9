//! What a group keeps in the store's records, under `queues/GROUP/`.
//!
//! | key | value |
//! |---|---|
//! | `j/NUMBER` | a journal record: what one commit changed |
//! | `s/NUMBER/PART` | a piece of the state after that journal record |
//! | `m/QUEUE/PRIORITY/OFFSET` | a chunk of messages, up to that offset |
//! | `d/QUEUE/DUE/…` | a chunk of delayed messages |
//! | `o/NUMBER` | a message that an application's own transaction has enqueued |
//!
//! The state says which offsets are live and where chunks end, and holds no message. So a new owner
//! reads little however long the backlog is. Every value but the outbox's starts with a format byte
//! and a CRC-32 of its key and the rest.

mod chunk;
mod journal;
mod keys;
mod offsets;
pub(crate) mod outbox;
mod state;

use bytes::Bytes;

pub(crate) use self::chunk::Chunk;
pub(crate) use self::journal::{Base, Entry, JournalRecord};
pub(crate) use self::keys::{Delayed, Keys};
pub use self::offsets::Offsets;
pub(crate) use self::state::{Digest, LaneId, Place, QueueName, QueueSpec, Return, Size, State};

const FORMAT: u8 = 1;
const ENVELOPE_BYTES: usize = 5;

/// Why a record cannot be used.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum Damage {
    #[error("it is missing")]
    Missing,
    #[error("its checksum is wrong")]
    Checksum,
    #[error("it has format {0}, and this Tenure reads {FORMAT}")]
    Format(u8),
    #[error("its contents make no sense")]
    Contents,
}

fn checksum(key: &str, payload: &[u8]) -> [u8; 4] {
    let mut hasher = crc32fast::Hasher::new();
    hasher.update(key.as_bytes());
    hasher.update(payload);
    hasher.finalize().to_le_bytes()
}

/// The value for `key`, around the payload of about `size` bytes that `fill` appends.
pub(crate) fn seal(key: &str, size: usize, fill: impl FnOnce(&mut Vec<u8>)) -> Vec<u8> {
    let mut value = Vec::with_capacity(ENVELOPE_BYTES + size);
    value.resize(ENVELOPE_BYTES, FORMAT);
    fill(&mut value);
    let sum = checksum(key, &value[ENVELOPE_BYTES..]);
    value[1..ENVELOPE_BYTES].copy_from_slice(&sum);
    value
}

/// The payload of a value.
pub(crate) fn unseal(key: &str, value: Vec<u8>) -> Result<Bytes, Damage> {
    match value.split_first_chunk::<ENVELOPE_BYTES>() {
        Some(([format, sum @ ..], payload)) if *sum == checksum(key, payload) => match *format {
            FORMAT => Ok(Bytes::from(value).slice(ENVELOPE_BYTES..)),
            other => Err(Damage::Format(other)),
        },
        _ => Err(Damage::Checksum),
    }
}

pub(crate) fn encode(value: &impl serde::Serialize) -> Vec<u8> {
    postcard::to_stdvec(value).expect("what is stored is plain data")
}

pub(crate) fn decode<T: serde::de::DeserializeOwned>(payload: &[u8]) -> Result<T, Damage> {
    match postcard::take_from_bytes(payload) {
        Ok((value, [])) => Ok(value),
        _ => Err(Damage::Contents),
    }
}

/// The key of a record that exists from the first use of `group` on.
pub fn first_key(group: &crate::Group) -> String {
    Keys::new(group).journal(0)
}

/// Reads `payload` as each kind of record, past its checksum, and says whether it is any. For
/// fuzzing: no input may make it panic.
pub fn check(payload: &[u8]) -> bool {
    let state = decode::<State>(payload);
    let journal = decode::<JournalRecord>(payload).map(|record| State::default().replay(&record));
    let chunk = Chunk::decode(Bytes::copy_from_slice(payload));
    state.is_ok() | journal.is_ok() | chunk.is_ok() | outbox::decode(payload).is_ok()
}
