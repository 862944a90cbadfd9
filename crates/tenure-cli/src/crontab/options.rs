//! The `# tenure:` comment, which sets options for the next job.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use tenure::cron::{CatchUp, Job, Options, Overlap};
use tenure::{Name, parse_duration};

use super::excerpt;
use crate::args::values::at_least_a_millisecond;

const KNOWN: &str = "name, seconds, local, timeout, stop-timeout, overlap, catch-up, lateness, \
    retries, retry-delay, rerun, jitter, labels and on-failure";

/// How many ticks `catch-up=all` runs if it gives no number.
const USUAL_CATCH_UP: u32 = 100;

type Refusal = Box<dyn std::error::Error + Send + Sync>;

/// What the comments above a job say.
#[derive(Default)]
pub struct Marks {
    pub name: Option<Name>,
    pub seconds: bool,
    pub on_failure: Option<String>,
    pub options: Options,
    given: BTreeSet<String>,
}

/// The options in `comment`, if it is one of Tenure's.
pub fn marked(comment: &str) -> Option<&str> {
    let (word, rest) = comment.trim_start_matches('#').split_once(':')?;
    word.trim().eq_ignore_ascii_case("tenure").then_some(rest)
}

impl Marks {
    /// Words are split and quoted as in a shell.
    pub fn add(&mut self, text: &str) -> Result<(), String> {
        for word in shlex::split(text).ok_or("a quote is not closed")? {
            let (key, value) = word.split_once('=').map_or((&*word, None), |(a, b)| (a, Some(b)));
            let key = key.to_ascii_lowercase().replace('_', "-");
            self.set(&key, value).map_err(|cause| format!("{}: {cause}", excerpt(&key)))?;
            if let Some(key) = self.given.replace(key) {
                return Err(format!("{key} is given twice"));
            }
        }
        Ok(())
    }

    fn set(&mut self, key: &str, value: Option<&str>) -> Result<(), Refusal> {
        let options = &mut self.options;
        let text = || {
            value.filter(|it| !it.is_empty()).ok_or(format!("write {key}=VALUE, without spaces"))
        };
        let duration = || -> Result<Duration, Refusal> { Ok(parse_duration(text()?)?) };
        match key {
            "name" => self.name = Some(name(text()?)?),
            "seconds" => self.seconds = flag(value)?,
            "local" => options.local = flag(value)?,
            "timeout" => options.timeout = Some(at_least_a_millisecond(duration()?)?),
            "stop-timeout" => options.stop_timeout = duration()?,
            "overlap" => options.overlap = overlap(text()?)?,
            "catch-up" => options.catch_up = catch_up(text()?)?,
            "lateness" => options.lateness = duration()?,
            "retries" => options.retries = text()?.parse().map_err(|_| "write a number")?,
            "retry-delay" => options.retry_delay = duration()?,
            "rerun" => options.rerun = flag(value)?,
            "jitter" => options.jitter = duration()?,
            "labels" => options.labels = labels(text()?)?,
            "on-failure" => self.on_failure = Some(text()?.to_owned()),
            _ => return Err(format!("no such option; there are {KNOWN}").into()),
        }
        Ok(())
    }
}

fn name(text: &str) -> Result<Name, Refusal> {
    if text.len() > Job::MAX_NAME_BYTES {
        return Err(format!("it has at most {} bytes", Job::MAX_NAME_BYTES).into());
    }
    Ok(Name::new(text)?)
}

fn flag(value: Option<&str>) -> Result<bool, Refusal> {
    match value {
        None | Some("true" | "yes") => Ok(true),
        Some("false" | "no") => Ok(false),
        Some(_) => Err("write the word alone, or with =true or =false".into()),
    }
}

fn overlap(text: &str) -> Result<Overlap, Refusal> {
    match text {
        "allow" => Ok(Overlap::Allow),
        "skip" | "forbid" => Ok(Overlap::Skip),
        "wait" => Ok(Overlap::Wait),
        _ => Err("write allow, skip or wait".into()),
    }
}

fn catch_up(text: &str) -> Result<CatchUp, Refusal> {
    match text {
        "none" => Ok(CatchUp::None),
        "latest" => Ok(CatchUp::Latest),
        "all" => Ok(CatchUp::All(USUAL_CATCH_UP)),
        _ => {
            let count = text.strip_prefix("all:").and_then(|count| count.parse().ok());
            Ok(CatchUp::All(count.ok_or("write none, latest, all, or all:10 for the last ten")?))
        }
    }
}

fn labels(text: &str) -> Result<BTreeMap<Name, Name>, Refusal> {
    let label = |pair: &str| {
        let (key, value) = pair.split_once('=').ok_or("write them like zone=eu,disk=ssd")?;
        Ok((Name::new(key.trim())?, Name::new(value.trim())?))
    };
    text.split(',').map(label).collect()
}
