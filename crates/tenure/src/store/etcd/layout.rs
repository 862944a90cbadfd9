//! Where things are among etcd's keys.

use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};

use super::proto::{KeyValue, Range};
use crate::basis::Profile;
use crate::store::documents::{Document, Folder, Found, Key, Stranger, Ticket};
use crate::{MemberId, Name};

const OWN: &str = "__tenure";
const SEGMENT: &AsciiSet = &CONTROLS.add(b'/').add(b'%');

/// The keys of one cluster.
#[derive(Clone)]
pub struct Layout {
    prefix: String,
    cluster: String,
    is_default: bool,
}

/// All keys below `folder`, which ends in a slash.
fn below(folder: String) -> Range {
    Range { end: format!("{}0", &folder[..folder.len() - 1]), key: folder, limit: 0 }
}

pub fn single(key: String) -> Range {
    Range { key, ..Range::default() }
}

impl Layout {
    pub fn new(prefix: &str, cluster: &Name) -> Self {
        let segment = utf8_percent_encode(cluster.as_str(), SEGMENT);
        Self {
            prefix: prefix.to_owned(),
            cluster: format!("{prefix}{OWN}/clusters/{segment}/"),
            is_default: cluster.as_str() == "default",
        }
    }

    pub fn document(&self, key: &Key) -> String {
        let cluster = &self.cluster;
        match key {
            Key::Store => format!("{}{OWN}/store", self.prefix),
            Key::Cluster => format!("{cluster}cluster"),
            Key::Member(id) => format!("{cluster}members/{id}"),
            Key::Stakes(id) => format!("{cluster}stakes/{id}"),
            Key::Asks(id) => format!("{cluster}asks/{id}"),
            Key::Lease(name) => format!("{cluster}leases/{}", name.as_str()),
            Key::Turn(name) => format!("{cluster}turns/{}", name.as_str()),
        }
    }

    pub fn folder(&self, folder: Folder) -> Range {
        let name = match folder {
            Folder::Members => "members",
            Folder::Stakes => "stakes",
            Folder::Leases => "leases",
            Folder::Turns => "turns",
        };
        below(format!("{}{name}/", self.cluster))
    }

    /// The document that a key in `folder` stands for.
    pub fn key_in(&self, folder: Folder, key: &[u8]) -> Option<Key> {
        let rest = str::from_utf8(key).ok()?.strip_prefix(&self.folder(folder).key)?;
        match folder {
            Folder::Members => rest.parse().ok().map(Key::Member),
            Folder::Stakes => rest.parse().ok().map(Key::Stakes),
            Folder::Leases => rest.parse().ok().map(Key::Lease),
            Folder::Turns => rest.parse().ok().map(Key::Turn),
        }
    }

    /// Keys that last as long as their members' sessions.
    pub fn presences(&self) -> Range {
        below(format!("{}present/", self.cluster))
    }

    pub fn presence(&self, member: MemberId) -> String {
        format!("{}{member}", self.presences().key)
    }

    /// Where `etcdctl lock` contends, unless that could meet another cluster.
    fn lock(&self, name: &Name) -> String {
        match name.as_str() {
            name if self.is_default && !name.starts_with(OWN) => format!("{}{name}/", self.prefix),
            name => format!("{}locks/{name}/", self.cluster),
        }
    }

    /// The key and the value of a member's ticket.
    pub fn ticket(&self, name: &Name, session: i64, member: &Profile) -> (String, Vec<u8>) {
        let value = format!("{} {}", member.label.as_str(), member.id);
        (format!("{}{session:x}", self.lock(name)), value.into_bytes())
    }

    /// The keys that are read with a document, as its tickets.
    pub fn companions(&self, key: &Key) -> Option<Range> {
        match key {
            Key::Lease(name) => Some(below(self.lock(name))),
            Key::Member(id) => Some(single(self.presence(*id))),
            _ => None,
        }
    }

    /// The document and the tickets of `key` among `entries`.
    pub fn found<'a>(
        &self,
        key: &Key,
        entries: impl Iterator<Item = &'a KeyValue>,
        as_of: i64,
    ) -> Found {
        let (own, mut found) = (self.document(key), Found { as_of, ..Found::default() });
        for entry in entries {
            if entry.key == own.as_bytes() {
                let (body, revision) = (entry.value.clone(), entry.mod_revision);
                found.document = Some(Document { body, revision, stamp: String::new() });
            } else {
                found.tickets.extend(self.read_ticket(key, entry));
            }
        }
        found.tickets.sort_by_key(|ticket| ticket.number);
        found
    }

    /// Other keys below a lock, such as the tickets of a longer name, are none.
    fn read_ticket(&self, key: &Key, entry: &KeyValue) -> Option<Ticket> {
        let (handle, number) = (String::from_utf8(entry.key.clone()).ok()?, entry.create_revision);
        let name = match key {
            Key::Member(id) => return Some(Ticket { id: *id, number, handle, stranger: None }),
            Key::Lease(name) => name,
            _ => return None,
        };
        let session = format!("{:x}", entry.lease);
        handle
            .strip_prefix(&self.lock(name))
            .filter(|rest| entry.lease != 0 && *rest == session)?;
        let value = str::from_utf8(&entry.value).unwrap_or_default();
        let own = value.rsplit_once(' ').and_then(|(_, id)| id.parse().ok());
        let label =
            Name::new(value).or_else(|_| Name::new(format!("etcd lease {session}"))).ok()?;
        // Even one that looks like Tenure's counts as a stranger unless its lease names it.
        let stranger = Some(Stranger { label, renewal: None });
        let id = own.unwrap_or(MemberId::new(entry.lease.cast_unsigned().into()));
        Some(Ticket { id, number, handle, stranger })
    }
}
