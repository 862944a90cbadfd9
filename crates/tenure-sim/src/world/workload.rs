//! What applications and operators do.

use std::time::Duration;

use tenure_core::Moment;
use tenure_core::basis::Call;
use tenure_core::member::ClaimId;
use tenure_core::rules::Tables;
use tenure_core::supervise::StopReason;

use super::member::{Life, MemberStep, Want};
use super::store::sure;
use super::{Phase, Step, World};
use crate::Deed;
use crate::oracle::{GrantId, Verdict};
use crate::plan::Dice;

impl World {
    /// One move of the application. While the storm lasts another follows.
    pub(super) fn act(&mut self, index: usize) {
        let process = &mut self.processes[index];
        if self.phase != Phase::Storm || process.life != Life::Running {
            return;
        }
        let lease = self.rng.u32(..self.plan.names.len() as u32) as usize;
        // A wrapper has one lease, and leaves it alone while its command runs.
        let wrapper = process.policy.is_some();
        let want = process.wants.iter().find(|want| wrapper || want.lease == lease).copied();
        match (want, self.rng.u8(..100)) {
            (_, roll) if process.run.is_some() => self.meddle_with_command(index, roll),
            (_, 0..3) => self.leave_and_return(index),
            (None, roll) => _ = self.claim(index, lease, roll < 25),
            (Some(want), 3..25) => {
                self.release(index, want.lease, want.claim);
                // A new claim that shares a batch with the release is the delicate case.
                if self.rng.percent(50) {
                    self.claim(index, want.lease, false);
                }
            }
            (Some(want), 25..60) => self.publish(index, want),
            (Some(_), _) => {}
        }
        let pace = if self.rng.percent(20) { self.plan.scale / 500 } else { self.plan.scale };
        self.within(pace, Step::Member(index, MemberStep::Act));
    }

    pub(super) fn claim(&mut self, index: usize, lease: usize, once: bool) -> ClaimId {
        let (process, name) = (&mut self.processes[index], &self.plan.names[lease]);
        let claim = process.machine.acquire(process.clock.read(self.now), name, once);
        let claim = claim.expect("the application has no other claim to this lease");
        note!(self, "p{index} claims {name}{} as {claim:?}", if once { " once" } else { "" });
        process.wants.push(Want { lease, claim, since: self.now, grant: None });
        claim
    }

    pub(super) fn release(&mut self, index: usize, lease: usize, claim: ClaimId) {
        let (process, name) = (&mut self.processes[index], &self.plan.names[lease]);
        note!(self, "p{index} releases {claim:?}");
        process.run.take_if(|run| self.runs[*run].claim == claim);
        if let Some(grant) = process.want(claim).and_then(|want| want.grant) {
            self.oracle.grants[grant].let_go_at = Some(self.now);
        }
        if process.machine.release(process.clock.read(self.now), name, Some(claim)) {
            process.dropping.insert(name.clone());
        }
    }

    pub(super) fn leave(&mut self, index: usize) {
        note!(self, "p{index} leaves");
        let process = &mut self.processes[index];
        for grant in process.wants.iter().filter_map(|want| want.grant) {
            self.oracle.grants[grant].let_go_at = Some(self.now);
        }
        process.life = Life::Leaving;
        process.machine.leave(process.clock.read(self.now));
    }

    /// Starts the work that a grant is for.
    pub(super) fn use_grant(
        &mut self,
        index: usize,
        want: Want,
        grant: GrantId,
        valid_until: Option<Moment>,
    ) -> Verdict {
        if let Some(policy) = self.processes[index].policy {
            return self.start_command(index, policy, want.claim, grant, valid_until);
        }
        self.start_counting(grant);
        if self.has_nodes() {
            return Ok(());
        }
        let hold = self.draw_hold();
        let release = Step::Member(index, MemberStep::Release(want.lease, want.claim));
        self.agenda.add(self.now + hold, release);
        Ok(())
    }

    /// How long a piece of work takes. Once the storm is over, not long.
    pub(super) fn draw_hold(&mut self) -> Duration {
        let scale = self.plan.scale;
        let hold = self.rng.pick(&[scale / 10, scale, scale * 3, scale * 6]);
        let hold = self.rng.up_to(hold).min(self.plan.storm.saturating_sub(self.now));
        hold + scale / 100
    }

    /// An operator has asked for the lease. Some applications take no notice.
    pub(super) fn take_request(&mut self, index: usize, claim: ClaimId) {
        self.oracle.tally.did(Deed::Ask);
        self.stop_command(index, StopReason::Asked);
        let process = &mut self.processes[index];
        let heeds = process.policy.is_none() && self.rng.percent(50);
        if let Some(lease) = process.want(claim).filter(|_| heeds).map(|want| want.lease) {
            let release = Step::Member(index, MemberStep::Release(lease, claim));
            self.within(self.plan.scale / 4, release);
        }
    }

    /// An operator asks for a lease, perhaps on behalf of one of its standbys.
    pub(super) fn operate(&mut self) -> Verdict {
        let lease = self.rng.u32(..self.plan.names.len() as u32) as usize;
        let Some(grant) = self.store.holder(lease) else { return Ok(()) };
        let (name, token) = (self.plan.names[lease].clone(), self.oracle.grants[grant].token);
        let line = sure(self.store.tables().line(&name));
        let successor = line.last().filter(|_| self.rng.bool()).map(|&(_, member)| member);
        let call = Call::Ask { name, token, successor };
        note!(self, "an operator sends {call:?}");
        self.apply(None, &call).map(drop)
    }

    fn publish(&mut self, index: usize, want: Want) {
        let process = &mut self.processes[index];
        let (now, name) = (process.clock.read(self.now), &self.plan.names[want.lease]);
        process.machine.publish(now, name, want.claim, self.rng.u8(..).to_string());
    }

    fn leave_and_return(&mut self, index: usize) {
        self.leave(index);
        let back_at = self.within(self.plan.scale / 2, Step::Start(self.processes[index].seat));
        self.disturb_until(back_at);
    }
}
