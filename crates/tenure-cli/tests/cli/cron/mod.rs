//! Crontabs: `tenure cron`, and nodes that run them.

mod checking;
mod failover;
mod operating;
mod reloading;
mod running;
mod skew;
mod trust;

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde_json::Value;

use crate::harness::{LONG, Launch, Process, Site, until, wait_for};

/// Time fields for a job that runs only when a test asks for it.
const NEVER: &str = "0 0 30 2 *";

/// Writes down its start.
const NOTE: &str = "echo $TENURE_JOB $TENURE_SCHEDULED $TENURE_NODE $TENURE_ATTEMPT >>starts";

/// Writes down its process, and waits for the file `gate`.
const GATED: &str = "echo $$ >$TENURE_JOB.pid; until [ -e gate ]; do sleep 0.05; done";

/// A job that writes down its start each second.
fn ticking(options: &str) -> String {
    format!("# tenure: seconds {options}\n* * * * * * {NOTE}\n")
}

fn by_hand(options: &str, command: &str) -> String {
    format!("# tenure: {options}\n{NEVER} {command}\n")
}

#[derive(Clone, Debug)]
struct Start {
    job: String,
    scheduled: Timestamp,
    node: String,
    attempt: u32,
}

impl Site {
    /// Replaces a file in one step. Its jobs work in the site's folder, and send no mail.
    fn crontab(&self, file: &str, lines: &str) {
        self.write(".next", format!("HOME={}\nMAILTO=\"\"\n{lines}", self.home().display()));
        std::fs::rename(self.path(".next"), self.path(file)).unwrap();
    }

    fn serve_with(&self, label: &str, ttl: &str, options: &str) -> Launch {
        let serve = self.tenure("serve --http 127.0.0.1:0 --ttl").arg(ttl).words(options);
        serve.label(label).env("TZ", "UTC")
    }

    /// A node on the file `crontab` that cannot lapse.
    #[track_caller]
    fn cron_node(&self, label: &str) -> Process {
        self.enlist(label, self.serve_with(label, LONG, "--crontab crontab"))
    }

    /// Waits until the node's crontab is in force.
    #[track_caller]
    fn enlist(&self, label: &str, launch: Launch) -> Process {
        let node = self.join(label, launch);
        self.await_in_force(label, true);
        node
    }

    #[track_caller]
    fn await_in_force(&self, label: &str, in_force: bool) {
        until(&format!("{label} has the crontab in force: {in_force}"), || {
            let is_it = |node: &Value| node["id"] == label && node["in_force"] == in_force;
            self.look("cron list")["nodes"].as_array().unwrap().iter().any(is_it)
        });
    }

    #[track_caller]
    fn job(&self, name: &str) -> Value {
        let list = self.look("cron list");
        list["jobs"]
            .as_array()
            .unwrap()
            .iter()
            .find(|it| it["name"] == name)
            .cloned()
            .unwrap_or_default()
    }

    #[track_caller]
    fn ticks(&self, job: &str) -> Vec<Value> {
        serde_json::from_value(self.look(&format!("cron runs {job}"))).unwrap()
    }

    /// Waits for a tick with this outcome.
    #[track_caller]
    fn tick(&self, job: &str, outcome: &str) -> Value {
        let found = || self.ticks(job).into_iter().rfind(|tick| tick["outcome"] == outcome);
        wait_for(&format!("a tick of {job} is {outcome}"), found)
    }

    /// Runs a job by hand, to its end.
    #[track_caller]
    fn run_job(&self, job: &str) -> Value {
        let finished = self.tenure("cron run --wait --json").arg(job).finish();
        let tick = finished.json()[0].take();
        finished.exits(i32::from(tick["outcome"] != "succeeded"));
        tick
    }

    /// Starts a job that writes its process to `JOB.pid`, and returns that.
    #[track_caller]
    fn start_job(&self, job: &str) -> u32 {
        self.write(&format!("{job}.pid"), "");
        self.order(&format!("cron run {job}"));
        self.pid(job)
    }

    #[track_caller]
    fn pid(&self, name: &str) -> u32 {
        wait_for(&format!("{name} starts"), || {
            self.read(&format!("{name}.pid")).trim().parse().ok()
        })
    }

    fn starts(&self) -> Vec<Start> {
        let parse = |line: &str| {
            let [job, scheduled, node, attempt] = line.split(' ').collect::<Vec<_>>()[..] else {
                panic!("{line}");
            };
            let (scheduled, attempt) = (scheduled.parse().unwrap(), attempt.parse().unwrap());
            Start { job: job.into(), scheduled, node: node.into(), attempt }
        };
        self.read("starts").lines().map(parse).collect()
    }

    /// Waits for `count` further starts of some kind.
    #[track_caller]
    fn await_starts(&self, count: usize, kind: impl Fn(&Start) -> bool) {
        let before = self.starts().len();
        until("jobs start", || {
            self.starts()[before..].iter().filter(|it| kind(it)).count() >= count
        });
    }

    /// No tick of a job that runs each second has started twice, or is missing from its history.
    #[track_caller]
    fn assert_accounted(&self, job: &str) {
        let (starts, ticks) = (self.starts(), self.ticks(job));
        let mut seen = BTreeSet::new();
        for start in starts.iter().filter(|start| start.job == job) {
            assert!(seen.insert(start.scheduled), "{start:?} is the second of its tick");
            let is_it = |tick: &Value| instant(&tick["scheduled"]) == start.scheduled;
            assert!(ticks.iter().any(|it| is_it(it) && it["node"] == *start.node), "{start:?}");
        }
        assert!(!seen.is_empty());
        for [before, after] in ticks.array_windows() {
            let last = if before["through"].is_null() { "scheduled" } else { "through" };
            let gap = instant(&after["scheduled"]).duration_since(instant(&before[last]));
            assert_eq!(gap.as_secs(), 1, "between {before} and {after}");
        }
    }
}

#[track_caller]
fn instant(text: &Value) -> Timestamp {
    text.as_str().unwrap().parse().unwrap()
}
