//! What one connection does in one group: its operations, subscriptions and deliveries.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::mem;

use crate::protocol::{
    Credit, Delivery, DeliveryId, MessageId, Operation, Parting, Refusal, Subscription,
    SubscriptionId, Verdict,
};
use crate::session::Session;
use crate::stomp::{FrameWriter, Version, headers};
use crate::{DestinationKind, Group};

/// No frame is read while this many operations, or bytes of them, wait for the session's window.
const BACKLOG: (usize, usize) = (1024, 256 << 10);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum AckMode {
    Auto,
    Cumulative,
    Individual,
    /// A browser holds nothing.
    Never,
}

pub(super) struct Reader {
    /// The client's id for it.
    pub name: String,
    /// Its destination, as the client wrote it.
    pub destination: String,
    pub ack: AckMode,
    /// What the session is yet to be granted.
    pub owed: Credit,
    /// The operation that starts it.
    pub number: u64,
    /// For a cumulative one, what is unsettled, in the order of delivery.
    pub unsettled: BTreeMap<u64, DeliveryId>,
}

/// A delivery that the client has to settle.
#[derive(Clone, Copy)]
pub(super) struct Held {
    subscription: SubscriptionId,
    order: u64,
    /// Not so once it was settled in a transaction, which may have been aborted since.
    takes_credit: bool,
}

/// A message in the write buffer.
struct Outgoing {
    subscription: SubscriptionId,
    id: DeliveryId,
    size: u32,
    ack: AckMode,
}

pub(super) struct Lane {
    pub group: Group,
    /// The number of the last operation.
    pub last: u64,
    /// The number of the last one that was answered.
    pub heard: u64,
    pub is_closed: bool,
    /// What makes ids unique among groups.
    suffix: String,
    backlog: VecDeque<Operation>,
    backlog_bytes: usize,
    /// The unanswered sends to temporary queues.
    replies: VecDeque<u64>,
    readers: BTreeMap<SubscriptionId, Reader>,
    subscribed: u32,
    creditors: BTreeSet<SubscriptionId>,
    held: BTreeMap<DeliveryId, Held>,
    delivered: u64,
    untaken: Vec<Outgoing>,
    taken: Vec<Outgoing>,
}

impl Lane {
    pub fn new(group: Group) -> Self {
        Self {
            suffix: if group == Group::default() { String::new() } else { format!("@{group}") },
            group,
            last: 0,
            heard: 0,
            is_closed: false,
            backlog: VecDeque::new(),
            backlog_bytes: 0,
            replies: VecDeque::new(),
            readers: BTreeMap::new(),
            subscribed: 0,
            creditors: BTreeSet::new(),
            held: BTreeMap::new(),
            delivered: 0,
            untaken: Vec::new(),
            taken: Vec::new(),
        }
    }

    pub fn has_room(&self) -> bool {
        self.backlog.len() < BACKLOG.0 && self.backlog_bytes < BACKLOG.1
    }

    pub fn push(&mut self, operation: Operation) {
        self.last += 1;
        if matches!(&operation, Operation::Send(it) if it.destination.kind() == DestinationKind::Temporary)
        {
            self.replies.push_back(self.last);
        }
        self.backlog_bytes += operation.weight();
        self.backlog.push_back(operation);
    }

    /// Adds to the last operation if it can.
    pub fn settle(&mut self, verdict: Verdict, id: DeliveryId) {
        match self.backlog.back_mut() {
            Some(Operation::Settle(last, ids)) if *last == verdict => {
                ids.push(id);
                self.backlog_bytes += size_of::<DeliveryId>();
            }
            _ => self.push(Operation::Settle(verdict, vec![id])),
        }
    }

    /// A reply whose queue is gone fares like one that came just before it went. An ERROR would
    /// let any requester that gives up disconnect the server that answers it.
    pub fn minds(&self, number: u64, refusal: Refusal) -> bool {
        refusal != Refusal::NotFound || self.replies.binary_search(&number).is_err()
    }

    pub fn confirm(&mut self, number: u64) {
        self.heard = number;
        while self.replies.pop_front_if(|reply| *reply <= number).is_some() {}
    }

    pub fn feed(&mut self, session: &mut Session, parting: Option<Parting>) -> bool {
        let waiting = self.backlog.len();
        while let Some(operation) = self.backlog.pop_front_if(|_| session.has_room()) {
            self.backlog_bytes -= operation.weight();
            session.submit(operation);
        }
        self.creditors.retain(|id| match self.readers.get_mut(id) {
            Some(reader) if reader.number >= session.next_number() => true,
            Some(reader) => {
                session.grant(*id, mem::take(&mut reader.owed));
                false
            }
            None => false,
        });
        // Until then, deliveries may come that must be given back, or written and acknowledged.
        let is_quiet = self.heard == self.last
            && self.untaken.iter().chain(&self.taken).all(|it| it.ack != AckMode::Auto);
        if let Some(parting) = parting.filter(|_| is_quiet) {
            session.close(parting);
        }
        self.backlog.len() < waiting
    }

    pub fn next_subscription(&self) -> Option<SubscriptionId> {
        self.subscribed.checked_add(1).map(SubscriptionId)
    }

    pub fn subscribe(&mut self, subscription: Box<Subscription>, mut reader: Reader) {
        let id = subscription.id;
        self.push(Operation::Subscribe(subscription));
        (self.subscribed, reader.number) = (id.0, self.last);
        self.readers.insert(id, reader);
        self.creditors.insert(id);
    }

    pub fn reader(&self, id: SubscriptionId) -> Option<&Reader> {
        self.readers.get(&id)
    }

    /// Ends a subscription, and gives back what the client has not settled.
    pub fn unsubscribe(&mut self, id: SubscriptionId) {
        if self.readers.remove(&id).is_some() {
            self.push(Operation::Unsubscribe(id));
        }
        let held = self.held.extract_if(.., |_, held| held.subscription == id);
        let ids: Vec<_> = held.map(|(id, _)| id).collect();
        if !ids.is_empty() {
            self.push(Operation::Settle(Verdict::Release, ids));
        }
    }

    /// Ends every subscription. What the client holds is left for the session's parting to judge.
    pub fn stop_reading(&mut self) {
        for id in mem::take(&mut self.readers).into_keys() {
            self.push(Operation::Unsubscribe(id));
        }
    }

    pub fn deliver(&mut self, delivery: &Delivery, version: Version, out: &mut Vec<u8>) {
        let (subscription, id) = (delivery.subscription, delivery.id);
        if !self.readers.contains_key(&subscription) {
            return self.settle(Verdict::Unseen, id);
        }
        // A revoked delivery can come again under the same id.
        self.remove(id);
        let reader = &self.readers[&subscription];
        let ack = reader.ack;
        headers::write_delivery_as(start_message(reader, version, out), delivery, &self.suffix);
        self.untaken.push(Outgoing { subscription, id, size: delivery.message.size() as u32, ack });
        if matches!(ack, AckMode::Cumulative | AckMode::Individual) {
            self.delivered += 1;
            self.hold(id, Held { subscription, order: self.delivered, takes_credit: true });
        }
    }

    /// Says so as ActiveMQ does.
    pub fn end_browser(&mut self, id: SubscriptionId, version: Version, out: &mut Vec<u8>) {
        if let Some(reader) = self.readers.remove(&id) {
            let frame = start_message(&reader, version, out);
            frame.header("message-id", "end").header("browser", "end").end();
        }
    }

    /// The oldest unsettled delivery of a message.
    pub fn find(&self, message: MessageId) -> Option<DeliveryId> {
        let all = DeliveryId { message, returns: 0, fleeting: false }..=DeliveryId {
            message,
            returns: u32::MAX,
            fleeting: true,
        };
        self.held.range(all).next().map(|(&id, _)| id)
    }

    /// Takes off the books the oldest of the deliveries that settling `id` covers.
    pub fn take_towards(&mut self, id: DeliveryId) -> Option<(DeliveryId, Held)> {
        let reader = self.readers.get(&self.held.get(&id)?.subscription)?;
        let oldest = reader.unsettled.first_key_value().map_or(id, |(_, &oldest)| oldest);
        Some((oldest, self.remove(oldest)?))
    }

    /// Puts a delivery on the books, or gives it back if its subscription has ended.
    pub fn hold(&mut self, id: DeliveryId, held: Held) {
        self.remove(id);
        let Some(reader) = self.readers.get_mut(&held.subscription) else {
            return self.settle(Verdict::Release, id);
        };
        if reader.ack == AckMode::Cumulative {
            reader.unsettled.insert(held.order, id);
        }
        self.held.insert(id, held);
    }

    pub fn handle_taken(&mut self) {
        let mut written = mem::take(&mut self.taken);
        for Outgoing { subscription, id, size, ack } in written.drain(..) {
            if ack == AckMode::Auto {
                self.settle(Verdict::Ack, id);
            }
            let messages = matches!(ack, AckMode::Auto | AckMode::Never).into();
            self.owe(subscription, Credit { messages, bytes: size });
        }
        self.taken = mem::replace(&mut self.untaken, written);
    }

    pub fn handle_discarded(&mut self) {
        self.taken.clear();
        self.untaken.clear();
    }

    fn remove(&mut self, id: DeliveryId) -> Option<Held> {
        let held = self.held.remove(&id)?;
        if let Some(reader) = self.readers.get_mut(&held.subscription) {
            reader.unsettled.remove(&held.order);
        }
        self.owe(held.subscription, Credit { messages: held.takes_credit.into(), bytes: 0 });
        Some(Held { takes_credit: false, ..held })
    }

    fn owe(&mut self, id: SubscriptionId, credit: Credit) {
        if let Some(Reader { owed, .. }) = self.readers.get_mut(&id) {
            owed.messages += credit.messages;
            owed.bytes += credit.bytes;
            self.creditors.insert(id);
        }
    }
}

fn start_message<'a>(reader: &Reader, version: Version, out: &'a mut Vec<u8>) -> FrameWriter<'a> {
    FrameWriter::new(out, version, "MESSAGE")
        .header("subscription", &reader.name)
        .header("destination", &reader.destination)
}
