//! Calling cargo on this workspace.

use std::process::Command;

use anyhow::{Result, ensure};

pub fn command(subcommand: &str) -> Command {
    let mut command = Command::new(env!("CARGO"));
    // Some build scripts watch these, and would rebuild between a plain run and one from here.
    let inherited = std::env::vars_os().map(|(name, _)| name);
    for name in inherited.filter(|name| name.to_str().is_some_and(is_set_by_cargo_run)) {
        command.env_remove(name);
    }
    command.arg(subcommand).current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/.."));
    command
}

fn is_set_by_cargo_run(name: &str) -> bool {
    name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_")
}

pub fn finish(command: &mut Command) -> Result<()> {
    let status = command.status()?;
    ensure!(status.success(), "cargo ended with {status}");
    Ok(())
}
