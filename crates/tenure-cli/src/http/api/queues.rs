//! Looking at the queues.

use axum::extract::State;
use axum::{Extension, Json};
use futures_util::future::join_all;
use serde::Serialize;
use tenure::queue::server::QueuesHandle;
use tenure::queue::{DestinationKind, QueueStatus, Server};
use utoipa::ToSchema;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::App;
use crate::http::error::Answer;

/// Queues that have one owner.
#[derive(Serialize, ToSchema)]
struct QueueGroup {
    group: String,
    /// The label of the node that owns it.
    owner: Option<String>,
    /// The label of the node that would take over.
    failover: Option<String>,
    /// Null if the owner did not answer in time, or this node serves no queues.
    queues: Option<Vec<Queue>>,
}

/// A queue, or a subscription of a topic.
#[derive(Serialize, ToSchema)]
struct Queue {
    destination: String,
    subscription: Option<String>,
    /// Whether it stays when it has no consumer.
    durable: bool,
    /// Messages that are due, and that no consumer holds.
    waiting: u64,
    held: u64,
    delayed: u64,
    bytes: u64,
    consumers: u64,
    /// The keys of stored records that are damaged.
    damaged: Vec<String>,
}

pub fn routes() -> OpenApiRouter<App> {
    OpenApiRouter::new().routes(routes!(queues))
}

/// Every group of queues, with what its owner says of them. Temporary queues are left out.
#[utoipa::path(get, path = "/queues", tag = "queues",
    responses((status = 200, description = "The groups", body = [QueueGroup])))]
async fn queues(
    State(app): State<App>,
    Extension(handle): Extension<Option<QueuesHandle>>,
) -> Answer<Vec<QueueGroup>> {
    let topology = app.cluster().queue_topology().await?;
    let label = |server: Option<Server>| server.map(|it| it.label.as_str().to_owned());
    let handle = handle.as_ref();
    let groups = topology.groups.into_iter().map(|(group, seat)| async move {
        let queues = async { handle?.queues(&group).await }.await;
        QueueGroup {
            group: group.to_string(),
            owner: label(seat.owner),
            failover: label(seat.failover),
            queues: queues.map(|queues| queues.into_iter().filter_map(Queue::of).collect()),
        }
    });
    Ok(Json(join_all(groups).await))
}

impl Queue {
    fn of(status: QueueStatus) -> Option<Self> {
        (status.destination.kind() != DestinationKind::Temporary).then(|| Self {
            destination: status.destination.as_str().to_owned(),
            subscription: status.subscription,
            durable: status.durable,
            waiting: status.waiting,
            held: status.held,
            delayed: status.delayed,
            bytes: status.bytes,
            consumers: status.consumers,
            damaged: status.damaged,
        })
    }
}
