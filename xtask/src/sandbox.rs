//! Runs a task again in network, PID, mount and IPC namespaces of its own.
//!
//! In there it can neither reach nor signal anything of the machine's, and when it ends, however it
//! ends, the kernel removes its processes, links and firewall rules.

use std::env;
use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use tempfile::TempDir;
use tokio::signal::unix::{SignalKind, signal};

use crate::process::run;

const FOLDER: &str = "XTASK_FOLDER";
const BINARY: &str = "XTASK_BINARY";
const OUTER_NAMESPACES: &str = "XTASK_OUTER_NAMESPACES";
/// They say where the servers' programs are.
const PASSED_ON: [&str; 3] =
    ["TENURE_LAB_TOOLS", "TENURE_TEST_MYSQL_BIN", "TENURE_TEST_POSTGRES_BIN"];

/// The shell stays as process 1, which has to reap orphans. libfaketime leaves files in /dev/shm.
const INIT: &str = r#"mount -t tmpfs tmpfs /dev/shm && "$@"; exit $?"#;

/// The view from outside.
pub struct Sandbox {
    folder: TempDir,
    command: Command,
}

/// Proof of being inside.
pub struct Inside {
    /// For the run's own files.
    pub folder: PathBuf,
    /// The `tenure` under test.
    pub binary: PathBuf,
}

impl Sandbox {
    /// Prepares to run `xtask` with this process's arguments.
    pub fn new(xtask: &Path, binary: &Path) -> Result<Self> {
        let binary = fs::canonicalize(binary).with_context(|| binary.display().to_string())?;
        let folder = tempfile::Builder::new().prefix("tenure-xtask-").tempdir()?;
        // Under root, the servers run as another user.
        fs::set_permissions(folder.path(), Permissions::from_mode(0o755))?;
        // Copies, so that a build during the run changes nothing.
        let [own_xtask, own_binary] = ["xtask", "tenure"].map(|name| folder.path().join(name));
        fs::copy(xtask, &own_xtask)?;
        fs::copy(binary, &own_binary)?;

        let mut command = Command::new("setpriv");
        command.args(["--pdeathsig", "KILL", "unshare"]);
        if !rustix::process::geteuid().is_root() {
            command.args(["--user", "--map-current-user", "--keep-caps"]);
        }
        command.args(["--net", "--ipc", "--pid", "--mount-proc", "--kill-child"]);
        command.args(["sh", "-c", INIT, "sh"]).arg(own_xtask).args(env::args_os().skip(1));
        // The developer's own settings must not reach the members.
        let path = format!("{}:/usr/sbin:/sbin", env::var("PATH")?);
        command.env_clear().env("PATH", path).env("TMPDIR", folder.path());
        command.envs(env::vars_os().filter(|(name, _)| PASSED_ON.iter().any(|it| name == it)));
        let config = folder.path().join("config.toml");
        fs::write(&config, "")?;
        command.env("TENURE_CONFIG", config).env(FOLDER, folder.path()).env(BINARY, own_binary);
        command.env(OUTER_NAMESPACES, namespaces()?.join(" "));
        Ok(Self { folder, command })
    }

    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    pub fn env(&mut self, name: &str, value: &Path) {
        self.command.env(name, value);
    }

    /// Runs the task to its end. A signal to stop is an error.
    pub fn run(self) -> Result<Ended> {
        let Self { folder, command } = self;
        let status = crate::runtime()?.block_on(async {
            let mut interrupt = signal(SignalKind::interrupt())?;
            let mut terminate = signal(SignalKind::terminate())?;
            let mut hangup = signal(SignalKind::hangup())?;
            // In a group of its own, the task does not take Ctrl-C for a fault.
            let child = tokio::process::Command::from(command).process_group(0).spawn();
            let mut child = child.context("cannot run setpriv; install util-linux")?;
            tokio::select! {
                status = child.wait() => return Ok(status?),
                _ = interrupt.recv() => {}
                _ = terminate.recv() => {}
                _ = hangup.recv() => {}
            }
            child.kill().await?;
            // The kernel is still ending processes, which may write to the folder.
            tokio::time::sleep(Duration::from_millis(500)).await;
            bail!("interrupted")
        })?;
        Ok(Ended { status, folder })
    }
}

/// A task's end, and its files, which go when this is dropped.
pub struct Ended {
    pub status: ExitStatus,
    pub folder: TempDir,
}

impl Inside {
    /// `None` in the process that the user started.
    pub fn enter() -> Result<Option<Self>> {
        let Ok(outer) = env::var(OUTER_NAMESPACES) else { return Ok(None) };
        let is_apart = namespaces()?.iter().all(|own| !outer.contains(own));
        let under_init = rustix::process::getppid().is_some_and(|parent| parent.is_init());
        ensure!(is_apart && under_init, "{OUTER_NAMESPACES} is set outside a sandbox; unset it");
        // The inherited process group has no id in here.
        rustix::process::setsid()?;
        run(Command::new("ip").args(["link", "set", "lo", "up"]))?;
        Ok(Some(Self { folder: env::var(FOLDER)?.into(), binary: env::var(BINARY)?.into() }))
    }
}

fn namespaces() -> Result<Vec<String>> {
    let name = |kind| Ok(fs::read_link(format!("/proc/self/ns/{kind}"))?.display().to_string());
    ["net", "pid"].into_iter().map(name).collect()
}
