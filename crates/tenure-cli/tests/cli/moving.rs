//! `handover` and `release`.

use rustix::process::Signal;
use serde_json::json;

use crate::harness::{LONG, SHORT, Site, is_alive, on_sql_stores, signal};

on_sql_stores!(
    a_handover_goes_to_the_first_standby_or_the_named_one + mariadb,
    a_handover_without_one_clear_successor_changes_nothing,
    a_release_waits_for_a_live_holder_to_let_go,
    a_release_outlasts_a_frozen_holder,
    a_release_outlasts_a_dead_holder,
);

fn a_handover_goes_to_the_first_standby_or_the_named_one(site: &Site) {
    let holder = site.run("a", LONG).script("begin; idle").start();
    site.began(1, "a");
    let _standbys = ["b", "c"].map(|label| site.standby(label, LONG));
    let moved = site.tenure("handover job --to c --json").finish().exits(0).json();
    assert_eq!(moved, json!({ "name": "job", "holder": "c", "token": site.began(2, "c").token }));
    holder.logged("an operator asked for 'job'; standing by again");
    site.await_standbys("job", &["b", "a"]);
    assert_eq!(site.tenure("handover job").finish().exits(0).stdout, "'job' moved to b\n");
    site.began(3, "b");
}

fn a_handover_without_one_clear_successor_changes_nothing(site: &Site) {
    let handover = |options| site.tenure("handover job").words(options).finish();
    handover("").refuses(1, "nobody holds 'job'");
    let _holder = site.run("a", LONG).script("begin; idle").start();
    let first = site.began(1, "a");
    handover("").refuses(1, "no live standby");
    let _twins = [site.standby("twin", LONG), site.standby("twin", LONG)];
    handover("--to stranger").refuses(1, "'stranger' is not a live standby");
    let ids = site.owner("job")["standby_ids"].take();
    let [elder, younger] = [0, 1].map(|index| ids[index].as_str().unwrap());
    handover("--to twin").refuses(2, elder).says(younger);
    assert!(site.owner("job")["state"] == "held" && is_alive(first.command));

    site.tenure("handover job --to").arg(younger).finish().exits(0);
    assert_eq!(site.owner("job")["holder_id"], younger);
}

fn a_release_waits_for_a_live_holder_to_let_go(site: &Site) {
    site.tenure("release job").finish().refuses(1, "nobody holds 'job'");
    let script = "trap 'note draining; await drained; exit 0' TERM; begin; idle";
    let holder = site.lock("a", LONG).script(script).start();
    let first = site.began(1, "a");
    let release = site.tenure("release job").start();
    site.noted("a draining");
    assert_eq!(site.owner("job")["state"], "leaving");
    assert!(is_alive(release.id()));
    site.open_gate("drained");
    assert_eq!(release.finish().exits(0).stdout, "'job' was released by a\n");
    assert!(!is_alive(first.command) && !site.is_live("job", first.token));
    holder.finish().exits(76).says("an operator asked for 'job'");
}

fn a_release_outlasts_a_frozen_holder(site: &Site) {
    let holder = site.lock("a", SHORT).script("trap '' TERM; begin; idle").start();
    let first = site.began(1, "a");
    site.freeze(&[holder.id()]);
    let released = site.tenure("release job --json").finish().exits(0).json();
    assert_eq!(released, json!({ "name": "job", "holder": "a", "token": first.token }));
    site.lock("b", LONG).words("--no-wait").script("begin").finish().exits(0);
    holder.signal(Signal::CONT);
    holder.finish().exits(76);
}

fn a_release_outlasts_a_dead_holder(site: &Site) {
    let holder = site.lock("a", SHORT).script("begin; idle").start();
    let first = site.began(1, "a");
    site.freeze(&[holder.id()]);
    signal(first.guard, Signal::KILL);
    drop(holder);
    site.tenure("release job").finish().exits(0);
    assert_eq!(site.owner("job")["state"], "free");
}

#[test]
fn a_command_that_ignores_a_handover_is_killed_before_its_successor_starts() {
    let site = Site::sqlite();
    let _holder = site.run("a", SHORT).script("trap 'note ignored' TERM; begin; idle").start();
    site.began(1, "a");
    let _standby = site.standby("b", LONG);
    site.tenure("handover job").finish().exits(0);
    site.began(2, "b");
    assert_eq!(site.story(), ["a began", "a ignored", "b began"]);
}

#[test]
fn a_stop_timeout_lets_a_handover_take_longer_than_the_lease() {
    let site = Site::sqlite();
    let script = "trap 'note draining; await drained; note drained; exit 0' TERM; begin; idle";
    let _holder = site.run("a", SHORT).words("--stop-timeout 5m").script(script).start();
    site.began(1, "a");
    let _standby = site.standby("b", LONG);
    let handover = site.tenure("handover job").start();
    site.noted("a draining");
    site.await_heartbeats("a", 7);
    site.open_gate("drained");
    handover.finish().exits(0);
    site.began(2, "b");
    assert_eq!(site.story(), ["a began", "a draining", "a drained", "b began"]);
}

#[test]
fn a_lone_member_takes_a_released_lease_back_under_a_new_token() {
    let site = Site::sqlite();
    let _holder = site.run("a", LONG).script("begin; idle").start();
    let first = site.began(1, "a");
    site.tenure("release job").finish().exits(0);
    assert!(site.began(2, "a").token > first.token);
}
