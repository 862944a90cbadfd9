//! What a cluster at rest must look like, given its files and its orders.

use tenure_core::node::{ClusterState, NodeState, Overview, Policy, Progress, Rules, ServiceState};
use tenure_core::{Name, Token};

use super::driver::{Node, Stage};
use super::service::RunState;
use crate::oracle::{Verdict, ensure};
use crate::world::World;

impl World {
    pub(super) fn check_rest(&mut self) -> Verdict {
        let (mirror, overview) = self.look_afresh();
        self.check_nodes(&mirror.state)?;
        let catalog = mirror.state.catalog();
        for (service, _) in &self.cluster.habits {
            self.check_service(&mirror.state, service, catalog.get(service).copied())?;
        }
        self.check_overview(&mirror.state, &overview)?;
        for index in self.running().collect::<Vec<_>>() {
            let mut view = self.cluster.nodes[index].view.clone();
            self.look(&mut view, 0);
            let same = (&view.state.reports, &view.state.placements, view.state.catalog())
                == (&mirror.state.reports, &mirror.state.placements, catalog.clone());
            ensure!(same, Overview, "the view of p{index} is stale after a refresh");
        }
        Ok(())
    }

    /// The nodes that take work and could run `service`, each with its process.
    pub(super) fn able(&self, state: &ClusterState, service: &Name) -> Vec<(usize, &Node)> {
        let nodes = self.running().map(|index| (index, &self.cluster.nodes[index]));
        let open =
            nodes.filter(|(_, node)| node.stage == Stage::Active && !state.is_drained(node.id));
        open.filter(|(_, node)| node.host.can_run(service)).collect()
    }

    /// Where `service` runs.
    pub(super) fn place_of(&self, service: &Name) -> Option<(usize, Token)> {
        self.running().find_map(|index| match self.cluster.nodes[index].runs.get(service)?.state {
            RunState::Running(token) => Some((index, token)),
            _ => None,
        })
    }

    pub(super) fn coordinator(&self) -> Option<usize> {
        self.running().find(|&index| {
            self.cluster.nodes[index].campaign.as_ref().is_some_and(|it| it.token.is_some())
        })
    }

    fn check_nodes(&self, state: &ClusterState) -> Verdict {
        let ledger = &self.store.data.ledger;
        ensure!(self.running().count() == self.plan.seats.len(), Progress, "a seat is empty");
        for (index, node) in self.running().map(|index| (index, &self.cluster.nodes[index])) {
            ensure!(node.stage == Stage::Active, Progress, "p{index} is {:?}", node.stage);
            ensure!(
                !ledger.stopped_nodes.contains(&node.id),
                Placement,
                "p{index} was told to stop"
            );
            let [stored, own] = [state.report(node.id), Some(node.agent.report())]
                .map(|report| report.map(|it| (&it.labels, it.offer, it.crontab)));
            ensure!(stored == own, Overview, "p{index} says {own:?}, and its report {stored:?}");
            let ordered = |id| ledger.drained.contains(&(node.host.label.clone(), id));
            let (drained, must) =
                (state.is_drained(node.id), ordered(None) || ordered(Some(node.id)));
            ensure!(drained || !must, Placement, "the drain of p{index} has not held");
            let may = self.cluster.ever_drained.contains(&node.host.label);
            ensure!(may || !drained, Placement, "nobody has drained p{index}");
            let busy = node.runs.iter().find(|(_, run)| !matches!(run.state, RunState::Running(_)));
            ensure!(busy.is_none(), Placement, "p{index} is stuck with {:?}", busy.map(|it| it.0));
        }
        let coordinator = self.coordinator().map(|index| self.cluster.nodes[index].id);
        let is_led = coordinator.is_some_and(|node| !state.is_drained(node));
        ensure!(is_led, Token, "the coordinator is {coordinator:?}, and none or drained");
        Ok(())
    }

    /// `rules` are those in force, where the files disagree.
    fn check_service(
        &self,
        state: &ClusterState,
        service: &Name,
        rules: Option<&Rules>,
    ) -> Verdict {
        let (able, place) = (self.able(state, service), self.place_of(service).map(|it| it.0));
        let is_able = |index| able.iter().any(|it| it.0 == index);
        ensure!(place.is_none_or(is_able), Admission, "{service} may not run on {place:?}");
        if self.store.data.ledger.stopped_services.contains(service) || able.is_empty() {
            ensure!(place.is_none(), Placement, "{service} was stopped, and runs on {place:?}");
            return Ok(());
        }
        let files =
            self.running().filter_map(|index| self.cluster.nodes[index].host.services.get(service));
        let rules = files.map(|it| &it.0).find(|&own| Some(own) == rules);
        let placement = state.placements.get(service);
        ensure!(rules.and(placement).is_some(), Placement, "no live node's rules govern {service}");
        let (Some(rules), Some(placement)) = (rules, placement) else { return Ok(()) };
        let target = state.service_intents.get(service).and_then(|intent| intent.target.as_ref());
        let moved_to = target.filter(|_| rules.policy == Policy::Manual).map(|it| &it.label);
        let home = moved_to.or(rules.prefer.as_ref());
        let homes: Vec<_> = able.iter().filter(|it| Some(&it.1.host.label) == home).collect();
        let roams = match rules.policy {
            Policy::ExactlyOnce => true,
            Policy::FailureRecovery => placement.displaced,
            Policy::Manual => false,
        };
        let Some(place) = place else {
            ensure!(!roams && homes.is_empty(), Placement, "{service} runs nowhere: {placement:?}");
            return Ok(());
        };
        let is_home = Some(&self.cluster.nodes[place].host.label) == home;
        let excused = target.is_some() || self.cluster.revised.contains(service);
        ensure!(is_home || roams || excused, Placement, "{service} has strayed to p{place}");
        let is_called = rules.failback.is_some()
            && !placement.pinned
            && homes.iter().any(|(_, node)| !placement.avoid.contains(&node.id));
        ensure!(is_home || !is_called, Placement, "{service} has not failed back from p{place}");
        let is_broken = self.habit(service).fails_in(self.processes[place].seat);
        ensure!(!is_broken, Placement, "{service} stays on p{place}, where it fails");
        Ok(())
    }

    fn check_overview(&self, state: &ClusterState, overview: &Overview) -> Verdict {
        let live = overview.nodes.iter().filter(|node| node.state != NodeState::Down).count();
        ensure!(live == self.running().count(), Overview, "it shows {live} live nodes");
        for (index, node) in self.running().map(|index| (index, &self.cluster.nodes[index])) {
            let how =
                if state.is_drained(node.id) { NodeState::Drained } else { NodeState::Active };
            let truth =
                (how, self.coordinator() == Some(index), node.runs.keys().cloned().collect());
            let shown =
                overview.node(node.id).map(|it| (it.state, it.coordinator, it.work.clone()));
            ensure!(
                shown.as_ref() == Some(&truth),
                Overview,
                "p{index} is {truth:?}, not {shown:?}"
            );
        }
        for shown in &overview.services {
            let truth = match self.place_of(&shown.name) {
                Some((index, token)) => {
                    (ServiceState::Running, Some(self.cluster.nodes[index].id), Some(token))
                }
                None if self.store.data.ledger.stopped_services.contains(&shown.name) => {
                    (ServiceState::Stopped, None, None)
                }
                None => (ServiceState::Unplaced, None, None),
            };
            ensure!(
                (shown.state, shown.node_id, shown.token) == truth,
                Overview,
                "{truth:?} shows as {shown:?}"
            );
        }
        for errand in &self.cluster.errands {
            let progress = errand.goal.as_ref().map(|goal| goal.progress(state, overview));
            let is_pending = matches!(progress, Some(Progress::Pending(_)));
            ensure!(!is_pending, Overview, "{:?} is {progress:?}", errand.order);
        }
        Ok(())
    }
}
