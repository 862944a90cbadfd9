//! Operators' orders, sent and tried again as the library's controller does.

use std::collections::BTreeSet;

use tenure_core::Name;
use tenure_core::node::{Goal, NodeId, Order};
use tenure_core::records::{Answer, Commit, Request};

use super::ClusterStep;
use crate::Deed;
use crate::oracle::{Verdict, ensure};
use crate::plan::{Dice, name};
use crate::world::{Step, World};

const ATTEMPTS: u32 = 8;

pub enum OrderStep {
    Try,
    /// The commit reaches the store; if so marked, the operator still waits for the answer.
    Commit(Commit, bool),
}

/// One order.
pub struct Errand {
    pub order: Order,
    /// The label of the node that it is about, and its identity if the order gives that.
    node: (Name, Option<NodeId>),
    attempts: u32,
    pub goal: Option<Goal>,
}

/// What the stored orders demand, kept apart from the code under test. It is lost with the history.
#[derive(Clone, Default)]
pub struct Ledger {
    /// Labels whose only seat, or identities whose node, must be drained.
    pub drained: BTreeSet<(Name, Option<NodeId>)>,
    pub stopped_nodes: BTreeSet<NodeId>,
    pub stopped_services: BTreeSet<Name>,
    last_errand: Option<usize>,
}

impl World {
    pub(super) fn think_of_order(&mut self) -> Verdict {
        let running: Vec<_> = self.running().collect();
        let Some(index) = self.rng.choice(running) else { return Ok(()) };
        let (node, seat) = (&self.cluster.nodes[index], self.processes[index].seat);
        let id = self.rng.bool().then_some(node.id);
        let word = id.map_or(node.host.label.clone(), |id| name(&id.to_string()));
        let nth = self.rng.usize(..self.cluster.habits.len());
        let service = self.cluster.habits[nth].0.clone();
        let order = match self.rng.u8(..100) {
            0..25 if seat > 0 => Order::Drain(word),
            0..35 => Order::Resume(word),
            35..45 => Order::StopNode(word),
            45..60 if nth > 0 => Order::Stop(service),
            45..70 => Order::Start(service),
            70..80 => Order::Restart(service),
            _ => Order::Move(service, self.rng.bool().then_some(word)),
        };
        let node = (node.host.label.clone(), id);
        if matches!(order, Order::Drain(_)) {
            self.cluster.ever_drained.insert(node.0.clone());
        }
        self.cluster.errands.push(Errand { order, node, attempts: 0, goal: None });
        self.step_order(self.cluster.errands.len() - 1, OrderStep::Try)
    }

    pub(super) fn step_order(&mut self, errand: usize, step: OrderStep) -> Verdict {
        if self.now < self.store.down_until {
            return Ok(());
        }
        match step {
            OrderStep::Try => self.try_order(errand),
            OrderStep::Commit(commit, awaited) => {
                match self.apply_records(&Request::Commit(commit))? {
                    Answer::Committed(_) => return self.enter_in_ledger(errand),
                    _ if awaited => self.try_order(errand),
                    _ => {}
                }
            }
        }
        Ok(())
    }

    fn try_order(&mut self, errand: usize) {
        let ((mirror, overview), wall) = (self.look_afresh(), self.stamp());
        let Errand { order, attempts, goal, .. } = &mut self.cluster.errands[errand];
        *attempts += 1;
        if *attempts > ATTEMPTS {
            return;
        }
        let prepared =
            order.prepare((&mirror.state, &overview), errand as u64 + 1, &name("operator"), wall);
        note!(self, "an operator tries {order:?}: {:?}", prepared.as_ref().map(|it| &it.1));
        let Ok((commit, aim)) = prepared else { return };
        *goal = Some(aim);
        let Some(commit) = commit else { return };
        let (at, awaited) = (self.arrival(), self.plan.calm || self.rng.percent(75));
        self.agenda
            .add(at, Step::Cluster(ClusterStep::Order(errand, OrderStep::Commit(commit, awaited))));
        self.disturb_until(at);
        if !awaited {
            let retry = Step::Cluster(ClusterStep::Order(errand, OrderStep::Try));
            let at = self.within(self.plan.scale / 4, retry);
            self.disturb_until(at);
        }
    }

    fn enter_in_ledger(&mut self, errand: usize) -> Verdict {
        self.oracle.tally.did(Deed::Order);
        self.allow_for_upheaval(self.plan.scale * 2);
        let Errand { order, node: (label, id), .. } = &self.cluster.errands[errand];
        note!(self, "the store takes {order:?}");
        let ledger = &mut self.store.data.ledger;
        let repeated = ledger.last_errand.replace(errand) == Some(errand);
        let has_twin = self.cluster.hosts.iter().filter(|host| host.label == *label).count() > 1;
        match order {
            Order::Drain(_) if id.is_none() && has_twin => {}
            Order::Drain(_) => _ = ledger.drained.insert((label.clone(), *id)),
            Order::Resume(_) => ledger.drained.retain(|(drained, _)| drained != label),
            Order::StopNode(_) => ledger.stopped_nodes.extend(id),
            // A label can mean another node at the second attempt; a service's name cannot.
            _ if repeated => {
                ensure!(!repeated, Repetition, "{order:?} was stored twice");
            }
            Order::Stop(service) => _ = ledger.stopped_services.insert(service.clone()),
            Order::Start(service) => _ = ledger.stopped_services.remove(service),
            Order::Restart(_) | Order::Move(..) => {}
        }
        Ok(())
    }
}
