//! What a member asks of a store, and what the store answers.
//!
//! A store keeps members, leases and lines of standbys. Every [`Call`] is atomic for each lease, is
//! durable before it is answered, and is safe to repeat, to reorder with its own retries, and to
//! deliver after its sender has given up. No call waits for a lease, and none decides ownership by
//! a clock: the store's time only feeds the ages in its answers, which members treat as suggestions.
//!
//! An end, a release or a place in line may be answered before it is durable, if only a crash can lose
//! it, and it is durable no later than any grant after it. Such a loss delays a grant and hastens none.

mod error;
mod view;

use std::time::Duration;

use serde::{Deserialize, Serialize};

pub use self::error::{StoreError, StoreErrorKind};
pub use self::view::{Grant, Lease, MemberInfo, Profile};
use crate::time::micros;
use crate::{Epoch, MemberId, Name, Token};

/// The most leases in one [`Batch`], and in one answer to [`Call::List`] or [`Call::Sweep`].
pub const PAGE: usize = 512;

/// The longest value that a holder can publish, in bytes.
pub const MAX_VALUE_BYTES: usize = 4096;

/// One request to a store, within one cluster.
///
/// A member numbers all its calls from one rising counter; `number`, `beat` and `seq` are such
/// numbers. So a late copy of an old attempt is always recognisable as old.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(tag = "verb", rename_all = "snake_case")]
#[expect(missing_docs, reason = "each variant describes its fields")]
pub enum Call {
    /// Creates the member with `number` as its beat and its seq, or raises both to `number`.
    /// Answers [`Reply::Pulse`].
    Join { profile: Profile, number: u64 },
    /// Raises the member's beat to `beat`. Answers [`Reply::Pulse`] or [`Reply::Gone`].
    Renew { member: MemberId, beat: u64 },
    /// Changes what a member holds and waits for.
    /// Answers [`Reply::Written`], [`Reply::OutOfStep`] or [`Reply::Gone`].
    Write(Batch),
    /// Reads what a member waits for. Answers [`Reply::Survey`] or [`Reply::Gone`].
    Survey { member: MemberId },
    /// Removes a member with all its leases and places in lines: if its beat is still `beat`, or in
    /// any case when `beat` is `None`, which is for proof of death and for leaving.
    /// Answers [`Reply::Done`] with whether the member is now gone.
    End { member: MemberId, beat: Option<u64> },
    /// Clears what is no longer needed. Answers [`Reply::Overdue`].
    Sweep,
    /// Starts a new epoch, unless the store's is already later than `known`.
    /// Answers [`Reply::Done`] with whether it did.
    Forget { known: Option<Epoch> },
    /// Reads one lease. Answers [`Reply::Leases`], empty if nobody holds or awaits it.
    Read { name: Name },
    /// Reads up to [`PAGE`] leases in the byte order of their names, from just past `after` to just
    /// before `until`. Answers [`Reply::Leases`].
    List { after: Option<Name>, until: Option<Name> },
    /// Asks the holder of the grant `token` to let go, and moves `successor` to the head of the
    /// line. Answers [`Reply::Done`] with whether that grant stands.
    Ask { name: Name, token: Token, successor: Option<MemberId> },
    /// Takes the turn of `name` for `caller`, if a `period` has passed since the last turn by the
    /// store's clock, less a tenth for callers that come early. Answers [`Reply::Done`] with
    /// whether the current turn is this caller's.
    Turn {
        name: Name,
        #[serde(with = "micros")]
        period: Duration,
        caller: MemberId,
    },
}

impl Call {
    /// Whether this is a heartbeat, which must never queue behind other calls.
    pub fn is_heartbeat(&self) -> bool {
        matches!(self, Self::Join { .. } | Self::Renew { .. })
    }

    /// Whether this call only reads.
    pub fn is_read(&self) -> bool {
        matches!(self, Self::Survey { .. } | Self::Read { .. } | Self::List { .. })
    }
}

/// Changes of one member that share a commit.
///
/// It applies only while the member's stored seq is from `after` to `seq`, and then sets it to
/// `seq`. A lower one means that the store has forgotten a confirmed batch; a higher one, that a
/// later attempt overtook this one.
///
/// A store may apply it in parts, each on that condition: after a failure, some may have applied.
///
/// A retry takes a new `seq`. A copy with the same one applies again, so it must not arrive after
/// the batch was answered: it could release the very grant that the answer reported.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Batch {
    /// Whose changes these are.
    pub member: MemberId,
    /// The seq of the member's last confirmed write.
    pub after: u64,
    /// The seq of this one.
    pub seq: u64,
    /// The highest token or epoch that the member has seen. A store whose own numbers have fallen
    /// below it raises them.
    pub floor: i64,
    /// Before the changes: lets grants resume, if the store is still in this epoch.
    pub open: Option<Epoch>,
    /// Leases to let go, and lines to leave. These apply before the claims.
    pub releases: Vec<Name>,
    /// Leases to take, or to wait for.
    pub claims: Vec<Claim>,
    /// Values to attach to the member's grants.
    pub publications: Vec<Publication>,
    /// After the changes: vouches for all the member's grants, if the store is still in this epoch.
    pub affirm: Option<Epoch>,
    /// Asks for [`Written::stakes`].
    pub audit: bool,
}

/// A bid for one lease. If the member holds it already, the answer is that grant again.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Claim {
    /// The lease.
    pub name: Name,
    /// Whether to join the line behind a holder that is not overdue, instead of hearing
    /// [`Outcome::Busy`]. Every other obstacle puts the member in line regardless.
    pub wait: bool,
    /// Whether to take a free lease ahead of earlier standbys, whose time has passed.
    pub jump: bool,
}

/// A value for a grant. It has no effect once that grant has ended.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Publication {
    /// The lease.
    pub name: Name,
    /// The grant.
    pub token: Token,
    /// At most [`MAX_VALUE_BYTES`] of text.
    pub value: String,
}

/// A store's answer to a [`Call`].
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reply {
    /// The member lives.
    Pulse(Pulse),
    /// The batch applied.
    Written(Written),
    /// The batch did not apply: the stored seq is outside its range.
    OutOfStep(History),
    /// The member's state, and one entry for each line that it stands in.
    Survey(Pulse, Vec<(Name, Standing)>),
    /// The store has no such member.
    Gone,
    /// Whether the call's condition held.
    Done(bool),
    /// Members whose heartbeat the store's clock finds overdue.
    Overdue(Vec<MemberInfo>),
    /// Leases that someone holds or awaits.
    Leases(Vec<Lease>),
}

/// What a store knows of a member.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Pulse {
    /// The seq of its last write.
    pub seq: u64,
    /// The state of the store's history.
    pub history: History,
    /// Its grants that an operator has asked it to let go.
    pub asked: Vec<(Name, Token)>,
}

/// Whether the store's history is unbroken, as one cluster sees it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct History {
    /// The store's epoch.
    pub epoch: Epoch,
    /// Whether grants have resumed in this epoch.
    pub open: bool,
    /// The longest lease duration in recent use: how long a forgotten holder may still be valid.
    #[serde(with = "micros")]
    pub longest: Duration,
}

/// The result of a [`Batch`].
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Written {
    /// The state of the store's history.
    pub history: History,
    /// One for each of the batch's claims, in order.
    pub outcomes: Vec<Outcome>,
    /// On an audit: every lease that the member holds, with its token, or awaits, without.
    pub stakes: Vec<(Name, Option<Token>)>,
}

/// The result of a [`Claim`].
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    /// The member holds the lease.
    Granted(Token),
    /// This member holds it, and the claimant is not in line.
    Busy(MemberInfo),
    /// The claimant is in line.
    Waiting(Standing),
}

/// What a standby sees ahead of it.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Standing {
    /// This member holds the lease.
    Behind(MemberInfo),
    /// Nobody holds it, though a fenced transaction may still hold off the next grant.
    Free {
        /// How many standbys that are not overdue come first.
        rank: u32,
        /// The grant that ended, which tells one vacancy from the next.
        after: Option<Token>,
        /// How long it has been free and grantable, by the store's clock.
        #[serde(with = "micros")]
        age: Duration,
    },
}

/// A nudge from the store. Hints may be lost, late, repeated or false.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Hint {
    /// This lease came free, and the member is first in line.
    Free(Name),
    /// Something else that concerns the member has changed.
    Look,
}

impl Hint {
    /// The hint as text for a notification: the name, or nothing.
    pub fn payload(&self) -> &str {
        match self {
            Self::Free(name) => name.as_str(),
            Self::Look => "",
        }
    }

    /// Reads a [`Hint::payload`].
    pub fn from_payload(payload: &str) -> Self {
        Name::new(payload).map_or(Self::Look, Self::Free)
    }
}
