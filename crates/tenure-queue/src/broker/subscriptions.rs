//! Making and removing queues and their readers.

use std::collections::{BTreeMap, BTreeSet};

use tenure_core::records::Write;

use super::batch::Effect;
use super::operations::Halt;
use super::owner::Owner;
use super::queue::{Browsing, Queue, Reader, ReaderId};
use crate::limits::{NAME_BYTES, SUBSCRIPTIONS};
use crate::protocol::{Mode, QueueId, Refusal, Reply, SessionId, Subscription, SubscriptionId};
use crate::selector::Selector;
use crate::stored::{Entry, LaneId, QueueName, QueueSpec};
use crate::{Destination, DestinationKind, Priority};

fn plain(destination: &Destination) -> QueueSpec {
    QueueSpec {
        name: QueueName::Queue(destination.clone()),
        destination: destination.clone(),
        selector: None,
        exclusive: false,
        maker: None,
        user: String::new(),
    }
}

impl Owner {
    /// Returns whether there is anything to read, as there is not for the browser of no queue.
    pub fn subscribe(
        &mut self,
        session: SessionId,
        wanted: &Subscription,
        is_new: bool,
    ) -> Result<bool, Halt> {
        let Subscription { id, destination, selector, mode } = wanted;
        let Some(client) = self.clients.get(&session) else { return Ok(false) };
        let browsing = match mode {
            Mode::Browse(after) => Some(Browsing {
                priority: after.map_or(Priority::HIGHEST, |it| it.priority).get(),
                next: after.map_or(0, |it| it.offset.saturating_add(1)),
                until: None,
            }),
            _ => None,
        };
        if let Some(reader) = client.readers.get(id).and_then(|id| self.readers.get_mut(id)) {
            // What a browser was shown last may have been lost on the way.
            reader.browsing = reader.browsing.and(browsing);
            return Ok(true);
        } else if client.readers.len() >= SUBSCRIPTIONS {
            return Err(Refusal::TooMany.into());
        }
        self.require_own_group(destination)?;
        let parsed = selector.as_deref().map(Selector::parse).transpose();
        let mut parsed = parsed.map_err(|_| Refusal::Selector)?;
        let known = self.names.get(&QueueName::Queue(destination.clone())).copied();
        let queue = match (destination.kind(), mode, known) {
            (DestinationKind::Topic, ..) => {
                parsed = None;
                self.subscription_queue(session, wanted, is_new)?
            }
            (_, Mode::Named { .. }, _) => return Err(Refusal::Unsuitable.into()),
            (_, _, Some(queue)) => self.require_user(session, queue)?,
            (DestinationKind::Queue, Mode::Browse(_), None) => return Ok(false),
            (_, _, None) => self.make_queue(destination, |_| false)?,
        };
        self.add_reader(Reader {
            session,
            id: *id,
            queue,
            link: None,
            selector: parsed,
            messages: 0,
            bytes: 0,
            appetite: 0,
            is_listed: false,
            cursors: BTreeMap::new(),
            browsing,
        });
        Ok(true)
    }

    /// The queue through which a topic is read.
    fn subscription_queue(
        &mut self,
        by: SessionId,
        wanted: &Subscription,
        is_new: bool,
    ) -> Result<QueueId, Halt> {
        let (name, exclusive) = match wanted.mode.clone() {
            Mode::Browse(_) => return Err(Refusal::Unsuitable.into()),
            Mode::Consume => (QueueName::Own(by, wanted.id), true),
            // A client's id and its own name for the subscription each have the usual limit.
            Mode::Named { name, .. } if name.len() > 4 * NAME_BYTES => {
                return Err(Refusal::TooLarge.into());
            }
            Mode::Named { name, durable: true, shared } => (QueueName::Durable(name), !shared),
            Mode::Named { name, durable: false, shared } => (QueueName::Shared(name), !shared),
        };
        let (selector, user) = (wanted.selector.clone(), self.user(by));
        let spec = QueueSpec { name, selector, exclusive, user, ..plain(&wanted.destination) };
        let known =
            self.names.get(&spec.name).and_then(|id| Some((*id, &self.state.queues.get(id)?.spec)));
        let is_same =
            known.is_some_and(|it| QueueSpec { user: spec.user.clone(), ..it.1.clone() } == spec);
        let id = match known {
            _ if !is_new && !is_same => return Err(Refusal::Lapsed.into()),
            None => return self.create(spec, |_| false),
            Some((_, other)) if other.exclusive != exclusive => {
                return Err(Refusal::Unsuitable.into());
            }
            Some((id, _)) => self.require_user(by, id)?,
        };
        if exclusive || !is_same {
            self.require_unread(id, Some(by).filter(|_| is_same))?;
        }
        if is_same {
            return Ok(id);
        }
        self.delete_queue(id);
        self.create(spec, |_| false)
    }

    /// Refuses a queue that has a consumer, and waits for one that may have died.
    pub fn require_unread(&self, id: QueueId, but: Option<SessionId>) -> Result<(), Halt> {
        let Some(queue) = self.queues.get(&id) else { return Ok(()) };
        let readers = queue.readers.iter().filter_map(|id| self.readers.get(id));
        let mut sessions = readers.filter(|it| it.browsing.is_none()).map(|it| it.session);
        let has_own_reader = sessions.any(|session| Some(session) == but);
        let mut others = queue.joined.iter().filter(|&&session| Some(session) != but).peekable();
        let is_joined = others.peek().is_some();
        let is_present = |session| self.clients.get(session).is_some_and(|it| it.link.is_some());
        if has_own_reader || others.any(is_present) {
            Err(Refusal::InUse.into())
        } else if is_joined {
            Err(Halt::Stalled)
        } else {
            Ok(())
        }
    }

    fn user(&self, session: SessionId) -> String {
        self.state.sessions.get(&session).map(|it| it.user.clone()).unwrap_or_default()
    }

    pub fn require_user(&self, session: SessionId, id: QueueId) -> Result<QueueId, Refusal> {
        let (user, spec) = (self.user(session), self.state.queues.get(&id).map(|it| &it.spec));
        let may = user.is_empty()
            || spec.is_some_and(|it| {
                it.destination.kind() == DestinationKind::Queue || it.user == user
            });
        may.then_some(id).ok_or(Refusal::Forbidden)
    }

    pub fn require_own_group(&self, destination: &Destination) -> Result<(), Refusal> {
        let is_own = destination.group_name() == self.charter.group.as_str();
        is_own.then_some(()).ok_or(Refusal::OtherGroup)
    }

    /// Makes a queue on its first use. An idle one that is not to `keep` may go to make room.
    pub fn make_queue(
        &mut self,
        destination: &Destination,
        keep: impl Fn(QueueId) -> bool,
    ) -> Result<QueueId, Halt> {
        self.require_own_group(destination)?;
        match destination.kind() {
            DestinationKind::Queue => self.create(plain(destination), keep),
            _ => Err(Refusal::NotFound.into()),
        }
    }

    pub fn create_temporary(&mut self, session: SessionId, name: &Destination) -> Result<(), Halt> {
        self.require_own_group(name)?;
        let spec = QueueSpec { maker: Some(session), user: self.user(session), ..plain(name) };
        let own = self.clients.get(&session).map(|client| &client.temporaries);
        let refusal = match self.names.get(&spec.name) {
            _ if name.kind() != DestinationKind::Temporary => Refusal::Unsuitable,
            Some(id) if own.is_some_and(|own| own.contains(id)) => return Ok(()),
            Some(_) => Refusal::InUse,
            None if own.is_some_and(|own| own.len() >= SUBSCRIPTIONS) => Refusal::TooMany,
            None => return self.create(spec, |_| false).map(drop),
        };
        Err(refusal.into())
    }

    pub fn delete_own_temporary(&mut self, session: SessionId, name: &Destination) {
        let is_own =
            |id: &_| self.clients.get(&session).is_some_and(|it| it.temporaries.contains(id));
        if let Some(id) = self.names.get(&QueueName::Queue(name.clone())).copied().filter(is_own) {
            self.delete_queue(id);
        }
    }

    fn create(&mut self, spec: QueueSpec, keep: impl Fn(QueueId) -> bool) -> Result<QueueId, Halt> {
        if self.queues.len() >= self.charter.settings.max_queues {
            let is_idle = |&(&id, queue): &(&QueueId, &Queue)| {
                let stored = self.state.queues.get(&id).map(|it| it.spec.destination.kind());
                stored == Some(DestinationKind::Queue)
                    && queue.readers.is_empty()
                    && queue.joined.is_empty()
                    && self.size(id).messages == 0
                    && !keep(id)
            };
            let (&idle, _) = self.queues.iter().find(is_idle).ok_or(Refusal::TooMany)?;
            self.delete_queue(idle);
        }
        let id = QueueId(self.state.last_queue + 1);
        self.record(Entry::Created(id, spec));
        self.index_queue(id);
        Ok(id)
    }

    pub fn index_queue(&mut self, id: QueueId) {
        let Some(spec) = self.state.queues.get(&id).map(|stored| &stored.spec) else { return };
        self.names.insert(spec.name.clone(), id);
        if spec.destination.kind() == DestinationKind::Topic {
            self.topics.entry(spec.destination.clone()).or_default().insert(id);
        }
        if let Some(maker) = spec.maker {
            self.clients.entry(maker).or_default().temporaries.insert(id);
        }
        // Should it no longer parse, getting too much is better than losing messages.
        let selector = spec.selector.as_deref().and_then(|text| Selector::parse(text).ok());
        self.queues.insert(id, Queue { selector, ..Queue::default() });
    }

    pub fn delete_queue(&mut self, id: QueueId) {
        self.pack();
        let Some(queue) = self.queues.remove(&id) else { return };
        for reader in queue.readers {
            self.end_reader(reader, Some(Refusal::NotFound));
        }
        for session in queue.joined {
            let holds = self.clients.get_mut(&session).map(|client| &mut client.holds);
            holds.into_iter().for_each(|holds| holds.retain(|place, _| place.0.queue != id));
            self.record(Entry::Left(session, id));
        }
        let Some(stored) = self.state.queues.get(&id) else { return };
        if stored.delayed.messages > 0 {
            self.batch.writes.push(Write::delete_under(&self.keys.delayed_prefix(id)));
        }
        let QueueSpec { name, destination, maker, .. } = &stored.spec;
        self.names.remove(name);
        if self.topics.get_mut(destination).is_some_and(|ids| ids.remove(&id) && ids.is_empty()) {
            self.topics.remove(destination);
        }
        maker.and_then(|maker| self.clients.get_mut(&maker)).map(|it| it.temporaries.remove(&id));
        self.pages.remove_queue(id);
        self.arrivals.forget(id);
        self.record(Entry::Deleted(id));
    }

    fn add_reader(&mut self, reader: Reader) {
        let (id, session) = (ReaderId(self.next_serial()), reader.session);
        self.clients.entry(session).and_modify(|client| _ = client.readers.insert(reader.id, id));
        let Some(queue) = self.queues.get_mut(&reader.queue) else { return };
        queue.readers.insert(id);
        queue.is_deaf = false;
        if reader.browsing.is_none() && queue.joined.insert(session) {
            self.record(Entry::Joined(session, reader.queue));
        }
        self.readers.insert(id, reader);
    }

    /// Ends a subscription that its client has not.
    pub fn end_reader(&mut self, id: ReaderId, cause: Option<Refusal>) {
        let Some(&Reader { session, id, .. }) = self.readers.get(&id) else { return };
        self.remove_reader(session, id);
        let Some(client) = self.clients.get(&session) else { return };
        // After its confirmation, which may still wait for its commit.
        let ended = client.link.map(|link| Effect::Reply(link, Reply::Ended(id, cause)));
        self.batch.effects.extend(ended);
        if client.link.is_some() && client.inbox.is_empty() {
            self.leave_unused(session);
        }
    }

    pub fn remove_reader(&mut self, session: SessionId, id: SubscriptionId) {
        let client = self.clients.get_mut(&session);
        let Some(id) = client.and_then(|client| client.readers.remove(&id)) else { return };
        let Some(reader) = self.readers.remove(&id) else { return };
        let Some(queue) = self.queues.get_mut(&reader.queue) else { return };
        queue.readers.remove(&id);
        queue.hungry.retain(|&other| other != id);
        if queue.keys.forget(id) {
            self.rewind(reader.queue);
        }
    }

    /// Leaves the queues that the session neither reads nor holds a message of.
    pub fn leave_unused(&mut self, session: SessionId) {
        let (Some(client), Some(producer)) =
            (self.clients.get(&session), self.state.sessions.get(&session))
        else {
            return;
        };
        if client.reopening.is_some() {
            return;
        }
        let readers = client.readers.values().filter_map(|id| self.readers.get(id));
        let read: BTreeSet<_> =
            readers.filter(|it| it.browsing.is_none()).map(|it| it.queue).collect();
        let is_held = |&id| client.holds.range(LaneId::places_of(id)).next().is_some();
        let unread: Vec<_> =
            producer.queues.difference(&read).map(|id| (*id, is_held(id))).collect();
        for (id, is_held) in unread {
            let (Some(stored), Some(queue)) =
                (self.state.queues.get(&id), self.queues.get_mut(&id))
            else {
                continue;
            };
            let is_own = matches!(stored.spec.name, QueueName::Own(..));
            let needs_consumer = is_own || matches!(stored.spec.name, QueueName::Shared(_));
            queue.is_deaf = is_own;
            if is_held || queue.awaited.contains(&session) {
                continue;
            }
            queue.joined.remove(&session);
            let is_over = needs_consumer && queue.joined.is_empty();
            self.record(Entry::Left(session, id));
            if is_over {
                self.delete_queue(id);
            }
        }
    }
}
