//! After the storm: the world heals, and has to show progress and leave nothing behind.

use tenure_core::MemberId;
use tenure_core::rules::Tables;

use super::member::{Life, Process};
use super::store::sure;
use super::{Step, World};
use crate::history::Work;
use crate::oracle::{Verdict, ensure};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    /// Faults strike, and applications do as they please.
    Storm,
    /// The last faults run out, and every claim that is left must be served.
    Healing,
    /// Each member claims a lease once more. Then the store must hold live members only.
    Proving,
    /// All leave, and the store must be empty.
    Leaving,
    Over,
}

impl World {
    pub(super) fn inspect(&mut self) -> Verdict {
        let idle = self.now > self.disturbed_until && self.is_idle();
        // Enough for a pause in grants, a sweep, and two slow turns of each member at each lease.
        let patience = self.plan.longest() * (8 + 6 * self.plan.seats.len() as u32);
        let late = self.now > self.disturbed_until.max(self.plan.storm) + patience;
        ensure!(idle || !late, Progress, "a claim or a command is stuck in {:?}", self.phase);
        let running: Vec<usize> = self.running().collect();
        match self.phase {
            Phase::Storm => self.enter(Phase::Healing),
            Phase::Healing if idle => {
                self.enter(Phase::Proving);
                for index in running {
                    self.claim(index, index % self.plan.names.len(), false);
                    self.drive(index)?;
                }
            }
            Phase::Proving if idle => {
                let litter = self.litter();
                ensure!(litter.is_none() || !late, Cleanliness, "{litter:?} is stranded");
                if litter.is_none() {
                    self.enter(Phase::Leaving);
                    for index in running {
                        self.leave(index);
                        self.drive(index)?;
                    }
                }
            }
            Phase::Leaving if idle => {
                return self.conclude(Work { spans: self.plan.seats.len(), writes: 1 });
            }
            _ => {}
        }
        self.agenda.add(self.now + self.plan.scale / 8, Step::Inspect);
        Ok(())
    }

    pub(super) fn enter(&mut self, phase: Phase) {
        note!(self, "PHASE {phase:?}");
        self.phase = phase;
    }

    fn is_idle(&self) -> bool {
        let mut processes = self.processes.iter().filter(|process| process.life != Life::Gone);
        processes.all(Process::is_idle) && self.runs.iter().all(|run| run.is_over())
    }

    /// A row that nobody wants.
    fn litter(&mut self) -> Option<String> {
        let lease = sure(self.store.tables().names(None, 1)).pop();
        lease.map(|name| format!("lease {name}")).or(self.dead_member().map(|id| format!("{id:?}")))
    }

    pub(super) fn dead_member(&mut self) -> Option<MemberId> {
        let members = sure(self.store.tables().members());
        members.iter().map(|row| row.profile.id).find(|&id| self.process_of(id).is_none())
    }

    pub(super) fn conclude(&mut self, least: Work) -> Verdict {
        let litter = self.litter();
        ensure!(litter.is_none(), Cleanliness, "{litter:?} is left after everybody has gone");
        self.enter(Phase::Over);
        self.oracle.review(&self.plan.names, &self.store.data.writes, least)
    }
}
