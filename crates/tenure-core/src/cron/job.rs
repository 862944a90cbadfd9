//! A node's own jobs, and the version that they make.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::Schedule;
use super::book::{Listed, Timetable};
use super::keys::JobKey;
use crate::Name;
use crate::node::keys::encode;

/// A year, which keeps the arithmetic on times in range.
const LONGEST: Duration = Duration::from_secs(366 * 24 * 3600);
/// The list of jobs is one record, and has to fit a commit.
const MOST_BYTES: usize = 10 << 20;

/// When a job runs.
#[derive(Clone, Debug)]
pub enum When {
    /// At each instant of a schedule.
    Schedule(Schedule),
    /// On every node, once each time that it starts: a crontab's `@reboot`.
    Start,
}

impl From<Schedule> for When {
    fn from(schedule: Schedule) -> Self {
        Self::Schedule(schedule)
    }
}

impl When {
    /// The schedule, if there is one.
    pub fn schedule(&self) -> Option<&Schedule> {
        if let Self::Schedule(schedule) = self { Some(schedule) } else { None }
    }
}

/// What becomes of a tick that is due while the job still runs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Overlap {
    /// It starts, as under cron.
    #[default]
    Allow,
    /// It is skipped.
    Skip,
    /// It starts when that run has ended, unless a later tick has come by then.
    Wait,
}

/// Which ticks still run after a time in which none could.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CatchUp {
    /// Only those within [`Options::lateness`].
    #[default]
    None,
    /// The latest, however late.
    Latest,
    /// The latest so many, from 1 to 1,000. Those past [`Options::lateness`] run one at a time. If
    /// the job forbids overlap, they wait for each other instead of being skipped.
    All(u32),
}

/// How a job is run. By default, as cron would.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct Options {
    /// After this long a run is stopped, and has timed out.
    pub timeout: Option<Duration>,
    /// How long a run has to end once it is told to: 10 s.
    pub stop_timeout: Duration,
    /// Whether two runs may overlap. If not, a run is stopped when its node loses the store.
    pub overlap: Overlap,
    /// Which late ticks run.
    pub catch_up: CatchUp,
    /// How late a tick may start without catch-up: a minute.
    pub lateness: Duration,
    /// How often a tick that fails or times out is tried again, on another node if there is one.
    pub retries: u32,
    /// The pause before the first retry: 1 s. It doubles with each of the next six.
    pub retry_delay: Duration,
    /// Whether a tick runs again, up to three times, if its node dies or leaves under it. That node
    /// may only be cut off, so the work may then be done twice.
    pub rerun: bool,
    /// Every tick is delayed by the same part of this, which the job's name decides.
    pub jitter: Duration,
    /// The labels that a node must have.
    pub labels: BTreeMap<Name, Name>,
    /// Whether it runs on every node that has it, instead of once in the cluster.
    pub local: bool,
    /// For names that are made from a crontab's lines: what this one would be without the others.
    /// A job that replaces one of its family takes over its pause, and does not overlap with it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub family: Option<Name>,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            timeout: None,
            stop_timeout: Duration::from_secs(10),
            overlap: Overlap::Allow,
            catch_up: CatchUp::None,
            lateness: Duration::from_secs(60),
            retries: 0,
            retry_delay: Duration::from_secs(1),
            rerun: false,
            jitter: Duration::ZERO,
            labels: BTreeMap::new(),
            local: false,
            family: None,
        }
    }
}

impl Options {
    pub(super) fn is_default(&self) -> bool {
        *self == Self::default()
    }

    pub(super) fn flaw(&self) -> Option<&'static str> {
        let Self { timeout, stop_timeout, lateness, retry_delay, jitter, .. } = *self;
        let times = [timeout.unwrap_or_default(), stop_timeout, lateness, retry_delay, jitter];
        Some(match self.catch_up {
            _ if times.iter().any(|time| *time > LONGEST) => "has a duration of more than a year",
            _ if timeout == Some(Duration::ZERO) => "has a timeout of zero",
            _ if lateness < Duration::from_secs(1) => "must be allowed to start a second late",
            _ if self.retries > 100 => "can be retried at most 100 times",
            CatchUp::All(0 | 1001..) => "can catch up on 1 to 1000 ticks",
            _ => return None,
        })
    }
}

/// All that the ledger knows of a job.
#[derive(Clone, Debug)]
pub struct JobSpec {
    /// Its identity.
    pub name: Name,
    /// When it runs.
    pub when: When,
    /// How it is run.
    pub options: Options,
    /// A [`digest`] of what it runs.
    pub revision: u64,
}

impl JobSpec {
    /// The longest name, which leaves room in that of a run's lease.
    pub const MAX_NAME_BYTES: usize = 200;

    /// Refuses a job that cannot work.
    pub fn check(&self) -> Result<(), CrontabError> {
        let flaw = if self.name.as_str().len() > Self::MAX_NAME_BYTES {
            Some("has a name of more than 200 bytes")
        } else if self.when.schedule().is_some_and(|it| it.zone().iana_name().is_none()) {
            Some("has a time zone without a name, by which other nodes could find it")
        } else {
            self.options.flaw()
        };
        flaw.map_or(Ok(()), |flaw| Err(CrontabError::Job(self.name.clone(), flaw)))
    }

    /// Whether it runs on every node.
    pub fn is_local(&self) -> bool {
        self.options.local || matches!(self.when, When::Start)
    }
}

/// Jobs that cannot make a crontab.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum CrontabError {
    /// This job has this flaw.
    Job(Name, &'static str),
    /// They are too many, or too large, for one record.
    TooMany,
}

/// The hash of a crontab's jobs. Their order, and comments, make no difference to it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct CrontabVersion(u64);

impl fmt::Display for CrontabVersion {
    fn fmt(&self, to: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(to, "{:016x}", self.0)
    }
}

impl From<CrontabVersion> for String {
    fn from(version: CrontabVersion) -> Self {
        version.to_string()
    }
}

impl TryFrom<String> for CrontabVersion {
    type Error = std::num::ParseIntError;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        u64::from_str_radix(&text, 16).map(Self)
    }
}

/// The jobs that one node has.
#[derive(Clone, Debug)]
pub struct Jobs {
    version: CrontabVersion,
    /// In the order of their names.
    specs: Vec<JobSpec>,
}

impl Jobs {
    /// The most jobs of one node.
    pub const MOST: usize = 50_000;

    /// Checks each job, and that no two have one name.
    pub fn new(mut specs: Vec<JobSpec>) -> Result<Self, CrontabError> {
        if specs.len() > Self::MOST {
            return Err(CrontabError::TooMany);
        }
        specs.sort_by(|one, other| one.name.cmp(&other.name));
        let (mut keys, mut text) = (BTreeSet::new(), Vec::new());
        for spec in &specs {
            spec.check()?;
            if !keys.insert(JobKey::new(&spec.name, None)) {
                return Err(CrontabError::Job(spec.name.clone(), "is given twice"));
            }
            text.extend(encode(&(Listed::new(spec, 0), spec.revision)));
        }
        if text.len() > MOST_BYTES {
            return Err(CrontabError::TooMany);
        }
        Ok(Self { version: CrontabVersion(digest(&text)), specs })
    }

    /// Their version.
    pub fn version(&self) -> CrontabVersion {
        self.version
    }

    /// All of them, by name.
    pub fn specs(&self) -> &[JobSpec] {
        &self.specs
    }

    /// The one of this name.
    pub fn find(&self, name: &Name) -> Option<&JobSpec> {
        self.specs.get(self.specs.binary_search_by(|spec| spec.name.cmp(name)).ok()?)
    }

    /// The schedule that one of them has already made of `timetable`.
    pub(super) fn schedule(&self, name: &Name, timetable: &Timetable) -> Option<Schedule> {
        let spec = self.find(name)?;
        spec.when.schedule().filter(|_| Timetable::of(&spec.when) == *timetable).cloned()
    }
}

/// A hash that is the same in every build.
pub fn digest(bytes: &[u8]) -> u64 {
    Sha256::digest(bytes).iter().take(8).fold(0, |sum, &byte| sum << 8 | u64::from(byte))
}
