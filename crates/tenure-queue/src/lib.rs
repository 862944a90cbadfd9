//! Tenure's queues, as state machines without I/O, clocks or randomness.
//!
//! ```text
//!   program ── Session ──STOMP── Session on the entry node ──STOMP or a channel── Broker ── store
//! ```
//!
//! A [`Session`](session::Session) numbers what its user does, remembers what is unconfirmed and
//! what it holds, and says all that again over each new link. The broker of a group answers each
//! number once. The two speak the [`protocol`], of which STOMP is only an encoding.
//!
//! Applications use `tenure::queue`, not this crate.

pub mod broker;
mod destination;
pub mod limits;
mod message;
pub mod protocol;
mod rights;
pub mod selector;
pub mod session;
pub mod stomp;
pub mod stored;

pub use destination::{Destination, DestinationError, DestinationKind, Group};
pub use message::{Attributes, Message, MessageError, Priority};
pub use rights::{Pattern, PatternError, Rights};
