//! The workload of `tenure run` and `tenure lock`: each lease guards a counter in the store.

mod audit;
mod escapee;
mod table;
mod worker;

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use clap::ValueEnum;
use fastrand::Rng;
use serde::{Deserialize, Serialize};

use self::escapee::Escapees;
pub use self::worker::Worker;
use super::LEASE_DURATION;
use super::journal::Journal;
use super::workload::{Audit, Request, Workload};
use crate::sql::Sql;

/// Each lease, and the share of its members that use `run`; the others use `lock`.
const LEASES: [(&str, f64); 3] = [("run", 1.0), ("lock", 0.0), ("mixed", 0.5)];

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Plant {
    /// Writers skip the fence
    Unfenced,
    /// Commands run under `lock --on-loss finish`
    Overlap,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
struct Term {
    lease: String,
    token: i64,
}

#[derive(Debug, Serialize, Deserialize)]
struct Event {
    what: What,
    who: String,
    #[serde(flatten)]
    term: Term,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum What {
    /// A command's sign of life.
    Alive,
    /// A command found part of an earlier one's tree still there.
    Collided,
    /// A command's write was confirmed.
    Wrote,
    /// The same for a writer outside supervision.
    EscapeeWrote,
    /// The fence refused a write.
    Refused,
    /// The store has this write. These are appended at the end, in the order of their commits.
    Stored(u64),
}

pub struct Counters {
    url: String,
    journal: Journal,
    plant: Option<Plant>,
    xtask: PathBuf,
    escapees: Escapees,
}

impl Counters {
    pub fn start(url: &str, journal: &Journal, plant: Option<Plant>, rng: Rng) -> Result<Self> {
        table::create(&Sql::connect(url)?)?;
        let journal = Journal::open(journal.path())?;
        let escapees = Escapees::start(url, &journal, plant != Some(Plant::Unfenced), rng)?;
        Ok(Self { url: url.into(), journal, plant, xtask: std::env::current_exe()?, escapees })
    }
}

impl Workload for Counters {
    fn roles(&self) -> usize {
        LEASES.len()
    }

    fn member(&self, role: usize, rng: &mut Rng) -> Vec<OsString> {
        let (lease, share_of_run) = LEASES[role];
        let (verb, life) = match self.plant {
            Some(Plant::Overlap) => ("lock --on-loss finish", " --life 6s".into()),
            _ if rng.f64() < share_of_run => ("run", String::new()),
            _ => ("lock", format!(" --life {}ms", rng.u32(50..3000))),
        };
        let words = |text: String| Vec::from_iter(text.split(' ').map(OsString::from));
        let ttl = tenure::format_duration(LEASE_DURATION);
        let mut arguments =
            words(format!("{verb} {lease} --ttl {ttl} --stop-timeout 400ms -- env -u LD_PRELOAD"));
        arguments.push(self.xtask.clone().into());
        arguments.extend(words(format!("worker --seed {}{life}", rng.u32(..))));
        arguments.extend((self.plant == Some(Plant::Unfenced)).then(|| "--unfenced".into()));
        arguments.push(self.journal.path().into());
        arguments
    }

    fn request(&self, request: Request, rng: &mut Rng) -> Vec<OsString> {
        let verb = match request {
            Request::Handover => "handover",
            Request::Release => "release",
        };
        vec![verb.into(), LEASES[rng.usize(..LEASES.len())].0.into()]
    }

    fn stalled(&self, since: Duration) -> Result<Vec<String>> {
        let events = self.journal.events_since::<Event>(since)?;
        let wrote =
            |lease| events.iter().any(|(_, it)| it.what == What::Wrote && it.term.lease == lease);
        let stalled = LEASES.iter().filter(|(lease, _)| !wrote(*lease));
        Ok(stalled.map(|(lease, _)| format!("no command wrote under '{lease}'")).collect())
    }

    fn audit(&mut self, faulty: Duration) -> Result<Audit> {
        self.escapees.stop()?;
        for event in table::stored(&Sql::connect(&self.url)?)? {
            self.journal.record(&event)?;
        }
        Ok(audit::judge(&self.journal.events()?, faulty))
    }
}
