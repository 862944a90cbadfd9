//! One node: its start, its own lease, its agent, its view of the others, and its shutdown.

use std::collections::BTreeMap;
use std::time::Duration;

use tenure_core::basis::StoreError;
use tenure_core::cron::{RunId, Scheduler};
use tenure_core::member::{ClaimId, Event};
use tenure_core::node::{self, Agent, CronReport, Mirror, NodeId, Outgoing, Report, keys};
use tenure_core::records::Answer;
use tenure_core::rules::WallTime;
use tenure_core::{Moment, Name};

use super::campaign::Campaign;
use super::files::Host;
use super::jobs::Timekeeper;
use super::service::Run;
use crate::Deed;
use crate::clock::Time;
use crate::oracle::Verdict;
use crate::world::member::{Life, MemberStep};
use crate::world::network::Question;
use crate::world::{Phase, Step, World};

/// How long a node that is shutting down tries to store its last report.
const FAREWELL: Duration = Duration::from_secs(3);
const VIEW_TIME_PER_NODE: Duration = Duration::from_millis(40);

pub enum NodeStep {
    Answer(Asker, Result<Answer, StoreError>),
    /// The run of a service under this claim ends, by a failure if so marked.
    Exit(Name, ClaimId, bool),
    /// The same for a run of a job.
    JobExit(RunId, bool),
    View,
    Reload,
    Shutdown,
}

/// Whose request it is: the agent's, the scheduler's, or the coordinator's under this claim to the token.
#[derive(Clone, Copy, Debug)]
pub enum Asker {
    Agent,
    Scheduler,
    Coordinator(ClaimId),
}

/// What a claim is for.
#[derive(Clone, Debug)]
pub enum Purpose {
    Presence,
    Token,
    Watch(NodeId),
    Service(Name),
    Job(RunId),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    Joining,
    Active,
    Stopping,
    /// It tries until then to store its last report.
    Farewell(Moment),
}

pub struct Node {
    pub id: NodeId,
    /// Its seat's file, as it last read it.
    pub host: Host,
    pub agent: Agent,
    pub stage: Stage,
    pub claims: BTreeMap<ClaimId, Purpose>,
    pub present_since: Option<Moment>,
    pub campaign: Option<Campaign>,
    pub stepped_down_at: Vec<Time>,
    pub runs: BTreeMap<Name, Run>,
    pub timekeeper: Timekeeper,
    /// What its agent was last told of that.
    pub cron_report: Option<CronReport>,
    pub view: Mirror,
    /// How many requests it has sent to the records, but for its scheduler.
    pub requests: u32,
}

impl World {
    pub(in crate::world) fn start_node(&mut self, index: usize) {
        let process = &self.processes[index];
        let (id, host) = (process.machine.profile().id, self.cluster.hosts[process.seat].clone());
        let agent = Agent::new(id, Report::new(host.label.clone(), "0"), process.config());
        let timekeeper = Timekeeper::new(Scheduler::new(id, host.label.clone(), process.config()));
        self.cluster.nodes.push(Node {
            id,
            host,
            agent,
            stage: Stage::Joining,
            claims: BTreeMap::new(),
            present_since: None,
            campaign: None,
            stepped_down_at: Vec::new(),
            runs: BTreeMap::new(),
            timekeeper,
            cron_report: None,
            view: Mirror::default(),
            requests: 0,
        });
        self.read_file(index);
        self.seek(index, &keys::node_lease(id), Purpose::Presence);
    }

    pub(in crate::world) fn step_node(&mut self, index: usize, step: NodeStep) {
        let now = self.clock_of(index);
        match step {
            NodeStep::Answer(Asker::Agent, result) => {
                self.cluster.nodes[index].agent.handle_answer(now, result);
            }
            NodeStep::Answer(Asker::Coordinator(claim), result) => {
                let campaign = self.cluster.nodes[index].campaign.as_mut();
                let term = campaign.filter(|it| it.claim == claim).and_then(Campaign::coordinator);
                term.into_iter().for_each(|it| it.handle_answer(now, result.clone()));
            }
            NodeStep::Exit(service, claim, failed) => self.exit(index, &service, claim, failed),
            NodeStep::Answer(Asker::Scheduler, result) => self.take_job_answer(index, result),
            NodeStep::JobExit(run, failed) => self.end_run(index, run, failed),
            NodeStep::View => self.take_view(index),
            NodeStep::Reload => {
                self.oracle.tally.did(Deed::Reload);
                self.read_file(index);
            }
            NodeStep::Shutdown => self.shut_down(index),
        }
    }

    pub(in crate::world) fn nudge_node(&mut self, index: usize, now: Moment) {
        let Some(node) = self.cluster.nodes.get_mut(index) else { return };
        node.agent.handle_nudge(now);
        node.timekeeper.scheduler.handle_nudge(now);
        if let Some(coordinator) = node.campaign.as_mut().and_then(Campaign::coordinator) {
            coordinator.handle_nudge(now);
        }
    }

    pub(in crate::world) fn take_node_event(&mut self, index: usize, event: Event) -> Verdict {
        let (claim, is_last) = match event {
            Event::Granted(claim, _) | Event::Waiting(claim, _) => (claim, false),
            Event::Lost { claim, .. } | Event::Cancelled(claim) => (claim, true),
            Event::Dropped(ref name, _) => {
                self.take_release(index, name);
                return self.take_event(index, event);
            }
            _ => return self.take_event(index, event),
        };
        if self.processes[index].want(claim).is_some() {
            self.take_event(index, event.clone())?;
        } else {
            note!(self, "p{index} hears {event:?}");
        }
        let claims = &mut self.cluster.nodes[index].claims;
        let purpose = if is_last { claims.remove(&claim) } else { claims.get(&claim).cloned() };
        match purpose.filter(|_| self.processes[index].life == Life::Running) {
            Some(Purpose::Presence) => self.take_presence(index, &event),
            Some(Purpose::Token) => self.take_token(index, &event),
            Some(Purpose::Watch(node)) => self.take_sign(index, node, &event),
            Some(Purpose::Service(name)) => return self.take_service_lease(index, &name, &event),
            Some(Purpose::Job(run)) => return self.take_run_lease(index, run, &event),
            None => {}
        }
        Ok(())
    }

    /// Does what the node has to do next. Returns whether there was anything.
    pub(in crate::world) fn advance_node(
        &mut self,
        index: usize,
    ) -> Result<bool, crate::Violation> {
        if !self.has_nodes() || self.processes[index].life != Life::Running {
            return Ok(false);
        }
        let (now, mut acted) = (self.clock_of(index), self.heed_validity(index));
        while let Some(step) = self.cluster.nodes[index].agent.poll_step(now) {
            self.take_service_step(index, step)?;
            acted = true;
        }
        acted |= self.keep_time(index)?;
        if let Some(outgoing) = self.cluster.nodes[index].agent.poll_request(now) {
            self.request(index, Asker::Agent, outgoing);
        }
        while let Some(event) = self.cluster.nodes[index].agent.poll_log() {
            note!(self, "p{index} logs: {event}");
        }
        Ok(self.coordinate(index)? || acted || self.advance_stage(index))
    }

    pub(in crate::world) fn node_deadline(&self, index: usize) -> Option<Moment> {
        let node = self.cluster.nodes.get(index);
        let node = node.filter(|_| self.processes[index].life == Life::Running)?;
        let farewell = if let Stage::Farewell(until) = node.stage { Some(until) } else { None };
        let campaign = node.campaign.as_ref().and_then(Campaign::next_deadline);
        let jobs = node.timekeeper.scheduler.next_deadline().filter(|_| self.has_jobs());
        [node.agent.next_deadline(), jobs, campaign, farewell, self.wind_down_at(index)]
            .into_iter()
            .flatten()
            .min()
    }

    pub(super) fn request(&mut self, index: usize, asker: Asker, outgoing: Outgoing) {
        self.cluster.nodes[index].requests += u32::from(!matches!(asker, Asker::Scheduler));
        self.ask(index, Question::Records(asker, outgoing.request), outgoing.deadline);
    }

    /// Starts a claim, under the oracle's eye if the lease is one that it follows.
    pub(super) fn seek(&mut self, index: usize, name: &Name, purpose: Purpose) -> ClaimId {
        let now = self.clock_of(index);
        let claim = match self.plan.names.iter().position(|it| it == name) {
            Some(lease) => self.claim(index, lease, false),
            None => self.processes[index]
                .machine
                .acquire(now, name, false)
                .expect("a node claims a lease once"),
        };
        self.cluster.nodes[index].claims.insert(claim, purpose);
        claim
    }

    /// Ends a claim. Returns whether [`Event::Dropped`] will follow.
    pub(super) fn let_go(&mut self, index: usize, name: &Name, claim: ClaimId) -> bool {
        self.cluster.nodes[index].claims.remove(&claim);
        let now = self.clock_of(index);
        let Some(lease) = self.plan.names.iter().position(|it| it == name) else {
            return self.processes[index].machine.release(now, name, Some(claim));
        };
        self.release(index, lease, claim);
        self.processes[index].dropping.contains(name)
    }

    pub(super) fn clock_of(&self, index: usize) -> Moment {
        self.processes[index].clock.read(self.now)
    }

    /// The time on a node's events. It is in nanoseconds, so that no two are alike by chance.
    pub(super) fn stamp(&self) -> WallTime {
        self.now.as_nanos() as WallTime
    }

    fn read_file(&mut self, index: usize) {
        self.allow_for_upheaval(self.plan.scale * 2);
        let (wall, node) = (self.stamp(), &mut self.cluster.nodes[index]);
        node.host = self.cluster.hosts[self.processes[index].seat].clone();
        node.agent.configure((*node.host.services).clone());
        node.agent.update(wall, |report| report.labels = node.host.labels.clone());
        if node.stage != Stage::Joining {
            self.read_crontab(index);
        }
    }

    fn take_presence(&mut self, index: usize, event: &Event) {
        let (now, wall) = (self.clock_of(index), self.stamp());
        let node = &mut self.cluster.nodes[index];
        match *event {
            Event::Granted(_, token) => {
                node.present_since = Some(now);
                node.agent.handle_presence(wall, Some(token));
                node.timekeeper.scheduler.handle_presence(Some(token));
            }
            Event::Lost { .. } => {
                node.present_since = None;
                node.agent.handle_presence(wall, None);
                node.timekeeper.scheduler.handle_presence(None);
                let lease = keys::node_lease(node.id);
                self.seek(index, &lease, Purpose::Presence);
            }
            _ => {}
        }
    }

    /// Returns whether the node has come to its next stage.
    fn advance_stage(&mut self, index: usize) -> bool {
        let (now, wall) = (self.clock_of(index), self.stamp());
        let node = &mut self.cluster.nodes[index];
        match node.stage {
            Stage::Joining if node.agent.is_reported() => {
                node.stage = Stage::Active;
                node.agent.update(wall, |report| report.phase = node::Phase::Active);
                self.read_crontab(index);
                self.stand_for_token(index);
                self.take_view(index);
            }
            Stage::Active if node.agent.is_stop_requested() => self.shut_down(index),
            Stage::Stopping if node.agent.is_idle() && node.timekeeper.scheduler.is_reported() => {
                node.stage = Stage::Farewell(now + FAREWELL);
                node.agent.update(wall, |report| report.phase = node::Phase::Stopped);
            }
            Stage::Farewell(until) if node.agent.is_reported() || until <= now => {
                self.oracle.tally.did(Deed::Shutdown);
                self.leave(index);
                if self.phase != Phase::Leaving {
                    let seat = self.processes[index].seat;
                    let back_at = self.within(self.plan.scale, Step::Start(seat));
                    self.disturb_until(back_at);
                }
            }
            _ => return false,
        }
        true
    }

    fn shut_down(&mut self, index: usize) {
        let (now, wall) = (self.clock_of(index), self.stamp());
        let node = &mut self.cluster.nodes[index];
        if node.stage == Stage::Active {
            node.timekeeper.scheduler.close(now, self.plan.scale);
            note!(self, "p{index} shuts down");
            node.stage = Stage::Stopping;
            node.agent.update(wall, |report| report.phase = node::Phase::Stopping);
            self.end_campaign(index);
            self.allow_for_upheaval(self.plan.scale * 2);
        }
    }

    fn take_view(&mut self, index: usize) {
        let weight = self.cluster.nodes[index].host.view_weight;
        if weight == 0 || self.processes[index].life != Life::Running {
            return;
        }
        let mut mirror = std::mem::take(&mut self.cluster.nodes[index].view);
        self.look(&mut mirror, weight);
        let pause = self.view_interval(index, mirror.state.reports.len());
        self.cluster.nodes[index].view = mirror;
        self.agenda.add(self.now + pause, Step::Member(index, MemberStep::Node(NodeStep::View)));
    }

    pub(super) fn view_interval(&self, index: usize, nodes: usize) -> Duration {
        self.processes[index].config().renew_interval().max(VIEW_TIME_PER_NODE * nodes as u32)
    }
}
