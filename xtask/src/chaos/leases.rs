//! The workload of `tenure run` and `tenure lock`.

use std::ffi::OsString;
use std::time::Duration;

use anyhow::Result;
use fastrand::Rng;

use super::counter::{Counters, Plant};
use super::journal::Journal;
use super::store::Store;
use super::workload::{Audit, Order, Request, Workload, words};

/// Each lease, and the share of its members that use `run`; the others use `lock`.
const LEASES: [(&str, f64); 3] = [("run", 1.0), ("lock", 0.0), ("mixed", 0.5)];

pub struct Leases {
    counters: Counters,
    plant: Option<Plant>,
    lease: Duration,
}

impl Leases {
    pub fn start(store: &Store, journal: &Journal, plant: Option<Plant>, rng: Rng) -> Result<Self> {
        let leases = LEASES.map(|(lease, _)| lease).into();
        Ok(Self {
            counters: Counters::start(leases, store, journal, plant, rng)?,
            plant,
            lease: store.lease(),
        })
    }
}

impl Workload for Leases {
    fn roles(&self) -> usize {
        LEASES.len()
    }

    fn member(&self, _: usize, role: usize, rng: &mut Rng) -> Vec<OsString> {
        let (lease, share_of_run) = LEASES[role];
        let (verb, life) = match self.plant {
            Some(Plant::Overlap) => {
                ("lock --on-loss finish", Some(format!("--life={:?}", self.lease * 3)))
            }
            _ if rng.f64() < share_of_run => ("run", None),
            _ => ("lock", Some(format!("--life={}ms", rng.u32(50..3000)))),
        };
        let ttl = tenure::format_duration(self.lease);
        let mut arguments = words(&format!("{verb} {lease} --ttl {ttl} --stop-timeout 400ms --"));
        arguments.extend(self.counters.worker(rng.u32(..)));
        arguments.extend(life.map(OsString::from));
        arguments
    }

    fn order(&self, request: Request, rng: &mut Rng) -> Option<Order> {
        let verb = match request {
            Request::Handover => "handover",
            Request::Release => "release",
            _ => return None,
        };
        let (lease, _) = rng.choice(LEASES)?;
        Some(Order { give: vec![verb.into(), lease.into()], undo: None })
    }

    fn stalled(&self, since: Duration) -> Result<Vec<String>> {
        self.counters.stalled(since)
    }

    fn audit(&mut self, faulty: Duration) -> Result<Audit> {
        self.counters.audit(faulty)
    }
}
