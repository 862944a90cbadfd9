//! What sessions hold, and what becomes of it.

use std::collections::{BTreeMap, BTreeSet, btree_map};

use super::batch::Effect;
use super::dispatch::Caution;
use super::owner::Owner;
use super::queue::{ReaderId, key_of};
use crate::Message;
use crate::limits::HELD;
use crate::protocol::{DeliveryId, Parting, QueueId, SessionId, Verdict};
use crate::stored::{Entry, LaneId, Place, Return};

/// A reader with a selector remembers this many messages to look at again, rather than look at all.
const MOST_AGAIN: usize = 1024;

#[derive(Clone, Copy, Debug)]
pub struct Hold {
    pub id: DeliveryId,
    reader: ReaderId,
    /// Rises with each delivery.
    serial: u64,
    pub size: u32,
    key: Option<u32>,
}

/// How a message that somebody may have seen comes back.
#[derive(Clone, Copy, Default)]
struct Setback {
    has_failed: bool,
    pauses: bool,
    is_suspect: bool,
}

pub fn place_of(id: DeliveryId) -> Place {
    (LaneId { queue: id.message.queue, priority: id.message.priority }, id.message.offset)
}

impl Owner {
    /// Whether the session may settle `id`: it holds it, or it went down with an earlier owner.
    pub fn holds(&self, session: SessionId, id: DeliveryId) -> bool {
        self.clients.get(&session).is_some_and(|client| {
            client.holds.get(&place_of(id)).is_some_and(|it| it.id == id)
                || client.ghosts.contains(&id)
        })
    }

    pub fn take_hold(
        &mut self,
        session: SessionId,
        reader: ReaderId,
        id: DeliveryId,
        it: &Message,
    ) {
        let (place @ (lane, offset), key) = (place_of(id), key_of(it));
        let hold = Hold { id, reader, serial: self.next_serial(), size: it.size() as u32, key };
        self.clients.entry(session).and_modify(|client| _ = client.holds.insert(place, hold));
        let Some(queue) = self.queues.get_mut(&lane.queue) else { return };
        queue.shelf(lane.priority).ready.remove(offset);
        queue.held += 1;
        if key.is_some_and(|key| queue.keys.hold(key, reader)) {
            self.rewind(lane.queue);
        }
    }

    pub fn settle(
        &mut self,
        session: SessionId,
        settlements: impl Iterator<Item = (Verdict, DeliveryId)>,
    ) {
        let (mut reordered, mut has_orphans) = (BTreeSet::new(), false);
        for (verdict, id) in settlements {
            let Some(hold) = self.let_go(session, id) else { continue };
            has_orphans |= !self.readers.contains_key(&hold.reader);
            let place = place_of(id);
            let failure = Setback { has_failed: true, ..Setback::default() };
            let comes_at_once = match verdict {
                Verdict::Ack => {
                    self.queues.entry(place.0.queue).and_modify(|it| it.totals.acknowledged += 1);
                    self.remove(place, hold.size.into());
                    false
                }
                Verdict::Nack => self.set_back(&hold, Setback { pauses: true, ..failure }),
                Verdict::Retry => self.set_back(&hold, failure),
                Verdict::Release => self.set_back(&hold, Setback::default()),
                Verdict::Unseen => {
                    self.batch.effects.push(Effect::Restore(place));
                    true
                }
            };
            reordered.extend(comes_at_once.then_some(place.0.queue));
        }
        // Later messages must not pass those that are on their way back.
        reordered.into_iter().for_each(|queue| self.hold_back(queue));
        if has_orphans {
            self.leave_unused(session);
        }
    }

    /// Sends back all that a session holds when it ends.
    pub fn return_holds(&mut self, session: SessionId, parting: Parting) {
        let Some(client) = self.clients.get(&session) else { return };
        let holds: Vec<_> = client.holds.values().copied().collect();
        // The first that each reader got.
        let mut firsts = BTreeMap::new();
        for hold in &holds {
            let first = firsts.entry(hold.reader).or_insert(hold.serial);
            *first = hold.serial.min(*first);
        }
        for hold in &holds {
            let (lane, offset) = place_of(hold.id);
            let was_suspect = self.state.lane(lane).is_some_and(|it| it.history(offset).suspect);
            // A consumer that only ever settles in batches never shows the culprit. Rather than
            // have it die for ever, the first is blamed in the end.
            let is_hopeless = hold.id.returns / 2 >= self.charter.settings.delivery_limit;
            let is_culprit = holds.len() == 1
                || was_suspect && is_hopeless && hold.serial == firsts[&hold.reader];
            let died = parting == Parting::Died;
            let setback =
                Setback { has_failed: died && is_culprit, pauses: false, is_suspect: died };
            self.let_go(session, hold.id);
            self.set_back(hold, setback);
        }
        let queues: BTreeSet<_> = holds.iter().map(|hold| hold.id.message.queue).collect();
        queues.into_iter().for_each(|queue| self.hold_back(queue));
    }

    fn let_go(&mut self, session: SessionId, id: DeliveryId) -> Option<Hold> {
        let client = self.clients.get_mut(&session)?;
        let mut wants_more = client.holds.len() >= HELD;
        client.ghosts.remove(&id);
        let btree_map::Entry::Occupied(held) = client.holds.entry(place_of(id)) else {
            return None;
        };
        let hold = (held.get().id == id).then(|| held.remove())?;
        match &mut client.caution {
            Caution::None => {}
            caution if client.holds.is_empty() => (*caution, wants_more) = (Caution::None, true),
            Caution::Waiting { since, .. } => *since = self.now.moment,
            Caution::Waived => {}
        }
        if wants_more {
            let readers = client.readers.values().filter_map(|id| self.readers.get(id));
            self.stirred.extend(readers.map(|reader| reader.queue));
        }
        let queue = self.queues.get_mut(&id.message.queue)?;
        queue.held -= 1;
        let exists = |reader| self.readers.contains_key(&reader);
        if hold.key.is_some_and(|key| queue.keys.release(key, exists)) {
            self.rewind(id.message.queue);
        }
        Some(hold)
    }

    /// Returns whether the message comes again as soon as that is stored.
    fn set_back(&mut self, hold: &Hold, setback: Setback) -> bool {
        let place @ (lane, offset) = place_of(hold.id);
        let Some(stored) = self.state.queues.get(&lane.queue) else { return false };
        let before = self.state.lane(lane).map(|it| it.history(offset)).unwrap_or_default();
        let failures = before.failures.saturating_add(setback.has_failed.into());
        let settings = self.charter.settings;
        let is_condemned =
            failures >= settings.delivery_limit && stored.spec.destination.dead_letters().is_some();
        let pause = Some(settings.pause(failures)).filter(|it| setback.pauses && !it.is_zero());
        let history = Return {
            count: hold.id.returns.saturating_add(1),
            failures,
            suspect: before.suspect || setback.is_suspect,
            key: hold.key,
            until: pause.map_or(0, |pause| self.now.wall + pause.as_millis() as u64),
        };
        self.record(Entry::Returned(lane, offset, history));
        match pause {
            _ if is_condemned => self.batch.effects.push(Effect::Condemn(place)),
            Some(pause) => self.batch.effects.push(Effect::Rest(place, pause)),
            None => {
                self.batch.effects.push(Effect::Restore(place));
                return true;
            }
        }
        self.queues.entry(lane.queue).and_modify(|it| it.park(lane.priority, offset, hold.key));
        false
    }

    /// Takes a live message that nobody holds out of its queue for good.
    pub fn remove(&mut self, place @ (lane, offset): Place, size: u64) {
        let Some(queue) = self.queues.get_mut(&lane.queue) else { return };
        let shelf = queue.shelf(lane.priority);
        shelf.ready.remove(offset);
        if shelf.fleeting.remove(offset) {
            shelf.fleeting_bytes = shelf.fleeting_bytes.saturating_sub(size);
            let chunk = self.pages.get(place).map(|chunk| chunk.first()..chunk.last() + 1);
            if let Some(span) = chunk.filter(|span| !shelf.fleeting.any_in(span.clone())) {
                self.pages.remove((lane, span.end - 1));
            }
            self.state.lane_mut(lane).map(|lane| lane.returns.remove(&offset));
        } else {
            let (offsets, bytes) = self.batch.removed.entry(lane).or_default();
            offsets.insert(offset);
            *bytes += size;
            self.batch.bytes += 12;
        }
        if !queue.parked.is_empty() {
            self.unpark(place);
        }
    }

    pub fn is_live(&self, (lane, offset): Place) -> bool {
        let shelf = self.queues.get(&lane.queue).and_then(|it| it.shelves.get(&lane.priority));
        let is_removed = self.batch.removed.get(&lane).is_some_and(|it| it.0.contains(offset));
        self.state.lane(lane).is_some_and(|it| it.live.contains(offset)) && !is_removed
            || shelf.is_some_and(|shelf| shelf.fleeting.contains(offset))
    }

    /// Makes a message that came back deliverable, unless it was purged meanwhile.
    pub fn restore(&mut self, place @ (lane, offset): Place) {
        self.unpark(place);
        let is_live = self.is_live(place);
        let Some(queue) = self.queues.get_mut(&lane.queue).filter(|_| is_live) else { return };
        queue.shelf(lane.priority).ready.insert(offset);
        for id in &queue.readers {
            let Some(reader) = self.readers.get_mut(id) else { continue };
            let Some(cursor) = reader.cursors.get_mut(&lane.priority) else { continue };
            let is_choosy = reader.selector.is_some() && !queue.keys.were_ever_used;
            if is_choosy && offset < cursor.next && cursor.again.len() < MOST_AGAIN {
                cursor.again.insert(offset);
            } else {
                cursor.next = cursor.next.min(offset);
            }
        }
    }

    pub fn unpark(&mut self, (lane, offset): Place) {
        if self.stir(lane.queue).is_some_and(|queue| queue.unpark(lane.priority, offset)) {
            self.rewind(lane.queue);
        }
    }

    /// Has the queue's readers look again at what they passed over for its key.
    pub fn rewind(&mut self, id: QueueId) {
        self.stirred.insert(id);
        for reader in self.queues.get(&id).into_iter().flat_map(|queue| &queue.readers) {
            self.readers.entry(*reader).and_modify(|reader| reader.cursors.clear());
        }
    }
}
