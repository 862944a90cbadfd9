//! Services: work that runs on one node at a time.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use tenure_core::node::keys;
use tokio::sync::watch;
use tokio::time::timeout;

use super::{Restarts, Rules, async_trait};
use crate::supervise::Health;
use crate::{Error, Name, Result, Term};

/// Why a service or a component failed.
pub type Failure = Box<dyn std::error::Error + Send + Sync>;

/// Your own type as a service.
#[async_trait]
pub trait Singleton: Send + Sync + 'static {
    /// Starts the work, and returns. The future is dropped if the service must stop before that.
    async fn activate(&self, term: Term) -> Result<(), Failure>;

    /// Stops the work. It follows every call of `activate`, even one that failed, panicked or was cut
    /// short. The lease is released when this has returned and every [`Worker`](crate::Worker) of
    /// the term has ended.
    ///
    /// If heartbeats are failing, it is called with three tenths of the lease left. After a pause of
    /// the whole process the lease may be gone already, so fence what matters.
    async fn deactivate(&self);

    /// Says whether the work is well. By default it is.
    async fn check(&self) -> Result<(), Failure> {
        Ok(())
    }
}

/// How a [`Singleton`] is checked and stopped.
#[derive(Clone, Copy, Debug)]
pub struct SingletonOptions {
    /// When [`Singleton::check`] is called: every 5 s, with 5 s to answer, and three failures in a
    /// row fail the service.
    pub health: Health,
    /// After this long, 30 s, the future of [`Singleton::deactivate`] is dropped.
    pub stop_timeout: Duration,
}

impl Default for SingletonOptions {
    fn default() -> Self {
        let (interval, timeout) = (Duration::from_secs(5), Duration::from_secs(5));
        Self {
            health: Health { interval, timeout, failures: 3 },
            stop_timeout: Duration::from_secs(30),
        }
    }
}

/// How one run of a service ended. All its work must have ended with it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Ending {
    /// It was told to stop, or its lease was ending.
    Stopped,
    /// It ended for this reason of its own, and will be restarted after a pause.
    Failed(String),
}

/// Tells a service when its node wants it stopped.
#[derive(Clone, Debug)]
pub struct Stop(pub(super) watch::Receiver<()>);

impl Stop {
    /// Resolves when the service should stop. Dropping the future has no effect.
    pub async fn requested(&self) {
        _ = self.0.clone().changed().await;
    }
}

/// A service that a node can run, and the rules for where it does.
#[derive(Clone)]
#[must_use]
pub struct Service {
    pub(super) name: Name,
    pub(super) rules: Rules,
    pub(super) restarts: Restarts,
    pub(super) revision: u64,
    work: Arc<dyn Fn(Term, Stop) -> BoxFuture<'static, Ending> + Send + Sync>,
}

impl Service {
    /// The most services that one node can name.
    pub const MOST_PER_NODE: usize = 10_000;

    /// A service that runs `singleton` on any node, with the default [`SingletonOptions`].
    pub fn new(name: impl AsRef<str>, singleton: impl Singleton) -> Result<Self> {
        Self::with_options(name, singleton, SingletonOptions::default())
    }

    /// Like [`Service::new`], with more choices.
    pub fn with_options(
        name: impl AsRef<str>,
        singleton: impl Singleton,
        options: SingletonOptions,
    ) -> Result<Self> {
        let singleton = Arc::new(singleton);
        Self::from_fn(name, move |term, stop| run_singleton(singleton.clone(), options, term, stop))
    }

    /// A service whose every run is one call of `run`, which is never dropped: it must itself end
    /// on the [`Stop`], and before its [`Term`] does.
    pub fn from_fn<F: Future<Output = Ending> + Send + 'static>(
        name: impl AsRef<str>,
        run: impl Fn(Term, Stop) -> F + Send + Sync + 'static,
    ) -> Result<Self> {
        let name = Name::new(name)?;
        if name.as_str().starts_with(keys::RESERVED) {
            return Err(Error::Service(name, "cannot start with 'tenure/'"));
        }
        let work = Arc::new(move |term, stop| run(term, stop).boxed());
        Ok(Self { name, rules: Rules::default(), restarts: Restarts::default(), revision: 0, work })
    }

    /// Sets where it may run. Refuses rules under which it never would, or that contradict themselves.
    pub fn rules(self, rules: Rules) -> Result<Self> {
        match rules.check() {
            Ok(()) => Ok(Self { rules, ..self }),
            Err(flaw) => Err(Error::Service(self.name, flaw)),
        }
    }

    /// Sets how it is restarted when it fails.
    pub fn restarts(self, restarts: Restarts) -> Self {
        Self { restarts, ..self }
    }

    /// Names what it runs, so that [`Node::set_services`](super::Node::set_services) restarts it
    /// only if that has changed.
    pub fn revision(self, revision: u64) -> Self {
        Self { revision, ..self }
    }

    pub(super) async fn run(&self, term: Term, stop: Stop) -> Ending {
        let run = AssertUnwindSafe(async { (self.work)(term, stop).await }).catch_unwind();
        run.await.unwrap_or_else(|_| Ending::Failed("it panicked".to_owned()))
    }
}

async fn run_singleton(
    singleton: Arc<impl Singleton>,
    options: SingletonOptions,
    term: Term,
    stop: Stop,
) -> Ending {
    let active = async {
        match singleton.activate(term.clone()).await {
            Ok(()) => until_unhealthy(&*singleton, options.health).await,
            Err(cause) => format!("it could not activate: {cause}"),
        }
    };
    let ending = tokio::select! {
        biased;
        () = stop.requested() => Ending::Stopped,
        () = term.stopping() => Ending::Stopped,
        failure = AssertUnwindSafe(active).catch_unwind() => {
            Ending::Failed(failure.unwrap_or_else(|_| "it panicked".to_owned()))
        }
    };
    _ = timeout(options.stop_timeout, singleton.deactivate()).await;
    ending
}

async fn until_unhealthy(singleton: &impl Singleton, health: Health) -> String {
    let mut failures = 0;
    loop {
        tokio::time::sleep(health.interval).await;
        let checked = timeout(health.timeout, singleton.check()).await;
        match checked.unwrap_or_else(|_| Err("it took too long".into())) {
            Ok(()) => failures = 0,
            Err(cause) if failures + 1 >= health.failures => {
                return format!("its health check failed: {cause}");
            }
            Err(_) => failures += 1,
        }
    }
}
