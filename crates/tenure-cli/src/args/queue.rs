//! The arguments of `queue` and `proxy`.

use std::ffi::OsString;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, Subcommand, value_parser};
use tenure::queue::{Destination, Group, limits};
use tenure::{Name, parse_duration};

use super::values::{destination, header, positive, server};
use crate::listening::parse_address;

#[derive(Debug, Args)]
pub struct Queue {
    #[command(flatten)]
    pub reach: Reach,
    #[command(subcommand)]
    pub command: QueueCommand,
}

#[derive(Debug, Args)]
#[command(next_help_heading = "Reaching the nodes")]
pub struct Reach {
    /// Some of the nodes [default: those that the store names, with every right]
    #[arg(long, global = true, value_name = "HOST:PORT,…", value_delimiter = ',', value_parser = server)]
    pub servers: Vec<String>,
    /// One of the nodes' users; the password is in --password-file or TENURE_PASSWORD
    #[arg(long, global = true, value_name = "NAME")]
    pub user: Option<String>,
    /// A file that holds the user's password
    #[arg(long, global = true, value_name = "FILE")]
    pub password_file: Option<PathBuf>,
    #[command(flatten)]
    pub trust: Trust,
    /// Exit 69 when the nodes have answered nothing for this long
    #[arg(long, global = true, value_name = "DURATION", default_value = "1m", value_parser = positive)]
    pub timeout: Duration,
}

#[derive(Debug, Args)]
pub struct Trust {
    /// Reach the nodes by TLS
    #[arg(long, global = true)]
    pub tls: bool,
    /// Reach the nodes by TLS, and trust only the certificates in this PEM file
    #[arg(long, global = true, value_name = "FILE")]
    pub ca: Option<PathBuf>,
}

#[derive(Debug, Subcommand)]
pub enum QueueCommand {
    /// Send each line of stdin as a message; exit 0 when all are stored
    Send(QueueSend),
    /// Print messages, one a line, and acknowledge each once it is written
    Receive(QueueReceive),
    /// List the queues and the subscriptions of topics
    List {
        /// Only this group [default: all; with --servers, `default`]
        group: Option<Group>,
    },
    /// Print a queue's first messages, and take none
    Peek {
        #[command(flatten)]
        reading: Reading,
        /// How many to show
        #[arg(long, short = 'n', value_name = "N", default_value = "100")]
        count: u64,
    },
    /// Remove the messages that no consumer holds
    Purge {
        #[command(flatten)]
        place: QueuePlace,
        /// Only those whose stored batches are damaged
        #[arg(long)]
        damaged: bool,
    },
    /// Remove a queue or a subscription that has no consumer, with its messages
    Delete(QueuePlace),
    /// Move a queue's or a topic's dead letters back to where they came from
    Redrive {
        /// NAME or NAME.dead
        #[arg(value_parser = destination)]
        queue: Destination,
    },
    /// Move a group of queues to another node, without dropping a connection; needs the store
    Move {
        /// The group, or a queue in it
        #[arg(default_value = "default")]
        group: String,
        /// The same as --to
        #[arg(value_name = "LABEL", conflicts_with = "to")]
        node: Option<Name>,
        /// The node's label or id [default: the failover node]
        #[arg(long, value_name = "LABEL")]
        to: Option<Name>,
    },
}

#[derive(Debug, Args)]
pub struct QueueSend {
    /// NAME, NAME@GROUP or /topic/NAME
    #[arg(value_parser = destination)]
    pub queue: Destination,
    /// Send these, and read no input
    #[arg(value_name = "MESSAGE")]
    pub messages: Vec<OsString>,
    /// Messages end in a NUL and not a line break, and nothing is taken off them
    #[arg(long, short = 'z')]
    pub null: bool,
    /// From 0 to 9; higher ones are delivered first
    #[arg(long, value_name = "N", default_value = "4", value_parser = value_parser!(u8).range(..=9))]
    pub priority: u8,
    /// Keep them from consumers for this long
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    pub delay: Option<Duration>,
    /// Drop those that still wait after this long
    #[arg(long, value_name = "DURATION", value_parser = positive)]
    pub ttl: Option<Duration>,
    /// Messages with one key go to one consumer at a time, in order
    #[arg(long)]
    pub key: Option<String>,
    /// A header for each message; may be repeated
    #[arg(long = "header", short = 'H', value_name = "NAME=VALUE", value_parser = header)]
    pub headers: Vec<(String, String)>,
    /// Give message N the duplicate id ID-N, so that the same input can be sent again safely
    #[arg(long, value_name = "ID")]
    pub duplicate_id: Option<String>,
    /// Do not store them; a crash of the owner loses them
    #[arg(long)]
    pub non_persistent: bool,
}

#[derive(Debug, Args)]
pub struct Reading {
    /// NAME, NAME@GROUP or /topic/NAME
    #[arg(value_parser = destination)]
    pub queue: Destination,
    /// Only messages whose headers match this JMS selector
    #[arg(long, value_name = "SQL")]
    pub selector: Option<String>,
    /// End each message with a NUL and not a line break
    #[arg(long, short = 'z')]
    pub null: bool,
}

#[derive(Debug, Args)]
pub struct QueueReceive {
    #[command(flatten)]
    pub reading: Reading,
    /// Exit after this many
    #[arg(long, short = 'n', value_name = "N")]
    pub count: Option<u64>,
    /// Exit when none has come for this long; a failover does not count
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    pub idle: Option<Duration>,
    /// Read a topic through the durable subscription of this name
    #[arg(long, value_name = "NAME")]
    pub subscription: Option<String>,
    /// How many messages may wait in this process
    #[arg(long, value_name = "N", default_value = "1000", value_parser = value_parser!(u32).range(..=i64::from(limits::CREDIT_MESSAGES)))]
    pub prefetch: u32,
}

#[derive(Debug, Args)]
pub struct QueuePlace {
    /// NAME or NAME@GROUP; with --subscription, /topic/NAME
    #[arg(value_parser = destination)]
    pub queue: Destination,
    /// The topic's durable subscription of this name
    #[arg(long, value_name = "NAME")]
    pub subscription: Option<String>,
}

#[derive(Debug, Args)]
pub struct Proxy {
    /// The loopback IP:PORT at which clients connect
    #[arg(long, value_name = "ADDR", value_parser = parse_address)]
    pub listen: SocketAddr,
    /// Some of the nodes; it learns of the others from them
    #[arg(long, value_name = "HOST:PORT,…", required = true, value_delimiter = ',', value_parser = server)]
    pub servers: Vec<String>,
    #[command(flatten)]
    pub trust: Trust,
}
