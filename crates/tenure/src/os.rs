//! The library's calls that only Linux has. A port to another Unix replaces this module.
//!
//! Only [`since_boot`] is needed for safety. The rest makes takeover faster, and a port may answer
//! "unknown" throughout.

use std::fs;
use std::os::fd::OwnedFd;
use std::sync::LazyLock;
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::io::Errno;
use rustix::process::{Pid, PidfdFlags};
use rustix::time::ClockId;
use tenure_core::supervise::ProcessStat;
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

/// The monotonic time since boot, suspend included.
pub fn since_boot() -> Duration {
    rustix::time::clock_gettime(ClockId::Boottime).try_into().expect("boot time is not negative")
}

/// Where process ids and start times mean what they mean to this process.
static SCOPE: LazyLock<Option<String>> = LazyLock::new(|| {
    let link = |path: &str| Some(fs::read_link(path).ok()?.to_str()?.to_owned());
    // A /proc that was mounted in another PID namespace describes other processes.
    if link("/proc/self")? != std::process::id().to_string() {
        return None;
    }
    let boot = fs::read_to_string("/proc/sys/kernel/random/boot_id").ok()?;
    // Clones of a running virtual machine share a boot id, but seldom a host name.
    let host = rustix::system::uname().nodename().to_string_lossy().into_owned();
    let (pids, time) = (link("/proc/self/ns/pid")?, link("/proc/self/ns/time").unwrap_or_default());
    Some(format!("{}/{host}/{pids}{time}", boot.trim()))
});

/// Names this process so that another on the same kernel can find out whether it has ended.
pub fn own_process() -> Option<String> {
    let pid = rustix::process::getpid();
    Some(format!("{} {} {}", SCOPE.as_ref()?, pid.as_raw_nonzero(), start_time(pid)?))
}

fn start_time(pid: Pid) -> Option<u64> {
    let stat = fs::read(format!("/proc/{}/stat", pid.as_raw_nonzero())).ok()?;
    Some(ProcessStat::parse(&stat)?.started)
}

/// What this kernel says of a process named by [`own_process`].
pub enum Fate {
    /// It is not this kernel's to say.
    Unknown,
    /// It has ended.
    Dead,
    /// It runs.
    Alive(Life),
}

/// A running process.
pub struct Life(OwnedFd);

/// Looks a process up.
pub fn fate(process: &str) -> Fate {
    let parse = || {
        let (pid, start) =
            process.strip_prefix(SCOPE.as_ref()?)?.strip_prefix(' ')?.split_once(' ')?;
        let pid = pid.parse().ok().filter(|&pid| pid > 0).and_then(Pid::from_raw)?;
        Some((pid, start.parse::<u64>().ok()?))
    };
    let Some((pid, start)) = parse() else { return Fate::Unknown };
    let handle = match rustix::process::pidfd_open(pid, PidfdFlags::empty()) {
        Ok(handle) => handle,
        Err(Errno::SRCH) => return Fate::Dead,
        Err(_) => return Fate::Unknown,
    };
    let reused = start_time(pid).is_some_and(|actual| actual != start);
    let mut exit = [PollFd::new(&handle, PollFlags::IN)];
    let exited = rustix::event::poll(&mut exit, Some(&Timespec::default())) == Ok(1);
    // Whichever process the handle names, the one that was asked about is gone when it is.
    if reused || exited { Fate::Dead } else { Fate::Alive(Life(handle)) }
}

impl Life {
    /// Resolves when the process has ended; never, if that cannot be watched.
    #[allow(deprecated, reason = "it is unsound only for a descriptor that it does not own")]
    pub async fn ended(self) {
        if let Ok(handle) = AsyncFd::with_interest(self.0, Interest::READABLE)
            && handle.readable().await.is_ok()
        {
            return;
        }
        std::future::pending().await
    }
}

/// An address for datagrams between the processes of a host, which leaves no file behind.
#[cfg(feature = "sqlite")]
pub fn local_address(name: &str) -> std::io::Result<std::os::unix::net::SocketAddr> {
    use std::os::linux::net::SocketAddrExt;
    std::os::unix::net::SocketAddr::from_abstract_name(name)
}

/// Whether `path` is itself the root of a mount, as a single file in a container can be.
#[cfg(feature = "sqlite")]
pub fn is_mount_point(path: &std::path::Path) -> bool {
    use rustix::fs::{AtFlags, CWD, StatxAttributes, StatxFlags, statx};
    let found = statx(CWD, path, AtFlags::empty(), StatxFlags::empty());
    found.is_ok_and(|found| found.stx_attributes.contains(StatxAttributes::MOUNT_ROOT))
}

/// The kind of network file system that `folder` is on, if it is on one.
#[cfg(feature = "sqlite")]
pub fn network_file_system(folder: &std::path::Path) -> Option<&'static str> {
    // The field's type varies with the architecture; the numbers all have 32 bits.
    network_kind(rustix::fs::statfs(folder).ok()?.f_type as u32)
}

#[cfg(feature = "sqlite")]
fn network_kind(magic: u32) -> Option<&'static str> {
    match magic {
        0x6969 => Some("NFS"),
        0x517b | 0xff53_4d42 | 0xfe53_4d42 => Some("SMB"),
        0x0102_1997 => Some("9P"),
        0x00c3_6400 => Some("CephFS"),
        0x5346_414f | 0x6b41_4653 => Some("AFS"),
        0x0116_1970 => Some("GFS2"),
        0x7461_636f => Some("OCFS2"),
        0x0bd0_0bd0 => Some("Lustre"),
        0x4750_4653 => Some("GPFS"),
        // sshfs, GlusterFS and the object stores; the kernel does not say which.
        0x6573_5546 => Some("FUSE"),
        _ => None,
    }
}
