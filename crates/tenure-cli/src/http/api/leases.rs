//! Reading and moving leases. Names travel in the query or the body, where any text is safe.

use std::num::NonZeroU64;
use std::time::Duration;

use axum::Json;
use axum::extract::State;
use serde::{Deserialize, Serialize};
use tenure::Name;
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::App;
use crate::answers::{self, Checked, LeaseSummary, Moved};
use crate::http::extract::{InBody, InQuery};
use crate::http::gate::Caller;
use crate::http::refusal::{Answer, Code};

#[derive(Deserialize, IntoParams, ToSchema)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct Named {
    /// The lease.
    #[param(value_type = String)]
    #[schema(value_type = String)]
    name: Name,
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct Check {
    /// The lease.
    #[param(value_type = String)]
    name: Name,
    token: u64,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Handover {
    #[schema(value_type = String)]
    name: Name,
    /// The standby's label or id; the first in line if left out.
    #[schema(value_type = Option<String>)]
    to: Option<Name>,
    /// Refuses unless this is still the token of the grant.
    token: Option<i64>,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct TurnWanted {
    #[schema(value_type = String)]
    name: Name,
    #[schema(value_type = u64, minimum = 1)]
    period_ms: NonZeroU64,
}

#[derive(Serialize, ToSchema)]
struct Turn {
    #[schema(value_type = String)]
    name: Name,
    /// Whether this period's turn is the caller's.
    taken: bool,
}

pub fn routes() -> OpenApiRouter<App> {
    OpenApiRouter::new()
        .routes(routes!(leases))
        .routes(routes!(owner))
        .routes(routes!(check))
        .routes(routes!(handover))
        .routes(routes!(release))
        .routes(routes!(take_turn))
}

/// Every lease that is held or awaited.
#[utoipa::path(get, path = "/leases", tag = "leases",
    responses((status = 200, description = "The leases, by name", body = [LeaseSummary])))]
async fn leases(State(app): State<App>) -> Answer<Vec<LeaseSummary>> {
    Ok(Json(app.cluster().leases().await?.iter().map(LeaseSummary::of).collect()))
}

/// Who holds a lease, or leads an election.
#[utoipa::path(get, path = "/owner", tag = "leases", params(Named),
    responses((status = 200, description = "The lease; `holder` may be null", body = LeaseSummary)))]
async fn owner(State(app): State<App>, InQuery(it): InQuery<Named>) -> Answer<LeaseSummary> {
    Ok(Json(LeaseSummary::of(&answers::lease(app.cluster(), &it.name).await?)))
}

/// Whether a token is the live grant of a lease.
#[utoipa::path(get, path = "/check", tag = "leases", params(Check),
    responses((status = 200, description = "See `live`", body = Checked)))]
async fn check(State(app): State<App>, InQuery(it): InQuery<Check>) -> Answer<Checked> {
    Ok(Json(answers::check(app.cluster(), &it.name, it.token).await?))
}

/// Moves a lease to a standby, and answers when it has moved.
#[utoipa::path(post, path = "/handover", tag = "leases", request_body = Handover,
    responses((status = 200, description = "The new grant", body = Moved)))]
async fn handover(
    State(app): State<App>,
    by: Caller,
    InBody(it): InBody<Handover>,
) -> Answer<Moved> {
    let moved = answers::hand_over(app.cluster(), &it.name, it.token, it.to, &by.name).await?;
    moved.map(Json).map_err(|instead| Code::Refused.because(instead))
}

/// Takes a lease from its holder, which lets go or runs out of time.
#[utoipa::path(post, path = "/release", tag = "leases", request_body = Named,
    responses((status = 200, description = "The grant that has ended", body = Moved)))]
async fn release(State(app): State<App>, by: Caller, InBody(it): InBody<Named>) -> Answer<Moved> {
    Ok(Json(answers::release(app.cluster(), &it.name, &by.name).await?))
}

/// Gives one caller per period the turn. If the answer is lost, so is the turn.
#[utoipa::path(post, path = "/turns", tag = "leases", request_body = TurnWanted,
    responses((status = 200, description = "See `taken`", body = Turn)))]
async fn take_turn(State(app): State<App>, InBody(it): InBody<TurnWanted>) -> Answer<Turn> {
    let taken =
        app.cluster().take_turn(&it.name, Duration::from_millis(it.period_ms.get())).await?;
    Ok(Json(Turn { name: it.name, taken }))
}
