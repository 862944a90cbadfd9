//! Holding leases and standing in elections over HTTP.

use rustix::process::Signal;
use serde_json::json;

use super::client::Server;
use super::{configure, encoded};
use crate::harness::{LONG, Site, on_sql_stores, until};

on_sql_stores!(a_lease_is_taken_published_and_released, waiters_keep_their_places_between_polls);

fn a_lease_is_taken_published_and_released(site: &Site) {
    let node = Server::node(site, "a");
    let (first, second) = (node.member("first"), node.member("second"));
    let name = "../jobs/é \"?#%\n";
    let held = first.call("try-acquire", json!({ "name": name })).is(200);
    let token = &held["token"];
    assert!((1..=118_800).contains(&held["valid_for_ms"].as_u64().unwrap()), "{held}");
    assert_eq!(&first.call("try-acquire", json!({ "name": name })).is(200)["token"], token);
    second.call("try-acquire", json!({ "name": name })).refuses(409, "busy");
    assert_eq!(second.claims(), json!([]));

    first.call("publish", json!({ "name": name, "token": token, "value": "here" })).is(200);
    let owner = node.get(&format!("/api/v1/owner?name={}", encoded(name))).is(200);
    assert_eq!((&owner["holder"], &owner["value"]), (&json!("first"), &json!("here")));
    assert!(!first.path.contains(owner["holder_id"].as_str().unwrap()), "the id is a secret");
    node.get(&format!("/leader/{}", encoded(name))).is(200);

    for _retry in 0..2 {
        first.call("release", json!({ "name": name, "token": token })).is(204);
    }
    node.get(&format!("/leader/{}", encoded(name))).is(503);
    let next = second.call("try-acquire", json!({ "name": name })).is(200);
    assert!(next["token"].as_u64() > token.as_u64());
    second.leave();
    second.leave();
    assert_eq!(site.owner(name)["state"], "free");
    second.call("keep-alive", json!({})).refuses(404, "no_such_member");
}

fn waiters_keep_their_places_between_polls(site: &Site) {
    let node = Server::node(site, "a");
    let [holder, first, second] = ["holder", "first", "second"].map(|label| node.member(label));
    holder.acquire("job");
    let poll = json!({ "name": "job", "wait_ms": 10 });
    first.call("acquire", poll.clone()).is(202);
    site.await_standbys("job", &["first"]);
    second.call("acquire", poll.clone()).is(202);
    site.await_standbys("job", &["first", "second"]);
    assert_eq!(first.call("acquire", poll).is(202)["valid_for_ms"], 0);

    holder.leave();
    first.acquire("job");
    assert_eq!(second.claims()[0]["state"], "waiting");
    second.call("release", json!({ "name": "job" })).is(204);
    site.await_standbys("job", &[]);
}

#[test]
fn a_late_release_does_not_end_a_later_grant() {
    let site = Site::sqlite();
    let node = Server::node(&site, "a");
    let member = node.member("m");
    let release = json!({ "name": "job", "token": member.acquire("job").json["token"] });
    member.call("release", release.clone()).is(204);
    let token = member.acquire("job").json["token"].as_u64().unwrap();

    member.call("release", release).is(204);
    member.call("release", json!({ "name": "job" })).refuses(409, "token_required");
    assert!(site.is_live("job", token));
}

#[test]
fn a_remote_candidate_meets_elect_in_one_election() {
    let site = Site::sqlite();
    let node = Server::node(&site, "a");
    let member = node.member("remote");
    let stand = json!({ "group": "db", "path": "/eu", "value": "10.0.0.1" });
    let token = member.call("stand", stand).is(200)["token"].take();
    until("the value is published", || site.owner("/eu/db")["value"] == "10.0.0.1");
    let rival = site.tenure("elect db --path /eu --ttl").arg(LONG).label("rival").start();
    site.await_standbys("/eu/db", &["rival"]);

    let step_down = json!({ "group": "db", "path": "/eu", "step_down": token, "wait_ms": 0 });
    member.call("stand", step_down.clone()).is(202);
    assert_eq!(rival.printed(1)["leader"], true);
    site.await_standbys("/eu/db", &["remote"]);
    rival.signal(Signal::TERM);
    let next = member.acquire("/eu/db").json["token"].take();
    assert_eq!(member.call("stand", step_down).is(200)["token"], next, "a retry ends nothing");
}

#[test]
fn an_operators_request_is_passed_on_and_the_caller_lets_go() {
    let site = Site::sqlite();
    let node = Server::node(&site, "a");
    let member = node.member("m");
    let token = member.acquire("job").json["token"].take();
    let _standby = site.standby("next", LONG);
    let handover = site.tenure("handover job").start();
    until("the caller is told", || {
        member.call("keep-alive", json!({ "wait_ms": 1000 })).is(200)["leases"][0]["asked"] == true
    });
    assert_eq!(member.claims()[0]["state"], "held");
    assert_eq!(site.owner("job")["state"], "leaving");

    member.call("release", json!({ "name": "job", "token": token })).is(204);
    handover.finish().exits(0);
    site.began(1, "next");
}

#[test]
fn a_loss_is_reported_and_final() {
    let site = Site::sqlite();
    let route = site.route();
    let node =
        Server::start(site.tenure("serve --stomp 0 --http 0 --ttl").arg(LONG).store(&route.url()));
    let member = node.join("m", 6000);
    let token = member.acquire("job").json["token"].take();
    route.drop_traffic();
    until("the loss is reported", || member.claims()[0]["state"] == "lost");
    route.mend();
    until("the store lets go", || {
        let claim = member.claims()[0].take();
        assert_eq!((&claim["state"], &claim["valid_for_ms"]), (&json!("lost"), &json!(0)));
        site.owner("job")["state"] == "free"
    });
    member.call("acquire", json!({ "name": "job" })).refuses(409, "lost");

    member.call("release", json!({ "name": "job", "token": token })).is(204);
    assert!(member.acquire("job").json["token"].as_u64() > token.as_u64());
}

#[test]
fn members_and_leases_are_bounded() {
    let site = Site::sqlite();
    configure(&site, "[http]\nmax_members = 1\nmax_leases = 1");
    let node = Server::node(&site, "a");
    let member = node.member("m");
    member.acquire("one");
    node.post("/api/v1/members", json!({})).refuses(429, "too_many");
    member.call("acquire", json!({ "name": "two" })).refuses(429, "too_many");

    member.leave();
    until("its place is free", || node.get("/metrics").text.contains("remote_members 0"));
    node.member("next").acquire("two");
}

#[test]
fn bad_wishes_are_refused() {
    let site = Site::sqlite();
    let node = Server::node(&site, "a");
    for join in [json!({ "ttl_ms": 999 }), json!({ "ttl_ms": u64::MAX }), json!({ "ttl": 5 })] {
        node.post("/api/v1/members", join).refuses(400, "bad_request");
    }
    let member = node.member("m");
    for wish in [
        json!({ "name": "" }),
        json!({ "name": "tenure/coordinator" }),
        json!({ "name": "job", "value": "\0" }),
    ] {
        member.call("acquire", wish).refuses(400, "bad_request");
    }
    member.call("stand", json!({ "group": "/db" })).refuses(400, "bad_request");
    member
        .call("publish", json!({ "name": "job", "token": 1, "value": "" }))
        .refuses(409, "not_held");
    assert_eq!(member.claims(), json!([]));
}
