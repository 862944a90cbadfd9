//! Finding and signalling this process's own descendants, and nobody else.

use std::time::Duration;

use rustix::process::{Signal, WaitId, WaitIdOptions, WaitOptions};

use super::linux::{self, Process, ProcessTable};

/// The pauses between rounds of KILL. They grow, since some processes cannot be killed.
#[derive(Default)]
pub struct Pauses(Duration);

impl Pauses {
    pub fn next(&mut self) -> Duration {
        self.0 = (self.0 * 2).clamp(Duration::from_millis(1), Duration::from_millis(100));
        self.0
    }
}

/// All descendants, leaving out the children in `spared` with theirs.
pub fn descendants(spared: &[Process]) -> Vec<Process> {
    let mut table = ProcessTable::open();
    let mut children_of = |parent| {
        let children = table.children(parent).into_iter();
        children.filter(|child| !spared.iter().any(|spare| same(spare, child)))
    };
    let mut found: Vec<_> = children_of(rustix::process::getpid()).collect();
    let mut next = 0;
    while let Some(&parent) = found.get(next) {
        let children = children_of(parent.id);
        // If the id has passed to a stranger meanwhile, these are the stranger's.
        if linux::process(parent.id).is_none_or(|current| same(&current, &parent)) {
            found.extend(children);
        }
        next += 1;
    }
    found
}

/// Makes this process the keeper of its guards' orphans. Returns the descendants that a shell left
/// to it by `exec`.
pub fn take_charge() -> std::io::Result<Vec<Process>> {
    linux::check_process_table()?;
    let peek = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
    let has_children = rustix::process::waitid(WaitId::All, peek).is_ok();
    let inherited = if has_children { descendants(&[]) } else { Vec::new() };
    linux::adopt_orphans().and(Ok(inherited))
}

/// Does nothing if the id has passed to another process since it was listed.
pub fn signal(process: &Process, signal: Signal) {
    if linux::process(process.id).is_some_and(|current| same(&current, process)) {
        _ = rustix::process::kill_process(process.id, signal);
    }
}

/// Kills and reaps descendants until only `spared` ones are left.
pub async fn clear(spared: impl Fn() -> Vec<Process>) {
    let mut pauses = Pauses::default();
    loop {
        let left = descendants(&spared());
        if left.is_empty() {
            return;
        }
        for process in &left {
            signal(process, Signal::KILL);
            _ = rustix::process::waitpid(Some(process.id), WaitOptions::NOHANG);
        }
        tokio::time::sleep(pauses.next()).await;
    }
}

fn same(one: &Process, other: &Process) -> bool {
    (one.id, one.started) == (other.id, other.started)
}
