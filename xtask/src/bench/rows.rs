//! The rows, in the order of the table.

use std::time::Duration;

use anyhow::Result;
use clap::ValueEnum;

use super::distance::Distance::{Far, Near};
use super::report::Figure;
use super::rig::Rig;
use super::{
    cron, frozen, growth, handover, idle_node, jms, lock, locks, many_leases, memory,
    node_recovery, queues, store_load, stores, takeover,
};
use crate::sandbox::Sandbox;
use crate::sql::StoreKind;

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
pub enum Row {
    /// Takeover after kill -9, beside an advisory lock and etcdctl
    Takeover,
    /// A planned handover, beside etcdctl
    Handover,
    /// Takeover from a frozen holder, at leases of 10 s and 1 s
    Frozen,
    /// Ten minutes at a lease of 1 s with every core busy. It runs only when named
    FalseTakeovers,
    /// Locking to run `true`, beside flock
    Lock,
    /// Lock cycles of 1 client and of 64, beside etcd, ZooKeeper and a row per lock
    LockCycles,
    /// The same with 1 ms added to each round trip
    LockCyclesFar,
    /// Hand-offs of one name among 8 processes and among 101, beside ZooKeeper
    HandOffs,
    /// The same with 1 ms added to each round trip
    HandOffsFar,
    /// Takeover, lock cycles beside the usual locks, and idle traffic, on MariaDB
    Mysql,
    /// The same on etcd
    Etcd,
    /// The same on ZooKeeper
    Zookeeper,
    /// The same on Kubernetes
    Kubernetes,
    /// The same on Kafka
    Kafka,
    /// One member with 100,000 leases
    ManyLeases,
    /// Resident memory of wrapper and guard
    Memory,
    /// Services elsewhere after kill -9 of a node, and of the coordinator
    NodeRecovery,
    /// Memory and processor time of an idle node
    IdleNode,
    /// PostgreSQL's load under up to 50 idle nodes and 1,000 services
    StoreLoad,
    /// Lateness, memory and idle load of 10,000 scheduled jobs on three nodes
    Cron,
    /// Rates of sending and receiving, beside a RabbitMQ quorum queue and NATS JetStream
    QueueRates,
    /// The same with 1 ms added to each round trip
    QueueRatesFar,
    /// 300,000 lines through `tenure queue`, beside a SKIP LOCKED table
    QueueLines,
    /// The same with 1 ms added to each round trip
    QueueLinesFar,
    /// Rates of sending and receiving with an old snapshot open
    QueueSnapshot,
    /// A client's pause after kill -9 of the owner, beside ActiveMQ's shared-store pair
    QueueFailover,
    /// A node's memory with ten million messages waiting
    QueueBacklog,
    /// A JMS program in transactions of 100, beside ActiveMQ
    Jms,
    /// Time and memory at ten times the leases, members, standbys, queues, backlog and connections
    Growth,
}

impl Row {
    pub fn usual() -> Vec<Self> {
        Self::value_variants().iter().copied().filter(|row| *row != Self::FalseTakeovers).collect()
    }

    pub fn name(self) -> String {
        self.to_possible_value().map(|value| value.get_name().to_owned()).unwrap_or_default()
    }

    /// A row that takes longer has hung.
    pub fn patience(self) -> Duration {
        Duration::from_secs(if self == Self::FalseTakeovers { 900 } else { 400 })
    }

    /// Builds the peers' clients, which can fetch nothing from inside the sandbox.
    pub fn prepare(self, sandbox: &mut Sandbox) -> Result<()> {
        match self {
            Self::Jms | Self::QueueFailover => {
                jms::build().map(|class_path| sandbox.env(jms::CLASS_PATH, &class_path))
            }
            Self::QueueRates | Self::QueueRatesFar => queues::brokers::build_clients(sandbox),
            Self::LockCycles | Self::LockCyclesFar | Self::HandOffs | Self::HandOffsFar => {
                tenure_lab::install(&["curator", "etcd-go"])
            }
            Self::Kafka => tenure_lab::install(&["kafka"]),
            Self::Etcd => tenure_lab::install(&["etcd-go"]),
            Self::Zookeeper => tenure_lab::install(&["curator"]),
            Self::Kubernetes => tenure_lab::install(&["kubernetes", "client-go"]),
            _ => Ok(()),
        }
    }

    pub fn measure(self, rig: &Rig) -> Result<Vec<Figure>> {
        match self {
            Self::Takeover => takeover::measure(rig),
            Self::Handover => handover::measure(rig),
            Self::Frozen => frozen::measure(rig),
            Self::FalseTakeovers => frozen::false_takeovers(rig),
            Self::Lock => lock::measure(rig),
            Self::LockCycles => locks::measure_cycles(rig, Near),
            Self::LockCyclesFar => locks::measure_cycles(rig, Far),
            Self::HandOffs => locks::measure_hand_offs(rig, Near),
            Self::HandOffsFar => locks::measure_hand_offs(rig, Far),
            Self::Mysql => stores::measure(rig, StoreKind::Mysql),
            Self::Etcd => stores::measure(rig, StoreKind::Etcd),
            Self::Zookeeper => stores::measure(rig, StoreKind::Zookeeper),
            Self::Kubernetes => stores::measure(rig, StoreKind::Kubernetes),
            Self::Kafka => stores::measure(rig, StoreKind::Kafka),
            Self::ManyLeases => many_leases::measure(rig),
            Self::Memory => memory::measure(rig),
            Self::NodeRecovery => node_recovery::measure(rig),
            Self::IdleNode => idle_node::measure(rig),
            Self::StoreLoad => store_load::measure(rig),
            Self::Cron => cron::measure(rig),
            Self::QueueRates => queues::rates::beside_brokers(rig, Near),
            Self::QueueRatesFar => queues::rates::beside_brokers(rig, Far),
            Self::QueueLines => queues::lines::measure(rig, Near),
            Self::QueueLinesFar => queues::lines::measure(rig, Far),
            Self::QueueSnapshot => queues::rates::under_old_snapshot(rig),
            Self::QueueFailover => crate::runtime()?.block_on(queues::failover::measure(rig)),
            Self::QueueBacklog => crate::runtime()?.block_on(queues::backlog::measure(rig)),
            Self::Jms => jms::measure(rig),
            Self::Growth => growth::measure(rig),
        }
    }
}
