//! The fixed seeds of the queues' world, and the bugs that they must catch.

use tenure_core::planted::{self, Bug};
use tenure_sim::queues::{Counts, replay_command, simulate};

const SEEDS: u64 = 100;

#[test]
fn replay_deduplication_and_takeover_hold_under_every_kind_of_fault() {
    let mut counts = Counts::new();
    for seed in 0..SEEDS {
        let report = simulate(seed, false);
        assert_eq!(report.violation, None, "{}", replay_command(seed));
        report
            .counts
            .into_iter()
            .for_each(|(what, count)| *counts.entry(what).or_default() += count);
    }
    assert!(counts.len() == 23 && counts.values().all(|&count| count >= 5), "{counts:#?}");
}

#[test]
fn no_revoked_message_is_handled_twice_or_held_for_ever_and_a_deposed_reader_sees_no_damage() {
    for seed in [233, 643, 883, 1119, 2028, 2264, 6184] {
        assert_eq!(simulate(seed, false).violation, None, "{}", replay_command(seed));
    }
}

#[test]
fn a_seed_replays_the_same_run() {
    assert_eq!(simulate(3, true), simulate(3, true));
}

#[test]
fn planted_bugs_are_caught_for_the_right_reasons() {
    for (bug, reason) in [
        (Bug::RetriesApplyAgain, "stored twice"),
        (Bug::NoWaitForReplay, "is delivered again"),
        (Bug::ConfirmedBeforeStored, "confirmed and lost"),
        (Bug::RevokedTransactionsCommit, "processed twice"),
        (Bug::CallersIdsForgotten, "stored twice"),
        (Bug::DeliveredPastTheMark, "is revoked"),
    ] {
        let violations =
            (0..SEEDS).filter_map(|seed| planted::with(bug, || simulate(seed, false)).violation);
        let mut seen = Vec::new();
        assert!(
            violations.inspect(|it| seen.push(it.clone())).any(|it| it.contains(reason)),
            "{bug:?}: {seen:#?}"
        );
    }
}
