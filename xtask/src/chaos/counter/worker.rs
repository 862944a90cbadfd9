//! The supervised command.

use std::env;
use std::fs::{File, TryLockError};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use clap::Args;
use fastrand::Rng;
use tokio::signal::unix::{SignalKind, signal};

use super::table::{Fence, Outcome, Writer};
use super::{Event, Term, What};
use crate::chaos::journal::Journal;

const SIGN_OF_LIFE: Duration = Duration::from_millis(20);

#[derive(Debug, Args)]
pub struct Worker {
    #[arg(long)]
    seed: u64,
    /// Without it, the worker runs until it is stopped
    #[arg(long, value_parser = tenure::parse_duration)]
    life: Option<Duration>,
    #[arg(long)]
    fence: Fence,
    /// Its child leaves the process group
    #[arg(long)]
    stray: bool,
    journal: PathBuf,
}

impl Worker {
    pub fn main(&self) -> Result<()> {
        let term =
            Term { lease: env::var("TENURE_LEASE")?, token: env::var("TENURE_TOKEN")?.parse()? };
        let who = format!("{}/{}", env::var("TENURE_ID")?, std::process::id());
        let mut rng = Rng::with_seed(self.seed ^ term.token.cast_unsigned());
        let seat = File::create(self.journal.with_file_name(format!("{}.seat", term.lease)))?;
        let (journal, own_term) = (Journal::open(&self.journal)?, term.clone());
        let record =
            move |what| journal.record(&Event { what, who: who.clone(), term: own_term.clone() });

        // The lock lasts until the last process of this tree has gone, however that comes about.
        match seat.try_lock() {
            Err(TryLockError::WouldBlock) => record(What::Collided)?,
            taken => taken?,
        }
        record(What::Alive)?;
        let runtime = crate::runtime()?;
        let _entered = runtime.enter();
        let _deaf_to_term = rng.bool().then(|| signal(SignalKind::terminate())).transpose()?;
        // It outlives this process, and is left for Tenure to end.
        let child = if rng.bool() { "trap '' TERM; exec sleep 600" } else { "exec sleep 600" };
        let mut shell = Command::new("sh");
        if self.stray {
            shell.process_group(0);
        }
        drop(shell.args(["-c", child]).stdin(seat.try_clone()?).spawn()?);

        let record = Arc::new(record);
        let mut writer = Writer::new(&env::var("LAB_STORE")?, self.fence, rng);
        let record_write = record.clone();
        // It never gives up by itself, so that only Tenure and the fence stop it.
        let writing = thread::spawn(move || -> Result<()> {
            loop {
                match writer.increment(&term) {
                    Outcome::Committed => record_write(What::Wrote)?,
                    Outcome::Refused => record_write(What::Refused)?,
                    Outcome::Unknown => {}
                }
            }
        });
        let start = Instant::now();
        while self.life.is_none_or(|life| start.elapsed() < life) {
            ensure!(!writing.is_finished(), "the writer has stopped");
            thread::sleep(SIGN_OF_LIFE);
            record(What::Alive)?;
        }
        // The kernel lets go of it at the exit, and not before.
        std::mem::forget(seat);
        Ok(())
    }
}
