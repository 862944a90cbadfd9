//! The metrics of the queues that a node owns. Each queue is in one node's, so they add up.

use prometheus_client::encoding::prometheus_text::encode;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::{ConstGauge, Gauge};
use prometheus_client::registry::Registry;
use tenure::queue::server::QueuesHandle;
use tenure::queue::{DestinationKind, QueueStatus};

type Labels = [(&'static str, String); 3];
type Reading = (&'static str, &'static str, fn(&QueueStatus) -> u64);

const GAUGES: [Reading; 6] = [
    ("queue_waiting", "Messages that are due, and that no consumer holds", |it| it.waiting),
    ("queue_held", "Messages that consumers hold", |it| it.held),
    ("queue_delayed", "Messages that are not yet due", |it| it.delayed),
    ("queue_bytes", "The size of the messages", |it| it.bytes),
    ("queue_consumers", "Consumers", |it| it.consumers),
    ("queue_damaged_records", "Stored records that are damaged", |it| it.damaged.len() as u64),
];
const COUNTERS: [Reading; 4] = [
    ("queue_sent", "Messages taken in", |it| it.totals.sent),
    ("queue_acknowledged", "Messages acknowledged", |it| it.totals.acknowledged),
    ("queue_expired", "Messages dropped when they expired", |it| it.totals.expired),
    ("queue_dead_lettered", "Messages moved to the dead letters", |it| it.totals.dead_lettered),
];

pub async fn render_queues(handle: &QueuesHandle) -> String {
    let mut queues = handle.own_queues().await;
    // Their names are secrets, and would make series without end.
    queues.retain(|queue| queue.destination.kind() != DestinationKind::Temporary);
    let mut registry = Registry::with_prefix("tenure");
    let connections = ConstGauge::new(handle.connections() as f64);
    registry.register("stomp_connections", "STOMP clients that are connected here", connections);
    let owned = Family::<[(&'static str, String); 1], Gauge>::default();
    for (group, seat) in handle.seats() {
        owned.get_or_create(&[("group", group.to_string())]).set(seat.owner.is_some().into());
    }
    registry.register("queue_group_owned", "Whether any node owns the group", owned);
    for (name, help, read) in GAUGES {
        let family = Family::<Labels, Gauge>::default();
        for queue in &queues {
            family.get_or_create(&labels(queue)).inc_by(read(queue).cast_signed());
        }
        registry.register(name, help, family);
    }
    for (name, help, read) in COUNTERS {
        let family = Family::<Labels, Counter>::default();
        queues
            .iter()
            .for_each(|queue| _ = family.get_or_create(&labels(queue)).inc_by(read(queue)));
        registry.register(name, help, family);
    }
    let mut text = String::new();
    encode(&mut text, &registry).expect("a string takes any text");
    text
}

/// A topic's subscriptions that have no name count as one.
fn labels(queue: &QueueStatus) -> Labels {
    [
        ("group", queue.destination.group_name().to_owned()),
        ("destination", queue.destination.as_str().to_owned()),
        ("subscription", queue.subscription.clone().unwrap_or_default()),
    ]
}
