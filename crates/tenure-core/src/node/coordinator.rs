//! The holder of the cluster token: it reads, watches the nodes' leases, decides and commits.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use super::decide::{Round, Timers};
use super::placement::settling_time;
use super::{Event, EventKind, Mirror, NodeId, Outgoing, keys};
use crate::basis::StoreError;
use crate::lane::Lane;
use crate::records::{Answer, Commit, Request, Version, Write};
use crate::rules::WallTime;
use crate::{LeaseConfig, Moment, Name, Token};

/// What the coordinator needs of its member.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Duty {
    /// Stand by for this node's lease, and report to [`Coordinator::handle_alive`] and
    /// [`Coordinator::handle_seized`].
    Watch(NodeId),
    /// Leave that line, or release that lease.
    Unwatch(NodeId),
    /// Release the token and stand again: this node is drained, and another is not.
    StepDown,
    /// This was stored.
    Log(Event),
}

/// One term of one coordinator.
#[derive(Clone, Debug)]
pub struct Coordinator {
    me: (NodeId, Name),
    token: Token,
    config: LeaseConfig,
    mirror: Mirror,
    timers: Timers,
    watches: BTreeMap<NodeId, Watch>,
    duties: VecDeque<Duty>,
    lane: Lane,
    /// The events of the commit in flight.
    committing: Option<Vec<Event>>,
    /// The version of the last commit, until a refresh has found it.
    committed: Option<Version>,
    /// Nothing is done before this, so that nodes that start together are all seen.
    settled_at: Moment,
    refresh_at: Moment,
    /// Until when there is nothing to do, unless the records or the watches change.
    idle: Option<Moment>,
    /// Whether a refresh has ended and no round has followed yet.
    fresh: bool,
    /// Whether the first answers about every node's lease have come.
    informed: bool,
    /// When it may step down, as settled in its first round.
    stays_until: Option<Moment>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Watch {
    Asking,
    Alive,
    /// Its lease is ours, but it may have said goodbye since the last refresh began.
    Seized,
    Dead,
}

impl Coordinator {
    /// The term under `token` of the node `me`, whose own lease was granted at `present_since`.
    ///
    /// After a cold start or an outage every node is new, and the first one back must not take the
    /// others for dead, nor all the work for itself.
    pub fn new(
        me: NodeId,
        label: Name,
        token: Token,
        config: LeaseConfig,
        present_since: Moment,
    ) -> Self {
        let settled_at = present_since + settling_time(config.duration());
        Self {
            me: (me, label),
            token,
            config,
            mirror: Mirror::default(),
            timers: Timers::default(),
            watches: BTreeMap::new(),
            duties: VecDeque::new(),
            lane: Lane::IDLE,
            committing: None,
            committed: None,
            settled_at,
            refresh_at: settled_at,
            idle: None,
            fresh: false,
            informed: false,
            stays_until: None,
        }
    }

    /// Takes a hint that the records have changed.
    pub fn handle_nudge(&mut self, now: Moment) {
        self.refresh_at = self.refresh_at.min(now.max(self.settled_at));
    }

    /// Takes the news that a watched node's lease is held by somebody else.
    pub fn handle_alive(&mut self, node: NodeId) {
        if let Some(watch @ Watch::Asking) = self.watches.get_mut(&node) {
            *watch = Watch::Alive;
        }
    }

    /// Takes the grant of a watched node's lease.
    pub fn handle_seized(&mut self, now: Moment, node: NodeId) {
        if let Some(watch) = self.watches.get_mut(&node) {
            *watch = Watch::Seized;
            self.handle_nudge(now);
        }
    }

    /// Takes the loss of a seized lease, after which its node may be back.
    pub fn handle_unseized(&mut self, now: Moment, node: NodeId) {
        if self.watches.remove(&node).is_some() {
            self.duties.push_back(Duty::Unwatch(node));
            self.idle = None;
            self.handle_nudge(now);
        }
    }

    /// Takes the result of the last request.
    pub fn handle_answer(&mut self, now: Moment, result: Result<Answer, StoreError>) {
        let succeeded = match (self.committing.take(), result) {
            (Some(events), Ok(Answer::Committed(version))) => {
                self.committed = Some(version);
                self.duties.extend(events.into_iter().map(Duty::Log));
                true
            }
            (Some(_), _) => {
                // The mirror shows the round as stored, and that is now in doubt.
                self.mirror.reset();
                false
            }
            (None, answer) => {
                answer.and_then(|it| self.mirror.accept(it)).map(|it| self.fresh = it).is_ok()
            }
        };
        if self.fresh
            && let Some(version) = self.committed.take()
            && self.mirror.state.versions.get(keys::COORDINATOR) != Some(&version)
        {
            // The store has lost the round that the mirror shows.
            self.mirror.reset();
            self.fresh = false;
        }
        if succeeded {
            self.lane.succeed();
        } else {
            self.lane.fail(now, &self.config);
        }
        if !self.fresh {
            self.idle = None;
            self.handle_nudge(now);
        } else if self.idle.is_none() {
            self.align_watches();
        }
    }

    /// The next request. Call it after every input and deadline.
    pub fn poll_request(&mut self, now: Moment, wall: WallTime) -> Option<Outgoing> {
        self.informed |= self.fresh && self.watches.values().all(|watch| *watch != Watch::Asking);
        let decide = self.informed && std::mem::take(&mut self.fresh);
        let request = match decide.then(|| self.decide(now, wall)).flatten() {
            Some(commit) => Request::Commit(commit),
            None if self.next_deadline().is_some_and(|at| at <= now) => self.refresh(now),
            None => return None,
        };
        Some(Outgoing { request, deadline: self.lane.start(now, &self.config) })
    }

    /// The next thing to do. Call it until it returns `None`, after every other call.
    pub fn poll_duty(&mut self) -> Option<Duty> {
        self.duties.pop_front()
    }

    /// When to call [`Coordinator::poll_request`] again if nothing else happens.
    pub fn next_deadline(&self) -> Option<Moment> {
        let due = if self.mirror.is_between_refreshes() { self.refresh_at } else { Moment::ZERO };
        self.lane.ready_at(Some(due))
    }

    fn refresh(&mut self, now: Moment) -> Request {
        if self.mirror.is_between_refreshes() {
            (self.refresh_at, self.fresh) = (now + self.config.poll_interval(), false);
            for watch in self.watches.values_mut().filter(|watch| **watch == Watch::Seized) {
                (*watch, self.idle) = (Watch::Dead, None);
            }
        }
        self.mirror.request()
    }

    fn align_watches(&mut self) {
        let (reports, me) = (&self.mirror.state.reports, self.me.0);
        let is_watched =
            |node: NodeId| reports.get(&node).is_some_and(|it| !it.value.phase.is_over());
        let over = self.watches.extract_if(.., |&node, _| !is_watched(node));
        self.duties.extend(over.map(|(node, _)| Duty::Unwatch(node)));
        for &node in reports.keys().filter(|&&node| node != me && is_watched(node)) {
            self.watches.entry(node).or_insert_with(|| {
                self.duties.push_back(Duty::Watch(node));
                Watch::Asking
            });
        }
    }

    fn decide(&mut self, now: Moment, wall: WallTime) -> Option<Commit> {
        if self.idle.is_some_and(|until| now < until) {
            return None;
        }
        // A drained node that was handed the token keeps it for a while. The node that it would
        // yield to may be dead, and the token would go round at the store's speed until that is known.
        let drained = self.mirror.state.is_drained(self.me.0);
        let stay = if drained { self.config.duration() } else { Duration::ZERO };
        let stays_until = *self.stays_until.get_or_insert(now + stay);
        let term = (self.me.1.clone(), self.token);
        let last = self.mirror.state.coordinator.as_ref();
        let elected = (last != Some(&term)).then(|| {
            let after = last.map(|(label, _)| format!(", after {}", label.as_str()));
            let reason = format!("with token {}{}", self.token, after.unwrap_or_default());
            Event::new(wall, EventKind::Elected, &term.0, reason)
        });
        let mut round = Round::new(&mut self.mirror.state, now, wall);
        round.events.extend(elected);
        round.prune(&mut self.timers);
        let dead = self.watches.iter().filter(|(_, watch)| **watch == Watch::Dead);
        round.mark_failed(dead.map(|(&node, _)| node));
        round.place_services(&mut self.timers, 2 * settling_time(self.config.duration()));
        round.write_plans();
        round.write_roster();

        let Round { state, expect, mut writes, events, wake, review_at, .. } = round;
        if writes.is_empty() && events.is_empty() {
            let mut others = state.reports.keys().filter(|&&node| node != self.me.0);
            let yields =
                planted!(drained, TokenMovesBack => true) && others.any(|&it| state.is_open(it));
            if yields && stays_until <= now {
                self.duties.push_back(Duty::StepDown);
            }
            let times = [review_at, (yields && now < stays_until).then_some(stays_until)];
            self.idle = Some(times.into_iter().flatten().min().unwrap_or(now + Duration::MAX));
            return None;
        }
        if writes.iter().any(|write| matches!(write, Write::Delete { .. })) {
            writes.push(keys::put(keys::DELETED, &()));
        }
        writes.push(keys::put(keys::COORDINATOR, &term));
        keys::announce(&mut writes, &events);
        (self.committing, self.idle) = (Some(events), None);
        let fence = Some((keys::coordinator_lease(), self.token));
        Some(Commit { fence, expect, writes, wake, window: None })
    }
}
