//! Looking at the queues, and redriving their dead letters.

use axum::Json;
use axum::extract::State;
use serde::{Deserialize, Serialize};
use tenure::Name;
use tenure::queue::{Destination, QueueStatus};
use utoipa::ToSchema;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::App;
use crate::answers;
use crate::http::brokers::{self, GroupReport};
use crate::http::extract::InBody;
use crate::http::gate::Caller;
use crate::http::refusal::Answer;

/// Queues that have one owner.
#[derive(Serialize, ToSchema)]
struct QueueGroup {
    group: String,
    /// The label of the node that owns it.
    #[schema(value_type = Option<String>)]
    owner: Option<Name>,
    /// The label of the node that would take over.
    #[schema(value_type = Option<String>)]
    failover: Option<Name>,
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

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct ForQueue {
    /// Such as `/queue/orders`: a queue, a topic, or their dead letters.
    #[schema(value_type = String)]
    destination: Destination,
}

#[derive(Serialize, ToSchema)]
struct Redriven {
    /// The name of the dead letters' queue.
    queue: String,
    /// How many have moved.
    redriven: u64,
}

pub fn routes() -> OpenApiRouter<App> {
    OpenApiRouter::new().routes(routes!(queues)).routes(routes!(redrive))
}

/// Every group of queues, with what its owner says of them. Temporary queues are left out.
#[utoipa::path(get, path = "/queues", tag = "queues",
    responses((status = 200, description = "The groups", body = [QueueGroup])))]
async fn queues(State(app): State<App>) -> Answer<Vec<QueueGroup>> {
    let describe = |GroupReport { group, owner, failover, queues }| QueueGroup {
        group: group.to_string(),
        owner,
        failover,
        queues: queues.map(|queues| queues.into_iter().map(Queue::of).collect()),
    };
    Ok(Json(brokers::reports(&app).await?.into_iter().map(describe).collect()))
}

/// Moves dead letters back to where they came from.
#[utoipa::path(post, path = "/queues/redrive", tag = "queues", request_body = ForQueue,
    responses((status = 200, description = "They have moved", body = Redriven)))]
async fn redrive(
    State(app): State<App>,
    by: Caller,
    InBody(it): InBody<ForQueue>,
) -> Answer<Redriven> {
    let letters = it.destination.dead_letters().unwrap_or(it.destination);
    let redriven = brokers::administrator(&app)?.redrive(&letters).await?;
    let subject = Name::new(letters.as_str()).map_err(tenure::Error::from)?;
    answers::record(app.cluster(), &subject, "redrive", &by.name).await;
    Ok(Json(Redriven { queue: letters.name().to_owned(), redriven }))
}

impl Queue {
    fn of(status: QueueStatus) -> Self {
        Self {
            destination: status.destination.as_str().to_owned(),
            subscription: status.subscription,
            durable: status.durable,
            waiting: status.waiting,
            held: status.held,
            delayed: status.delayed,
            bytes: status.bytes,
            consumers: status.consumers,
            damaged: status.damaged,
        }
    }
}
