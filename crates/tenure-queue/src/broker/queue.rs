//! What only the present owner knows of a queue: which messages can be delivered, and to whom.

use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};

use tenure_core::Moment;

use super::LinkId;
use crate::protocol::{QueueId, SessionId, SubscriptionId, Totals};
use crate::selector::Selector;
use crate::stored::{Offsets, Size};
use crate::{Message, Priority};

/// Keys stay with their consumers while nothing of theirs is held, up to this many.
const IDLE_KEYS: usize = 10_000;

#[derive(Default)]
pub struct Queue {
    pub shelves: BTreeMap<Priority, Shelf>,
    /// Which of its topic's messages it gets.
    pub selector: Option<Selector>,
    /// Whether it gets none any more, and lasts only until its deliveries are settled.
    pub is_deaf: bool,
    pub readers: BTreeSet<ReaderId>,
    /// The readers that may have credit, in the order of their turns.
    pub hungry: VecDeque<ReaderId>,
    /// The sessions that may hold its messages.
    pub joined: BTreeSet<SessionId>,
    /// Those of them that have yet to say what they got from the last owner.
    pub awaited: BTreeSet<SessionId>,
    /// How many commits must land before it delivers again.
    pub held_back: u32,
    /// Messages that wait out a pause or to be dead-lettered, with their keys, which wait for them.
    pub parked: BTreeMap<(Priority, u64), Option<u32>>,
    pub keys: GroupKeys,
    pub held: u64,
    /// What the open batch has for it, and the state does not show yet.
    pub unpacked: Size,
    /// How many chunks of delayed messages wait for their commits.
    pub delayed_in_flight: u32,
    /// What was last found missing of its delayed messages.
    pub delayed_missing: Size,
    pub totals: Totals,
    /// The keys of its damaged records, with when each was last read.
    pub damaged: BTreeMap<String, Moment>,
}

/// The same for one lane.
#[derive(Default)]
pub struct Shelf {
    /// Live, stored, and neither held nor parked.
    pub ready: Offsets,
    /// Live, and in memory only.
    pub fleeting: Offsets,
    pub fleeting_bytes: u64,
    /// The first offset whose commit has not landed.
    pub visible: u64,
    /// The stored mark.
    pub reserved: u64,
    /// Delivering the first of these offsets starts the reading of the second.
    pub read_ahead: Option<(u64, u64)>,
    /// The chunks that were thin already at the last look.
    pub long_thinned: Offsets,
    /// The earliest expiry of what has arrived since a sweep began.
    pub newest_expiry: Option<u64>,
    pub next_sweep: Option<Moment>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ReaderId(pub u64);

/// One subscription.
pub struct Reader {
    pub session: SessionId,
    pub id: SubscriptionId,
    pub queue: QueueId,
    pub link: Option<LinkId>,
    pub selector: Option<Selector>,
    pub messages: i64,
    pub bytes: i64,
    /// The most messages that it has had credit for.
    pub appetite: u64,
    pub is_listed: bool,
    pub cursors: BTreeMap<Priority, Cursor>,
    /// Where a browser is.
    pub browsing: Option<Browsing>,
}

/// A reader wants no ready message below `next`, but for those in `again`.
#[derive(Default)]
pub struct Cursor {
    pub next: u64,
    pub again: BTreeSet<u64>,
}

#[derive(Clone, Copy)]
pub struct Browsing {
    pub priority: u8,
    pub next: u64,
    /// Where the lane ended when the browser got to it.
    pub until: Option<u64>,
}

/// Which consumer has which message group. Two keys with one hash are merely kept together.
#[derive(Default)]
pub struct GroupKeys {
    /// A reader, and how many of the key's messages are held.
    bound: HashMap<u32, (ReaderId, u32)>,
    /// How many of the key's messages are parked.
    blocked: HashMap<u32, u32>,
    /// How many stayed bound when the idle ones were last dropped.
    busy: usize,
    pub were_ever_used: bool,
}

pub fn key_of(message: &Message) -> Option<u32> {
    message.attributes().key.map(|key| crc32fast::hash(key.as_bytes()))
}

impl Queue {
    pub fn shelf(&mut self, priority: Priority) -> &mut Shelf {
        self.shelves.entry(priority).or_default()
    }

    pub fn park(&mut self, priority: Priority, offset: u64, key: Option<u32>) {
        self.parked.insert((priority, offset), key);
        if let Some(key) = key {
            self.keys.were_ever_used = true;
            *self.keys.blocked.entry(key).or_default() += 1;
        }
    }

    /// Returns whether that has let a key go on.
    pub fn unpark(&mut self, priority: Priority, offset: u64) -> bool {
        let Some(key) = self.parked.remove(&(priority, offset)).flatten() else { return false };
        let count = self.keys.blocked.entry(key).or_insert(1);
        *count -= 1;
        *count == 0 && self.keys.blocked.remove(&key).is_some()
    }
}

impl GroupKeys {
    pub fn admit(&self, key: u32, reader: ReaderId) -> bool {
        !self.blocked.contains_key(&key) && self.bound.get(&key).is_none_or(|it| it.0 == reader)
    }

    /// Returns whether that has set other keys free.
    pub fn hold(&mut self, key: u32, reader: ReaderId) -> bool {
        self.were_ever_used = true;
        self.bound.entry(key).or_insert((reader, 0)).1 += 1;
        let is_crowded = self.bound.len() > IDLE_KEYS + self.busy * 2;
        if is_crowded {
            self.bound.retain(|_, (_, held)| *held > 0);
            self.busy = self.bound.len();
        }
        is_crowded
    }

    /// Returns whether that has set the key free.
    pub fn release(&mut self, key: u32, exists: impl Fn(ReaderId) -> bool) -> bool {
        let Some((reader, held)) = self.bound.get_mut(&key) else { return false };
        *held -= 1;
        *held == 0 && !exists(*reader) && self.bound.remove(&key).is_some()
    }

    /// Returns whether that has set keys free.
    pub fn forget(&mut self, gone: ReaderId) -> bool {
        let before = self.bound.len();
        self.bound.retain(|_, (reader, held)| *reader != gone || *held > 0);
        self.bound.len() < before
    }
}
