//! Each server, its own clients, and its own count of requests.

use std::rc::Rc;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use tenure_lab::{Cycles, Etcd, Kafka, KubeApi, MariaDb, Server, ZooKeeper};

use super::mysql;
use crate::sql::{Sql, StoreKind};

const WARM_UP: Duration = Duration::from_millis(300);
const JAVA_WARM_UP: Duration = Duration::from_secs(3);

/// A running server. The closures keep it alive.
pub struct Subject {
    pub kind: StoreKind,
    pub url: String,
    pub warm_up: Duration,
    /// How many clients cycle at once.
    pub tasks: usize,
    pub peers: Vec<Peer>,
    /// How many requests it has had from others, if it tells.
    pub requests: Option<Box<dyn Fn() -> Result<f64>>>,
}

pub struct Peer {
    pub name: &'static str,
    /// Whether the server stores its locks, as it does Tenure's.
    pub is_durable: bool,
    /// Gives the cycles a second of each round.
    pub count: Box<dyn Fn(Cycles) -> Result<Vec<f64>>>,
}

impl Peer {
    fn new(name: &'static str, count: impl Fn(Cycles) -> Result<Vec<f64>> + 'static) -> Self {
        Self { name, is_durable: true, count: Box::new(count) }
    }
}

impl Subject {
    pub fn start(kind: StoreKind) -> Result<Self> {
        tenure_lab::run_java_at_full_speed();
        match kind {
            StoreKind::Mysql => Self::mysql(),
            StoreKind::Etcd => Self::etcd(),
            StoreKind::Zookeeper => Self::zookeeper(),
            StoreKind::Kubernetes => Self::kubernetes(),
            StoreKind::Kafka => Self::kafka(),
            _ => bail!("{} has rows of its own", kind.name()),
        }
    }

    fn new(kind: StoreKind, url: String, peer: Peer) -> Self {
        Self { kind, url, warm_up: WARM_UP, tasks: 64, peers: vec![peer], requests: None }
    }

    fn counting(self, requests: impl Fn() -> Result<f64> + 'static) -> Self {
        Self { requests: Some(Box::new(requests)), ..self }
    }

    fn mysql() -> Result<Self> {
        let server = MariaDb::start()?;
        let (url, own) = (server.url(), server.fresh_database()?);
        Sql::connect(&own)?.execute(mysql::TABLE)?;
        let same = own.clone();
        let rows =
            Peer::new("a row per lock", move |cycles| mysql::count(&own, mysql::ROW, cycles));
        let named = Peer::new("`GET_LOCK`, which writes nothing", move |cycles| {
            mysql::count(&same, mysql::NAMED_LOCK, cycles)
        });
        let mut subject = Self::new(StoreKind::Mysql, url, rows);
        subject.peers.push(Peer { is_durable: false, ..named });
        let watcher = Sql::connect(&server.admin_url(""))?;
        Ok(subject.counting(move || {
            let _alive = &server;
            let questions = |scope| {
                format!("(SELECT variable_value FROM information_schema.{scope}_status WHERE variable_name = 'Questions')")
            };
            let others = format!("SELECT CAST({} - {} AS SIGNED)", questions("global"), questions("session"));
            Ok(watcher.integer(&others)? as f64)
        }))
    }

    fn etcd() -> Result<Self> {
        let server = Etcd::start()?;
        let hosts = server.hosts();
        let peer = Peer::new("etcd's Go client", move |cycles| cycles.etcd_go(&hosts));
        Ok(Self::new(StoreKind::Etcd, server.url(), peer).counting(move || {
            sum(&server.metrics(0)?, |line| line.starts_with("grpc_server_msg_received_total"))
        }))
    }

    fn zookeeper() -> Result<Self> {
        let server = ZooKeeper::start()?;
        let hosts = server.hosts();
        let peer = Peer::new("Curator", move |cycles| cycles.curator(&hosts));
        let subject = Self::new(StoreKind::Zookeeper, server.url(), peer);
        let own_questions = std::cell::Cell::new(0.0);
        Ok(Self { warm_up: JAVA_WARM_UP, ..subject }.counting(move || {
            own_questions.set(own_questions.get() + 1.0);
            let all = sum(&server.ask(0, "mntr")?, |line| line.starts_with("zk_packets_received"))?;
            Ok(all - own_questions.get())
        }))
    }

    fn kafka() -> Result<Self> {
        let server = Kafka::start()?;
        let url = server.url();
        let count = move |cycles: Cycles| cycles.krabka(&server.hosts("CLIENT"));
        let peer = Peer::new("krabka's protocol on Kafka's Java client", count);
        // Each of the peer's is a consumer and two producers, which are slow to start.
        Ok(Self { warm_up: JAVA_WARM_UP, tasks: 16, ..Self::new(StoreKind::Kafka, url, peer) })
    }

    fn kubernetes() -> Result<Self> {
        let server = Rc::new(KubeApi::start()?);
        let same = server.clone();
        let peer = Peer::new("client-go", move |cycles| cycles.client_go(&same));
        // The API server works for itself too, but under another flow schema than a plain user.
        let verbs = ["get", "list", "watch", "create", "update", "patch", "delete"];
        server.grant("alice", "default", &verbs)?;
        let url = server.url_for("alice", "default");
        Ok(Self::new(StoreKind::Kubernetes, url, peer).counting(move || {
            sum(&server.request("GET", "/metrics", "")?, |line| {
                line.starts_with("apiserver_flowcontrol_dispatched_requests_total")
                    && line.contains(r#"flow_schema="global-default""#)
            })
        }))
    }
}

/// Of the numbers that end the chosen lines.
fn sum(statistics: &str, is_chosen: impl Fn(&str) -> bool) -> Result<f64> {
    let number = |line: &str| line.split_whitespace().last()?.parse::<f64>().ok();
    let numbers: Vec<_> = statistics.lines().filter(|line| is_chosen(line)).map(number).collect();
    let sum = numbers.iter().copied().sum::<Option<f64>>().filter(|_| !numbers.is_empty());
    sum.context("the server's statistics have no count of requests")
}
