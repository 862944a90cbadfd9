//! Which files make up a crontab, and whether they have changed.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::{Purpose, trust};
use crate::failure::{Failure, Result};
use crate::log;

const MAX_FILE_BYTES: u64 = 16 << 20;

/// What editors and package managers leave beside a file.
const LEFTOVERS: [&str; 9] =
    ["bak", "disabled", "dpkg-", "old", "orig", "rpm", "swp", "tmp", "ucf-"];

/// A crontab, or a folder of them.
#[derive(Clone, PartialEq, Eq)]
pub struct Source {
    pub path: PathBuf,
    /// Whether its lines have a user column.
    pub system: bool,
}

/// Differs after any change to the files of some sources.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Stamp(Vec<(PathBuf, u64, u64, i64, i64)>);

impl Source {
    /// Cron's own system files need not be marked as such.
    pub fn new(path: PathBuf, system: bool) -> Self {
        let full = std::path::absolute(&path).unwrap_or_default();
        let system = system || full == Path::new("/etc/crontab") || full.starts_with("/etc/cron.d");
        Self { path, system }
    }

    /// Relative paths start from `folder`.
    pub fn all(folder: &Path, own: &[PathBuf], system: &[PathBuf]) -> Vec<Self> {
        let paths = own.iter().map(|it| (it, false)).chain(system.iter().map(|it| (it, true)));
        paths.map(|(path, system)| Self::new(folder.join(path), system)).collect()
    }

    /// A pipe would read as empty the second time, and that would remove every job.
    pub fn check_rereadable(&self) -> Result<()> {
        if self.path.is_file() || self.path.is_dir() {
            return Ok(());
        }
        Err(self.refusal("it is not a file that can be read again"))
    }

    pub(super) fn contents(&self, purpose: Purpose) -> Result<Vec<u8>> {
        let read = || {
            let (file, mut bytes) = (File::open(&self.path)?, Vec::new());
            if purpose == Purpose::Run {
                trust::check_file(&file, &self.path)?;
            }
            file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes).map(|_| bytes)
        };
        match read() {
            Ok(bytes) if bytes.len() as u64 > MAX_FILE_BYTES => {
                Err(self.refusal("it is larger than 16 MiB"))
            }
            read => read.map_err(|error| self.refusal(error)),
        }
    }

    /// Its files by name, each with whether it counts.
    fn files(&self) -> io::Result<Vec<(PathBuf, bool)>> {
        if !self.path.is_dir() {
            return Ok(vec![(self.path.clone(), true)]);
        }
        let mut files = Vec::new();
        for entry in fs::read_dir(&self.path)? {
            let entry = entry?;
            let (name, path) = (entry.file_name(), entry.path());
            // A link that leads nowhere is kept, to be refused.
            let is_other = path.metadata().is_ok_and(|found| !found.is_file());
            if !name.as_encoded_bytes().starts_with(b".") && !is_other {
                files.push((path, self.takes(&name.to_string_lossy())));
            }
        }
        files.sort();
        Ok(files)
    }

    /// Debian's cron passes over any name with a dot, and people disable files that way.
    fn takes(&self, name: &str) -> bool {
        let is_leftover = |(_, end): (_, &str)| LEFTOVERS.iter().any(|it| end.starts_with(it));
        !name.starts_with('#')
            && !name.ends_with('~')
            && !name.rsplit_once('.').is_some_and(|parts| self.system || is_leftover(parts))
    }

    fn refusal(&self, cause: impl std::fmt::Display) -> Failure {
        Failure::usage(format!("{}: {cause}", self.path.display()))
    }
}

/// Each file once, however often it is named.
pub fn list(sources: &[Source], purpose: Purpose) -> Result<Vec<Source>> {
    let (mut files, mut seen) = (Vec::new(), HashSet::new());
    for source in sources {
        if purpose == Purpose::Run && source.path.is_dir() {
            trust::check_folder(&source.path).map_err(|error| source.refusal(error))?;
        }
        for (path, counts) in source.files().map_err(|error| source.refusal(error))? {
            if !counts {
                log::warn(format!("passing over {} because of its name", path.display()));
            } else if seen.insert(path.canonicalize().unwrap_or_else(|_| path.clone())) {
                files.push(Source { path, system: source.system });
            }
        }
    }
    Ok(files)
}

impl Stamp {
    pub fn of(sources: &[Source]) -> Self {
        let files = sources.iter().flat_map(|source| source.files().unwrap_or_default());
        let stamps = files.filter(|(_, counts)| *counts).filter_map(|(path, _)| {
            let found = path.metadata().ok().filter(fs::Metadata::is_file)?;
            Some((path, found.ino(), found.size(), found.ctime(), found.ctime_nsec()))
        });
        Self(stamps.collect())
    }
}
