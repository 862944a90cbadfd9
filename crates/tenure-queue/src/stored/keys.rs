//! The keys of one group's records. Numbers have a fixed width, so that keys sort as they do.

use super::{LaneId, Place, Size};
use crate::Group;
use crate::protocol::QueueId;

#[derive(Clone, Debug)]
pub struct Keys(String);

/// What the key of a chunk of delayed messages says of it, even if its value is damaged.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Delayed {
    pub due: u64,
    pub size: Size,
}

impl Keys {
    pub fn new(group: &Group) -> Self {
        Self(format!("queues/{group}/"))
    }

    pub fn journal_prefix(&self) -> String {
        format!("{}j/", self.0)
    }

    /// Number 0 is empty and stays for ever, so that a late copy of the first commit conflicts.
    pub fn journal(&self, number: u64) -> String {
        format!("{}j/{number:016}", self.0)
    }

    pub fn checkpoint_prefix(&self, number: u64) -> String {
        format!("{}s/{number:016}/", self.0)
    }

    pub fn checkpoint(&self, number: u64, part: u32) -> String {
        format!("{}{part:06}", self.checkpoint_prefix(number))
    }

    fn chunk_prefix(&self, queue: QueueId) -> String {
        format!("{}m/{}/", self.0, queue.0)
    }

    pub fn chunk(&self, lane: LaneId, end: u64) -> String {
        format!("{}m/{}/{}/{end:020}", self.0, lane.queue.0, lane.priority.get())
    }

    pub fn read_chunk(&self, queue: QueueId, key: &str) -> Option<Place> {
        let (priority, end) = key.strip_prefix(&self.chunk_prefix(queue))?.split_once('/')?;
        let priority = priority.parse::<u8>().ok()?.try_into().ok()?;
        Some((LaneId { queue, priority }, end.parse().ok()?))
    }

    pub fn delayed_prefix(&self, queue: QueueId) -> String {
        format!("{}d/{}/", self.0, queue.0)
    }

    /// The least key of what is due at `due`.
    pub fn due(&self, queue: QueueId, due: u64) -> String {
        format!("{}{due:020}/", self.delayed_prefix(queue))
    }

    /// Write number `index` of journal record `number`.
    pub fn delayed(&self, queue: QueueId, delayed: Delayed, number: u64, index: usize) -> String {
        let Delayed { due, size: Size { messages, bytes } } = delayed;
        format!("{}{number:016}{index:06}/{messages}/{bytes}", self.due(queue, due))
    }

    pub fn read_delayed(&self, queue: QueueId, key: &str) -> Option<Delayed> {
        let mut parts = key.strip_prefix(&self.delayed_prefix(queue))?.split('/');
        let mut number = |skip| parts.nth(skip)?.parse().ok();
        Some(Delayed { due: number(0)?, size: Size { messages: number(1)?, bytes: number(0)? } })
    }

    pub fn outbox_prefix(&self) -> String {
        format!("{}o/", self.0)
    }
}
