//! A command that is started as cron starts one: as some user, with a small environment, given
//! input and captured output.

use std::collections::VecDeque;
use std::ffi::CString;
use std::io::{self, Seek};
use std::os::fd::OwnedFd;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::Duration;

use nix::unistd::{User, geteuid, getgrouplist};
use serde::{Deserialize, Serialize};
use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe;

use super::{Plan, linux};

/// As much as a pipe can hold.
const PIPE_BYTES: usize = 1 << 20;

#[derive(Clone, Hash, Serialize, Deserialize)]
pub struct Chore {
    /// The node's own user if there is none.
    pub user: Option<String>,
    pub input: String,
    /// How many bytes to keep of the end of its output.
    pub keep: usize,
    /// The guard keeps it, whatever becomes of the node.
    pub timeout: Option<Duration>,
}

/// What cut a chore short, other than its lease.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Cut {
    Timeout,
    Order,
}

/// The end of what a command wrote to stdout and stderr.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Output {
    pub text: String,
    /// How many bytes came before `text`.
    pub left_out: usize,
}

/// Who a command runs as.
pub struct Account {
    pub name: String,
    home: PathBuf,
    /// If it is not this process's own.
    other: Option<linux::Credentials>,
}

/// Reads a command's output as it comes, so that the command never blocks on it.
pub struct Capture {
    pipe: Option<pipe::Receiver>,
    tail: VecDeque<u8>,
    keep: usize,
    left_out: usize,
}

impl Account {
    /// Refuses a user that this host lacks, or that this process cannot become.
    pub fn find(name: Option<&str>) -> io::Result<Self> {
        let Some(name) = name else { return Ok(Self::own()) };
        let user = User::from_name(name)?
            .ok_or_else(|| io::Error::other(format!("this host has no user '{name}'")))?;
        let other = match geteuid() {
            own if own == user.uid => None,
            own if own.is_root() => {
                let groups = getgrouplist(&CString::new(name)?, user.gid)?;
                let groups = groups.iter().map(|group| group.as_raw()).collect();
                Some(linux::Credentials { user: user.uid.into(), group: user.gid.into(), groups })
            }
            _ => return Err(io::Error::other(format!("only root can run a job as '{name}'"))),
        };
        Ok(Self { name: user.name, home: user.dir, other })
    }

    /// A container often runs as an id that has no entry.
    pub fn own() -> Self {
        let (name, home) = match User::from_uid(geteuid()) {
            Ok(Some(user)) => (user.name, user.dir),
            _ => (geteuid().to_string(), std::env::home_dir().unwrap_or_else(|| "/".into())),
        };
        Self { name, home, other: None }
    }

    pub fn is_other(&self) -> bool {
        self.other.is_some()
    }
}

impl Chore {
    /// Sets up the rest of `command`, which has the variables of `plan` already.
    pub fn prepare(
        &self,
        command: &mut Command,
        plan: &Plan,
        account: Account,
    ) -> io::Result<Capture> {
        let (reader, writer) = io::pipe()?;
        if let Some(other) = &account.other {
            // Or `> /dev/stderr` would be refused.
            std::os::unix::fs::fchown(&writer, Some(other.user), None)?;
        }
        let input = if self.input.is_empty() {
            Stdio::null()
        } else {
            let (mut file, _) = linux::private_file(&self.input)?;
            file.rewind().map(|()| file.into())?
        };
        command.stdin(input).stdout(writer.try_clone()?).stderr(writer);
        command.env("LOGNAME", &account.name).env("USER", &account.name);
        let directory = plan.directory.clone().unwrap_or_else(|| {
            command.env("HOME", &account.home);
            // System users such as `nobody` have a home that does not exist.
            if account.home.is_dir() { account.home.into() } else { "/".into() }
        });
        linux::log_in(command, account.other, CString::new(directory.into_encoded_bytes())?);
        let pipe = Some(pipe::Receiver::from_owned_fd(OwnedFd::from(reader))?);
        Ok(Capture { pipe, tail: VecDeque::new(), keep: self.keep, left_out: 0 })
    }
}

impl Capture {
    /// Whether some process can still write.
    pub fn is_open(&self) -> bool {
        self.pipe.is_some()
    }

    /// Reads once. If the future is dropped, nothing is lost.
    pub async fn read(&mut self) {
        let Some(pipe) = &mut self.pipe else { return std::future::pending().await };
        let mut chunk = [0; 8192];
        match pipe.read(&mut chunk).await {
            Ok(count @ 1..) => self.append(&chunk[..count]),
            _ => self.pipe = None,
        }
    }

    /// Takes what is in the pipe, and waits for no more.
    pub fn finish(mut self) -> Output {
        let mut chunk = [0; 8192];
        if let Some(pipe) = self.pipe.take() {
            for _ in 0..PIPE_BYTES / chunk.len() {
                let Ok(count @ 1..) = rustix::io::read(&pipe, &mut chunk) else { break };
                self.append(&chunk[..count]);
            }
        }
        let text = String::from_utf8_lossy(self.tail.make_contiguous()).into_owned();
        Output { text, left_out: self.left_out }
    }

    fn append(&mut self, bytes: &[u8]) {
        self.tail.extend(bytes);
        let excess = self.tail.len().saturating_sub(self.keep);
        self.tail.drain(..excess);
        self.left_out = self.left_out.saturating_add(excess);
    }
}
