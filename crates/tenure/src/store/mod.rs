//! An open store, and the thread on which it is talked to.

#[cfg(any(feature = "etcd", feature = "zookeeper"))]
mod address;
#[cfg(any(feature = "etcd", feature = "kubernetes", feature = "zookeeper"))]
pub(crate) mod documents;
#[cfg(feature = "etcd")]
mod etcd;
mod hints;
#[cfg(feature = "kafka")]
pub(crate) mod kafka;
mod kind;
#[cfg(feature = "kubernetes")]
mod kubernetes;
pub mod memory;
#[cfg(feature = "mysql")]
mod mysql;
#[cfg(feature = "postgres")]
mod postgres;
#[cfg(feature = "sqlite")]
mod sqlite;
mod url;
#[cfg(any(feature = "etcd", feature = "kafka", feature = "mysql", feature = "zookeeper"))]
mod url_parts;
#[cfg(feature = "zookeeper")]
mod zookeeper;

use std::fmt;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use tenure_core::rules::{Applied, Stored, Tables, WallTime};
use tokio::runtime::{Builder, Handle};

pub use self::kind::StoreKind;
use crate::basis::{Basis, Call, Finding, Reply};
use crate::records::{Answer, Records, Request};
use crate::{Capability, Clock, Cluster, LeaseConfig, Name, Result, StoreError, StoreErrorKind};

/// How long opening a store, or joining it, may take.
pub(crate) const CONNECT_TIME: Duration = Duration::from_secs(10);

/// How long each attempt at a call outside a member may take.
const ATTEMPTS: [Duration; 3] =
    [Duration::from_secs(2), Duration::from_secs(3), Duration::from_secs(5)];

/// Heartbeats run here, where nothing that the application does to its own runtime can starve them.
static BACKGROUND: LazyLock<Handle> = LazyLock::new(|| start_thread("tenure"));

/// A runtime on a thread of its own, for the life of the process.
pub(crate) fn start_thread(name: &str) -> Handle {
    let runtime = Builder::new_current_thread().enable_all().build().expect("a runtime starts");
    let handle = runtime.handle().clone();
    std::thread::Builder::new()
        .name(name.to_owned())
        .spawn(move || runtime.block_on(std::future::pending::<()>()))
        .expect("a thread starts");
    handle
}

/// One call, for a store that runs the rules in this process.
trait Rule<T>: FnOnce(&mut dyn Tables, WallTime) -> Stored<Applied<T>> + Send + 'static {}

impl<T, F> Rule<T> for F where
    F: FnOnce(&mut dyn Tables, WallTime) -> Stored<Applied<T>> + Send + 'static
{
}

/// The database or service that is the authority on leases. Clones share its connections.
#[derive(Clone)]
pub struct Store {
    pub(crate) basis: Arc<dyn Basis>,
    pub(crate) clock: Clock,
    pub(crate) runtime: Handle,
}

impl Store {
    /// Opens the URL of any [kind of store](StoreKind), and sets it up if this is its first use.
    ///
    /// If the future is dropped, the set-up happens whole, or is left to the next start.
    pub async fn open(url: &str) -> Result<Self> {
        let url = url.to_owned();
        let open = async move { insist(|| url::open(&url)).await };
        Ok(Self::in_background(finish(&BACKGROUND, open).await?))
    }

    /// Whether `url` may hold a password, and so must stay out of logs and environments.
    pub fn url_may_hold_secret(url: &str) -> bool {
        url::may_hold_secret(url)
    }

    /// A store of your own. Its calls run on Tenure's thread, under a tokio runtime.
    pub fn from_basis(basis: impl Basis) -> Self {
        Self::in_background(Arc::new(basis))
    }

    fn in_background(basis: Arc<dyn Basis>) -> Self {
        Self { basis, clock: Clock::SYSTEM, runtime: BACKGROUND.clone() }
    }

    /// A namespace in this store. Equal names in two clusters never meet.
    pub fn cluster(&self, name: impl AsRef<str>) -> Result<Cluster> {
        Ok(Cluster { store: self.clone(), name: Name::new(name)? })
    }

    /// What it can do beyond leases.
    pub fn capabilities(&self) -> &'static [Capability] {
        self.basis.capabilities()
    }

    /// Fails, naming the stores that would do, unless this one has `capability`.
    pub fn require(&self, capability: Capability) -> Result<()> {
        let able = self.capabilities().contains(&capability);
        able.then_some(()).ok_or_else(|| kind::lacking(capability).into())
    }

    /// The clock of this store's members.
    pub fn clock(&self) -> &Clock {
        &self.clock
    }

    /// Prepares for a quick [`Cluster::declare_dead`]. Dropping the future has no effect.
    pub async fn warm_up(&self) {
        let basis = self.basis.clone();
        finish(&self.runtime, async move {
            _ = tokio::time::timeout(CONNECT_TIME, basis.warm_up()).await
        })
        .await;
    }

    /// Tells the store that it was put back to an earlier state. In every cluster, nothing is then
    /// granted until forgotten holders have run out, and no token passes the fence until its holder
    /// vouches for it.
    ///
    /// If the future is dropped, this may or may not happen.
    pub async fn restored(&self) -> Result<()> {
        self.cluster("default")?.decide(Call::Forget { known: None }).await.map(drop)
    }

    /// The SQL with which an administrator sets up PostgreSQL, for roles that may not.
    /// It ends with the least grants for `role`, or with an example of them.
    #[cfg(feature = "postgres")]
    pub fn postgres_schema(role: Option<&Name>) -> String {
        postgres::schema::script(role)
    }

    /// The same for MySQL and MariaDB, for the `mysql` client. `user` is `name` or `name@host`.
    #[cfg(feature = "mysql")]
    pub fn mysql_schema(user: Option<&Name>) -> String {
        mysql::schema::script(user)
    }

    pub(crate) fn records(&self) -> Result<&dyn Records, StoreError> {
        self.basis.records().ok_or_else(|| kind::lacking(Capability::Records))
    }

    /// The basis, for a `capability` that only its type has.
    #[cfg(any(feature = "etcd", feature = "kafka"))]
    pub(crate) fn basis_for<B: Basis>(&self, capability: Capability) -> Result<Arc<B>, StoreError> {
        let basis: Arc<dyn std::any::Any + Send + Sync> = self.basis.clone();
        basis.downcast().map_err(|_| kind::lacking(capability))
    }

    pub(crate) async fn fit(&self, wanted: LeaseConfig) -> Result<LeaseConfig, StoreError> {
        let basis = self.basis.clone();
        self.run(async move { insist(|| basis.fit(wanted)).await }).await
    }

    /// Does `work` on the store's thread, in limited time.
    pub(crate) async fn run<T: Send + 'static>(
        &self,
        work: impl Future<Output = Result<T, StoreError>> + Send + 'static,
    ) -> Result<T, StoreError> {
        finish(&self.runtime, within(CONNECT_TIME, work)).await
    }

    /// One attempt, on the calling runtime.
    pub(crate) async fn request(
        &self,
        cluster: &Name,
        request: Request,
    ) -> Result<Answer, StoreError> {
        request.check()?;
        self.records()?.request(cluster, request).await
    }

    pub(crate) async fn request_in_background(
        &self,
        cluster: &Name,
        request: Request,
    ) -> Result<Answer, StoreError> {
        let (store, cluster) = (self.clone(), cluster.clone());
        finish(&self.runtime, async move {
            match request {
                Request::Scan(_) => {
                    persist(&ATTEMPTS, || store.request(&cluster, request.clone())).await
                }
                // A commit is repeated only by its caller, who knows whether that is safe.
                Request::Commit(_) => within(ATTEMPTS[2], store.request(&cluster, request)).await,
            }
        })
        .await
    }

    pub(crate) async fn discard(&self, cluster: &Name) -> Result<(), StoreError> {
        let (basis, cluster) = (self.basis.clone(), cluster.clone());
        finish(&self.runtime, async move { persist(&ATTEMPTS, || basis.discard(&cluster)).await })
            .await
    }

    pub(crate) async fn diagnose(&self) -> Result<Vec<Finding>, StoreError> {
        let basis = self.basis.clone();
        self.run(async move { insist(|| basis.diagnose()).await }).await
    }

    /// Makes a call, and again if its outcome is unknown.
    pub(crate) async fn call(&self, cluster: &Name, call: Call) -> Result<Reply, StoreError> {
        let (basis, cluster) = (self.basis.clone(), cluster.clone());
        finish(&self.runtime, async move {
            persist(&ATTEMPTS, || basis.call(&cluster, call.clone())).await
        })
        .await
    }
}

impl fmt::Debug for Store {
    fn fmt(&self, to: &mut fmt::Formatter<'_>) -> fmt::Result {
        to.debug_struct("Store").finish_non_exhaustive()
    }
}

/// Tries once for each of `limits`, while the outcome is unknown.
async fn persist<T, F: Future<Output = Result<T, StoreError>>>(
    limits: &[Duration],
    attempt: impl Fn() -> F,
) -> Result<T, StoreError> {
    let mut result = Err(StoreError::timed_out());
    for &limit in limits {
        result = within(limit, attempt()).await;
        if !matches!(&result, Err(error) if error.kind() == StoreErrorKind::Unknown) {
            break;
        }
    }
    result
}

/// Tries a few times in [`CONNECT_TIME`], since a server that has just started may drop a connection.
async fn insist<T, F: Future<Output = Result<T, StoreError>>>(
    attempt: impl Fn() -> F,
) -> Result<T, StoreError> {
    within(CONNECT_TIME, persist(&[CONNECT_TIME; ATTEMPTS.len()], attempt)).await
}

async fn within<T>(
    limit: Duration,
    work: impl Future<Output = Result<T, StoreError>>,
) -> Result<T, StoreError> {
    tokio::time::timeout(limit, work).await.unwrap_or_else(|_| Err(StoreError::timed_out()))
}

async fn finish<T: Send + 'static>(
    on: &Handle,
    work: impl Future<Output = T> + Send + 'static,
) -> T {
    on.spawn(work).await.expect("a call to the store runs to its end")
}

#[allow(dead_code, reason = "a build may have no store with a format")]
fn other_format(found: i64, own: i64) -> StoreError {
    let advice =
        if found > own { "upgrade Tenure" } else { "no release wrote it, so use a new store" };
    misconfigured(format!("the store has format {found}, and this Tenure reads {own}; {advice}"))
}

fn misconfigured(message: impl Into<String>) -> StoreError {
    StoreError::new(StoreErrorKind::Config, message)
}

/// Where the rules want a cluster and any will do.
#[allow(dead_code, reason = "a build may have no store that needs one")]
fn any_cluster() -> Name {
    Name::new("default").expect("a valid name")
}
