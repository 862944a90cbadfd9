//! Nodes with a crontab: this file does what the library's driver does. `crontab` is the workload,
//! and `audit` the checks.

mod audit;
mod crontab;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use tenure_core::basis::StoreError;
use tenure_core::cron::{self, Exit, Jobs, Overlap, RunId, Scheduler, Start, StopCause};
use tenure_core::member::{ClaimId, Event};
use tenure_core::records::Answer;

pub use self::audit::Diary;
use self::audit::Scene;
pub use self::crontab::JobStep;
use super::driver::{Asker, NodeStep, Purpose};
use crate::Violation;
use crate::oracle::Verdict;
use crate::plan::Dice;
use crate::world::member::MemberStep;
use crate::world::{Phase, Step, World};

/// One node's scheduler and its runs.
pub struct Timekeeper {
    pub scheduler: Scheduler,
    /// Its seat's crontab, as it last read it.
    jobs: Option<Arc<Jobs>>,
    runs: BTreeMap<RunId, Run>,
    /// The store as its last answered commit found it.
    last_commit: Scene,
}

struct Run {
    start: Start,
    claimed_in: Scene,
    is_exclusive: bool,
    /// `None` while the run before it still has the lease.
    claim: Option<ClaimId>,
    /// Its place in the diary, once it has started.
    entry: Option<usize>,
    stopped: Option<StopCause>,
}

impl Timekeeper {
    pub fn new(scheduler: Scheduler) -> Self {
        Self { scheduler, jobs: None, runs: BTreeMap::new(), last_commit: Scene::default() }
    }
}

impl World {
    pub(in crate::world) fn has_jobs(&self) -> bool {
        !self.cluster.crontabs.is_empty()
    }

    fn keeper(&mut self, index: usize) -> &mut Timekeeper {
        &mut self.cluster.nodes[index].timekeeper
    }

    pub(super) fn read_crontab(&mut self, index: usize) {
        let jobs = self.cluster.crontabs.get(self.cluster.crontab).cloned();
        self.keeper(index).scheduler.configure(jobs.clone());
        self.keeper(index).jobs = jobs;
    }

    pub(super) fn take_job_answer(&mut self, index: usize, result: Result<Answer, StoreError>) {
        let now = self.clock_of(index);
        self.keeper(index).scheduler.handle_answer(now, result);
    }

    /// Does what the scheduler wants. Returns whether there was anything.
    pub(super) fn keep_time(&mut self, index: usize) -> Result<bool, Violation> {
        if !self.has_jobs() {
            return Ok(false);
        }
        let (now, wall, mut acted) = (self.clock_of(index), self.stamp(), false);
        while let Some(step) = self.keeper(index).scheduler.poll_step(now) {
            note!(self, "p{index} takes {step:?}");
            match step {
                cron::Step::Start(start) => self.begin_run(index, start)?,
                cron::Step::Stop(run, cause) => self.stop_run(index, run, cause),
            }
            acted = true;
        }
        acted |= self.seek_run_leases(index);
        if let Some(outgoing) = self.keeper(index).scheduler.poll_request(now) {
            self.request(index, Asker::Scheduler, outgoing);
        }
        while let Some(notice) = self.keeper(index).scheduler.poll_notice() {
            note!(self, "p{index} logs: {notice}");
            self.count_notice(&notice);
        }
        let node = &mut self.cluster.nodes[index];
        let report = node.timekeeper.scheduler.report();
        if std::mem::replace(&mut node.cron_report, report) != report {
            node.agent.update(wall, |it| it.crontab = report);
            acted = true;
        }
        Ok(acted || node.timekeeper.scheduler.next_deadline().is_some_and(|at| at <= now))
    }

    fn begin_run(&mut self, index: usize, start: Start) -> Verdict {
        self.check_claim(index, &start)?;
        let keeper = self.keeper(index);
        let spec = keeper.jobs.as_ref().and_then(|jobs| jobs.find(&start.job));
        let is_exclusive = spec.is_some_and(|spec| spec.options.overlap != Overlap::Allow);
        let (id, claimed_in) = (start.id, keeper.last_commit.clone());
        let run = Run { start, claimed_in, is_exclusive, claim: None, entry: None, stopped: None };
        keeper.runs.insert(id, run);
        Ok(())
    }

    fn seek_run_leases(&mut self, index: usize) -> bool {
        let (now, node, mut acted) = (self.clock_of(index), &mut self.cluster.nodes[index], false);
        for (&id, run) in node.timekeeper.runs.iter_mut().filter(|(_, run)| run.claim.is_none()) {
            run.claim = self.processes[index].machine.acquire(now, &run.start.lease, false).ok();
            node.claims.extend(run.claim.map(|claim| (claim, Purpose::Job(id))));
            acted |= run.claim.is_some();
        }
        acted
    }

    pub(super) fn take_run_lease(&mut self, index: usize, id: RunId, event: &Event) -> Verdict {
        let (now, keeper) = (self.clock_of(index), self.keeper(index));
        let Some(run) = keeper.runs.get(&id) else { return Ok(()) };
        match event {
            Event::Granted(..) => {
                keeper.scheduler.handle_started(now, id);
                self.note_start(index, id)?;
                let most = self.rng.pick(&[1, 1, 1, 30, 250]) * Duration::from_millis(10);
                let fails = self.phase == Phase::Storm && self.rng.percent(25);
                self.within(
                    most,
                    Step::Member(index, MemberStep::Node(NodeStep::JobExit(id, fails))),
                );
            }
            Event::Lost { .. } if run.is_exclusive => {
                self.stop_run(index, id, StopCause::Lease);
                self.end_run(index, id, false);
            }
            _ => {}
        }
        Ok(())
    }

    fn stop_run(&mut self, index: usize, id: RunId, cause: StopCause) {
        let Some(run) = self.keeper(index).runs.get_mut(&id) else { return };
        run.stopped.get_or_insert(cause);
        if run.entry.is_none() {
            return self.end_run(index, id, false);
        }
        let exit = MemberStep::Node(NodeStep::JobExit(id, false));
        self.within(Duration::from_millis(50), Step::Member(index, exit));
    }

    pub(super) fn end_run(&mut self, index: usize, id: RunId, failed: bool) {
        let (now, keeper) = (self.clock_of(index), self.keeper(index));
        let Some(run) = keeper.runs.remove(&id) else { return };
        match run.entry {
            Some(entry) => {
                keeper.scheduler.handle_ended(now, id, Exit::status(failed.into()), run.stopped);
                self.cluster.diary.note_end(entry, failed, run.stopped);
            }
            None => keeper.scheduler.handle_unstarted(id),
        }
        if let Some(claim) = run.claim {
            self.let_go(index, &run.start.lease, claim);
        }
    }
}
