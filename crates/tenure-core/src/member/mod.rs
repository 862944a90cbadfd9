//! The lease protocol, as one member runs it.
//!
//! **Authority.** The store says who holds a lease; the holder's own clock says for how long.
//! A grant is learnt only from the answer to a write, never from a read or a hint.
//!
//! **States.** A member is joining, then live. When its validity ends, or the store no longer knows
//! it, it loses every lease for good and joins again under a new id, at the end of every line.
//! A lease is sought, held, or being dropped.
//!
//! **Timing.** A holder is valid until the *send* time of its last confirmed heartbeat, plus the
//! duration, less 1%. A challenger ends a holder, by a write conditional on its beat, once it has
//! itself seen that beat stand still for the holder's duration + grace. The standby of rank n takes
//! a free lease after n staggers.
//!
//! **Not promised.** Exclusion on clocks more than 1% apart, or on a store that forgets without a
//! sign. Strict order of succession when the store's clock jumps.

mod claims;
mod event;
mod gathering;
mod heartbeat;
mod history;
mod line;
mod sightings;
mod writes;

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use self::claims::Claims;
pub use self::event::{ClaimId, Event, Loss, Refusal};
use self::gathering::Gathering;
use self::heartbeat::Heartbeat;
use self::history::{Knowledge, Trust};
use self::line::Lines;
pub use self::sightings::Sightings;
use self::writes::SentBatch;
use crate::basis::{Call, Hint, MemberInfo, Profile, Reply, StoreError};
use crate::lane::Lane;
use crate::{LeaseTiming, MemberId, Moment, Name, Token};

/// A call for the driver to make, once: the machine does its own retrying. The driver owes
/// [`MemberMachine::handle_reply`] exactly one result, and gives up with an error at the deadline.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Outgoing {
    /// Names the call in its reply.
    pub number: u64,
    /// What to ask.
    pub call: Call,
    /// When to give up.
    pub deadline: Moment,
}

/// One member's side of the protocol.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct MemberMachine {
    profile: Profile,
    /// How long a lease is kept after an operator asks for it.
    notice: Duration,
    leaving: bool,
    last_number: u64,
    in_flight: BTreeMap<u64, Sent>,
    events: VecDeque<Event>,
    heartbeat: Heartbeat,
    trust: Trust,
    claims: Claims,
    gathering: Gathering,
    lines: Lines,
    sightings: Sightings,
    writes: Lane,
    surveys: Lane,
    endings: Lane,
    sweep_at: Moment,
}

/// What to remember of a call until its reply.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum Sent {
    Heartbeat(Moment, Knowledge),
    Batch(SentBatch),
    Forget,
    Survey(Knowledge),
    End(MemberId, Option<u64>),
    Sweep,
}

fn is_due(at: Option<Moment>, now: Moment) -> bool {
    at.is_some_and(|at| at <= now)
}

impl MemberMachine {
    /// A member about to join. It keeps a lease for `notice` after an operator asks for it, and for
    /// one duration at least, so that validity is never cut short.
    pub fn new(now: Moment, profile: Profile, notice: Duration) -> Self {
        Self {
            notice: notice.max(profile.config.duration()),
            leaving: false,
            last_number: 0,
            in_flight: BTreeMap::new(),
            events: VecDeque::new(),
            heartbeat: Heartbeat::new(now),
            trust: Trust::default(),
            claims: Claims::default(),
            gathering: Gathering::default(),
            lines: Lines::default(),
            sightings: Sightings::default(),
            writes: Lane::IDLE,
            surveys: Lane::IDLE,
            endings: Lane::IDLE,
            sweep_at: now + profile.config.duration(),
            profile,
        }
    }

    /// Who the member is now. Its id changes when it lapses.
    pub fn profile(&self) -> &Profile {
        &self.profile
    }

    /// The last confirmed heartbeat, unless the member is joining.
    pub fn timing(&self) -> Option<LeaseTiming> {
        self.heartbeat.confirmed
    }

    /// The members whose silence this one is timing.
    pub fn sightings(&self) -> &Sightings {
        &self.sightings
    }

    /// The token of a claim and the end of its validity, if it is valid at `now`.
    pub fn validity(&self, now: Moment, name: &Name, claim: ClaimId) -> Option<(Token, Moment)> {
        let (token, limit) = self.claims.holding(name, claim)?;
        let until = self.timing()?.expires_at();
        let until = limit.map_or(until, |limit| until.min(limit));
        (now < until).then_some((token, until))
    }

    /// The claim that holds `name`.
    pub fn holder_of(&self, name: &Name) -> Option<ClaimId> {
        self.claims.held.get(name).map(|held| held.claim)
    }

    /// Lets go of everything and ends the member. [`Event::Left`] follows.
    pub fn leave(&mut self, now: Moment) {
        if !self.leaving {
            self.retire(Loss::Released, now);
            self.claims.cancel_all(&mut self.events);
            self.sightings.keep_only_certain(now);
            self.leaving = true;
        }
    }

    /// Takes a nudge from the store.
    pub fn handle_hint(&mut self, now: Moment, hint: &Hint) {
        match hint {
            Hint::Free(name) => self.claims.bid_again(name),
            Hint::Look => self.lines.look_by(now),
        }
    }

    /// Takes proof that another member's work has ended.
    pub fn handle_death(&mut self, now: Moment, member: MemberId) {
        if member != self.profile.id && !self.leaving {
            self.sightings.condemn(member, now);
        }
    }

    /// Takes the result of the call `number`.
    pub fn handle_reply(&mut self, now: Moment, number: u64, result: Result<Reply, StoreError>) {
        // First, so that no reply revives a member whose validity has ended.
        planted!(self.handle_time(now), RenewalRevives => ());
        let Some(sent) = self.in_flight.remove(&number) else { return };
        let result = result.and_then(|reply| self.accept(now, number, &sent, reply));
        if let Err(error) = result {
            self.handle_failure(now, sent, &error);
            self.events.push_back(Event::StoreFailed(error));
        }
    }

    /// Acts on whatever deadline has passed.
    pub fn handle_time(&mut self, now: Moment) {
        self.heartbeat.report_misses(now, &self.profile.config, &mut self.events);
        if let Some(timing) = self.timing().filter(|timing| !timing.is_live(now)) {
            self.retire(Loss::Lapsed, timing.challenge_at(0));
        }
        self.claims.enforce_notices(now, self.profile.config.grace(), &mut self.events);
        self.lines.make_due_bids(now, &mut self.claims);
    }

    /// The next call to make. Call it until it returns `None`, after every input and deadline.
    pub fn poll_call(&mut self, now: Moment) -> Option<Outgoing> {
        self.handle_time(now);
        let number = self.last_number + 1;
        let config = self.profile.config;
        let (call, sent, deadline) = if is_due(self.heartbeat_at(), now) {
            let (call, deadline) = self.heartbeat.send(now, number, &self.profile);
            (call, Sent::Heartbeat(now, self.trust.known), deadline)
        } else if is_due(self.ending_at(), now) {
            let (member, beat) = self.sightings.due(now)?;
            let deadline = self.endings.start(now, &config);
            (Call::End { member, beat }, Sent::End(member, beat), deadline)
        } else if is_due(self.write_at(), now) {
            let (call, sent) = self.next_write(now, number);
            (call, sent, self.writes.start(now, &config))
        } else if is_due(self.survey_at(), now) {
            self.lines.start_survey();
            let deadline = self.surveys.start(now, &config);
            (Call::Survey { member: self.profile.id }, Sent::Survey(self.trust.known), deadline)
        } else if is_due(self.while_live(Some(self.sweep_at)), now) {
            self.sweep_at = now + config.duration() * 3;
            (Call::Sweep, Sent::Sweep, now + config.duration())
        } else {
            return None;
        };
        self.last_number = number;
        self.in_flight.insert(number, sent);
        Some(Outgoing { number, call, deadline })
    }

    /// The next thing to tell the application.
    pub fn poll_event(&mut self) -> Option<Event> {
        self.events.pop_front()
    }

    /// When to call [`MemberMachine::poll_call`] again if nothing else happens.
    pub fn next_deadline(&self) -> Option<Moment> {
        let calls = [self.heartbeat_at(), self.ending_at(), self.write_at(), self.survey_at()];
        let timers = [
            self.while_live(Some(self.sweep_at)),
            self.heartbeat.next_alarm(),
            self.claims.next_notice(self.profile.config.grace()),
            self.lines.next_bid(),
        ];
        calls.into_iter().chain(timers).flatten().min()
    }

    fn heartbeat_at(&self) -> Option<Moment> {
        (!self.leaving).then_some(self.heartbeat.send_at)
    }

    fn ending_at(&self) -> Option<Moment> {
        self.endings.ready_at(self.sightings.next_due())
    }

    fn write_at(&self) -> Option<Moment> {
        let due = match self.claims.changes() {
            _ if self.trust.needs_write() => Some(Moment::ZERO),
            0 => self.trust.open_at(),
            pending => Some(self.gathering.ready_at(pending)),
        };
        self.while_live(self.writes.ready_at(due))
    }

    fn survey_at(&self) -> Option<Moment> {
        self.while_live(self.surveys.ready_at(self.lines.survey_at()))
    }

    fn while_live(&self, at: Option<Moment>) -> Option<Moment> {
        self.timing().and(at)
    }

    fn accept(
        &mut self,
        now: Moment,
        number: u64,
        sent: &Sent,
        reply: Reply,
    ) -> Result<(), StoreError> {
        match (sent, reply) {
            (Sent::Heartbeat(..) | Sent::Batch(_) | Sent::Survey(_), Reply::Gone) => {
                self.abandon_id()?;
            }
            // No seq is too low for an audit, so the stored one is a number that was never sent.
            (Sent::Batch(batch), Reply::OutOfStep(_)) if batch.is_audit() => self.abandon_id()?,
            (&Sent::Heartbeat(at, known), Reply::Pulse(pulse)) => {
                self.accept_pulse(now, planted!(at, ValidityFromArrival => now), known, &pulse);
            }
            (Sent::Batch(batch), Reply::Written(written)) => {
                self.accept_written(now, number, batch, written)?;
            }
            (Sent::Batch(batch), Reply::OutOfStep(history)) => self.retry(now, batch, history),
            (Sent::Forget, Reply::Done(_)) => {
                self.writes.succeed();
                self.trust.reported();
            }
            (&Sent::Survey(known), Reply::Survey(pulse, standings)) => {
                self.surveys.succeed();
                self.check_pulse(now, known, &pulse);
                self.accept_standings(now, number, standings);
            }
            (&Sent::End(member, beat), Reply::Done(_)) => self.accept_ending(now, member, beat),
            (Sent::Sweep, Reply::Overdue(members)) => {
                members.iter().for_each(|member| self.observe(now, member));
            }
            _ => return Err(StoreError::misfit()),
        }
        Ok(())
    }

    /// The work may still be winding down, so the id is ended no sooner than by others.
    fn abandon_id(&mut self) -> Result<(), StoreError> {
        let end_at = self.timing().ok_or_else(StoreError::misfit)?.challenge_at(0);
        self.retire(Loss::Ended, end_at);
        Ok(())
    }

    fn accept_ending(&mut self, now: Moment, member: MemberId, beat: Option<u64>) {
        self.endings.succeed();
        self.sightings.settle(member, beat);
        if !self.claims.sought.is_empty() {
            self.lines.look_by(now);
        }
        if self.leaving && self.sightings.next_due().is_none() {
            self.events.push_back(Event::Left(None));
        }
    }

    fn observe(&mut self, now: Moment, member: &MemberInfo) {
        if member.id() != self.profile.id {
            self.sightings.observe(now, member);
        }
    }

    fn handle_failure(&mut self, now: Moment, sent: Sent, error: &StoreError) {
        let config = self.profile.config;
        let exhausted = match sent {
            Sent::Heartbeat(..) => self.heartbeat.fail(now, &config) && self.timing().is_none(),
            Sent::Batch(batch) => {
                self.claims.requeue(batch.names());
                self.writes.fail(now, &config)
            }
            Sent::Forget => self.writes.fail(now, &config),
            Sent::Survey(_) => {
                self.lines.look_by(now);
                self.surveys.fail(now, &config)
            }
            Sent::End(..) => self.endings.fail(now, &config),
            Sent::Sweep => false,
        };
        if exhausted && self.leaving {
            self.sightings = Sightings::default();
            self.events.push_back(Event::Left(Some(error.clone())));
        } else if exhausted {
            self.claims.give_up(error, &mut self.events);
        }
    }

    /// Gives up the current id and all that it holds. The store is told at `end_at`.
    fn retire(&mut self, loss: Loss, end_at: Moment) {
        self.claims.lose_all(loss, &mut self.events);
        self.sightings.condemn(self.profile.id, end_at);
        self.profile.id = self.profile.id.successor();
        self.in_flight.retain(|_, sent| matches!(sent, Sent::End(..)));
        self.heartbeat = Heartbeat::new(Moment::ZERO);
        self.lines = Lines::default();
        (self.writes, self.surveys) = (Lane::IDLE, Lane::IDLE);
    }
}
