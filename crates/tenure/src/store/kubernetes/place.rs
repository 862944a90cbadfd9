//! Which object holds a document, and the labels by which it is found.

use sha2::{Digest, Sha256};

use super::object::Object;
use crate::Name;
use crate::store::documents::{Folder, Key};

/// Of Tenure's labels and annotations.
pub const PREFIX: &str = "tenure.dev/";
/// A label that tells objects apart, since a watch cannot select several by name.
pub const TAG: &str = "tenure.dev/tag";
/// A label with the kind of document and its cluster.
const FOLDER: &str = "tenure.dev/folder";
const CLUSTER: &str = "tenure.dev/cluster";
const NAME: &str = "tenure.dev/name";

/// The object of one document.
pub struct Place<'a> {
    pub cluster: &'a Name,
    pub key: &'a Key,
    pub name: String,
    /// Whether it has its lease's own name, under which other clients may elect too.
    pub is_shared: bool,
}

impl<'a> Place<'a> {
    pub fn of(cluster: &'a Name, key: &'a Key) -> Self {
        let (kind, name) = parts(key);
        let is_shared = matches!(key, Key::Lease(_))
            && *cluster == "default"
            && is_dns_name(&name)
            && !looks_generated(&name);
        let scope = if *key == Key::Store { "" } else { cluster.as_str() };
        let name = match is_shared {
            true => name,
            false => format!("tenure.{kind}.{:032x}", digest(&[scope, &name])),
        };
        Self { cluster, key, name, is_shared }
    }

    pub fn mark(&self, object: &mut Object) {
        let ((kind, name), metadata) = (parts(self.key), &mut object.metadata);
        metadata.labels.insert(TAG.to_owned(), tag(&self.name));
        if *self.key != Key::Store {
            metadata.labels.insert(FOLDER.to_owned(), folder_label(self.cluster, kind));
            metadata.annotations.insert(CLUSTER.to_owned(), self.cluster.as_str().to_owned());
            metadata.annotations.insert(NAME.to_owned(), name);
        }
    }
}

pub fn tag(object_name: &str) -> String {
    format!("{:016x}", digest(&[object_name]) >> 64)
}

pub fn selector(cluster: &Name, folder: Folder) -> String {
    let kind = match folder {
        Folder::Members => "member",
        Folder::Stakes => "stakes",
        Folder::Leases => "lease",
        Folder::Turns => "turn",
    };
    format!("{FOLDER}={}", folder_label(cluster, kind))
}

/// The key of a listed object, unless that is only somebody's copy.
pub fn key_of(cluster: &Name, folder: Folder, object: &Object) -> Option<Key> {
    let name = object.metadata.annotations.get(NAME)?;
    let key = match folder {
        Folder::Members => Key::Member(name.parse().ok()?),
        Folder::Stakes => Key::Stakes(name.parse().ok()?),
        Folder::Leases => Key::Lease(name.parse().ok()?),
        Folder::Turns => Key::Turn(name.parse().ok()?),
    };
    (Place::of(cluster, &key).name == object.metadata.name).then_some(key)
}

fn parts(key: &Key) -> (&'static str, String) {
    match key {
        Key::Store => ("store", String::new()),
        Key::Cluster => ("cluster", String::new()),
        Key::Member(id) => ("member", id.to_string()),
        Key::Stakes(id) => ("stakes", id.to_string()),
        Key::Asks(id) => ("asks", id.to_string()),
        Key::Lease(name) => ("lease", name.as_str().to_owned()),
        Key::Turn(name) => ("turn", name.as_str().to_owned()),
    }
}

fn folder_label(cluster: &Name, kind: &str) -> String {
    format!("{kind}.{:032x}", digest(&[cluster.as_str()]))
}

/// No name has a NUL in it, so the parts cannot run together.
pub fn digest(parts: &[&str]) -> u128 {
    let hash = Sha256::digest(parts.join("\0"));
    u128::from_be_bytes(hash[..16].try_into().expect("it has 32 bytes"))
}

fn looks_generated(name: &str) -> bool {
    matches!(name.split('.').collect::<Vec<_>>()[..], ["tenure", _, hash] if hash.len() == 32)
}

/// Whether Kubernetes takes it for the name of an object.
pub fn is_dns_name(name: &str) -> bool {
    let is_part = |part: &str| {
        let is_allowed = |it: u8| it.is_ascii_lowercase() || it.is_ascii_digit() || it == b'-';
        !part.is_empty() && part.bytes().all(is_allowed) && part.trim_matches('-') == part
    };
    name.len() <= 253 && name.split('.').all(is_part)
}
