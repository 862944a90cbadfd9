//! Answers about leases.

use serde::Serialize;
use tenure::{Cluster, Grant, Lease, MemberId, MemberInfo, Name, Successor, Token};
use utoipa::ToSchema;

use crate::log;

/// A lease. An overdue holder is no holder.
#[derive(Serialize, ToSchema)]
pub struct LeaseSummary {
    #[schema(value_type = String)]
    name: Name,
    #[schema(value_type = Option<String>)]
    holder: Option<Name>,
    #[schema(value_type = Option<i64>)]
    token: Option<Token>,
    #[schema(value_type = Vec<String>)]
    standbys: Vec<Name>,
    #[schema(value_type = Option<String>)]
    holder_id: Option<MemberId>,
    #[schema(value_type = Vec<String>)]
    standby_ids: Vec<MemberId>,
    value: Option<String>,
    #[schema(value_type = Option<String>)]
    previous: Option<Name>,
    /// `free`, `held`, `leaving`, `unconfirmed` or `overdue`.
    state: &'static str,
}

/// Whether a token is the live grant of a lease.
#[derive(Serialize, ToSchema)]
pub struct Checked {
    #[schema(value_type = String)]
    name: Name,
    token: u64,
    pub live: bool,
}

/// The grant that a handover began, or a release ended.
#[derive(Serialize, ToSchema)]
pub struct Moved {
    #[schema(value_type = String)]
    pub name: Name,
    #[schema(value_type = String)]
    pub holder: Name,
    #[schema(value_type = i64)]
    token: Token,
}

impl LeaseSummary {
    pub fn of(lease: &Lease) -> Self {
        let owner = lease.owner();
        Self {
            name: lease.name.clone(),
            holder: owner.map(|grant| grant.holder.label().clone()),
            token: owner.map(|grant| grant.token),
            standbys: lease.roster().map(MemberInfo::label).cloned().collect(),
            holder_id: owner.map(|grant| grant.holder.id()),
            standby_ids: lease.roster().map(MemberInfo::id).collect(),
            value: owner.and_then(|grant| grant.value.clone()),
            previous: lease.previous_owner().cloned(),
            state: state(lease),
        }
    }
}

pub fn state(lease: &Lease) -> &'static str {
    match &lease.grant {
        None => "free",
        Some(grant) if grant.holder.is_overdue() => "overdue",
        Some(grant) if !grant.affirmed => "unconfirmed",
        Some(grant) if grant.asked => "leaving",
        Some(_) => "held",
    }
}

/// The lease, which is free if the store has never heard of it.
pub async fn lease(cluster: &Cluster, name: &Name) -> tenure::Result<Lease> {
    let idle =
        || Lease { name: name.clone(), grant: None, predecessor: None, standbys: Vec::new() };
    Ok(cluster.lease(name).await?.unwrap_or_else(idle))
}

pub async fn check(cluster: &Cluster, name: &Name, number: u64) -> tenure::Result<Checked> {
    let live = match i64::try_from(number).map(Token::try_from) {
        Ok(Ok(token)) => cluster.check(name, token).await?,
        _ => false,
    };
    Ok(Checked { name: name.clone(), token: number, live })
}

/// With a `token`, only that grant is asked. The inner error says what became of the lease instead.
pub async fn hand_over(
    cluster: &Cluster,
    name: &Name,
    token: Option<i64>,
    to: Option<Name>,
    by: &Name,
) -> tenure::Result<Result<Moved, String>> {
    let successor = to.clone().map_or(Successor::Next, Successor::Named);
    let lease = lease(cluster, name).await?;
    if token.is_some() && token != lease.grant.as_ref().map(|grant| grant.token.get()) {
        return Ok(Err(format!("'{name}' no longer has that holder")));
    }
    let moved = cluster.hand_over_as_seen(&lease, &successor).await?;
    record(cluster, name, "hand over", by).await;
    let Some(grant) = moved else {
        return Ok(Err(format!("'{name}' was let go, and nobody holds it now")));
    };
    Ok(match went_astray(&grant, to) {
        Some(instead) => Err(format!("'{name}' {instead}")),
        None => Ok(Moved::of(name, &grant)),
    })
}

/// Says so if `grant` is not that of the `wanted` label or id.
pub fn went_astray(grant: &Grant, wanted: Option<Name>) -> Option<String> {
    let (label, id) = (grant.holder.label(), grant.holder.id().to_string());
    let wanted = wanted.filter(|wanted| wanted != label && wanted.as_str() != id)?;
    Some(format!("moved to {label}, not to {wanted}"))
}

pub async fn release(cluster: &Cluster, name: &Name, by: &Name) -> tenure::Result<Moved> {
    let grant = cluster.revoke(name).await?;
    record(cluster, name, "release", by).await;
    Ok(Moved::of(name, &grant))
}

/// The lease has moved, so a history that cannot be written changes no result.
pub async fn record(cluster: &Cluster, name: &Name, verb: &str, by: &Name) {
    let what = format!("{verb} '{}'", name.as_str());
    if let Ok(controller) = cluster.controller()
        && let Err(error) = controller.record_request(name, &what, by).await
    {
        log::warn(format!("could not add this to the cluster's history: {error}"));
    }
}

impl Moved {
    fn of(name: &Name, grant: &Grant) -> Self {
        Self { name: name.clone(), holder: grant.holder.label().clone(), token: grant.token }
    }
}
