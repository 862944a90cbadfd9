//! The views of nodes and of services.

use axum::Json;
use axum::extract::State;
use serde::{Deserialize, Serialize};
use tenure::Name;
use tenure::node::{Entry, EventKind, NodeId, NodeStatus, OrderError, ServiceStatus};

use super::paging::{Page, Wanted};
use super::{Shared, text};
use crate::http::extract::InQuery;
use crate::http::refusal::{Answer, Code};
use crate::output::word;

const MOST_WORK: usize = 6;
const MOST_EVENTS: usize = 10;

/// A node with the first few of its services.
#[derive(Serialize)]
pub struct NodeRow {
    #[serde(flatten)]
    node: NodeStatus,
    services: usize,
}

#[derive(Serialize)]
pub struct NodeView {
    node: NodeRow,
    services: Page<ServiceStatus>,
    events: Vec<Entry>,
}

#[derive(Deserialize)]
pub struct Which {
    /// The label, which outlasts a restart.
    name: Name,
    /// It tells apart nodes that share the label.
    id: Option<NodeId>,
}

impl NodeRow {
    pub fn of(mut node: NodeStatus) -> Self {
        let services = node.work.len();
        node.work.truncate(MOST_WORK);
        Self { node, services }
    }
}

pub async fn nodes(
    State(console): Shared,
    InQuery(wanted): InQuery<Wanted>,
) -> Answer<Page<NodeRow>> {
    let nodes = console.app.node.controller().overview().await?.nodes;
    let page = wanted.page(nodes, |it| {
        let labels = it.labels.iter().map(|(key, value)| format!("{key}={value}"));
        let role = it.coordinator.then(|| "coordinator".to_owned());
        let facts = [it.id.as_str().to_owned(), word(&it.state), it.version.clone()];
        let words: Vec<_> =
            facts.into_iter().chain(it.address.clone()).chain(labels).chain(role).collect();
        words.join(" ")
    });
    Ok(Json(page.map(NodeRow::of)))
}

pub async fn node(
    State(console): Shared,
    InQuery(Which { name, id }): InQuery<Which>,
    InQuery(wanted): InQuery<Wanted>,
) -> Answer<NodeView> {
    let controller = console.app.node.controller();
    let overview = controller.overview().await?;
    let labelled = overview.nodes.into_iter().filter(|it| it.id == name);
    let node = labelled.max_by_key(|it| Some(it.node_id) == id);
    let node = node.ok_or_else(|| Code::NoSuchNode.because(OrderError::NoSuchNode(name)))?;
    let here = overview.services.into_iter().filter(|it| it.node_id == Some(node.node_id));
    let history = console.history.read(controller).await?;
    let is_about = |Entry { event, .. }: &&Entry| match &event.node {
        Some(label) => *label == node.id,
        None => event.subject == node.id && event.kind != EventKind::Unplaced,
    };
    let events = history.iter().rev().filter(is_about).take(MOST_EVENTS).cloned().collect();
    let services = wanted.page(here, service_text);
    Ok(Json(NodeView { node: NodeRow::of(node), services, events }))
}

pub async fn services(
    State(console): Shared,
    InQuery(wanted): InQuery<Wanted>,
) -> Answer<Page<ServiceStatus>> {
    Ok(Json(wanted.page(console.app.node.controller().overview().await?.services, service_text)))
}

fn service_text(it: &ServiceStatus) -> String {
    [it.name.as_str(), &word(&it.state), text(&it.node), &word(&it.policy), &it.reason].join(" ")
}
