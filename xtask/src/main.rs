//! Server tests, the fault lab and benchmarks.

fn main() {}
