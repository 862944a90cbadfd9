//! The supervisor, with a duration of 10 s and validity until 10 s.

use tenure_core::Moment;
use tenure_core::supervise::{Action, Health, Outcome, Policy, StopReason, Supervisor};

use crate::bench::{at, millis};

fn policy() -> Policy {
    Policy { duration: millis(10_000), finish_on_loss: false, stop_timeout: None, health: None }
}

fn start(policy: Policy) -> Supervisor {
    Supervisor::start(at(0), policy, at(10_000)).unwrap()
}

/// The next action from `from` on, if nothing else happens.
fn next(supervisor: &mut Supervisor, from: u64) -> Option<(Moment, Action)> {
    supervisor.poll_action(at(from)).map(|action| (at(from), action)).or_else(|| {
        let due = supervisor.next_deadline()?;
        Some((due, supervisor.poll_action(due).expect("a deadline brings an action")))
    })
}

fn finish(supervisor: &mut Supervisor, now: u64, status: u8) -> Option<StopReason> {
    supervisor.handle_exit(at(now), status);
    supervisor.handle_tree_gone();
    match supervisor.poll_action(at(now)) {
        Some(Action::Finish(outcome)) if outcome.status == status => outcome.stopped,
        other => panic!("{other:?} is not the finish"),
    }
}

#[test]
fn term_kill_and_the_backstop_all_come_before_validity_ends() {
    let supervisor = &mut start(policy());
    assert_eq!(next(supervisor, 0), Some((at(6_500), Action::Terminate)));
    assert_eq!(next(supervisor, 6_500), Some((at(9_500), Action::Kill)));
    assert_eq!(next(supervisor, 9_500), Some((at(9_505), Action::Kill)));
    assert_eq!(supervisor.backstop(), Some(at(9_750)));
    assert_eq!(finish(supervisor, 9_506, 137), Some(StopReason::Lease));
}

#[test]
fn no_command_starts_that_would_be_stopped_at_once() {
    assert!(Supervisor::start(at(6_499), policy(), at(10_000)).is_some());
    assert!(Supervisor::start(at(6_500), policy(), at(10_000)).is_none());
}

#[test]
fn validity_only_grows_and_calls_off_no_stop() {
    let supervisor = &mut start(policy());
    supervisor.handle_validity(at(12_000));
    supervisor.handle_validity(at(11_000));
    assert_eq!(next(supervisor, 0), Some((at(8_500), Action::Terminate)));
    supervisor.handle_validity(at(60_000));
    assert_eq!(next(supervisor, 8_500), Some((at(11_500), Action::Kill)));
}

#[test]
fn a_command_drains_for_as_long_as_the_lease_is_renewed() {
    let supervisor = &mut start(policy());
    supervisor.handle_terminate(at(100));
    assert_eq!(next(supervisor, 100), Some((at(100), Action::Terminate)));
    supervisor.handle_validity(at(60_000));
    assert_eq!(supervisor.poll_action(at(50_000)), None);
    assert_eq!(finish(supervisor, 50_000, 0), None);
}

#[test]
fn a_request_honours_the_stop_timeout_and_an_orphan_is_killed_at_once() {
    let supervisor = &mut start(Policy { stop_timeout: Some(millis(4_000)), ..policy() });
    supervisor.handle_stop(at(100), StopReason::Asked);
    assert_eq!(next(supervisor, 100), Some((at(100), Action::Terminate)));
    assert_eq!(supervisor.next_deadline(), Some(at(4_100)));
    supervisor.handle_stop(at(200), StopReason::Orphaned);
    assert_eq!(next(supervisor, 200), Some((at(200), Action::Kill)));
    assert_eq!(finish(supervisor, 201, 137), Some(StopReason::Asked));
}

#[test]
fn a_run_finishes_once_and_only_when_the_whole_tree_is_gone() {
    let supervisor = &mut start(policy());
    supervisor.handle_exit(at(100), 42);
    assert_eq!(next(supervisor, 100), Some((at(100), Action::Terminate)));
    assert_eq!(next(supervisor, 100), Some((at(3_100), Action::Kill)));
    supervisor.handle_tree_gone();
    let finish = Action::Finish(Outcome { status: 42, stopped: None });
    assert_eq!(next(supervisor, 3_101), Some((at(3_101), finish)));
    assert_eq!(next(supervisor, 3_101), None);
}

#[test]
fn a_command_that_may_finish_outlives_its_lease() {
    let supervisor = &mut start(Policy { finish_on_loss: true, ..policy() });
    supervisor.handle_stop(at(100), StopReason::Lease);
    assert_eq!((next(supervisor, 60_000), supervisor.backstop()), (None, None));
}

#[test]
fn only_failures_in_a_row_make_a_command_unhealthy() {
    let health = Health { interval: millis(100), timeout: millis(50), failures: 2 };
    let supervisor = &mut start(Policy { health: Some(health), ..policy() });
    for (now, healthy) in [(100, false), (200, true), (300, false)] {
        assert_eq!(next(supervisor, now - 100), Some((at(now), Action::StartCheck)));
        supervisor.handle_check(at(now), healthy);
    }
    assert_eq!(next(supervisor, 300), Some((at(400), Action::StartCheck)));
    assert_eq!(next(supervisor, 400), Some((at(450), Action::AbortCheck)));
    assert_eq!(next(supervisor, 450), Some((at(450), Action::Terminate)));
    assert_eq!(finish(supervisor, 460, 143), Some(StopReason::Unhealthy));
}
