//! The same seeded random calls, sent to the store and to memory.

use std::collections::BTreeMap;
use std::time::Duration;

use fastrand::Rng;

use super::bench::{Bench, LONG, batch, name, profile};
use crate::basis::{
    Batch, Call, Claim, Epoch, History, Outcome, Profile, Publication, Pulse, Reply, Standing,
};
use crate::memory::Memory;
use crate::{Lease, LeaseConfig, MemberId, MemberInfo, Name, Token};

const SEEDS: u64 = 4;
const STEPS: u64 = 400;
const NAMES: [&str; 4] = ["a", "b", "c", "d"];

/// Members from 0 to this are overdue throughout; the others never are.
const OVERDUE: u128 = 2;
const MEMBERS: u128 = 6;

pub async fn random_calls_are_answered_as_in_memory(bench: &Bench) {
    for seed in 0..SEEDS {
        let memory = Bench::new(&Memory::new().host().store()).await;
        let store = Bench::new(bench.cluster.store()).await;
        let (mut model, mut actual) =
            (Side::new(&memory, seed).await, Side::new(&store, seed).await);
        for step in 0..STEPS {
            let ((_, expected), (call, reply)) = (model.step().await, actual.step().await);
            assert_eq!(reply, expected, "seed {seed}, step {step}: {call:?}");
        }
        assert!(
            actual.tokens.values().flatten().count() > 20,
            "seed {seed} made too few grants to prove anything"
        );
        store.finish().await;
    }
}

/// One store under test. Tokens and epochs differ between stores, so calls choose them, and replies
/// show them, by their order of first appearance. Tokens are counted for each lease.
struct Side<'a> {
    bench: &'a Bench,
    random: Rng,
    number: u64,
    tokens: BTreeMap<Name, Vec<Token>>,
    epochs: Vec<Epoch>,
}

fn member_profile(index: u128) -> Profile {
    let duration = if index < OVERDUE { LeaseConfig::MIN_DURATION } else { LONG };
    Profile { id: MemberId::new(index), ..profile(&format!("member {index}"), duration) }
}

impl<'a> Side<'a> {
    async fn new(bench: &'a Bench, seed: u64) -> Self {
        let mut epochs = Vec::new();
        for index in 0..MEMBERS {
            epochs = vec![bench.join_as(member_profile(index)).await.epoch().await];
        }
        tokio::time::sleep(LeaseConfig::MIN_DURATION * 3 / 2).await;
        Self { bench, random: Rng::with_seed(seed), number: 10, tokens: BTreeMap::new(), epochs }
    }

    async fn step(&mut self) -> (Call, Reply) {
        self.number += 1;
        let call = self.call();
        let mut reply = self.bench.call(call.clone()).await;
        self.normalise(&call, &mut reply);
        (call, reply)
    }

    fn call(&mut self) -> Call {
        let (member, live) = (self.member(), self.random.u128(OVERDUE..MEMBERS));
        let (name, number) = (self.name(), self.maybe_late());
        match self.random.u8(..100) {
            0..10 => Call::Join { profile: member_profile(live), number },
            10..16 => Call::Renew { member: MemberId::new(live), beat: number },
            16..26 => Call::Survey { member },
            26..29 => Call::End { member: MemberId::new(live), beat: None },
            29..31 => Call::End { member, beat: Some(self.random.u64(..3)) },
            31..33 => Call::Sweep,
            33..34 => Call::Forget { known: self.epoch() },
            34..38 => Call::Read { name },
            38..46 => {
                let (bound, which) = (Some(name), self.random.u8(..3));
                Call::List {
                    after: bound.clone().filter(|_| which == 0),
                    until: bound.filter(|_| which == 1),
                }
            }
            46..54 => Call::Ask { token: self.token(&name), name, successor: Some(member) },
            54..56 => Call::Turn { name, period: LONG, caller: member },
            _ => Call::Write(self.batch(member, number)),
        }
    }

    fn batch(&mut self, member: MemberId, seq: u64) -> Batch {
        let after = if self.random.u8(..10) == 0 { self.maybe_late() } else { 0 };
        let mut batch = batch(member, after, seq);
        for name in NAMES.map(name) {
            let (wait, jump) = (self.random.u8(..4) > 0, self.random.u8(..4) == 0);
            if self.random.u8(..3) == 0 {
                batch.releases.push(name.clone());
            }
            if self.random.u8(..3) == 0 {
                batch.claims.push(Claim { name, wait, jump });
            } else if self.random.bool() {
                let value = self.number.to_string();
                batch.publications.push(Publication { token: self.token(&name), name, value });
            }
        }
        Batch { open: self.epoch(), affirm: self.epoch(), audit: self.random.bool(), ..batch }
    }

    fn member(&mut self) -> MemberId {
        MemberId::new(self.random.u128(..MEMBERS))
    }

    fn name(&mut self) -> Name {
        name(NAMES[self.random.usize(..NAMES.len())])
    }

    fn maybe_late(&mut self) -> u64 {
        self.number - if self.random.u8(..5) == 0 { self.random.u64(..10) } else { 0 }
    }

    fn token(&mut self, name: &Name) -> Token {
        let back = self.random.usize(..4).saturating_sub(2);
        self.tokens
            .get(name)
            .and_then(|seen| seen.iter().rev().nth(back))
            .copied()
            .unwrap_or(Token::MAX)
    }

    fn epoch(&mut self) -> Option<Epoch> {
        let back = self.random.choice([0, 1, usize::MAX])?;
        self.epochs.iter().rev().nth(back).copied()
    }

    fn normalise(&mut self, call: &Call, reply: &mut Reply) {
        match reply {
            Reply::Pulse(pulse) => self.normalise_pulse(pulse),
            Reply::OutOfStep(history) => self.normalise_history(history),
            Reply::Written(written) => {
                self.normalise_history(&mut written.history);
                let claims = if let Call::Write(batch) = call { &batch.claims[..] } else { &[] };
                for (outcome, Claim { name, .. }) in written.outcomes.iter_mut().zip(claims) {
                    match outcome {
                        Outcome::Granted(token) => self.normalise_token(name, token),
                        Outcome::Busy(holder) => normalise_age(holder),
                        Outcome::Waiting(standing) => self.normalise_standing(name, standing),
                    }
                }
                written.stakes.sort();
                for (name, token) in &mut written.stakes {
                    token.iter_mut().for_each(|token| self.normalise_token(name, token));
                }
            }
            Reply::Survey(pulse, standings) => {
                self.normalise_pulse(pulse);
                standings.sort_by(|(left, _), (right, _)| left.cmp(right));
                standings.iter_mut().for_each(|(name, it)| self.normalise_standing(name, it));
            }
            Reply::Overdue(members) => {
                members.sort_by_key(MemberInfo::id);
                members.iter_mut().for_each(normalise_age);
            }
            Reply::Leases(leases) => leases.iter_mut().for_each(|it| self.normalise_lease(it)),
            Reply::Gone | Reply::Done(_) => {}
        }
    }

    fn normalise_lease(&mut self, lease: &mut Lease) {
        lease.standbys.iter_mut().for_each(normalise_age);
        if let Some(grant) = &mut lease.grant {
            normalise_age(&mut grant.holder);
            self.normalise_token(&lease.name, &mut grant.token);
        }
    }

    fn normalise_pulse(&mut self, pulse: &mut Pulse) {
        self.normalise_history(&mut pulse.history);
        pulse.asked.sort();
        pulse.asked.iter_mut().for_each(|(name, token)| self.normalise_token(name, token));
    }

    fn normalise_standing(&mut self, name: &Name, standing: &mut Standing) {
        match standing {
            Standing::Behind(holder) => normalise_age(holder),
            Standing::Free { after, age, .. } => {
                *age = Duration::ZERO;
                after.iter_mut().for_each(|token| self.normalise_token(name, token));
            }
        }
    }

    fn normalise_history(&mut self, history: &mut History) {
        history.epoch = Epoch(ordinal(&mut self.epochs, history.epoch));
    }

    fn normalise_token(&mut self, name: &Name, token: &mut Token) {
        let seen = self.tokens.entry(name.clone()).or_default();
        *token = ordinal(seen, *token).try_into().expect("ordinals start at 1");
    }
}

fn normalise_age(member: &mut MemberInfo) {
    member.age = if member.is_overdue() { Duration::MAX } else { Duration::ZERO };
}

/// The place of `number` among those `seen`, from 1. A new one must be the greatest so far.
fn ordinal<T: Copy + Ord + std::fmt::Debug>(seen: &mut Vec<T>, number: T) -> i64 {
    if !seen.contains(&number) {
        assert!(seen.last() < Some(&number), "{number:?} came after {:?}", seen.last());
        seen.push(number);
    }
    seen.iter().take_while(|&&it| it <= number).map(|_| 1).sum()
}
