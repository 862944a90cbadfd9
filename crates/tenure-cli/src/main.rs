//! The `tenure` command.

mod answers;
mod args;
mod commands;
mod config;
mod crontab;
mod failure;
mod http;
mod listening;
mod log;
mod membership;
mod output;
mod settings;
mod signals;
mod stomp;
mod supervise;

use std::process::ExitCode;

fn main() -> ExitCode {
    let outcome = run();
    let status = outcome.unwrap_or_else(failure::Failure::report);
    log::flush();
    ExitCode::from(status)
}

fn run() -> failure::Result<u8> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    match supervise::guard::socket_argument() {
        Some(socket) => runtime.block_on(supervise::guard::main(socket)),
        None => runtime.block_on(commands::dispatch(args::parse()?)),
    }
}
