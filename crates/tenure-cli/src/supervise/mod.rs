//! Running a command under a lease, with two processes that cover for each other.
//!
//! The *wrapper* is the member: it renews the lease and passes on signals and each new end of
//! validity. Its child, the *guard*, owns the command's process tree and the deadline.
//!
//! | what fails | what ends the command |
//! |---|---|
//! | the wrapper dies | the guard, at once; it then tells the store |
//! | the wrapper freezes, or loses the store | the guard, before validity ends |
//! | the guard dies or freezes | the kernel, for the command's process group; the wrapper, for the rest |
//! | both | the kernel, for the command's process group |
//!
//! A node is the wrapper of all its services and jobs, each with a guard of its own.

mod chore;
mod crew;
pub mod guard;
mod job;
mod link;
pub mod linux;
mod pack;
mod plan;
mod protocol;
mod roll;
mod terminal;
mod tree;
mod wrapper;

use std::time::Duration;

pub use self::chore::{Account, Chore, Cut, Output};
pub use self::crew::{Crew, Done};
pub use self::pack::Pack;
pub use self::plan::{HealthCheck, Plan, shell};
pub use self::wrapper::Wrapper;

/// A command that ends sooner is not worth preparing the store for a quick handover.
const WARM_UP_AFTER: Duration = Duration::from_millis(50);

/// Ending a connection costs its server milliseconds, which the successor's claim needs first.
const LINGER: Duration = Duration::from_millis(25);
