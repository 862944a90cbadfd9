//! Metrics: counted as they happen, or read afresh for each scrape.

mod jobs;
mod queues;

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::time::Duration;

use prometheus_client::encoding::prometheus_text::encode;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::{ConstGauge, Gauge};
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;
use serde::Serialize;
use tenure::cron::Listing;
use tenure::node::{NodeState, Overview, ServiceState};
use tenure::{Measurement, Member, MemberEvent, Name};

pub use self::jobs::Jobs;
pub use self::queues::render_queues;
use crate::output::word;

type Labelled<M> = Family<[(&'static str, String); 1], M>;

const NODE_STATES: [NodeState; 6] = {
    use NodeState::*;
    [Starting, Active, Draining, Drained, Overdue, Down]
};
const SERVICE_STATES: [ServiceState; 7] = {
    use ServiceState::*;
    [Starting, Running, Stopping, Restarting, Stopped, Unplaced, Unknown]
};

/// What has happened to the members that it follows. Clones count together.
#[derive(Clone)]
pub struct Metrics {
    renewals: Histogram,
    missed: Counter,
    lost: Counter,
    takeovers: Counter,
    takeover_times: Histogram,
}

/// How things stand now.
pub struct Readings {
    pub healthy: bool,
    /// The validity left of each lease that is held or stood by for. A name may repeat.
    pub leases: Vec<(Name, Duration)>,
    /// A node's view, and the number of its remote members.
    pub node: Option<(Arc<Overview>, usize)>,
    pub jobs: Option<Arc<Listing>>,
}

impl Metrics {
    pub fn new() -> Self {
        Self {
            renewals: Histogram::new(exponential_buckets(0.0005, 2.0, 15)),
            missed: Counter::default(),
            lost: Counter::default(),
            takeovers: Counter::default(),
            takeover_times: Histogram::new(exponential_buckets(0.001, 2.0, 18)),
        }
    }

    /// Counts for `member` until it leaves, without keeping it from leaving.
    pub fn follow(&self, member: &Member) {
        let (metrics, mut events, mut measurements) =
            (self.clone(), member.events(), member.measurements());
        tokio::spawn(async move {
            loop {
                tokio::select! {
                    event = events.next() => match event {
                        Some(MemberEvent::HeartbeatMissed { .. }) => _ = metrics.missed.inc(),
                        Some(MemberEvent::LeaseLost { .. }) => _ = metrics.lost.inc(),
                        Some(_) => {}
                        None => return,
                    },
                    measured = measurements.recv(), if !measurements.is_closed() => {
                        measured.iter().for_each(|it| metrics.note(it));
                    }
                }
            }
        });
    }

    fn note(&self, measurement: &Measurement) {
        match measurement {
            Measurement::Heartbeat(time) => self.renewals.observe(time.as_secs_f64()),
            Measurement::Takeover(_, time) => {
                self.takeovers.inc();
                self.takeover_times.observe(time.as_secs_f64());
            }
            _ => {}
        }
    }

    /// The registry is made anew, so that a lease that is gone leaves no series behind.
    pub fn render(&self, readings: Readings) -> String {
        let mut registry = Registry::with_prefix("tenure");
        let Self { renewals, missed, lost, takeovers, takeover_times } = self.clone();
        let healthy = ConstGauge::new(i64::from(readings.healthy));
        registry.register("healthy", "Whether the last heartbeat is still valid", healthy);
        register_leases(&mut registry, readings.leases);
        registry.register("renewal_duration_seconds", "How long heartbeats took", renewals);
        registry.register("missed_heartbeats", "Heartbeats that were overdue", missed);
        registry.register("leases_lost", "Grants that ended without a release", lost);
        registry.register("takeovers", "Leases taken over from another holder", takeovers);
        registry.register("takeover_duration_seconds", "How long takeovers took", takeover_times);
        if let Some((view, remotes)) = readings.node {
            let nodes = by_state(&NODE_STATES, view.nodes.iter().map(|it| it.state));
            registry.register("nodes", "The cluster's nodes, as this one last saw them", nodes);
            let services = by_state(&SERVICE_STATES, view.services.iter().map(|it| it.state));
            registry.register("services", "The services, as this node last saw them", services);
            let remotes = ConstGauge::new(remotes as f64);
            registry.register("remote_members", "Members that programs keep here", remotes);
        }
        if let Some(jobs) = readings.jobs {
            jobs::register(&mut registry, &jobs);
        }
        let mut text = String::new();
        encode(&mut text, &registry).expect("a string takes any text");
        text
    }
}

fn register_leases(registry: &mut Registry, mut leases: Vec<(Name, Duration)>) {
    let (leader, remaining) =
        (Labelled::<Gauge>::default(), Labelled::<Gauge<f64, AtomicU64>>::default());
    // Of those who seek one name, its holder is to come last.
    leases.sort_unstable();
    for (name, left) in leases {
        let label = [("lease", name.as_str().to_owned())];
        leader.get_or_create(&label).set((!left.is_zero()).into());
        remaining.get_or_create(&label).set(left.as_secs_f64());
    }
    registry.register("is_leader", "Whether the lease is held here", leader);
    registry.register("lease_remaining_seconds", "The validity left of the lease", remaining);
}

fn by_state<S: Serialize>(all: &[S], found: impl Iterator<Item = S>) -> Labelled<Gauge> {
    let counts = Labelled::<Gauge>::default();
    all.iter().for_each(|state| _ = counts.get_or_create(&[("state", word(state))]).get());
    found.for_each(|state| _ = counts.get_or_create(&[("state", word(&state))]).inc());
    counts
}
