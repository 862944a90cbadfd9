//! The arguments of `lock`, `run` and `elect`.

use std::ffi::OsString;
use std::net::SocketAddr;
use std::num::NonZeroU32;
use std::time::Duration;

use clap::{Args, ValueEnum};
use tenure::{LeaseConfig, Name, parse_duration};

use super::values::{positive, published, timings, unreserved};
use crate::listening::parse_address;

#[derive(Debug, Args)]
pub struct Ttl {
    /// How long a silent holder keeps the lease, from 100ms to 10m
    #[arg(id = "ttl", long, value_name = "DURATION", default_value = "10s", value_parser = timings)]
    pub config: LeaseConfig,
}

// What `lock` and `run` share.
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
    #[arg(long, value_name = "TEXT", value_parser = published)]
    pub value: Option<String>,
    /// Serve /healthz, /leader/NAME and /metrics at this IP:PORT
    #[arg(long, value_name = "ADDR", value_parser = parse_address)]
    pub http: Option<SocketAddr>,
    #[command(flatten)]
    pub ttl: Ttl,
}
