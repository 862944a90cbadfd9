//! Conditions on a message's headers: the message selectors of Jakarta Messaging.
//!
//! The words of a selector are Java's and its grammar is SQL's. So `tokens` reads the words, a SQL
//! parser arranges them, and `syntax` keeps what a selector may have. docs/reference/selectors.md has the
//! rules.

mod expression;
mod field;
mod pattern;
mod syntax;
#[cfg(test)]
mod tests;
mod tokens;
mod value;

use self::expression::Expression;
use crate::Message;
use crate::protocol::MessageId;

/// The most bytes in a selector.
pub const SELECTOR_BYTES: usize = 8 << 10;
/// The most levels of operators and parentheses. A run of `AND`, or of `OR`, is one level.
pub const SELECTOR_DEPTH: usize = 64;

/// A condition that a subscription sets.
#[derive(Clone, Debug)]
pub struct Selector(Expression);

/// Text that is no selector.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the selector is not valid: {0}")]
pub struct SelectorError(String);

/// A message as a selector sees it.
#[derive(Clone, Copy, Debug)]
pub struct Candidate<'a> {
    /// The message.
    pub message: &'a Message,
    /// Its id, unless it is only now being copied from a topic.
    pub id: Option<MessageId>,
    /// When it reached the broker, in milliseconds since 1970.
    pub stored_at: u64,
    /// Which delivery this would be, from 1.
    pub count: u32,
}

impl Selector {
    /// Reads `text`. A blank one selects every message.
    pub fn parse(text: &str) -> Result<Self, SelectorError> {
        if text.len() > SELECTOR_BYTES {
            return refuse(format!("it is longer than {SELECTOR_BYTES} bytes"));
        }
        syntax::condition(&tokens::read(text)?).map(Self)
    }

    /// Whether the subscription wants `candidate`.
    pub fn matches(&self, candidate: &Candidate<'_>) -> bool {
        self.0.truth(candidate) == Some(true)
    }
}

fn refuse<T>(cause: impl Into<String>) -> Result<T, SelectorError> {
    Err(SelectorError(cause.into()))
}
