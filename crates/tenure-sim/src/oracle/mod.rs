//! The judge: it knows true time and every grant, and holds the world to the promises.
//!
//! This file has promises 1 and 2, and the assumptions that excuse them. `speed` has promise 3.

mod speed;

use std::collections::BTreeMap;
use std::fmt;

use tenure_core::rules::WallTime;
use tenure_core::{LeaseConfig, MemberId, Name, Token};

pub use self::speed::{Speed, Waiter};
use crate::clock::{Clock, Time};
use crate::history::{History, Problem, Span, Work, Write};
use crate::{Excuse, Tally};

/// What the simulator checks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Check {
    /// Each grant's token is greater than every earlier one of its name.
    TokenOrder,
    /// No write commits once a newer token exists, and the counter loses no update.
    Fence,
    /// A lease has one valid holder at a time.
    Overlap,
    /// A command's tree is dead before its validity ends, and before the next holder starts.
    Tree,
    /// Validity that has ended never comes back.
    LossIsFinal,
    /// A holder is told of each loss, as soon as it runs.
    Notice,
    /// A challenger ends a member only after duration and grace.
    Grace,
    /// Validity rests on a heartbeat that reached the store while that had the grant.
    Backing,
    /// A grant passes over no live standby.
    Succession,
    /// A successor starts in time.
    Speed,
    /// Without faults nothing is lost, and once they stop every claim and holder is served.
    Progress,
    /// Nothing is stranded in the store.
    Cleanliness,
    /// No service runs in two places.
    RunsTwice,
    /// A node runs only what its own file names, and is given only what its file admits it to.
    Admission,
    /// No event is stored twice.
    Repetition,
    /// A coordinator steps down only if it is drained, and not over and over.
    Token,
    /// A crashed node's services run elsewhere in time.
    Recovery,
    /// After healing, services run where their rules and the orders say, and nowhere else.
    Placement,
    /// After healing, the overview is true and every order is done or stuck.
    Overview,
    /// A healed cluster stops writing, and its nodes read at a fixed pace.
    Quiet,
    /// No attempt at a tick starts twice.
    StartsTwice,
    /// No tick is claimed ahead of the store's clock.
    Early,
    /// A tick is claimed only under the crontab in force, which in the end is the one that all have.
    Version,
    /// Every tick is accounted for, and the account is true.
    Ledger,
    /// After healing, ticks start again.
    Stall,
    /// A machine that has nothing to do names a deadline in the future.
    BusyLoop,
    /// The run did enough to prove something.
    Work,
    /// No production code panics.
    Panic,
}

/// A failed check.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Violation {
    /// Which.
    pub check: Check,
    /// What was seen.
    pub detail: String,
}

impl fmt::Display for Violation {
    fn fmt(&self, to: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(to, "{:?}: {}", self.check, self.detail)
    }
}

pub type Verdict = Result<(), Violation>;

/// Returns a violation of the check unless the condition holds.
macro_rules! ensure {
    ($holds:expr, $check:ident, $($detail:tt)*) => {
        let holds: bool = $holds;
        if !holds {
            let (check, detail) = ($crate::Check::$check, format!($($detail)*));
            return Err($crate::Violation { check, detail });
        }
    };
}
pub(crate) use ensure;

/// An index into [`Oracle::grants`], so in order of issue.
pub type GrantId = usize;

/// The life of one grant, in true time.
#[derive(Clone, Debug)]
pub struct Grant {
    pub lease: usize,
    pub token: Token,
    pub process: usize,
    pub member: MemberId,
    pub config: LeaseConfig,
    pub issued_at: Time,
    /// The loss of history that nobody had noticed when it was issued.
    pub unnoticed_loss: Option<Time>,
    /// Since when the store does not have it.
    pub vacated_at: Option<Time>,
    /// Whether its issue was in history that the store lost.
    pub forgotten: bool,
    /// From when its holder learnt of it, until the end of its validity as last reported.
    pub valid: Option<(Time, Time)>,
    /// When its holder let go, or was proved dead.
    pub let_go_at: Option<Time>,
    pub tree_alive: bool,
}

impl Grant {
    pub fn is_valid(&self, now: Time) -> bool {
        self.valid.is_some_and(|(_, until)| now < until)
    }
}

impl fmt::Display for Grant {
    fn fmt(&self, to: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(to, "p{} (token {})", self.process, self.token)
    }
}

#[derive(Debug, Default)]
pub struct Oracle {
    pub grants: Vec<Grant>,
    pub tally: Tally,
    /// Processes for which an assumption of exclusion has failed, and until when that matters.
    exempt: Vec<(usize, Excuse, Time)>,
    /// When each heartbeat first reached the store.
    beats: BTreeMap<(MemberId, u64), Time>,
}

impl Oracle {
    pub fn exempt(&mut self, process: usize, excuse: Excuse, until: Time) {
        self.exempt.push((process, excuse, until));
    }

    pub fn beat(&mut self, now: Time, member: MemberId, beat: u64) {
        self.beats.entry((member, beat)).or_insert(now);
    }

    /// The store issues a grant while its clock reads `wall`.
    pub fn issue(&mut self, grant: Grant, wall: WallTime) -> Result<GrantId, Violation> {
        let rivals = self.grants.iter().filter(|it| it.lease == grant.lease);
        for earlier in rivals.filter(|earlier| earlier.token >= grant.token) {
            let excused = earlier.forgotten && wall <= earlier.token.get();
            ensure!(excused, TokenOrder, "{grant} was granted the lease after {earlier}");
            self.tally.excuse(Excuse::ClockBehindLostTokens);
        }
        self.grants.push(grant);
        Ok(self.grants.len() - 1)
    }

    /// A challenger has ended `member`, whose heartbeat stood at `beat`. Returns since when.
    pub fn challenged(
        &self,
        now: Time,
        (member, beat): (MemberId, u64),
        config: &LeaseConfig,
    ) -> Result<Time, Violation> {
        let beat_at = self.beats[&(member, beat)];
        let silence = now - beat_at;
        let waited = silence >= Clock::soonest(config.duration() + config.grace());
        ensure!(waited, Grace, "{member:?} was ended after a silence of {silence:?}");
        Ok(beat_at)
    }

    /// A holder learns of its grant. Spans have no gaps, so an overlap can begin only here.
    pub fn begin(&mut self, now: Time, id: GrantId, until: Time) -> Verdict {
        let grant = &self.grants[id];
        ensure!(grant.valid.is_none(), LossIsFinal, "{grant} was told of its grant twice");
        for other in self.grants.iter().filter(|other| other.lease == grant.lease) {
            if other.is_valid(now) || other.tree_alive {
                let excuse = self.excuse_for_pair(now, grant, other);
                ensure!(excuse.is_some() || !other.is_valid(now), Overlap, "{grant} and {other}");
                ensure!(excuse.is_some(), Tree, "{grant} starts while the tree of {other} lives");
                excuse.into_iter().for_each(|excuse| self.tally.excuse(excuse));
            }
        }
        self.grants[id].valid = Some((now, until));
        self.check_backing(now, id)
    }

    /// A holder finds itself valid until `until`.
    pub fn extend(&mut self, now: Time, id: GrantId, until: Time) -> Verdict {
        let grant = &self.grants[id];
        ensure!(grant.is_valid(now), LossIsFinal, "{grant} is valid again");
        let told_at = grant.valid.map_or(now, |(from, _)| from);
        let before = self.grants[id].valid.replace((told_at, until));
        if before == Some((told_at, until)) { Ok(()) } else { self.check_backing(now, id) }
    }

    /// Validity reaches one duration at most past a heartbeat that found the grant in the store.
    fn check_backing(&self, now: Time, id: GrantId) -> Verdict {
        let grant = &self.grants[id];
        let stopped = self.exemption(now, grant) == Some(Excuse::StoppedClock);
        let Some((told_at, until)) = grant.valid.filter(|_| grant.is_valid(now) && !stopped) else {
            return Ok(());
        };
        let beats = self.beats.range((grant.member, 0)..=(grant.member, u64::MAX));
        let heard_at = beats.last().map_or(Time::ZERO, |(_, &at)| at);
        let backed_at = grant.vacated_at.map_or(heard_at, |at| at.max(told_at).min(heard_at));
        let backed = until <= backed_at + grant.config.duration();
        ensure!(backed, Backing, "{grant} is valid until {until:?}, on the word of {backed_at:?}");
        Ok(())
    }

    /// A holder stops acting on its grant. Returns when its validity ended.
    pub fn end(&mut self, now: Time, id: GrantId) -> Time {
        let (_, until) = self.grants[id].valid.as_mut().expect("only a told grant ends");
        *until = now.min(*until);
        *until
    }

    /// A write has passed the fence.
    pub fn commit(&mut self, id: GrantId, unnoticed_loss: bool) -> Verdict {
        let grant = &self.grants[id];
        for newer in self.grants[id + 1..].iter().filter(|newer| newer.lease == grant.lease) {
            // Only lost history excuses the fence: either nobody knows of the loss yet, or the
            // older holder could vouch for its grant because the two had overlapped.
            let excuse = unnoticed_loss.then_some(Excuse::UnnoticedLoss);
            let excuse = excuse.or_else(|| self.excuse_for_pair(newer.issued_at, grant, newer));
            let excuse = excuse.filter(|_| newer.forgotten);
            ensure!(excuse.is_some(), Fence, "{grant} wrote after the grant to {newer}");
            excuse.into_iter().for_each(|excuse| self.tally.excuse(excuse));
        }
        Ok(())
    }

    /// Gives the whole run to the history checker, for a second opinion and to weigh its work.
    pub fn review(&self, names: &[Name], writes: &[(GrantId, u64)], least: Work) -> Verdict {
        let name = |grant: &Grant| names[grant.lease].as_str().to_owned();
        let spans = self.grants.iter().filter_map(|grant| {
            let ((started, ended), who) = (grant.valid?, format!("p{}", grant.process));
            Some(Span { name: name(grant), token: grant.token.get(), who, started, ended })
        });
        let writes = writes.iter().map(|&(id, value)| {
            let grant = &self.grants[id];
            Write { name: name(grant), token: grant.token.get(), value }
        });
        let excused = Excuse::ALL.iter().any(|&excuse| self.tally.excuses(excuse) > 0);
        // A holder whose clock stood still may learn of its grant after a successor's whole term.
        let excused = excused || !self.exempt.is_empty();
        let disordered = self.grants.iter().any(|grant| grant.unnoticed_loss.is_some());
        for problem in (History { spans: spans.collect(), writes: writes.collect() }).check(least) {
            let check = match problem {
                Problem::Overlap(..) | Problem::TokenOrder(..) if excused => continue,
                Problem::TokenOrder(..) if disordered => continue,
                Problem::Overlap(..) => Check::Overlap,
                Problem::TokenOrder(..) => Check::TokenOrder,
                Problem::StaleWrite(..) | Problem::LostUpdate(..) => Check::Fence,
                Problem::TooLittleWork { .. } => Check::Work,
            };
            return Err(Violation { check, detail: problem.to_string() });
        }
        Ok(())
    }

    /// Why two grants of one lease may both be in use at `now`.
    pub fn excuse_for_pair(&self, now: Time, one: &Grant, other: &Grant) -> Option<Excuse> {
        // The loss must have taken the rival's grant, or the heartbeat on which that rested.
        let blind = |grant: &Grant, rival: &Grant| {
            grant.unnoticed_loss.is_some_and(|at| rival.issued_at < at + rival.config.duration())
        };
        let unnoticed = (blind(one, other) || blind(other, one)).then_some(Excuse::UnnoticedLoss);
        unnoticed.or_else(|| self.exemption(now, one)).or_else(|| self.exemption(now, other))
    }

    pub fn exemption(&self, now: Time, grant: &Grant) -> Option<Excuse> {
        let own = self.exempt.iter().filter(|it| it.0 == grant.process && now < it.2);
        own.map(|&(_, excuse, _)| excuse).min_by_key(|&excuse| excuse as usize)
    }
}
