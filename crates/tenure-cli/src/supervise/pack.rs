//! A node's guards: one for each running service, and the sentinel.

use std::collections::BTreeMap;
use std::os::fd::AsRawFd;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use tenure::node::{self, Component, NodeHandle, Stop, async_trait};
use tenure::supervise::{Outcome, StopReason};
use tenure::{Member, MemberEvent, Term};
use tokio::sync::oneshot;
use tokio::task::JoinHandle;

use super::link::{GuardProcess, Messenger};
use super::linux::{self, Process};
use super::protocol::{Brief, Ending, Order, Place, Report};
use super::roll::{Mark, Roll};
use super::{Plan, tree};
use crate::failure::Result;
use crate::log;
use crate::membership::log_event;
use crate::settings::Settings;

pub struct Pack {
    place: Place,
    roll: Roll,
    /// Processes that were here before any command, and are no part of one.
    inherited: Vec<Process>,
    /// The guards, by their byte of the roll; `None` for one that has died.
    guards: Mutex<BTreeMap<u64, Option<Process>>>,
}

/// The node's component that keeps a sentinel running.
pub struct Sentinel {
    pack: Arc<Pack>,
    running: Option<(oneshot::Sender<()>, JoinHandle<()>)>,
}

impl Pack {
    pub fn new(settings: &Settings) -> Result<Arc<Self>> {
        let inherited = tree::take_charge()?;
        let (place, roll) = (Place::of(settings), Roll::new()?);
        Ok(Arc::new(Self { place, roll, inherited, guards: Mutex::default() }))
    }

    pub fn sentinel(self: &Arc<Self>) -> Sentinel {
        Sentinel { pack: self.clone(), running: None }
    }

    /// Runs a service's command until its whole tree is gone.
    pub async fn run(self: Arc<Self>, plan: Plan, term: Term, stop: Stop) -> node::Ending {
        let messenger = tokio::select! {
            biased;
            () = stop.requested() => None,
            messenger = Messenger::ready(&term, plan.policy) => messenger,
        };
        let Some(messenger) = messenger else { return node::Ending::Stopped };
        let program = format!("{}: ", plan.command[0].display());
        let brief = |mark| {
            Order::Brief(Box::new(Brief {
                mark: Some(mark),
                ..Brief::new(self.place.clone(), plan)
            }))
        };
        let (mut guard, offset) = match self.start_guard(brief) {
            Ok(started) => started,
            Err(failure) => return node::Ending::Failed(failure.to_string()),
        };
        let ending = match self.roll.set(offset, true) {
            Ok(()) => supervise(&mut guard, messenger, &stop, &program).await,
            Err(error) => Some(node::Ending::Failed(format!("cannot supervise it: {error}"))),
        };
        let Some(ending) = ending else {
            self.clear_up_after(guard, offset).await;
            return node::Ending::Failed("its guard died".to_owned());
        };
        _ = self.roll.set(offset, false);
        // The successor need not wait for the guard's exit.
        tokio::spawn(async move {
            guard.dismiss().await;
            self.guards().remove(&offset);
        });
        ending
    }

    fn start_guard(&self, first: impl FnOnce(Mark) -> Order) -> Result<(GuardProcess, u64)> {
        let mut guards = self.guards();
        let offset = (0..).find(|offset| !guards.contains_key(offset)).unwrap_or_default();
        let mark = Mark { file: self.roll.0.as_raw_fd(), offset };
        let guard = GuardProcess::start(&first(mark), Some(&self.roll.0))?;
        guards.insert(offset, guard.id().and_then(linux::process));
        Ok((guard, offset))
    }

    /// What a dead guard leaves behind comes to this process, and is all that no live guard owns.
    async fn clear_up_after(&self, mut guard: GuardProcess, offset: u64) {
        guard.kill().await;
        self.guards().insert(offset, None);
        tree::clear(|| self.guards().values().flatten().chain(&self.inherited).copied().collect())
            .await;
        _ = self.roll.set(offset, false);
        self.guards().remove(&offset);
    }

    fn guards(&self) -> MutexGuard<'_, BTreeMap<u64, Option<Process>>> {
        self.guards.lock().expect("nothing panics under this lock")
    }

    async fn keep_sentinel(self: Arc<Self>, member: Member, mut stop: oneshot::Receiver<()>) {
        let (mut events, limit) = (member.events(), member.config().duration());
        let mut was_gone = false;
        loop {
            let watch = |mark| Order::Watch { place: self.place.clone(), mark, limit };
            if let Ok((mut sentinel, offset)) = self.start_guard(watch) {
                sentinel.channel.send(&Order::Member(member.id()));
                if was_gone {
                    log::warn("the sentinel is back");
                }
                loop {
                    tokio::select! {
                        _ = &mut stop => return sentinel.dismiss().await,
                        None = sentinel.channel.receive() => break,
                        Some(event) = events.next() => {
                            log_event(&event);
                            if let MemberEvent::Joined(id) = event {
                                sentinel.channel.send(&Order::Member(id));
                            }
                        }
                    }
                }
                sentinel.kill().await;
                self.guards().remove(&offset);
            }
            was_gone = true;
            log::warn(
                "the sentinel is gone; until it is back, a crash here takes a whole lease to recover",
            );
            if tokio::time::timeout(Duration::from_secs(1), &mut stop).await.is_ok() {
                return;
            }
        }
    }
}

/// `None` if the guard died.
async fn supervise(
    guard: &mut GuardProcess,
    mut messenger: Messenger<'_>,
    stop: &Stop,
    program: &str,
) -> Option<node::Ending> {
    messenger.start(guard);
    let mut stopping = false;
    let outcome = loop {
        tokio::select! {
            report = guard.channel.receive() => match report? {
                Report::Ended(Ending::Finished(outcome)) => break outcome,
                Report::Ended(Ending::TooLate) => return Some(node::Ending::Stopped),
                Report::Ended(Ending::NotStarted { cause, .. }) => return Some(not_started(&cause, program)),
                Report::Suspended { .. } => {}
            },
            order = messenger.next() => guard.channel.send(&order),
            () = stop.requested(), if !stopping => {
                stopping = true;
                guard.channel.send(&Order::Signal(libc::SIGTERM));
            }
        }
    };
    Some(match outcome {
        Outcome { stopped: Some(StopReason::Unhealthy), .. } => {
            node::Ending::Failed("its health check failed".to_owned())
        }
        Outcome { stopped: None, status } if !stopping => {
            node::Ending::Failed(format!("it exited with status {status}"))
        }
        _ => node::Ending::Stopped,
    })
}

/// The reason goes into the store, so the program's name stays in the log.
fn not_started(cause: &str, program: &str) -> node::Ending {
    log::warn(cause);
    let cause = cause.strip_prefix(program).unwrap_or(cause);
    node::Ending::Failed(format!("it could not start: {cause}"))
}

#[async_trait]
impl Component for Sentinel {
    async fn start(&mut self, node: &NodeHandle) -> Result<(), node::Failure> {
        let (stop, stopped) = oneshot::channel();
        let task = tokio::spawn(self.pack.clone().keep_sentinel(node.member().clone(), stopped));
        self.running = Some((stop, task));
        Ok(())
    }

    async fn stop(&mut self) {
        if let Some((stop, task)) = self.running.take() {
            drop(stop);
            _ = task.await;
        }
    }
}
