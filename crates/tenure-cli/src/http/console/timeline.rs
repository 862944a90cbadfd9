//! Who held a lease and why it moved, as far as the cluster's events tell.

use serde::Serialize;
use tenure::Name;
use tenure::node::{Chronicle, Entry, EventKind};

use crate::http::COORDINATOR;

/// A handover, and the death of a coordinator, are recorded after the grant that they lead to; and
/// within so many microseconds of it.
const AFTERMATH: u64 = 2_000_000;

/// One holder's term. Times are in microseconds since 1970.
#[derive(Serialize)]
pub struct Tenancy {
    holder: Name,
    from: i64,
    /// When it was known to be over, if that is on record.
    until: Option<i64>,
    /// Why it came to this holder.
    reason: String,
}

/// Both lists have the oldest first.
pub struct Timeline<'a> {
    pub terms: Vec<Tenancy>,
    /// Those that concern the lease.
    pub events: Vec<&'a Entry>,
}

struct Reader<'a> {
    lease: &'a Name,
    terms: Vec<Tenancy>,
    /// The kind of event that began the last term.
    began_by: Option<EventKind>,
    /// Why the next term will begin.
    cause: Option<String>,
    handovers: Vec<&'a Entry>,
}

impl<'a> Timeline<'a> {
    pub fn of(lease: &'a Name, history: &'a [Entry]) -> Self {
        let mut reader =
            Reader { lease, terms: Vec::new(), began_by: None, cause: None, handovers: Vec::new() };
        let events = history.iter().filter(|entry| reader.take(entry)).collect();
        let Reader { mut terms, handovers, .. } = reader;
        for Entry { event, text, .. } in handovers {
            let distance = |term: &Tenancy| term.from.abs_diff(event.time);
            let near = terms.iter_mut().skip(1).filter(|term| distance(term) < AFTERMATH);
            if let Some(term) = near.min_by_key(|term| distance(term)) {
                term.reason.clone_from(text);
            }
        }
        Self { terms, events }
    }
}

impl<'a> Reader<'a> {
    /// Returns whether the event concerns the lease.
    fn take(&mut self, entry: &'a Entry) -> bool {
        let Entry { event, .. } = entry;
        match (event.kind, &event.node) {
            (EventKind::Elected, _) if self.lease.as_str() == COORDINATOR => {
                let reason = self.cause.take().unwrap_or_else(|| "it was first in line".to_owned());
                self.begin(entry, &event.subject, reason);
            }
            (EventKind::Elected | EventKind::NodeJoined, _) => return false,
            (EventKind::NodeFailed | EventKind::NodeStopped, _) => return self.lose_node(entry),
            (EventKind::Ordered, _) if event.subject != *self.lease => {
                return self.order_node(entry);
            }
            _ if event.subject != *self.lease => return false,
            (EventKind::Placed, _) => self.cause = Some(event.reason.clone()),
            (EventKind::Started, Some(node)) => {
                let reason = self.cause.take().unwrap_or_else(|| "it was started again".to_owned());
                self.begin(entry, node, reason);
            }
            (EventKind::Granted, Some(holder)) => {
                self.begin(entry, holder, event.reason.clone());
                // Nothing records when the last holder let go.
                if event.reason == Chronicle::WAS_FREE
                    && let [.., before, _] = &mut self.terms[..]
                {
                    before.until = None;
                }
            }
            (EventKind::Failed, Some(node)) => {
                self.cause = Some(format!("it had failed: {}", event.reason));
                if self.is_held_by_node(node) {
                    self.end(event.time);
                }
            }
            (EventKind::Unplaced, _) => self.end(event.time),
            (EventKind::Ordered, _) if self.began_by != Some(EventKind::Started) => {
                let moves = ["hand over ", "move "].iter().any(|it| event.reason.starts_with(it));
                self.handovers.extend(moves.then_some(entry));
            }
            _ => {}
        }
        true
    }

    fn lose_node(&mut self, Entry { event, text, .. }: &Entry) -> bool {
        if self.is_held_by_node(&event.subject) {
            self.end(event.time);
            self.cause = Some(text.clone());
        } else if let [.., before, last] = &mut self.terms[..]
            && self.began_by == Some(EventKind::Elected)
            && before.holder == event.subject
            && last.from.abs_diff(event.time) < AFTERMATH
        {
            last.reason.clone_from(text);
        } else {
            return false;
        }
        true
    }

    /// A coordinator yields when its node is drained or stopped.
    fn order_node(&mut self, Entry { event, text, .. }: &Entry) -> bool {
        let verb = event.reason.strip_suffix(&format!(" node {}", event.subject.as_str()));
        let concerns_holder = verb.is_some() && self.is_held_by_node(&event.subject);
        if concerns_holder && self.began_by == Some(EventKind::Elected) {
            self.cause = (verb != Some("resume")).then(|| text.clone());
        }
        concerns_holder
    }

    /// A member that is no node may share a node's label, and outlive it.
    fn is_held_by_node(&self, label: &Name) -> bool {
        self.began_by != Some(EventKind::Granted)
            && self.terms.last().is_some_and(|term| term.until.is_none() && term.holder == *label)
    }

    fn begin(&mut self, Entry { event, .. }: &Entry, holder: &Name, reason: String) {
        self.end(event.time);
        self.began_by = Some(event.kind);
        self.terms.push(Tenancy { holder: holder.clone(), from: event.time, until: None, reason });
    }

    fn end(&mut self, time: i64) {
        if let Some(last) = self.terms.last_mut() {
            // The writers' clocks may differ.
            last.until.get_or_insert(time.max(last.from));
        }
    }
}
