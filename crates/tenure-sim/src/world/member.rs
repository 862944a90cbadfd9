//! A process that drives a member machine, as the library's driver does.

use std::collections::BTreeSet;
use std::time::Duration;

use tenure_core::basis::{Hint, Profile, Reply, StoreError};
use tenure_core::member::{ClaimId, Event, Loss, MemberMachine};
use tenure_core::supervise::{Policy, StopReason};
use tenure_core::{LeaseConfig, MemberId, Moment, Name, Token};

use super::agenda::Timer;
use super::network::{LATENCY, Link};
use super::nodes::NodeStep;
use super::{Phase, Step, World};
use crate::clock::{Clock, Time};
use crate::oracle::{GrantId, Verdict, Waiter, ensure};
use crate::plan::{self, Dice};
use crate::{Deed, Fault};

pub enum MemberStep {
    Wake(Time),
    Reply(u64, Result<Reply, StoreError>),
    Hint(Hint),
    /// Proof that this member is dead.
    Death(MemberId),
    /// The application does something of its choice.
    Act,
    /// The application is done with a claim, or the guard has finished its run.
    Release(usize, ClaimId),
    Node(NodeStep),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Life {
    Running,
    Leaving,
    Gone,
}

pub struct Process {
    pub seat: usize,
    pub machine: MemberMachine,
    pub clock: Clock,
    pub link: Link,
    pub life: Life,
    pub frozen_until: Time,
    /// How it supervises commands, if it is a wrapper.
    pub policy: Option<Policy>,
    /// The run that the wrapper waits for.
    pub run: Option<usize>,
    pub wants: Vec<Want>,
    /// Names for which it was promised [`Event::Dropped`].
    pub dropping: BTreeSet<Name>,
    timer: Timer,
}

/// A claim, as the application knows it.
#[derive(Clone, Copy, Debug)]
pub struct Want {
    pub lease: usize,
    pub claim: ClaimId,
    pub since: Time,
    pub grant: Option<GrantId>,
}

impl Process {
    pub fn config(&self) -> LeaseConfig {
        self.machine.profile().config
    }

    pub fn is_idle(&self) -> bool {
        let awaits = !self.wants.is_empty() || !self.dropping.is_empty() || self.run.is_some();
        self.life == Life::Running && !awaits
    }

    pub fn want(&mut self, claim: ClaimId) -> Option<&mut Want> {
        self.wants.iter_mut().find(|want| want.claim == claim)
    }

    fn take_want(&mut self, claim: ClaimId) -> Option<Want> {
        let index = self.wants.iter().position(|want| want.claim == claim)?;
        Some(self.wants.remove(index))
    }
}

impl World {
    pub(super) fn start_process(&mut self, seat: usize) -> Verdict {
        let (index, config) = (self.processes.len(), self.plan.seats[seat].config);
        let any = self.rng.u64(..Clock::MAX_GAIN_PPM);
        let gain = self.rng.pick(&[0, any, Clock::MAX_GAIN_PPM]);
        if gain > 0 {
            self.oracle.tally.suffer(Fault::Drift);
        }
        let uptime = self.rng.pick(&[Duration::ZERO, Duration::from_secs(86_400)]);
        let clock = Clock::new(self.now, Moment::ZERO + uptime, gain);
        let policy = self.plan.seats[seat].wrapper.then(|| self.draw_policy(config.duration()));
        let id = MemberId::new((index as u128) << 16);
        note!(self, "p{index} starts in seat {seat} as {id:?}, {gain} ppm fast, with {policy:?}");
        let profile = Profile { id, label: plan::name("member"), config, process: None };
        let notice = policy.map_or(Duration::ZERO, |policy| policy.notice());
        self.processes.push(Process {
            seat,
            machine: MemberMachine::new(clock.read(self.now), profile, notice),
            clock,
            link: Link::default(),
            life: Life::Running,
            frozen_until: Time::ZERO,
            policy,
            run: None,
            wants: Vec::new(),
            dropping: BTreeSet::new(),
            timer: Timer::default(),
        });
        if self.has_nodes() {
            self.start_node(index);
            return self.drive(index);
        }
        self.step_member(index, MemberStep::Act)
    }

    pub(super) fn step_member(&mut self, index: usize, step: MemberStep) -> Verdict {
        let process = &mut self.processes[index];
        if process.life == Life::Gone {
            return Ok(());
        } else if self.now < process.frozen_until {
            // What piled up during a pause is taken in any order.
            let at = process.frozen_until + self.rng.up_to(LATENCY);
            self.agenda.add(at, Step::Member(index, step));
            return Ok(());
        }
        let now = process.clock.read(self.now);
        match step {
            MemberStep::Wake(at) if !process.timer.ring(at) => return Ok(()),
            MemberStep::Wake(_) => {}
            MemberStep::Reply(number, result) => {
                note!(
                    self,
                    "p{index} gets {number}{}",
                    if result.is_ok() { "" } else { ": failed" }
                );
                process.machine.handle_reply(now, number, result);
            }
            MemberStep::Hint(hint) => {
                process.machine.handle_hint(now, &hint);
                self.nudge_node(index, now);
            }
            MemberStep::Node(step) => self.step_node(index, step),
            MemberStep::Death(member) => process.machine.handle_death(now, member),
            MemberStep::Act => self.act(index),
            MemberStep::Release(lease, claim) => self.release(index, lease, claim),
        }
        self.drive(index)
    }

    /// Makes the machine's calls, takes its events, and sets its timer.
    pub(super) fn drive(&mut self, index: usize) -> Verdict {
        let now = self.processes[index].clock.read(self.now);
        for turn in 0.. {
            ensure!(turn < 10_000, BusyLoop, "p{index} never runs out of calls and events");
            if let Some(outgoing) = self.processes[index].machine.poll_call(now) {
                self.send(index, outgoing);
            } else if let Some(event) = self.processes[index].machine.poll_event() {
                if self.has_nodes() {
                    self.take_node_event(index, event)?;
                } else {
                    self.take_event(index, event)?;
                }
            } else if !self.advance_node(index)? {
                break;
            }
        }
        self.report_validity(index)?;
        let deadlines = [self.processes[index].machine.next_deadline(), self.node_deadline(index)];
        let process = &mut self.processes[index];
        if let Some(deadline) = deadlines.into_iter().flatten().min() {
            ensure!(deadline > now, BusyLoop, "p{index} has nothing to do, and is due at once");
            let at = process.clock.when(deadline);
            if process.timer.set(at) {
                self.agenda.add(at, Step::Member(index, MemberStep::Wake(at)));
            }
        }
        Ok(())
    }

    /// The end of a claim's validity, by its holder's clock.
    pub(super) fn validity(&self, index: usize, want: &Want) -> Option<Moment> {
        let Process { machine, clock, .. } = &self.processes[index];
        let validity =
            machine.validity(clock.read(self.now), &self.plan.names[want.lease], want.claim);
        validity.map(|(_, until)| until)
    }

    /// The live process that goes by `member`.
    pub(super) fn process_of(&self, member: MemberId) -> Option<usize> {
        let is_it = |it: &Process| it.life == Life::Running && it.machine.profile().id == member;
        self.processes.iter().position(is_it)
    }

    pub(super) fn waiter(&self, index: usize, lease: usize) -> Option<Waiter> {
        let process = &self.processes[index];
        let want = process.wants.iter().find(|want| want.lease == lease && want.grant.is_none())?;
        Some(Waiter { process: index, config: process.config(), since: want.since })
    }

    fn report_validity(&mut self, index: usize) -> Verdict {
        let process = &self.processes[index];
        for want in &process.wants {
            let Some(grant) = want.grant else { continue };
            let until = self.validity(index, want).map(|until| process.clock.when(until));
            ensure!(until.is_some(), Notice, "p{index} was not told of the loss of {want:?}");
            until.into_iter().try_for_each(|until| self.oracle.extend(self.now, grant, until))?;
        }
        Ok(())
    }

    pub(super) fn take_event(&mut self, index: usize, event: Event) -> Verdict {
        note!(self, "p{index} hears {event:?}");
        let process = &mut self.processes[index];
        match event {
            Event::Granted(claim, token) => return self.take_grant(index, claim, token),
            Event::Lost { claim, loss, .. } => return self.take_loss(index, claim, loss),
            Event::Busy(claim, _) | Event::Failed(claim, _) | Event::Cancelled(claim) => {
                let want = process.take_want(claim).filter(|want| want.grant.is_none());
                ensure!(want.is_some(), Notice, "p{index} was not waiting for {event:?}");
                want.into_iter().for_each(|want| self.speed[want.lease].drop_out(self.now));
                match event {
                    Event::Busy(..) => self.oracle.tally.did(Deed::Busy),
                    Event::Cancelled(_) => self.oracle.tally.did(Deed::Cancel),
                    _ => {}
                }
            }
            Event::Published(_) => self.oracle.tally.did(Deed::Publish),
            Event::Dropped(name, _) => _ = process.dropping.remove(&name),
            Event::Renewed => self.forward_validity(index),
            Event::Asked(claim) => self.take_request(index, claim),
            Event::Left(error) => {
                ensure!(process.life == Life::Leaving, Notice, "p{index} left unasked");
                let excused = error.is_none() || self.phase != Phase::Leaving;
                ensure!(excused, Progress, "p{index} could not leave a sound store");
                process.life = Life::Gone;
                self.oracle.tally.did(Deed::Leave);
            }
            _ => {}
        }
        Ok(())
    }

    fn take_grant(&mut self, index: usize, claim: ClaimId, token: Token) -> Verdict {
        let want = self.processes[index].want(claim).copied();
        let issued = want.and_then(|want| {
            let mut grants = self.oracle.grants.iter();
            grants.rposition(|it| (it.process, it.lease, it.token) == (index, want.lease, token))
        });
        ensure!(issued.is_some(), Backing, "p{index} holds {token}, which it was never granted");
        let (Some(want), Some(grant)) = (want, issued) else { return Ok(()) };
        let until = self.validity(index, &want);
        let process = &mut self.processes[index];
        process.want(claim).into_iter().for_each(|want| want.grant = Some(grant));
        self.oracle.tally.did(Deed::Grant);
        self.oracle.begin(self.now, grant, until.map_or(self.now, |it| process.clock.when(it)))?;
        self.use_grant(index, want, grant, until)
    }

    fn take_loss(&mut self, index: usize, claim: ClaimId, loss: Loss) -> Verdict {
        let grant = self.processes[index].take_want(claim).and_then(|want| want.grant);
        ensure!(grant.is_some(), Notice, "p{index} lost {claim:?}, which it did not hold");
        let ended_at = grant.map_or(self.now, |grant| self.oracle.end(self.now, grant));
        let due = ended_at.max(self.processes[index].frozen_until) + LATENCY;
        ensure!(self.now <= due, Notice, "p{index} hears only now of a loss at {ended_at:?}");
        let wanted = matches!(loss, Loss::Released | Loss::Revoked);
        ensure!(wanted || !self.plan.calm, Progress, "p{index} lost a lease in a calm: {loss}");
        match loss {
            Loss::Released => return Ok(()),
            Loss::Revoked => self.oracle.tally.did(Deed::Revoke),
            Loss::Lapsed => self.oracle.tally.did(Deed::Lapse),
            _ => self.oracle.tally.did(Deed::Forgotten),
        }
        self.stop_command(index, StopReason::Lease);
        Ok(())
    }
}
