//! Arguments for the procedures, and their answers.

use std::collections::BTreeSet;
use std::fmt::Write as _;
use std::io::Write as _;

use mysql_async::Row;
use mysql_async::prelude::FromRow;
use serde::de::DeserializeOwned;

use super::errors;
use super::link::Sets;
use crate::{Name, StoreError, Token};

/// How many rows of `tenure_locks` the names share, and after them the folders of records.
pub const STRIPES: u32 = 256;

/// A literal that means the same under every `sql_mode` and character set.
pub fn literal(bytes: impl AsRef<[u8]>) -> String {
    let mut text = "x'".to_owned();
    bytes.as_ref().iter().for_each(|byte| _ = write!(text, "{byte:02x}"));
    text + "'"
}

pub fn nullable(value: Option<impl ToString>) -> String {
    value.map_or_else(|| "NULL".to_owned(), |value| value.to_string())
}

/// FNV-1a, folded. Every process must choose the same, so it is part of the stored format.
pub fn stripe(cluster: &Name, name: &str) -> u32 {
    let bytes = cluster.as_str().bytes().chain(name.bytes());
    let hash = bytes
        .fold(0x811c_9dc5, |hash: u32, byte| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193));
    (hash ^ (hash >> 16)) % STRIPES
}

/// In rising order, so that two calls cannot deadlock.
pub fn stripe_list(stripes: impl IntoIterator<Item = u32>) -> String {
    BTreeSet::from_iter(stripes).iter().map(|stripe| format!("{stripe:03}")).collect()
}

/// A list that a procedure can walk: each item has a letter, a number and two strings.
#[derive(Default)]
pub struct Items(pub Vec<u8>);

impl Items {
    pub const HEADER_BYTES: usize = 33;

    pub fn push(&mut self, kind: char, number: i64, first: &str, second: &[u8]) {
        _ = write!(self.0, "{kind}{number:020}{:04}{:08}{first}", first.len(), second.len());
        self.0.extend_from_slice(second);
    }
}

/// The result sets of a call, in order.
pub struct Results(std::vec::IntoIter<Vec<Row>>);

impl Results {
    /// Splits off the first row: the answer, whose lists are still empty, and the hints.
    pub fn open<T: DeserializeOwned>(sets: Sets) -> Result<(T, Vec<u8>, Self), StoreError> {
        let mut results = Self(sets.into_iter());
        let head = results.rows::<(Vec<u8>, Option<Vec<u8>>)>()?.pop();
        let (answer, hints) = head.ok_or_else(StoreError::misfit)?;
        Ok((json(&answer)?, hints.unwrap_or_default(), results))
    }

    pub fn rows<T: FromRow>(&mut self) -> Result<Vec<T>, StoreError> {
        let rows = self.0.next().ok_or_else(StoreError::misfit)?.into_iter();
        let unfit = |_| errors::damaged("a row of Tenure's tables has a value of the wrong kind");
        rows.map(|row| mysql_async::from_row_opt(row).map_err(unfit)).collect()
    }
}

pub fn json<T: DeserializeOwned>(text: &[u8]) -> Result<T, StoreError> {
    serde_json::from_slice(text).map_err(|error| {
        errors::damaged(&format!(
            "a row of tenure_members or tenure_leases makes no sense: {error}"
        ))
    })
}

pub fn name(text: String) -> Result<Name, StoreError> {
    Name::new(text).map_err(|error| errors::damaged(&format!("a stored name is wrong: {error}")))
}

pub fn token(number: i64) -> Result<Token, StoreError> {
    number.try_into().map_err(|_| errors::damaged("a token in tenure_leases is out of range"))
}
