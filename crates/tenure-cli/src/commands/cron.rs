//! The commands of `cron` that need the store.

use std::time::Duration;

use jiff::tz::TimeZone;
use tenure::cron::{Cron, CronNode, JobStatus, Listing, Outcome, RunRecord, Timestamp};
use tenure::{Escaped, Name, format_duration};

use crate::answers::{JobOrder, JobOrdered};
use crate::args::CronCommand;
use crate::failure::{self, Failure, Result};
use crate::settings::Settings;
use crate::{log, output};

/// The first and the longest pause between two looks at a run.
const PAUSES: (Duration, Duration) = (Duration::from_millis(50), Duration::from_secs(1));

pub async fn operate(settings: &Settings, command: CronCommand) -> Result<u8> {
    let cron = settings.open().await?.cron()?;
    let (order, wait) = match command {
        CronCommand::List => return list(settings, &cron).await,
        CronCommand::Runs { job, count, output } => {
            let count = count.unwrap_or(if settings.json { 1000 } else { 50 });
            let runs = cron.runs(job.as_ref(), count).await?;
            return show_runs(settings, &runs, output).map(|()| failure::DONE);
        }
        CronCommand::Run { job, wait } => (JobOrder::Run(job), wait),
        CronCommand::Pause { job } => (JobOrder::Pause(job), false),
        CronCommand::Resume { job } => (JobOrder::Resume(job), false),
        CronCommand::Cancel { job, scheduled } => (JobOrder::Cancel(job, scheduled), false),
        CronCommand::Activate { node } => (JobOrder::Activate(node), false),
    };
    let ordered = match JobOrdered::give(&cron, &order, &settings.operator()).await {
        // The command was right, and the job cannot take the order now.
        Err(refusal @ tenure::Error::Job(..)) => return Err(Failure::new(failure::NO, refusal)),
        ordered => ordered?,
    };
    if let (JobOrder::Run(job), Some(scheduled), true) = (&order, ordered.scheduled, wait) {
        let hint =
            async { log::hint(format!("waiting for '{job}' to end; Ctrl-C leaves it running")) };
        return log::if_slow(await_run(settings, &cron, job, scheduled), hint).await;
    }
    output::verdict(settings.json, &ordered, ordered.done, &ordered.detail)
}

async fn await_run(settings: &Settings, cron: &Cron, job: &Name, at: Timestamp) -> Result<u8> {
    let is_open = |run: &RunRecord| matches!(run.outcome, Outcome::Waiting | Outcome::Running);
    let (mut seen, mut pause) = (false, PAUSES.0);
    loop {
        let mut runs = runs_despite_outages(cron, job).await?;
        runs.retain(|run| run.manual && run.scheduled == at);
        if seen && runs.is_empty() {
            return Err(Failure::new(failure::NO, "the run is no longer in the job's history"));
        }
        seen = !runs.is_empty();
        if seen && !runs.iter().any(is_open) {
            show_runs(settings, &runs, true)?;
            if runs.iter().any(|run| run.outcome == Outcome::Unknown) {
                log::warn("the run lost its node or the store, and may still be going on");
            }
            let succeeded = runs.iter().all(|run| run.outcome == Outcome::Succeeded);
            return Ok(if succeeded { failure::DONE } else { failure::NO });
        }
        tokio::time::sleep(pause).await;
        pause = (pause * 2).min(PAUSES.1);
    }
}

/// Giving up would look as if nothing was ordered, and a second try would be a second run.
async fn runs_despite_outages(cron: &Cron, job: &Name) -> Result<Vec<RunRecord>> {
    let mut has_warned = false;
    loop {
        match cron.runs(Some(job), usize::MAX).await {
            Err(tenure::Error::Store(error)) if error.is_transient() => {
                if !std::mem::replace(&mut has_warned, true) {
                    log::warn(format!("the run is ordered, and this waits for the store: {error}"));
                }
                tokio::time::sleep(PAUSES.1).await;
            }
            runs => return Ok(runs?),
        }
    }
}

async fn list(settings: &Settings, cron: &Cron) -> Result<u8> {
    let listing = cron.list().await?;
    match listing.version {
        _ if settings.json => output::json(&listing)?,
        None => output::prose(
            "No crontab is in force. That takes `tenure serve --crontab`, without --shadow.",
        )?,
        Some(_) => {
            show_versions(&listing)?;
            jobs_table(listing.jobs.iter())?;
        }
    }
    Ok(failure::DONE)
}

/// The part of `tenure status`: every job if they are few, else those that need a look.
pub fn summary(listing: &Listing) -> Result<()> {
    const MOST: usize = 20;
    output::line("")?;
    show_versions(listing)?;
    let is_fine = |job: &&JobStatus| {
        job.overdue_since.is_none() && job.last_outcome.is_none_or(|it| it == Outcome::Succeeded)
    };
    let (fine, others): (Vec<_>, Vec<_>) = listing.jobs.iter().partition(is_fine);
    jobs_table(others.into_iter().chain(fine).take(MOST))?;
    if let Some(more @ 1..) = listing.jobs.len().checked_sub(MOST) {
        output::line(format!("and {more} more: see `tenure cron list`"))?;
    }
    Ok(())
}

fn show_versions(listing: &Listing) -> Result<()> {
    let labels = |in_force: bool| {
        let nodes = listing.nodes.iter().filter(|node| node.in_force == in_force);
        let note = |node: &CronNode| if node.takes_work { "" } else { " (takes no work)" };
        nodes.map(|node| format!("{}{}", node.id, note(node))).collect::<Vec<_>>().join(", ")
    };
    let version = listing.version.map(|it| it.to_string()).unwrap_or_default();
    let (with, without) = (labels(true), labels(false));
    let with = if with.is_empty() { "no node" } else { &with };
    let missed = if listing.is_served() { "" } else { ", so its ticks are missed" };
    let without = if without.is_empty() { without } else { format!("; another is on {without}") };
    output::prose(format!("crontab: version {version}, on {with}{missed}{without}"))?;
    output::line("")
}

fn jobs_table<'a>(jobs: impl Iterator<Item = &'a JobStatus>) -> Result<()> {
    let zone = TimeZone::system();
    let time = |at: Option<Timestamp>| at.map(|at| local(at, &zone)).unwrap_or_default();
    let row = |job: &JobStatus| {
        let states = [
            ("paused", job.paused),
            ("running", job.running > 0),
            ("overdue", job.overdue_since.is_some()),
        ];
        let states: Vec<_> = states.iter().filter(|it| it.1).map(|it| it.0).collect();
        let zone = job.zone.as_deref().unwrap_or_default();
        [
            job.name.to_string(),
            format!("{} {zone}", job.schedule).trim_end().to_owned(),
            states.join(", "),
            time(job.next),
            text(&job.node),
            time(job.last_scheduled),
            text(&job.last_outcome),
            text(&job.last_node),
        ]
    };
    output::table(
        ["JOB", "SCHEDULE", "STATE", "NEXT", "NODE", "LAST", "OUTCOME", "RAN ON"],
        jobs.map(row),
    )
}

fn show_runs(settings: &Settings, runs: &[RunRecord], with_output: bool) -> Result<()> {
    if settings.json {
        return output::json(&runs);
    }
    let zone = TimeZone::system();
    let attempts = || runs.iter().flat_map(|run| run.earlier.iter().chain([run]));
    let row = |run: &RunRecord| {
        let last_line = run.output.lines().rfind(|line| !line.trim().is_empty());
        let notes = [
            run.manual.then(|| "by hand".to_owned()),
            run.through.map(|last| format!("and every tick through {}", local(last, &zone))),
            run.reason.clone().filter(|_| run.status.is_none()),
            last_line.map(|line| line.chars().take(80).collect()),
        ];
        [
            run.job.to_string(),
            local(run.scheduled, &zone),
            run.outcome.to_string(),
            text(&run.node),
            text(&Some(run.attempt).filter(|&attempt| attempt > 0)),
            text(&run.duration.map(format_duration)),
            text(&run.status),
            notes.into_iter().flatten().collect::<Vec<_>>().join("; "),
        ]
    };
    let header = ["JOB", "SCHEDULED", "OUTCOME", "NODE", "TRY", "TOOK", "STATUS", "OUTPUT"];
    output::listing(header, attempts().map(row), "Nothing has run yet; see `tenure cron list`.")?;
    for run in attempts().filter(|run| with_output && !run.output.is_empty()) {
        let at = local(run.scheduled, &zone);
        output::line(format!("\n{} at {at}, try {}:", run.job, run.attempt))?;
        for line in run.output.lines() {
            output::line(format!("  {}", Escaped(&line.replace('\t', "    "))))?;
        }
    }
    Ok(())
}

/// A terminal has no room for the whole instant.
fn local(at: Timestamp, zone: &TimeZone) -> String {
    let is_near = at.duration_since(Timestamp::now()).abs().as_hours() < 24 * 150;
    match output::is_terminal() && is_near {
        true => zone.to_datetime(at).strftime("%b %d %T").to_string(),
        false => at.display_with_offset(zone.to_offset(at)).to_string(),
    }
}

fn text(value: &Option<impl ToString>) -> String {
    value.as_ref().map(ToString::to_string).unwrap_or_default()
}
