//! What `--json` prints and the HTTP API returns, and the steps that the two share.

use serde::Serialize;
use tenure::basis::{Finding, Level};
use tenure::cron::{Cron, Timestamp};
use tenure::node::{Order, Progress};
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

/// How far an order has come. It stays in force either way.
#[derive(Serialize, ToSchema)]
pub struct Ordered {
    pub done: bool,
    pub detail: String,
}

/// What an operator can ask of the scheduled jobs.
pub enum JobOrder {
    Run(Name),
    Pause(Name),
    Resume(Name),
    Cancel(Name, Option<Timestamp>),
    Activate(Name),
}

/// What came of an order for the scheduled jobs.
#[derive(Serialize, ToSchema)]
pub struct JobOrdered {
    /// False if there was nothing to cancel.
    pub done: bool,
    pub detail: String,
    /// The tick of a run that was asked for.
    #[schema(value_type = Option<String>)]
    pub scheduled: Option<Timestamp>,
}

/// The result of one of the doctor's checks.
#[derive(Serialize, ToSchema)]
pub struct Diagnosis {
    check: &'static str,
    /// `ok`, `warning` or `problem`.
    pub level: &'static str,
    found: String,
    advice: Option<String>,
}

/// A new epoch has begun.
#[derive(Serialize, ToSchema)]
pub struct Restored {
    pub restored: bool,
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

/// The inner error says where the lease went instead.
pub async fn hand_over(
    cluster: &Cluster,
    name: &Name,
    to: Option<Name>,
    by: &Name,
) -> tenure::Result<Result<Moved, String>> {
    let successor = to.clone().map_or(Successor::Next, Successor::Named);
    let moved = cluster.hand_over(name, &successor).await?;
    record(cluster, name, "hand over", by).await;
    let Some(grant) = moved else {
        return Ok(Err(format!("'{name}' was let go, and nobody holds it now")));
    };
    let (label, id) = (grant.holder.label(), grant.holder.id().to_string());
    Ok(match to.filter(|wanted| wanted != label && wanted.as_str() != id) {
        Some(wanted) => Err(format!("'{name}' moved to {label}, not to {wanted}")),
        None => Ok(Moved::of(name, &grant)),
    })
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

impl Ordered {
    pub fn of(order: &Order, progress: &Progress) -> Self {
        let detail = match (progress, order) {
            (Progress::Pending(cause) | Progress::Stuck(cause), _) => {
                format!("the order is stored, but {cause}")
            }
            (_, Order::Drain(node)) => format!("{node} is drained"),
            (_, Order::Resume(node)) => format!("{node} takes work again"),
            (_, Order::StopNode(node)) => format!("{node} has stopped"),
            (_, Order::Start(name)) => format!("'{name}' is running"),
            (_, Order::Stop(name)) => format!("'{name}' has stopped"),
            (_, Order::Restart(name)) => format!("'{name}' has restarted"),
            (_, Order::Move(name, _)) => format!("'{name}' has moved"),
        };
        Self { done: *progress == Progress::Done, detail }
    }
}

impl JobOrdered {
    pub async fn give(cron: &Cron, order: &JobOrder, by: &Name) -> tenure::Result<Self> {
        let done = |detail| Self { done: true, detail, scheduled: None };
        Ok(match order {
            JobOrder::Run(job) => {
                let at = cron.run(job, by).await?;
                Self { scheduled: Some(at), ..done(format!("'{job}' is to run now, as of {at}")) }
            }
            JobOrder::Pause(job) => {
                cron.pause(job, by).await?;
                done(format!("'{job}' is paused"))
            }
            JobOrder::Resume(job) => {
                cron.resume(job, by).await?;
                done(format!("'{job}' is resumed"))
            }
            JobOrder::Cancel(job, tick) => {
                let found = cron.cancel(job, *tick, by).await?;
                let mut detail = match found.count {
                    0 => format!("'{job}' has no run to cancel"),
                    1 => format!("one run of '{job}' is being cancelled"),
                    count => format!("{count} runs of '{job}' are being cancelled"),
                };
                for run in &found.out_of_reach {
                    let (tick, node) = (run.scheduled, run.node.as_ref().map(Name::to_string));
                    detail += &format!(
                        "; the run for {tick} lost its node '{}', and may still be running on that host",
                        node.unwrap_or_default()
                    );
                }
                Self { done: found.count > 0, ..done(detail) }
            }
            JobOrder::Activate(node) => {
                done(format!("version {} is in force", cron.activate(node, by).await?))
            }
        })
    }
}

impl Diagnosis {
    pub fn of(finding: &Finding) -> Self {
        let level = match finding.level {
            Level::Ok => "ok",
            Level::Warning => "warning",
            Level::Problem => "problem",
        };
        let (found, advice) = (finding.found.clone(), finding.advice.clone());
        Self { check: finding.check, level, found, advice }
    }
}
