//! The workload of queues: a node on each host, and clients that pass numbered messages.

mod clients;
mod ledger;
mod outbox;

use std::ffi::OsString;
use std::fs;
use std::net::Ipv4Addr;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, ensure};
use fastrand::Rng;
use tenure::queue::{Group, Topology};
use tenure::{Cluster, Store};
use tenure_lab::Relay;
use tokio::runtime::Runtime;
use tokio::time::timeout;

use self::clients::{Clients, GROUPS, LOGIN};
use super::counter::Plant;
use super::faults::{Fault, Part, RelayFault};
use super::host::{self, Host};
use super::journal::Journal;
use super::workload::{Audit, Order, Request, Workload, serve, words};
use super::{HOSTS, Options};

/// A look at the cluster holds up the schedule of faults, so it is given up after this long.
const GLANCE: Duration = Duration::from_millis(150);
/// That of the first host's node. On SQLite the hosts share a network.
const FIRST_PORT: u16 = 6100;
/// Longer than any overlap of faults, so that no delivery may be revoked.
const REPLAY_WINDOW: &str = "60s";
/// Each group must change owners once in this time.
const LEAST_TERM_RATE: Duration = Duration::from_secs(15);

pub struct Queues {
    nodes: Vec<Node>,
    clients: Clients,
    messages: u64,
    plant: Option<Plant>,
    cluster: Cluster,
    runtime: Runtime,
}

struct Node {
    config: PathBuf,
    /// The address that it advertises: clients and other nodes both come through here.
    inlet: Relay,
}

impl Queues {
    pub fn start(
        url: &str,
        hosts: &[Host],
        journal: &Journal,
        options: &Options,
        rng: Rng,
    ) -> Result<Self> {
        let Options { messages, plant, seconds, .. } = *options;
        ensure!(plant != Some(Plant::Unfenced), "no client of this workload uses the fence");
        let nodes =
            hosts.iter().zip(FIRST_PORT..).map(|(host, port)| Node::plan(host, port, journal));
        let nodes: Vec<_> = nodes.collect::<Result<_>>()?;
        let servers = nodes.iter().map(|node| node.inlet.address().to_string()).collect();
        let runtime = crate::runtime()?;
        let cluster = runtime.block_on(Store::open(url))?.cluster("default")?;
        let rate = messages as f64 / f64::from(seconds.max(1));
        let clients = Clients::start(servers, url, rate, Journal::open(journal.path())?, rng)?;
        Ok(Self { nodes, clients, messages, plant, cluster, runtime })
    }

    fn glance(&self) -> Option<Topology> {
        let read = async { timeout(GLANCE, self.cluster.queue_topology()).await.ok()?.ok() };
        self.runtime.block_on(read)
    }
}

impl Node {
    fn plan(host: &Host, port: u16, journal: &Journal) -> Result<Self> {
        let ip = host.uplink().map_or(Ipv4Addr::LOCALHOST, |uplink| uplink.network.address);
        let (inlet, [_, second]) = (Relay::to((ip, port))?, GROUPS);
        let (advertised, (user, password)) = (inlet.address(), LOGIN);
        let config = journal.path().with_file_name(format!("{}.toml", host.name));
        let text = format!(
            "[stomp]
             address = '{ip}:{port}'
             advertise = '{advertised}'
             [stomp.user.{user}]
             password = '{password}'
             send = ['*']
             receive = ['*']
             admin = ['*']
             [queues.default]
             replay_window = '{REPLAY_WINDOW}'
             [queues.{second}]
             replay_window = '{REPLAY_WINDOW}'
             prefer = 'host1'
             failback = '1s'\n"
        );
        fs::write(&config, text)?;
        Ok(Self { config, inlet })
    }
}

impl Workload for Queues {
    fn roles(&self) -> usize {
        1
    }

    fn member(&self, host: usize, _: usize, _: &mut Rng) -> Vec<OsString> {
        let is_apart = self.plant == Some(Plant::Overlap) && self.clients.ledger().received() > 0;
        serve(is_apart, "--config", &self.nodes[host].config)
    }

    fn order(&self, request: Request, rng: &mut Rng) -> Option<Order> {
        // The second group would only fail back.
        let group = if request == Request::Handover { GROUPS[0] } else { rng.choice(GROUPS)? };
        let owner = self.glance()?.groups.remove(&Group::new(group).ok()?)?.owner?.label;
        let (give, undo) = match request {
            Request::Handover => (format!("queue move {group}"), None),
            Request::Release => (format!("release tenure/queues/group/{group}"), None),
            Request::DrainNode => {
                (format!("node drain {owner}"), Some(format!("node resume {owner}")))
            }
            Request::StopNode => (format!("node stop {owner}"), None),
            _ => return None,
        };
        Some(Order { give: words(&give), undo: undo.as_deref().map(words) })
    }

    fn stalled(&self, since: Duration) -> Result<Vec<String>> {
        Ok(self.clients.ledger().stalled(since))
    }

    fn audit(&mut self, faulty: Duration) -> Result<Audit> {
        let least_terms = (faulty.div_duration_f64(LEAST_TERM_RATE) as usize).max(2);
        Ok(self.clients.ledger().judge(least_terms))
    }

    fn own_faults(&self) -> Vec<Fault> {
        use RelayFault::*;
        let mut faults = vec![Fault::KillTwoNodes, Fault::Kill(Part::Sentinel)];
        faults.extend([Request::DrainNode, Request::StopNode].map(Fault::Ask));
        faults.extend([Hold, Blackhole, Cut, LoseReply].map(Fault::Inlet));
        faults
    }

    fn working_hosts(&self) -> Option<Vec<usize>> {
        let seats = self.glance().map(|topology| topology.groups).unwrap_or_default();
        let owners: Vec<_> = seats.into_values().filter_map(|seat| seat.owner).collect();
        let owns = |&number: &usize| owners.iter().any(|it| it.label == &*host::name(number));
        Some((0..HOSTS.into()).filter(owns).collect())
    }

    fn inlet(&self, host: usize) -> Option<&Relay> {
        Some(&self.nodes[host].inlet)
    }

    fn has_done_enough(&self) -> bool {
        let ledger = self.clients.ledger();
        ledger.received() >= self.messages || ledger.has_violations()
    }

    fn audit_faulty_time(&self) -> Vec<String> {
        let (passed, least) = (self.clients.ledger().received(), self.messages);
        Vec::from_iter(
            (passed < least).then(|| format!("too little work: {passed} of {least} messages")),
        )
    }

    fn wind_down(&self) -> Result<Vec<String>> {
        Ok(self.runtime.block_on(self.clients.wind_down()))
    }
}
