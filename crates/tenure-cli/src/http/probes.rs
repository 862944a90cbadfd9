//! `/healthz`, `/leader/NAME` and `/metrics`.

use std::sync::Arc;
use std::time::Duration;

use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use axum::routing::get;
use prometheus_client::encoding::prometheus_text::CONTENT_TYPE;
use tenure::node::NodeHandle;
use tenure::queue::server::QueuesHandle;
use tenure::{Member, Name};
use utoipa::OpenApi;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::extract::InPath;
use super::metrics::{Jobs, Metrics, Readings, render_queues};
use super::remote::Remotes;

pub struct Probes {
    member: Member,
    subject: Subject,
    metrics: Metrics,
    jobs: Jobs,
    queues: Option<QueuesHandle>,
}

enum Subject {
    Lease(Name),
    Node(NodeHandle, Arc<Remotes>),
}

/// OpenAPI has no word for the rest of a path, so this route is described apart from the router.
#[derive(OpenApi)]
#[openapi(paths(leader, leader_by_options))]
struct Leader;

impl Probes {
    pub fn of_member(member: &Member, lease: &Name) -> Self {
        Self::new(member, Subject::Lease(lease.clone()), Metrics::new())
    }

    pub fn of_node(node: &NodeHandle, remotes: Arc<Remotes>, queues: Option<QueuesHandle>) -> Self {
        let metrics = remotes.metrics.clone();
        Self { queues, ..Self::new(node.member(), Subject::Node(node.clone(), remotes), metrics) }
    }

    fn new(member: &Member, subject: Subject, metrics: Metrics) -> Self {
        metrics.follow(member);
        Self { member: member.clone(), subject, metrics, jobs: Jobs::default(), queues: None }
    }

    pub fn routes(self) -> OpenApiRouter {
        OpenApiRouter::with_openapi(Leader::openapi())
            .route("/leader/{*name}", get(leader).options(leader_by_options))
            .routes(routes!(health, health_by_options))
            .routes(routes!(metrics))
            .with_state(Arc::new(self))
    }

    fn holds(&self, name: &Name) -> bool {
        self.member.remaining(name).is_some()
            || matches!(&self.subject, Subject::Node(_, remotes) if remotes.holds(name))
    }

    async fn readings(&self) -> Readings {
        let jobs = match &self.subject {
            Subject::Lease(_) => None,
            Subject::Node(..) => self.jobs.read(self.member.cluster()).await,
        };
        let own = |name: Name| {
            let left = self.member.remaining(&name).unwrap_or(Duration::ZERO);
            (name, left)
        };
        let healthy = is_healthy(&self.member);
        match &self.subject {
            Subject::Lease(name) => {
                Readings { healthy, leases: vec![own(name.clone())], node: None, jobs }
            }
            Subject::Node(node, remotes) => {
                let coordinator = Name::new(super::COORDINATOR);
                let names = node.services().into_iter().chain(coordinator);
                let leases = names.map(own).chain(remotes.leases()).collect();
                Readings { healthy, leases, node: Some((node.view(), remotes.count())), jobs }
            }
        }
    }
}

/// Whether its last heartbeat is still valid.
pub fn is_healthy(member: &Member) -> bool {
    let clock = member.cluster().store().clock();
    member.timing().is_some_and(|timing| timing.is_live(clock.now()))
}

type Verdict = (StatusCode, &'static str);

/// Whether this process holds a lease now, by its own clock.
#[utoipa::path(get, path = "/leader/{name}", tag = "probes",
    params(("name" = String, Path, description = "The lease; it may have slashes")),
    responses((status = 200, description = "It is held here", body = String),
              (status = 503, description = "It is not", body = String)))]
async fn leader(State(probes): State<Arc<Probes>>, InPath(name): InPath<Name>) -> Verdict {
    match probes.holds(&name) {
        true => (StatusCode::OK, "leader\n"),
        false => (StatusCode::SERVICE_UNAVAILABLE, "not leader\n"),
    }
}

/// The same as GET, for HAProxy's default check.
#[utoipa::path(options, path = "/leader/{name}", tag = "probes", params(("name" = String, Path)),
    responses((status = 200, description = "It is held here", body = String),
              (status = 503, description = "It is not", body = String)))]
async fn leader_by_options(probes: State<Arc<Probes>>, name: InPath<Name>) -> Verdict {
    leader(probes, name).await
}

/// Whether this process has a valid heartbeat. A standby is healthy.
#[utoipa::path(get, path = "/healthz", tag = "probes",
    responses((status = 200, description = "It has", body = String),
              (status = 503, description = "It has not", body = String)))]
async fn health(State(probes): State<Arc<Probes>>) -> Verdict {
    match is_healthy(&probes.member) {
        true => (StatusCode::OK, "ok\n"),
        false => (StatusCode::SERVICE_UNAVAILABLE, "no valid heartbeat\n"),
    }
}

/// The same as GET, for HAProxy's default check.
#[utoipa::path(options, path = "/healthz", tag = "probes",
    responses((status = 200, description = "It has", body = String),
              (status = 503, description = "It has not", body = String)))]
async fn health_by_options(probes: State<Arc<Probes>>) -> Verdict {
    health(probes).await
}

/// This process's metrics. They are served even without the store.
#[utoipa::path(get, path = "/metrics", tag = "probes",
    responses((status = 200, description = "Prometheus's text format", body = String)))]
async fn metrics(State(probes): State<Arc<Probes>>) -> impl IntoResponse {
    let mut text = probes.metrics.render(probes.readings().await);
    if let Some(queues) = &probes.queues {
        text += &render_queues(queues).await;
    }
    ([(header::CONTENT_TYPE, CONTENT_TYPE)], text)
}
