//! Crontabs: reading them as cron does, and running their lines as a node's jobs.

mod files;
mod identity;
mod lines;
mod mail;
mod options;
mod runner;
mod trust;
mod variables;

use std::collections::BTreeMap;
use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use tenure::Name;
use tenure::cron::{Options, Schedule};

pub use self::files::{Source, Stamp};
pub use self::runner::Runner;
use self::variables::Variables;
use crate::failure::{Failure, Result};

/// One line that runs a command.
pub struct Entry {
    pub file: Arc<Path>,
    pub line: usize,
    /// None for `@reboot`.
    pub schedule: Option<Schedule>,
    /// The user column of a system file.
    pub user: Option<String>,
    pub command: String,
    /// What follows a `%`, if there is one.
    pub stdin: Option<String>,
    pub options: Options,
    pub on_failure: Option<String>,
    given_name: Option<Name>,
    variables: Arc<Variables>,
}

impl Entry {
    fn refusal(&self, cause: impl Display) -> Failure {
        refusal(&self.file, self.line, cause)
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    Explain,
    /// Files that others can change are refused.
    Run,
}

/// What some sources hold.
pub struct Contents {
    /// The jobs with their names, in the order of the files.
    pub entries: Vec<(Name, Entry)>,
    /// Each file, with whether it has nothing but blanks, as after a copy that failed.
    pub is_blank: BTreeMap<PathBuf, bool>,
}

pub fn read(sources: &[Source], purpose: Purpose) -> Result<Contents> {
    let (mut reader, mut is_blank) = (lines::Reader::default(), BTreeMap::new());
    for file in files::list(sources, purpose)? {
        let bytes = file.contents(purpose)?;
        reader.read(&file, &bytes)?;
        is_blank
            .insert(file.path, str::from_utf8(&bytes).is_ok_and(|it| lines::trim(it).is_empty()));
    }
    Ok(Contents { entries: identity::name(reader.entries)?, is_blank })
}

fn refusal(file: &Path, line: usize, cause: impl Display) -> Failure {
    Failure::usage(format!("{}:{line}: {cause}", file.display()))
}

/// A word of the user's, short enough for a message.
fn excerpt(word: &str) -> String {
    word.char_indices().nth(40).map_or(word.to_owned(), |(end, _)| format!("{}…", &word[..end]))
}
