//! Crontabs: reading them as cron does, and running their lines as a node's jobs.

mod files;
mod identity;
mod lines;
mod mail;
mod options;
mod runner;
mod variables;

use std::fmt::Display;
use std::path::Path;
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

/// The jobs of `sources` with their names, in the order of the files.
pub fn read(sources: &[Source]) -> Result<Vec<(Name, Entry)>> {
    let mut reader = lines::Reader::default();
    for file in files::list(sources)? {
        reader.read(&file, &file.contents()?)?;
    }
    identity::name(reader.entries)
}

fn refusal(file: &Path, line: usize, cause: impl Display) -> Failure {
    Failure::usage(format!("{}:{line}: {cause}", file.display()))
}

/// A word of the user's, short enough for a message.
fn excerpt(word: &str) -> String {
    word.char_indices().nth(40).map_or(word.to_owned(), |(end, _)| format!("{}…", &word[..end]))
}
