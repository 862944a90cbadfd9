//! The store's rules: turns, late calls and the fence.

use std::time::Duration;

use tenure_core::MemberId;
use tenure_core::basis::{Call, Reply};
use tenure_core::rules::{self, Tables};

use crate::bench::{Bench, name, profile};

/// Whether `caller` gets the turn of a job with a period of 100 s.
fn takes_turn(bench: &mut Bench, second: u64, caller: u128) -> bool {
    bench.elapsed = second * 1_000;
    let (period, caller) = (Duration::from_secs(100), MemberId::new(caller));
    bench.apply(&Call::Turn { name: name("job"), period, caller }) == Reply::Done(true)
}

#[test]
fn a_turn_goes_to_one_caller_who_may_ask_again() {
    let bench = &mut Bench::new();
    assert!(takes_turn(bench, 0, 1));
    assert!(!takes_turn(bench, 0, 2));
    assert!(takes_turn(bench, 1, 1));
    assert!(!takes_turn(bench, 89, 3));
    assert!(takes_turn(bench, 90, 4));
}

#[test]
fn early_callers_add_up_to_no_extra_turn() {
    let bench = &mut Bench::new();
    let turns = (0..1_000).filter(|&second| takes_turn(bench, second, second.into()));
    assert_eq!(turns.collect::<Vec<_>>(), [0, 90, 190, 290, 390, 490, 590, 690, 790, 890, 990]);
}

#[test]
fn missed_turns_are_not_made_up() {
    let bench = &mut Bench::new();
    assert!(takes_turn(bench, 0, 1));
    assert!(takes_turn(bench, 1_000, 2));
    assert!(!takes_turn(bench, 1_001, 3));
}

#[test]
fn a_clock_set_back_costs_one_period() {
    let bench = &mut Bench::new();
    assert!(takes_turn(bench, 1_000_000, 1));
    assert!(!takes_turn(bench, 0, 2));
    assert!(!takes_turn(bench, 50, 3));
    assert!(takes_turn(bench, 100, 4));
}

#[test]
fn taking_a_turn_clears_expired_ones() {
    let bench = &mut Bench::new();
    let (period, caller) = (Duration::from_secs(1), MemberId::new(1));
    bench.apply(&Call::Turn { name: name("old"), period, caller });
    assert!(bench.tables().turn(&name("old")).unwrap().is_some());
    assert!(takes_turn(bench, 2, 2));
    assert_eq!(bench.tables().turn(&name("old")), Ok(None));
}

#[test]
fn a_late_join_does_not_lower_the_beat() {
    let (mut bench, member) = (Bench::new(), profile(1).id);
    bench.apply(&Call::Join { profile: profile(1), number: 1 });
    bench.apply(&Call::Renew { member, beat: 3 });
    bench.apply(&Call::Join { profile: profile(1), number: 2 });
    let row = bench.tables().member(member).unwrap().unwrap();
    assert_eq!((row.beat, row.seq), (3, 2));
}

#[test]
fn a_token_fails_the_fence_from_a_new_epoch_until_it_is_affirmed() {
    let mut bench = Bench::new();
    let claim = bench.member.acquire(bench.now(), &name("a"), false).unwrap();
    bench.settle();
    let (token, _) = bench.member.validity(bench.now(), &name("a"), claim).unwrap();
    let passes = |bench: &mut Bench| rules::passes_fence(&mut bench.tables(), &name("a"), token);
    assert_eq!(passes(&mut bench), Ok(true));
    bench.apply(&Call::Forget { known: None });
    assert_eq!(passes(&mut bench), Ok(false));
    bench.run(2);
    assert_eq!(passes(&mut bench), Ok(true));
    bench.member.release(bench.now(), &name("a"), None);
    bench.settle();
    assert_eq!(passes(&mut bench), Ok(false));
}
