//! krabka's records, and which role and member stand for a lease and its holder.

use bytes::{Buf, BufMut, Bytes};
use krafka::__private::protocol::Record;
use sha2::{Digest, Sha256};

use crate::basis::Profile;
use crate::{MemberId, Name};

pub const STATE_TOPIC: &str = "__coordination_state";
pub const STATE_PARTITIONS: i32 = 16;

/// The longest role or member, in bytes.
const LONGEST: usize = 249;
const VERSION: i16 = 0;
const REGISTRATION: i16 = 0;
const LEASE: i16 = 1;

/// Starts each role that is not simply the name of a lease in the default cluster.
const PREFIX: &str = "tenure/";
const DEFAULT_CLUSTER: &str = "default";

/// Times are milliseconds since 1970.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LeaseRecord {
    pub member: String,
    pub producer_id: i64,
    pub epoch: i16,
    pub granted_at: i64,
    pub deadline: i64,
}

/// What a record says of its role. `None` is a tombstone.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Change {
    Registration { member: String, at: Option<i64> },
    Lease(Option<LeaseRecord>),
}

impl Change {
    pub fn encode(&self, role: &str) -> Record {
        let start = || VERSION.to_be_bytes().to_vec();
        let (kind, member, value) = match self {
            Self::Registration { member, at } => {
                let value = at.map(|at| {
                    let mut value = start();
                    put_string(&mut value, member);
                    value.put_i64(at);
                    value
                });
                (REGISTRATION, member.as_str(), value)
            }
            Self::Lease(lease) => {
                let value = lease.as_ref().map(|lease| {
                    let mut value = start();
                    put_string(&mut value, &lease.member);
                    value.put_i64(lease.producer_id);
                    value.put_i16(lease.epoch);
                    value.put_i64(lease.granted_at);
                    value.put_i64(lease.deadline);
                    value
                });
                (LEASE, "", value)
            }
        };
        let mut key = start();
        key.put_i16(kind);
        put_string(&mut key, role);
        put_string(&mut key, member);
        Record::new(Some(key.into()), value.map(Bytes::from))
    }

    /// The role and its change, unless the record is of some other layout.
    pub fn decode(record: &Record) -> Option<(String, Self)> {
        let key = &mut versioned(record.key.as_ref()?)?;
        let (kind, role, member) = (key.try_get_i16().ok()?, get_string(key)?, get_string(key)?);
        let change = match (kind, record.value.as_deref()) {
            (REGISTRATION, None) => Self::Registration { member, at: None },
            (REGISTRATION, Some(value)) => {
                let value = &mut versioned(value)?;
                get_string(value)?;
                Self::Registration { member, at: Some(value.try_get_i64().ok()?) }
            }
            (LEASE, None) => Self::Lease(None),
            (LEASE, Some(value)) => {
                let value = &mut versioned(value)?;
                Self::Lease(Some(LeaseRecord {
                    member: get_string(value)?,
                    producer_id: value.try_get_i64().ok()?,
                    epoch: value.try_get_i16().ok()?,
                    granted_at: value.try_get_i64().ok()?,
                    deadline: value.try_get_i64().ok()?,
                }))
            }
            _ => return None,
        };
        Some((role, change))
    }
}

fn versioned(bytes: &[u8]) -> Option<&[u8]> {
    bytes.strip_prefix(&VERSION.to_be_bytes())
}

fn put_string(to: &mut Vec<u8>, text: &str) {
    to.put_i16(text.len() as i16);
    to.put_slice(text.as_bytes());
}

fn get_string(from: &mut &[u8]) -> Option<String> {
    let length = usize::try_from(from.try_get_i16().ok()?).ok()?;
    String::from_utf8(from.split_off(..length)?.to_vec()).ok()
}

/// Where Kafka's own partitioner puts `key`, among `count` partitions.
pub fn partition_of(key: &[u8], count: usize) -> usize {
    (krafka::producer::murmur2(key) & 0x7fff_ffff) as usize % count
}

/// The role of a lease, which is also its transactional id. No two leases have the same.
pub fn role_of(cluster: &Name, name: &Name) -> String {
    let (cluster, name) = (cluster.as_str(), name.as_str());
    let role = match cluster == DEFAULT_CLUSTER && !name.starts_with(PREFIX) {
        true => name.to_owned(),
        false => format!("{PREFIX}{cluster}/{name}"),
    };
    if role.len() <= LONGEST && !cluster.contains('/') {
        return role;
    }
    let hex: String = digest(cluster, name).iter().map(|byte| format!("{byte:02x}")).collect();
    format!("{PREFIX}/{hex}")
}

/// The lease of `cluster` whose role this is, if that can be told.
pub fn name_of(cluster: &Name, role: &str) -> Option<Name> {
    let name = role.strip_prefix(&format!("{PREFIX}{}/", cluster.as_str())).unwrap_or(role);
    Name::new(name).ok().filter(|name| role_of(cluster, name) == role)
}

pub fn digest(first: &str, second: &str) -> [u8; 32] {
    Sha256::digest([first, second].join("\0")).into()
}

/// How one journal's members are written, and so told from all other clients.
#[derive(Clone)]
pub struct Signature(String);

impl Signature {
    pub fn new(generation: u64) -> Self {
        Self(format!("@{generation:016x}"))
    }

    pub fn member(&self, profile: &Profile) -> String {
        let (label, rest) = (profile.label.as_str(), format!("#{}{}", profile.id, self.0));
        format!("{}{rest}", &label[..label.floor_char_boundary(LONGEST - rest.len())])
    }

    pub fn is_on(&self, member: &str) -> bool {
        member.ends_with(&self.0)
    }

    /// The id in the name of one of this journal's members.
    pub fn id_of(&self, member: &str) -> Option<MemberId> {
        member.strip_suffix(&self.0)?.rsplit_once('#')?.1.parse().ok()
    }
}
