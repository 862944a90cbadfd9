//! Member ids, fencing tokens and store epochs.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

/// A value that is not the id or number that it should be.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum IdError {
    /// Not a [`MemberId`].
    #[error("a member id is 32 hexadecimal digits")]
    Member,
    /// Not a [`Token`].
    #[error("a token is a whole number from 1 to {}", Token::MAX)]
    Token,
}

/// The random identity of one presence in a cluster. It is never used again once it has ended.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct MemberId(u128);

impl MemberId {
    /// The id with these random bits.
    pub const fn new(bits: u128) -> Self {
        Self(bits)
    }

    /// The id under which a lapsed member comes back.
    pub(crate) fn successor(self) -> Self {
        Self(self.0.wrapping_add(1))
    }
}

/// The ids to choose from, for a message about an ambiguous label.
pub fn list_ids(ids: &[MemberId]) -> String {
    ids.iter().map(MemberId::to_string).collect::<Vec<_>>().join(", ")
}

impl fmt::Display for MemberId {
    fn fmt(&self, to: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(to, "{:032x}", self.0)
    }
}

impl fmt::Debug for MemberId {
    fn fmt(&self, to: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(to, "#{:x}", self.0)
    }
}

impl FromStr for MemberId {
    type Err = IdError;

    fn from_str(text: &str) -> Result<Self, IdError> {
        let canonical = text.len() == 32 && text.bytes().all(|byte| byte.is_ascii_hexdigit());
        u128::from_str_radix(text, 16).ok().filter(|_| canonical).map(Self).ok_or(IdError::Member)
    }
}

impl TryFrom<String> for MemberId {
    type Error = IdError;

    fn try_from(text: String) -> Result<Self, IdError> {
        text.parse()
    }
}

impl From<MemberId> for String {
    fn from(id: MemberId) -> Self {
        id.to_string()
    }
}

/// The fencing number of one grant: greater than that of every earlier grant of the same name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "i64")]
pub struct Token(i64);

impl Token {
    /// The greatest token. Every token survives a trip through a double, as in JavaScript.
    pub const MAX: Self = Self((1 << 53) - 1);

    /// The number, in the type that SQL drivers bind.
    pub const fn get(self) -> i64 {
        self.0
    }
}

impl TryFrom<i64> for Token {
    type Error = IdError;

    fn try_from(number: i64) -> Result<Self, IdError> {
        (1..=Self::MAX.0).contains(&number).then_some(Self(number)).ok_or(IdError::Token)
    }
}

impl FromStr for Token {
    type Err = IdError;

    fn from_str(text: &str) -> Result<Self, IdError> {
        text.parse::<i64>().map_err(|_| IdError::Token)?.try_into()
    }
}

impl fmt::Display for Token {
    fn fmt(&self, to: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(to)
    }
}

/// One unbroken stretch of a store's history. It starts at zero, and rises whenever the store may
/// have forgotten a commit. Epochs come from the token source, so that none repeats.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub struct Epoch(pub i64);
