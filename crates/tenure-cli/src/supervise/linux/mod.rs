//! Every call that only Linux has, and all of the program's `unsafe`.
//!
//! A port to another Unix replaces this module. Without [`Tripwire`] and [`Backstop`], a command
//! outlives the death of both Tenure processes; without [`adopt_orphans`], a descendant escapes by
//! outliving its parent outside the process group.
#![allow(unsafe_code)]

mod launch;
mod table;

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd, RawFd};
use std::os::unix::net::UnixStream;
use std::ptr;

use rustix::io::FdFlags;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tenure::Moment;
use tokio::signal::unix::{Signal, SignalKind, signal};

pub use self::launch::{
    Credentials, Inheritance, Preparation, die_with_parent, launch_guard, log_in,
};
pub use self::table::{Process, ProcessTable, check_process_table, process};

/// Missing from the libc crate; the same on every architecture but PA-RISC.
const F_SETSIG: libc::c_int = 10;

fn check(result: libc::c_int) -> io::Result<()> {
    if result == -1 { Err(io::Error::last_os_error()) } else { Ok(()) }
}

/// Changes the calling thread's mask by `signals`, or by all of them, and returns what it was.
/// Async-signal-safe.
fn mask(how: libc::c_int, signals: Option<&[i32]>) -> libc::sigset_t {
    // SAFETY: all zeroes is a valid `sigset_t`, and both pointers outlive each call.
    unsafe {
        let (mut set, mut before) = std::mem::zeroed();
        match signals {
            Some(_) => libc::sigemptyset(&raw mut set),
            None => libc::sigfillset(&raw mut set),
        };
        for &signal in signals.unwrap_or_default() {
            libc::sigaddset(&raw mut set, signal);
        }
        libc::pthread_sigmask(how, &raw const set, &raw mut before);
        before
    }
}

fn disposition(signal: i32) -> libc::sigaction {
    // SAFETY: all zeroes is a valid `sigaction`, and a null new action changes nothing.
    unsafe {
        let mut action = std::mem::zeroed();
        libc::sigaction(signal, ptr::null(), &raw mut action);
        action
    }
}

pub fn is_ignored(signal: i32) -> bool {
    disposition(signal).sa_sigaction == libc::SIG_IGN
}

/// Lets this thread write to a terminal that the command has been given.
pub fn allow_background_output() {
    mask(libc::SIG_BLOCK, Some(&[libc::SIGTTOU]));
}

/// Stops this process, or its whole group, as Ctrl-Z does. Returns when it is continued.
pub fn suspend(whole_group: bool) {
    let handler = disposition(libc::SIGTSTP);
    // SAFETY: the default action is always valid, and the handler is put back as it was read.
    unsafe {
        libc::signal(libc::SIGTSTP, libc::SIG_DFL);
        libc::kill(if whole_group { 0 } else { libc::getpid() }, libc::SIGTSTP);
        libc::sigaction(libc::SIGTSTP, &raw const handler, ptr::null_mut());
    }
}

/// This process's group; zero if its leader is outside this PID namespace.
pub fn own_group() -> i32 {
    // SAFETY: it takes nothing, and cannot fail.
    unsafe { libc::getpgrp() }
}

/// Makes this process the parent of every descendant whose own parent dies.
pub fn adopt_orphans() -> io::Result<()> {
    Ok(rustix::process::set_child_subreaper(Some(rustix::process::getpid()))?)
}

/// Lets this process, which needs a few descriptors for each service, have all that it may. Returns
/// the limit that it was started with, which its commands must get.
pub fn raise_descriptor_limit() -> Option<u64> {
    let usual = getrlimit(Resource::Nofile).current;
    limit_descriptors(getrlimit(Resource::Nofile).maximum);
    usual
}

pub fn limit_descriptors(limit: Option<u64>) {
    _ = setrlimit(Resource::Nofile, Rlimit { current: limit, ..getrlimit(Resource::Nofile) });
}

/// Takes a descriptor that [`launch_guard`] left open, if the kernel's name for it starts with `kind`.
pub fn inherit(descriptor: RawFd, kind: &str) -> io::Result<OwnedFd> {
    let target = fs::read_link(format!("/proc/self/fd/{descriptor}"))?;
    if !target.as_os_str().as_encoded_bytes().starts_with(kind.as_bytes()) {
        return Err(io::ErrorKind::InvalidInput.into());
    }
    // SAFETY: it is open, and the parent left it open for this call alone to own.
    let descriptor = unsafe { OwnedFd::from_raw_fd(descriptor) };
    rustix::io::fcntl_setfd(&descriptor, FdFlags::CLOEXEC)?;
    Ok(descriptor)
}

/// Keeps all that this process has inherited, but for the three standard streams, from its children.
pub fn withhold_descriptors() -> io::Result<()> {
    for entry in fs::read_dir("/proc/self/fd")? {
        let number = entry?.file_name().to_str().and_then(|name| name.parse::<RawFd>().ok());
        if let Some(descriptor) = number.filter(|&it| it > libc::STDERR_FILENO) {
            // SAFETY: it takes plain integers, and closes nothing in this process.
            check(unsafe { libc::fcntl(descriptor, libc::F_SETFD, libc::FD_CLOEXEC) })?;
        }
    }
    Ok(())
}

/// The guard's end of [`launch_guard`].
pub fn become_guard(socket: RawFd) -> io::Result<UnixStream> {
    let socket = inherit(socket, "socket:")?;
    // SAFETY: the name is a C string shorter than the kernel's 16 bytes.
    check(unsafe { libc::prctl(libc::PR_SET_NAME, c"tenure-guard".as_ptr()) })?;
    adopt_orphans()?;
    Ok(socket.into())
}

/// The signal that says, sooner than its socket does, that the guard's parent is dying: the socket
/// closes only once all of the parent's memory is freed. It may come late or never.
pub fn watch_parent() -> io::Result<Signal> {
    let number = libc::SIGRTMIN();
    let stream = signal(SignalKind::from_raw(number))?;
    mask(libc::SIG_UNBLOCK, Some(&[number]));
    // SAFETY: it takes plain integers.
    check(unsafe {
        libc::prctl(libc::PR_SET_PDEATHSIG, libc::c_ulong::from(number.unsigned_abs()))
    })?;
    Ok(stream)
}

/// Makes the kernel send KILL to a process group when this process dies, however it dies.
///
/// Both ends of a pipe ask for that signal when the other closes, and this process holds both. So
/// whichever the kernel closes first fires the other, and the command has no descriptor to close.
pub struct Tripwire([OwnedFd; 2]);

impl Tripwire {
    pub fn new() -> io::Result<Self> {
        let (reader, writer) = io::pipe()?;
        let ends: [OwnedFd; 2] = [reader.into(), writer.into()];
        for end in &ends {
            // SAFETY: the descriptor is open, and both calls take a plain integer.
            unsafe {
                check(libc::fcntl(end.as_raw_fd(), F_SETSIG, libc::SIGKILL))?;
                check(libc::fcntl(end.as_raw_fd(), libc::F_SETFL, libc::O_ASYNC))?;
            }
        }
        Ok(Self(ends))
    }
}

/// Makes the kernel send KILL to this process at a moment of the boot clock, even if it is stopped.
pub struct Backstop(libc::timer_t);

impl Backstop {
    pub fn new() -> io::Result<Self> {
        // SAFETY: all zeroes is a valid `sigevent`, and both pointers outlive the call.
        unsafe {
            let mut event: libc::sigevent = std::mem::zeroed();
            (event.sigev_notify, event.sigev_signo) = (libc::SIGEV_SIGNAL, libc::SIGKILL);
            let mut timer = ptr::null_mut();
            check(libc::timer_create(libc::CLOCK_BOOTTIME, &raw mut event, &raw mut timer))?;
            Ok(Self(timer))
        }
    }

    pub fn set(&self, at: Moment) -> io::Result<()> {
        let since_boot = at.since(Moment::ZERO);
        // SAFETY: all zeroes is a valid `itimerspec`, and the timer exists until `self` is dropped.
        unsafe {
            let mut when: libc::itimerspec = std::mem::zeroed();
            when.it_value.tv_sec = since_boot.as_secs().try_into().map_err(io::Error::other)?;
            when.it_value.tv_nsec = since_boot.subsec_nanos() as _;
            check(libc::timer_settime(
                self.0,
                libc::TIMER_ABSTIME,
                &raw const when,
                ptr::null_mut(),
            ))
        }
    }
}

impl Drop for Backstop {
    fn drop(&mut self) {
        // SAFETY: the timer exists, and is not used again.
        unsafe { libc::timer_delete(self.0) };
    }
}

/// A file in memory that only this user's processes can open, by the path that is returned.
pub fn private_file(text: &str) -> io::Result<(File, String)> {
    let mut file = File::from(rustix::fs::memfd_create("tenure", rustix::fs::MemfdFlags::CLOEXEC)?);
    file.write_all(text.as_bytes())?;
    let path = format!("/proc/{}/fd/{}", std::process::id(), file.as_raw_fd());
    Ok((file, path))
}
