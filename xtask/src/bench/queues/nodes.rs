//! Nodes at their default settings, on a PostgreSQL of their own that has its default settings too.

use std::fs::{self, File};
use std::path::PathBuf;
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result};
use tenure::queue::{Client, ClientOptions, Group, Policy};
use tenure::{Cluster, Store};
use tenure_lab::Postgres;
use tokio::time::{sleep, timeout};

use crate::bench::distance::Distance;
use crate::bench::rig::{self, Rig};
use crate::process::Family;

/// The sandbox has a network of its own, so these are free.
const FIRST_PORT: usize = 6100;
const PATIENCE: Duration = Duration::from_secs(60);

pub struct Nodes<'a> {
    // Dropped before their store.
    pub processes: Vec<Family>,
    pub url: String,
    rig: &'a Rig,
    cluster: Cluster,
    log: PathBuf,
    pub postgres: Postgres,
}

impl<'a> Nodes<'a> {
    pub async fn start(rig: &'a Rig, count: usize, distance: Distance) -> Result<Self> {
        let postgres = rig::ordinary_postgres()?;
        let url = distance.reach(&postgres.fresh_database()?)?;
        let (cluster, log) = (Store::open(&url).await?.cluster("default")?, rig.fresh_path());
        let mut nodes = Self { processes: Vec::new(), url, rig, cluster, log, postgres };
        nodes.processes = (0..count).map(|node| nodes.spawn(node)).collect::<Result<_>>()?;
        nodes.settle().await?;
        Ok(nodes)
    }

    /// It goes to the owner, as a RabbitMQ client of one node goes to the queue's leader.
    pub async fn client(&self) -> Result<Client> {
        let options = ClientOptions::new((0..self.processes.len()).map(address));
        Ok(Client::connect(options.policy(Policy::Owner)).await?)
    }

    pub fn restart(&mut self, node: usize) -> Result<()> {
        self.processes[node] = self.spawn(node)?;
        Ok(())
    }

    /// Waits until every node serves, and returns the owner of `default`.
    pub async fn settle(&self) -> Result<usize> {
        let wait = async {
            loop {
                if let Some(owner) = self.owner_if_whole().await? {
                    return Ok(owner);
                }
                sleep(Duration::from_millis(20)).await;
            }
        };
        let log = || fs::read_to_string(&self.log).unwrap_or_default();
        timeout(PATIENCE, wait)
            .await
            .with_context(|| format!("the nodes did not start: {}", log()))?
    }

    async fn owner_if_whole(&self) -> Result<Option<usize>> {
        let (mut topology, count) = (self.cluster.queue_topology().await?, self.processes.len());
        let seat = topology.groups.remove(&Group::default());
        let seat = seat.filter(|seat| count == 1 || seat.failover.is_some());
        let owner = seat.and_then(|seat| seat.owner).filter(|_| topology.servers.len() == count);
        Ok(owner.and_then(|owner| (0..count).find(|&node| address(node) == owner.address)))
    }

    fn spawn(&self, node: usize) -> Result<Family> {
        let mut serve = self.rig.tenure(&self.url);
        serve.args(["serve", "--id", &format!("node{node}"), "--stomp", &address(node)]);
        let log = File::options().create(true).append(true).open(&self.log)?;
        Family::spawn(serve.stdin(Stdio::null()).stdout(Stdio::null()).stderr(log))
    }
}

pub fn address(node: usize) -> String {
    format!("127.0.0.1:{}", FIRST_PORT + node)
}
