//! `status`, `node` and `service`.

use std::time::Duration;

use serde::Serialize;
use tenure::cron::Listing;
use tenure::node::{NodeStatus, Order, Overview, Progress, ServiceStatus};
use tenure::{Cluster, Name};

use crate::answers::Ordered;
use crate::args::{NodeCommand, Patience, ServiceCommand};
use crate::failure::{self, Result};
use crate::log;
use crate::output::{self, word};
use crate::settings::Settings;

#[derive(Serialize)]
struct Status<'a> {
    #[serde(flatten)]
    overview: &'a Overview,
    #[serde(skip_serializing_if = "Option::is_none")]
    cron: Option<&'a Listing>,
}

pub async fn status(settings: &Settings) -> Result<u8> {
    let cluster = settings.open().await?;
    let (overview, cron) = (overview(&cluster).await?, cluster.cron()?.list().await?);
    let cron = cron.version.is_some().then_some(&cron);
    if settings.json {
        output::json(&Status { overview: &overview, cron })?;
    } else if overview.nodes.is_empty() {
        output::prose(format!(
            "No node has joined the cluster '{}'. Start one with `tenure serve`.",
            settings.cluster
        ))?;
    } else {
        let coordinator = overview.coordinator.as_ref().map_or("none".to_owned(), Name::to_string);
        output::line(format!("coordinator: {coordinator}\n"))?;
        let header = ["NODE", "STATE", "ADDRESS", "VERSION", "LABELS", "WORK"];
        output::table(header, overview.nodes.iter().map(|node| node_row(&overview, node)))?;
        if !overview.services.is_empty() {
            output::line("")?;
            services_table(&overview)?;
        }
        cron.map(super::cron::summary).transpose()?;
    }
    Ok(failure::DONE)
}

pub async fn node(settings: &Settings, command: NodeCommand) -> Result<u8> {
    let (order, patience) = match command {
        NodeCommand::Drain { node, patience } => (Order::Drain(node), patience),
        NodeCommand::Resume { node } => (Order::Resume(node), Patience::default()),
        NodeCommand::Stop { node, patience } => (Order::StopNode(node), patience),
    };
    give(settings, &order, &patience).await
}

pub async fn service(settings: &Settings, command: ServiceCommand) -> Result<u8> {
    let (order, patience) = match command {
        ServiceCommand::List => return list(settings).await,
        ServiceCommand::Start(it) => (Order::Start(it.name), it.patience),
        ServiceCommand::Stop(it) => (Order::Stop(it.name), it.patience),
        ServiceCommand::Restart(it) => (Order::Restart(it.name), it.patience),
        ServiceCommand::Move { order, node, to } => {
            (Order::Move(order.name, to.or(node)), order.patience)
        }
    };
    give(settings, &order, &patience).await
}

async fn list(settings: &Settings) -> Result<u8> {
    let overview = overview(&settings.open().await?).await?;
    if settings.json { output::json(&overview.services) } else { services_table(&overview) }?;
    Ok(failure::DONE)
}

async fn overview(cluster: &Cluster) -> Result<Overview> {
    let overview = cluster.controller()?.overview().await?;
    for (key, cause) in &overview.damaged {
        log::warn(format!("the record '{key}' is damaged: {cause}"));
    }
    Ok(overview)
}

async fn give(settings: &Settings, order: &Order, patience: &Patience) -> Result<u8> {
    let ticket = settings.open().await?.controller()?.order(order, &settings.operator()).await?;
    let limit = if patience.no_wait { Duration::ZERO } else { patience.wait };
    let explain = async {
        if let Ok(Progress::Pending(cause)) = ticket.wait(Duration::ZERO).await {
            log::hint(format!("waiting, since {cause}"));
        }
    };
    let progress = log::if_slow(ticket.wait(limit), explain).await?;
    let ordered = Ordered::of(order, &progress);
    output::verdict(settings.json, &ordered, ordered.done || patience.no_wait, &ordered.detail)
}

fn node_row(overview: &Overview, node: &NodeStatus) -> [String; 6] {
    let has_twin = overview.nodes.iter().any(|it| it.id == node.id && it.node_id != node.node_id);
    let labels: Vec<_> = node.labels.iter().map(|(key, value)| format!("{key}={value}")).collect();
    let work = match &node.work[..] {
        [first, second, _, _, ..] => format!("{first}, {second} and {} more", node.work.len() - 2),
        few => few.iter().map(Name::to_string).collect::<Vec<_>>().join(", "),
    };
    [
        if has_twin { format!("{} ({})", node.id, node.node_id) } else { node.id.to_string() },
        word(&node.state),
        node.address.clone().unwrap_or_default(),
        node.version.clone(),
        labels.join(", "),
        work,
    ]
}

fn services_table(overview: &Overview) -> Result<()> {
    let row = |service: &ServiceStatus| {
        let failure = service.last_failure.as_ref().filter(|_| service.failures > 0);
        let failure = failure.map(|cause| match service.failures {
            1 => format!("; failed once: {cause}"),
            times => format!("; failed {times} times, last: {cause}"),
        });
        [
            service.name.to_string(),
            word(&service.state),
            service.node.as_ref().map(Name::to_string).unwrap_or_default(),
            word(&service.policy),
            format!("{}{}", service.reason, failure.unwrap_or_default()),
        ]
    };
    output::listing(
        ["SERVICE", "STATE", "NODE", "POLICY", "WHY"],
        overview.services.iter().map(row),
        "There are no services. Add a [service.NAME] table to the config file of `tenure serve`.",
    )
}
