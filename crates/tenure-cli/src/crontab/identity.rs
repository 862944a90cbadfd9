//! What each job is called, which is what its history is kept by.
//!
//! A line without a name is known by its user and command, wherever it stands and whenever it runs.
//! The name goes into the store, so it shows the program and no argument.

use std::collections::HashMap;

use ring::digest::{Context, SHA256};
use tenure::Name;

use super::Entry;
use crate::failure::Result;

pub type Digest = [u8; 32];

/// Commands that only prepare for the one after `&&`.
const PREAMBLES: [&str; 6] = ["cd", "test", "[", ".", "source", "sleep"];

pub fn digest(parts: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Digest {
    let mut context = Context::new(&SHA256);
    for part in parts {
        context.update(&(part.as_ref().len() as u64).to_le_bytes());
        context.update(part.as_ref());
    }
    context.finish().as_ref().try_into().expect("SHA-256 has 32 bytes")
}

impl Entry {
    /// Stands for all that the line runs, which the store does not see.
    pub(super) fn revision(&self) -> Digest {
        let on_failure = self.on_failure.as_deref().unwrap_or_default();
        digest([&self.work()[..], self.variables.digest(), on_failure.as_bytes()])
    }

    fn work(&self) -> Digest {
        let (user, stdin) = (self.user.as_deref(), self.stdin.as_deref());
        digest([user.unwrap_or_default(), &self.command, stdin.unwrap_or_default()])
    }

    fn timing(&self) -> Digest {
        digest(self.schedule.iter().map(ToString::to_string))
    }

    fn setting(&self) -> Digest {
        let zone = self.schedule.as_ref().and_then(|it| it.zone().iana_name());
        let options = serde_json::to_vec(&self.options).expect("options are plain data");
        digest([&self.revision()[..], zone.unwrap_or_default().as_bytes(), &options])
    }
}

/// Cron runs every line, so lines with one command are told apart: by their schedules, then by their
/// variables and options, and only lines that are the same throughout by a number.
pub fn name(entries: Vec<Entry>) -> Result<Vec<(Name, Entry)>> {
    let first = |entry: &Entry| match &entry.given_name {
        Some(name) => name.as_str().to_owned(),
        None => format!("{}-{}", program(&entry.command), hex(&entry.work()[..6])),
    };
    let families: Vec<String> = entries.iter().map(first).collect();
    let mut names = families.clone();
    for difference in [Entry::timing, Entry::setting] {
        let mut counts = HashMap::<String, usize>::new();
        names.iter().for_each(|name| *counts.entry(name.clone()).or_default() += 1);
        for (name, entry) in names.iter_mut().zip(&entries) {
            if entry.given_name.is_none() && counts[name] > 1 {
                *name += &format!("-{}", hex(&difference(entry)[..3]));
            }
        }
    }
    let mut seen = HashMap::new();
    let mut named: Vec<(Name, Entry)> = Vec::with_capacity(entries.len());
    for ((mut name, family), mut entry) in names.into_iter().zip(families).zip(entries) {
        let (first, count) = seen.entry(name.clone()).or_insert((named.len(), 0));
        *count += 1;
        if let Some((_, Entry { file, line, .. })) = named.get(*first) {
            if entry.given_name.is_some() {
                let taken = format!("the name '{name}' is taken, at {}:{line}", file.display());
                return Err(entry.refusal(taken));
            }
            name += &format!("-{count}");
        }
        if name != family {
            entry.options.family = Some(Name::new(family).map_err(|error| entry.refusal(error))?);
        }
        named.push((Name::new(name).map_err(|error| entry.refusal(error))?, entry));
    }
    Ok(named)
}

fn program(command: &str) -> &str {
    let mut words = command.split("&&").filter_map(|part| part.split_ascii_whitespace().next());
    let path = words.find(|word| !PREAMBLES.contains(word)).filter(|word| !word.contains('='));
    let name = path.and_then(|path| path.rsplit('/').next()).unwrap_or_default();
    let is_plain = name.starts_with(|first: char| first.is_ascii_alphanumeric())
        && name.chars().all(|it| it.is_ascii_alphanumeric() || "._-".contains(it));
    if is_plain { &name[..name.len().min(32)] } else { "job" }
}

fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}
