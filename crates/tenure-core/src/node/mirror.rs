//! Keeping a copy of the cluster's state current, at a cost that follows the changes.

use super::{ClusterState, NodeId, Offer, Versioned, keys};
use crate::Epoch;
use crate::basis::StoreError;
use crate::records::{Answer, Page, Request, Scan, Version};

/// A [`ClusterState`] and the reads that refresh it. When nothing has changed, that is one read of
/// one key.
#[derive(Clone, Debug, Default)]
pub struct Mirror {
    /// What was read. It is whole only between refreshes.
    pub state: ClusterState,
    /// Whether every change is read from nothing, as it must be by whoever does not make the
    /// deletions itself.
    rereads: bool,
    epoch: Option<Epoch>,
    /// The signal's version at the last whole refresh.
    synced: Option<Version>,
    /// The signal's version when this refresh began.
    target: Version,
    step: Step,
}

#[derive(Clone, Debug, Default)]
enum Step {
    #[default]
    Signal,
    State(Scan),
    Offer(NodeId, u64),
}

impl Mirror {
    /// A mirror for whoever only reads.
    pub fn for_reader() -> Self {
        Self { rereads: true, ..Self::default() }
    }

    /// The next read. After a failure it is the same one again.
    pub fn request(&self) -> Request {
        Request::Scan(match &self.step {
            Step::Signal => Scan::key(keys::SIGNAL),
            Step::State(scan) => scan.clone(),
            Step::Offer(node, _) => Scan::key(&keys::offer(*node)),
        })
    }

    /// Whether the next read begins a refresh.
    pub fn is_between_refreshes(&self) -> bool {
        matches!(self.step, Step::Signal)
    }

    /// Names the state, as of the last whole refresh.
    pub fn revision(&self) -> Option<(Epoch, Version)> {
        self.epoch.zip(self.synced)
    }

    /// Forgets everything.
    pub fn reset(&mut self) {
        *self = Self { rereads: self.rereads, ..Self::default() };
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
            Step::State(scan) => {
                page.records.iter().for_each(|record| self.state.absorb(record));
                if let Some(rest) = scan.rest(&page) {
                    self.step = Step::State(rest);
                    return Ok(false);
                }
            }
            Step::Offer(_, wanted) => match page.records.first() {
                // The node has changed its offer since its report was read.
                Some(offer) if offer.version > self.target => return Ok(false),
                offer => {
                    if offer.and_then(|offer| self.state.absorb_offer(offer)) != Some(wanted) {
                        let nothing = Versioned { value: Offer::default(), version: Version(0) };
                        self.state.offers.insert(wanted, nothing);
                    }
                }
            },
        }
        Ok(self.seek_offers())
    }

    fn accept_signal(&mut self, page: &Page) -> bool {
        self.target = page.records.first().map(|signal| signal.version).unwrap_or_default();
        if self.synced == Some(self.target) {
            return true;
        }
        if self.rereads || self.synced > Some(self.target) {
            (self.state, self.synced) = (ClusterState::default(), None);
        }
        let newer_than = self.synced.unwrap_or_default();
        self.step = Step::State(Scan { newer_than, ..Scan::under(keys::STATE) });
        false
    }

    /// Returns whether none is missing.
    fn seek_offers(&mut self) -> bool {
        let ClusterState { reports, offers, .. } = &mut self.state;
        let mut wanted = reports.iter().map(|(node, report)| (*node, report.value.offer));
        if let Some((node, digest)) = wanted.find(|(_, digest)| !offers.contains_key(digest)) {
            self.step = Step::Offer(node, digest);
            return false;
        }
        offers.retain(|digest, _| reports.values().any(|report| report.value.offer == *digest));
        self.synced = Some(self.target);
        true
    }
}
