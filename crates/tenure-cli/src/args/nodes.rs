//! The arguments of `serve`, `node` and `service`.

use std::net::SocketAddr;
use std::time::Duration;

use clap::{Args, Subcommand};
use tenure::{Name, parse_duration};

use super::{Crontabs, Ttl};
use crate::listening::parse_address;
use crate::stomp::Choice;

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
