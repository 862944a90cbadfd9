//! The crontab in force: its version, its jobs without their commands, and how it changes.

use std::collections::BTreeMap;

use jiff::tz::TimeZone;
use serde::{Deserialize, Serialize};

use super::clock::FAR_AHEAD;
use super::keys::JobKey;
use super::state::{JobState, KEPT_FOR};
use super::ticks::Ticks;
use super::{CrontabVersion, JobSpec, Jobs, Options, Schedule, When, digest};
use crate::node::keys::encode;
use crate::rules::WallTime;
use crate::{Epoch, Name};

const VERSIONS_KEPT: usize = 32;
const LABELS_KEPT: usize = 128;
const STRETCHES_KEPT: usize = 4;

/// What every claim is conditional on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct InForce {
    pub version: CrontabVersion,
    pub activated: WallTime,
    /// The epoch that `gap` accounts for.
    pub epoch: Epoch,
    /// Ticks up to here may have been claimed in history that the store has lost.
    pub gap: WallTime,
}

/// The crontabs that nodes have brought.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Seen {
    versions: Vec<CrontabVersion>,
    /// The last that each label brought, which tells a changed file from a restart.
    brought: Vec<(Name, CrontabVersion)>,
    /// An operator wants this one in force.
    pub wanted: Option<CrontabVersion>,
}

impl Seen {
    pub fn brought_by(&self, label: &Name) -> Option<CrontabVersion> {
        self.brought.iter().find(|it| it.0 == *label).map(|it| it.1)
    }

    /// Notes that `label` has `version`. Returns whether that puts it in force.
    pub fn bring(&mut self, label: &Name, version: CrontabVersion) -> bool {
        let is_news = match self.brought_by(label) {
            Some(before) => before != version,
            None => !self.versions.contains(&version),
        };
        self.note(label, version);
        self.wanted.take_if(|wanted| is_news || *wanted == version).is_some() || is_news
    }

    /// Notes that `label` has `version`, and no more.
    pub fn note(&mut self, label: &Name, version: CrontabVersion) {
        self.versions.retain(|it| *it != version);
        self.versions.insert(0, version);
        self.versions.truncate(VERSIONS_KEPT);
        self.brought.retain(|it| it.0 != *label);
        self.brought.insert(0, (label.clone(), version));
        self.brought.truncate(LABELS_KEPT);
    }
}

/// A [`When`] as text.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) struct Timetable(pub String, pub Option<String>);

impl Timetable {
    pub fn of(when: &When) -> Self {
        match when.schedule() {
            Some(it) => Self(it.to_string(), it.zone().iana_name().map(str::to_owned)),
            None => Self("@reboot".to_owned(), None),
        }
    }

    /// `None` also if this host does not know the zone.
    pub fn schedule(&self) -> Option<Schedule> {
        Schedule::parse(&self.0, TimeZone::get(self.1.as_ref()?).ok()?).ok()
    }
}

/// One job in the [`Book`].
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Listed {
    pub name: Name,
    /// `None` for a job that was removed with ticks still to record.
    pub timetable: Option<Timetable>,
    #[serde(default, skip_serializing_if = "Options::is_default")]
    pub options: Options,
    /// When that timetable was activated.
    pub since: WallTime,
    /// Earlier timetables, while some of their ticks may be unrecorded.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub former: Vec<Stretch>,
    /// A few bits of its revision and options, by which it is known under a new name.
    #[serde(default)]
    pub mark: u16,
    /// The earlier name whose lease it has kept.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub lease: Option<Name>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Stretch {
    pub timetable: Timetable,
    pub since: WallTime,
    pub until: WallTime,
}

impl Listed {
    pub fn new(spec: &JobSpec, since: WallTime) -> Self {
        let (name, options) = (spec.name.clone(), spec.options.clone());
        let timetable = Some(Timetable::of(&spec.when));
        let mark = digest(&encode(&(spec.revision, Options { family: None, ..options.clone() })));
        Self { name, timetable, options, since, former: Vec::new(), mark: mark as u16, lease: None }
    }

    /// Whether it was removed so long ago that nothing is kept of it.
    pub fn has_expired(&self, now: WallTime) -> bool {
        self.timetable.is_none() && now >= self.since.saturating_add(KEPT_FOR)
    }

    /// Moves what the activation at `activated` began or ended to `later`. A job that only changed
    /// its schedule stays as it is, since its own cursor knows what it has run.
    pub fn postpone(&mut self, activated: WallTime, later: WallTime) {
        match self.former.last_mut().filter(|stretch| stretch.until == activated) {
            Some(ended) if self.timetable.is_none() => {
                ended.until = later.min(activated + FAR_AHEAD);
            }
            None if self.timetable.is_some() && self.since == activated => self.since = later,
            _ => {}
        }
    }

    /// Carries over what `old` has left to account for.
    fn succeed(&mut self, old: &Self, state: Option<&JobState>) {
        let now = self.since;
        self.former.clone_from(&old.former);
        if self.timetable == old.timetable {
            self.since = old.since;
        } else if let Some(timetable) = old.timetable.clone() {
            self.former.push(Stretch { timetable, since: old.since, until: self.since });
        }
        let blank = JobState::new(self.name.clone());
        let state = state.unwrap_or(&blank);
        self.former.retain(|stretch| {
            let first = stretch.timetable.schedule().and_then(|schedule| {
                let ticks = Ticks { schedule: &schedule, spent: &state.spent };
                ticks.after(state.cursor_under(stretch.since))
            });
            // The end of the newest may yet be postponed.
            let until = if stretch.until == now { now + FAR_AHEAD } else { stretch.until };
            state.since != self.since && first.is_some_and(|tick| tick <= until)
        });
        self.former.drain(..self.former.len().saturating_sub(STRETCHES_KEPT));
    }
}

/// The jobs of the crontab in force that run once in the cluster, by name.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Book {
    pub version: CrontabVersion,
    pub activated: WallTime,
    pub jobs: Vec<Listed>,
}

/// A job as a node works with it.
#[derive(Clone, Debug)]
pub(super) struct Entry {
    pub listed: Listed,
    pub schedule: Option<Schedule>,
    /// Its place in the book, which decides its node; `None` if it is local.
    pub place: Option<usize>,
}

impl Book {
    /// The book that puts `jobs` in force at `now`, in place of `old`.
    pub fn activate<'a>(
        jobs: &Jobs,
        now: WallTime,
        old: &BTreeMap<JobKey, Entry>,
        state: impl Fn(JobKey) -> Option<&'a JobState>,
    ) -> Self {
        let shared = jobs.specs().iter().filter(|spec| !spec.is_local());
        let mut listed: BTreeMap<_, _> =
            shared.map(|spec| (spec.name.clone(), Listed::new(spec, now))).collect();
        for (&key, Entry { listed: old, .. }) in old {
            let removed = || Listed { timetable: None, since: now, ..old.clone() };
            listed.entry(old.name.clone()).or_insert_with(removed).succeed(old, state(key));
        }
        listed.retain(|_, job| job.timetable.is_some() || !job.former.is_empty());
        listed.retain(|_, job| !job.has_expired(now));
        Self { version: jobs.version(), activated: now, jobs: listed.into_values().collect() }
    }

    /// Parses each timetable once, unless `own` has it already.
    pub fn into_entries(self, own: Option<&Jobs>) -> BTreeMap<JobKey, Entry> {
        let (mut parsed, mut dealt) = (BTreeMap::new(), 0);
        let entries = self.jobs.into_iter().map(|mut listed| {
            // Removed jobs take no place, or they could leave all the others to one node.
            let place = dealt;
            dealt += usize::from(listed.timetable.is_some());
            let schedule = listed.timetable.as_ref().and_then(|timetable| {
                own.and_then(|own| own.schedule(&listed.name, timetable)).or_else(|| {
                    parsed.entry(timetable.clone()).or_insert_with(|| timetable.schedule()).clone()
                })
            });
            if listed.options.flaw().is_some() {
                listed.options = Options::default();
            }
            (JobKey::new(&listed.name, None), Entry { listed, schedule, place: Some(place) })
        });
        entries.collect()
    }
}
