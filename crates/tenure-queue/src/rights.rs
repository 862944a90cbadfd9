//! What a user may do. The node that a client connects to checks it.

use std::str::FromStr;

use crate::protocol::{Open, Operation, Posting, QueueStatus, Target};
use crate::{Destination, DestinationKind};

/// A destination in which each `*` stands for any text, such as `/queue/orders.*`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Pattern(String);

/// Text that no destination could match.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("write \"*\", or /queue/NAME or /topic/NAME with a '*' for any text")]
pub struct PatternError;

/// The destinations that a user may use. Anybody may make a temporary queue, and send to one.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Rights {
    /// Where it may send.
    pub send: Vec<Pattern>,
    /// What it may consume and browse.
    pub receive: Vec<Pattern>,
    /// What it may purge, delete and redrive, and also send to and receive from.
    pub admin: Vec<Pattern>,
}

impl Pattern {
    /// Whether it covers `destination`, with its `@GROUP` if it has one.
    pub fn matches(&self, destination: &Destination) -> bool {
        let Some((first, others)) = self.0.split_once('*') else {
            return self.0 == destination.as_str();
        };
        let (middle, last) = others.rsplit_once('*').unwrap_or(("", others));
        let rest = destination.as_str().strip_prefix(first).and_then(|it| it.strip_suffix(last));
        let mut pieces = middle.split('*').filter(|piece| !piece.is_empty());
        rest.and_then(|rest| pieces.try_fold(rest, |rest, it| Some(rest.split_once(it)?.1)))
            .is_some()
    }
}

impl FromStr for Pattern {
    type Err = PatternError;

    fn from_str(text: &str) -> Result<Self, PatternError> {
        // A destination in `default` is written without its group, so such a pattern would not do
        // what it says.
        let is_sound = !text.ends_with("@default")
            && text.replace('*', "x").parse::<Destination>().is_ok_and(|it| !is_temporary(&it));
        (text == "*" || is_sound).then(|| Self(text.to_owned())).ok_or(PatternError)
    }
}

fn is_temporary(destination: &Destination) -> bool {
    destination.kind() == DestinationKind::Temporary
}

fn covers(patterns: &[Pattern], destination: &Destination) -> bool {
    patterns.iter().any(|pattern| pattern.matches(destination))
}

impl Rights {
    /// Every right.
    pub fn all() -> Self {
        Self { admin: vec![Pattern("*".to_owned())], ..Self::default() }
    }

    /// Whether it has every right.
    pub fn is_all(&self) -> bool {
        self.admin.iter().any(|pattern| pattern.0 == "*")
    }

    fn may_send(&self, to: &Destination) -> bool {
        covers(&self.admin, to) || covers(&self.send, to) || is_temporary(to)
    }

    /// The broker lets only its maker's user at a temporary queue.
    pub(crate) fn may_receive(&self, from: &Destination) -> bool {
        covers(&self.admin, from) || covers(&self.receive, from) || is_temporary(from)
    }

    /// A redrive would carry a made-up dead letter to wherever it claims to come from.
    pub(crate) fn may_post(&self, posting: &Posting) -> bool {
        let may_claim = || {
            let origin = posting.message.header("original-destination");
            origin.and_then(|it| it.parse().ok()).is_none_or(|origin| self.may_send(&origin))
        };
        let is_dead = || posting.destination.name().contains(".dead");
        self.is_all() || self.may_send(&posting.destination) && (!is_dead() || may_claim())
    }

    pub(crate) fn allows(&self, operation: &Operation) -> bool {
        match operation {
            Operation::Send(_) | Operation::Transaction(_) => {
                operation.postings().iter().all(|posting| self.may_post(posting))
            }
            Operation::Subscribe(subscription) => self.may_receive(&subscription.destination),
            Operation::Delete(Target::Queue(queue)) if is_temporary(queue) => true,
            Operation::Delete(Target::Queue(queue))
            | Operation::Purge(Target::Queue(queue))
            | Operation::DiscardDamaged(Target::Queue(queue))
            | Operation::Redrive(queue) => covers(&self.admin, queue),
            // Only the broker knows whose subscription a name stands for.
            Operation::Delete(Target::Subscription(_))
            | Operation::Purge(Target::Subscription(_))
            | Operation::DiscardDamaged(Target::Subscription(_)) => {
                !self.receive.is_empty() || !self.admin.is_empty()
            }
            Operation::Settle(..)
            | Operation::Unsubscribe(_)
            | Operation::Create(_)
            | Operation::Refuse(..) => true,
        }
    }

    pub(crate) fn allows_opening(&self, open: &Open) -> bool {
        open.subscriptions.iter().all(|it| self.may_receive(&it.destination))
    }

    /// The name of a temporary queue is all that guards it against senders.
    pub(crate) fn may_see(&self, status: &QueueStatus) -> bool {
        let queue = &status.destination;
        self.is_all() || !is_temporary(queue) && (self.may_send(queue) || self.may_receive(queue))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_star_stands_for_any_text_and_nothing_else_is_special() {
        for (pattern, destination, expected) in [
            ("*", "/topic/a@eu", true),
            ("/queue/a", "/queue/a", true),
            ("/queue/a", "/queue/ab", false),
            ("/queue/a", "/queue/a@eu", false),
            ("/queue/a", "/topic/a", false),
            ("/queue/a.*", "/queue/a.b.c", true),
            ("/queue/a.*", "/queue/axb", false),
            ("/queue/*@eu", "/queue/a@eu", true),
            ("/queue/*@eu", "/queue/a", false),
            ("/queue/ab*ba", "/queue/aba", false),
            ("/queue/*b*c*", "/queue/abxcd", true),
            ("/queue/*b*c*", "/queue/acb", false),
        ] {
            let found = pattern.parse::<Pattern>().unwrap().matches(&destination.parse().unwrap());
            assert_eq!(found, expected, "{pattern} against {destination}");
        }
    }

    #[test]
    fn a_pattern_that_could_match_nothing_is_refused() {
        for text in ["", "orders", "/queue/", "/queue/a.>", "/queue/*@default", "/queue/a ", "**"] {
            assert_eq!(text.parse::<Pattern>(), Err(PatternError), "{text}");
        }
    }
}
