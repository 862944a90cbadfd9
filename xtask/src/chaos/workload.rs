//! What the fault machinery needs to know of the work that it disturbs.

use std::ffi::OsString;
use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use fastrand::Rng;
use tenure_lab::Relay;

use super::LEASE_DURATION;
use super::faults::Fault;
use super::network::LISTENING_ADDRESS;

/// What an operator can ask for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Request {
    Handover,
    Release,
    DrainNode,
    StopNode,
    MoveService,
    RestartService,
    StopService,
}

/// The arguments of an operator's command.
pub struct Order {
    /// It exits 0 if it was carried out.
    pub give: Vec<OsString>,
    /// For an order that stays in force until another takes it back.
    pub undo: Option<Vec<OsString>>,
}

/// The verdict on a run.
#[derive(Default)]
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
    fn member(&self, host: usize, role: usize, rng: &mut Rng) -> Vec<OsString>;

    /// `None` if there is nothing to ask that of just now.
    fn order(&self, request: Request, rng: &mut Rng) -> Option<Order>;

    /// The work that has not advanced since that reading of the boot clock.
    fn stalled(&self, since: Duration) -> Result<Vec<String>>;

    /// Judges the run once the members have ended. Too little work for `faulty`, the time under
    /// faults, is a violation.
    fn audit(&mut self, faulty: Duration) -> Result<Audit>;

    /// The faults that fit this workload alone.
    fn own_faults(&self) -> Vec<Fault> {
        Vec::new()
    }

    /// The host whose member coordinates the others, if that can be told just now.
    fn coordinator(&self) -> Option<usize> {
        None
    }

    /// The hosts that have work just now, if commands do not show that.
    fn working_hosts(&self) -> Option<Vec<usize>> {
        None
    }

    /// The relay through which a host's member is reached, if it serves anybody.
    fn inlet(&self, _host: usize) -> Option<&Relay> {
        None
    }

    /// Whether the faults may end when their time is up.
    fn has_done_enough(&self) -> bool {
        true
    }

    /// What was too little when the faults ended.
    fn audit_faulty_time(&self) -> Vec<String> {
        Vec::new()
    }

    /// Starts no more work, and says what is unfinished.
    fn wind_down(&self) -> Result<Vec<String>> {
        Ok(Vec::new())
    }

    /// Whether a descendant of a command there may leave its process group.
    fn may_stray_on(&self, _host: usize) -> bool {
        false
    }

    /// Changes what a member finds when it reloads.
    fn reconfigure(&mut self, _rng: &mut Rng) -> Result<()> {
        Ok(())
    }

    /// What is not yet as it should be without faults.
    fn unsettled(&self) -> Result<Vec<String>> {
        Ok(Vec::new())
    }

    /// Judges what the faults alone have moved, before the lab stops anything itself.
    fn audit_moves(&self, _faulty: Duration) -> Result<Audit> {
        Ok(Audit::default())
    }
}

pub fn words(line: &str) -> Vec<OsString> {
    line.split(' ').map(OsString::from).collect()
}

/// The arguments of a node, with `options` that end in one for `file`. A node that `is_apart` joins
/// a cluster of its own, which plants an overlap.
pub fn serve(is_apart: bool, options: &str, file: &Path) -> Vec<OsString> {
    let ttl = tenure::format_duration(LEASE_DURATION);
    let cluster = if is_apart { "apart" } else { "default" };
    let line =
        format!("serve --ttl {ttl} --cluster {cluster} --http {LISTENING_ADDRESS}:0 {options}");
    words(&line).into_iter().chain([file.into()]).collect()
}
