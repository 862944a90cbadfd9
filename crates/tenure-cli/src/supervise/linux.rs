//! Every call that only Linux has, and all of the program's `unsafe`.
//!
//! A port to another Unix replaces this module. Without [`Tripwire`] and [`Backstop`], a command
//! outlives the death of both Tenure processes; without [`adopt_orphans`], a descendant escapes by
//! outliving its parent outside the process group.
#![allow(unsafe_code)]

use std::collections::HashMap;
use std::ffi::{CString, OsStr, OsString};
use std::fs::{self, File};
use std::io::{self, Write};
use std::mem::MaybeUninit;
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd, RawFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::atomic::{AtomicI32, Ordering};
use std::{env, ptr};

use rustix::io::{FdFlags, retry_on_intr};
use rustix::process::{Pid, Resource, Rlimit, WaitOptions, getrlimit, setrlimit, waitpid};
use tenure::Moment;
use tenure::supervise::ProcessStat;
use tokio::signal::unix::{Signal, SignalKind, signal};

/// Missing from the libc crate; the same on every architecture but PA-RISC.
const F_SETSIG: libc::c_int = 10;

fn check(result: libc::c_int) -> io::Result<()> {
    if result == -1 { Err(io::Error::last_os_error()) } else { Ok(()) }
}

/// Changes the calling thread's mask by `signals`, or by all of them. Async-signal-safe.
fn mask(how: libc::c_int, signals: Option<&[i32]>) {
    let mut set = MaybeUninit::uninit();
    // SAFETY: `set` is initialised by the first call, before anything reads it.
    unsafe {
        match signals {
            Some(_) => libc::sigemptyset(set.as_mut_ptr()),
            None => libc::sigfillset(set.as_mut_ptr()),
        };
        for &signal in signals.unwrap_or_default() {
            libc::sigaddset(set.as_mut_ptr(), signal);
        }
        libc::pthread_sigmask(how, set.as_ptr(), ptr::null_mut());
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

/// This same program as a guard, even if its file has been replaced since. It inherits `socket`
/// and `roll`, is in a process group of its own, and hears no signal but CHLD.
pub fn guard_command(socket: &UnixStream, roll: Option<&File>) -> Command {
    let (socket, roll) = (socket.as_raw_fd(), roll.map(AsRawFd::as_raw_fd));
    let mut command = Command::new("/proc/self/exe");
    command.arg0("tenure").args(["guard", &socket.to_string()]).process_group(0);
    // SAFETY: the hook makes only async-signal-safe calls, and allocates nothing.
    unsafe {
        command.pre_exec(move || {
            mask(libc::SIG_SETMASK, None);
            mask(libc::SIG_UNBLOCK, Some(&[libc::SIGCHLD]));
            roll.into_iter()
                .chain([socket])
                .try_for_each(|it| check(libc::fcntl(it, libc::F_SETFD, 0)))
        });
    }
    command
}

/// Takes a descriptor that [`guard_command`] left open, if the kernel's name for it starts with `kind`.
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

/// The guard's end of [`guard_command`].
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

/// Has the guard's child start with the signals that it would have had without Tenure, tied to a
/// tripwire, and in the foreground of a terminal. The child must lead a process group.
#[derive(Default)]
pub struct Preparation {
    ignored: Vec<i32>,
    tripwire: Option<[RawFd; 2]>,
    terminal: Option<RawFd>,
}

/// What [`Preparation::launch`] shares with its child.
struct Launch<'a> {
    preparation: &'a Preparation,
    arguments: Vec<*const libc::c_char>,
    environment: Vec<*const libc::c_char>,
    error: AtomicI32,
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
    /// The child borrows this process's memory until its program runs. [`Command`] would copy all
    /// of it, which takes as long as a commit.
    pub fn launch(&self, words: &[OsString], variables: &[(&str, OsString)]) -> io::Result<Pid> {
        let text = |it: &OsStr| CString::new(it.as_encoded_bytes());
        let entry = |name: &OsStr, value: &OsStr| text(&[name, value].join(OsStr::new("=")));
        let words = words.iter().map(|word| text(word)).collect::<Result<Vec<_>, _>>()?;
        let entries = env::vars_os()
            .filter(|(name, _)| variables.iter().all(|(own, _)| name != own))
            .map(|(name, value)| entry(&name, &value))
            .chain(variables.iter().map(|(name, value)| entry(name.as_ref(), value)))
            .collect::<Result<Vec<_>, _>>()?;
        let list =
            |all: &[CString]| all.iter().map(|it| it.as_ptr()).chain([ptr::null()]).collect();
        let (arguments, environment) = (list(&words), list(&entries));
        let launch = Launch { preparation: self, arguments, environment, error: 0.into() };
        // The search of PATH, and the copy of the arguments for a script, are on the child's stack.
        let mut stack = Vec::<u128>::with_capacity(4096 + words.len());
        let top = stack.spare_capacity_mut().as_mut_ptr_range().end;
        let flags = libc::CLONE_VM | libc::CLONE_VFORK | libc::SIGCHLD;
        // SAFETY: this thread waits until the child has done with `launch` and `stack`.
        let id = unsafe { libc::clone(run_child, top.cast(), flags, (&raw const launch) as _) };
        check(id)?;
        let child = Pid::from_raw(id).expect("a child has an id");
        match launch.error.into_inner() {
            0 => Ok(child),
            code => {
                _ = retry_on_intr(|| waitpid(Some(child), WaitOptions::empty()));
                Err(io::Error::from_raw_os_error(code))
            }
        }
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

extern "C" fn run_child(launch: *mut libc::c_void) -> libc::c_int {
    // SAFETY: the parent keeps `launch` until the program runs or this exits. Nothing here
    // allocates, takes a lock, or writes to more of the parent's memory than `error` and `errno`.
    unsafe {
        let Launch { preparation, arguments, environment, error } = &*launch.cast::<Launch<'_>>();
        for signal in [libc::SIGRTMIN(), libc::SIGCHLD, libc::SIGPIPE] {
            libc::signal(signal, libc::SIG_DFL);
        }
        let failure =
            check(libc::setpgid(0, 0)).and_then(|()| preparation.carry_out()).and_then(|()| {
                check(libc::execvpe(arguments[0], arguments.as_ptr(), environment.as_ptr()))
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

/// One entry of the process table.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Process {
    pub id: Pid,
    pub parent: i32,
    pub group: i32,
    /// Tells it from an earlier process with the same id.
    pub started: u64,
}

/// Tells a process that is gone, or hidden, from a failure to look.
fn unless_gone<T>(read: io::Result<T>) -> io::Result<Option<T>> {
    match read.as_ref().map_err(io::Error::raw_os_error) {
        Err(Some(libc::ENOENT | libc::ESRCH | libc::EACCES | libc::EPERM)) => Ok(None),
        _ => read.map(Some),
    }
}

pub fn process(id: Pid) -> io::Result<Option<Process>> {
    let stat = unless_gone(fs::read(format!("/proc/{}/stat", id.as_raw_nonzero())))?;
    let stat = stat.as_deref().and_then(ProcessStat::parse);
    Ok(stat.map(|ProcessStat { parent, group, started }| Process { id, parent, group, started }))
}

/// Finds a process's children.
pub enum ProcessTable {
    /// The kernel lists them, so the cost does not grow with the host's other processes.
    Indexed,
    /// Every process by its parent, for a kernel that was built without those lists.
    Scanned(HashMap<i32, Vec<Process>>),
}

impl ProcessTable {
    pub fn open() -> io::Result<Self> {
        if fs::exists("/proc/thread-self/children")? { Ok(Self::Indexed) } else { Self::scan() }
    }

    fn scan() -> io::Result<Self> {
        let mut table: HashMap<_, Vec<_>> = HashMap::new();
        for id in ids_in("/proc")? {
            process(id)?.into_iter().for_each(|it| table.entry(it.parent).or_default().push(it));
        }
        Ok(Self::Scanned(table))
    }

    /// Ask once for each parent. A thread that ends meanwhile can hide the children of later ones,
    /// but never adopted orphans, which belong to the first.
    pub fn children(&mut self, parent: Pid) -> io::Result<Vec<Process>> {
        let parent = parent.as_raw_nonzero().get();
        if let Self::Scanned(table) = self {
            return Ok(table.remove(&parent).unwrap_or_default());
        }
        let mut children = Vec::new();
        for thread in ids_in(&format!("/proc/{parent}/task"))? {
            let list = format!("/proc/{parent}/task/{}/children", thread.as_raw_nonzero());
            let list = unless_gone(fs::read_to_string(list))?.unwrap_or_default();
            for id in list.split_whitespace().filter_map(parse_id) {
                children.extend(process(id)?);
            }
        }
        // Since it was listed it may have been orphaned, or its id may have passed to a stranger.
        let own = std::process::id().cast_signed();
        children.retain(|child| child.parent == parent || child.parent == own);
        Ok(children)
    }
}

fn ids_in(folder: &str) -> io::Result<Vec<Pid>> {
    let entries = unless_gone(fs::read_dir(folder))?.into_iter().flatten().flatten();
    Ok(entries.filter_map(|entry| parse_id(entry.file_name().to_str()?)).collect())
}

fn parse_id(text: &str) -> Option<Pid> {
    Pid::from_raw(text.parse().ok()?)
}

/// Refuses a /proc from another PID namespace, whose ids would name other processes.
pub fn check_process_table() -> io::Result<()> {
    let own = fs::read_link("/proc/self").ok();
    if own.is_some_and(|own| own.as_os_str() == std::process::id().to_string().as_str()) {
        return Ok(());
    }
    Err(io::Error::other("supervising a command needs /proc, mounted for this PID namespace"))
}

#[cfg(test)]
mod tests {
    use std::io::{BufRead, BufReader};
    use std::process::Stdio;

    use super::*;

    #[test]
    fn a_child_is_found_with_and_without_the_kernels_lists() {
        // Not a child of this process, whose other tests' threads come and go.
        let mut shell = Command::new("sh");
        shell.args(["-c", "sleep 60 & echo $!; read line; kill $!"]);
        let mut shell = shell.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let child = BufReader::new(shell.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        let found = [ProcessTable::open(), ProcessTable::scan()].map(|table| {
            let children = table.unwrap().children(Pid::from_child(&shell)).unwrap();
            children.iter().any(|it| Some(it.id) == parse_id(&child))
        });
        shell.wait().unwrap();
        assert_eq!(found, [true, true]);
    }
}
