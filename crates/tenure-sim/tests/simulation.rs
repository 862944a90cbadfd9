//! The fixed seeds that every change has to pass.

use tenure_sim::{Deed, Fault, Tally, replay_command, simulate, trace};

const SEEDS: u64 = 2_000;

#[test]
fn the_promises_hold_under_every_kind_of_fault() {
    let mut tally = Tally::default();
    for seed in 0..SEEDS {
        let report = simulate(seed);
        if let Some(violation) = report.violation {
            let lines = trace(seed).trace;
            let end = lines[lines.len().saturating_sub(40)..].join("\n");
            panic!("{end}\nseed {seed}: {violation}\nreplay: {}", replay_command(seed));
        }
        tally += &report.tally;
    }
    for &fault in Fault::ALL {
        assert!(tally.faults(fault) >= 20, "too few of {fault:?}:\n{tally}");
    }
    for &deed in Deed::ALL {
        let least = if deed == Deed::BrokenRecovery { 5 } else { 20 };
        assert!(tally.deeds(deed) >= least, "too few of {deed:?}:\n{tally}");
    }
}

#[test]
fn a_release_or_cancel_that_dies_unsent_is_no_slow_succession() {
    for seed in [875_887, 986_477] {
        assert_eq!(simulate(seed).violation, None, "{}", replay_command(seed));
    }
}

#[test]
fn nodes_notice_a_silent_loss_of_a_round_and_of_versions_that_are_then_reused() {
    for seed in [368_519, 352_579] {
        assert_eq!(simulate(seed).violation, None, "{}", replay_command(seed));
    }
}

#[test]
fn a_coordinator_notices_a_silent_loss_during_its_first_reads() {
    assert_eq!(simulate(48_779).violation, None, "{}", replay_command(48_779));
}

#[test]
fn a_cluster_is_not_at_rest_until_a_report_that_was_silently_lost_is_back() {
    assert_eq!(simulate(36_348).violation, None, "{}", replay_command(36_348));
}

#[test]
fn an_order_that_races_the_forgetting_of_its_node_is_kept() {
    assert_eq!(simulate(710_619).violation, None, "{}", replay_command(710_619));
}

#[test]
fn a_grant_in_an_epoch_that_the_member_has_not_vouched_for_is_not_handed_out() {
    assert_eq!(simulate(933_023).violation, None, "{}", replay_command(933_023));
}

#[test]
fn a_drained_nodes_rollback_comes_into_force_when_another_node_has_that_crontab() {
    for seed in [59_298, 71_998] {
        assert_eq!(simulate(seed).violation, None, "{}", replay_command(seed));
    }
}

#[test]
fn a_seed_replays_the_same_run() {
    for seed in 10..20 {
        let traced = trace(seed);
        assert_eq!(traced, trace(seed));
        assert_eq!(traced.tally, simulate(seed).tally);
        assert_ne!(traced.trace, trace(seed + 1).trace);
    }
}
