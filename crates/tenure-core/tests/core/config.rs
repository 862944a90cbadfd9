//! Timings, and the clock questions about them.

use std::time::Duration;

use tenure_core::{ConfigError, LeaseConfig, Moment};

use crate::bench::{at, millis};

#[test]
fn the_other_timings_follow_from_the_duration() {
    let config = LeaseConfig::default();
    let timings = [config.duration(), config.renew_interval(), config.grace()];
    assert_eq!(timings, [10_000, 2_000, 500].map(millis));
    assert_eq!([config.challenge_stagger(), config.poll_interval()], [millis(250); 2]);
}

#[test]
fn a_timing_out_of_range_is_named() {
    let (second, zero) = (millis(1_000), Duration::ZERO);
    for (result, expected) in [
        (LeaseConfig::from_duration(zero), "lease duration"),
        (LeaseConfig::from_duration(millis(99)), "lease duration"),
        (LeaseConfig::from_duration(millis(600_001)), "lease duration"),
        (LeaseConfig::from_duration(Duration::MAX), "lease duration"),
        (LeaseConfig::new(second, zero, second), "renew interval"),
        (LeaseConfig::new(second, millis(1), zero), "challenge stagger"),
        (LeaseConfig::default().with_grace(zero), "grace"),
    ] {
        let named =
            matches!(result, Err(ConfigError::OutOfRange { timing, .. }) if timing == expected);
        assert!(named, "{result:?} does not name the {expected}");
    }
    assert!(LeaseConfig::from_duration(LeaseConfig::MIN_DURATION).is_ok());
    assert!(LeaseConfig::from_duration(LeaseConfig::MAX_DURATION).is_ok());
}

#[test]
fn a_renewal_must_come_before_the_end_and_should_leave_a_margin() {
    let renewing = |interval| LeaseConfig::new(millis(900), millis(interval), millis(10));
    assert_eq!(renewing(900), Err(ConfigError::RenewsTooLate));
    assert!(!renewing(899).unwrap().renews_with_margin());
    assert!(!renewing(301).unwrap().renews_with_margin());
    assert!(renewing(300).unwrap().renews_with_margin());
}

#[test]
fn timings_are_judged_as_the_store_will_keep_them() {
    let barely_longer = millis(100) + Duration::from_nanos(1);
    let config = LeaseConfig::new(barely_longer, millis(100), millis(10));
    assert_eq!(config, Err(ConfigError::RenewsTooLate));
    let third = LeaseConfig::new(millis(1_000), millis(1_000) / 3, millis(10)).unwrap();
    let stored = serde_json::to_string(&third).unwrap();
    assert_eq!(serde_json::from_str::<LeaseConfig>(&stored).unwrap(), third);
}

#[test]
fn validity_ends_before_any_challenge() {
    let timing = LeaseConfig::default().timing(at(1_000));
    assert_eq!([timing.renew_at(), timing.expires_at()], [at(3_000), at(10_900)]);
    assert!(timing.is_live(at(10_899)) && !timing.is_live(at(10_900)));
    assert_eq!(timing.remaining(at(10_000)), millis(900));
    assert_eq!(timing.remaining(at(20_000)), Duration::ZERO);
    assert_eq!([timing.challenge_at(0), timing.challenge_at(2)], [at(11_500), at(12_000)]);
}

#[test]
fn a_huge_rank_or_moment_means_never() {
    let longest = LeaseConfig::MAX_DURATION;
    let config = LeaseConfig::new(longest, millis(1), longest).unwrap();
    let never = Moment::ZERO + Duration::MAX;
    assert_eq!(config.timing(at(0)).challenge_at(u32::MAX), never);
    assert_eq!(config.timing(never).expires_at(), never);
    assert_eq!(at(1) - Duration::MAX, Moment::ZERO);
}
