//! When faults start and end. Kinds are dealt from a shuffled deck, so that a short run has them all.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use anyhow::Result;
use fastrand::Rng;

use super::Lab;
use super::faults::{Fault, Injected};

/// The longest pause between the starts of two faults, in milliseconds.
const LONGEST_GAP: u64 = 1200;
/// Each kind must hit once in this time, and once at least.
const LEAST_RATE: Duration = Duration::from_secs(60);

/// A fault that has no target yet lets about this many others go first.
const STRAGGLERS: usize = 3;

pub struct Schedule {
    /// Each kind, and how often it has hit.
    hits: Vec<(Fault, usize)>,
    deck: VecDeque<Fault>,
    active: Vec<Active>,
    next_at: Instant,
    /// Apart from `aim`, so that the order of each deck depends on the seed alone.
    shuffle: Rng,
    aim: Rng,
}

struct Active {
    fault: Fault,
    injected: Injected,
    until: Instant,
}

impl Schedule {
    pub fn new(faults: Vec<Fault>, mut rng: Rng) -> Self {
        Self {
            hits: faults.into_iter().map(|fault| (fault, 0)).collect(),
            deck: VecDeque::new(),
            active: Vec::new(),
            next_at: Instant::now(),
            shuffle: rng.fork(),
            aim: rng,
        }
    }

    /// Ends and starts the faults that are due.
    pub fn step(&mut self, lab: &mut Lab) -> Result<()> {
        self.end_due(lab)?;
        if Instant::now() >= self.next_at {
            let fault = self.draw();
            if !self.start(fault, lab)? {
                self.deck.insert(self.deck.len().min(STRAGGLERS + 1), fault);
            }
        }
        Ok(())
    }

    pub fn heal(&mut self, lab: &mut Lab) -> Result<()> {
        std::mem::take(&mut self.active)
            .into_iter()
            .try_for_each(|active| self.end(active, lab))?;
        lab.journal.note("healed".into())
    }

    pub fn counts(&self) -> Vec<(String, usize)> {
        self.hits.iter().map(|(fault, hits)| (fault.to_string(), *hits)).collect()
    }

    pub fn shortfalls(&self, faulty: Duration) -> Vec<String> {
        let least = least_hits(faulty);
        let rare = self.hits.iter().filter(|(_, hits)| *hits < least);
        rare.map(|(fault, hits)| format!("too little work: {hits} of {least} faults '{fault}'"))
            .collect()
    }

    /// Like [`Self::step`], but deals only the kinds that have hit too seldom for `faulty`.
    pub fn catch_up(&mut self, lab: &mut Lab, faulty: Duration) -> Result<()> {
        let rare = self.hits.iter().filter(|(_, hits)| *hits < least_hits(faulty));
        let mut due: Vec<_> = rare.map(|(fault, _)| *fault).collect();
        due.retain(|fault| self.active.iter().all(|active| active.fault != *fault));
        self.end_due(lab)?;
        match self.aim.choice(due) {
            Some(fault) if Instant::now() >= self.next_at => self.start(fault, lab).map(drop),
            _ => Ok(()),
        }
    }

    fn end_due(&mut self, lab: &mut Lab) -> Result<()> {
        let now = Instant::now();
        let over: Vec<_> = self.active.extract_if(.., |active| active.until <= now).collect();
        over.into_iter().try_for_each(|active| self.end(active, lab))
    }

    /// False if it has no target just now.
    fn start(&mut self, fault: Fault, lab: &mut Lab) -> Result<bool> {
        let now = Instant::now();
        let busy: Vec<_> = self.active.iter().map(|active| active.injected.target).collect();
        let Some(injected) = fault.inject(lab, &busy, &mut self.aim)? else {
            self.next_at = now + Duration::from_millis(100);
            return Ok(false);
        };
        let length = fault.length(lab.store.lease(), &mut self.aim);
        lab.journal.note(format!("fault {fault} ({}) for {length:.1?}", injected.detail))?;
        self.active.push(Active { fault, injected, until: now + length });
        self.next_at = now + Duration::from_millis(self.aim.u64(..LONGEST_GAP));
        Ok(true)
    }

    fn draw(&mut self) -> Fault {
        // The last few may be waiting for a target, and must not hold up the rest.
        if self.deck.len() <= STRAGGLERS {
            let mut fresh: Vec<_> = self.hits.iter().map(|(fault, _)| *fault).collect();
            self.shuffle.shuffle(&mut fresh);
            self.deck.extend(fresh);
        }
        self.deck.pop_front().expect("every store has faults")
    }

    /// A fault that hit nothing is not counted, and is dealt again next.
    fn end(&mut self, Active { fault, injected, .. }: Active, lab: &mut Lab) -> Result<()> {
        let hit = (injected.end)(lab)?;
        match self.hits.iter_mut().find(|(kind, _)| hit && *kind == fault) {
            Some((_, hits)) => *hits += 1,
            None => self.deck.push_front(fault),
        }
        let outcome = if hit { "over" } else { "missed" };
        lab.journal.note(format!("{outcome} {fault} ({})", injected.detail))
    }
}

fn least_hits(faulty: Duration) -> usize {
    (faulty.div_duration_f64(LEAST_RATE) as usize).max(1)
}
