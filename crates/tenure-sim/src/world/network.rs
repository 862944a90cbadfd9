//! The way from a process to the store and back.

use std::fmt;
use std::time::Duration;

use tenure_core::basis::{Call, Hint, StoreError, StoreErrorKind};
use tenure_core::member::Outgoing;
use tenure_core::records::{Answer, Write};
use tenure_core::{MemberId, Moment, records};

use super::member::MemberStep;
use super::nodes::{Asker, NodeStep};
use super::{Phase, Step, World};
use crate::clock::Time;
use crate::oracle::Verdict;
use crate::plan::Dice;
use crate::{Deed, Fault};

/// The longest that an undisturbed message takes.
pub const LATENCY: Duration = Duration::from_micros(100);

pub struct Request {
    process: usize,
    question: Question,
    /// The deadline, while somebody waits for the answer.
    awaited: Option<Time>,
}

pub enum Question {
    /// A call, with its number.
    Basis(u64, Call),
    Records(Asker, records::Request),
}

impl Question {
    fn failure(&self, error: StoreError) -> MemberStep {
        match *self {
            Self::Basis(number, _) => MemberStep::Reply(number, Err(error)),
            Self::Records(asker, _) => MemberStep::Node(NodeStep::Answer(asker, Err(error))),
        }
    }
}

impl fmt::Display for Question {
    fn fmt(&self, to: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Basis(number, call) => write!(to, "{number}: {call:?}"),
            Self::Records(asker, records::Request::Scan(scan)) => {
                write!(to, "{asker:?}: scan {} past {}", scan.from, scan.newer_than.0)
            }
            Self::Records(asker, records::Request::Commit(commit)) => {
                write!(to, "{asker:?}: commit")?;
                commit.writes.iter().try_for_each(|write| match write {
                    Write::Put { key, value } | Write::Append { prefix: key, value, .. } => {
                        write!(to, "\n{:16}{key} = {}", "", String::from_utf8_lossy(value))
                    }
                    Write::Delete { from, .. } => write!(to, "\n{:16}delete {from}", ""),
                })
            }
        }
    }
}

fn outline(answer: &Answer) -> String {
    match answer {
        Answer::Page(page) => format!("{} records of {:?}", page.records.len(), page.epoch),
        other => format!("{other:?}"),
    }
}

/// Until when each direction between a process and the store drops everything.
#[derive(Debug, Default)]
pub struct Link {
    pub mute_until: Time,
    pub deaf_until: Time,
}

impl World {
    pub(super) fn send(&mut self, process: usize, Outgoing { number, call, deadline }: Outgoing) {
        self.ask(process, Question::Basis(number, call), deadline);
    }

    pub(super) fn ask(&mut self, process: usize, question: Question, deadline: Moment) {
        note!(self, "p{process} sends {question}");
        let deadline = self.processes[process].clock.when(deadline);
        let arrival = self.transit(self.processes[process].link.mute_until, Fault::LostRequest);
        let awaited = arrival.filter(|&at| at < deadline).map(|_| deadline);
        if awaited.is_none() {
            self.time_out(process, &question, deadline);
        }
        if let Some(at) = arrival {
            if awaited.is_none() {
                self.oracle.tally.suffer(Fault::LateRequest);
            }
            self.agenda.add(at, Step::Request(Request { process, question, awaited }));
        }
    }

    /// Sends a call that is tried once, and whose answer does not matter.
    pub(super) fn send_and_forget(&mut self, process: usize, call: Call) {
        note!(self, "p{process}'s guard sends {call:?}");
        if let Some(at) = self.transit(self.processes[process].link.mute_until, Fault::LostRequest)
        {
            let question = Question::Basis(0, call);
            self.agenda.add(at, Step::Request(Request { process, question, awaited: None }));
        }
    }

    pub(super) fn serve(&mut self, Request { process, question, awaited }: Request) -> Verdict {
        self.oracle.tally.did(Deed::Call);
        let answer = match &question {
            _ if self.now < self.store.down_until => {
                question.failure(StoreError::new(StoreErrorKind::Unreachable, "the store is down"))
            }
            Question::Basis(number, call) => {
                let reply = self.apply(Some(process), call)?;
                note!(self, "store answers p{process}'s {question}\n{:16}with {reply:?}", "");
                self.cluster.meter.work.count_call(call, &reply, self.cluster.meter.is_on);
                MemberStep::Reply(*number, Ok(reply))
            }
            Question::Records(Asker::Scheduler, request) => {
                let answer = self.apply_to_records(request)?;
                note!(self, "store answers p{process}'s Scheduler with {}", outline(&answer));
                if awaited.is_some() && matches!(answer, Answer::Committed(_)) {
                    self.note_job_commit(process);
                }
                MemberStep::Node(NodeStep::Answer(Asker::Scheduler, Ok(answer)))
            }
            Question::Records(asker, request) => {
                let answer = self.apply_records(request)?;
                note!(self, "store answers p{process}'s {asker:?} with {}", outline(&answer));
                self.cluster.meter.work.count_request(request, &answer);
                MemberStep::Node(NodeStep::Answer(*asker, Ok(answer)))
            }
        };
        let Some(deadline) = awaited else { return Ok(()) };
        let arrival = self.transit(self.processes[process].link.deaf_until, Fault::LostReply);
        match arrival.filter(|&at| at < deadline) {
            Some(at) => self.agenda.add(at, Step::Member(process, answer)),
            None => self.time_out(process, &question, deadline),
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

    /// The caller hears nothing until its deadline, or until its connection breaks.
    fn time_out(&mut self, process: usize, question: &Question, deadline: Time) {
        let broken_at = self.now + self.rng.up_to(self.plan.scale / 4);
        let at = if self.rng.percent(50) { deadline } else { deadline.min(broken_at) };
        self.disturb_until(at);
        let step = question.failure(StoreError::timed_out());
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
