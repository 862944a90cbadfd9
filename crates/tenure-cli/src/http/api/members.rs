//! Members, leases and elections for programs in any language.

use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use serde::{Deserialize, Serialize};
use tenure::basis::MAX_VALUE_BYTES;
use tenure::node::RESERVED;
use tenure::{Election, Error, LeaseConfig, MemberId, Name, Token};
use utoipa::{IntoParams, IntoResponses, ToSchema};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::{App, millis_or};
use crate::http::extract::{InBody, InPath};
use crate::http::gate::Caller;
use crate::http::refusal::{Answer, Code, Refusal};
use crate::http::remote::{Claim, ClaimState, Remote, Wish};

/// Remote heartbeats share a thread with the node's own, so they may not come too thick.
const SHORTEST_TTL: Duration = Duration::from_secs(1);

type Sought = Result<(StatusCode, Json<Claim>), Refusal>;

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Path)]
struct Who {
    /// The `id` from joining.
    id: String,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Join {
    /// What others call the member; the caller's token and address if left out.
    #[schema(value_type = Option<String>)]
    label: Option<Name>,
    /// How long the member lasts after each request: from 1000 to 600000, and 10000 if left out.
    ttl_ms: Option<u64>,
}

#[derive(Serialize, ToSchema)]
struct Joined {
    /// Names the member on this node. Whoever knows it can act for the member.
    id: String,
    /// The id that others see, as in `holder_id`.
    #[schema(value_type = String)]
    member_id: MemberId,
    #[schema(value_type = String)]
    label: Name,
    #[schema(value_type = u64)]
    ttl_ms: u128,
    /// How often to send a keep-alive.
    #[schema(value_type = u64)]
    keep_alive_ms: u128,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct KeepAlive {
    /// How long to wait for news: not at all if left out, and a quarter of `ttl_ms` at most.
    wait_ms: Option<u64>,
}

#[derive(Serialize, ToSchema)]
struct Kept {
    /// Every lease that the member holds, awaits or has lost.
    leases: Vec<Claim>,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Acquire {
    #[schema(value_type = String)]
    name: Name,
    /// Text to publish once the lease is granted, such as an address.
    value: Option<String>,
    /// How long to wait for the grant: a quarter of `ttl_ms` at most, and if left out.
    wait_ms: Option<u64>,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Stand {
    /// The election; it cannot start with a slash.
    group: String,
    /// Tells apart groups of one name; it starts with a slash.
    path: Option<String>,
    /// Text to publish while leading, such as an address.
    value: Option<String>,
    /// How long to wait for a win: a quarter of `ttl_ms` at most, and if left out.
    wait_ms: Option<u64>,
    /// The token of a term to end first, after a loss or an operator's request.
    #[schema(value_type = Option<i64>)]
    step_down: Option<Token>,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Publish {
    #[schema(value_type = String)]
    name: Name,
    #[schema(value_type = i64)]
    token: Token,
    value: String,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Release {
    #[schema(value_type = String)]
    name: Name,
    /// The grant to end. Without it, the member leaves the line.
    #[schema(value_type = Option<i64>)]
    token: Option<Token>,
}

#[derive(IntoResponses)]
#[expect(dead_code, reason = "only its description is used")]
enum Outcomes {
    /// The lease is yours, for `valid_for_ms` from when you sent the request.
    #[response(status = 200)]
    Held(Claim),
    /// Not yet. The claim stands, and keeps its place: ask again.
    #[response(status = 202)]
    Waiting(Claim),
}

pub fn routes() -> OpenApiRouter<App> {
    OpenApiRouter::new()
        .routes(routes!(join))
        .routes(routes!(leave))
        .routes(routes!(keep_alive))
        .routes(routes!(try_acquire))
        .routes(routes!(acquire))
        .routes(routes!(stand))
        .routes(routes!(publish))
        .routes(routes!(let_go))
}

/// Joins as a new member. One whose answer is lost holds nothing, and expires.
#[utoipa::path(post, path = "/members", tag = "members", request_body = Join,
    responses((status = 201, description = "The member", body = Joined)))]
async fn join(
    State(app): State<App>,
    Caller { name: caller, .. }: Caller,
    InBody(it): InBody<Join>,
) -> Result<(StatusCode, Json<Joined>), Refusal> {
    let ttl = millis_or(it.ttl_ms, LeaseConfig::DEFAULT_DURATION);
    let config = LeaseConfig::from_duration(ttl).ok().filter(|_| ttl >= SHORTEST_TTL);
    let config = config.ok_or_else(|| Code::BadRequest.because("ttl_ms is from 1000 to 600000"))?;
    let label = it.label.unwrap_or(caller);
    let (id, remote) = app.remotes.join(&label, config).await?;
    let (ttl_ms, keep_alive_ms) = (ttl.as_millis(), config.renew_interval().as_millis());
    let joined = Joined { id, member_id: remote.member.id(), label, ttl_ms, keep_alive_ms };
    Ok((StatusCode::CREATED, Json(joined)))
}

/// Releases every lease and ends the member. Stop the work first.
#[utoipa::path(delete, path = "/members/{id}", tag = "members", params(Who),
    responses((status = 204, description = "This node no longer has the member")))]
async fn leave(State(app): State<App>, InPath(who): InPath<Who>) -> Result<StatusCode, Refusal> {
    app.remotes.leave(&who.id).await.and(Ok(StatusCode::NO_CONTENT))
}

/// Keeps the member, and says where it stands with each lease.
#[utoipa::path(post, path = "/members/{id}/keep-alive", tag = "members", params(Who),
    request_body = KeepAlive, responses((status = 200, description = "Its claims", body = Kept)))]
async fn keep_alive(
    State(app): State<App>,
    InPath(who): InPath<Who>,
    InBody(it): InBody<KeepAlive>,
) -> Answer<Kept> {
    let remote = app.remotes.renew(&who.id)?;
    Ok(Json(Kept { leases: remote.report(millis_or(it.wait_ms, Duration::ZERO)).await? }))
}

/// Takes a lease unless it has a live holder, which is the refusal `busy`.
#[utoipa::path(post, path = "/members/{id}/try-acquire", tag = "members", params(Who),
    request_body = Acquire, responses(Outcomes))]
async fn try_acquire(
    State(app): State<App>,
    InPath(who): InPath<Who>,
    InBody(it): InBody<Acquire>,
) -> Sought {
    let wish = checked(Wish { name: it.name, queue: false, value: it.value })?;
    seek(&app.remotes.renew(&who.id)?, wish, it.wait_ms).await
}

/// Gets in line for a lease, and waits a while for it.
#[utoipa::path(post, path = "/members/{id}/acquire", tag = "members", params(Who),
    request_body = Acquire, responses(Outcomes))]
async fn acquire(
    State(app): State<App>,
    InPath(who): InPath<Who>,
    InBody(it): InBody<Acquire>,
) -> Sought {
    let wish = checked(Wish { name: it.name, queue: true, value: it.value })?;
    seek(&app.remotes.renew(&who.id)?, wish, it.wait_ms).await
}

/// Stands in the same elections as `tenure elect`. To resign, release the `name` in the answer.
#[utoipa::path(post, path = "/members/{id}/stand", tag = "members", params(Who),
    request_body = Stand, responses(Outcomes))]
async fn stand(
    State(app): State<App>,
    InPath(who): InPath<Who>,
    InBody(it): InBody<Stand>,
) -> Sought {
    let election = Election::under(it.path.unwrap_or_default(), it.group)?;
    let wish = checked(Wish { name: election.lease().clone(), queue: true, value: it.value })?;
    let remote = app.remotes.renew(&who.id)?;
    if it.step_down.is_some() {
        remote.release(&wish.name, it.step_down).await?;
    }
    seek(&remote, wish, it.wait_ms).await
}

/// Attaches a small text to a grant, for `owner` to show.
#[utoipa::path(post, path = "/members/{id}/publish", tag = "members", params(Who),
    request_body = Publish, responses((status = 200, description = "It is stored", body = Claim)))]
async fn publish(
    State(app): State<App>,
    InPath(who): InPath<Who>,
    InBody(it): InBody<Publish>,
) -> Answer<Claim> {
    Ok(Json(app.remotes.renew(&who.id)?.publish(&it.name, it.token, it.value).await?))
}

/// Ends a grant, held or lost, or leaves the line. Stop the work first.
#[utoipa::path(post, path = "/members/{id}/release", tag = "members", params(Who),
    request_body = Release, responses((status = 204, description = "That grant or wait is over")))]
async fn let_go(
    State(app): State<App>,
    InPath(who): InPath<Who>,
    InBody(it): InBody<Release>,
) -> Result<StatusCode, Refusal> {
    app.remotes.renew(&who.id)?.release(&it.name, it.token).await.and(Ok(StatusCode::NO_CONTENT))
}

/// The value is published later, when there is nobody to refuse it to.
fn checked(wish: Wish) -> Result<Wish, Refusal> {
    if wish.name.as_str().starts_with(RESERVED) {
        return Err(Code::BadRequest
            .because(format!("names that start with {RESERVED} are the nodes' own")));
    }
    match &wish.value {
        Some(it) if it.len() > MAX_VALUE_BYTES || it.contains('\0') => Err(Error::Value.into()),
        _ => Ok(wish),
    }
}

async fn seek(remote: &Arc<Remote>, wish: Wish, wait_ms: Option<u64>) -> Sought {
    let claim = remote.seek(wish, millis_or(wait_ms, Duration::MAX)).await?;
    let is_held = claim.state == ClaimState::Held;
    Ok((if is_held { StatusCode::OK } else { StatusCode::ACCEPTED }, Json(claim)))
}
