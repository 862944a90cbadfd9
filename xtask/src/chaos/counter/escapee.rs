//! Writers outside supervision, like work that a command handed to another machine. Each copies the
//! token in force, and goes on writing with it well after that term has ended.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use anyhow::{Result, anyhow};
use fastrand::Rng;

use super::table::{Fence, Outcome, Writer};
use super::{Event, Term, What};
use crate::chaos::journal::{self, Journal};

pub struct Escapees {
    stopping: Arc<AtomicBool>,
    threads: Vec<JoinHandle<Result<()>>>,
}

impl Escapees {
    /// One for each lease.
    pub fn start(
        leases: &[&'static str],
        url: &str,
        journal: &Journal,
        fence: Fence,
        mut rng: Rng,
    ) -> Result<Self> {
        let stopping = Arc::new(AtomicBool::new(false));
        let mut threads = Vec::new();
        for &lease in leases {
            let (journal, stopping) = (Journal::open(journal.path())?, stopping.clone());
            let (mut writer, mut rng) = (Writer::new(url, fence, rng.fork()), rng.fork());
            threads.push(thread::spawn(move || {
                let mut last = None;
                while !stopping.load(Ordering::Relaxed) {
                    let Some(term) = running_term(&journal, lease)? else { continue };
                    let older = last.replace(term.clone()).filter(|last| *last != term);
                    for turn in
                        (0..rng.u32(5..40)).take_while(|_| !stopping.load(Ordering::Relaxed))
                    {
                        // A counter that compares tokens can refuse one only after a newer one.
                        let late = older.as_ref().filter(|_| (1..4).contains(&turn));
                        write(&mut writer, late.unwrap_or(&term), &journal)?;
                    }
                }
                Ok(())
            }));
        }
        Ok(Self { stopping, threads })
    }

    pub fn stop(&mut self) -> Result<()> {
        self.stopping.store(true, Ordering::Relaxed);
        let join =
            |thread: JoinHandle<_>| thread.join().map_err(|_| anyhow!("a writer panicked"))?;
        self.threads.drain(..).try_for_each(join)
    }
}

fn running_term(journal: &Journal, lease: &str) -> Result<Option<Term>> {
    let since = journal::now();
    thread::sleep(Duration::from_millis(100));
    let mut events = journal.events_since::<Event>(since)?.into_iter().map(|(_, event)| event);
    Ok(events.rfind(|it| it.what == What::Alive && it.term.lease == lease).map(|it| it.term))
}

fn write(writer: &mut Writer, term: &Term, journal: &Journal) -> Result<()> {
    let what = match writer.increment(term) {
        Outcome::Committed => What::EscapeeWrote,
        Outcome::Refused => What::Refused,
        Outcome::Unknown => return Ok(()),
    };
    journal.record(&Event { what, who: "escapee".into(), term: term.clone() })
}
