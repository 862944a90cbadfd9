//! How a message is written in SEND and MESSAGE frames, for stock and resuming clients alike.
//!
//! A [reserved](is_reserved) header is acted on or dropped, and any other is passed on. So a
//! consumer may send on what it got, headers and all, and nobody can forge what the broker says.

use std::time::Duration;

use super::{Frame, FrameWriter};
use crate::limits::NAME_BYTES;
use crate::protocol::{Delivery, Posting, SubscriptionId};
use crate::{Attributes, Destination, DestinationError, Message, MessageError};

/// A stored message has this header, empty, if it came without `content-length`. It then leaves
/// without one, which is how ActiveMQ's users tell text from bytes.
pub const TEXT: &str = "tenure-text";
/// The token of the owner that delivers a message.
pub const TOKEN: &str = "tenure-token";

const KEY: &str = "JMSXGroupID";
const COUNT: &str = "JMSXDeliveryCount";
const DUPLICATE_ID: &str = "_AMQ_DUPL_ID";
const DELAY: &str = "AMQ_SCHEDULED_DELAY";
const MILLISECONDS: &str = "a whole number of milliseconds";
/// What other brokers act on, and Tenure cannot.
const UNSUPPORTED: [&str; 7] = [
    "AMQ_SCHEDULED_CRON",
    "AMQ_SCHEDULED_PERIOD",
    "AMQ_SCHEDULED_REPEAT",
    "AMQ_SCHEDULED_TIME",
    "_AMQ_SCHED_DELIVERY",
    "_AMQ_LVQ_NAME",
    "transformation",
];

/// Headers that make no message.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum HeaderError {
    /// This header is needed.
    #[error("the frame has no {0} header")]
    Missing(&'static str),
    /// This header's value is not what is described.
    #[error("the {0} header must be {1}")]
    Invalid(&'static str, &'static str),
    /// This header asks for what Tenure does not do.
    #[error("the {0} header is not supported")]
    Unsupported(&'static str),
    /// The destination is none.
    #[error(transparent)]
    Destination(#[from] DestinationError),
    /// The message is past a limit.
    #[error(transparent)]
    Message(#[from] MessageError),
}

/// Remembers the last destination, since most frames repeat it.
#[derive(Debug, Default)]
pub struct LastDestination(Option<Destination>);

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    /// The sender's own.
    Own,
    /// Stored, but only the broker may write it.
    DeadLetter,
    /// About the frame, or kept apart from the message's headers.
    Protocol,
    Unsupported(&'static str),
}

impl LastDestination {
    /// The destination that `text` names.
    pub fn parse(&mut self, text: &str) -> Result<Destination, DestinationError> {
        match &self.0 {
            Some(last) if last.as_str() == text => Ok(last.clone()),
            _ => Ok(self.0.insert(text.parse()?).clone()),
        }
    }

    /// The destination of `frame`.
    pub fn of(&mut self, frame: &Frame<'_>) -> Result<Destination, HeaderError> {
        Ok(self.parse(required(frame, "destination")?)?)
    }
}

fn kind(name: &str) -> Kind {
    match name {
        "destination" | "content-length" | "receipt" | "transaction" | "message-id"
        | "subscription" | "ack" | "timestamp" | "redelivered" | "persistent" | "priority"
        | "expires" | "browser" | "delay" | KEY | COUNT | DUPLICATE_ID | DELAY | "" => {
            Kind::Protocol
        }
        "original-destination"
        | "original-subscription"
        | "original-message-id"
        | "dead-reason" => Kind::DeadLetter,
        _ if name.starts_with("tenure-") => Kind::Protocol,
        _ => UNSUPPORTED.into_iter().find(|&it| it == name).map_or(Kind::Own, Kind::Unsupported),
    }
}

/// Whether `name` is one that a sender cannot give to a header of its own.
pub fn is_reserved(name: &str) -> bool {
    kind(name) != Kind::Own
}

/// The header `name`, which `frame` must have.
pub fn required<'a>(frame: &Frame<'a>, name: &'static str) -> Result<&'a str, HeaderError> {
    frame.header(name).ok_or(HeaderError::Missing(name))
}

/// The header `name`, if `frame` has it. `what` describes a good value.
pub fn parsed<T: std::str::FromStr>(
    frame: &Frame<'_>,
    name: &'static str,
    what: &'static str,
) -> Result<Option<T>, HeaderError> {
    let parse = |text: &str| text.trim().parse().map_err(|_| HeaderError::Invalid(name, what));
    frame.header(name).map(parse).transpose()
}

/// The header `name` as `true` or `false`, in any case.
pub fn flag(frame: &Frame<'_>, name: &'static str) -> Result<Option<bool>, HeaderError> {
    match frame.header(name).map(str::trim) {
        None => Ok(None),
        Some(text) if text.eq_ignore_ascii_case("true") => Ok(Some(true)),
        Some(text) if text.eq_ignore_ascii_case("false") => Ok(Some(false)),
        Some(_) => Err(HeaderError::Invalid(name, "true or false")),
    }
}

fn attributes<'a>(frame: &Frame<'a>) -> Result<Attributes<'a>, HeaderError> {
    let priority = parsed::<u8>(frame, "priority", "from 0 to 9")?;
    Ok(Attributes {
        persistent: flag(frame, "persistent")?.unwrap_or(true),
        priority: priority.map(TryInto::try_into).transpose()?.unwrap_or_default(),
        expires: parsed(frame, "expires", "milliseconds since 1970")?.filter(|&at| at > 0),
        key: frame.header(KEY).filter(|key| !key.is_empty()),
    })
}

/// What a SEND frame posts to `destination`. `reply_to` replaces the frame's own.
pub fn read_posting(
    frame: &Frame<'_>,
    destination: Destination,
    reply_to: Option<&str>,
) -> Result<Posting, HeaderError> {
    let mut own = 0;
    for (name, _) in frame.headers() {
        match kind(name) {
            Kind::Unsupported(name) => return Err(HeaderError::Unsupported(name)),
            kind => own += usize::from(kind == Kind::Own),
        }
    }
    let headers = frame.headers().filter(|(name, _)| kind(name) == Kind::Own).take(own);
    let headers = headers.map(|(name, value)| match reply_to {
        Some(reply_to) if name == "reply-to" => (name, reply_to),
        _ => (name, value),
    });
    let text = (!frame.is_sized).then_some((TEXT, ""));
    let message = Message::new(attributes(frame)?, headers.chain(text), frame.body)?;
    let delay = parsed(frame, DELAY, MILLISECONDS)?.or(parsed(frame, "delay", MILLISECONDS)?);
    let duplicate_id = frame.header(DUPLICATE_ID);
    if duplicate_id.is_some_and(|id| id.is_empty() || id.len() > NAME_BYTES) {
        return Err(HeaderError::Invalid(DUPLICATE_ID, "1 to 255 bytes"));
    }
    Ok(Posting {
        destination,
        message,
        delay: Duration::from_millis(delay.unwrap_or(0)),
        duplicate_id: duplicate_id.map(String::from),
    })
}

/// Ends a SEND frame with `posting`.
pub fn write_posting(frame: FrameWriter<'_>, posting: &Posting) {
    let mut frame = frame
        .header("destination", posting.destination.as_str())
        .optional(DUPLICATE_ID, posting.duplicate_id.as_deref());
    if !posting.delay.is_zero() {
        let delay = posting.delay.as_nanos().div_ceil(1_000_000);
        frame = frame.number("delay", u64::try_from(delay).unwrap_or(u64::MAX));
    }
    let attributes = posting.message.attributes();
    if !attributes.persistent {
        frame = frame.header("persistent", "false");
    }
    if attributes.priority != Default::default() {
        frame = frame.number("priority", attributes.priority.get());
    }
    write_rest(frame, attributes, &posting.message);
}

/// Ends a MESSAGE frame with `delivery`. The caller has written `subscription` and `destination`.
pub fn write_delivery(frame: FrameWriter<'_>, delivery: &Delivery) {
    write_delivery_as(frame, delivery, "");
}

/// As [`write_delivery`], with ids that end in `suffix`.
pub(super) fn write_delivery_as(frame: FrameWriter<'_>, delivery: &Delivery, suffix: &str) {
    let attributes = delivery.message.attributes();
    let truth = |is_so: bool| if is_so { b"true".as_slice() } else { b"false" };
    let frame = frame
        .plain("message-id", |out| {
            delivery.id.message.write(|it| out.extend(it.as_bytes()));
            out.extend(suffix.as_bytes());
        })
        .plain("ack", |out| {
            delivery.id.write(|it| out.extend(it.as_bytes()));
            out.extend(suffix.as_bytes());
        })
        .number("timestamp", delivery.stored_at)
        .number(TOKEN, delivery.token.get())
        .plain("redelivered", |out| out.extend(truth(delivery.count() > 1)))
        .number(COUNT, delivery.count())
        .plain("persistent", |out| out.extend(truth(attributes.persistent)))
        .number("priority", attributes.priority.get());
    write_rest(frame, attributes, &delivery.message);
}

/// What a MESSAGE frame delivers to `subscription`.
pub fn read_delivery(
    frame: &Frame<'_>,
    subscription: SubscriptionId,
) -> Result<Delivery, HeaderError> {
    fn needed<T: std::str::FromStr>(
        from: &Frame<'_>,
        name: &'static str,
    ) -> Result<T, HeaderError> {
        parsed(from, name, "as the broker writes it")?.ok_or(HeaderError::Missing(name))
    }
    let is_stored = |(name, _): &(&str, &str)| kind(name) != Kind::Protocol;
    let mut stored = 0;
    for (name, value) in frame.headers().filter(is_stored) {
        u16::try_from(name.len().max(value.len())).map_err(|_| MessageError::Headers)?;
        stored += 1;
    }
    let attributes = attributes(frame)?;
    if attributes.key.is_some_and(|key| key.len() > NAME_BYTES) {
        return Err(MessageError::Key.into());
    }
    let text = (!frame.is_sized).then_some((TEXT, ""));
    let headers = frame.headers().filter(is_stored).take(stored).chain(text);
    Ok(Delivery {
        subscription,
        id: needed(frame, "ack")?,
        token: needed(frame, TOKEN)?,
        stored_at: needed(frame, "timestamp")?,
        // A dead letter may be past the limit of what can be sent, by the broker's own headers.
        message: Message::pack(attributes, headers, frame.body),
    })
}

fn write_rest(mut frame: FrameWriter<'_>, attributes: Attributes<'_>, message: &Message) {
    if let Some(at) = attributes.expires {
        frame = frame.number("expires", at.max(1));
    }
    frame = frame.optional(KEY, attributes.key);
    let mut is_text = false;
    for (name, value) in message.headers() {
        is_text |= name == TEXT;
        // Version 1.0 and some clients trim names, which must not turn one into the broker's.
        let is_disguised = name.trim() != name && is_reserved(name.trim());
        if kind(name) != Kind::Protocol && !is_disguised {
            frame = frame.header(name, value);
        }
    }
    if is_text { frame.text(message.body()) } else { frame.body(message.body()) }
}
