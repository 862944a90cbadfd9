//! Who held a lease and why it moved, as far as the cluster's events tell.

use serde::Serialize;
use tenure::Name;
use tenure::node::{Entry, Event, EventKind};

pub const COORDINATOR: &str = "tenure/coordinator";

/// A coordinator is elected first, and its predecessor's end is recorded within so many microseconds.
const AFTERMATH: i64 = 5_000_000;

/// One holder's term. Times are in microseconds since 1970.
#[derive(Serialize)]
pub struct Tenancy {
    holder: Name,
    from: i64,
    /// When it was known to be over. Only the last term can lack one.
    until: Option<i64>,
    /// Why it came to this holder.
    reason: String,
}

#[derive(Default)]
pub struct Timeline<'a> {
    pub terms: Vec<Tenancy>,
    /// Those that concern the lease, oldest first.
    pub events: Vec<&'a Entry>,
    /// Why the next term will begin.
    cause: Option<String>,
}

impl<'a> Timeline<'a> {
    pub fn of(lease: &Name, history: &'a [Entry]) -> Self {
        let mut timeline = Self::default();
        // A member that is no node may share a node's label, and outlive it.
        let mut is_nodes = false;
        for entry in history {
            let event = &entry.event;
            let concerns_it = match event.kind {
                EventKind::Elected => lease.as_str() == COORDINATOR && timeline.elect(event),
                EventKind::NodeFailed | EventKind::NodeStopped => {
                    is_nodes && timeline.lose_node(lease, entry)
                }
                EventKind::NodeJoined => false,
                EventKind::Ordered if event.subject != *lease => {
                    is_nodes && timeline.order_node(entry)
                }
                _ => event.subject == *lease && timeline.follow(event),
            };
            if concerns_it {
                is_nodes |= matches!(event.kind, EventKind::Elected | EventKind::Started);
                timeline.events.push(entry);
            }
        }
        timeline
    }

    /// Takes an event whose subject is the lease.
    fn follow(&mut self, event: &Event) -> bool {
        match (event.kind, &event.node) {
            (EventKind::Placed, _) => self.cause = Some(event.reason.clone()),
            (EventKind::Started, Some(node)) => {
                let reason = self.cause.take().unwrap_or_else(|| "it was started again".to_owned());
                self.begin(node, event.time, reason);
            }
            (EventKind::Granted, Some(holder)) => {
                self.begin(holder, event.time, event.reason.clone())
            }
            (EventKind::Failed, node) => {
                self.cause = Some(format!("it had failed: {}", event.reason));
                if self.holder() == node.as_ref() {
                    self.end(event.time);
                }
            }
            (EventKind::Unplaced, _) => self.end(event.time),
            _ => {}
        }
        true
    }

    fn elect(&mut self, event: &Event) -> bool {
        let reason = self.cause.take().unwrap_or_else(|| match self.terms.last() {
            Some(last) => format!("it was next in line after {}", last.holder.as_str()),
            None => "it was first in line".to_owned(),
        });
        self.begin(&event.subject, event.time, reason);
        true
    }

    fn lose_node(&mut self, lease: &Name, Entry { event, text, .. }: &Entry) -> bool {
        let is_holder = self.holder() == Some(&event.subject);
        if is_holder {
            self.end(event.time);
            self.cause.get_or_insert_with(|| text.clone());
        } else if let [.., before, last] = &mut self.terms[..]
            && lease.as_str() == COORDINATOR
            && before.holder == event.subject
            && event.time.saturating_sub(last.from) < AFTERMATH
        {
            last.reason.clone_from(text);
            return true;
        }
        is_holder
    }

    /// An order for the holder's node, such as a drain.
    fn order_node(&self, Entry { event, .. }: &Entry) -> bool {
        self.holder() == Some(&event.subject)
            && event.reason.ends_with(&format!(" node {}", event.subject.as_str()))
    }

    fn holder(&self) -> Option<&Name> {
        self.terms.last().filter(|term| term.until.is_none()).map(|term| &term.holder)
    }

    fn begin(&mut self, holder: &Name, from: i64, reason: String) {
        self.end(from);
        self.terms.push(Tenancy { holder: holder.clone(), from, until: None, reason });
    }

    fn end(&mut self, time: i64) {
        if let Some(last) = self.terms.last_mut() {
            // The writers' clocks may differ.
            last.until.get_or_insert(time.max(last.from));
        }
    }
}
