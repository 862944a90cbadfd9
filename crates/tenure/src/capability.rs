//! What some stores can do beyond leases.

use std::fmt;

/// Something that not every store can do. Leases, tokens, elections, handovers and turns work on
/// all of them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Capability {
    /// It keeps [records](crate::records), which nodes, cron and queues need.
    Records,
    /// It checks a token inside your own SQL transaction. See [`fence`](crate::fence).
    SqlFence,
    /// It checks a grant as a comparison in your own etcd transaction.
    ComparisonFence,
    /// It has a producer whose writes the broker refuses once the grant has passed on.
    FencedProducer,
    /// Its own ecosystem's clients can stand in the same election.
    MixedElections,
    /// A standby hears of changes through watches, and does not poll.
    Watches,
}

impl Capability {
    /// Every capability.
    pub const ALL: [Self; 6] = [
        Self::Records,
        Self::SqlFence,
        Self::ComparisonFence,
        Self::FencedProducer,
        Self::MixedElections,
        Self::Watches,
    ];
}

impl fmt::Display for Capability {
    fn fmt(&self, to: &mut fmt::Formatter<'_>) -> fmt::Result {
        to.write_str(match self {
            Self::Records => "records for nodes, cron and queues",
            Self::SqlFence => "SQL fence",
            Self::ComparisonFence => "fence as a comparison",
            Self::FencedProducer => "fenced producer",
            Self::MixedElections => "mixed elections",
            Self::Watches => "watches",
        })
    }
}
