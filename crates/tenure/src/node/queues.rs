//! What the groups of queues need of their node.

use std::sync::Arc;

use tenure_core::node::Agent;

use super::{NodeHandle, Rules};
use crate::{Result, lock};

impl NodeHandle {
    pub(crate) fn is_admitted_by(&self, rules: &Rules) -> bool {
        self.0.read(|agent| rules.admit(agent.report()))
    }

    pub(crate) fn is_drained(&self) -> bool {
        self.0.read(|agent| self.is_drained_for(agent))
    }

    pub(crate) async fn until_drained(&self, wanted: bool) {
        self.0.until(|agent| self.is_drained_for(agent) == wanted).await;
    }

    /// An order to this run of the node overrides what an earlier one was left with.
    fn is_drained_for(&self, agent: &Agent) -> bool {
        agent
            .drain_order()
            .unwrap_or_else(|| self.view().node(self.id()).is_some_and(|it| it.drained))
    }

    pub(crate) async fn refresh_view(&self) -> Result<()> {
        let nodes = self.controller().overview().await?.nodes;
        // Only the nodes: what is damaged is for the node's own look to find, and to report.
        Arc::make_mut(&mut lock(&self.0.view)).nodes = nodes;
        Ok(())
    }

    /// Whether it has lately been without the store for longer than its lease, as all may have been.
    pub(crate) fn has_just_lapsed(&self) -> bool {
        let is_recent = |since| self.0.now().since(since) < self.member().config().duration() * 2;
        self.member().id() != self.id() && self.0.present_since.borrow().is_none_or(is_recent)
    }

    pub(crate) fn report_queue_group(&self, group: &str, is_owned: bool) {
        self.0.update(|report| {
            report.queue_groups.remove(group);
            report.queue_groups.extend(is_owned.then(|| group.to_owned()));
        });
    }

    pub(crate) fn complain(&self, trouble: &str) {
        (self.0.listeners.trouble)(trouble);
    }
}
