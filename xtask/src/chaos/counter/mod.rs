//! What the commands of every workload do: each lease guards a counter.

mod audit;
mod escapee;
mod table;
mod worker;

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use clap::ValueEnum;
use fastrand::Rng;
use serde::{Deserialize, Serialize};
use tenure::Capability;

use self::escapee::Escapees;
use self::table::Fence;
pub use self::worker::Worker;
use super::journal::Journal;
use super::store::Store;
use super::workload::{Audit, words};
use crate::sql::Sql;

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Plant {
    /// Writers skip the fence
    Unfenced,
    /// Commands run under `lock --on-loss finish`; or one node is in a cluster of its own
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

/// One command that showed life.
pub struct Run {
    pub lease: String,
    pub host: String,
    pub token: i64,
}

pub struct Counters {
    leases: Vec<&'static str>,
    url: String,
    journal: Journal,
    fence: Fence,
    xtask: PathBuf,
    escapees: Escapees,
}

impl Counters {
    pub fn start(
        leases: Vec<&'static str>,
        store: &Store,
        journal: &Journal,
        plant: Option<Plant>,
        rng: Rng,
    ) -> Result<Self> {
        let fence = match plant {
            Some(Plant::Unfenced) => Fence::None,
            _ if store.kind().has(Capability::SqlFence) => Fence::Store,
            _ => Fence::Tokens,
        };
        let url = store.counters_url();
        table::create(&Sql::connect(url)?, &leases)?;
        let journal = Journal::open(journal.path())?;
        let escapees = Escapees::start(&leases, url, &journal, fence, rng)?;
        let xtask = std::env::current_exe()?;
        Ok(Self { leases, url: url.into(), journal, fence, xtask, escapees })
    }

    /// The command to supervise. More of a [`Worker`]'s options may follow.
    pub fn worker(&self, seed: u32) -> Vec<OsString> {
        let mut command = words("env -u LD_PRELOAD");
        command.push(self.xtask.clone().into());
        command.extend(words(
            &format!("worker --seed {seed} --fence {:?}", self.fence).to_lowercase(),
        ));
        command.push(self.journal.path().into());
        command
    }

    /// The commands that have shown life since then, in the order of their first signs.
    pub fn runs(&self, since: Duration) -> Result<Vec<Run>> {
        let (mut runs, mut seen) = (Vec::new(), BTreeSet::new());
        for (_, Event { what, who, term }) in self.journal.events_since(since)? {
            if what == What::Alive && seen.insert((who.clone(), term.clone())) {
                let host = who.split('/').next().unwrap_or_default().into();
                runs.push(Run { lease: term.lease, host, token: term.token });
            }
        }
        Ok(runs)
    }

    pub fn stalled(&self, since: Duration) -> Result<Vec<String>> {
        let events = self.journal.events_since::<Event>(since)?;
        let wrote =
            |lease| events.iter().any(|(_, it)| it.what == What::Wrote && it.term.lease == lease);
        let stalled = self.leases.iter().filter(|lease| !wrote(**lease));
        Ok(stalled.map(|lease| format!("no command wrote under '{lease}'")).collect())
    }

    pub fn audit(&mut self, faulty: Duration) -> Result<Audit> {
        self.escapees.stop()?;
        for event in table::stored(&Sql::connect(&self.url)?, &self.leases)? {
            self.journal.record(&event)?;
        }
        Ok(audit::judge(&self.journal.events()?, faulty))
    }
}
