//! The queue client against scripted servers.

mod calls;
mod program;
mod scripts;
mod server;

use std::time::Duration;

/// How long anything that must happen may take.
const PATIENCE: Duration = Duration::from_secs(30);
/// How long to watch for what must not.
const MOMENT: Duration = Duration::from_millis(100);
