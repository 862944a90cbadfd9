//! Ordered keys, and atomic batches guarded by a lease's token.
//!
//! Keys are text, ordered by their bytes. Every record has a version, and commits that write a
//! common key, or append under one prefix, get rising versions in the order in which they commit.
//! A commit is safe to retry when it expects the version of a key that it writes: a second copy
//! then conflicts.

use serde::{Deserialize, Serialize};

use crate::basis::{StoreError, StoreErrorKind};
use crate::rules::WallTime;
use crate::{Epoch, Name, Token};

/// The longest key, in bytes.
pub const MAX_KEY_BYTES: usize = 1024;
/// The most writes, and the most expectations, in one commit.
pub const MAX_WRITES: usize = 16_384;
/// The most bytes of values in one commit.
pub const MAX_COMMIT_BYTES: usize = 16 << 20;
/// The most records in one page.
pub const PAGE_RECORDS: u32 = 4096;
/// A page ends with the record that takes its values to this size.
pub const PAGE_BYTES: usize = 4 << 20;

/// Tells one write of a key from every other. It comes from the token source.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub struct Version(pub i64);

/// One stored value.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Record {
    /// Its key.
    pub key: String,
    /// Its bytes.
    pub value: Vec<u8>,
    /// Its version.
    pub version: Version,
}

/// One request to a store's records, within one cluster.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(tag = "verb", rename_all = "snake_case")]
pub enum Request {
    /// Answers [`Answer::Page`].
    Scan(Scan),
    /// Answers [`Answer::Committed`], [`Answer::Fenced`] or [`Answer::Conflict`].
    Commit(Commit),
}

/// A read of a range of keys, at one moment.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Scan {
    /// The least key.
    pub from: String,
    /// The first key past the range.
    pub until: String,
    /// Leaves out records up to this version.
    pub newer_than: Version,
    /// The most records to return, from 1 to [`PAGE_RECORDS`].
    pub limit: u32,
    /// Whether to start from the greatest key.
    pub reverse: bool,
}

/// Writes that apply together or not at all.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Commit {
    /// A grant that must pass the fence.
    pub fence: Option<(Name, Token)>,
    /// Keys with the version that each must have; `None` if it must be absent.
    pub expect: Vec<(String, Option<Version>)>,
    /// The writes, in order.
    pub writes: Vec<Write>,
    /// Leases whose holders get a [`Hint::Look`](crate::basis::Hint::Look).
    pub wake: Vec<Name>,
    /// When it may apply. At any other time it conflicts.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub window: Option<Window>,
}

/// A stretch of a store's history, by its own clock.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Window {
    /// The epoch that the store must be in.
    pub epoch: Epoch,
    /// The time that its clock must have reached, in microseconds since 1970.
    pub not_before: WallTime,
}

/// One change.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
#[expect(missing_docs, reason = "each variant describes its fields")]
pub enum Write {
    /// Sets `key`, with the commit's version.
    Put { key: String, value: Vec<u8> },
    /// Removes the keys from `from` up to, but without, `until`.
    Delete { from: String, until: String },
    /// Adds a record with a version of its own, under `prefix` and the next number in 16 digits,
    /// and keeps only the last `keep` of them.
    Append { prefix: String, value: Vec<u8>, keep: u32 },
}

/// A store's answer to a [`Request`].
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Answer {
    /// What a scan found.
    Page(Page),
    /// The commit applied, with this version.
    Committed(Version),
    /// The token is stale.
    Fenced,
    /// A key has another version than the expected one, or the commit is outside its window.
    Conflict,
}

/// The records of one scan.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Page {
    /// The store's epoch. When it changes, what was read before may be gone.
    pub epoch: Epoch,
    /// The store's clock during the scan, in microseconds since 1970.
    pub now: WallTime,
    /// The records, in the scan's order.
    pub records: Vec<Record>,
}

/// The least key that is greater than `key`.
fn after(key: &str) -> String {
    format!("{key}\u{1}")
}

impl Scan {
    /// Reads one key.
    pub fn key(key: &str) -> Self {
        Self { until: after(key), ..Self::under(key) }
    }

    /// Reads the keys that start with `prefix`.
    pub fn under(prefix: &str) -> Self {
        let (from, until) = (prefix.to_owned(), format!("{prefix}{}", char::MAX));
        Self { from, until, newer_than: Version::default(), limit: PAGE_RECORDS, reverse: false }
    }

    /// The scan that goes on from `page`, unless that was the last.
    pub fn rest(&self, page: &Page) -> Option<Self> {
        let bytes: usize = page.records.iter().map(|record| record.value.len()).sum();
        let full = page.records.len() >= self.limit as usize || bytes >= PAGE_BYTES;
        let last = &page.records.last().filter(|_| full)?.key;
        Some(match self.reverse {
            true => Self { until: last.clone(), ..self.clone() },
            false => Self { from: after(last), ..self.clone() },
        })
    }
}

impl Write {
    /// Removes one key.
    pub fn delete(key: &str) -> Self {
        Self::Delete { from: key.to_owned(), until: after(key) }
    }

    /// Removes the keys that start with `prefix`.
    pub fn delete_under(prefix: &str) -> Self {
        let Scan { from, until, .. } = Scan::under(prefix);
        Self::Delete { from, until }
    }
}

impl Request {
    /// Refuses what is past the limits, so that no store has to.
    pub fn check(&self) -> Result<(), StoreError> {
        let is_key = |key: &String| key.len() <= MAX_KEY_BYTES && !key.contains(['\0', char::MAX]);
        let is_bound = |key: &String| key.len() <= MAX_KEY_BYTES + 4 && !key.contains('\0');
        let fits = match self {
            Self::Scan(Scan { from, until, limit, .. }) => {
                is_bound(from) && is_bound(until) && (1..=PAGE_RECORDS).contains(limit)
            }
            Self::Commit(Commit { expect, writes, .. }) => {
                let sizes = writes.iter().map(|write| match write {
                    Write::Put { key, value } => is_key(key).then_some(value.len()),
                    Write::Delete { from, until } => {
                        (is_bound(from) && is_bound(until)).then_some(0)
                    }
                    Write::Append { prefix, value, keep } => {
                        (is_key(&format!("{prefix}{:016}", 0)) && *keep > 0).then_some(value.len())
                    }
                });
                sizes.sum::<Option<usize>>().is_some_and(|bytes| bytes <= MAX_COMMIT_BYTES)
                    && expect.iter().all(|(key, _)| is_key(key))
                    && writes.len().max(expect.len()) <= MAX_WRITES
            }
        };
        let refusal = format!(
            "records are limited to keys of {MAX_KEY_BYTES} bytes without NUL or U+10FFFF, pages of \
             {PAGE_RECORDS}, and commits of {MAX_WRITES} writes and 16 MiB"
        );
        if fits { Ok(()) } else { Err(StoreError::new(StoreErrorKind::Refused, refusal)) }
    }
}
