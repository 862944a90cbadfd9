//! `status`, `node` and `service`.

use rustix::process::Signal;
use serde_json::json;

use super::{CONFIG, IDLE, items, service};
use crate::harness::{LONG, Site, is_alive, on_sql_stores, until};

on_sql_stores!(
    three_nodes_run_each_service_once_under_its_token + mariadb,
    a_drain_outlasts_a_restart_and_a_stop_does_not,
    services_are_stopped_started_restarted_and_moved,
    a_label_that_two_nodes_share_is_refused,
);

/// The cells of each line.
fn table(text: &str) -> Vec<Vec<&str>> {
    let cells = |line| str::split(line, "  ").map(str::trim).filter(|it| !it.is_empty()).collect();
    text.lines().map(cells).collect()
}

fn three_nodes_run_each_service_once_under_its_token(site: &Site) {
    assert!(site.order("status").contains("No node has joined the cluster 'default'"));
    assert_eq!(
        (&site.status()["coordinator"], &site.status()["nodes"]),
        (&json!(null), &json!([]))
    );
    let checked = r#"cd /; tenure check "$TENURE_LEASE" "$TENURE_TOKEN" && begin; idle"#;
    let (names, labels) = (["one", "three", "two"], ["a", "b", "c"]);
    site.write(CONFIG, names.map(|name| service(name, checked)).concat());
    let _nodes = labels.map(|label| site.serve(label, LONG).start());
    labels.iter().for_each(|label| site.await_node(label, "active"));
    let runs = names.map(|name| site.running(name, &labels));

    let status = site.status();
    let nodes: Vec<_> = items(&status["nodes"]).map(|it| json!([it["id"], it["state"]])).collect();
    assert_eq!(nodes, labels.map(|label| json!([label, "active"])));
    let coordinators = items(&status["nodes"]).filter(|node| node["coordinator"] == true);
    assert_eq!(coordinators.map(|it| &it["id"]).collect::<Vec<_>>(), [&status["coordinator"]]);

    let shown = site.order("status");
    assert!(
        shown.starts_with(&format!("coordinator: {}\n", status["coordinator"].as_str().unwrap()))
    );
    assert!(shown.ends_with(&site.order("service list")), "{shown}");
    for (name, run) in names.iter().zip(runs) {
        let node = site.owner(name)["holder"].as_str().unwrap().to_owned();
        assert_eq!(run.who, format!("{name}@{node}"));
        let row = [name, "running", &node, "exactly-once"];
        assert!(table(&shown).iter().any(|it| it.starts_with(&row)), "{shown}");
    }
    assert_eq!(site.runs().len(), 3);
    assert_eq!(site.look("status --cluster other")["nodes"], json!([]));
}

fn a_drain_outlasts_a_restart_and_a_stop_does_not(site: &Site) {
    site.write(CONFIG, service("one", IDLE));
    let (a, b) = (site.node("a"), site.node("b"));
    let first = site.move_to("one", "a");
    assert_eq!(site.order("node drain a"), "a is drained\n");
    assert!(!is_alive(first.command));
    assert_eq!(site.service_status("one")["node"], "b");
    until("the token has left the drained node", || site.status()["coordinator"] == "b");
    site.tenure("service move one --to a").finish().refuses(1, "a cannot take 'one'");

    assert_eq!(site.order("node stop a"), "a has stopped\n");
    a.finish().exits(0);
    site.await_event("node a stopped: an operator asked");
    let _a = site.serve("a", LONG).start();
    site.await_node("a", "drained");
    site.order("node stop b");
    b.finish().exits(0);
    site.await_unplaced("one", "no active node can run it");

    assert_eq!(site.order("node resume a"), "a is no longer drained\n");
    site.running("one", &["a"]);
    let _b = site.node("b");
    until("the earlier runs are forgotten", || items(&site.status()["nodes"]).count() == 2);
    site.tenure("node drain z").finish().refuses(2, "there is no node 'z'");
}

fn services_are_stopped_started_restarted_and_moved(site: &Site) {
    site.write(CONFIG, service("one", IDLE) + &service("other", IDLE));
    let a = site.node("a");
    let (first, other) = (site.running("one", &["a"]), site.running("other", &["a"]));
    site.tenure("service move one").finish().refuses(1, "no other active node can take 'one'");
    site.tenure("service stop none").finish().refuses(2, "there is no service 'none'");
    assert_eq!(site.order("service restart one"), "'one' has restarted\n");
    assert!(!site.is_live("one", first.token));
    let second = site.running("one", &["a"]);

    assert_eq!(site.order("service stop one"), "'one' has stopped\n");
    assert!(!is_alive(second.command) && site.is_live("other", other.token));
    site.tenure("service restart one").finish().refuses(1, "'one' is stopped; start it first");
    a.signal(Signal::TERM);
    a.finish().exits(0);
    let stored = site.tenure("service restart other --json").finish().exits(1).json();
    let detail = "the order is stored, but no node is serving";
    assert_eq!(stored, json!({ "done": false, "detail": detail }));

    let _nodes = (site.node("a"), site.node("b"));
    site.running("other", &["a", "b"]);
    assert_eq!(
        (&site.service_status("one")["state"], site.runs_of("one").len()),
        (&json!("stopped"), 2)
    );
    assert_eq!(site.order("service start one"), "'one' is running\n");
    site.order("service move one a");
    let moved = site.tenure("service move one --json").finish().exits(0).json();
    assert_eq!(moved, json!({ "done": true, "detail": "'one' has moved" }));
    assert_eq!(site.service_status("one")["node"], "b");

    // Its lease is an ordinary one.
    let last = site.running("one", &["b"]);
    site.order("release one");
    until("it runs under a new token", || site.running("one", &["b"]).token > last.token);
}

fn a_label_that_two_nodes_share_is_refused(site: &Site) {
    site.write(CONFIG, service("one", IDLE));
    let _twins = (site.node("a"), site.node("a"));
    let states =
        || items(&site.status()["nodes"]).map(|it| it["state"].clone()).collect::<Vec<_>>();
    until("both are active", || states() == ["active", "active"]);
    let (status, shown) = (site.status(), site.order("status"));
    let ids: Vec<_> = items(&status["nodes"]).map(|it| it["node_id"].as_str().unwrap()).collect();
    assert!(ids.iter().all(|id| shown.contains(&format!("a ({id})"))), "{shown}");
    for order in ["node drain a", "node resume a", "node stop a", "service move one --to a"] {
        site.tenure(order).finish().refuses(2, "several nodes").says(ids[0]).says(ids[1]);
    }
    site.order(&format!("node drain {}", ids[0]));
    assert_eq!(states(), ["drained", "active"]);
    site.running("one", &["a"]);
    assert_eq!(site.service_status("one")["node_id"], ids[1]);
}
