//! The [protocol](crate::protocol) in STOMP 1.2, for clients that resume their sessions and for
//! nodes among themselves. `docs/reference/protocol.md` describes it.

mod greeting;
mod read_request;
mod reply;
#[cfg(test)]
mod tests;
mod write_request;

use std::str::FromStr;

pub use self::greeting::{
    Challenge, Greeting, Hello, Nonce, Role, Servers, Welcome, write_connected, write_servers,
};
pub use self::read_request::RequestReader;
pub use self::reply::{Farewell, Heard, Rejection, ReplyReader, write_error, write_reply};
pub use self::write_request::write_request;
use super::headers::{HeaderError, parsed};
use super::{Frame, FrameError, FrameWriter, Version};
use crate::protocol::{DeliveryId, Verdict};

/// So many ids fit in a header, however long they are.
const IDS_PER_FRAME: usize = 500;
/// The verdicts that a NACK names.
const VERDICTS: [(Verdict, &str); 3] =
    [(Verdict::Retry, "retry"), (Verdict::Release, "release"), (Verdict::Unseen, "unseen")];

/// Frames that are not the protocol. Their connection cannot go on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Violation {
    /// The bytes are no frame.
    #[error(transparent)]
    Frame(#[from] FrameError),
    /// A header is missing or wrong.
    #[error(transparent)]
    Header(#[from] HeaderError),
    /// The frame breaks this rule.
    #[error("{0}")]
    Rule(&'static str),
}

fn frame<'a>(out: &'a mut Vec<u8>, command: &str) -> FrameWriter<'a> {
    FrameWriter::new(out, Version::V1_2, command)
}

fn flagged<'a>(frame: FrameWriter<'a>, name: &str, is_set: bool) -> FrameWriter<'a> {
    frame.optional(name, is_set.then_some("true"))
}

fn maybe<T: FromStr>(frame: &Frame<'_>, name: &'static str) -> Result<Option<T>, HeaderError> {
    parsed(frame, name, "as the protocol describes it")
}

fn needed<T: FromStr>(frame: &Frame<'_>, name: &'static str) -> Result<T, HeaderError> {
    maybe(frame, name)?.ok_or(HeaderError::Missing(name))
}

fn is_set(frame: &Frame<'_>, name: &'static str) -> Result<bool, HeaderError> {
    Ok(super::headers::flag(frame, name)?.unwrap_or(false))
}

fn lines<'a>(frame: &Frame<'a>) -> Result<std::str::Lines<'a>, Violation> {
    str::from_utf8(frame.body).map(str::lines).map_err(|_| Violation::Rule("the body is not UTF-8"))
}

fn write_id(out: &mut Vec<u8>, id: DeliveryId) {
    id.write(|piece| out.extend_from_slice(piece.as_bytes()));
}

fn read_id(text: &str) -> Result<DeliveryId, Violation> {
    text.parse().map_err(|_| Violation::Rule("a delivery is named by the ack header that it had"))
}
