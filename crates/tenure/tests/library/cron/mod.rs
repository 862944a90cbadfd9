//! Scheduled jobs on the memory store.

mod failures;
mod operating;
mod options;
mod versions;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tenure::cron::{
    Cron, Crontab, Exit, Job, JobStatus, Notice, Options, Outcome, Run, RunRecord, Schedule,
    TimeZone, Timestamp, When,
};
use tenure::memory::{Host, Memory};
use tenure::node::{Node, Order};
use tenure::{Name, Token};

use crate::cluster;

const DAY: i32 = 24 * 3600;
const EVERY_SECOND: &str = "* * * * * *";
const EVERY_TEN_SECONDS: &str = "*/10 * * * * *";
const NEVER_SOON: &str = "0 0 1 1 *";

fn name(text: &str) -> Name {
    Name::new(text).unwrap()
}

const fn seconds(count: u64) -> Duration {
    Duration::from_secs(count)
}

async fn wait(count: u64) {
    tokio::time::sleep(seconds(count)).await;
}

/// A job as a test describes it.
#[derive(Clone)]
struct Line {
    name: String,
    fields: &'static str,
    options: Options,
    takes: Duration,
    hook_takes: Duration,
    revision: &'static str,
}

fn line(name: &str, fields: &'static str) -> Line {
    let (options, takes) = (Options::default(), Duration::from_millis(10));
    Line { name: name.to_owned(), fields, options, takes, hook_takes: Duration::ZERO, revision: "" }
}

impl Line {
    fn with(self, options: Options) -> Self {
        Self { options, ..self }
    }

    fn taking(self, count: u64) -> Self {
        Self { takes: seconds(count), ..self }
    }
}

#[derive(Clone, Debug)]
struct Started {
    job: String,
    tick: Timestamp,
    attempt: u32,
    node: String,
    token: Token,
    revision: &'static str,
    /// How many runs of the job there were, with this one.
    abreast: usize,
}

/// What the jobs of a test did.
#[derive(Default)]
struct Stage {
    starts: Vec<Started>,
    /// Each run in progress holds a clone.
    running: BTreeMap<String, Arc<()>>,
    broken: Vec<&'static str>,
    hooks: Vec<RunRecord>,
    notices: Vec<Notice>,
}

async fn act(stage: Arc<Mutex<Stage>>, line: Line, run: Run) -> Exit {
    let (node, token) = (run.node().as_str().to_owned(), run.term().token());
    let (_presence, is_broken) = {
        let mut stage = stage.lock().unwrap();
        let presence = stage.running.entry(line.name.clone()).or_default().clone();
        let (tick, attempt, abreast) =
            (run.scheduled(), run.attempt(), Arc::strong_count(&presence) - 1);
        let is_broken = stage.broken.contains(&&*node);
        let Line { name: job, revision, .. } = line;
        stage.starts.push(Started { job, tick, attempt, node, token, revision, abreast });
        (presence, is_broken)
    };
    tokio::select! {
        () = tokio::time::sleep(line.takes) => {}
        _ = run.stopping() => {}
    }
    if is_broken { Exit::status(3).with_output("no disk") } else { Exit::status(0) }
}

/// A cluster in which no attempt at a tick may ever start twice.
struct Site {
    memory: Memory,
    stage: Arc<Mutex<Stage>>,
    lines: Vec<Line>,
    nodes: BTreeMap<String, (Host, Node)>,
}

impl Site {
    async fn start(labels: &[&str], lines: impl IntoIterator<Item = Line>) -> Self {
        let (memory, lines) = (Memory::new(), lines.into_iter().collect());
        let mut site = Self { memory, stage: Arc::default(), lines, nodes: BTreeMap::new() };
        for label in labels {
            site.add(label).await;
        }
        // The store's clock starts on a multiple of ten seconds, and tests act between ticks.
        tokio::time::sleep(Duration::from_millis(2500)).await;
        site
    }

    fn crontab(&self) -> Crontab {
        let jobs = self.lines.iter().map(|line| {
            let when = Schedule::parse(line.fields, TimeZone::UTC).map_or(When::Start, When::from);
            let (stage, hooks, acted) = (self.stage.clone(), self.stage.clone(), line.clone());
            let job = Job::new(&line.name, when, move |run| act(stage.clone(), acted.clone(), run));
            let job = job.unwrap().options(line.options.clone()).unwrap().revision(line.revision);
            let hook_takes = line.hook_takes;
            job.on_failure(move |_, record| {
                hooks.lock().unwrap().hooks.push(record);
                tokio::time::sleep(hook_takes)
            })
        });
        Crontab::new(jobs).unwrap()
    }

    async fn add(&mut self, label: &str) {
        self.add_with(label, self.crontab()).await;
    }

    async fn add_with(&mut self, label: &str, crontab: Crontab) {
        let (host, stage) = (self.memory.host(), self.stage.clone());
        let builder =
            Node::builder(&cluster(&host), label).unwrap().label(name("host"), name(label));
        let builder = builder.on_cron(move |it| stage.lock().unwrap().notices.push(it.clone()));
        self.nodes
            .insert(label.to_owned(), (host, builder.crontab(crontab).start().await.unwrap()));
        crate::settle().await;
    }

    fn reload(&self, label: &str) {
        self.nodes[label].1.set_crontab(self.crontab());
    }

    /// Ends a node as a power cut does: the store hears nothing more of it.
    fn kill(&mut self, label: &str) {
        self.nodes.remove(label).unwrap().0.fail(tenure::memory::Fault::Silent);
    }

    async fn shut_down(&mut self, label: &str) {
        self.nodes.remove(label).unwrap().1.shutdown().await.unwrap();
    }

    /// Gives an order about nodes, and a second for it to take effect.
    async fn order(&self, order: Order) {
        let controller = cluster(&self.memory.host()).controller().unwrap();
        _ = controller.order(&order, &name("tester")).await.unwrap();
        wait(1).await;
    }

    fn host(&self, label: &str) -> &Host {
        &self.nodes[label].0
    }

    fn stage(&self) -> std::sync::MutexGuard<'_, Stage> {
        self.stage.lock().unwrap()
    }

    fn starts(&self, job: &str) -> Vec<Started> {
        self.stage().starts.iter().filter(|start| start.job == job).cloned().collect()
    }

    fn cron(&self) -> Cron {
        cluster(&self.memory.host()).cron().unwrap()
    }

    async fn status(&self, job: &str) -> JobStatus {
        self.cron().list().await.unwrap().jobs.into_iter().find(|it| it.name == job).unwrap()
    }

    async fn node_of(&self, job: &str) -> String {
        self.status(job).await.node.unwrap().as_str().to_owned()
    }

    async fn runs(&self, job: &str) -> Vec<RunRecord> {
        self.cron().runs(Some(&name(job)), 10_000).await.unwrap()
    }

    async fn outcomes(&self, job: &str) -> Vec<Outcome> {
        self.runs(job).await.iter().map(|run| run.outcome).collect()
    }

    /// Checks that the job's ticks, one in every `period` seconds up to now, are all on record, and
    /// that the record agrees with what started. Returns how many had each outcome.
    async fn audit(&self, job: &str, period: i64) -> BTreeMap<Outcome, usize> {
        let (runs, now) = (self.runs(job).await, self.cron().list().await.unwrap().now.as_second());
        let started: BTreeSet<_> = self.starts(job).iter().map(|start| start.tick).collect();
        let (mut next, mut counts) = (runs[0].scheduled.as_second(), BTreeMap::new());
        for run in &runs {
            assert_eq!(run.scheduled.as_second(), next, "a tick is not accounted for: {run}");
            next = run.through.unwrap_or(run.scheduled).as_second() + period;
            let has_started = started.contains(&run.scheduled);
            match run.outcome {
                Outcome::Missed | Outcome::Skipped => assert!(!has_started, "{run}"),
                Outcome::Succeeded | Outcome::Failed => assert!(has_started, "{run}"),
                _ => {}
            }
            *counts.entry(run.outcome).or_default() += 1;
        }
        assert!(next >= now, "the job has stalled, {} s ago", now - next);
        counts
    }
}

impl Drop for Site {
    fn drop(&mut self) {
        if std::thread::panicking() {
            return;
        }
        let (stage, mut seen) = (self.stage(), BTreeSet::new());
        for start in &stage.starts {
            let line = self.lines.iter().find(|line| line.name == start.job);
            let is_local = line.is_some_and(|it| it.options.local || it.fields == "@reboot");
            let tick = (&start.job, start.tick, start.attempt, is_local.then_some(&start.node));
            assert!(seen.insert(tick), "it started twice: {start:?}");
        }
    }
}
