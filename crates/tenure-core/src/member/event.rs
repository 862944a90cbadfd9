//! What a member tells its application.

use std::fmt;
use std::time::Duration;

use crate::basis::{MemberInfo, StoreError};
use crate::{MemberId, Name, Token};

/// Names one attempt to hold a lease, from the request to the end of its grant.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ClaimId(pub(super) u64);

/// Why a member cannot start another claim to a name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Refusal {
    /// It holds the lease.
    AlreadyHeld,
    /// It is waiting for the lease.
    AlreadyWaiting,
    /// It has left the cluster.
    Left,
}

/// Why a grant ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Loss {
    /// No heartbeat was confirmed in time.
    Lapsed,
    /// The store no longer knows the member.
    Ended,
    /// The store no longer has the grant.
    Forgotten,
    /// An operator asked for the lease, and the notice ran out.
    Revoked,
    /// The application released the lease, or left the cluster.
    Released,
}

impl fmt::Display for Loss {
    fn fmt(&self, to: &mut fmt::Formatter<'_>) -> fmt::Result {
        to.write_str(match self {
            Self::Lapsed => "no heartbeat was confirmed in time",
            Self::Ended => "the store no longer knows this member",
            Self::Forgotten => "the store no longer has the grant",
            Self::Revoked => "an operator asked for it, and the notice ran out",
            Self::Released => "it was released",
        })
    }
}

/// Something that happened to a member or to one of its claims.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[expect(missing_docs, reason = "each variant describes its fields")]
pub enum Event {
    /// The member is live under this id.
    Joined(MemberId),
    /// A heartbeat was confirmed, and validity extended.
    Renewed,
    /// `missed` heartbeats in a row are overdue, and `remaining` validity is left.
    HeartbeatMissed { missed: u32, remaining: Duration },
    /// A call failed. The member tries again by itself.
    StoreFailed(StoreError),
    /// A claim is in line behind this holder, or behind other standbys.
    Waiting(ClaimId, Option<MemberInfo>),
    /// A claim holds its lease.
    Granted(ClaimId, Token),
    /// A one-shot claim ends, because this member holds the lease.
    Busy(ClaimId, MemberInfo),
    /// A one-shot claim ends, because the store keeps failing.
    Failed(ClaimId, StoreError),
    /// A claim ends before its grant, at the application's wish.
    Cancelled(ClaimId),
    /// An operator asks for the lease of this claim.
    Asked(ClaimId),
    /// The store has the latest value of this claim.
    Published(ClaimId),
    /// The grant `token` of `claim` to `name` has ended for good.
    Lost { claim: ClaimId, name: Name, token: Token, loss: Loss },
    /// The store has nothing of this member under the name, or the error keeps it from saying so.
    /// After an error the member goes on trying.
    Dropped(Name, Option<StoreError>),
    /// The member has left; with an error, the store was not told and the leases will lapse.
    Left(Option<StoreError>),
}
