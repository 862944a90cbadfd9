//! How soon a cluster of nodes must recover, and what it must show once the storm is over.

use std::time::Duration;

use tenure_core::LeaseConfig;
use tenure_core::node::{Phase as NodePhase, Policy};

use super::{ClusterStep, NodeStep};
use crate::Deed;
use crate::clock::Time;
use crate::history::Work;
use crate::oracle::{Verdict, ensure};
use crate::world::member::{Life, MemberStep};
use crate::world::{Phase, Step, World};

/// The start of the stretch in which the cluster must be idle.
pub struct Lull {
    since: Time,
    coordinator: Option<usize>,
    writes: u64,
}

impl World {
    pub(in crate::world) fn inspect_nodes(&mut self) -> Verdict {
        let (longest, healed_at) = (self.plan.longest(), self.disturbed_until.max(self.plan.storm));
        // Enough for a pause in grants, an audit, a failback and the longest pause between restarts.
        let late = self.now > healed_at + longest * 20 + self.plan.storm * 2;
        match self.phase {
            Phase::Storm => self.enter(Phase::Healing),
            Phase::Healing if self.now > healed_at => self.inspect_healing(healed_at, late)?,
            Phase::Proving => self.inspect_lull()?,
            Phase::Leaving if self.processes.iter().all(|it| it.life == Life::Gone) => {
                self.review_events()?;
                let runs = self.oracle.tally.deeds(Deed::ServiceRun);
                ensure!(runs > 0, Work, "no service ever ran");
                return self.conclude(Work { spans: 2, writes: 2 });
            }
            Phase::Leaving => {
                let since = self.cluster.lull.as_ref().map_or(self.now, |lull| lull.since);
                ensure!(self.now < since + longest * 6, Progress, "a node cannot shut down");
            }
            _ => {}
        }
        self.agenda.add(self.now + longest / 2, Step::Inspect);
        Ok(())
    }

    fn inspect_healing(&mut self, healed_at: Time, late: bool) -> Verdict {
        self.mend_hopeless_services();
        let silence = self.now - self.cluster.last_commit_at.max(healed_at);
        // A node finds that its report was lost only at its next audit, after three durations.
        let audited_at = self.store.unnoticed_loss.map(|at| at + self.plan.longest() * 4);
        if (silence < self.plan.longest() * 2 || Some(self.now) < audited_at) && !late {
            return Ok(());
        }
        let rest = self.check_rest().and_then(|()| {
            let litter = self.dead_member();
            ensure!(litter.is_none(), Cleanliness, "{litter:?} is stranded");
            ensure!(silence >= self.plan.longest() * 2, Quiet, "the commits never end");
            Ok(())
        });
        if rest.is_ok() {
            self.enter(Phase::Proving);
            self.cluster.nodes.iter_mut().for_each(|node| node.requests = 0);
            let (coordinator, writes) = (self.coordinator(), self.cluster.meter.work.changes);
            self.cluster.lull = Some(Lull { since: self.now, coordinator, writes });
        }
        if late { rest } else { Ok(()) }
    }

    fn inspect_lull(&mut self) -> Verdict {
        let Some(Lull { since, coordinator, writes }) = self.cluster.lull else { return Ok(()) };
        ensure!(self.coordinator() == coordinator, Token, "the token has moved by itself");
        // The runs of jobs take leases.
        let is_quiet = match self.has_jobs() {
            true => self.cluster.last_commit_at <= since,
            false => self.cluster.meter.work.changes == writes,
        };
        ensure!(is_quiet, Quiet, "a cluster at rest has written");
        let elapsed = self.now - since;
        // A job that changes hands nudges every node.
        for index in self.running().filter(|_| !self.has_jobs()) {
            let polls = elapsed.div_duration_f64(self.processes[index].config().poll_interval());
            let most = (polls * 1.01 + 1.0) * if coordinator == Some(index) { 2.0 } else { 1.0 };
            let sent = self.cluster.nodes[index].requests;
            ensure!(f64::from(sent) <= most, Quiet, "p{index} sent {sent} requests in {elapsed:?}");
        }
        if elapsed >= self.plan.longest() {
            self.check_rest()?;
            if self.has_jobs() {
                self.audit_ledger()?;
            }
            self.enter(Phase::Leaving);
            for index in self.running().collect::<Vec<_>>() {
                self.within(
                    self.plan.scale / 4,
                    Step::Member(index, MemberStep::Node(NodeStep::Shutdown)),
                );
            }
        }
        Ok(())
    }

    /// A service that fails wherever it may run is restarted for ever, and rightly.
    fn mend_hopeless_services(&mut self) {
        if self.cluster.habits.iter().all(|(_, it)| it.broken_in.is_none() || it.is_mended) {
            return;
        }
        let state = self.look_afresh().0.state;
        let catalog = state.catalog();
        for nth in 0..self.cluster.habits.len() {
            let (service, habit) = &self.cluster.habits[nth];
            let roams = catalog.get(service).is_some_and(|it| it.policy != Policy::Manual);
            let mut seats =
                self.able(&state, service).into_iter().map(|it| self.processes[it.0].seat);
            if habit.broken_in.is_some() && (!roams || seats.all(|it| Some(it) == habit.broken_in))
            {
                self.cluster.habits[nth].1.is_mended = true;
            }
        }
    }

    pub(in crate::world) fn note_crash(&mut self, index: usize, proved: bool) {
        if self.coordinator() == Some(index) && self.has_unrecovered_node() {
            self.oracle.tally.did(Deed::BrokenRecovery);
        }
        if !proved || self.running().count() == 1 {
            self.cluster.silence_at = Some(self.now);
        }
        // A dead standby costs a stagger.
        self.allow_for_upheaval(self.slowest(LeaseConfig::challenge_stagger));
        if self.plan.calm && !self.cluster.meter.is_on {
            self.agenda.add(self.cluster.recovery_due, Step::Cluster(ClusterStep::Recovered));
        }
    }

    /// Puts off the deadline of a recovery by `extra`, and by what any change may take: new nodes
    /// settle and a new service waits for its preferred node (a tenth of a duration, and two), and
    /// each step waits for a poll. While a node is silent, a new coordinator times it afresh.
    pub(super) fn allow_for_upheaval(&mut self, extra: Duration) {
        let (longest, poll) = (self.plan.longest(), self.slowest(LeaseConfig::poll_interval));
        let cluster = &self.cluster;
        let silence_at =
            cluster.silence_at.filter(|&at| at == self.now || self.now < cluster.recovery_due);
        let wait = silence_at.map(|_| longest + self.slowest(LeaseConfig::grace) + poll);
        let steps = longest * 3 / 10 + poll * if self.plan.hints { 2 } else { 6 };
        let due = self.now + wait.unwrap_or_default() + steps + extra;
        self.cluster.recovery_due = self.cluster.recovery_due.max(due);
        self.cluster.silence_at = silence_at;
    }

    pub(super) fn check_recovery(&mut self) -> Verdict {
        if self.now < self.cluster.recovery_due {
            self.agenda.add(self.cluster.recovery_due, Step::Cluster(ClusterStep::Recovered));
            return Ok(());
        } else if self.phase == Phase::Leaving {
            return Ok(());
        }
        let state = self.look_afresh().0.state;
        for (service, rules) in state.catalog() {
            let habit = self.habit(service);
            let is_due = rules.policy == Policy::ExactlyOnce
                && rules.failback.is_none()
                && (habit.failing_percent, habit.broken_in) == (0, None)
                && !self.store.data.ledger.stopped_services.contains(service)
                && !self.able(&state, service).is_empty();
            if is_due {
                ensure!(self.place_of(service).is_some(), Recovery, "{service} runs nowhere yet");
                self.oracle.tally.did(Deed::TimedRecovery);
            }
        }
        Ok(())
    }

    /// Whether the records show a node as active whose process is gone.
    fn has_unrecovered_node(&mut self) -> bool {
        let state = self.look_afresh().0.state;
        let mut nodes = self.cluster.nodes.iter().zip(&self.processes);
        nodes.any(|(node, process)| {
            process.life == Life::Gone
                && state.report(node.id).is_some_and(|it| it.phase == NodePhase::Active)
        })
    }
}
