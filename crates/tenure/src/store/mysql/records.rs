//! Scans and commits.

use mysql_async::Error;

use super::MySql;
use super::errors::Retries;
use super::link::{Link, Sets};
use super::schema::FORMAT;
use super::wire::{Items, STRIPES, literal, stripe, stripe_list};
use crate::basis::async_trait;
use crate::records::{
    Answer, Commit, MAX_KEY_BYTES, Record, Records, Request, Scan, Version, Write,
};
use crate::{Name, StoreError, StoreErrorKind};

/// Room in a packet for all of a call but its items.
const ENVELOPE_BYTES: usize = 4096;
/// The server copies a part several times, so small ones spare its memory.
const PART_BYTES: usize = 4 << 20;

#[async_trait]
impl Records for MySql {
    async fn request(&self, cluster: &Name, request: Request) -> Result<Answer, StoreError> {
        let mut link = self.work.lend().await?;
        let sets = match &request {
            Request::Scan(scan) => link.query(&scan_statement(cluster, scan)).await,
            Request::Commit(commit) => {
                check_size(commit, link.packet_limit)?;
                let mut retries = Retries::default();
                loop {
                    let sets = send(&mut link, cluster, commit).await;
                    if !retries.are_due(&sets) {
                        break sets;
                    }
                }
            }
        };
        let (mut answer, mut results) = self.conclude(link, sets).await?;
        if let Answer::Page(page) = &mut answer {
            let record = |(key, version, value)| Record { key, value, version: Version(version) };
            page.records = results.rows()?.into_iter().map(record).collect();
        }
        Ok(answer)
    }
}

fn scan_statement(cluster: &Name, scan: &Scan) -> String {
    let Scan { from, until, newer_than: Version(known), limit, reverse } = scan;
    let [cluster, from, until] = [cluster.as_str(), from, until].map(literal);
    format!("CALL tenure_scan({FORMAT}, {cluster}, {from}, {until}, {known}, {limit}, {reverse})")
}

/// A commit can be sent in parts, but the server cannot put a value together that is larger.
fn check_size(commit: &Commit, packet_limit: usize) -> Result<(), StoreError> {
    let size = |write: &Write| match write {
        Write::Put { value, .. } | Write::Append { value, .. } => value.len(),
        Write::Delete { .. } => 0,
    };
    let Some(size) = commit.writes.iter().map(size).find(|&size| size > packet_limit) else {
        return Ok(());
    };
    let message =
        format!("a value of {size} bytes exceeds MySQL's max_allowed_packet; raise that to 16M");
    Err(StoreError::new(StoreErrorKind::Refused, message))
}

async fn send(link: &mut Link, cluster: &Name, commit: &Commit) -> Result<Sets, Error> {
    let room = link.packet_limit.saturating_sub(ENVELOPE_BYTES).clamp(ENVELOPE_BYTES, PART_BYTES);
    let mut parts = Parts { full: Vec::new(), last: Items::default(), room };
    parts.add_commit(commit);
    let count = parts.full.len();
    let mut parts = parts.full.into_iter().chain([parts.last]).map(|items| items.0);
    let first = parts.next().unwrap_or_default();
    for (number, part) in (1..).zip(parts) {
        link.execute(&format!("SET @tenure_part_{number} = ?"), vec![part.into()]).await?;
    }
    let stripes = stripe_list(stripes(cluster, commit).into_iter().map(|it| STRIPES + it));
    let parameters =
        vec![FORMAT.into(), cluster.as_str().into(), stripes.into(), first.into(), count.into()];
    link.execute("CALL tenure_commit(?, ?, ?, ?, ?)", parameters).await
}

/// The items of a commit, in lists that each fit a packet.
struct Parts {
    full: Vec<Items>,
    last: Items,
    room: usize,
}

impl Parts {
    fn add_commit(&mut self, commit: &Commit) {
        if let Some((lease, token)) = &commit.fence {
            self.add('f', token.get(), lease.as_str(), &[]);
        }
        if let Some(window) = commit.window {
            self.add('h', window.epoch.0, "", &[]);
            self.add('t', window.not_before, "", &[]);
        }
        for (key, version) in &commit.expect {
            match version {
                Some(Version(version)) => self.add('e', *version, key, &[]),
                None => self.add('n', 0, key, &[]),
            }
        }
        for write in &commit.writes {
            match write {
                Write::Put { key, value } => self.add('p', 0, key, value),
                Write::Delete { from, until } if is_one_key(from, until) => {
                    self.add('k', 0, from, &[])
                }
                Write::Delete { from, until } => self.add('d', 0, from, until.as_bytes()),
                Write::Append { prefix, value, keep } => {
                    self.add('a', (*keep).into(), prefix, value)
                }
            }
        }
        for lease in &commit.wake {
            self.add('w', 0, lease.as_str(), &[]);
        }
    }

    /// The start of a value that is too long for one part goes ahead, in items of its own.
    fn add(&mut self, kind: char, number: i64, key: &str, mut value: &[u8]) {
        let most = self.room - Items::HEADER_BYTES - MAX_KEY_BYTES - 4;
        while value.len() > most {
            let start = value.split_off(..most).expect("it is longer");
            self.add('+', 0, "", start);
        }
        if self.last.0.len() + Items::HEADER_BYTES + key.len() + value.len() > self.room {
            self.full.push(std::mem::take(&mut self.last));
        }
        self.last.push(kind, number, key, value);
    }
}

fn is_one_key(from: &str, until: &str) -> bool {
    until.strip_prefix(from) == Some("\u{1}")
}

/// The first two parts of a key. Keys with fewer share the empty folder.
fn folder(key: &str) -> &str {
    key.match_indices('/').nth(1).map_or("", |(end, _)| &key[..=end])
}

/// Commits that could touch a common key take turns: each locks the folders that it touches.
fn stripes(cluster: &Name, commit: &Commit) -> Vec<u32> {
    let mut folders: Vec<_> = commit.expect.iter().map(|(key, _)| folder(key)).collect();
    for write in &commit.writes {
        folders.push(match write {
            Write::Put { key, .. } | Write::Append { prefix: key, .. } => folder(key),
            Write::Delete { from, until } => match folder(from) {
                own if is_one_key(from, until) || (!own.is_empty() && until.starts_with(own)) => {
                    own
                }
                _ => return (0..STRIPES).collect(),
            },
        });
    }
    folders.dedup();
    folders.into_iter().map(|folder| stripe(cluster, folder)).collect()
}
