//! Finding a job's ticks, at a cost that does not grow with the length of an outage.

use super::Schedule;
use super::clock::{SECOND, timestamp, wall_time};
use super::spent::Spent;
use crate::rules::WallTime;

/// The instants of a schedule that are not spent.
#[derive(Clone, Copy)]
pub(super) struct Ticks<'a> {
    pub schedule: &'a Schedule,
    pub spent: &'a Spent,
}

impl Ticks<'_> {
    pub fn after(self, mut time: WallTime) -> Option<WallTime> {
        loop {
            let tick = wall_time(self.schedule.next_after(timestamp(time))?);
            match planted!(self.spent.covering(tick), SpentTicksForgotten => None) {
                Some(through) => time = through,
                None => return Some(tick),
            }
        }
    }

    /// The last `count` of the ticks after `from`, up to and with `through`.
    pub fn last(self, from: WallTime, through: WallTime, count: usize) -> Vec<WallTime> {
        let first = |from: WallTime| -> Vec<WallTime> {
            let all = std::iter::successors(self.after(from), |&tick| self.after(tick));
            all.take_while(|&tick| tick <= through).take(count + 1).collect()
        };
        let found = first(from);
        if found.len() <= count {
            return found;
        }
        // Ticks are at least a second apart, so a closer pair of bounds has only one between them.
        let (mut too_early, mut late_enough) = (from, through);
        while late_enough.abs_diff(too_early) >= SECOND.cast_unsigned() {
            let middle = too_early.midpoint(late_enough);
            if first(middle).len() > count {
                too_early = middle;
            } else {
                late_enough = middle;
            }
        }
        first(late_enough)
    }
}
