//! The way from a process to the store and back.

use std::time::Duration;

use tenure_core::MemberId;
use tenure_core::basis::{Call, Hint, Reply, StoreError, StoreErrorKind};
use tenure_core::member::Outgoing;

use super::member::MemberStep;
use super::{Phase, Step, World};
use crate::clock::Time;
use crate::oracle::Verdict;
use crate::plan::Dice;
use crate::{Deed, Fault};

/// The longest that an undisturbed message takes.
pub const LATENCY: Duration = Duration::from_micros(100);

pub struct Request {
    process: usize,
    call: Call,
    /// The call's number and deadline, while somebody waits for the answer.
    awaited: Option<(u64, Time)>,
}

/// Until when each direction between a process and the store drops everything.
#[derive(Debug, Default)]
pub struct Link {
    pub mute_until: Time,
    pub deaf_until: Time,
}

impl World {
    pub(super) fn send(&mut self, process: usize, Outgoing { number, call, deadline }: Outgoing) {
        note!(self, "p{process} sends {number}: {call:?}");
        let deadline = self.processes[process].clock.when(deadline);
        let arrival = self.transit(self.processes[process].link.mute_until, Fault::LostRequest);
        let awaited = arrival.filter(|&at| at < deadline).map(|_| (number, deadline));
        if awaited.is_none() {
            self.time_out(process, number, deadline);
        }
        if let Some(at) = arrival {
            if awaited.is_none() {
                self.oracle.tally.suffer(Fault::LateRequest);
            }
            self.agenda.add(at, Step::Request(Request { process, call, awaited }));
        }
    }

    /// Sends a call that is tried once, and whose answer does not matter.
    pub(super) fn send_and_forget(&mut self, process: usize, call: Call) {
        note!(self, "p{process}'s guard sends {call:?}");
        if let Some(at) = self.transit(self.processes[process].link.mute_until, Fault::LostRequest)
        {
            self.agenda.add(at, Step::Request(Request { process, call, awaited: None }));
        }
    }

    pub(super) fn serve(&mut self, Request { process, call, awaited }: Request) -> Verdict {
        self.oracle.tally.did(Deed::Call);
        let result = if self.now < self.store.down_until {
            Err(StoreError::new(StoreErrorKind::Unreachable, "the store is down"))
        } else {
            Ok(self.apply(Some(process), &call)?)
        };
        note!(self, "store answers p{process}'s {call:?}\n{:16}with {result:?}", "");
        if let Some((number, deadline)) = awaited {
            self.answer(process, number, deadline, result);
        }
        Ok(())
    }

    pub(super) fn send_hint(&mut self, member: MemberId, hint: Hint) {
        let Some(process) = self.process_of(member).filter(|_| self.plan.hints) else { return };
        if let Some(at) = self.transit(self.processes[process].link.deaf_until, Fault::LostHint) {
            self.agenda.add(at, Step::Member(process, MemberStep::Hint(hint)));
        }
    }

    /// When a message that leaves now arrives, if nothing loses it.
    pub(super) fn arrival(&mut self) -> Time {
        let mut at = self.now + LATENCY / 2 + self.rng.up_to(LATENCY / 2);
        if self.phase == Phase::Storm && self.rng.percent(self.plan.delayed_percent) {
            let most = self.plan.scale * self.rng.pick(&[1, 1, 4, 4, 10, 10, 20, 60]) / 20;
            at += self.rng.up_to(most);
            self.oracle.tally.suffer(Fault::Delay);
            self.disturb_until(at);
        }
        at
    }

    fn answer(
        &mut self,
        process: usize,
        number: u64,
        deadline: Time,
        result: Result<Reply, StoreError>,
    ) {
        let arrival = self.transit(self.processes[process].link.deaf_until, Fault::LostReply);
        match arrival.filter(|&at| at < deadline) {
            Some(at) => {
                self.agenda.add(at, Step::Member(process, MemberStep::Reply(number, result)))
            }
            None => self.time_out(process, number, deadline),
        }
    }

    /// The caller hears nothing until its deadline, or until its connection breaks.
    fn time_out(&mut self, process: usize, number: u64, deadline: Time) {
        let broken_at = self.now + self.rng.up_to(self.plan.scale / 4);
        let at = if self.rng.percent(50) { deadline } else { deadline.min(broken_at) };
        self.disturb_until(at);
        let step = MemberStep::Reply(number, Err(StoreError::timed_out()));
        self.agenda.add(at, Step::Member(process, step));
    }

    fn transit(&mut self, cut_until: Time, loss: Fault) -> Option<Time> {
        let unlucky = self.phase == Phase::Storm && self.rng.percent(self.plan.lost_percent);
        if unlucky || self.now < cut_until {
            self.oracle.tally.suffer(loss);
            return None;
        }
        Some(self.arrival())
    }
}
