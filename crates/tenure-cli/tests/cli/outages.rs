//! Members that lose the store, or that the store loses.

use rustix::process::Signal;
use serde_json::json;

use crate::harness::{
    LONG, Outage, Route, SHORT, Site, is_alive, on_sql_stores, renewal, through_outages, until,
};

on_sql_stores!(
    a_cut_off_holder_gets_term_then_kill_before_anyone_else_starts,
    validity_ends_on_time_while_a_request_hangs,
    one_stalled_renewal_costs_nothing + mariadb,
    a_renewal_that_arrives_a_whole_term_late_revives_nothing,
    a_lease_whose_row_is_deleted_stays_lost,
    a_standby_that_slept_through_its_turn_is_not_told_that_it_holds,
    work_that_must_finish_outlives_its_lease,
);

fn a_cut_off_holder_gets_term_then_kill_before_anyone_else_starts(site: &Site) {
    let route = site.route();
    let holder = site.run("a", SHORT).store(&route.url());
    let holder = holder.script("trap 'note ignored TERM' TERM; begin; idle").start();
    let first = site.began(1, "a");
    let _standby = site.standby("b", LONG);
    route.drop_traffic();
    assert!(site.began(2, "b").token > first.token);
    assert_eq!(site.story(), ["a began", "a ignored TERM", "b began"]);
    holder.logged("standing by again");
    route.mend();
    site.await_standbys("job", &["a"]);
}

fn validity_ends_on_time_while_a_request_hangs(site: &Site) {
    let route = site.route();
    let holder = site.lock("a", SHORT).store(&route.url()).script("begin; idle").start();
    let leader = site.tenure("elect group --ttl").arg(SHORT).store(&route.url()).start();
    site.began(1, "a");
    leader.printed(1);
    let (_standby, rival) = (site.standby("b", LONG), site.tenure("elect group").start());
    route.freeze_in_mid_request();
    site.began(2, "b");
    let (ended, begun) = (leader.printed(2), rival.printed(1));
    assert_eq!((&ended["leader"], &begun["leader"]), (&json!(false), &json!(true)));
    assert!(ended["ts"].as_str() < begun["ts"].as_str(), "{ended} {begun}");
    holder.finish().exits(76).says("'job' could not be kept");
}

fn one_stalled_renewal_costs_nothing(site: &Site) {
    let route = site.route();
    // The stall itself uses up part of the margin that a busy machine needs.
    let holder = site.run("a", "8s").store(&route.url()).script("begin; idle").start();
    let first = site.began(1, "a");
    let _standby = site.standby("b", LONG);
    if let Route::Relay(relay) = &route {
        relay.stall_next(renewal(relay));
        until("a heartbeat is held", || relay.stalled() == 1);
    } else {
        let _lock = site.write_lock();
        holder.logged("missed a heartbeat");
    }
    site.await_heartbeats("a", 6);
    assert!(site.is_live("job", first.token) && is_alive(first.command));
    assert_eq!(site.story(), ["a began"]);
}

fn a_renewal_that_arrives_a_whole_term_late_revives_nothing(site: &Site) {
    let route = site.route();
    let _holder = site.run("a", SHORT).store(&route.url()).script("begin; idle").start();
    let first = site.began(1, "a");
    route.freeze_in_mid_request();
    site.lock("b", LONG).script("begin").finish().exits(0);
    route.mend();
    let (second, third) = (site.began(2, "b"), site.began(3, "a"));
    assert!(first.token < second.token && second.token < third.token);
    assert!(site.is_live("job", third.token) && !site.is_live("job", first.token));
}

fn a_lease_whose_row_is_deleted_stays_lost(site: &Site) {
    let holder = site.lock("a", SHORT).script("begin; idle").start();
    let first = site.began(1, "a");
    site.sql("DELETE FROM tenure.leases");
    let _next = site.run("b", SHORT).script("begin; idle").start();
    assert!(site.began(2, "b").token > first.token);
    holder.finish().exits(76);
    assert!(!site.is_live("job", first.token));
}

fn a_standby_that_slept_through_its_turn_is_not_told_that_it_holds(site: &Site) {
    let holder = site.run("a", LONG).script("begin; idle").start();
    site.began(1, "a");
    let (sleeper, next) = (site.standby("b", SHORT), site.standby("c", SHORT));
    site.freeze(&[sleeper.id()]);
    site.await_heartbeats("c", 6);
    holder.signal(Signal::TERM);
    let second = site.began(2, "c");
    sleeper.signal(Signal::CONT);
    site.await_standbys("job", &["b"]);
    assert!(!sleeper.stderr().contains("leading"), "{}", sleeper.stderr());
    next.signal(Signal::TERM);
    assert!(site.began(3, "b").token > second.token);
}

fn work_that_must_finish_outlives_its_lease(site: &Site) {
    let route = site.route();
    let holder = site.lock("a", SHORT).words("--on-loss finish").store(&route.url());
    let holder = holder.script("begin; await end; note finished; exit 3").start();
    site.began(1, "a");
    let _standby = site.standby("b", LONG);
    route.drop_traffic();
    site.began(2, "b");
    assert_eq!(site.take_overlaps(), "b\n");
    route.mend();
    site.open_gate("end");
    holder.finish().exits(76).says("finished without 'job', with status 3");
    assert_eq!(site.story(), ["a began", "b began", "a finished"]);
}

through_outages!(everyone_rejoins_after_ten_outages);

/// A lapse that a busy machine adds changes nothing here, so the lease can be very short.
fn everyone_rejoins_after_ten_outages(site: &Site, outage: Outage<'_>) {
    let _members = ["a", "b"].map(|it| site.run(it, "2s").script("begin; idle").start());
    let is_whole = || {
        let Some(run) = site.runs().pop().filter(|run| is_alive(run.command)) else {
            return false;
        };
        let (lease, other) = (site.owner("job"), if run.who == "a" { "b" } else { "a" });
        lease["token"] == run.token && lease["standbys"] == json!([other])
    };
    let is_idle = || site.runs().iter().all(|run| !is_alive(run.command));
    until("one leads and one stands by", is_whole);
    for round in 0..10 {
        outage(round % 2 == 1, &|| until("the command is stopped", is_idle));
        until("one leads and one stands by again", is_whole);
    }
    let runs = site.runs();
    assert!(runs.len() > 10 && runs.is_sorted_by(|a, b| a.token < b.token), "{runs:?}");
}
