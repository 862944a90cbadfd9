//! Describing a process before it starts.

use std::ffi::OsStr;
use std::fs::File;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use super::{Finished, Process, Site, TENURE};

/// However the tests were started, a process gets its own session and the usual signals, and it
/// does not outlive a test run that is killed. Each of these replaces itself with the next.
const LAUNCHERS: [&str; 5] = ["env", "--default-signal", "setpriv", "--pdeathsig", "KILL"];

#[must_use]
pub struct Launch {
    command: Command,
    stdout: PathBuf,
    stderr: PathBuf,
}

impl Launch {
    pub(super) fn new(site: &Site, setsid_options: &[&str]) -> Self {
        let (stdout, stderr) = site.new_logs();
        let programs = std::path::Path::new(TENURE).parent().unwrap().display();
        let mut command = Command::new("setsid");
        command.args(setsid_options).args(LAUNCHERS).current_dir(site.home()).env_clear();
        command
            .env("PATH", format!("{programs}:{}", std::env::var("PATH").unwrap()))
            .env("HOME", site.home())
            .env("TENURE_STORE", &site.url)
            .env("WORK", "work")
            .env("WHO", "someone");
        command.stdin(Stdio::null());
        command.stdout(File::create(&stdout).unwrap()).stderr(File::create(&stderr).unwrap());
        Self { command, stdout, stderr }
    }

    /// Arguments, split at spaces.
    pub fn words(self, words: &str) -> Self {
        words.split_whitespace().fold(self, Self::arg)
    }

    pub fn arg(mut self, argument: impl AsRef<OsStr>) -> Self {
        self.command.arg(argument);
        self
    }

    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.command.env(name, value);
        self
    }

    pub fn without(mut self, name: &str) -> Self {
        self.command.env_remove(name);
        self
    }

    pub fn store(self, url: &str) -> Self {
        self.env("TENURE_STORE", url)
    }

    pub fn label(self, label: &str) -> Self {
        self.env("TENURE_ID", label).env("WHO", label)
    }

    /// The command to supervise: a script that has the functions of `prelude.sh`.
    pub fn script(self, script: &str) -> Self {
        self.words("-- sh -c").arg(format!(". \"$HOME/prelude.sh\"; {script}"))
    }

    pub fn stdin(mut self, stdin: impl Into<Stdio>) -> Self {
        self.command.stdin(stdin);
        self
    }

    pub fn stdout(mut self, stdout: impl Into<Stdio>) -> Self {
        self.command.stdout(stdout);
        self
    }

    pub fn stderr(mut self, stderr: impl Into<Stdio>) -> Self {
        self.command.stderr(stderr);
        self
    }

    pub fn start(mut self) -> Process {
        Process::new(self.command.spawn().expect("setsid starts"), self.stdout, self.stderr)
    }

    #[track_caller]
    pub fn finish(self) -> Finished {
        self.start().finish()
    }
}
