//! Reading the ledger while the lab runs, since a long run has more ticks than the store keeps.

use std::collections::BTreeMap;
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use tenure::cron::{Cron, RunRecord};

const INTERVAL: Duration = Duration::from_secs(20);

type Reader = JoinHandle<Result<Vec<RunRecord>>>;

/// Dropping the sender asks for the last reading.
pub struct Ledger(Option<(Sender<()>, Reader)>);

impl Ledger {
    pub fn follow(cron: Cron) -> Result<Self> {
        let ((finish, finished), runtime) = (mpsc::channel(), crate::runtime()?);
        let reader = thread::spawn(move || {
            let mut known = BTreeMap::new();
            loop {
                let is_last = finished.recv_timeout(INTERVAL) != Err(RecvTimeoutError::Timeout);
                let read = runtime.block_on(cron.runs(None, usize::MAX));
                for record in read.iter().flatten() {
                    let tick = (record.job.clone(), record.scheduled, record.through);
                    known.insert(tick, record.clone());
                }
                if is_last {
                    return Ok(read.map(|_| known.into_values().collect())?);
                }
            }
        });
        Ok(Self(Some((finish, reader))))
    }

    /// The last word on every tick.
    pub fn finish(&mut self) -> Result<Vec<RunRecord>> {
        let (finish, reader) = self.0.take().context("the ledger was read already")?;
        drop(finish);
        reader.join().map_err(|_| anyhow!("the ledger's reader panicked"))?
    }
}
