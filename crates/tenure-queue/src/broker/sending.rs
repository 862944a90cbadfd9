//! Taking messages in.

use std::collections::BTreeSet;

use sha2::{Digest as _, Sha256};
use tenure_core::planted;

use super::batch::ITEM_BYTES;
use super::operations::Halt;
use super::owner::Owner;
use crate::limits::{STORED_BYTES, TRANSACTION_SENDS};
use crate::protocol::{DeliveryId, Posting, QueueId, Refusal, Verdict};
use crate::selector::Candidate;
use crate::stored::{Chunk, Digest, Entry, LaneId, Size};
use crate::{DestinationKind, Message};

/// Delays end on a multiple of this many milliseconds, so that messages can share a record.
const DUE_STEP: u64 = 10;
/// The most writes of one operation. A full batch leaves room for as many.
const MOST_RECORDS: usize = 12_000;

fn digest(posting: &Posting) -> Option<Digest> {
    let id = posting.duplicate_id.as_ref()?;
    let parts = [posting.destination.as_str(), "\0", id];
    let hash = parts.into_iter().fold(Sha256::new(), Sha256::chain_update).finalize();
    hash.first_chunk().copied()
}

impl Owner {
    /// Takes all of `postings`, or none. It waits for room in each queue, unless the same operation
    /// makes that room with `settlements`.
    pub fn send(
        &mut self,
        postings: &[Posting],
        settlements: &[(Verdict, DeliveryId)],
    ) -> Result<(), Halt> {
        let mut copies = std::mem::take(&mut self.batch.spare);
        copies.clear();
        let planned = self.plan(postings, settlements, &mut copies);
        let planned = planned.and_then(|()| self.require_room(&copies, settlements));
        if planned.is_ok() {
            let mut copies = copies.iter().peekable();
            for (index, posting) in postings.iter().enumerate() {
                let is_new = self.note(posting);
                while let Some(&(_, queue)) = copies.next_if(|copy| copy.0 == index) {
                    if is_new {
                        self.post(queue, posting);
                    }
                }
            }
        }
        self.batch.spare = copies;
        planned
    }

    /// Takes a posting that the store has already, and so neither waits for room nor is too large:
    /// it goes to as many of the queues past `after` as fit a commit. Returns the last, if there are more.
    pub fn send_in_part(
        &mut self,
        posting: &Posting,
        after: QueueId,
    ) -> Result<Option<QueueId>, Halt> {
        let mut copies = Vec::new();
        self.find_queues(0, posting, &mut copies)?;
        copies.retain(|copy| copy.1 > after);
        let most =
            (STORED_BYTES / 2 / (posting.message.size() + ITEM_BYTES)).min(TRANSACTION_SENDS);
        self.note(posting);
        copies.iter().take(most).for_each(|&(_, queue)| self.post(queue, posting));
        Ok((copies.len() > most).then(|| copies[most - 1].1))
    }

    /// Finds the queues that get each posting, and refuses what would not fit one commit: the
    /// copies, the queues that are made and dropped for them, and the messages that come back.
    fn plan(
        &mut self,
        postings: &[Posting],
        settlements: &[(Verdict, DeliveryId)],
        copies: &mut Vec<(usize, QueueId)>,
    ) -> Result<(), Halt> {
        let (bytes_before, writes_before) = (self.batch.bytes, self.batch.writes.len());
        let mut bytes = settlements.iter().filter(|it| it.0 != Verdict::Ack).count() * ITEM_BYTES;
        for (index, posting) in postings.iter().enumerate() {
            let before = copies.len();
            self.find_queues(index, posting, copies)?;
            bytes += (copies.len() - before) * (posting.message.size() + ITEM_BYTES);
            if bytes + self.batch.bytes - bytes_before > STORED_BYTES {
                return Err(Refusal::TooLarge.into());
            }
        }
        let record = |&(index, queue): &(usize, QueueId)| {
            let Posting { message, delay, .. } = &postings[index];
            (queue, message.attributes().priority, *delay)
        };
        let room = MOST_RECORDS.saturating_sub(self.batch.writes.len() - writes_before);
        let is_scattered =
            copies.len() > room && copies.iter().map(record).collect::<BTreeSet<_>>().len() > room;
        if is_scattered { Err(Refusal::TooLarge.into()) } else { Ok(()) }
    }

    fn find_queues(
        &mut self,
        index: usize,
        posting: &Posting,
        copies: &mut Vec<(usize, QueueId)>,
    ) -> Result<(), Halt> {
        let Posting { destination, message, .. } = posting;
        if digest(posting).is_some_and(|digest| self.state.duplicates.contains(&digest)) {
            return Ok(());
        } else if destination.kind() != DestinationKind::Topic {
            let keep = |id| copies.iter().any(|copy| copy.1 == id);
            let id = self.find_or_make(destination, keep)?;
            copies.push((index, id));
            return Ok(());
        }
        self.require_own_group(destination)?;
        let candidate = Candidate { message, id: None, stored_at: self.now.wall, count: 1 };
        let wants = |id: &&QueueId| {
            let queue = self.queues.get(id).filter(|queue| !queue.is_deaf);
            queue.is_some_and(|it| it.selector.as_ref().is_none_or(|it| it.matches(&candidate)))
        };
        let subscriptions = self.topics.get(destination).into_iter().flatten();
        copies.extend(subscriptions.filter(wants).map(|&id| (index, id)));
        Ok(())
    }

    fn require_room(
        &self,
        copies: &[(usize, QueueId)],
        settlements: &[(Verdict, DeliveryId)],
    ) -> Result<(), Halt> {
        let mut checked = BTreeSet::new();
        for &(_, id) in copies {
            if self.is_full(id) && checked.insert(id) {
                let leaves =
                    |it: &&(_, DeliveryId)| it.0 == Verdict::Ack && it.1.message.queue == id;
                let coming = copies.iter().filter(|copy| copy.1 == id).count();
                if coming > settlements.iter().filter(leaves).count() {
                    return Err(Halt::Stalled);
                }
            }
        }
        Ok(())
    }

    pub fn is_full(&self, id: QueueId) -> bool {
        let (size, settings) = (self.size(id), &self.charter.settings);
        size.messages >= settings.max_messages || size.bytes >= settings.max_bytes
    }

    /// All that the queue has: waiting, held and delayed.
    pub fn size(&self, id: QueueId) -> Size {
        let (Some(stored), Some(queue)) = (self.state.queues.get(&id), self.queues.get(&id)) else {
            return Size::default();
        };
        let lanes = stored.lanes.values().map(|it| (it.live.len(), it.bytes));
        let fleeting = queue.shelves.values().map(|it| (it.fleeting.len(), it.fleeting_bytes));
        let sizes = lanes.chain(fleeting).map(|(messages, bytes)| Size { messages, bytes });
        sizes.fold(stored.delayed + queue.unpacked, |sum, size| sum + size)
    }

    /// Remembers the caller's id, and returns whether the posting is new.
    fn note(&mut self, posting: &Posting) -> bool {
        // A receipt stands for a commit even if nobody subscribes.
        self.batch.must_commit |= posting.message.attributes().persistent;
        let Some(digest) = digest(posting) else { return true };
        let is_new = !self.state.duplicates.contains(&digest);
        if planted!(is_new, CallersIdsForgotten => false) {
            self.record(Entry::Noted {
                digest,
                keep: self.charter.settings.duplicate_window as u32,
            });
        }
        is_new
    }

    fn post(&mut self, id: QueueId, posting: &Posting) {
        self.queues.entry(id).and_modify(|queue| queue.totals.sent += 1);
        let message = posting.message.clone();
        if posting.delay.is_zero() {
            // Its id must not outlast it.
            let must_store = posting.duplicate_id.is_some();
            return self.append_as(id, message, must_store);
        }
        self.count_unpacked(id, &message);
        let delay = u64::try_from(posting.delay.as_millis()).unwrap_or(u64::MAX);
        let due = (self.now.wall.saturating_add(delay) / DUE_STEP).saturating_add(1);
        let due = due.saturating_mul(DUE_STEP);
        let chunk =
            self.batch.delaying.entry((id, due)).or_insert_with(|| Chunk::new(self.now.wall));
        chunk.push(chunk.messages().len() as u64, message);
        if chunk.weight() >= Chunk::FULL
            && let Some(chunk) = self.batch.delaying.remove(&(id, due))
        {
            self.pack_delayed(id, due, &chunk);
        }
    }

    pub fn append(&mut self, queue: QueueId, message: Message) {
        self.append_as(queue, message, false);
    }

    fn append_as(&mut self, queue: QueueId, message: Message, must_store: bool) {
        let attributes = message.attributes();
        let lane = LaneId { queue, priority: attributes.priority };
        let Some(stored) = self.state.lane_mut(lane) else { return };
        let offset = stored.next;
        stored.next += 1;
        let fresh = || (Chunk::new(self.now.wall), false);
        self.batch.filling.entry(lane).or_insert_with(fresh).1 |=
            attributes.persistent || must_store;
        self.count_unpacked(queue, &message);
        let Some((chunk, _)) = self.batch.filling.get_mut(&lane) else { return };
        chunk.push(offset, message);
        if chunk.weight() >= Chunk::FULL
            && let Some((chunk, is_persistent)) = self.batch.filling.remove(&lane)
        {
            self.pack_chunk(lane, chunk, is_persistent);
        }
    }

    fn count_unpacked(&mut self, id: QueueId, message: &Message) {
        self.batch.bytes += message.size() + ITEM_BYTES;
        let size = Size::of(1, message.size());
        self.queues.entry(id).and_modify(|queue| queue.unpacked = queue.unpacked + size);
    }
}
