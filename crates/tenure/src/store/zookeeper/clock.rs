//! What the answers to commits tell of the server: its time, and whether it has gone back.

use std::sync::Mutex;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};
use std::time::Instant;

use tenure_core::rules::WallTime;

use crate::lock;

pub struct ServerClock {
    started: Instant,
    /// The server's time at `started`.
    origin: AtomicI64,
}

impl ServerClock {
    /// It goes by this host's time until the server's is seen to differ.
    pub fn new() -> Self {
        Self { started: Instant::now(), origin: jiff::Timestamp::now().as_microsecond().into() }
    }

    pub fn now(&self) -> WallTime {
        self.origin.load(Relaxed) + self.running_time(Instant::now())
    }

    /// Takes the time in milliseconds of a commit that was `sent` then, and is answered now.
    pub fn note(&self, sent: Instant, millis: i64) {
        let earliest = millis * 1000 - self.running_time(Instant::now());
        let latest = (millis + 1) * 1000 - self.running_time(sent);
        self.origin.store(self.origin.load(Relaxed).clamp(earliest, latest), Relaxed);
    }

    fn running_time(&self, at: Instant) -> i64 {
        i64::try_from((at - self.started).as_micros()).expect("a process is not that old")
    }
}

/// Nothing in ZooKeeper's data changes with a restore. Only a process that lived through one can
/// tell, and it does so by giving the store a new identity, once.
#[derive(Default)]
pub struct History {
    latest_zxid: AtomicI64,
    unrecorded_break: Mutex<Option<String>>,
}

impl History {
    pub fn latest_zxid(&self) -> i64 {
        self.latest_zxid.load(Relaxed)
    }

    /// Takes the zxid of a commit that was sent when the latest was `before`.
    pub fn note(&self, before: i64, zxid: i64) {
        if zxid <= before && before <= self.latest_zxid() {
            self.note_break();
        }
        self.latest_zxid.fetch_max(zxid, Relaxed);
    }

    pub fn note_break(&self) {
        self.latest_zxid.store(0, Relaxed);
        *lock(&self.unrecorded_break) = Some(crate::random_id().to_string());
    }

    pub fn unrecorded_break(&self) -> Option<String> {
        lock(&self.unrecorded_break).clone()
    }

    /// Takes the store's document, as a commit has left it.
    pub fn note_recorded(&self, body: &[u8]) {
        lock(&self.unrecorded_break).take_if(|it| String::from_utf8_lossy(body).contains(&*it));
    }
}
