//! Sessions: their links, their requests in order, and their absence.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::Duration;

use super::LinkId;
use super::admin::Redriving;
use super::batch::Effect;
use super::dispatch::Caution;
use super::owner::{Owner, Standing};
use super::queue::ReaderId;
use super::replay::Reopening;
use super::settling::Hold;
use crate::limits::{HELD, SUBSCRIPTIONS, TRANSACTION_BYTES, WINDOW_BYTES, WINDOW_OPERATIONS};
use crate::protocol::{
    Closure, DeliveryId, Open, Parting, QueueId, Reply, Request, SessionId, SubscriptionId,
};
use crate::stored::{Entry, Place};

/// How long, and for how many sessions that vanished, a retry is still told from a new operation.
const REMEMBERED_FOR: Duration = Duration::from_secs(3600);
const REMEMBERED: usize = 50_000;
/// A full window, and the largest operation that its last bit of room lets in.
const INBOX_BYTES: usize = WINDOW_BYTES + 2 * TRANSACTION_BYTES;

/// What only the present owner knows of a session.
#[derive(Default)]
pub struct Client {
    pub link: Option<LinkId>,
    /// With the weight of each.
    pub inbox: VecDeque<(Request, usize)>,
    pub inbox_bytes: usize,
    /// Whether it is in [`Owner::runnable`] or [`Owner::stalled`].
    pub is_listed: bool,
    /// The last number that has come over this link.
    pub received: u64,
    pub has_acted: bool,
    pub reopening: Option<Reopening>,
    pub redriving: Option<Redriving>,
    /// The queues that it could hold messages of at the takeover, until it has been too long away.
    pub inherited: BTreeSet<QueueId>,
    /// What it holds of the messages that went down with an earlier owner. It may settle them.
    pub ghosts: BTreeSet<DeliveryId>,
    pub caution: Caution,
    pub readers: BTreeMap<SubscriptionId, ReaderId>,
    pub holds: BTreeMap<Place, Hold>,
    pub temporaries: BTreeSet<QueueId>,
    /// Since when it has had no link, by the time for which the store was reachable.
    pub absent_since: Option<Duration>,
}

/// The sessions that have no link, longest first.
#[derive(Default)]
pub struct Absences {
    /// Those that still have what they held.
    lingering: BTreeSet<(Duration, SessionId)>,
    /// Those of which only the numbers are left.
    remembered: BTreeSet<(Duration, SessionId)>,
}

/// A request that cannot be finished yet, and is tried again after the next answer of the store.
pub struct Stall;

impl Owner {
    pub fn handle_request(&mut self, link: LinkId, request: Request) {
        let accepted = match (self.links.get(&link).copied(), request) {
            (None, Request::Open(open)) => self.attach(link, open),
            // It was closed, and this was already on its way.
            (None, _) => Ok(()),
            (Some(_), Request::Open(_)) => Err(Closure::Violation),
            (Some(session), Request::Credit(id, credit)) => {
                self.grant(session, id, credit);
                Ok(())
            }
            (Some(_), Request::Inspect) => {
                self.output.replies.push_back((link, Reply::Report(self.statuses())));
                Ok(())
            }
            (Some(session), request) => self.enqueue(session, request),
        };
        if let Err(closure) = accepted {
            self.close_link(link, closure);
        }
    }

    fn attach(&mut self, link: LinkId, open: Box<Open>) -> Result<(), Closure> {
        let Open { session, attempt, heard, sent, dies_with_owner, .. } = *open;
        let known = self.state.sessions.get(&session);
        let declared = open.subscriptions.len().max(open.temporaries.len());
        let fits = declared <= SUBSCRIPTIONS
            && open.held.len() <= 2 * HELD
            && sent < u64::MAX / 2
            && sent.checked_sub(heard).is_some_and(|it| it <= WINDOW_OPERATIONS as u64);
        if self.standing != Standing::Serving || self.batch.is_overfull() {
            return Err(Closure::Moved);
        } else if known.is_some_and(|it| it.user != open.user) {
            return Err(Closure::Foreign);
        } else if known.is_some_and(|it| it.attempt >= attempt) {
            return Err(Closure::Superseded);
        } else if !fits {
            return Err(Closure::Violation);
        }
        let is_forgotten = known.is_none() && sent > heard;
        if let Some(old) = self.clients.get(&session).and_then(|client| client.link) {
            self.close_link(old, Closure::Superseded);
        }
        let user = open.user.clone();
        self.record(Entry::Opened { session, user, attempt, heard, dies_with_owner });
        if is_forgotten {
            self.record(Entry::Unknown(session, sent));
        }
        self.links.insert(link, session);
        let client = self.clients.entry(session).or_default();
        if let Some(since) = client.absent_since.take() {
            self.absences.lingering.remove(&(since, session));
            self.absences.remembered.remove(&(since, session));
        }
        client.inbox.clear();
        (client.link, client.received) = (Some(link), heard);
        self.enqueue(session, Request::Open(open))
    }

    fn enqueue(&mut self, session: SessionId, request: Request) -> Result<(), Closure> {
        let client = self.clients.get_mut(&session).ok_or(Closure::Violation)?;
        let mut weight = 0;
        if let Request::Apply(number, operation) = &request {
            client.received += 1;
            weight = operation.weight();
            if *number != client.received {
                return Err(Closure::Violation);
            }
        }
        client.inbox_bytes += weight;
        client.inbox.push_back((request, weight));
        if !std::mem::replace(&mut client.is_listed, true) {
            self.runnable.push_back(session);
        }
        let fits = client.inbox.len() <= WINDOW_OPERATIONS + 2 && client.inbox_bytes <= INBOX_BYTES;
        fits.then_some(()).ok_or(Closure::Violation)
    }

    fn close_link(&mut self, link: LinkId, closure: Closure) {
        self.output.replies.push_back((link, Reply::Closed(closure)));
        self.detach(link);
    }

    pub fn detach(&mut self, link: LinkId) {
        let Some(session) = self.links.remove(&link) else { return };
        let Some(client) = self.clients.get_mut(&session) else { return };
        // A session that has said farewell need not wait for the answer.
        let parting = client.inbox.pop_back().filter(|it| matches!(it.0, Request::Close(_)));
        client.inbox = parting.filter(|_| client.inbox.is_empty()).into_iter().collect();
        (client.link, client.inbox_bytes, client.reopening, client.redriving) =
            (None, 0, None, None);
        for id in client.readers.values() {
            if let Some(reader) = self.readers.get_mut(id) {
                (reader.link, reader.messages, reader.bytes) = (None, 0, 0);
            }
        }
        self.start_absence(session);
    }

    pub fn start_absence(&mut self, session: SessionId) {
        self.clients.entry(session).or_default().absent_since = Some(self.reachable.0);
        self.absences.lingering.insert((self.reachable.0, session));
    }

    pub fn end_absences(&mut self) {
        let (reachable, window) = (self.reachable.0, self.charter.settings.replay_window);
        while !self.batch.is_full() {
            let Absences { lingering, remembered } = &mut self.absences;
            let is_crowded = remembered.len() > REMEMBERED;
            if let Some(&(since, session)) =
                lingering.first().filter(|it| it.0 + window <= reachable)
            {
                lingering.pop_first();
                remembered.insert((since, session));
                self.depart(session, Parting::Died);
            } else if let Some(&(_, session)) =
                remembered.first().filter(|it| is_crowded || it.0 + REMEMBERED_FOR <= reachable)
            {
                self.forget(session);
            } else {
                return;
            }
        }
    }

    /// Takes everything from a session but its numbers.
    fn depart(&mut self, session: SessionId, parting: Parting) {
        self.return_holds(session, parting);
        let Some(client) = self.clients.get_mut(&session) else { return };
        let temporaries = std::mem::take(&mut client.temporaries);
        (client.reopening, client.inherited, client.ghosts) = Default::default();
        let subscriptions: Vec<_> = client.readers.keys().copied().collect();
        subscriptions.into_iter().for_each(|id| self.remove_reader(session, id));
        self.stop_awaiting(session, false);
        self.leave_unused(session);
        temporaries.into_iter().for_each(|queue| self.delete_queue(queue));
    }

    fn forget(&mut self, session: SessionId) {
        let Some(client) = self.clients.remove(&session) else { return };
        if let Some(since) = client.absent_since {
            self.absences.lingering.remove(&(since, session));
            self.absences.remembered.remove(&(since, session));
        }
        if let Some(link) = client.link {
            self.links.remove(&link);
            self.batch.effects.push(Effect::Reply(link, Reply::Closed(Closure::Done)));
        }
        self.record(Entry::Forgot(session));
    }

    pub fn retry_stalled(&mut self) {
        self.runnable.append(&mut self.stalled);
    }

    pub fn run_sessions(&mut self) {
        // Those that got somewhere go to the back, so that none always gets the room.
        let mut served = Vec::new();
        while let Some(session) = self.runnable.pop_front() {
            let before = self.batch.bytes;
            match self.run_session(session) {
                Ok(()) => {}
                Err(Stall) if self.batch.bytes > before => served.push(session),
                Err(Stall) => self.stalled.push_back(session),
            }
        }
        self.stalled.extend(served);
    }

    fn run_session(&mut self, session: SessionId) -> Result<(), Stall> {
        while let Some(client) = self.clients.get_mut(&session) {
            if self.batch.is_full() && !client.inbox.is_empty() {
                return Err(Stall);
            }
            let Some((mut request, weight)) = client.inbox.pop_front() else {
                client.is_listed = false;
                break;
            };
            client.inbox_bytes -= weight;
            let outcome = match (&mut request, client.link) {
                (Request::Open(open), Some(link)) => self.rebuild(link, open),
                (Request::Apply(number, operation), Some(link)) => {
                    self.apply(link, session, *number, operation)
                }
                (Request::Close(parting), _) => {
                    self.depart(session, *parting);
                    self.forget(session);
                    Ok(())
                }
                _ => Ok(()),
            };
            if let (Err(Stall), Some(client)) = (outcome, self.clients.get_mut(&session)) {
                client.inbox_bytes += weight;
                client.inbox.push_front((request, weight));
                return Err(Stall);
            }
        }
        Ok(())
    }
}
