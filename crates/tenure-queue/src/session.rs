//! The client's half of the protocol, which makes many links look like one.
//!
//! A program's client has a session, and so has the proxy for each stock client. An entry node has
//! one for every client, so that a change of owner drops no connection. For a client that numbers
//! its own operations, that one [relays](Session::relay) them.
//!
//! Its driver dials, calls [`Session::handle_connected`], and passes requests and replies until the
//! link fails or is [closed](Closure::is_passing). Then it calls [`Session::handle_disconnected`].

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use crate::Destination;
use crate::limits::{WINDOW_BYTES, WINDOW_OPERATIONS};
use crate::protocol::{
    Closure, Credit, Delivery, DeliveryId, Mode, Open, Operation, Outcome, Parting, Reply, Request,
    SessionId, Subscription, SubscriptionId, Target, Verdict,
};

/// A relay counts its own links below those of its client.
const RELAY_ATTEMPT_BITS: u32 = 24;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Link {
    Down,
    Fresh,
    Opening,
    Open,
    Closing,
    Over,
}

/// One subscription, with the credit that its user has given and the broker has not used.
#[derive(Debug, Default)]
struct Reader {
    /// `None` until it is confirmed.
    subscription: Option<Subscription>,
    messages: i64,
    bytes: i64,
    /// How much of that this link has not been told.
    untold: (i64, i64),
}

/// One producer and its consumers, in one group.
#[derive(Debug)]
pub struct Session {
    id: SessionId,
    user: String,
    attempt: u64,
    link: Link,
    heard: u64,
    sent: u64,
    /// The last operation that this link has had.
    told: u64,
    /// The operations after `heard`.
    pending: VecDeque<Operation>,
    pending_bytes: usize,
    readers: BTreeMap<SubscriptionId, Reader>,
    /// The readers that may have credit to tell.
    creditors: BTreeSet<SubscriptionId>,
    temporaries: BTreeSet<Destination>,
    held: BTreeMap<DeliveryId, SubscriptionId>,
    /// How many reports are wanted, and whether this link owes one. They are large, so they are
    /// asked for one at a time.
    reports: (usize, bool),
    parting: Option<Parting>,
    events: VecDeque<Reply>,
}

impl Session {
    /// A new session. Only an entry node knows a `user`; others leave it empty.
    pub fn new(id: SessionId, user: String) -> Self {
        Self::relay(Open { session: id, user, ..Open::default() })
    }

    /// Carries on for a client that has opened with `open`.
    pub fn relay(open: Open) -> Self {
        let reader = |subscription: Subscription| {
            (subscription.id, Reader { subscription: Some(subscription), ..Reader::default() })
        };
        Self {
            id: open.session,
            user: open.user,
            attempt: open.attempt.saturating_mul(1 << RELAY_ATTEMPT_BITS),
            link: Link::Down,
            heard: open.heard,
            sent: open.sent,
            told: open.heard,
            pending: VecDeque::new(),
            pending_bytes: 0,
            readers: open.subscriptions.into_iter().map(reader).collect(),
            creditors: BTreeSet::new(),
            temporaries: open.temporaries.into_iter().collect(),
            held: open.held.into_iter().map(|(subscription, id)| (id, subscription)).collect(),
            reports: (0, false),
            parting: None,
            events: VecDeque::new(),
        }
    }

    /// Its identity.
    pub fn id(&self) -> SessionId {
        self.id
    }

    /// The number that the next operation gets.
    pub fn next_number(&self) -> u64 {
        self.heard.saturating_add(self.pending.len() as u64 + 1)
    }

    /// Whether it may be given another operation.
    pub fn has_room(&self) -> bool {
        self.pending.len() < WINDOW_OPERATIONS && self.pending_bytes < WINDOW_BYTES
    }

    /// Whether every operation is answered.
    pub fn is_settled(&self) -> bool {
        self.pending.is_empty()
    }

    /// Whether a link is open.
    pub fn is_open(&self) -> bool {
        matches!(self.link, Link::Open | Link::Closing)
    }

    /// Whether the broker, as far as the session knows, keeps `id` for it.
    pub fn holds(&self, id: DeliveryId) -> bool {
        self.held.contains_key(&id)
    }

    /// Takes an operation, and returns its number. The caller heeds [`Session::has_room`].
    pub fn submit(&mut self, operation: Operation) -> u64 {
        let number = self.next_number();
        if let Operation::Subscribe(subscription) = &operation {
            self.readers.entry(subscription.id).or_default();
        }
        self.pending_bytes += operation.weight();
        self.pending.push_back(operation);
        number
    }

    /// Lets the broker send more to a subscription that has been submitted, on this link or later.
    pub fn grant(&mut self, id: SubscriptionId, credit: Credit) {
        let Some(reader) = self.readers.get_mut(&id) else { return };
        let (messages, bytes) = (i64::from(credit.messages), i64::from(credit.bytes));
        reader.messages += messages;
        reader.bytes += bytes;
        reader.untold = (reader.untold.0 + messages, reader.untold.1 + bytes);
        self.creditors.insert(id);
    }

    /// Asks for an [`Reply::Report`].
    pub fn inspect(&mut self) {
        self.reports.0 += 1;
    }

    /// Ends the session once its operations are answered.
    pub fn close(&mut self, parting: Parting) {
        self.parting.get_or_insert(parting);
    }

    /// A new link is up.
    pub fn handle_connected(&mut self) {
        self.move_to(Link::Fresh);
    }

    /// The link is gone.
    pub fn handle_disconnected(&mut self) {
        self.move_to(Link::Down);
    }

    /// Takes a reply from the current link.
    pub fn handle_reply(&mut self, reply: Reply) {
        match reply {
            _ if matches!(self.link, Link::Down | Link::Over) => {}
            Reply::Opened { token, revoked } => {
                revoked.iter().for_each(|id| _ = self.held.remove(id));
                self.link = Link::Open;
                self.events.push_back(Reply::Opened { token, revoked });
            }
            Reply::Confirmed(number) => self.confirm(number, None),
            Reply::Answered(number, outcome) => self.confirm(number, Some(outcome)),
            Reply::Delivery(delivery) => self.receive(delivery),
            Reply::Ended(id, cause) => {
                self.readers.remove(&id);
                self.events.push_back(Reply::Ended(id, cause));
            }
            Reply::Report(queues) => {
                self.reports = (self.reports.0.saturating_sub(1), false);
                self.events.push_back(Reply::Report(queues));
            }
            Reply::Closed(closure) if closure.is_passing() => self.link = Link::Down,
            Reply::Closed(closure) => self.end(closure),
        }
    }

    /// The next request for the link.
    pub fn poll_request(&mut self) -> Option<Request> {
        match self.link {
            Link::Fresh => return Some(Request::Open(Box::new(self.open()))),
            Link::Open => {}
            _ => return None,
        }
        if let Some(operation) = self.pending.get((self.told - self.heard) as usize) {
            self.told += 1;
            self.sent = self.sent.max(self.told);
            return Some(Request::Apply(self.told, operation.clone()));
        }
        while let Some(id) = self.creditors.pop_first() {
            let reader = self.readers.get_mut(&id).filter(|reader| reader.subscription.is_some());
            let Some(Reader { untold: (messages, bytes), .. }) = reader else { continue };
            let credit =
                Credit { messages: take_up_to_max(messages), bytes: take_up_to_max(bytes) };
            if credit != Credit::default() {
                return Some(Request::Credit(id, credit));
            }
        }
        if self.reports.0 > 0 && !std::mem::replace(&mut self.reports.1, true) {
            return Some(Request::Inspect);
        }
        // The broker forgets a closed session, and could then answer nothing that was in doubt.
        let parting = self.parting.filter(|_| self.pending.is_empty())?;
        self.link = Link::Closing;
        Some(Request::Close(parting))
    }

    /// The next thing that happened.
    pub fn poll_event(&mut self) -> Option<Reply> {
        self.events.pop_front()
    }

    fn move_to(&mut self, link: Link) {
        if self.link != Link::Over {
            self.link = link;
        }
    }

    fn end(&mut self, closure: Closure) {
        self.link = Link::Over;
        self.events.push_back(Reply::Closed(closure));
    }

    fn open(&mut self) -> Open {
        for operation in &mut self.pending {
            self.pending_bytes -= operation.weight();
            if let Operation::Settle(Verdict::Unseen, ids) = operation {
                ids.drain(..).for_each(|id| _ = self.held.remove(&id));
            }
            self.pending_bytes += operation.weight();
        }
        for (&id, reader) in &mut self.readers {
            reader.untold = (reader.messages, reader.bytes);
            self.creditors.insert(id);
        }
        self.attempt = self.attempt.saturating_add(1);
        (self.link, self.told, self.reports.1) = (Link::Opening, self.heard, false);
        let subscriptions = self.readers.values().filter_map(|it| it.subscription.clone());
        Open {
            session: self.id,
            attempt: self.attempt,
            heard: self.heard,
            sent: self.sent,
            user: self.user.clone(),
            dies_with_owner: false,
            subscriptions: subscriptions.collect(),
            temporaries: self.temporaries.iter().cloned().collect(),
            held: self.held.iter().map(|(&id, &subscription)| (subscription, id)).collect(),
        }
    }

    fn confirm(&mut self, number: u64, outcome: Option<Outcome>) {
        if number > self.told {
            return self.end(Closure::Violation);
        } else if number <= self.heard {
            return;
        }
        while self.heard < number {
            self.heard += 1;
            let operation = self.pending.pop_front().expect("what was told is pending");
            let refused = self.heard == number && matches!(outcome, Some(Outcome::Refused(_)));
            self.finish(operation, refused);
        }
        self.events.push_back(match outcome {
            Some(outcome) => Reply::Answered(number, outcome),
            None => Reply::Confirmed(number),
        });
    }

    fn finish(&mut self, operation: Operation, refused: bool) {
        self.pending_bytes -= operation.weight();
        operation.settled().for_each(|id| _ = self.held.remove(&id));
        match operation {
            Operation::Subscribe(subscription) if refused => {
                // A refused twin of a running subscription must not end that one.
                self.readers.retain(|&id, it| id != subscription.id || it.subscription.is_some());
            }
            Operation::Subscribe(subscription) => {
                let id = subscription.id;
                self.readers.entry(id).or_default().subscription = Some(*subscription);
                self.creditors.insert(id);
            }
            Operation::Unsubscribe(id) => _ = self.readers.remove(&id),
            Operation::Create(queue) if !refused => _ = self.temporaries.insert(queue),
            Operation::Delete(Target::Queue(queue)) if !refused => {
                self.temporaries.remove(&queue);
            }
            _ => {}
        }
    }

    fn receive(&mut self, delivery: Delivery) {
        let mut is_held = true;
        if let Some(reader) = self.readers.get_mut(&delivery.subscription) {
            reader.messages -= 1;
            reader.bytes -= delivery.message.size() as i64;
            if let Some(Subscription { mode: Mode::Browse(after), .. }) = &mut reader.subscription {
                (*after, is_held) = (Some(delivery.id.message), false);
            }
        }
        if is_held {
            self.held.insert(delivery.id, delivery.subscription);
        }
        self.events.push_back(Reply::Delivery(delivery));
    }
}

/// Takes out of `amount` what one request can carry. A debt stays, to be paid from later credit.
fn take_up_to_max(amount: &mut i64) -> u32 {
    let taken = (*amount).clamp(0, u32::MAX.into());
    *amount -= taken;
    taken as u32
}
