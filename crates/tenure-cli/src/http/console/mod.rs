//! The console: its files, and one *view* for each of its pages.
//!
//! A view is JSON in the shape that its page draws, so it is no part of the API. `console/web/types.d.ts`
//! describes them. Orders go through the API.

mod files;
mod history;
mod jobs;
mod leases;
mod letters;
mod nodes;
mod overview;
mod paging;
mod queues;
mod timeline;
mod traffic;
mod workers;

use std::sync::Arc;

use axum::extract::State;
use axum::middleware;
use axum::routing::get;
use axum::{Json, Router};
use jiff::Timestamp;
use serde::Serialize;
use tenure::Name;
use tenure::node::NodeState;

pub use self::files::FILES;
use self::history::History;
use self::traffic::Traffic;
use super::access::Role;
use super::component::App;
use super::gate::Caller;
use super::probes::is_healthy;

const MOST_PEERS: usize = 5;

struct Console {
    app: App,
    history: History,
    traffic: Arc<Traffic>,
}

type Shared = State<Arc<Console>>;

/// Who looks, and through which node.
#[derive(Serialize)]
struct Session {
    cluster: Name,
    node: Name,
    version: &'static str,
    now: Timestamp,
    /// Whether the node's heartbeat is valid.
    healthy: bool,
    token: Option<Name>,
    admin: bool,
    /// Other nodes to turn to, as this one last saw them.
    peers: Vec<Peer>,
}

#[derive(Serialize)]
struct Peer {
    id: Name,
    address: String,
}

pub(super) fn routes(app: App) -> Router {
    let traffic = Traffic::new(app.clone());
    let views = Router::new()
        .route("/overview", get(overview::overview))
        .route("/nodes", get(nodes::nodes))
        .route("/node", get(nodes::node))
        .route("/services", get(nodes::services))
        .route("/leases", get(leases::leases))
        .route("/lease", get(leases::lease))
        .route("/jobs", get(jobs::jobs))
        .route("/job", get(jobs::job))
        .route("/queues", get(queues::queues))
        .route("/queue", get(queues::queue))
        .route("/letters", get(letters::letters))
        .route("/events", get(history::events))
        .route_layer(middleware::from_fn_with_state(workers::places(), workers::work))
        .route("/session", get(session))
        .with_state(Arc::new(Console { app, history: History::default(), traffic }));
    files::routes().nest("/console/views", views)
}

/// It needs no store, so it tells a node that is cut off from one that is gone.
async fn session(State(console): Shared, caller: Caller) -> Json<Session> {
    let node = &console.app.node;
    let view = node.view();
    let others =
        view.nodes.iter().filter(|it| it.node_id != node.id() && it.state != NodeState::Down);
    let peers =
        others.filter_map(|it| Some(Peer { id: it.id.clone(), address: it.address.clone()? }));
    Json(Session {
        cluster: console.app.cluster().name().clone(),
        node: node.member().label(),
        version: env!("CARGO_PKG_VERSION"),
        now: Timestamp::now(),
        healthy: is_healthy(node.member()),
        token: caller.token,
        admin: caller.role == Role::Admin,
        peers: peers.take(MOST_PEERS).collect(),
    })
}

/// For the text that a search looks through.
fn text(name: &Option<Name>) -> &str {
    name.as_ref().map_or("", Name::as_str)
}
