//! Waiting for a condition instead of sleeping for a guess.

use std::thread;
use std::time::{Duration, Instant};

/// Calls `check` until it gives a value.
///
/// # Panics
///
/// With `what` in the message, if `limit` passes first.
#[track_caller]
pub fn wait_until<T>(what: &str, limit: Duration, check: impl FnMut() -> Option<T>) -> T {
    match poll(limit, check) {
        Some(value) => value,
        None => panic!("gave up after {limit:?} waiting until {what}"),
    }
}

pub(crate) fn poll<T>(limit: Duration, mut check: impl FnMut() -> Option<T>) -> Option<T> {
    let start = Instant::now();
    loop {
        // Read before the check, so that a thread that was not scheduled for a while still gets a last look.
        let waited = start.elapsed();
        let found = check();
        if found.is_some() || waited >= limit {
            return found;
        }
        thread::sleep((waited / 10).clamp(Duration::from_millis(1), Duration::from_millis(25)));
    }
}
