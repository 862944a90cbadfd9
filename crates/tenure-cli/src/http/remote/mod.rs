//! Members that programs keep on this node over HTTP.
//!
//! **Authority.** Each is a library member of its own, whose work outlives this process. The node
//! sends its heartbeats; the caller's requests keep the node doing so.
//!
//! **Timing.** Each request keeps the member for one duration from its arrival. An answer promises
//! the shorter of that and the grant's validity, less 1% for the caller's clock, and the caller
//! counts it from when it sent the request. So the caller's count ends first.
//!
//! **Release.** A grant that a caller has heard of is let go only when the caller says so, or a
//! grace after the last promise has run out. A node that cannot wait for that leaves it to lapse.
//!
//! **Not promised.** A member does not survive its node, and no other node knows its id.

mod member;

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tenure::{Cluster, LeaseConfig, MemberOptions, Name};
use tokio::sync::Semaphore;

pub use self::member::{Claim, ClaimState, Remote, Wish};
use super::config::Limits;
use super::lock;
use super::metrics::Metrics;
use super::refusal::{Code, Refusal};

/// How long a node that is stopping tries to tell the store of its remote members.
const FAREWELL: Duration = Duration::from_secs(3);

pub struct Remotes {
    cluster: Cluster,
    /// By their secret ids, which are not the ids that the store shows to everyone.
    members: Mutex<HashMap<String, Arc<Remote>>>,
    member_places: Arc<Semaphore>,
    lease_places: Arc<Semaphore>,
    pub metrics: Metrics,
}

impl Remotes {
    pub fn new(cluster: Cluster, limits: Limits) -> Arc<Self> {
        Arc::new(Self {
            cluster,
            members: Mutex::default(),
            member_places: Arc::new(Semaphore::new(limits.members)),
            lease_places: Arc::new(Semaphore::new(limits.leases)),
            metrics: Metrics::new(),
        })
    }

    /// A new member, with its secret id. If the future is dropped, the member leaves.
    pub async fn join(
        self: &Arc<Self>,
        label: &Name,
        config: LeaseConfig,
    ) -> Result<(String, Arc<Remote>), Refusal> {
        let place = self.member_places.clone().try_acquire_owned().map_err(|_| {
            Code::TooMany.because("this node has all the members that http.max_members allows")
        })?;
        let mut bits = [0; 16];
        getrandom::fill(&mut bits).map_err(|error| Code::Internal.because(error))?;
        let id = format!("{:032x}", u128::from_ne_bytes(bits));
        let options = MemberOptions::new(config).work_outlives_process();
        let member = self.cluster.join_with(label, options).await?;
        self.metrics.follow(&member);
        let remote = Arc::new(Remote::new(member, self.lease_places.clone(), place));
        lock(&self.members).insert(id.clone(), remote.clone());
        let (remotes, expiring, key) = (self.clone(), remote.clone(), id.clone());
        tokio::spawn(async move {
            expiring.expire().await;
            lock(&remotes.members).remove(&key);
        });
        Ok((id, remote))
    }

    /// The member, which this keeps for another duration.
    pub fn renew(&self, id: &str) -> Result<Arc<Remote>, Refusal> {
        let remote = lock(&self.members).get(id).cloned().ok_or_else(gone)?;
        remote.renew().and(Ok(remote))
    }

    /// Ends a member at its caller's wish. One that is gone already is no error.
    pub async fn leave(&self, id: &str) -> Result<(), Refusal> {
        let Some(remote) = lock(&self.members).remove(id) else { return Ok(()) };
        Ok(remote.leave().await?)
    }

    pub fn count(&self) -> usize {
        lock(&self.members).len()
    }

    pub fn holds(&self, name: &Name) -> bool {
        lock(&self.members).values().any(|remote| !remote.remaining(name).is_zero())
    }

    /// Each lease that is held or awaited, with the validity that is left.
    pub fn leases(&self) -> Vec<(Name, Duration)> {
        lock(&self.members).values().flat_map(|remote| remote.leases()).collect()
    }

    /// Takes every member out of the lines, and ends those whose callers count on nothing.
    pub async fn close(&self) {
        let members = std::mem::take(&mut *lock(&self.members));
        let partings = members.values().map(|remote| remote.abandon());
        _ = tokio::time::timeout(FAREWELL, futures_util::future::join_all(partings)).await;
    }
}

fn gone() -> Refusal {
    Code::NoSuchMember.because(
        "this node has no such member: it has left or expired, and its leases are lost; join again",
    )
}
