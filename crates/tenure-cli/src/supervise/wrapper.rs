//! The wrapper's side: a member that waits for a lease, and has its guard run the command under it.

use std::pin::pin;
use std::time::Duration;

use tenure::supervise::{Outcome, StopReason};
use tenure::{Guard, LeaseConfig, Member, MemberEvent, MemberEvents, MemberOptions, Name};
use tokio::task::JoinHandle;

use super::link::{GuardProcess, LEFT_BEHIND, Messenger};
use super::linux;
use super::protocol::{Brief, Ending, Order, Place, Report};
use super::{LINGER, Plan, WARM_UP_AFTER, terminal, tree};
use crate::failure::{self, Failure, Result};
use crate::log;
use crate::membership::{leave, log_event, log_timings};
use crate::settings::Settings;
use crate::signals::Signals;

pub struct Wrapper {
    brief: Brief,
    signals: Signals,
    guard: GuardProcess,
    member: Option<(Member, MemberEvents)>,
    warming_up: Option<JoinHandle<()>>,
    /// Whether a signal has told this process to stop for good.
    pub terminated: bool,
}

impl Wrapper {
    /// Starts the guard, so that it is ready by the time of the grant.
    pub fn start(settings: &Settings, plan: Plan) -> Result<Self> {
        let signals = Signals::catch()?;
        tree::take_charge()?;
        let brief = Brief {
            ignored_signals: signals.ignored.clone(),
            wrapper_group: linux::own_group(),
            foreground: terminal::is_interactive_job(),
            ..Brief::new(Place::of(settings), plan)
        };
        let guard = start_guard(&brief)?;
        Ok(Self { brief, signals, guard, member: None, warming_up: None, terminated: false })
    }

    pub async fn join(
        &mut self,
        cluster: &tenure::Cluster,
        label: &Name,
        config: LeaseConfig,
    ) -> Result<Member> {
        let options = MemberOptions::new(config).notice(self.brief.plan.policy.notice());
        let join = cluster.join_with(label, options.work_outlives_process());
        let member = self.wait(async { Ok(join.await?) }).await?;
        self.member = Some((member.clone(), member.events()));
        log_timings(&member, config);
        let store = cluster.store().clone();
        self.warming_up = Some(tokio::spawn(async move {
            tokio::time::sleep(WARM_UP_AFTER).await;
            store.warm_up().await;
        }));
        // The guard counts its deadlines back from the end of validity, in parts of the duration.
        if member.config().duration() != self.brief.plan.policy.duration {
            self.brief.plan.policy.duration = member.config().duration();
            self.replace_guard(false).await?;
        }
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
                None = self.guard.channel.receive() => self.replace_guard(false).await?,
                Some(event) = next_event(&mut self.member) => self.note(&event),
                result = &mut work => return result,
            }
        }
    }

    /// Runs the command under `lease` until its whole tree is gone. `None` if it was never started
    /// because the lease ran out first.
    pub async fn supervise(&mut self, lease: &Guard) -> Result<Option<Outcome>> {
        let ready = Messenger::ready(lease, self.brief.plan.policy);
        let Some(mut messenger) = self.wait(async { Ok(ready.await) }).await? else {
            return Ok(None);
        };
        self.name_member();
        messenger.start(&mut self.guard);
        let mut ending_signal = None;
        loop {
            tokio::select! {
                report = self.guard.channel.receive() => match report {
                    Some(Report::Suspended { had_terminal }) => self.suspend(had_terminal).await,
                    Some(Report::LeftBehind) => log::warn(LEFT_BEHIND),
                    Some(Report::Captured { .. }) => {}
                    Some(Report::Ended(ending)) => return conclude(ending, ending_signal),
                    None => return self.recover().await.map(Some),
                },
                order = messenger.next() => self.guard.channel.send(&order),
                signal = self.signals.next() => {
                    if self.signals.is_ending(signal) {
                        ending_signal = Some(signal);
                        // Programs often live on after HUP or QUIT, to reload or to dump threads.
                        self.terminated |= matches!(signal, libc::SIGTERM | libc::SIGINT);
                    }
                    self.guard.channel.send(&Order::Signal(signal));
                }
                Some(event) = next_event(&mut self.member) => self.note(&event),
            }
        }
    }

    /// Leaves the cluster, which releases the lease, and sends the guard away.
    pub async fn finish(mut self) {
        // It would keep the store open.
        self.warming_up.as_ref().map(JoinHandle::abort);
        if let Some((member, _)) = &self.member {
            tokio::select! {
                () = leave(member) => {}
                // The guard outlives this process, and tries in its turn.
                _ = self.signals.ending() => return,
            }
        }
        if self.terminated {
            tokio::time::sleep(LINGER).await;
        }
        // The store closes while the guard exits.
        tokio::join!(self.guard.dismiss(), async { drop(self.member.take()) });
    }

    fn note(&mut self, event: &MemberEvent) {
        log_event(event);
        if matches!(event, MemberEvent::Joined(_)) {
            self.name_member();
        }
    }

    fn name_member(&mut self) {
        if let Some((member, _)) = &self.member {
            self.guard.channel.send(&Order::Member(member.id()));
        }
    }

    /// Stops along with the command, so that the shell gets its terminal back.
    async fn suspend(&mut self, had_terminal: bool) {
        linux::suspend(had_terminal);
        // With no shell to continue it the kernel refuses the stop, and the command would spin.
        tokio::time::sleep(Duration::from_millis(20)).await;
        self.guard.channel.send(&Order::Resume);
    }

    /// The guard died under a running command: somebody killed it, or it was stuck at the deadline.
    async fn recover(&mut self) -> Result<Outcome> {
        log::warn("the guard died; killing what is left of the command");
        self.replace_guard(true).await?;
        Ok(Outcome {
            status: failure::of_signal(libc::SIGKILL),
            stopped: Some(StopReason::Orphaned),
        })
    }

    async fn replace_guard(&mut self, had_command: bool) -> Result<()> {
        let own_status = self.guard.kill().await;
        if had_command {
            self.guard.clear_up().await;
        }
        // A guard that was not killed has failed, and so would the next.
        if let Some(status) = own_status {
            let message = format!("the guard process failed with status {status}");
            return Err(Failure::new(failure::OTHER, message));
        }
        self.guard = start_guard(&self.brief)?;
        self.name_member();
        Ok(())
    }
}

fn start_guard(brief: &Brief) -> Result<GuardProcess> {
    GuardProcess::start(&Order::Brief(Box::new(brief.clone())), None)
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
        Ending::NotStarted { status, program, cause } => {
            Err(Failure::new(status, format!("{program}: {cause}")))
        }
    }
}
