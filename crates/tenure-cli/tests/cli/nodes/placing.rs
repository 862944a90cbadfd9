//! The keys that say where a service runs.

use rustix::process::Signal;

use super::{CONFIG, IDLE, service};
use crate::harness::{Process, Site, on_sql_stores};

on_sql_stores!(each_policy_answers_a_shutdown_and_a_crash_in_its_own_way);

fn shut_down(node: Process) {
    node.signal(Signal::TERM);
    node.finish().exits(0);
}

fn each_policy_answers_a_shutdown_and_a_crash_in_its_own_way(site: &Site) {
    let services = [
        ("once", ""),
        ("homing", "failback = '100ms'"),
        ("recovery", "policy = 'failure-recovery'"),
        ("manual", "policy = 'manual'"),
    ];
    let tables =
        services.map(|(name, key)| format!("{}prefer = 'a'\n{key}\n", service(name, IDLE)));
    site.write(CONFIG, tables.concat());
    let (a, _b) = (site.node("a"), site.node("b"));
    services.iter().for_each(|(name, _)| _ = site.running(name, &["a"]));

    shut_down(a);
    let once = site.running("once", &["b"]);
    site.running("homing", &["b"]);
    site.await_unplaced("recovery", "it waits for a");
    site.await_unplaced("manual", "it waits for a");

    let a = site.node("a");
    ["homing", "recovery", "manual"].iter().for_each(|name| _ = site.running(name, &["a"]));
    assert_eq!(site.running("once", &["b"]).token, once.token);

    a.signal(Signal::KILL);
    site.running("recovery", &["b"]);
    site.await_unplaced("manual", "it waits for a");
    site.move_to("manual", "b");
}

#[test]
fn a_service_runs_only_on_a_candidate_that_has_its_labels_and_names_it() {
    let site = &Site::sqlite();
    let shared = service("listed", IDLE)
        + "candidates = ['b', 'z']\n"
        + &service("labelled", IDLE)
        + "labels = { disk = 'ssd' }\n";
    site.write(CONFIG, format!("labels = {{ disk = 'tape' }}\n{shared}"));
    let a = site.node("a");
    site.await_unplaced("listed", "no active node can run it");
    site.await_unplaced("labelled", "no active node can run it");

    let own = service("own", IDLE);
    site.write(CONFIG, format!("[labels]\ndisk = 'ssd'\nzone = 'east'\n{shared}{own}"));
    let b = site.node("b");
    assert!(site.order("status").contains("disk=ssd, zone=east"));
    for name in ["listed", "labelled", "own"] {
        site.running(name, &["b"]);
        site.tenure("service move --to a").arg(name).finish().refuses(1, "not a candidate");
    }

    shut_down(b);
    site.await_unplaced("own", "no active node can run it");
    a.signal(Signal::HUP);
    site.running("labelled", &["a"]);
    site.running("own", &["a"]);
    site.await_unplaced("listed", "no active node can run it");
}
