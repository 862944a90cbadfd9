//! Hints between processes, on a server that has no notifications.
//!
//! A process keeps one connection asleep, holding a named lock that its members' rows name. Whoever
//! has a hint for one of them finds the connection by that lock, and interrupts its sleep. That
//! carries no message, so all the process's members look.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};
use std::time::Duration;

use tokio::sync::Notify;

use super::errors;
use super::link::Dialer;
use crate::basis::{BoxStream, Hint};
use crate::store::hints::Subscribers;
use crate::store::within;
use crate::{MemberId, StoreError};

/// A member that neither waits nor lasts this long needs no further connection.
const DELAY: Duration = Duration::from_millis(250);
/// The server notices only between two sleeps that the process has gone.
const SLEEP_SECONDS: u64 = 2;
const SILENCE: Duration = Duration::from_secs(3 * SLEEP_SECONDS);
const RETRY_PAUSE: Duration = Duration::from_secs(1);

pub struct Listener {
    pub id: MemberId,
    dialer: Arc<Dialer>,
    subscribers: Subscribers,
    started: AtomicBool,
    needed: Arc<Notify>,
}

impl Listener {
    pub fn new(dialer: Arc<Dialer>) -> Arc<Self> {
        let (subscribers, started, needed) = Default::default();
        Arc::new(Self { id: crate::random_id(), dialer, subscribers, started, needed })
    }

    pub fn subscribe(&self, member: MemberId) -> BoxStream<'static, Hint> {
        self.subscribers.subscribe(member)
    }

    /// Listens from a moment after the first call of this, for as long as the store is open.
    pub fn start(self: &Arc<Self>) {
        if self.started.swap(true, Ordering::Relaxed) {
            return;
        }
        let (listener, needed) = (Arc::downgrade(self), self.needed.clone());
        tokio::spawn(async move {
            _ = tokio::time::timeout(DELAY, needed.notified()).await;
            while listen(&listener).await.is_err() {
                tokio::time::sleep(RETRY_PAUSE).await;
            }
        });
    }

    /// Cuts the moment short.
    pub fn hasten(&self) {
        self.needed.notify_one();
    }

    /// Hands this process's members their hints, and returns the statement that wakes the others.
    /// Each hint is a member, its listener, three digits for the length of a name, and that name.
    pub fn pass_on(&self, mut hints: &[u8]) -> Option<String> {
        let mut text = |length| str::from_utf8(hints.split_off(..length)?).ok();
        let mut next = || {
            let (member, listener) = (text(32)?.parse().ok()?, text(32)?.parse::<MemberId>().ok()?);
            let length = text(3)?.parse().ok()?;
            Some((member, listener, Hint::from_payload(text(length)?)))
        };
        let mut others = BTreeSet::new();
        while let Some((member, listener, hint)) = next() {
            if listener == self.id {
                self.subscribers.send(member, hint);
            } else {
                others.insert(listener);
            }
        }
        let others: String = others.iter().map(MemberId::to_string).collect();
        (!others.is_empty()).then(|| format!("CALL tenure_wake('{others}')"))
    }

    fn look(&self) {
        for member in self.subscribers.members() {
            self.subscribers.send(member, Hint::Look);
        }
    }
}

/// Returns once the store is closed.
async fn listen(listener: &Weak<Listener>) -> Result<(), StoreError> {
    let Some((dialer, id)) = listener.upgrade().map(|it| (it.dialer.clone(), it.id)) else {
        return Ok(());
    };
    let mut link = dialer.connect().await?;
    // A session whose client has vanished soon gives the lock up, and no sleep counts as slow.
    let mut statement = format!(
        "SET wait_timeout = {}, long_query_time = 3600; SELECT GET_LOCK('tenure:{id}', {SLEEP_SECONDS})",
        SILENCE.as_secs()
    );
    // The lock is asked for again in case an earlier session still had it. A server that is no
    // longer the writer gives no hints.
    let sleep = format!(
        "SELECT IF(CONCAT(@@global.read_only) IN ('0', 'OFF')
            AND (IS_USED_LOCK('tenure:{id}') = CONNECTION_ID() OR GET_LOCK('tenure:{id}', 0)),
            SLEEP({SLEEP_SECONDS}), -1)"
    );
    loop {
        let slept = async {
            match link.value::<i64>(&statement).await {
                Err(error) if errors::code(&error) == errors::INTERRUPTED => Ok(Some(1)),
                outcome => outcome.map_err(|error| errors::of_query(&error)),
            }
        };
        match (within(SILENCE, slept).await?, listener.upgrade()) {
            (_, None) => return Ok(()),
            (Some(0), _) => {}
            // Also when the lock is first taken, since hints until then were lost.
            (Some(1) | None, Some(listener)) => listener.look(),
            (Some(_), _) => return Err(StoreError::misfit()),
        }
        statement.clone_from(&sleep);
    }
}
