//! The operator: gives orders, and takes back those that would stay in force.

use std::collections::VecDeque;
use std::ffi::OsString;
use std::fs::File;
use std::io::Write;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::Result;

use super::host::Host;
use super::journal;
use crate::process::Family;

/// Between the starts of two attempts to take an order back.
const PAUSE: Duration = Duration::from_millis(200);

pub struct Operator {
    log: File,
    /// Each is tried until it succeeds.
    owed: VecDeque<Vec<OsString>>,
    /// Those for orders that were never confirmed, and so may yet land.
    in_doubt: Vec<Vec<OsString>>,
    attempt: Option<(Vec<OsString>, Family)>,
    next_at: Instant,
}

impl Operator {
    pub fn new(records: &Path) -> Result<Self> {
        Ok(Self {
            log: File::options().create(true).append(true).open(records.join("operator.log"))?,
            owed: VecDeque::new(),
            in_doubt: Vec::new(),
            attempt: None,
            next_at: Instant::now(),
        })
    }

    pub fn give(&self, host: &Host, arguments: &[OsString]) -> Result<Family> {
        writeln!(&self.log, "at {:?}: {arguments:?}", journal::now())?;
        let (results, complaints) = (self.log.try_clone()?, self.log.try_clone()?);
        Family::spawn(host.tenure().args(arguments).stdout(results).stderr(complaints))
    }

    pub fn take_back(&mut self, undo: Vec<OsString>, was_confirmed: bool) {
        if !was_confirmed && !self.in_doubt.contains(&undo) {
            self.in_doubt.push(undo.clone());
        }
        self.owed.push_back(undo);
    }

    /// A held packet can deliver an order after it was taken back.
    pub fn take_back_again(&mut self) {
        if self.owed.is_empty() {
            self.owed.extend(self.in_doubt.iter().cloned());
        }
    }

    pub fn tend(&mut self, hosts: &[Host]) -> Result<()> {
        if let Some((undo, process)) = &mut self.attempt {
            let Some(status) = process.0.try_wait()? else { return Ok(()) };
            self.owed.extend((!status.success()).then(|| undo.clone()));
            self.attempt = None;
        }
        if Instant::now() >= self.next_at
            && let Some(undo) = self.owed.pop_front()
        {
            let process = self.give(&hosts[fastrand::usize(..hosts.len())], &undo)?;
            (self.attempt, self.next_at) = (Some((undo, process)), Instant::now() + PAUSE);
        }
        Ok(())
    }
}
