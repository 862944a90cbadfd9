//! Schedules mean what they mean to Vixie cron.

use jiff::tz::TimeZone;
use jiff::{Timestamp, ToSpan};
use proptest::prelude::*;
use tenure_core::cron::Schedule;

const NEW_YORK: &str = "America/New_York";

fn parse(fields: &str) -> Schedule {
    Schedule::parse(fields, TimeZone::UTC).unwrap()
}

#[track_caller]
fn assert_runs(fields: &str, zone: &str, after: &str, expected: &[&str]) {
    let zone = TimeZone::get(zone).unwrap();
    let schedule = Schedule::parse(fields, zone.clone()).unwrap();
    let mut at: Timestamp = after.parse().unwrap();
    for expected in expected {
        at = schedule.next_after(at).unwrap();
        assert_eq!(
            at.to_zoned_datetime(zone.clone()).strftime("%b %-d %H:%M %Z").to_string(),
            *expected
        );
    }
}

#[test]
fn days_are_matched_as_cron_matches_them() {
    let runs = |fields, expected| assert_runs(fields, "UTC", "2027-01-01T12:00Z", expected);
    runs("0 9 * * 1-5", &["Jan 4 09:00 UTC", "Jan 5 09:00 UTC", "Jan 6 09:00 UTC"]);
    runs("0 0 * * 7", &["Jan 3 00:00 UTC", "Jan 10 00:00 UTC", "Jan 17 00:00 UTC"]);
    runs("0 0 13 * 5", &["Jan 8 00:00 UTC", "Jan 13 00:00 UTC", "Jan 15 00:00 UTC"]);
    runs("0 0 */2 * 1", &["Jan 11 00:00 UTC", "Jan 25 00:00 UTC", "Feb 1 00:00 UTC"]);
    runs("0 0 1-31 * 1", &["Jan 2 00:00 UTC", "Jan 3 00:00 UTC"]);
    runs("0 0 1-7 * */7", &["Jan 3 00:00 UTC", "Feb 7 00:00 UTC"]);
}

#[test]
fn a_fixed_time_runs_once_when_the_clocks_change() {
    let spring = |fields, expected| assert_runs(fields, NEW_YORK, "2027-03-13T12:00-05", expected);
    spring("30 2 * * *", &["Mar 14 03:00 EDT", "Mar 15 02:30 EDT"]);
    spring("0 0-4/2 * * *", &["Mar 14 00:00 EST", "Mar 14 03:00 EDT", "Mar 14 04:00 EDT"]);
    let autumn = |fields, expected| assert_runs(fields, NEW_YORK, "2027-11-06T12:00-04", expected);
    autumn("30 1 * * *", &["Nov 7 01:30 EDT", "Nov 8 01:30 EST"]);
    autumn("0-30/30 1 * * *", &["Nov 7 01:00 EDT", "Nov 7 01:30 EDT", "Nov 8 01:00 EST"]);
    assert_runs("30 1 * * *", NEW_YORK, "2027-11-07T01:10-05", &["Nov 8 01:30 EST"]);
}

#[test]
fn a_starred_time_follows_the_clock() {
    let repeated = ["Nov 7 01:30 EDT", "Nov 7 01:00 EST", "Nov 7 01:30 EST"];
    assert_runs("*/30 * * * *", NEW_YORK, "2027-11-07T01:10-04", &repeated);
    assert_runs("@hourly", NEW_YORK, "2027-11-07T01:10-04", &["Nov 7 01:00 EST"]);
    assert_runs("30 */2 * * *", NEW_YORK, "2027-03-14T01:00-05", &["Mar 14 04:30 EDT"]);
}

#[test]
fn the_next_instant_is_a_whole_second_and_strictly_later() {
    let noon: Timestamp = "2027-01-01T12:00Z".parse().unwrap();
    let schedule = parse("*/10 * * * * *");
    assert_eq!(schedule.next_after(noon - 1.millisecond()), Some(noon));
    assert_eq!(schedule.next_after(noon), Some(noon + 10.seconds()));
    assert_eq!(schedule.next_after(Timestamp::MAX), None);
}

#[test]
fn a_day_that_never_comes_has_no_instant() {
    let next = |fields| parse(fields).next_after("2027-01-01T12:00Z".parse().unwrap());
    assert_eq!(["0 0 30 2 *", "0 0 31 2,4,6,9,11 */2"].map(next), [None, None]);
    assert_eq!(next("0 0 29,30 2 *"), "2028-02-29T00:00Z".parse().ok());
    assert_eq!(next("0 0 31 2,3 *"), "2027-03-31T00:00Z".parse().ok());
    assert_eq!(next("0 0 30 2 mon"), "2027-02-01T00:00Z".parse().ok());
}

#[test]
fn one_meaning_has_one_text() {
    for (typed, canonical) in [
        ("00 09 * JAN,feb Mon-Wednesday", "0 9 * 1-2 1-3"),
        ("0\t0 0 * *  7", "0 0 * * 0"),
        ("@weekly", "0 0 * * 0"),
        ("0 0 * * fri-sun", "0 0 * * 0,5-6"),
        ("*/1 */24 *,5 * */2", "* */24 * * */2"),
        ("*/90,7 0-6/3 */31 * *", "*/60,7 0,3,6 */31 * *"),
    ] {
        assert_eq!(parse(typed).to_string(), canonical);
    }
}

#[test]
fn what_cron_would_not_run_is_refused_with_its_cause() {
    for (fields, cause) in [
        ("60 * * * *", "bad minute \"60\": expected a number from 0 to 59"),
        ("* * L * *", "bad day of the month"),
        ("* * ? * *", "bad day of the month"),
        ("* * * * 5#2", "or a name such as sun"),
        ("* 22-2 * * *", "backwards"),
        ("5/10 * * * *", "such as 5-59"),
        ("*/0 * * * *", "a step is a number"),
        ("1, * * * *", "bad minute"),
        ("* * * *", "4 time fields"),
        ("@every", "@daily"),
    ] {
        let refusal = Schedule::parse(fields, TimeZone::UTC).unwrap_err().to_string();
        assert!(refusal.contains(cause), "{fields}: {refusal}");
    }
}

proptest! {
    #[test]
    fn the_canonical_text_reads_back(
        fields in r"((\*|\*/[1-9][0-9]?|[1-3]-[3-7](/[1-3])?|[1-7])(,[1-7])? ){5,6}",
    ) {
        let schedule = parse(&fields);
        prop_assert_eq!(parse(&schedule.to_string()), schedule);
    }
}

#[test]
fn a_schedule_is_described_in_plain_words() {
    assert_eq!(parse("*/5 * * * *").describe(), "Every 5 minutes");
    assert_eq!(parse("15 * * * *").describe(), "At minute 15 past every hour");
}
