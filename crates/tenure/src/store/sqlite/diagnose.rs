//! What about a SQLite file's place helps or harms Tenure. Opening it has already refused the worst.

use std::path::Path;

use crate::basis::Finding;

/// Room for the write-ahead log to reach its checkpoint several times over.
const LEAST_FREE_BYTES: u64 = 32 << 20;

pub fn place(path: &Path) -> Vec<Finding> {
    let free = rustix::fs::statvfs(path).map(|disk| disk.f_bavail.saturating_mul(disk.f_frsize));
    let space = match free {
        Ok(free) if free >= LEAST_FREE_BYTES => {
            Finding::ok("space", format!("{} MiB free", free >> 20))
        }
        Ok(free) => Finding::warning(
            "space",
            format!("only {} KiB free", free >> 10),
            "free some space: on a full disk heartbeats fail and leases lapse",
        ),
        Err(error) => Finding::warning("space", error.to_string(), "check the disk"),
    };
    let found = format!("{} opens, and covers this host only", path.display());
    vec![Finding::ok("store", found), Finding::ok("file system", "it is local"), space]
}
