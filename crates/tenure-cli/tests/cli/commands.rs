//! A command behaves as it would without the wrapper.

use std::fs::File;
use std::os::unix::fs::DirBuilderExt;

use rustix::process::Signal;

use crate::harness::{LONG, Site, is_alive, is_stopped, on_sql_stores, until};

on_sql_stores!(
    the_exit_status_is_the_commands,
    input_output_and_arguments_pass_through,
    a_command_that_cannot_start_is_reported_as_a_shell_would,
    ending_signals_reach_the_command_and_the_successor_follows,
);

fn the_exit_status_is_the_commands(site: &Site) {
    for verb in ["lock", "run"] {
        for (script, status) in
            [("true", 0), ("exit 42", 42), ("kill $$", 143), ("kill -9 $$", 137)]
        {
            site.tenure(verb).arg("job").script(script).finish().exits(status);
            assert_eq!(site.sql("SELECT count(*) FROM tenure.leases"), "0");
        }
    }
    assert_eq!(site.sql("SELECT count(*) FROM tenure.members"), "0");
    until("no guard is left", || site.processes().is_empty());
}

fn input_output_and_arguments_pass_through(site: &Site) {
    site.write("input", "one\ntwo");
    let input = File::open(site.path("input")).unwrap();
    let copy = site.lock("a", LONG).script("cat; echo oops >&2").stdin(input).finish().exits(0);
    assert_eq!((&*copy.stdout, &*copy.stderr), ("one\ntwo", "oops\n"));

    let print = site.tenure("lock job -- printf [%s] -v --json --help --").arg("").arg("a $b *");
    assert_eq!(print.finish().exits(0).stdout, "[-v][--json][--help][--][][a $b *]");

    let bytes = site.shell(r#"tenure lock job -- printf %s "$(printf '\377')" | od -An -to1"#);
    assert_eq!(bytes.finish().stdout.trim(), "377");
}

fn a_command_that_cannot_start_is_reported_as_a_shell_would(site: &Site) {
    site.write("plain", "true");
    std::fs::DirBuilder::new().mode(0o600).create(site.path("closed")).unwrap();
    for verb in ["lock", "run"] {
        let tenure = || site.shell(r#"PATH=closed:.:$PATH exec tenure "$@""#).arg("sh").arg(verb);
        let start = |program| tenure().words("job --quiet --").arg(program).finish();
        start("plain").refuses(126, "plain: Permission denied");
        start("no-such-program").refuses(127, "no-such-program: command not found");
        start("./plain").refuses(126, "./plain: Permission denied");
        start("/").refuses(126, "/: ");
    }
    assert_eq!(site.sql("SELECT count(*) FROM tenure.leases"), "0");
}

fn ending_signals_reach_the_command_and_the_successor_follows(site: &Site) {
    let signals = [
        ("HUP", Signal::HUP),
        ("INT", Signal::INT),
        ("QUIT", Signal::QUIT),
        ("TERM", Signal::TERM),
    ];
    let start = |name| {
        let script = format!("trap 'note caught; exit 7' {name}; begin; idle");
        site.run(name, LONG).script(&script).start()
    };
    let mut holder = start("HUP");
    for (index, (name, signal)) in signals.into_iter().enumerate() {
        site.began(index + 1, name);
        let successor = start(signals.get(index + 1).map_or("USR1", |next| next.0));
        successor.logged("waiting");
        holder.signal(signal);
        std::mem::replace(&mut holder, successor).finish().exits(7);
        assert!(site.story().contains(&format!("{name} caught")));
    }
    site.began(5, "USR1");
}

#[test]
fn a_script_without_a_first_line_gets_any_number_of_arguments_and_only_its_own_lease() {
    let site = Site::sqlite();
    site.write("script", r"echo $#; tr '\0' '\n' < /proc/$$/environ | grep ^TENURE_LEASE=");
    let line = "chmod +x script; TENURE_LEASE=outer tenure lock job -- ./script $(seq 20000)";
    assert_eq!(site.shell(line).finish().exits(0).stdout, "20000\nTENURE_LEASE=job\n");
}

#[test]
fn signals_that_the_command_survives_leave_it_running() {
    let site = Site::sqlite();
    let traps = "for it in HUP USR1 USR2 WINCH; do trap \"note $it\" $it; done";
    let holder = site.run("a", LONG).script(&format!("{traps}; begin; await end")).start();
    site.began(1, "a");
    for (name, signal) in [
        ("HUP", Signal::HUP),
        ("USR1", Signal::USR1),
        ("USR2", Signal::USR2),
        ("WINCH", Signal::WINCH),
    ] {
        holder.signal(signal);
        site.noted(&format!("a {name}"));
    }
    site.open_gate("end");
    holder.finish().exits(0);
    assert_eq!(site.runs().len(), 1);
}

#[test]
fn a_command_that_was_suspended_without_a_terminal_can_be_continued() {
    let site = Site::sqlite();
    let holder = site.lock("a", LONG).script("begin; exec sleep 600").start();
    let run = site.began(1, "a");
    holder.signal(Signal::TSTP);
    until("the command stops", || is_stopped(run.command));
    holder.signal(Signal::CONT);
    until("the command goes on", || !is_stopped(run.command));
    assert!(is_alive(run.command));
}

#[test]
fn the_command_starts_with_the_signals_and_descriptors_that_it_would_have_had() {
    let site = Site::sqlite();
    for probe in ["grep -E ^Sig[BI] /proc/self/status", "ls /proc/self/fd"] {
        let after = |wrapper| {
            let script = format!("trap '' USR1 ALRM; exec 7</dev/null; exec {wrapper} {probe}");
            site.shell(&script).finish().exits(0).stdout
        };
        assert_eq!(after("tenure lock job --"), after(""));
    }
    site.shell("tenure lock job -- sh -c 'echo through >&7' 7>seven").finish().exits(0);
    assert_eq!(site.read("seven"), "through\n");
}

#[test]
fn under_nohup_a_hangup_ends_neither_a_holder_nor_a_standby() {
    let site = Site::sqlite();
    let start = |label| {
        let launch = site.program("nohup tenure lock job --ttl").arg(LONG).label(label);
        launch.script("trap 'note heard' USR1; begin; await end").start()
    };
    let holder = start("a");
    site.began(1, "a");
    let standby = start("b");
    standby.logged("waiting");
    standby.signal(Signal::HUP);
    holder.signal(Signal::HUP);
    holder.signal(Signal::USR1);
    site.noted("a heard");
    site.open_gate("end");
    holder.finish().exits(0);
    standby.finish().exits(0);
    site.began(2, "b");
}

#[test]
fn a_closed_pipe_ends_the_command_quietly() {
    let site = Site::sqlite();
    let piped = site.shell("{ tenure lock job -- yes; echo $? >status; } | head -n 1").finish();
    assert_eq!((&*piped.stdout, &*piped.stderr, &*site.read("status")), ("y\n", "", "141\n"));
}
