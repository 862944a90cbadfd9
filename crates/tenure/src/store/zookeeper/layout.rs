//! Which node holds what. This is the stored format.
//!
//! ```text
//! PATH/GROUP/_c_UUID-latch-N                     a ticket
//! PATH/.tenure/count/MARK                        how zxids become revisions
//! PATH/.tenure/store/STAMP                       a document, and its stamp
//! PATH/.tenure/clusters/CLUSTER/cluster/STAMP
//! PATH/.tenure/clusters/CLUSTER/{members,stakes,asks,leases,turns}/NAME/STAMP
//! PATH/.tenure/clusters/CLUSTER/sessions/ID-N    there while a member's session lasts
//! PATH/.tenure/clusters/CLUSTER/latches/NAME/_c_UUID-latch-N
//! ```

use percent_encoding::{AsciiSet, CONTROLS, percent_decode_str, percent_encode};

use crate::store::documents::{Folder, Found, Key};
use crate::{MemberId, Name};

const HOME: &str = ".tenure";
const LATCH: &str = "latch-";

/// Besides what is not ASCII.
const ESCAPED: &AsciiSet = &CONTROLS.add(b'%').add(b'/');

pub struct Layout {
    /// The URL's path, which is empty for the root.
    path: String,
    /// The node that has all of Tenure's own.
    pub home: String,
}

impl Layout {
    pub fn new(path: &str) -> Self {
        Self { path: path.to_owned(), home: format!("{path}/{HOME}") }
    }

    pub fn root(&self) -> &str {
        parent(&self.home)
    }

    pub fn count(&self) -> String {
        format!("{}/count", self.home)
    }

    pub fn cluster(&self, cluster: &Name) -> String {
        format!("{}/clusters/{}", self.home, escape(cluster))
    }

    pub fn folder(&self, cluster: &Name, folder: Folder) -> String {
        let folder = match folder {
            Folder::Members => "members",
            Folder::Stakes => "stakes",
            Folder::Leases => "leases",
            Folder::Turns => "turns",
        };
        format!("{}/{folder}", self.cluster(cluster))
    }

    pub fn sessions(&self, cluster: &Name) -> String {
        format!("{}/sessions", self.cluster(cluster))
    }

    pub fn document(&self, cluster: &Name, key: &Key) -> String {
        let folder = |folder| self.folder(cluster, folder);
        match key {
            Key::Store => format!("{}/store", self.home),
            Key::Cluster => format!("{}/cluster", self.cluster(cluster)),
            Key::Member(id) => format!("{}/{id}", folder(Folder::Members)),
            Key::Stakes(id) => format!("{}/{id}", folder(Folder::Stakes)),
            Key::Asks(id) => format!("{}/asks/{id}", self.cluster(cluster)),
            Key::Lease(name) => format!("{}/{}", folder(Folder::Leases), escape(name)),
            Key::Turn(name) => format!("{}/{}", folder(Folder::Turns), escape(name)),
        }
    }

    /// `GROUP` and `/PATH/GROUP` are where Curator would have them. No two names may meet, so
    /// `/GROUP`, `PATH/GROUP` and all the rest have latches of Tenure's own.
    pub fn latch(&self, cluster: &Name, name: &Name) -> String {
        let below = name.as_str().strip_prefix('/');
        let is_rooted_if_nested = below.is_some() == below.unwrap_or(name.as_str()).contains('/');
        let below = below.unwrap_or(name.as_str());
        let is_plain = |node: &str| is_node_name(node) && node != HOME && turn_of(node).is_none();
        let is_reserved = self.path.is_empty() && below.split('/').next() == Some("zookeeper");
        if *cluster == "default"
            && is_rooted_if_nested
            && below.split('/').all(is_plain)
            && !is_reserved
        {
            format!("{}/{below}", self.path)
        } else {
            format!("{}/latches/{}", self.cluster(cluster), escape(name))
        }
    }

    pub fn is_own(&self, node: &str) -> bool {
        node.strip_prefix(&self.home).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
    }

    /// Whether `node` is a latch or on the way to one, and so goes when it is empty.
    pub fn is_container(&self, node: &str) -> bool {
        if self.is_own(node) {
            let steps: Vec<_> = node[self.home.len()..].split('/').collect();
            matches!(steps[..], [_, "clusters", _, "latches", _])
        } else {
            node.len() > self.path.len()
        }
    }
}

pub fn parent(node: &str) -> &str {
    node.rsplit_once('/').map(|(parent, _)| parent).filter(|it| !it.is_empty()).unwrap_or("/")
}

/// Whether ZooKeeper allows it. Java counts what lies past U+FFFF as the surrogates that it bans.
pub fn is_node_name(text: &str) -> bool {
    let is_allowed = |it: char| {
        matches!(it, ' '..='~' | '\u{a0}'..='\u{d7ff}' | '\u{f900}'..='\u{ffef}') && it != '/'
    };
    !matches!(text, "" | "." | "..") && text.chars().all(is_allowed)
}

fn escape(name: &Name) -> String {
    match name.as_str() {
        dots @ ("." | "..") => dots.replace('.', "%2E"),
        text => percent_encode(text.as_bytes(), ESCAPED).to_string(),
    }
}

/// The key of a child of `folder`.
pub fn key_of(folder: Folder, child: &str) -> Option<Key> {
    let name = || Name::new(percent_decode_str(child).decode_utf8().ok()?).ok();
    match folder {
        Folder::Members => child.parse().ok().map(Key::Member),
        Folder::Stakes => child.parse().ok().map(Key::Stakes),
        Folder::Leases => name().map(Key::Lease),
        Folder::Turns => name().map(Key::Turn),
    }
}

/// The name of a ticket, less the number that the server adds.
pub fn ticket(member: MemberId) -> String {
    let id = member.to_string();
    let uuid = [&id[..8], &id[8..12], &id[12..16], &id[16..20], &id[20..]].join("-");
    format!("_c_{uuid}-{LATCH}")
}

/// What Curator sorts a ticket by. `None` for any other child, such as another latch.
pub fn turn_of(child: &str) -> Option<&str> {
    let (_, turn) = child.rsplit_once(LATCH)?;
    (turn.len() >= 10 && turn.parse::<i64>().is_ok()).then_some(turn)
}

pub fn owner_of(ticket: &str) -> Option<MemberId> {
    ticket.strip_prefix("_c_")?.get(..36)?.replace('-', "").parse().ok()
}

pub fn stamp() -> String {
    format!("{:016x}", u64::from_ne_bytes(crate::random()))
}

/// A stamp that repeats its document. A watch tells only names, so this spares every standby a
/// read for each of the holder's heartbeats.
pub fn telling_stamp(replaced: &Found, body: &[u8]) -> String {
    format!("{}-{}-{}", stamp(), replaced.as_of, percent_encode(body, ESCAPED))
}

/// The body that `stamp` repeats, and the least zxid that can have written it.
pub fn told_by(stamp: &str) -> Option<(Vec<u8>, i64)> {
    let (replaced, body) = stamp.split_once('-')?.1.split_once('-')?;
    Some((percent_decode_str(body).collect(), replaced.parse::<i64>().ok()?.checked_add(1)?))
}
