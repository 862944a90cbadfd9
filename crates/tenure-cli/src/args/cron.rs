//! The command line of `cron`, and the options of `serve` for crontabs.

use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, Subcommand};
use tenure::cron::Timestamp;
use tenure::{Name, parse_duration};

use super::values::instant;

#[derive(Debug, Args)]
pub struct Crontabs {
    /// A crontab, or a folder of them, whose ticks each run once in the cluster; may be repeated
    #[arg(long, value_name = "FILE")]
    pub crontab: Vec<PathBuf>,
    /// The same with a user column, as in /etc/crontab
    #[arg(long, value_name = "FILE")]
    pub system_crontab: Vec<PathBuf>,
    /// Log the jobs that would run, and run none
    #[arg(long)]
    pub shadow: bool,
    /// How long a stopping node lets its jobs' runs finish [default: 1m]
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    pub shutdown_wait: Option<Duration>,
}

#[derive(Debug, Subcommand)]
pub enum Cron {
    /// Explain each line of a crontab, with its next runs; needs no store
    Check(CronCheck),
    #[command(flatten)]
    Operate(CronCommand),
}

#[derive(Debug, Args)]
pub struct CronCheck {
    /// A crontab, or a folder of them
    #[arg(required = true, value_name = "FILE")]
    pub files: Vec<PathBuf>,
    /// The lines have a user column, as in /etc/crontab
    #[arg(long)]
    pub system: bool,
    /// Show the runs after this, such as 2027-01-01T12:00:00Z [default: now]
    #[arg(long, value_name = "INSTANT", value_parser = instant)]
    pub from: Option<Timestamp>,
    /// How many runs to show for each line, up to 1000
    #[arg(long, short = 'n', value_name = "N", default_value = "3", value_parser = clap::value_parser!(u16).range(..=1000))]
    pub count: u16,
}

#[derive(Debug, Subcommand)]
pub enum CronCommand {
    /// List the jobs, with their next run and last outcome
    List,
    /// Show what became of each tick
    Runs {
        /// The job [default: all]
        job: Option<Name>,
        /// How many of the last ticks to show [default: 50, or 1000 with --json]
        #[arg(long, short = 'n', value_name = "N")]
        count: Option<usize>,
        /// Show all that is kept of each run's output
        #[arg(long)]
        output: bool,
    },
    /// Run a job once more, now
    Run {
        /// The job
        job: Name,
        /// Wait for its end, and exit 1 unless it succeeded
        #[arg(long)]
        wait: bool,
    },
    /// Skip a job's ticks until it is resumed
    Pause {
        /// The job
        job: Name,
    },
    /// Let a paused job run again
    Resume {
        /// The job
        job: Name,
    },
    /// Stop a job's runs; exit 1 if it has none
    Cancel {
        /// The job
        job: Name,
        /// Only the run of this tick
        #[arg(long, value_name = "INSTANT", value_parser = instant)]
        scheduled: Option<Timestamp>,
    },
    /// Put a node's crontab in force
    Activate {
        /// The node's label
        #[arg(value_name = "LABEL")]
        node: Name,
    },
}
