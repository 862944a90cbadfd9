//! The seeded simulator, the model check and the history checker.
//!
//! The simulator and the model both run the production machines of `tenure-core`. See
//! `docs/contributing/simulation.md`.

mod clock;
pub mod history;
pub mod model;
mod oracle;
mod plan;
pub mod queues;
pub mod scale;
mod tally;
mod world;

pub use oracle::{Check, Violation};
pub use tally::{Deed, Excuse, Fault, Tally};
pub use world::{Report, runs_jobs, runs_nodes, simulate, simulate_without_leases, trace};

/// The command that runs `seed` again, and prints its trace.
pub fn replay_command(seed: u64) -> String {
    format!("cargo run --release -p tenure-sim -- --seed {seed} --trace")
}
