//! What an operator can choose for a group.

use std::time::Duration;

/// The limits and timings of one group.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BrokerSettings {
    /// Sends to a queue wait while it has this many messages: 20 million.
    pub max_messages: u64,
    /// Sends to a queue wait while it has this many bytes: 4 GiB.
    pub max_bytes: u64,
    /// The most queues and subscriptions: 10,000.
    pub max_queues: usize,
    /// A message is dead-lettered when this many deliveries have failed: 7.
    pub delivery_limit: u32,
    /// The pause after a message's first nack, which doubles with each failure: 250 ms.
    pub backoff: Duration,
    /// The longest such pause: 30 s.
    pub longest_backoff: Duration,
    /// How long a session that has lost its link keeps what it holds: 3 s of a reachable store.
    pub replay_window: Duration,
    /// How many of the callers' ids are remembered, to tell duplicates: 100,000.
    pub duplicate_window: usize,
}

impl Default for BrokerSettings {
    fn default() -> Self {
        Self {
            max_messages: 20_000_000,
            max_bytes: 4 << 30,
            max_queues: 10_000,
            delivery_limit: 7,
            backoff: Duration::from_millis(250),
            longest_backoff: Duration::from_secs(30),
            replay_window: Duration::from_secs(3),
            duplicate_window: 100_000,
        }
    }
}

impl BrokerSettings {
    /// Says what is wrong with them.
    pub fn check(&self) -> Result<(), &'static str> {
        let (moment, hour) = (Duration::from_millis(100), Duration::from_secs(3600));
        let rules = [
            ((1..=100_000_000).contains(&self.max_messages), "max_messages is 1 to 100000000"),
            (self.max_bytes > 0, "max_bytes is above zero"),
            ((1..=100_000).contains(&self.max_queues), "max_queues is 1 to 100000"),
            (self.delivery_limit > 0, "delivery_limit is above zero"),
            (self.backoff <= self.longest_backoff, "backoff is at most longest_backoff"),
            (self.longest_backoff <= hour * 24, "longest_backoff is at most a day"),
            ((moment..=hour).contains(&self.replay_window), "replay_window is 100ms to 1h"),
            ((1..=1_000_000).contains(&self.duplicate_window), "duplicate_window is 1 to 1000000"),
        ];
        rules.into_iter().try_for_each(|(holds, rule)| holds.then_some(()).ok_or(rule))
    }

    /// The pause after a message has failed this often.
    pub(super) fn pause(&self, failures: u32) -> Duration {
        let doubled = self.backoff.saturating_mul(1 << failures.saturating_sub(1).min(31));
        doubled.min(self.longest_backoff)
    }
}
