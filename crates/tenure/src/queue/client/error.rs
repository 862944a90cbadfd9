//! What can go wrong in a client.

use tenure_queue::protocol::{Closure, Refusal};
use tenure_queue::selector::SelectorError;
use tenure_queue::{DestinationError, MessageError};

use crate::Escaped;
use crate::queue::DialError;

pub(super) type Result<T> = std::result::Result<T, ClientError>;

/// Why a call failed. Unless it [is in doubt](ClientError::is_in_doubt), it has not happened.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ClientError {
    /// The broker did not carry it out.
    #[error(transparent)]
    Refused(#[from] Refusal),
    /// The time ran out before it left this process. With it comes the latest failure of a node.
    #[error("no node took the call in time{}", because(.0))]
    TimedOut(Option<DialError>),
    /// It had left this process, and has no answer for this cause. It may have happened, or yet.
    #[error("it is not known whether the call was carried out: {}", doubt(.0))]
    InDoubt(Box<ClientError>),
    /// The delivery went back to its queue during a failover, and may be with another consumer.
    #[error("the delivery was revoked; the message is delivered again")]
    Revoked,
    /// A node refuses the credentials, or no node is trusted.
    #[error(transparent)]
    Connect(#[from] DialError),
    /// The broker has ended the session. A later send starts another; a consumer must be made anew.
    #[error(transparent)]
    Ended(Closure),
    /// The client is closed.
    #[error("the client is closed")]
    Closed,
    /// The text is no destination.
    #[error(transparent)]
    Destination(#[from] DestinationError),
    /// The message is past a limit.
    #[error(transparent)]
    Message(#[from] MessageError),
    /// The text is no selector.
    #[error(transparent)]
    Selector(#[from] SelectorError),
    /// A message cannot have a header of this name.
    #[error("a header cannot be called '{}': the name is empty or the broker's", Escaped(.0))]
    ReservedHeader(String),
    /// An argument breaks this rule.
    #[error("{0}")]
    Invalid(&'static str),
}

impl ClientError {
    /// Whether the call may have happened all the same. To send again safely, give both sends one
    /// [duplicate id](super::Draft::duplicate_id).
    pub fn is_in_doubt(&self) -> bool {
        matches!(self, Self::InDoubt(_))
    }

    pub(super) fn in_doubt(self) -> Self {
        Self::InDoubt(Box::new(self))
    }

    /// For a call that changes nothing, and so leaves no doubt.
    pub(super) fn harmless(self) -> Self {
        if let Self::InDoubt(cause) = self { *cause } else { self }
    }
}

fn because(fault: &Option<DialError>) -> String {
    fault.as_ref().map(|fault| format!(" ({fault})")).unwrap_or_default()
}

fn doubt(cause: &ClientError) -> String {
    match cause {
        ClientError::TimedOut(None) => {
            "no answer came in time; the queue may be full, or the store away".to_owned()
        }
        ClientError::TimedOut(fault) => format!("no answer came in time{}", because(fault)),
        cause => cause.to_string(),
    }
}
