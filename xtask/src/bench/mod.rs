//! Benchmarks, each beside its peer in the same run. docs/performance.md has the method.
//!
//! To add a row, write a module with a `measure` function and name it in [`Row`].

mod advisory;
mod contender;
mod cron;
mod frozen;
mod idle_node;
mod jms;
mod lock;
mod many_leases;
mod memory;
mod node_recovery;
mod queues;
mod report;
mod rig;
mod store_load;
mod takeover;
mod trio;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::{Args, ValueEnum};

pub use self::advisory::AdvisoryLock;
use self::report::Figure;
use self::rig::Rig;
use crate::cargo;
use crate::sandbox::{Inside, Sandbox};

#[derive(Debug, Args)]
pub struct Options {
    /// What to measure [default: everything]
    #[arg(value_name = "ROW")]
    rows: Vec<Row>,
    /// The tenure to measure. Nothing is built, so the library's rows run unoptimised [default: a
    /// fresh release build]
    #[arg(long, value_name = "PATH")]
    binary: Option<PathBuf>,
    /// Pass a hundredth of the messages, to try the queue rows quickly
    #[arg(long)]
    small: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
enum Row {
    /// Takeover after kill -9, beside an advisory lock and etcdctl
    Takeover,
    /// Takeover from a frozen holder
    Frozen,
    /// Locking to run `true`, beside flock
    Lock,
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
    /// A JMS program in transactions of 100, beside ActiveMQ. It needs Java 17 and Maven
    Jms,
    /// Lateness, memory and idle load of 10,000 scheduled jobs on three nodes
    Cron,
    /// Rates of sending and receiving, beside a RabbitMQ quorum queue
    QueueRates,
    /// The same rates with an old snapshot open
    QueueSnapshot,
    /// A client's pause after kill -9 of the owner
    QueueFailover,
    /// A node's memory with ten million messages waiting
    QueueBacklog,
}

impl Row {
    fn measure(self, rig: &Rig, small: bool) -> Result<Vec<Figure>> {
        let divisor = if small { 100 } else { 1 };
        match self {
            Self::Takeover => takeover::measure(rig),
            Self::Frozen => frozen::measure(rig),
            Self::Lock => lock::measure(rig),
            Self::ManyLeases => many_leases::measure(rig),
            Self::Memory => memory::measure(rig),
            Self::NodeRecovery => node_recovery::measure(rig),
            Self::IdleNode => idle_node::measure(rig),
            Self::StoreLoad => store_load::measure(),
            Self::Jms => jms::measure(rig),
            Self::Cron => cron::measure(rig),
            Self::QueueRates => queues::rates::beside_rabbitmq(rig, divisor),
            Self::QueueSnapshot => queues::rates::under_old_snapshot(rig, divisor),
            Self::QueueFailover => {
                crate::runtime()?.block_on(queues::failover::measure(rig, divisor))
            }
            Self::QueueBacklog => {
                crate::runtime()?.block_on(queues::backlog::measure(rig, divisor))
            }
        }
    }
}

pub fn main(options: &Options) -> Result<ExitCode> {
    let Some(inside) = Inside::enter()? else { return launch(options) };
    let rig = Rig::start(inside)?;
    let conditions = report::conditions()?;
    let rows = if options.rows.is_empty() { Row::value_variants() } else { &options.rows };
    let (mut figures, mut status) = (Vec::new(), ExitCode::SUCCESS);
    for row in rows {
        eprintln!("measuring {row:?}");
        match row.measure(&rig, options.small) {
            Ok(measured) => figures.extend(measured),
            Err(error) => {
                eprintln!("{row:?} could not be measured: {error:#}");
                status = ExitCode::FAILURE;
            }
        }
    }
    println!("{conditions}\n\n{}", report::table(&figures));
    Ok(status)
}

fn launch(options: &Options) -> Result<ExitCode> {
    // This program holds the library and the advisory lock's client, so it is optimised too.
    let (binary, xtask) = match &options.binary {
        Some(binary) => (binary.clone(), std::env::current_exe()?),
        None => (cargo::build("tenure-cli", "release")?, cargo::build("xtask", "release")?),
    };
    let mut sandbox = Sandbox::new(&xtask, &binary)?;
    if options.rows.is_empty() || options.rows.contains(&Row::Jms) {
        match jms::build() {
            Ok(class_path) => sandbox.env(jms::CLASS_PATH, &class_path),
            Err(error) => eprintln!("{error:#}"),
        }
    }
    if options.rows.is_empty() || options.rows.contains(&Row::QueueRates) {
        // The other rows can do without it.
        _ = queues::rabbitmq::build_client(&mut sandbox)
            .inspect_err(|error| eprintln!("{error:#}"));
    }
    let measured = sandbox.run()?.status.success();
    Ok(if measured { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
