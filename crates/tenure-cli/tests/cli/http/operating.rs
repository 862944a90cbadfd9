//! Reading and steering a cluster over HTTP.

use serde_json::{Value, json};

use super::client::Server;
use super::configure;
use crate::harness::{LONG, Site, on_sql_stores, until, wait_for};

const SERVICE: &str = "[service.'mail/relay']\ncommand = ['sleep', '1000']\nprefer = 'a'\n";

on_sql_stores!(status_is_stale_while_the_store_is_unreachable);

fn service(node: &Server) -> Value {
    node.get("/api/v1/services").is(200)[0].take()
}

#[test]
fn answers_are_those_of_the_command_line() {
    let site = Site::sqlite();
    configure(&site, SERVICE);
    let node = Server::node(&site, "a");
    let token = wait_for("the service runs", || service(&node)["token"].as_u64());
    for (path, command) in [
        ("services", "service list"),
        ("leases", "leases"),
        ("events?count=3", "events -n 3"),
        ("owner?name=mail/relay", "owner mail/relay"),
        ("owner?name=idle", "owner idle"),
        (&format!("check?name=mail/relay&token={token}"), &format!("check mail/relay {token}")),
        ("check?name=mail/relay&token=0", "check mail/relay 0"),
        ("status", "status"),
    ] {
        until(&format!("{path} agrees"), || {
            let mut printed = site.tenure("--json").words(command).finish().json();
            if path == "status" {
                printed["stale"] = false.into();
            }
            node.get(&format!("/api/v1/{path}")).is(200) == printed
        });
    }
}

#[test]
fn any_node_takes_orders_for_the_cluster() {
    let site = Site::sqlite();
    configure(&site, SERVICE);
    let (a, b) = (Server::node(&site, "a"), Server::node(&site, "b"));
    until("the service runs", || service(&b)["state"] == "running");
    let order = |path: &str, body| {
        assert_eq!(b.post(&format!("/api/v1/{path}"), body).is(200)["done"], true, "{path}");
        service(&b)
    };
    let relay = json!({ "name": "mail/relay" });
    assert_eq!(order("nodes/drain", json!({ "node": "a" }))["node"], "b");
    b.post("/api/v1/services/move", relay.clone()).refuses(409, "refused");
    order("nodes/resume", json!({ "node": "a" }));
    assert_eq!(order("services/move", json!({ "name": "mail/relay", "to": "a" }))["node"], "a");
    assert_eq!(order("services/stop", relay.clone())["state"], "stopped");
    let started = order("services/start", relay.clone())["token"].as_u64();
    assert!(order("services/restart", relay)["token"].as_u64() > started);
    assert_eq!(order("nodes/stop", json!({ "node": "a" }))["node"], "b");
    a.process.finish().exits(0);

    let events = b.get("/api/v1/events").is(200);
    let orders = events.as_array().unwrap().iter().filter(|it| it["kind"] == "ordered");
    assert_eq!(orders.map(|it| &it["by"]).collect::<Vec<_>>(), ["http@127.0.0.1"; 7]);
}

#[test]
fn a_node_answers_the_order_to_stop_itself() {
    let site = Site::sqlite();
    let node = Server::node(&site, "a");
    assert_eq!(node.post("/api/v1/nodes/stop", json!({ "node": "a" })).is(202)["done"], false);
    node.process.finish().exits(0);
}

#[test]
fn leases_are_handed_over_and_released() {
    let site = Site::sqlite();
    let node = Server::node(&site, "a");
    let _first = site.run("first", LONG).script("begin; idle").start();
    let old = site.began(1, "first").token;
    node.post("/api/v1/handover", json!({ "name": "job" })).refuses(409, "no_standby");
    let _second = site.standby("second", LONG);
    let order = json!({ "name": "job", "to": "second", "token": old });
    let moved = node.post("/api/v1/handover", order).is(200);
    let token = site.began(2, "second").token;
    node.post("/api/v1/handover", json!({ "name": "job", "token": old })).refuses(409, "refused");
    assert!(site.is_live("job", token));
    assert_eq!(moved, json!({ "name": "job", "holder": "second", "token": token }));
    assert_eq!(node.post("/api/v1/release", json!({ "name": "job" })).is(200), moved);
    assert!(!site.is_live("job", token));
    let events = node.get("/api/v1/events").is(200);
    let order = events.as_array().unwrap().iter().rfind(|it| it["kind"] == "ordered");
    assert_eq!(order.unwrap()["reason"], "release 'job'");
}

#[test]
fn an_order_that_arrives_twice_is_carried_out_once() {
    let site = Site::sqlite();
    let node = Server::node(&site, "a");
    let turn = |key: &str, name| {
        let order = json!({ "name": name, "period_ms": 3_600_000 });
        node.with("Idempotency-Key", key).post("/api/v1/turns", order)
    };
    assert_eq!(turn("one", "x").is(200)["taken"], true);
    turn("one", "y").refuses(409, "refused");
    assert_eq!(turn("two", "y").is(200)["taken"], true);
    turn(&"k".repeat(129), "z").refuses(400, "bad_request");
}

#[test]
fn a_turn_is_shared_with_lock() {
    let site = Site::sqlite();
    let node = Server::node(&site, "a");
    let turn = || node.post("/api/v1/turns", json!({ "name": "job", "period_ms": 3_600_000 }));
    assert_eq!([turn().is(200)["taken"].take(), turn().is(200)["taken"].take()], [true, false]);
    assert_eq!(site.tenure("lock job --once-per 1h -- echo ran").finish().exits(0).stdout, "");
}

#[test]
fn mistakes_get_typed_refusals() {
    let site = Site::sqlite();
    let node = Server::node(&site, "a");
    node.get("/api/v1/nothing").refuses(404, "no_such_route");
    node.get("/api/v1/release").refuses(405, "method_not_allowed");
    node.get("/api/v1/owner").refuses(400, "bad_request");
    node.get("/api/v1/owner?name=%00").refuses(400, "bad_request");
    node.get("/leader/%ff").refuses(400, "bad_request");
    let broken = node.with("content-type", "application/json").send("POST", "/api/v1/release", "{");
    broken.refuses(400, "bad_request");
    node.post("/api/v1/release", json!({ "name": "idle" })).refuses(409, "not_held");
    node.post("/api/v1/nodes/drain", json!({ "node": "x" })).refuses(404, "no_such_node");
    node.post("/api/v1/services/stop", json!({ "name": "x" })).refuses(404, "no_such_service");
}

fn status_is_stale_while_the_store_is_unreachable(site: &Site) {
    let route = site.route();
    let node = Server::start(
        site.tenure("serve --stomp 0 --http 0 --ttl 4s").label("a").store(&route.url()),
    );
    until("it has a view", || node.get("/metrics").text.contains("nodes{state=\"active\"} 1"));
    route.drop_traffic();
    let stale = || Some(node.get("/api/v1/status").is(200)).filter(|it| it["stale"] == true);
    assert_eq!(wait_for("the status is stale", stale)["nodes"][0]["id"], "a");
    node.get("/api/v1/leases").refuses(503, "store_unreachable");
    route.mend();
    until("the status is fresh", || node.get("/api/v1/status").is(200)["stale"] == false);
}
