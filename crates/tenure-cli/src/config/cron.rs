//! The `[cron]` table.

use std::path::{Path, PathBuf};

use serde::Deserialize;

use super::Span;
use crate::crontab::Source;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct CronConfig {
    crontabs: Vec<PathBuf>,
    system_crontabs: Vec<PathBuf>,
    pub shadow: bool,
    pub shutdown_wait: Option<Span>,
}

impl CronConfig {
    /// Relative paths start from `folder`.
    pub fn sources(&self, folder: &Path) -> Vec<Source> {
        Source::all(folder, &self.crontabs, &self.system_crontabs)
    }
}
