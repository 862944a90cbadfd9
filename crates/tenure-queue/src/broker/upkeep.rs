//! What an owner does unasked: ends pauses, moves dead letters, drops expired messages, and gives
//! space back to the store.

use std::collections::{BTreeSet, VecDeque};
use std::time::Duration;

use tenure_core::Moment;
use tenure_core::records::Write;

use super::owner::Owner;
use super::pages::Miss;
use crate::protocol::QueueId;
use crate::stored::{Entry, LaneId, Offsets, Place};

pub const TICK: Duration = Duration::from_millis(250);
/// A chunk is compacted if it was thin at two looks, so not while a consumer runs through it.
const TICKS_PER_COMPACTION: u64 = 8;
const COMPACTIONS: usize = 4096;
const LEAST_SAVING: usize = 1024;
/// More dead chunks in a row than this are deleted as a range.
const SINGLE_DELETES: u64 = 64;
/// The store takes its time over each, and the whole group waits for the commit.
const RECLAIMED_PER_COMMIT: usize = 1024;
/// A lane is read for expired messages at most one part in this many of the time.
const SWEEP_REST: u32 = 20;
const LEAST_SWEEP_REST: Duration = Duration::from_secs(1);

pub struct Upkeep {
    next_tick: Moment,
    ticks: u64,
    /// Messages that wait out a pause, by its end.
    pub resting: BTreeSet<(Moment, Place)>,
    pub condemned: BTreeSet<Place>,
    /// The queues with a reader whose patience will run out.
    pub cautious: BTreeSet<QueueId>,
    reclaiming: VecDeque<LaneId>,
    /// Chunks, by their ends.
    compacting: VecDeque<Place>,
    sweeps: VecDeque<LaneId>,
    sweep: Option<Sweep>,
}

struct Sweep {
    lane: LaneId,
    offsets: std::ops::Range<u64>,
    earliest: Option<u64>,
    since: Moment,
}

impl Upkeep {
    pub fn new(now: Moment) -> Self {
        let (resting, condemned, cautious, reclaiming, compacting, sweeps) = Default::default();
        Self {
            next_tick: now,
            ticks: 0,
            resting,
            condemned,
            cautious,
            reclaiming,
            compacting,
            sweeps,
            sweep: None,
        }
    }

    pub fn next_deadline(&self) -> Moment {
        self.resting.first().map_or(self.next_tick, |it| it.0.min(self.next_tick))
    }
}

impl Owner {
    pub fn keep_up(&mut self) {
        while let Some(&(until, place)) = self.upkeep.resting.first()
            && until <= self.now.moment
        {
            self.upkeep.resting.pop_first();
            self.restore(place);
        }
        if self.upkeep.next_tick <= self.now.moment {
            self.tick();
        }
        self.move_dead_letters();
        while !self.batch.is_full()
            && self.batch.reclaimed < RECLAIMED_PER_COMMIT
            && let Some(lane) = self.upkeep.reclaiming.pop_front()
        {
            self.reclaim(lane);
        }
        while !self.batch.is_full()
            && let Some(&place) = self.upkeep.compacting.front()
            && self.compact(place) != Err(Miss::Reading)
        {
            self.upkeep.compacting.pop_front();
        }
        self.sweep();
    }

    fn tick(&mut self) {
        let upkeep = &mut self.upkeep;
        (upkeep.next_tick, upkeep.ticks) = (self.now.moment + TICK, upkeep.ticks + 1);
        self.arrivals.look_in_outbox();
        self.stirred.append(&mut upkeep.cautious);
        let compacts =
            upkeep.ticks.is_multiple_of(TICKS_PER_COMPACTION) && upkeep.compacting.is_empty();
        let sweeps = upkeep.sweeps.is_empty();
        if upkeep.reclaiming.is_empty() {
            upkeep.reclaiming.extend(self.state.doomed.keys());
        }
        for ((&id, stored), queue) in self.state.queues.iter().zip(self.queues.values_mut()) {
            for (&priority, stored) in &stored.lanes {
                let (lane, shelf) = (LaneId { queue: id, priority }, queue.shelf(priority));
                let is_due = stored.expiry.is_some_and(|at| at <= self.now.wall)
                    && shelf.next_sweep.is_none_or(|at| at <= self.now.moment)
                    && upkeep.sweep.as_ref().is_none_or(|sweep| sweep.lane != lane);
                upkeep.sweeps.extend((sweeps && is_due).then_some(lane));
                if compacts {
                    let before = std::mem::replace(&mut shelf.long_thinned, stored.thinned.clone());
                    let ends = before.iter_from(0).filter(|&end| stored.thinned.contains(end));
                    let room = COMPACTIONS - upkeep.compacting.len();
                    upkeep.compacting.extend(ends.take(room).map(|end| (lane, end)));
                }
            }
        }
        let delaying = self.state.queues.iter().filter(|it| it.1.delayed.messages > 0);
        let delaying: Vec<_> = delaying.map(|(&id, _)| id).collect();
        delaying.into_iter().for_each(|id| self.audit_delayed(id));
        self.retry_stalled();
    }

    fn move_dead_letters(&mut self) {
        let mut next = self.upkeep.condemned.first().copied();
        while let Some(place) = next.filter(|_| !self.batch.is_full()) {
            // What holds one up holds up the rest of its lane.
            let mut after = (place.0, u64::MAX);
            if self.dead_letter(place) {
                self.upkeep.condemned.remove(&place);
                after = place;
            }
            next = self.upkeep.condemned.range(after..).next().copied();
        }
    }

    fn reclaim(&mut self, lane: LaneId) {
        let Some(all) = self.state.doomed.get(&lane) else { return };
        let room = RECLAIMED_PER_COMMIT - self.batch.reclaimed;
        let mut doomed = all.iter_from(0).take(room).peekable();
        let mut reclaimed = Offsets::default();
        while let Some(&first) = doomed.peek().filter(|_| !self.batch.is_full()) {
            let next_live = self.state.lane(lane).and_then(|it| it.ends.first_from(first));
            let next_live = next_live.unwrap_or(u64::MAX);
            let run: Offsets =
                std::iter::from_fn(|| doomed.next_if(|&it| it < next_live)).collect();
            let key = |end| self.keys.chunk(lane, end);
            match run.last_before(next_live).filter(|_| run.len() > SINGLE_DELETES) {
                Some(last) => {
                    self.batch
                        .writes
                        .push(Write::Delete { from: key(first), until: key(last + 1) });
                }
                None => {
                    self.batch.writes.extend(run.iter_from(0).map(|it| Write::delete(&key(it))))
                }
            }
            run.iter_from(0).for_each(|end| _ = self.pages.remove((lane, end)));
            reclaimed.unite(&run);
        }
        drop(doomed);
        self.upkeep.reclaiming.extend((reclaimed.len() < all.len()).then_some(lane));
        self.batch.reclaimed += reclaimed.len() as usize;
        self.record(Entry::Reclaimed(lane, reclaimed));
    }

    /// Writes a chunk again without its dead messages, if they are most of it.
    fn compact(&mut self, place @ (lane, end): Place) -> Result<(), Miss> {
        let stored = self.state.lane(lane).filter(|stored| stored.thinned.contains(end));
        let Some(stored) = stored else { return Ok(()) };
        let Some(live) = stored.live.first_from(stored.span(end).start) else { return Ok(()) };
        let Some(chunk) = self.pages.get((lane, live)) else { return Err(self.miss((lane, live))) };
        let survivors = chunk.survivors(&stored.live);
        let saving = chunk.weight() - survivors.weight();
        if saving >= survivors.weight().max(LEAST_SAVING) {
            let key = self.keys.chunk(lane, end);
            self.batch.bytes += survivors.weight();
            self.batch.writes.push(Write::Put { value: survivors.seal(&key), key });
            self.pages.remove(place);
        }
        self.record(Entry::Compacted(lane, end));
        Ok(())
    }

    /// Drops the expired messages that no consumer comes to, one lane at a time.
    fn sweep(&mut self) {
        while let Some(mut sweep) = self.upkeep.sweep.take().or_else(|| self.begin_sweep()) {
            if !self.go_on_sweeping(&mut sweep) {
                self.upkeep.sweep = Some(sweep);
                return;
            }
            self.pack();
            let Some(queue) = self.queues.get_mut(&sweep.lane.queue) else { continue };
            let shelf = queue.shelf(sweep.lane.priority);
            let rest = (self.now.moment.since(sweep.since) * SWEEP_REST).max(LEAST_SWEEP_REST);
            shelf.next_sweep = Some(self.now.moment + rest);
            let earliest = sweep.earliest.into_iter().chain(shelf.newest_expiry).min();
            self.record(Entry::Swept(sweep.lane, earliest));
        }
    }

    fn begin_sweep(&mut self) -> Option<Sweep> {
        let lane = self.upkeep.sweeps.pop_front()?;
        self.pack();
        self.queues.get_mut(&lane.queue)?.shelf(lane.priority).newest_expiry = None;
        let offsets = 0..self.state.lane(lane)?.next;
        Some(Sweep { lane, offsets, earliest: None, since: self.now.moment })
    }

    /// Returns whether it is through.
    fn go_on_sweeping(&mut self, sweep: &mut Sweep) -> bool {
        let lane = sweep.lane;
        loop {
            let (Some(stored), Some(queue)) = (self.state.lane(lane), self.queues.get(&lane.queue))
            else {
                return true;
            };
            let Some(shelf) = queue.shelves.get(&lane.priority) else { return true };
            let next = [&stored.live, &shelf.fleeting].map(|it| it.first_from(sweep.offsets.start));
            let next = next.into_iter().flatten().min().filter(|it| sweep.offsets.contains(it));
            let Some(offset) = next else { return true };
            if offset >= shelf.visible || self.batch.is_full() {
                return false;
            }
            // One that a client may yet claim is not the broker's to drop.
            let is_free = shelf.ready.contains(offset) && queue.awaited.is_empty();
            let place = (lane, offset);
            match self.fetch(place) {
                Ok((message, _)) if is_free && self.has_expired(&message) => {
                    self.expire(place, &message);
                }
                Ok((message, _)) => {
                    let expires = message.attributes().expires;
                    sweep.earliest = sweep.earliest.into_iter().chain(expires).min();
                }
                Err(Miss::Reading) => return false,
                Err(Miss::Damaged) => {}
            }
            sweep.offsets.start = offset + 1;
        }
    }
}
