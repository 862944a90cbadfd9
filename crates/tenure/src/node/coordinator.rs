//! Standing for the cluster token, and running the coordinator while holding it.

use std::collections::HashMap;
use std::sync::Arc;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use tenure_core::node::{Coordinator, Duty, keys};
use tokio::sync::mpsc;
use tokio::task::AbortHandle;

use super::agent::Core;
use super::{NodeId, send};
use crate::clock::wall;
use crate::{Member, Moment, Standby, Term};

/// What a watch has found.
enum Sign {
    Alive,
    Seized,
    Unseized,
}

/// A place in the line for one node's lease. Dropping it leaves the line, or releases the lease.
struct Watch<'a> {
    member: &'a Member,
    node: NodeId,
    /// Tells its signs from those of an earlier watch of the same node.
    serial: u64,
    task: AbortHandle,
}

impl Drop for Watch<'_> {
    fn drop(&mut self) {
        self.task.abort();
        self.member.let_go(&keys::node_lease(self.node));
    }
}

pub async fn campaign(core: Arc<Core>) {
    while let Ok(guard) = core.member.acquire(keys::coordinator_lease()).await {
        let mut presence = core.present_since.subscribe();
        let term = async {
            let since = presence.wait_for(Option::is_some).await.ok().and_then(|since| *since);
            coordinate(&core, &guard, since.unwrap_or_else(|| core.now())).await;
        };
        tokio::select! {
            () = term => {}
            () = guard.asked() => {}
            _ = guard.lost() => {}
        }
    }
}

/// Returns when this node should step down.
async fn coordinate(core: &Core, term: &Term, present_since: Moment) {
    let (member, cluster) = (&core.member, core.member.cluster());
    let mut coordinator =
        Coordinator::new(core.id, member.label(), term.token(), member.config(), present_since);
    let (mut nudges, mut requests) = (member.nudges(), FuturesUnordered::new());
    let (mut watches, mut serial) = (HashMap::new(), 0);
    let (signal, mut signs) = mpsc::unbounded_channel();
    loop {
        requests.extend(coordinator.poll_request(core.now(), wall()).map(|it| send(cluster, it)));
        while let Some(duty) = coordinator.poll_duty() {
            match duty {
                Duty::StepDown => return,
                Duty::Log(event) => (core.listeners.event)(&event),
                Duty::Unwatch(node) => drop(watches.remove(&node)),
                Duty::Watch(node) => {
                    let Ok(standby) = member.stand_by(keys::node_lease(node)) else { return };
                    serial += 1;
                    let signal = signal.clone();
                    let report = move |sign| _ = signal.send((node, serial, sign));
                    let task = tokio::spawn(watch(standby, report)).abort_handle();
                    watches.insert(node, Watch { member, node, serial, task });
                }
            }
        }
        tokio::select! {
            Some(result) = requests.next() => {
                core.note(&result);
                coordinator.handle_answer(core.now(), result);
            }
            Some((node, serial, sign)) = signs.recv() => match sign {
                _ if watches.get(&node).is_none_or(|watch| watch.serial != serial) => {}
                Sign::Alive => coordinator.handle_alive(node),
                Sign::Seized => coordinator.handle_seized(core.now(), node),
                Sign::Unseized => coordinator.handle_unseized(core.now(), node),
            },
            Ok(()) = nudges.changed() => coordinator.handle_nudge(core.now()),
            () = cluster.store.clock.sleep_until(coordinator.next_deadline()) => {}
        }
    }
}

async fn watch(standby: Standby, report: impl Fn(Sign)) {
    if standby.obstacle().await.is_some() {
        report(Sign::Alive);
    }
    if let Ok(guard) = standby.granted().await {
        report(Sign::Seized);
        guard.lost().await;
    }
    report(Sign::Unseized);
}
