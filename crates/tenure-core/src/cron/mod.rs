//! Scheduled jobs, each tick of which starts once in a cluster.
//!
//! **Authority.** A tick belongs to the node whose commit first moves the job's record past it. That
//! commit expects the record's version, the crontab in force and the roster; it passes the node's
//! fence; and it applies only in a known epoch, once the store's clock has reached the tick. A run
//! starts only on the answer to that commit. A claim in doubt is made again, never read back.
//!
//! **Time** is the store's. A node follows it with its monotonic clock, and never reads its own
//! wall clock.
//!
//! **Who writes what.** The coordinator writes the roster of nodes, from which all derive each
//! job's *keeper*. The keeper's [`Scheduler`] queues the job's ticks, and records those that never
//! start and those whose node died. The node of a run records how it ended. Operators change a
//! job's record directly. Two writers of one record conflict, so a wrong roster costs only time.
//!
//! **Not promised.** That a tick runs: it may be recorded as missed. Nor that its outcome is known:
//! a node can die between the claim and the record.

mod book;
mod clock;
mod heirs;
mod history;
mod job;
pub mod keys;
mod listing;
mod order;
mod replica;
mod roster;
mod runs;
mod schedule;
mod scheduler;
mod spent;
mod state;
mod ticks;
mod turn;

pub use self::clock::{timestamp, wall_time};
pub use self::history::{Outcome, RunRecord, one_per_tick};
pub use self::job::{
    CatchUp, CrontabError, CrontabVersion, JobSpec, Jobs, Options, Overlap, When, digest,
};
pub use self::listing::{CronNode, JobStatus, Listing, Log};
pub use self::order::{Cancelled, JobOrder, Prepared, Refusal};
pub use self::replica::Replica;
pub use self::roster::{Roster, Seat};
pub use self::runs::{Exit, Notice, RunId, Start, Step, StopCause};
pub use self::schedule::{Schedule, ScheduleError};
pub use self::scheduler::Scheduler;
