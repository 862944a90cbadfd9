//! Queues, through real nodes and proxies.

mod access;
mod client;
mod commands;
mod configuring;
mod failover;
mod features;
mod limits;
mod outbox;
mod specification;
mod stock_clients;
mod stomp;
mod transports;

use serde_json::Value;

use self::stomp::Stomp;
use crate::harness::{LONG, Launch, Process, Site, until, wait_for};

const CONFIG: &str = ".config/tenure/config.toml";

/// A node or a proxy, once it listens.
pub struct Broker {
    pub process: Process,
    pub address: String,
}

impl Site {
    /// A node on free ports, still without its `--ttl`.
    fn broker(&self, label: &str) -> Launch {
        self.tenure(&format!("serve --http 0 --stomp {}:0", self.host)).label(label)
    }

    /// Nodes that cannot lapse. The first owns `default`, and the second is its failover node.
    #[track_caller]
    fn cluster<const N: usize>(&self, labels: [&str; N]) -> [Broker; N] {
        self.cluster_with(labels, LONG)
    }

    #[track_caller]
    fn cluster_with<const N: usize>(&self, labels: [&str; N], ttl: &str) -> [Broker; N] {
        labels.map(|label| {
            let node = Broker::of(self.broker(label).arg("--ttl").arg(ttl));
            node.await_seat("owner", labels[0]);
            if label != labels[0] {
                node.await_seat("failover", labels[1]);
            }
            node
        })
    }

    #[track_caller]
    fn proxy(&self, nodes: &[&Broker]) -> Broker {
        let servers: Vec<_> = nodes.iter().map(|node| node.address.as_str()).collect();
        let proxy = self.tenure(&format!("proxy --listen {}:0 --servers", self.host));
        Broker::of(proxy.arg(servers.join(",")))
    }
}

impl Broker {
    /// A node that cannot lapse.
    #[track_caller]
    pub fn start(site: &Site, label: &str) -> Self {
        Self::of(site.broker(label).arg("--ttl").arg(LONG))
    }

    #[track_caller]
    pub fn of(launch: Launch) -> Self {
        let process = launch.start();
        Self { address: listening(&process, "STOMP"), process }
    }

    /// A stock client that speaks 1.2.
    #[track_caller]
    fn client(&self) -> Stomp {
        Stomp::connect(&self.address, "accept-version:1.2")
    }

    /// The body of a node's answer, or nothing if it is a refusal.
    fn get(&self, path: &str) -> String {
        let url = format!("http://{}{path}", listening(&self.process, "HTTP"));
        let agent = ureq::Agent::config_builder().proxy(None).build().new_agent();
        agent.get(url).call().and_then(|it| it.into_body().read_to_string()).unwrap_or_default()
    }

    /// What the node says of `default`.
    fn group(&self) -> Value {
        let groups: Vec<Value> =
            serde_json::from_str(&self.get("/api/v1/queues")).unwrap_or_default();
        groups.into_iter().find(|it| it["group"] == "default").unwrap_or_default()
    }

    /// Waits until `label` is the `owner` or the `failover` node of `default`.
    #[track_caller]
    fn await_seat(&self, seat: &str, label: &str) {
        until(&format!("{label} is the {seat}"), || self.group()[seat] == label);
    }

    #[track_caller]
    fn queue(&self, destination: &str) -> Value {
        wait_for(&format!("{destination} is listed"), || {
            self.group()["queues"]
                .as_array()?
                .iter()
                .find(|it| it["destination"] == destination)
                .cloned()
        })
    }

    /// Waits until a queue has this many messages waiting, and this many held.
    #[track_caller]
    fn await_counts(&self, destination: &str, waiting: u64, held: u64) {
        until(&format!("{destination} has {waiting} waiting and {held} held"), || {
            let queue = self.queue(destination);
            queue["waiting"] == waiting && queue["held"] == held
        });
    }
}

#[track_caller]
fn listening(process: &Process, protocol: &str) -> String {
    wait_for(&format!("it listens for {protocol}"), || {
        let log = process.stderr();
        let (_, rest) = log.split_once(&format!("listening for {protocol} at "))?;
        Some(rest.split_once('\n')?.0.to_owned())
    })
}
