//! What operators ask of a queue, and dead letters.

use std::collections::VecDeque;

use tenure_core::records::Write;

use super::arrivals::Source;
use super::batch::Effect;
use super::operations::Halt;
use super::owner::Owner;
use super::pages::Miss;
use crate::protocol::{MessageId, QueueId, QueueStatus, Refusal, SessionId, Target};
use crate::stored::{Entry, LaneId, Offsets, Place, QueueName, Size};
use crate::{Attributes, Destination, DestinationKind, Message};

const ORIGINAL_DESTINATION: &str = "original-destination";
const ORIGINAL_SUBSCRIPTION: &str = "original-subscription";
const ORIGINAL_MESSAGE_ID: &str = "original-message-id";
const DEAD_REASON: &str = "dead-reason";
const DEAD_HEADERS: [&str; 4] =
    [ORIGINAL_DESTINATION, ORIGINAL_SUBSCRIPTION, ORIGINAL_MESSAGE_ID, DEAD_REASON];

/// What is left of a redrive, and how many it has moved.
pub struct Redriving {
    left: VecDeque<(LaneId, Offsets)>,
    moved: u64,
}

/// `message` with `headers` in the place of those of a dead letter, and with no expiry.
fn relabel(message: &Message, headers: &[(&str, &str)]) -> Message {
    let own = message.headers().filter(|(name, _)| !DEAD_HEADERS.contains(name));
    let attributes = Attributes { expires: None, ..message.attributes() };
    Message::pack(attributes, own.chain(headers.iter().copied()), message.body())
}

impl Owner {
    pub fn statuses(&self) -> Vec<QueueStatus> {
        let status = |(&id, queue): (&QueueId, &super::queue::Queue)| {
            let (stored, size) = (self.state.queues.get(&id)?, self.size(id));
            let (subscription, durable) = match &stored.spec.name {
                QueueName::Queue(_) => (None, stored.spec.maker.is_none()),
                QueueName::Durable(name) => (Some(name.clone()), true),
                QueueName::Shared(name) => (Some(name.clone()), false),
                QueueName::Own(..) => (None, false),
            };
            let removed = self.batch.removed.iter().filter(|(lane, _)| lane.queue == id);
            let size = removed.fold(size, |size, (_, (offsets, bytes))| {
                size - Size { messages: offsets.len(), bytes: *bytes }
            });
            let readers = queue.readers.iter().filter_map(|id| self.readers.get(id));
            Some(QueueStatus {
                destination: stored.spec.destination.clone(),
                selector: stored.spec.selector.clone(),
                shared: subscription.is_some() && !stored.spec.exclusive,
                subscription,
                durable,
                waiting: size.messages.saturating_sub(queue.held + stored.delayed.messages),
                held: queue.held,
                delayed: stored.delayed.messages,
                bytes: size.bytes,
                consumers: readers.filter(|reader| reader.browsing.is_none()).count() as u64,
                totals: queue.totals,
                damaged: queue.damaged.keys().cloned().collect(),
            })
        };
        self.queues.iter().filter_map(status).collect()
    }

    /// The queue that `target` names, once it is known which of its messages are held.
    fn find(&self, session: SessionId, target: &Target) -> Result<QueueId, Halt> {
        let name = match target {
            Target::Queue(queue) => {
                self.require_own_group(queue).map(|()| QueueName::Queue(queue.clone()))?
            }
            Target::Subscription(name) => QueueName::Durable(name.clone()),
        };
        let id = self.require_user(session, *self.names.get(&name).ok_or(Refusal::NotFound)?)?;
        let is_known = self.queues.get(&id).is_some_and(|queue| queue.awaited.is_empty());
        if is_known { Ok(id) } else { Err(Halt::Stalled) }
    }

    pub fn delete(&mut self, session: SessionId, target: &Target) -> Result<(), Halt> {
        let id = self.find(session, target)?;
        self.require_unread(id, None)?;
        self.delete_queue(id);
        Ok(())
    }

    pub fn purge(&mut self, session: SessionId, target: &Target) -> Result<u64, Halt> {
        let id = self.find(session, target)?;
        self.pack();
        let before = self.size(id).messages;
        for lane in self.lanes(id) {
            let (held, held_bytes) = self.held_in(lane);
            let Some(stored) = self.state.lane(lane) else { continue };
            let (mut offsets, bytes) =
                (stored.live.clone(), stored.bytes.saturating_sub(held_bytes));
            offsets.subtract(&held);
            self.remove_stored(lane, offsets, bytes);
            let shelf = self.queues.get(&id).and_then(|queue| queue.shelves.get(&lane.priority));
            let mut fleeting = shelf.map(|shelf| shelf.fleeting.clone()).unwrap_or_default();
            fleeting.subtract(&held);
            for place in fleeting.iter_from(0).map(|offset| (lane, offset)) {
                let size = self.fetch(place).map_or(0, |(message, _)| message.size());
                self.remove(place, size as u64);
            }
        }
        let delayed = self.state.queues.get(&id).map(|stored| stored.delayed).unwrap_or_default();
        if delayed.messages > 0 {
            self.batch.writes.push(Write::delete_under(&self.keys.delayed_prefix(id)));
            self.record(Entry::Undelayed(id, delayed));
            self.close_delayed(id);
        }
        self.queues.entry(id).and_modify(|queue| queue.damaged.clear());
        Ok(before - self.size(id).messages)
    }

    pub fn discard(&mut self, session: SessionId, target: &Target) -> Result<u64, Halt> {
        let id = self.find(session, target)?;
        self.pack();
        let before = self.size(id).messages;
        let damaged = self.queues.get_mut(&id).map(|queue| std::mem::take(&mut queue.damaged));
        for key in damaged.unwrap_or_default().into_keys() {
            if let Some((lane, end)) = self.keys.read_chunk(id, &key) {
                let Some(stored) = self.state.lane(lane).filter(|it| it.ends.contains(end)) else {
                    continue;
                };
                let live = stored.live.iter_from(stored.span(end).start);
                let mut offsets: Offsets = live.take_while(|&offset| offset <= end).collect();
                offsets.subtract(&self.held_in(lane).0);
                // Their true size is lost with them.
                let bytes = stored.bytes / stored.live.len().max(1) * offsets.len();
                self.remove_stored(lane, offsets, bytes);
            } else {
                let size = self.keys.read_delayed(id, &key).map(|it| it.size);
                let missing =
                    self.queues.get_mut(&id).filter(|_| key == self.keys.delayed_prefix(id));
                let size = size.or(missing.map(|it| it.delayed_missing)).unwrap_or_default();
                self.batch.writes.push(Write::delete(&key));
                self.record(Entry::Undelayed(id, size));
                self.close_delayed(id);
            }
        }
        Ok(before - self.size(id).messages)
    }

    /// Keeps what was read of the delayed messages from being used, until their deletion is stored.
    fn close_delayed(&mut self, id: QueueId) {
        self.arrivals.close(id);
        self.batch.effects.push(Effect::Reopen(Source::Due(id, 0)));
    }

    fn lanes(&self, queue: QueueId) -> Vec<LaneId> {
        let priorities = self.state.queues.get(&queue).into_iter().flat_map(|it| it.lanes.keys());
        priorities.rev().map(|&priority| LaneId { queue, priority }).collect()
    }

    /// The offsets that are held, and the size of those that are stored.
    fn held_in(&self, lane: LaneId) -> (Offsets, u64) {
        let sessions = self.queues.get(&lane.queue).into_iter().flat_map(|queue| &queue.joined);
        let clients = sessions.filter_map(|session| self.clients.get(session));
        let holds = clients.flat_map(|client| client.holds.range((lane, 0)..=(lane, u64::MAX)));
        let is_stored = |offset| self.state.lane(lane).is_some_and(|it| it.live.contains(offset));
        holds.fold(Default::default(), |(mut offsets, bytes), (&(_, offset), hold)| {
            offsets.insert(offset);
            (offsets, bytes + if is_stored(offset) { hold.size.into() } else { 0 })
        })
    }

    fn remove_stored(&mut self, lane: LaneId, offsets: Offsets, bytes: u64) {
        let Some(queue) = self.queues.get_mut(&lane.queue) else { return };
        queue.shelf(lane.priority).ready.subtract(&offsets);
        let is_gone = |it: &&(_, u64)| it.0 == lane.priority && offsets.contains(it.1);
        let parked: Vec<_> = queue.parked.keys().filter(is_gone).map(|it| it.1).collect();
        parked.into_iter().for_each(|offset| self.unpark((lane, offset)));
        self.record(Entry::Removed { lane, offsets, bytes });
    }

    /// Moves a message to its dead letters. Returns whether that is the last of it, as it is not
    /// while it has to be read or they are full.
    pub fn dead_letter(&mut self, place @ (lane, offset): Place) -> bool {
        let stored = self.state.queues.get(&lane.queue).filter(|_| self.is_live(place));
        let Some(spec) = stored.map(|stored| stored.spec.clone()) else { return true };
        let Some(letters) = spec.destination.dead_letters() else { return true };
        let Ok((message, _)) = self.fetch(place) else { return false };
        let Ok(to) = self.find_or_make(&letters, |_| false) else { return false };
        let Some(stored) = self.state.lane(lane).filter(|_| !self.is_full(to)) else {
            return false;
        };
        let token = stored.era(offset).filter(|_| stored.live.contains(offset));
        let (token, LaneId { queue, priority }) = (token.unwrap_or(self.charter.token), lane);
        let (id, history) = (MessageId { token, queue, priority, offset }, stored.history(offset));
        let died = if history.suspect { ", and a consumer died with it" } else { "" };
        let noun = if history.failures == 1 { "delivery" } else { "deliveries" };
        let (id, reason) = (id.to_string(), format!("{} {noun} failed{died}", history.failures));
        let mut headers = vec![
            (ORIGINAL_DESTINATION, spec.destination.as_str()),
            (ORIGINAL_MESSAGE_ID, &id),
            (DEAD_REASON, &reason),
        ];
        if let QueueName::Durable(name) | QueueName::Shared(name) = &spec.name {
            headers.push((ORIGINAL_SUBSCRIPTION, name));
        }
        self.queues.entry(queue).and_modify(|queue| queue.totals.dead_lettered += 1);
        self.shift(place, &message, to, &headers);
        true
    }

    pub fn find_or_make(
        &mut self,
        queue: &Destination,
        keep: impl Fn(QueueId) -> bool,
    ) -> Result<QueueId, Halt> {
        let known = self.names.get(&QueueName::Queue(queue.clone())).copied();
        known.map_or_else(|| self.make_queue(queue, keep), Ok)
    }

    fn shift(&mut self, from: Place, message: &Message, to: QueueId, headers: &[(&str, &str)]) {
        self.remove(from, message.size() as u64);
        self.queues.entry(to).and_modify(|queue| queue.totals.sent += 1);
        self.append(to, relabel(message, headers));
    }

    pub fn redrive(&mut self, session: SessionId, letters: &Destination) -> Result<u64, Halt> {
        let id = self.find(session, &Target::Queue(letters.clone()))?;
        let begun = self.clients.get_mut(&session).and_then(|client| client.redriving.take());
        let mut redriving = begun.unwrap_or_else(|| {
            let shelves = self.queues.get(&id).into_iter().flat_map(|it| it.shelves.iter().rev());
            let left =
                shelves.map(|(&priority, it)| (LaneId { queue: id, priority }, it.ready.clone()));
            Redriving { left: left.collect(), moved: 0 }
        });
        let result = self.go_on_redriving(letters, &mut redriving).map(|()| redriving.moved);
        if matches!(result, Err(Halt::Stalled)) {
            self.clients.entry(session).and_modify(|client| client.redriving = Some(redriving));
        }
        result
    }

    fn go_on_redriving(&mut self, letters: &Destination, it: &mut Redriving) -> Result<(), Halt> {
        while let Some((lane, offsets)) = it.left.front_mut() {
            let Some(offset) = offsets.first_from(0) else {
                it.left.pop_front();
                continue;
            };
            let shelf = self.queues.get(&lane.queue).and_then(|it| it.shelves.get(&lane.priority));
            if shelf.is_some_and(|shelf| shelf.ready.contains(offset)) {
                let (message, _) = self.fetch((*lane, offset)).map_err(|miss| match miss {
                    Miss::Reading => Halt::Stalled,
                    Miss::Damaged => Refusal::Damaged.into(),
                })?;
                if let Some(to) = self.origin(letters, &message)? {
                    // It does not wait for room, which dead letters may be waiting to make.
                    if self.batch.is_full() {
                        return Err(Halt::Stalled);
                    }
                    self.shift((*lane, offset), &message, to, &[]);
                    it.moved += 1;
                }
            }
            offsets.remove(offset);
        }
        Ok(())
    }

    /// Where a dead letter came from, if that still exists. Anybody who may send to `letters` can
    /// write these headers, so they count only if they lead back to `letters`.
    fn origin(
        &mut self,
        letters: &Destination,
        message: &Message,
    ) -> Result<Option<QueueId>, Halt> {
        let origin = message.header(ORIGINAL_DESTINATION).and_then(|it| it.parse().ok());
        let origin = origin.filter(|it: &Destination| it.dead_letters().as_ref() == Some(letters));
        let Some(origin) = origin else { return Ok(None) };
        if origin.kind() == DestinationKind::Queue {
            return self.find_or_make(&origin, |_| false).map(Some);
        }
        let name = message.header(ORIGINAL_SUBSCRIPTION).unwrap_or_default().to_owned();
        let names = [QueueName::Durable(name.clone()), QueueName::Shared(name)];
        let is_fed = |id: &QueueId| self.topics.get(&origin).is_some_and(|ids| ids.contains(id));
        Ok(names.iter().filter_map(|name| self.names.get(name).copied()).find(is_fed))
    }
}
