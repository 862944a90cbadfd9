//! The processes of a server that may be replicated.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use rustix::process::Signal;
use tempfile::TempDir;

use crate::port::Port;
use crate::process::{Server, server_folder};

/// One process, with a folder and ports that outlast it.
pub(crate) struct Member {
    // Dropped first, so that the process has ended when its ports and folder go.
    process: Option<Server>,
    frozen: bool,
    /// The first is for clients.
    ports: Vec<Port>,
    folder: TempDir,
}

impl Member {
    pub fn new(ports: usize) -> Result<Self> {
        let ports = (0..ports).map(|_| Port::reserve()).collect::<Result<_>>()?;
        Ok(Self { process: None, frozen: false, ports, folder: server_folder()? })
    }

    pub fn port(&self, index: usize) -> u16 {
        self.ports[index].number
    }

    pub fn address(&self) -> String {
        format!("127.0.0.1:{}", self.port(0))
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// Whether it was started, and neither killed nor frozen since.
    pub fn is_awake(&self) -> bool {
        self.process.is_some() && !self.frozen
    }

    fn is_down(&self) -> bool {
        self.process.is_none()
    }

    pub fn spawn(&mut self, program: impl AsRef<Path>, arguments: &[String]) -> Result<()> {
        ensure!(self.is_down(), "the server is already running");
        let (log, last_resort) = (self.path("log"), ("KILL", Signal::KILL));
        self.process =
            Some(Server::spawn_as_caller(program.as_ref(), arguments, &log, last_resort)?);
        Ok(())
    }

    pub fn wait_until_ready(&mut self, is_ready: impl Fn() -> bool) -> Result<()> {
        self.running()?.wait_until_ready(|_| is_ready())
    }

    /// Does nothing to a member that is down.
    pub fn kill(&mut self) -> Result<()> {
        self.frozen = false;
        self.process.take().map_or(Ok(()), |mut process| process.end(Signal::KILL))
    }

    pub fn set_frozen(&mut self, frozen: bool) -> Result<()> {
        self.running()?.signal(if frozen { Signal::STOP } else { Signal::CONT })?;
        self.frozen = frozen;
        Ok(())
    }

    fn running(&mut self) -> Result<&mut Server> {
        self.process.as_mut().context("the server is not running")
    }

    pub fn log(&self) -> Result<String> {
        Ok(String::from_utf8_lossy(&fs::read(self.path("log"))?).into_owned())
    }
}

/// The clients' addresses, with commas between them.
pub(crate) fn hosts(members: &[Member]) -> String {
    members.iter().map(Member::address).collect::<Vec<_>>().join(",")
}

/// The indices of the members that were killed or never started.
pub(crate) fn down(members: &[Member]) -> Vec<usize> {
    (0..members.len()).filter(|&index| members[index].is_down()).collect()
}
