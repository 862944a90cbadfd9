//! What listeners hear of a member.

use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use futures_util::Stream;
use tokio::sync::mpsc::UnboundedReceiver;

use crate::{Loss, MemberId, Name, StoreError, Token};

/// Something that happened to a member.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum MemberEvent {
    /// The member is back after a lapse, under this id.
    Joined(MemberId),
    /// A heartbeat is overdue. The leases are still valid, unless nothing remains.
    HeartbeatMissed {
        /// How many in a row.
        missed: u32,
        /// The validity that is left.
        remaining: Duration,
    },
    /// A heartbeat was confirmed after missed ones or failures.
    Recovered,
    /// A call failed, and not as the one before did. The member tries again by itself.
    StoreFailed(StoreError),
    /// A grant ended without being released.
    LeaseLost {
        /// The lease.
        name: Name,
        /// The grant.
        token: Token,
        /// Why.
        loss: Loss,
    },
}

/// One listener's events, in order and with none left out. They wait until they are read.
#[derive(Debug)]
pub struct MemberEvents(pub(super) UnboundedReceiver<MemberEvent>);

impl MemberEvents {
    /// The next event; `None` once the member has left. If the future is dropped, no event is lost.
    pub async fn next(&mut self) -> Option<MemberEvent> {
        self.0.recv().await
    }
}

impl Stream for MemberEvents {
    type Item = MemberEvent;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<MemberEvent>> {
        self.0.poll_recv(context)
    }
}
