//! The wrapper's side: a member that waits for a lease, and has its guard run the command under it.

use std::ffi::OsString;
use std::io;
use std::os::unix::net::UnixStream;
use std::pin::pin;
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};
use tenure::supervise::{Outcome, Policy, StopReason};
use tenure::{Clock, Guard, LeaseConfig, Member, MemberEvent, MemberEvents, MemberOptions, Name};
use tokio::process::{Child, Command};

use super::linux::{self, Process};
use super::protocol::{Brief, Channel, Ending, Order, Report};
use super::{terminal, tree};
use crate::failure::{self, Failure, Result};
use crate::log;
use crate::membership::{leave, log_event};
use crate::settings::Settings;
use crate::signals::Signals;

/// What to run, and how.
pub struct Plan {
    pub lease: Name,
    pub command: Vec<OsString>,
    pub health: Option<OsString>,
    pub policy: Policy,
}

pub struct Wrapper {
    brief: Brief,
    signals: Signals,
    guard: Channel<Report, Order>,
    guard_process: Child,
    /// Processes that were here before any command, and are no part of one.
    inherited: Vec<Process>,
    member: Option<(Member, MemberEvents)>,
    /// Whether a signal has told this process to stop for good.
    pub terminated: bool,
}

impl Wrapper {
    /// Starts the guard, so that it is ready by the time of the grant.
    pub fn start(settings: &Settings, plan: Plan) -> Result<Self> {
        linux::check_process_table()?;
        let (signals, inherited) = (Signals::catch()?, tree::inherited());
        linux::adopt_orphans()?;
        let brief = Brief {
            store: settings.store.clone(),
            cluster: settings.cluster.clone(),
            config: settings.named_config.clone().map(OsString::from),
            lease: plan.lease,
            command: plan.command,
            health: plan.health,
            policy: plan.policy,
            ignored_signals: signals.ignored.clone(),
            wrapper_group: rustix::process::getpgrp().as_raw_nonzero().get(),
            foreground: terminal::is_interactive_job(),
        };
        let (guard, guard_process) = start_guard(&brief)?;
        Ok(Self {
            brief,
            signals,
            guard,
            guard_process,
            inherited,
            member: None,
            terminated: false,
        })
    }

    pub async fn join(
        &mut self,
        cluster: &tenure::Cluster,
        label: &Name,
        config: LeaseConfig,
    ) -> Result<Member> {
        let options = MemberOptions::new(config).notice(self.brief.policy.notice());
        let join = cluster.join_with(label, options.work_outlives_process());
        let member = self.wait(async { Ok(join.await?) }).await?;
        self.member = Some((member.clone(), member.events()));
        self.name_member();
        Ok(member)
    }

    /// Waits for `work` while no command runs. A signal that ends the process is a silent failure.
    pub async fn wait<T>(&mut self, work: impl Future<Output = Result<T>>) -> Result<T> {
        let mut work = pin!(work);
        loop {
            tokio::select! {
                biased;
                signal = self.signals.ending() => return Err(Failure::silent(failure::of_signal(signal))),
                None = self.guard.receive() => self.replace_guard().await?,
                Some(event) = next_event(&mut self.member) => self.note(&event),
                result = &mut work => return result,
            }
        }
    }

    /// Runs the command under `lease` until its whole tree is gone. `None` if it was never started
    /// because the lease ran out first.
    pub async fn supervise(&mut self, lease: &Guard) -> Result<Option<Outcome>> {
        let Some(mut valid_until) = lease.valid_until() else { return Ok(None) };
        let policy = self.brief.policy;
        while !policy.leaves_time(Clock::SYSTEM.now(), valid_until) {
            let extended = self.wait(async { Ok(lease.extended_past(valid_until).await) }).await?;
            let Some(extended) = extended else { return Ok(None) };
            valid_until = extended;
        }
        self.name_member();
        self.guard.send(&Order::Start { token: lease.token(), valid_until });
        self.wake_guard();
        let (mut held, mut asked, mut ending_signal) = (true, false, None);
        loop {
            tokio::select! {
                report = self.guard.receive() => match report {
                    Some(Report::Suspended { had_terminal }) => self.suspend(had_terminal).await,
                    Some(Report::Ended(ending)) => return conclude(ending, ending_signal),
                    None => return self.recover().await.map(Some),
                },
                extended = lease.extended_past(valid_until), if held => {
                    (held, valid_until) = (extended.is_some(), extended.unwrap_or(valid_until));
                    self.guard.send(&extended.map_or(Order::Stop(StopReason::Lease), Order::Extend));
                }
                () = lease.asked(), if !asked => {
                    asked = true;
                    log::info(format!("an operator asks for '{}'", lease.name()));
                    self.guard.send(&Order::Stop(StopReason::Asked));
                }
                signal = self.signals.next() => {
                    if self.signals.is_ending(signal) {
                        ending_signal = Some(signal);
                        self.terminated |= signal != libc::SIGHUP;
                    }
                    self.guard.send(&Order::Signal(signal));
                }
                Some(event) = next_event(&mut self.member) => self.note(&event),
            }
        }
    }

    /// Leaves the cluster, which releases the lease, and sends the guard away.
    pub async fn finish(mut self) {
        if let Some((member, _)) = &self.member {
            tokio::select! {
                () = leave(member) => {}
                // The guard outlives this process, and tries in its turn.
                _ = self.signals.ending() => return,
            }
        }
        self.guard.send(&Order::Dismiss);
        self.wake_guard();
        // Reaped here, it cannot be left a zombie in a container without an init.
        _ = tokio::time::timeout(Duration::from_secs(1), self.guard_process.wait()).await;
    }

    fn note(&mut self, event: &MemberEvent) {
        log_event(event);
        if matches!(event, MemberEvent::Joined(_)) {
            self.name_member();
        }
    }

    fn name_member(&mut self) {
        if let Some((member, _)) = &self.member {
            self.guard.send(&Order::Member(member.id()));
        }
    }

    /// Between runs no deadline ends a guard that somebody has stopped, so it would never answer.
    fn wake_guard(&self) {
        if let Some(guard) = self.guard_process.id().and_then(|id| Pid::from_raw(id.cast_signed()))
        {
            _ = kill_process(guard, Signal::CONT);
        }
    }

    /// Stops along with the command, so that the shell gets its terminal back.
    async fn suspend(&mut self, had_terminal: bool) {
        linux::suspend(had_terminal);
        // With no shell to continue it the kernel refuses the stop, and the command would spin.
        tokio::time::sleep(Duration::from_millis(20)).await;
        self.guard.send(&Order::Resume);
    }

    /// The guard died under a running command: somebody killed it, or it was stuck at the deadline.
    async fn recover(&mut self) -> Result<Outcome> {
        log::warn("the guard died; killing what is left of the command");
        self.replace_guard().await?;
        Ok(Outcome {
            status: failure::of_signal(libc::SIGKILL),
            stopped: Some(StopReason::Orphaned),
        })
    }

    async fn replace_guard(&mut self) -> Result<()> {
        _ = self.guard_process.start_kill();
        let own_status = self.guard_process.wait().await.ok().and_then(|status| status.code());
        tree::clear(&self.inherited).await;
        // A guard that was not killed has failed, and so would the next.
        if let Some(status) = own_status {
            let message = format!("the guard process failed with status {status}");
            return Err(Failure::new(failure::OTHER, message));
        }
        (self.guard, self.guard_process) = start_guard(&self.brief)?;
        self.name_member();
        Ok(())
    }
}

fn start_guard(brief: &Brief) -> Result<(Channel<Report, Order>, Child)> {
    let start = || {
        let (ours, theirs) = UnixStream::pair()?;
        let mut command = Command::from(linux::guard_command(&theirs));
        // The URL may hold a password, and the brief has it.
        let process = command.env_remove("TENURE_STORE").spawn()?;
        Ok((Channel::new(ours)?, process))
    };
    let (mut guard, process) = start().map_err(|error: io::Error| {
        Failure::new(failure::OTHER, format!("cannot start the guard process: {error}"))
    })?;
    guard.send(&Order::Brief(Box::new(brief.clone())));
    Ok((guard, process))
}

async fn next_event(member: &mut Option<(Member, MemberEvents)>) -> Option<MemberEvent> {
    member.as_mut()?.1.next().await
}

fn conclude(ending: Ending, ending_signal: Option<i32>) -> Result<Option<Outcome>> {
    match ending {
        Ending::Finished(outcome) => Ok(Some(outcome)),
        // No command was there to hear the signal, so it ends this process as it would a standby.
        Ending::TooLate => {
            ending_signal.map_or(Ok(None), |it| Err(Failure::silent(failure::of_signal(it))))
        }
        Ending::NotStarted { status, cause } => Err(Failure::new(status, cause)),
    }
}
