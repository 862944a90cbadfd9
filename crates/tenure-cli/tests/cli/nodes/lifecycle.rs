//! A node's signals, and what it tells systemd.

use std::os::unix::net::UnixDatagram;

use rustix::process::Signal;

use super::{CONFIG, IDLE, SERVE, service};
use crate::harness::{LONG, SHORT, Site, is_alive, on_sql_stores, until, wait_for};

/// After TERM it goes on until the gate `end` opens.
const SLOW_STOP: &str = "trap 'note stopping; await end; note stopped; exit' TERM; begin; idle";

on_sql_stores!(
    a_reload_touches_only_what_has_changed,
    term_hands_over_and_keeps_the_lease_through_a_slow_stop,
);

fn a_reload_touches_only_what_has_changed(site: &Site) {
    let [kept, changed, removed, added] =
        ["kept", "changed", "removed", "added"].map(|name| service(name, IDLE));
    site.write(CONFIG, format!("{kept}{changed}{removed}"));
    let a = site.node("a");
    let before = ["kept", "changed", "removed"].map(|name| site.running(name, &["a"]));

    for (bad, complaint) in [
        (format!("{added}comand = 'x'"), "node.toml:3: service.added.comand: unknown field"),
        (format!("{added}failback = true"), "service.added: it needs a preferred node"),
        (format!("cluster = 'other'\n{added}"), "a change of `cluster` needs a restart"),
    ] {
        site.write(CONFIG, bad);
        a.signal(Signal::HUP);
        a.logged(complaint);
    }
    std::fs::remove_file(site.path(CONFIG)).unwrap();
    a.signal(Signal::HUP);
    a.logged("can be read again; the running configuration stays in force");
    assert!(before.iter().all(|run| is_alive(run.command)) && site.runs().len() == 3);

    site.write(
        CONFIG,
        format!("{added}{changed}env.MODE = 'new'\n{kept}prefer = 'a'\nrestarts = 9"),
    );
    a.signal(Signal::HUP);
    site.running("added", &["a"]);
    until("it is restarted", || site.running("changed", &["a"]).token > before[1].token);
    until("it is forgotten", || site.service_status("removed").is_null());
    until("it is stopped", || !is_alive(before[2].command));
    assert_eq!(site.running("kept", &["a"]).token, before[0].token);
    assert_eq!(site.runs().len(), 5);
}

fn term_hands_over_and_keeps_the_lease_through_a_slow_stop(site: &Site) {
    site.write(
        CONFIG,
        service("slow", SLOW_STOP) + "stop_timeout = '2m'\n" + &service("quick", IDLE),
    );
    let a = site.join("a", site.serve("a", SHORT));
    let slow = site.running("slow", &["a"]);
    site.running("quick", &["a"]);
    let _b = site.node("b");
    a.signal(Signal::TERM);
    site.noted("slow@a stopping");
    site.running("quick", &["b"]);
    site.await_node("a", "draining");
    assert_eq!(site.status()["coordinator"], "b");

    a.signal(Signal::TERM);
    site.await_heartbeats("a", 6);
    assert!(site.is_live("slow", slow.token));
    assert_eq!(site.service_status("slow")["state"], "stopping");
    site.open_gate("end");
    a.finish().exits(0);
    site.running("slow", &["b"]);
    assert!(site.story().ends_with(&["slow@a stopped", "slow@b began"].map(String::from)));
    assert!(site.history().contains(&"node a stopped: it was shut down".to_owned()));
    assert!(!site.history().concat().contains("is down"));
}

#[test]
fn a_second_interrupt_cuts_a_shutdown_short() {
    let site = &Site::sqlite();
    site.write(CONFIG, service("slow", SLOW_STOP) + "stop_timeout = '2m'\n");
    let a = site.node("a");
    site.running("slow", &["a"]);
    let _b = site.node("b");
    a.signal_group(Signal::INT);
    site.noted("slow@a stopping");
    a.signal_group(Signal::INT);
    a.finish().exits(130);
    site.running("slow", &["b"]);
    assert_eq!(site.story(), ["slow@a began", "slow@a stopping", "slow@b began"]);
}

#[test]
fn systemd_hears_from_the_node_and_not_from_its_services() {
    let site = &Site::sqlite();
    site.write(CONFIG, service("one", "env >variables; begin; idle"));
    let socket = UnixDatagram::bind(site.path("notify")).unwrap();
    socket.set_nonblocking(true).unwrap();
    let next = |is_watchdog: bool| {
        wait_for("a notice arrives", || {
            let mut buffer = [0; 256];
            let length = socket.recv(&mut buffer).ok()?;
            let notice = String::from_utf8_lossy(&buffer[..length]).trim_end().to_owned();
            ((notice == "WATCHDOG=1") == is_watchdog).then_some(notice)
        })
    };
    let serve = format!("WATCHDOG_PID=$$ exec tenure {SERVE} --config {CONFIG} --ttl {LONG}");
    let launch = site.shell(&serve).label("a").env("NOTIFY_SOCKET", site.path("notify"));
    let a = launch.env("WATCHDOG_USEC", "600000").start();

    assert_eq!(next(false), "READY=1");
    assert_eq!(site.status()["nodes"][0]["state"], "active");
    // A full socket would block the node, so every wait goes on reading it.
    until("the service has begun", || {
        next(true);
        !site.runs().is_empty()
    });
    let variables = site.read("variables");
    assert!(variables.contains("TENURE_NODE=a\n"), "{variables}");
    assert!(!variables.contains("NOTIFY_SOCKET") && !variables.contains("WATCHDOG"), "{variables}");
    (0..3).for_each(|_| drop(next(true)));

    a.signal(Signal::HUP);
    assert!(next(false).starts_with("RELOADING=1\nMONOTONIC_USEC="));
    assert_eq!(next(false), "READY=1");
    a.signal(Signal::TERM);
    assert_eq!(next(false), "STOPPING=1");
    until("it has exited", || {
        _ = socket.recv(&mut []);
        !is_alive(a.id())
    });
    a.finish().exits(0);
}
