//! Keeping a command's process tree inside its lease.
//!
//! **Authority.** The guard process runs this machine. The wrapper only tells it how far validity
//! reaches, so a wrapper that freezes or dies cannot keep the command alive.
//!
//! **Timing**, counted back from the end of validity: TERM at seven twentieths of the duration
//! before it, KILL at one twentieth, and the kernel's own KILL, should the guard itself be stuck,
//! at one fortieth. A stop that has begun is never called off.
//!
//! **Not promised.** Anything about work that the command handed to a process outside its tree.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::Moment;

/// How often KILL is repeated while the tree lasts, for processes forked since the last round.
const KILL_AGAIN: Duration = Duration::from_millis(5);

/// How a command is supervised.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Policy {
    /// The lease duration.
    pub duration: Duration,
    /// Whether the command runs to its end even without the lease.
    pub finish_on_loss: bool,
    /// The time from TERM to KILL while the lease is safe. Without it a command that is told to
    /// stop takes as long as it needs, and one that is unhealthy or left behind gets three tenths
    /// of the duration.
    pub stop_timeout: Option<Duration>,
    /// When to check the command's health.
    pub health: Option<Health>,
}

/// The schedule of a health check.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Health {
    /// The time before the first check, and from the end of one to the start of the next.
    pub interval: Duration,
    /// A check that takes longer has failed.
    pub timeout: Duration,
    /// How many failures in a row stop the command.
    pub failures: u32,
}

/// Why a command was stopped.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum StopReason {
    /// The lease was lost, or about to run out.
    Lease,
    /// An operator asked for the lease.
    Asked,
    /// The health check failed.
    Unhealthy,
    /// The wrapper died.
    Orphaned,
}

/// How a supervised run ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Outcome {
    /// The command's exit status, as a shell reports it.
    pub status: u8,
    /// `None` if the command ended by itself, or on a signal that was passed on to it.
    pub stopped: Option<StopReason>,
}

/// What Linux tells of a process in `/proc/PID/stat`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ProcessStat {
    /// Its parent's id.
    pub parent: i32,
    /// Its process group.
    pub group: i32,
    /// Clock ticks since boot, which tell it from an earlier process with the same id.
    pub started: u64,
}

impl ProcessStat {
    /// Reads that file's contents. The program's name in them may hold any bytes.
    pub fn parse(contents: &[u8]) -> Option<Self> {
        let contents = String::from_utf8_lossy(contents);
        let mut fields = contents.rsplit_once(')')?.1.split_whitespace();
        let (parent, group) = (fields.nth(1)?.parse().ok()?, fields.next()?.parse().ok()?);
        Some(Self { parent, group, started: fields.nth(16)?.parse().ok()? })
    }
}

/// What the guard must do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Action {
    /// Send TERM to the whole tree.
    Terminate,
    /// Send KILL to the whole tree.
    Kill,
    /// Start the health check.
    StartCheck,
    /// Kill the health check, and ignore its result.
    AbortCheck,
    /// The tree is gone, so the lease may be released. Nothing follows.
    Finish(Outcome),
}

/// The state of one supervised run.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Supervisor {
    policy: Policy,
    valid_until: Moment,
    status: Option<u8>,
    stopped: Option<StopReason>,
    term: Term,
    /// When KILL is due for a reason other than the lease.
    kill_at: Option<Moment>,
    last_kill: Option<Moment>,
    check: Check,
    failed_checks: u32,
    tree: Tree,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Term {
    Unneeded,
    Due,
    Sent,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Check {
    Off,
    StartsAt(Moment),
    FailsAt(Moment),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Tree {
    Alive,
    Gone,
    Reported,
}

impl Policy {
    /// Whether a command started at `now` would not be stopped at once.
    pub fn leaves_time(&self, now: Moment, valid_until: Moment) -> bool {
        now < self.last_term(valid_until)
    }

    /// How long the member must keep a lease that an operator asks for, to honour the stop timeout.
    pub fn notice(&self) -> Duration {
        self.stop_timeout.unwrap_or_default().saturating_add(self.duration / 10)
    }

    fn short_timeout(&self) -> Duration {
        self.duration * 3 / 10
    }

    fn last_kill(&self, valid_until: Moment) -> Moment {
        valid_until - self.duration / 20
    }

    fn last_term(&self, valid_until: Moment) -> Moment {
        self.last_kill(valid_until) - self.short_timeout()
    }
}

impl Supervisor {
    /// The supervisor of a command that starts now, or `None` if too little validity is left.
    pub fn start(now: Moment, policy: Policy, valid_until: Moment) -> Option<Self> {
        policy.leaves_time(now, valid_until).then(|| Self {
            policy,
            valid_until,
            status: None,
            stopped: None,
            term: Term::Unneeded,
            kill_at: None,
            last_kill: None,
            check: policy.health.map_or(Check::Off, |it| Check::StartsAt(now + it.interval)),
            failed_checks: 0,
            tree: Tree::Alive,
        })
    }

    /// When the kernel must kill the tree, whatever has become of the guard.
    pub fn backstop(&self) -> Option<Moment> {
        self.bound().map(|valid_until| valid_until - self.policy.duration / 40)
    }

    /// Takes a new end of validity.
    pub fn handle_validity(&mut self, valid_until: Moment) {
        self.valid_until = self.valid_until.max(valid_until);
    }

    /// Stops the command.
    pub fn handle_stop(&mut self, now: Moment, reason: StopReason) {
        if self.policy.finish_on_loss && reason != StopReason::Unhealthy {
            return;
        }
        if self.status.is_none() {
            self.stopped.get_or_insert(reason);
        }
        let short = self.policy.short_timeout();
        let timeout = match (reason, self.policy.stop_timeout) {
            (StopReason::Orphaned, _) => Some(Duration::ZERO),
            (StopReason::Lease, chosen) => Some(chosen.unwrap_or(short).min(short)),
            (StopReason::Unhealthy, chosen) => Some(chosen.unwrap_or(short)),
            (StopReason::Asked, chosen) => chosen,
        };
        self.wind_down(now, timeout);
    }

    /// Passes on a TERM that the wrapper received. The lease is renewed while the command drains.
    pub fn handle_terminate(&mut self, now: Moment) {
        self.term = Term::Due;
        self.wind_down(now, self.policy.stop_timeout);
    }

    /// Takes the exit of the command's first process. What it left behind is stopped.
    pub fn handle_exit(&mut self, now: Moment, status: u8) {
        self.status = Some(status);
        planted!((), ReleaseBeforeTreeIsDead => self.handle_tree_gone());
        self.wind_down(now, Some(self.policy.stop_timeout.unwrap_or(self.policy.short_timeout())));
    }

    /// Takes the news that no process of the tree is left. It follows [`Supervisor::handle_exit`].
    pub fn handle_tree_gone(&mut self) {
        if self.tree == Tree::Alive {
            self.tree = Tree::Gone;
        }
    }

    /// Takes the result of the health check.
    pub fn handle_check(&mut self, now: Moment, healthy: bool) {
        let (Check::FailsAt(_), Some(health)) = (self.check, self.policy.health) else { return };
        self.check = Check::StartsAt(now + health.interval);
        self.failed_checks = if healthy { 0 } else { self.failed_checks + 1 };
        if self.failed_checks >= health.failures {
            self.handle_stop(now, StopReason::Unhealthy);
        }
    }

    /// The next thing to do. Call it until it returns `None`, after every input and deadline.
    pub fn poll_action(&mut self, now: Moment) -> Option<Action> {
        if self.tree != Tree::Alive {
            let status = self.status.filter(|_| self.tree == Tree::Gone)?;
            self.tree = Tree::Reported;
            return Some(Action::Finish(Outcome { status, stopped: self.stopped }));
        }
        if self.lapse_at().is_some_and(|at| at <= now) {
            self.handle_stop(now, StopReason::Lease);
        }
        if self.next_kill().is_some_and(|at| at <= now) {
            (self.term, self.last_kill) = (Term::Sent, Some(now));
            return Some(Action::Kill);
        }
        if self.term == Term::Due {
            self.term = Term::Sent;
            return Some(Action::Terminate);
        }
        match (self.check, self.policy.health) {
            (Check::StartsAt(at), Some(health)) if at <= now => {
                self.check = Check::FailsAt(now + health.timeout);
                Some(Action::StartCheck)
            }
            (Check::FailsAt(at), _) if at <= now => {
                self.handle_check(now, false);
                Some(Action::AbortCheck)
            }
            _ => None,
        }
    }

    /// When to call [`Supervisor::poll_action`] again if nothing else happens.
    pub fn next_deadline(&self) -> Option<Moment> {
        let check = match self.check {
            Check::Off => None,
            Check::StartsAt(at) | Check::FailsAt(at) => Some(at),
        };
        let deadlines = [self.lapse_at(), self.next_kill(), check].into_iter().flatten();
        deadlines.min().filter(|_| self.tree == Tree::Alive)
    }

    /// The end of validity, if it binds the command.
    fn bound(&self) -> Option<Moment> {
        (!self.policy.finish_on_loss).then_some(self.valid_until)
    }

    fn lapse_at(&self) -> Option<Moment> {
        let running = self.status.is_none() && self.stopped.is_none();
        self.bound().filter(|_| running).map(|valid_until| self.policy.last_term(valid_until))
    }

    fn next_kill(&self) -> Option<Moment> {
        let by_lease = self.bound().map(|valid_until| self.policy.last_kill(valid_until));
        let first = || [by_lease, self.kill_at].into_iter().flatten().min();
        self.last_kill.map(|at| at + KILL_AGAIN).or_else(first)
    }

    fn wind_down(&mut self, now: Moment, timeout: Option<Duration>) {
        self.check = Check::Off;
        if self.term == Term::Unneeded {
            self.term = Term::Due;
        }
        let kill_at = timeout.map(|timeout| now + timeout);
        self.kill_at = [self.kill_at, kill_at].into_iter().flatten().min();
    }
}
