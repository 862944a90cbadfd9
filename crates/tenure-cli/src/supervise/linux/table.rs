//! Reading the process table.

use std::collections::HashMap;
use std::{fs, io};

use rustix::process::Pid;
use tenure::supervise::ProcessStat;

/// One entry of the process table.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Process {
    pub id: Pid,
    pub parent: i32,
    pub group: i32,
    /// Tells it from an earlier process with the same id.
    pub started: u64,
}

/// Tells a process that is gone, or hidden, from a failure to look.
fn unless_gone<T>(read: io::Result<T>) -> io::Result<Option<T>> {
    match read.as_ref().map_err(io::Error::raw_os_error) {
        Err(Some(libc::ENOENT | libc::ESRCH | libc::EACCES | libc::EPERM)) => Ok(None),
        _ => read.map(Some),
    }
}

pub fn process(id: Pid) -> io::Result<Option<Process>> {
    let stat = unless_gone(fs::read(format!("/proc/{}/stat", id.as_raw_nonzero())))?;
    let stat = stat.as_deref().and_then(ProcessStat::parse);
    Ok(stat.map(|ProcessStat { parent, group, started }| Process { id, parent, group, started }))
}

/// Finds a process's children.
pub enum ProcessTable {
    /// The kernel lists them, so the cost does not grow with the host's other processes.
    Indexed,
    /// Every process by its parent, for a kernel that was built without those lists.
    Scanned(HashMap<i32, Vec<Process>>),
}

impl ProcessTable {
    pub fn open() -> io::Result<Self> {
        if fs::exists("/proc/thread-self/children")? { Ok(Self::Indexed) } else { Self::scan() }
    }

    fn scan() -> io::Result<Self> {
        let mut table: HashMap<_, Vec<_>> = HashMap::new();
        for id in ids_in("/proc")? {
            process(id)?.into_iter().for_each(|it| table.entry(it.parent).or_default().push(it));
        }
        Ok(Self::Scanned(table))
    }

    /// Ask once for each parent. A thread that ends meanwhile can hide the children of later ones,
    /// but never adopted orphans, which belong to the first.
    pub fn children(&mut self, parent: Pid) -> io::Result<Vec<Process>> {
        let parent = parent.as_raw_nonzero().get();
        if let Self::Scanned(table) = self {
            return Ok(table.remove(&parent).unwrap_or_default());
        }
        let mut children = Vec::new();
        for thread in ids_in(&format!("/proc/{parent}/task"))? {
            let list = format!("/proc/{parent}/task/{}/children", thread.as_raw_nonzero());
            let list = unless_gone(fs::read_to_string(list))?.unwrap_or_default();
            for id in list.split_whitespace().filter_map(parse_id) {
                children.extend(process(id)?);
            }
        }
        // Since it was listed it may have been orphaned, or its id may have passed to a stranger.
        let own = std::process::id().cast_signed();
        children.retain(|child| child.parent == parent || child.parent == own);
        Ok(children)
    }
}

fn ids_in(folder: &str) -> io::Result<Vec<Pid>> {
    let entries = unless_gone(fs::read_dir(folder))?.into_iter().flatten().flatten();
    Ok(entries.filter_map(|entry| parse_id(entry.file_name().to_str()?)).collect())
}

fn parse_id(text: &str) -> Option<Pid> {
    Pid::from_raw(text.parse().ok()?)
}

/// Refuses a /proc from another PID namespace, whose ids would name other processes.
pub fn check_process_table() -> io::Result<()> {
    let own = fs::read_link("/proc/self").ok();
    if own.is_some_and(|own| own.as_os_str() == std::process::id().to_string().as_str()) {
        return Ok(());
    }
    Err(io::Error::other("supervising a command needs /proc, mounted for this PID namespace"))
}

#[cfg(test)]
mod tests {
    use std::io::{BufRead, BufReader};
    use std::process::{Command, Stdio};

    use super::*;

    #[test]
    fn a_child_is_found_with_and_without_the_kernels_lists() {
        // Not a child of this process, whose other tests' threads come and go.
        let mut shell = Command::new("sh");
        shell.args(["-c", "sleep 60 & echo $!; read line; kill $!"]);
        let mut shell = shell.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let child = BufReader::new(shell.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        let found = [ProcessTable::open(), ProcessTable::scan()].map(|table| {
            let children = table.unwrap().children(Pid::from_child(&shell)).unwrap();
            children.iter().any(|it| Some(it.id) == parse_id(&child))
        });
        shell.wait().unwrap();
        assert_eq!(found, [true, true]);
    }
}
