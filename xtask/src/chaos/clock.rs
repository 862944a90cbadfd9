//! A wall clock that can be stepped under running processes, through libfaketime.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Context, Result, ensure};

pub struct WallClock {
    file: PathBuf,
}

impl WallClock {
    /// A clock that is right, and keeps its offset in `file`.
    pub fn new(file: &Path) -> Result<Self> {
        let clock = Self { file: file.into() };
        clock.set(0)?;
        Ok(clock)
    }

    /// Puts it this many seconds ahead of the real one.
    pub fn set(&self, offset: i64) -> Result<()> {
        let next = self.file.with_extension("next");
        fs::write(&next, format!("{offset:+}\n"))?;
        Ok(fs::rename(next, &self.file)?)
    }

    /// A shell script that becomes `program`, reading this clock. So do the processes that it forks.
    pub fn script(&self, program: &Path) -> Result<String> {
        Ok(self.script_with(&library()?.display().to_string(), program))
    }

    /// Like [`Self::script`], but the programs that it starts go unfaked: libfaketime shifts every
    /// absolute timer, and would move a guard's deadline on the boot clock. The library's path
    /// exists in that one process only, so the loader of each other logs a line and goes on.
    pub fn script_for_one_process(&self, program: &Path) -> Result<String> {
        Ok(self.script_with(&format!("/proc/self/task/$$/root{}", library()?.display()), program))
    }

    fn script_with(&self, library: &str, program: &Path) -> String {
        format!(
            "#!/bin/sh
             export LD_PRELOAD={library} FAKETIME_TIMESTAMP_FILE='{}'
             export FAKETIME_NO_CACHE=1 FAKETIME_DONT_FAKE_MONOTONIC=1 NO_FAKE_STAT=1
             exec '{}' \"$@\"\n",
            self.file.display(),
            program.display()
        )
    }

    /// Fails unless a step shows in the time that `read` gets from the program under test.
    pub fn prove(&self, read: impl FnOnce() -> Result<SystemTime>) -> Result<()> {
        prove(|offset| self.set(offset), read)
    }
}

/// [`WallClock::prove`] for any clock that can be `set`.
pub fn prove(
    set: impl Fn(i64) -> Result<()>,
    read: impl FnOnce() -> Result<SystemTime>,
) -> Result<()> {
    const STEP: i64 = 7200;
    set(STEP)?;
    let ahead = read()?.duration_since(SystemTime::now()).unwrap_or_default();
    ensure!(ahead.as_secs().abs_diff(STEP.unsigned_abs()) < 60, "faketime has no effect");
    set(0)
}

fn library() -> Result<PathBuf> {
    let folders = fs::read_dir("/usr/lib")?.flatten().map(|entry| entry.path());
    let mut candidates = folders.map(|folder| folder.join("faketime/libfaketimeMT.so.1"));
    candidates.find(|path| path.exists()).context("libfaketime is missing; install faketime")
}
