//! One test's home folder, store and processes.

use std::cell::Cell;
use std::fs;
use std::path::{Path, PathBuf};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::process::read_text;
use super::{Launch, Process, TENURE, until};

/// Dropping it kills every process that it started, and fails the test if two scripts overlapped.
pub struct Site {
    pub url: String,
    /// Where its nodes and proxies listen for queue clients.
    pub host: String,
    home: PathBuf,
    launched: Cell<usize>,
    _folder: TempDir,
}

impl Site {
    pub fn sqlite() -> Self {
        let mut site = Self::on("");
        site.url = format!("sqlite:{}", site.path("store.db").display());
        site
    }

    pub fn postgres() -> Self {
        Self::on(&tenure_lab::shared_database())
    }

    /// Without TLS, so that a relay can tell the calls apart.
    pub fn mariadb() -> Self {
        Self::on(&(tenure_lab::shared_mysql_database() + "?ssl-mode=DISABLED"))
    }

    pub fn on(url: &str) -> Self {
        // In memory, a commit does not wait for a disk that others keep busy.
        let folder = tempfile::tempdir_in("/dev/shm").or_else(|_| tempfile::tempdir()).unwrap();
        let home = folder.path().canonicalize().unwrap();
        let (url, host) = (url.to_owned(), tenure_lab::own_host().to_string());
        let site = Self { url, host, home, launched: Cell::new(0), _folder: folder };
        site.write("prelude.sh", include_str!("prelude.sh"));
        // Hides the host's own config file.
        site.write(".config/tenure/config.toml", "");
        site
    }

    pub fn home(&self) -> &Path {
        &self.home
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.home.join(name)
    }

    pub fn read(&self, name: &str) -> String {
        read_text(&self.path(name))
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, contents).unwrap();
    }

    /// Any program, with `tenure` on its path.
    pub fn program(&self, words: &str) -> Launch {
        Launch::new(self, &[]).words(words)
    }

    pub fn shell(&self, script: &str) -> Launch {
        self.program("sh -c").arg(script)
    }

    pub fn tenure(&self, words: &str) -> Launch {
        self.program("").arg(TENURE).words(words)
    }

    /// `tenure run job`, still without its command.
    pub fn run(&self, label: &str, ttl: &str) -> Launch {
        self.tenure("run job --ttl").arg(ttl).label(label)
    }

    /// `tenure lock job`, still without its command.
    pub fn lock(&self, label: &str, ttl: &str) -> Launch {
        self.tenure("lock job --ttl").arg(ttl).label(label)
    }

    /// A member that waits for `job`, and then runs until it is stopped.
    #[track_caller]
    pub fn standby(&self, label: &str, ttl: &str) -> Process {
        let standby = self.run(label, ttl).script("begin; idle").start();
        standby.logged("waiting for 'job'");
        standby
    }

    #[track_caller]
    pub fn owner(&self, name: &str) -> Value {
        self.tenure("owner --json").arg(name).finish().json()
    }

    #[track_caller]
    pub fn await_standbys(&self, name: &str, labels: &[&str]) {
        until(&format!("{labels:?} stand by"), || self.owner(name)["standbys"] == json!(labels));
    }

    #[track_caller]
    pub fn is_live(&self, name: &str, token: u64) -> bool {
        let check = self.tenure("check").arg(name).arg(token.to_string()).finish();
        assert!(matches!(check.status, Some(0 | 1)), "{check:#?}");
        check.status == Some(0)
    }

    /// Every live process that descends from this site's, whoever its parent is by now.
    pub fn processes(&self) -> Vec<u32> {
        let mark = format!("HOME={}\0", self.home.display());
        let is_ours = |entry: &fs::DirEntry| match read_text(&entry.path().join("environ")) {
            // In the middle of an `exec` there is none.
            none if none.is_empty() => {
                fs::read_link(entry.path().join("cwd")).is_ok_and(|it| it == self.home)
            }
            environment => environment.contains(&mark),
        };
        let entries = fs::read_dir("/proc").unwrap().flatten();
        let id = |entry: &fs::DirEntry| entry.file_name().to_str()?.parse().ok();
        entries.filter_map(|entry| id(&entry).filter(|_| is_ours(&entry))).collect()
    }

    pub(super) fn new_logs(&self) -> (PathBuf, PathBuf) {
        let number = self.launched.replace(self.launched.get() + 1);
        (self.path(&format!("{number}.out")), self.path(&format!("{number}.err")))
    }

    fn show_logs(&self) {
        eprintln!("--- journal\n{}", self.read("journal"));
        for number in 0..self.launched.get() {
            let log = self.read(&format!("{number}.err"));
            if !log.is_empty() {
                eprintln!("--- stderr of process {number}\n{log}");
            }
        }
    }
}

impl Drop for Site {
    fn drop(&mut self) {
        let overlaps = self.take_overlaps();
        until("the test's processes are gone", || {
            let left = self.processes();
            for id in left.iter().filter_map(|id| Pid::from_raw(id.cast_signed())) {
                _ = kill_process(id, Signal::KILL);
            }
            left.is_empty()
        });
        if std::thread::panicking() || !overlaps.is_empty() {
            self.show_logs();
        }
        if !std::thread::panicking() {
            assert_eq!(overlaps, "", "these started while another's processes were alive");
        }
    }
}
