//! The instants at which a job may have started, in bounded space.
//!
//! A job's cursor goes back when the store's clock does, or a clock that was once a year ahead would
//! stall the job for that year. This is what then keeps a tick from starting twice.

use serde::{Deserialize, Serialize};

use super::{Schedule, timestamp};
use crate::rules::WallTime;

const MOST_RANGES: usize = 10;

/// Ranges, in order, that cover every tick that was claimed. They may cover others too.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Spent(Vec<(WallTime, WallTime)>);

impl Spent {
    /// The end of the range that `tick` is in.
    pub fn covering(&self, tick: WallTime) -> Option<WallTime> {
        self.0.iter().find(|(from, through)| (*from..=*through).contains(&tick)).map(|it| it.1)
    }

    /// The last tick up to `now` that was claimed for certain.
    pub fn last(&self, now: WallTime) -> Option<WallTime> {
        self.0.iter().map(|it| it.1).rfind(|&through| through <= now)
    }

    pub fn insert(&mut self, tick: WallTime, schedule: Option<&Schedule>) {
        if self.covering(tick).is_some() {
            return;
        }
        let ranges = &mut self.0;
        let place = ranges.partition_point(|it| it.0 < tick);
        if let Some(((_, through), schedule)) = ranges[..place].last_mut().zip(schedule)
            && schedule.next_after(timestamp(*through)) == Some(timestamp(tick))
        {
            *through = tick;
            return;
        }
        ranges.insert(place, (tick, tick));
        // The gap to close is the smallest for its distance from the present. So the gap of a leap
        // stays open for longer than the leap was.
        let worth = |index: usize| {
            let (from, until) = (ranges[index - 1].1, ranges[index].0);
            let (size, away) =
                (until.abs_diff(from), tick.abs_diff(from).min(tick.abs_diff(until)));
            (u128::from(size) << 32) / (u128::from(size) + u128::from(away) + 1)
        };
        let closed = (1..ranges.len()).min_by_key(|&index| worth(index));
        if let Some(index) = closed.filter(|_| ranges.len() > MOST_RANGES) {
            ranges[index - 1].1 = ranges.remove(index).1;
        }
    }
}
