//! The cluster's jobs for `/metrics`, which must answer without the store.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::time::Duration;

use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::{ConstGauge, Gauge};
use prometheus_client::registry::Registry;
use tenure::Cluster;
use tenure::cron::{JobStatus, Listing, Timestamp};
use tokio::sync::Mutex;
use tokio::time::{Instant, timeout};

use crate::http::lock;

/// Scrapes that come closer together share one reading.
const FRESH_FOR: Duration = Duration::from_secs(2);
const STORE_TIME: Duration = Duration::from_secs(1);

/// The jobs as they were last read. Only a scrape reads them.
#[derive(Default)]
pub struct Jobs {
    /// When the last reading ended. It is locked while one is under way.
    asked: Arc<Mutex<Option<Instant>>>,
    last: Arc<std::sync::Mutex<Option<Arc<Listing>>>>,
}

impl Jobs {
    /// A reading that takes too long goes on, and serves the next scrape.
    pub async fn read(&self, cluster: &Cluster) -> Option<Arc<Listing>> {
        let Self { asked, last } = self;
        if let Ok(mut asked) = asked.clone().try_lock_owned()
            && asked.is_none_or(|at| at.elapsed() >= FRESH_FOR)
        {
            let (cron, last) = (cluster.cron().ok()?, last.clone());
            let reading = tokio::spawn(async move {
                if let Ok(listing) = cron.list().await {
                    *lock(&last) = Some(Arc::new(listing));
                }
                *asked = Some(Instant::now());
            });
            _ = timeout(STORE_TIME, reading).await;
        }
        lock(last).clone()
    }
}

pub fn register(registry: &mut Registry, listing: &Listing) {
    if listing.version.is_none() {
        return;
    }
    let seconds = |at: Timestamp| at.as_duration().as_secs_f64();
    let mut by_job = |name: &str, help: &str, value: &dyn Fn(&JobStatus) -> Option<f64>| {
        let family = Family::<Vec<(&'static str, String)>, Gauge<f64, AtomicU64>>::default();
        for (job, value) in listing.jobs.iter().filter_map(|job| Some((job, value(job)?))) {
            // `job` is a label that Prometheus sets itself.
            let node = job.node.iter().filter(|_| job.local).map(|node| ("node", node));
            let labels = [("name", &job.name)].into_iter().chain(node);
            let labels = labels.map(|(key, name)| (key, name.as_str().to_owned())).collect();
            family.get_or_create(&labels).set(value);
        }
        registry.register(name, help, family);
    };
    by_job("job_last_success_timestamp_seconds", "When a run last succeeded", &|job| {
        job.last_success.map(seconds)
    });
    by_job("job_overdue_seconds", "How long ago a tick should have started, or zero", &|job| {
        Some(job.overdue_since.map_or(0.0, |since| seconds(listing.now) - seconds(since)))
    });
    let read = ConstGauge::new(seconds(listing.now));
    registry.register("jobs_read_timestamp_seconds", "When the store last told of the jobs", read);
    let nodes = listing.nodes.iter().filter(|node| node.in_force && node.takes_work).count();
    let help = "Nodes that take work and have the crontab in force";
    registry.register("crontab_nodes", help, ConstGauge::new(nodes as f64));
}
