//! Messages that come from the store: those whose delay is over, and the outbox.
//!
//! Each is deleted in the commit that appends it, and its source is not read again before that has
//! landed. The outbox has no cursor, since transactions commit in another order than they number.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::Duration;

use tenure_core::Moment;
use tenure_core::records::{Page, Record, Scan, Write};

use super::batch::Effect;
use super::calls::{self, Purpose};
use super::operations::Halt;
use super::owner::Owner;
use super::upkeep::TICK;
use crate::protocol::QueueId;
use crate::stored::{Chunk, Damage, Entry, outbox};

const RECORDS_PER_READ: u32 = 1024;
/// How many queues' delayed messages may be on their way at once.
const DUE_READS: usize = 4;
const FIRST_PAUSE: Duration = Duration::from_millis(2);
/// Somebody may put a damaged record right.
const REREAD_MILLIS: u64 = 2000;
const MOST_REPORTED: usize = 10_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    Outbox,
    /// A queue's messages that are due, under this generation of its [`Delays`].
    Due(QueueId, u64),
    /// Its first message that is not.
    Later(QueueId),
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Taken {
    Nothing,
    Part,
    Whole,
}

#[derive(Default)]
struct Delays {
    /// When to look next.
    due: Option<u64>,
    /// How many reads and commits must end before that.
    busy: u32,
    /// Rises when what has been read may have been deleted.
    generation: u64,
}

#[derive(Default)]
pub struct Arrivals {
    outbox_is_wanted: bool,
    outbox_is_busy: bool,
    /// The next of the quick looks that follow a find, and the pause before it. Of transactions that
    /// overlap, only one wakes the owner.
    pub second_look: Option<(Moment, Duration)>,
    /// The last key of a page from which nothing could be taken. The next read starts after it.
    outbox_stuck_at: Option<String>,
    /// The outbox's records that were left, and said to be.
    reported: BTreeSet<String>,
    delays: BTreeMap<QueueId, Delays>,
    /// Those of `delays` that are not busy, by when they are due.
    agenda: BTreeSet<(u64, QueueId)>,
    due_reads: usize,
    /// Where to look for a queue's next delayed message.
    later: VecDeque<(QueueId, u64)>,
    read: VecDeque<(Source, VecDeque<Record>)>,
}

impl Arrivals {
    pub fn look_in_outbox(&mut self) {
        self.outbox_is_wanted = true;
    }

    pub fn next_due(&self) -> Option<u64> {
        self.agenda.first().map(|it| it.0).filter(|_| self.due_reads < DUE_READS)
    }

    pub fn expect(&mut self, queue: QueueId, due: u64) {
        self.change(queue, |it| it.due = Some(it.due.map_or(due, |earlier| earlier.min(due))));
    }

    pub fn close(&mut self, queue: QueueId) {
        self.change(queue, |it| (it.busy, it.generation) = (it.busy + 1, it.generation + 1));
        self.expect(queue, 0);
    }

    pub fn reopen(&mut self, source: Source) {
        match source {
            Source::Outbox => self.outbox_is_busy = false,
            Source::Due(queue, _) | Source::Later(queue) => {
                self.change(queue, |it| it.busy = it.busy.saturating_sub(1));
            }
        }
    }

    pub fn forget(&mut self, queue: QueueId) {
        self.change(queue, |it| (it.due, it.generation) = (None, it.generation + 1));
    }

    fn change(&mut self, queue: QueueId, change: impl FnOnce(&mut Delays)) {
        let delays = self.delays.entry(queue).or_default();
        delays.due.map(|due| self.agenda.remove(&(due, queue)));
        change(delays);
        match (delays.due, delays.busy) {
            (None, 0) => _ = self.delays.remove(&queue),
            (Some(due), 0) => _ = self.agenda.insert((due, queue)),
            _ => {}
        }
    }

    fn is_current(&self, queue: QueueId, generation: u64) -> bool {
        self.delays.get(&queue).is_some_and(|delays| delays.generation == generation)
    }
}

impl Owner {
    pub fn next_arrivals_read(&mut self) -> Option<(Purpose, Scan)> {
        let (arrivals, keys) = (&mut self.arrivals, &self.keys);
        let (source, scan) = if arrivals.outbox_is_wanted && !arrivals.outbox_is_busy {
            (arrivals.outbox_is_wanted, arrivals.outbox_is_busy) = (false, true);
            let mut scan = Scan { limit: RECORDS_PER_READ, ..Scan::under(&keys.outbox_prefix()) };
            scan.from =
                arrivals.outbox_stuck_at.take().map_or(scan.from, |it| Scan::key(&it).until);
            (Source::Outbox, scan)
        } else if let Some((queue, from)) = arrivals.later.pop_front() {
            let all = Scan::under(&keys.delayed_prefix(queue));
            (Source::Later(queue), Scan { from: keys.due(queue, from), limit: 1, ..all })
        } else {
            arrivals.next_due().filter(|&due| due <= self.now.wall)?;
            let (_, queue) = *arrivals.agenda.first()?;
            arrivals.change(queue, |it| (it.due, it.busy) = (None, 2));
            arrivals.due_reads += 1;
            arrivals.later.push_back((queue, self.now.wall + 1));
            let (until, all) = (keys.due(queue, self.now.wall + 1), keys.delayed_prefix(queue));
            let source = Source::Due(queue, arrivals.delays.get(&queue)?.generation);
            (source, Scan { until, limit: RECORDS_PER_READ, ..Scan::under(&all) })
        };
        Some((Purpose::Arrivals(source), scan))
    }

    pub fn handle_arrivals(&mut self, source: Source, page: Option<Page>) {
        match (source, page) {
            (Source::Later(queue), page) => {
                let first = page.as_ref().and_then(|page| page.records.first());
                if let Some(delayed) = first.and_then(|it| self.keys.read_delayed(queue, &it.key)) {
                    self.arrivals.expect(queue, delayed.due);
                    self.clear_missing(queue);
                } else if page.is_none() {
                    self.arrivals.expect(queue, 0);
                }
                self.arrivals.reopen(source);
            }
            (source, page) => {
                if let (Source::Due(queue, _), None) = (source, &page) {
                    self.arrivals.expect(queue, 0);
                }
                let records = page.map(|page| page.records).unwrap_or_default();
                self.arrivals.read.push_back((source, records.into()));
            }
        }
    }

    /// Moves what has been read into the batch, as far as that has room.
    pub fn take_arrivals(&mut self) {
        self.take_what_was_read();
        if let Some((_, pause)) = self.arrivals.second_look.take_if(|it| it.0 <= self.now.moment) {
            self.arrivals.look_in_outbox();
            self.arrivals.second_look =
                (pause < TICK).then(|| (self.now.moment + pause, pause * 2));
        }
    }

    fn take_what_was_read(&mut self) {
        while let Some((source, mut records)) = self.arrivals.read.pop_front() {
            let (mut has_taken, last) = (false, records.back().map(|record| record.key.clone()));
            while !self.batch.is_full()
                && let Some(record) = records.pop_front()
            {
                let taken = match source {
                    Source::Due(queue, generation)
                        if self.arrivals.is_current(queue, generation) =>
                    {
                        self.take_due(queue, record)
                    }
                    Source::Outbox => self.take_enqueued(record),
                    _ => Taken::Nothing,
                };
                has_taken |= taken != Taken::Nothing;
                if taken == Taken::Part {
                    // Nothing may pass it.
                    records.clear();
                }
            }
            // There may be more than one read gives.
            match source {
                Source::Due(queue, _) if has_taken => self.arrivals.expect(queue, 0),
                Source::Outbox if has_taken => {
                    self.arrivals.second_look = Some((self.now.moment, FIRST_PAUSE));
                }
                Source::Outbox if records.is_empty() => self.arrivals.outbox_stuck_at = last,
                _ => {}
            }
            if !records.is_empty() {
                return self.arrivals.read.push_front((source, records));
            }
            self.arrivals.due_reads -= usize::from(source != Source::Outbox);
            self.batch.effects.push(Effect::Reopen(source));
        }
    }

    fn take_due(&mut self, queue: QueueId, Record { key, value, .. }: Record) -> Taken {
        let delayed = self.keys.read_delayed(queue, &key).ok_or(Damage::Contents);
        match delayed.and_then(|delayed| Ok((delayed, Chunk::unseal(&key, value)?))) {
            Ok((delayed, chunk)) => {
                chunk.messages().iter().for_each(|(_, it)| self.append(queue, it.clone()));
                self.queues.entry(queue).and_modify(|queue| _ = queue.damaged.remove(&key));
                self.batch.writes.push(Write::delete(&key));
                self.record(Entry::Undelayed(queue, delayed.size));
                self.clear_missing(queue);
                Taken::Whole
            }
            Err(damage) => {
                self.report_damage(queue, key, damage);
                self.arrivals.expect(queue, self.now.wall + REREAD_MILLIS);
                Taken::Nothing
            }
        }
    }

    fn take_enqueued(&mut self, Record { key, value, .. }: Record) -> Taken {
        let trouble = match outbox::decode(&value).map(|it| self.send_in_part(&it.0, it.1)) {
            Ok(Ok(None)) => {
                self.arrivals.reported.remove(&key);
                self.batch.writes.push(Write::delete(&key));
                return Taken::Whole;
            }
            Ok(Ok(Some(last))) => {
                self.batch.bytes += value.len();
                self.batch.writes.push(Write::Put { key, value: outbox::rest(&value, last) });
                return Taken::Part;
            }
            Ok(Err(Halt::Stalled)) => return Taken::Nothing,
            Ok(Err(Halt::Refused(cause))) => {
                format!("the record '{key}' stays in the outbox: {cause}")
            }
            Err(damage) => calls::damage_report(&key, damage),
        };
        if self.arrivals.reported.len() < MOST_REPORTED && self.arrivals.reported.insert(key) {
            self.output.troubles.push_back(trouble);
        }
        Taken::Nothing
    }

    /// Reports the delayed messages that the queue should have, if the store has shown none.
    pub fn audit_delayed(&mut self, id: QueueId) {
        let (Some(stored), Some(queue)) = (self.state.queues.get(&id), self.queues.get_mut(&id))
        else {
            return;
        };
        if queue.delayed_in_flight == 0 && !self.arrivals.delays.contains_key(&id) {
            queue.delayed_missing = stored.delayed;
            self.report_damage(id, self.keys.delayed_prefix(id), Damage::Missing);
            self.arrivals.expect(id, self.now.wall + REREAD_MILLIS);
        }
    }

    /// The queue has delayed messages after all, so what is missing is counted again after those.
    fn clear_missing(&mut self, id: QueueId) {
        let queue = self.queues.get_mut(&id).filter(|queue| !queue.damaged.is_empty());
        queue.map(|queue| queue.damaged.remove(&self.keys.delayed_prefix(id)));
    }
}
