//! One node's dealings with the records: it follows its plan, and keeps its report current.

use std::collections::{BTreeMap, VecDeque};

use super::runner::Runner;
use super::{
    ClusterState, Event, EventKind, NodeId, Offer, Outgoing, Phase, Plan, Report, Restarts, Rules,
    Step, Versioned, keys,
};
use crate::basis::StoreError;
use crate::lane::Lane;
use crate::records::{Answer, Commit, Page, Request, Scan, Version};
use crate::rules::WallTime;
use crate::{Epoch, LeaseConfig, Moment, Name, Token};

/// Events past this many unstored ones are dropped.
const BACKLOG: usize = 1000;
/// The most characters kept of why a service failed.
const REASON_LENGTH: usize = 500;
/// After this many lease durations a node reads its records whole, in case the store has lost some.
const AUDIT_AFTER: u32 = 3;

/// The part of a node that every node runs.
#[derive(Clone, Debug)]
pub struct Agent {
    id: NodeId,
    config: LeaseConfig,
    /// What the report should say, but for its work and its count of events.
    report: Report,
    offer: Offer,
    runner: Runner,
    /// Events that are not known to be stored, each with its number.
    unstored: VecDeque<(u64, Event)>,
    last_event: u64,
    logs: VecDeque<Event>,
    /// The last event that a commit has carried, and the grant under which that was sent.
    carried: (u64, Option<Token>),
    stored: Option<Stored>,
    /// Whether a read has ever found its report.
    was_on_record: bool,
    /// When the next read is to be whole, since one of only newer records shows no deletion.
    audit_at: Moment,
    changed: bool,
    /// Each commit is followed by a read, which settles it whatever its answer was.
    must_read: bool,
    stop_requested: bool,
    drain_order: Option<bool>,
    lane: Lane,
    in_flight: Option<Sent>,
    read_at: Moment,
}

/// This node's own records.
#[derive(Clone, Debug)]
struct Stored {
    state: ClusterState,
    epoch: Epoch,
    newest: Version,
}

#[derive(Clone, Copy, Debug)]
enum Sent {
    ReadAll,
    ReadNewer,
    Commit,
    /// It was sent under a grant of the node's lease that has ended.
    Stale,
}

impl Agent {
    /// A node that is starting, with no services and without its lease.
    pub fn new(id: NodeId, report: Report, config: LeaseConfig) -> Self {
        Self {
            id,
            config,
            report,
            offer: Offer::new(BTreeMap::new()),
            runner: Runner::default(),
            unstored: VecDeque::new(),
            last_event: 0,
            logs: VecDeque::new(),
            carried: (0, None),
            stored: None,
            was_on_record: false,
            audit_at: Moment::ZERO,
            changed: true,
            must_read: true,
            stop_requested: false,
            drain_order: None,
            lane: Lane::IDLE,
            in_flight: None,
            read_at: Moment::ZERO,
        }
    }

    /// Sets the services that this node can run. The number beside each must change when what it
    /// runs does, which restarts it.
    pub fn configure(&mut self, services: BTreeMap<Name, (Rules, Restarts, u64)>) {
        let known = services.iter().map(|(name, it)| (name.clone(), (it.2, it.1)));
        self.runner.configure(known.collect());
        self.offer = Offer::new(services.into_iter().map(|(name, it)| (name, it.0)).collect());
        (self.report.offer, self.changed) = (self.offer.digest, true);
    }

    /// Changes what the node says of itself. From [`Phase::Stopping`] on, it runs nothing.
    pub fn update(&mut self, wall: WallTime, change: impl FnOnce(&mut Report)) {
        let before = self.report.phase;
        change(&mut self.report);
        self.changed = true;
        if self.report.phase != before {
            self.follow_plan();
        }
        if self.report.phase == Phase::Stopped && before != Phase::Stopped {
            let reason = if self.stop_requested { "an operator asked" } else { "it was shut down" };
            self.record(Event::new(wall, EventKind::NodeStopped, &self.report.label, reason));
        }
    }

    /// Takes a grant of the node's own lease, or its end. Without it the node runs nothing, since
    /// its plan may have gone to others.
    pub fn handle_presence(&mut self, wall: WallTime, token: Option<Token>) {
        (self.report.token, self.stored, self.must_read) = (token, None, true);
        self.in_flight = self.in_flight.map(|_| Sent::Stale);
        self.follow_plan();
        if token.is_some() {
            let version = format!("version {}", self.report.version);
            let reason = if self.last_event == 0 { &version } else { "it is back after a lapse" };
            self.record(Event::new(wall, EventKind::NodeJoined, &self.report.label, reason));
        }
    }

    /// Takes a hint that the records have changed.
    pub fn handle_nudge(&mut self, now: Moment) {
        self.read_at = self.read_at.min(now);
    }

    /// Takes the news that a service has its lease, and is starting.
    pub fn handle_running(&mut self, now: Moment, wall: WallTime, name: &Name, token: Token) {
        self.runner.running(now, name, token);
        let event = Event::new(wall, EventKind::Started, name, format!("with token {token}"));
        self.record(event.on(&self.report.label));
    }

    /// Takes the end of a [`Step::Start`]: with a `failure`, unless it was the lease that ended it.
    pub fn handle_ended(
        &mut self,
        now: Moment,
        wall: WallTime,
        name: &Name,
        failure: Option<&str>,
    ) {
        let failure = failure.map(|text| text.chars().take(REASON_LENGTH).collect::<String>());
        self.changed = true;
        if self.runner.ended(now, name, failure.as_deref()) {
            let event = Event::new(wall, EventKind::Failed, name, failure.unwrap_or_default());
            self.record(event.on(&self.report.label));
        }
    }

    /// Takes the result of the last request.
    pub fn handle_answer(&mut self, now: Moment, result: Result<Answer, StoreError>) {
        match (self.in_flight.take(), result) {
            (Some(Sent::ReadAll), Ok(Answer::Page(page))) => self.accept_all(now, &page),
            (Some(Sent::ReadNewer), Ok(Answer::Page(page))) => self.accept_newer(&page),
            (Some(Sent::Commit), Ok(Answer::Conflict)) => {
                self.audit_at = Moment::ZERO;
                self.lane.fail(now, &self.config);
            }
            (Some(Sent::Commit), Ok(Answer::Committed(_))) | (Some(Sent::Stale), _) => {
                self.lane.succeed();
            }
            _ => _ = self.lane.fail(now, &self.config),
        }
    }

    /// The next thing to do about a service. Call it until it returns `None`, after every input and
    /// deadline, and before [`Agent::poll_request`].
    pub fn poll_step(&mut self, now: Moment) -> Option<Step> {
        self.runner.poll_step(now).inspect(|_| self.changed = true)
    }

    /// The next request.
    pub fn poll_request(&mut self, now: Moment) -> Option<Outgoing> {
        self.request_at().filter(|&at| at <= now)?;
        let request = if let Some(commit) = self.commit() {
            (self.in_flight, self.must_read) = (Some(Sent::Commit), true);
            if self.was_on_record {
                self.carried = (self.last_event, self.report.token);
            }
            Request::Commit(commit)
        } else if self.must_read || self.read_at <= now {
            // A first report that was stored and then deleted would meet no conflict the second time.
            let is_sound = |it: &&Stored| now < self.audit_at && it.state.report(self.id).is_some();
            let known = self.stored.as_ref().filter(is_sound);
            self.in_flight = Some(if known.is_some() { Sent::ReadNewer } else { Sent::ReadAll });
            self.read_at = now + self.config.poll_interval();
            let newer_than = known.map(|known| known.newest).unwrap_or_default();
            Request::Scan(Scan { newer_than, ..Scan::under(&keys::node(self.id)) })
        } else {
            return None;
        };
        Some(Outgoing { request, deadline: self.lane.start(now, &self.config) })
    }

    /// The next event of this node's own, for its log.
    pub fn poll_log(&mut self) -> Option<Event> {
        self.logs.pop_front()
    }

    /// When to poll again if nothing else happens.
    pub fn next_deadline(&self) -> Option<Moment> {
        [self.request_at(), self.runner.next_deadline()].into_iter().flatten().min()
    }

    /// Whether the store is known to have the current report.
    pub fn is_reported(&self) -> bool {
        !self.must_read && !self.changed
    }

    /// Whether no service is waiting, running or stopping.
    pub fn is_idle(&self) -> bool {
        self.runner.is_idle()
    }

    /// Whether an operator has asked this node to shut down.
    pub fn is_stop_requested(&self) -> bool {
        self.stop_requested
    }

    /// Whether operators have drained this run of the node or resumed it, as it last read.
    pub fn drain_order(&self) -> Option<bool> {
        self.drain_order
    }

    /// What the node says of itself, but for its work.
    pub fn report(&self) -> &Report {
        &self.report
    }

    fn request_at(&self) -> Option<Moment> {
        let due = if self.is_reported() { self.read_at } else { Moment::ZERO };
        self.report.token.and(self.lane.ready_at(Some(due)))
    }

    fn record(&mut self, event: Event) {
        self.logs.push_back(event.clone());
        self.changed = true;
        if self.unstored.len() < BACKLOG {
            self.last_event += 1;
            self.unstored.push_back((self.last_event, event));
        }
    }

    fn accept_all(&mut self, now: Moment, page: &Page) {
        self.audit_at = now + self.config.duration() * AUDIT_AFTER;
        let state = ClusterState::default();
        self.stored = Some(Stored { state, epoch: page.epoch, newest: Version::default() });
        self.accept_newer(page);
        self.take_stock();
    }

    fn accept_newer(&mut self, page: &Page) {
        self.lane.succeed();
        // In a new epoch, what the scan left out as old may be what the store went back to.
        self.stored.take_if(|stored| stored.epoch != page.epoch);
        self.must_read = self.stored.is_none();
        let Some(stored) = self.stored.as_mut().filter(|_| !page.records.is_empty()) else {
            return;
        };
        for record in &page.records {
            stored.state.absorb(record);
            stored.newest = stored.newest.max(record.version);
        }
        self.take_stock();
    }

    /// Acts on the records as they were just read.
    fn take_stock(&mut self) {
        let Some(Stored { state, .. }) = &self.stored else { return };
        let settled = match state.report(self.id) {
            Some(report) => report.events,
            // The node was forgotten, with the count that would settle a commit in doubt. Its
            // events are better missed than repeated.
            None if self.was_on_record || self.carried.1 != self.report.token => self.carried.0,
            None => 0,
        };
        self.was_on_record |= state.report(self.id).is_some();
        let settled = planted!(settled, EventsResent => settled.saturating_sub(1));
        self.unstored.retain(|&(number, _)| number > settled);
        self.stop_requested |= state.node_intents.get(&self.id).is_some_and(|it| it.stop);
        self.drain_order = state.node_intents.get(&self.id).and_then(|it| it.drained);
        self.changed = true;
        self.follow_plan();
    }

    fn follow_plan(&mut self) {
        let stored = self.stored.as_ref().filter(|_| self.report.phase == Phase::Active);
        let plan = stored.and_then(|stored| stored.state.plans.get(&self.id));
        self.runner.follow(plan.cloned().unwrap_or_else(Plan::default));
    }

    fn commit(&mut self) -> Option<Commit> {
        let state = &self.stored.as_ref().filter(|_| self.changed && !self.must_read)?.state;
        let (stored, key) = (state.report(self.id), keys::report(self.id));
        // A first report expects no record, so a late copy applies again once the node is forgotten.
        // It therefore carries no events.
        let events = self.unstored.iter().map(|(_, event)| event).filter(|_| self.was_on_record);
        let mut report = Report {
            work: self.runner.work(),
            events: if self.was_on_record { self.last_event } else { 0 },
            offered: stored.and_then(|stored| stored.offered),
            ..self.report.clone()
        };
        // The coordinator may forget a node as soon as it has read its goodbye.
        let is_done = report.phase == Phase::Stopped && self.unstored.is_empty();
        if stored.map_or(is_done, |stored| *stored == report) {
            self.changed = false;
            return None;
        }
        let same_offer = state.reports.get(&self.id).filter(|it| it.value.offer == report.offer);
        report.offered = same_offer.map(Versioned::offered);
        let mut writes = vec![keys::put(&key, &report)];
        if stored.is_none_or(|stored| (stored.offer, stored.token) != (report.offer, report.token))
        {
            writes.push(keys::put(keys::offer(self.id), &self.offer));
        }
        keys::announce(&mut writes, events);
        Some(Commit {
            fence: report.token.map(|token| (keys::node_lease(self.id), token)),
            expect: vec![state.unchanged(&key)],
            writes,
            wake: vec![keys::coordinator_lease()],
            window: None,
        })
    }
}
