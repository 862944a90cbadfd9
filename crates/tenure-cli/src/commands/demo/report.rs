//! What the demo saw of the takeover.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::Serialize;
use tenure::Name;
use tenure::cron::RunRecord;

/// One start of the service, as its command told of it.
#[derive(Clone, Serialize)]
pub struct Start {
    pub node: String,
    pub token: u64,
    pub process: u32,
    /// Whether the process of the start before it was gone.
    pub alone: bool,
}

#[derive(Serialize)]
pub struct Report {
    pub before: Start,
    pub after: Start,
    pub takeover_ms: f64,
    pub queue_pause_ms: f64,
    pub messages_sent: u64,
    pub messages_queued_at_kill: usize,
    pub messages_lost: usize,
    pub messages_repeated: u64,
    /// How many of the job's ticks had each outcome.
    pub ticks: BTreeMap<String, usize>,
    /// The node that ran the first tick after the kill.
    pub job_node: Name,
}

impl Start {
    pub fn parse(line: &str) -> Option<Self> {
        let [node, token, process, old] = line.split(' ').collect::<Vec<_>>().try_into().ok()?;
        let (token, process) = (token.parse().ok()?, process.parse().ok()?);
        Some(Self { node: node.to_owned(), token, process, alone: old == "gone" })
    }
}

impl Report {
    pub fn is_sound(&self) -> bool {
        self.after.alone && self.after.token > self.before.token && self.messages_lost == 0
    }

    pub fn rows(&self) -> [[String; 2]; 3] {
        let Self { before, after, takeover_ms, queue_pause_ms, job_node, .. } = self;
        let service = format!(
            "ran on {} after {takeover_ms:.0} ms. The old process, {}, was {} by then",
            after.node,
            before.process,
            if after.alone { "gone" } else { "STILL ALIVE" },
        );
        let ticks: Vec<_> = self.ticks.iter().map(|(it, count)| format!("{count} {it}")).collect();
        let job = format!("had its next run on {job_node}. Its ticks so far: {}", ticks.join(", "));
        let queue = format!(
            "took messages again after {queue_pause_ms:.0} ms. Of {} sent, {} were in it at the \
             kill; {} lost, {} delivered twice",
            self.messages_sent,
            self.messages_queued_at_kill,
            self.messages_lost,
            self.messages_repeated,
        );
        [("service", service), ("job", job), ("queue", queue)].map(|(it, text)| [it.into(), text])
    }
}

pub fn tally(runs: &[RunRecord]) -> BTreeMap<String, usize> {
    let mut ticks = BTreeMap::new();
    runs.iter().for_each(|run| *ticks.entry(run.outcome.to_string()).or_default() += 1);
    ticks
}

pub fn millis(time: Duration) -> f64 {
    time.as_micros() as f64 / 1000.0
}
