//! The history: one file of JSON lines that every process appends to, timed by the boot clock.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};
use rustix::time::{ClockId, clock_gettime};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

/// The boot clock, which all hosts of the lab share and no fault touches.
pub fn now() -> Duration {
    clock_gettime(ClockId::Boottime).try_into().expect("boot time is not negative")
}

#[derive(Serialize, Deserialize)]
struct Line<E> {
    micros: u64,
    #[serde(flatten)]
    entry: Entry<E>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Entry<E> {
    /// What the lab did, for people.
    Lab(String),
    /// What the workload did, for its audit.
    Work(E),
}

pub struct Journal {
    file: File,
    path: PathBuf,
}

impl Journal {
    pub fn open(path: &Path) -> Result<Self> {
        Ok(Self { file: File::options().create(true).append(true).open(path)?, path: path.into() })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn note(&self, text: String) -> Result<()> {
        self.append(Entry::<()>::Lab(text))
    }

    pub fn record(&self, event: &impl Serialize) -> Result<()> {
        self.append(Entry::Work(event))
    }

    /// The workload's events so far, with their times.
    pub fn events<E: DeserializeOwned>(&self) -> Result<Vec<(Duration, E)>> {
        self.events_since(Duration::ZERO)
    }

    /// Those appended after the last line that is older than `since`.
    pub fn events_since<E: DeserializeOwned>(&self, since: Duration) -> Result<Vec<(Duration, E)>> {
        let text = fs::read_to_string(&self.path)?;
        // The last line may be half written.
        let whole = text.rsplit_once('\n').unwrap_or_default().0;
        let mut events = Vec::new();
        for line in whole.lines().rev().filter(|line| !line.is_empty()) {
            let Line { micros, entry } = match serde_json::from_str(line) {
                // A kill can tear a write where it crosses a page.
                Err(error) if error.is_eof() => continue,
                read => read.with_context(|| format!("bad history line: {line}"))?,
            };
            match (Duration::from_micros(micros), entry) {
                (at, _) if at < since => break,
                (at, Entry::Work(event)) => events.push((at, event)),
                (_, Entry::Lab(_)) => {}
            }
        }
        events.reverse();
        Ok(events)
    }

    fn append(&self, entry: Entry<impl Serialize>) -> Result<()> {
        let line = serde_json::to_string(&Line { micros: now().as_micros().try_into()?, entry })?;
        // One write, so that lines do not mix; the first newline ends a torn one.
        Ok((&self.file).write_all(format!("\n{line}\n").as_bytes())?)
    }
}
