//! Runs programs, and servers that do not outlive the test.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::{OpenOptionsExt, chown};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use rustix::process::{Pid, Signal, geteuid, kill_process};
use tempfile::TempDir;

use crate::wait::poll;

const NOBODY: u32 = 65534;
pub(crate) const PATIENCE: Duration = Duration::from_secs(120);

/// The user and group that servers run as, if not the caller's: they refuse to run as root.
fn server_account() -> Option<u32> {
    geteuid().is_root().then_some(NOBODY)
}

/// A temporary folder that belongs to the servers' account.
pub(crate) fn server_folder() -> Result<TempDir> {
    let folder = tempfile::Builder::new().prefix("tenure-lab-").tempdir()?;
    chown(folder.path(), server_account(), server_account())?;
    Ok(folder)
}

/// Writes a file that only the servers' account can read.
pub(crate) fn write_server_file(path: &Path, contents: &str) -> Result<()> {
    File::options()
        .write(true)
        .create(true)
        .truncate(true)
        .mode(0o600)
        .open(path)?
        .write_all(contents.as_bytes())?;
    Ok(chown(path, server_account(), server_account())?)
}

/// A command that the developer's own `PG*` variables, home folder and locale do not affect.
pub(crate) fn command(program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new(program);
    command.env_clear().env("PATH", "/usr/sbin:/usr/bin:/sbin:/bin").env("HOME", "/nonexistent");
    command.current_dir("/").stdin(Stdio::null());
    command
}

/// Like [`command`], under the servers' account.
pub(crate) fn server_command(program: impl AsRef<OsStr>) -> Command {
    let mut command = command(program);
    if let Some(account) = server_account() {
        command.uid(account).gid(account);
    }
    command
}

/// Runs a command to its end and returns what it printed.
pub(crate) fn run(command: &mut Command) -> Result<String> {
    let program = command.get_program().display().to_string();
    let output = command.output().with_context(|| format!("cannot run {program}"))?;
    ensure!(
        output.status.success(),
        "{program} failed: {}",
        String::from_utf8_lossy(&output.stderr).trim_end()
    );
    Ok(String::from_utf8(output.stdout)?)
}

/// A running server.
pub(crate) struct Server {
    child: Child,
    log: PathBuf,
    log_start: usize,
    on_drop: Signal,
    _parent_thread: mpsc::Sender<()>,
}

impl Server {
    /// Starts `program`, which gets the signal `last_resort` on drop or when this process dies.
    pub fn spawn(
        program: &Path,
        arguments: &[String],
        log: &Path,
        last_resort: (&str, Signal),
    ) -> Result<Self> {
        Self::spawn_with(server_command("setpriv"), program, arguments, log, last_resort)
    }

    /// Like [`Server::spawn`], under the caller's account, which can read the tools folder.
    pub fn spawn_as_caller(
        program: &Path,
        arguments: &[String],
        log: &Path,
        last_resort: (&str, Signal),
    ) -> Result<Self> {
        // Linux shares processors out by session, and the server must not queue behind its clients.
        let arguments = [&[program.display().to_string()], arguments].concat();
        Self::spawn_with(command("setpriv"), Path::new("setsid"), &arguments, log, last_resort)
    }

    fn spawn_with(
        mut command: Command,
        program: &Path,
        arguments: &[String],
        log: &Path,
        last_resort: (&str, Signal),
    ) -> Result<Self> {
        let output = File::options().create(true).append(true).open(log)?;
        let log_start = output.metadata()?.len().try_into()?;
        command.args(["--pdeathsig", last_resort.0, "--"]).arg(program).args(arguments);
        command.stdout(output.try_clone()?).stderr(output);

        // The parent-death signal follows the spawning thread, so that thread must last as long as the server.
        let (parent_thread, released) = mpsc::channel();
        let (report, spawned) = mpsc::channel();
        thread::spawn(move || {
            let _ = report.send(command.spawn());
            let _ = released.recv();
        });
        let child = spawned.recv()?.context("cannot run setpriv; install util-linux")?;
        Ok(Self {
            child,
            log: log.to_owned(),
            log_start,
            on_drop: last_resort.1,
            _parent_thread: parent_thread,
        })
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// What the server has logged since it was started.
    pub fn log(&self) -> String {
        let all = fs::read(&self.log).unwrap_or_default();
        String::from_utf8_lossy(all.get(self.log_start..).unwrap_or_default()).into_owned()
    }

    pub fn wait_until_ready(&mut self, is_ready: impl Fn(&Self) -> bool) -> Result<()> {
        let outcome = poll(PATIENCE, || {
            if self.has_ended() { Some(false) } else { is_ready(self).then_some(true) }
        });
        if outcome != Some(true) {
            bail!("the server did not start:\n{}", self.log());
        }
        Ok(())
    }

    /// Signals the server and waits for it to end.
    pub fn end(&mut self, signal: Signal) -> Result<()> {
        self.end_within(signal, PATIENCE)
    }

    pub fn signal(&mut self, signal: Signal) -> Result<()> {
        // Until it is reaped, the child's id cannot have passed to another process.
        if !self.has_ended() {
            kill_process(Pid::from_child(&self.child), signal)?;
        }
        Ok(())
    }

    pub fn end_within(&mut self, signal: Signal, limit: Duration) -> Result<()> {
        self.signal(signal)?;
        let ended = poll(limit, || self.has_ended().then_some(()));
        ended.with_context(|| format!("the server did not stop:\n{}", self.log()))
    }

    /// Like [`Server::end`], but kills the children for which the server still waits after a second.
    pub fn end_with_children(&mut self, signal: Signal) -> Result<()> {
        if self.end_within(signal, Duration::from_secs(1)).is_ok() {
            return Ok(());
        }
        let list = format!("/proc/{0}/task/{0}/children", self.id());
        let ended = poll(PATIENCE, || {
            let children = fs::read_to_string(&list).unwrap_or_default();
            let children = children.split(' ').filter_map(|id| Pid::from_raw(id.parse().ok()?));
            children.for_each(|child| _ = kill_process(child, Signal::KILL));
            self.has_ended().then_some(())
        });
        ended.with_context(|| format!("the server did not stop:\n{}", self.log()))
    }

    fn has_ended(&mut self) -> bool {
        !matches!(self.child.try_wait(), Ok(None))
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        if self.end(self.on_drop).is_err() {
            let _ = self.child.kill();
            let _ = self.child.wait();
        }
    }
}
