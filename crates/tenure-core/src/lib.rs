//! Tenure's decisions, as state machines without I/O, clocks or randomness.
