//! The cluster's history: who led, what moved, why, and who asked.

use std::fmt;
use std::time::{Duration, UNIX_EPOCH};

use serde::{Deserialize, Serialize};

use crate::records::Record;
use crate::rules::WallTime;
use crate::{Escaped, Name};

/// One thing that happened.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Event {
    /// When, in microseconds since 1970 by its writer's wall clock.
    pub time: WallTime,
    /// What.
    pub kind: EventKind,
    /// The service, lease or node that it is about.
    pub subject: Name,
    /// The label of the node where a service is now, or failed; or of a lease's new holder.
    pub node: Option<Name>,
    /// Why, or how.
    pub reason: String,
    /// The operator who asked.
    pub by: Option<Name>,
}

/// What an [`Event`] records.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum EventKind {
    /// A node took the cluster token.
    Elected,
    /// A node joined, or came back.
    NodeJoined,
    /// A node shut down.
    NodeStopped,
    /// A node was found dead.
    NodeFailed,
    /// A service was given to a node.
    Placed,
    /// A service is to run nowhere.
    Unplaced,
    /// A service started.
    Started,
    /// A service failed.
    Failed,
    /// A member was granted a lease that is no service's.
    Granted,
    /// An operator asked for something.
    Ordered,
    /// A kind from a later version.
    #[serde(other)]
    Other,
}

impl Event {
    /// An event without a node or an operator.
    pub fn new(time: WallTime, kind: EventKind, subject: &Name, reason: impl Into<String>) -> Self {
        Self { time, kind, subject: subject.clone(), node: None, reason: reason.into(), by: None }
    }

    /// Its time in RFC 3339.
    fn timestamp(&self) -> String {
        // Past the year 9999 there is no such form.
        let micros = self.time.clamp(0, 253_402_300_799_000_000).cast_unsigned();
        humantime::format_rfc3339_millis(UNIX_EPOCH + Duration::from_micros(micros)).to_string()
    }

    pub(super) fn on(self, node: &Name) -> Self {
        Self { node: Some(node.clone()), ..self }
    }
}

/// An [`Event`] with its place in the history.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Entry {
    /// Greater than that of every earlier event.
    pub id: i64,
    /// When it happened, in RFC 3339.
    pub ts: String,
    /// What happened, in words.
    pub text: String,
    /// What happened.
    #[serde(flatten)]
    pub event: Event,
}

impl Entry {
    /// The event in `record`. If that is damaged, an event that says so.
    pub fn read(record: &Record) -> Self {
        let event = serde_json::from_slice(&record.value).unwrap_or_else(|cause| {
            let subject = Name::new("damaged event").expect("a valid name");
            Event::new(
                record.version.0,
                EventKind::Other,
                &subject,
                format!("'{}': {cause}", record.key),
            )
        });
        Self { id: record.version.0, ts: event.timestamp(), text: event.to_string(), event }
    }
}

impl fmt::Display for Event {
    fn fmt(&self, to: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { subject, reason, .. } = self;
        let reason = Escaped(reason);
        let [node, by] =
            [&self.node, &self.by].map(|it| Escaped(it.as_ref().map_or("?", Name::as_str)));
        match self.kind {
            EventKind::Elected => write!(to, "{subject} coordinates, {reason}"),
            EventKind::NodeJoined => write!(to, "node {subject} joined: {reason}"),
            EventKind::NodeStopped => write!(to, "node {subject} stopped: {reason}"),
            EventKind::NodeFailed => write!(to, "node {subject} is down: {reason}"),
            EventKind::Placed => write!(to, "'{subject}' goes to {node}: {reason}"),
            EventKind::Unplaced => write!(to, "'{subject}' runs nowhere: {reason}"),
            EventKind::Started => write!(to, "'{subject}' started on {node}, {reason}"),
            EventKind::Failed => write!(to, "'{subject}' failed on {node}: {reason}"),
            EventKind::Granted => write!(to, "{node} holds '{subject}': {reason}"),
            EventKind::Ordered => write!(to, "{by} asked to {reason}"),
            EventKind::Other => write!(to, "{subject}: {reason}"),
        }
    }
}
