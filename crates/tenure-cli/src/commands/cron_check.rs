//! `cron check`.

use serde::Serialize;
use tenure::cron::{Exit, Timestamp};
use tenure::{Escaped, Name};

use crate::args::CronCheck;
use crate::crontab::{self, Entry, Purpose, Source};
use crate::failure::{self, Result};
use crate::output;

/// One line of a crontab, as `cron check` explains it.
#[derive(Serialize)]
struct Explained<'a> {
    file: String,
    line: usize,
    name: &'a Name,
    user: Option<&'a str>,
    command: &'a str,
    stdin: Option<&'a str>,
    schedule: String,
    zone: Option<&'a str>,
    description: String,
    next: Vec<String>,
}

/// Needs no store, and none of the users that the file names.
pub fn check(check: CronCheck, json: bool) -> Result<u8> {
    let sources: Vec<_> = check.files.into_iter().map(|it| Source::new(it, check.system)).collect();
    let entries = crontab::read(&sources, Purpose::Explain)?.entries;
    let from = check.from.unwrap_or_else(Timestamp::now);
    for (name, entry) in &entries {
        _ = entry.job(name, |_| async { Exit::success() })?;
    }
    let explained = entries.iter().map(|(name, it)| explain(name, it, from, check.count.into()));
    if json {
        output::json(&explained.collect::<Vec<_>>())?;
        return Ok(failure::DONE);
    }
    for (line, (_, entry)) in explained.zip(&entries) {
        output::line(format!("{}:{}: {}", Escaped(&line.file), line.line, line.name))?;
        let zone = line.zone.map(|zone| format!(" ({zone})")).unwrap_or_default();
        let never = entry.schedule.as_ref().is_some_and(|it| it.next_after(from).is_none());
        let facts = [
            ("runs", Some(line.command.to_owned())),
            ("as", line.user.map(str::to_owned)),
            ("stdin", line.stdin.map(str::to_owned)),
            ("when", Some(line.description + &zone)),
            ("where", entry.options.local.then(|| "on every node".to_owned())),
            ("next", never.then(|| "never".to_owned())),
        ];
        let facts = facts.into_iter().filter_map(|(what, text)| Some((what, text?)));
        for (what, text) in facts.chain(line.next.into_iter().map(|next| ("next", next))) {
            output::line(format!("  {what:5}  {}", Escaped(&text)))?;
        }
    }
    if entries.is_empty() {
        output::line("There are no jobs.")?;
    }
    Ok(failure::DONE)
}

fn explain<'a>(name: &'a Name, entry: &'a Entry, from: Timestamp, count: usize) -> Explained<'a> {
    let schedule = entry.schedule.as_ref();
    let next = schedule.into_iter().flat_map(|schedule| {
        std::iter::successors(schedule.next_after(from), |&at| schedule.next_after(at))
            .map(|at| at.display_with_offset(schedule.zone().to_offset(at)).to_string())
    });
    Explained {
        file: entry.file.display().to_string(),
        line: entry.line,
        name,
        user: entry.user.as_deref(),
        command: &entry.command,
        stdin: entry.stdin.as_deref(),
        schedule: schedule.map_or("@reboot".to_owned(), ToString::to_string),
        zone: schedule.and_then(|it| it.zone().iana_name()),
        description: schedule.map_or("On each node, when it starts".to_owned(), |it| it.describe()),
        next: next.take(count).collect(),
    }
}
