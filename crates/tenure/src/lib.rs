//! Leases, fencing tokens and leader election on a store that you already have.
//!
//! Open a [`Store`], pick a [`Cluster`] in it, and join as a [`Member`]. One heartbeat keeps all of
//! the member's leases. Each grant comes as a [`Guard`], whose token the store can check inside
//! your own transaction.
//!
//! ```no_run
//! use tenure::{LeaseConfig, Store};
//!
//! # async fn relay(_: tenure::Token) {}
//! # async fn example() -> tenure::Result<()> {
//! let store = Store::open("postgres://app@db/jobs").await?;
//! let member = store.cluster("default")?.join("host-a", LeaseConfig::default()).await?;
//!
//! // Runs in one place at a time, and stands by again whenever it loses the lease.
//! member.lead("relay", |term| relay(term.token())).await?;
//! # Ok(())
//! # }
//! ```
//!
//! | to | use |
//! |---|---|
//! | run a task while leading | [`Member::lead`] |
//! | take a lease, or wait for it | [`Member::try_acquire`], [`Member::acquire`] |
//! | stand in an election, or follow one | [`Member::stand`], [`Cluster::follow`] |
//! | find a lease's owner | [`Cluster::owner`], [`Cluster::lease`] |
//! | hear of missed heartbeats and losses | [`Member::events`] |
//! | fence your own writes | [`fence`] |
//! | test what happens on a loss | [`memory`] |
//! | keep services running across several processes | [`node`] |
//! | run scheduled jobs once across several processes | [`cron`] |
//! | add a store | [`basis`] |

pub mod basis;
mod capability;
mod clock;
mod cluster;
#[cfg(feature = "conformance")]
pub mod conformance;
pub mod cron;
mod election;
mod error;
#[cfg(feature = "etcd")]
pub mod etcd;
pub mod fence;
mod finding;
#[cfg(feature = "kafka")]
pub mod kafka;
mod member;
pub mod node;
mod os;
#[cfg(feature = "queues")]
pub mod queue;
pub mod records;
mod store;

pub use tenure_core::basis::{Grant, Lease, MemberInfo, StoreError, StoreErrorKind};
pub use tenure_core::member::Loss;
pub use tenure_core::{
    ConfigError, DurationError, Escaped, LeaseConfig, LeaseTiming, MemberId, Moment, Name,
    NameError, Token, format_duration, parse_duration, supervise,
};

pub use self::capability::Capability;
pub use self::clock::Clock;
pub use self::cluster::{Cluster, Scratch, Successor, shortest_lease};
pub use self::election::{Candidate, Election, Status, Statuses};
pub use self::error::{Error, Result};
pub use self::member::{
    Attempt, Guard, Measurement, Member, MemberEvent, MemberEvents, MemberOptions, Obstacle,
    Standby, Term, Worker,
};
pub use self::store::{Store, StoreKind, memory};

/// No user code runs under this crate's locks, so poison means that an invariant of ours broke.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().expect("a thread panicked inside tenure")
}

fn random<const BYTES: usize>() -> [u8; BYTES] {
    let mut bits = [0; BYTES];
    getrandom::fill(&mut bits).expect("the operating system provides randomness");
    bits
}

/// A new identity.
fn random_id() -> MemberId {
    MemberId::new(u128::from_ne_bytes(random()))
}

#[cfg(doctest)]
#[doc = include_str!("../../../docs/reference/library.md")]
#[doc = include_str!("../../../docs/reference/nodes.md")]
#[doc = include_str!("../../../README.md")]
struct ManualCompiles;

#[cfg(all(doctest, feature = "queues"))]
#[doc = include_str!("../../../docs/reference/client.md")]
struct ClientManualCompiles;

#[cfg(all(doctest, feature = "conformance", feature = "kafka"))]
#[doc = include_str!("../../../docs/contributing/README.md")]
#[doc = include_str!("../../../docs/stores/kafka.md")]
struct StoreManualsCompile;
