//! Members and leases as a store reports them.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::time::micros;
use crate::{LeaseConfig, MemberId, Name, Token};

/// What a member says of itself when it joins.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Profile {
    /// Its identity.
    pub id: MemberId,
    /// A name for people. Two members may share one.
    pub label: Name,
    /// Its timings. Challengers wait by these, not by their own.
    pub config: LeaseConfig,
    /// The process whose death ends the member's work, in a form that only its own kernel can
    /// check. `None` if the work can outlive the process.
    pub process: Option<String>,
}

/// A member at one reading of the store.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct MemberInfo {
    /// Who it is.
    pub profile: Profile,
    /// A number that rises with each heartbeat.
    pub beat: u64,
    /// How far its last heartbeat is from now, by the store's clock.
    #[serde(with = "micros")]
    pub age: Duration,
    /// Whether it is another client of the store in the same election, such as `etcdctl lock`. Its
    /// id is then made up, and its timings are as near as the store can tell.
    #[serde(default)]
    pub foreign: bool,
}

impl MemberInfo {
    /// Its identity.
    pub fn id(&self) -> MemberId {
        self.profile.id
    }

    /// Its name for people.
    pub fn label(&self) -> &Name {
        &self.profile.label
    }

    /// Whether the store's clock suggests that it has lapsed. That alone never moves a lease.
    pub fn is_overdue(&self) -> bool {
        self.age > self.profile.config.duration()
    }
}

/// One grant of a lease.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Grant {
    /// Who was granted the lease.
    pub holder: MemberInfo,
    /// The grant's fencing number.
    pub token: Token,
    /// What the holder has published, such as its address.
    pub value: Option<String>,
    /// Whether an operator has asked the holder to let go.
    pub asked: bool,
    /// False from a change of epoch until the holder has vouched for the grant again.
    pub affirmed: bool,
}

/// A lease at one reading of the store.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Lease {
    /// Its name.
    pub name: Name,
    /// The grant on record, whose holder may be overdue. See [`Lease::owner`].
    pub grant: Option<Grant>,
    /// The label of the holder before that grant, or of the last one if there is no grant.
    pub predecessor: Option<Name>,
    /// The standbys in order of registration, overdue ones included. See [`Lease::roster`].
    pub standbys: Vec<MemberInfo>,
}

impl Lease {
    /// The grant, unless its holder is overdue.
    pub fn owner(&self) -> Option<&Grant> {
        self.grant.as_ref().filter(|grant| !grant.holder.is_overdue())
    }

    /// The label of the last holder that is not the [owner](Lease::owner).
    pub fn previous_owner(&self) -> Option<&Name> {
        let overdue = self.grant.as_ref().filter(|grant| grant.holder.is_overdue());
        overdue.map(|grant| grant.holder.label()).or(self.predecessor.as_ref())
    }

    /// The standbys that are not overdue, in order of succession: the first has rank 0.
    pub fn roster(&self) -> impl Iterator<Item = &MemberInfo> {
        self.standbys.iter().filter(|standby| !standby.is_overdue())
    }

    /// The place of `member` in the [roster](Lease::roster).
    pub fn rank_of(&self, member: MemberId) -> Option<usize> {
        self.roster().position(|standby| standby.id() == member)
    }
}
