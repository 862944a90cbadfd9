//! The suite that every [`Basis`](crate::basis::Basis) must pass, with its
//! [`Records`](crate::records::Records) if it has them.
//!
//! ```no_run
//! # async fn example(basis: impl tenure::basis::Basis) {
//! let store = tenure::Store::from_basis(basis);
//! tenure::conformance::run(&store).await.unwrap();
//! # }
//! ```

mod bench;
mod contention;
mod history;
mod leases;
mod lines;
mod members;
mod model;
mod reads;
mod records;

use std::any::Any;
use std::panic::AssertUnwindSafe;
use std::slice;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;

use self::bench::Bench;
use self::records::{commits, races, random, scans};
use crate::{Capability, Store};

/// How long one case may take: less than its members need to become overdue.
const PATIENCE: Duration = Duration::from_secs(280);

/// The first case that a store failed.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the store fails '{case}': {reason}")]
#[non_exhaustive]
pub struct Failure {
    /// The name of the case.
    pub case: &'static str,
    /// What was expected, and what happened.
    pub reason: String,
}

type Case = for<'a> fn(&'a Bench) -> BoxFuture<'a, ()>;

macro_rules! cases {
    ($($module:ident :: $case:ident,)*) => {
        &[$((stringify!($case), |bench| $module::$case(bench).boxed())),*]
    };
}

const CASES: &[(&str, Case)] = cases![
    members::joining_again_only_raises_the_numbers,
    members::a_beat_only_rises,
    members::an_end_is_conditional_on_the_beat,
    members::an_ended_member_stays_gone,
    leases::a_lease_has_one_holder,
    leases::tokens_rise_and_exceed_the_floor,
    leases::a_batch_applies_only_in_step,
    leases::an_audit_lists_every_stake,
    leases::a_value_belongs_to_one_grant,
    leases::an_ask_reaches_the_holder_and_takes_nothing,
    lines::succession_is_by_order_of_registration,
    lines::a_jump_passes_standbys_but_no_holder,
    lines::an_ask_moves_the_successor_to_the_head,
    lines::an_overdue_holder_keeps_its_lease,
    lines::an_overdue_standby_has_no_rank,
    history::a_new_epoch_pauses_grants_until_it_is_opened,
    history::a_grant_must_be_affirmed_in_a_new_epoch,
    history::epochs_rise_past_what_is_known,
    history::the_longest_duration_is_kept,
    reads::lists_are_paged_in_byte_order,
    reads::any_name_stays_text,
    reads::clusters_never_meet,
    reads::a_period_has_one_turn,
    contention::racing_claims_have_one_winner,
    contention::an_end_and_a_renewal_never_both_win,
    contention::racing_callers_share_one_turn,
    contention::members_take_turns_without_overlap,
    model::random_calls_are_answered_as_in_memory,
];

const RACES: &[(&str, Case)] = cases![
    contention::racing_claims_have_one_winner,
    contention::an_end_and_a_renewal_never_both_win,
    contention::racing_callers_share_one_turn,
    contention::members_take_turns_without_overlap,
    contention::what_a_handle_remembers_decides_nothing,
];

const RECORD_CASES: &[(&str, Case)] = cases![
    scans::any_keys_are_kept_apart_in_byte_order,
    scans::a_value_is_any_bytes,
    scans::a_range_has_its_start_but_not_its_end,
    scans::a_page_ends_at_its_limit,
    scans::a_page_ends_with_the_record_that_fills_it,
    scans::older_records_are_left_out_before_the_limit,
    scans::a_page_names_the_epoch,
    scans::the_records_of_clusters_never_meet,
    commits::writes_apply_in_order_under_one_version,
    commits::one_failed_expectation_stops_the_whole_commit,
    commits::a_commit_applies_only_in_its_window,
    commits::only_the_standing_grant_passes_the_fence,
    commits::a_token_of_an_old_epoch_is_fenced_until_it_is_affirmed,
    commits::appended_records_are_numbered_and_trimmed,
    commits::a_commit_wakes_the_holders_that_it_names,
    commits::the_limits_can_be_reached_but_not_passed,
    races::racing_updates_lose_no_count,
    races::commits_that_exclude_each_other_never_both_apply,
    races::an_append_and_a_put_never_take_the_same_key,
    races::an_update_never_survives_the_deletion_of_its_range,
    races::versions_rise_in_the_order_of_commits,
    races::nothing_is_written_under_a_token_once_a_newer_one_exists,
    random::random_requests_are_answered_as_in_memory,
];

/// Checks each call's contract, contention between members, and that seeded random calls are
/// answered as the memory store answers them. On a store with records it goes on with
/// [`run_records`]. It stops at the first failure.
///
/// Give it a store that nothing else uses: each case has a cluster of its own, but some start a new
/// epoch, which pauses grants in all of them. It needs a tokio runtime whose clock is not paused,
/// and panics that unwind. If the future is dropped, its members stay in the store.
pub async fn run(store: &Store) -> Result<(), Failure> {
    if store.capabilities().contains(&Capability::Records) != store.records().is_ok() {
        let reason = "it must declare records if it has them, and only then".to_owned();
        return Err(Failure { case: "capabilities", reason });
    }
    run_cases(slice::from_ref(store), CASES).await?;
    if store.records().is_ok() { run_records(store).await } else { Ok(()) }
}

/// The part of [`run`] that is about records, on the same terms. It leaves some behind, in clusters
/// of its own.
pub async fn run_records(store: &Store) -> Result<(), Failure> {
    run_cases(slice::from_ref(store), RECORD_CASES).await
}

/// Races members that each use another of `handles`, as separate processes do. Open them all from
/// one URL; the terms are those of [`run`].
pub async fn run_apart(handles: &[Store; 3]) -> Result<(), Failure> {
    run_cases(handles, RACES).await
}

async fn run_cases(handles: &[Store], cases: &[(&'static str, Case)]) -> Result<(), Failure> {
    for &(case, check) in cases {
        let whole = async {
            let bench = Bench::new(&handles[0]).await.spread_over(handles);
            check(&bench).await;
            bench.finish().await;
        };
        let reason =
            match tokio::time::timeout(PATIENCE, AssertUnwindSafe(whole).catch_unwind()).await {
                Ok(Ok(())) => continue,
                Ok(Err(panic)) => message(&*panic),
                Err(_) => format!("it did not finish in {PATIENCE:?}"),
            };
        return Err(Failure { case, reason });
    }
    Ok(())
}

fn message(panic: &dyn Any) -> String {
    let text = panic.downcast_ref::<String>().map(String::as_str);
    text.or(panic.downcast_ref::<&str>().copied()).unwrap_or("it panicked").to_owned()
}
