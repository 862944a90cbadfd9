//! The broker of one group, for one grant of the group's lease.
//!
//! **Authority.** The store's fence. Every commit carries the grant's token, and expects the journal
//! record before its own. So an owner that is deposed, or whose store has gone back, writes nothing.
//!
//! **Commits.** Operations change the state at once and join the open batch. One batch is in flight
//! at a time, and is repeated until its outcome is known. Whatever a client could see of a batch,
//! an answer or a delivery, waits for that.
//!
//! **Takeover.** Who holds which message is not stored. Stored are the sessions that may hold some
//! of a queue, and a mark that no delivery has passed. A queue with live messages below its mark
//! delivers nothing until those sessions have claimed theirs, or the replay window ends.
//!
//! **Not promised.** That a message is delivered only once: a consumer that is late with its claim
//! is told that it was revoked, and its transaction is refused.

mod admin;
mod arrivals;
mod batch;
mod calls;
mod dispatch;
mod load;
mod operations;
mod owner;
mod pages;
mod queue;
mod replay;
mod sending;
mod sessions;
mod settings;
mod settling;
mod subscriptions;
mod upkeep;
mod writer;

use std::collections::{BTreeMap, VecDeque};

use tenure_core::basis::StoreError;
use tenure_core::records::Answer;
use tenure_core::{Moment, Name, Token};

pub use self::calls::{Call, Ticket};
use self::load::Loader;
use self::owner::Owner;
pub use self::settings::BrokerSettings;
use crate::Group;
use crate::protocol::{Closure, QueueStatus, Reply, Request};

/// A reading of both clocks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Now {
    /// The monotonic one.
    pub moment: Moment,
    /// Milliseconds since 1970, for delays and expiry.
    pub wall: u64,
}

/// The driver's number for a link, which it never uses again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct LinkId(pub u64);

/// The grant under which a broker runs.
#[derive(Clone, Debug)]
pub struct Charter {
    /// The group.
    pub group: Group,
    /// Its lease.
    pub lease: Name,
    /// The grant's token.
    pub token: Token,
    /// The group's limits and timings.
    pub settings: BrokerSettings,
    /// Whether the last owner's process may well be alive, as after an outage of the store. Its
    /// own stock clients are then waited for too.
    pub patient: bool,
    /// After how many journal records a checkpoint is due, at the earliest.
    pub checkpoint_after: usize,
}

impl Charter {
    /// An impatient one, with the usual checkpoints.
    pub fn new(group: Group, lease: Name, token: Token, settings: BrokerSettings) -> Self {
        Self { group, lease, token, settings, patient: false, checkpoint_after: 512 }
    }
}

/// Why a broker is over. Either way its driver releases the lease.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    /// It has stored all that it had.
    Resigned,
    /// The store has lost some of its commits, so the group must be read again under a new token.
    Diverged,
}

/// What a broker has to hand to its driver.
#[derive(Debug, Default)]
struct Output {
    replies: VecDeque<(LinkId, Reply)>,
    troubles: VecDeque<String>,
    ending: Option<Ending>,
}

enum Phase {
    /// Clients that arrive meanwhile are held.
    Loading(Box<Loader>, BTreeMap<LinkId, Request>),
    Serving(Box<Owner>),
}

/// One owner of one group. After any input, call [`Broker::advance`] and then the `poll_*`s.
pub struct Broker(Phase);

impl Broker {
    /// A broker that starts by reading its group.
    pub fn new(charter: Charter) -> Self {
        Self(Phase::Loading(Box::new(Loader::new(charter)), BTreeMap::new()))
    }

    /// Takes a request. A link is new with its first, and over after [`Reply::Closed`].
    pub fn handle_request(&mut self, link: LinkId, request: Request) {
        match &mut self.0 {
            Phase::Loading(_, held) => _ = held.entry(link).or_insert(request),
            Phase::Serving(owner) => owner.handle_request(link, request),
        }
    }

    /// A link has failed.
    pub fn handle_gone(&mut self, link: LinkId) {
        match &mut self.0 {
            Phase::Loading(_, held) => _ = held.remove(&link),
            Phase::Serving(owner) => owner.detach(link),
        }
    }

    /// Takes the one result that a [`Call`] is owed.
    pub fn handle_answer(&mut self, now: Now, ticket: Ticket, result: Result<Answer, StoreError>) {
        match &mut self.0 {
            Phase::Serving(owner) => owner.handle_answer(now, ticket, result),
            Phase::Loading(loader, held) => {
                if let Some(loaded) = loader.handle_answer(now.moment, result) {
                    let mut owner = Box::new(Owner::new(now, loaded));
                    let held = std::mem::take(held).into_iter();
                    held.for_each(|(link, request)| owner.handle_request(link, request));
                    self.0 = Phase::Serving(owner);
                }
            }
        }
    }

    /// The store hints that the outbox has something.
    pub fn handle_nudge(&mut self) {
        if let Phase::Serving(owner) = &mut self.0 {
            owner.arrivals.look_in_outbox();
        }
    }

    /// Starts a planned move: it takes no more operations, stores what it has in memory only, and
    /// then ends.
    pub fn resign(&mut self) {
        match &mut self.0 {
            Phase::Loading(loader, _) => loader.output.ending = Some(Ending::Resigned),
            Phase::Serving(owner) => owner.resign(),
        }
    }

    /// Does all that can be done now.
    pub fn advance(&mut self, now: Now) {
        match &mut self.0 {
            Phase::Serving(owner) => owner.advance(now),
            Phase::Loading(loader, held) if loader.is_damaged() => {
                let refuse = |link| (link, Reply::Closed(Closure::Damaged));
                loader.output.replies.extend(std::mem::take(held).into_keys().map(refuse));
            }
            Phase::Loading(..) => {}
        }
    }

    /// The next request for the store.
    pub fn poll_call(&mut self, now: Now) -> Option<Call> {
        match &mut self.0 {
            Phase::Loading(loader, _) => loader.poll_call(now.moment),
            Phase::Serving(owner) => owner.poll_call(now),
        }
    }

    /// The next reply. One for a link that is over is to be dropped.
    pub fn poll_reply(&mut self) -> Option<(LinkId, Reply)> {
        self.output().replies.pop_front()
    }

    /// The next thing that an operator should hear of.
    pub fn poll_trouble(&mut self) -> Option<String> {
        self.output().troubles.pop_front()
    }

    /// Whether it is over. Its driver then passes on the last replies, and drops every link.
    pub fn poll_ending(&mut self) -> Option<Ending> {
        self.output().ending
    }

    /// When to call [`Broker::advance`] again, once every `poll_*` has run dry.
    pub fn next_deadline(&self) -> Option<Moment> {
        match &self.0 {
            Phase::Loading(loader, _) => loader.next_deadline(),
            Phase::Serving(owner) => owner.next_deadline(),
        }
    }

    /// Its queues, once it has read the group.
    pub fn statuses(&self) -> Option<Vec<QueueStatus>> {
        match &self.0 {
            Phase::Loading(..) => None,
            Phase::Serving(owner) => Some(owner.statuses()),
        }
    }

    fn output(&mut self) -> &mut Output {
        match &mut self.0 {
            Phase::Loading(loader, _) => &mut loader.output,
            Phase::Serving(owner) => &mut owner.output,
        }
    }
}
