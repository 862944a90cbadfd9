//! Owning a claim: first a place in line, then the grant.

use std::fmt;
use std::ops::Deref;
use std::sync::Arc;

use tenure_core::member::ClaimId;
use tokio::sync::watch;

use super::state::Phase;
use super::term::Term;
use crate::{Error, Loss, Member, MemberInfo, Name, Result, StoreError};

/// One attempt to hold a lease. Dropping it ends the attempt, however far it has come.
#[derive(Debug)]
pub(super) struct Claim {
    pub member: Member,
    pub name: Name,
    pub id: ClaimId,
    pub phase: watch::Receiver<Phase>,
    once: bool,
}

pub(super) enum Decision {
    Granted(Guard),
    Busy(MemberInfo),
}

/// A place in the line for a lease. Dropping it leaves the line.
#[derive(Debug)]
#[must_use = "dropping it leaves the line"]
pub struct Standby(pub(super) Claim);

/// What keeps a [`Standby`] from its lease.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Obstacle {
    /// This member holds it.
    Holder(MemberInfo),
    /// It is free, but an earlier standby comes first, a fenced transaction is still open, or the
    /// store has just lost history.
    NotYet,
}

impl fmt::Display for Obstacle {
    fn fmt(&self, to: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Holder(holder) if holder.is_overdue() => {
                write!(to, "{} holds it, but is overdue", holder.label())
            }
            Self::Holder(holder) => write!(to, "{} holds it", holder.label()),
            Self::NotYet => to.write_str(
                "it is free, but held back for an earlier standby, a fenced transaction \
                 or a store that has lost history",
            ),
        }
    }
}

/// A grant. Dropping it releases the lease, once its [`Worker`](crate::Worker)s have ended.
///
/// The token, the validity check and the future for the loss are those of its [`Term`].
#[derive(Debug)]
#[must_use = "dropping the guard releases the lease"]
pub struct Guard {
    term: Term,
    claim: Arc<Claim>,
}

impl Claim {
    pub fn start(member: &Member, name: Name, once: bool) -> Result<Self> {
        let (id, phase) = member.shared().acquire(&name, once)?;
        Ok(Self { member: member.clone(), name, id, phase, once })
    }

    pub async fn decided(mut self) -> Result<Decision> {
        loop {
            let undecided = |phase: &Phase| matches!(phase, Phase::Bidding | Phase::Waiting(_));
            match reached(&self.phase, |phase| !undecided(phase)).await {
                Phase::Held { token, .. } if self.is_valid() => {
                    let claim = Arc::new(self);
                    return Ok(Decision::Granted(Guard { term: Term::new(&claim, token), claim }));
                }
                Phase::Busy(holder) => return Ok(Decision::Busy(*holder)),
                Phase::Failed(error) => return Err(error.into()),
                Phase::Cancelled | Phase::Lost(Loss::Released) => {
                    return Err(Error::Cancelled(self.name.clone()));
                }
                // The grant ran out before this task woke, so it never hears of it.
                _ => self = Self::start(&self.member, self.name.clone(), self.once)?,
            }
        }
    }

    fn is_valid(&self) -> bool {
        self.member
            .shared()
            .read(|machine, now| machine.validity(now, &self.name, self.id))
            .is_some()
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        self.member
            .shared()
            .command(|machine, now| machine.release(now, &self.name, Some(self.id)));
    }
}

/// The first phase that `wanted` accepts, or else the last one.
pub(super) async fn reached(
    phase: &watch::Receiver<Phase>,
    wanted: impl Fn(&Phase) -> bool,
) -> Phase {
    let mut phase = phase.clone();
    _ = phase.wait_for(wanted).await;
    phase.borrow().clone()
}

impl Standby {
    /// Resolves once the store has answered: with what is in the way, if this member has to wait.
    /// Dropping the future has no effect.
    pub async fn obstacle(&self) -> Option<Obstacle> {
        match reached(&self.0.phase, |phase| !matches!(phase, Phase::Bidding)).await {
            Phase::Waiting(Some(holder)) => Some(Obstacle::Holder(*holder)),
            Phase::Waiting(None) => Some(Obstacle::NotYet),
            _ => None,
        }
    }

    /// Waits for the grant, as [`Member::acquire`] does.
    pub async fn granted(self) -> Result<Guard> {
        match self.0.decided().await? {
            Decision::Granted(guard) => Ok(guard),
            Decision::Busy(_) => Err(StoreError::misfit().into()),
        }
    }
}

impl Guard {
    /// A handle on this grant for other tasks. It does not keep the lease.
    pub fn term(&self) -> Term {
        self.term.clone()
    }

    /// Waits for the [`Worker`](crate::Worker)s, releases the lease, and waits for the store to
    /// confirm that.
    ///
    /// After an error, or if the future is dropped, the member goes on telling the store.
    pub async fn release(self) -> Result<()> {
        self.term.workers_ended().await;
        self.claim.member.shared().release(&self.claim.name, Some(self.claim.id)).await
    }

    /// Whether the application has released the lease by name, or left the cluster.
    pub(crate) fn was_released(&self) -> bool {
        self.term.loss() == Some(Loss::Released)
    }

    /// Runs `task` under this grant and releases it. Returns `None` if the task was stopped.
    pub(super) async fn run<F: Future>(
        self,
        task: impl FnOnce(Term) -> F,
    ) -> Result<Option<F::Output>> {
        let (name, output) = (self.name().clone(), self.term.confine(task(self.term())).await);
        let cancelled = output.is_none() && self.was_released();
        // A failing store delays the release but does not undo it, and is no reason to stop standing.
        _ = self.release().await;
        if cancelled { Err(Error::Cancelled(name)) } else { Ok(output) }
    }
}

impl Deref for Guard {
    type Target = Term;

    fn deref(&self) -> &Term {
        &self.term
    }
}
