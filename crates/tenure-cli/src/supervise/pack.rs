//! A node's guards: one for each running service, and the sentinel.

use std::collections::BTreeSet;
use std::os::fd::AsRawFd;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use tenure::node::{self, Component, NodeHandle, Stop, async_trait};
use tenure::supervise::{Outcome, StopReason};
use tenure::{Member, MemberEvent, Term};
use tokio::sync::oneshot;
use tokio::task::JoinHandle;

use super::link::{GuardProcess, LEFT_BEHIND, Messenger};
use super::linux;
use super::protocol::{Brief, Ending, Order, Place, Report};
use super::roll::{Mark, Roll};
use super::{Plan, tree};
use crate::failure::Result;
use crate::log;
use crate::membership::log_event;
use crate::settings::Settings;

pub struct Pack {
    place: Place,
    pub(super) roll: Roll,
    descriptors: Option<u64>,
    /// The bytes of the roll that guards have.
    offsets: Mutex<BTreeSet<u64>>,
}

/// The node's component that keeps a sentinel running.
pub struct Sentinel {
    pack: Arc<Pack>,
    running: Option<(oneshot::Sender<()>, JoinHandle<()>)>,
}

impl Pack {
    pub fn new(settings: &Settings) -> Result<Arc<Self>> {
        tree::take_charge()?;
        let descriptors = linux::raise_descriptor_limit();
        let (place, roll) = (Place::of(settings), Roll::new()?);
        Ok(Arc::new(Self { place, roll, descriptors, offsets: Mutex::default() }))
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
        let (mut guard, offset) = match self.start_guard(|mark| self.brief(plan, mark)) {
            Ok(started) => started,
            Err(failure) => return node::Ending::Failed(failure.to_string()),
        };
        let ending = match self.roll.set(offset, true) {
            Ok(()) => supervise(&mut guard, messenger, &stop).await,
            Err(error) => Some(node::Ending::Failed(format!("cannot supervise it: {error}"))),
        };
        if ending.is_none() {
            guard.kill().await;
            guard.clear_up().await;
        }
        _ = self.roll.set(offset, false);
        // The successor need not wait for the guard's exit.
        tokio::spawn(async move {
            guard.dismiss().await;
            self.offsets().remove(&offset);
        });
        ending.unwrap_or_else(|| node::Ending::Failed("its guard died".to_owned()))
    }

    pub(super) fn brief(&self, plan: Plan, mark: Mark) -> Order {
        Order::Brief(Box::new(Brief {
            mark: Some(mark),
            descriptors: self.descriptors,
            ..Brief::new(self.place.clone(), plan)
        }))
    }

    pub(super) fn mark(&self, offset: u64) -> Mark {
        Mark { file: self.roll.0.as_raw_fd(), offset }
    }

    pub(super) fn start_guard(
        &self,
        first: impl FnOnce(Mark) -> Order,
    ) -> Result<(GuardProcess, u64)> {
        let mut offsets = self.offsets();
        let offset = (0..).find(|offset| !offsets.contains(offset)).unwrap_or_default();
        let guard = GuardProcess::start(&first(self.mark(offset)), Some(&self.roll.0))?;
        offsets.insert(offset);
        Ok((guard, offset))
    }

    pub(super) fn offsets(&self) -> MutexGuard<'_, BTreeSet<u64>> {
        self.offsets.lock().expect("nothing panics under this lock")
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
                self.offsets().remove(&offset);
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
) -> Option<node::Ending> {
    messenger.start(guard);
    let mut stopping = false;
    let outcome = loop {
        tokio::select! {
            report = guard.channel.receive() => match report? {
                Report::Ended(Ending::Finished(outcome)) => break outcome,
                Report::Ended(Ending::TooLate) => return Some(node::Ending::Stopped),
                Report::Ended(Ending::NotStarted { program, cause, .. }) => {
                    // The reason goes into the store, so the program's name stays in the log.
                    log::warn(format!("{program}: {cause}"));
                    return Some(node::Ending::Failed(format!("it could not start: {cause}")));
                }
                Report::LeftBehind => log::warn(LEFT_BEHIND),
                Report::Suspended { .. } | Report::Captured { .. } => {}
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
