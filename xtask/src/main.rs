//! Server tests, the fault lab and benchmarks.

mod bench;
mod cargo;
mod chaos;
mod process;
mod sandbox;
mod server_tests;
mod soak;
mod sql;
mod status;

use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;

/// Tasks that need real servers. Each starts its own on loopback, from Debian's packages.
#[derive(Debug, Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Run the tests that need a server
    Test {
        /// Passed to `cargo test`, such as a filter or `--test NAME`
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        arguments: Vec<String>,
    },
    /// Run real processes and a real store under seeded faults, and check the history
    Chaos(chaos::Options),
    /// Measure Tenure beside its peers, and print a Markdown table
    Bench(bench::Options),
    /// Keep nodes under a mixed load for half an hour, and check that nothing grows
    Soak(soak::Options),
    /// The benchmark's peer: run a command under a PostgreSQL advisory lock
    #[command(hide = true)]
    AdvisoryLock(bench::AdvisoryLock),
    /// One of the benchmark's processes that contend for a name
    #[command(hide = true)]
    LockLoop(bench::LockLoop),
    /// The benchmark's process whose growth is measured
    #[command(hide = true)]
    Grow(bench::Grow),
    /// The command that the fault lab supervises
    #[command(hide = true)]
    Worker(chaos::Worker),
}

fn main() -> Result<ExitCode> {
    match Task::parse() {
        Task::Test { arguments } => server_tests::run(&arguments).map(|()| ExitCode::SUCCESS),
        Task::Chaos(options) => chaos::main(&options),
        Task::Bench(options) => bench::main(&options),
        Task::Soak(options) => soak::main(&options),
        Task::AdvisoryLock(peer) => peer.main().map(|()| ExitCode::SUCCESS),
        Task::LockLoop(process) => process.main().map(|()| ExitCode::SUCCESS),
        Task::Grow(process) => process.main().map(|()| ExitCode::SUCCESS),
        Task::Worker(worker) => worker.main().map(|()| ExitCode::SUCCESS),
    }
}

fn runtime() -> std::io::Result<tokio::runtime::Runtime> {
    tokio::runtime::Builder::new_current_thread().enable_all().build()
}
