//! What a session and the broker of one group say to each other.
//!
//! A link starts with [`Request::Open`], and the session sends nothing else until
//! [`Reply::Opened`]. Then every [`Operation`] has the next number. The broker carries them out in
//! order, each number once, whichever link or owner it comes to, and answers in order once the
//! store has the result. An operation that has to wait, as a send to a full queue does, holds up
//! those after it.

mod ids;
mod outcome;

use std::time::Duration;

use serde::{Deserialize, Serialize};
use tenure_core::Token;

pub use self::ids::{DeliveryId, IdError, MessageId, QueueId, SessionId, SubscriptionId};
pub use self::outcome::{Closure, Outcome, Refusal};
use crate::{Destination, Message};

/// From a session to the broker.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Request {
    /// Starts or resumes a session.
    Open(Box<Open>),
    /// The operation with this number. The first is 1.
    Apply(u64, Operation),
    /// Adds to what a subscription may be sent on this link.
    Credit(SubscriptionId, Credit),
    /// Asks for a [`Reply::Report`]. It waits for no operation.
    Inspect,
    /// Ends the session after its operations. Without this, the broker waits for it to come back.
    Close(Parting),
}

/// From the broker to a session.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Reply {
    /// The session is rebuilt.
    Opened {
        /// The token of the group's owner.
        token: Token,
        /// Those of [`Open::held`] that it holds no more.
        revoked: Vec<DeliveryId>,
    },
    /// Every operation up to this number is answered: as done, unless [`Reply::Answered`] said more.
    Confirmed(u64),
    /// As [`Reply::Confirmed`], and this is the outcome of that last operation.
    Answered(u64, Outcome),
    /// A message. None comes before its subscription's confirmation, or after that of its end.
    Delivery(Delivery),
    /// A subscription is over: a browser has seen everything, or it cannot go on for this cause.
    Ended(SubscriptionId, Option<Refusal>),
    /// The group's queues.
    Report(Vec<QueueStatus>),
    /// The last reply on this link.
    Closed(Closure),
}

/// All that the broker needs to rebuild a session.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Open {
    /// The session, which is also the producer.
    pub session: SessionId,
    /// Rises with each link, so that an old link cannot displace a newer one.
    pub attempt: u64,
    /// The last operation whose answer the session has had.
    pub heard: u64,
    /// The last operation that it has ever put on a link.
    pub sent: u64,
    /// Who it is, as its entry node vouches; empty for one who may do anything.
    pub user: String,
    /// Whether the session would end with the process that now owns the group.
    pub dies_with_owner: bool,
    /// Its confirmed subscriptions.
    pub subscriptions: Vec<Subscription>,
    /// Its confirmed temporary queues.
    pub temporaries: Vec<Destination>,
    /// The deliveries that it has had and not seen settled, with the subscription of each. Any
    /// other goes back to its queue.
    pub held: Vec<(SubscriptionId, DeliveryId)>,
}

/// Something that happens once.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Operation {
    /// Stores a message.
    Send(Posting),
    /// Settles deliveries. One that the session does not hold is passed over.
    Settle(Verdict, Vec<DeliveryId>),
    /// Does all of it, or is refused and counts as a [`Verdict::Nack`] of what it would have settled.
    Transaction(Box<Transaction>),
    /// Starts a subscription, with no credit.
    Subscribe(Box<Subscription>),
    /// Stops a subscription. The session still holds, and must settle, what it was delivered.
    Unsubscribe(SubscriptionId),
    /// Makes a temporary queue, which ends with this session.
    Create(Destination),
    /// Removes a queue that has no consumer, with its messages.
    Delete(Target),
    /// Removes the messages that no consumer holds, and counts them.
    Purge(Target),
    /// Gives up the messages whose stored batches are damaged, and counts them.
    DiscardDamaged(Target),
    /// Moves the messages of this dead-letter queue back to where they came from, and counts them.
    Redrive(Destination),
    /// Stands for an operation that the entry node refuses, and nacks what that would have settled.
    Refuse(Refusal, Vec<DeliveryId>),
}

/// A message on its way in.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Posting {
    /// Where it goes.
    pub destination: Destination,
    /// The message.
    pub message: Message,
    /// How long it is kept from consumers.
    pub delay: Duration,
    /// A later posting to the same destination with the same id is confirmed, but not stored.
    pub duplicate_id: Option<String>,
}

/// Sends and settlements within one group.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Transaction {
    /// What to store.
    pub sends: Vec<Posting>,
    /// What to settle. The session must hold all of them.
    pub settlements: Vec<(Verdict, DeliveryId)>,
}

/// What becomes of a delivery.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Verdict {
    /// It is done with.
    Ack,
    /// It failed: it comes again after a pause, or is dead-lettered.
    Nack,
    /// It failed, and comes again at once and in its place, or is dead-lettered.
    Retry,
    /// It may have been seen, but did not fail: it comes again at once, marked as redelivered.
    Release,
    /// The program never saw it: it comes again as if new. On a new link the session does not claim
    /// such a delivery, and sends the operation again without it.
    Unseen,
}

/// A consumer or a browser.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Subscription {
    /// Its number, which the session never uses again.
    pub id: SubscriptionId,
    /// What it reads.
    pub destination: Destination,
    /// The text of a [`Selector`](crate::selector::Selector).
    pub selector: Option<String>,
    /// How it reads.
    pub mode: Mode,
}

/// How a subscription reads.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Mode {
    /// It competes for a queue's messages, or gets its own copy of a topic's.
    Consume,
    /// It reads a topic through a subscription with a name. Another topic or selector replaces one
    /// that has no consumer.
    Named {
        /// The name, which is unique among the group's durable subscriptions, or among the others.
        name: String,
        /// Whether it collects messages while it has no consumer.
        durable: bool,
        /// Whether it may have several consumers. It cannot be changed.
        shared: bool,
    },
    /// It is shown a queue's messages, after this one, and holds none.
    Browse(Option<MessageId>),
}

/// A place where messages wait.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Target {
    /// A queue.
    Queue(Destination),
    /// The durable subscription of this name.
    Subscription(String),
}

/// A subscription is sent messages while it has some of both. Each costs its [`Message::size`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Credit {
    /// Messages.
    pub messages: u32,
    /// Bytes.
    pub bytes: u32,
}

/// How a session ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Parting {
    /// What it holds is released.
    Orderly,
    /// Its client has died, perhaps of a message that it holds.
    Died,
}

/// A message on its way out.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Delivery {
    /// Who it is for.
    pub subscription: SubscriptionId,
    /// What to settle.
    pub id: DeliveryId,
    /// The token of the owner that delivers it.
    pub token: Token,
    /// When it reached the broker, in milliseconds since 1970.
    pub stored_at: u64,
    /// The message.
    pub message: Message,
}

/// One queue, or one subscription of a topic, as its owner sees it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct QueueStatus {
    /// The queue, or the topic.
    pub destination: Destination,
    /// The subscription's name, if it has one.
    pub subscription: Option<String>,
    /// Which of the topic's messages the subscription gets.
    pub selector: Option<String>,
    /// Whether it is a subscription that may have several consumers.
    pub shared: bool,
    /// Whether it stays when it has no consumer or session.
    pub durable: bool,
    /// Messages that no consumer holds, without the delayed ones.
    pub waiting: u64,
    /// Messages that consumers hold.
    pub held: u64,
    /// Messages that are not yet due.
    pub delayed: u64,
    /// The size of all of those.
    pub bytes: u64,
    /// Its consumers.
    pub consumers: u64,
    /// What it has seen under this owner.
    pub totals: Totals,
    /// The keys of the records that were found damaged.
    pub damaged: Vec<String>,
}

/// Counts of messages.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Totals {
    /// Taken in.
    pub sent: u64,
    /// Acknowledged.
    pub acknowledged: u64,
    /// Dropped when they expired.
    pub expired: u64,
    /// Moved to the dead letters.
    pub dead_lettered: u64,
}

impl Posting {
    /// `message` for `destination`, now.
    pub fn new(destination: Destination, message: Message) -> Self {
        Self { destination, message, delay: Duration::ZERO, duplicate_id: None }
    }
}

impl Delivery {
    /// Which delivery of the message this is, from 1. Above 1, somebody may have seen it before.
    pub fn count(&self) -> u32 {
        self.id.returns.saturating_add(1)
    }
}

impl Operation {
    /// The messages that it sends.
    pub fn postings(&self) -> &[Posting] {
        match self {
            Self::Send(posting) => std::slice::from_ref(posting),
            Self::Transaction(transaction) => &transaction.sends,
            _ => &[],
        }
    }

    /// The deliveries that the session holds no more once it is answered, however that is.
    pub fn settled(&self) -> impl Iterator<Item = DeliveryId> {
        let (plain, judged): (&[_], &[_]) = match self {
            Self::Settle(_, ids) | Self::Refuse(_, ids) => (ids, &[]),
            Self::Transaction(transaction) => (&[], &transaction.settlements),
            _ => (&[], &[]),
        };
        plain.iter().copied().chain(judged.iter().map(|&(_, id)| id))
    }

    /// What it counts for in a session's [window](crate::limits::WINDOW_BYTES).
    pub fn weight(&self) -> usize {
        let sent: usize = self.postings().iter().map(|posting| posting.message.size()).sum();
        sent + self.settled().count() * size_of::<DeliveryId>()
    }
}
