//! An exhaustive check of three members that compete for one lease, within [`Bounds`].
//!
//! The members and the store are the production code. Time moves in ticks of a third of the lease
//! duration, and only when no running member has a call to make. Within a tick the members' calls
//! interleave in every order. The members are alike, so one start suffices: the first holds the
//! lease, and the others stand in line.

mod shared;

use std::time::Duration;

use stateright::{Model, Property};
use tenure_core::basis::{Call, Profile, Reply, StoreError};
use tenure_core::member::{ClaimId, Event, MemberMachine};
use tenure_core::rules::{self, MemoryState, Tables, WallTime};
use tenure_core::{LeaseConfig, MemberId, Moment, Name, Token};

use self::shared::Shared;
use crate::plan::name;
use crate::world::{WALL_START, sure};

const TICK: Duration = Duration::from_millis(40);
const MEMBERS: usize = 3;

/// How far the check goes.
#[derive(Clone, Copy, Debug)]
pub struct Bounds {
    /// How many ticks pass. The lease duration is three, and the grace one.
    pub ticks: u32,
    /// How many stalls, late requests, releases and losses of history a path has in all.
    pub disturbances: u8,
    /// The last tick in which a disturbance may begin.
    pub onset: u32,
}

impl Bounds {
    /// The least in which a silent holder is replaced, and the pause after lost history ends.
    pub const SMALL: Self = Self { ticks: 5, disturbances: 1, onset: 1 };
}

/// The lease protocol, as a model for `stateright`.
#[derive(Clone, Debug)]
pub struct LeaseModel {
    bounds: Bounds,
    config: LeaseConfig,
    name: Name,
}

/// One thing that can happen next. A number is a member.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    /// Time passes.
    Tick,
    /// A member makes its next call, and has the answer at once.
    Call(usize),
    /// A member's next call applies, and the member freezes, perhaps for ever, before the answer.
    Stall(usize),
    /// A frozen member runs again, and takes its answer.
    Resume(usize),
    /// A member's next call times out, and stays in the network.
    Delay(usize),
    /// The delayed call with this index reaches the store.
    Land(usize),
    /// A member gives up its claim, held or not, and claims again.
    Release(usize),
    /// The store goes back to before its latest grant, and notices.
    LoseHistory,
}

/// The members, the store, the network, and what the properties need to remember.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct State {
    tick: u32,
    /// Whether members may resume. That is a local step, so taking it first in a tick loses no path.
    dawn: bool,
    disturbances: u8,
    members: [Shared<Member>; MEMBERS],
    store: Shared<MemoryState>,
    before_last_grant: Shared<MemoryState>,
    delayed: Vec<Call>,
    /// Every token that was issued, in order.
    tokens: Vec<Token>,
    seen: Seen,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Member {
    machine: MemberMachine,
    claim: ClaimId,
    /// The answer that a frozen member has yet to take.
    stalled: Option<(u64, Reply)>,
    /// Whether the claim's validity has ever ended.
    expired: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
struct Seen {
    challenge: bool,
    early_challenge: bool,
    lost_history: bool,
}

impl State {
    fn now(&self) -> Moment {
        Moment::ZERO + TICK * self.tick
    }

    fn wall(&self) -> WallTime {
        WALL_START + (TICK * self.tick).as_micros() as WallTime
    }

    fn member(&mut self, index: usize) -> &mut Member {
        self.members[index].edit()
    }
}

impl LeaseModel {
    /// The model within `bounds`.
    pub fn new(bounds: Bounds) -> Self {
        let config = LeaseConfig::new(TICK * 3, TICK, TICK).and_then(|it| it.with_grace(TICK));
        Self { bounds, config: config.expect("the timings are in range"), name: name("a") }
    }

    fn new_member(&self, index: usize) -> Shared<Member> {
        let id = MemberId::new((index as u128) << 16);
        let profile = Profile { id, label: name("m"), config: self.config, process: None };
        let mut machine = MemberMachine::new(Moment::ZERO, profile, Duration::ZERO);
        let claim = machine.acquire(Moment::ZERO, &self.name, false).expect("it has no claim yet");
        Shared::new(Member { machine, claim, stalled: None, expired: false })
    }

    fn validity(&self, state: &State, index: usize) -> Option<(Token, Moment)> {
        let member = &state.members[index];
        member.machine.validity(state.now(), &self.name, member.claim)
    }

    fn holders(&self, state: &State) -> impl Iterator<Item = usize> {
        (0..MEMBERS).filter(|&index| self.validity(state, index).is_some())
    }

    fn has_successor(&self, state: &State) -> bool {
        let tokens = (0..MEMBERS).filter_map(|index| self.validity(state, index));
        tokens.into_iter().any(|(token, _)| token > state.tokens[0])
    }

    fn apply(&self, state: &mut State, call: &Call) -> Reply {
        let (wall, before) = (state.wall(), state.store.clone());
        let tables = &mut state.store.edit().tables(&self.name);
        let grant = |tables: &mut dyn Tables| {
            sure(tables.lease(&self.name)).and_then(|row| Some((row.member?, row.token)))
        };
        let last = grant(tables);
        if let Call::End { member, beat: Some(beat) } = *call
            && let Some(row) = sure(tables.member(member)).filter(|row| row.beat == beat)
        {
            let wait = self.config.duration() + self.config.grace();
            state.seen.challenge |= last.is_some_and(|(holder, _)| holder == member);
            state.seen.early_challenge |= wall - row.beat_at < wait.as_micros() as WallTime;
        }
        let reply = sure(rules::apply(tables, wall, call)).reply;
        if let Some((_, token)) = grant(tables).filter(|&grant| Some(grant) != last) {
            state.tokens.push(token);
            state.before_last_grant = before;
        } else if *state.store == *before {
            state.store = before;
        }
        reply
    }

    /// Takes a member's events. One that loses the lease claims it again.
    fn settle(&self, state: &mut State, index: usize) {
        let (now, member) = (state.now(), state.member(index));
        while let Some(event) = member.machine.poll_event() {
            if matches!(event, Event::Lost { .. } | Event::Cancelled(_)) {
                let claim = member.machine.acquire(now, &self.name, false);
                (member.claim, member.expired) = (claim.expect("its claim has ended"), false);
            }
        }
    }

    fn call(&self, state: &mut State, index: usize, action: Action) -> Option<()> {
        let now = state.now();
        match (state.member(index).machine.poll_call(now), action) {
            (None, Action::Call(_)) => {}
            (None, _) => return None,
            (Some(outgoing), Action::Delay(_)) => {
                state.delayed.push(outgoing.call);
                let timed_out = Err(StoreError::timed_out());
                state.member(index).machine.handle_reply(now, outgoing.number, timed_out);
            }
            (Some(outgoing), Action::Stall(_)) => {
                let reply = self.apply(state, &outgoing.call);
                state.member(index).stalled = Some((outgoing.number, reply));
            }
            (Some(outgoing), _) => {
                let reply = self.apply(state, &outgoing.call);
                state.member(index).machine.handle_reply(now, outgoing.number, Ok(reply));
            }
        }
        self.settle(state, index);
        Some(())
    }

    fn may_disturb(&self, state: &State) -> bool {
        state.disturbances < self.bounds.disturbances && state.tick <= self.bounds.onset
    }

    fn is_due(state: &State, index: usize) -> bool {
        let member = &state.members[index];
        member.stalled.is_none()
            && member.machine.next_deadline().is_some_and(|it| it <= state.now())
    }

    /// No holder counts on more than the store has heard from it.
    fn is_backed(&self, state: &State) -> bool {
        state.seen.lost_history
            || self.holders(state).all(|index| {
                let id = state.members[index].machine.profile().id;
                let row = sure(MemoryState::clone(&state.store).tables(&self.name).member(id));
                row.zip(self.validity(state, index)).is_some_and(|(row, (_, until))| {
                    let heard = Duration::from_micros(row.beat_at.abs_diff(WALL_START));
                    until <= Moment::ZERO + heard + self.config.duration()
                })
            })
    }

    fn is_fenced(&self, state: &State) -> bool {
        state.tokens.iter().rev().skip(1).all(|&older| {
            let mut store = MemoryState::clone(&state.store);
            !sure(rules::passes_fence(&mut store.tables(&self.name), &self.name, older))
        })
    }
}

impl Model for LeaseModel {
    type State = State;
    type Action = Action;

    fn init_states(&self) -> Vec<State> {
        let mut state = State {
            tick: 0,
            dawn: false,
            disturbances: 0,
            members: std::array::from_fn(|index| self.new_member(index)),
            store: Shared::default(),
            before_last_grant: Shared::default(),
            delayed: Vec::new(),
            tokens: Vec::new(),
            seen: Seen::default(),
        };
        // All join before any claims, so that a loss of the first grant keeps the members.
        for index in (0..MEMBERS).chain(0..MEMBERS) {
            self.call(&mut state, index, Action::Call(index));
        }
        vec![state]
    }

    fn actions(&self, state: &State, actions: &mut Vec<Action>) {
        let may_disturb = self.may_disturb(state);
        for (index, member) in state.members.iter().enumerate() {
            let due = Self::is_due(state, index);
            let running = member.stalled.is_none();
            actions.extend(due.then_some(Action::Call(index)));
            actions.extend((!running && state.dawn).then_some(Action::Resume(index)));
            if may_disturb {
                actions.extend(due.then_some(Action::Stall(index)));
                actions.extend(due.then_some(Action::Delay(index)));
                actions.extend(running.then_some(Action::Release(index)));
            }
        }
        actions.extend((0..state.delayed.len()).map(Action::Land));
        actions.extend(may_disturb.then_some(Action::LoseHistory));
        if state.tick < self.bounds.ticks && !(0..MEMBERS).any(|it| Self::is_due(state, it)) {
            actions.push(Action::Tick);
        }
    }

    fn next_state(&self, last: &State, action: Action) -> Option<State> {
        let (mut state, now) = (last.clone(), last.now());
        state.disturbances += u8::from(matches!(
            action,
            Action::Stall(_) | Action::Delay(_) | Action::Release(_) | Action::LoseHistory
        ));
        let frozen = last.members.iter().any(|member| member.stalled.is_some());
        state.dawn = frozen && matches!(action, Action::Tick | Action::Resume(_));
        match action {
            Action::Tick => {
                state.tick += 1;
                for index in self.holders(last) {
                    state.member(index).expired = self.validity(&state, index).is_none();
                }
            }
            Action::Call(index) | Action::Stall(index) | Action::Delay(index) => {
                self.call(&mut state, index, action)?;
            }
            Action::Resume(index) => {
                let member = state.member(index);
                let (number, reply) = member.stalled.take()?;
                member.machine.handle_reply(now, number, Ok(reply));
                self.settle(&mut state, index);
            }
            Action::Land(index) => {
                let call = state.delayed.remove(index);
                self.apply(&mut state, &call);
            }
            Action::Release(index) => {
                state.member(index).machine.release(now, &self.name, None);
                self.settle(&mut state, index);
            }
            Action::LoseHistory => {
                state.store = state.before_last_grant.clone();
                state.seen.lost_history = true;
                // The clock has moved on since the lost numbers were drawn, if only within a tick.
                let wall = state.wall() + 1_000 * WallTime::from(state.disturbances);
                let tables = &mut state.store.edit().tables(&self.name);
                sure(rules::apply(tables, wall, &Call::Forget { known: None }));
            }
        }
        if !self.may_disturb(&state) {
            // It can no longer be restored, so it must not tell states apart.
            state.before_last_grant = Shared::default();
        }
        Some(state)
    }

    fn properties(&self) -> Vec<Property<Self>> {
        vec![
            Property::<Self>::always("exclusive", |model, state| model.holders(state).count() <= 1),
            Property::<Self>::always("tokens rise", |_, it| it.tokens.is_sorted_by(|a, b| a < b)),
            Property::<Self>::always("fenced", Self::is_fenced),
            Property::<Self>::always("validity is backed", Self::is_backed),
            Property::<Self>::always("grace", |_, state| !state.seen.early_challenge),
            Property::<Self>::always("loss is final", |model, state| {
                model.holders(state).all(|index| !state.members[index].expired)
            }),
            Property::<Self>::sometimes("takeover from a silent holder", |model, state| {
                state.seen.challenge && model.has_successor(state)
            }),
            Property::<Self>::sometimes("succession on a release", |model, state| {
                !state.seen.challenge && !state.seen.lost_history && model.has_successor(state)
            }),
            Property::<Self>::sometimes("a grant after lost history", |model, state| {
                state.seen.lost_history && model.has_successor(state)
            }),
        ]
    }
}
