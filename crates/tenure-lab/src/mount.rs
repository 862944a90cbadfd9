//! File systems of one's own. Mounting needs root.

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result};
use tempfile::TempDir;

use crate::process::{command, run};

/// A file system on a temporary folder, unmounted when dropped.
pub struct Mount(TempDir);

impl Mount {
    /// An empty disk in memory.
    pub fn small_disk(kibibytes: u32) -> Result<Self> {
        let (mount, size) = (Self::prepare()?, format!("size={kibibytes}k"));
        run(command("mount").args(["-t", "tmpfs", "-o", &size, "tmpfs"]).arg(mount.path()))
            .context("mounting a tmpfs needs root")?;
        Ok(mount)
    }

    /// An empty folder served through FUSE.
    pub fn fuse() -> Result<Self> {
        let mount = Self::prepare()?;
        let source = mount.0.path().join("source");
        fs::create_dir(&source)?;
        run(command("bindfs").arg(source).arg(mount.path()))
            .context("mounting FUSE needs root, /dev/fuse and Debian's bindfs")?;
        Ok(mount)
    }

    fn prepare() -> Result<Self> {
        let mount = Self(tempfile::Builder::new().prefix("tenure-lab-").tempdir()?);
        fs::create_dir(mount.path())?;
        Ok(mount)
    }

    /// Where it is mounted.
    pub fn path(&self) -> PathBuf {
        self.0.path().join("mount")
    }
}

impl Drop for Mount {
    fn drop(&mut self) {
        let _ = run(command("umount").arg("--lazy").arg(self.path()));
    }
}
