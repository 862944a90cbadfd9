//! What must hold for any input, as functions that panic. The fuzzer calls them too.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use crate::protocol::{
    Closure, Delivery, DeliveryId, Operation, Outcome, Parting, Refusal, Reply, Request, SessionId,
    SubscriptionId,
};
use crate::session::Session;
use crate::stomp::front::{Front, Visitor};
use crate::stomp::{Decoder, FrameError, Version, first_length};
use crate::{Message, Rights};

/// A command, its headers and its body.
pub type Owned = (String, Vec<(String, String)>, Vec<u8>);

/// The frames in `input` when it arrives in pieces of `step` bytes, and the error that ends them.
pub fn decode(version: Version, input: &[u8], step: usize) -> (Vec<Owned>, Option<FrameError>) {
    let (mut decoder, mut frames) = (Decoder::default(), Vec::new());
    decoder.set_version(version);
    for piece in input.chunks(step) {
        decoder.push(piece);
        loop {
            match decoder.next_frame() {
                Ok(Some(frame)) => frames.push((
                    frame.command.to_owned(),
                    frame.headers().map(|(name, value)| (name.into(), value.into())).collect(),
                    frame.body.to_owned(),
                )),
                Ok(None) => break,
                Err(error) => return (frames, Some(error)),
            }
        }
    }
    (frames, None)
}

/// How input is cut up changes nothing.
pub fn check_decoder(version: Version, input: &[u8], step: usize) {
    assert_eq!(decode(version, input, step), decode(version, input, usize::MAX));
}

/// Stands in for a group's broker: one queue for every destination, and none at `/queue/refused`.
struct Line {
    session: Session,
    messages: VecDeque<Message>,
    credit: BTreeMap<SubscriptionId, u32>,
    delivered: u64,
}

impl Line {
    fn new() -> Self {
        let mut session = Session::new(SessionId(1), String::new());
        session.handle_connected();
        Self { session, messages: VecDeque::new(), credit: BTreeMap::new(), delivered: 0 }
    }

    fn answer(&mut self) {
        let token = "1".parse().unwrap();
        while let Some(request) = self.session.poll_request() {
            let reply = match request {
                Request::Open(_) => Reply::Opened { token, revoked: Vec::new() },
                Request::Apply(number, operation) => self.apply(number, &operation),
                Request::Credit(id, credit) => {
                    self.credit.entry(id).and_modify(|left| *left += credit.messages);
                    continue;
                }
                Request::Inspect => Reply::Report(Vec::new()),
                Request::Close(_) => Reply::Closed(Closure::Done),
            };
            self.session.handle_reply(reply);
        }
        while let Some((&subscription, left)) = self.credit.iter_mut().find(|(_, it)| **it > 0)
            && let Some(message) = self.messages.pop_front()
        {
            let id: DeliveryId = format!("1-1-4-{}-0", self.delivered).parse().unwrap();
            (*left, self.delivered) = (*left - 1, self.delivered + 1);
            let delivery = Delivery { subscription, id, token, stored_at: 1, message };
            self.session.handle_reply(Reply::Delivery(delivery));
        }
    }

    fn apply(&mut self, number: u64, operation: &Operation) -> Reply {
        match operation {
            Operation::Subscribe(subscription) => _ = self.credit.insert(subscription.id, 0),
            Operation::Unsubscribe(id) => _ = self.credit.remove(id),
            _ if operation.postings().iter().any(|it| it.destination.name() == "refused") => {
                return Reply::Answered(number, Outcome::Refused(Refusal::TooMany));
            }
            _ => self.messages.extend(operation.postings().iter().map(|it| it.message.clone())),
        }
        Reply::Confirmed(number)
    }
}

/// A front, its sessions and their brokers.
pub struct Rig {
    pub front: Front,
    pub out: Vec<u8>,
    decoder: Decoder,
    lines: Vec<Line>,
}

impl Rig {
    pub fn new(version: Version) -> Self {
        let visitor =
            Visitor { version, client_id: None, rights: Arc::new(Rights::all()), seed: 1 };
        let mut decoder = Decoder::default();
        decoder.set_version(version);
        Self { front: Front::new(visitor), out: Vec::new(), decoder, lines: Vec::new() }
    }

    /// Gives the front as much of its input as it wants.
    pub fn read(&mut self, input: &[u8]) {
        self.decoder.push(input);
        while self.front.wants_frames() {
            match self.decoder.next_frame() {
                Ok(Some(frame)) => self.front.handle_frame(&frame, &mut self.out),
                Ok(None) => break,
                Err(error) => self.front.dismiss(Parting::Died, &error.to_string(), &mut self.out),
            }
        }
    }

    /// Lets the broker of one lane answer. Returns whether the front heard anything.
    pub fn answer(&mut self, lane: usize) -> bool {
        while self.front.group(self.lines.len()).is_some() {
            self.lines.push(Line::new());
        }
        let Some(line) = self.lines.get_mut(lane) else { return false };
        self.front.feed(lane, &mut line.session);
        line.answer();
        let events = std::iter::from_fn(|| line.session.poll_event());
        events.map(|event| self.front.handle_event(lane, event, &mut self.out)).count() > 0
    }

    /// Goes on until nothing more happens.
    pub fn settle(&mut self) {
        loop {
            self.read(&[]);
            self.front.handle_taken();
            self.front.handle_taken();
            let lanes = (0..).take_while(|&lane| self.front.group(lane).is_some()).count();
            if (0..lanes).filter(|&lane| self.answer(lane)).count() == 0 {
                return;
            }
        }
    }
}

/// The front writes only whole frames, gives receipts in order and leaves none out unless it sends
/// an ERROR, says nothing after that, and closes its sessions when the client goes.
pub fn check_front(version: Version, input: &[u8], step: usize) {
    let mut rig = Rig::new(version);
    for (index, piece) in input.chunks(step).enumerate() {
        rig.read(piece);
        rig.answer(index % 3);
    }
    rig.settle();
    rig.front.handle_hangup();
    rig.settle();
    assert!(rig.front.is_over());

    let (written, error) = decode(version, &rig.out, usize::MAX);
    assert_eq!(error, None);
    let mut rest = &rig.out[..];
    written.iter().for_each(|_| rest = &rest[first_length(rest)..]);
    assert!(rest.is_empty());

    let count = |frames: &[Owned], name: &str| {
        frames.iter().filter(|(_, headers, _)| headers.iter().any(|it| it.0 == name)).count()
    };
    let (mut read, _) = decode(version, input, usize::MAX);
    read.truncate(read.iter().position(|it| it.0 == "DISCONNECT").map_or(usize::MAX, |at| at + 1));
    let asked = read.iter().filter_map(|it| it.1.iter().find(|it| it.0 == "receipt"));
    let receipts: Vec<_> = written.iter().filter(|it| it.0 == "RECEIPT").collect();
    // 1.0 cannot write a carriage return, and 1.1 reads one as a line's end in some frames.
    let pairs = asked.zip(&receipts).filter(|((_, id), _)| !id.contains('\r'));
    pairs.for_each(|((_, id), receipt)| assert_eq!(*id, receipt.1[0].1));
    match written.iter().position(|it| it.0 == "ERROR") {
        Some(at) => assert_eq!(at + 1, written.len()),
        None => assert_eq!(receipts.len(), count(&read, "receipt")),
    }
}
