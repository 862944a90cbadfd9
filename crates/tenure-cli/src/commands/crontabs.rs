//! A node's crontabs: loading them, and noticing when they change.

use std::cell::RefCell;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use tenure::cron::{Crontab, Notice, Outcome};
use tenure::node::Node;

use crate::args::Crontabs;
use crate::config::ConfigFile;
use crate::crontab::{self, Runner, Source, Stamp};
use crate::failure::{Failure, Result};
use crate::log;

/// How often the files are looked at. A change counts once it has stood for this long, so that a
/// file is not read while it is being written.
const LOOK_EVERY: Duration = Duration::from_secs(1);

pub struct Loader {
    options: Crontabs,
    pub runner: Arc<Runner>,
    in_force: RefCell<Choices>,
    /// The files as they were when last read, whether or not they were taken.
    read: RefCell<Stamp>,
}

/// What the options and the config file say together.
#[derive(Clone, Default)]
struct Choices {
    sources: Vec<Source>,
    shadow: bool,
    shutdown_wait: Option<Duration>,
}

/// A crontab that is read, and not yet in force.
pub struct Loaded {
    choices: Choices,
    crontab: Crontab,
    count: usize,
}

impl Loader {
    pub fn new(options: Crontabs, runner: Arc<Runner>) -> Self {
        Self { options, runner, in_force: RefCell::default(), read: RefCell::default() }
    }

    /// `None` for a node without a crontab.
    pub fn load(&self, file: &ConfigFile) -> Result<Option<Loaded>> {
        let (options, config) = (&self.options, file.cron()?);
        let named = Source::all(Path::new(""), &options.crontab, &options.system_crontab);
        let choices = Choices {
            sources: if named.is_empty() { config.sources(file.folder()) } else { named },
            shadow: options.shadow || config.shadow,
            shutdown_wait: options.shutdown_wait.or(config.shutdown_wait.map(|span| span.0)),
        };
        match (choices.sources.is_empty(), self.in_force.borrow().sources.is_empty()) {
            (true, true) if options.shadow => Err(Failure::usage("--shadow needs a crontab")),
            (true, true) => Ok(None),
            // An empty crontab would be put in force for every node.
            (true, false) => Err(Failure::usage("giving up the last crontab needs a restart")),
            (false, _) => self.read(choices).map(Some),
        }
    }

    /// Reads the files again whenever they change. It never returns.
    pub async fn follow(&self, node: &Node) {
        loop {
            self.changed().await;
            let choices = self.in_force.borrow().clone();
            match self.read(choices) {
                // One host's full disk must not end the jobs of the whole cluster.
                Ok(_) if self.read.borrow().is_blank() => {
                    log::warn(
                        "the crontab is now empty; the running one stays in force until a HUP",
                    );
                }
                Ok(loaded) => node.set_crontab(self.adopt(loaded)),
                Err(failure) => log::warn(format!("{failure}; the running crontab stays in force")),
            }
        }
    }

    pub fn adopt(&self, Loaded { choices, crontab, count }: Loaded) -> Crontab {
        let mode = if choices.shadow { "; in shadow mode, none of them runs" } else { "" };
        log::info(format!("read the crontab: version {}, jobs: {count}{mode}", crontab.version()));
        self.in_force.replace(choices);
        crontab
    }

    /// Resolves when the files differ from what was last read.
    async fn changed(&self) {
        let mut before = None;
        loop {
            tokio::time::sleep(LOOK_EVERY).await;
            let sources = self.in_force.borrow().sources.clone();
            if sources.is_empty() {
                continue;
            }
            // A file system that hangs must not hold up this thread, which renews the guards.
            let now = tokio::task::spawn_blocking(move || Stamp::of(&sources)).await.ok();
            if let Some(stamp) = now.as_ref().filter(|_| now == before)
                && self.read.replace(stamp.clone()) != *stamp
            {
                return;
            }
            before = now;
        }
    }

    fn read(&self, choices: Choices) -> Result<Loaded> {
        let running = &self.in_force.borrow().sources;
        running
            .iter()
            .filter(|it| choices.sources.contains(it))
            .try_for_each(Source::check_rereadable)?;
        let stamp = Stamp::of(&choices.sources);
        let entries = crontab::read(&choices.sources)?;
        let count = entries.len();
        let mut crontab = self.runner.crontab(entries)?;
        self.read.replace(stamp);
        if let Some(limit) = choices.shutdown_wait {
            crontab = crontab.shutdown_wait(limit);
        }
        Ok(Loaded {
            crontab: if choices.shadow { crontab.shadow() } else { crontab },
            choices,
            count,
        })
    }
}

/// `--quiet` keeps what went wrong, and what shadow mode is there to show.
pub fn log_notice(notice: &Notice) {
    let is_routine = match notice {
        Notice::Recorded(record) => matches!(record.outcome, Outcome::Succeeded | Outcome::Skipped),
        Notice::Version { in_force, own } => in_force == own,
        Notice::WouldRun { .. } => false,
        _ => true,
    };
    if is_routine { log::info(notice) } else { log::warn(notice) }
}
