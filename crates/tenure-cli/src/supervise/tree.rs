//! Finding and signalling this process's own descendants, and nobody else.

use std::collections::HashMap;
use std::time::Duration;

use rustix::process::{Signal, WaitId, WaitIdOptions, WaitOptions};

use super::linux::{self, Process};

/// All descendants, leaving out the children in `spared` with theirs.
pub fn descendants(spared: &[Process]) -> Vec<Process> {
    let mut children: HashMap<i32, Vec<Process>> = HashMap::new();
    for process in linux::processes().filter(|it| !spared.iter().any(|spare| same(spare, it))) {
        children.entry(process.parent).or_default().push(process);
    }
    let own = rustix::process::getpid().as_raw_nonzero().get();
    let mut found = children.remove(&own).unwrap_or_default();
    let mut next = 0;
    while let Some(parent) = found.get(next) {
        found.extend(children.remove(&parent.id.as_raw_nonzero().get()).unwrap_or_default());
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
    let mut pause = Duration::from_millis(1);
    loop {
        let left = descendants(&spared());
        if left.is_empty() {
            return;
        }
        for process in &left {
            signal(process, Signal::KILL);
            _ = rustix::process::waitpid(Some(process.id), WaitOptions::NOHANG);
        }
        tokio::time::sleep(pause).await;
        pause = (pause * 2).min(Duration::from_millis(100));
    }
}

fn same(one: &Process, other: &Process) -> bool {
    (one.id, one.started) == (other.id, other.started)
}
