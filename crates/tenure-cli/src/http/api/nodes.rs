//! The cluster's status, and orders for nodes and services.

use std::time::Duration;

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use serde::{Deserialize, Serialize};
use tenure::node::{NodeStatus, Order, Overview, Progress, ServiceStatus};
use tenure::{Error, Name};
use utoipa::{IntoResponses, ToSchema};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::{App, millis_or, schemas};
use crate::answers::Ordered;
use crate::http::extract::InBody;
use crate::http::gate::Caller;
use crate::http::refusal::{Answer, Refusal};

/// How long `status` waits for the store before it answers from the node's view.
const STATUS_TIME: Duration = Duration::from_secs(3);
const USUAL_WAIT: Duration = Duration::from_secs(120);
const LONGEST_WAIT: Duration = Duration::from_secs(600);

type Given = Result<(StatusCode, Json<Ordered>), Refusal>;

#[derive(Serialize)]
struct Status {
    #[serde(flatten)]
    overview: Overview,
    stale: bool,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct NodeOrder {
    /// The node's label or id.
    #[schema(value_type = String)]
    node: Name,
    /// How long to wait for the order to be carried out: two minutes if left out, ten at most.
    wait_ms: Option<u64>,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct ServiceOrder {
    #[schema(value_type = String)]
    name: Name,
    /// How long to wait for the order to be carried out: two minutes if left out, ten at most.
    wait_ms: Option<u64>,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct MoveOrder {
    #[schema(value_type = String)]
    name: Name,
    /// The node's label or id; the least loaded other candidate if left out.
    #[schema(value_type = Option<String>)]
    to: Option<Name>,
    /// How long to wait for the order to be carried out: two minutes if left out, ten at most.
    wait_ms: Option<u64>,
}

#[derive(IntoResponses)]
#[expect(dead_code, reason = "only its description is used")]
enum Outcomes {
    /// The order is carried out.
    #[response(status = 200)]
    Done(Ordered),
    /// The order is stored, and not yet carried out.
    #[response(status = 202)]
    Stored(Ordered),
}

pub fn routes() -> OpenApiRouter<App> {
    OpenApiRouter::with_openapi(<Described as utoipa::OpenApi>::openapi())
        .routes(routes!(status))
        .routes(routes!(nodes))
        .routes(routes!(drain_node))
        .routes(routes!(resume_node))
        .routes(routes!(stop_node))
        .routes(routes!(services))
        .routes(routes!(start_service))
        .routes(routes!(stop_service))
        .routes(routes!(restart_service))
        .routes(routes!(move_service))
}

/// utoipa does not collect the schemas of shared responses by itself.
#[derive(utoipa::OpenApi)]
#[openapi(components(schemas(Ordered)))]
struct Described;

/// The cluster at a glance. Without the store, what this node last saw, marked stale.
#[utoipa::path(get, path = "/status", tag = "nodes",
    responses((status = 200, description = "The cluster", body = schemas::Status)))]
async fn status(State(app): State<App>) -> Answer<Status> {
    let stale = || Status { overview: Overview::clone(&app.node.view()), stale: true };
    Ok(Json(match tokio::time::timeout(STATUS_TIME, app.node.controller().overview()).await {
        Ok(Err(Error::Store(error))) if error.is_transient() => stale(),
        Ok(overview) => Status { overview: overview?, stale: false },
        Err(_) => stale(),
    }))
}

/// The nodes, by label.
#[utoipa::path(get, path = "/nodes", tag = "nodes",
    responses((status = 200, description = "The nodes", body = [schemas::Node])))]
async fn nodes(State(app): State<App>) -> Answer<Vec<NodeStatus>> {
    Ok(Json(app.node.controller().overview().await?.nodes))
}

/// Moves all work off a node, and gives it none until it is resumed.
#[utoipa::path(post, path = "/nodes/drain", tag = "nodes", request_body = NodeOrder, responses(Outcomes))]
async fn drain_node(State(app): State<App>, by: Caller, InBody(it): InBody<NodeOrder>) -> Given {
    give(&app, &by, Order::Drain(it.node), it.wait_ms).await
}

/// Lets a drained node take work again.
#[utoipa::path(post, path = "/nodes/resume", tag = "nodes", request_body = NodeOrder, responses(Outcomes))]
async fn resume_node(State(app): State<App>, by: Caller, InBody(it): InBody<NodeOrder>) -> Given {
    give(&app, &by, Order::Resume(it.node), it.wait_ms).await
}

/// Has a node hand over its work and exit.
#[utoipa::path(post, path = "/nodes/stop", tag = "nodes", request_body = NodeOrder, responses(Outcomes))]
async fn stop_node(State(app): State<App>, by: Caller, InBody(it): InBody<NodeOrder>) -> Given {
    give(&app, &by, Order::StopNode(it.node), it.wait_ms).await
}

/// The services, with where they run and why.
#[utoipa::path(get, path = "/services", tag = "services",
    responses((status = 200, description = "The services", body = [schemas::Service])))]
async fn services(State(app): State<App>) -> Answer<Vec<ServiceStatus>> {
    Ok(Json(app.node.controller().overview().await?.services))
}

/// Lets a stopped service run.
#[utoipa::path(post, path = "/services/start", tag = "services", request_body = ServiceOrder, responses(Outcomes))]
async fn start_service(
    State(app): State<App>,
    by: Caller,
    InBody(it): InBody<ServiceOrder>,
) -> Given {
    give(&app, &by, Order::Start(it.name), it.wait_ms).await
}

/// Stops a service until it is started again.
#[utoipa::path(post, path = "/services/stop", tag = "services", request_body = ServiceOrder, responses(Outcomes))]
async fn stop_service(
    State(app): State<App>,
    by: Caller,
    InBody(it): InBody<ServiceOrder>,
) -> Given {
    give(&app, &by, Order::Stop(it.name), it.wait_ms).await
}

/// Stops a service and starts it again.
#[utoipa::path(post, path = "/services/restart", tag = "services", request_body = ServiceOrder, responses(Outcomes))]
async fn restart_service(
    State(app): State<App>,
    by: Caller,
    InBody(it): InBody<ServiceOrder>,
) -> Given {
    give(&app, &by, Order::Restart(it.name), it.wait_ms).await
}

/// Moves a service to another node.
#[utoipa::path(post, path = "/services/move", tag = "services", request_body = MoveOrder, responses(Outcomes))]
async fn move_service(State(app): State<App>, by: Caller, InBody(it): InBody<MoveOrder>) -> Given {
    give(&app, &by, Order::Move(it.name, it.to), it.wait_ms).await
}

async fn give(
    app: &App,
    Caller { name: by, .. }: &Caller,
    order: Order,
    wait_ms: Option<u64>,
) -> Given {
    let ticket = app.node.controller().order(&order, by).await?;
    let progress = tokio::select! {
        progress = ticket.wait(millis_or(wait_ms, USUAL_WAIT).min(LONGEST_WAIT)) => progress?,
        () = app.closing.begun() => Progress::Pending("the node that took it is stopping".into()),
    };
    let answer = Ordered::of(&order, &progress);
    Ok((if answer.done { StatusCode::OK } else { StatusCode::ACCEPTED }, Json(answer)))
}
