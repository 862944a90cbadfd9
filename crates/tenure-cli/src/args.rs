//! The command line.

mod cron;
pub mod help;
mod queue;

use std::ffi::OsString;
use std::net::SocketAddr;
use std::num::NonZeroU32;
use std::path::PathBuf;
use std::time::Duration;

use clap::error::{ContextKind, ContextValue, ErrorKind};
use clap::{Args, Parser, Subcommand, ValueEnum};
use tenure::{Escaped, LeaseConfig, Name, Store, parse_duration};

pub use self::cron::{Cron, CronCheck, CronCommand, Crontabs};
pub use self::queue::{
    Queue, QueueCommand, QueuePlace, QueueReceive, QueueSend, Reach, Reading, destination, server,
};
use crate::failure::{Failure, Result};
use crate::listening::parse_address;
use crate::stomp::{Choice, Proxy};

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
    /// [default: the user's tenure/config.toml, else /etc/tenure/config.toml] [env: TENURE_CONFIG]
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

#[derive(Debug, Subcommand)]
pub enum Command {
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
    /// Check the store, and say what to change; exit 1 if something must be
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

#[derive(Debug, Args)]
pub struct Serve {
    /// The IP:PORT of the HTTP API [default: from the config file, else 127.0.0.1:7468, or a free
    /// port if that is taken]
    #[arg(long, value_name = "ADDR", value_parser = parse_address)]
    pub http: Option<SocketAddr>,
    /// The IP:PORT of the queues, or `off` [default: from the config file, else 127.0.0.1:61613, or
    /// a free port if that is taken]
    #[arg(long, value_name = "ADDR")]
    pub stomp: Option<Choice>,
    #[command(flatten)]
    pub ttl: Ttl,
    #[command(flatten)]
    pub crontabs: Crontabs,
}

#[derive(Debug, Subcommand)]
pub enum NodeCommand {
    /// Move all work off a node, and give it none until it is resumed, even after a restart
    Drain {
        /// The node's label or id
        #[arg(value_name = "LABEL")]
        node: Name,
        #[command(flatten)]
        patience: Patience,
    },
    /// Let a drained node take work again
    Resume {
        /// The node's label or id
        #[arg(value_name = "LABEL")]
        node: Name,
    },
    /// Have a node hand over its work and exit
    Stop {
        /// The node's label or id
        #[arg(value_name = "LABEL")]
        node: Name,
        #[command(flatten)]
        patience: Patience,
    },
}

#[derive(Debug, Subcommand)]
pub enum ServiceCommand {
    /// List the services, with where they run and why
    List,
    /// Let a stopped service run
    Start(ServiceOrder),
    /// Stop a service until it is started again, whatever becomes of the nodes
    Stop(ServiceOrder),
    /// Stop a service and start it again
    Restart(ServiceOrder),
    /// Move a service to another node
    Move {
        #[command(flatten)]
        order: ServiceOrder,
        /// The same as --to
        #[arg(value_name = "LABEL", conflicts_with = "to")]
        node: Option<Name>,
        /// The node's label or id [default: the least loaded other candidate]
        #[arg(long, value_name = "LABEL")]
        to: Option<Name>,
    },
}

#[derive(Debug, Args)]
pub struct ServiceOrder {
    /// The service
    pub name: Name,
    #[command(flatten)]
    pub patience: Patience,
}

#[derive(Debug, Default, Args)]
pub struct Patience {
    /// Return once the order is stored
    #[arg(long, conflicts_with = "wait")]
    pub no_wait: bool,
    /// Exit 1 if the order is not carried out after this long; it stays in force
    #[arg(long, value_name = "DURATION", default_value = "2m", value_parser = parse_duration)]
    pub wait: Duration,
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

#[derive(Debug, Args)]
pub struct Ttl {
    /// How long a silent holder keeps the lease, from 100ms to 10m
    #[arg(id = "ttl", long, value_name = "DURATION", default_value = "10s", value_parser = timings)]
    pub config: LeaseConfig,
}

/// What `lock` and `run` share.
#[derive(Debug, Args)]
pub struct Supervised {
    /// The lease
    #[arg(value_parser = unreserved)]
    pub name: Name,
    #[command(flatten)]
    pub ttl: Ttl,
    /// The time from TERM to KILL while the lease is safe [default: no limit after a TERM, one
    /// --ttl on a handover, else three tenths of it]
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    pub stop_timeout: Option<Duration>,
    /// The command and its arguments. It sees TENURE_LEASE and TENURE_TOKEN
    #[arg(last = true, required = true, value_name = "CMD")]
    pub command: Vec<OsString>,
}

#[derive(Debug, Args)]
pub struct Lock {
    #[command(flatten)]
    pub supervised: Supervised,
    /// Exit 75 if the lease is held
    #[arg(long, conflicts_with = "wait")]
    pub no_wait: bool,
    /// Exit 75 if the lease is still held after this long
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    pub wait: Option<Duration>,
    /// Let one caller per period run the command; the others exit 0
    #[arg(long, value_name = "DURATION", value_parser = positive)]
    pub once_per: Option<Duration>,
    /// What becomes of the command if the lease is lost
    #[arg(long, value_name = "WHAT", default_value = "stop")]
    pub on_loss: OnLoss,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum OnLoss {
    /// It is dead before anyone else can start
    Stop,
    /// It runs to its end, perhaps beside the next holder's
    Finish,
}

#[derive(Debug, Args)]
pub struct Run {
    #[command(flatten)]
    pub supervised: Supervised,
    /// A shell command that exits 0 while CMD is well; when it keeps failing, CMD is stopped and
    /// the lease handed over
    #[arg(long, value_name = "SHELL")]
    pub health: Option<OsString>,
    /// The time before each check [default: half of --ttl]
    #[arg(long, value_name = "DURATION", value_parser = positive, requires = "health")]
    pub health_interval: Option<Duration>,
    /// A check that takes longer has failed [default: half of --ttl]
    #[arg(long, value_name = "DURATION", value_parser = positive, requires = "health")]
    pub health_timeout: Option<Duration>,
    /// How many failed checks in a row stop CMD [default: 3]
    #[arg(long, value_name = "COUNT", requires = "health")]
    pub health_failures: Option<NonZeroU32>,
    /// Serve /healthz, /leader/NAME and /metrics at this IP:PORT
    #[arg(long, value_name = "ADDR", value_parser = parse_address)]
    pub http: Option<SocketAddr>,
}

#[derive(Debug, Args)]
pub struct Elect {
    /// The election; it cannot start with '/'
    #[arg(value_parser = unreserved)]
    pub group: Name,
    /// Tells apart groups of one name; it starts with '/'
    #[arg(long, value_name = "/PATH", default_value = "", hide_default_value = true)]
    pub path: String,
    /// Text to publish while leading, such as an address; `owner --json` shows it
    #[arg(long, value_name = "TEXT", value_parser = value)]
    pub value: Option<String>,
    /// Serve /healthz, /leader/NAME and /metrics at this IP:PORT
    #[arg(long, value_name = "ADDR", value_parser = parse_address)]
    pub http: Option<SocketAddr>,
    #[command(flatten)]
    pub ttl: Ttl,
}

type Refusal = Box<dyn std::error::Error + Send + Sync>;

fn unreserved(text: &str) -> Result<Name, Refusal> {
    if text.starts_with(tenure::node::RESERVED) {
        return Err("names that start with 'tenure/' belong to the nodes".into());
    }
    Ok(Name::new(text)?)
}

fn measuring_time(text: &str) -> Result<Duration, Refusal> {
    let time = parse_duration(text)?;
    let fits = (Duration::from_millis(10)..=Duration::from_secs(60)).contains(&time);
    fits.then_some(time).ok_or_else(|| "it must be from 10ms to 1m".into())
}

fn timings(text: &str) -> Result<LeaseConfig, Refusal> {
    Ok(LeaseConfig::from_duration(parse_duration(text)?)?)
}

fn positive(text: &str) -> Result<Duration, Refusal> {
    at_least_a_millisecond(parse_duration(text)?)
}

pub fn at_least_a_millisecond(duration: Duration) -> Result<Duration, Refusal> {
    if duration < Duration::from_millis(1) {
        Err("it must be 1ms or more".into())
    } else {
        Ok(duration)
    }
}

fn value(text: &str) -> Result<String, tenure::Error> {
    let fits = text.len() <= tenure::basis::MAX_VALUE_BYTES;
    fits.then(|| text.to_owned()).ok_or(tenure::Error::Value)
}

pub fn parse() -> Result<Cli> {
    Cli::try_parse().map_err(|error| match error.kind() {
        ErrorKind::DisplayHelp
        | ErrorKind::DisplayVersion
        | ErrorKind::DisplayHelpOnMissingArgumentOrSubcommand => {
            help::explained().try_get_matches().err().unwrap_or(error).exit()
        }
        _ => Failure::usage(one_line(error)),
    })
}

/// clap's complaint without its usage text, and without repeating a secret or a page of input.
fn one_line(mut error: clap::Error) -> String {
    // Its advice to move a mistyped option behind `--` would make it the command.
    error.remove(ContextKind::Suggested);
    let mut text = error.render().to_string();
    let stray_word = error.kind() == ErrorKind::UnknownArgument
        && error.get(ContextKind::InvalidArg).is_some_and(|it| !it.to_string().starts_with('-'));
    let advice =
        if stray_word && text.contains("-- <CMD>") { "; put -- before the command" } else { "" };
    for (_, quoted) in error.context() {
        let ContextValue::String(quoted) = quoted else { continue };
        let shown = match quoted.char_indices().nth(60) {
            _ if Store::url_may_hold_secret(quoted) => "…".to_owned(),
            Some((end, _)) => format!("{}…", Escaped(&quoted[..end])),
            None => Escaped(quoted).to_string(),
        };
        text = text.replace(quoted, &shown);
    }
    let paragraphs = text.trim_start_matches("error: ").split("\n\n");
    let said = paragraphs.take_while(|it| !it.starts_with("Usage:") && !it.starts_with("For more"));
    let said: Vec<_> =
        said.map(|it| it.lines().map(str::trim).collect::<Vec<_>>().join(" ")).collect();
    format!("{}{advice} (see --help)", said.join("; "))
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_definition_is_consistent() {
        <super::Cli as clap::CommandFactory>::command().debug_assert();
    }
}
