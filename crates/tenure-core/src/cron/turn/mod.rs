//! One node's turn at one job: from the record that it knows to the record that it wants.

mod cursor;
mod endings;
mod queue;

use super::book::{Entry, InForce};
use super::clock::FAR_AHEAD;
use super::keys::JobKey;
use super::runs::{Claimed, Ended};
use super::state::{Claim, JobState, KEPT_FOR, Open};
use super::{Options, Outcome, Roster, RunRecord, Seat};
use crate::Name;
use crate::records::Write;
use crate::rules::WallTime;
use crate::time::micros;

/// What is the same for all jobs of one commit.
pub(super) struct Scene<'a> {
    pub now: WallTime,
    pub in_force: InForce,
    pub roster: &'a Roster,
    pub me: &'a Seat,
    /// Whether this node starts local jobs, and whether it starts the others.
    pub starts: (bool, bool),
    /// How long a tick waits when no node has the crontab in force.
    pub patience: WallTime,
    pub log_length: usize,
}

/// What this node knows of the job and the store does not.
pub(super) struct Knowledge<'a> {
    pub ended: &'a [Ended],
    /// Claims that the store may show, and that never started.
    pub unstarted: &'a [Claim],
    /// Whether a claim's run is here, or its end is still to be stored.
    pub is_here: &'a dyn Fn(Claim) -> bool,
    /// Whether a hook here still has the lease that all the job's runs share.
    pub has_hook: bool,
    /// When this node started, if the job has yet to run for that.
    pub booted: Option<WallTime>,
    /// Whether the job's record was damaged.
    pub damaged: bool,
}

/// What a turn wants stored.
#[derive(Clone, Debug)]
pub(super) struct Change {
    /// `None` if the job is forgotten.
    pub state: Option<JobState>,
    pub writes: Vec<Write>,
    /// The new entries of the log, but for the ends of this node's own runs.
    pub passed: Vec<RunRecord>,
    pub claimed: Vec<Claimed>,
    /// Whether another node has to hear of it.
    pub concerns_others: bool,
}

pub(super) struct Turn<'a> {
    scene: &'a Scene<'a>,
    key: JobKey,
    /// `None` if the job is in no crontab that counts here.
    entry: Option<&'a Entry>,
    options: &'a Options,
    /// The nodes that can run it, its own node first.
    runners: Vec<&'a Seat>,
    is_keeper: bool,
    state: JobState,
    records: Vec<RunRecord>,
    claimed: Vec<Claimed>,
    /// Whether to store the state even if no tick has changed.
    must_store: bool,
    wake_at: Option<WallTime>,
}

/// By how much the ticks of a job are delayed.
pub(super) fn jitter(key: JobKey, options: &Options) -> WallTime {
    let range = micros::of(options.jitter).cast_unsigned();
    key.0.checked_rem(range).unwrap_or_default().cast_signed()
}

impl<'a> Turn<'a> {
    pub fn new(
        scene: &'a Scene<'a>,
        key: JobKey,
        entry: Option<&'a Entry>,
        state: JobState,
    ) -> Self {
        static DEFAULT: std::sync::LazyLock<Options> = std::sync::LazyLock::new(Options::default);
        let Scene { roster, me, in_force, .. } = *scene;
        let options = entry.map_or(&*DEFAULT, |entry| &entry.listed.options);
        let runners = match entry {
            Some(Entry { place: None, .. }) => vec![me],
            Some(Entry { place: Some(place), listed, .. }) if listed.timetable.is_some() => {
                roster.runners(in_force.version, *place, &options.labels)
            }
            _ => Vec::new(),
        };
        let at_home = |host: &Name| roster.0.iter().find(|seat| seat.label == *host);
        let keeper = runners.first().copied().or_else(|| state.host().and_then(at_home));
        let keeper = keeper.or_else(|| roster.any(key.0 as usize));
        Self {
            scene,
            key,
            entry,
            options,
            runners,
            is_keeper: keeper.is_some_and(|keeper| keeper.node == me.node),
            state,
            records: Vec::new(),
            claimed: Vec::new(),
            must_store: false,
            wake_at: None,
        }
    }

    /// Returns what to store, if anything, and when the job next needs this node.
    pub fn take(mut self, knowledge: &Knowledge<'_>) -> (Option<Change>, Option<WallTime>) {
        let (before, was_local) = (self.state.open.clone(), self.state.local.is_some());
        knowledge.ended.iter().for_each(|ended| self.settle(ended));
        let own_records = self.records.len();
        self.requeue(knowledge.unstarted);
        self.bury(knowledge.is_here);
        self.doubt_waiting();
        self.limit_retries();
        self.note_hook(knowledge.has_hook);
        if self.is_keeper {
            self.note_absence();
            self.advance(knowledge);
            self.thin_out();
        }
        self.claim_waiting();
        if !self.must_store && self.records.is_empty() && self.state.open == before {
            return (self.forget_if_old(), self.wake_at);
        }
        let is_for_another = |open: &Open| {
            open.is_waiting() && self.runner(open).is_some_and(|it| it.node != self.scene.me.node)
        };
        // The book does not show a local job, and it takes a share of the history.
        let is_new_local = !was_local && self.state.local.is_some();
        let concerns_others =
            !self.is_keeper || is_new_local || self.state.open.iter().any(is_for_another);
        let is_gone = self.is_gone();
        let Self { mut state, mut records, claimed, key, scene, wake_at, .. } = self;
        let writes = state.store(key, &mut records, scene.log_length);
        let passed = records.split_off(own_records);
        let change = Change { state: Some(state), writes, passed, claimed, concerns_others };
        // A job that is gone needs one more turn, to learn when it can be forgotten.
        (Some(change), if is_gone { Some(scene.now) } else { wake_at })
    }

    fn is_gone(&self) -> bool {
        self.entry.is_none_or(|entry| entry.listed.timetable.is_none())
    }

    fn note_absence(&mut self) {
        let now = self.scene.now;
        let known = self.state.gone_since.filter(|&since| since <= now + FAR_AHEAD);
        let gone_since = self.is_gone().then(|| known.unwrap_or(now));
        self.must_store |= std::mem::replace(&mut self.state.gone_since, gone_since) != gone_since;
    }

    fn forget_if_old(&mut self) -> Option<Change> {
        let JobState { gone_since, open, log, .. } = &self.state;
        if !self.is_keeper || open.iter().any(Open::is_running) {
            return None;
        }
        let removed = self.entry.map_or(0, |entry| entry.listed.since);
        let expiry = (*gone_since)?.max(removed).saturating_add(KEPT_FOR);
        if self.scene.now < expiry {
            self.wake_at = Some(expiry);
            return None;
        }
        let keys = log.clone().take(2000).map(|number| self.key.entry(number));
        let writes = keys.chain([self.key.state()]).map(|key| Write::delete(&key)).collect();
        let (passed, claimed) = (Vec::new(), Vec::new());
        Some(Change { state: None, writes, passed, claimed, concerns_others: false })
    }

    fn wake(&mut self, at: WallTime) {
        self.wake_at = Some(self.wake_at.map_or(at, |known| known.min(at)));
    }

    fn log(&mut self, record: RunRecord) {
        if record.outcome == Outcome::Missed {
            self.state.behind.get_or_insert(super::wall_time(record.scheduled));
        }
        self.records.push(record);
    }

    /// Ends the open attempts that are `chosen`, in the order in which they were opened.
    fn close(&mut self, outcome: Outcome, why: &str, mut chosen: impl FnMut(&Open) -> bool) {
        for open in self.state.open.extract_if(.., |open| chosen(open)).collect::<Vec<_>>() {
            self.log(open.record(&self.state.name, outcome).because(why));
        }
    }
}
