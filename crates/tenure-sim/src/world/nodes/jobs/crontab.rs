//! The versions of the crontab, and what operators ask about its jobs.

use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use jiff::tz::TimeZone;
use tenure_core::cron::{CatchUp, JobOrder, JobSpec, Jobs, Options, Overlap, Schedule, When};
use tenure_core::records::{Answer, Commit, Request};
use tenure_core::rules::WallTime;

use crate::oracle::Verdict;
use crate::plan::{Dice, name};
use crate::world::member::MemberStep;
use crate::world::nodes::{Cluster, ClusterStep, NodeStep};
use crate::world::{Step, World};
use crate::{Deed, Fault};

/// The job that every version has, due every second, without options, and which no operator touches.
pub const STEADY: &str = "steady";
const OTHERS: [&str; 3] = ["j1", "j2", "j3"];
const PERIODS: [i64; 3] = [1, 2, 3];

pub enum JobStep {
    /// Another version, perhaps an earlier one, reaches one node after another.
    Deploy,
    /// The store's clock is wrong by this much, for a while if so marked.
    Leap(WallTime, bool),
    Whim,
    Commit(Commit),
}

impl Cluster {
    pub(in crate::world) fn draw_crontabs(&mut self, rng: &mut Rng) {
        let mut others = OTHERS.map(|job| Some(draw_job(rng, job)));
        for revision in 0..3 {
            let when = every(1);
            let steady =
                JobSpec { name: name(STEADY), when, options: Options::default(), revision };
            let jobs = Jobs::new(others.iter().flatten().cloned().chain([steady]).collect());
            self.crontabs.push(Arc::new(jobs.expect("the simulator's jobs are sound")));
            let nth = rng.usize(..OTHERS.len());
            others[nth] = rng.percent(70).then(|| draw_job(rng, OTHERS[nth]));
        }
    }
}

fn every(seconds: i64) -> When {
    let schedule = Schedule::parse(&format!("*/{seconds} * * * * *"), TimeZone::UTC);
    schedule.expect("a valid schedule").into()
}

fn draw_job(rng: &mut Rng, job: &str) -> JobSpec {
    let options = Options {
        timeout: rng.percent(25).then_some(Duration::from_secs(1)),
        overlap: rng.pick(&[Overlap::Allow, Overlap::Allow, Overlap::Skip, Overlap::Wait]),
        catch_up: rng.pick(&[CatchUp::None, CatchUp::None, CatchUp::Latest, CatchUp::All(3)]),
        lateness: Duration::from_secs(rng.pick(&[1, 3, 60])),
        retries: rng.pick(&[0, 0, 2]),
        retry_delay: Duration::from_millis(200),
        rerun: rng.percent(30),
        jitter: Duration::from_secs(rng.pick(&[0, 0, 2])),
        labels: rng.percent(15).then(|| (name("zone"), name("east"))).into_iter().collect(),
        local: rng.percent(15),
        ..Options::default()
    };
    let when = if rng.percent(10) { When::Start } else { every(rng.pick(&PERIODS)) };
    JobSpec { name: name(job), when, options, revision: 0 }
}

impl World {
    pub(in crate::world) fn schedule_job_upheavals(&mut self) {
        note!(self, "{:?}", self.cluster.crontabs);
        for _ in 0..self.rng.pick(&[0, 1, 2, 6]) {
            self.within(self.plan.storm, Step::Cluster(ClusterStep::Job(JobStep::Deploy)));
        }
        // The store's clock matters more to jobs than to anything else.
        for _ in 0..if self.plan.calm { 0 } else { self.rng.pick(&[0, 0, 1, 4]) } {
            let seconds = self.rng.pick(&[1, 5, 100, 3_600]) * self.rng.pick(&[1, -1]);
            let leap = JobStep::Leap(seconds * 1_000_000, self.rng.percent(70));
            self.within(self.plan.storm, Step::Cluster(ClusterStep::Job(leap)));
        }
        for _ in 0..self.rng.pick(&[0, 3, 10]) {
            self.within(self.plan.storm, Step::Cluster(ClusterStep::Job(JobStep::Whim)));
        }
    }

    pub(in crate::world::nodes) fn step_jobs(&mut self, step: JobStep) -> Verdict {
        match step {
            JobStep::Deploy => {
                self.cluster.crontab = self.rng.usize(..self.cluster.crontabs.len());
                for index in self.running().collect::<Vec<_>>() {
                    let reload = Step::Member(index, MemberStep::Node(NodeStep::Reload));
                    let at = self.within(self.plan.scale * 2, reload);
                    self.disturb_until(at);
                }
            }
            JobStep::Leap(step, is_undone) => {
                note!(self, "FAULT the store's clock leaps by {step}");
                self.oracle.tally.suffer(Fault::WallStep);
                self.step_wall(step);
                if is_undone {
                    let back = Step::Cluster(ClusterStep::Job(JobStep::Leap(-step, false)));
                    let at = self.within(self.plan.scale * 2, back);
                    self.disturb_until(at);
                }
            }
            _ if self.now < self.store.down_until => {}
            JobStep::Whim => {
                use JobOrder::*;
                let order = self.rng.pick(&[Run, Run, Pause, Resume, Resume, Cancel(None)]);
                let job = name(self.rng.pick(&OTHERS));
                note!(self, "an operator tries {order:?} on {job}");
                if let Ok(prepared) = self.read_ledger().prepare(&job, order) {
                    let (at, commit) = (self.arrival(), JobStep::Commit(prepared.commit));
                    self.agenda.add(at, Step::Cluster(ClusterStep::Job(commit)));
                    self.disturb_until(at);
                }
            }
            JobStep::Commit(commit) => {
                if let Answer::Committed(_) = self.apply_records(&Request::Commit(commit))? {
                    self.oracle.tally.did(Deed::JobOrder);
                }
            }
        }
        Ok(())
    }
}
