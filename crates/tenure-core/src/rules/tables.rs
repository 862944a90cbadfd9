//! The rows that the rules work on.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::basis::{Profile, StoreError};
use crate::records::{Record, Scan};
use crate::time::micros;
use crate::{Epoch, MemberId, Name, Token};

/// A reading of the store's wall clock, in microseconds since 1970.
pub type WallTime = i64;

/// The result of touching a table.
pub type Stored<T> = Result<T, StoreError>;

/// What all clusters of a store share.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct StoreRow {
    /// The last token, epoch or place in line that was given out.
    pub last_number: i64,
    /// The current epoch.
    pub epoch: Epoch,
}

/// One cluster.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct ClusterRow {
    /// The last epoch in which grants were allowed.
    pub open_epoch: Epoch,
    /// When they resumed.
    pub opened_at: WallTime,
    /// The longest lease duration in recent use.
    #[serde(with = "micros")]
    pub longest: Duration,
    /// When that duration was last seen in use.
    pub longest_at: WallTime,
}

/// One member.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct MemberRow {
    /// Who it is.
    pub profile: Profile,
    /// The number of its last heartbeat.
    pub beat: u64,
    /// When that arrived.
    pub beat_at: WallTime,
    /// The number of its last batch.
    pub seq: u64,
    /// The epoch in which it last vouched for its grants.
    pub epoch: Epoch,
}

/// The last grant of a lease. The row outlives the grant only while somebody waits.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct LeaseRow {
    /// The lease.
    pub name: Name,
    /// The grant's token.
    pub token: Token,
    /// The holder, until the grant ends.
    pub member: Option<MemberId>,
    /// The holder's label.
    pub label: Name,
    /// The label of the holder before.
    pub predecessor: Option<Name>,
    /// What the holder published.
    pub value: Option<String>,
    /// Whether an operator has asked the holder to let go.
    pub asked: bool,
    /// When the grant began, or when it ended.
    pub changed_at: WallTime,
}

/// The last turn that was taken of a name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct TurnRow {
    /// Who took it.
    pub caller: MemberId,
    /// When it counts from.
    pub started_at: WallTime,
    /// When the row can go.
    pub expires_at: WallTime,
}

/// One cluster's rows, inside one serializable transaction.
#[expect(missing_docs, reason = "plain reads and writes of the rows above")]
pub trait Tables {
    fn store(&mut self) -> Stored<StoreRow>;
    fn put_store(&mut self, row: &StoreRow) -> Stored<()>;

    fn cluster(&mut self) -> Stored<Option<ClusterRow>>;
    fn put_cluster(&mut self, row: &ClusterRow) -> Stored<()>;

    fn member(&mut self, id: MemberId) -> Stored<Option<MemberRow>>;
    fn members(&mut self) -> Stored<Vec<MemberRow>>;
    fn put_member(&mut self, row: &MemberRow) -> Stored<()>;
    fn delete_member(&mut self, id: MemberId) -> Stored<()>;
    /// Whether the row of `id` stands for another client of the store.
    fn is_foreign(&self, _id: MemberId) -> bool {
        false
    }

    fn lease(&mut self, name: &Name) -> Stored<Option<LeaseRow>>;
    fn put_lease(&mut self, row: &LeaseRow) -> Stored<()>;
    fn delete_lease(&mut self, name: &Name) -> Stored<()>;
    /// Deletes the leases of `member` that nobody waits for.
    fn delete_unawaited(&mut self, member: MemberId) -> Stored<()>;
    fn held_by(&mut self, member: MemberId) -> Stored<Vec<(Name, Token)>>;
    /// Like `held_by`, but only the grants that are asked for, and without visiting the others.
    fn asked_of(&mut self, member: MemberId) -> Stored<Vec<(Name, Token)>>;
    /// The first `limit` names past `after` that have a lease row or a line, in byte order.
    fn names(&mut self, after: Option<&Name>, limit: usize) -> Stored<Vec<Name>>;

    /// The standbys of a lease with their places, lowest place first.
    fn line(&mut self, name: &Name) -> Stored<Vec<(i64, MemberId)>>;
    fn put_standby(&mut self, name: &Name, member: MemberId, place: i64) -> Stored<()>;
    fn delete_standby(&mut self, name: &Name, member: MemberId) -> Stored<()>;
    fn awaited_by(&mut self, member: MemberId) -> Stored<Vec<Name>>;

    fn turn(&mut self, name: &Name) -> Stored<Option<TurnRow>>;
    fn put_turn(&mut self, name: &Name, row: &TurnRow) -> Stored<()>;
    fn delete_turns_expired_by(&mut self, now: WallTime) -> Stored<()>;

    /// One page: up to the scan's limit, and ending with the record that reaches the size limit.
    fn records(&mut self, scan: &Scan) -> Stored<Vec<Record>>;
    fn put_record(&mut self, record: Record) -> Stored<()>;
    fn delete_records(&mut self, from: &str, until: &str) -> Stored<()>;
}
