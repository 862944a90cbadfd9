//! The parent's end of a guard: the process, and what a lease has to tell it.

use std::fs::File;
use std::io;
use std::os::unix::net::UnixStream;
use std::process::Stdio;
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};
use tenure::supervise::{Policy, StopReason};
use tenure::{Clock, Moment, Term, Token};
use tokio::process::{Child, Command};

use super::linux::{self, Process};
use super::protocol::{Channel, Order, Report};
use super::tree::{self, Enlisted};
use crate::failure::{self, Failure, Result};
use crate::log;

pub const LEFT_BEHIND: &str = "the command has ended, and left processes running; stopping them";

pub struct GuardProcess {
    pub channel: Channel<Report, Order>,
    process: Child,
    identity: Process,
    enlisted: Option<Enlisted>,
}

impl GuardProcess {
    /// Starts a guard with its first order. A node's guards share its `roll`, and have no input.
    pub fn start(first: &Order, roll: Option<&File>) -> Result<Self> {
        let start = || {
            let (ours, theirs) = UnixStream::pair()?;
            let mut command = Command::from(linux::guard_command(&theirs, roll));
            // The URL may hold a password, and the first order has it.
            command.env_remove("TENURE_STORE");
            if roll.is_some() {
                // It is the node that answers to systemd, not its services.
                command
                    .env_remove("NOTIFY_SOCKET")
                    .env_remove("WATCHDOG_USEC")
                    .env_remove("WATCHDOG_PID");
                command.stdin(Stdio::null());
            }
            if matches!(first, Order::Brief(brief) if brief.plan.chore.is_some()) {
                // It may outlive the node, whose log would then never end.
                command.stdout(Stdio::null()).stderr(Stdio::null());
            }
            let (channel, process) = (Channel::new(ours)?, command.spawn()?);
            let id = process.id().and_then(|id| Pid::from_raw(id.cast_signed()));
            let identity = id.map(linux::process).transpose()?.flatten();
            let identity = identity.ok_or(io::ErrorKind::NotFound)?;
            Ok(Self { channel, process, identity, enlisted: Some(Enlisted::new(identity.id)) })
        };
        let mut guard = start().map_err(|error: io::Error| {
            Failure::new(failure::OTHER, format!("cannot start the guard process: {error}"))
        })?;
        guard.channel.send(first);
        Ok(guard)
    }

    pub fn begin(&mut self, token: Token, valid_until: Moment) {
        self.channel.send(&Order::Start { token, valid_until });
        self.wake();
    }

    pub fn is_alive(&mut self) -> bool {
        self.enlisted.take_if(|_| !matches!(self.process.try_wait(), Ok(None)));
        self.enlisted.is_some()
    }

    /// Between runs no deadline ends a guard that somebody has stopped, so it would never answer.
    pub fn wake(&self) {
        self.enlisted.as_ref().map(|_| kill_process(self.identity.id, Signal::CONT));
    }

    /// Reaped here, it cannot be left a zombie in a container without an init.
    pub async fn dismiss(&mut self) {
        self.channel.send(&Order::Dismiss);
        self.wake();
        _ = tokio::time::timeout(Duration::from_secs(1), self.process.wait()).await;
    }

    /// Returns its exit status, if it had ended by itself.
    pub async fn kill(&mut self) -> Option<i32> {
        _ = self.process.start_kill();
        let status = self.process.wait().await;
        self.enlisted = None;
        status.ok()?.code()
    }

    /// Kills what this guard, which is dead, has left of its command.
    pub async fn clear_up(&self) {
        tree::clear_up_after(&self.identity).await;
    }
}

/// Turns what happens to a lease into orders for its guard.
pub struct Messenger<'a> {
    term: &'a Term,
    valid_until: Moment,
    held: bool,
    asked: bool,
}

impl<'a> Messenger<'a> {
    /// Waits until `term` has enough validity left to start a command; `None` if it ends first.
    pub async fn ready(term: &'a Term, policy: Policy) -> Option<Self> {
        let mut valid_until = term.valid_until()?;
        while !policy.leaves_time(Clock::SYSTEM.now(), valid_until) {
            valid_until = term.extended_past(valid_until).await?;
        }
        Some(Self { term, valid_until, held: true, asked: false })
    }

    pub fn start(&self, guard: &mut GuardProcess) {
        guard.begin(self.term.token(), self.valid_until);
    }

    /// If the future is dropped, nothing is lost.
    pub async fn next(&mut self) -> Order {
        tokio::select! {
            extended = self.term.extended_past(self.valid_until), if self.held => {
                (self.held, self.valid_until) = (extended.is_some(), extended.unwrap_or(self.valid_until));
                extended.map_or(Order::Stop(StopReason::Lease), Order::Extend)
            }
            () = self.term.asked(), if !self.asked => {
                self.asked = true;
                log::info(format!("an operator asks for '{}'", self.term.name()));
                Order::Stop(StopReason::Asked)
            }
            else => std::future::pending().await,
        }
    }
}
