//! What the fault machinery needs to know of the work that it disturbs.

use std::ffi::OsString;
use std::time::Duration;

use anyhow::Result;
use fastrand::Rng;

/// What an operator can ask for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Request {
    Handover,
    Release,
}

/// The verdict on a run.
pub struct Audit {
    /// What was done, and how often.
    pub work: Vec<(String, usize)>,
    /// Each starts with its sort and a colon.
    pub violations: Vec<String>,
}

pub trait Workload {
    /// How many `tenure` processes each host runs.
    fn roles(&self) -> usize;

    /// The arguments of one such process, each time that it is started.
    fn member(&self, role: usize, rng: &mut Rng) -> Vec<OsString>;

    /// The arguments of an operator's command, which exits 0 if it moved some work.
    fn request(&self, request: Request, rng: &mut Rng) -> Vec<OsString>;

    /// The work that has not advanced since that reading of the boot clock.
    fn stalled(&self, since: Duration) -> Result<Vec<String>>;

    /// Judges the run once the members have ended. Too little work for `faulty`, the time under
    /// faults, is a violation.
    fn audit(&mut self, faulty: Duration) -> Result<Audit>;
}
