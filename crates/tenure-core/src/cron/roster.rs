//! The nodes that have a crontab, and how jobs are dealt out among them.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::CrontabVersion;
use crate::node::{ClusterState, NodeId, Phase};
use crate::{Name, Token};

/// The live nodes that have a crontab, by label. Only the coordinator writes it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Roster(pub Vec<Seat>);

/// One node of the [`Roster`].
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Seat {
    /// Its identity.
    pub node: NodeId,
    /// Its name for people.
    pub label: Name,
    /// The grant of its lease. Runs that were claimed under a grant without a seat are lost.
    pub token: Token,
    /// Its crontab.
    pub version: CrontabVersion,
    /// What jobs can ask of it.
    pub labels: BTreeMap<Name, Name>,
    /// Whether it takes work.
    pub open: bool,
}

impl Seat {
    pub(super) fn has(&self, labels: &BTreeMap<Name, Name>) -> bool {
        labels.iter().all(|(key, value)| self.labels.get(key) == Some(value))
    }
}

impl Roster {
    /// The roster that `state` calls for.
    pub fn of(state: &ClusterState) -> Self {
        let seats = state.reports.iter().filter_map(|(&node, report)| {
            let report = &report.value;
            matches!(report.phase, Phase::Active | Phase::Stopping).then_some(Seat {
                node,
                label: report.label.clone(),
                token: report.token?,
                version: report.crontab?.version,
                labels: report.labels.clone(),
                open: state.is_open(node),
            })
        });
        let mut seats: Vec<_> = seats.collect();
        seats.sort_by(|one, other| one.label.cmp(&other.label));
        Self(seats)
    }

    pub(super) fn seat(&self, node: NodeId) -> Option<&Seat> {
        self.0.iter().find(|seat| seat.node == node)
    }

    /// The nodes that can run the job at `place` in the crontab `version`, its own node first.
    pub(super) fn runners(
        &self,
        version: CrontabVersion,
        place: usize,
        labels: &BTreeMap<Name, Name>,
    ) -> Vec<&Seat> {
        let able = self.0.iter().filter(|it| it.open && it.version == version && it.has(labels));
        let mut able: Vec<_> = able.collect();
        let first = place.checked_rem(able.len()).unwrap_or_default();
        able.rotate_left(first);
        able
    }

    /// The node that keeps the books of a job which none can run.
    pub(super) fn any(&self, place: usize) -> Option<&Seat> {
        self.0.get(place.checked_rem(self.0.len())?)
    }
}
