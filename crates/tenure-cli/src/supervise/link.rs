//! The parent's end of a guard: the process, and what a lease has to tell it.

use std::fs::File;
use std::io;
use std::os::unix::net::UnixStream;
use std::time::Duration;

use libc::{STDERR_FILENO, STDIN_FILENO, STDOUT_FILENO};
use rustix::process::Signal;
use tenure::supervise::{Policy, StopReason};
use tenure::{Clock, Moment, Term, Token};

use super::linux::{self, Inheritance, Process};
use super::protocol::{Channel, Order, Report};
use super::tree::{self, GuardChild};
use crate::failure::{self, Failure, Result};
use crate::log;

pub const LEFT_BEHIND: &str = "the command has ended, and left processes running; stopping them";

/// The URL may hold a password, and the first order has it.
const WRAPPERS_OWN: [&str; 1] = ["TENURE_STORE"];
/// And it is the node that answers to systemd, not its services.
const NODES_OWN: [&str; 4] = ["TENURE_STORE", "NOTIFY_SOCKET", "WATCHDOG_USEC", "WATCHDOG_PID"];

pub struct GuardProcess {
    pub channel: Channel<Report, Order>,
    process: GuardChild,
    identity: Process,
}

impl GuardProcess {
    /// Starts a guard with its first order. A node's guards share its `roll`, and have no input.
    pub fn start(first: &Order, roll: Option<&File>) -> Result<Self> {
        let withheld_variables: &[_] = if roll.is_some() { &NODES_OWN } else { &WRAPPERS_OWN };
        let withheld_streams: &[_] = match first {
            // It may outlive the node, whose log would then never end.
            Order::Brief(brief) if brief.plan.chore.is_some() => {
                &[STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO]
            }
            _ if roll.is_some() => &[STDIN_FILENO],
            _ => &[],
        };
        let start = || {
            let (ours, theirs) = UnixStream::pair()?;
            let inheritance =
                Inheritance { socket: &theirs, roll, withheld_variables, withheld_streams };
            let (channel, process) =
                (Channel::new(ours)?, GuardChild::new(|| linux::launch_guard(&inheritance))?);
            let identity = linux::process(process.id)?.ok_or(io::ErrorKind::NotFound)?;
            Ok(Self { channel, process, identity })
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
        !self.process.try_reap()
    }

    /// Between runs no deadline ends a guard that somebody has stopped, so it would never answer.
    pub fn wake(&self) {
        self.process.signal(Signal::CONT);
    }

    /// For a guard whose run is over. Reaped here, it cannot be left a zombie in a container
    /// without an init.
    pub async fn dismiss(&mut self) {
        self.channel.send(&Order::Dismiss);
        for signal in [Signal::CONT, Signal::KILL] {
            self.process.signal(signal);
            _ = tokio::time::timeout(Duration::from_secs(1), self.process.reap()).await;
        }
    }

    /// Returns its exit status, if it had ended by itself.
    pub async fn kill(&mut self) -> Option<i32> {
        self.process.signal(Signal::KILL);
        self.process.reap().await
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
