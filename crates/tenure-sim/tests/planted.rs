//! Each planted bug is caught, and by the check that is meant for it.
#![cfg(debug_assertions)]

use std::collections::HashSet;

use stateright::{Model, Property};
use tenure_core::planted::{self, Bug};
use tenure_sim::model::{Bounds, LeaseModel};
use tenure_sim::{Check, runs_jobs, runs_nodes, simulate, simulate_without_leases};

const SEEDS: u64 = 5_000;

fn node_seeds() -> impl Iterator<Item = u64> {
    (0..SEEDS).filter(|&seed| runs_nodes(seed) && !runs_jobs(seed))
}

/// A run with jobs is slow, so each search starts at a seed that has served.
fn job_seeds(from: u64) -> impl Iterator<Item = u64> {
    (from..from + 4 * SEEDS).filter(|&seed| runs_jobs(seed))
}

fn simulator_catches(bug: Bug, check: Check) {
    catches_among((0..SEEDS).filter(|&seed| !runs_nodes(seed)), bug, check);
}

fn catches_among(mut seeds: impl Iterator<Item = u64>, bug: Bug, check: Check) {
    let fails = |&seed: &u64| simulate(seed).violation.is_some_and(|it| it.check == check);
    let seed = planted::with(bug, || seeds.find(fails));
    let seed = seed.unwrap_or_else(|| panic!("{check:?} misses {bug:?} in {SEEDS} seeds"));
    assert_eq!(simulate(seed).violation, None, "seed {seed} fails without the bug too");
    println!("{check:?} catches {bug:?} at seed {seed}");
}

/// Searches in this thread, where the bug is planted; `stateright` would start its own.
#[expect(clippy::mutable_key_type, reason = "a state only caches its own hash")]
fn model_catches(bug: Bug, property: &'static str) {
    let model = LeaseModel::new(Bounds::SMALL);
    let Property { condition: holds, .. } = model.property(property);
    let caught = planted::with(bug, || {
        let mut seen = HashSet::new();
        let mut pending = model.init_states();
        while let Some(state) = pending.pop() {
            if !holds(&model, &state) {
                return true;
            }
            let next = model.next_states(&state).into_iter();
            pending.extend(next.filter(|next| seen.insert(next.clone())));
        }
        false
    });
    assert!(caught, "{property:?} misses {bug:?}");
}

#[test]
fn validity_counted_from_the_arrival_of_a_reply() {
    simulator_catches(Bug::ValidityFromArrival, Check::Backing);
    model_catches(Bug::ValidityFromArrival, "validity is backed");
}

#[test]
fn a_renewal_that_revives() {
    simulator_catches(Bug::RenewalRevives, Check::LossIsFinal);
    model_catches(Bug::RenewalRevives, "loss is final");
}

#[test]
fn no_grace() {
    simulator_catches(Bug::NoGrace, Check::Grace);
    model_catches(Bug::NoGrace, "grace");
}

#[test]
fn a_reused_token() {
    simulator_catches(Bug::ReusedToken, Check::TokenOrder);
    model_catches(Bug::ReusedToken, "tokens rise");
}

#[test]
fn a_release_before_the_tree_is_dead() {
    simulator_catches(Bug::ReleaseBeforeTreeIsDead, Check::Tree);
}

#[test]
fn an_unfenced_write() {
    simulator_catches(Bug::UnfencedWrite, Check::Fence);
    model_catches(Bug::UnfencedWrite, "fenced");
}

#[test]
fn no_pause_after_lost_history() {
    simulator_catches(Bug::NoPauseAfterLostHistory, Check::Overlap);
    model_catches(Bug::NoPauseAfterLostHistory, "exclusive");
}

#[test]
fn a_service_started_without_its_lease() {
    let check = |seed| simulate_without_leases(seed).violation.map(|it| it.check);
    let seed = node_seeds().find(|&seed| check(seed) == Some(Check::RunsTwice));
    assert_eq!(simulate(seed.expect("no seed catches it")).violation, None);
}

#[test]
fn a_coordinator_that_leaves_work_on_a_dead_node() {
    catches_among(node_seeds(), Bug::DeadNodeKeepsWork, Check::Recovery);
}

#[test]
fn placement_that_ignores_candidates_and_labels() {
    catches_among(node_seeds(), Bug::RulesIgnored, Check::Admission);
}

#[test]
fn an_event_sent_again() {
    catches_among(node_seeds(), Bug::EventsResent, Check::Repetition);
}

#[test]
fn a_token_that_moves_by_itself() {
    catches_among(node_seeds(), Bug::TokenMovesBack, Check::Token);
}

#[test]
fn a_claim_that_expects_nothing_of_its_job() {
    catches_among(job_seeds(6_048), Bug::BlindClaims, Check::Ledger);
}

#[test]
fn a_claim_in_doubt_that_is_taken_for_made() {
    catches_among(job_seeds(4_398), Bug::DoubtfulClaimsRun, Check::StartsTwice);
}

#[test]
fn a_claim_under_any_crontab() {
    catches_among(job_seeds(6_848), Bug::AnyVersionClaims, Check::Version);
}

#[test]
fn a_claim_ahead_of_the_stores_clock() {
    catches_among(job_seeds(248), Bug::ClaimedAheadOfTheStore, Check::Early);
}

#[test]
fn ticks_in_lost_history_that_run_again() {
    catches_among(job_seeds(2_548), Bug::GapTicksRun, Check::StartsTwice);
}

#[test]
fn runs_of_a_dead_node_that_stay_open() {
    catches_among(job_seeds(48), Bug::DeadRunsStayOpen, Check::Ledger);
}

#[test]
fn a_cursor_that_never_goes_back() {
    catches_among(job_seeds(1_748), Bug::CursorNeverGoesBack, Check::Stall);
}

#[test]
fn spent_ticks_that_come_round_again() {
    catches_among(job_seeds(698), Bug::SpentTicksForgotten, Check::StartsTwice);
}
