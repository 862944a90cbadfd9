//! Where messages go. A name alone says which group it is in, so no two nodes can disagree.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::limits::NAME_BYTES;

/// Queues that have one owner, and so can share a transaction.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct Group(Arc<str>);

/// `/queue/NAME`, `/topic/NAME` or `/remote-temp-queue/NAME`. A name that ends in `@GROUP` is in
/// that group, and any other is in `default`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct Destination(Arc<str>);

/// What a [`Destination`] does with a message.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum DestinationKind {
    /// Keeps it for one consumer.
    Queue,
    /// Copies it to each subscription.
    Topic,
    /// As a queue, but only while the session that made it lasts.
    Temporary,
}

/// Text that names no destination.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum DestinationError {
    /// It starts with no known kind.
    #[error("a destination is /queue/NAME or /topic/NAME")]
    Kind,
    /// The name is empty, too long, or unprintable.
    #[error("a name is 1 to {NAME_BYTES} bytes, with no control character or surrounding space")]
    Name,
    /// Other brokers would read it as a pattern or a list.
    #[error("wildcards and lists of destinations are not supported: a name has no '*', '>' or ','")]
    Wildcard,
    /// What follows the `@` is no group.
    #[error("a group, which follows the '@' in a name, is 1 to 64 letters, digits, '-' and '_'")]
    Group,
}

const DEFAULT: &str = "default";
const DEAD: &str = ".dead";

impl Group {
    /// The name of the group that a destination is in unless it names another.
    pub const DEFAULT: &str = DEFAULT;

    /// Checks `name`.
    pub fn new(name: &str) -> Result<Self, DestinationError> {
        let plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-_".contains(&byte);
        let fits = (1..=64).contains(&name.len()) && name.bytes().all(plain);
        fits.then(|| Self(name.into())).ok_or(DestinationError::Group)
    }

    /// Its name.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl Default for Group {
    fn default() -> Self {
        Self(DEFAULT.into())
    }
}

impl DestinationKind {
    const ALL: [Self; 3] = [Self::Queue, Self::Topic, Self::Temporary];

    /// What its destinations start with.
    pub fn prefix(self) -> &'static str {
        match self {
            Self::Queue => "/queue/",
            Self::Topic => "/topic/",
            Self::Temporary => "/remote-temp-queue/",
        }
    }
}

impl Destination {
    /// The destination of `kind` with `name`, which may end in `@GROUP`.
    pub fn new(kind: DestinationKind, name: &str) -> Result<Self, DestinationError> {
        let (bare, group) = name.split_once('@').unwrap_or((name, DEFAULT));
        Group::new(group)?;
        // The dead letters of the longest name need a name too.
        let length = bare.strip_suffix(DEAD).unwrap_or(bare).len();
        if bare.is_empty() || length > NAME_BYTES || bare.trim() != bare {
            Err(DestinationError::Name)
        } else if bare.contains(['*', '>', ',']) {
            Err(DestinationError::Wildcard)
        } else if bare.contains(char::is_control) {
            Err(DestinationError::Name)
        } else {
            let name = if group == DEFAULT { bare } else { name };
            Ok(Self([kind.prefix(), name].concat().into()))
        }
    }

    /// The queue `name`.
    pub fn queue(name: &str) -> Result<Self, DestinationError> {
        Self::new(DestinationKind::Queue, name)
    }

    /// The topic `name`.
    pub fn topic(name: &str) -> Result<Self, DestinationError> {
        Self::new(DestinationKind::Topic, name)
    }

    /// What it does with a message.
    pub fn kind(&self) -> DestinationKind {
        let kind = DestinationKind::ALL.into_iter().find(|kind| self.0.starts_with(kind.prefix()));
        kind.expect("a destination starts with its kind")
    }

    /// Its name, with the `@GROUP` if it has one.
    pub fn name(&self) -> &str {
        &self.0[self.kind().prefix().len()..]
    }

    /// The name of its group.
    pub fn group_name(&self) -> &str {
        self.0.split_once('@').map_or(DEFAULT, |(_, group)| group)
    }

    /// Its group.
    pub fn group(&self) -> Group {
        Group(self.group_name().into())
    }

    /// The whole text.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// The queue `NAME.dead`, in the same group. Temporary queues and dead letters have none.
    pub fn dead_letters(&self) -> Option<Self> {
        let (bare, group) = self.name().split_once('@').unwrap_or((self.name(), DEFAULT));
        let has_none = match self.kind() {
            DestinationKind::Queue => bare.ends_with(DEAD),
            DestinationKind::Topic => false,
            DestinationKind::Temporary => true,
        };
        let stem = bare.strip_suffix(DEAD).unwrap_or(bare);
        Self::queue(&format!("{stem}{DEAD}@{group}")).ok().filter(|_| !has_none)
    }
}

impl FromStr for Destination {
    type Err = DestinationError;

    fn from_str(text: &str) -> Result<Self, DestinationError> {
        let split = |kind: DestinationKind| Some((kind, text.strip_prefix(kind.prefix())?));
        let parts = DestinationKind::ALL.into_iter().find_map(split);
        parts.ok_or(DestinationError::Kind).and_then(|(kind, name)| Self::new(kind, name))
    }
}

impl FromStr for Group {
    type Err = DestinationError;

    fn from_str(text: &str) -> Result<Self, DestinationError> {
        Self::new(text)
    }
}

impl TryFrom<String> for Destination {
    type Error = DestinationError;

    fn try_from(text: String) -> Result<Self, DestinationError> {
        text.parse()
    }
}

impl TryFrom<String> for Group {
    type Error = DestinationError;

    fn try_from(text: String) -> Result<Self, DestinationError> {
        text.parse()
    }
}

impl fmt::Display for Destination {
    fn fmt(&self, to: &mut fmt::Formatter<'_>) -> fmt::Result {
        tenure_core::Escaped(&self.0).fmt(to)
    }
}

impl fmt::Display for Group {
    fn fmt(&self, to: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(to)
    }
}
