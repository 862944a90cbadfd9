//! What the answers to commits tell of the server: its time, and whether it has gone back.

use std::sync::Mutex;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};
use std::time::Instant;

use serde::Deserialize;
use tenure_core::rules::WallTime;

use crate::basis::Epoch;
use crate::lock;
use crate::store::documents::{Found, Key};

pub struct ServerClock {
    started: Instant,
    /// The server's time at `started`.
    origin: AtomicI64,
}

impl ServerClock {
    /// It goes by this host's time until the server's is seen to differ.
    pub fn new() -> Self {
        Self { started: Instant::now(), origin: crate::clock::wall().into() }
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
    latest_epoch: AtomicI64,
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

    /// A break is on record once this process, or any other, has started an epoch.
    pub fn note_found(&self, key: &Key, found: &Found) {
        #[derive(Deserialize)]
        struct Recorded {
            epoch: Epoch,
            identity: Option<String>,
        }
        if let (Key::Store, Some(document)) = (key, &found.document)
            && let Ok(Recorded { epoch, identity }) = serde_json::from_slice(&document.body)
        {
            let is_later = self.latest_epoch.fetch_max(epoch.0, Relaxed) < epoch.0;
            lock(&self.unrecorded_break).take_if(|it| is_later || identity.as_ref() == Some(it));
        }
    }
}
