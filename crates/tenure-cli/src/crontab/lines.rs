//! The lines of a crontab: comments, variables and jobs.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use jiff::tz::TimeZone;
use tenure::cron::{Crontab, Schedule};

use super::options::{self, Marks};
use super::variables::{self, Variables};
use super::{Entry, Source, refusal};
use crate::config::pasted_character;
use crate::failure::Result;

const MAX_LINE_BYTES: usize = 64 << 10;

/// Collects the jobs of one file after another.
#[derive(Default)]
pub struct Reader {
    pub entries: Vec<Entry>,
    /// By their fields and zone, since many lines have the same.
    schedules: HashMap<(String, Option<String>), Schedule>,
}

/// What the lines so far mean for the next job of a file.
struct Context {
    file: Arc<Path>,
    system: bool,
    variables: Arc<Variables>,
    zone: Option<TimeZone>,
    /// With the line of their first comment.
    marks: Option<(usize, Marks)>,
}

impl Reader {
    pub fn read(&mut self, source: &Source, bytes: &[u8]) -> Result<()> {
        let (file, system) = (source.path.as_path().into(), source.system);
        let mut context =
            Context { file, system, variables: Arc::default(), zone: None, marks: None };
        for (number, line) in (1..).zip(bytes.split(|&byte| byte == b'\n')) {
            self.line(&mut context, number, line).map_err(|cause| {
                let pasted = str::from_utf8(line).ok().map(trim).and_then(pasted_character);
                refusal(&source.path, number, cause + &pasted.unwrap_or_default())
            })?;
        }
        match context.marks {
            Some((number, _)) => Err(refusal(&source.path, number, "no job follows these options")),
            None => Ok(()),
        }
    }

    fn line(&mut self, context: &mut Context, number: usize, bytes: &[u8]) -> Result<(), String> {
        if bytes.len() > MAX_LINE_BYTES {
            return Err("the line is longer than 64 KiB".into());
        }
        let text = String::from_utf8_lossy(bytes);
        let line = trim(&text);
        if line.contains('\r') && !line.contains('\0') {
            return Err("a carriage return is not a line ending; save it with LF or CRLF".into());
        }
        let comment = line.starts_with('#').then(|| options::marked(line));
        // An old comment may well be in Latin-1.
        if line.contains('\0') || (comment != Some(None) && str::from_utf8(bytes).is_err()) {
            return Err("this is not UTF-8 text; save the file as UTF-8".into());
        }
        match (comment, variables::assignment(line)) {
            (Some(Some(text)), _) => {
                context.marks.get_or_insert_with(|| (number, Marks::default())).1.add(text)?;
            }
            // The options of a job that is commented out must not pass to the one after it.
            (Some(None), _) => _ = context.marks.take_if(|_| is_disabled_job(line)),
            (None, Some((name, value))) => {
                Arc::make_mut(&mut context.variables).set(name, value)?;
                if name == "CRON_TZ" {
                    context.zone = Some(variables::zone(&context.variables)?);
                }
            }
            (None, None) if line.is_empty() => {}
            (None, None) if self.entries.len() == Crontab::MOST_JOBS => {
                return Err(format!("a node has at most {} jobs", Crontab::MOST_JOBS));
            }
            (None, None) => {
                let entry = self.job(context, number, line)?;
                self.entries.push(entry);
            }
        }
        Ok(())
    }

    fn job(&mut self, context: &mut Context, number: usize, line: &str) -> Result<Entry, String> {
        if !line.starts_with(|first: char| first.is_ascii_digit() || "*@".contains(first)) {
            return Err("expected time fields and a command, NAME=value, or a comment".into());
        }
        let (_, marks) = context.marks.take().unwrap_or_default();
        let (fields, rest) = time_fields(line, marks.seconds);
        let is_reboot = fields.eq_ignore_ascii_case("@reboot");
        let schedule = if is_reboot { None } else { Some(self.schedule(context, fields)?) };
        let (user, rest) = if context.system { word(rest) } else { ("", rest) };
        check_start(if context.system { user } else { word(rest).0 }, marks.seconds)?;
        let (command, stdin) = split_at_percent(rest);
        if command.is_empty() {
            let after =
                if context.system { "the time fields and a user" } else { "the time fields" };
            return Err(format!("expected a command after {after}"));
        }
        if command.starts_with('-') {
            return Err("flags before the command are not supported".into());
        }
        Ok(Entry {
            file: context.file.clone(),
            line: number,
            schedule,
            user: context.system.then(|| user.to_owned()),
            command,
            stdin,
            options: marks.options,
            on_failure: marks.on_failure,
            given_name: marks.name,
            variables: context.variables.clone(),
        })
    }

    fn schedule(&mut self, context: &mut Context, fields: &str) -> Result<Schedule, String> {
        let zone = match &context.zone {
            Some(zone) => zone,
            None => context.zone.insert(variables::zone(&context.variables)?),
        };
        let key = (fields.to_owned(), zone.iana_name().map(str::to_owned));
        if let Some(schedule) = self.schedules.get(&key) {
            return Ok(schedule.clone());
        }
        let schedule = Schedule::parse(fields, zone.clone()).map_err(|it| it.to_string())?;
        Ok(self.schedules.entry(key).or_insert(schedule).clone())
    }
}

/// Files that were joined together have a byte-order mark in the middle.
pub fn trim(line: &str) -> &str {
    line.trim_start_matches('\u{feff}').trim_ascii()
}

/// The first word, and what follows the blanks after it.
fn word(text: &str) -> (&str, &str) {
    let (word, rest) = text.split_once([' ', '\t']).unwrap_or((text, ""));
    (word, rest.trim_ascii_start())
}

fn time_fields(line: &str, seconds: bool) -> (&str, &str) {
    let count = if line.starts_with('@') { 1 } else { 5 + usize::from(seconds) };
    let rest = (0..count).fold(line, |rest, _| word(rest).1);
    (line[..line.len() - rest.len()].trim_ascii_end(), rest)
}

fn is_disabled_job(comment: &str) -> bool {
    let (fields, _) = time_fields(comment.trim_start_matches('#').trim_ascii(), false);
    let sixth = |fields| Schedule::parse(&format!("{fields} *"), TimeZone::UTC).is_ok();
    fields == "@reboot" || Schedule::parse(fields, TimeZone::UTC).is_ok() || sixth(fields)
}

/// Cron would hand one time field too many to the shell, which would run a file named by `*`.
fn check_start(word: &str, seconds: bool) -> Result<(), String> {
    let is_field = word.starts_with(|first: char| first.is_ascii_digit() || "*?".contains(first))
        && word.chars().all(|it| it.is_ascii_digit() || "*?,-/".contains(it));
    match (is_field, seconds) {
        (false, _) => Ok(()),
        (true, false) => {
            Err("too many time fields; for seconds, put `# tenure: seconds` above".into())
        }
        (true, true) => Err("too many time fields".into()),
    }
}

/// The first bare `%` ends the command. What follows is its input, with a line for each further one.
fn split_at_percent(text: &str) -> (String, Option<String>) {
    let (mut command, mut input) = (String::new(), None::<String>);
    let mut characters = text.chars();
    while let Some(character) = characters.next() {
        if character == '%' && input.is_none() {
            input = Some(String::new());
            continue;
        }
        let part = input.as_mut().unwrap_or(&mut command);
        match character {
            '%' => part.push('\n'),
            '\\' => match characters.next() {
                Some('%') => part.push('%'),
                other => part.extend(['\\'].into_iter().chain(other)),
            },
            other => part.push(other),
        }
    }
    if let Some(input) = input.as_mut().filter(|it| !it.is_empty() && !it.ends_with('\n')) {
        input.push('\n');
    }
    (command, input)
}
