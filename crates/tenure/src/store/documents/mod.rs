//! The rules of [`tenure_core::rules`], on a store that has versioned documents and an election of
//! its own: etcd, ZooKeeper and Kubernetes.
//!
//! **Authority.** The documents say who holds a lease among Tenure's members, and they outlive any
//! session. So a session that vanishes costs the successor the holder's whole duration. The store's
//! own election is a second condition on a grant, which keeps out its other clients.
//!
//! **A call** is decided in this process, from the documents that it remembers or reads, and is
//! committed on condition that those have not changed. A lock that nobody else wants thus takes one
//! round trip, and so does its release.
//!
//! **Tokens** are the store's own revisions, plus a base that rises with each epoch.

mod backend;
pub mod bodies;
mod contest;
mod draft;
mod knowledge;
mod members;
mod site;
mod strays;
mod tables;
mod tidying;

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use tenure_core::rules::Stored;

pub use self::backend::*;
use self::draft::Draft;
use self::knowledge::{Knowledge, Style};
use self::site::Site;
use super::hints::Subscribers;
use crate::basis::{Basis, BoxStream, Call, Finding, Hint, Reply, async_trait};
use crate::store::any_cluster;
use crate::{Capability, LeaseConfig, MemberId, Name, lock};

/// The most leases in one commit.
pub const PART: usize = 24;

pub struct Documents {
    pub backend: Arc<dyn Backend>,
    subscribers: Arc<Subscribers>,
    /// The clusters in which this process has members.
    sites: Mutex<HashMap<Name, Arc<Site>>>,
}

impl Documents {
    /// Refuses a store of another format.
    pub async fn open(backend: impl Backend) -> Stored<Self> {
        let (subscribers, sites) = Default::default();
        let documents = Self { backend: Arc::new(backend), subscribers, sites };
        let site = documents.site(&any_cluster(), None);
        Knowledge::new(&site, Style::Read, None).run(|_| Ok(())).await?;
        Ok(documents)
    }

    /// The contenders for `name` in the store's own election.
    #[cfg(feature = "etcd")]
    pub async fn tickets(&self, cluster: &Name, name: Name) -> Stored<Vec<Ticket>> {
        let (site, key) = (self.site(cluster, None), Key::Lease(name));
        let mut known = Knowledge::new(&site, Style::Read, None);
        known.read([key.clone()]).await?;
        Ok(known.found(&key).tickets.clone())
    }

    fn site(&self, cluster: &Name, joining: Option<MemberId>) -> Arc<Site> {
        let mut sites = lock(&self.sites);
        sites.retain(|_, site| !site.is_deserted());
        let site = sites.get(cluster).cloned().unwrap_or_else(|| {
            Arc::new(Site::new(self.backend.clone(), cluster.clone(), self.subscribers.clone()))
        });
        if let Some(member) = joining {
            site.admit(member);
            sites.insert(cluster.clone(), site.clone());
        }
        site
    }
}

/// The holder and the standbys of a lease that was `found`.
#[cfg(feature = "zookeeper")]
pub fn members_named(name: &Name, found: &Found) -> Vec<MemberId> {
    let lease = bodies::LeaseBody::of(name, found).unwrap_or_default();
    lease.holder().into_iter().chain(lease.line).collect()
}

async fn decide(
    site: &Site,
    style: Style,
    plan: impl Fn(&mut Draft<'_>) -> Stored<Reply>,
) -> Stored<Reply> {
    Knowledge::new(site, style, None).run(plan).await
}

#[async_trait]
impl Basis for Documents {
    async fn call(&self, cluster: &Name, call: Call) -> Stored<Reply> {
        let joining = if let Call::Join { profile, .. } = &call { Some(profile.id) } else { None };
        let site = &self.site(cluster, joining);
        match call {
            Call::Join { ref profile, .. } => members::join(site, profile, &call).await,
            Call::Renew { member, .. } => members::renew(site, member, &call).await,
            Call::Write(batch) => members::write(site, batch).await,
            Call::Survey { member } => members::survey(site, member, &call).await,
            Call::End { member, beat } => tidying::end(site, member, beat).await,
            Call::Sweep => tidying::sweep(site).await,
            Call::List { after, until } => {
                tidying::list(site, after, until).await.map(Reply::Leases)
            }
            Call::Forget { known } => decide(site, Style::Change, |it| it.forget(known)).await,
            Call::Read { .. } => decide(site, Style::Read, |it| it.apply(&call)).await,
            Call::Ask { .. } => decide(site, Style::Change, |it| it.apply(&call)).await,
            Call::Turn { ref name, .. } => {
                let reply = decide(site, Style::Change, |it| it.apply(&call)).await?;
                if reply == Reply::Done(true) {
                    // The turn is taken whether or not this works.
                    _ = tidying::clear_turns(site, name).await;
                }
                Ok(reply)
            }
        }
    }

    fn capabilities(&self) -> &'static [Capability] {
        self.backend.kind().capabilities
    }

    async fn fit(&self, wanted: LeaseConfig) -> Stored<LeaseConfig> {
        self.backend.fit(wanted).await
    }

    fn hints(&self, member: MemberId) -> BoxStream<'static, Hint> {
        self.subscribers.subscribe(member)
    }

    async fn warm_up(&self) {
        let site = self.site(&any_cluster(), None);
        _ = Knowledge::new(&site, Style::Read, None).read([Key::Store]).await;
    }

    async fn discard(&self, cluster: &Name) -> Stored<()> {
        tidying::discard(&self.site(cluster, None)).await
    }

    async fn diagnose(&self) -> Stored<Vec<Finding>> {
        self.backend.diagnose().await
    }
}
