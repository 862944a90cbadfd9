//! Answers other than "done". They are stored, so variants are only ever added at the end.

use serde::{Deserialize, Serialize};

/// The answer to an operation that has more to say than that it is done.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Outcome {
    /// It is done, and concerned this many messages.
    Counted(u64),
    /// It was not carried out.
    Refused(Refusal),
}

/// Defines an enum whose variants each have a code for programs and a sentence for people.
macro_rules! coded {
    ($(#[$doc:meta])* $name:ident { $($variant:ident $code:literal $text:literal,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, thiserror::Error)]
        pub enum $name {
            $(#[doc = $text] #[error($text)] $variant,)*
        }

        impl $name {
            /// Every one of them.
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            /// Its name on the wire.
            pub fn code(self) -> &'static str {
                match self { $(Self::$variant => $code,)* }
            }

            /// The one with `code`.
            pub fn from_code(code: &str) -> Option<Self> {
                Self::ALL.iter().copied().find(|it| it.code() == code)
            }
        }
    };
}

coded! {
    /// Why an operation was not carried out, or a subscription cannot go on.
    Refusal {
        Forbidden "forbidden" "this user has no right to do that with this destination",
        OtherGroup "other-group" "the destination is in another group; a transaction stays within one",
        TooLarge "too-large" "the message, or the transaction with all its copies for subscriptions, is too large",
        TooMany "too-many" "there are too many queues or subscriptions already",
        NotFound "not-found" "there is no such queue or subscription",
        InUse "in-use" "the queue or subscription has a consumer",
        Revoked "revoked" "the transaction is rolled back: it settles a message that its session no longer holds",
        Selector "selector" "the selector is not valid",
        Unsuitable "unsuitable" "this kind of destination cannot do that",
        Damaged "damaged" "a stored batch of the queue is damaged; `tenure queue list` names it",
        Forgotten "forgotten" "the broker has forgotten this session, so the operation may or may not have been carried out",
        Lapsed "lapsed" "the subscription ended, or was replaced, while its client was away",
    }
}

coded! {
    /// Why a link ends.
    Closure {
        Done "done" "the session is closed",
        Moved "moved" "the group's owner is changing",
        Superseded "superseded" "the session has a newer connection",
        Foreign "foreign" "the session belongs to another user",
        Violation "violation" "the client broke the protocol: it left out a number, or went past a limit",
        NoGroup "no-group" "no node serves this group of queues",
        Damaged "damaged" "the group's journal is damaged; the log of its owner names the record",
        Forbidden "forbidden" "this user has no right to what the session uses",
    }
}

impl Closure {
    /// Whether the session can go on over a new link.
    pub fn is_passing(self) -> bool {
        self == Self::Moved
    }
}
