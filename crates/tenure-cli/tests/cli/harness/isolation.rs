//! Namespaces for scripts that are written as a user would write them.

use std::path::Path;

/// What follows it can use the usual ports, and can reach and signal only its own processes, which
/// end with it.
pub const ISOLATED: &str = "unshare --net --pid --mount-proc --kill-child";

/// A PostgreSQL URL for the server's socket in `folder`, which another network reaches too.
pub fn by_socket(url: &str, folder: &Path) -> String {
    url.replace("127.0.0.1", &folder.to_str().unwrap().replace('/', "%2F"))
}
