//! Finding and signalling this process's own descendants, and nobody else.

use std::collections::BTreeSet;
use std::io;
use std::sync::{Mutex, MutexGuard};
use std::time::Duration;

use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, WaitOptions};
use tokio::signal::unix::{SignalKind, signal as catch};

use super::linux::{self, Process, ProcessTable};

/// The children that are guards. Each is reaped by its owner, so until then its id is its own.
static GUARDS: Mutex<BTreeSet<i32>> = Mutex::new(BTreeSet::new());

/// The pauses between rounds of KILL. They grow, since some processes cannot be killed.
#[derive(Default)]
pub struct Pauses(Duration);

impl Pauses {
    pub fn next(&mut self) -> Duration {
        self.0 = (self.0 * 2).clamp(Duration::from_millis(1), Duration::from_millis(100));
        self.0
    }
}

/// A child that is a guard, which nothing else here reaps or takes for an orphan.
pub struct GuardChild {
    pub id: Pid,
    children_ended: tokio::signal::unix::Signal,
    /// Its exit status, if it had one, once it is reaped.
    reaped: Option<Option<i32>>,
}

impl GuardChild {
    pub fn new(launch: impl FnOnce() -> io::Result<Pid>) -> io::Result<Self> {
        let (children_ended, mut guards) = (catch(SignalKind::child())?, guards());
        let id = launch()?;
        guards.insert(id.as_raw_nonzero().get());
        Ok(Self { id, children_ended, reaped: None })
    }

    /// Does nothing once it is reaped, since its id may then be a stranger's.
    pub fn signal(&self, signal: Signal) {
        if self.reaped.is_none() {
            _ = rustix::process::kill_process(self.id, signal);
        }
    }

    /// Returns whether it has ended.
    pub fn try_reap(&mut self) -> bool {
        if self.reaped.is_none() {
            let mut guards = guards();
            self.reaped = match rustix::process::waitpid(Some(self.id), WaitOptions::NOHANG) {
                Ok(None) => return false,
                waited => Some(waited.ok().flatten().and_then(|(_, status)| status.exit_status())),
            };
            guards.remove(&self.id.as_raw_nonzero().get());
        }
        true
    }

    /// Waits for its end, and returns its exit status. If the future is dropped, nothing is lost.
    pub async fn reap(&mut self) -> Option<i32> {
        while !self.try_reap() {
            self.children_ended.recv().await?;
        }
        self.reaped?
    }
}

fn guards() -> MutexGuard<'static, BTreeSet<i32>> {
    GUARDS.lock().expect("nothing panics under this lock")
}

fn is_guard(process: &Process) -> bool {
    guards().contains(&process.id.as_raw_nonzero().get())
}

/// All descendants, leaving out the children that are `spared` with theirs.
pub fn descendants(spared: impl Fn(&Process) -> bool) -> io::Result<Vec<Process>> {
    let mut table = ProcessTable::open()?;
    let mut found = table.children(rustix::process::getpid())?;
    found.retain(|child| !spared(child));
    let mut next = 0;
    while let Some(&parent) = found.get(next) {
        let children = table.children(parent.id)?;
        // If the id has passed to a stranger meanwhile, these are the stranger's.
        if linux::process(parent.id)?.is_none_or(|current| same(&current, &parent)) {
            found.extend(children);
        }
        next += 1;
    }
    Ok(found)
}

/// Makes this process the keeper of its guards' orphans, and reaps whatever else comes to it.
pub fn take_charge() -> io::Result<()> {
    linux::check_process_table()?;
    let peek = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
    let has_children = rustix::process::waitid(WaitId::All, peek).is_ok();
    // Only a shell's `exec`, or being a container's first process, brings children of others.
    if has_children || rustix::process::getpid().is_init() {
        let mut ended = catch(SignalKind::child())?;
        tokio::spawn(async move {
            while ended.recv().await.is_some() {
                let own =
                    ProcessTable::open().and_then(|mut it| it.children(rustix::process::getpid()));
                own.iter().flatten().filter(|child| !is_guard(child)).for_each(reap);
            }
        });
    }
    linux::adopt_orphans()
}

/// Does nothing if the id has passed to another process since it was listed.
pub fn signal(process: &Process, signal: Signal) {
    if linux::process(process.id).is_ok_and(|now| now.is_some_and(|now| same(&now, process))) {
        _ = rustix::process::kill_process(process.id, signal);
    }
}

/// Kills and reaps what the dead `guard` left to this process. That is any child but the other
/// guards, those older than `guard`, and those in this process's own group.
pub async fn clear_up_after(guard: &Process) {
    let (mut pauses, own_group) = (Pauses::default(), linux::own_group());
    let spared = |child: &Process| {
        is_guard(child) || child.started < guard.started || child.group == own_group
    };
    loop {
        // A listing that fails, as it does without a free descriptor, proves nothing.
        match descendants(spared) {
            Ok(left) if left.is_empty() => return,
            left => left.iter().flatten().for_each(|process| {
                signal(process, Signal::KILL);
                reap(process);
            }),
        }
        tokio::time::sleep(pauses.next()).await;
    }
}

fn reap(process: &Process) {
    _ = rustix::process::waitpid(Some(process.id), WaitOptions::NOHANG);
}

fn same(one: &Process, other: &Process) -> bool {
    (one.id, one.started) == (other.id, other.started)
}
