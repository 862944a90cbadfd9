//! Where the file is, which file it is, and who may write it.
//!
//! Nothing here opens a file: closing it again would drop this process's SQLite locks.

use std::fs::{self, Metadata, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown, lchown};
use std::path::{Path, PathBuf};
use std::time::{SystemTime, UNIX_EPOCH};

use tenure_core::rules::WallTime;

use super::errors::{config, not_ours};
use crate::{StoreError, os};

const GROUP_WRITES: u32 = 0o020;
const OTHERS_WRITE: u32 = 0o002;
const STICKY: u32 = 0o1000;

/// As many as Linux follows.
const MOST_LINKS: usize = 40;

/// What tells a file from its copy. A deleted file's inode goes to the next new one.
#[derive(Clone, Copy)]
pub struct Identity {
    pub inode: i64,
    /// Not every file system keeps it.
    pub born_at: Option<WallTime>,
}

impl Identity {
    pub fn of(path: &Path) -> Option<Self> {
        let found = fs::metadata(path).ok()?;
        Some(Self {
            inode: found.ino().cast_signed(),
            born_at: found.created().ok().map(wall_time),
        })
    }

    pub fn matches(self, other: Self) -> bool {
        self.inode == other.inode && self.born_at.zip(other.born_at).is_none_or(|(a, b)| a == b)
    }
}

pub fn wall_time(time: SystemTime) -> WallTime {
    let since = time.duration_since(UNIX_EPOCH).unwrap_or_default();
    since.as_micros().try_into().unwrap_or(WallTime::MAX)
}

/// A place that is fit for a store.
pub struct Place {
    path: PathBuf,
    folder: Metadata,
    was_vacant: bool,
}

impl Place {
    pub fn check(path: &Path) -> Result<Self, StoreError> {
        let path = follow_links(path);
        let (folder, file) = (path.parent().unwrap_or(&path), fs::metadata(&path).ok());
        if let Some(kind) = os::network_file_system(if file.is_some() { &path } else { folder }) {
            let advice = "use a local disk, or PostgreSQL for several hosts";
            return Err(config(format!(
                "this is on {kind}, where SQLite's locks are unsafe; {advice}"
            )));
        }
        match (file, fs::metadata(folder)) {
            (Some(file), _) if !file.is_file() => Err(config("this is not a regular file")),
            // Each name would have a write-ahead log of its own, and so a holder of its own.
            (Some(file), _) if file.nlink() > 1 => {
                Err(config("this file has other hard links; remove them"))
            }
            (Some(_), _) if os::is_mount_point(&path) => {
                Err(config("this file is mounted by itself; mount its whole folder instead"))
            }
            // SQLite takes a file of one byte for an empty one, and would overwrite it.
            (Some(file), _) if file.len() == 1 => Err(not_ours()),
            (_, Err(error)) => Err(config(format!("cannot open its folder: {error}"))),
            (file, Ok(folder)) => Ok(Self { path, folder, was_vacant: file.is_none() }),
        }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Whether other users may write the folder.
    pub fn is_shared(&self) -> bool {
        self.writers() != 0
    }

    fn writers(&self) -> u32 {
        self.folder.mode() & (GROUP_WRITES | OTHERS_WRITE)
    }

    /// Lets whoever may write the folder use a file that was not there before. This and
    /// [`Place::share_log`] fail, harmlessly, on another user's files.
    pub fn share_new_file(&self) {
        let file = fs::symlink_metadata(&self.path).ok().filter(Metadata::is_file);
        // Where others can replace the file this gives them nothing new. In a sticky folder it would.
        let is_theirs_too = self.is_shared() && self.folder.mode() & STICKY == 0;
        let Some(file) = file.filter(|_| self.was_vacant && is_theirs_too) else { return };
        if file.uid() != rustix::process::geteuid().as_raw() {
            return;
        }
        let has_group = chown(&self.path, None, Some(self.folder.gid())).is_ok();
        if has_group || self.writers() & OTHERS_WRITE != 0 {
            let readers = self.writers() << 1;
            let mode = Permissions::from_mode(file.mode() | self.writers() | readers);
            _ = fs::set_permissions(&self.path, mode);
        }
    }

    /// SQLite gives the log and its index the file's mode, but not its group.
    pub fn share_log(&self) {
        let Ok(file) = fs::metadata(&self.path) else { return };
        for suffix in ["-wal", "-shm"] {
            _ = lchown(self.beside(suffix), None, Some(file.gid()));
        }
    }

    pub fn discard_index_if_empty(&self) {
        if fs::metadata(&self.path).is_ok_and(|file| file.len() == 0) {
            _ = fs::remove_file(self.beside("-shm"));
        }
    }

    fn beside(&self, suffix: &str) -> PathBuf {
        let mut path = self.path.clone().into_os_string();
        path.push(suffix);
        path.into()
    }
}

/// Unlike `canonicalize`, this follows a link to a file that is yet to be made.
fn follow_links(path: &Path) -> PathBuf {
    let next = |link: &PathBuf| Some(link.parent()?.join(fs::read_link(link).ok()?));
    let steps = std::iter::successors(Some(path.to_owned()), next);
    steps.take(MOST_LINKS).last().unwrap_or_default()
}
