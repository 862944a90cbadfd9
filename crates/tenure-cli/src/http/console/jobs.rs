//! The views of scheduled jobs and their runs.

use std::collections::BTreeMap;

use axum::Json;
use axum::extract::State;
use serde::{Deserialize, Serialize};
use tenure::Name;
use tenure::cron::{CronNode, JobStatus, Outcome, RunRecord, Timestamp};

use super::paging::{Named, Page, Wanted};
use super::{Shared, text};
use crate::http::extract::InQuery;
use crate::http::refusal::Answer;

const STRIP_RUNS: usize = 20;
const LAST_LINE_CHARS: usize = 160;

#[derive(Serialize)]
pub struct JobsView {
    nodes: Vec<CronNode>,
    jobs: Page<JobRow>,
}

#[derive(Serialize)]
struct JobRow {
    #[serde(flatten)]
    job: JobStatus,
    /// Its last ticks, oldest first.
    strip: Vec<RunRow>,
}

/// A tick, with only the last line of its output.
#[derive(Serialize)]
struct RunRow {
    key: String,
    #[serde(flatten)]
    run: RunRecord,
}

#[derive(Serialize)]
pub struct JobView {
    /// One for each node if it is local, and none if it has left the crontab.
    entries: Vec<JobRow>,
    runs: Page<RunRow>,
    chosen: Option<RunRecord>,
}

#[derive(Deserialize)]
pub struct Chosen {
    /// The key of the tick to show in full.
    run: Option<String>,
}

impl JobRow {
    fn of(job: JobStatus, runs: &[RunRecord]) -> Self {
        let own = runs.iter().rev().filter(|run| !job.local || run.node == job.node);
        let mut strip: Vec<_> = own.take(STRIP_RUNS).map(|it| RunRow::of(it, job.local)).collect();
        strip.reverse();
        Self { job, strip }
    }
}

impl RunRow {
    fn of(run: &RunRecord, is_local: bool) -> Self {
        let line = run.output.lines().rfind(|line| !line.trim().is_empty()).unwrap_or_default();
        let output = line.chars().take(LAST_LINE_CHARS).collect();
        Self {
            key: key(run, is_local),
            run: RunRecord { output, earlier: Vec::new(), ..run.clone() },
        }
    }
}

/// It stays the same through a tick's attempts, which may be on several nodes.
fn key(run: &RunRecord, is_local: bool) -> String {
    let through = run.through.as_ref().map(Timestamp::to_string).unwrap_or_default();
    let node = if is_local { text(&run.node) } else { "" };
    let manual = if run.manual { "manual" } else { "" };
    [&run.scheduled.to_string(), &through, manual, node].join(",").trim_end_matches(',').to_owned()
}

pub async fn jobs(State(console): Shared, InQuery(wanted): InQuery<Wanted>) -> Answer<JobsView> {
    let survey = console.app.cluster().cron()?.survey().await?;
    let listing = survey.listing();
    let page = wanted.page(listing.jobs, |it| {
        let states = [
            ("paused", it.paused),
            ("running", it.running > 0),
            ("overdue", it.overdue_since.is_some()),
        ];
        let states = states.into_iter().filter_map(|(state, holds)| holds.then_some(state));
        let facts = [
            it.name.as_str(),
            &it.schedule,
            text(&it.node),
            it.last_outcome.map_or("", Outcome::as_str),
        ];
        Vec::from_iter(facts.into_iter().chain(states)).join(" ")
    });
    let mut runs = BTreeMap::new();
    for job in &page.rows {
        if !runs.contains_key(&job.name) {
            runs.insert(job.name.clone(), survey.recent(&job.name, 2 * STRIP_RUNS).await?);
        }
    }
    let jobs = page.map(|job| {
        let runs = &runs[&job.name];
        JobRow::of(job, runs)
    });
    Ok(Json(JobsView { nodes: listing.nodes, jobs }))
}

pub async fn job(
    State(console): Shared,
    InQuery(Named { name }): InQuery<Named<Name>>,
    InQuery(Chosen { run: chosen }): InQuery<Chosen>,
    InQuery(wanted): InQuery<Wanted>,
) -> Answer<JobView> {
    let survey = console.app.cluster().cron()?.survey().await?;
    let runs = survey.runs(Some(&name), usize::MAX).await?;
    let entries = survey.listing().jobs.into_iter().filter(|job| job.name == name);
    let entries: Vec<_> = entries.map(|job| JobRow::of(job, &runs)).collect();
    let is_local = entries.iter().all(|entry| entry.job.local);
    let page = wanted.page(runs.iter().rev(), |it| {
        [it.outcome.as_str(), text(&it.node), it.reason.as_deref().unwrap_or_default(), &it.output]
            .join(" ")
    });
    let chosen =
        chosen.and_then(|wanted| runs.iter().find(|it| key(it, is_local) == wanted).cloned());
    Ok(Json(JobView { entries, runs: page.map(|it| RunRow::of(it, is_local)), chosen }))
}
