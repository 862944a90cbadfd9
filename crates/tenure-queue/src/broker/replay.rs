//! Taking over from the last owner, and rebuilding each session from what its client says.

use std::collections::{BTreeMap, BTreeSet};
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
    DeliveryId, Open, QueueId, Refusal, Reply, SessionId, Subscription, SubscriptionId, Verdict,
};
use crate::stored::{Entry, LaneId, Return};

/// From an [`Open`] until the session has repeated all that the broker had carried out already.
/// Meanwhile what the client has declared lags behind what it has done.
#[derive(Default)]
pub struct Reopening {
    revoked: Vec<DeliveryId>,
    /// The subscriptions that cannot go on, which their client may be about to end itself.
    pub ended: BTreeMap<SubscriptionId, Option<Refusal>>,
}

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
                self.clients.entry(session).or_default().inherited.insert(*id);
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
        if self.clients.get(&session).is_some_and(|client| client.reopening.is_none()) {
            self.drop_undeclared(open);
        }
        for destination in std::mem::take(&mut open.temporaries) {
            // If it cannot be had, whoever uses it is told so.
            _ = self.create_temporary(session, &destination);
        }
        for subscription in std::mem::take(&mut open.subscriptions) {
            self.resubscribe(session, &subscription);
        }
        while let Some(&(subscription, id)) = open.held.last() {
            if !self.claim(session, subscription, id)? {
                self.revoke(session, id);
            }
            open.held.pop();
        }
        self.stop_awaiting(session, true);
        let revoked = self.reopening(session).map(|it| std::mem::take(&mut it.revoked));
        let opened =
            Reply::Opened { token: self.charter.token, revoked: revoked.unwrap_or_default() };
        self.batch.effects.push(Effect::Reply(link, opened));
        self.catch_up(link, session, open.heard);
        Ok(())
    }

    pub fn reopening(&mut self, session: SessionId) -> Option<&mut Reopening> {
        self.clients.get_mut(&session)?.reopening.as_mut()
    }

    /// Takes up a subscription that was made before, and makes no topic's subscription anew: that
    /// would hide a gap, undo a deletion, or replace somebody's messages.
    pub fn resubscribe(&mut self, session: SessionId, subscription: &Subscription) {
        let cause = match self.subscribe(session, subscription, false) {
            Ok(true) => return,
            Ok(false) => None,
            Err(Halt::Refused(cause)) => Some(cause),
            Err(Halt::Stalled) => Some(Refusal::InUse),
        };
        self.reopening(session).map(|it| it.ended.insert(subscription.id, cause));
    }

    /// Ends the reopening, if `number` is the last operation that the broker had carried out.
    pub fn catch_up(&mut self, link: LinkId, session: SessionId, number: u64) {
        let is_level = self.state.sessions.get(&session).is_some_and(|it| it.number <= number);
        let client = self.clients.get_mut(&session).filter(|_| is_level);
        let Some(Reopening { ended, .. }) = client.and_then(|it| it.reopening.take()) else {
            return;
        };
        let ended = ended.into_iter().map(|(id, cause)| Reply::Ended(id, cause));
        self.batch.effects.extend(ended.map(|reply| Effect::Reply(link, reply)));
        self.leave_unused(session);
    }

    /// Lets go of what the broker has for the session, and its client does not.
    fn drop_undeclared(&mut self, open: &mut Open) {
        let Some(client) = self.clients.get_mut(&open.session) else { return };
        client.reopening = Some(Reopening::default());
        // The last is claimed first.
        open.held.sort_by_key(|&(_, id)| std::cmp::Reverse(place_of(id)));
        let claimed: BTreeSet<_> = open.held.iter().map(|&(_, id)| id).collect();
        client.ghosts.retain(|id| claimed.contains(id));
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
        let stored = self.state.lane(lane).filter(|it| it.live.contains(offset));
        let is_lost = id.fleeting
            && id.message.token != self.charter.token
            && stored.is_none_or(|it| it.era(offset) != Some(id.message.token));
        if let Some(client) = self.clients.get_mut(&session).filter(|_| is_lost) {
            return Ok(client.inherited.contains(&lane.queue) && client.ghosts.insert(id));
        }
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

    /// The client may yet settle `id`, so the message must never come to it under that id again.
    fn revoke(&mut self, session: SessionId, id: DeliveryId) {
        self.reopening(session).into_iter().for_each(|it| it.revoked.push(id));
        let place @ (lane, offset) = place_of(id);
        let reads_it = self.queues.get(&lane.queue).is_some_and(|it| it.joined.contains(&session));
        let stored = self.state.lane(lane).filter(|_| reads_it && self.is_live(place));
        if let Some(history) =
            stored.map(|it| it.history(offset)).filter(|it| it.count == id.returns)
        {
            let count = history.count.saturating_add(1);
            self.record(Entry::Returned(lane, offset, Return { count, ..history }));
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
