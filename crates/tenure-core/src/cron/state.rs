//! The record of one job: how far its ticks are accounted for, and those that have yet to end.

use serde::{Deserialize, Serialize};

use super::book::Timetable;
use super::clock::{SECOND, timestamp, wall_time};
use super::keys::JobKey;
use super::spent::Spent;
use super::{Outcome, RunRecord};
use crate::node::NodeId;
use crate::node::keys::put;
use crate::records::Write;
use crate::rules::WallTime;
use crate::{Name, Token};

/// The most runs of one job at a time.
pub(super) const MOST_RUNNING: usize = 256;
/// The most ticks of one job that wait for a further attempt.
pub(super) const MOST_RETRYING: usize = 100;
pub(super) const TOO_MANY_RETRIES: &str = "too many retries were waiting";
/// How long the record and history of a job that is gone are kept, in case it comes back.
pub(super) const KEPT_FOR: WallTime = 7 * 24 * 3600 * SECOND;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct JobState {
    pub name: Name,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub local: Option<Box<Local>>,
    /// Every tick up to here is open, or in the log.
    pub cursor: WallTime,
    /// The activation that the cursor has been brought up to.
    pub since: WallTime,
    /// Of an at-start job: the last few starts that it was queued for. Nodes can share a label.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub boots: Vec<WallTime>,
    /// The last loss of history that the cursor has been brought past.
    pub gap: WallTime,
    pub spent: Spent,
    pub open: Vec<Open>,
    pub paused: bool,
    /// The end of a pause whose ticks are not all recorded yet.
    pub resumed: Option<WallTime>,
    /// The numbers of the entries in its log.
    pub log: std::ops::Range<u64>,
    pub last: Option<Last>,
    pub last_success: Option<WallTime>,
    /// The first tick that was missed since the last start.
    pub behind: Option<WallTime>,
    /// Since when it is in no crontab that counts or, if it is local, without its node.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub gone_since: Option<WallTime>,
    /// The grant of the node on which a hook still has the lease that all its runs share.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub hook: Option<Token>,
}

/// What the record of a local job has instead of a line in the book.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Local {
    pub host: Name,
    /// `None` once its node no longer has it.
    pub timetable: Option<Timetable>,
}

/// The gist of the last entry in the log.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Last {
    pub tick: WallTime,
    pub outcome: Outcome,
    pub node: Option<Name>,
}

/// Why a job is to run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Cause {
    Schedule,
    Operator,
    Start,
}

/// One attempt at a tick, which has not ended.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Open {
    pub tick: WallTime,
    pub cause: Cause,
    pub attempt: u32,
    /// The nodes of the attempts that failed.
    pub failed_on: Vec<NodeId>,
    pub cancelled: bool,
    pub stage: Stage,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Stage {
    Waiting {
        not_before: WallTime,
        /// The last loss of history when it was queued. In a later one it may have started.
        gap: WallTime,
        /// Whether it is late because it waited for another run, which is no reason to miss it.
        patient: bool,
    },
    Running(Holder),
    /// It is in the log as unknown, but its node may yet be heard from.
    Lost {
        holder: Holder,
        replaced: bool,
    },
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Holder {
    pub node: NodeId,
    pub label: Name,
    pub token: Token,
    pub since: WallTime,
    /// The last loss of history when it was claimed.
    pub gap: WallTime,
}

/// Tells one node's claim of one attempt from every other.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Claim {
    pub tick: WallTime,
    pub cause: Cause,
    pub attempt: u32,
    pub token: Token,
}

impl Open {
    pub fn new(tick: WallTime, cause: Cause, gap: WallTime) -> Self {
        let stage = Stage::Waiting { not_before: 0, gap, patient: false };
        Self { tick, cause, attempt: 1, failed_on: Vec::new(), cancelled: false, stage }
    }

    pub fn holder(&self) -> Option<&Holder> {
        match &self.stage {
            Stage::Running(holder) | Stage::Lost { holder, .. } => Some(holder),
            Stage::Waiting { .. } => None,
        }
    }

    pub fn claim(&self) -> Option<Claim> {
        let Self { tick, cause, attempt, .. } = *self;
        self.holder().map(|holder| Claim { tick, cause, attempt, token: holder.token })
    }

    pub fn is_waiting(&self) -> bool {
        matches!(self.stage, Stage::Waiting { .. })
    }

    pub fn is_running(&self) -> bool {
        matches!(self.stage, Stage::Running(_))
    }

    pub fn is_lost(&self) -> bool {
        matches!(self.stage, Stage::Lost { .. })
    }

    /// Whether it is a tick of the schedule that waits for its first attempt.
    pub fn is_fresh(&self) -> bool {
        self.is_waiting() && self.cause == Cause::Schedule && self.attempt == 1
    }

    /// Whether it waits for an attempt after the first.
    pub fn is_retrying(&self) -> bool {
        self.is_waiting() && self.attempt > 1
    }

    pub fn record(&self, job: &Name, outcome: Outcome) -> RunRecord {
        RunRecord {
            manual: self.cause == Cause::Operator,
            node: self.holder().map(|holder| holder.label.clone()),
            attempt: if self.is_waiting() && self.attempt == 1 { 0 } else { self.attempt },
            started: self.holder().map(|holder| timestamp(holder.since)),
            ..RunRecord::new(job, timestamp(self.tick), outcome)
        }
    }
}

impl JobState {
    pub fn new(name: Name) -> Self {
        Self {
            name,
            local: None,
            cursor: 0,
            since: 0,
            boots: Vec::new(),
            gap: 0,
            spent: Spent::default(),
            open: Vec::new(),
            paused: false,
            resumed: None,
            log: 0..0,
            last: None,
            last_success: None,
            behind: None,
            gone_since: None,
            hook: None,
        }
    }

    pub fn host(&self) -> Option<&Name> {
        self.local.as_ref().map(|local| &local.host)
    }

    /// How many ticks wait for a further attempt.
    pub fn retrying(&self) -> usize {
        self.open.iter().filter(|open| open.is_retrying()).count()
    }

    /// The cursor for a schedule that was activated at `since`.
    pub fn cursor_under(&self, since: WallTime) -> WallTime {
        if self.since == since { self.cursor } else { self.cursor.max(since) }
    }

    /// The writes that store it, add `records` to its log, and trim that towards `kept` entries.
    pub fn store(&mut self, key: JobKey, records: &mut [RunRecord], kept: usize) -> Vec<Write> {
        for record in records.iter_mut() {
            record.node = record.node.take().or_else(|| self.host().cloned());
            let tick = wall_time(record.through.unwrap_or(record.scheduled));
            self.last = Some(Last { tick, outcome: record.outcome, node: record.node.clone() });
        }
        let mut writes = Vec::new();
        for record in &records[records.len().saturating_sub(kept)..] {
            writes.push(put(key.entry(self.log.end), record));
            self.log.end = self.log.end.saturating_add(1);
        }
        // Key by key, because the deletion of a range would lock all of the cluster's records.
        let surplus = self.log.start..self.log.end.saturating_sub(kept as u64);
        for number in surplus.take(writes.len() + 10) {
            writes.push(Write::delete(&key.entry(number)));
            self.log.start = number + 1;
        }
        writes.push(put(key.state(), self));
        writes
    }
}
