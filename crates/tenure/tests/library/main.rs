//! The library as an application uses it, mostly on the memory store with a paused clock.

mod acquiring;
mod cron;
mod elections;
mod leading;
mod losing;
mod nodes;
mod operating;
mod queues;
mod threads;

use std::time::Duration;

use futures_util::FutureExt;
use tenure::memory::{Host, Memory};
use tenure::{Cluster, LeaseConfig, Member, MemberEvent, MemberEvents};

const DURATION: Duration = LeaseConfig::DEFAULT_DURATION;

fn cluster(host: &Host) -> Cluster {
    host.store().cluster("default").unwrap()
}

async fn join(memory: &Memory, label: &str) -> (Host, Member) {
    let host = memory.host();
    let member = cluster(&host).join(label, LeaseConfig::default()).await.unwrap();
    (host, member)
}

/// Lets everything happen that needs no timer.
async fn settle() {
    tokio::time::sleep(Duration::from_millis(1)).await;
}

fn drain(events: &mut MemberEvents) -> Vec<MemberEvent> {
    std::iter::from_fn(|| events.next().now_or_never().flatten()).collect()
}

async fn owner(memory: &Memory, name: &str) -> Option<String> {
    let grant = cluster(&memory.host()).owner(name).await.unwrap();
    grant.map(|grant| grant.holder.label().as_str().to_owned())
}

async fn is_idle(memory: &Memory, name: &str) -> bool {
    cluster(&memory.host()).lease(name).await.unwrap().is_none()
}
