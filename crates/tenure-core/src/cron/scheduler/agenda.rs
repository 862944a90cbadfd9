//! When each job next needs this node. A job that is not due costs nothing.

use std::collections::{BTreeMap, BTreeSet};

use crate::cron::keys::JobKey;
use crate::rules::WallTime;

#[derive(Clone, Debug, Default)]
pub(super) struct Agenda {
    /// Jobs about which something has changed.
    touched: BTreeSet<JobKey>,
    timers: BTreeSet<(WallTime, JobKey)>,
    times: BTreeMap<JobKey, WallTime>,
}

impl Agenda {
    pub fn touch(&mut self, key: JobKey) {
        self.touched.insert(key);
    }

    pub fn set(&mut self, key: JobKey, time: Option<WallTime>) {
        self.times.remove(&key).map(|old| self.timers.remove(&(old, key)));
        self.times.extend(time.map(|time| (key, time)));
        self.timers.extend(time.map(|time| (time, key)));
    }

    pub fn next(&self) -> Option<WallTime> {
        if self.touched.is_empty() { self.timers.first().map(|it| it.0) } else { Some(0) }
    }

    /// Takes up to `most` jobs, those whose time has come first.
    pub fn take_due(&mut self, now: WallTime, most: usize) -> Vec<JobKey> {
        let timed = self.timers.iter().take_while(|it| it.0 <= now).map(|it| it.1);
        let mut due: Vec<_> = timed.take(most).collect();
        for &key in &due {
            self.set(key, None);
            self.touched.remove(&key);
        }
        let room = most - due.len();
        due.extend(std::iter::from_fn(|| self.touched.pop_first()).take(room));
        due
    }
}
