//! No successor starts while a remote holder may still count on a promise.

use std::io::Write;
use std::time::{Duration, SystemTime};

use rustix::process::Signal;
use serde_json::{Value, json};

use super::client::{Remote, Server};
use crate::harness::{Process, SHORT, Site, on_sql_stores, until, wait_for};

const TTL_MS: u64 = 6000;

on_sql_stores!(when_keep_alives_stop, when_the_node_is_killed, when_the_node_is_terminated);

/// A remote holder of `job`, and a successor that stands by.
struct Scene {
    node: Server,
    holder: Remote,
    successor: Process,
    promised_until: SystemTime,
}

impl Scene {
    fn set(site: &Site) -> Self {
        let node = Server::node(site, "a");
        let holder = node.join("holder", TTL_MS);
        holder.acquire("job");
        let successor = site.tenure("elect job --ttl").arg(SHORT).label("successor").start();
        let mut scene = Self { node, holder, successor, promised_until: SystemTime::UNIX_EPOCH };
        until("the successor stands by", || {
            let standbys = scene.node.get("/api/v1/owner?name=job").is(200)["standbys"].take();
            assert_eq!(scene.keep_alive()["state"], "held");
            standbys == json!(["successor"])
        });
        scene
    }

    fn keep_alive(&mut self) -> Value {
        let reply = self.holder.call("keep-alive", json!({}));
        let (sent, claim) = (reply.sent, reply.is(200)["leases"][0].take());
        let valid_for = claim["valid_for_ms"].as_u64().unwrap();
        assert!(valid_for <= TTL_MS * 99 / 100, "{claim}");
        if claim["state"] == "held" {
            self.promised_until = self.promised_until.max(sent + Duration::from_millis(valid_for));
        }
        claim
    }

    #[track_caller]
    fn successor_starts_after_the_promise(&self) {
        let won = self.successor.printed(1);
        let at = humantime::parse_rfc3339(won["ts"].as_str().unwrap()).unwrap();
        let grace = Duration::from_millis(TTL_MS / 20);
        assert_eq!(won["leader"], true);
        assert!(at >= self.promised_until + grace, "{at:?} is before {:?}", self.promised_until);
    }
}

fn when_keep_alives_stop(site: &Site) {
    let scene = Scene::set(site);
    scene.successor_starts_after_the_promise();
    scene.holder.call("keep-alive", json!({})).refuses(404, "no_such_member");
}

fn when_the_node_is_killed(site: &Site) {
    let scene = Scene::set(site);
    scene.node.process.signal(Signal::KILL);
    scene.successor_starts_after_the_promise();
}

fn when_the_node_is_terminated(site: &Site) {
    let scene = Scene::set(site);
    scene.node.process.signal(Signal::TERM);
    scene.successor_starts_after_the_promise();
    scene.node.process.finish().exits(0);
}

#[test]
fn when_an_operators_request_is_ignored() {
    let site = Site::sqlite();
    let mut scene = Scene::set(&site);
    let release = site.tenure("release job").start();
    let lost = wait_for("the loss", || Some(scene.keep_alive()).filter(|it| it["state"] != "held"));
    assert_eq!(lost["state"], "lost");
    scene.successor_starts_after_the_promise();
    release.finish().exits(0);
}

#[test]
fn when_the_connection_drops() {
    let site = Site::sqlite();
    let scene = Scene::set(&site);
    let (path, body) = (&scene.holder.path, r#"{"wait_ms":9999}"#);
    let head = format!("content-type: application/json\r\ncontent-length: {}", body.len());
    write!(scene.node.connect(), "POST {path}/keep-alive HTTP/1.1\r\n{head}\r\n\r\n{body}")
        .unwrap();
    scene.successor_starts_after_the_promise();
}

#[test]
fn keep_alives_hold_a_lease_past_its_duration() {
    let site = Site::sqlite();
    let mut scene = Scene::set(&site);
    let end = scene.promised_until + Duration::from_millis(TTL_MS / 2);
    until("the first promise is long over", || {
        assert_eq!(scene.keep_alive()["state"], "held");
        SystemTime::now() > end
    });
    assert_eq!(scene.successor.stdout(), "");
}

#[test]
fn a_node_that_stops_takes_its_waiters_out_of_the_line() {
    let site = Site::sqlite();
    let node = Server::node(&site, "a");
    let (holder, waiter) = (node.member("holder"), node.member("waiter"));
    holder.acquire("job");
    waiter.call("acquire", json!({ "name": "job", "wait_ms": 0 })).is(202);
    site.await_standbys("job", &["waiter"]);
    node.process.signal(Signal::TERM);
    node.process.finish().exits(0);
    let lease = site.owner("job");
    assert_eq!((&lease["holder"], &lease["standbys"]), (&json!("holder"), &json!([])));
}
