//! What a group's journal adds up to. An owner and a reader of its journal apply the same entries.

use std::collections::{BTreeMap, BTreeSet, HashSet, VecDeque};
use std::ops::{Add, Range, RangeInclusive, Sub};

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use tenure_core::Token;

use super::offsets::END;
use super::{Entry, JournalRecord, Offsets};
use crate::limits::WINDOW_OPERATIONS;
use crate::protocol::{Outcome, QueueId, SessionId, SubscriptionId};
use crate::{Destination, Priority};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct State {
    /// That of the last owner.
    pub token: Option<Token>,
    pub last_queue: u64,
    pub queues: BTreeMap<QueueId, Queue>,
    /// Where the chunks end that wait to be deleted, also those of queues that are gone.
    pub doomed: BTreeMap<LaneId, Offsets>,
    pub sessions: BTreeMap<SessionId, Producer>,
    pub duplicates: Duplicates,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Queue {
    pub spec: QueueSpec,
    pub lanes: BTreeMap<Priority, Lane>,
    pub delayed: Size,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct QueueSpec {
    pub name: QueueName,
    /// The queue itself, or the topic that feeds it.
    pub destination: Destination,
    /// Which of the topic's messages it gets.
    pub selector: Option<String>,
    pub exclusive: bool,
    /// The session with which a temporary queue ends.
    pub maker: Option<SessionId>,
    /// Whose it is, if it is temporary or a subscription.
    pub user: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum QueueName {
    Queue(Destination),
    Durable(String),
    Shared(String),
    Own(SessionId, SubscriptionId),
}

/// A queue's messages of one priority.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct LaneId {
    pub queue: QueueId,
    pub priority: Priority,
}

/// A message's lane and offset.
pub type Place = (LaneId, u64);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Lane {
    pub next: u64,
    pub live: Offsets,
    pub bytes: u64,
    /// Where the chunks that have a live message end.
    pub ends: Offsets,
    /// Those of `ends` that have lost messages since they were last looked at.
    pub thinned: Offsets,
    /// From which offset on each owner took messages in.
    pub eras: BTreeMap<u64, Token>,
    /// Nothing from here on has been delivered.
    pub mark: u64,
    /// What is below this counts as having come back once.
    pub doubt: u64,
    pub returns: BTreeMap<u64, Return>,
    /// No message expires before this.
    pub expiry: Option<u64>,
}

/// What is remembered of a message that has come back.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Return {
    pub count: u32,
    /// How many of those times count towards the delivery limit.
    pub failures: u32,
    /// Whether a consumer died with it.
    pub suspect: bool,
    /// The hash of its group key.
    pub key: Option<u32>,
    /// When its pause ends, in milliseconds since 1970; or zero.
    pub until: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Producer {
    pub user: String,
    pub attempt: u64,
    /// The last operation that was carried out.
    pub number: u64,
    /// Up to this one, nobody knows whether they were.
    pub unknown: u64,
    /// The answers that it may ask for again.
    pub outcomes: BTreeMap<u64, Outcome>,
    pub queues: BTreeSet<QueueId>,
    pub dies_with_owner: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Size {
    pub messages: u64,
    pub bytes: u64,
}

/// Stands for a destination and a caller's id.
pub type Digest = [u8; 16];

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Duplicates {
    oldest_first: VecDeque<Digest>,
    all: HashSet<Digest>,
}

impl State {
    pub fn replay(&mut self, record: &JournalRecord) {
        self.begin_term(record.token);
        record.entries.iter().for_each(|entry| self.apply(entry));
    }

    /// Drops all trace of the messages that the last owner kept in memory only, since their offsets
    /// will be used again.
    pub fn begin_term(&mut self, token: Token) {
        if self.token.replace(token) == Some(token) {
            return;
        }
        for lane in self.queues.values_mut().flat_map(|queue| queue.lanes.values_mut()) {
            lane.returns.retain(|&offset, _| lane.live.contains(offset));
            lane.mark = lane.mark.min(lane.next);
            lane.doubt = lane.doubt.min(lane.next);
        }
    }

    pub fn lane(&self, id: LaneId) -> Option<&Lane> {
        self.queues.get(&id.queue)?.lanes.get(&id.priority)
    }

    pub fn lane_mut(&mut self, id: LaneId) -> Option<&mut Lane> {
        Some(self.queues.get_mut(&id.queue)?.lanes.entry(id.priority).or_default())
    }

    pub fn apply(&mut self, entry: &Entry) {
        // What an entry is about may be gone, and then there is nothing to change.
        _ = self.try_apply(entry);
    }

    fn doom(&mut self, lane: LaneId, ends: &Offsets) {
        if !ends.is_empty() {
            self.doomed.entry(lane).or_default().unite(ends);
        }
    }

    fn try_apply(&mut self, entry: &Entry) -> Option<()> {
        match *entry {
            Entry::Opened { session, ref user, attempt, heard, dies_with_owner } => {
                let producer = self.sessions.entry(session).or_default();
                (producer.attempt, producer.dies_with_owner) = (attempt, dies_with_owner);
                (producer.user, producer.number) = (user.clone(), producer.number.max(heard));
                producer.outcomes.retain(|&number, _| number > heard);
            }
            Entry::Advanced(session, number) => self.sessions.get_mut(&session)?.advance(number),
            Entry::Answered(session, number, outcome) => {
                self.sessions.get_mut(&session)?.outcomes.insert(number, outcome);
            }
            Entry::Joined(session, queue) => {
                self.sessions.get_mut(&session)?.queues.insert(queue);
            }
            Entry::Left(session, queue) => {
                self.sessions.get_mut(&session)?.queues.remove(&queue);
            }
            Entry::Unknown(session, number) => {
                let producer = self.sessions.get_mut(&session)?;
                (producer.unknown, producer.number) = (number, number);
            }
            Entry::Forgot(session) => _ = self.sessions.remove(&session),
            Entry::Resigned => self.sessions.values_mut().for_each(|it| it.dies_with_owner = false),
            Entry::Created(id, ref spec) => {
                self.last_queue = id.0;
                let (spec, lanes, delayed) = (spec.clone(), BTreeMap::new(), Size::default());
                self.queues.insert(id, Queue { spec, lanes, delayed });
            }
            Entry::Deleted(queue) => {
                for (priority, lane) in self.queues.remove(&queue)?.lanes {
                    self.doom(LaneId { queue, priority }, &lane.ends);
                }
            }
            Entry::Appended { lane, ref offsets, bytes, expiry } => {
                let token = self.token?;
                self.lane_mut(lane)?.append(token, offsets, bytes, expiry)?;
            }
            Entry::Removed { lane, ref offsets, bytes } => {
                let dead = self.lane_mut(lane)?.remove(offsets, bytes);
                self.doom(lane, &dead);
            }
            Entry::Returned(lane, offset, it) => {
                _ = self.lane_mut(lane)?.returns.insert(offset, it)
            }
            Entry::Marked(lane, mark) => self.lane_mut(lane)?.mark = mark,
            Entry::Doubted(id) => {
                let lanes = self.queues.get_mut(&id)?.lanes.values_mut();
                lanes.for_each(|lane| lane.doubt = lane.mark);
            }
            Entry::Reclaimed(lane, ref ends) => {
                let mut left = self.doomed.remove(&lane)?;
                left.subtract(ends);
                self.doomed.extend((!left.is_empty()).then_some((lane, left)));
            }
            Entry::Compacted(lane, end) => _ = self.lane_mut(lane)?.thinned.remove(end),
            Entry::Swept(lane, expiry) => self.lane_mut(lane)?.expiry = expiry,
            Entry::Delayed(id, size) => self.queues.get_mut(&id).map(|it| it.delay(size, true))?,
            Entry::Undelayed(id, size) => {
                self.queues.get_mut(&id).map(|it| it.delay(size, false))?
            }
            Entry::Noted { digest, keep } => self.duplicates.note(digest, keep as usize),
        }
        Some(())
    }
}

impl LaneId {
    /// Every place in `queue`.
    pub fn places_of(queue: QueueId) -> RangeInclusive<Place> {
        let lane = |priority| Self { queue, priority };
        (lane(Priority::LOWEST), 0)..=(lane(Priority::HIGHEST), u64::MAX)
    }
}

impl Queue {
    fn delay(&mut self, size: Size, more: bool) {
        self.delayed = if more { self.delayed + size } else { self.delayed - size };
    }
}

impl Lane {
    /// The token of the owner that took in the live message at `offset`.
    pub fn era(&self, offset: u64) -> Option<Token> {
        self.eras.range(..=offset).next_back().map(|(_, &token)| token)
    }

    /// The offsets that the chunk which ends at `end` may have, and no other does.
    pub fn span(&self, end: u64) -> Range<u64> {
        self.ends.last_before(end).map_or(0, |before| before + 1)..end + 1
    }

    /// How often the message at `offset` has come back.
    pub fn history(&self, offset: u64) -> Return {
        let doubted = Return { count: (offset < self.doubt).into(), ..Return::default() };
        self.returns.get(&offset).copied().unwrap_or(doubted)
    }

    pub fn expect_expiry(&mut self, expiry: Option<u64>) {
        self.expiry = self.expiry.into_iter().chain(expiry).min();
    }

    fn append(&mut self, by: Token, new: &Offsets, bytes: u64, expiry: Option<u64>) -> Option<()> {
        let (first, end) = (new.first_from(0)?, new.last_before(END)?);
        if self.era(first) != Some(by) {
            self.eras.split_off(&first);
            self.eras.insert(first, by);
        }
        self.live.unite(new);
        self.ends.insert(end);
        self.next = self.next.max(end + 1);
        self.bytes = self.bytes.saturating_add(bytes);
        self.expect_expiry(expiry);
        Some(())
    }

    /// Returns the ends of the chunks that have no live message left.
    fn remove(&mut self, offsets: &Offsets, bytes: u64) -> Offsets {
        self.live.subtract(offsets);
        self.bytes = if self.live.is_empty() { 0 } else { self.bytes.saturating_sub(bytes) };
        let (mut from, mut dead) = (0, Offsets::default());
        while let Some(end) = offsets.first_from(from).and_then(|it| self.ends.first_from(it)) {
            if self.live.any_in(self.span(end)) {
                self.thinned.insert(end);
            } else {
                self.ends.remove(end);
                self.thinned.remove(end);
                dead.insert(end);
            }
            from = end + 1;
        }
        if (self.returns.len() as u64) < offsets.len() {
            self.returns.retain(|&offset, _| !offsets.contains(offset));
        } else {
            offsets.iter_from(0).for_each(|offset| _ = self.returns.remove(&offset));
        }
        let untils: Vec<_> = self.eras.keys().skip(1).copied().collect();
        let mut untils = untils.into_iter();
        self.eras.retain(|&first, _| untils.next().is_none_or(|it| self.live.any_in(first..it)));
        dead
    }
}

impl Producer {
    fn advance(&mut self, number: u64) {
        self.number = self.number.max(number);
        // Its window shows that it has heard these.
        let heard = number.saturating_sub(WINDOW_OPERATIONS as u64);
        while let Some(oldest) = self.outcomes.first_entry().filter(|it| *it.key() <= heard) {
            oldest.remove();
        }
    }
}

impl Size {
    pub fn of(messages: usize, bytes: usize) -> Self {
        Self { messages: messages as u64, bytes: bytes as u64 }
    }
}

impl Add for Size {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        let messages = self.messages.saturating_add(other.messages);
        Self { messages, bytes: self.bytes.saturating_add(other.bytes) }
    }
}

impl Sub for Size {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        let messages = self.messages.saturating_sub(other.messages);
        Self { messages, bytes: self.bytes.saturating_sub(other.bytes) }
    }
}

impl Duplicates {
    pub fn contains(&self, digest: &Digest) -> bool {
        self.all.contains(digest)
    }

    fn note(&mut self, digest: Digest, keep: usize) {
        self.all.insert(digest);
        self.oldest_first.push_back(digest);
        for oldest in self.oldest_first.drain(..self.oldest_first.len().saturating_sub(keep)) {
            self.all.remove(&oldest);
        }
    }
}

impl Serialize for Duplicates {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        self.oldest_first.serialize(to)
    }
}

impl<'de> Deserialize<'de> for Duplicates {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let oldest_first = VecDeque::<Digest>::deserialize(from)?;
        Ok(Self { all: oldest_first.iter().copied().collect(), oldest_first })
    }
}
