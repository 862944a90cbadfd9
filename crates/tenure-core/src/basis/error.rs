//! How a call to a store fails.

use std::fmt;

use crate::Escaped;

/// A call that the store did not answer, or could not carry out.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct StoreError {
    kind: StoreErrorKind,
    message: String,
}

/// What kind of failure it was. Only after [`StoreErrorKind::Unknown`] may a write have applied.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum StoreErrorKind {
    /// The call was not sent, or the store cannot take calls just now.
    Unreachable,
    /// The call was sent and no answer came. It may have applied, or may yet.
    Unknown,
    /// The store refused the call, as it does when its disk is full.
    Refused,
    /// The URL, the credentials or the rights are wrong, or the place is not a Tenure store of a
    /// format that this version reads.
    Config,
    /// What is stored makes no sense.
    Damaged,
    /// The lease is free, but a fenced transaction of its last holder is still open.
    HeldBack,
    /// This kind of store cannot do what was asked.
    Unsupported,
}

impl StoreError {
    /// An error whose `message` says what failed and what to try. It must hold no secret.
    pub fn new(kind: StoreErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into() }
    }

    /// The error for a call whose time ran out.
    pub fn timed_out() -> Self {
        Self::new(StoreErrorKind::Unknown, "the store did not answer in time")
    }

    /// The error for a reply that does not belong to its call.
    pub fn misfit() -> Self {
        Self::new(StoreErrorKind::Damaged, "the store's answer does not fit the question")
    }

    /// What kind of failure it was.
    pub fn kind(&self) -> StoreErrorKind {
        self.kind
    }

    /// Whether the same call may well succeed later with nobody's help.
    pub fn is_transient(&self) -> bool {
        matches!(self.kind, StoreErrorKind::Unreachable | StoreErrorKind::Unknown)
    }
}

impl fmt::Display for StoreError {
    fn fmt(&self, to: &mut fmt::Formatter<'_>) -> fmt::Result {
        Escaped(&self.message).fmt(to)
    }
}

impl std::error::Error for StoreError {}
