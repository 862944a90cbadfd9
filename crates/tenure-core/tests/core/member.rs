//! Narrow interleavings of one member and its store.

use std::time::Duration;

use tenure_core::basis::{Batch, Call};
use tenure_core::member::{ClaimId, Event, MemberMachine};
use tenure_core::rules::{self, ClusterRow, MemberRow, Tables};
use tenure_core::{Epoch, LeaseConfig};

use crate::bench::{Bench, name, profile};

/// A holder whose grant the store has lost, and then the report of that loss too. Its next call is
/// an audit.
fn twice_forgotten() -> (Bench, ClaimId) {
    let mut bench = Bench::new();
    bench.settle();
    let backup = bench.store.clone();
    let claim = bench.member.acquire(bench.now(), &name("a"), false).unwrap();
    bench.settle();
    bench.store = backup.clone();
    bench.elapsed = 2_000;
    let renewal = bench.next_call();
    bench.deliver(&renewal);
    let report = bench.next_call();
    assert!(matches!(report.call, Call::Forget { .. }));
    bench.deliver(&report);
    bench.store = backup;
    (bench, claim)
}

#[test]
fn an_unanswered_audit_does_not_renew_a_forgotten_grant() {
    let (mut bench, claim) = twice_forgotten();
    let before = bench.member.validity(bench.now(), &name("a"), claim).unwrap();
    let audit = bench.next_call();
    assert!(matches!(audit.call, Call::Write(Batch { audit: true, .. })));
    bench.apply(&audit.call);
    bench.run(2);
    assert_eq!(bench.member.validity(bench.now(), &name("a"), claim), Some(before));
}

#[test]
fn a_loss_that_only_an_audit_reveals_is_reported() {
    let (mut bench, _) = twice_forgotten();
    bench.settle();
    assert!(bench.tables().store().unwrap().epoch > Epoch::default());
}

#[test]
fn a_join_that_straddles_a_new_epoch_still_passes_the_fence() {
    let mut bench = Bench::new();
    let first = bench.next_call();
    bench.elapsed = 1_000;
    let second = bench.next_call();
    bench.apply(&second.call);
    bench.apply(&Call::Forget { known: None });
    bench.deliver(&first);
    let claim = bench.member.acquire(bench.now(), &name("a"), false).unwrap();
    bench.run(12);
    let (token, _) = bench.member.validity(bench.now(), &name("a"), claim).unwrap();
    assert_eq!(rules::passes_fence(&mut bench.tables(), &name("a"), token), Ok(true));
}

#[test]
fn a_damaged_longest_duration_does_not_pause_grants_for_ever() {
    let mut bench = Bench::new();
    bench.settle();
    let row = bench.tables().cluster().unwrap().unwrap();
    bench.tables().put_cluster(&ClusterRow { longest: Duration::MAX, ..row }).unwrap();
    bench.apply(&Call::Forget { known: None });
    let claim = bench.member.acquire(bench.now(), &name("a"), false).unwrap();
    bench.run(LeaseConfig::MAX_DURATION.as_secs());
    assert_eq!(bench.member.validity(bench.now(), &name("a"), claim), None);
    bench.run(35);
    assert!(bench.member.validity(bench.now(), &name("a"), claim).is_some());
}

#[test]
fn a_damaged_seq_costs_the_member_its_id_and_starts_no_storm_of_epochs() {
    let mut bench = Bench::new();
    bench.settle();
    let id = bench.member.profile().id;
    let row = bench.tables().member(id).unwrap().unwrap();
    bench.tables().put_member(&MemberRow { seq: u64::MAX, ..row }).unwrap();
    let claim = bench.member.acquire(bench.now(), &name("a"), false).unwrap();
    bench.run(12);
    assert_ne!(bench.member.profile().id, id);
    assert!(bench.member.validity(bench.now(), &name("a"), claim).is_some());
}

#[test]
fn a_standby_does_not_jump_the_line_on_an_earlier_vacancy() {
    let mut bench = Bench::new();
    let rivals = [7, 8, 9].map(|id| {
        let mut rival = MemberMachine::new(bench.now(), profile(id), Duration::ZERO);
        rival.acquire(bench.now(), &name("a"), false).unwrap();
        bench.settle_other(&mut rival);
        rival
    });
    let [mut holder, mut first, _second] = rivals;
    holder.release(bench.now(), &name("a"), None);
    bench.settle_other(&mut holder);
    // The member finds the lease free, with two ahead: its turn is two staggers away.
    let claim = bench.member.acquire(bench.now(), &name("a"), false).unwrap();
    bench.settle();
    bench.elapsed = 499;
    bench.settle();
    bench.settle_other(&mut first);
    assert!(first.release(bench.now(), &name("a"), None));
    bench.settle_other(&mut first);
    bench.elapsed = 500;
    bench.settle();
    assert_eq!(bench.member.validity(bench.now(), &name("a"), claim), None);
    bench.run(1);
    assert!(bench.member.validity(bench.now(), &name("a"), claim).is_some());
}

#[test]
fn a_second_leave_does_nothing() {
    let mut bench = Bench::new();
    bench.settle();
    bench.member.leave(bench.now());
    assert_eq!(bench.settle(), [Event::Left(None)]);
    bench.member.leave(bench.now());
    assert_eq!(bench.settle(), []);
    assert_eq!(bench.tables().members(), Ok(vec![]));
}
