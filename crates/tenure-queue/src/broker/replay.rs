//! Taking over from the last owner, and rebuilding each session from what its client says.

use std::collections::BTreeSet;
use std::time::Duration;

use super::LinkId;
use super::batch::Effect;
use super::operations::Halt;
use super::owner::Owner;
use super::pages::Miss;
use super::queue::{ReaderId, Shelf};
use super::sessions::Stall;
use super::settling::place_of;
use crate::limits::HELD;
use crate::protocol::{
    DeliveryId, Open, QueueId, Refusal, Reply, SessionId, SubscriptionId, Verdict,
};
use crate::stored::{Entry, LaneId};

impl Owner {
    pub fn take_over(&mut self) {
        let queues: Vec<_> = self.state.queues.keys().copied().collect();
        for &id in &queues {
            self.index_queue(id);
            self.fill_shelves(id);
        }
        let mut doubted = BTreeSet::new();
        for (&session, producer) in &self.state.sessions {
            for id in &producer.queues {
                let (Some(stored), Some(queue)) =
                    (self.state.queues.get(id), self.queues.get_mut(id))
                else {
                    continue;
                };
                queue.joined.insert(session);
                if !stored.lanes.values().any(|lane| lane.live.any_in(0..lane.mark)) {
                    continue;
                } else if producer.dies_with_owner && !self.charter.patient {
                    doubted.insert(*id);
                } else {
                    queue.awaited.insert(session);
                }
            }
        }
        doubted.into_iter().for_each(|id| self.record(Entry::Doubted(id)));
        let sessions: Vec<_> = self.state.sessions.keys().copied().collect();
        sessions.into_iter().for_each(|session| self.start_absence(session));
    }

    fn fill_shelves(&mut self, id: QueueId) {
        let (Some(stored), Some(queue)) = (self.state.queues.get(&id), self.queues.get_mut(&id))
        else {
            return;
        };
        let settings = &self.charter.settings;
        let has_limit = stored.spec.destination.dead_letters().is_some();
        if stored.delayed.messages > 0 {
            self.arrivals.expect(id, 0);
        }
        for (&priority, lane) in &stored.lanes {
            let mut ready = lane.live.clone();
            for (&offset, history) in &lane.returns {
                let place = (LaneId { queue: id, priority }, offset);
                let pause = Duration::from_millis(history.until.saturating_sub(self.now.wall));
                if has_limit && history.failures >= settings.delivery_limit {
                    self.upkeep.condemned.insert(place);
                } else if pause.is_zero() {
                    continue;
                } else {
                    let until = self.now.moment + pause.min(settings.pause(history.failures));
                    self.upkeep.resting.insert((until, place));
                }
                ready.remove(offset);
                queue.park(priority, offset, history.key);
            }
            let (visible, reserved) = (lane.next, lane.mark);
            *queue.shelf(priority) = Shelf { ready, visible, reserved, ..Shelf::default() };
        }
    }

    /// Carries out an [`Open`], from which it takes what it has done so far.
    pub fn rebuild(&mut self, link: LinkId, open: &mut Open) -> Result<(), Stall> {
        let session = open.session;
        if self.clients.get(&session).is_some_and(|client| client.revoked.is_none()) {
            self.drop_undeclared(open);
        }
        for destination in std::mem::take(&mut open.temporaries) {
            // If it cannot be had, whoever uses it is told so.
            _ = self.create_temporary(session, &destination);
        }
        // This is repeated after a stall, and then changes nothing.
        let mut failed = Vec::new();
        for subscription in &open.subscriptions {
            match self.subscribe(session, subscription) {
                Ok(true) => {}
                Ok(false) => failed.push((subscription.id, None)),
                Err(Halt::Refused(cause)) => failed.push((subscription.id, Some(cause))),
                Err(Halt::Stalled) => failed.push((subscription.id, Some(Refusal::InUse))),
            }
        }
        while let Some(&(subscription, id)) = open.held.last() {
            if !self.claim(session, subscription, id)? {
                let client = self.clients.get_mut(&session);
                client.and_then(|it| it.revoked.as_mut()).into_iter().for_each(|it| it.push(id));
            }
            open.held.pop();
        }
        self.stop_awaiting(session, true);
        self.leave_unused(session);
        let revoked = self.clients.get_mut(&session).and_then(|client| client.revoked.take());
        let opened =
            Reply::Opened { token: self.charter.token, revoked: revoked.unwrap_or_default() };
        let ended = failed.into_iter().map(|(id, cause)| Reply::Ended(id, cause));
        let replies = [opened].into_iter().chain(ended);
        self.batch.effects.extend(replies.map(|reply| Effect::Reply(link, reply)));
        Ok(())
    }

    /// Lets go of what the broker has for the session, and its client does not.
    fn drop_undeclared(&mut self, open: &mut Open) {
        let Some(client) = self.clients.get_mut(&open.session) else { return };
        client.revoked = Some(Vec::new());
        // The last is claimed first.
        open.held.sort_by_key(|&(_, id)| std::cmp::Reverse(place_of(id)));
        let claimed: BTreeSet<_> = open.held.iter().map(|&(_, id)| id).collect();
        let held = client.holds.values().map(|hold| hold.id);
        let unclaimed: Vec<_> = held.filter(|id| !claimed.contains(id)).collect();
        let declared: BTreeSet<_> = open.subscriptions.iter().map(|it| it.id).collect();
        let readers = client.readers.keys().copied();
        let undeclared: Vec<_> = readers.filter(|id| !declared.contains(id)).collect();
        self.settle(open.session, unclaimed.into_iter().map(|id| (Verdict::Unseen, id)));
        undeclared.into_iter().for_each(|id| self.remove_reader(open.session, id));
    }

    /// Returns whether the session has the delivery.
    fn claim(
        &mut self,
        session: SessionId,
        subscription: SubscriptionId,
        id: DeliveryId,
    ) -> Result<bool, Stall> {
        if self.holds(session, id) {
            return Ok(true);
        }
        let place @ (lane, offset) = place_of(id);
        let is_due =
            self.queues.get(&lane.queue).zip(self.state.lane(lane)).is_some_and(|(queue, it)| {
                queue.awaited.contains(&session)
                    && queue.shelves.get(&lane.priority).is_some_and(|it| it.ready.contains(offset))
                    && offset < it.mark
                    && it.era(offset) == Some(id.message.token)
                    && it.returns.get(&offset).is_none_or(|history| history.count <= id.returns)
            });
        let client = self.clients.get(&session).filter(|client| client.holds.len() < HELD);
        let Some(client) = client.filter(|_| is_due) else { return Ok(false) };
        let reader = client.readers.get(&subscription).copied();
        let reader =
            reader.filter(|it| self.readers.get(it).is_some_and(|it| it.queue == lane.queue));
        match self.fetch(place) {
            Ok((message, _)) => {
                let reader = reader.unwrap_or_else(|| ReaderId(self.next_serial()));
                self.take_hold(session, reader, id, &message);
                Ok(true)
            }
            Err(Miss::Reading) => Err(Stall),
            Err(Miss::Damaged) => Ok(false),
        }
    }

    /// The session has said what it holds, or never will.
    pub fn stop_awaiting(&mut self, session: SessionId, has_replayed: bool) {
        let queues = self.state.sessions.get(&session).map(|producer| producer.queues.clone());
        for id in queues.into_iter().flatten() {
            if self.queues.get_mut(&id).is_some_and(|queue| queue.awaited.remove(&session)) {
                if !has_replayed {
                    self.record(Entry::Doubted(id));
                }
                self.hold_back(id);
            }
        }
    }
}
