//! Giving ready messages to readers, one each in turn.

use std::time::Duration;

use tenure_core::{Moment, planted};

use super::batch::Effect;
use super::owner::Owner;
use super::pages::Miss;
use super::queue::{Browsing, ReaderId, key_of};
use crate::limits::{CREDIT_BYTES, CREDIT_MESSAGES, HELD};
use crate::protocol::{
    Credit, Delivery, DeliveryId, MessageId, QueueId, Refusal, Reply, SessionId, SubscriptionId,
};
use crate::selector::Candidate;
use crate::stored::{Entry, LaneId, Place, Return};
use crate::{Message, Priority};

/// A queue delivers nothing new while this many of its messages are parked.
const MOST_PARKED: usize = 10_000;
/// How long a session may sit on a suspect before it gets more. It doubles with each return, so that
/// a message that takes long to kill its consumer is alone in the end.
const FIRST_PATIENCE: Duration = Duration::from_secs(2);

/// How a session stands with suspects: messages that a dead consumer held, which go out singly.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Caution {
    #[default]
    None,
    /// It gets nothing until it holds nothing, or has settled nothing since then for that long.
    Waiting { since: Moment, patience: Duration },
    /// It seems to settle in batches, which it could never fill singly.
    Waived,
}

/// Why a reader gets nothing.
enum Rest {
    NoCredit,
    Waits,
    Ends(Option<Refusal>),
}

/// A live message, as it would be delivered.
struct Offer {
    id: DeliveryId,
    message: Message,
    stored_at: u64,
    history: Return,
}

impl From<Miss> for Rest {
    fn from(miss: Miss) -> Self {
        match miss {
            Miss::Reading => Self::Waits,
            Miss::Damaged => Self::Ends(Some(Refusal::Damaged)),
        }
    }
}

impl Owner {
    pub fn grant(&mut self, session: SessionId, id: SubscriptionId, credit: Credit) {
        let Some(client) = self.clients.get(&session) else { return };
        let Some(&id) = client.readers.get(&id) else { return };
        let Some(reader) = self.readers.get_mut(&id) else { return };
        reader.link = client.link;
        reader.messages =
            (reader.messages + i64::from(credit.messages)).min(CREDIT_MESSAGES.into());
        reader.bytes = (reader.bytes + i64::from(credit.bytes)).min(CREDIT_BYTES.into());
        reader.appetite = reader.appetite.max(reader.messages as u64);
        let (queue, was_listed) = (reader.queue, std::mem::replace(&mut reader.is_listed, true));
        self.stir(queue).filter(|_| !was_listed).into_iter().for_each(|it| it.hungry.push_back(id));
    }

    pub fn dispatch(&mut self) {
        while let Some(id) = self.stirred.pop_first() {
            self.dispatch_queue(id);
        }
    }

    fn dispatch_queue(&mut self, id: QueueId) {
        let mut waiting = Vec::new();
        while let Some(reader) = self.queues.get_mut(&id).and_then(|it| it.hungry.pop_front()) {
            match self.serve(reader) {
                Ok(()) => _ = self.queues.entry(id).and_modify(|it| it.hungry.push_back(reader)),
                Err(Rest::NoCredit) => {
                    _ = self.readers.entry(reader).and_modify(|it| it.is_listed = false)
                }
                Err(Rest::Waits) => waiting.push(reader),
                Err(Rest::Ends(cause)) => self.end_reader(reader, cause),
            }
        }
        self.queues.entry(id).and_modify(|queue| queue.hungry.extend(waiting));
    }

    /// Delivers one message.
    fn serve(&mut self, id: ReaderId) -> Result<(), Rest> {
        let reader = self.readers.get(&id).filter(|it| it.messages > 0 && it.bytes > 0);
        let reader = reader.ok_or(Rest::NoCredit)?;
        let (session, queue_id) = (reader.session, reader.queue);
        if let Some(browsing) = reader.browsing {
            return self.browse(id, queue_id, browsing);
        }
        let is_open = self.queues.get(&queue_id).is_some_and(|queue| {
            planted!(queue.awaited.is_empty(), NoWaitForReplay => true)
                && queue.held_back == 0
                && queue.parked.len() < MOST_PARKED
        });
        let client = self.clients.get_mut(&session).filter(|it| is_open && it.holds.len() < HELD);
        let caution = &mut client.ok_or(Rest::Waits)?.caution;
        if let Caution::Waiting { since, patience } = *caution {
            if self.now.moment < since + patience {
                self.upkeep.cautious.insert(queue_id);
                return Err(Rest::Waits);
            }
            *caution = Caution::Waived;
        }
        let (place, offer) = self.choose(id, queue_id)?;
        planted!(self.require_mark(id, place), DeliveredPastTheMark => Ok(()))?;
        if offer.history.suspect
            && let Some(client) = self.clients.get_mut(&session)
            && client.caution != Caution::Waived
        {
            let patience = FIRST_PATIENCE * (1 << offer.history.count.saturating_sub(1).min(5));
            client.caution = Caution::Waiting { since: self.now.moment, patience };
            if !client.holds.is_empty() {
                self.upkeep.cautious.insert(queue_id);
                return Err(Rest::Waits);
            }
        }
        self.take_hold(session, id, offer.id, &offer.message);
        self.deliver(id, offer);
        Ok(())
    }

    /// The first ready message that the reader wants.
    fn choose(&mut self, id: ReaderId, queue: QueueId) -> Result<(Place, Offer), Rest> {
        loop {
            let place = self.next_ready(id, queue).ok_or(Rest::Waits)?;
            let offer = self.offer(place)?;
            if self.has_expired(&offer.message) {
                self.expire(place, &offer.message);
                continue;
            }
            let keys = self.queues.get(&queue).map(|queue| &queue.keys);
            let is_admitted =
                key_of(&offer.message).zip(keys).is_none_or(|(key, keys)| keys.admit(key, id));
            if is_admitted && self.selects(id, &offer) {
                return Ok((place, offer));
            }
            let reader = self.readers.get_mut(&id).ok_or(Rest::NoCredit)?;
            let cursor = reader.cursors.entry(place.0.priority).or_default();
            cursor.again.remove(&place.1);
            cursor.next = cursor.next.max(place.1 + 1);
        }
    }

    fn next_ready(&mut self, id: ReaderId, queue: QueueId) -> Option<Place> {
        let reader = self.readers.get_mut(&id)?;
        self.queues.get(&queue)?.shelves.iter().rev().find_map(|(&priority, shelf)| {
            let offset = match reader.cursors.get_mut(&priority) {
                None => shelf.ready.first_from(0),
                Some(cursor) => {
                    while cursor.again.first().is_some_and(|&it| !shelf.ready.contains(it)) {
                        cursor.again.pop_first();
                    }
                    let again = cursor.again.first().copied();
                    again.into_iter().chain(shelf.ready.first_from(cursor.next)).min()
                }
            };
            Some((LaneId { queue, priority }, offset?))
        })
    }

    fn offer(&mut self, place @ (lane, offset): Place) -> Result<Offer, Rest> {
        let (message, stored_at) = self.fetch(place)?;
        let shelf = self.queues.get_mut(&lane.queue).ok_or(Rest::Waits)?.shelf(lane.priority);
        if let Some((_, next)) =
            shelf.read_ahead.take_if(|(from, next)| (*from..*next).contains(&offset))
        {
            self.pages.want((lane, next));
        }
        let fleeting = shelf.fleeting.contains(offset);
        let stored = self.state.lane(lane).ok_or(Rest::Waits)?;
        let token = stored.era(offset).filter(|_| !fleeting).unwrap_or(self.charter.token);
        let message_id = MessageId { token, queue: lane.queue, priority: lane.priority, offset };
        let history = stored.history(offset);
        let id = DeliveryId { message: message_id, returns: history.count, fleeting };
        Ok(Offer { id, message, stored_at, history })
    }

    fn selects(&self, id: ReaderId, offer: &Offer) -> bool {
        let Offer { ref message, stored_at, .. } = *offer;
        let (message_id, count) = (Some(offer.id.message), offer.id.returns.saturating_add(1));
        let selector = self.readers.get(&id).and_then(|reader| reader.selector.as_ref());
        selector
            .is_none_or(|it| it.matches(&Candidate { message, id: message_id, stored_at, count }))
    }

    /// Sees to it that the stored mark stays ahead of the reader.
    fn require_mark(&mut self, id: ReaderId, (lane, offset): Place) -> Result<(), Rest> {
        let lead = self.readers.get(&id).map_or(0, |reader| reader.appetite) + 32;
        if self.state.lane(lane).is_some_and(|stored| stored.mark < offset + lead) {
            self.record(Entry::Marked(lane, offset + 2 * lead));
            self.batch.effects.push(Effect::Reserve(lane, offset + 2 * lead));
        }
        let shelf = self.queues.get(&lane.queue).and_then(|it| it.shelves.get(&lane.priority));
        shelf.filter(|shelf| offset < shelf.reserved).map(drop).ok_or(Rest::Waits)
    }

    fn deliver(&mut self, id: ReaderId, offer: Offer) {
        let Some(reader) = self.readers.get_mut(&id) else { return };
        reader.messages -= 1;
        reader.bytes -= offer.message.size() as i64;
        let Offer { id, message, stored_at, .. } = offer;
        let token = self.charter.token;
        let delivery = Delivery { subscription: reader.id, id, token, stored_at, message };
        self.output.replies.extend(reader.link.map(|link| (link, Reply::Delivery(delivery))));
    }

    /// Shows one message, whether or not somebody holds it.
    fn browse(&mut self, id: ReaderId, queue: QueueId, mut at: Browsing) -> Result<(), Rest> {
        let shown = loop {
            let Ok(priority) = Priority::try_from(at.priority) else { break Err(Rest::Ends(None)) };
            let lane = LaneId { queue, priority };
            let shelf = self.queues.get(&queue).and_then(|it| it.shelves.get(&priority));
            let until = *at.until.get_or_insert(shelf.map_or(0, |shelf| shelf.visible));
            let sets = [self.state.lane(lane).map(|it| &it.live), shelf.map(|it| &it.fleeting)];
            let next = sets.into_iter().flatten().filter_map(|set| set.first_from(at.next)).min();
            let Some(offset) = next.filter(|&offset| offset < until) else {
                at = Browsing { priority: at.priority.wrapping_sub(1), next: 0, until: None };
                continue;
            };
            let offer = match self.offer((lane, offset)) {
                Ok(offer) => offer,
                Err(rest) => break Err(rest),
            };
            at.next = offset + 1;
            if !self.has_expired(&offer.message) && self.selects(id, &offer) {
                break Ok(offer);
            }
        };
        self.readers.entry(id).and_modify(|reader| reader.browsing = Some(at));
        shown.map(|offer| self.deliver(id, offer))
    }

    pub fn has_expired(&self, message: &Message) -> bool {
        message.attributes().expires.is_some_and(|at| at <= self.now.wall)
    }

    pub fn expire(&mut self, place: Place, message: &Message) {
        self.queues.entry(place.0.queue).and_modify(|queue| queue.totals.expired += 1);
        self.remove(place, message.size() as u64);
    }
}
