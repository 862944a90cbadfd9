//! The commits of a scheduler: of the crontab in force, and of the jobs that are due.

use super::{Closing, Scheduler, Sent};
use crate::cron::book::{Book, InForce};
use crate::cron::keys::{self, JobKey};
use crate::cron::state::{Claim, JobState};
use crate::cron::turn::{Change, Knowledge, Scene, Turn};
use crate::cron::{CrontabVersion, Notice};
use crate::node::keys::{node_lease, put};
use crate::records::{Commit, Version, Write};
use crate::rules::WallTime;
use crate::time::micros;

/// The most jobs that one call looks at, so that it holds up nothing else on its thread.
const MOST_TURNS: usize = 500;
/// A commit with this many writes, or bytes, takes up no more jobs.
const FULL: (usize, usize) = (1000, 1 << 20);
/// The most ends of one job's runs in one commit.
const MOST_ENDED: usize = 64;

/// The jobs of a commit in flight.
#[derive(Clone, Debug)]
pub(super) struct Batch {
    /// The node's crontab when it was sent.
    version: Option<CrontabVersion>,
    parts: Vec<Part>,
}

#[derive(Clone, Debug)]
struct Part {
    key: JobKey,
    change: Change,
    /// How many ended runs it carries.
    ended: usize,
    /// The claims that never started, as it knew them.
    unstarted: Vec<Claim>,
}

impl Batch {
    pub fn has_claims(&self) -> bool {
        self.parts.iter().any(|part| !part.change.claimed.is_empty())
    }
}

impl Scheduler {
    pub(super) fn commit(&mut self, now: WallTime) -> Option<(Commit, Sent)> {
        let (mut commit, sent) = match self.head_needs_writing() {
            true => (self.write_head(now)?, Sent::Head),
            false => self.write_jobs(now).map(|(commit, batch)| (commit, Sent::Jobs(batch)))?,
        };
        commit.fence = Some((node_lease(self.me.0), self.token?));
        Some((commit, sent))
    }

    pub(super) fn head_needs_writing(&self) -> bool {
        let replica = &self.replica;
        self.brings()
            || self.loss.unannounced
            || !replica.has_book
            || replica.seen.wanted == self.version()
            || replica.in_force.is_none_or(|in_force| in_force.epoch != replica.epoch)
    }

    /// Says which crontab this node has, puts that in force if it should be, and marks the end of
    /// any lost history.
    fn write_head(&self, now: WallTime) -> Option<Commit> {
        let (replica, own) = (&self.replica, self.replica.own.as_ref()?);
        let (mut commit, mut seen) = (replica.begin(now), replica.seen.clone());
        let is_wanted = seen.wanted == self.version();
        let is_news = match is_wanted || self.brings() {
            true if !is_wanted && self.is_overtaken() => {
                seen.note(&self.me.1, own.version());
                false
            }
            true => seen.bring(&self.me.1, own.version()),
            false => false,
        };
        let gap = match replica.in_force {
            Some(before) if !self.loss.unannounced && before.epoch == replica.epoch => before.gap,
            // An epoch is numbered no lower than the time at which it began.
            Some(_) if !self.loss.unannounced => now.min(replica.epoch.0) + self.loss.set_back,
            _ => now + self.loss.set_back,
        };
        let stays = replica
            .in_force
            .filter(|before| replica.has_book && (!is_news || before.version == own.version()));
        let (version, activated) =
            stays.map_or((own.version(), now), |it| (it.version, it.activated));
        if stays.is_none() {
            let mut book = Book::activate(own, now, &replica.entries, |key| replica.state(key));
            replica.bequeath(&mut book, &mut commit);
            commit.writes.push(put(keys::BOOK, &book));
        }
        let in_force = InForce { version, activated, epoch: replica.epoch, gap };
        if stays != Some(in_force) {
            commit.writes.push(put(keys::IN_FORCE, &in_force));
            replica.signal(&mut commit);
        }
        commit.expect.extend([keys::IN_FORCE, keys::SEEN].map(|key| replica.unchanged(key)));
        commit.writes.push(put(keys::SEEN, &seen));
        Some(commit)
    }

    fn write_jobs(&mut self, now: WallTime) -> Option<(Commit, Batch)> {
        self.seat()?;
        let (mut commit, mut parts, mut bytes) = (self.replica.begin(now), Vec::new(), 0);
        let mut due = self.agenda.take_due(now, MOST_TURNS);
        due.sort_by_key(|key| self.contended.contains(key));
        let mut has_uncontended = false;
        for key in due {
            let is_contended = self.contended.contains(&key);
            if commit.writes.len() >= FULL.0 || bytes >= FULL.1 || is_contended && has_uncontended {
                self.agenda.touch(key);
                continue;
            }
            let (part, wake_at) = self.take_turn(key, now).unwrap_or_default();
            self.agenda.set(key, wake_at);
            let Some(mut part) = part else {
                // The record shows none of them. While the job is this node's, it has a tick to claim.
                self.unstarted.remove(&key);
                continue;
            };
            let size =
                |write: &Write| if let Write::Put { value, .. } = write { value.len() } else { 0 };
            bytes += part.change.writes.iter().map(size).sum::<usize>();
            commit.writes.append(&mut part.change.writes);
            commit
                .expect
                .extend(planted!(Some(self.replica.job_unchanged(key)), BlindClaims => None));
            parts.push(part);
            has_uncontended |= !is_contended;
        }
        commit.expect.push(self.replica.unchanged(keys::ROSTER));
        if parts.iter().any(|part| part.change.concerns_others) {
            self.replica.signal(&mut commit);
        }
        (!parts.is_empty()).then(|| (commit, Batch { version: self.version(), parts }))
    }

    fn take_turn(&self, key: JobKey, now: WallTime) -> Option<(Option<Part>, Option<WallTime>)> {
        let (replica, me, in_force) = (&self.replica, self.seat()?, self.replica.in_force?);
        let local = self.local.get(&key).filter(|entry| me.has(&entry.listed.options.labels));
        let entry = replica.entries.get(&key).or(local);
        let all_ended = self.ended.get(&key).map_or(&[][..], Vec::as_slice);
        let entry = entry.filter(|it| !it.listed.has_expired(now) || replica.state(key).is_some());
        let name = entry.map(|it| &it.listed.name).or(all_ended.first().map(|it| &it.record.job));
        let mut state = replica.state(key).cloned().or_else(|| name.cloned().map(JobState::new))?;
        if let Some(former) = local.and_then(|entry| self.renamed.get(&entry.listed.name))
            && state.local.as_ref().is_none_or(|local| local.timetable.is_none())
        {
            state.paused = replica.is_paused(former, Some(&self.me.1));
        }
        let is_open = self.closing == Closing::No;
        let scene = Scene {
            now,
            in_force,
            roster: &replica.roster,
            me,
            starts: (is_open, is_open && self.version() == Some(in_force.version)),
            patience: micros::of(self.config.duration()),
            log_length: replica.log_length(),
        };
        let knowledge = Knowledge {
            ended: &all_ended[..all_ended.len().min(MOST_ENDED)],
            unstarted: self.unstarted.get(&key).map_or(&[], Vec::as_slice),
            is_here: &|claim| {
                self.runs.has(key, claim) || all_ended.iter().any(|it| it.claim == claim)
            },
            has_hook: self.hooks.iter().any(|run| run.0 == key),
            booted: self.booting.1.filter(|_| self.booting.0.contains(&key)),
            damaged: replica.jobs.get(&key).is_some_and(|job| job.1.is_none()),
        };
        let (change, wake_at) = Turn::new(&scene, key, entry, state).take(&knowledge);
        let (ended, unstarted) = (knowledge.ended.len(), knowledge.unstarted.to_vec());
        Some((change.map(|change| Part { key, change, ended, unstarted }), wake_at))
    }

    pub(super) fn confirm(&mut self, batch: Batch, version: Version) {
        self.replica.committed(version);
        for Part { key, change, ended, unstarted } in batch.parts {
            match change.state {
                Some(state) => self.replica.jobs.insert(key, (version, Some(state))),
                None => self.replica.jobs.remove(&key),
            };
            self.booting.0.remove(&key);
            let later = self.ended.remove(&key).map(|mut all| all.split_off(ended));
            if let Some(later) = later.filter(|later| !later.is_empty()) {
                self.ended.insert(key, later);
                self.agenda.touch(key);
            }
            let claims = self.unstarted.remove(&key).into_iter().flatten();
            for claim in claims.filter(|claim| !unstarted.contains(claim)) {
                self.note_unstarted(key, claim);
            }
            self.notices.extend(change.passed.into_iter().map(Notice::Recorded));
            for claimed in change.claimed {
                let is_same_node =
                    self.token == Some(claimed.claim.token) && self.version() == batch.version;
                if is_same_node && self.closing == Closing::No {
                    self.runs.begin(key, claimed);
                } else {
                    self.note_unstarted(key, claimed.claim);
                }
            }
        }
    }

    /// Takes back a batch that was refused, or that `may_apply` yet.
    pub(super) fn abandon(&mut self, batch: Batch, may_apply: bool) {
        for Part { key, change, .. } in batch.parts {
            self.agenda.touch(key);
            for claimed in change.claimed.into_iter().filter(|_| may_apply) {
                planted!(self.note_unstarted(key, claimed.claim), DoubtfulClaimsRun => self.runs.begin(key, claimed));
            }
        }
    }
}
