//! The seeded simulator, the model check and the history checker.

pub mod history;
