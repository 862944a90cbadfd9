//! What a store of versioned documents has to supply.

use std::any::Any;
use std::sync::Arc;
use std::time::Duration;

use tenure_core::rules::{Stored, WallTime};

use crate::basis::{BoxStream, Finding, Profile, async_trait};
use crate::{LeaseConfig, MemberId, Name, StoreKind};

/// Names a document. All but the first are within a cluster.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Key {
    /// The format, the epoch and the base of tokens.
    Store,
    /// Whether grants are paused.
    Cluster,
    /// A member's profile and heartbeat.
    Member(MemberId),
    /// The seq of its last batch, and which leases name it. Apart from its heartbeat, so that the
    /// two never conflict.
    Stakes(MemberId),
    /// The grants that operators have asked it to let go.
    Asks(MemberId),
    /// A lease's grant and line.
    Lease(Name),
    /// The last turn of a name.
    Turn(Name),
}

/// The documents that can be listed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Folder {
    Members,
    Stakes,
    Leases,
    Turns,
}

/// What was under a key at one moment.
#[derive(Clone, Debug, Default)]
pub struct Found {
    pub document: Option<Document>,
    /// For a lease: the contenders in the store's own election, in its order, at the same moment.
    /// For a member, on a store that tells no time: one, for as long as its session lasts.
    pub tickets: Vec<Ticket>,
    /// Orders two findings of one key: the later has the greater or the same.
    pub as_of: i64,
}

#[derive(Clone, Debug)]
pub struct Document {
    /// JSON. An empty one counts as no document.
    pub body: Vec<u8>,
    /// The store's number for the commit that wrote it. Each commit's is greater than the last.
    pub revision: i64,
    /// Whatever else the backend needs to make a write conditional on this one.
    #[cfg_attr(not(any(feature = "kubernetes", feature = "zookeeper")), expect(dead_code))]
    pub stamp: String,
}

/// A place in the store's own election.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Ticket {
    /// The member that it was issued to, or a steady id made up for a stranger.
    pub id: MemberId,
    /// The revision of the commit that made it.
    pub number: i64,
    /// Whatever the backend needs to withdraw it.
    pub handle: String,
    /// Set unless the ticket is sure to be Tenure's. It is ignored if the document names `id`.
    pub stranger: Option<Stranger>,
}

/// Another client of the store.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Stranger {
    pub label: Name,
    /// Set if it is for challengers, and not for the store, to end it.
    pub renewal: Option<Renewal>,
}

/// A stranger's last renewal. Its ticket is withdrawn once `beat` has stood still for `duration`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Renewal {
    /// Rises with each renewal.
    pub beat: u64,
    pub at: WallTime,
    pub duration: Duration,
}

/// One conditional commit, and reads that follow it.
///
/// Every condition is that the key's document is the one that was seen, or is still absent: one
/// that was deleted and made again is another. Tickets are no part of a condition.
///
/// A store without transactions applies the writes in order and stops at the first conflict, except
/// that those of leases may go side by side.
#[derive(Debug, Default)]
pub struct Exchange {
    /// Conditions on keys that are not written.
    pub checks: Vec<(Key, Arc<Found>)>,
    /// In the order of their keys.
    pub writes: Vec<Write>,
    /// Each must show at least every commit that this backend has shown or made.
    pub reads: Vec<Key>,
    /// Watched keys, to be read as well if that takes no further request.
    pub spare_reads: Vec<Key>,
}

#[derive(Debug)]
pub struct Write {
    pub key: Key,
    pub seen: Arc<Found>,
    /// `None` deletes the document, which may be absent already.
    pub body: Option<Vec<u8>>,
    /// A member to give a ticket in the same commit, bound to its session.
    pub issue: Option<Profile>,
    /// Tickets to remove in the same commit. One that has gone may count as a conflict.
    pub withdraw: Vec<Ticket>,
    /// For a store whose own election has a holder and no tickets.
    pub tenancy: Tenancy,
}

/// What a write does to a lease's holder.
#[derive(Debug, Default)]
pub enum Tenancy {
    #[default]
    Keep,
    /// This member takes the lease, or renews it.
    #[cfg_attr(not(feature = "kubernetes"), expect(dead_code))]
    Hold(Profile),
    /// This member's grant has ended.
    #[cfg_attr(not(feature = "kubernetes"), expect(dead_code))]
    Vacate(MemberId),
}

#[derive(Debug, Default)]
pub struct Exchanged {
    /// False if a condition failed.
    pub applied: bool,
    /// If applied, every key that was written or read; otherwise any. A lease that was written and
    /// not deleted comes with its tickets as they are at or after the commit; one that was deleted,
    /// with at least the strangers that were seen and are still there.
    pub found: Vec<(Key, Found)>,
}

/// How the store's own clients elect.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Election {
    /// Each contender has a ticket that lasts as long as its session, and the first leads.
    Tickets,
    /// The lease names its holder, who must write it again with every heartbeat. Only a stranger
    /// that holds it shows as a ticket.
    Renewals,
}

/// A store of versioned documents. Its futures are dropped when their time is up.
#[async_trait]
pub trait Backend: Any + Send + Sync {
    fn kind(&self) -> StoreKind;

    fn election(&self) -> Election;

    /// The store's wall clock, as near as it is known. It only feeds suggestions.
    fn now(&self) -> WallTime;

    /// What a new store adds to a revision to make a token.
    fn first_base(&self) -> i64 {
        self.now()
    }

    /// Something that changes when the store is restored, as of its last answer.
    fn identity(&self) -> Option<String> {
        None
    }

    /// It has at most [`PART`](super::PART) leases among its writes, except for renewals.
    async fn exchange(&self, cluster: &Name, exchange: Exchange) -> Stored<Exchanged>;

    /// The first `limit` keys past `after`, in their order. Fewer means that there are no more.
    /// What is not given with a key is read.
    async fn list(
        &self,
        cluster: &Name,
        folder: Folder,
        after: Option<&Key>,
        limit: usize,
    ) -> Stored<Vec<(Key, Option<Found>)>>;

    /// What is under `key` now, and after each change. It ends if it may miss one.
    fn watch(&self, cluster: &Name, key: &Key) -> BoxStream<'static, Found>;

    /// Opens the member's session, before it joins.
    async fn enter(&self, _cluster: &Name, _member: &Profile) -> Stored<()> {
        Ok(())
    }

    /// Extends the member's session, beside its heartbeat. False if it has ever ended.
    async fn attend(&self, _cluster: &Name, _member: MemberId) -> Stored<bool> {
        Ok(true)
    }

    /// Stops keeping the member's session.
    fn leave(&self, _cluster: &Name, _member: MemberId) {}

    /// True if no member of `cluster` can have become overdue since this was last asked.
    async fn is_quiet(&self, _cluster: &Name) -> bool {
        false
    }

    /// Removes what a scratch cluster has left besides its documents, such as their folders.
    async fn discard(&self, _cluster: &Name) -> Stored<()> {
        Ok(())
    }

    /// See [`Basis::fit`](crate::basis::Basis::fit).
    async fn fit(&self, wanted: LeaseConfig) -> Stored<LeaseConfig> {
        Ok(wanted)
    }

    async fn diagnose(&self) -> Stored<Vec<Finding>>;
}
