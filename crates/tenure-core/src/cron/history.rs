//! How ticks ended. A job's log is only ever added to, so a later entry corrects an earlier one.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{Escaped, Name, format_duration};

/// Where a tick stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    /// It has yet to start, or to be tried again.
    Waiting,
    /// A node has claimed it.
    Running,
    /// It ran, and ended well.
    Succeeded,
    /// It ran, and ended badly.
    Failed,
    /// It was stopped at its timeout.
    TimedOut,
    /// It was stopped or dropped for an operator, a shutdown or the loss of its lease.
    Cancelled,
    /// It did not start because the job was paused, or still running.
    Skipped,
    /// It did not start because no node took it in time.
    Missed,
    /// It may have run: its node died, or the store lost its history.
    Unknown,
}

impl Outcome {
    /// The word for it, as in JSON.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Waiting => "waiting",
            Self::Running => "running",
            Self::Succeeded => "succeeded",
            Self::Failed => "failed",
            Self::TimedOut => "timed_out",
            Self::Cancelled => "cancelled",
            Self::Skipped => "skipped",
            Self::Missed => "missed",
            Self::Unknown => "unknown",
        }
    }

    pub(super) fn is_failure(self) -> bool {
        matches!(self, Self::Failed | Self::TimedOut)
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, to: &mut fmt::Formatter<'_>) -> fmt::Result {
        to.pad(self.as_str())
    }
}

/// One tick of a job, and what became of it. Its times are by the store's clock.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RunRecord {
    /// The job.
    pub job: Name,
    /// The tick's instant; for a run by hand or at a node's start, when that was.
    pub scheduled: Timestamp,
    /// After a long outage: this entry stands for every tick from `scheduled` through this one.
    pub through: Option<Timestamp>,
    /// Whether an operator asked for it.
    pub manual: bool,
    /// The label of the node that ran it, or whose local job it is.
    pub node: Option<Name>,
    /// Where it stands.
    pub outcome: Outcome,
    /// Which attempt this is, from 1; zero if there was none.
    pub attempt: u32,
    /// When this attempt started.
    pub started: Option<Timestamp>,
    /// How long it took. In JSON, seconds.
    #[serde(with = "seconds")]
    pub duration: Option<Duration>,
    /// The exit status of its command.
    pub status: Option<i32>,
    /// Why it ended as it did.
    pub reason: Option<String>,
    /// The tail of its output.
    pub output: String,
    /// The attempts before this one, oldest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub earlier: Vec<RunRecord>,
}

impl RunRecord {
    /// A tick that has not started.
    pub(super) fn new(job: &Name, scheduled: Timestamp, outcome: Outcome) -> Self {
        Self {
            job: job.clone(),
            scheduled,
            through: None,
            manual: false,
            node: None,
            outcome,
            attempt: 0,
            started: None,
            duration: None,
            status: None,
            reason: None,
            output: String::new(),
            earlier: Vec::new(),
        }
    }

    pub(super) fn because(self, reason: &str) -> Self {
        Self { reason: Some(reason.to_owned()), ..self }
    }
}

impl fmt::Display for RunRecord {
    fn fmt(&self, to: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(to, "'{}' for {}", self.job, self.scheduled)?;
        self.through.iter().try_for_each(|last| write!(to, " through {last}"))?;
        if self.attempt > 1 {
            write!(to, ", attempt {}", self.attempt)?;
        }
        write!(to, ": {}", self.outcome)?;
        self.duration.iter().try_for_each(|it| write!(to, " after {}", format_duration(*it)))?;
        let status = self.status.filter(|&status| status != 0);
        status.iter().try_for_each(|status| write!(to, ", with status {status}"))?;
        self.reason.iter().try_for_each(|reason| write!(to, " ({})", Escaped(reason)))
    }
}

/// Folds one job's entries, given in the order of their writing, into one for each tick, by time.
pub fn one_per_tick(entries: impl IntoIterator<Item = RunRecord>) -> Vec<RunRecord> {
    let mut ticks: BTreeMap<_, BTreeMap<u32, RunRecord>> = BTreeMap::new();
    for entry in entries {
        let attempts = ticks.entry((entry.scheduled, entry.through, entry.manual)).or_default();
        let attempt = entry.attempt.max(1);
        // Nothing corrects the word of the node that saw the run end.
        if attempts.get(&attempt).is_none_or(|known| known.duration.is_none()) {
            attempts.insert(attempt, entry);
        }
    }
    let folded = ticks.into_values().filter_map(|mut attempts| {
        let last = attempts.pop_last()?.1;
        Some(RunRecord { earlier: attempts.into_values().collect(), ..last })
    });
    folded.collect()
}

mod seconds {
    use std::time::Duration;

    use serde::{Deserialize, Deserializer, Serialize, Serializer, de::Error};

    pub fn serialize<S: Serializer>(time: &Option<Duration>, to: S) -> Result<S::Ok, S::Error> {
        time.map(|time| time.as_micros() as f64 / 1e6).serialize(to)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Duration>, D::Error> {
        let seconds = Option::deserialize(from)?;
        seconds.map(Duration::try_from_secs_f64).transpose().map_err(D::Error::custom)
    }
}
