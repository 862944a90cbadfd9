//! The first page: whether the cluster is well, who coordinates, and what runs where.

use std::time::Duration;

use axum::Json;
use axum::extract::State;
use serde::Serialize;
use tenure::cron::{Listing, Outcome};
use tenure::node::{Entry, NodeState, Overview, ServiceState};
use tenure::{Lease, Name};
use tokio::time::timeout;

use super::leases::is_plumbing;
use super::nodes::NodeRow;
use super::traffic::Reading;
use super::{Shared, queues};
use crate::http::refusal::Answer;
use crate::output::word;

/// A frozen owner of queues does not hold up the news of its own failover.
const QUEUES_TIME: Duration = Duration::from_millis(1500);
const MOST_NODES: usize = 12;
const MOST_CONCERNS: usize = 8;
const MOST_EVENTS: u32 = 8;

#[derive(Serialize)]
pub struct OverviewView {
    coordinator: Option<Name>,
    nodes: Vec<NodeRow>,
    counts: Counts,
    /// The gravest of the `concern_count`.
    concerns: Vec<Concern>,
    concern_count: usize,
    /// The newest first.
    events: Vec<Entry>,
}

#[derive(Serialize)]
struct Counts {
    nodes: usize,
    nodes_up: usize,
    services: usize,
    services_running: usize,
    leases: usize,
    standbys: usize,
    jobs: usize,
    jobs_running: usize,
    /// `None` unless every group has answered.
    queues: Option<usize>,
    messages: u64,
}

/// Something that needs a look, and the page to look at.
#[derive(Serialize)]
struct Concern {
    /// Whether work is not being done.
    grave: bool,
    page: &'static str,
    name: Option<String>,
    subscription: Option<String>,
    text: String,
}

#[derive(Default)]
struct Concerns(Vec<Concern>);

pub async fn overview(State(console): Shared) -> Answer<OverviewView> {
    let (cluster, controller) = (console.app.cluster(), console.app.node.controller());
    let (cron, reading) = (cluster.cron()?, tokio::spawn(console.traffic.clone().look()));
    let (mut leases, listing) = tokio::try_join!(cluster.leases(), cron.list())?;
    let reading = async { timeout(QUEUES_TIME, reading).await.ok()?.ok()?.ok() }.await;
    let (overview, mut events) =
        tokio::try_join!(controller.overview(), controller.events(MOST_EVENTS))?;
    leases.retain(|lease| !is_plumbing(lease));
    events.reverse();

    let mut concerns = Concerns::default();
    concerns.of_nodes(&overview);
    concerns.of_leases(&leases, &overview);
    concerns.of_jobs(&listing);
    match &reading {
        _ if console.app.queues.is_none() => {}
        Some(reading) => concerns.of_queues(reading),
        None => concerns.add(false, "queues", None, "The queues are slow to answer".to_owned()),
    }
    let Concerns(mut concerns) = concerns;
    let concern_count = concerns.len();
    concerns.sort_by_key(|it| !it.grave);
    concerns.truncate(MOST_CONCERNS);

    let counts = Counts::of(&overview, &leases, &listing, reading.as_deref());
    let nodes = overview.nodes.into_iter().take(MOST_NODES).map(NodeRow::of).collect();
    let coordinator = overview.coordinator;
    Ok(Json(OverviewView { coordinator, nodes, counts, concerns, concern_count, events }))
}

impl Counts {
    fn of(
        overview: &Overview,
        leases: &[Lease],
        listing: &Listing,
        reading: Option<&Reading>,
    ) -> Self {
        let Overview { nodes, services, .. } = overview;
        let reading = reading.filter(|it| it.groups.values().all(|seat| seat.answered));
        let queues = reading.map(|it| Vec::from_iter(queues::listed(it)));
        Self {
            nodes: nodes.len(),
            nodes_up: nodes
                .iter()
                .filter(|it| !matches!(it.state, NodeState::Down | NodeState::Overdue))
                .count(),
            services: services.len(),
            services_running: services
                .iter()
                .filter(|it| it.state == ServiceState::Running)
                .count(),
            leases: leases.len(),
            standbys: leases.iter().map(|it| it.roster().count()).sum(),
            jobs: listing.jobs.len(),
            jobs_running: listing.jobs.iter().map(|it| it.running).sum(),
            queues: queues.as_ref().map(Vec::len),
            messages: queues.iter().flatten().map(|(_, it)| it.waiting).sum(),
        }
    }
}

impl Concerns {
    fn add(&mut self, grave: bool, page: &'static str, name: Option<&str>, text: String) {
        self.0.push(Concern {
            grave,
            page,
            name: name.map(str::to_owned),
            subscription: None,
            text,
        });
    }

    fn of_nodes(&mut self, overview: &Overview) {
        if overview.coordinator.is_none() {
            self.add(true, "nodes", None, "No node coordinates, so no work can move".to_owned());
        }
        for (key, cause) in &overview.damaged {
            self.add(true, "events", None, format!("The record '{key}' is damaged: {cause}"));
        }
        for node in overview
            .nodes
            .iter()
            .filter(|it| matches!(it.state, NodeState::Down | NodeState::Overdue))
        {
            let text = format!("Node {} is {}", node.id, word(&node.state));
            self.add(false, "node", Some(node.id.as_str()), text);
        }
        for service in &overview.services {
            let how = match service.state {
                ServiceState::Unplaced => format!("runs nowhere: {}", service.reason),
                ServiceState::Unknown => "is on a node that does not answer".to_owned(),
                ServiceState::Restarting => {
                    format!("has failed: {}", service.last_failure.as_deref().unwrap_or("it ended"))
                }
                _ => continue,
            };
            self.add(
                true,
                "service",
                Some(service.name.as_str()),
                format!("Service {} {how}", service.name),
            );
        }
    }

    /// Those of nodes and services are told of as such.
    fn of_leases(&mut self, leases: &[Lease], overview: &Overview) {
        for Lease { name, grant, .. } in leases {
            if grant.as_ref().is_some_and(|grant| grant.holder.is_overdue())
                && !name.as_str().starts_with(tenure::node::RESERVED)
                && overview.service(name.as_str()).is_none()
            {
                self.add(
                    false,
                    "lease",
                    Some(name.as_str()),
                    format!("The holder of {name} is overdue"),
                );
            }
        }
    }

    fn of_jobs(&mut self, listing: &Listing) {
        if !listing.is_served() && listing.jobs.iter().any(|job| !job.local && !job.paused) {
            let text = "No node that takes work has the crontab in force, so its ticks are missed";
            self.add(true, "jobs", None, text.to_owned());
        }
        for node in listing.nodes.iter().filter(|node| !node.in_force) {
            self.add(
                false,
                "jobs",
                None,
                format!("Node {} has another crontab than the one in force", node.id),
            );
        }
        for job in listing.jobs.iter().filter(|job| !job.paused) {
            let how = match job.last_outcome {
                _ if job.overdue_since.is_some() => "is overdue",
                Some(Outcome::Failed) => "failed in its last run",
                Some(Outcome::TimedOut) => "timed out in its last run",
                Some(Outcome::Unknown) => "lost its node in its last run",
                _ => continue,
            };
            let text = format!("Job {} {how}", job.name);
            self.add(job.overdue_since.is_some(), "job", Some(job.name.as_str()), text);
        }
    }

    fn of_queues(&mut self, reading: &Reading) {
        for (group, _) in reading.groups.iter().filter(|(_, seat)| !seat.answered) {
            self.add(
                true,
                "queues",
                None,
                format!("No node answers for the queues of group {group}"),
            );
        }
        for ((destination, subscription), queue) in queues::listed(reading) {
            let name = destination.name();
            let (grave, text) = match reading.letters(destination).map_or(0, |it| it.waiting) {
                _ if !queue.damaged.is_empty() => {
                    (true, format!("Queue {name} has damaged records"))
                }
                0 => continue,
                1 => (false, format!("Queue {name} has a dead letter")),
                count => (false, format!("Queue {name} has {count} dead letters")),
            };
            let (name, subscription) =
                (Some(destination.as_str().to_owned()), subscription.clone());
            self.0.push(Concern { grave, page: "queue", name, subscription, text });
        }
    }
}
