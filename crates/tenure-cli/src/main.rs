//! The `tenure` command.

mod answers;
mod args;
mod commands;
mod config;
mod failure;
mod http;
mod log;
mod membership;
mod output;
mod settings;
mod signals;
mod supervise;

use std::process::ExitCode;

fn main() -> ExitCode {
    let outcome = args::parse().and_then(|cli| {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        runtime.block_on(commands::dispatch(cli))
    });
    let status = outcome.unwrap_or_else(failure::Failure::report);
    log::flush();
    ExitCode::from(status)
}
