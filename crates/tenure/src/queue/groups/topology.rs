//! Which nodes serve queues and which owns each group, as the leases tell it.
//!
//! Each such node holds `tenure/queues/node/ID`, with its address as the value. A group is the lease
//! `tenure/queues/group/NAME`.

use std::collections::BTreeMap;

use crate::node::{NodeId, Progress};
use crate::queue::{Credentials, Group};
use crate::records::{Answer, Commit, Request, Scan, Write};
use crate::{
    Cluster, Grant, Lease, MemberInfo, Name, Result, StoreError, StoreErrorKind, Successor, Token,
};

pub const LEASES: &str = "tenure/queues/";
const NODES: &str = "tenure/queues/node/";
const GROUPS: &str = "tenure/queues/group/";
/// No group's name has a dot.
const SECRET: &str = "queues/.secret";

/// A node that clients can connect to.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Server {
    /// The node's label.
    pub label: Name,
    /// `HOST:PORT`.
    pub address: String,
    /// Whether it speaks TLS there.
    pub tls: bool,
}

/// Where one group is.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Seat {
    /// The node that runs its broker.
    pub owner: Option<Server>,
    /// The node that would take over: the first in line.
    pub failover: Option<Server>,
}

/// The nodes that serve queues, and the groups that they stand for.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Topology {
    /// The live nodes.
    pub servers: Vec<Server>,
    /// The groups.
    pub groups: BTreeMap<Group, Seat>,
}

pub fn node_lease(node: NodeId) -> Name {
    Name::new(format!("{NODES}{node}")).expect("an id is short")
}

/// The lease whose holder owns `group`.
pub fn group_lease(group: &Group) -> Name {
    Name::new(format!("{GROUPS}{group}")).expect("a group's name is short")
}

/// Holds the token of the grant that an operator's move led to.
fn pin_key(group: &Group) -> String {
    format!("queues/{group}/pin")
}

impl Server {
    pub(super) fn to_value(&self) -> String {
        format!("{}://{}", if self.tls { "tls" } else { "tcp" }, self.address)
    }

    fn of(grant: &Grant) -> Option<Self> {
        let (scheme, address) = grant.value.as_ref()?.split_once("://")?;
        Some(Self {
            label: grant.holder.label().clone(),
            address: address.into(),
            tls: scheme == "tls",
        })
    }
}

impl Topology {
    pub(super) fn of(leases: &[Lease]) -> Self {
        let nodes = leases.iter().filter(|lease| lease.name.as_str().starts_with(NODES));
        let servers: Vec<_> = nodes
            .filter_map(Lease::owner)
            .filter_map(|it| Some((it.holder.id(), Server::of(it)?)))
            .collect();
        let server = |member: &MemberInfo| {
            servers.iter().find(|(id, _)| *id == member.id()).map(|(_, server)| server.clone())
        };
        let seat = |lease: &Lease| {
            let group = lease.name.as_str().strip_prefix(GROUPS)?.parse().ok()?;
            let owner = lease.owner().and_then(|grant| server(&grant.holder));
            Some((group, Seat { owner, failover: lease.roster().find_map(server) }))
        };
        let groups = leases.iter().filter_map(seat).collect();
        Self { servers: servers.into_iter().map(|(_, server)| server).collect(), groups }
    }
}

impl Cluster {
    /// The nodes that serve queues, and who owns each group. Dropping the future has no effect.
    pub async fn queue_topology(&self) -> Result<Topology> {
        Ok(Topology::of(&self.leases_under(LEASES).await?))
    }

    /// Moves a group to another node, as [`Cluster::hand_over`] does. No connection is dropped, and
    /// the group does not fail back from there.
    pub async fn move_queue_group(&self, group: &Group, to: &Successor) -> Result<Option<Grant>> {
        let Some(grant) = self.hand_over(group_lease(group), to).await? else { return Ok(None) };
        let pin = Write::Put { key: pin_key(group), value: grant.token.to_string().into() };
        self.records(Request::Commit(Commit { writes: vec![pin], ..Commit::default() })).await?;
        Ok(Some(grant))
    }

    /// Credentials with every right to the cluster's queues, which whoever can read the store has
    /// anyway. They hold at the addresses in the [`Topology`]. Dropping the future has no effect.
    pub async fn queue_administrator(&self) -> Result<Credentials> {
        self.queue_secret().await.map(Credentials::Administrator)
    }

    pub(super) async fn is_pinned(&self, group: &Group, token: Token) -> Result<bool> {
        Ok(self.value(&pin_key(group)).await? == Some(token.to_string().into()))
    }

    /// Whether `groups` have owners again. One that was never used needs none.
    pub(crate) async fn arrival_of(&self, groups: &[String]) -> Result<Progress> {
        for group in groups.iter().filter_map(|name| name.parse().ok()) {
            let lease = self.lease(group_lease(&group)).await?;
            if lease.as_ref().is_some_and(|it| it.owner().is_some())
                || !self.has_used_queue_group(&group).await?
            {
                continue;
            }
            return Ok(match lease {
                Some(_) => Progress::Pending(format!("the queues of '{group}' have no owner yet")),
                None => Progress::Stuck(format!("no other node can own the queues of '{group}'")),
            });
        }
        Ok(Progress::Done)
    }

    /// Whether any session has ever used the group. Dropping the future has no effect.
    pub async fn has_used_queue_group(&self, group: &Group) -> Result<bool> {
        Ok(self.value(&tenure_queue::stored::first_key(group)).await?.is_some())
    }

    /// What the nodes prove to each other that they know. Whoever can read it can read every
    /// message too. The first caller makes it.
    pub(crate) async fn queue_secret(&self) -> Result<[u8; 32]> {
        loop {
            if let Some(secret) = self.value(SECRET).await? {
                let damaged =
                    format!("the record '{SECRET}' is damaged; delete it, and restart the nodes");
                let damaged = |_| StoreError::new(StoreErrorKind::Damaged, damaged).into();
                return secret.try_into().map_err(damaged);
            }
            let secret = Write::Put { key: SECRET.into(), value: crate::random::<32>().into() };
            let (expect, writes) = (vec![(SECRET.into(), None)], vec![secret]);
            self.records(Request::Commit(Commit { expect, writes, ..Commit::default() })).await?;
        }
    }

    async fn value(&self, key: &str) -> Result<Option<Vec<u8>>> {
        match self.records(Request::Scan(Scan::key(key))).await? {
            Answer::Page(mut page) => Ok(page.records.pop().map(|record| record.value)),
            _ => Err(StoreError::misfit().into()),
        }
    }
}
