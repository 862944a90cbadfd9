//! The changes that will be the next commit, and what may be seen once it is stored.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use tenure_core::records::Write;
use tenure_core::{Epoch, planted};

use super::arrivals::Source;
use super::owner::Owner;
use super::{Ending, LinkId};
use crate::limits::STORED_BYTES;
use crate::protocol::{QueueId, Reply, SessionId};
use crate::stored::{self, Chunk, Delayed, Entry, LaneId, Offsets, Place, Size};

/// A batch takes up nothing more from here on. The largest operation and a part of a checkpoint
/// still fit beside that in one commit.
const FULL_BYTES: usize = 2 << 20;
const FULL_WRITES: usize = 2048;
/// A generous size for an entry, or for a message's share of its chunk.
pub const ITEM_BYTES: usize = 48;

#[derive(Default)]
pub struct Batch {
    pub entries: Vec<Entry>,
    pub writes: Vec<Write>,
    pub effects: Vec<Effect>,
    pub bytes: usize,
    /// Whether its effects must wait for a commit even if it changes nothing.
    pub must_commit: bool,
    /// The chunks that are still growing, and whether each has a persistent message.
    pub filling: BTreeMap<LaneId, (Chunk, bool)>,
    /// The same for delayed messages, by when they are due.
    pub delaying: BTreeMap<(QueueId, u64), Chunk>,
    pub removed: BTreeMap<LaneId, (Offsets, u64)>,
    /// The sessions whose operations it has.
    pub advanced: BTreeSet<SessionId>,
    /// How many dead chunks it deletes.
    pub reclaimed: usize,
    /// Saves each send an allocation.
    pub spare: Vec<(usize, QueueId)>,
}

pub enum Effect {
    Reply(LinkId, Reply),
    /// New messages can be delivered.
    Shelve(LaneId, Arc<Chunk>),
    /// A mark is stored.
    Reserve(LaneId, u64),
    /// A message that came back can be delivered again.
    Restore(Place),
    /// It can be, after this pause.
    Rest(Place, Duration),
    /// Undoes one [`Owner::hold_back`].
    Resume(QueueId),
    /// A message can be dead-lettered.
    Condemn(Place),
    /// Delayed messages are stored, and due then.
    Expect(QueueId, u64),
    /// What was taken from there is deleted, so it can be read again.
    Reopen(Source),
    /// The journal has survived into this epoch.
    Trust(Epoch),
    End(Ending),
}

impl Batch {
    pub fn is_full(&self) -> bool {
        let writes = self.writes.len() + self.filling.len() + self.delaying.len();
        self.bytes >= FULL_BYTES || writes >= FULL_WRITES
    }

    /// Whether it cannot even take what does not wait for room: the opening of a link.
    pub fn is_overfull(&self) -> bool {
        self.bytes >= FULL_BYTES + STORED_BYTES + (1 << 20)
    }

    pub fn confirm(&mut self, link: LinkId, number: u64) {
        match self.effects.last_mut() {
            Some(Effect::Reply(last, Reply::Confirmed(so_far))) if *last == link => {
                *so_far = number
            }
            _ => self.effects.push(Effect::Reply(link, Reply::Confirmed(number))),
        }
    }
}

impl Owner {
    pub fn record(&mut self, entry: Entry) {
        self.state.apply(&entry);
        self.batch.bytes += match &entry {
            Entry::Created(..) => ITEM_BYTES + stored::encode(&entry).len(),
            Entry::Opened { user, .. } => ITEM_BYTES + user.len(),
            Entry::Removed { offsets, .. } => ITEM_BYTES + offsets.len() as usize / 4,
            _ => ITEM_BYTES,
        };
        self.batch.entries.push(entry);
    }

    /// Turns all that is still growing into entries, so that the state is whole.
    pub fn pack(&mut self) {
        for (lane, (chunk, is_persistent)) in std::mem::take(&mut self.batch.filling) {
            self.pack_chunk(lane, chunk, is_persistent);
        }
        for ((queue, due), chunk) in std::mem::take(&mut self.batch.delaying) {
            self.pack_delayed(queue, due, &chunk);
        }
        for (lane, (offsets, bytes)) in std::mem::take(&mut self.batch.removed) {
            self.record(Entry::Removed { lane, offsets, bytes });
        }
    }

    pub fn pack_chunk(&mut self, lane: LaneId, chunk: Chunk, is_persistent: bool) {
        let Some(queue) = self.queues.get_mut(&lane.queue) else { return };
        let (expiry, chunk) = (chunk.earliest_expiry(), Arc::new(chunk));
        queue.unpacked = queue.unpacked - Size::of(chunk.messages().len(), chunk.bytes());
        let shelf = queue.shelf(lane.priority);
        shelf.newest_expiry = shelf.newest_expiry.into_iter().chain(expiry).min();
        if !is_persistent && self.pages.pin(lane, &chunk) {
            shelf.fleeting.unite(&chunk.offsets());
            shelf.fleeting_bytes += chunk.bytes() as u64;
            self.state.lane_mut(lane).into_iter().for_each(|lane| lane.expect_expiry(expiry));
        } else {
            self.store_chunk(lane, &chunk);
        }
        self.batch.effects.push(Effect::Shelve(lane, chunk));
    }

    pub fn store_chunk(&mut self, lane: LaneId, chunk: &Chunk) {
        let key = self.keys.chunk(lane, chunk.last());
        self.batch.writes.push(Write::Put { value: chunk.seal(&key), key });
        let (bytes, expiry) = (chunk.bytes() as u64, chunk.earliest_expiry());
        self.record(Entry::Appended { lane, offsets: chunk.offsets(), bytes, expiry });
    }

    pub fn pack_delayed(&mut self, id: QueueId, due: u64, chunk: &Chunk) {
        let Some(queue) = self.queues.get_mut(&id) else { return };
        let size = Size::of(chunk.messages().len(), chunk.bytes());
        queue.unpacked = queue.unpacked - size;
        queue.delayed_in_flight += 1;
        let (number, index) = (self.writer.next_number(), self.batch.writes.len());
        let key = self.keys.delayed(id, Delayed { due, size }, number, index);
        self.batch.writes.push(Write::Put { value: chunk.seal(&key), key });
        self.record(Entry::Delayed(id, size));
        self.batch.effects.push(Effect::Expect(id, due));
    }

    /// Sends the open batch on its way, if none is in flight. Returns whether it needed no commit,
    /// and has had its effects.
    pub fn seal(&mut self) -> bool {
        if self.writer.is_busy() {
            return false;
        }
        self.pack();
        let Batch { mut entries, writes, effects, must_commit, advanced, .. } =
            std::mem::take(&mut self.batch);
        if entries.is_empty() && writes.is_empty() && !must_commit && !self.writer.has_unwritten() {
            let any = !effects.is_empty();
            self.take_effect(effects);
            return any;
        }
        for session in advanced {
            let number = self.state.sessions.get(&session).map(|producer| producer.number);
            let entry = number.map(|number| Entry::Advanced(session, number));
            entries.extend(entry.inspect(|entry| self.state.apply(entry)));
        }
        self.writer.start(&self.state, entries, writes);
        planted!(self.in_flight = effects, ConfirmedBeforeStored => self.take_effect(effects));
        self.retry_stalled();
        false
    }

    pub fn take_effect(&mut self, effects: Vec<Effect>) {
        if !effects.is_empty() {
            self.retry_stalled();
        }
        for effect in effects {
            match effect {
                Effect::Reply(link, reply) => self.output.replies.push_back((link, reply)),
                Effect::Shelve(lane, chunk) => self.shelve(lane, chunk),
                Effect::Reserve(lane, mark) => {
                    let queue = self.stir(lane.queue);
                    queue.into_iter().for_each(|it| it.shelf(lane.priority).reserved = mark);
                }
                Effect::Restore(place) => self.restore(place),
                Effect::Rest(place, pause) => {
                    self.upkeep.resting.insert((self.now.moment + pause, place));
                }
                Effect::Resume(id) => self.stir(id).into_iter().for_each(|it| it.held_back -= 1),
                Effect::Condemn(place) => _ = self.upkeep.condemned.insert(place),
                Effect::Expect(queue, due) => {
                    self.queues.entry(queue).and_modify(|queue| queue.delayed_in_flight -= 1);
                    self.arrivals.expect(queue, due);
                }
                Effect::Reopen(source) => self.arrivals.reopen(source),
                Effect::Trust(epoch) => self.epoch = epoch,
                Effect::End(ending) => self.output.ending = Some(ending),
            }
        }
    }
}
