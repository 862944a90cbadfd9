//! Writing the journal: one commit at a time, each until its outcome is known.

use std::collections::VecDeque;

use tenure_core::basis::StoreError;
use tenure_core::records::{Answer, Commit, Request, Scan, Version, Write};
use tenure_core::{Moment, Name, Token};

use super::Charter;
use super::calls::{Call, Pace, Purpose};
use crate::stored::{self, Base, Entry, JournalRecord, Keys, State};

const PART_BYTES: usize = 1 << 20;
/// A checkpoint is due after so many journal records or this many bytes, and later if it would be
/// large. That bounds both what a takeover reads and what checkpoints add to the writing.
const BYTES_PER_CHECKPOINT: usize = 256 << 10;
const CHECKPOINT_BYTES_PER_RECORD: usize = 1024;

/// The end of the journal.
#[derive(Clone, Debug, Default)]
pub struct Position {
    pub number: u64,
    pub version: Option<Version>,
    pub base: Base,
    pub checkpoint_bytes: usize,
    /// Since the checkpoint.
    pub journal_bytes: usize,
}

/// What became of the commit in flight.
pub enum Written {
    Committed,
    /// A copy whose answer was lost is in the store. Only a later write shows that it will stay.
    Found,
    Diverged,
    NotYet(Option<String>),
}

struct Flight {
    commit: Commit,
    /// Whether it has met a conflict, which is its own earlier copy or else a store that differs.
    is_in_question: bool,
    is_called: bool,
}

pub struct Writer {
    keys: Keys,
    fence: (Name, Token),
    checkpoint_after: usize,
    position: Position,
    /// A checkpoint that is being written, with the parts that are left.
    unwritten: Option<(Base, VecDeque<Write>)>,
    flight: Option<Flight>,
    pace: Pace,
}

impl Writer {
    pub fn new(charter: &Charter, position: Position) -> Self {
        Self {
            keys: Keys::new(&charter.group),
            fence: (charter.lease.clone(), charter.token),
            checkpoint_after: charter.checkpoint_after,
            position,
            unwritten: None,
            flight: None,
            pace: Pace::default(),
        }
    }

    pub fn is_busy(&self) -> bool {
        self.flight.is_some()
    }

    /// Whether it needs commits to finish a checkpoint.
    pub fn has_unwritten(&self) -> bool {
        self.unwritten.is_some()
    }

    pub fn next_number(&self) -> u64 {
        self.position.number + 1
    }

    pub fn next_deadline(&self) -> Option<Moment> {
        self.pace.paused_until.filter(|_| self.is_busy())
    }

    /// Starts the commit of `entries`, which have led to `state`, and `writes`.
    pub fn start(&mut self, state: &State, entries: Vec<Entry>, mut writes: Vec<Write>) {
        let before = (self.keys.journal(self.position.number), self.position.version);
        if self.position.number == 0 {
            writes.push(Write::Put { key: before.0.clone(), value: Vec::new() });
        }
        self.position.number += 1;
        self.write_checkpoint(state, &mut writes);
        let key = self.keys.journal(self.position.number);
        let record = JournalRecord { token: self.fence.1, base: self.position.base, entries };
        let payload = stored::encode(&record);
        self.position.journal_bytes += payload.len();
        writes.push(put(key.clone(), &payload));
        let (fence, expect) = (Some(self.fence.clone()), vec![before, (key, None)]);
        let commit = Commit { fence, expect, writes, ..Commit::default() };
        self.flight = Some(Flight { commit, is_in_question: false, is_called: false });
    }

    pub fn poll_call(&mut self, now: Moment) -> Option<Call> {
        let flight = self.flight.as_mut().filter(|it| !it.is_called && self.pace.is_free(now))?;
        flight.is_called = true;
        let request = match flight.is_in_question {
            true => Request::Scan(Scan::key(&self.keys.journal(self.position.number))),
            false => Request::Commit(flight.commit.clone()),
        };
        Some(self.pace.call(now, Purpose::Journal, request))
    }

    pub fn handle_answer(&mut self, now: Moment, result: Result<Answer, StoreError>) -> Written {
        let Some(flight) = &mut self.flight else { return Written::NotYet(None) };
        flight.is_called = false;
        let (version, written) = match result {
            Ok(Answer::Committed(version)) => (version, Written::Committed),
            Ok(Answer::Page(page)) => match (page.records.first(), flight.commit.writes.last()) {
                (Some(found), Some(Write::Put { value, .. })) if found.value == *value => {
                    (found.version, Written::Found)
                }
                _ => return Written::Diverged,
            },
            Ok(Answer::Conflict) => {
                flight.is_in_question = true;
                return Written::NotYet(None);
            }
            // In a new epoch the grant passes again once the member has vouched for it.
            Ok(_) => {
                self.pace.pause(now);
                return Written::NotYet(None);
            }
            Err(error) => return Written::NotYet(self.pace.fail(now, error)),
        };
        self.pace.succeed();
        (self.position.version, self.flight) = (Some(version), None);
        written
    }

    /// Adds one part of a checkpoint, if one is due or under way.
    fn write_checkpoint(&mut self, state: &State, writes: &mut Vec<Write>) {
        let Position { number, base: old, checkpoint_bytes, journal_bytes, .. } = self.position;
        let records = self.checkpoint_after.max(checkpoint_bytes / CHECKPOINT_BYTES_PER_RECORD);
        let is_due = number - old.number >= records as u64
            || journal_bytes >= BYTES_PER_CHECKPOINT.max(checkpoint_bytes);
        if is_due && self.unwritten.is_none() {
            let bytes = stored::encode(state);
            let parts = bytes.chunks(PART_BYTES).zip(0..);
            let parts: VecDeque<_> =
                parts.map(|(part, index)| put(self.keys.checkpoint(number, index), part)).collect();
            (self.position.checkpoint_bytes, self.position.journal_bytes) = (bytes.len(), 0);
            self.unwritten = Some((Base { number, parts: parts.len() as u32 }, parts));
        }
        writes.extend(self.unwritten.as_mut().and_then(|(_, parts)| parts.pop_front()));
        if let Some((new, _)) = self.unwritten.take_if(|(_, parts)| parts.is_empty()) {
            let (keys, from, until) = (&self.keys, old.number, new.number);
            writes.extend([
                Write::Delete { from: keys.journal(from.max(1)), until: keys.journal(until) },
                Write::Delete {
                    from: keys.checkpoint_prefix(from),
                    until: keys.checkpoint_prefix(until),
                },
            ]);
            self.position.base = new;
        }
    }
}

fn put(key: String, payload: &[u8]) -> Write {
    Write::Put { value: stored::seal(&key, payload.len(), |value| value.extend(payload)), key }
}
