//! Reading a group: its last journal record, the checkpoint that this names, and the records since.

use std::time::Duration;

use tenure_core::basis::StoreError;
use tenure_core::records::{Answer, Record, Request, Scan};
use tenure_core::{Epoch, Moment};

use super::calls::{self, Call, Pace, Purpose};
use super::writer::Position;
use super::{Charter, Output};
use crate::stored::{self, Damage, JournalRecord, Keys, State};

/// Somebody may put a damaged record right.
const RETRY_DAMAGED: Duration = Duration::from_secs(2);

pub struct Loaded {
    pub charter: Charter,
    pub state: State,
    pub position: Position,
    pub epoch: Epoch,
}

enum Step {
    Last,
    Checkpoint { parts: u32, bytes: Vec<u8> },
    Journal { next: u64 },
}

pub struct Loader {
    charter: Charter,
    keys: Keys,
    step: Step,
    /// `None` while it is in flight.
    scan: Option<Scan>,
    state: State,
    position: Position,
    epoch: Epoch,
    pace: Pace,
    /// What the last attempts found, and how many in a row.
    damage: Option<(String, u64)>,
    pub output: Output,
}

type Damaged = (String, Damage);

impl Loader {
    pub fn new(charter: Charter) -> Self {
        let mut loader = Self {
            keys: Keys::new(&charter.group),
            charter,
            step: Step::Last,
            scan: None,
            state: State::default(),
            position: Position::default(),
            epoch: Epoch::default(),
            pace: Pace::default(),
            damage: None,
            output: Output::default(),
        };
        loader.enter(Step::Last);
        loader
    }

    /// Whether the last attempt found damage, and the next has not begun.
    pub fn is_damaged(&self) -> bool {
        self.damage.as_ref().is_some_and(|it| it.1 > 1) && self.pace.paused_until.is_some()
    }

    pub fn next_deadline(&self) -> Option<Moment> {
        self.pace.paused_until
    }

    pub fn poll_call(&mut self, now: Moment) -> Option<Call> {
        let scan = self.scan.take_if(|_| self.pace.is_free(now))?;
        Some(self.pace.call(now, Purpose::Journal, Request::Scan(scan)))
    }

    pub fn handle_answer(
        &mut self,
        now: Moment,
        result: Result<Answer, StoreError>,
    ) -> Option<Loaded> {
        let page = match calls::page(result) {
            Ok(page) if matches!(self.step, Step::Last) || page.epoch == self.epoch => page,
            other => {
                let error = other.err().unwrap_or_else(StoreError::timed_out);
                self.output.troubles.extend(self.pace.fail(now, error));
                self.enter(Step::Last);
                return None;
            }
        };
        self.epoch = page.epoch;
        match self.take(page.records) {
            Ok(false) => None,
            Ok(true) => Some(Loaded {
                charter: self.charter.clone(),
                state: std::mem::take(&mut self.state),
                position: self.position.clone(),
                epoch: self.epoch,
            }),
            Err((key, damage)) => {
                let report = calls::damage_report(&key, damage);
                // Once may be a read that a successor's checkpoint has cut across.
                let times = self.damage.take().filter(|it| it.0 == report).map_or(1, |it| it.1 + 1);
                self.output.troubles.extend((times == 2).then(|| report.clone()));
                self.pace.paused_until = (times > 1).then(|| now + RETRY_DAMAGED);
                self.damage = Some((report, times));
                self.enter(Step::Last);
                None
            }
        }
    }

    /// Returns whether all is read.
    fn take(&mut self, mut records: Vec<Record>) -> Result<bool, Damaged> {
        let base = self.position.base;
        let step = match std::mem::replace(&mut self.step, Step::Last) {
            Step::Last => {
                (self.state, self.position) = Default::default();
                let Some(last) = records.pop() else { return Ok(true) };
                self.start_from(last)?
            }
            Step::Checkpoint { mut parts, mut bytes } => {
                for record in expected(records, parts.into(), |part| {
                    self.keys.checkpoint(base.number, part as u32)
                })? {
                    bytes.extend(unseal(record)?);
                    parts += 1;
                }
                if parts < base.parts {
                    Step::Checkpoint { parts, bytes }
                } else {
                    let key = self.keys.checkpoint(base.number, 0);
                    self.state = stored::decode(&bytes).map_err(|damage| (key, damage))?;
                    self.position.checkpoint_bytes = bytes.len();
                    Step::Journal { next: base.number + 1 }
                }
            }
            Step::Journal { mut next } => {
                for record in expected(records, next, |number| self.keys.journal(number))? {
                    self.position.journal_bytes += record.value.len();
                    self.state.replay(&journal_record(record)?);
                    next += 1;
                }
                Step::Journal { next }
            }
        };
        let is_done = matches!(step, Step::Journal { next } if next > self.position.number);
        self.enter(step);
        Ok(is_done)
    }

    fn start_from(&mut self, last: Record) -> Result<Step, Damaged> {
        let number = last.key.strip_prefix(&self.keys.journal_prefix());
        let number = match number.and_then(|digits| digits.parse::<u64>().ok()) {
            Some(0) => return Err((self.keys.journal(1), Damage::Missing)),
            Some(number) if last.key == self.keys.journal(number) => number,
            _ => return Err((last.key, Damage::Contents)),
        };
        let version = Some(last.version);
        let base = journal_record(last)?.base;
        if base.number > number {
            return Err((self.keys.journal(number), Damage::Contents));
        }
        self.position = Position { number, version, base, ..Position::default() };
        Ok(match base.parts {
            0 => Step::Journal { next: 1 },
            _ => Step::Checkpoint { parts: 0, bytes: Vec::new() },
        })
    }

    fn enter(&mut self, step: Step) {
        let (journal, base) = (Scan::under(&self.keys.journal_prefix()), self.position.base);
        self.scan = Some(match step {
            Step::Last => Scan { reverse: true, limit: 1, ..journal },
            Step::Checkpoint { parts, .. } => Scan {
                from: self.keys.checkpoint(base.number, parts),
                until: self.keys.checkpoint(base.number, base.parts),
                ..journal
            },
            Step::Journal { next } => Scan {
                from: self.keys.journal(next),
                until: self.keys.journal(self.position.number.saturating_add(1)),
                ..journal
            },
        });
        self.step = step;
    }
}

/// `records`, if there are some, and their keys count up from that of `first`.
fn expected(
    records: Vec<Record>,
    first: u64,
    key: impl Fn(u64) -> String,
) -> Result<Vec<Record>, Damaged> {
    let keys = (first..).map(key).take(records.len().max(1)).enumerate();
    let mut missing = keys.filter(|(at, key)| records.get(*at).is_none_or(|it| it.key != *key));
    match missing.next() {
        Some((_, key)) => Err((key, Damage::Missing)),
        None => Ok(records),
    }
}

fn unseal(record: Record) -> Result<bytes::Bytes, Damaged> {
    stored::unseal(&record.key, record.value).map_err(|damage| (record.key, damage))
}

fn journal_record(record: Record) -> Result<JournalRecord, Damaged> {
    let key = record.key.clone();
    stored::decode(&unseal(record)?).map_err(|damage| (key, damage))
}
