//! The `tenure` processes, started again whenever they end, as a service manager would.

use std::fs::{self, File};
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{ExitStatus, Stdio};
use std::time::{Duration, Instant};

use anyhow::Result;
use fastrand::Rng;
use rustix::process::Signal;

use super::host::Host;
use super::journal::Journal;
use super::workload::Workload;
use crate::process::{self, Family, Process};

/// Depths in a member's process tree.
pub const WRAPPER: usize = 0;
pub const GUARD: usize = 1;
pub const COMMAND: usize = 2;

pub struct Fleet {
    pub members: Vec<Member>,
    crashes: Vec<String>,
}

/// One role on one host, filled by one process after another.
pub struct Member {
    pub name: String,
    pub host: usize,
    role: usize,
    log: PathBuf,
    rng: Rng,
    process: Option<Family>,
    start_at: Instant,
}

impl Fleet {
    pub fn new(hosts: usize, roles: usize, logs: &Path, rng: &mut Rng) -> Self {
        let places = (0..hosts).flat_map(|host| (0..roles).map(move |role| (host, role)));
        let members = places.map(|(host, role)| {
            let name = format!("host{host}-role{role}");
            let (log, rng) = (logs.join(format!("{name}.log")), rng.fork());
            Member { name, host, role, log, rng, process: None, start_at: Instant::now() }
        });
        Self { members: members.collect(), crashes: Vec::new() }
    }

    pub fn tend(
        &mut self,
        hosts: &[Host],
        workload: &dyn Workload,
        journal: &Journal,
    ) -> Result<()> {
        for member in &mut self.members {
            match &mut member.process {
                None if Instant::now() < member.start_at => {}
                None => member.start(&hosts[member.host], workload, journal)?,
                Some(process) => {
                    let Some(status) = process.0.try_wait()? else { continue };
                    let ending = format!("{} ended with {status}", member.name);
                    if !is_explained(status) {
                        self.crashes.push(format!("crash: {ending}"));
                    }
                    journal.note(ending)?;
                    member.process = None;
                    member.start_at = Instant::now() + Duration::from_millis(member.rng.u64(..500));
                }
            }
        }
        Ok(())
    }

    /// Sends TERM to each member that has work.
    pub fn stop_working(&self, workload: &dyn Workload) {
        let hosts = workload.working_hosts();
        for member in self.members.iter().filter(|member| member.has_work(hosts.as_deref())) {
            member.tree().first().inspect(|wrapper| _ = wrapper.signal(Signal::TERM));
        }
    }

    pub fn stop_all(&mut self) {
        self.members.iter_mut().for_each(|member| member.process = None);
    }

    /// Endings that no fault explains, and panics, which in a guard show only in the log.
    pub fn crashes(&self) -> Result<Vec<String>> {
        let mut crashes = self.crashes.clone();
        for member in &self.members {
            let log = fs::read_to_string(&member.log)?;
            let panics = log.lines().filter(|line| line.contains("panicked at"));
            crashes.extend(panics.map(|line| format!("crash: {}: {line}", member.name)));
        }
        Ok(crashes)
    }
}

impl Member {
    pub fn tree(&self) -> Vec<Process> {
        self.process.as_ref().map_or_else(Vec::new, |process| process::tree(&process.0))
    }

    /// Whether it is on one of the working `hosts`, or without those, whether it runs a command.
    pub fn has_work(&self, hosts: Option<&[usize]>) -> bool {
        hosts.map_or_else(|| is_working(&self.tree()), |hosts| hosts.contains(&self.host))
    }

    fn start(&mut self, host: &Host, workload: &dyn Workload, journal: &Journal) -> Result<()> {
        let log = File::options().create(true).append(true).open(&self.log)?;
        let arguments = workload.member(self.host, self.role, &mut self.rng);
        let mut tenure = host.tenure();
        tenure.args(&arguments);
        tenure.stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log);
        self.process = Some(Family::spawn(&mut tenure)?);
        let own = arguments.iter().take_while(|it| *it != "--").map(|it| it.to_string_lossy());
        journal.note(format!("{} started: {}", self.name, Vec::from_iter(own).join(" ")))
    }
}

fn is_working(tree: &[Process]) -> bool {
    tree.iter().any(|process| process.depth == COMMAND)
}

/// Done, store unreachable, lease busy or lost, or the signals that the lab sends.
fn is_explained(status: ExitStatus) -> bool {
    let signal = status.signal().or(status.code().map(|code| code - 128));
    let sent = [Signal::KILL, Signal::TERM].map(|signal| Some(signal.as_raw()));
    matches!(status.code(), Some(0 | 69 | 75 | 76)) || sent.contains(&signal)
}
