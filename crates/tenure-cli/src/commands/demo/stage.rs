//! The demo's folder and processes, none of which outlasts it.
//!
//! The nodes die with this process, and their guards then end their commands. They log to one
//! pipe, whose reader, the janitor, removes the folder when the last writer is gone. So the same
//! steps clean up after any end, `kill -9` included. A run of the job has no part in that: it is
//! one `echo`, and ends by itself.

use std::collections::BTreeMap;
use std::fs::{self, Permissions};
use std::io::{self, PipeWriter, Write};
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::Path;
use std::process::Stdio;

use tempfile::TempDir;
use tokio::net::unix::pipe;
use tokio::process::{Child, Command};

use crate::failure::{self, Failure, Result};
use crate::supervise::linux;

const FILES: [(&str, &str); 2] =
    [("tenure.toml", include_str!("tenure.toml")), ("crontab", include_str!("crontab"))];

const JANITOR: &str = r#"trap '' HUP INT QUIT TERM; cat >log; cd / && rm -rf -- "$1""#;

pub struct Stage {
    folder: TempDir,
    janitor: Child,
    log: PipeWriter,
    stdout: PipeWriter,
    nodes: BTreeMap<String, Child>,
}

impl Stage {
    /// Also returns what the nodes' services print.
    pub fn new() -> Result<(Self, pipe::Receiver)> {
        let folder = tempfile::Builder::new()
            .prefix("tenure-demo-")
            .permissions(Permissions::from_mode(0o700))
            .tempdir()
            .map_err(|error| {
                Failure::usage(format!("cannot make a folder: {error}; set TMPDIR to another"))
            })?;
        let ((logged, log), (printed, stdout)) = (io::pipe()?, io::pipe()?);
        let mut janitor = apart("/bin/sh".as_ref(), folder.path());
        janitor.args(["-c", JANITOR, "tenure-demo"]).arg(folder.path());
        let janitor = janitor.stdin(logged).stdout(Stdio::null()).stderr(Stdio::null()).spawn()?;
        for (name, text) in FILES {
            let mut options = fs::OpenOptions::new();
            let file = options.write(true).create_new(true).mode(0o600);
            file.open(folder.path().join(name))?.write_all(text.as_bytes())?;
        }
        let stage = Self { folder, janitor, log, stdout, nodes: BTreeMap::new() };
        Ok((stage, pipe::Receiver::from_owned_fd(printed.into())?))
    }

    pub fn store(&self) -> String {
        format!("sqlite:{}", self.folder.path().join("store.db").display())
    }

    pub fn start(&mut self, label: &str) -> Result<()> {
        let mut node = apart(&std::env::current_exe()?, self.folder.path());
        node.args(["serve", "--config", "tenure.toml", "--id", label]);
        node.stdin(Stdio::null()).stdout(self.stdout.try_clone()?).stderr(self.log.try_clone()?);
        linux::die_with_parent(node.as_std_mut());
        self.nodes.insert(label.to_owned(), node.spawn()?);
        Ok(())
    }

    /// Sends KILL to a node, and returns its process id.
    pub fn kill(&mut self, label: &str) -> Result<u32> {
        let not_ours =
            || Failure::new(failure::OTHER, format!("{label} is not the demo's to kill"));
        let node = self.nodes.get_mut(label).ok_or_else(not_ours)?;
        let id = node.id().ok_or_else(not_ours)?;
        node.start_kill()?;
        // The runtime reaps it.
        self.nodes.remove(label);
        Ok(id)
    }

    /// What the nodes said last, for when they do not do as expected.
    pub fn last_words(&self) -> String {
        let log = fs::read_to_string(self.folder.path().join("log")).unwrap_or_default();
        log.lines().last().unwrap_or("nothing").to_owned()
    }

    /// Returns when the nodes, the service and the folder are gone.
    pub async fn clear(self) -> Result<()> {
        let Self { mut janitor, log, nodes, folder: _folder, .. } = self;
        for mut node in nodes.into_values() {
            _ = node.kill().await;
        }
        drop(log);
        janitor.wait().await?;
        Ok(())
    }
}

/// A process that neither the user's settings nor the terminal's signals reach.
fn apart(program: &Path, folder: &Path) -> Command {
    let mut command = Command::new(program);
    let kept = std::env::vars_os().filter(|(name, _)| name == "PATH" || name == "HOME");
    command.env_clear().envs(kept).current_dir(folder).process_group(0);
    command
}
