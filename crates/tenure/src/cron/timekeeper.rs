//! Driving a node's scheduler.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use tenure_core::cron::{RunId, Scheduler, Step};
use tokio::sync::{Notify, watch};
use tokio::task::JoinSet;

use super::run::perform;
use super::{Crontab, Notice, StopCause, shadow};
use crate::node::{Core, send};
use crate::{Error, Guard, Moment, Name, lock};

/// How often a run asks again for a lease that the run before it on this node still has.
const HELD_HERE_PAUSE: Duration = Duration::from_millis(2);

pub type Listener = Box<dyn Fn(&Notice) + Send + Sync>;

pub struct Timekeeper {
    pub(super) core: Arc<Core>,
    pub(super) listener: Listener,
    scheduler: Mutex<Scheduler>,
    /// What the scheduler was last given.
    crontab: Mutex<Option<Crontab>>,
    /// The task that follows a crontab in shadow mode.
    shadow: Mutex<JoinSet<()>>,
    /// Each run holds one receiver, until its hook has ended too.
    performers: watch::Sender<()>,
    /// Tells the driver that the scheduler has had input.
    changed: Notify,
    /// Tells waiters that the driver has come round.
    stepped: Notify,
}

/// Dropping a run's sender stops it, so a node that is dropped stops them all.
type Stops = HashMap<RunId, watch::Sender<Option<StopCause>>>;

impl Timekeeper {
    pub fn new(core: Arc<Core>, listener: Listener) -> Arc<Self> {
        let scheduler = Scheduler::new(core.id, core.member.label(), core.member.config());
        Arc::new(Self {
            core,
            listener,
            scheduler: Mutex::new(scheduler),
            crontab: Mutex::default(),
            shadow: Mutex::default(),
            performers: watch::Sender::new(()),
            changed: Notify::new(),
            stepped: Notify::new(),
        })
    }

    pub fn configure(self: &Arc<Self>, crontab: Crontab) {
        let (mut shadow, cluster) = (JoinSet::new(), self.core.member.cluster());
        if crontab.is_shadow {
            let follow =
                shadow::follow(cluster.clone(), crontab.jobs.clone(), Arc::downgrade(self));
            shadow.spawn_on(follow, &cluster.store.runtime);
        }
        *lock(&self.shadow) = shadow;
        let (report, replaced) = self.input(|scheduler, _| {
            scheduler.configure((!crontab.is_shadow).then(|| crontab.jobs.clone()));
            (scheduler.report(), lock(&self.crontab).replace(crontab))
        });
        // The application's closures are dropped outside the lock.
        drop(replaced);
        self.core.update(|it| it.crontab = report);
    }

    /// Starts nothing more.
    pub fn close(&self) {
        let limit = lock(&self.crontab).as_ref().map(|crontab| crontab.shutdown_wait);
        self.input(|scheduler, now| scheduler.close(now, limit.unwrap_or_default()));
    }

    /// Waits for the runs to end, and then for up to `patience` until the store has their outcomes.
    pub async fn finish(&self, patience: Duration) {
        self.until(Scheduler::is_idle).await;
        self.performers.closed().await;
        _ = tokio::time::timeout(patience, self.until(Scheduler::is_reported)).await;
    }

    pub async fn drive(self: Arc<Self>) {
        let (core, cluster) = (&self.core, self.core.member.cluster());
        let (mut nudges, mut presence) = (core.member.nudges(), core.presence.subscribe());
        let (mut requests, mut stops) = (FuturesUnordered::new(), Stops::new());
        let mut reported = None;
        presence.mark_changed();
        loop {
            let (notices, report, deadline) = {
                let (mut scheduler, now) = (lock(&self.scheduler), core.now());
                while let Some(step) = scheduler.poll_step(now) {
                    self.carry_out(step, &mut scheduler, &mut stops);
                }
                requests.extend(scheduler.poll_request(now).map(|it| send(cluster, it)));
                let notices: Vec<_> = std::iter::from_fn(|| scheduler.poll_notice()).collect();
                (notices, scheduler.report(), scheduler.next_deadline())
            };
            notices.iter().for_each(&self.listener);
            if std::mem::replace(&mut reported, report) != report {
                core.update(|it| it.crontab = report);
            }
            self.stepped.notify_waiters();
            tokio::select! {
                Some(result) = requests.next() => {
                    core.note(&result);
                    lock(&self.scheduler).handle_answer(core.now(), result);
                }
                Ok(()) = presence.changed() => lock(&self.scheduler).handle_presence(*presence.borrow()),
                Ok(()) = nudges.changed() => lock(&self.scheduler).handle_nudge(core.now()),
                () = self.changed.notified() => {}
                // Many jobs take many rounds, between which the heartbeat must have its turn.
                () = cluster.store.clock.sleep_until(deadline) => tokio::task::yield_now().await,
            }
        }
    }

    fn carry_out(self: &Arc<Self>, step: Step, scheduler: &mut Scheduler, stops: &mut Stops) {
        let start = match step {
            Step::Stop(run, cause) => {
                stops.get(&run).inspect(|stop| _ = stop.send(Some(cause)));
                return;
            }
            Step::Start(start) => start,
        };
        let crontab = lock(&self.crontab);
        let Some((spec, work)) = crontab.as_ref().and_then(|it| it.find(&start.job)) else {
            return scheduler.handle_unstarted(start.id);
        };
        if stops.len() == stops.capacity() {
            stops.retain(|_, stop| !stop.is_closed());
        }
        let (stop, stopped) = watch::channel(None);
        stops.insert(start.id, stop);
        let run = perform(self.clone(), start, (spec.options.clone(), work.clone()), stopped);
        let counted = self.performers.subscribe();
        self.core.application.spawn(async move {
            run.await;
            drop(counted);
        });
    }

    /// Waits for a run's lease, unless that run is told to `stop` first.
    pub(super) async fn acquire(&self, lease: &Name, stop: impl Future) -> Option<Guard> {
        let granted = async {
            loop {
                match self.core.member.acquire(lease).await {
                    Err(Error::AlreadyHeld(_) | Error::AlreadyWaiting(_)) => {
                        tokio::time::sleep(HELD_HERE_PAUSE).await;
                    }
                    other => return other.ok(),
                }
            }
        };
        tokio::select! {
            biased;
            _ = stop => None,
            guard = granted => guard,
        }
    }

    pub(super) fn input<T>(&self, input: impl FnOnce(&mut Scheduler, Moment) -> T) -> T {
        let result = input(&mut lock(&self.scheduler), self.core.now());
        self.changed.notify_one();
        result
    }

    async fn until(&self, reached: impl Fn(&Scheduler) -> bool) {
        loop {
            let stepped = self.stepped.notified();
            if reached(&lock(&self.scheduler)) {
                return;
            }
            stepped.await;
        }
    }
}
