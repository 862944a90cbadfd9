//! Faults that strike a process, a host or the store.

use std::time::Duration;

use tenure_core::basis::Hint;
use tenure_core::rules::WallTime;
use tenure_core::supervise::StopReason;

use super::member::{Life, MemberStep};
use super::network::LATENCY;
use super::{Step, WALL_START, World};
use crate::clock::Time;
use crate::oracle::Verdict;
use crate::plan::Dice;
use crate::{Excuse, Fault};

impl World {
    pub(super) fn strike(&mut self, fault: Fault) -> Verdict {
        let most = self.plan.scale * self.rng.pick(&[1, 5, 20, 30, 30, 50]) / 20;
        let until = self.now + self.rng.up_to(most);
        if matches!(fault, Fault::DetectedLoss | Fault::SilentLoss) {
            self.store.backup = Some(self.store.data.clone());
            self.agenda.add(until, Step::LoseHistory(fault));
            self.disturb_until(until);
            return Ok(());
        }
        let Some(index) = self.pick_victim(fault) else { return Ok(()) };
        note!(self, "FAULT {fault:?}, of p{index} or the store, until {until:?}");
        self.oracle.tally.suffer(fault);
        self.disturb_until(until);
        match fault {
            Fault::Crash | Fault::ProvedCrash => {
                self.agenda.add(until, Step::Start(self.processes[index].seat));
                return self.crash(index, fault == Fault::ProvedCrash);
            }
            Fault::Pause => self.freeze(index, until),
            Fault::GuardPause => self.freeze_guard(index, until),
            Fault::Suspend | Fault::ClockStop => self.freeze_host(index, until, fault),
            Fault::Partition => self.partition(index, until),
            Fault::Outage => self.store.down_until = self.store.down_until.max(until),
            Fault::WallStep => {
                let most = self.rng.pick(&[self.plan.scale * 2, Duration::from_secs(3_600)]);
                let step = self.rng.up_to(most).as_micros() as WallTime;
                let step = self.rng.pick(&[step, -step]);
                self.step_wall(step);
            }
            Fault::FalseHint => {
                let name = self.rng.choice(&self.plan.names).filter(|_| self.rng.bool());
                let hint = name.cloned().map_or(Hint::Look, Hint::Free);
                return self.step_member(index, MemberStep::Hint(hint));
            }
            _ => unreachable!("{fault:?} befalls messages and clocks"),
        }
        Ok(())
    }

    pub(super) fn step_wall(&mut self, step: WallTime) {
        let before = self.store.wall(self.now);
        self.store.wall_offset += step;
        self.cluster.diary.note_step(WALL_START, before, before + step);
    }

    /// A running process; more often than not, one that holds a lease.
    fn pick_victim(&mut self, fault: Fault) -> Option<usize> {
        let mut victims: Vec<usize> = self.running().collect();
        victims.retain(|&it| fault != Fault::GuardPause || self.processes[it].run.is_some());
        self.rng.shuffle(&mut victims);
        let holds = |&it: &usize| self.processes[it].wants.iter().any(|want| want.grant.is_some());
        let holder = victims.iter().copied().find(holds).filter(|_| self.rng.percent(50));
        holder.or(victims.first().copied())
    }

    pub(super) fn running(&self) -> impl Iterator<Item = usize> {
        (0..self.processes.len()).filter(|&index| self.processes[index].life == Life::Running)
    }

    /// Without proof the whole host is gone. With it, a guard or a neighbour sees the death.
    pub(super) fn crash(&mut self, index: usize, proved: bool) -> Verdict {
        if self.has_nodes() {
            self.note_crash(index, proved);
        }
        let process = &mut self.processes[index];
        process.life = Life::Gone;
        let (member, config) = (process.machine.profile().id, process.config());
        for want in std::mem::take(&mut process.wants) {
            match want.grant {
                Some(grant) => _ = self.oracle.end(self.now, grant),
                None => self.speed[want.lease].die_in_line(self.now, &config),
            }
        }
        // A release or a cancel that the store has yet to see may die with its process.
        for (name, speed) in self.plan.names.iter().zip(&mut self.speed) {
            if process.dropping.contains(name) {
                speed.die_in_line(self.now, &config);
            }
        }
        let standing = self.oracle.grants.iter_mut().filter(|grant| grant.vacated_at.is_none());
        standing.filter(|grant| grant.process == index).for_each(|grant| grant.let_go_at = None);
        match (process.run, proved) {
            (Some(run), false) => return self.destroy_run(run),
            (Some(_), true) => self.stop_command(index, StopReason::Orphaned),
            (None, false) => {}
            (None, true) => {
                let Some(witness) = self.running().next() else { return Ok(()) };
                let own = self.oracle.grants.iter_mut().filter(|grant| grant.member == member);
                own.for_each(|grant| _ = grant.let_go_at.get_or_insert(self.now));
                return self.step_member(witness, MemberStep::Death(member));
            }
        }
        Ok(())
    }

    fn freeze(&mut self, index: usize, until: Time) {
        let process = &mut self.processes[index];
        process.frozen_until = process.frozen_until.max(until);
        self.disturb_until(until + LATENCY);
    }

    fn freeze_guard(&mut self, index: usize, until: Time) {
        if let Some(run) = self.processes[index].run.map(|run| &mut self.runs[run]) {
            run.frozen_until = run.frozen_until.max(until);
        }
    }

    /// A kernel timer that comes due in a suspend fires before the tree runs again, so the tree
    /// counts as dead from its backstop.
    fn freeze_host(&mut self, index: usize, until: Time, fault: Fault) {
        self.freeze(index, until);
        self.freeze_guard(index, until);
        if fault != Fault::ClockStop {
            return;
        }
        let process = &mut self.processes[index];
        let before = process.clock;
        process.clock.stop(self.now, until);
        self.oracle.exempt(index, Excuse::StoppedClock, until + process.config().duration());
        for grant in process.wants.iter().filter_map(|want| want.grant) {
            let valid = self.oracle.grants[grant].valid.as_mut();
            if let Some((_, end)) = valid.filter(|(_, end)| *end > self.now) {
                *end = process.clock.when(before.read(*end));
            }
        }
    }

    fn partition(&mut self, index: usize, until: Time) {
        let link = &mut self.processes[index].link;
        let (mute, deaf) = self.rng.pick(&[(true, false), (false, true), (true, true)]);
        if mute {
            link.mute_until = link.mute_until.max(until);
        }
        if deaf {
            link.deaf_until = link.deaf_until.max(until);
        }
    }
}
