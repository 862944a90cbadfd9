//! Whatever fails, a service's tree is gone before the service starts elsewhere.

use rustix::process::Signal;

use super::{CONFIG, IDLE, items, service};
use crate::harness::{
    LONG, Outage, Process, SHORT, Site, is_alive, on_sql_stores, parent_of, signal,
    through_outages, until, wait_for,
};

/// Leaves an orphan that ignores TERM, in a session of its own.
const SPRAWL: &str = r#"(setsid sh -c 'trap "" TERM; touch "$0"; exec sleep 600' $TENURE_TOKEN &)
    await $TENURE_TOKEN; begin; idle"#;

on_sql_stores!(
    the_work_of_a_killed_node_or_coordinator_moves_without_a_lapse + mariadb,
    a_guard_that_dies_with_its_node_leaves_no_proof,
    a_killed_guard_or_sentinel_is_replaced_and_harms_nothing_else,
    a_frozen_coordinator_loses_its_work_in_time_and_comes_back_without_it,
    a_cut_off_node_stops_its_work_before_it_starts_elsewhere,
);

fn sprawling(names: &[&str]) -> String {
    names.iter().map(|name| service(name, SPRAWL) + "stop_timeout = '100ms'\n").collect()
}

/// The child of `node` that guards no script.
fn sentinel(site: &Site, node: &Process) -> u32 {
    wait_for("the node has a sentinel", || {
        let mut children =
            site.processes().into_iter().filter(|&id| parent_of(id) == Some(node.id()));
        children.find(|&id| is_alive(id) && site.runs().iter().all(|run| run.guard != id))
    })
}

fn the_work_of_a_killed_node_or_coordinator_moves_without_a_lapse(site: &Site) {
    site.write(CONFIG, sprawling(&["one", "two", "stays"]));
    let [a, b, c] = ["a", "b", "c"].map(|label| site.node(label));
    let (one, two) = (site.move_to("one", "b"), site.move_to("two", "b"));
    let stays = site.move_to("stays", "c");

    b.signal(Signal::KILL);
    assert!(site.running("one", &["a", "c"]).token > one.token);
    assert!(site.running("two", &["a", "c"]).token > two.token);
    site.await_node("b", "down");

    site.move_to("one", "a");
    assert_eq!(site.status()["coordinator"], "a");
    a.signal_group(Signal::KILL);
    site.running("one", &["c"]);
    site.running("two", &["c"]);
    assert_eq!(site.status()["coordinator"], "c");
    assert_eq!(site.running("stays", &["c"]).token, stays.token);
    site.await_event("'one' goes to c: a is down");

    c.signal(Signal::KILL);
    until("nothing is left of the nodes", || site.processes().is_empty());
}

fn a_guard_that_dies_with_its_node_leaves_no_proof(site: &Site) {
    site.write(CONFIG, sprawling(&["one", "two"]));
    let a = site.node("a");
    let (one, two) = (site.running("one", &["a"]), site.running("two", &["a"]));
    let _b = site.join("b", site.serve("b", SHORT));
    site.freeze(&[a.id()]);
    signal(one.guard, Signal::KILL);
    a.signal(Signal::KILL);
    until("the other guard has cleared up", || !is_alive(two.guard) && !is_alive(one.command));
    site.await_heartbeats("b", 3);
    assert!(site.is_live("one", one.token), "the orphan that left its group is still running");
    assert_eq!((site.runs().len(), &site.status()["coordinator"]), (2, &"a".into()));
}

fn a_killed_guard_or_sentinel_is_replaced_and_harms_nothing_else(site: &Site) {
    site.write(CONFIG, sprawling(&["one", "two"]));
    let a = site.node("a");
    let (one, two) = (site.running("one", &["a"]), site.running("two", &["a"]));
    let (_b, first_sentinel) = (site.node("b"), sentinel(site, &a));

    signal(one.guard, Signal::KILL);
    until("it starts again", || site.runs_of("one").len() == 2);
    assert!(site.running("one", &["a"]).token > one.token);
    site.await_event("'one' failed on a: its guard died");
    assert!(is_alive(first_sentinel));

    signal(first_sentinel, Signal::KILL);
    a.logged("the sentinel is gone");
    a.logged("the sentinel is back");
    assert_ne!(sentinel(site, &a), first_sentinel);
    assert!(site.running("two", &["a"]).token == two.token && is_alive(two.command));

    a.signal(Signal::KILL);
    site.running("one", &["b"]);
    site.running("two", &["b"]);
}

fn a_frozen_coordinator_loses_its_work_in_time_and_comes_back_without_it(site: &Site) {
    site.write(CONFIG, sprawling(&["one"]));
    let a = site.join("a", site.serve("a", SHORT));
    let first = site.running("one", &["a"]);
    let _b = site.node("b");
    site.freeze(&[a.id()]);
    let second = site.running("one", &["b"]);
    assert!(second.token > first.token);
    site.await_node("a", "down");

    a.signal(Signal::CONT);
    site.await_node("a", "active");
    assert_eq!(site.status()["coordinator"], "b");
    assert_eq!(site.running("one", &["b"]).token, second.token);

    // Its sentinel must know it by its new membership, and so must its guards.
    site.move_to("one", "a");
    a.signal(Signal::KILL);
    site.running("one", &["b"]);
}

fn a_cut_off_node_stops_its_work_before_it_starts_elsewhere(site: &Site) {
    site.write(CONFIG, service("one", "trap 'note got TERM; exit' TERM; begin; idle"));
    let (route, _a) = (site.route(), site.join("a", site.serve("a", LONG)));
    let b = site.join("b", site.serve("b", SHORT).store(&route.url()));
    site.move_to("one", "b");
    route.drop_traffic();
    let rescued = site.running("one", &["a"]);
    assert!(site.story().ends_with(&["one@b got TERM", "one@a began"].map(String::from)));
    b.logged("missed a heartbeat");

    route.mend();
    site.await_event("node b joined: it is back after a lapse");
    site.await_node("b", "active");
    assert_eq!(site.running("one", &["a"]).token, rescued.token);
}

through_outages!(services_stop_in_an_outage_and_return_after_it);

fn services_stop_in_an_outage_and_return_after_it(site: &Site, outage: Outage<'_>) {
    let (names, labels) = (["one", "two"], ["a", "b"]);
    site.write(CONFIG, names.map(|name| service(name, IDLE)).concat());
    let _nodes = labels.map(|label| site.join(label, site.serve(label, SHORT)));
    let before = names.map(|name| site.running(name, &labels));
    outage(true, &|| {
        until("all is stopped", || site.runs().iter().all(|it| !is_alive(it.command)))
    });
    for (name, before) in names.iter().zip(before) {
        until("it runs again", || site.running(name, &labels).token > before.token);
    }
    labels.iter().for_each(|label| site.await_node(label, "active"));
    assert_eq!(items(&site.status()["nodes"]).count(), 2);
}

through_outages!(a_node_that_starts_before_its_store_waits_for_it);

fn a_node_that_starts_before_its_store_waits_for_it(site: &Site, outage: Outage<'_>) {
    site.write(CONFIG, service("one", IDLE));
    site.status();
    let started = std::cell::OnceCell::new();
    outage(false, &|| {
        let [node, impatient] = ["a", "b"].map(|label| site.serve(label, LONG).start());
        impatient.logged("; trying again");
        impatient.signal(Signal::TERM);
        impatient.finish().exits(143);
        node.logged("; trying again");
        _ = started.set(node);
    });
    site.running("one", &["a"]);
}

#[test]
#[ignore = "needs PostgreSQL: run cargo xtask test"]
fn a_node_that_the_store_turns_away_gives_up() {
    let site = Site::postgres();
    site.write(CONFIG, "");
    let separator = if site.url.contains('?') { '&' } else { '?' };
    for wrong in ["user=nobody_at_all", "dbname=no_such_database"] {
        let node = site.serve("a", LONG).store(&format!("{}{separator}{wrong}", site.url));
        node.finish().refuses(2, "");
    }
}
