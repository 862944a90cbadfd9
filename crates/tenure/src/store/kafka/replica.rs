//! One process's replay of the journal.

use std::collections::HashMap;
use std::sync::Arc;

use krafka::__private::protocol::{RecordBatch, TimestampType};
use tenure_core::rules::{MemoryState, Tables, WallTime};
use tokio::sync::oneshot;

use super::entry::{Decoded, Entry, FORMAT, Part, State, Step};
use super::errors::{Fallible, unknown};
use super::follower::Fold;
use super::partition::Mark;
use crate::basis::{Call, Epoch, Profile, Reply};
use crate::store::any_cluster;
use crate::store::hints::Subscribers;
use crate::{MemberId, Name};

/// A snapshot is due after this many entries, if they also outweigh the last one.
const ENTRIES_PER_SNAPSHOT: u64 = 256;

/// It is due after this long too, so that no retention that a topic may have outruns it.
const SNAPSHOT_AGE: WallTime = 3_600_000_000;

pub struct Replica {
    state: Option<State>,
    /// What was read while there was no state to apply it to.
    backlog: Vec<(Mark, WallTime, Entry)>,
    has_strays: bool,
    other_format: Option<i64>,
    last: Option<Mark>,
    /// The broker's clock at the last entry.
    pub time: WallTime,
    /// The epoch of a history that the topic no longer has, until that is reported.
    pub lost: Option<Epoch>,
    pub waiters: HashMap<u64, oneshot::Sender<Fallible<Answer>>>,
    since: SinceSnapshot,
    subscribers: Arc<Subscribers>,
}

/// The newest point to start from, and what has come after it.
#[derive(Default)]
struct SinceSnapshot {
    offset: i64,
    time: WallTime,
    size: usize,
    entries: u64,
    bytes: usize,
}

pub struct Answer {
    pub reply: Reply,
    /// The member that the call ended, with all that it held or awaited.
    pub ended: Option<(Profile, Vec<Name>)>,
}

pub struct Snapshot {
    pub after: Mark,
    pub text: String,
    /// The offset from which the one before it can be loaded.
    pub previous: i64,
}

impl Replica {
    pub fn new(subscribers: Arc<Subscribers>) -> Self {
        Self {
            state: None,
            backlog: Vec::new(),
            has_strays: false,
            other_format: None,
            last: None,
            time: 0,
            lost: None,
            waiters: HashMap::new(),
            since: SinceSnapshot::default(),
            subscribers,
        }
    }

    pub fn state(&mut self) -> Fallible<&mut State> {
        if let Some(found) = self.other_format {
            return Err(crate::store::other_format(found, FORMAT));
        }
        self.state.as_mut().ok_or_else(|| unknown("the journal has nothing to start from"))
    }

    /// Whether the topic has records, and none of them is Tenure's.
    pub fn is_somebody_elses(&self) -> bool {
        self.has_strays && self.backlog.is_empty()
    }

    /// Only every seventh entry asks for one, so that few writers take it on at once.
    pub fn wants_snapshot(&self) -> bool {
        let SinceSnapshot { time, size, entries, bytes, .. } = self.since;
        let is_long = entries >= ENTRIES_PER_SNAPSHOT && bytes >= size;
        (is_long || self.time.abs_diff(time) > SNAPSHOT_AGE as u64) && entries % 7 == 0
    }

    pub fn snapshot(&mut self) -> Fallible<Snapshot> {
        let text = serde_json::to_string(self.state()?).expect("the state is plain data");
        let after = self.last.expect("a state comes from an entry");
        Ok(Snapshot { after, text, previous: self.since.offset.min(after.offset) })
    }

    fn enter(&mut self, mark: Mark, time: WallTime, entry: Entry) {
        match entry {
            Entry::Begin { at, generation } if at == mark.offset => {
                self.state = Some(State { generation, tables: MemoryState::default() });
                self.since = SinceSnapshot { offset: at, time, ..SinceSnapshot::default() };
                self.backlog = Vec::new();
            }
            entry if self.state.is_none() => {
                self.backlog.push((mark, time, entry));
                self.load();
            }
            Entry::Step(step) => self.step(&step, time),
            Entry::Part(part) if part.index + 1 == part.count => {
                let (offset, size) = (part.after.offset, self.since.size.max(part.text.len()));
                let size = if part.count == 1 { part.text.len() } else { size };
                self.since = SinceSnapshot { offset, time, size, entries: 0, bytes: 0 };
            }
            Entry::Part(part) => self.since.size = part.text.len() * part.count,
            Entry::Discard(cluster) => {
                self.state.iter_mut().for_each(|state| state.tables.discard(&cluster));
            }
            Entry::Begin { .. } => {}
        }
    }

    /// Starts from the snapshot that the backlog's last entry completes, if it is of this history.
    fn load(&mut self) -> Option<()> {
        let Some((_, _, Entry::Part(last))) = self.backlog.last() else { return None };
        let parts = self.backlog.iter().filter_map(|(_, _, entry)| match entry {
            Entry::Part(part) if part.nonce == last.nonce => Some(part),
            _ => None,
        });
        let parts: Vec<&Part> = parts.collect();
        parts.iter().map(|part| part.index).eq(0..last.count).then_some(())?;
        let covered = self.backlog.iter().position(|&(mark, ..)| mark == last.after)?;
        let text: String = parts.iter().map(|part| part.text.as_str()).collect();
        self.state = Some(serde_json::from_str(&text).ok()?);
        for (mark, time, entry) in std::mem::take(&mut self.backlog).into_iter().skip(covered + 1) {
            self.enter(mark, time, entry);
        }
        Some(())
    }

    fn step(&mut self, step: &Step, time: WallTime) {
        let Some(state) = &mut self.state else { return };
        let waiter = self.waiters.remove(&step.nonce);
        let tables = &mut state.tables.tables(&step.cluster);
        let ending = match step.call {
            Call::End { member, .. } if waiter.is_some() => stakes(tables, member),
            _ => None,
        };
        let answer = step.apply(tables, time).map(|applied| {
            for (member, hint) in applied.hints {
                self.subscribers.send(member, hint);
            }
            let ended = ending.filter(|_| applied.reply == Reply::Done(true));
            Answer { reply: applied.reply, ended }
        });
        if let Some(waiter) = waiter {
            _ = waiter.send(answer);
        }
    }
}

fn stakes(tables: &mut dyn Tables, member: MemberId) -> Option<(Profile, Vec<Name>)> {
    let held = tables.held_by(member).ok()?.into_iter().map(|(name, _)| name);
    let names = held.chain(tables.awaited_by(member).ok()?).collect();
    Some((tables.member(member).ok()??.profile, names))
}

impl Fold for Replica {
    fn take(&mut self, mark: Mark, batch: RecordBatch) {
        // Tenure's batches have one record, and no time but the broker's is the same for all.
        let decoded = match &batch.records[..] {
            [record] => Entry::decode(record),
            _ => Decoded::Stray,
        };
        let is_stamped = batch.attributes.timestamp_type == TimestampType::LogAppendTime;
        match decoded {
            _ if self.other_format.is_some() => {}
            Decoded::Entry(entry) if is_stamped => {
                (self.last, self.time) = (Some(mark), batch.max_timestamp.saturating_mul(1000));
                self.since.entries += 1;
                self.since.bytes += batch.records[0].value.as_ref().map_or(0, |it| it.len());
                self.enter(mark, self.time, *entry);
            }
            Decoded::Entry(_) => {}
            Decoded::OtherFormat(found) => self.other_format = Some(found),
            Decoded::Stray => self.has_strays = true,
        }
    }

    fn restart(&mut self, lost: bool) {
        let any = any_cluster();
        let epoch = self.state.as_mut().and_then(|it| it.tables.tables(&any).store().ok());
        *self = Self {
            lost: self.lost.max(epoch.filter(|_| lost).map(|store| store.epoch)),
            waiters: std::mem::take(&mut self.waiters),
            ..Self::new(self.subscribers.clone())
        };
    }
}
