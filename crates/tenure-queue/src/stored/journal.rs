//! What one commit changed. Fields and variants are stored by position: add variants at the end.

use serde::{Deserialize, Serialize};
use tenure_core::Token;

use super::{Digest, LaneId, Offsets, QueueSpec, Return, Size};
use crate::protocol::{Outcome, QueueId, SessionId};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct JournalRecord {
    /// Its writer's.
    pub token: Token,
    /// Where a reader starts, if this is the last record.
    pub base: Base,
    pub entries: Vec<Entry>,
}

/// A whole checkpoint: the state after the journal record `number`, or with no parts the empty one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Base {
    pub number: u64,
    pub parts: u32,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Entry {
    Opened {
        session: SessionId,
        user: String,
        attempt: u64,
        heard: u64,
        dies_with_owner: bool,
    },
    /// The session's operations are carried out, up to this number.
    Advanced(SessionId, u64),
    Answered(SessionId, u64, Outcome),
    /// The session may hold messages of the queue.
    Joined(SessionId, QueueId),
    Left(SessionId, QueueId),
    Forgot(SessionId),
    /// The owner stopped in good order, so every session can come back.
    Resigned,
    Created(QueueId, QueueSpec),
    Deleted(QueueId),
    /// One chunk, which ends at the last of `offsets`.
    Appended {
        lane: LaneId,
        offsets: Offsets,
        bytes: u64,
        expiry: Option<u64>,
    },
    Removed {
        lane: LaneId,
        offsets: Offsets,
        bytes: u64,
    },
    Returned(LaneId, u64, Return),
    /// Offsets below this may be delivered.
    Marked(LaneId, u64),
    /// Somebody who will not say so may have seen what is below the marks.
    Doubted(QueueId),
    /// The dead chunks with these ends are deleted.
    Reclaimed(LaneId, Offsets),
    /// The chunk with this end is compacted, or not worth it.
    Compacted(LaneId, u64),
    /// No message expires before this.
    Swept(LaneId, Option<u64>),
    Delayed(QueueId, Size),
    Undelayed(QueueId, Size),
    /// A caller's id was used, and only the last `keep` are remembered.
    Noted {
        digest: Digest,
        keep: u32,
    },
    /// The session's operations up to this number may have been carried out before it was forgotten.
    Unknown(SessionId, u64),
}
