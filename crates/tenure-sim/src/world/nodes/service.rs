//! One start of one service: its lease, its run, and the release.
//!
//! A run is taken to be dead once its validity ends, which the runs with wrappers check of the guard.

use std::time::Duration;

use tenure_core::member::{ClaimId, Event};
use tenure_core::{Moment, Name, Token, node};

use super::NodeStep;
use super::driver::Purpose;
use super::files::Habit;
use crate::Deed;
use crate::oracle::{GrantId, Verdict, ensure};
use crate::plan::Dice;
use crate::world::member::MemberStep;
use crate::world::{Phase, Step, World};

pub struct Run {
    claim: ClaimId,
    pub state: RunState,
    grant: Option<GrantId>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RunState {
    Waiting,
    Running(Token),
    Stopping,
    Releasing { failed: bool },
}

impl World {
    pub(super) fn take_service_step(&mut self, index: usize, step: node::Step) -> Verdict {
        note!(self, "p{index} takes {step:?}");
        let name = match step {
            node::Step::Start(name, _) => name,
            node::Step::Stop(name) => {
                self.stop(index, &name);
                return Ok(());
            }
        };
        let node = &self.cluster.nodes[index];
        let is_named = node.host.services.contains_key(&name);
        ensure!(is_named, Admission, "p{index} starts {name}, which its file does not name");
        ensure!(!node.runs.contains_key(&name), RunsTwice, "p{index} starts {name} again");
        let claim = self.seek(index, &name, Purpose::Service(name.clone()));
        let run = Run { claim, state: RunState::Waiting, grant: None };
        self.cluster.nodes[index].runs.insert(name.clone(), run);
        if self.cluster.skips_leases { self.activate(index, &name, Token::MAX) } else { Ok(()) }
    }

    pub(super) fn take_service_lease(
        &mut self,
        index: usize,
        name: &Name,
        event: &Event,
    ) -> Verdict {
        match *event {
            Event::Granted(_, token) => return self.activate(index, name, token),
            Event::Lost { .. } => self.stop(index, name),
            _ => {}
        }
        Ok(())
    }

    /// Stops the services once missed heartbeats have left little validity. Returns whether it did.
    pub(super) fn heed_validity(&mut self, index: usize) -> bool {
        let is_due = self.wind_down_at(index).is_some_and(|at| at <= self.clock_of(index));
        let runs = self.cluster.nodes[index].runs.iter().take_while(|_| is_due);
        let running = runs.filter(|(_, run)| matches!(run.state, RunState::Running(_)));
        for name in running.map(|(name, _)| name.clone()).collect::<Vec<_>>() {
            self.stop(index, &name);
        }
        is_due
    }

    pub(super) fn wind_down_at(&self, index: usize) -> Option<Moment> {
        let mut runs = self.cluster.nodes[index].runs.values();
        runs.find(|run| matches!(run.state, RunState::Running(_)))?;
        let (process, config) = (&self.processes[index], self.processes[index].config());
        let spare = config.duration() - config.renew_interval();
        Some(process.machine.timing()?.expires_at() - (config.duration() * 3 / 10).min(spare / 2))
    }

    pub(super) fn exit(&mut self, index: usize, name: &Name, claim: ClaimId, failed: bool) {
        let run = self.cluster.nodes[index].runs.get_mut(name).filter(|run| run.claim == claim);
        let Some(run) = run.filter(|run| !matches!(run.state, RunState::Releasing { .. })) else {
            return;
        };
        run.state = RunState::Releasing { failed: failed && run.state != RunState::Stopping };
        if !self.let_go(index, name, claim) {
            self.take_release(index, name);
        }
    }

    /// The store has been told of a release, or cannot be.
    pub(super) fn take_release(&mut self, index: usize, name: &Name) {
        let (now, wall) = (self.clock_of(index), self.stamp());
        let node = &mut self.cluster.nodes[index];
        if let Some(RunState::Releasing { failed }) = node.runs.get(name).map(|run| run.state) {
            node.runs.remove(name);
            node.agent.handle_ended(now, wall, name, failed.then_some("it exited"));
            if failed {
                self.oracle.tally.did(Deed::ServiceFailure);
            }
        }
    }

    pub(super) fn habit(&self, name: &Name) -> Habit {
        let habit = self.cluster.habits.iter().find(|(service, _)| service == name);
        habit.map(|&(_, habit)| habit).unwrap_or_default()
    }

    fn activate(&mut self, index: usize, name: &Name, token: Token) -> Verdict {
        let (now, wall, habit) = (self.clock_of(index), self.stamp(), self.habit(name));
        let node = &mut self.cluster.nodes[index];
        let run = node.runs.get_mut(name).expect("a claim belongs to a run");
        let (claim, want) = (run.claim, self.processes[index].want(run.claim));
        (run.state, run.grant) = (RunState::Running(token), want.and_then(|want| want.grant));
        node.agent.handle_running(now, wall, name, token);
        self.oracle.tally.did(Deed::ServiceRun);
        let unlucky = self.phase == Phase::Storm && self.rng.percent(habit.failing_percent);
        if unlucky || habit.fails_in(self.processes[index].seat) {
            let exit = MemberStep::Node(NodeStep::Exit(name.clone(), claim, true));
            let at = self.within(self.plan.scale / 2, Step::Member(index, exit));
            if unlucky {
                self.disturb_until(at);
            }
        }
        self.check_alone(index, name)
    }

    fn check_alone(&self, index: usize, name: &Name) -> Verdict {
        let grant = |run: &Run| run.grant.map(|grant| &self.oracle.grants[grant]);
        let is_alive = |run: &&Run| {
            matches!(run.state, RunState::Running(_) | RunState::Stopping)
                && grant(run).is_none_or(|grant| grant.is_valid(self.now))
        };
        let Some(own) = self.cluster.nodes[index].runs.get(name).filter(is_alive) else {
            return Ok(());
        };
        for other in self.running().filter(|&other| other != index) {
            let Some(rival) = self.cluster.nodes[other].runs.get(name).filter(is_alive) else {
                continue;
            };
            let grants = grant(own).zip(grant(rival));
            let excuse =
                grants.and_then(|(own, rival)| self.oracle.excuse_for_pair(self.now, own, rival));
            ensure!(excuse.is_some(), RunsTwice, "{name} starts on p{index} and runs on p{other}");
        }
        Ok(())
    }

    fn stop(&mut self, index: usize, name: &Name) {
        let stop_time = self.habit(name).stop_time;
        let Some(run) = self.cluster.nodes[index].runs.get_mut(name) else { return };
        let claim = run.claim;
        match run.state {
            // A claim that is given up is not waited for.
            RunState::Waiting => {
                self.exit(index, name, claim, false);
                self.take_release(index, name);
            }
            RunState::Running(_) => {
                run.state = RunState::Stopping;
                let exit = MemberStep::Node(NodeStep::Exit(name.clone(), claim, false));
                self.within(stop_time.max(Duration::from_micros(100)), Step::Member(index, exit));
            }
            RunState::Stopping | RunState::Releasing { .. } => {}
        }
    }
}
