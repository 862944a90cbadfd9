//! Finds what the script `install` has fetched.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use crate::process::run;

const LAB: &str = env!("CARGO_MANIFEST_DIR");

/// The folder of one of the script's parts, in `TENURE_LAB_TOOLS` or else in `target/tools`.
pub(crate) fn tool(part: &str) -> Result<PathBuf> {
    let tools = std::env::var_os("TENURE_LAB_TOOLS")
        .map_or_else(|| Path::new(LAB).join("../../target/tools"), PathBuf::from);
    let folder = tools.join(part);
    folder.canonicalize().with_context(|| {
        format!("{} is missing; run crates/tenure-lab/install {part}", folder.display())
    })
}

/// A program from a Debian package.
pub(crate) fn packaged(path: &'static str, package: &str) -> Result<&'static str> {
    ensure!(Path::new(path).exists(), "{path} is missing; install Debian's {package}");
    Ok(path)
}

/// Runs the script for these parts, which is quick if they are there already.
pub fn install(parts: &[&str]) -> Result<()> {
    run(std::process::Command::new(Path::new(LAB).join("install")).args(parts)).map(drop)
}
