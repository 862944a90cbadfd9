//! Whoever can change a crontab can run commands as its node's user.

use std::fs::{File, Metadata};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use rustix::fs::{StatVfsMountFlags, statvfs};
use rustix::process::geteuid;

/// Refuses the `file` that was opened at `path` if others can change it. One that they have put in
/// its place is theirs, so the folders above it need no check.
pub fn check_file(file: &File, path: &Path) -> io::Result<()> {
    check(path, &file.metadata()?)
}

/// Refuses a folder of crontabs that others can add to.
pub fn check_folder(path: &Path) -> io::Result<()> {
    check(path, &path.metadata()?)
}

fn check(path: &Path, found: &Metadata) -> io::Result<()> {
    let own = geteuid();
    // A link is its maker's, whatever it leads to.
    let owners = [found.uid(), path.symlink_metadata()?.uid()];
    // Kubernetes gives a read-only volume a folder of mode 777.
    let may_write = |bit| {
        found.mode() & bit != 0
            && !statvfs(path).is_ok_and(|it| it.f_flag.contains(StatVfsMountFlags::RDONLY))
    };
    let cause = if let Some(owner) = owners.iter().find(|&&it| it != 0 && it != own.as_raw()) {
        format!("it belongs to user {owner}, who could run anything as this node; chown it")
    } else if may_write(0o002) {
        "anyone can write to it; run chmod o-w on it".to_owned()
    } else if own.is_root() && found.gid() != 0 && may_write(0o020) {
        format!("group {} can write to it; run chmod g-w on it", found.gid())
    } else {
        return Ok(());
    };
    Err(io::Error::other(cause))
}
