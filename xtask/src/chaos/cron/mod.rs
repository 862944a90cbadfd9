//! The workload of `tenure serve --crontab`: a node on each host, and jobs that are due every second.

mod audit;
mod crontab;
mod ledger;

use std::cell::Cell;
use std::ffi::OsString;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use fastrand::Rng;
use tenure::cron::{Listing, Timestamp};
use tenure::{Cluster, Store};
use tokio::runtime::Runtime;
use tokio::time::timeout;

use self::crontab::{Crontab, EXCLUSIVE};
use self::ledger::Ledger;
use super::counter::Plant;
use super::faults::{Fault, Part};
use super::journal::Journal;
use super::workload::{Audit, Order, Request, Workload, serve, words};
use super::{HOSTS, PATIENCE, host};

/// A look at the cluster holds up the schedule of faults, so it is given up after this long.
const GLANCE: Duration = Duration::from_millis(150);

pub struct Cron {
    crontab: Crontab,
    ledger: Ledger,
    plant: Option<Plant>,
    /// The first and the last second whose ticks must be accounted for.
    span: (Cell<Option<i64>>, Cell<i64>),
    cluster: Cluster,
    runtime: Runtime,
}

impl Cron {
    pub fn start(url: &str, journal: &Journal, plant: Option<Plant>) -> Result<Self> {
        ensure!(plant != Some(Plant::Unfenced), "no job of this workload uses the fence");
        let crontab = Crontab::create(journal.path().parent().context("no folder")?)?;
        let runtime = crate::runtime()?;
        let cluster = runtime.block_on(Store::open(url))?.cluster("default")?;
        let ledger = Ledger::follow(cluster.cron()?)?;
        Ok(Self { crontab, ledger, plant, span: Default::default(), cluster, runtime })
    }

    fn within<T>(
        &self,
        limit: Duration,
        read: impl Future<Output = tenure::Result<T>>,
    ) -> Result<T> {
        Ok(self.runtime.block_on(async { timeout(limit, read).await })??)
    }

    fn list(&self) -> Result<Listing> {
        self.within(PATIENCE, self.cluster.cron()?.list())
    }
}

impl Workload for Cron {
    fn roles(&self) -> usize {
        1
    }

    fn member(&self, host: usize, _: usize, _: &mut Rng) -> Vec<OsString> {
        let is_apart = self.plant == Some(Plant::Overlap) && host == 0;
        serve(is_apart, "--stomp off --crontab", &self.crontab.path())
    }

    fn order(&self, request: Request, rng: &mut Rng) -> Option<Order> {
        let node = host::name(rng.u8(..HOSTS).into());
        let (give, undo) = match request {
            Request::Handover => ("handover tenure/coordinator".into(), None),
            Request::Release => (format!("release tenure/job/{EXCLUSIVE}"), None),
            Request::DrainNode => {
                (format!("node drain {node} --no-wait"), Some(format!("node resume {node}")))
            }
            Request::StopNode => (format!("node stop {node} --no-wait"), None),
            _ => return None,
        };
        Some(Order { give: words(&give), undo: undo.as_deref().map(words) })
    }

    fn stalled(&self, since: Duration) -> Result<Vec<String>> {
        let starts = self.crontab.starts()?;
        let has_started = |job: &String| starts.iter().any(|it| it.job == *job && it.at > since);
        let stalled: Vec<_> =
            crontab::jobs().map(|it| it.0).filter(|it| !has_started(it)).collect();
        if stalled.is_empty() && self.span.0.get().is_none() {
            self.span.0.set(starts.iter().map(|start| start.tick).max());
        }
        Ok(stalled.into_iter().map(|job| format!("'{job}' has not started")).collect())
    }

    fn audit(&mut self, faulty: Duration) -> Result<Audit> {
        let span = self.span.0.get().context("no job ever started")?..=self.span.1.get();
        let (starts, records) = (self.crontab.starts()?, self.ledger.finish()?);
        let mut audit = audit::judge(&starts, &records, span, faulty);
        audit.violations.extend(self.crontab.collisions()?);
        Ok(audit)
    }

    fn own_faults(&self) -> Vec<Fault> {
        let mut faults = vec![Fault::KillCoordinator, Fault::KillTwoNodes, Fault::Reload];
        faults.push(Fault::Kill(Part::Sentinel));
        faults.extend([Request::DrainNode, Request::StopNode].map(Fault::Ask));
        faults
    }

    fn coordinator(&self) -> Option<usize> {
        let overview = self.within(GLANCE, self.cluster.controller().ok()?.overview()).ok()?;
        let label = overview.coordinator?;
        (0..HOSTS.into()).find(|&number| host::name(number) == label.as_str())
    }

    fn reconfigure(&mut self, rng: &mut Rng) -> Result<()> {
        self.crontab.write(rng.u8(..3))
    }

    fn unsettled(&self) -> Result<Vec<String>> {
        let nodes = match self.list() {
            Ok(listing) => listing.nodes,
            Err(error) => return Ok(vec![format!("{error:#}")]),
        };
        let hosts = (usize::from(self.plant.is_some())..HOSTS.into()).map(host::name);
        let amiss = hosts.filter(|host| {
            let own = nodes.iter().filter(|node| node.id == host.as_str());
            !own.map(|node| node.in_force && node.takes_work).eq([true])
        });
        Ok(amiss
            .map(|host| format!("{host} has no one working node with the crontab in force"))
            .collect())
    }

    fn audit_moves(&self, _: Duration) -> Result<Audit> {
        self.span.1.set(Timestamp::now().as_second() - 1);
        Ok(Audit::default())
    }
}
