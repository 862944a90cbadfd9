//! The `NAME = value` lines of a crontab. As under cron, nothing in a value is expanded.

use std::sync::{Arc, OnceLock};

use jiff::Timestamp;
use jiff::tz::{Offset, TimeZone};

use super::identity::{self, Digest};
use super::{excerpt, mail};

const MOST: usize = 256;
const MOST_BYTES: usize = 64 << 10;

/// The variables in force at some line, by name. Lines share them until one changes.
#[derive(Clone, Default)]
pub struct Variables {
    sorted: Vec<Arc<(String, String)>>,
    digest: OnceLock<Digest>,
}

impl Variables {
    pub fn get(&self, name: &str) -> Option<&str> {
        self.iter().find_map(|(it, value)| (it == name).then_some(value))
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.sorted.iter().map(|it| (it.0.as_str(), it.1.as_str()))
    }

    pub fn digest(&self) -> &Digest {
        self.digest.get_or_init(|| identity::digest(self.iter().flat_map(<[_; 2]>::from)))
    }

    /// No refusal repeats a value, which may be a secret.
    pub fn set(&mut self, name: &str, value: &str) -> Result<(), String> {
        let value = unquote(value).ok_or_else(|| {
            format!("the value of {} has no closing quote at its end", excerpt(name))
        })?;
        match name {
            "MAILTO" | "MAILFROM" | "CONTENT_TYPE" => mail::check(name, value)?,
            "SHELL" | "HOME" if value.is_empty() => return Err(format!("{name} cannot be empty")),
            _ => {}
        }
        let variable = Arc::new((name.to_owned(), value.to_owned()));
        match self.sorted.binary_search_by(|it| it.0.as_str().cmp(name)) {
            Ok(at) => self.sorted[at] = variable,
            Err(at) => self.sorted.insert(at, variable),
        }
        self.digest.take();
        let bytes: usize = self.iter().map(|(name, value)| name.len() + value.len()).sum();
        if self.sorted.len() > MOST || bytes > MOST_BYTES {
            return Err(format!("a file has at most {MOST} variables, of 64 KiB together"));
        }
        Ok(())
    }
}

/// The name and the value as typed, if `line` sets a variable.
pub fn assignment(line: &str) -> Option<(&str, &str)> {
    let (name, value) = line.split_once('=')?;
    let name = unquote(name.trim_ascii_end())?;
    let is_name = !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_graphic());
    is_name.then(|| (name, value.trim_ascii()))
}

fn unquote(text: &str) -> Option<&str> {
    match text.chars().next() {
        Some(quote @ ('"' | '\'')) => text[1..].strip_suffix(quote),
        _ => Some(text),
    }
}

/// The zone that `CRON_TZ` names, or else the host's. Other nodes must know it by its name.
pub fn zone(variables: &Variables) -> Result<TimeZone, String> {
    let zone = match variables.get("CRON_TZ").filter(|name| !name.is_empty()) {
        Some("UTC" | "Etc/UTC") => TimeZone::UTC,
        Some(name) => TimeZone::get(name).map_err(|_| {
            let name = excerpt(name);
            format!("this host has no time zone '{name}'; write it like Europe/Paris, and install tzdata")
        })?,
        // As for the C library, a host that says nothing is in UTC.
        None => TimeZone::try_system().unwrap_or(TimeZone::UTC),
    };
    let never_changes = zone.following(Timestamp::UNIX_EPOCH).next().is_none();
    if never_changes && zone.to_offset(Timestamp::UNIX_EPOCH) == Offset::UTC {
        return Ok(TimeZone::UTC);
    }
    let unnamed = "this host's time zone has no name; set CRON_TZ above, or TZ for Tenure";
    zone.iana_name().ok_or(unnamed)?;
    Ok(zone)
}
