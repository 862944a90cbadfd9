//! Where the ledger is kept.
//!
//! A job's keys end in digits. PostgreSQL locks a key without those, so a commit takes a few locks
//! however many jobs it holds, and delays no other user of the records.

use super::digest;
use crate::Name;

/// The few small records that every node reads again and again.
pub(super) const HEAD: &str = "cron/head/";
/// The version of the crontab in force.
pub const IN_FORCE: &str = "cron/head/in-force";
pub(super) const SEEN: &str = "cron/head/seen";
pub(crate) const ROSTER: &str = "cron/head/roster";
/// Written with a change to a job that another node has to act on.
pub(super) const SIGNAL: &str = "cron/head/signal";
/// Written by every commit of the ledger, so that all have rising versions.
pub(super) const WRITTEN: &str = "cron/head/written";

/// The jobs of the crontab in force.
pub const BOOK: &str = "cron/book";
/// The state of each job.
pub(super) const JOBS: &str = "cron/job/";
/// How each tick ended.
const RUNS: &str = "cron/run/";

/// The name of every run's lease starts with this.
pub(super) const RUN_LEASES: &str = "tenure/job/";

/// Stands for a job's name, with its node's label if it is local.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct JobKey(pub u64);

impl JobKey {
    pub fn new(job: &Name, host: Option<&Name>) -> Self {
        Self(digest([job.as_str(), host.map_or("", Name::as_str)].join("\0").as_bytes()))
    }

    pub fn of_state(key: &str) -> Option<Self> {
        key.strip_prefix(JOBS)?.parse().ok().map(Self).filter(|job| job.state() == key)
    }

    pub fn state(self) -> String {
        format!("{JOBS}{:020}", self.0)
    }

    pub fn log(self) -> String {
        format!("{RUNS}{:020}", self.0)
    }

    pub fn entry(self, number: u64) -> String {
        format!("{}{number:020}", self.log())
    }
}
