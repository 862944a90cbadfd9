//! Who gets a lease, and when a caller gives up.

use std::time::Instant;

use rustix::process::Signal;

use crate::harness::{LONG, Process, SHORT, Site, on_sql_stores, signal, until};

on_sql_stores!(
    contenders_on_a_new_store_run_one_at_a_time_with_rising_tokens,
    a_caller_that_will_not_wait_is_told_that_the_lease_is_busy,
    a_caller_that_will_not_wait_still_outlasts_a_dead_holder,
    one_of_many_callers_runs_in_each_period,
    standbys_succeed_in_order_and_a_frozen_one_is_passed_over,
    equal_names_in_two_clusters_never_meet,
);

fn contenders_on_a_new_store_run_one_at_a_time_with_rising_tokens(site: &Site) {
    let start = |_| site.lock("same", LONG).script("begin; sleep 0.05").start();
    for contender in (0..8).map(start).collect::<Vec<_>>() {
        contender.finish().exits(0);
    }
    let runs = site.runs();
    assert!(runs.len() == 8 && runs.is_sorted_by(|a, b| a.token < b.token), "{runs:?}");
}

fn a_caller_that_will_not_wait_is_told_that_the_lease_is_busy(site: &Site) {
    let _holder = site.lock("a", LONG).words("--no-wait").script("begin; await end").start();
    site.began(1, "a");
    let caller = |options| site.lock("b", LONG).words(options).script("begin");
    caller("--no-wait").finish().refuses(75, "'job' is held by a");
    caller("--wait 0").finish().refuses(75, "'job' is held by a");
    let since = Instant::now();
    caller("--wait 500ms --quiet").finish().refuses(75, "'job' is held by a");
    assert!(since.elapsed().as_millis() >= 500);
    site.await_standbys("job", &[]);

    let patient = caller("--wait 500000000000y --stop-timeout 500000000000y").start();
    patient.logged("waiting for 'job': a holds it");
    site.open_gate("end");
    patient.finish().exits(0);
    caller("--wait 1ms").finish().exits(0);
    assert_eq!(site.story(), ["a began", "b began", "b began"]);
}

fn a_caller_that_will_not_wait_still_outlasts_a_dead_holder(site: &Site) {
    let holder = site.lock("a", SHORT).script("begin; idle").start();
    let first = site.began(1, "a");
    site.freeze(&[holder.id()]);
    signal(first.guard, Signal::KILL);
    drop(holder);
    until("the holder is overdue", || site.owner("job")["state"] == "overdue");
    site.tenure("owner job").finish().refuses(1, "'job' is overdue: a has been silent for");
    assert!(!site.is_live("job", first.token));
    site.lock("b", LONG).words("--no-wait").script("begin").finish().exits(0);
    site.began(2, "b");
}

fn one_of_many_callers_runs_in_each_period(site: &Site) {
    let call = |_| site.lock("a", LONG).words("--once-per 1h").script("begin; exit 9").start();
    for period in 1..=2 {
        let callers: Vec<_> = (0..6).map(call).collect();
        let mut results: Vec<_> = callers.into_iter().map(Process::finish).collect();
        results.sort_by_key(|result| result.status);
        results.pop().unwrap().exits(9);
        results.push(call(0).finish());
        for result in results {
            assert_eq!(result.exits(0).stderr, "");
        }
        assert_eq!(site.runs().len(), period);
        site.sql("UPDATE tenure.turns SET started_at = started_at - 3600000000");
    }
}

fn standbys_succeed_in_order_and_a_frozen_one_is_passed_over(site: &Site) {
    let holder = site.run("a", LONG).script("begin; idle").start();
    site.began(1, "a");
    let [z, frozen, m, _b] = ["z", "frozen", "m", "b"].map(|label| site.standby(label, LONG));
    site.await_standbys("job", &["z", "frozen", "m", "b"]);
    site.freeze(&[frozen.id()]);
    for (index, (leaving, next)) in [(holder, "z"), (z, "m"), (m, "b")].into_iter().enumerate() {
        leaving.signal(Signal::TERM);
        site.began(index + 2, next);
    }
}

fn equal_names_in_two_clusters_never_meet(site: &Site) {
    let _holder = site.lock("a", LONG).words("--cluster one").script("begin; idle").start();
    site.began(1, "a");
    site.tenure("--cluster two lock job --no-wait -- true").finish().exits(0);
    site.tenure("--cluster one lock job --no-wait -- true").finish().exits(75);
    site.tenure("owner job").finish().exits(1);
}

#[test]
fn a_short_wait_still_outlasts_a_silent_holder_and_a_pause_in_grants() {
    let site = Site::sqlite();
    let holder = site.lock("a", SHORT).script("begin; idle").start();
    let run = site.began(1, "a");
    site.freeze(&[holder.id()]);
    signal(run.guard, Signal::KILL);
    until("the holder is overdue", || site.owner("job")["state"] == "overdue");
    let short_wait = || site.tenure("lock job --ttl 4s --wait 100ms -- true").finish();
    short_wait().exits(0);
    site.tenure("store restored").finish().exits(0);
    short_wait().exits(0);
}

#[test]
fn a_restore_can_be_told_of_a_longer_lease_but_not_of_a_missing_file() {
    let site = Site::sqlite();
    site.tenure("store restored").finish().refuses(2, "does not exist");
    site.tenure("lock job --ttl 4s -- true").finish().exits(0);
    site.tenure("store restored --longest 5m").finish().exits(0);
    assert_eq!(site.sql("SELECT longest FROM tenure_clusters").trim(), "300000000");
}

#[test]
#[ignore = "needs PostgreSQL: run cargo xtask test"]
fn no_wait_gives_up_on_a_fenced_statement_that_never_ends() {
    let url = tenure_lab::shared_database();
    let site = Site::on(&url);
    let holder = site.lock("a", LONG).script("begin; await end").start();
    let fenced = format!("SELECT tenure.fence('job', {}), pg_sleep(600)", site.began(1, "a").token);
    let statement = std::thread::spawn(move || tenure_lab::psql(&url, &fenced));
    let sleeper =
        "FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'PgSleep'";
    until("it is fenced", || site.sql(&format!("SELECT count(*) {sleeper}")).trim() == "1");
    site.open_gate("end");
    holder.finish().exits(0);
    site.tenure("lock job --ttl 4s --no-wait -- true").finish().refuses(75, "fenced transaction");
    site.sql(&format!("SELECT pg_cancel_backend(pid) {sleeper}"));
    assert!(statement.join().unwrap().is_err());
    site.tenure("lock job --no-wait -- true").finish().exits(0);
}
