//! Three `tenure serve` at the default timings, each the preferred node of two services.

use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::path::PathBuf;
use std::process::Stdio;
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

use super::rig::Rig;
use crate::process::{self, Family, Process, wait_until};
use crate::sql::StoreKind;
use crate::status::Status;

pub const NODES: usize = 3;
pub const SERVICES_EACH: usize = 2;
const PATIENCE: Duration = Duration::from_secs(60);
/// A node acts as coordinator only once it has been up for a second.
const SETTLE: Duration = Duration::from_millis(1200);

/// The first output of a service's command.
struct Start {
    service: String,
    node: usize,
    at: Instant,
}

pub struct Trio<'a> {
    rig: &'a Rig,
    url: String,
    config: PathBuf,
    nodes: Vec<Family>,
    report: Sender<Start>,
    starts: Receiver<Start>,
}

impl<'a> Trio<'a> {
    pub fn start(rig: &'a Rig, kind: StoreKind) -> Result<Self> {
        let table = |(node, service)| {
            format!(
                "[service.{service}]
                 command = 'echo $TENURE_LEASE; exec sleep 600'
                 prefer = '{}'
                 failback = '100ms'\n",
                label(node)
            )
        };
        let config = rig.fresh_path();
        fs::write(&config, String::from_iter(homes().map(table)))?;
        let (url, (report, starts)) = (rig.fresh_store(kind)?, mpsc::channel());
        let mut trio = Self { rig, url, config, nodes: Vec::new(), report, starts };
        trio.nodes = (0..NODES).map(|node| trio.spawn(node)).collect::<Result<_>>()?;
        Ok(trio)
    }

    pub fn restart(&mut self, node: usize) -> Result<()> {
        self.nodes[node] = self.spawn(node)?;
        Ok(())
    }

    /// Waits until each service runs on its own node, and any node could coordinate. Returns the one
    /// that does.
    pub fn settle(&self) -> Result<usize> {
        let ask = || Status::ask(self.rig.tenure(&self.url));
        wait_until("every service is on its preferred node", PATIENCE, || {
            thread::sleep(Duration::from_millis(50));
            Ok(is_whole(&ask()?))
        })
        .with_context(|| fs::read_to_string(self.log()).unwrap_or_default())?;
        thread::sleep(SETTLE);
        let status = ask()?;
        ensure!(is_whole(&status), "an idle cluster changed: {status:?}");
        self.starts.try_iter().for_each(drop);
        let coordinator = (0..NODES).find(|&node| status.coordinator == Some(label(node)));
        coordinator.context("no node coordinates")
    }

    /// The time from `fault` until the last of a node's services has started on another.
    pub fn recovered_after(&self, node: usize, fault: Instant) -> Result<Duration> {
        let mut awaited: Vec<_> = homes().filter(|it| it.0 == node).map(|it| it.1).collect();
        let mut last = fault;
        while !awaited.is_empty() {
            let start =
                self.starts.recv_timeout(PATIENCE).context("a service was not recovered")?;
            let is_due = start.at > fault && start.node != node && awaited.contains(&start.service);
            ensure!(is_due, "'{}' started on {} for no reason", start.service, label(start.node));
            awaited.retain(|service| *service != start.service);
            last = last.max(start.at);
        }
        Ok(last - fault)
    }

    pub fn tree(&self, node: usize) -> Vec<Process> {
        process::tree(&self.nodes[node].0)
    }

    fn spawn(&self, node: usize) -> Result<Family> {
        let mut serve = self.rig.tenure(&self.url);
        serve.args(["serve", "--id", &label(node), "--config"]).arg(&self.config);
        let log = File::options().create(true).append(true).open(self.log())?;
        let mut family =
            Family::spawn(serve.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(log))?;
        let lines = BufReader::new(family.0.stdout.take().context("no pipe")?).lines();
        let report = self.report.clone();
        thread::spawn(move || {
            for service in lines.map_while(Result::ok) {
                _ = report.send(Start { service, node, at: Instant::now() });
            }
        });
        Ok(family)
    }

    fn log(&self) -> PathBuf {
        self.config.with_extension("log")
    }
}

fn label(node: usize) -> String {
    format!("node{node}")
}

/// Each service, after the node that it prefers.
fn homes() -> impl Iterator<Item = (usize, String)> {
    (0..NODES * SERVICES_EACH).map(|number| (number % NODES, format!("service{number}")))
}

fn is_whole(status: &Status) -> bool {
    let is_home = |(node, name): (usize, String)| {
        status
            .service(&name)
            .is_some_and(|it| it.state == "running" && it.node == Some(label(node)))
    };
    (0..NODES).all(|node| status.states_of(&label(node)) == ["active"]) && homes().all(is_home)
}
