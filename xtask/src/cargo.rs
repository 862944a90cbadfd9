//! Calling cargo on this workspace.

use std::path::PathBuf;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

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

/// Builds a package's one program, and returns its path.
pub fn build(package: &str, profile: &str) -> Result<PathBuf> {
    let mut build = command("build");
    build.args(["--package", package, "--profile", profile]);
    build.arg("--message-format=json-render-diagnostics").stderr(Stdio::inherit());
    let messages = crate::process::run(&mut build)?;
    let executable = |line| {
        let message: serde_json::Value = serde_json::from_str(line).ok()?;
        message["executable"].as_str().map(PathBuf::from)
    };
    messages.lines().rev().find_map(executable).context("cargo built no program")
}
