//! What the documents hold. This is the stored format.

use std::collections::BTreeSet;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tenure_core::rules::{Stored, WallTime};

use super::backend::{Found, Key};
use crate::basis::{Epoch, Profile};
use crate::{MemberId, Name, StoreError, StoreErrorKind, Token};

pub const FORMAT: i64 = 1;

#[derive(Deserialize)]
pub struct Format {
    pub format: i64,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct StoreBody {
    pub format: i64,
    pub epoch: Epoch,
    /// A token is this plus a revision.
    pub base: i64,
    pub identity: Option<String>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct MemberBody {
    pub profile: Profile,
    /// Tells it from an earlier member of this id, whose grants a late join must not revive.
    pub incarnation: u32,
    pub beat: u64,
    pub beat_at: WallTime,
    pub epoch: Epoch,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct StakesBody {
    pub seq: u64,
    pub awaited: BTreeSet<Name>,
    pub held: BTreeSet<Name>,
    /// Whether it may hold more than `held` has room for.
    pub overflowed: bool,
    /// Whether the member has ended, and its leases have yet to be tidied.
    pub ended: bool,
}

pub type AsksBody = Vec<(Name, Token)>;

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct LeaseBody {
    pub grant: Option<GrantBody>,
    pub line: Vec<MemberId>,
}

/// The last grant, which outlives its holder only while somebody waits.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct GrantBody {
    pub token: i64,
    /// Whether the token lacks the revision of this very document, which its writer could not know.
    pub plus_revision: bool,
    pub holder: Option<(MemberId, u32)>,
    pub label: Name,
    pub predecessor: Option<Name>,
    pub value: Option<String>,
    pub asked: bool,
    pub changed_at: WallTime,
}

impl LeaseBody {
    /// With its token whole.
    pub fn of(name: &Name, found: &Found) -> Stored<Self> {
        let mut body: Self = decode(&Key::Lease(name.clone()), found)?.unwrap_or_default();
        if let (Some(grant), Some(document)) = (&mut body.grant, &found.document)
            && std::mem::take(&mut grant.plus_revision)
        {
            grant.token = grant.token.saturating_add(document.revision);
        }
        Ok(body)
    }

    pub fn holder(&self) -> Option<MemberId> {
        Some(self.grant.as_ref()?.holder?.0)
    }

    pub fn names(&self, member: MemberId) -> bool {
        self.holder() == Some(member) || self.line.contains(&member)
    }
}

pub fn token(number: i64) -> Stored<Token> {
    Token::try_from(number).map_err(|_| {
        StoreError::new(StoreErrorKind::Damaged, "the store's token counter is out of range")
    })
}

pub fn decode<T: DeserializeOwned>(key: &Key, found: &Found) -> Stored<Option<T>> {
    let document = found.document.as_ref().filter(|document| !document.body.is_empty());
    document.map(|document| serde_json::from_slice(&document.body)).transpose().map_err(|error| {
        let what = match key {
            Key::Store => "the store".to_owned(),
            Key::Cluster => "the cluster".to_owned(),
            Key::Member(id) | Key::Stakes(id) | Key::Asks(id) => format!("the member {id}"),
            Key::Lease(name) => format!("the lease '{name}'"),
            Key::Turn(name) => format!("the turn '{name}'"),
        };
        StoreError::new(
            StoreErrorKind::Damaged,
            format!("the record of {what} is damaged: {error}"),
        )
    })
}

pub fn encode(body: &impl Serialize) -> Vec<u8> {
    serde_json::to_vec(body).expect("a body has only text for keys")
}
