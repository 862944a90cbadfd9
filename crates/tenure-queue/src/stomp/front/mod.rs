//! Serves a stock STOMP client, after its CONNECT, through one [`Session`] for each group it uses.
//!
//! Frames become operations in their order. A receipt is written once its own frame's operation and
//! those of all earlier frames are in the store. The first frame that cannot be carried out gets an
//! ERROR, and no later one is read.
//!
//! Memory is bounded in both directions. The front [wants no frames](Front::wants_frames) while
//! operations or receipts pile up, and the broker gets credit back only for messages that have left
//! the write buffer.

mod fault;
mod lane;
mod receipts;
mod sending;
mod subscribing;

use std::collections::BTreeMap;
use std::sync::Arc;

pub use self::fault::write_error;
use self::fault::{Fault, shown};
use self::lane::Lane;
use self::receipts::Receipts;
use self::sending::Transactions;
use super::headers::LastDestination;
use super::{Frame, Version};
use crate::limits::NAME_BYTES;
use crate::protocol::{Closure, Outcome, Parting, Reply, SubscriptionId, Verdict};
use crate::session::Session;
use crate::{Destination, Group, Rights};

/// The most groups that one connection uses.
const GROUPS: usize = 16;
/// The most bytes in a `receipt` header.
const RECEIPT_BYTES: usize = 1024;

/// What a [`Front`] knows of its client.
pub struct Visitor {
    /// The version that was agreed.
    pub version: Version,
    /// Its `client-id` header.
    pub client_id: Option<String>,
    /// What it may do.
    pub rights: Arc<Rights>,
    /// A secret, from which the names of its temporary queues are made.
    pub seed: u128,
}

/// One stock client's connection.
pub struct Front {
    visitor: Visitor,
    lanes: Vec<Lane>,
    last_destination: LastDestination,
    /// Its subscriptions, by the ids that it gave them.
    subscriptions: BTreeMap<String, (usize, SubscriptionId)>,
    /// Its temporary queues, by the names that it gave them.
    temporaries: BTreeMap<String, Destination>,
    transactions: Transactions,
    receipts: Receipts,
    /// A lane and an operation that makes a temporary queue. Other lanes and frames wait for it, or
    /// a reply could come before its queue exists.
    barrier: Option<(usize, u64)>,
    ending: Option<Ending>,
}

struct Ending {
    parting: Parting,
    last_word: Option<LastWord>,
}

enum LastWord {
    /// Answers DISCONNECT, once the sessions are closed.
    Receipt(String),
    /// Follows the receipts of earlier frames.
    Error { message: String, receipt: Option<String> },
}

impl Front {
    /// The front of a client that has been sent CONNECTED.
    pub fn new(visitor: Visitor) -> Self {
        Self {
            visitor,
            lanes: Vec::new(),
            last_destination: LastDestination::default(),
            subscriptions: BTreeMap::new(),
            temporaries: BTreeMap::new(),
            transactions: Transactions::default(),
            receipts: Receipts::default(),
            barrier: None,
            ending: None,
        }
    }

    /// The group of a lane. Lanes count from 0, and the driver keeps a new session for each.
    pub fn group(&self, lane: usize) -> Option<&Group> {
        self.lanes.get(lane).map(|lane| &lane.group)
    }

    /// Whether it can take another frame now.
    pub fn wants_frames(&self) -> bool {
        let has_room = self.receipts.has_room() && self.lanes.iter().all(Lane::has_room);
        has_room && self.ending.is_none() && self.barrier.is_none()
    }

    /// Whether it will take no more frames.
    pub fn is_ending(&self) -> bool {
        self.ending.is_some()
    }

    /// Whether it will write nothing more.
    pub fn is_silent(&self) -> bool {
        self.ending.as_ref().is_some_and(|it| it.last_word.is_none()) && !self.receipts.is_owing()
    }

    /// Whether it is silent, and its sessions are closed.
    pub fn is_over(&self) -> bool {
        self.is_silent() && self.lanes.iter().all(|lane| lane.is_closed)
    }

    /// Takes the client's next frame.
    pub fn handle_frame(&mut self, frame: &Frame<'_>, out: &mut Vec<u8>) {
        if self.ending.is_some() {
            return;
        }
        let receipt = frame.header("receipt");
        if receipt.is_some_and(|receipt| receipt.len() > RECEIPT_BYTES) {
            self.fail(Fault::TooLong("receipt", RECEIPT_BYTES), None);
        } else if frame.command == "DISCONNECT" {
            self.end(Parting::Orderly, receipt.map(|it| LastWord::Receipt(it.to_owned())));
        } else {
            match self.carry_out(frame) {
                Ok(lane) => self.receipts.expect(lane.map(|it| (it, self.lanes[it].last)), receipt),
                Err(fault) => self.fail(fault, receipt.map(String::from)),
            }
        }
        self.answer(out);
    }

    /// Takes what the session of `lane` has to tell.
    pub fn handle_event(&mut self, lane: usize, event: Reply, out: &mut Vec<u8>) {
        let version = self.visitor.version;
        match event {
            Reply::Delivery(delivery) => return self.lanes[lane].deliver(&delivery, version, out),
            // A revoked delivery stays on the books until the client settles it, to no effect.
            Reply::Opened { .. } | Reply::Report(_) => {}
            Reply::Answered(number, Outcome::Refused(refusal)) => {
                if self.lanes[lane].minds(number, refusal) {
                    self.refuse(lane, number, Fault::Refused(refusal));
                }
                self.lanes[lane].confirm(number);
            }
            Reply::Confirmed(number) | Reply::Answered(number, _) => {
                self.lanes[lane].confirm(number);
            }
            Reply::Ended(id, None) => self.lanes[lane].end_browser(id, version, out),
            Reply::Ended(_, Some(refusal)) => self.fail(Fault::Refused(refusal), None),
            Reply::Closed(Closure::Done) if self.ending.is_some() => {
                self.lanes[lane].is_closed = true;
            }
            Reply::Closed(closure) => self.handle_failure(lane, &closure.to_string(), out),
        }
        self.answer(out);
    }

    /// The session of `lane` is over, for `cause`.
    pub fn handle_failure(&mut self, lane: usize, cause: &str, out: &mut Vec<u8>) {
        let Lane { group, heard, is_closed, .. } = &mut self.lanes[lane];
        *is_closed = true;
        let (number, fault) = (*heard + 1, Fault::Session(group.clone(), cause.to_owned()));
        self.refuse(lane, number, fault);
        self.answer(out);
    }

    /// Ends the connection with an ERROR that says `cause`, unless it is ending already.
    pub fn dismiss(&mut self, parting: Parting, cause: &str, out: &mut Vec<u8>) {
        self.end(parting, Some(LastWord::Error { message: cause.to_owned(), receipt: None }));
        self.answer(out);
    }

    /// The client will send nothing more. What it has sent is still carried out, and answered.
    pub fn handle_hangup(&mut self) {
        self.end(Parting::Died, None);
    }

    /// The driver has written all that it took before, and takes what is in `out` now.
    pub fn handle_taken(&mut self) {
        self.receipts.handle_taken();
        self.lanes.iter_mut().for_each(Lane::handle_taken);
    }

    /// What is in `out`, and what was taken and not yet written, will never reach the client.
    pub fn handle_discarded(&mut self) {
        self.receipts.handle_taken();
        self.lanes.iter_mut().for_each(Lane::handle_discarded);
    }

    /// The connection has been ending for too long. A client that is still owed a word gets an ERROR.
    pub fn abandon(&mut self, out: &mut Vec<u8>) {
        if !self.is_silent() {
            let word = self.ending.as_mut().and_then(|ending| ending.last_word.take());
            let (message, receipt) = match word {
                Some(LastWord::Error { message, receipt }) => (message, receipt),
                _ => (Fault::InDoubt.to_string(), None),
            };
            write_error(out, self.visitor.version, &message, receipt.as_deref());
        }
    }

    /// Gives the session of `lane` what there is for it. Returns whether that made room.
    pub fn feed(&mut self, lane: usize, session: &mut Session) -> bool {
        let is_barred = self.barrier.is_some_and(|(other, _)| other != lane);
        let parting = self.ending.as_ref().map(|ending| ending.parting);
        !is_barred && self.lanes[lane].feed(session, parting)
    }

    /// Returns the lane whose last operation is now this frame's, if it has one.
    fn carry_out(&mut self, frame: &Frame<'_>) -> Result<Option<usize>, Fault> {
        match frame.command {
            "SEND" => self.send(frame),
            _ if !frame.body.trim_ascii().is_empty() => Err(Fault::Body),
            "ACK" => self.settle(frame, Verdict::Ack),
            "NACK" => self.settle(frame, Verdict::Nack),
            "SUBSCRIBE" => self.subscribe(frame).map(Some),
            "UNSUBSCRIBE" => self.unsubscribe(frame),
            "BEGIN" => self.transactions.begin(frame).map(|()| None),
            "COMMIT" => self.commit(frame),
            "ABORT" => self.abort(frame).map(|()| None),
            "CONNECT" | "STOMP" => Err(Fault::Connected),
            other => Err(Fault::Command(shown(other))),
        }
    }

    fn find_lane(&self, group: &str) -> Option<usize> {
        self.lanes.iter().position(|lane| lane.group.as_str() == group)
    }

    fn lane(&mut self, group: &str) -> Result<usize, Fault> {
        match self.find_lane(group) {
            Some(lane) => return Ok(lane),
            None if self.lanes.len() == GROUPS => return Err(Fault::TooMany("groups", GROUPS)),
            None => self.lanes.push(Lane::new(Group::new(group)?)),
        }
        Ok(self.lanes.len() - 1)
    }

    fn fail(&mut self, fault: Fault, receipt: Option<String>) {
        self.end(Parting::Died, Some(LastWord::Error { message: fault.to_string(), receipt }));
    }

    /// An operation has failed. That outranks whatever a later frame has brought about.
    fn refuse(&mut self, lane: usize, number: u64, fault: Fault) {
        let cut = self.receipts.cut(lane, number);
        if let (Some(ending), Some(receipt)) = (&mut self.ending, cut.clone()) {
            ending.last_word = Some(LastWord::Error { message: fault.to_string(), receipt });
        } else {
            self.fail(fault, cut.flatten());
        }
    }

    fn end(&mut self, parting: Parting, last_word: Option<LastWord>) {
        if self.ending.is_none() {
            self.ending = Some(Ending { parting, last_word });
            self.lanes.iter_mut().for_each(Lane::stop_reading);
        }
    }

    fn answer(&mut self, out: &mut Vec<u8>) {
        let version = self.visitor.version;
        self.barrier.take_if(|&mut (lane, number)| {
            self.lanes[lane].heard >= number || self.lanes[lane].is_closed
        });
        self.receipts.write(|lane| self.lanes[lane].heard, version, out);
        let Some(Ending { last_word, .. }) = &mut self.ending else { return };
        match last_word {
            _ if self.receipts.is_owing() => return,
            Some(LastWord::Error { message, receipt }) => {
                write_error(out, version, message, receipt.as_deref());
            }
            Some(LastWord::Receipt(id)) if self.lanes.iter().all(|lane| lane.is_closed) => {
                receipts::write_receipt(out, version, id);
            }
            _ => return,
        }
        *last_word = None;
        self.receipts = Receipts::default();
    }
}

/// The header `name`, which is an id that the front has to keep.
fn short<'a>(frame: &Frame<'a>, name: &'static str) -> Result<Option<&'a str>, Fault> {
    match frame.header(name) {
        Some(text) if text.len() > NAME_BYTES => Err(Fault::TooLong(name, NAME_BYTES)),
        text => Ok(text),
    }
}
