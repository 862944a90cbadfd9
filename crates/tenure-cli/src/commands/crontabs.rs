//! A node's crontabs: loading them, and noticing when they change.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use tenure::cron::{Crontab, Notice, Outcome};
use tenure::node::Node;

use crate::args::Crontabs;
use crate::config::ConfigFile;
use crate::crontab::{self, Contents, Purpose, Runner, Source, Stamp};
use crate::failure::{Failure, Result};
use crate::log;

/// How often the files are looked at. A change counts once it has stood for this long, so that a
/// file is not read while it is being written.
const LOOK_EVERY: Duration = Duration::from_secs(1);

pub struct Loader {
    options: Crontabs,
    pub runner: Arc<Runner>,
    in_force: RefCell<Choices>,
    /// Which files of the running crontab were blank.
    was_blank: RefCell<BTreeMap<PathBuf, bool>>,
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
    is_blank: BTreeMap<PathBuf, bool>,
}

impl Loaded {
    fn is_all_blank(&self) -> bool {
        self.is_blank.values().all(|&is_blank| is_blank)
    }
}

impl Loader {
    pub fn new(options: Crontabs, runner: Arc<Runner>) -> Self {
        Self {
            options,
            runner,
            in_force: RefCell::default(),
            was_blank: RefCell::default(),
            read: RefCell::default(),
        }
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
                Ok(loaded) => match self.emptied(&loaded) {
                    Some(what) => {
                        log::warn(format!(
                            "{what} is now empty; the running crontab stays in force until a HUP"
                        ));
                    }
                    None => node.set_crontab(self.adopt(loaded)),
                },
                Err(failure) => log::warn(format!("{failure}; the running crontab stays in force")),
            }
        }
    }

    /// What a node starts with. A blank crontab would displace the one in force, so the node goes
    /// without until its files change.
    pub fn adopt_first(&self, loaded: Loaded) -> Option<Crontab> {
        if !loaded.is_all_blank() {
            return Some(self.adopt(loaded));
        }
        log::warn("the crontab is empty; this node has none until that changes, or until a HUP");
        self.in_force.replace(loaded.choices);
        None
    }

    pub fn adopt(&self, Loaded { choices, crontab, count, is_blank }: Loaded) -> Crontab {
        let mode = if choices.shadow { "; in shadow mode, none of them runs" } else { "" };
        log::info(format!("read the crontab: version {}, jobs: {count}{mode}", crontab.version()));
        self.in_force.replace(choices);
        self.was_blank.replace(is_blank);
        crontab
    }

    /// What has lost all of its text. One host's full disk must not end jobs in the whole cluster.
    fn emptied(&self, loaded: &Loaded) -> Option<String> {
        if loaded.is_all_blank() {
            return Some("the crontab".to_owned());
        }
        let was_blank = self.was_blank.borrow();
        let mut files = loaded.is_blank.iter();
        let found =
            files.find(|&(file, &is_blank)| is_blank && was_blank.get(file) == Some(&false));
        found.map(|(file, _)| file.display().to_string())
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
        let Contents { entries, is_blank } = crontab::read(&choices.sources, Purpose::Run)?;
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
            is_blank,
        })
    }
}

/// `--quiet` keeps what went wrong, and what shadow mode is there to show.
pub fn log_notice(notice: &Notice) {
    let is_routine = match notice {
        Notice::Recorded(record) => matches!(record.outcome, Outcome::Succeeded | Outcome::Skipped),
        Notice::Version { in_force, own } => in_force == own,
        Notice::WouldRun { .. } | Notice::Unplaced { .. } => false,
        _ => true,
    };
    if is_routine { log::info(notice) } else { log::warn(notice) }
}
