//! The command line.

mod complaint;
mod cron;
pub mod help;
mod leases;
mod nodes;
mod queue;
pub mod values;

use std::path::PathBuf;
use std::time::Duration;

use clap::error::ErrorKind;
use clap::{Args, Parser, Subcommand};
use tenure::{LeaseConfig, Name};

pub use self::cron::{Cron, CronCheck, CronCommand, Crontabs};
pub use self::leases::{Elect, Lock, OnLoss, Run, Supervised, Ttl};
pub use self::nodes::{NodeCommand, Patience, Serve, ServiceCommand};
pub use self::queue::{
    Proxy, Queue, QueueCommand, QueuePlace, QueueReceive, QueueSend, Reach, Reading, Trust,
};
use self::values::{measuring_time, timings};
use crate::failure::{Failure, Result};

/// Keeps work running in exactly one place, and moves it when that place fails.
#[derive(Debug, Parser)]
#[command(name = "tenure", version)]
pub struct Cli {
    #[command(flatten)]
    pub global: Global,
    #[command(subcommand)]
    pub command: Command,
}

// The variables are read with the settings: clap would refuse a bad one that an option overrides.
#[derive(Debug, Args)]
#[command(next_help_heading = "Everywhere")]
pub struct Global {
    /// sqlite:PATH, a URL of postgres://, mysql://, etcd://, zk://, kubernetes:// or kafka://, or
    /// @FILE to read the URL from a file [default: from the config file, else a SQLite file for this
    /// host only] [env: TENURE_STORE]
    #[arg(long, global = true, value_name = "URL")]
    pub store: Option<String>,
    /// The config file [default: the user's tenure/config.toml, else /etc/tenure/config.toml] [env: TENURE_CONFIG]
    #[arg(long, global = true, value_name = "FILE")]
    pub config: Option<PathBuf>,
    /// The namespace in the store [default: default] [env: TENURE_CLUSTER]
    #[arg(long, global = true, value_name = "NAME")]
    pub cluster: Option<Name>,
    /// What to call this process [default: the host's name] [env: TENURE_ID]
    #[arg(long, global = true, value_name = "LABEL")]
    pub id: Option<Name>,
    /// Print results as JSON
    #[arg(long, global = true)]
    pub json: bool,
    /// Log only trouble
    #[arg(long, short, global = true)]
    pub quiet: bool,
}

// Only the options of the chosen command are built, which every start would otherwise pay for. So
// a doc comment on a struct of options would replace its command's summary.
#[derive(Debug, Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// Watch three nodes survive the death of their leader; needs no set-up
    Demo,
    /// Wait for a lease, run a command once, and release
    Lock(Lock),
    /// Stand by, and run a command while leading
    Run(Run),
    /// Stand in an election, and print a JSON line for each change of this candidate's state
    Elect(Elect),
    /// Print who holds a lease; exit 1 if nobody does, or the holder is overdue
    Owner {
        /// The lease
        name: Name,
    },
    /// Exit 0 if a token is the live grant of a lease, else 1
    Check {
        /// The lease
        name: Name,
        /// The token
        token: u64,
    },
    /// Print a line for `etcdctl txn` that holds only while a token is the live grant
    #[cfg(feature = "etcd")]
    Comparison {
        /// The lease
        name: Name,
        /// The token
        token: tenure::Token,
    },
    /// List leases with their holders and standbys
    Leases,
    /// Move a lease to a standby, and return when it has moved
    Handover {
        /// The lease
        name: Name,
        /// The standby's label or id [default: the first in line]
        #[arg(long, value_name = "LABEL")]
        to: Option<Name>,
    },
    /// Take a lease from its holder, which lets go or runs out of time
    Release {
        /// The lease
        name: Name,
    },
    /// Be a node: run services and crontabs together with the cluster's other nodes
    Serve(Serve),
    /// Show the cluster at a glance
    Status,
    /// Drain, resume or stop a node
    #[command(subcommand)]
    Node(NodeCommand),
    /// List, start, stop, restart or move services
    #[command(subcommand)]
    Service(ServiceCommand),
    /// Check a crontab, or list, run, pause or cancel its jobs
    #[command(subcommand)]
    Cron(Cron),
    /// Show who led, what moved, why, and who asked
    Events {
        /// How many past events to show
        #[arg(long, short = 'n', value_name = "N", default_value = "100")]
        count: u32,
        /// Go on with each new event
        #[arg(long, short)]
        follow: bool,
    },
    /// Send to, receive from and look after queues
    Queue(Queue),
    /// Be a local STOMP server that hides the nodes' failures from any client
    Proxy(Proxy),
    /// Check the store, and say what to change; exit 1 on a problem
    Doctor(Ttl),
    /// Measure what the store gives, in a scratch cluster that is removed afterwards
    Bench {
        /// How long each measure may take, from 10ms to 1m
        #[arg(long, value_name = "DURATION", default_value = "2s", value_parser = measuring_time)]
        time: Duration,
    },
    /// Look after the store itself
    #[command(subcommand)]
    Store(StoreCommand),
    /// Print the script that completes these commands in a shell
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
    /// Write the man page of every command into a folder
    Man {
        /// The folder; it is created if need be
        #[arg(value_hint = clap::ValueHint::DirPath)]
        folder: PathBuf,
    },
}

#[derive(Debug, Subcommand)]
pub enum StoreCommand {
    /// Say that the store was put back to an earlier state, so that grants pause until forgotten
    /// holders have run out
    Restored {
        /// The longest --ttl in this cluster, if it may be longer than any that the backup knows
        #[arg(long, value_name = "DURATION", value_parser = timings)]
        longest: Option<LeaseConfig>,
    },
    /// Print the SQL that sets PostgreSQL or MySQL up, and the least grants; needs no store
    Schema {
        /// The role or user that Tenure connects as
        #[arg(long, value_name = "ROLE")]
        role: Option<Name>,
        /// For MySQL and MariaDB
        #[arg(long)]
        mysql: bool,
    },
}

pub fn parse() -> Result<Cli> {
    Cli::try_parse().map_err(|error| match error.kind() {
        ErrorKind::DisplayVersion => error.exit(),
        ErrorKind::DisplayHelp | ErrorKind::DisplayHelpOnMissingArgumentOrSubcommand => {
            help::explained().try_get_matches().err().unwrap_or(error).exit()
        }
        _ => Failure::usage(complaint::one_line(error)),
    })
}
