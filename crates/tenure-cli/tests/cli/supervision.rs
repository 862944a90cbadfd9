//! Whatever becomes of the wrapper and the guard, no command outlives its lease.

use std::io::Write;

use rustix::process::Signal;

use crate::harness::{LONG, SHORT, Site, is_alive, on_sql_stores, signal, until, wait_for};

/// A pipeline with a child that ignores TERM, and an orphan in a session of its own that does too.
const SPRAWL: &str = r#"
    stubborn='trap "" TERM; touch "$0"; exec sleep 600'
    (setsid sh -c "$stubborn" escaped &)
    sh -c "$stubborn" piped | cat &
    await escaped; await piped; begin"#;

on_sql_stores!(
    the_whole_tree_is_gone_before_the_release,
    what_a_finished_command_left_behind_is_gone_before_the_release,
    a_killed_wrapper_leaves_no_orphan_and_its_successor_does_not_wait + mariadb,
    a_frozen_wrapper_loses_its_command_in_time_and_then_stands_by,
    a_draining_leader_keeps_its_lease,
    a_hung_command_is_stopped_by_its_health_check,
    a_killed_guard_takes_the_whole_tree_with_it,
    a_killed_standby_leaves_the_line,
);

fn the_whole_tree_is_gone_before_the_release(site: &Site) {
    let holder = site.run("a", LONG).words("--stop-timeout 500ms");
    let holder = holder.script(&format!("{SPRAWL}; wait")).start();
    site.began(1, "a");
    let _standby = site.standby("b", LONG);
    holder.signal(Signal::TERM);
    site.began(2, "b");
    holder.finish().exits(143);
}

fn what_a_finished_command_left_behind_is_gone_before_the_release(site: &Site) {
    let holder = site.lock("a", LONG).words("--stop-timeout 500ms");
    let holder = holder.script(&format!("{SPRAWL}; await end; exit 3")).start();
    site.began(1, "a");
    let _standby = site.standby("b", LONG);
    site.open_gate("end");
    site.began(2, "b");
    holder.finish().exits(3);
}

fn a_killed_wrapper_leaves_no_orphan_and_its_successor_does_not_wait(site: &Site) {
    let holder = site.run("a", LONG).script(&format!("{SPRAWL}; wait")).start();
    let first = site.began(1, "a");
    let (second, _third) = (site.standby("b", LONG), site.standby("c", LONG));
    holder.signal(Signal::KILL);
    assert!(site.began(2, "b").token > first.token);
    until("the guard has gone", || !is_alive(first.guard));
    second.signal_group(Signal::KILL);
    site.began(3, "c");
}

fn a_frozen_wrapper_loses_its_command_in_time_and_then_stands_by(site: &Site) {
    let holder = site.run("a", SHORT).script(&format!("{SPRAWL}; wait")).start();
    let first = site.began(1, "a");
    let _standby = site.standby("b", SHORT);
    site.freeze(&[holder.id()]);
    site.await_heartbeats("b", 10);
    let second = site.began(2, "b");
    holder.signal(Signal::CONT);
    holder.logged("standing by again");
    site.await_standbys("job", &["a"]);
    assert!(site.is_live("job", second.token) && !site.is_live("job", first.token));
    assert_eq!(site.runs().len(), 2);
}

fn a_draining_leader_keeps_its_lease(site: &Site) {
    let script = "trap 'note draining; await drained; note drained; exit 0' TERM; begin; idle";
    let holder = site.run("a", SHORT).script(script).start();
    let first = site.began(1, "a");
    let _standby = site.standby("b", LONG);
    holder.signal(Signal::TERM);
    site.noted("a draining");
    site.await_heartbeats("a", 10);
    assert!(site.is_live("job", first.token));
    site.open_gate("drained");
    holder.finish().exits(0);
    assert_ne!(site.owner("job")["holder"], "a");
    site.began(2, "b");
    assert_eq!(site.story(), ["a began", "a draining", "a drained", "b began"]);
}

fn a_hung_command_is_stopped_by_its_health_check(site: &Site) {
    let holder = site.run("a", LONG).words("--stop-timeout 200ms --health-interval 50ms --health");
    let holder = holder.arg("echo $TENURE_TOKEN >>checks; ! [ -e sick ]");
    let holder = holder.script("trap '' TERM; begin; idle").start();
    let first = site.began(1, "a");
    let _standby = site.standby("b", LONG);
    until("several checks have passed", || site.read("checks").lines().count() > 4);
    assert!(site.read("checks").starts_with(&format!("{}\n", first.token)));
    assert!(is_alive(first.command));
    site.open_gate("sick");
    site.began(2, "b");
    holder.logged("its health check failed; standing by again");
    site.await_standbys("job", &["a"]);
}

fn a_killed_guard_takes_the_whole_tree_with_it(site: &Site) {
    let holder = site.lock("a", LONG).script(&format!("{SPRAWL}; wait")).start();
    let first = site.began(1, "a");
    let _standby = site.standby("b", LONG);
    signal(first.guard, Signal::KILL);
    site.began(2, "b");
    holder.finish().exits(76).says("its guard died");
}

fn a_killed_standby_leaves_the_line(site: &Site) {
    let _holder = site.run("a", LONG).script("begin; idle").start();
    let first = site.began(1, "a");
    let [killed, stopped, _last] = ["b", "c", "d"].map(|label| site.standby(label, LONG));
    killed.signal(Signal::KILL);
    stopped.signal(Signal::TERM);
    stopped.finish().exits(143);
    site.await_standbys("job", &["d"]);
    assert!(site.is_live("job", first.token));
}

#[test]
fn a_health_check_that_hangs_is_killed_and_counts_as_failed() {
    let site = Site::sqlite();
    let first = site.lock("first", LONG).script("begin; idle").start();
    site.began(1, "first");
    let options = "--health-interval 10ms --health-timeout 200ms --health-failures 2 --health";
    let holder = site.run("a", LONG).words(options).arg("trap '' TERM; sleep 600; true");
    let holder = holder.script("idle").start();
    holder.logged("waiting");
    let _standby = site.standby("b", LONG);
    first.signal(Signal::TERM);
    holder.logged("its health check failed");
    site.began(2, "b");
}

#[test]
fn only_failures_in_a_row_count_and_a_lone_member_starts_again() {
    let site = Site::sqlite();
    let check = "until [ -s journal ]; do sleep 0.05; done; echo >>$TENURE_TOKEN.checks
        [ $(wc -l <$TENURE_TOKEN.checks) = 3 ]";
    let holder = site.run("a", LONG).words("--health-interval 10ms --health").arg(check);
    let holder = holder.script("[ -e again ] && exit 5; touch again; begin; idle").start();
    let first = site.began(1, "a");
    holder.finish().exits(5);
    assert_eq!(site.read(&format!("{}.checks", first.token)).len(), 6);
}

#[test]
fn a_frozen_guard_is_replaced_and_its_tree_killed() {
    let site = Site::sqlite();
    let holder = site.run("a", SHORT).script(&format!("{SPRAWL}; wait")).start();
    let first = site.began(1, "a");
    let standby = site.standby("b", LONG);
    site.freeze(&[first.guard]);
    site.began(2, "b");
    holder.logged("standing by again");
    standby.signal(Signal::TERM);
    assert_ne!(site.began(3, "a").guard, first.guard);
}

#[test]
fn a_standby_whose_guard_was_killed_or_frozen_still_takes_over() {
    let site = Site::sqlite();
    let holder = site.run("a", LONG).script("begin; idle").start();
    site.began(1, "a");
    let standby = site.standby("b", LONG);
    let is_guard = |id: &u32| {
        let stat = std::fs::read_to_string(format!("/proc/{id}/stat")).unwrap_or_default();
        stat.contains(&format!("(tenure-guard) S {} ", standby.id()))
    };
    let guard_after = |old| {
        let find = || site.processes().into_iter().filter(is_guard).find(|&id| id != old);
        wait_for("there is a guard", find)
    };
    let killed = guard_after(0);
    signal(killed, Signal::KILL);
    site.freeze(&[guard_after(killed)]);
    holder.signal(Signal::TERM);
    site.began(2, "b");
}

#[test]
fn the_kernel_ends_the_command_when_wrapper_and_guard_are_both_killed() {
    let site = Site::sqlite();
    // It closes every descriptor but the test's own lock.
    let script = r#"trap '' TERM HUP IO; begin; exec <&- >&- 2>&- 3<&- 4<&- 5<&- 6<&- 7<&- 8<&-
        sleep 600 & touch closed; wait"#;
    let holder = site.run("a", SHORT).script(script).start();
    let first = site.began(1, "a");
    until("the descriptors are closed", || site.path("closed").exists());
    let _standby = site.standby("b", LONG);
    // Frozen first, so that neither can act on the other's death.
    site.freeze(&[holder.id()]);
    signal(first.guard, Signal::KILL);
    holder.signal(Signal::KILL);
    site.began(2, "b");
    assert!(!is_alive(first.command));
}

#[test]
fn the_kernel_ends_the_command_when_wrapper_and_guard_are_both_frozen() {
    let site = Site::sqlite();
    let holder = site.lock("a", SHORT).script("trap '' TERM; sleep 600 & begin; wait").start();
    let first = site.began(1, "a");
    let _standby = site.standby("b", LONG);
    site.freeze(&[holder.id(), first.guard]);
    site.began(2, "b");
    holder.signal(Signal::CONT);
    holder.finish().exits(76);
}

#[test]
fn children_inherited_through_exec_are_spared() {
    let site = Site::sqlite();
    let script = r#"sleep 600 & echo $! >elder; exec tenure lock job --ttl "$0" "$@""#;
    let holder = site.shell(script).arg(LONG).label("a").script("begin; idle").start();
    signal(site.began(1, "a").guard, Signal::KILL);
    holder.finish().exits(76);
    assert!(is_alive(site.read("elder").trim().parse().unwrap()));
}

#[test]
fn what_a_sidecar_orphans_later_is_spared_and_reaped() {
    let site = Site::sqlite();
    let sidecar = r#"until [ -e go ]; do sleep 0.05; done; (sleep 600 & echo $! >a; sleep 600 & echo $! >b); touch left"#;
    let script = format!(r#"({sidecar}) & exec tenure run job --ttl "$0" "$@""#);
    let _holder = site.shell(&script).arg(LONG).label("a").script("begin; idle").start();
    let first = site.began(1, "a");
    site.open_gate("go");
    until("the sidecar leaves orphans", || site.path("left").exists());
    let [ending, staying] = ["a", "b"].map(|it| site.read(it).trim().parse::<u32>().unwrap());
    signal(ending, Signal::KILL);
    until("the orphan is reaped", || !std::fs::exists(format!("/proc/{ending}")).unwrap());
    signal(first.guard, Signal::KILL);
    site.began(2, "a");
    assert!(is_alive(staying));
}

#[test]
fn a_wrapper_that_cannot_list_processes_keeps_the_lease_until_it_can() {
    let site = Site::sqlite();
    let holder = site.run("a", SHORT).script(&format!("{SPRAWL}; wait")).start();
    let first = site.began(1, "a");
    let _standby = site.standby("b", LONG);
    let limit = |files| site.program(&format!("prlimit --pid {} --nofile={files}:", holder.id()));
    limit(0).finish().exits(0);
    signal(first.guard, Signal::KILL);
    holder.logged("the guard died");
    site.await_heartbeats("a", 3);
    assert!(site.is_live("job", first.token));
    limit(256).finish().exits(0);
    site.began(2, "b");
}

#[test]
fn a_command_that_only_starts_a_daemon_is_told_so() {
    let site = Site::sqlite();
    site.tenure("lock job -- setsid sleep 600").finish().exits(0).says("left processes running");
    assert_eq!(site.tenure("lock job -- setsid -w false").finish().exits(1).stderr, "");
}

#[test]
fn a_quit_that_the_command_survives_does_not_end_the_standing() {
    let site = Site::sqlite();
    let holder = site.run("a", LONG).script("trap 'note dumped' QUIT; begin; idle").start();
    site.began(1, "a");
    holder.signal(Signal::QUIT);
    site.noted("a dumped");
    site.tenure("release job").finish().exits(0);
    site.began(2, "a");
}

#[test]
fn a_stalled_stderr_holds_up_neither_heartbeats_nor_the_exit() {
    let site = Site::sqlite();
    let (_reader, mut writer) = std::io::pipe().unwrap();
    rustix::io::ioctl_fionbio(&writer, true).unwrap();
    while writer.write(&[0; 4096]).is_ok() {}
    rustix::io::ioctl_fionbio(&writer, false).unwrap();
    let first = site.lock("a", LONG).script("begin; await end").start();
    site.began(1, "a");
    let stalled = site.lock("b", SHORT).script("begin; idle").stderr(writer).start();
    site.await_standbys("job", &["b"]);
    site.open_gate("end");
    first.finish().exits(0);
    let run = site.began(2, "b");
    site.await_heartbeats("b", 5);
    assert!(site.is_live("job", run.token));
    site.tenure("release job").finish().exits(0);
    stalled.finish().exits(76);
}

#[test]
fn the_stop_timeout_bounds_a_drain() {
    let site = Site::sqlite();
    let holder = site.run("a", LONG).words("--stop-timeout 2s");
    let holder = holder.script("trap 'note ignored' TERM; begin; idle").start();
    site.began(1, "a");
    let asked = std::time::Instant::now();
    holder.signal(Signal::TERM);
    holder.finish().exits(137);
    assert!(asked.elapsed().as_secs() >= 2);
    assert_eq!(site.story(), ["a began", "a ignored"]);
}

#[test]
fn work_that_must_finish_outlives_its_wrapper_and_then_frees_the_lease() {
    let site = Site::sqlite();
    let holder = site.lock("a", LONG).words("--on-loss finish");
    let holder = holder.script("begin; await end; note finished").start();
    let first = site.began(1, "a");
    let _standby = site.standby("b", LONG);
    drop(holder);
    assert!(site.is_live("job", first.token));
    site.open_gate("end");
    site.began(2, "b");
    assert_eq!(site.story(), ["a began", "a finished", "b began"]);
}

#[test]
#[cfg(target_env = "gnu")]
fn a_guard_that_cannot_start_is_not_tried_for_ever() {
    let site = Site::sqlite();
    // Started through the dynamic loader, the program cannot find itself again.
    let maps = std::fs::read_to_string("/proc/self/maps").unwrap();
    let loader = maps.split_whitespace().find(|path| path.contains("/ld-")).unwrap();
    let run = site.program(loader).arg(crate::harness::TENURE).words("run job -- true");
    run.finish().exits(70).says("the guard process failed");
    assert_eq!(site.owner("job")["state"], "free");
}

#[test]
fn a_tree_that_takes_long_to_list_is_still_cleared() {
    let site = Site::sqlite();
    let script = "for _ in $(seq 500); do setsid sleep 600 & done; begin; wait";
    let holder = site.run("a", LONG).script(script).start();
    site.began(1, "a");
    let _standby = site.standby("b", LONG);
    holder.signal(Signal::KILL);
    site.began(2, "b");
}
