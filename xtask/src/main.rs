//! Server tests, the fault lab and benchmarks.

mod cargo;
mod server_tests;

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
}

fn main() -> Result<()> {
    match Task::parse() {
        Task::Test { arguments } => server_tests::run(&arguments),
    }
}
