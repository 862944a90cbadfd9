//! Starting guards and commands.

use std::ffi::{CStr, CString, OsStr, OsString};
use std::fs::File;
use std::os::fd::{AsRawFd, BorrowedFd, RawFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::atomic::{AtomicI32, Ordering};
use std::{env, io, ptr};

use rustix::io::retry_on_intr;
use rustix::process::{Pid, WaitOptions, waitpid};

use super::{Tripwire, check, mask};

/// What a guard gets from its parent, and what it does not.
pub struct Inheritance<'a> {
    pub socket: &'a UnixStream,
    pub roll: Option<&'a File>,
    pub withheld_variables: &'a [&'a str],
    /// Those of the standard streams that are to be `/dev/null`.
    pub withheld_streams: &'a [RawFd],
}

/// Starts this same program as a guard, even if its file has been replaced since. It is in a
/// process group of its own, and hears no signal but CHLD.
pub fn launch_guard(inheritance: &Inheritance<'_>) -> io::Result<Pid> {
    let Inheritance { socket, roll, withheld_variables, withheld_streams } = *inheritance;
    let (socket, roll) = (socket.as_raw_fd(), roll.map(AsRawFd::as_raw_fd));
    let null = File::options().read(true).write(true).open("/dev/null")?;
    let words = ["tenure", "guard", &socket.to_string()].map(OsString::from);
    let variables =
        env::vars_os().filter(|(name, _)| withheld_variables.iter().all(|it| name != it));
    let prepare = || {
        // SAFETY: each call takes plain integers, and changes only the child's own descriptors.
        unsafe {
            for &stream in withheld_streams {
                check(libc::dup2(null.as_raw_fd(), stream))?;
            }
            for descriptor in roll.into_iter().chain([socket]) {
                check(libc::fcntl(descriptor, libc::F_SETFD, 0))?;
            }
        }
        mask(libc::SIG_UNBLOCK, Some(&[libc::SIGCHLD]));
        Ok(())
    };
    // SAFETY: `prepare` makes only plain system calls, and leaves every handled signal blocked.
    unsafe { launch("/proc/self/exe".as_ref(), &words, variables, &prepare) }
}

/// Has the guard's child start with the signals that it would have had without Tenure, tied to a
/// tripwire, and in the foreground of a terminal. The child must lead a process group.
#[derive(Default)]
pub struct Preparation {
    ignored: Vec<i32>,
    tripwire: Option<[RawFd; 2]>,
    terminal: Option<RawFd>,
}

impl Preparation {
    pub fn new(
        ignored: Vec<i32>,
        tripwire: Option<&Tripwire>,
        terminal: Option<BorrowedFd<'_>>,
    ) -> Self {
        let tripwire = tripwire.map(|tripwire| tripwire.0.each_ref().map(AsRawFd::as_raw_fd));
        Self { ignored, tripwire, terminal: terminal.map(|terminal| terminal.as_raw_fd()) }
    }

    pub fn attach_to(self, command: &mut Command) {
        // SAFETY: the hook makes only async-signal-safe calls, and allocates nothing.
        unsafe { command.pre_exec(move || self.carry_out()) };
    }

    /// Starts `words` in a process group of its own, with `variables` added to this process's.
    pub fn launch(&self, words: &[OsString], variables: &[(&str, OsString)]) -> io::Result<Pid> {
        let variables = env::vars_os()
            .filter(|(name, _)| variables.iter().all(|(own, _)| name != own))
            .chain(variables.iter().map(|(name, value)| (name.into(), value.clone())));
        // SAFETY: `carry_out` makes only plain system calls, and a guard handles no other signals.
        unsafe { launch(&words[0], words, variables, &|| self.carry_out()) }
    }

    /// Runs in the child. Async-signal-safe.
    fn carry_out(&self) -> io::Result<()> {
        // SAFETY: each call takes plain integers.
        unsafe {
            for end in self.tripwire.into_iter().flatten() {
                check(libc::fcntl(end, libc::F_SETOWN, -libc::getpid()))?;
            }
            if let Some(terminal) = self.terminal {
                libc::tcsetpgrp(terminal, libc::getpid());
            }
            for &signal in &self.ignored {
                libc::signal(signal, libc::SIG_IGN);
            }
        }
        mask(libc::SIG_SETMASK, Some(&[]));
        Ok(())
    }
}

/// What [`launch`] shares with its child.
struct Launch<'a> {
    program: &'a CStr,
    arguments: Vec<*const libc::c_char>,
    environment: Vec<*const libc::c_char>,
    prepare: &'a dyn Fn() -> io::Result<()>,
    error: AtomicI32,
}

/// Starts `program` in a process group of its own. The child borrows this process's memory until
/// its program runs. A [`Command`] with a hook would copy all of it, which takes as long as a commit.
///
/// # Safety
///
/// `prepare` runs in the child, with all signals blocked. It must not allocate, lock or write to
/// memory, nor unblock a signal that has a handler, other than CHLD and RTMIN.
unsafe fn launch(
    program: &OsStr,
    words: &[OsString],
    variables: impl Iterator<Item = (OsString, OsString)>,
    prepare: &dyn Fn() -> io::Result<()>,
) -> io::Result<Pid> {
    let text = |it: &OsStr| CString::new(it.as_encoded_bytes());
    let words = words.iter().map(|word| text(word)).collect::<Result<Vec<_>, _>>()?;
    let entries = variables.map(|(name, value)| text(&[name, value].join(OsStr::new("="))));
    let entries = entries.collect::<Result<Vec<_>, _>>()?;
    let list = |all: &[CString]| all.iter().map(|it| it.as_ptr()).chain([ptr::null()]).collect();
    let (program, arguments, environment) = (&text(program)?, list(&words), list(&entries));
    let launch = Launch { program, arguments, environment, prepare, error: 0.into() };
    // The search of PATH, and the copy of the arguments for a script, are on the child's stack.
    let mut stack = Vec::<u128>::with_capacity(4096 + words.len());
    let top = stack.spare_capacity_mut().as_mut_ptr_range().end;
    let flags = libc::CLONE_VM | libc::CLONE_VFORK | libc::SIGCHLD;
    let usual_mask = mask(libc::SIG_SETMASK, None);
    // SAFETY: this thread waits until the child has done with `launch` and `stack`.
    let id = unsafe { libc::clone(run_child, top.cast(), flags, (&raw const launch) as _) };
    let started = check(id);
    // SAFETY: the set is one that the kernel gave.
    unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, &raw const usual_mask, ptr::null_mut()) };
    let child = started.map(|()| Pid::from_raw(id).expect("a child has an id"))?;
    match launch.error.into_inner() {
        0 => Ok(child),
        code => {
            _ = retry_on_intr(|| waitpid(Some(child), WaitOptions::empty()));
            Err(io::Error::from_raw_os_error(code))
        }
    }
}

extern "C" fn run_child(launch: *mut libc::c_void) -> libc::c_int {
    // SAFETY: the parent keeps `launch` until the program runs or this exits. Nothing here
    // allocates, takes a lock, or writes to more of the parent's memory than `error` and `errno`.
    unsafe {
        let Launch { program, arguments, environment, prepare, error } =
            &*launch.cast::<Launch<'_>>();
        for signal in [libc::SIGRTMIN(), libc::SIGCHLD, libc::SIGPIPE] {
            libc::signal(signal, libc::SIG_DFL);
        }
        let failure = check(libc::setpgid(0, 0)).and_then(|()| prepare()).and_then(|()| {
            check(libc::execvpe(program.as_ptr(), arguments.as_ptr(), environment.as_ptr()))
        });
        let code = failure.err().and_then(|it| it.raw_os_error());
        error.store(code.unwrap_or(libc::EINVAL), Ordering::Release);
        libc::_exit(127)
    }
}

/// The ids of a user.
pub struct Credentials {
    pub user: libc::uid_t,
    pub group: libc::gid_t,
    pub groups: Vec<libc::gid_t>,
}

/// Has the child start a session, which has no terminal, take on `credentials`, and only then enter
/// `directory`. It follows a [`Preparation`], since a tripwire keeps the rights of whoever tied it.
pub fn log_in(command: &mut Command, credentials: Option<Credentials>, directory: CString) {
    // SAFETY: the hook makes only plain system calls, allocates nothing, and owns what it points to.
    unsafe {
        command.pre_exec(move || {
            check(libc::setsid())?;
            if let Some(Credentials { user, group, groups }) = &credentials {
                check(libc::setgroups(groups.len(), groups.as_ptr()))?;
                check(libc::setgid(*group))?;
                check(libc::setuid(*user))?;
            }
            check(libc::chdir(directory.as_ptr()))
        });
    }
}

/// Has the child killed when the thread that starts it ends.
pub fn die_with_parent(command: &mut Command) {
    let parent = rustix::process::getpid();
    let tie = move || {
        rustix::process::set_parent_process_death_signal(Some(rustix::process::Signal::KILL))?;
        // It may have died already.
        let is_alive = rustix::process::getppid() == Some(parent);
        if is_alive { Ok(()) } else { Err(io::ErrorKind::Interrupted.into()) }
    };
    // SAFETY: the hook makes only async-signal-safe calls, and allocates nothing.
    unsafe { command.pre_exec(tie) };
}
