//! The views of leases. A service's page is that of its lease.

use axum::Json;
use axum::extract::State;
use serde::Serialize;
use tenure::node::{Entry, NodeState, RESERVED, ServiceStatus};
use tenure::{Lease, MemberInfo, Name, Token};

use super::paging::{Named, Page, Wanted};
use super::timeline::{Tenancy, Timeline};
use super::{Shared, history};
use crate::answers;
use crate::http::COORDINATOR;
use crate::http::extract::InQuery;
use crate::http::refusal::Answer;

const MOST_STANDBYS: usize = 100;
const MOST_TERMS: usize = 20;

#[derive(Serialize)]
pub struct LeaseRow {
    name: Name,
    state: &'static str,
    /// It may be overdue.
    holder: Option<Party>,
    token: Option<Token>,
    value: Option<String>,
    previous: Option<Name>,
    /// The first of the `waiting` ones, in order of succession.
    standbys: Vec<Party>,
    waiting: usize,
    /// Whether a node runs it, so that it is moved by an order for the service.
    is_service: bool,
}

#[derive(Serialize)]
struct Party {
    id: String,
    label: Name,
    heartbeat_age_ms: u128,
    ttl_ms: u128,
}

#[derive(Serialize)]
pub struct LeaseView {
    lease: LeaseRow,
    service: Option<ServiceStatus>,
    /// The active nodes that a service is not on.
    targets: Vec<Target>,
    /// The last ones, oldest first.
    terms: Vec<Tenancy>,
    events: Page<Entry>,
}

#[derive(Serialize)]
struct Target {
    id: String,
    label: Name,
}

impl LeaseRow {
    fn of(lease: &Lease, is_service: bool) -> Self {
        let grant = lease.grant.as_ref();
        Self {
            name: lease.name.clone(),
            state: answers::state(lease),
            holder: grant.map(|grant| Party::of(&grant.holder)),
            token: grant.map(|grant| grant.token),
            value: grant.and_then(|grant| grant.value.clone()),
            previous: lease.predecessor.clone(),
            standbys: lease.roster().take(MOST_STANDBYS).map(Party::of).collect(),
            waiting: lease.roster().count(),
            is_service,
        }
    }
}

impl Party {
    fn of(member: &MemberInfo) -> Self {
        Self {
            id: member.id().to_string(),
            label: member.label().clone(),
            heartbeat_age_ms: member.age.as_millis(),
            ttl_ms: member.profile.config.duration().as_millis(),
        }
    }
}

/// Leases that only show a node or a run to be alive.
pub fn is_plumbing(lease: &Lease) -> bool {
    let name = lease.name.as_str();
    name.starts_with(RESERVED) && name != COORDINATOR && !name.starts_with("tenure/queues/group/")
}

pub async fn leases(
    State(console): Shared,
    InQuery(wanted): InQuery<Wanted>,
) -> Answer<Page<LeaseRow>> {
    let (leases, view) = (console.app.cluster().leases().await?, console.app.node.view());
    let shown = leases.iter().filter(|it| wanted.search.contains(RESERVED) || !is_plumbing(it));
    let page = wanted.page(shown, |it| {
        let members = it.grant.iter().map(|grant| &grant.holder).chain(it.roster());
        let labels = members.map(|member| member.label().as_str());
        Vec::from_iter([it.name.as_str(), answers::state(it)].into_iter().chain(labels)).join(" ")
    });
    Ok(Json(page.map(|it| LeaseRow::of(it, view.service(it.name.as_str()).is_some()))))
}

pub async fn lease(
    State(console): Shared,
    InQuery(Named { name }): InQuery<Named<Name>>,
    InQuery(wanted): InQuery<Wanted>,
) -> Answer<LeaseView> {
    let controller = console.app.node.controller();
    let (lease, overview, events) = tokio::try_join!(
        answers::lease(console.app.cluster(), &name),
        controller.overview(),
        console.history.read(controller),
    )?;
    let service = overview.service(name.as_str()).cloned();
    let targets = overview.nodes.iter().filter(|node| {
        node.state == NodeState::Active
            && service.as_ref().is_some_and(|it| it.node_id != Some(node.node_id))
    });
    let targets = targets.map(|it| Target { id: it.node_id.to_string(), label: it.id.clone() });
    let Timeline { mut terms, events } = Timeline::of(&name, &events);
    terms.drain(..terms.len().saturating_sub(MOST_TERMS));
    Ok(Json(LeaseView {
        lease: LeaseRow::of(&lease, service.is_some()),
        targets: targets.collect(),
        service,
        terms,
        events: history::newest_first(events.into_iter(), &wanted),
    }))
}
