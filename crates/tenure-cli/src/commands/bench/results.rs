//! What `bench` prints.

use std::time::Duration;

use serde::Serialize;
use tenure::{LeaseConfig, format_duration, shortest_lease};

use super::queues::BODY_BYTES;
use super::{CONTENDERS, TASKS};
use crate::failure::Result;
use crate::output;

/// Rates are a second.
#[derive(Serialize)]
pub struct Results {
    heartbeat_median_ms: f64,
    heartbeat_slowest_ms: f64,
    lock_cycles: f64,
    concurrent_lock_cycles: f64,
    hand_offs: f64,
    queue_sends: Option<f64>,
    queue_receives: Option<f64>,
    shortest_ttl: String,
    advice: String,
}

impl Results {
    /// `heartbeats` are in rising order.
    pub fn new(
        heartbeats: Vec<Duration>,
        [alone, together]: [f64; 2],
        hand_offs: f64,
        queue: Option<[f64; 2]>,
    ) -> Self {
        let (median, slowest) =
            (heartbeats[heartbeats.len() / 2], heartbeats[heartbeats.len() - 1]);
        let millis = |time: Duration| time.as_micros() as f64 / 1000.0;
        let rounded = |rate: f64| (rate * 10.0).round() / 10.0;
        let shortest = shortest_lease(slowest);
        let (ttl, usual) =
            (format_duration(shortest), format_duration(LeaseConfig::DEFAULT_DURATION));
        let advice = match shortest > LeaseConfig::DEFAULT_DURATION {
            true => format!(
                "Use a --ttl of {ttl} or more: the default of {usual} is too tight for this store."
            ),
            false => format!(
                "A --ttl of {ttl} is the shortest that suits this store. It must also outlast any restart \
                 or failover of the store that holders should survive."
            ),
        };
        Self {
            heartbeat_median_ms: millis(median),
            heartbeat_slowest_ms: millis(slowest),
            lock_cycles: rounded(alone),
            concurrent_lock_cycles: rounded(together),
            hand_offs: rounded(hand_offs),
            queue_sends: queue.map(|it| rounded(it[0])),
            queue_receives: queue.map(|it| rounded(it[1])),
            shortest_ttl: ttl.to_string(),
            advice,
        }
    }

    pub fn print(&self) -> Result<()> {
        let (median, slowest) = (self.heartbeat_median_ms, self.heartbeat_slowest_ms);
        let heartbeat =
            ["heartbeat".to_owned(), format!("{median:.2} ms, slowest {slowest:.2} ms")];
        let rates = [
            ("lock cycles, 1 task".to_owned(), Some(self.lock_cycles)),
            (format!("lock cycles, {TASKS} tasks"), Some(self.concurrent_lock_cycles)),
            (format!("hand-offs among {CONTENDERS} members"), Some(self.hand_offs)),
            (format!("messages of {BODY_BYTES} B sent"), self.queue_sends),
            (format!("messages of {BODY_BYTES} B received"), self.queue_receives),
        ];
        let row = |(what, rate): (String, Option<f64>)| {
            let rate = rate?;
            Some([what, format!("{rate:.*} a second", usize::from(rate < 10.0))])
        };
        let rows = [heartbeat].into_iter().chain(rates.into_iter().filter_map(row));
        output::table(["MEASURE", "RESULT"], rows)?;
        output::line("")?;
        output::prose(&self.advice)
    }
}
