//! A started process, and how it ended.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Child;

use rustix::process::{Pid, Signal, kill_process, kill_process_group};
use serde_json::Value;

use super::{until, wait_for};

/// Dropping it kills it.
pub struct Process {
    child: Child,
    stdout: PathBuf,
    stderr: PathBuf,
}

#[derive(Debug)]
pub struct Finished {
    /// `None` if a signal ended it.
    pub status: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Process {
    pub(super) fn new(child: Child, stdout: PathBuf, stderr: PathBuf) -> Self {
        Self { child, stdout, stderr }
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    #[track_caller]
    pub fn signal(&self, which: Signal) {
        signal(self.id(), which);
    }

    pub fn signal_group(&self, which: Signal) {
        kill_process_group(Pid::from_child(&self.child), which).unwrap();
    }

    pub fn stdout(&self) -> String {
        read_text(&self.stdout)
    }

    pub fn stderr(&self) -> String {
        read_text(&self.stderr)
    }

    #[track_caller]
    pub fn logged(&self, text: &str) {
        until(&format!("'{text}' is logged"), || self.stderr().contains(text));
    }

    /// Waits for the `number`th line of JSON, counting from one.
    #[track_caller]
    pub fn printed(&self, number: usize) -> Value {
        let line = || serde_json::from_str(self.stdout().lines().nth(number - 1)?).ok();
        wait_for(&format!("line {number} is printed"), line)
    }

    #[track_caller]
    pub fn finish(mut self) -> Finished {
        let status = wait_for("the process exits", || self.child.try_wait().unwrap());
        Finished { status: status.code(), stdout: self.stdout(), stderr: self.stderr() }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}

impl Finished {
    #[track_caller]
    pub fn exits(self, status: i32) -> Self {
        assert_eq!(self.status, Some(status), "{self:#?}");
        self
    }

    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(self.stderr.contains(text), "expected '{text}' on stderr: {self:#?}");
        self
    }

    /// It failed with one line that has `text` in it, and no result.
    #[track_caller]
    pub fn refuses(self, status: i32, text: &str) -> Self {
        let one_line = self.stderr.lines().count() == 1 && self.stderr.starts_with("tenure: ");
        assert!(one_line && self.stdout.is_empty(), "expected one line on stderr: {self:#?}");
        self.exits(status).says(text)
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error}: {self:#?}"))
    }
}

#[track_caller]
pub fn signal(id: u32, which: Signal) {
    kill_process(Pid::from_raw(id.cast_signed()).unwrap(), which).unwrap();
}

/// A zombie is not.
pub fn is_alive(id: u32) -> bool {
    thread_states(id).iter().any(|state| !matches!(state, 'Z' | 'X'))
}

pub fn is_stopped(id: u32) -> bool {
    let states = thread_states(id);
    !states.is_empty() && states.iter().all(|&state| state == 'T')
}

pub fn parent_of(id: u32) -> Option<u32> {
    let stat = read_text(Path::new(&format!("/proc/{id}/stat")));
    stat.rsplit_once(") ")?.1.split(' ').nth(1)?.parse().ok()
}

fn thread_states(id: u32) -> Vec<char> {
    let threads = fs::read_dir(format!("/proc/{id}/task")).into_iter().flatten().flatten();
    let state = |stat: String| stat.rsplit_once(") ")?.1.chars().next();
    threads.filter_map(|thread| state(read_text(&thread.path().join("stat")))).collect()
}

/// Empty if there is no such file.
pub(super) fn read_text(path: &Path) -> String {
    String::from_utf8_lossy(&fs::read(path).unwrap_or_default()).into_owned()
}
