//! Server-sent events.

use std::io::{BufRead, BufReader};

use rustix::process::Signal;
use serde_json::{Value, json};

use super::client::{Client, Server};
use super::configure;
use crate::harness::{Site, until};

const STREAM: &str = "/api/v1/events/stream";

/// The events of a stream, each checked to carry its own id.
fn follow(client: &Client, query: &str) -> impl Iterator<Item = Value> + use<> {
    let response = client.open("GET", &format!("{STREAM}{query}"), "");
    assert_eq!(response.headers()["content-type"], "text/event-stream");
    let mut last_id = String::new();
    let lines = BufReader::new(response.into_body().into_reader()).lines();
    lines.map(Result::unwrap).filter_map(move |line| {
        line.strip_prefix("id: ").inspect(|id| last_id = (*id).to_owned());
        let event: Value = serde_json::from_str(line.strip_prefix("data: ")?).unwrap();
        assert_eq!(event["id"].to_string(), last_id);
        Some(event)
    })
}

#[test]
fn a_stream_resumes_where_it_stopped() {
    let site = Site::sqlite();
    let node = Server::node(&site, "a");
    let mut live = follow(&node, "");
    node.post("/api/v1/nodes/drain", json!({ "node": "a" })).is(200);
    let drain = live.find(|event| event["kind"] == "ordered").unwrap();
    drop(live);
    node.post("/api/v1/nodes/resume", json!({ "node": "a" })).is(200);

    let history = node.get("/api/v1/events").is(200).as_array().unwrap().clone();
    let missed: Vec<_> = history.iter().skip_while(|it| **it != drain).skip(1).cloned().collect();
    assert!(missed.iter().any(|event| event["reason"] == "resume node a"), "{history:#?}");
    let resumed = follow(&node.with("last-event-id", &drain["id"].to_string()), "?after=0");
    assert_eq!(resumed.take(missed.len()).collect::<Vec<_>>(), missed);
    assert_eq!(follow(&node, "?after=0").take(history.len()).collect::<Vec<_>>(), history);
    node.with("last-event-id", "x").get(STREAM).refuses(400, "bad_request");
}

#[test]
fn streams_are_bounded_and_end_with_a_reload() {
    let site = Site::sqlite();
    configure(&site, "http.max_streams = 1");
    let node = Server::node(&site, "a");
    let first = follow(&node, "");
    node.get(STREAM).refuses(429, "too_many");
    node.process.signal(Signal::HUP);
    first.for_each(drop);
    until("its place is free", || node.open("GET", STREAM, "").status() == 200);
}
