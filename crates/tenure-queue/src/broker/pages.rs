//! The chunks that are in memory, and reading the others.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Duration;

use tenure_core::records::{Page, Scan};

use super::batch::Effect;
use super::calls::{self, Purpose};
use super::owner::Owner;
use crate::Message;
use crate::protocol::QueueId;
use crate::stored::{Chunk, Damage, LaneId, Place};

/// For chunks that can be read again.
const CACHE_BYTES: usize = 48 << 20;
/// For messages that are not persistent. Past this they are stored like the others.
const PINNED_BYTES: usize = 32 << 20;
/// New chunks stay in memory while their lane is no longer than this.
const SHORT_LANE_BYTES: u64 = 8 << 20;
const READ_BYTES: u64 = 1 << 20;
const READ_CHUNKS: usize = 1024;
const READS: usize = 2;
const REREAD_DAMAGED: Duration = Duration::from_secs(1);

/// Chunks by their lanes and ends.
#[derive(Default)]
pub struct Pages {
    /// With its place in `oldest_first`, unless it is pinned.
    chunks: BTreeMap<Place, (Arc<Chunk>, Option<u64>)>,
    oldest_first: BTreeMap<u64, Place>,
    pinned: BTreeSet<Place>,
    cached_bytes: usize,
    pinned_bytes: usize,
    wanted: VecDeque<Place>,
    is_wanted: BTreeSet<Place>,
    reading: Vec<PageRead>,
}

/// The read of the chunks with these ends.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PageRead {
    lane: LaneId,
    ends: RangeInclusive<u64>,
}

/// Why a live message cannot be had just now.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Miss {
    Reading,
    Damaged,
}

impl Pages {
    /// The chunk that has `offset`.
    pub fn get(&self, (lane, offset): Place) -> Option<&Arc<Chunk>> {
        let (&(found, _), (chunk, _)) = self.chunks.range((lane, offset)..).next()?;
        (found == lane && chunk.first() <= offset).then_some(chunk)
    }

    /// Returns whether there was room.
    pub fn pin(&mut self, lane: LaneId, chunk: &Arc<Chunk>) -> bool {
        let has_room = self.pinned_bytes + chunk.weight() <= PINNED_BYTES;
        if has_room {
            self.pinned_bytes += chunk.weight();
            self.pinned.insert((lane, chunk.last()));
            self.chunks.insert((lane, chunk.last()), (chunk.clone(), None));
        }
        has_room
    }

    pub fn unpin_any(&mut self) -> Option<(LaneId, Arc<Chunk>)> {
        let place = *self.pinned.first()?;
        Some((place.0, self.remove(place)?))
    }

    pub fn remove(&mut self, place: Place) -> Option<Arc<Chunk>> {
        let (chunk, age) = self.chunks.remove(&place)?;
        if let Some(age) = age {
            self.oldest_first.remove(&age);
            self.cached_bytes -= chunk.weight();
        } else {
            self.pinned.remove(&place);
            self.pinned_bytes -= chunk.weight();
        }
        Some(chunk)
    }

    pub fn remove_queue(&mut self, queue: QueueId) {
        let places = self.chunks.range(LaneId::places_of(queue)).map(|(&place, _)| place);
        places.collect::<Vec<_>>().into_iter().for_each(|place| _ = self.remove(place));
    }

    pub fn want(&mut self, place: Place) {
        if self.is_wanted.insert(place) {
            self.wanted.push_back(place);
        }
    }

    fn cache(&mut self, place: Place, chunk: Arc<Chunk>) {
        self.remove(place);
        let age = self.oldest_first.last_key_value().map_or(0, |(age, _)| age + 1);
        self.cached_bytes += chunk.weight();
        self.oldest_first.insert(age, place);
        self.chunks.insert(place, (chunk, Some(age)));
        while self.cached_bytes > CACHE_BYTES
            && let Some((_, &oldest)) = self.oldest_first.first_key_value()
        {
            self.remove(oldest);
        }
    }

    fn is_reading(&self, (lane, end): Place) -> bool {
        self.reading.iter().any(|read| read.lane == lane && read.ends.contains(&end))
    }
}

impl Owner {
    /// A live message, with when it was stored. On a miss it is read.
    pub fn fetch(&mut self, place: Place) -> Result<(Message, u64), Miss> {
        let chunk = self.pages.get(place);
        match chunk.and_then(|chunk| Some((chunk.get(place.1)?.clone(), chunk.stored_at))) {
            Some(found) => Ok(found),
            None => Err(self.miss(place)),
        }
    }

    pub fn miss(&mut self, (lane, offset): Place) -> Miss {
        let Some(end) = self.state.lane(lane).and_then(|it| it.ends.first_from(offset)) else {
            return Miss::Damaged;
        };
        let damaged = self.queues.get(&lane.queue).map(|queue| &queue.damaged);
        let damaged = damaged.filter(|damaged| !damaged.is_empty());
        match damaged.and_then(|damaged| damaged.get(&self.keys.chunk(lane, end))) {
            Some(&read_at) if self.now.moment < read_at + REREAD_DAMAGED => Miss::Damaged,
            _ => {
                self.pages.want((lane, end));
                Miss::Reading
            }
        }
    }

    /// Makes the messages of a chunk whose commit has landed deliverable.
    pub fn shelve(&mut self, lane: LaneId, chunk: Arc<Chunk>) {
        let (Some(stored), Some(queue)) = (self.state.lane(lane), self.queues.get_mut(&lane.queue))
        else {
            return;
        };
        let shelf = queue.shelf(lane.priority);
        shelf.visible = chunk.last() + 1;
        // A purge may have come between.
        if stored.live.contains(chunk.last()) || shelf.fleeting.contains(chunk.last()) {
            shelf.ready.unite(&chunk.offsets());
            if stored.live.contains(chunk.last()) && stored.bytes <= SHORT_LANE_BYTES {
                self.pages.cache((lane, chunk.last()), chunk);
            }
        }
        self.stirred.insert(lane.queue);
    }

    pub fn next_page_read(&mut self) -> Option<(Purpose, Scan)> {
        while self.pages.reading.len() < READS {
            let (lane, offset) = self.pages.wanted.pop_front()?;
            self.pages.is_wanted.remove(&(lane, offset));
            let Some(read) = self.plan_read(lane, offset) else { continue };
            let from = self.keys.chunk(lane, *read.ends.start());
            let scan =
                Scan { until: self.keys.chunk(lane, read.ends.end() + 1), ..Scan::key(&from) };
            self.pages.reading.push(read.clone());
            return Some((Purpose::Page(read), scan));
        }
        None
    }

    /// About [`READ_BYTES`] from the chunk of `offset` on, unless that one needs no reading.
    fn plan_read(&mut self, lane: LaneId, offset: u64) -> Option<PageRead> {
        let stored = self.state.lane(lane)?;
        let shelf = self.queues.get_mut(&lane.queue)?.shelf(lane.priority);
        let count = READ_BYTES / (stored.bytes / stored.live.len().max(1)).max(64);
        let is_absent = |&end: &u64| {
            let place = (lane, end);
            let is_there = self.pages.chunks.contains_key(&place) || self.pages.is_reading(place);
            end < shelf.visible && !is_there
        };
        let mut ends = stored.ends.iter_from(offset).take(READ_CHUNKS).take_while(is_absent);
        let first = ends.next()?;
        let last = ends.take_while(|&end| end < first + count).last().unwrap_or(first);
        shelf.read_ahead = Some((stored.span(first).start, last + 1));
        Some(PageRead { lane, ends: first..=last })
    }

    pub fn handle_page(&mut self, read: &PageRead, page: Option<Page>) {
        self.pages.reading.retain(|other| other != read);
        self.stirred.insert(read.lane.queue);
        self.retry_stalled();
        let (Some(page), Some(stored)) = (page, self.state.lane(read.lane)) else { return };
        // Dead chunks that wait to be deleted count towards a page too.
        let is_cut = Scan::under("").rest(&page).is_some();
        let mut values: BTreeMap<_, _> =
            page.records.into_iter().map(|record| (record.key, record.value)).collect();
        let last_key = values.last_key_value().map(|(key, _)| key.clone()).filter(|_| is_cut);
        let ends = stored.ends.iter_from(*read.ends.start());
        let mut found = Vec::new();
        for end in ends.take_while(|end| read.ends.contains(end)) {
            let key = self.keys.chunk(read.lane, end);
            if last_key.as_ref().is_some_and(|last| key > *last) {
                break;
            }
            let value = values.remove(&key).ok_or(Damage::Missing);
            let chunk = value.and_then(|value| Chunk::unseal(&key, value)).and_then(|chunk| {
                let live = stored.live.iter_from(stored.span(end).start);
                let is_whole = live.take_while(|&it| it <= end).all(|it| chunk.get(it).is_some());
                is_whole.then_some(chunk).ok_or(Damage::Contents)
            });
            found.push((end, key, chunk));
        }
        for (end, key, chunk) in found {
            match chunk {
                Ok(chunk) => {
                    self.stir(read.lane.queue).map(|queue| queue.damaged.remove(&key));
                    self.pages.cache((read.lane, end), Arc::new(chunk));
                }
                // It may be lost with the rest of the journal's end, which a commit will show.
                Err(_) if page.epoch != self.epoch => {
                    self.batch.must_commit = true;
                    self.batch.effects.push(Effect::Trust(page.epoch));
                    return self.read_pace.pause(self.now.moment);
                }
                Err(damage) => self.report_damage(read.lane.queue, key, damage),
            }
        }
    }

    pub fn report_damage(&mut self, queue: QueueId, key: String, damage: Damage) {
        let (Some(stored), Some(queue)) =
            (self.state.queues.get(&queue), self.queues.get_mut(&queue))
        else {
            return;
        };
        let report = calls::damage_report(&key, damage);
        if queue.damaged.insert(key, self.now.moment).is_none() {
            self.output.troubles.push_back(format!(
                "{report}; put it back from a backup, or give up its messages with \
                 `tenure queue purge --damaged {}`",
                stored.spec.destination
            ));
        }
    }
}
