//! Standing for the cluster token, and running the coordinator while holding it.

use std::collections::BTreeMap;

use tenure_core::member::{ClaimId, Event};
use tenure_core::node::{Coordinator, Duty, EventKind, NodeId, keys};
use tenure_core::{Moment, Token};

use super::Asker;
use super::driver::Purpose;
use crate::oracle::{Verdict, ensure};
use crate::scale::processor_time;
use crate::world::World;
use crate::{Deed, Violation};

/// One claim to the token.
pub struct Campaign {
    pub claim: ClaimId,
    pub token: Option<Token>,
    /// It starts once the node has both the token and its own lease.
    coordinator: Option<Coordinator>,
    pub watches: BTreeMap<NodeId, ClaimId>,
}

impl Campaign {
    pub fn coordinator(&mut self) -> Option<&mut Coordinator> {
        self.coordinator.as_mut()
    }

    pub fn next_deadline(&self) -> Option<Moment> {
        self.coordinator.as_ref()?.next_deadline()
    }
}

impl World {
    pub(super) fn stand_for_token(&mut self, index: usize) {
        self.end_campaign(index);
        let claim = self.seek(index, &keys::coordinator_lease(), Purpose::Token);
        let campaign = Campaign { claim, token: None, coordinator: None, watches: BTreeMap::new() };
        self.cluster.nodes[index].campaign = Some(campaign);
    }

    pub(super) fn end_campaign(&mut self, index: usize) {
        let Some(campaign) = self.cluster.nodes[index].campaign.take() else { return };
        for (node, claim) in campaign.watches {
            self.let_go(index, &keys::node_lease(node), claim);
        }
        self.let_go(index, &keys::coordinator_lease(), campaign.claim);
    }

    pub(super) fn take_token(&mut self, index: usize, event: &Event) {
        match (event, &mut self.cluster.nodes[index].campaign) {
            (Event::Granted(_, token), Some(campaign)) => campaign.token = Some(*token),
            (Event::Lost { .. }, _) => self.stand_for_token(index),
            _ => {}
        }
    }

    pub(super) fn take_sign(&mut self, index: usize, node: NodeId, event: &Event) {
        let now = self.clock_of(index);
        let campaign = self.cluster.nodes[index].campaign.as_mut();
        let Some(coordinator) = campaign.and_then(Campaign::coordinator) else { return };
        match event {
            Event::Waiting(..) => coordinator.handle_alive(node),
            Event::Granted(..) => coordinator.handle_seized(now, node),
            _ => coordinator.handle_unseized(now, node),
        }
    }

    /// One turn of the coordinator's loop. Returns whether it had duties.
    pub(super) fn coordinate(&mut self, index: usize) -> Result<bool, Violation> {
        let (now, wall, config) =
            (self.clock_of(index), self.stamp(), self.processes[index].config());
        let node = &mut self.cluster.nodes[index];
        let Some(campaign) = &mut node.campaign else { return Ok(false) };
        if let (None, Some(token), Some(since)) =
            (&campaign.coordinator, campaign.token, node.present_since)
        {
            let label = node.host.label.clone();
            campaign.coordinator = Some(Coordinator::new(node.id, label, token, config, since));
            self.oracle.tally.did(Deed::Election);
        }
        let Some(coordinator) = &mut campaign.coordinator else { return Ok(false) };
        let meter = &mut self.cluster.meter;
        let before = meter.is_on.then(processor_time);
        let outgoing = coordinator.poll_request(now, wall);
        let spent = before.map(|before| processor_time() - before);
        meter.longest_round = meter.longest_round.max(spent.unwrap_or_default());
        let duties: Vec<_> = std::iter::from_fn(|| coordinator.poll_duty()).collect();
        let (asker, acted) = (Asker::Coordinator(campaign.claim), !duties.is_empty());
        outgoing.into_iter().for_each(|outgoing| self.request(index, asker, outgoing));
        for duty in duties {
            note!(self, "p{index} coordinates: {duty:?}");
            match duty {
                Duty::StepDown => return self.step_down(index).map(|()| true),
                Duty::Log(event) if event.kind == EventKind::NodeFailed => {
                    self.oracle.tally.did(Deed::NodeRecovery);
                }
                Duty::Log(_) => {}
                Duty::Watch(node) => {
                    let claim = self.seek(index, &keys::node_lease(node), Purpose::Watch(node));
                    self.watches(index).insert(node, claim);
                }
                Duty::Unwatch(node) => {
                    let claim = self.watches(index).remove(&node).expect("it was watched");
                    self.let_go(index, &keys::node_lease(node), claim);
                }
            }
        }
        Ok(acted)
    }

    fn watches(&mut self, index: usize) -> &mut BTreeMap<NodeId, ClaimId> {
        &mut self.cluster.nodes[index].campaign.as_mut().expect("it has the token").watches
    }

    fn step_down(&mut self, index: usize) -> Verdict {
        let node = &mut self.cluster.nodes[index];
        let drained = self.cluster.ever_drained.contains(&node.host.label);
        ensure!(drained, Token, "p{index} gives up the token, and nobody has drained it");
        node.stepped_down_at.retain(|&at| self.now < at + self.plan.scale / 2);
        node.stepped_down_at.push(self.now);
        ensure!(
            node.stepped_down_at.len() <= 2,
            Token,
            "p{index} keeps taking and giving up the token"
        );
        self.oracle.tally.did(Deed::StepDown);
        self.allow_for_upheaval(std::time::Duration::ZERO);
        self.stand_for_token(index);
        Ok(())
    }
}
