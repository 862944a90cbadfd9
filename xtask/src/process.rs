//! Running tools, and finding and signalling the processes of a tree.

use std::fs;
use std::os::fd::OwnedFd;
use std::process::{Child, Command};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use rustix::process::{Pid, PidfdFlags, Signal, pidfd_open, pidfd_send_signal};

/// Runs a command to its end and returns what it printed.
pub fn run(command: &mut Command) -> Result<String> {
    let program = command.get_program().display().to_string();
    let output = command.output().with_context(|| format!("cannot run {program}"))?;
    let complaint = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "{program} failed: {}", complaint.trim_end());
    Ok(String::from_utf8(output.stdout)?)
}

/// Calls `check` every millisecond until it says yes.
pub fn wait_until(
    what: &str,
    limit: Duration,
    mut check: impl FnMut() -> Result<bool>,
) -> Result<()> {
    let start = Instant::now();
    while !check()? {
        ensure!(start.elapsed() < limit, "gave up after {limit:?} waiting until {what}");
        thread::sleep(Duration::from_millis(1));
    }
    Ok(())
}

/// A process whose signals can never reach a later one with the same id.
pub struct Process {
    pub id: Pid,
    /// 0 for the root of its tree, 1 for a child, and so on.
    pub depth: usize,
    handle: OwnedFd,
}

impl Process {
    /// False if it has gone.
    pub fn signal(&self, signal: Signal) -> bool {
        pidfd_send_signal(&self.handle, signal).is_ok()
    }
}

/// A child and its descendants, parents first.
pub fn tree(root: &Child) -> Vec<Process> {
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    let ids = entries.filter_map(|entry| Pid::from_raw(entry.file_name().to_str()?.parse().ok()?));
    let parents: Vec<_> = ids.filter_map(|id| Some((id, parent(id)?))).collect();
    let open =
        |id, depth| Some(Process { id, depth, handle: pidfd_open(id, PidfdFlags::empty()).ok()? });
    let mut tree = Vec::from_iter(open(Pid::from_child(root), 0));
    let mut next = 0;
    while let Some(&Process { id, depth, .. }) = tree.get(next) {
        let children = parents.iter().filter(|(_, parent)| *parent == id);
        tree.extend(children.filter_map(|(child, _)| open(*child, depth + 1)));
        next += 1;
    }
    tree
}

/// `None` for a process that has ended, reaped or not.
pub fn parent(id: Pid) -> Option<Pid> {
    let stat = fs::read_to_string(format!("/proc/{}/stat", id.as_raw_nonzero())).ok()?;
    let mut fields = stat.rsplit_once(')')?.1.split_whitespace();
    fields.next().filter(|state| *state != "Z")?;
    Pid::from_raw(fields.next()?.parse().ok()?)
}

/// A size from `/proc/ID/status`, such as `VmHWM`.
pub fn status_mebibytes(id: u32, field: &str) -> Result<f64> {
    let status = fs::read_to_string(format!("/proc/{id}/status"))?;
    let size = status.lines().find_map(|line| line.strip_prefix(field)?.strip_prefix(':'));
    let size = size.and_then(|size| size.strip_suffix("kB")).context("a process has ended")?;
    Ok(size.trim().parse::<f64>()? / 1024.0)
}

/// The guards in a node's tree that have a command.
pub fn service_guards(tree: &[Process]) -> Vec<Pid> {
    guards(tree, true)
}

/// A node's oldest guard without a command. A younger one is about to start or to end.
pub fn sentinel(tree: &[Process]) -> Option<Pid> {
    guards(tree, false).into_iter().min_by_key(|id| id.as_raw_nonzero())
}

fn guards(tree: &[Process], with_command: bool) -> Vec<Pid> {
    let parents: Vec<_> = tree.iter().filter_map(|process| parent(process.id)).collect();
    let is_guard = |id: &Pid| {
        let name = fs::read_to_string(format!("/proc/{}/comm", id.as_raw_nonzero()));
        name.is_ok_and(|name| name.trim_end() == "tenure-guard")
    };
    let children = tree.iter().filter(|process| process.depth == 1).map(|process| process.id);
    children.filter(is_guard).filter(|id| parents.contains(id) == with_command).collect()
}

/// A child that is killed, with its descendants, when dropped.
pub struct Family(pub Child);

impl Family {
    pub fn spawn(command: &mut Command) -> Result<Self> {
        let program = command.get_program().display().to_string();
        command.spawn().map(Self).with_context(|| format!("cannot run {program}"))
    }
}

impl Drop for Family {
    fn drop(&mut self) {
        // Once it is reaped, its id can pass to another process.
        if matches!(self.0.try_wait(), Ok(None)) {
            tree(&self.0).iter().for_each(|process| _ = process.signal(Signal::KILL));
            _ = self.0.wait();
        }
    }
}
