//! Names of leases and clusters, and labels of members.

use std::fmt::{self, Write};
use std::str::FromStr;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

/// Any UTF-8 text of 1 to [`Name::MAX_BYTES`] bytes without a NUL, compared byte for byte.
///
/// `Display` escapes control characters, so that a name cannot forge a log line or drive a
/// terminal. [`Name::as_str`] gives the text unchanged.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct Name(Arc<str>);

/// Text that cannot be a [`Name`].
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum NameError {
    /// The text is empty.
    #[error("a name cannot be empty")]
    Empty,
    /// The text has this many bytes, which is more than [`Name::MAX_BYTES`].
    #[error("a name is at most {max} bytes of UTF-8, and this one has {0}", max = Name::MAX_BYTES)]
    TooLong(usize),
    /// The text has a NUL, which neither an environment variable nor PostgreSQL can carry.
    #[error("a name cannot contain a NUL character")]
    Nul,
}

impl Name {
    /// The longest name, in bytes.
    pub const MAX_BYTES: usize = 512;

    /// Checks `text`.
    pub fn new(text: impl AsRef<str>) -> Result<Self, NameError> {
        match text.as_ref() {
            "" => Err(NameError::Empty),
            text if text.len() > Self::MAX_BYTES => Err(NameError::TooLong(text.len())),
            text if text.contains('\0') => Err(NameError::Nul),
            text => Ok(Self(text.into())),
        }
    }

    /// The text, unchanged.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl AsRef<str> for Name {
    fn as_ref(&self) -> &str {
        &self.0
    }
}

impl FromStr for Name {
    type Err = NameError;

    fn from_str(text: &str) -> Result<Self, NameError> {
        Self::new(text)
    }
}

impl TryFrom<String> for Name {
    type Error = NameError;

    fn try_from(text: String) -> Result<Self, NameError> {
        Self::new(text)
    }
}

impl PartialEq<&str> for Name {
    fn eq(&self, text: &&str) -> bool {
        self.as_str() == *text
    }
}

impl fmt::Display for Name {
    fn fmt(&self, to: &mut fmt::Formatter<'_>) -> fmt::Result {
        Escaped(&self.0).fmt(to)
    }
}

/// Shows text on one line, with control and direction-changing characters escaped.
#[derive(Clone, Copy, Debug)]
pub struct Escaped<'a>(pub &'a str);

impl fmt::Display for Escaped<'_> {
    fn fmt(&self, to: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.chars().try_for_each(|character| {
            let reorders = matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
            if character.is_control() || reorders {
                write!(to, "{}", character.escape_default())
            } else {
                to.write_char(character)
            }
        })
    }
}
