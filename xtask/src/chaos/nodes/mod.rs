//! The workload of `tenure serve`: a node on each host, and services that each raise a counter.

mod audit;
mod services;

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::Command;
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result};
use fastrand::Rng;
use tenure::Store;
use tenure::node::{Controller, NodeState, Overview, ServiceState};
use tokio::runtime::Runtime;
use tokio::time::timeout;

use self::services::{ConfigFile, HOMING, SERVICES, STRAYING_HOSTS};
use super::counter::{Counters, Plant};
use super::faults::{Fault, Part};
use super::journal::{self, Journal};
use super::workload::{Audit, Order, Request, Workload, serve, words};
use super::{HOSTS, PATIENCE, host};
use crate::sandbox::Inside;
use crate::status::Status;

/// A look at the cluster holds up the schedule of faults, so it is given up after this long.
const GLANCE: Duration = Duration::from_millis(150);
/// Time for each running command to give many signs of life.
const ROLL_CALL: Duration = Duration::from_millis(400);
/// All that the store keeps.
const EVENTS: u32 = 10_000;

pub struct Nodes {
    counters: Counters,
    config: ConfigFile,
    plant: Option<Plant>,
    url: String,
    binary: PathBuf,
    /// For aiming faults.
    controller: Controller,
    runtime: Runtime,
}

impl Nodes {
    pub fn start(
        store: &super::Store,
        journal: &Journal,
        plant: Option<Plant>,
        inside: &Inside,
        mut rng: Rng,
    ) -> Result<Self> {
        let names = SERVICES.map(|(name, _)| name).into();
        let url = store.url();
        let counters = Counters::start(names, store, journal, plant, rng.fork())?;
        let path = journal.path().with_file_name("services.toml");
        let config = ConfigFile::create(path, &counters, &mut rng)?;
        let runtime = crate::runtime()?;
        let controller = runtime.block_on(Store::open(url))?.cluster("default")?.controller()?;
        let (url, binary) = (url.into(), inside.binary.clone());
        Ok(Self { counters, config, plant, url, binary, controller, runtime })
    }

    fn glance(&self) -> Option<Overview> {
        self.runtime
            .block_on(async { timeout(GLANCE, self.controller.overview()).await.ok()?.ok() })
    }
}

impl Workload for Nodes {
    fn roles(&self) -> usize {
        1
    }

    fn member(&self, host: usize, _: usize, _: &mut Rng) -> Vec<OsString> {
        let is_apart = self.plant == Some(Plant::Overlap) && host == 0;
        serve(is_apart, "--stomp off --config", &self.config.path)
    }

    fn order(&self, request: Request, rng: &mut Rng) -> Option<Order> {
        let overview = self.glance()?;
        let running = overview.services.iter().filter(|it| it.state == ServiceState::Running);
        let service = rng.choice(Vec::from_iter(running))?;
        let node = overview.node(service.node_id?).filter(|it| it.state == NodeState::Active)?;
        let (service, node) = (service.name.as_str(), node.id.as_str());
        let (give, undo) = match request {
            // Nobody stands by for a service.
            Request::Handover => ("handover tenure/coordinator".into(), None),
            Request::Release => (format!("release {service}"), None),
            Request::DrainNode => {
                (format!("node drain {node}"), Some(format!("node resume {node}")))
            }
            Request::StopNode => (format!("node stop {node}"), None),
            Request::MoveService if service == HOMING => return None,
            Request::MoveService => (format!("service move {service}"), None),
            Request::RestartService => (format!("service restart {service}"), None),
            Request::StopService => {
                let start = format!("service start {service} --no-wait");
                (format!("service stop {service}"), Some(start))
            }
        };
        Some(Order { give: words(&give), undo: undo.as_deref().map(words) })
    }

    fn stalled(&self, since: Duration) -> Result<Vec<String>> {
        self.counters.stalled(since)
    }

    fn audit(&mut self, faulty: Duration) -> Result<Audit> {
        self.counters.audit(faulty)
    }

    fn own_faults(&self) -> Vec<Fault> {
        use Request::*;
        let mut faults = vec![Fault::KillCoordinator, Fault::KillTwoNodes, Fault::Reload];
        faults.extend([Part::OneGuard, Part::Sentinel].map(Fault::Kill));
        faults.extend(
            [DrainNode, StopNode, MoveService, RestartService, StopService].map(Fault::Ask),
        );
        faults
    }

    fn coordinator(&self) -> Option<usize> {
        let label = self.glance()?.coordinator?;
        (0..HOSTS.into()).find(|&number| host::name(number) == label.as_str())
    }

    fn may_stray_on(&self, host: usize) -> bool {
        STRAYING_HOSTS.contains(&host)
    }

    fn reconfigure(&mut self, rng: &mut Rng) -> Result<()> {
        self.config.change_one_command(&self.counters, rng)
    }

    fn unsettled(&self) -> Result<Vec<String>> {
        let mut tenure = Command::new(&self.binary);
        tenure.env("TENURE_STORE", &self.url);
        let status = match Status::ask(tenure) {
            Ok(status) => status,
            Err(error) => return Ok(vec![format!("{error:#}")]),
        };
        let since = journal::now();
        thread::sleep(ROLL_CALL);
        let hosts: Vec<_> = (0..HOSTS.into()).map(host::name).collect();
        let services = SERVICES.map(|(name, _)| name);
        Ok(audit::unsettled(&status, &hosts, &services, &self.counters.runs(since)?))
    }

    fn audit_moves(&self, faulty: Duration) -> Result<Audit> {
        let read = async { timeout(PATIENCE, self.controller.events(EVENTS)).await };
        let entries = self.runtime.block_on(read).context("the store did not answer")??;
        let history: Vec<_> = entries.into_iter().map(|entry| entry.event).collect();
        Ok(audit::judge_moves(&self.counters.runs(Duration::ZERO)?, &history, faulty))
    }
}
