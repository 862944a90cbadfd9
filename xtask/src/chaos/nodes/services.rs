//! The services, and the config file that all nodes share.

use std::fs;
use std::path::PathBuf;

use anyhow::Result;
use fastrand::Rng;
use serde_json::json;

use crate::chaos::counter::Counters;
use crate::chaos::host;

/// Each service, and its rules.
pub const SERVICES: [(&str, &str); 5] = [
    ("anywhere", ""),
    ("staying", "prefer = 'host1'"),
    // A service does not fail back to a node that has given up on it.
    (HOMING, "prefer = 'host0'\nfailback = '500ms'\nrestarts = 1000"),
    ("recovering", "prefer = 'host1'\nfailback = '1s'\npolicy = 'failure-recovery'"),
    (STRAYING, ""),
];

/// The service that no operator moves, so that it always returns to its preferred host.
pub const HOMING: &str = "homing";
pub const HOME: &str = "host0";

/// The service whose command has a descendant outside its process group, and its candidates.
pub const STRAYING: &str = "straying";
pub const STRAYING_HOSTS: [usize; 2] = [2, 3];

pub struct ConfigFile {
    pub path: PathBuf,
    /// Of each service's worker. A new one changes the command, so a reload restarts it.
    seeds: [u32; SERVICES.len()],
}

impl ConfigFile {
    pub fn create(path: PathBuf, counters: &Counters, rng: &mut Rng) -> Result<Self> {
        let file = Self { path, seeds: SERVICES.map(|_| rng.u32(..)) };
        file.write(counters)?;
        Ok(file)
    }

    pub fn change_one_command(&mut self, counters: &Counters, rng: &mut Rng) -> Result<()> {
        self.seeds[rng.usize(..SERVICES.len())] = rng.u32(..);
        self.write(counters)
    }

    fn write(&self, counters: &Counters) -> Result<()> {
        let mut text = String::new();
        for ((name, rules), seed) in SERVICES.into_iter().zip(self.seeds) {
            let mut command = counters.worker(seed);
            text += &format!("[service.{name}]\n{rules}\n");
            if name == STRAYING {
                command.push("--stray".into());
                text += &format!("candidates = {}\n", json!(STRAYING_HOSTS.map(host::name)));
            }
            // A JSON list of strings is TOML too.
            let command = json!(Vec::from_iter(command.iter().map(|it| it.to_string_lossy())));
            text += &format!("command = {command}\n");
            text += "stop_timeout = '400ms'\nrestart_delay = '100ms'\n\n";
        }
        // A node may be reading it.
        let next = self.path.with_extension("next");
        fs::write(&next, text)?;
        Ok(fs::rename(next, &self.path)?)
    }
}
