//! Frames as requests.

use std::mem::take;

use super::{VERDICTS, Violation, is_set, lines, maybe, needed, read_id};
use crate::limits::{HELD, NAME_BYTES, SUBSCRIPTIONS, TRANSACTION_BYTES, TRANSACTION_SENDS};
use crate::protocol::{
    Credit, DeliveryId, Mode, Open, Operation, Outcome, Parting, Posting, Refusal, Reply, Request,
    Subscription, SubscriptionId, Target, Transaction, Verdict,
};
use crate::selector::Selector;
use crate::stomp::Frame;
use crate::stomp::headers::{HeaderError, LastDestination, read_posting, required};
use crate::{Destination, MessageError};

/// The most bytes of selectors in an opening, which is gathered before anybody judges it.
const SELECTOR_BYTES: usize = 16 << 20;
const TOO_MANY_IDS: Violation = Violation::Rule("it names more deliveries than a session can hold");

/// Reads one connection's requests, some of which take several frames.
#[derive(Debug)]
pub struct RequestReader {
    is_node: bool,
    state: State,
    destination: LastDestination,
    /// The selector of the latest subscription that had one, with that operation's number.
    selector: Option<(u64, String)>,
}

#[derive(Debug)]
enum State {
    Opening { open: Box<Open>, selector_bytes: usize },
    Ready,
    Settling(Verdict, Vec<DeliveryId>),
    Transacting(Box<Gathered>),
}

#[derive(Debug, Default)]
struct Gathered {
    transaction: Transaction,
    bytes: usize,
    refusal: Option<Refusal>,
}

/// Why a frame makes no operation.
enum Fault {
    /// It is refused, and the session goes on.
    Refused(Refusal),
    Violation(Violation),
}

impl From<HeaderError> for Fault {
    fn from(error: HeaderError) -> Self {
        match error {
            HeaderError::Missing(_) => Self::Violation(error.into()),
            HeaderError::Message(cause) if cause != MessageError::Priority => {
                Self::Refused(Refusal::TooLarge)
            }
            _ => Self::Refused(Refusal::Unsuitable),
        }
    }
}

impl Fault {
    fn refusal(self) -> Result<Refusal, Violation> {
        match self {
            Self::Refused(refusal) => Ok(refusal),
            Self::Violation(violation) => Err(violation),
        }
    }
}

impl RequestReader {
    /// For a new connection. Only a node is believed about the user for whom it speaks.
    pub fn new(is_node: bool) -> Self {
        let state = State::Opening { open: Box::default(), selector_bytes: 0 };
        Self { is_node, state, destination: LastDestination::default(), selector: None }
    }

    /// Takes the next frame, and returns the request that it completes. The first is an opening,
    /// and no other is. An operation that is past a limit, or names what cannot be, becomes
    /// [`Operation::Refuse`].
    pub fn read(&mut self, frame: &Frame<'_>) -> Result<Option<Request>, Violation> {
        match (&mut self.state, frame.command) {
            (State::Opening { open, selector_bytes }, _) => {
                if !replay(open, selector_bytes, frame)? {
                    return Ok(None);
                }
                let mut open = take(open);
                if self.is_node {
                    open.user = frame.header("tenure-user").unwrap_or_default().to_owned();
                    open.dies_with_owner = is_set(frame, "tenure-dies-with-owner")?;
                }
                self.state = State::Ready;
                Ok(Some(Request::Open(open)))
            }
            (State::Transacting(gathered), "COMMIT") => {
                let operation = take(&mut **gathered).finish();
                self.state = State::Ready;
                Ok(Some(Request::Apply(needed(frame, "receipt")?, operation)))
            }
            (State::Transacting(gathered), _) => {
                gathered.add(frame, &mut self.destination).map(|()| None)
            }
            _ if frame.command != "BEGIN" && frame.header("transaction").is_some() => {
                Err(Violation::Rule("a transaction starts with BEGIN"))
            }
            (_, "ACK" | "NACK") => self.settle(frame),
            (State::Settling(..), _) => Err(Violation::Rule("the last ACK or NACK has a receipt")),
            (State::Ready, "BEGIN") => {
                self.state = State::Transacting(Box::default());
                Ok(None)
            }
            (State::Ready, _) => self.single(frame).map(Some),
        }
    }

    /// As [`write_reply`](super::write_reply), but says what is wrong with a refused selector, which
    /// the broker's stored answer does not.
    pub fn write_reply(&self, out: &mut Vec<u8>, reply: &Reply) {
        if let Reply::Answered(number, Outcome::Refused(refusal @ Refusal::Selector)) = reply
            && let Some((_, text)) = self.selector.as_ref().filter(|(of, _)| of == number)
            && let Err(cause) = Selector::parse(text)
        {
            let frame =
                super::reply::receipt(out, *number).header("tenure-refusal", refusal.code());
            frame.header("message", &cause.to_string()).end();
        } else {
            super::write_reply(out, reply);
        }
    }

    fn settle(&mut self, frame: &Frame<'_>) -> Result<Option<Request>, Violation> {
        let verdict = verdict(frame)?;
        let mut ids = match &mut self.state {
            State::Settling(earlier, ids) if *earlier == verdict => take(ids),
            State::Settling(..) => return Err(Violation::Rule("an operation has one verdict")),
            _ => Vec::new(),
        };
        for id in required(frame, "id")?.split_ascii_whitespace() {
            ids.push(read_id(id)?);
        }
        if ids.len() > HELD {
            return Err(TOO_MANY_IDS);
        }
        let Some(number) = maybe(frame, "receipt")? else {
            self.state = State::Settling(verdict, ids);
            return Ok(None);
        };
        self.state = State::Ready;
        let operation = match frame.header("tenure-refusal").filter(|_| self.is_node) {
            Some(code) => Operation::Refuse(super::reply::refusal(code), ids),
            None => Operation::Settle(verdict, ids),
        };
        Ok(Some(Request::Apply(number, operation)))
    }

    fn single(&mut self, frame: &Frame<'_>) -> Result<Request, Violation> {
        let operation = match frame.command {
            "SEND" => match required(frame, "destination")?.strip_prefix("/tenure/") {
                None => posting(frame, &mut self.destination).map(Operation::Send),
                Some("inspect") => return Ok(Request::Inspect),
                Some("credit") => {
                    let messages = needed(frame, "tenure-messages")?;
                    let credit = Credit { messages, bytes: needed(frame, "tenure-bytes")? };
                    return Ok(Request::Credit(SubscriptionId(needed(frame, "id")?), credit));
                }
                Some(name) => order(name, frame),
            },
            "SUBSCRIBE" => {
                let id = SubscriptionId(needed(frame, "id")?);
                if let Some(text) = frame.header("selector") {
                    self.selector = Some((needed(frame, "receipt")?, text.to_owned()));
                }
                subscription(id, frame)
                    .map(|it| Operation::Subscribe(it.into()))
                    .map_err(Into::into)
            }
            "UNSUBSCRIBE" => Ok(Operation::Unsubscribe(SubscriptionId(needed(frame, "id")?))),
            "DISCONNECT" if is_set(frame, "tenure-died")? => {
                return Ok(Request::Close(Parting::Died));
            }
            "DISCONNECT" => return Ok(Request::Close(Parting::Orderly)),
            _ => return Err(Violation::Rule("a resuming client has no use for this command here")),
        };
        let refuse = |fault: Fault| fault.refusal().map(|it| Operation::Refuse(it, Vec::new()));
        Ok(Request::Apply(needed(frame, "receipt")?, operation.or_else(refuse)?))
    }
}

impl Gathered {
    fn add(&mut self, frame: &Frame<'_>, last: &mut LastDestination) -> Result<(), Violation> {
        let Transaction { sends, settlements } = &mut self.transaction;
        let is_part = frame.header("transaction").is_some() && frame.header("receipt").is_none();
        match frame.command {
            "SEND" if is_part && self.refusal.is_some() => {}
            "SEND" if is_part => match posting(frame, last) {
                Ok(posting) => {
                    self.bytes += posting.message.size();
                    sends.push(posting);
                    if sends.len() > TRANSACTION_SENDS || self.bytes > TRANSACTION_BYTES {
                        self.refusal = Some(Refusal::TooLarge);
                    }
                }
                Err(fault) => self.refusal = Some(fault.refusal()?),
            },
            "ACK" | "NACK" if is_part => {
                let verdict = verdict(frame)?;
                for id in required(frame, "id")?.split_ascii_whitespace() {
                    settlements.push((verdict, read_id(id)?));
                }
            }
            _ => return Err(Violation::Rule("only a transaction's parts come before its COMMIT")),
        }
        if settlements.len() > HELD { Err(TOO_MANY_IDS) } else { Ok(()) }
    }

    fn finish(self) -> Operation {
        let ids = self.transaction.settlements.iter().map(|&(_, id)| id);
        match self.refusal {
            Some(refusal) => Operation::Refuse(refusal, ids.collect()),
            None => Operation::Transaction(Box::new(self.transaction)),
        }
    }
}

/// Adds `frame` to an opening, and says whether that is complete.
fn replay(
    open: &mut Open,
    selector_bytes: &mut usize,
    frame: &Frame<'_>,
) -> Result<bool, Violation> {
    match (frame.command, frame.header("destination"), frame.header("receipt")) {
        ("SUBSCRIBE", _, None) => {
            let subscription = subscription(SubscriptionId(needed(frame, "id")?), frame)?;
            *selector_bytes += subscription.selector.as_ref().map_or(0, String::len);
            open.subscriptions.push(subscription);
        }
        ("SEND", Some("/tenure/create"), None) => open.temporaries.push(queue(frame)?),
        ("SEND", Some("/tenure/open"), None) => {
            open.session = needed(frame, "tenure-session")?;
            open.attempt = needed(frame, "tenure-attempt")?;
            open.heard = needed(frame, "tenure-heard")?;
            open.sent = needed(frame, "tenure-sent")?;
            open.held = lines(frame)?.take(HELD + 1).map(claim).collect::<Result<_, _>>()?;
            return if open.held.len() > HELD { Err(TOO_MANY_IDS) } else { Ok(true) };
        }
        _ => return Err(Violation::Rule("a session starts with a SEND to /tenure/open")),
    }
    let most = open.subscriptions.len().max(open.temporaries.len());
    if most > SUBSCRIPTIONS || *selector_bytes > SELECTOR_BYTES {
        return Err(Violation::Rule("the opening has too many subscriptions or temporary queues"));
    }
    Ok(false)
}

fn claim(line: &str) -> Result<(SubscriptionId, DeliveryId), Violation> {
    let parts = line.split_once(' ').and_then(|(number, id)| Some((number.parse().ok()?, id)));
    let (number, id) = parts.ok_or(Violation::Rule("a held delivery is SUBSCRIPTION ACK"))?;
    Ok((SubscriptionId(number), read_id(id)?))
}

fn posting(frame: &Frame<'_>, last: &mut LastDestination) -> Result<Posting, Fault> {
    Ok(read_posting(frame, last.of(frame)?, None)?)
}

fn verdict(frame: &Frame<'_>) -> Result<Verdict, HeaderError> {
    match (frame.command, frame.header("tenure-verdict")) {
        ("ACK", _) => Ok(Verdict::Ack),
        (_, None) => Ok(Verdict::Nack),
        (_, Some(given)) => VERDICTS
            .into_iter()
            .find_map(|(verdict, name)| (name == given).then_some(verdict))
            .ok_or(HeaderError::Invalid("tenure-verdict", "retry, release or unseen")),
    }
}

fn subscription(id: SubscriptionId, frame: &Frame<'_>) -> Result<Subscription, HeaderError> {
    let mode = match name(frame)? {
        Some(name) => {
            let durable = is_set(frame, "tenure-durable")?;
            Mode::Named { name, durable, shared: is_set(frame, "tenure-shared")? }
        }
        None if is_set(frame, "browser")? => Mode::Browse(maybe(frame, "tenure-after")?),
        None => Mode::Consume,
    };
    let destination = required(frame, "destination")?.parse()?;
    Ok(Subscription { id, destination, selector: frame.header("selector").map(String::from), mode })
}

fn order(order: &str, frame: &Frame<'_>) -> Result<Operation, Fault> {
    let target = || match name(frame)? {
        Some(name) => Ok(Target::Subscription(name)),
        None => queue(frame).map(Target::Queue),
    };
    Ok(match order {
        "create" => Operation::Create(queue(frame)?),
        "redrive" => Operation::Redrive(queue(frame)?),
        "delete" => Operation::Delete(target()?),
        "purge" => Operation::Purge(target()?),
        "discard-damaged" => Operation::DiscardDamaged(target()?),
        _ => return Err(Fault::Refused(Refusal::Unsuitable)),
    })
}

fn queue(frame: &Frame<'_>) -> Result<Destination, HeaderError> {
    Ok(required(frame, "tenure-queue")?.parse()?)
}

fn name(frame: &Frame<'_>) -> Result<Option<String>, HeaderError> {
    match frame.header("tenure-name") {
        Some(name) if name.is_empty() || name.len() > NAME_BYTES => {
            Err(HeaderError::Invalid("tenure-name", "1 to 255 bytes"))
        }
        name => Ok(name.map(String::from)),
    }
}
