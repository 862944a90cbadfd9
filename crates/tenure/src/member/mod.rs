//! One process's presence in a cluster.

mod driver;
mod events;
mod guard;
mod state;
mod stopwatch;
mod term;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use tenure_core::member::MemberMachine;
use tokio::sync::{broadcast, watch};

pub use self::events::{MemberEvent, MemberEvents};
use self::guard::{Claim, Decision};
pub use self::guard::{Guard, Obstacle, Standby};
use self::state::Shared;
pub use self::stopwatch::Measurement;
pub use self::term::{Term, Worker};
use crate::basis::Profile;
use crate::store::CONNECT_TIME;
use crate::{
    Cluster, Error, LeaseConfig, LeaseTiming, MemberId, MemberInfo, Name, Result, StoreError,
    StoreErrorKind, os,
};

/// One presence in a cluster, with one heartbeat for all its leases. Clones are the same member.
///
/// If the heartbeat lapses, every lease is lost for good, and the member joins again by itself under
/// a new id, still waiting for what it waited for. It leaves when its last clone and its last guard
/// are dropped.
#[derive(Clone)]
pub struct Member(Arc<Presence>);

struct Presence {
    cluster: Cluster,
    shared: Arc<Shared>,
}

/// The choices of [`Cluster::join_with`].
#[derive(Clone, Copy, Debug)]
pub struct MemberOptions {
    config: LeaseConfig,
    notice: Duration,
    work_outlives_process: bool,
}

/// The answer to [`Member::try_acquire`].
#[derive(Debug)]
#[must_use = "dropping the guard releases the lease"]
pub enum Attempt {
    /// The lease is yours.
    Acquired(Guard),
    /// Another task of this member holds it, and has the guard.
    AlreadyHeld,
    /// This other member holds it.
    Busy(MemberInfo),
}

impl MemberOptions {
    /// What [`Cluster::join`] uses.
    pub fn new(config: LeaseConfig) -> Self {
        Self { config, notice: Duration::ZERO, work_outlives_process: false }
    }

    /// How long a lease stays valid after an operator asks for it. At least one duration, which is
    /// the default.
    pub fn notice(self, notice: Duration) -> Self {
        Self { notice, ..self }
    }

    /// Says that the work goes on in other processes, so that this one's death proves nothing.
    /// Otherwise a standby on the same host takes over as soon as this process is gone.
    pub fn work_outlives_process(self) -> Self {
        Self { work_outlives_process: true, ..self }
    }
}

impl Member {
    pub(crate) async fn join(
        cluster: &Cluster,
        label: Name,
        options: MemberOptions,
    ) -> Result<Self> {
        let process = if options.work_outlives_process { None } else { os::own_process() };
        let config = cluster.store.fit(options.config).await?;
        let profile = Profile { id: crate::random_id(), label, config, process };
        let clock = cluster.store.clock.clone();
        let machine = MemberMachine::new(clock.now(), profile, options.notice);
        let shared = Arc::new(Shared::new(clock, machine));
        let member = Self(Arc::new(Presence { cluster: cluster.clone(), shared: shared.clone() }));
        let mut events = member.events();
        cluster.store.runtime.spawn(driver::run(cluster.clone(), shared));
        let joined = async {
            loop {
                match events.next().await.ok_or(Error::Left)? {
                    MemberEvent::Joined(_) => return Ok(()),
                    MemberEvent::StoreFailed(error) if error.kind() != StoreErrorKind::Unknown => {
                        return Err(Error::Store(error));
                    }
                    _ => {}
                }
            }
        };
        tokio::time::timeout(CONNECT_TIME, joined).await.map_err(|_| StoreError::timed_out())??;
        Ok(member)
    }

    /// Its identity, which changes when it lapses.
    pub fn id(&self) -> MemberId {
        self.shared().read(|machine, _| machine.profile().id)
    }

    /// Its name for people.
    pub fn label(&self) -> Name {
        self.shared().read(|machine, _| machine.profile().label.clone())
    }

    /// Its timings: those that it asked for, unless the store allows only shorter ones.
    pub fn config(&self) -> LeaseConfig {
        self.shared().read(|machine, _| machine.profile().config)
    }

    /// Its last confirmed heartbeat, by [`Store::clock`](crate::Store::clock); `None` while it is
    /// joining again.
    pub fn timing(&self) -> Option<LeaseTiming> {
        self.shared().read(|machine, _| machine.timing())
    }

    /// The cluster that it is in.
    pub fn cluster(&self) -> &Cluster {
        &self.0.cluster
    }

    /// A new listener for everything that happens to the member from now on. Drop it to stop.
    pub fn events(&self) -> MemberEvents {
        self.shared().listen()
    }

    /// A new listener for metrics. One that falls 256 behind loses the oldest.
    pub fn measurements(&self) -> broadcast::Receiver<Measurement> {
        self.shared().measurements.get_or_init(|| broadcast::Sender::new(256)).subscribe()
    }

    /// The validity that is left of `name`, if this member holds it now.
    pub fn remaining(&self, name: impl AsRef<str>) -> Option<Duration> {
        let name = Name::new(name).ok()?;
        self.shared().read(|machine, now| {
            Some(machine.validity(now, &name, machine.holder_of(&name)?)?.1.since(now))
        })
    }

    /// Takes the lease if it is free.
    ///
    /// A live holder is an answer at once. An overdue one is watched until its heartbeat moves or
    /// its duration and grace have passed, and so is a store that has just lost history. A
    /// fenced transaction that stays open for that long is an error of the kind
    /// [`HeldBack`](StoreErrorKind::HeldBack).
    ///
    /// If the future is dropped, or the store fails, a grant that landed is released.
    pub async fn try_acquire(&self, name: impl AsRef<str>) -> Result<Attempt> {
        match Claim::start(self, Name::new(name)?, true) {
            Err(Error::AlreadyHeld(_)) => Ok(Attempt::AlreadyHeld),
            claim => Ok(match claim?.decided().await? {
                Decision::Granted(guard) => Attempt::Acquired(guard),
                Decision::Busy(holder) => Attempt::Busy(holder),
            }),
        }
    }

    /// Waits for the lease, through any failure of the store; [`Member::events`] reports those.
    /// Fails if this member already holds or awaits it, or if [`Member::release`] cancels the wait.
    ///
    /// If the future is dropped, the member leaves the line, and a grant that landed is released.
    pub async fn acquire(&self, name: impl AsRef<str>) -> Result<Guard> {
        self.stand_by(name)?.granted().await
    }

    /// The first half of [`Member::acquire`]: gets in line now, and leaves the waiting to you.
    pub fn stand_by(&self, name: impl AsRef<str>) -> Result<Standby> {
        Claim::start(self, Name::new(name)?, false).map(Standby)
    }

    /// Ends this member's grant of `name` or its wait for it, whichever task has it; otherwise does
    /// nothing. A guard is invalid from this call on. Unlike [`Guard::release`], it waits for no
    /// [`Worker`]: stop the work first.
    ///
    /// After an error, or if the future is dropped, the member goes on telling the store.
    pub async fn release(&self, name: impl AsRef<str>) -> Result<()> {
        self.shared().release(&Name::new(name)?, None).await
    }

    /// Runs `task` whenever this member leads `name`, and returns what it returns when it ends by
    /// itself.
    ///
    /// The task is first asked to stop, through [`Term::stopping`], and is dropped the moment the
    /// lease is lost. Only when it and its [`Worker`]s have ended is the lease released; then the
    /// member stands again, at the end of the line.
    ///
    /// If the future is dropped, so is the task, and the lease is released after its workers end.
    pub async fn lead<T, F: Future<Output = T>>(
        &self,
        name: impl AsRef<str>,
        mut task: impl FnMut(Term) -> F,
    ) -> Result<T> {
        let name = Name::new(name)?;
        loop {
            if let Some(output) = self.acquire(&name).await?.run(&mut task).await? {
                return Ok(output);
            }
        }
    }

    /// Releases every lease, cancels every wait and ends the member, in one write. It waits for no
    /// [`Worker`]: stop the work first.
    ///
    /// After an error the store was not told, and the leases lapse. If the future is dropped, the
    /// member still leaves.
    pub async fn leave(&self) -> Result<()> {
        self.shared().leave();
        self.shared().left().await
    }

    /// [`Member::release`], without waiting for the store.
    pub(crate) fn let_go(&self, name: &Name) {
        self.shared().command(|machine, now| machine.release(now, name, None));
    }

    /// Changes whenever the store hints that something concerns this member.
    pub(crate) fn nudges(&self) -> watch::Receiver<()> {
        self.shared().nudged.subscribe()
    }

    pub(crate) fn measure(&self, measurement: Measurement) {
        self.shared().measure(measurement);
    }

    fn shared(&self) -> &Shared {
        &self.0.shared
    }
}

impl Drop for Presence {
    fn drop(&mut self) {
        self.shared.leave();
    }
}

impl fmt::Debug for Member {
    fn fmt(&self, to: &mut fmt::Formatter<'_>) -> fmt::Result {
        to.debug_struct("Member").field("id", &self.id()).field("label", &self.label()).finish()
    }
}
