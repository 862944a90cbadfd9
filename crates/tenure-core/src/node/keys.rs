//! Where nodes keep things: the names of their leases and the keys of their records.

use std::hash::{DefaultHasher, Hash, Hasher};

use serde::Serialize;

use super::{Event, NodeId};
use crate::Name;
use crate::records::Write;

/// No service's name starts with this.
pub const RESERVED: &str = "tenure/";
/// Each node holds a lease of this name and its id.
pub const NODE_LEASES: &str = "tenure/node/";

/// Every commit writes this key. So its version says whether anything has changed, and all these
/// commits have rising versions.
pub const SIGNAL: &str = "nodes/signal";
/// The history, oldest first.
pub const EVENTS: &str = "nodes/event/";
const EVENTS_KEPT: u32 = 10_000;

/// All that a [`Mirror`](super::Mirror) follows.
pub(super) const STATE: &str = "nodes/state/";
pub(super) const COORDINATOR: &str = "nodes/state/coordinator";
/// The coordinator's own copy of the roster that it gave to the schedulers.
pub(super) const ROSTER: &str = "nodes/state/roster";
/// Every commit that deletes from the state writes this key, since no scan shows a deletion.
pub(super) const DELETED: &str = "nodes/state/deleted";
/// Every commit appends an empty record here. While the store has the last one that a reader saw,
/// it has forgotten nothing that the reader knows.
pub(super) const TRAIL: &str = "nodes/trail/";
const TRAIL_KEPT: u32 = 1000;

/// The cluster token.
pub fn coordinator_lease() -> Name {
    Name::new("tenure/coordinator").expect("a valid name")
}

/// The lease that shows a node to be alive.
pub fn node_lease(node: NodeId) -> Name {
    Name::new(format!("{NODE_LEASES}{node}")).expect("a valid name")
}

pub(super) fn node(node: NodeId) -> String {
    format!("{STATE}node/{node}/")
}

pub(super) fn report(id: NodeId) -> String {
    node(id) + "report"
}

pub(super) fn plan(id: NodeId) -> String {
    node(id) + "plan"
}

pub(super) fn node_intent(id: NodeId) -> String {
    node(id) + "intent"
}

/// Offers are large and alike, so they are outside the mirror, which reads one of each kind.
pub(super) fn offer(node: NodeId) -> String {
    format!("nodes/offer/{node}")
}

pub(super) fn drain(label: &Name) -> String {
    format!("{STATE}drain/{}", label.as_str())
}

pub(super) fn service_intent(service: &Name) -> String {
    format!("{STATE}intent/{}", service.as_str())
}

pub(super) fn placement(service: &Name) -> String {
    format!("{STATE}placement/{}", service.as_str())
}

pub(crate) fn encode(value: &impl Serialize) -> Vec<u8> {
    serde_json::to_vec(value).expect("a record is plain data")
}

pub(crate) fn put(key: impl Into<String>, value: &impl Serialize) -> Write {
    Write::Put { key: key.into(), value: encode(value) }
}

/// Adds the writes that end every commit: its events, its mark on the trail, and the signal.
pub fn announce<'a>(writes: &mut Vec<Write>, events: impl IntoIterator<Item = &'a Event>) {
    let append = |event| Write::Append {
        prefix: EVENTS.to_owned(),
        value: encode(event),
        keep: EVENTS_KEPT,
    };
    writes.extend(events.into_iter().map(append));
    // A store that loses history while its clock is behind gives the same versions to other commits.
    let mut hasher = DefaultHasher::new();
    writes.hash(&mut hasher);
    let digest = hasher.finish();
    let mark = Write::Append { prefix: TRAIL.to_owned(), value: encode(&digest), keep: TRAIL_KEPT };
    writes.extend([mark, put(SIGNAL, &digest)]);
}
