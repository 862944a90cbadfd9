//! A store in memory, with faults, for testing what your code does when it loses a lease.
//!
//! It runs on your runtime and by tokio's clock. Pause that clock, and minutes pass in no time:
//!
//! ```
//! use tenure::memory::{Fault, Memory};
//! use tenure::{LeaseConfig, Loss};
//!
//! # #[tokio::main(flavor = "current_thread", start_paused = true)]
//! # async fn main() -> tenure::Result<()> {
//! // In a #[tokio::test(start_paused = true)]:
//! let memory = Memory::new();
//! let host = memory.host();
//! let member = host.store().cluster("default")?.join("a", LeaseConfig::default()).await?;
//! let guard = member.acquire("relay").await?;
//!
//! host.fail(Fault::Silent);
//! assert_eq!(guard.lost().await, Loss::Lapsed);
//! # Ok(())
//! # }
//! ```

use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures_util::StreamExt;
use tenure_core::rules::{self, MemoryState, WallTime};
use tokio::runtime::Handle;
use tokio::time::Instant;

use super::Rule;
use super::hints::Subscribers;
use crate::basis::{Basis, BoxStream, Call, Hint, Reply, async_trait};
use crate::records::{Answer, Records, Request};
use crate::{Clock, MemberId, Name, Store, StoreError, StoreErrorKind, lock};

/// The store's clock starts here, so that tokens are the same in every run.
const ORIGIN: WallTime = 1_000_000_000_000_000;

/// A store in memory. Clones are the same store.
#[derive(Clone, Debug)]
pub struct Memory(Arc<Shared>);

#[derive(Debug)]
struct Shared {
    state: Mutex<MemoryState>,
    created: Instant,
    origin: Mutex<WallTime>,
    subscribers: Subscribers,
}

/// A [`Memory`] at one moment.
#[derive(Clone, Debug)]
pub struct Snapshot(MemoryState);

/// One host's link to a [`Memory`], with a clock and faults of its own. Clones are the same host.
#[derive(Clone, Debug)]
pub struct Host {
    memory: Memory,
    clock: Clock,
    fault: Arc<Mutex<Option<Fault>>>,
}

/// What goes wrong with a host's calls. Hints do not arrive under any fault.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Fault {
    /// Calls fail at once.
    Unreachable,
    /// Calls vanish.
    Silent,
    /// Calls apply, and their answers vanish.
    LostReplies,
    /// Calls apply this much later, even if the caller has given up by then.
    LateRequests(Duration),
    /// Calls apply at once, and are answered this much later.
    LateReplies(Duration),
    /// Calls work, as they do through a connection pooler.
    NoHints,
}

impl Memory {
    /// An empty store.
    pub fn new() -> Self {
        Self(Arc::new(Shared {
            state: Mutex::default(),
            created: Instant::now(),
            origin: Mutex::new(ORIGIN),
            subscribers: Subscribers::default(),
        }))
    }

    /// A new host.
    pub fn host(&self) -> Host {
        Host { memory: self.clone(), clock: Clock::simulated(), fault: Arc::default() }
    }

    /// Steps the store's wall clock, forwards or backwards.
    pub fn step_clock(&self, seconds: i32) {
        *lock(&self.0.origin) += WallTime::from(seconds) * 1_000_000;
    }

    /// Takes a backup.
    pub fn snapshot(&self) -> Snapshot {
        Snapshot(lock(&self.0.state).clone())
    }

    /// Goes back to a backup, without a sign. [`Store::restored`] gives the sign.
    pub fn restore(&self, snapshot: &Snapshot) {
        lock(&self.0.state).clone_from(&snapshot.0);
    }

    fn apply<T>(&self, cluster: &Name, rule: impl Rule<T>) -> Result<T, StoreError> {
        let elapsed = WallTime::try_from(self.0.created.elapsed().as_micros()).unwrap_or_default();
        let now = *lock(&self.0.origin) + elapsed;
        let applied = rule(&mut lock(&self.0.state).tables(cluster), now)?;
        applied.hints.into_iter().for_each(|(member, hint)| self.0.subscribers.send(member, hint));
        Ok(applied.reply)
    }
}

impl Default for Memory {
    fn default() -> Self {
        Self::new()
    }
}

impl Host {
    /// The store as this host reaches it.
    ///
    /// # Panics
    ///
    /// Outside a tokio runtime.
    pub fn store(&self) -> Store {
        Store {
            basis: Arc::new(self.clone()),
            clock: self.clock.clone(),
            runtime: Handle::current(),
        }
    }

    /// Applies `fault` to every call that starts from now on.
    pub fn fail(&self, fault: Fault) {
        *lock(&self.fault) = Some(fault);
    }

    /// Ends the fault.
    pub fn heal(&self) {
        *lock(&self.fault) = None;
    }

    /// Moves this host's clock ahead in one jump, as waking from a suspend does.
    pub fn jump_clock(&self, by: Duration) {
        self.clock.jump(by);
    }

    async fn send<T: Send + 'static>(
        &self,
        cluster: &Name,
        rule: impl Rule<T>,
    ) -> Result<T, StoreError> {
        let fault = *lock(&self.fault);
        match fault {
            None | Some(Fault::NoHints) => self.memory.apply(cluster, rule),
            Some(Fault::Unreachable) => {
                Err(StoreError::new(StoreErrorKind::Unreachable, "the memory store is cut off"))
            }
            Some(Fault::Silent) => std::future::pending().await,
            Some(Fault::LostReplies) => {
                _ = self.memory.apply(cluster, rule);
                std::future::pending().await
            }
            Some(Fault::LateRequests(delay)) => {
                let (memory, cluster) = (self.memory.clone(), cluster.clone());
                let late = async move {
                    tokio::time::sleep(delay).await;
                    memory.apply(&cluster, rule)
                };
                super::finish(&Handle::current(), late).await
            }
            Some(Fault::LateReplies(delay)) => {
                let reply = self.memory.apply(cluster, rule);
                tokio::time::sleep(delay).await;
                reply
            }
        }
    }
}

#[async_trait]
impl Records for Host {
    async fn request(&self, cluster: &Name, request: Request) -> Result<Answer, StoreError> {
        self.send(cluster, move |tables, now| rules::apply_records(tables, now, &request)).await
    }
}

#[async_trait]
impl Basis for Host {
    async fn call(&self, cluster: &Name, call: Call) -> Result<Reply, StoreError> {
        self.send(cluster, move |tables, now| rules::apply(tables, now, &call)).await
    }

    fn records(&self) -> Option<&dyn Records> {
        Some(self)
    }

    fn hints(&self, member: MemberId) -> BoxStream<'static, Hint> {
        let fault = self.fault.clone();
        let hints = self.memory.0.subscribers.subscribe(member);
        hints.filter(move |_| std::future::ready(lock(&fault).is_none())).boxed()
    }
}
