//! Keeping a copy of the cluster's state current, at a cost that follows the changes.
//!
//! A refresh reads the signal. If that has moved, it reads the records that are newer, the offers
//! that it lacks, and the trail. It starts from nothing after a deletion, in a new epoch, and when
//! the store has gone back: the trail lacks a commit that was seen, or the state a record.

use std::collections::{BTreeMap, BTreeSet};

use super::{ClusterState, NodeId, keys};
use crate::Epoch;
use crate::basis::StoreError;
use crate::records::{Answer, Page, Record, Request, Scan, Version};

/// A [`ClusterState`] and the reads that refresh it. When nothing has changed, that is one read of
/// one key.
#[derive(Clone, Debug, Default)]
pub struct Mirror {
    /// What was read. It is whole only between refreshes.
    pub state: ClusterState,
    epoch: Option<Epoch>,
    /// The signal's version at the last whole refresh.
    synced: Option<Version>,
    /// The signal's version when this refresh began.
    target: Version,
    /// Its value then.
    digest: Vec<u8>,
    /// The records that are newer than `synced`. The trail has not vouched for them.
    recent: BTreeMap<String, Version>,
    /// Those that an earlier refresh read, and that this one has yet to find again.
    awaited: BTreeMap<String, Version>,
    /// The end of the trail at the last whole refresh, or when the first began.
    mark: Option<Record>,
    step: Step,
}

#[derive(Clone, Debug, Default)]
enum Step {
    #[default]
    Signal,
    State(Scan),
    Offer(NodeId),
    Trail,
}

impl Mirror {
    /// The next read. After a failure it is the same one again.
    pub fn request(&self) -> Request {
        let trail = || Scan::under(keys::TRAIL);
        Request::Scan(match (&self.step, &self.mark) {
            // The end of the trail says what the signal says, and is a mark as well.
            (Step::Signal, _) if self.is_blank() => Scan { limit: 1, reverse: true, ..trail() },
            (Step::Signal, _) => Scan::key(keys::SIGNAL),
            (Step::State(scan), _) => scan.clone(),
            (Step::Offer(node), _) => Scan::key(&keys::offer(*node)),
            (Step::Trail, Some(mark)) => Scan { from: mark.key.clone(), ..trail() },
            (Step::Trail, None) => trail(),
        })
    }

    /// Whether the next read begins a refresh.
    pub fn is_between_refreshes(&self) -> bool {
        matches!(self.step, Step::Signal)
    }

    /// Forgets everything.
    pub fn reset(&mut self) {
        *self = Self::default();
    }

    /// Takes the answer to [`Mirror::request`]. Returns whether the refresh is complete.
    pub fn accept(&mut self, answer: Answer) -> Result<bool, StoreError> {
        let Answer::Page(page) = answer else { return Err(StoreError::misfit()) };
        if self.epoch.replace(page.epoch).is_some_and(|known| known != page.epoch) {
            self.reset();
            return Ok(false);
        }
        match std::mem::take(&mut self.step) {
            Step::Signal => return Ok(self.accept_signal(&page)),
            Step::State(scan) => self.accept_state(&scan, &page),
            Step::Offer(node) => self.accept_offer(node, &page),
            Step::Trail => return Ok(self.accept_trail(page)),
        }
        Ok(false)
    }

    fn is_blank(&self) -> bool {
        self.synced.is_none() || self.mark.is_none()
    }

    fn accept_signal(&mut self, page: &Page) -> bool {
        self.target = page.records.first().map(|signal| signal.version).unwrap_or_default();
        let digest = page.records.first().map(|signal| signal.value.clone()).unwrap_or_default();
        if self.synced == Some(self.target) && self.recent.is_empty() && self.digest == digest {
            return true;
        }
        if self.is_blank() {
            let mark = page.records.first().cloned();
            *self = Self { epoch: self.epoch, target: self.target, mark, ..Self::default() };
        }
        self.awaited.append(&mut self.recent);
        self.digest = digest;
        let newer_than = self.synced.unwrap_or_default();
        self.step = Step::State(Scan { newer_than, ..Scan::under(keys::STATE) });
        false
    }

    fn accept_state(&mut self, scan: &Scan, page: &Page) {
        for record in &page.records {
            if record.key == keys::DELETED && self.synced.is_some() {
                return self.reset();
            }
            self.state.absorb(record);
            self.awaited.remove(&record.key);
            self.recent.insert(record.key.clone(), record.version);
        }
        self.step = scan.rest(page).map_or_else(|| self.next_offer(None), Step::State);
    }

    fn accept_offer(&mut self, node: NodeId, page: &Page) {
        page.records.iter().for_each(|offer| self.state.absorb_offer(offer));
        let wanted = self.state.report(node).map(|report| report.offer);
        let found = wanted.is_some_and(|digest| self.state.offers.contains_key(&digest));
        // If the node has changed its offer since its report was read, the refresh begins again.
        if found || page.records.iter().all(|offer| offer.version <= self.target) {
            self.step = self.next_offer(Some(node));
        }
    }

    /// Where one node's copy of an offer is damaged, that of the next node with the same serves.
    fn next_offer(&self, after: Option<NodeId>) -> Step {
        let ClusterState { reports, offers, .. } = &self.state;
        let mut rest = reports.range(after.unwrap_or(NodeId::new(0))..);
        rest.find(|(node, report)| {
            Some(**node) != after && !offers.contains_key(&report.value.offer)
        })
        .map_or(Step::Trail, |(node, _)| Step::Offer(*node))
    }

    fn accept_trail(&mut self, mut page: Page) -> bool {
        let is_target = |it: &Record| it.value == self.digest && it.version >= self.target;
        let unbroken = self.mark.as_ref().is_none_or(|mark| {
            page.records.first() == Some(mark) && page.records.iter().any(is_target)
        });
        if !unbroken || !self.awaited.is_empty() {
            self.reset();
            return false;
        }
        let ClusterState { reports, offers, .. } = &mut self.state;
        let wanted: BTreeSet<_> = reports.values().map(|report| report.value.offer).collect();
        offers.retain(|digest, _| wanted.contains(digest));
        self.recent.retain(|_, version| *version > self.target);
        (self.mark, self.synced) = (page.records.pop(), Some(self.target));
        true
    }
}
