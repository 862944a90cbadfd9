//! One run: its environment, its user, its output, and its end.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use rustix::process::Signal;

use super::{GATED, NEVER, by_hand};
use crate::harness::{
    LONG, Site, is_alive, is_stopped, on_sql_stores, parent_of, signal, until, wait_for,
};

/// Ignores TERM, and has a child in another session.
const STUBBORN: &str = "trap '' TERM; setsid sleep 600 & echo $! >$TENURE_JOB.pid; wait";

on_sql_stores!(a_job_has_the_environment_that_cron_gives);

fn a_job_has_the_environment_that_cron_gives(site: &Site) {
    let check = format!("{} check \"$TENURE_LEASE\" $TENURE_TOKEN", crate::harness::TENURE);
    let lines = [
        "LOGNAME=forged\nWORDS = ' $HOME # ' \n".to_owned(),
        by_hand("name=look", &format!("env; pwd >&2; cat; {check} || exit; exit 3%one%two")),
        "SHELL=/bin/echo\n".to_owned(),
        by_hand("name=shell", "a  b"),
        "SHELL=/no/such/shell\n".to_owned(),
        by_hand("name=broken", "true"),
    ];
    site.crontab("crontab", &lines.concat());
    let serve = site.serve_with("a", LONG, "--crontab crontab").env("API_KEY", "hunter2");
    let _node = site.enlist("a", serve);

    let tick = site.run_job("look");
    assert!(tick["outcome"] == "failed" && tick["status"] == 3 && tick["node"] == "a", "{tick}");
    let output = tick["output"].as_str().unwrap();
    assert!(output.ends_with(&format!("\n{}\none\ntwo\n", site.home().display())), "{output}");
    let scheduled = format!("TENURE_SCHEDULED={}", tick["scheduled"].as_str().unwrap());
    let usual = ["PATH=/usr/bin:/bin", "SHELL=/bin/sh", "WORDS= $HOME # "];
    let own = ["TENURE_JOB=look", "TENURE_NODE=a", "TENURE_ATTEMPT=1", &scheduled];
    for variable in usual.iter().chain(&own) {
        assert!(output.lines().any(|line| line == *variable), "{variable} is not in {output}");
    }
    assert!(!output.contains("hunter2") && !output.contains("forged"), "{output}");
    assert_eq!(site.run_job("shell")["output"], "-c a  b\n");
    assert_eq!(site.run_job("broken")["reason"], "it could not start: command not found");
}

#[test]
fn a_system_file_runs_as_its_user_or_is_refused() {
    let site = Site::sqlite();
    let serve = || site.serve_with("a", LONG, "--system-crontab system");
    site.crontab("system", "@daily no-such-user true\n");
    serve().finish().refuses(2, "system:3: this host has no user 'no-such-user'");

    let look = "nobody id >/dev/stdout; echo $LOGNAME $HOME $PWD";
    site.write("system", format!("MAILTO=\n{}", by_hand("name=look", look)));
    if !rustix::process::geteuid().is_root() {
        serve().finish().refuses(2, "system:3: only root can run a job as 'nobody'");
        return;
    }
    let _node = site.enlist("a", serve());
    let script = "id nobody; echo nobody ~nobody $(cd ~nobody 2>/dev/null && pwd || echo /)";
    assert_eq!(site.run_job("look")["output"], site.shell(script).finish().stdout);
}

#[test]
fn output_is_bounded_and_mailed() {
    let site = Site::sqlite();
    site.write(
        "bin/sendmail",
        "#!/bin/sh\n{ echo \"$*\"; cat; } >part; mv part $TENURE_JOB.mail\n",
    );
    fs::set_permissions(site.path("bin/sendmail"), Permissions::from_mode(0o755)).unwrap();
    let lines = [
        by_hand("name=unwanted", "echo hello"),
        "MAILTO=ops@example.com, dev\nMAILFROM=cron@example.com\n".to_owned(),
        by_hand("name=silent", "true"),
        by_hand("name=loud", "seq 200000 # \u{1b}"),
    ];
    site.crontab("crontab", &lines.concat());
    let path = format!("{}:{}", site.path("bin").display(), std::env::var("PATH").unwrap());
    let _node = site.enlist("a", site.serve_with("a", LONG, "--crontab crontab").env("PATH", path));

    let [_, _, loud] = ["unwanted", "silent", "loud"].map(|job| site.run_job(job));
    let tail = loud["output"].as_str().unwrap();
    assert!(tail.len() == 4096 && tail.ends_with("\n199999\n200000\n"), "{tail}");
    let mail =
        wait_for("it is mailed", || Some(site.read("loud.mail")).filter(|it| !it.is_empty()));
    let (head, body) = mail.split_once("\n\n").unwrap();
    assert!(head.starts_with("-i -t -f cron@example.com\nFrom: cron@example.com\n"), "{head}");
    assert!(head.contains("\nTo: ops@example.com, dev\n"), "{head}");
    assert!(head.contains("@a> seq 200000 # \\u{1b}\n"), "{head}");
    assert!(body.starts_with("[the first 1026751 bytes are left out]\n") && body.ends_with(tail));
    assert!(!site.path("unwanted.mail").exists() && !site.path("silent.mail").exists());
}

#[test]
fn a_timeout_and_a_cancel_end_the_whole_tree() {
    let site = Site::sqlite();
    let alert = "on-failure='{ echo $TENURE_JOB $TENURE_OUTCOME $TENURE_STATUS; cat; } >>alerts'";
    let lines = [
        by_hand(&format!("name=slow timeout=3s stop-timeout=100ms {alert}"), STUBBORN),
        by_hand(&format!("name=long stop-timeout=100ms {alert}"), STUBBORN),
        by_hand(&format!("name=bad retries=1 retry-delay=10ms {alert}"), "echo oh; exit 7"),
    ];
    site.crontab("crontab", &lines.concat());
    let _node = site.cron_node("a");
    let [slow, long] = ["slow", "long"].map(|job| site.start_job(job));
    site.order("cron cancel long");
    site.tick("long", "cancelled");
    assert!(!is_alive(long));
    site.tenure("cron cancel long").finish().refuses(1, "no run to cancel");
    site.tick("slow", "timed_out");
    assert!(!is_alive(slow));
    until("it alerts", || site.read("alerts") == "slow timed_out 137\n");
    assert_eq!(site.run_job("bad")["attempt"], 2);
    until("it alerts once", || site.read("alerts") == "slow timed_out 137\nbad failed 7\noh\n");
}

#[test]
fn what_a_job_leaves_in_the_background_goes_on_unless_it_forbids_overlap() {
    let site = Site::sqlite();
    let daemon = "sleep 600 >/dev/null 2>&1 & echo $! >$TENURE_JOB.pid";
    let lines = [
        by_hand("name=free", daemon),
        by_hand("name=alone overlap=skip", daemon),
        by_hand("name=late", "(sleep 0.3; echo late) & echo early"),
        by_hand("name=victim", GATED),
    ];
    site.crontab("crontab", &lines.concat());
    let node = site.cron_node("a");
    assert_eq!(site.run_job("late")["output"], "early\nlate\n");
    assert_eq!(["free", "alone"].map(|job| site.run_job(job)["status"].take()), [0, 0]);
    assert!(!is_alive(site.pid("alone")));

    let victim = site.start_job("victim");
    signal(parent_of(victim).unwrap(), Signal::KILL);
    assert_eq!(site.tick("victim", "failed")["reason"], "its guard died");
    assert!(!is_alive(victim));
    node.signal(Signal::TERM);
    node.finish().exits(0);
    assert!(is_alive(site.pid("free")));
    signal(site.pid("free"), Signal::KILL);
    until("nothing is left", || site.processes().is_empty());
}

#[test]
fn a_guard_serves_the_next_run_and_is_replaced_if_it_has_died() {
    let site = Site::sqlite();
    let lines = ["one", "two"].map(|name| by_hand(&format!("name={name}"), "echo $PPID $ONLY"));
    site.crontab("crontab", &lines.join("ONLY=second\n"));
    let _node = site.cron_node("a");
    let output = |job| site.run_job(job)["output"].as_str().unwrap().trim().to_owned();
    let second = output("two");
    let guard = output("one");
    assert_eq!(second, format!("{guard} second"));
    signal(guard.parse().unwrap(), Signal::KILL);
    until("it is dead", || !is_alive(guard.parse().unwrap()));
    assert!(output("one").parse::<u32>().is_ok_and(|next| next.to_string() != guard));
}

#[test]
fn a_stopping_node_lets_runs_finish_up_to_a_limit() {
    let site = Site::sqlite();
    site.crontab("crontab", &format!("# tenure: name=gated\n{NEVER} {GATED}\n"));
    let node =
        site.enlist("a", site.serve_with("a", LONG, "--crontab crontab --shutdown-wait 0.2"));
    let run = site.start_job("gated");
    node.signal(Signal::TERM);
    node.finish().exits(0);
    assert!(!is_alive(run));

    let node = site.cron_node("a");
    site.start_job("gated");
    node.signal(Signal::TERM);
    node.logged("shutting down");
    site.open_gate("gate");
    node.finish().exits(0);
    let outcomes: Vec<_> = site.ticks("gated").iter().map(|it| it["outcome"].clone()).collect();
    assert_eq!(outcomes, ["cancelled", "succeeded"]);
}

#[test]
fn a_timeout_holds_and_an_outcome_is_true_while_the_node_is_paused() {
    let site = Site::sqlite();
    let lines = [
        by_hand("name=quick timeout=8s retries=1", GATED),
        by_hand("name=slow timeout=8s", "echo $$ >slow.pid; trap 'exit 0' TERM; sleep 600 & wait"),
    ];
    site.crontab("crontab", &lines.concat());
    let node = site.cron_node("a");
    let [quick, slow] = ["quick", "slow"].map(|job| site.start_job(job));
    node.signal(Signal::STOP);
    until("the node is paused", || is_stopped(node.id()));
    site.open_gate("gate");
    until("both end", || !is_alive(quick) && !is_alive(slow));
    node.signal(Signal::CONT);
    assert_eq!(site.tick("quick", "succeeded")["attempt"], 1);
    assert_eq!(site.tick("slow", "timed_out")["status"], 0);
}

#[test]
fn a_stopping_node_does_not_wait_for_a_server_that_it_started() {
    let site = Site::sqlite();
    site.crontab("crontab", &format!("# tenure: name=server\n@reboot {GATED}\n"));
    let node = site.enlist("a", site.serve_with("a", LONG, "--crontab crontab --shutdown-wait 1h"));
    let server = site.pid("server");
    node.signal(Signal::TERM);
    node.finish().exits(0);
    assert!(!is_alive(server));
    assert_eq!(site.tick("server", "cancelled")["reason"], "its node shut down");
}
