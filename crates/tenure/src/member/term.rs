//! One grant, as the work that runs under it sees it.

use std::fmt;
use std::pin::pin;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};
use std::task::Poll;
use std::time::Duration;

use tenure_core::basis::MAX_VALUE_BYTES;
use tenure_core::member::ClaimId;
use tokio::sync::watch;

use super::guard::{Claim, reached};
use super::state::{Phase, Shared};
use crate::{Error, Loss, Moment, Name, Result, Token};

/// A handle on one grant. Clones are cheap, and none of them keeps the lease.
///
/// Dropping any of its futures has no effect, unless the method says otherwise.
#[derive(Clone)]
pub struct Term(Arc<Inner>);

struct Inner {
    shared: Arc<Shared>,
    claim: Weak<Claim>,
    id: ClaimId,
    name: Name,
    token: Token,
    phase: watch::Receiver<Phase>,
    /// Set once anybody has been told to stop, so that a late heartbeat cannot take that back.
    stopping: AtomicBool,
    /// Each worker holds one receiver.
    workers: watch::Sender<()>,
}

/// Stands for work that dropping a future does not stop, such as a thread. Its guard does not
/// release the lease, and [`Member::lead`](crate::Member::lead) does not stand again, until it is dropped.
#[derive(Debug)]
#[must_use = "move it into the work that it stands for"]
pub struct Worker {
    _claim: Option<Arc<Claim>>,
    _counted: watch::Receiver<()>,
}

impl Term {
    pub(super) fn new(claim: &Arc<Claim>, token: Token) -> Self {
        Self(Arc::new(Inner {
            shared: claim.member.0.shared.clone(),
            claim: Arc::downgrade(claim),
            id: claim.id,
            name: claim.name.clone(),
            token,
            phase: claim.phase.clone(),
            stopping: AtomicBool::new(false),
            workers: watch::Sender::new(()),
        }))
    }

    /// The lease.
    pub fn name(&self) -> &Name {
        &self.0.name
    }

    /// The grant's fencing number.
    pub fn token(&self) -> Token {
        self.0.token
    }

    /// Whether the grant is valid now, by this host's clock. Once false, it stays false.
    pub fn is_valid(&self) -> bool {
        self.valid_until().is_some()
    }

    /// When validity ends unless another heartbeat is confirmed, by
    /// [`Store::clock`](crate::Store::clock); `None` once it has ended.
    pub fn valid_until(&self) -> Option<Moment> {
        let Inner { shared, name, id, .. } = &*self.0;
        shared.read(|machine, now| machine.validity(now, name, *id)).map(|(_, until)| until)
    }

    /// The validity that is left.
    pub fn remaining(&self) -> Duration {
        self.valid_until().map_or(Duration::ZERO, |until| until.since(self.0.shared.clock.now()))
    }

    /// Resolves when the grant has ended.
    pub async fn lost(&self) -> Loss {
        reached(&self.0.phase, |phase| matches!(phase, Phase::Lost(_))).await;
        self.loss().unwrap_or(Loss::Released)
    }

    /// Resolves when an operator asks for the lease; never, if the grant ends otherwise. Release it
    /// then, or it is lost when the [notice](crate::MemberOptions::notice) runs out.
    pub async fn asked(&self) {
        let asked = |phase: &Phase| {
            matches!(phase, Phase::Held { asked: true, .. } | Phase::Lost(Loss::Revoked))
        };
        if !asked(&reached(&self.0.phase, asked).await) {
            std::future::pending().await
        }
    }

    /// Resolves when the work should wind down: an operator has asked for the lease, missed
    /// heartbeats have left only three tenths of the duration, or the grant has ended.
    pub async fn stopping(&self) {
        let Inner { shared, stopping, .. } = &*self.0;
        let config = shared.read(|machine, _| machine.profile().config);
        let spare = config.duration() - config.renew_interval();
        let margin = (config.duration() * 3 / 10).min(spare / 2);
        while !stopping.load(Ordering::Relaxed) {
            let warn_at = self.valid_until().map(|until| until - margin);
            if warn_at.is_none_or(|at| at <= shared.clock.now()) {
                break;
            }
            tokio::select! {
                () = shared.clock.sleep_until(warn_at) => {}
                () = self.asked() => break,
                _ = self.lost() => break,
            }
        }
        stopping.store(true, Ordering::Relaxed);
    }

    /// Resolves with the end of validity once that is past `until`, for passing the deadline on to
    /// another process; with `None` when the grant has ended.
    pub async fn extended_past(&self, until: Moment) -> Option<Moment> {
        loop {
            let renewed = self.0.shared.renewed.notified();
            match self.valid_until() {
                Some(current) if current <= until => {}
                other => return other,
            }
            tokio::select! {
                () = renewed => {}
                _ = self.lost() => return None,
            }
        }
    }

    /// Attaches a small text, such as an address, to the grant, for [`Cluster::owner`] and
    /// [`Cluster::follow`] to see. Resolves when the store has it or a later one.
    ///
    /// If the future is dropped, the value is still stored.
    ///
    /// [`Cluster::owner`]: crate::Cluster::owner
    /// [`Cluster::follow`]: crate::Cluster::follow
    pub async fn publish(&self, value: impl Into<String>) -> Result<()> {
        let value = value.into();
        if value.len() > MAX_VALUE_BYTES || value.contains('\0') {
            return Err(Error::Value);
        }
        let Inner { shared, name, id, phase, .. } = &*self.0;
        let count = |phase: &Phase| match phase {
            Phase::Held { published, .. } => Some(*published),
            _ => None,
        };
        let before = shared.command(|machine, now| {
            machine.publish(now, name, *id, value);
            count(&phase.borrow())
        });
        match reached(phase, |phase| count(phase) != before).await {
            Phase::Lost(loss) => Err(Error::Lost(name.clone(), loss)),
            _ => Ok(()),
        }
    }

    /// Registers work that runs outside the task.
    pub fn worker(&self) -> Worker {
        Worker { _claim: self.0.claim.upgrade(), _counted: self.0.workers.subscribe() }
    }

    pub(super) async fn workers_ended(&self) {
        self.0.workers.closed().await;
    }

    /// The cluster of the grant, while its guard or a worker lives.
    #[cfg(feature = "kafka")]
    pub(crate) fn cluster(&self) -> Option<crate::Cluster> {
        self.0.claim.upgrade().map(|claim| claim.member.cluster().clone())
    }

    pub(super) fn loss(&self) -> Option<Loss> {
        if let Phase::Lost(loss) = *self.0.phase.borrow() { Some(loss) } else { None }
    }

    /// Runs `task` only while the grant is valid. Returns its output unless it was stopped.
    pub(super) async fn confine<F: Future>(&self, task: F) -> Option<F::Output> {
        self.while_valid(task).await.filter(|_| !self.0.stopping.load(Ordering::Relaxed))
    }

    /// Drops `task` the moment the grant ends.
    pub(crate) async fn while_valid<F: Future>(&self, task: F) -> Option<F::Output> {
        let (mut task, mut lost) = (pin!(task), pin!(self.lost()));
        let output = std::future::poll_fn(|context| {
            // After a pause the clock knows before the driver does, so ask it before every step.
            if !self.is_valid() || lost.as_mut().poll(context).is_ready() {
                return Poll::Ready(None);
            }
            task.as_mut().poll(context).map(Some)
        });
        output.await
    }
}

impl fmt::Debug for Term {
    fn fmt(&self, to: &mut fmt::Formatter<'_>) -> fmt::Result {
        to.debug_struct("Term").field("name", self.name()).field("token", &self.token()).finish()
    }
}
