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
    /// The groups of queues that it owns.
    queue_groups: Vec<String>,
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
    /// `failed`, `granted`, `ordered` or `other`.
    kind: String,
    subject: String,
    node: Option<String>,
    reason: String,
    /// Who asked.
    by: Option<String>,
}

/// The crontab in force. Times are in RFC 3339, by the store's clock.
#[derive(ToSchema)]
pub struct Crontab {
    now: String,
    version: Option<String>,
    activated: Option<String>,
    nodes: Vec<CrontabNode>,
    /// A local job has one entry for each node.
    jobs: Vec<Job>,
}

#[derive(ToSchema)]
pub struct CrontabNode {
    /// Its label.
    id: String,
    version: String,
    in_force: bool,
    takes_work: bool,
}

#[derive(ToSchema)]
pub struct Job {
    name: String,
    /// The time fields, or `@reboot`.
    schedule: String,
    zone: Option<String>,
    local: bool,
    paused: bool,
    /// Where its next tick goes.
    node: Option<String>,
    next: Option<String>,
    running: u32,
    last_scheduled: Option<String>,
    last_outcome: Option<String>,
    last_node: Option<String>,
    last_success: Option<String>,
    /// The first tick since its last start that was missed, or is late.
    overdue_since: Option<String>,
}

/// What became of one tick of a job.
#[derive(ToSchema)]
pub struct Tick {
    job: String,
    scheduled: String,
    /// After a long outage, one entry stands for every tick through this one.
    through: Option<String>,
    manual: bool,
    node: Option<String>,
    /// `waiting`, `running`, `succeeded`, `failed`, `timed_out`, `cancelled`, `skipped`, `missed` or
    /// `unknown`.
    outcome: String,
    /// Zero if it never started.
    attempt: u32,
    started: Option<String>,
    /// In seconds.
    duration: Option<f64>,
    status: Option<i32>,
    reason: Option<String>,
    /// The end of it.
    output: String,
    /// The attempts before this one, if there were any.
    #[schema(no_recursion, required = false)]
    earlier: Vec<Tick>,
}
