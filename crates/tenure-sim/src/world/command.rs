//! A supervised command: the guard that runs the supervisor, the process tree, and the kernel.

use std::time::Duration;

use tenure_core::Moment;
use tenure_core::basis::Call;
use tenure_core::member::ClaimId;
use tenure_core::supervise::{Action, Health, Policy, StopReason, Supervisor};

use super::agenda::Timer;
use super::member::{Life, MemberStep};
use super::network::LATENCY;
use super::{Step, World};
use crate::Deed;
use crate::clock::Time;
use crate::oracle::{GrantId, Verdict, ensure};
use crate::plan::Dice;

pub enum RunStep {
    Guard(Input),
    /// The command's first process ends.
    RootExits,
    /// The processes that it started end.
    RestExits,
    /// The kernel looks at its timer.
    Backstop,
}

/// What a guard hears.
#[derive(Clone, Copy, Debug)]
pub enum Input {
    Wake(Time),
    Validity(Moment),
    Stop(StopReason),
    Terminate,
    Check(bool),
    Exit,
    TreeGone,
}

pub struct Run {
    process: usize,
    pub claim: ClaimId,
    grant: GrantId,
    /// `None` once the guard has finished or died.
    supervisor: Option<Supervisor>,
    timer: Timer,
    pub frozen_until: Time,
    /// The furthest validity that the wrapper has had, by the host's clock.
    valid_until: Moment,
    /// When the kernel kills the tree.
    backstop: Option<Moment>,
    root_alive: bool,
    rest_alive: bool,
}

impl Run {
    pub fn is_over(&self) -> bool {
        self.supervisor.is_none()
    }
}

impl World {
    pub(super) fn draw_policy(&mut self, duration: Duration) -> Policy {
        let health = Health { interval: duration / 2, timeout: duration / 5, failures: 2 };
        Policy {
            duration,
            finish_on_loss: false,
            stop_timeout: self.rng.pick(&[None, None, Some(duration / 10), Some(duration * 2)]),
            health: self.rng.percent(25).then_some(health),
        }
    }

    pub(super) fn start_command(
        &mut self,
        process: usize,
        policy: Policy,
        claim: ClaimId,
        grant: GrantId,
        valid_until: Option<Moment>,
    ) -> Verdict {
        let (now, run) = (self.processes[process].clock.read(self.now), self.runs.len());
        let valid_until = valid_until.unwrap_or(now);
        let Some(supervisor) = Supervisor::start(now, policy, valid_until) else {
            self.release(process, self.oracle.grants[grant].lease, claim);
            return Ok(());
        };
        note!(self, "p{process} starts run {run}");
        self.runs.push(Run {
            process,
            claim,
            grant,
            backstop: supervisor.backstop(),
            supervisor: Some(supervisor),
            timer: Timer::default(),
            frozen_until: Time::ZERO,
            valid_until,
            root_alive: true,
            rest_alive: self.rng.percent(60),
        });
        self.processes[process].run = Some(run);
        self.oracle.grants[grant].tree_alive = true;
        self.oracle.tally.did(Deed::Command);
        self.start_counting(grant);
        let hold = self.draw_hold();
        self.agenda.add(self.now + hold, Step::Run(run, RunStep::RootExits));
        self.step_run(run, RunStep::Backstop)?;
        self.drive_guard(run)
    }

    pub(super) fn forward_validity(&mut self, index: usize) {
        let process = &self.processes[index];
        let until = process.wants.first().and_then(|want| self.validity(index, want));
        if let (Some(run), Some(until)) = (process.run, until) {
            self.runs[run].valid_until = self.runs[run].valid_until.max(until);
            self.tell_guard(run, Input::Validity(until));
        }
    }

    pub(super) fn stop_command(&mut self, index: usize, reason: StopReason) {
        if let Some(run) = self.processes[index].run {
            self.tell_guard(run, Input::Stop(reason));
        }
    }

    /// Now and then somebody sends the wrapper a TERM.
    pub(super) fn meddle_with_command(&mut self, index: usize, roll: u8) {
        if let Some(run) = self.processes[index].run.filter(|_| roll < 10) {
            self.tell_guard(run, Input::Terminate);
        }
    }

    /// The host goes down, with the guard and the tree.
    pub(super) fn destroy_run(&mut self, run: usize) -> Verdict {
        self.runs[run].supervisor = None;
        self.end_processes(run, true, true)
    }

    pub(super) fn step_run(&mut self, index: usize, step: RunStep) -> Verdict {
        let run = &mut self.runs[index];
        let clock = self.processes[run.process].clock;
        match step {
            RunStep::Guard(_) if self.now < run.frozen_until => {
                self.agenda.add(run.frozen_until, Step::Run(index, step));
                Ok(())
            }
            RunStep::Guard(input) => self.step_guard(index, input),
            RunStep::RootExits => self.end_processes(index, true, false),
            RunStep::RestExits => self.end_processes(index, false, true),
            RunStep::Backstop => match run.backstop.filter(|_| run.root_alive || run.rest_alive) {
                Some(at) if at <= clock.read(self.now) => {
                    let stuck = run.frozen_until > Time::ZERO;
                    ensure!(stuck, Tree, "the guard of run {index} left its tree to the kernel");
                    self.oracle.tally.did(Deed::Backstop);
                    self.end_processes(index, true, true)
                }
                at => {
                    at.into_iter().for_each(|at| {
                        self.agenda.add(clock.when(at), Step::Run(index, RunStep::Backstop));
                    });
                    Ok(())
                }
            },
        }
    }

    fn tell_guard(&mut self, run: usize, input: Input) {
        self.agenda.add(self.now + LATENCY / 2, Step::Run(run, RunStep::Guard(input)));
    }

    fn end_processes(&mut self, index: usize, root: bool, rest: bool) -> Verdict {
        let run = &mut self.runs[index];
        let root_exits = root && std::mem::take(&mut run.root_alive);
        run.rest_alive &= !rest;
        let grant = &mut self.oracle.grants[run.grant];
        let tree_ends = !run.root_alive && !run.rest_alive && std::mem::take(&mut grant.tree_alive);
        let in_time = self.processes[run.process].clock.read(self.now) < run.valid_until;
        if root_exits {
            self.tell_guard(index, Input::Exit);
        }
        if tree_ends {
            note!(self, "the tree of run {index} is dead");
            ensure!(in_time, Tree, "the tree of run {index} outlived its validity");
            self.tell_guard(index, Input::TreeGone);
        }
        Ok(())
    }

    fn step_guard(&mut self, index: usize, input: Input) -> Verdict {
        let run = &mut self.runs[index];
        let now = self.processes[run.process].clock.read(self.now);
        let Some(supervisor) = &mut run.supervisor else { return Ok(()) };
        match input {
            Input::Wake(at) if !run.timer.ring(at) => return Ok(()),
            Input::Wake(_) => {}
            Input::Validity(until) => supervisor.handle_validity(until),
            Input::Stop(reason) => supervisor.handle_stop(now, reason),
            Input::Terminate => supervisor.handle_terminate(now),
            Input::Check(healthy) => supervisor.handle_check(now, healthy),
            Input::Exit => supervisor.handle_exit(now, 0),
            Input::TreeGone => supervisor.handle_tree_gone(),
        }
        run.backstop = supervisor.backstop();
        note!(self, "the guard of run {index} hears {input:?}");
        self.drive_guard(index)
    }

    fn drive_guard(&mut self, index: usize) -> Verdict {
        let clock = self.processes[self.runs[index].process].clock;
        let now = clock.read(self.now);
        for turn in 0.. {
            ensure!(turn < 100, BusyLoop, "the guard of run {index} never runs out of actions");
            let supervisor = self.runs[index].supervisor.as_mut();
            let Some(action) = supervisor.and_then(|it| it.poll_action(now)) else { break };
            note!(self, "the guard of run {index} does {action:?}");
            self.carry_out(index, action);
        }
        let run = &mut self.runs[index];
        if let Some(deadline) = run.supervisor.as_ref().and_then(Supervisor::next_deadline) {
            ensure!(deadline > now, BusyLoop, "the guard of run {index} is due at once");
            let at = clock.when(deadline);
            if run.timer.set(at) {
                self.agenda.add(at, Step::Run(index, RunStep::Guard(Input::Wake(at))));
            }
        }
        Ok(())
    }

    fn carry_out(&mut self, run: usize, action: Action) {
        let scale = self.plan.scale;
        let parts = [RunStep::RootExits, RunStep::RestExits].map(|step| Step::Run(run, step));
        match action {
            Action::Terminate => {
                for part in parts {
                    // It obeys, lingers, or ignores the signal.
                    if let Some(most) = self.rng.pick(&[Some(scale / 100), Some(scale), None]) {
                        self.within(most, part);
                    }
                }
            }
            Action::Kill => parts.into_iter().for_each(|part| _ = self.within(LATENCY, part)),
            Action::StartCheck => {
                let result = RunStep::Guard(Input::Check(self.rng.percent(70)));
                self.within(scale / 4, Step::Run(run, result));
            }
            Action::AbortCheck => {}
            Action::Finish(_) => self.finish(run),
        }
    }

    /// The lease is let go: by the wrapper, or by the guard if the wrapper is dead.
    fn finish(&mut self, index: usize) {
        let run = &mut self.runs[index];
        run.supervisor = None;
        let (process, claim, grant) = (run.process, run.claim, &mut self.oracle.grants[run.grant]);
        if self.processes[process].life == Life::Gone {
            grant.let_go_at = Some(self.now);
            let member = grant.member;
            self.send_and_forget(process, Call::End { member, beat: None });
        } else {
            let release = MemberStep::Release(grant.lease, claim);
            self.within(LATENCY, Step::Member(process, release));
        }
    }
}
