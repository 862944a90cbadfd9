//! One run of the command, inside the guard: carrying out what the supervisor decides.

use std::env;
use std::ffi::OsString;
use std::fs::File;
use std::io::{self, ErrorKind};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};

use rustix::io::Errno;
use rustix::process::{Pid, Signal, WaitOptions, kill_process, kill_process_group};
use tenure::supervise::{Action, Supervisor};
use tenure::{Clock, Moment, Store, Token};

use super::Plan;
use super::chore::{Account, Capture, Cut};
use super::linux::{self, Backstop, Preparation, Tripwire};
use super::protocol::{Brief, Ending, Report};
use super::terminal::Terminal;
use super::tree::{self, Pauses};
use crate::failure;

pub struct Job<'a> {
    pub supervisor: Supervisor,
    pub capture: Option<Capture>,
    /// Whether a chore has ended and left processes in the background, which go on as under cron.
    pub left_running: bool,
    /// The exit status of a chore's shell. The chore lasts until its output is closed too.
    held_status: Option<u8>,
    timeout_at: Option<Moment>,
    pub cut: Option<Cut>,
    environment: Environment<'a>,
    /// The command's first process, whose id also names its group.
    leader: Pid,
    /// Once the leader is reaped, its id can pass to a stranger.
    leader_reaped: bool,
    check: Option<Pid>,
    /// Whether the tree has been told to end.
    ending: bool,
    next_sweep: Moment,
    pauses: Pauses,
    terminal: Option<Terminal>,
    wants_terminal: bool,
    backstop: Option<Backstop>,
    _tripwire: Option<Tripwire>,
}

/// What the command and its health check are started with.
struct Environment<'a> {
    brief: &'a Brief,
    token: Token,
    store: String,
    _secret: Option<File>,
}

impl<'a> Environment<'a> {
    fn new(brief: &'a Brief, token: Token) -> io::Result<Self> {
        let (_secret, store) = if Store::url_may_hold_secret(&brief.place.store) {
            linux::private_file(&brief.place.store)
                .map(|(file, path)| (Some(file), format!("@{path}")))?
        } else {
            (None, brief.place.store.clone())
        };
        Ok(Self { brief, token, store, _secret })
    }

    fn command(&self, words: &[OsString]) -> Command {
        let mut command = Command::new(&words[0]);
        command.process_group(0);
        if let Some(directory) = &self.brief.plan.directory {
            command.current_dir(directory);
        }
        let environment = self.brief.plan.environment.iter().cloned();
        command.args(&words[1..]).envs(environment).envs(self.variables());
        command
    }

    fn variables(&self) -> Vec<(&'static str, OsString)> {
        let Brief { plan, place, .. } = self.brief;
        let mut variables = vec![
            ("TENURE_LEASE", plan.lease.as_str().into()),
            ("TENURE_TOKEN", self.token.to_string().into()),
            ("TENURE_CLUSTER", place.cluster.as_str().into()),
            ("TENURE_STORE", self.store.clone().into()),
        ];
        variables.extend(place.config.clone().map(|file| ("TENURE_CONFIG", file)));
        variables
    }

    /// It inherits nothing, and its own variables may name another store.
    fn chore(&self, account: &Account) -> Command {
        let Brief { plan, place, .. } = self.brief;
        let mut command = Command::new(&plan.command[0]);
        command.args(&plan.command[1..]).env_clear().env("TENURE_CLUSTER", place.cluster.as_str());
        // Another user could read neither the file with the password nor the node's config file.
        if !account.is_other() || self._secret.is_none() {
            command.env("TENURE_STORE", &self.store);
        }
        let config = place.config.iter().filter(|_| !account.is_other());
        command
            .envs(config.map(|file| ("TENURE_CONFIG", file)))
            .envs(plan.environment.iter().cloned())
            .env("TENURE_LEASE", plan.lease.as_str())
            .env("TENURE_TOKEN", self.token.to_string());
        command
    }
}

impl<'a> Job<'a> {
    pub fn start(brief: &'a Brief, token: Token, valid_until: Moment) -> Result<Self, Ending> {
        let unsupervised = |error: io::Error| Ending::NotStarted {
            status: failure::OTHER,
            program: first_word(&brief.plan),
            cause: format!("cannot supervise it: {error}"),
        };
        // This may wait for a directory service, so the time is read after it.
        let chore = brief.plan.chore.as_ref();
        let account = chore.map(|chore| Account::find(chore.user.as_deref())).transpose();
        let (account, now) = (account.map_err(unsupervised)?, Clock::SYSTEM.now());
        let supervisor = Supervisor::start(now, brief.plan.policy, valid_until);
        let supervisor = supervisor.ok_or(Ending::TooLate)?;
        let environment = Environment::new(brief, token).map_err(unsupervised)?;
        let arm = |at| Backstop::new().and_then(|it| it.set(at).and(Ok((it, Tripwire::new()?))));
        let armed = supervisor.backstop().map(arm).transpose().map_err(unsupervised)?;
        let (backstop, _tripwire) = armed.unzip();
        let terminal = Terminal::open(brief.wrapper_group);
        let lent = terminal.as_ref().filter(|_| brief.foreground).and_then(Terminal::lendable);

        let preparation = Preparation::new(brief.ignored_signals.clone(), _tripwire.as_ref(), lent);
        let (plan, mut capture) = (&brief.plan, None);
        let leader = if chore.is_none() && plan.directory.is_none() && plan.environment.is_empty() {
            preparation.launch(&plan.command, &environment.variables())
        } else {
            let mut command = match &account {
                Some(account) => environment.chore(account),
                None => environment.command(&plan.command),
            };
            preparation.attach_to(&mut command);
            let prepared = chore.zip(account).map(|(it, who)| it.prepare(&mut command, plan, who));
            capture = prepared.transpose().map_err(unsupervised)?;
            command.spawn().map(|child| Pid::from_child(&child))
        };
        let leader = leader.map_err(|error| {
            lent.and(terminal.as_ref()).map(Terminal::restore);
            not_started(plan, &error)
        })?;
        Ok(Self {
            supervisor,
            capture,
            left_running: false,
            held_status: None,
            cut: None,
            timeout_at: chore.and_then(|chore| chore.timeout).map(|timeout| now + timeout),
            environment,
            leader,
            leader_reaped: false,
            check: None,
            ending: false,
            next_sweep: Moment::ZERO,
            pauses: Pauses::default(),
            wants_terminal: brief.foreground,
            terminal,
            backstop,
            _tripwire,
        })
    }

    pub fn extend(&mut self, valid_until: Moment) {
        self.supervisor.handle_validity(valid_until);
        if let Some((backstop, at)) = self.backstop.as_ref().zip(self.supervisor.backstop()) {
            // On a failure the earlier deadline stands, which is the safe one.
            _ = backstop.set(at);
        }
    }

    /// Passes on a signal as its usual sender would have: a terminal's to the whole group, and one
    /// that asks a program to reload or reopen to that program alone.
    pub fn forward(&mut self, number: i32) {
        match Signal::from_named_raw(number) {
            Some(Signal::TERM) if self.capture.is_some() => self.cut_short(Cut::Order),
            Some(Signal::TERM) => self.supervisor.handle_terminate(Clock::SYSTEM.now()),
            Some(signal @ (Signal::INT | Signal::QUIT | Signal::TSTP | Signal::WINCH)) => {
                self.signal_group(signal);
            }
            // On a terminal the wrapper stops too, and `resume` continues the command.
            Some(Signal::CONT) if self.terminal.is_some() => {}
            Some(Signal::CONT) => self.signal_group(Signal::CONT),
            Some(signal) if !self.leader_reaped => _ = kill_process(self.leader, signal),
            _ => {}
        }
    }

    pub fn resume(&self) {
        if let Some(terminal) = self.terminal.as_ref().filter(|_| self.wants_terminal) {
            terminal.lend(self.leader);
        }
        self.signal_group(Signal::CONT);
    }

    /// Collects every child that has ended or stopped.
    pub fn reap(&mut self) -> Option<Report> {
        let mut report = None;
        loop {
            let waited = rustix::process::wait(WaitOptions::NOHANG | WaitOptions::UNTRACED);
            let (child, status) = match waited {
                Ok(Some(child)) => child,
                // Orphans come to this process, so no child means no descendant.
                Err(Errno::CHILD) => break self.all_gone(),
                _ if self.held_status.is_some() => return self.settle_chore(),
                _ if self.leader_reaped && !self.ending && self.check.is_none() => {
                    return Some(Report::LeftBehind);
                }
                _ => break,
            };
            let is_leader = child == self.leader && !self.leader_reaped;
            let exit = status.exit_status().and_then(|code| u8::try_from(code).ok());
            match exit.or(status.terminating_signal().map(failure::of_signal)) {
                Some(status) if is_leader => {
                    self.leader_reaped = true;
                    match self.capture {
                        Some(_) => self.held_status = Some(status),
                        None => self.supervisor.handle_exit(Clock::SYSTEM.now(), status),
                    }
                }
                Some(status) if self.check == Some(child) => {
                    self.check = None;
                    self.supervisor.handle_check(Clock::SYSTEM.now(), status == 0);
                }
                None if is_leader => report = self.stopped_by(status.stopping_signal()),
                _ => {}
            }
        }
        report
    }

    /// Reads some of a chore's output. If the future is dropped, nothing is lost.
    pub async fn read_output(&mut self) -> Option<Report> {
        let Some(capture) = &mut self.capture else { return std::future::pending().await };
        capture.read().await;
        if capture.is_open() { None } else { self.reap() }
    }

    fn all_gone(&mut self) {
        if let Some(status) = self.held_status.take() {
            self.supervisor.handle_exit(Clock::SYSTEM.now(), status);
        }
        self.supervisor.handle_tree_gone();
    }

    /// A chore's shell has exited, and others of its processes have not.
    fn settle_chore(&mut self) -> Option<Report> {
        if self.ending || self.capture.as_ref().is_some_and(Capture::is_open) {
            return None;
        }
        if self.environment.brief.plan.policy.finish_on_loss {
            self.left_running = true;
            self.all_gone();
            return None;
        }
        self.supervisor.handle_exit(Clock::SYSTEM.now(), self.held_status.take()?);
        Some(Report::LeftBehind)
    }

    /// Stops a chore, unless it has ended or is being stopped.
    fn cut_short(&mut self, cut: Cut) {
        // This process may have been paused while the chore ended.
        self.reap();
        let is_over = self.leader_reaped && self.held_status.is_none();
        if !is_over && !self.ending && self.cut.is_none() {
            self.cut = Some(cut);
            self.supervisor.handle_terminate(Clock::SYSTEM.now());
        }
    }

    pub fn next_deadline(&self) -> Option<Moment> {
        self.timeout_at.into_iter().chain(self.supervisor.next_deadline()).min()
    }

    /// Does what is due. Returns how the run ended, once it has.
    pub fn act(&mut self) -> Option<Ending> {
        if self.timeout_at.take_if(|at| *at <= Clock::SYSTEM.now()).is_some() {
            self.cut_short(Cut::Timeout);
        }
        while let Some(action) = self.supervisor.poll_action(Clock::SYSTEM.now()) {
            match action {
                Action::Terminate => {
                    self.ending = true;
                    self.abort_check();
                    // A stopped process could not act on the TERM.
                    self.signal_tree(&[Signal::TERM, Signal::CONT]);
                }
                Action::Kill => {
                    self.ending = true;
                    self.kill();
                }
                Action::StartCheck => self.start_check(),
                Action::AbortCheck => self.abort_check(),
                Action::Finish(outcome) => {
                    self.terminal.as_ref().map(|terminal| terminal.take_back(self.leader));
                    return Some(Ending::Finished(outcome));
                }
            }
        }
        None
    }

    fn stopped_by(&mut self, signal: Option<i32>) -> Option<Report> {
        let terminal = self.terminal.as_ref()?;
        let used_terminal = matches!(signal?, libc::SIGTTIN | libc::SIGTTOU);
        self.wants_terminal |= used_terminal;
        if used_terminal && terminal.lend(self.leader) {
            self.signal_group(Signal::CONT);
            return None;
        }
        let by_job_control = used_terminal || signal? == libc::SIGTSTP;
        by_job_control.then(|| Report::Suspended { had_terminal: terminal.take_back(self.leader) })
    }

    /// Listing the tree is slow, and the group is usually all there is. So the first round is for
    /// the group alone. Later ones leave a pause, or the dead would never be reaped.
    fn kill(&mut self) {
        self.abort_check();
        self.signal_group(Signal::KILL);
        // The kernel could do no more than that, and would end the one process that finds the rest.
        self.backstop.take_if(|_| !self.leader_reaped);
        if self.next_sweep <= Clock::SYSTEM.now() {
            self.signal_tree(&[Signal::KILL]);
            self.next_sweep = Clock::SYSTEM.now() + self.pauses.next();
        }
    }

    fn signal_group(&self, signal: Signal) {
        if !self.leader_reaped {
            _ = kill_process_group(self.leader, signal);
        }
    }

    /// The tree is listed first, so that what a handler starts in order to clean up is left to run.
    fn signal_tree(&self, signals: &[Signal]) {
        let group = self.leader.as_raw_nonzero().get();
        let mut others = tree::descendants(|_| false).unwrap_or_default();
        others.retain(|process| self.leader_reaped || process.group != group);
        for &signal in signals {
            self.signal_group(signal);
            others.iter().for_each(|process| tree::signal(process, signal));
        }
    }

    fn start_check(&mut self) {
        let Some(check) = &self.environment.brief.plan.health else { return };
        let mut command = self.environment.command(check);
        Preparation::default().attach_to(&mut command);
        match command.stdin(Stdio::null()).stdout(Stdio::null()).spawn() {
            Ok(child) => self.check = Some(Pid::from_child(&child)),
            Err(_) => self.supervisor.handle_check(Clock::SYSTEM.now(), false),
        }
    }

    fn abort_check(&mut self) {
        if let Some(check) = self.check.take() {
            _ = kill_process_group(check, Signal::KILL);
        }
    }
}

/// As a shell reports it. A folder in PATH that may not be searched is no sign of the program.
fn not_started(plan: &Plan, error: &io::Error) -> Ending {
    let (program, directory) = (&plan.command[0], plan.directory.as_deref().map(Path::new));
    let missing = directory.filter(|directory| !directory.is_dir()).map(Path::display);
    let path = env::var_os("PATH").unwrap_or_default();
    let exists = program.as_encoded_bytes().contains(&b'/')
        || env::split_paths(&path).any(|folder| folder.join(program).exists());
    let (status, cause) = match error.kind() {
        _ if let Some(folder) = missing => (126, format!("there is no folder {folder}")),
        ErrorKind::PermissionDenied if exists => (126, error.to_string()),
        ErrorKind::NotFound | ErrorKind::PermissionDenied => (127, "command not found".to_owned()),
        _ => (126, error.to_string()),
    };
    let has_blank = program.to_string_lossy().contains(char::is_whitespace);
    let advice =
        if has_blank && status == 127 { "; give each argument as a word of its own" } else { "" };
    Ending::NotStarted { status, program: first_word(plan), cause: cause + advice }
}

/// A whole command line that was given as the program may hold a secret.
fn first_word(plan: &Plan) -> String {
    let program = plan.command[0].to_string_lossy();
    program
        .split_once(char::is_whitespace)
        .map_or(program.to_string(), |(word, _)| format!("{word} …"))
}
