//! What a stock client is told in an ERROR.

use crate::limits::{HELD, TRANSACTION_BYTES, TRANSACTION_SENDS};
use crate::protocol::Refusal;
use crate::selector::SelectorError;
use crate::stomp::headers::HeaderError;
use crate::stomp::{FrameWriter, Version};
use crate::{DestinationError, Group};

#[derive(Debug, thiserror::Error)]
pub(super) enum Fault {
    #[error(transparent)]
    Header(#[from] HeaderError),
    #[error(transparent)]
    Destination(#[from] DestinationError),
    #[error(transparent)]
    Refused(#[from] Refusal),
    #[error(transparent)]
    Selector(#[from] SelectorError),
    #[error("group {0}: {1}")]
    Session(Group, String),
    #[error("{0} is not a command that a client sends")]
    Command(String),
    #[error("the client is connected already")]
    Connected,
    #[error("only SEND has a body")]
    Body,
    #[error("the {0} header is at most {1} bytes")]
    TooLong(&'static str, usize),
    #[error("a connection has at most {1} {0}")]
    TooMany(&'static str, usize),
    #[error(
        "a connection's open transactions have at most {TRANSACTION_SENDS} sends, {} MiB and \
         {HELD} acknowledgements",
        TRANSACTION_BYTES >> 20
    )]
    TransactionTooLarge,
    #[error("this user has no right to {0} {1}")]
    Forbidden(&'static str, String),
    #[error("there is no {0} '{1}'")]
    Unknown(&'static str, String),
    #[error("there is a {0} '{1}' already")]
    Taken(&'static str, String),
    #[error("the {0} header is only for a topic")]
    NotTopic(&'static str),
    #[error("the queues could not be reached; a frame that got no receipt may have taken effect")]
    InDoubt,
}

/// A client's text, cut to a length that suits a message.
pub(super) fn shown(text: &str) -> String {
    tenure_core::Escaped(&text[..text.floor_char_boundary(300)]).to_string()
}

/// Appends an ERROR for a stock client. `receipt` is that of the frame that caused it.
pub fn write_error(out: &mut Vec<u8>, version: Version, message: &str, receipt: Option<&str>) {
    FrameWriter::new(out, version, "ERROR")
        .header("message", message)
        .optional("receipt-id", receipt)
        .header("content-type", "text/plain;charset=utf-8")
        .body(message.as_bytes());
}
