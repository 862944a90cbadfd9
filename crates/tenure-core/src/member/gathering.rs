//! Keeping busy callers in one batch.
//!
//! Tasks that take and release leases without pause split into two groups, each of which queues up
//! while the other's batch is under way. A moment's wait for the group just answered merges the two.

use std::time::Duration;

use crate::Moment;
use crate::basis::PAGE;

/// Fewer callers gain too little, and a lone one is never kept waiting.
const FEWEST: usize = 8;
const LONGEST: Duration = Duration::from_millis(1);
/// After a wait in vain, so many batches go without one.
const RESPITE: u32 = 64;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Gathering {
    /// How many changes the next batch should have, and until when it waits for them.
    awaited: Option<(usize, Moment)>,
    respite: u32,
}

impl Gathering {
    pub fn handle_answer(&mut self, now: Moment, answered: usize, pending: usize) {
        let is_worthwhile = answered >= FEWEST && self.respite == 0;
        self.awaited = is_worthwhile.then_some(((answered + pending).min(PAGE), now + LONGEST));
        self.respite = self.respite.saturating_sub(1);
    }

    /// When a batch of `pending` changes may leave.
    pub fn ready_at(&self, pending: usize) -> Moment {
        self.awaited.filter(|&(count, _)| pending < count).map_or(Moment::ZERO, |(_, until)| until)
    }

    pub fn handle_departure(&mut self, pending: usize) {
        if self.awaited.take().is_some_and(|(count, _)| pending < count) {
            self.respite = RESPITE;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const NOW: Moment = Moment::ZERO;

    #[test]
    fn a_batch_waits_a_moment_for_many_callers_and_not_for_few() {
        let mut gathering = Gathering::default();
        gathering.handle_answer(NOW, FEWEST - 1, 30);
        assert_eq!(gathering.ready_at(30), NOW);
        gathering.handle_answer(NOW, 34, 30);
        assert_eq!([63, 64].map(|pending| gathering.ready_at(pending)), [NOW + LONGEST, NOW]);
        gathering.handle_answer(NOW, PAGE, PAGE);
        assert_eq!(gathering.ready_at(PAGE), NOW);
    }

    #[test]
    fn callers_that_do_not_come_back_are_seldom_waited_for() {
        let mut gathering = Gathering::default();
        let waits = |_: &u32| {
            gathering.handle_answer(NOW, 20, 20);
            let ready_at = gathering.ready_at(20);
            gathering.handle_departure(20);
            ready_at > NOW
        };
        assert_eq!((0..=2 * RESPITE).filter(waits).count(), 2);
    }
}
