//! What the fault lab and the benchmark need of any store's server.

use anyhow::Result;

/// A store's server on loopback. It keeps its data and its ports from one start to the next.
pub trait Server: Send {
    /// Tenure's URL for it.
    fn url(&self) -> String;

    /// The ports that clients reach it on.
    fn ports(&self) -> Vec<u16>;

    /// Ends it with SIGKILL.
    fn kill(&mut self) -> Result<()>;

    /// Starts it again after [`Server::kill`], and returns once it answers.
    fn revive(&mut self) -> Result<()>;

    /// All that it has logged.
    fn log(&self) -> Result<String>;
}
