//! A program that waits for a lock and then starts a command. All get the same command, and are
//! timed alike.

use std::io::{BufRead, BufReader, Read};
use std::process::{Command, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use rustix::process::Signal;

use crate::process::{self, Family, Process};

/// It must outlast the longest row.
const COMMAND: [&str; 3] = ["sh", "-c", "echo started; exec sleep 3600"];
const PATIENCE: Duration = Duration::from_secs(90);

pub struct Contender {
    family: Family,
    started: Receiver<Instant>,
}

impl Contender {
    pub fn spawn(mut locker: Command) -> Result<Self> {
        locker.args(COMMAND).stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut family = Family::spawn(&mut locker)?;
        let mut lines = BufReader::new(family.0.stdout.take().context("no pipe")?).lines();
        let (report, started) = mpsc::channel();
        thread::spawn(move || {
            if lines.any(|line| line.is_ok_and(|line| line == "started")) {
                _ = report.send(Instant::now());
            }
        });
        Ok(Self { family, started })
    }

    /// Waits for the command's first output, and returns when that came.
    pub fn started(&mut self) -> Result<Instant> {
        if let Ok(at) = self.started.recv_timeout(PATIENCE) {
            return Ok(at);
        }
        bail!("a contender never started its command: {}", self.end()?)
    }

    /// Kills it, and returns its log.
    pub fn end(&mut self) -> Result<String> {
        self.tree().iter().for_each(|process| _ = process.signal(Signal::KILL));
        let mut log = String::new();
        self.family.0.stderr.take().context("no pipe")?.read_to_string(&mut log)?;
        Ok(log)
    }

    /// The time from `fault` to the command's start.
    pub fn started_after(&mut self, fault: Instant) -> Result<Duration> {
        let started = self.started()?;
        ensure!(started > fault, "a standby started its command beside a healthy holder's");
        Ok(started - fault)
    }

    pub fn tree(&self) -> Vec<Process> {
        process::tree(&self.family.0)
    }
}
