//! What really started, and how the ledger must agree with that.

use std::collections::BTreeMap;

use tenure_core::Name;
use tenure_core::cron::{
    Notice, Outcome, Replica, RunId, RunRecord, Start, StopCause, keys, timestamp, wall_time,
};
use tenure_core::records::Scan;
use tenure_core::rules::{self, Tables, WallTime};

use super::crontab::STEADY;
use crate::oracle::{Verdict, ensure};
use crate::plan::name;
use crate::world::member::Life;
use crate::world::{World, sure};
use crate::{Deed, Excuse, Fault};

const SECOND: WallTime = 1_000_000;
/// A clock that is set back by less is waited for.
const WAITED_FOR: WallTime = 61 * SECOND;

/// The store at one commit.
#[derive(Clone, Debug, Default)]
pub struct Scene {
    wall: WallTime,
    /// The record of the crontab in force.
    in_force: String,
    losses: u32,
    is_loss_unnoticed: bool,
}

/// Every start of a job.
#[derive(Default)]
pub struct Diary {
    entries: Vec<Entry>,
    /// The least and the most that the store's clock has read before its last step.
    visited: Option<(WallTime, WallTime)>,
    /// What it read just after that step.
    stepped_to: Option<WallTime>,
    was_set_back: bool,
}

struct Entry {
    process: usize,
    start: Start,
    /// The label of its node, if the job is local.
    host: Option<Name>,
    claimed_in: Scene,
    outcome: Option<Outcome>,
}

impl Diary {
    pub fn note_end(&mut self, entry: usize, failed: bool, stopped: Option<StopCause>) {
        self.entries[entry].outcome = Some(match stopped {
            Some(StopCause::TimedOut) => Outcome::TimedOut,
            Some(_) => Outcome::Cancelled,
            None if failed => Outcome::Failed,
            None => Outcome::Succeeded,
        });
    }

    pub fn note_step(&mut self, start: WallTime, from: WallTime, to: WallTime) {
        let since = self.stepped_to.replace(to).unwrap_or(start);
        let (least, most) = self.visited.unwrap_or((since, from));
        self.visited = Some((least.min(since), most.max(from)));
        self.was_set_back |= to < from;
    }
}

impl World {
    pub(in crate::world) fn note_job_commit(&mut self, index: usize) {
        let record = sure(self.store.tables().records(&Scan::key(keys::IN_FORCE))).pop();
        self.keeper(index).last_commit = Scene {
            wall: self.store.wall(self.now),
            in_force: record
                .map(|it| String::from_utf8_lossy(&it.value).into())
                .unwrap_or_default(),
            losses: self.store.losses,
            is_loss_unnoticed: self.store.unnoticed_loss.is_some(),
        };
    }

    pub(super) fn count_notice(&mut self, notice: &Notice) {
        self.oracle.tally.did(match notice {
            Notice::Started { attempt: 1, .. } => Deed::Tick,
            Notice::Started { .. } => Deed::Retry,
            Notice::Version { in_force, own } if in_force != own => Deed::OtherVersion,
            Notice::Recorded(RunRecord { outcome: Outcome::Missed, .. }) => Deed::Missed,
            Notice::Recorded(RunRecord { outcome: Outcome::Skipped, .. }) => Deed::Skipped,
            Notice::Recorded(RunRecord { outcome: Outcome::Unknown, .. }) => Deed::Unknown,
            _ => return,
        });
    }

    pub(super) fn check_claim(&mut self, index: usize, start: &Start) -> Verdict {
        let (Start { job, scheduled, .. }, keeper) = (start, self.keeper(index));
        let own = keeper.jobs.as_ref().and_then(|jobs| Some((jobs.version(), jobs.find(job)?)));
        ensure!(own.is_some(), Admission, "p{index} claims {job}, which its crontab does not name");
        let (Some((version, spec)), scene) = (own, &keeper.last_commit) else { return Ok(()) };
        let is_in_force = spec.is_local() || scene.in_force.contains(&version.to_string());
        ensure!(
            is_in_force,
            Version,
            "p{index} claims {job} of {version} under {}",
            scene.in_force
        );
        // A retry may follow a step back of the clock, and a run by hand has no instant to wait for.
        let is_first = start.attempt == 1 && scheduled.subsec_nanosecond() == 0;
        let is_early = is_first && scene.wall < wall_time(*scheduled);
        ensure!(!is_early, Early, "{job} for {scheduled} is claimed at {}", timestamp(scene.wall));
        Ok(())
    }

    pub(super) fn note_start(&mut self, index: usize, id: RunId) -> Verdict {
        let (node, diary) = (&mut self.cluster.nodes[index], &mut self.cluster.diary);
        let run = node.timekeeper.runs.get_mut(&id).expect("a lease belongs to a run");
        let (start, claimed_in) = (run.start.clone(), run.claimed_in.clone());
        run.entry = Some(diary.entries.len());
        let host = start.lease.as_str().contains('@').then(|| node.host.label.clone());
        let tick = |it: &Start| (it.job.clone(), it.scheduled, it.attempt);
        let twins =
            diary.entries.iter().filter(|it| tick(&it.start) == tick(&start) && it.host == host);
        for twin in twins {
            let scenes = [&twin.claimed_in, &claimed_in];
            let excuse = match scenes[0].losses != scenes[1].losses {
                true if scenes.iter().any(|it| it.is_loss_unnoticed) => Some(Excuse::UnnoticedLoss),
                true if diary.was_set_back => Some(Excuse::ClockBehindLostTicks),
                _ => None,
            };
            ensure!(
                excuse.is_some(),
                StartsTwice,
                "{start:?} on p{index}, after p{}",
                twin.process
            );
            excuse.into_iter().for_each(|excuse| self.oracle.tally.excuse(excuse));
        }
        diary.entries.push(Entry { process: index, start, host, claimed_in, outcome: None });
        Ok(())
    }

    pub(super) fn read_ledger(&mut self) -> Replica {
        let (wall, mut replica) = (self.store.wall(self.now), Replica::default());
        replica.mark_stale();
        loop {
            let request = replica.request();
            let answer = sure(rules::apply_records(&mut self.store.tables(), wall, &request)).reply;
            if sure(replica.accept(answer)) {
                return replica;
            }
        }
    }

    /// Judges the ledger of a cluster that has long been healed.
    pub(in crate::world::nodes) fn audit_ledger(&mut self) -> Verdict {
        let replica = self.read_ledger();
        let (listing, wanted) =
            (replica.listing(), self.cluster.crontabs[self.cluster.crontab].version());
        ensure!(
            listing.version == Some(wanted),
            Version,
            "all have {wanted}, in vain: {listing:?}"
        );
        ensure!(
            listing.nodes.len() == self.plan.seats.len(),
            Version,
            "a node is amiss: {listing:?}"
        );
        let mut records = Vec::new();
        for log in replica.logs(None) {
            let found = sure(self.store.tables().records(&log.scan));
            records.extend(log.ticks(&found));
        }
        records.iter().try_for_each(|record| self.check_record(record))?;
        if self.store.losses == 0 {
            self.check_starts(&records)?;
        }
        let steady = name(STEADY);
        records.retain(|record| record.job == steady);
        let since = self.steady_since();
        self.check_steady(&records, since)
    }

    /// When the steady job came into force. That is anew if the store lost the whole crontab.
    fn steady_since(&mut self) -> WallTime {
        let book = sure(self.store.tables().records(&Scan::key(keys::BOOK))).remove(0);
        let book: serde_json::Value = serde_json::from_slice(&book.value).expect("a book");
        let mut jobs = book["jobs"].as_array().into_iter().flatten();
        jobs.find(|job| job["name"] == STEADY).and_then(|job| job["since"].as_i64()).expect("a job")
    }

    fn starts_of<'a>(&'a self, record: &'a RunRecord) -> impl Iterator<Item = &'a Entry> {
        self.cluster.diary.entries.iter().filter(|entry| {
            (&entry.start.job, entry.start.scheduled) == (&record.job, record.scheduled)
                && entry.start.attempt == record.attempt.max(1)
                && entry.host.as_ref().is_none_or(|host| record.node.as_ref() == Some(host))
        })
    }

    /// What the ledger says has happened.
    fn check_record(&self, record: &RunRecord) -> Verdict {
        let mut starts = self.starts_of(record);
        match record.outcome {
            Outcome::Running => {
                let is_live = |it: &Entry| self.processes[it.process].life == Life::Running;
                let is_new = record
                    .started
                    .is_some_and(|at| self.store.wall(self.now) - wall_time(at) < SECOND);
                ensure!(starts.any(is_live) || is_new, Ledger, "it is stuck: {record}");
            }
            _ if record.duration.is_some() => {
                let is_true = starts.any(|entry| entry.outcome == Some(record.outcome));
                ensure!(is_true, Ledger, "this never happened: {record}");
            }
            _ => {}
        }
        Ok(())
    }

    /// What has happened is in the ledger: with its outcome, if its node lives to tell.
    fn check_starts(&self, records: &[RunRecord]) -> Verdict {
        let mut found = BTreeMap::<_, Vec<_>>::new();
        for record in records.iter().flat_map(|it| it.earlier.iter().chain([it])) {
            found.entry((&record.job, record.scheduled, record.attempt)).or_default().push(record);
        }
        for Entry { process, start, outcome, .. } in &self.cluster.diary.entries {
            let is_gone = self.processes[*process].life != Life::Running;
            let fits = |record: &&RunRecord| match record.outcome {
                Outcome::Running => true,
                Outcome::Unknown => is_gone || outcome.is_none(),
                recorded => Some(recorded) == *outcome,
            };
            let records = found.get(&(&start.job, start.scheduled, start.attempt));
            let is_there = records.is_some_and(|records| records.iter().any(fits));
            ensure!(is_there, Ledger, "{start:?} ended as {outcome:?}, and is {records:?}");
        }
        Ok(())
    }

    /// The steady job has an entry for each tick, and runs again.
    fn check_steady(&self, records: &[RunRecord], since: WallTime) -> Verdict {
        let (diary, now) = (&self.cluster.diary, self.store.wall(self.now));
        // After a step back, only the instants that the clock has not been near are sure to be due.
        let is_new = |tick: &WallTime| {
            let visited = diary.visited.filter(|_| diary.was_set_back);
            visited
                .is_none_or(|(least, most)| *tick < least - WAITED_FOR || *tick > most + WAITED_FOR)
        };
        let last = now / SECOND - 1;
        let first = if diary.was_set_back { last } else { since / SECOND + 1 };
        for tick in (first..=last).map(|second| second * SECOND).filter(is_new) {
            let (at, is_last) = (timestamp(tick), tick == last * SECOND);
            let covers =
                |it: &&RunRecord| (it.scheduled..=it.through.unwrap_or(it.scheduled)).contains(&at);
            let record = records.iter().rfind(covers);
            ensure!(record.is_some() || is_last, Ledger, "{STEADY} for {at} is not accounted for");
            let has_started =
                diary.entries.iter().any(|it| it.start.job == STEADY && it.start.scheduled == at);
            ensure!(
                has_started || !is_last,
                Stall,
                "{STEADY} for {at} has not started: {record:?}"
            );
            let is_denied = has_started && record.is_some_and(|it| it.outcome == Outcome::Missed);
            let is_excused = self.oracle.tally.faults(Fault::SilentLoss) > 0 || diary.was_set_back;
            ensure!(!is_denied || is_excused, Ledger, "it has started, and yet {record:?}");
        }
        Ok(())
    }
}
