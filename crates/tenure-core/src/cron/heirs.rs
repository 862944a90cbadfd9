//! A job whose name changes within its [family](super::Options::family) passes on its pause, and
//! the lease that keeps its runs apart.

use std::collections::BTreeMap;

use super::Replica;
use super::book::{Book, Entry, Listed};
use super::keys::{self, JobKey};
use super::state::JobState;
use crate::Name;
use crate::records::Commit;

impl Listed {
    /// What its runs' lease is named after, if it forbids overlap.
    pub(super) fn lease(&self) -> &Name {
        self.lease.as_ref().unwrap_or(&self.name)
    }

    fn family(&self) -> &Name {
        self.options.family.as_ref().unwrap_or(&self.name)
    }
}

/// Gives the `new` jobs their leases. Returns the `old` name of each that has been renamed.
pub(super) fn succeed<'a>(
    old: impl Iterator<Item = &'a Entry>,
    new: impl Iterator<Item = &'a mut Listed>,
) -> BTreeMap<Name, Name> {
    let old = old.map(|entry| &entry.listed).filter(|job| job.timetable.is_some());
    let mut gone: BTreeMap<_, _> = old.map(|job| (&job.name, job)).collect();
    let (mut newcomers, mut settled, mut renamed) = (Vec::new(), Vec::new(), BTreeMap::new());
    for job in new.filter(|job| job.timetable.is_some()) {
        match gone.remove(&job.name) {
            Some(before) => settled.push((job, before)),
            None => newcomers.push(job),
        }
    }
    // The most alike are paired first.
    for (by_timetable, by_mark) in [(true, true), (true, false), (false, true), (false, false)] {
        let likeness = |job: &Listed| {
            let timetable = job.timetable.clone().filter(|_| by_timetable);
            (job.family().clone(), timetable, by_mark.then_some(job.mark))
        };
        let mut alike = BTreeMap::<_, Vec<_>>::new();
        gone.values().rev().for_each(|&job| alike.entry(likeness(job)).or_default().push(job));
        for job in std::mem::take(&mut newcomers) {
            let Some(before) = alike.get_mut(&likeness(job)).and_then(Vec::pop) else {
                newcomers.push(job);
                continue;
            };
            gone.remove(&before.name);
            renamed.insert(job.name.clone(), before.name.clone());
            settled.push((job, before));
        }
    }
    let mut holders = BTreeMap::new();
    for (job, before) in settled {
        job.lease = Some(before.lease()).filter(|lease| **lease != job.name).cloned();
        holders.extend(job.lease.clone().map(|lease| (lease, job.name.clone())));
    }
    // A new job whose own lease another has inherited takes the one that this has left free.
    for job in newcomers {
        while let Some(holder) = holders.remove(job.lease()) {
            job.lease = Some(holder);
        }
    }
    renamed
}

impl Replica {
    /// Passes on what the jobs that `book` renames had, in the `commit` that puts it in force.
    pub(super) fn bequeath(&self, book: &mut Book, commit: &mut Commit) {
        let renamed = succeed(self.entries.values(), book.jobs.iter_mut());
        if !renamed.is_empty() {
            // A pause that this copy has not seen yet must not be lost.
            commit.expect.push(self.unchanged(keys::SIGNAL));
        }
        for (name, former) in renamed {
            let (key, paused) = (JobKey::new(&name, None), self.is_paused(&former, None));
            let mut state = self.state(key).cloned().unwrap_or_else(|| JobState::new(name));
            if std::mem::replace(&mut state.paused, paused) != paused {
                commit.expect.push(self.job_unchanged(key));
                commit.writes.extend(state.store(key, &mut [], self.log_length()));
            }
        }
    }

    pub(super) fn is_paused(&self, job: &Name, host: Option<&Name>) -> bool {
        self.state(JobKey::new(job, host)).is_some_and(|state| state.paused)
    }
}
