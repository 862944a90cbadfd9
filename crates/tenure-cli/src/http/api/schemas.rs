//! Descriptions of the library's own JSON, which keep OpenAPI out of the library. A test holds them
//! to real responses.

#![expect(dead_code, reason = "only their schemas are used")]

use std::collections::BTreeMap;

use utoipa::ToSchema;

/// Who coordinates, and what runs where.
#[derive(ToSchema)]
pub struct Status {
    coordinator: Option<String>,
    nodes: Vec<Node>,
    services: Vec<Service>,
    /// The keys of records that make no sense, with why.
    damaged: BTreeMap<String, String>,
    /// The store did not answer, so this is what the node last saw.
    stale: bool,
}

#[derive(ToSchema)]
pub struct Node {
    /// Its label.
    id: String,
    /// Its identity, for when labels repeat.
    node_id: String,
    /// `starting`, `active`, `draining`, `drained`, `overdue` or `down`.
    state: String,
    coordinator: bool,
    drained: bool,
    address: Option<String>,
    labels: BTreeMap<String, String>,
    version: String,
    components: Vec<Component>,
    /// The services that it is starting, running or stopping.
    work: Vec<String>,
}

#[derive(ToSchema)]
pub struct Component {
    name: String,
    /// `stopped`, `starting`, `running`, `stopping` or `failed`.
    state: String,
}

#[derive(ToSchema)]
pub struct Service {
    name: String,
    /// `starting`, `running`, `stopping`, `restarting`, `stopped`, `unplaced` or `unknown`.
    state: String,
    node: Option<String>,
    node_id: Option<String>,
    token: Option<i64>,
    /// `exactly-once`, `failure-recovery` or `manual`.
    policy: String,
    prefer: Option<String>,
    /// Why it is there, or nowhere.
    reason: String,
    failures: u32,
    last_failure: Option<String>,
}

/// One thing that happened.
#[derive(ToSchema)]
pub struct Event {
    /// Greater than that of every earlier event.
    id: i64,
    /// RFC 3339.
    ts: String,
    /// What happened, in words.
    text: String,
    /// Microseconds since 1970.
    time: i64,
    /// `elected`, `node_joined`, `node_stopped`, `node_failed`, `placed`, `unplaced`, `started`,
    /// `failed`, `ordered` or `other`.
    kind: String,
    subject: String,
    node: Option<String>,
    reason: String,
    /// Who asked.
    by: Option<String>,
}
