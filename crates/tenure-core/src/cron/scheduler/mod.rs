//! One node's part in the ledger: it reads, takes its turn at jobs that are due, and commits.

mod agenda;
mod commits;
mod versions;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use self::agenda::Agenda;
use self::commits::Batch;
use super::book::{Entry, Listed};
use super::clock::{FAR_AHEAD, SECOND, StoreClock};
use super::heirs;
use super::keys::JobKey;
use super::runs::{Ended, Runs, Sequel};
use super::state::{Claim, MOST_RETRYING, TOO_MANY_RETRIES};
use super::{
    CrontabVersion, Exit, Jobs, Notice, Replica, RunId, RunRecord, Seat, Step, StopCause, When,
};
use crate::basis::StoreError;
use crate::lane::Lane;
use crate::node::{CronReport, NodeId, Outgoing};
use crate::records::{Answer, Request};
use crate::rules::WallTime;
use crate::{LeaseConfig, Moment, Name, Token};

/// So many conflicts in a row mean that the copy is wrong in a way that no refresh shows.
const CONFLICTS_BEFORE_RELOAD: u32 = 3;

/// The time for a commit. It doubles with each that fails, whatever becomes of the reads between, or
/// a backlog that a slow store cannot take in this time would never be stored.
const COMMIT_TIME: Duration = Duration::from_secs(1);

/// The part of a node that runs its jobs.
#[derive(Clone, Debug)]
pub struct Scheduler {
    me: (NodeId, Name),
    config: LeaseConfig,
    /// The grant of the node's lease.
    token: Option<Token>,
    replica: Replica,
    clock: Option<StoreClock>,
    /// This node's local jobs.
    local: BTreeMap<JobKey, Entry>,
    /// The names that some of those had before.
    renamed: BTreeMap<Name, Name>,
    /// At-start jobs that are not known to be queued, and when the node started.
    booting: (BTreeSet<JobKey>, Option<WallTime>),
    /// Whether the store has yet to hear which crontab this node has.
    must_bring: bool,
    /// The activation that was in force when this node began to hold its own back.
    held_under: Option<WallTime>,
    loss: Loss,
    agenda: Agenda,
    runs: Runs,
    /// Runs that have ended, and whose hook keeps the next from starting.
    hooks: BTreeSet<RunId>,
    ended: BTreeMap<JobKey, Vec<Ended>>,
    unstarted: BTreeMap<JobKey, Vec<Claim>>,
    notices: VecDeque<Notice>,
    /// The versions of the last [`Notice::Version`].
    told: Option<(CrontabVersion, CrontabVersion)>,
    /// The last [`Notice::Unplaced`], while it holds.
    unplaced: Option<Notice>,
    closing: Closing,
    lane: Lane,
    in_flight: Option<Sent>,
    /// Of the commits since the last that applied: how many got no answer, and how many conflicted.
    failed_commits: u32,
    conflicts: u32,
    /// Jobs that others have changed since such a conflict. They must not hold up the rest.
    contended: BTreeSet<JobKey>,
    read_at: Moment,
}

/// What this node has seen of a loss of history that the ledger may not account for yet.
#[derive(Clone, Copy, Debug, Default)]
struct Loss {
    /// The store has gone back without a new epoch.
    unannounced: bool,
    /// How far its clock went back with it.
    set_back: WallTime,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Closing {
    No,
    /// Runs may finish until then.
    Until(Moment),
    Overdue,
}

#[derive(Clone, Debug)]
enum Sent {
    Read { at: Moment, deadline: Moment },
    Head,
    Jobs(Batch),
}

impl Scheduler {
    /// A node without jobs and without its lease. It asks nothing of the store until it has both.
    pub fn new(id: NodeId, label: Name, config: LeaseConfig) -> Self {
        let mut replica = Replica::default();
        replica.mark_stale();
        Self {
            me: (id, label),
            config,
            token: None,
            replica,
            clock: None,
            local: BTreeMap::new(),
            renamed: BTreeMap::new(),
            booting: (BTreeSet::new(), None),
            must_bring: false,
            held_under: None,
            loss: Loss::default(),
            agenda: Agenda::default(),
            runs: Runs::default(),
            hooks: BTreeSet::new(),
            ended: BTreeMap::new(),
            unstarted: BTreeMap::new(),
            notices: VecDeque::new(),
            told: None,
            unplaced: None,
            closing: Closing::No,
            lane: Lane::IDLE,
            in_flight: None,
            failed_commits: 0,
            conflicts: 0,
            contended: BTreeSet::new(),
            read_at: Moment::ZERO,
        }
    }

    /// Sets the node's jobs. Only its first ones run for its start. Without any it leaves the roster,
    /// and its runs count as lost until it has some again.
    pub fn configure(&mut self, jobs: Option<Arc<Jobs>>) {
        let Some(jobs) = jobs else { return self.replica.own = None };
        let key = |name| JobKey::new(name, Some(&self.me.1));
        let local = jobs.specs().iter().filter(|spec| spec.is_local()).map(|spec| {
            let (listed, schedule) = (Listed::new(spec, 0), spec.when.schedule().cloned());
            (key(&spec.name), Entry { listed, schedule, place: None })
        });
        let before = std::mem::replace(&mut self.local, local.collect());
        let listed = self.local.values_mut().map(|entry| &mut entry.listed);
        self.renamed.append(&mut heirs::succeed(before.values(), listed));
        self.renamed.retain(|name, _| jobs.find(name).is_some());
        if self.replica.own.is_none() && self.booting.1.is_none() {
            let at_start = jobs.specs().iter().filter(|spec| matches!(spec.when, When::Start));
            self.booting.0 = at_start.map(|spec| key(&spec.name)).collect();
        }
        if self.version() != Some(jobs.version()) {
            (self.must_bring, self.held_under) = (true, None);
        }
        self.replica.own = Some(jobs);
        self.touch_all();
    }

    /// Takes a grant of the node's own lease, or its end. Runs that have started go on without it.
    pub fn handle_presence(&mut self, token: Option<Token>) {
        if std::mem::replace(&mut self.token, token) != token {
            self.runs.stop_all(true, StopCause::Lease);
            self.replica.mark_stale();
            self.touch_all();
        }
    }

    /// Takes a hint that the records have changed.
    pub fn handle_nudge(&mut self, now: Moment) {
        self.read_at = self.read_at.min(now);
    }

    /// Starts nothing more, and stops what still runs after `limit`. What runs for the node's start
    /// is often a server, which would never finish, so that is stopped at once.
    pub fn close(&mut self, now: Moment, limit: Duration) {
        if self.closing == Closing::No {
            self.closing = Closing::Until(now + limit);
            self.runs.stop_those_of_start();
        }
    }

    /// Takes the news that a run has its lease, and is starting.
    pub fn handle_started(&mut self, now: Moment, run: RunId) {
        let wall = self.clock.map(|clock| clock.at(now)).unwrap_or_default();
        self.notices.extend(self.runs.started(run, now, wall));
    }

    /// Takes the news that a run did not start, and never will. Its tick goes back to waiting.
    pub fn handle_unstarted(&mut self, run: RunId) {
        if let Some((key, claim)) = self.runs.unstarted(run) {
            self.note_unstarted(key, claim);
        }
    }

    /// Takes the end of a run, with the cause for which it was `stopped`, if it was. Returns its
    /// record if it has failed and will not be tried again.
    pub fn handle_ended(
        &mut self,
        now: Moment,
        run: RunId,
        exit: Exit,
        stopped: Option<StopCause>,
    ) -> Option<RunRecord> {
        let (key, mut ended) = self.runs.ended(run, now, exit, stopped)?;
        // If each new retry displaced an old one, none would run and no failure would be final.
        if ended.sequel == Sequel::Retry
            && self.replica.state(key).is_some_and(|state| state.retrying() >= MOST_RETRYING)
        {
            let why = ended.record.reason.take().map(|why| why + "; ").unwrap_or_default();
            (ended.record.reason, ended.sequel) = (Some(why + TOO_MANY_RETRIES), Sequel::Nothing);
        }
        let is_final = ended.record.outcome.is_failure() && ended.sequel == Sequel::Nothing;
        let failure = is_final.then(|| ended.record.clone());
        self.notices.push_back(Notice::Recorded(ended.record.clone()));
        self.ended.entry(key).or_default().push(ended);
        self.agenda.touch(key);
        failure
    }

    /// Takes the news that a hook has, or no longer has, the lease of a run whose job forbids overlap.
    /// Its start must be reported together with the end of that run.
    pub fn handle_hook(&mut self, run: RunId, has_lease: bool) {
        _ = if has_lease { self.hooks.insert(run) } else { self.hooks.remove(&run) };
        self.agenda.touch(run.0);
    }

    /// Takes the result of the last request.
    pub fn handle_answer(&mut self, now: Moment, result: Result<Answer, StoreError>) {
        match (self.in_flight.take(), result) {
            // After a pause of this process, the time in an answer is of no use.
            (Some(Sent::Read { at, deadline }), Ok(Answer::Page(page))) if now <= deadline => {
                let clock = self.clock.get_or_insert(StoreClock::new(page.now, now));
                let set_back = clock.observe(page.now, at, now);
                self.booting.1.get_or_insert(page.now);
                _ = self.replica.accept(Answer::Page(page));
                self.take_news(set_back);
                self.lane.succeed();
            }
            (Some(Sent::Head), Ok(Answer::Committed(version))) => {
                self.loss = Loss::default();
                self.replica.committed(version);
                self.replica.mark_stale();
                self.succeed();
            }
            (Some(Sent::Jobs(batch)), Ok(Answer::Committed(version))) => {
                self.confirm(batch, version);
                self.succeed();
            }
            (sent, result) => self.fail(now, sent, &result),
        }
    }

    /// The next thing to do about a run. Call it until it returns `None`, after every input and
    /// deadline.
    pub fn poll_step(&mut self, now: Moment) -> Option<Step> {
        if matches!(self.closing, Closing::Until(at) if at <= now) {
            self.closing = Closing::Overdue;
            self.runs.stop_all(false, StopCause::Shutdown);
        }
        self.runs.poll_step(now)
    }

    /// The next request. Call it after every input and deadline.
    pub fn poll_request(&mut self, now: Moment) -> Option<Outgoing> {
        self.request_at().filter(|&at| at <= now)?;
        // A read waits for commits, but not for ever.
        let is_urgent =
            !self.replica.is_current() || self.read_at + self.config.poll_interval() <= now;
        let wall = self.clock.map(|clock| clock.at(now)).filter(|_| !is_urgent);
        if let Some((commit, sent)) = wall.and_then(|wall| self.commit(wall)) {
            self.in_flight = Some(sent);
            let own = now + COMMIT_TIME * (1 << self.failed_commits.min(4));
            let deadline = self.lane.start(now, &self.config).max(own);
            return Some(Outgoing { request: Request::Commit(commit), deadline });
        } else if !is_urgent && now < self.read_at {
            return None;
        } else if self.replica.is_current() || self.read_at <= now {
            self.read_at = now + self.config.poll_interval();
        }
        let deadline = self.lane.start(now, &self.config);
        self.in_flight = Some(Sent::Read { at: now, deadline });
        Some(Outgoing { request: self.replica.request(), deadline })
    }

    /// The next thing for the node's log.
    pub fn poll_notice(&mut self) -> Option<Notice> {
        self.notices.pop_front()
    }

    /// When to poll again if nothing else happens.
    pub fn next_deadline(&self) -> Option<Moment> {
        let closing = if let Closing::Until(at) = self.closing { Some(at) } else { None };
        [self.request_at(), self.runs.next_deadline(), closing].into_iter().flatten().min()
    }

    /// What the node's report should say of its crontab.
    pub fn report(&self) -> Option<CronReport> {
        let is_closed = self.replica.roster.seat(self.me.0).is_some_and(|seat| !seat.open);
        let vacated = is_closed && self.runs.are_all_local();
        self.version().map(|version| CronReport { version, vacated })
    }

    /// Whether nothing runs.
    pub fn is_idle(&self) -> bool {
        self.runs.is_empty()
    }

    /// Whether the store knows how every run has ended, and which claims never started.
    pub fn is_reported(&self) -> bool {
        let is_claiming = matches!(&self.in_flight, Some(Sent::Jobs(it)) if it.has_claims());
        self.is_idle() && !is_claiming && self.ended.is_empty() && self.unstarted.is_empty()
    }

    fn version(&self) -> Option<CrontabVersion> {
        self.replica.own.as_ref().map(|own| own.version())
    }

    /// The node's seat, if that is for its present grant.
    fn seat(&self) -> Option<&Seat> {
        self.replica.roster.seat(self.me.0).filter(|seat| Some(seat.token) == self.token)
    }

    fn request_at(&self) -> Option<Moment> {
        self.token.and(self.version())?;
        let due = match self.clock {
            Some(clock) if self.replica.is_current() && !self.head_needs_writing() => {
                let job = self.agenda.next().filter(|_| self.seat().is_some());
                job.map_or(self.read_at, |at| self.read_at.min(clock.when(at)))
            }
            _ => Moment::ZERO,
        };
        self.lane.ready_at(Some(due))
    }

    fn take_news(&mut self, set_back: WallTime) {
        let news = std::mem::take(&mut self.replica.news);
        if news.lost {
            // The claim that the store shows may have been put back and run, in the lost history.
            self.unstarted.clear();
            self.held_under = None;
            let set_back = if set_back < FAR_AHEAD - 5 * SECOND { set_back } else { 0 };
            (self.loss, self.must_bring) = (Loss { unannounced: news.went_back, set_back }, true);
        }
        self.replica.news.everything = news.everything || set_back > SECOND;
        for key in news.jobs {
            self.replica.state(key).inspect(|state| self.runs.heed(key, state));
            self.agenda.touch(key);
            // In a reload every job is news.
            if !self.conflicts.is_multiple_of(CONFLICTS_BEFORE_RELOAD) {
                self.contended.insert(key);
            }
        }
        if !self.replica.is_current() {
            return;
        } else if std::mem::take(&mut self.replica.news.everything) {
            self.touch_all();
            self.review_labels();
        }
        self.review_versions();
    }

    fn touch_all(&mut self) {
        let Replica { entries, jobs, .. } = &self.replica;
        let known = entries.keys().chain(jobs.keys()).chain(self.local.keys());
        let keys = known.chain(self.ended.keys()).chain(self.unstarted.keys());
        keys.for_each(|&key| self.agenda.touch(key));
    }

    fn note_unstarted(&mut self, key: JobKey, claim: Claim) {
        let claims = self.unstarted.entry(key).or_default();
        if !claims.contains(&claim) {
            claims.push(claim);
        }
        self.agenda.touch(key);
    }

    fn succeed(&mut self) {
        (self.failed_commits, self.conflicts) = (0, 0);
        self.contended.clear();
        self.lane.succeed();
    }

    fn fail(&mut self, now: Moment, sent: Option<Sent>, result: &Result<Answer, StoreError>) {
        if result.is_err() && matches!(sent, Some(Sent::Head | Sent::Jobs(_))) {
            self.failed_commits = self.failed_commits.saturating_add(1);
        }
        if let Some(Sent::Jobs(batch)) = sent {
            self.abandon(batch, result.is_err());
        }
        self.replica.mark_stale();
        if *result != Ok(Answer::Conflict) {
            self.lane.fail(now, &self.config);
            return;
        }
        self.conflicts += 1;
        if self.conflicts.is_multiple_of(CONFLICTS_BEFORE_RELOAD) {
            self.replica.reload_jobs();
            self.lane.fail(now, &self.config);
        } else {
            self.lane.succeed();
        }
    }
}
