//! Replies as frames, and back.

use std::mem::take;

use super::{Servers, Violation, flagged, frame, is_set, lines, maybe, needed, read_id, write_id};
use crate::protocol::{Closure, Outcome, QueueStatus, Refusal, Reply, SubscriptionId};
use crate::stomp::headers::{TOKEN, read_delivery, required, write_delivery};
use crate::stomp::{Frame, FrameWriter};

/// The subscription on which notices come.
const NOTICES: &str = "tenure";
/// A report is cut into parts of about this size.
const REPORT_PART_BYTES: usize = 256 << 10;

/// Why a node ends a connection that its broker has not closed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rejection {
    /// The login, the passcode or the proof is wrong.
    Credentials,
    /// It has too many connections.
    Busy,
    /// The client broke the protocol.
    Violation,
}

/// An ERROR frame.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Farewell {
    /// Its cause, for programs.
    pub code: String,
    /// Its cause, for people.
    pub message: String,
    /// Whether the session can go on at another node.
    pub may_retry: bool,
}

/// What a server has said.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Heard {
    /// Something for the session.
    Reply(Reply),
    /// Something for whoever dials.
    Servers(Servers),
}

/// Reads one connection's replies.
#[derive(Debug, Default)]
pub struct ReplyReader {
    /// The parts of a report so far.
    report: Vec<QueueStatus>,
}

/// Appends the frames of `reply`.
pub fn write_reply(out: &mut Vec<u8>, reply: &Reply) {
    match reply {
        Reply::Delivery(delivery) => {
            let frame = frame(out, "MESSAGE")
                .number("subscription", delivery.subscription.0)
                .number("tenure-size", delivery.message.size());
            write_delivery(frame, delivery);
        }
        Reply::Confirmed(number) => receipt(out, *number).end(),
        Reply::Answered(number, Outcome::Counted(count)) => {
            receipt(out, *number).number("tenure-count", *count).end();
        }
        Reply::Answered(number, Outcome::Refused(cause)) => {
            end_with(receipt(out, *number), Some(*cause));
        }
        Reply::Opened { token, revoked } => {
            let mut body = Vec::new();
            for &id in revoked {
                write_id(&mut body, id);
                body.push(b'\n');
            }
            notice(out, "opened").number(TOKEN, token.get()).body(&body);
        }
        Reply::Ended(id, cause) => end_with(notice(out, "ended").number("id", id.0), *cause),
        Reply::Report(queues) => write_report(out, queues),
        Reply::Closed(Closure::Done) => frame(out, "RECEIPT").header("receipt-id", "close").end(),
        Reply::Closed(cause) => error(out, cause.code(), cause.is_passing(), &cause.to_string()),
    }
}

/// Appends the ERROR with which a node itself ends a connection.
pub fn write_error(out: &mut Vec<u8>, rejection: Rejection, message: &str) {
    error(out, rejection.code(), rejection == Rejection::Busy, message);
}

pub(super) fn notice<'a>(out: &'a mut Vec<u8>, kind: &str) -> FrameWriter<'a> {
    frame(out, "MESSAGE").header("subscription", NOTICES).header("tenure-notice", kind)
}

pub(super) fn receipt(out: &mut Vec<u8>, number: u64) -> FrameWriter<'_> {
    frame(out, "RECEIPT").number("receipt-id", number)
}

fn end_with(frame: FrameWriter<'_>, cause: Option<Refusal>) {
    let message = cause.map(|cause| cause.to_string());
    let frame = frame.optional("tenure-refusal", cause.map(Refusal::code));
    frame.optional("message", message.as_deref()).end();
}

fn error(out: &mut Vec<u8>, code: &str, may_retry: bool, message: &str) {
    let frame = frame(out, "ERROR").header("tenure-code", code).header("message", message);
    flagged(frame, "tenure-retry", may_retry).end();
}

fn write_report(out: &mut Vec<u8>, queues: &[QueueStatus]) {
    let mut body = Vec::new();
    for queue in queues {
        if body.len() >= REPORT_PART_BYTES {
            flagged(notice(out, "report"), "tenure-more", true).body(&take(&mut body));
        }
        serde_json::to_writer(&mut body, queue).expect("a status is plain data");
        body.push(b'\n');
    }
    notice(out, "report").body(&body);
}

/// A code from a later version is still a refusal.
pub(super) fn refusal(code: &str) -> Refusal {
    Refusal::from_code(code).unwrap_or(Refusal::Unsuitable)
}

impl Rejection {
    /// Its name on the wire.
    pub fn code(self) -> &'static str {
        match self {
            Self::Credentials => "credentials",
            Self::Busy => "busy",
            Self::Violation => Closure::Violation.code(),
        }
    }
}

impl Farewell {
    /// Reads `frame`, if it is an ERROR.
    pub fn read(frame: &Frame<'_>) -> Option<Self> {
        let code = frame.header("tenure-code");
        (frame.command == "ERROR").then(|| Self {
            code: code.unwrap_or(Rejection::Busy.code()).to_owned(),
            message: frame.header("message").unwrap_or_default().to_owned(),
            may_retry: code.is_none() || frame.header("tenure-retry") == Some("true"),
        })
    }

    fn closure(&self) -> Closure {
        if self.may_retry {
            return Closure::Moved;
        }
        match Closure::from_code(&self.code) {
            Some(closure) if !closure.is_passing() => closure,
            _ if self.code == Rejection::Credentials.code() => Closure::Forbidden,
            _ => Closure::Violation,
        }
    }
}

impl ReplyReader {
    /// Takes the next frame after CONNECTED, and returns what it completes.
    pub fn read(&mut self, frame: &Frame<'_>) -> Result<Option<Heard>, Violation> {
        let reply = match frame.command {
            "MESSAGE" if required(frame, "subscription")? == NOTICES => return self.notice(frame),
            "MESSAGE" => {
                let subscription = SubscriptionId(needed(frame, "subscription")?);
                Reply::Delivery(read_delivery(frame, subscription)?)
            }
            "RECEIPT" if frame.header("receipt-id") == Some("close") => {
                Reply::Closed(Closure::Done)
            }
            "RECEIPT" => {
                let number = needed(frame, "receipt-id")?;
                let refused = frame.header("tenure-refusal").map(refusal).map(Outcome::Refused);
                match refused.or(maybe(frame, "tenure-count")?.map(Outcome::Counted)) {
                    Some(outcome) => Reply::Answered(number, outcome),
                    None => Reply::Confirmed(number),
                }
            }
            _ => match Farewell::read(frame) {
                Some(farewell) => Reply::Closed(farewell.closure()),
                None => return Err(Violation::Rule("a server sends no such command")),
            },
        };
        Ok(Some(Heard::Reply(reply)))
    }

    fn notice(&mut self, frame: &Frame<'_>) -> Result<Option<Heard>, Violation> {
        let reply = match required(frame, "tenure-notice")? {
            "servers" => return Ok(Servers::read(frame).map(Heard::Servers)),
            "opened" => {
                let revoked = lines(frame)?.map(read_id).collect::<Result<_, _>>()?;
                Reply::Opened { token: needed(frame, TOKEN)?, revoked }
            }
            "ended" => {
                let cause = frame.header("tenure-refusal").map(refusal);
                Reply::Ended(SubscriptionId(needed(frame, "id")?), cause)
            }
            "report" => {
                for line in lines(frame)? {
                    let queue = serde_json::from_str(line);
                    self.report.push(queue.map_err(|_| Violation::Rule("a report is malformed"))?);
                }
                if is_set(frame, "tenure-more")? {
                    return Ok(None);
                }
                Reply::Report(take(&mut self.report))
            }
            _ => return Ok(None),
        };
        Ok(Some(Heard::Reply(reply)))
    }
}
