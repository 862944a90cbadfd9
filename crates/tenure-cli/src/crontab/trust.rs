//! Whoever can change a crontab can run commands as its node's user.

use std::fs::{self, File, Metadata};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use rustix::fs::{StatVfsMountFlags, statvfs};
use rustix::process::geteuid;

const STICKY: u32 = 0o1000;
/// As many links as the kernel follows.
const MOST_LINKS: u32 = 40;

/// Refuses the `file` that was opened at `path` if others can change it, or put another there.
pub fn check_file(file: &File, path: &Path) -> io::Result<()> {
    let found = file.metadata()?;
    check(path, "it", (&found, found.uid()), false)?;
    check_way(&std::path::absolute(path)?, MOST_LINKS)
}

/// Refuses a folder of crontabs that others can add to.
pub fn check_folder(path: &Path) -> io::Result<()> {
    let found = path.metadata()?;
    check(path, "it", (&found, found.uid()), false)?;
    check_way(&std::path::absolute(path)?, MOST_LINKS)
}

/// Every folder and link that leads to `path`.
fn check_way(path: &Path, links_left: u32) -> io::Result<()> {
    for step in path.ancestors() {
        let found = match step.symlink_metadata() {
            // The link to a pipe leads to no path.
            Err(error) if error.kind() == io::ErrorKind::NotFound => continue,
            found => found?,
        };
        // In a folder such as /tmp, each can replace only what is theirs.
        let is_fixed = found.is_symlink() || found.is_dir() && found.mode() & STICKY != 0;
        let owner = if is_outsider(found.uid()) { 0 } else { found.uid() };
        check(step, &step.display().to_string(), (&found, owner), is_fixed)?;
        if let Some(folder) = step.parent().filter(|_| found.is_symlink()) {
            let links_left = links_left.checked_sub(1).ok_or(rustix::io::Errno::LOOP)?;
            check_way(&folder.canonicalize()?.join(fs::read_link(step)?), links_left)?;
        }
    }
    Ok(())
}

/// In a user namespace, the host's root, who owns `/`, shows as an id that stands for no user.
fn is_outsider(user: u32) -> bool {
    let maps_it = |line: &str| {
        let numbers: Vec<u64> = line.split_whitespace().filter_map(|it| it.parse().ok()).collect();
        matches!(numbers[..], [first, _, count] if (first..first + count).contains(&user.into()))
    };
    fs::read_to_string("/proc/self/uid_map").is_ok_and(|map| !map.lines().any(maps_it))
}

fn check(
    path: &Path,
    what: &str,
    (found, owner): (&Metadata, u32),
    owner_only: bool,
) -> io::Result<()> {
    let own = geteuid();
    // Kubernetes gives a read-only volume a folder of mode 777.
    let may_write = |bit| {
        !owner_only
            && found.mode() & bit != 0
            && !statvfs(path).is_ok_and(|it| it.f_flag.contains(StatVfsMountFlags::RDONLY))
    };
    let cause = if owner != 0 && owner != own.as_raw() {
        format!("{what} belongs to user {owner}, who could run anything as this node; chown it")
    } else if may_write(0o002) {
        format!("anyone can write to {what}; run chmod o-w on it")
    } else if own.is_root() && found.gid() != 0 && may_write(0o020) {
        format!("group {} can write to {what}; run chmod g-w on it", found.gid())
    } else {
        return Ok(());
    };
    Err(io::Error::other(cause))
}
