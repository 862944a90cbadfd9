//! What the programs were told, held against the promises.

use std::collections::{BTreeMap, BTreeSet};

use tenure_queue::protocol::{Delivery, MessageId};

use super::{Scene, Weather};

#[derive(Default)]
pub struct Audit {
    /// The bodies that must arrive, with the queue of each.
    owed: BTreeSet<(String, String)>,
    /// Those of refused transactions.
    barred: BTreeSet<String>,
    /// Those that a confirmed operation has acknowledged.
    done: BTreeSet<(String, String)>,
    ids: BTreeMap<(String, String), MessageId>,
    bodies: BTreeMap<MessageId, String>,
    /// By what each moved message was first called, the body that it came out with.
    moved: BTreeMap<String, String>,
    /// For each producer, queue and priority: its numbers, by offset.
    order: BTreeMap<(String, String, u8), BTreeMap<u64, u64>>,
    /// For each queue, priority and key: the last offset that a program got.
    keys: BTreeMap<(String, u8, String), u64>,
}

/// A body is `PRODUCER:NUMBER:KIND`, and a mover adds `>` and its own transaction's name. The kind
/// is `p` for plain, `i` with an id, `d` for delayed, `n` for not persistent, and `o` from the outbox.
pub fn body(delivery: &Delivery) -> String {
    String::from_utf8_lossy(delivery.message.body()).into_owned()
}

fn is_fleeting(body: &str) -> bool {
    body.split('>').next().is_some_and(|first| first.ends_with('n'))
}

impl Scene {
    pub fn confirmed(&mut self, queue: &str, body: &str) {
        self.count("messages confirmed");
        if !is_fleeting(body) {
            self.audit.owed.insert((queue.to_owned(), body.to_owned()));
        }
    }

    pub fn barred(&mut self, body: &str) {
        self.audit.barred.insert(body.to_owned());
    }

    pub fn acknowledged(&mut self, queue: &str, body: &str) {
        let queue = queue.strip_suffix(".dead").unwrap_or(queue);
        self.audit.done.insert((queue.to_owned(), body.to_owned()));
    }

    /// A program has taken a message.
    pub fn taken(&mut self, queue: &str, delivery: &Delivery) {
        let (body, id) = (body(delivery), delivery.id.message);
        self.count(if queue.ends_with(".dead") { "dead letters" } else { "deliveries" });
        let other = self.audit.bodies.insert(id, body.clone()).filter(|other| *other != body);
        self.require(other.is_none(), || format!("the id {id} repeats: {other:?} and {body}"));
        if self.weather == Weather::Forgetful || is_fleeting(&body) {
            return;
        }
        let before = self.audit.ids.insert((queue.to_owned(), body.clone()), id);
        self.require(before.is_none_or(|it| it == id), || {
            format!("{body} is stored twice in {queue}")
        });
        if before.is_some() {
            self.count("redeliveries");
        }
        if self.weather == Weather::Gentle {
            let is_first = before.is_none() && delivery.count() == 1;
            self.require(is_first, || format!("{body} is delivered again, as {}", delivery.id));
            if let Some(key) = delivery.message.attributes().key {
                let lane = (queue.to_owned(), id.priority.get(), key.to_owned());
                let last = self.audit.keys.insert(lane, id.offset);
                self.require(last < Some(id.offset), || {
                    format!("{body} is out of its key's order")
                });
            }
        }
        let mut parts = body.split([':', '>']);
        match (
            parts.next(),
            parts.next().and_then(|it| it.parse().ok()),
            parts.next(),
            parts.next(),
        ) {
            _ if queue.ends_with(".dead") => {}
            (Some(producer), Some(number), Some("p"), None) => {
                let lane = (producer.to_owned(), queue.to_owned(), id.priority.get());
                self.audit.order.entry(lane).or_default().insert(id.offset, number);
            }
            (.., Some(_)) => {
                let origin = body.split('>').next().unwrap_or_default().to_owned();
                let other = self.audit.moved.insert(origin, body.clone()).filter(|it| *it != body);
                self.require(other.is_none(), || format!("processed twice: {other:?} and {body}"));
            }
            _ => {}
        }
    }

    pub fn conclude(&mut self) {
        let audit = std::mem::take(&mut self.audit);
        if self.weather == Weather::Forgetful {
            return;
        }
        let seen = |(queue, body): &&(String, String)| {
            [queue.clone(), format!("{queue}.dead")]
                .into_iter()
                .any(|it| audit.ids.contains_key(&(it, body.clone())))
        };
        let lost = audit.owed.iter().find(|it| !seen(it));
        self.require(lost.is_none(), || format!("{lost:?} is confirmed and lost"));
        let is_dead = |body: &String| audit.ids.contains_key(&("in.dead".to_owned(), body.clone()));
        let mut inputs = audit.owed.iter().filter(|it| it.0 == "in").map(|it| &it.1);
        let is_out = |body: &String| {
            let start = ("out.dead".to_owned(), format!("{body}>"));
            audit.moved.contains_key(body)
                || audit
                    .ids
                    .range(start.clone()..)
                    .next()
                    .is_some_and(|it| it.0.0 == start.0 && it.0.1.starts_with(&start.1))
        };
        let astray = inputs.find(|body| is_out(body) == is_dead(body));
        self.require(astray.is_none(), || format!("{astray:?} is not processed exactly once"));
        let phantom = audit.ids.keys().find(|it| audit.barred.contains(&it.1));
        self.require(phantom.is_none(), || format!("{phantom:?} is from a refused transaction"));
        let shuffled = audit.order.iter().find(|(_, numbers)| !numbers.values().is_sorted());
        self.require(shuffled.is_none(), || format!("the order is not kept: {shuffled:?}"));
        self.require(audit.done.len() >= 20, || "too little was done".to_owned());
    }
}
