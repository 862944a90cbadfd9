//! Proof that all of a dead node's commands are gone.
//!
//! The node marks a byte of a shared file before each command starts. When the node dies, each guard
//! kills its tree and then clears its byte. A *sentinel*, a guard without a command, waits for the
//! file to be clear and then tells the store. A guard that dies with the node clears nothing, so
//! there is no proof, and the leases lapse.

use std::fs::File;
use std::io;
use std::os::fd::RawFd;
use std::os::unix::fs::FileExt;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::linux;

/// One guard's byte, in the file that it inherits as `file`.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Mark {
    pub file: RawFd,
    pub offset: u64,
}

pub struct Roll(pub File);

impl Roll {
    pub fn new() -> io::Result<Self> {
        linux::private_file("").map(|(file, _)| Self(file))
    }

    pub fn inherit(file: RawFd) -> io::Result<Self> {
        linux::inherit(file, "/memfd:").map(|file| Self(file.into()))
    }

    pub fn set(&self, offset: u64, running: bool) -> io::Result<()> {
        self.0.write_all_at(&[running.into()], offset)
    }

    /// Returns whether it came clear within `limit`.
    pub async fn cleared(&self, limit: Duration) -> bool {
        let wait = async {
            while !self.is_clear().unwrap_or(false) {
                tokio::time::sleep(Duration::from_millis(1)).await;
            }
        };
        tokio::time::timeout(limit, wait).await.is_ok()
    }

    fn is_clear(&self) -> io::Result<bool> {
        let mut marks =
            vec![0; usize::try_from(self.0.metadata()?.len()).map_err(io::Error::other)?];
        self.0.read_exact_at(&mut marks, 0)?;
        Ok(marks.iter().all(|&mark| mark == 0))
    }
}
