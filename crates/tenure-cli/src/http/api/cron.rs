//! Scheduled jobs: their state, their history, and orders for them.

use axum::Json;
use axum::extract::State;
use serde::Deserialize;
use tenure::Name;
use tenure::cron::{Listing, RunRecord, Timestamp};
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::{App, schemas};
use crate::answers::{JobOrder, JobOrdered};
use crate::http::extract::{InBody, InQuery};
use crate::http::gate::Caller;
use crate::http::refusal::{Answer, Code};

const MOST_RUNS: usize = 1000;

type Given = Answer<JobOrdered>;

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct Which {
    /// Every job if left out.
    #[param(value_type = Option<String>)]
    job: Option<Name>,
    /// How many of the last ticks: 100 if left out, 1,000 at most.
    count: Option<usize>,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct ForJob {
    #[schema(value_type = String)]
    job: Name,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct ForRuns {
    #[schema(value_type = String)]
    job: Name,
    /// The tick, in RFC 3339; all of the job's if left out.
    #[schema(value_type = Option<String>)]
    scheduled: Option<Timestamp>,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct ForNode {
    /// The node's label.
    #[schema(value_type = String)]
    node: Name,
}

pub fn routes() -> OpenApiRouter<App> {
    OpenApiRouter::new()
        .routes(routes!(jobs))
        .routes(routes!(job_runs))
        .routes(routes!(run_job))
        .routes(routes!(pause_job))
        .routes(routes!(resume_job))
        .routes(routes!(cancel_runs))
        .routes(routes!(activate_crontab))
}

/// The crontab in force, the nodes that have it, and its jobs.
#[utoipa::path(get, path = "/cron", tag = "cron",
    responses((status = 200, description = "The jobs", body = schemas::Crontab)))]
async fn jobs(State(app): State<App>) -> Answer<Listing> {
    Ok(Json(app.cluster().cron()?.list().await?))
}

/// The last ticks, oldest first.
#[utoipa::path(get, path = "/cron/runs", tag = "cron", params(Which),
    responses((status = 200, description = "The ticks", body = [schemas::Tick])))]
async fn job_runs(State(app): State<App>, InQuery(it): InQuery<Which>) -> Answer<Vec<RunRecord>> {
    let count = it.count.unwrap_or(100);
    if count > MOST_RUNS {
        return Err(Code::BadRequest.because(format!("count is at most {MOST_RUNS}")));
    }
    Ok(Json(app.cluster().cron()?.runs(it.job.as_ref(), count).await?))
}

/// Asks for one more run, now.
#[utoipa::path(post, path = "/cron/run", tag = "cron", request_body = ForJob,
    responses((status = 200, description = "It is asked for", body = JobOrdered)))]
async fn run_job(State(app): State<App>, by: Caller, InBody(it): InBody<ForJob>) -> Given {
    give(&app, &by, JobOrder::Run(it.job)).await
}

/// Has a job's ticks skipped until it is resumed.
#[utoipa::path(post, path = "/cron/pause", tag = "cron", request_body = ForJob,
    responses((status = 200, description = "It is paused", body = JobOrdered)))]
async fn pause_job(State(app): State<App>, by: Caller, InBody(it): InBody<ForJob>) -> Given {
    give(&app, &by, JobOrder::Pause(it.job)).await
}

/// Lets a paused job run again.
#[utoipa::path(post, path = "/cron/resume", tag = "cron", request_body = ForJob,
    responses((status = 200, description = "It is resumed", body = JobOrdered)))]
async fn resume_job(State(app): State<App>, by: Caller, InBody(it): InBody<ForJob>) -> Given {
    give(&app, &by, JobOrder::Resume(it.job)).await
}

/// Stops a job's runs, and drops those that wait.
#[utoipa::path(post, path = "/cron/cancel", tag = "cron", request_body = ForRuns,
    responses((status = 200, description = "`done` says whether there were any", body = JobOrdered)))]
async fn cancel_runs(State(app): State<App>, by: Caller, InBody(it): InBody<ForRuns>) -> Given {
    give(&app, &by, JobOrder::Cancel(it.job, it.scheduled)).await
}

/// Puts a node's crontab in force.
#[utoipa::path(post, path = "/cron/activate", tag = "cron", request_body = ForNode,
    responses((status = 200, description = "It is in force", body = JobOrdered)))]
async fn activate_crontab(
    State(app): State<App>,
    by: Caller,
    InBody(it): InBody<ForNode>,
) -> Given {
    give(&app, &by, JobOrder::Activate(it.node)).await
}

async fn give(app: &App, Caller { name: by, .. }: &Caller, order: JobOrder) -> Given {
    Ok(Json(JobOrdered::give(&app.cluster().cron()?, &order, by).await?))
}
