//! Looking after the store itself.

use axum::Json;
use axum::extract::State;
use serde::Deserialize;
use tenure::{Error, LeaseConfig};
use utoipa::ToSchema;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::{App, millis_or};
use crate::answers::{Diagnosis, Restored};
use crate::http::extract::InBody;
use crate::http::refusal::Answer;

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Examination {
    /// The lease duration to judge the store by; the node's own if left out.
    ttl_ms: Option<u64>,
}

pub fn routes() -> OpenApiRouter<App> {
    OpenApiRouter::new().routes(routes!(doctor)).routes(routes!(store_restored))
}

/// Checks the store, and says what to change. It writes, to time real heartbeats.
#[utoipa::path(post, path = "/doctor", tag = "store", request_body = Examination,
    responses((status = 200, description = "The findings", body = [Diagnosis])))]
async fn doctor(State(app): State<App>, InBody(it): InBody<Examination>) -> Answer<Vec<Diagnosis>> {
    let duration = millis_or(it.ttl_ms, app.node.member().config().duration());
    let config = LeaseConfig::from_duration(duration).map_err(Error::from)?;
    Ok(Json(app.cluster().diagnose(config).await?.iter().map(Diagnosis::of).collect()))
}

/// Says that the store was put back to an earlier state, so that grants pause in every cluster.
#[utoipa::path(post, path = "/store/restored", tag = "store",
    responses((status = 200, description = "A new epoch has begun", body = Restored)))]
async fn store_restored(State(app): State<App>) -> Answer<Restored> {
    app.cluster().store().restored().await?;
    Ok(Json(Restored { restored: true }))
}
