//! What a frame is, and what the two ends agree on.

use std::ops::Range;
use std::time::Duration;

/// A version of STOMP.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Version {
    /// Nothing is escaped, and space around a header's name or value is no part of it.
    V1_0,
    /// Adds escapes, NACK and heart-beats.
    V1_1,
    /// Adds CRLF, its escape, and the `ack` header.
    V1_2,
}

/// One end's `heart-beat` header, in milliseconds. Zero is never.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct HeartBeat {
    /// How often it can send one.
    pub sends: u32,
    /// How often it would like one.
    pub wants: u32,
}

/// Where a header is in its frame's head.
#[derive(Clone, Debug)]
pub(super) struct Span {
    pub name: Range<usize>,
    pub value: Range<usize>,
}

/// A frame, in its decoder's buffer. It has no `Debug`, since it may hold a password.
#[derive(Clone, Copy)]
pub struct Frame<'a> {
    /// Its command.
    pub command: &'a str,
    /// Its body.
    pub body: &'a [u8],
    /// Whether it has a `content-length`.
    pub is_sized: bool,
    pub(super) head: &'a str,
    pub(super) spans: &'a [Span],
}

impl Version {
    /// Every version, oldest first.
    pub const ALL: [Self; 3] = [Self::V1_0, Self::V1_1, Self::V1_2];

    /// Its text.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::V1_0 => "1.0",
            Self::V1_1 => "1.1",
            Self::V1_2 => "1.2",
        }
    }

    /// The newest one in an `accept-version` header. A client that sends none speaks 1.0.
    pub fn negotiate(accepted: Option<&str>) -> Option<Self> {
        let accepted = accepted.unwrap_or("1.0").split(',').map(str::trim);
        Self::ALL.into_iter().rfind(|version| accepted.clone().any(|it| it == version.as_str()))
    }
}

impl HeartBeat {
    /// Reads the header's value.
    pub fn parse(text: &str) -> Option<Self> {
        let (sends, wants) = text.split_once(',')?;
        Some(Self { sends: sends.trim().parse().ok()?, wants: wants.trim().parse().ok()? })
    }

    /// The longest that this end may be silent towards `other`, if they have agreed on any.
    pub fn towards(self, other: Self) -> Option<Duration> {
        let is_agreed = self.sends > 0 && other.wants > 0;
        is_agreed.then(|| Duration::from_millis(self.sends.max(other.wants).into()))
    }
}

impl std::fmt::Display for HeartBeat {
    fn fmt(&self, to: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(to, "{},{}", self.sends, self.wants)
    }
}

impl<'a> Frame<'a> {
    /// Its headers, unescaped, in order and with any repeats.
    pub fn headers(&self) -> impl DoubleEndedIterator<Item = (&'a str, &'a str)> + Clone + use<'a> {
        let head = self.head;
        self.spans.iter().map(move |span| (&head[span.name.clone()], &head[span.value.clone()]))
    }

    /// The first header called `name`, which is the one that counts.
    pub fn header(&self, name: &str) -> Option<&'a str> {
        let head = self.head.as_bytes();
        let span = self.spans.iter().find(|span| &head[span.name.clone()] == name.as_bytes())?;
        Some(&self.head[span.value.clone()])
    }
}

/// Whether the headers of a frame with `command` are escaped, in a version that escapes any.
pub(super) fn is_escaped(command: &[u8]) -> bool {
    !matches!(command, b"CONNECT" | b"CONNECTED")
}
