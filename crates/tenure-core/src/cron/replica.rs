//! A copy of the ledger, but for its logs, and the reads that refresh it.
//!
//! A refresh reads the head. Only if that shows a change which concerns others, or if the copy is
//! known to be stale, does it go on to the book and to the jobs that are newer. So a node's own
//! claims cost the others nothing, and the copy of a job may be old: every write expects its version.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::de::DeserializeOwned;

use super::book::{Book, Entry, InForce, Seen};
use super::keys::{self, JobKey};
use super::state::JobState;
use super::{Jobs, Roster};
use crate::Epoch;
use crate::basis::StoreError;
use crate::node::keys::{node_lease, put};
use crate::records::{Answer, Commit, Page, Record, Request, Scan, Version, Window};
use crate::rules::WallTime;

/// Small pages hold up nothing else on their thread.
const JOBS_PER_PAGE: u32 = 1000;
/// The entries that all logs have together, and the least and the most that one has.
const LOG_ENTRIES: (usize, usize, usize) = (100_000, 10, 1000);

/// What has been read of the ledger. It is whole only between refreshes.
#[derive(Clone, Debug, Default)]
pub struct Replica {
    /// Saves parsing schedules that this node has.
    pub(super) own: Option<Arc<Jobs>>,
    pub(super) epoch: Epoch,
    /// The store's clock at the last read.
    pub(super) now: WallTime,
    pub(super) in_force: Option<InForce>,
    pub(super) seen: Seen,
    pub(super) roster: Roster,
    /// Whether no node is left to record the end of a run.
    pub(super) is_deserted: bool,
    pub(super) entries: BTreeMap<JobKey, Entry>,
    /// Whether `entries` are those of the version in force.
    pub(super) has_book: bool,
    /// A state is `None` if its record is damaged.
    pub(super) jobs: BTreeMap<JobKey, (Version, Option<JobState>)>,
    pub(super) news: News,
    /// The versions of the head's records.
    head: BTreeMap<String, Version>,
    /// Every job is as new as this.
    synced: Version,
    stale: bool,
    /// Whether `entries` have yet to be compared with the jobs' records.
    is_book_new: bool,
    step: Step,
}

/// What refreshes have found since this was last taken.
#[derive(Clone, Debug, Default)]
pub(super) struct News {
    pub jobs: BTreeSet<JobKey>,
    /// The roster or the crontab in force has changed.
    pub everything: bool,
    /// The store has entered a new epoch, or gone back.
    pub lost: bool,
    /// It has gone back, and no new epoch says so yet.
    pub went_back: bool,
}

#[derive(Clone, Debug, Default)]
enum Step {
    #[default]
    Head,
    Book,
    Jobs(Scan),
}

fn decode<T: DeserializeOwned>(record: &Record) -> Option<T> {
    serde_json::from_slice(&record.value).ok()
}

impl Replica {
    /// The next read. After a failure it is the same one again.
    pub fn request(&self) -> Request {
        Request::Scan(match &self.step {
            Step::Head => Scan::under(keys::HEAD),
            Step::Book => Scan::key(keys::BOOK),
            Step::Jobs(scan) => scan.clone(),
        })
    }

    /// Takes the answer to [`Replica::request`]. Returns whether the refresh is complete.
    pub fn accept(&mut self, answer: Answer) -> Result<bool, StoreError> {
        let Answer::Page(page) = answer else { return Err(StoreError::misfit()) };
        let step = std::mem::take(&mut self.step);
        let written = page.records.iter().find(|record| record.key == keys::WRITTEN);
        let went_back = matches!(step, Step::Head)
            && written.map(|record| record.version) < self.version(keys::WRITTEN);
        if !self.head.is_empty() && (page.epoch != self.epoch || went_back) {
            self.news.lost = true;
            self.news.went_back |= page.epoch <= self.epoch;
            self.forget();
            return Ok(false);
        }
        (self.epoch, self.now) = (page.epoch, page.now);
        match step {
            Step::Head => self.accept_head(&page),
            Step::Book => self.accept_book(&page),
            Step::Jobs(scan) => self.accept_jobs(&scan, &page),
        }
        Ok(self.is_current())
    }

    /// Makes the next refresh read the jobs that have changed, whatever the head says.
    pub fn mark_stale(&mut self) {
        self.stale = true;
    }

    /// Whether the last refresh is complete, and nothing has been found stale since.
    pub(super) fn is_current(&self) -> bool {
        !self.stale && matches!(self.step, Step::Head)
    }

    /// Makes the next refresh read every job, which is the only way to learn of a deletion.
    pub(super) fn reload_jobs(&mut self) {
        (self.jobs, self.synced, self.stale) = (BTreeMap::new(), Version::default(), true);
    }

    /// Starts again from nothing.
    fn forget(&mut self) {
        let (own, news) = (self.own.take(), std::mem::take(&mut self.news));
        *self = Self { own, news, stale: true, ..Self::default() };
    }

    fn accept_head(&mut self, page: &Page) {
        let versions = page.records.iter().map(|record| (record.key.clone(), record.version));
        let before = std::mem::replace(&mut self.head, versions.collect());
        let has_changed = |key: &str| before.get(key) != self.head.get(key);
        let changed = |key| page.records.iter().find(|it| it.key == key && has_changed(key));
        let everything = has_changed(keys::IN_FORCE) || has_changed(keys::ROSTER);
        self.stale |= everything || has_changed(keys::SIGNAL);
        self.news.everything |= everything;
        if has_changed(keys::SEEN) {
            self.seen = changed(keys::SEEN).and_then(decode).unwrap_or_default();
        }
        if has_changed(keys::ROSTER) {
            self.roster = changed(keys::ROSTER).and_then(decode).unwrap_or_default();
        }
        if has_changed(keys::IN_FORCE) {
            (self.in_force, self.has_book) = (changed(keys::IN_FORCE).and_then(decode), false);
            self.step = Step::Book;
        } else if self.stale {
            self.step = self.newer_jobs();
        }
    }

    fn accept_book(&mut self, page: &Page) {
        let book: Option<Book> = page.records.first().and_then(decode);
        self.has_book = book.as_ref().zip(self.in_force).is_some_and(|(book, in_force)| {
            (book.version, book.activated) == (in_force.version, in_force.activated)
        });
        self.entries.clear();
        self.entries = book.map(|book| book.into_entries(self.own.as_deref())).unwrap_or_default();
        (self.is_book_new, self.step) = (true, self.newer_jobs());
    }

    /// An activation is dated before its commit, and until that commit the jobs that it removes go
    /// on being claimed. Any job that it adds may be one of those under a new name, so it starts
    /// after their last tick. They can claim no more, so every node finds the same one.
    fn postpone_activation(&mut self) {
        let Some(InForce { activated, .. }) = self.in_force else { return };
        let removed = self.jobs.iter().filter_map(|(key, (_, state))| {
            let is_listed = self.entries.get(key).is_some_and(|it| it.listed.timetable.is_some());
            state.as_ref().filter(|state| state.local.is_none() && !is_listed)
        });
        let last = removed.filter_map(|state| state.spent.last(self.now)).max();
        if let Some(last) = last.filter(|&last| last > activated) {
            self.entries.values_mut().for_each(|entry| entry.listed.postpone(activated, last));
        }
    }

    fn newer_jobs(&self) -> Step {
        Step::Jobs(Scan {
            newer_than: self.synced,
            limit: JOBS_PER_PAGE,
            ..Scan::under(keys::JOBS)
        })
    }

    fn accept_jobs(&mut self, scan: &Scan, page: &Page) {
        for record in &page.records {
            let Some(key) = JobKey::of_state(&record.key) else { continue };
            if self.jobs.get(&key).is_none_or(|known| known.0 != record.version) {
                self.jobs.insert(key, (record.version, decode(record)));
                self.news.jobs.insert(key);
            }
        }
        match scan.rest(page) {
            Some(rest) => self.step = Step::Jobs(rest),
            None => {
                (self.synced, self.stale) =
                    (self.version(keys::WRITTEN).unwrap_or_default(), false);
                if std::mem::take(&mut self.is_book_new) {
                    self.postpone_activation();
                }
            }
        }
    }

    fn version(&self, key: &str) -> Option<Version> {
        self.head.get(key).copied()
    }

    pub(super) fn state(&self, key: JobKey) -> Option<&JobState> {
        self.jobs.get(&key)?.1.as_ref()
    }

    /// How many entries a job's log keeps. Every record has a log, also that of a local or removed job.
    pub(super) fn log_length(&self) -> usize {
        let (all, least, most) = LOG_ENTRIES;
        (all / self.entries.len().max(self.jobs.len()).max(1)).clamp(least, most)
    }

    /// The condition that a record of the head is still as it was read.
    pub(super) fn unchanged(&self, key: &str) -> (String, Option<Version>) {
        (key.to_owned(), self.version(key))
    }

    pub(super) fn job_unchanged(&self, key: JobKey) -> (String, Option<Version>) {
        (key.state(), self.jobs.get(&key).map(|job| job.0))
    }

    /// The start of every commit: it applies to this crontab and this epoch, from `now` on.
    pub(super) fn begin(&self, now: WallTime) -> Commit {
        let not_before = planted!(now, ClaimedAheadOfTheStore => 0);
        Commit {
            expect: planted!(vec![self.unchanged(keys::IN_FORCE)], AnyVersionClaims => Vec::new()),
            writes: vec![put(keys::WRITTEN, &())],
            window: Some(Window { epoch: self.epoch, not_before }),
            ..Commit::default()
        }
    }

    /// Makes every node read the jobs that `commit` writes.
    pub(super) fn signal(&self, commit: &mut Commit) {
        commit.writes.push(put(keys::SIGNAL, &()));
        commit.wake = self.roster.0.iter().map(|seat| node_lease(seat.node)).collect();
    }

    /// Takes the version of a commit of this node's own.
    pub(super) fn committed(&mut self, version: Version) {
        self.head.insert(keys::WRITTEN.to_owned(), version);
    }
}
