//! A member and a store, with every call delivered by hand.

use std::time::Duration;

use tenure_core::basis::{Call, Profile, Reply};
use tenure_core::member::{Event, MemberMachine, Outgoing};
use tenure_core::rules::{self, MemoryState, MemoryTables, WallTime};
use tenure_core::{LeaseConfig, MemberId, Moment, Name};

const WALL_START: WallTime = 1_800_000_000_000_000;

pub fn name(text: &str) -> Name {
    Name::new(text).unwrap()
}

pub fn millis(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

pub fn at(elapsed_millis: u64) -> Moment {
    Moment::ZERO + millis(elapsed_millis)
}

pub fn profile(id: u128) -> Profile {
    let config = LeaseConfig::default();
    Profile { id: MemberId::new(id), label: name("member"), config, process: None }
}

pub struct Bench {
    pub member: MemberMachine,
    pub store: MemoryState,
    /// Milliseconds from the start, on both clocks.
    pub elapsed: u64,
}

impl Bench {
    pub fn new() -> Self {
        let member = MemberMachine::new(Moment::ZERO, profile(1), Duration::ZERO);
        Self { member, store: MemoryState::default(), elapsed: 0 }
    }

    pub fn now(&self) -> Moment {
        at(self.elapsed)
    }

    pub fn tables(&mut self) -> MemoryTables<'_> {
        self.store.tables(&name("default"))
    }

    pub fn apply(&mut self, call: &Call) -> Reply {
        let wall = WALL_START + self.elapsed as WallTime * 1_000;
        rules::apply(&mut self.tables(), wall, call).unwrap().reply
    }

    pub fn next_call(&mut self) -> Outgoing {
        self.member.poll_call(self.now()).expect("a call is due")
    }

    pub fn deliver(&mut self, outgoing: &Outgoing) {
        let reply = self.apply(&outgoing.call);
        self.member.handle_reply(self.now(), outgoing.number, Ok(reply));
    }

    /// Delivers every call that is due, and returns the events so far.
    pub fn settle(&mut self) -> Vec<Event> {
        for calls in 0.. {
            assert!(calls < 100, "the member never rests");
            let Some(outgoing) = self.member.poll_call(self.now()) else { break };
            self.deliver(&outgoing);
        }
        std::iter::from_fn(|| self.member.poll_event()).collect()
    }

    /// Settles another member against the same store.
    pub fn settle_other(&mut self, other: &mut MemberMachine) {
        std::mem::swap(&mut self.member, other);
        self.settle();
        std::mem::swap(&mut self.member, other);
    }

    /// Settles once a second for so many.
    pub fn run(&mut self, seconds: u64) {
        for _ in 0..seconds {
            self.elapsed += 1_000;
            self.settle();
        }
    }
}
