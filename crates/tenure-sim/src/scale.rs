//! What a large cluster of nodes asks of its store, counted in the simulator.

use std::fmt;
use std::time::Duration;

use rustix::time::{ClockId, clock_gettime};
use tenure_core::basis::{Call, Reply};
use tenure_core::records::{Answer, Request, Write};

pub use crate::world::nodes::measure;

/// About this many nodes share one file, and with it a share of the services.
pub const GROUP: usize = 50;

/// The cluster to simulate.
#[derive(Clone, Copy, Debug)]
pub struct Size {
    /// How many nodes; at least three.
    pub nodes: usize,
    /// How many services.
    pub services: usize,
}

/// Work that the store did.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Load {
    /// Calls and requests of every kind.
    pub calls: u64,
    /// Those that write, heartbeats included.
    pub commits: u64,
    /// Those that change a lease or a record.
    pub changes: u64,
    /// Records, leases, standbys and members returned.
    pub rows: u64,
    /// Keys and values of records, and the JSON of other calls, both ways.
    pub bytes: u64,
}

/// What followed the proved death of one node.
#[derive(Clone, Copy, Debug)]
pub struct Recovery {
    /// How many services it ran.
    pub moved: usize,
    /// The simulated time until all ran again.
    pub took: Duration,
    /// All that the store did until 2 ms after that, but for views.
    pub work: Load,
    /// The next view of every node.
    pub views: Load,
    /// The real processor time of the coordinator's largest round.
    pub longest_round: Duration,
}

/// The result of [`measure`].
#[derive(Clone, Copy, Debug)]
pub struct Figures {
    /// The cluster.
    pub size: Size,
    /// For how long the idle load was counted.
    pub window: Duration,
    /// The idle load, but for views.
    pub idle: Load,
    /// The nodes' periodic views in that time.
    pub idle_views: Load,
    /// The real processor time of the coordinator's largest round in a cold start.
    pub first_round: Duration,
    /// The recovery of a plain node.
    pub node: Recovery,
    /// The recovery of the coordinator.
    pub coordinator: Recovery,
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Meter {
    /// Whether to take the measures that are costly: the size of calls, and processor time.
    pub is_on: bool,
    pub work: Load,
    pub views: Load,
    pub longest_round: Duration,
}

pub(crate) fn processor_time() -> Duration {
    clock_gettime(ClockId::ThreadCPUTime).try_into().unwrap_or_default()
}

impl Load {
    pub(crate) fn count_call(&mut self, call: &Call, reply: &Reply, weigh: bool) {
        self.calls += 1;
        self.commits += u64::from(!call.is_read() && *call != Call::Sweep);
        self.changes += u64::from(matches!(call, Call::Write(_)));
        self.rows += match reply {
            Reply::Survey(_, standings) => 1 + standings.len(),
            Reply::Written(written) => 1 + written.outcomes.len() + written.stakes.len(),
            Reply::Overdue(members) => members.len(),
            Reply::Leases(leases) => leases.iter().map(|lease| 1 + lease.standbys.len()).sum(),
            _ => 1,
        } as u64;
        if weigh {
            self.bytes += serde_json::to_vec(&(call, reply)).map_or(0, |json| json.len() as u64);
        }
    }

    pub(crate) fn count_request(&mut self, request: &Request, answer: &Answer) {
        self.calls += 1;
        if let Request::Commit(commit) = request {
            (self.commits, self.changes) = (self.commits + 1, self.changes + 1);
            let sizes = commit.writes.iter().map(|write| match write {
                Write::Put { key, value } | Write::Append { prefix: key, value, .. } => {
                    key.len() + value.len()
                }
                Write::Delete { from, until } => from.len() + until.len(),
            });
            self.bytes += sizes.sum::<usize>() as u64;
        } else if let Answer::Page(page) = answer {
            self.rows += page.records.len() as u64;
            self.bytes +=
                page.records.iter().map(|it| (it.key.len() + it.value.len()) as u64).sum::<u64>();
        }
    }

    pub(crate) fn add(&mut self, other: Self, times: u64) {
        self.calls += other.calls * times;
        self.commits += other.commits * times;
        self.changes += other.changes * times;
        self.rows += other.rows * times;
        self.bytes += other.bytes * times;
    }
}

impl fmt::Display for Figures {
    fn fmt(&self, to: &mut fmt::Formatter<'_>) -> fmt::Result {
        let row = |to: &mut fmt::Formatter<'_>, what: &str, load: Load, divisor: f64| {
            write!(to, "{what:<34}")?;
            let counts = [load.calls, load.commits, load.rows, load.bytes];
            counts.iter().try_for_each(|&count| write!(to, "{:>12.0}", count as f64 / divisor))?;
            writeln!(to)
        };
        writeln!(to, "{} nodes and {} services, simulated", self.size.nodes, self.size.services)?;
        writeln!(to, "{:34}{:>12}{:>12}{:>12}{:>12}", "", "calls", "commits", "rows", "bytes")?;
        let mut all = self.idle;
        all.add(self.idle_views, 1);
        row(to, "idle, each second", all, self.window.as_secs_f64())?;
        row(to, "  of which views", self.idle_views, self.window.as_secs_f64())?;
        for (who, recovery) in [("a node", self.node), ("the coordinator", self.coordinator)] {
            row(to, &format!("recovery of {who}"), recovery.work, 1.0)?;
            row(to, "  the next view of every node", recovery.views, 1.0)?;
            let Recovery { moved, took, longest_round, .. } = recovery;
            writeln!(
                to,
                "  {moved} services moved in {took:.1?}; largest round {longest_round:.1?} of real processor time"
            )?;
        }
        writeln!(
            to,
            "largest round of the cold start: {:.1?} of real processor time",
            self.first_round
        )
    }
}
