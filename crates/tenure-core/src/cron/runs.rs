//! The runs on one node, from their claim to their end.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::fmt;
use std::time::Duration;

use jiff::Timestamp;

use super::clock::timestamp;
use super::keys::{JobKey, RUN_LEASES};
use super::state::{Cause, Claim, JobState, Open};
use super::{CrontabVersion, Options, Outcome, Overlap, RunRecord};
use crate::rules::WallTime;
use crate::{Moment, Name};

/// The most characters kept of why a run failed.
const REASON_LENGTH: usize = 500;

/// Tells one run on this node from the others.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct RunId(pub(super) JobKey, u64);

/// Why a run should end.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum StopCause {
    /// Its timeout has passed.
    TimedOut,
    /// An operator has cancelled it.
    Cancelled,
    /// Its job forbids overlap, and its lease is ending.
    Lease,
    /// Its node is shutting down, and has waited long enough.
    Shutdown,
}

impl fmt::Display for StopCause {
    fn fmt(&self, to: &mut fmt::Formatter<'_>) -> fmt::Result {
        to.write_str(match self {
            Self::TimedOut => "it ran past its timeout",
            Self::Cancelled => "an operator cancelled it",
            Self::Lease => "its lease was ending",
            Self::Shutdown => "its node shut down",
        })
    }
}

/// How a run ended, as its job tells it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[must_use]
pub struct Exit {
    failed: bool,
    interrupted: bool,
    witnessed: Option<Witnessed>,
    status: Option<i32>,
    reason: Option<String>,
    output: String,
}

/// What the job saw of its end. That counts for more than what its node, which may have been paused,
/// came to ask of it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Witnessed {
    TimedOut,
    Unprompted,
}

impl Exit {
    /// How much of the output's end is kept.
    pub const OUTPUT_BYTES: usize = 4096;

    /// It ended well.
    pub fn success() -> Self {
        Self::default()
    }

    /// It failed. The reason is stored.
    pub fn failure(reason: impl Into<String>) -> Self {
        let reason = reason.into().chars().take(REASON_LENGTH).collect();
        Self { failed: true, reason: Some(reason), ..Self::default() }
    }

    /// Its command exited with `status`, of which only zero is a success.
    pub fn status(status: i32) -> Self {
        Self { failed: status != 0, status: Some(status), ..Self::default() }
    }

    /// It stopped of its own accord, because its lease was ending.
    pub fn interrupted() -> Self {
        Self { interrupted: true, ..Self::default() }
    }

    /// Adds that it kept the time itself, and was stopped for its timeout.
    pub fn timed_out(self) -> Self {
        Self { witnessed: Some(Witnessed::TimedOut), ..self }
    }

    /// Adds that it had ended before any request to stop reached it, so its own outcome stands.
    pub fn unprompted(self) -> Self {
        Self { witnessed: Some(Witnessed::Unprompted), ..self }
    }

    /// Adds what it printed, of which the tail is stored as text.
    pub fn with_output(self, output: impl AsRef<[u8]>) -> Self {
        let output = output.as_ref();
        // A few bytes more, so that it is not this cut that splits a character.
        let tail = &output[output.len().saturating_sub(Self::OUTPUT_BYTES + 3)..];
        let text = String::from_utf8_lossy(tail);
        let from = text.ceil_char_boundary(text.len().saturating_sub(Self::OUTPUT_BYTES));
        Self { output: text[from..].to_owned(), ..self }
    }
}

impl From<()> for Exit {
    fn from((): ()) -> Self {
        Self::success()
    }
}

impl<E: fmt::Display> From<Result<(), E>> for Exit {
    fn from(result: Result<(), E>) -> Self {
        result.map_or_else(|error| Self::failure(error.to_string()), Self::from)
    }
}

/// An attempt that this node has claimed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Start {
    /// Names it in later calls.
    pub id: RunId,
    /// The job.
    pub job: Name,
    /// The tick.
    pub scheduled: Timestamp,
    /// Which attempt, from 1.
    pub attempt: u32,
    /// The lease to run under. All runs of a job that forbids overlap have the same.
    pub lease: Name,
}

/// What the driver must do about a run.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Step {
    /// Wait for its lease, report [`Scheduler::handle_started`](super::Scheduler::handle_started),
    /// run it, report [`Scheduler::handle_ended`](super::Scheduler::handle_ended), and release the
    /// lease. If it does not come to start, report
    /// [`Scheduler::handle_unstarted`](super::Scheduler::handle_unstarted).
    Start(Start),
    /// Cut that short, at whatever point it has reached.
    Stop(RunId, StopCause),
}

/// Something that a node did about a job.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Notice {
    /// A run has started here.
    Started {
        /// The job.
        job: Name,
        /// The tick.
        scheduled: Timestamp,
        /// Which attempt, from 1.
        attempt: u32,
        /// How far it is past its instant and its jitter.
        late: Duration,
    },
    /// A run has ended here, or this node has recorded a tick that did not start or whose node died.
    Recorded(RunRecord),
    /// One of these has changed, or is known for the first time.
    Version {
        /// The crontab in force.
        in_force: CrontabVersion,
        /// This node's.
        own: CrontabVersion,
    },
    /// No node that has the crontab in force, and takes work, has the labels that some jobs ask for.
    Unplaced {
        /// One of those jobs.
        job: Name,
        /// How many others there are.
        others: usize,
    },
    /// A crontab in shadow mode has come to a tick.
    WouldRun {
        /// The job.
        job: Name,
        /// The tick.
        scheduled: Timestamp,
    },
}

impl fmt::Display for Notice {
    fn fmt(&self, to: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Started { job, scheduled, attempt: 1, .. } => {
                write!(to, "'{job}' for {scheduled}: started")
            }
            Self::Started { job, scheduled, attempt, .. } => {
                write!(to, "'{job}' for {scheduled}, attempt {attempt}: started")
            }
            Self::Recorded(record) => record.fmt(to),
            Self::Version { in_force, own } if in_force == own => {
                write!(to, "this node's crontab, {own}, is in force")
            }
            Self::Version { in_force, own } => write!(
                to,
                "the crontab {in_force} is in force; this node has {own}, and runs only its local jobs"
            ),
            Self::Unplaced { job, others } => {
                write!(to, "'{job}' ")?;
                if *others > 0 {
                    write!(to, "and {others} more ")?;
                }
                write!(to, "cannot run until a node with the right labels has the crontab in force")
            }
            Self::WouldRun { job, scheduled } => write!(to, "'{job}' for {scheduled}: would run"),
        }
    }
}

/// An attempt that a commit claims, with what its run needs to know.
#[derive(Clone, Debug)]
pub(super) struct Claimed {
    pub open: Open,
    pub claim: Claim,
    pub job: Name,
    /// What its lease is named after, if the job forbids overlap.
    pub lease: Name,
    pub host: Option<Name>,
    pub options: Options,
    /// Its instant with its jitter.
    pub due: WallTime,
}

/// A run that has ended, until the store has that.
#[derive(Clone, Debug)]
pub(super) struct Ended {
    pub claim: Claim,
    pub record: RunRecord,
    pub sequel: Sequel,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Sequel {
    Nothing,
    Retry,
    /// Its node let it down, which counts as that node's death.
    Rerun,
}

#[derive(Clone, Debug)]
struct Run {
    claimed: Claimed,
    started: Option<(Moment, WallTime)>,
    stopping: bool,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Runs {
    active: BTreeMap<RunId, Run>,
    timeouts: BTreeSet<(Moment, RunId)>,
    steps: VecDeque<Step>,
    serial: u64,
}

impl Claimed {
    fn lease(&self) -> Name {
        let Claim { tick, cause, attempt, .. } = self.claim;
        let job = if self.options.overlap == Overlap::Allow { &self.job } else { &self.lease };
        let mut name = format!("{RUN_LEASES}{}", job.as_str());
        if let Some(host) = self.host.as_ref().map(Name::as_str) {
            name += &format!("@{}", &host[..host.floor_char_boundary(200)]);
        }
        if self.options.overlap == Overlap::Allow {
            let by_hand = if cause == Cause::Operator { "m" } else { "" };
            name += &format!("/{}{by_hand}.{attempt}", timestamp(tick));
        }
        Name::new(name).expect("the name of a job leaves room")
    }
}

impl Runs {
    pub fn begin(&mut self, key: JobKey, claimed: Claimed) {
        self.serial += 1;
        let (id, job, Claim { tick, attempt, .. }) =
            (RunId(key, self.serial), claimed.job.clone(), claimed.claim);
        let start = Start { id, job, scheduled: timestamp(tick), attempt, lease: claimed.lease() };
        self.steps.push_back(Step::Start(start));
        self.active.insert(id, Run { claimed, started: None, stopping: false });
    }

    pub fn started(&mut self, id: RunId, now: Moment, wall: WallTime) -> Option<Notice> {
        let run = self.active.get_mut(&id)?;
        run.started = Some((now, wall));
        let Claimed { job, claim, options, due, .. } = &run.claimed;
        self.timeouts.extend(options.timeout.map(|timeout| (now + timeout, id)));
        let late = Duration::from_micros(wall.saturating_sub(*due).max(0).cast_unsigned());
        let (job, scheduled) = (job.clone(), timestamp(claim.tick));
        Some(Notice::Started { job, scheduled, attempt: claim.attempt, late })
    }

    pub fn unstarted(&mut self, id: RunId) -> Option<(JobKey, Claim)> {
        self.active.remove(&id).map(|run| (id.0, run.claimed.claim))
    }

    pub fn ended(
        &mut self,
        id: RunId,
        now: Moment,
        exit: Exit,
        stopped: Option<StopCause>,
    ) -> Option<(JobKey, Ended)> {
        let Run { claimed, started, .. } = self.active.remove(&id)?;
        let (since, wall) = started?;
        claimed.options.timeout.map(|timeout| self.timeouts.remove(&(since + timeout, id)));
        let is_cancelled = stopped == Some(StopCause::Cancelled);
        let stopped = match exit.witnessed {
            Some(Witnessed::TimedOut) => Some(StopCause::TimedOut),
            Some(Witnessed::Unprompted) => None,
            None => stopped.or(exit.interrupted.then_some(StopCause::Lease)),
        };
        let outcome = match stopped {
            Some(StopCause::TimedOut) => Outcome::TimedOut,
            Some(_) => Outcome::Cancelled,
            None if exit.failed => Outcome::Failed,
            None => Outcome::Succeeded,
        };
        let may_retry = claimed.open.failed_on.len() < claimed.options.retries as usize;
        let sequel = match stopped {
            Some(StopCause::Lease | StopCause::Shutdown) => Sequel::Rerun,
            _ if outcome.is_failure() && may_retry && !is_cancelled => Sequel::Retry,
            _ => Sequel::Nothing,
        };
        let record = RunRecord {
            started: Some(timestamp(wall)),
            duration: Some(now.since(since)),
            status: exit.status,
            reason: stopped.map(|cause| cause.to_string()).or(exit.reason),
            output: exit.output,
            ..claimed.open.record(&claimed.job, outcome)
        };
        Some((id.0, Ended { claim: claimed.claim, record, sequel }))
    }

    fn of(&self, key: JobKey) -> impl Iterator<Item = (&RunId, &Run)> {
        self.active.range(RunId(key, 0)..=RunId(key, u64::MAX))
    }

    pub fn has(&self, key: JobKey, claim: Claim) -> bool {
        self.of(key).any(|(_, run)| run.claimed.claim == claim)
    }

    /// Stops the runs that `state` shows as cancelled.
    pub fn heed(&mut self, key: JobKey, state: &JobState) {
        for claim in state.open.iter().filter(|open| open.cancelled).filter_map(Open::claim) {
            let found = self.of(key).find(|(_, run)| run.claimed.claim == claim);
            if let Some((&id, _)) = found {
                self.stop(id, StopCause::Cancelled);
            }
        }
    }

    /// Stops the runs that still wait for their lease, or else all.
    pub fn stop_all(&mut self, only_unstarted: bool, cause: StopCause) {
        let chosen = self.active.iter().filter(|(_, run)| !only_unstarted || run.started.is_none());
        for id in chosen.map(|(&id, _)| id).collect::<Vec<_>>() {
            self.stop(id, cause);
        }
    }

    pub fn stop_those_of_start(&mut self) {
        let chosen = self.active.iter().filter(|(_, run)| run.claimed.claim.cause == Cause::Start);
        for id in chosen.map(|(&id, _)| id).collect::<Vec<_>>() {
            self.stop(id, StopCause::Shutdown);
        }
    }

    fn stop(&mut self, id: RunId, cause: StopCause) {
        if self.active.get_mut(&id).is_some_and(|run| !std::mem::replace(&mut run.stopping, true)) {
            self.steps.push_back(Step::Stop(id, cause));
        }
    }

    pub fn poll_step(&mut self, now: Moment) -> Option<Step> {
        while self.next_deadline().is_some_and(|at| at <= now) {
            let (_, id) = self.timeouts.pop_first()?;
            self.stop(id, StopCause::TimedOut);
        }
        self.steps.pop_front()
    }

    pub fn next_deadline(&self) -> Option<Moment> {
        self.timeouts.first().map(|&(at, _)| at)
    }

    pub fn is_empty(&self) -> bool {
        self.active.is_empty()
    }

    pub fn are_all_local(&self) -> bool {
        self.active.values().all(|run| run.claimed.host.is_some())
    }
}
