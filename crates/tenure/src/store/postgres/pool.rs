//! Connections, each used by one call at a time and only while it has never failed.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use tenure_libpq::{Connection, Target};
use tokio::sync::Semaphore;
use tokio_postgres::{AsyncMessage, SimpleQueryMessage};

use super::errors;
use crate::basis::Hint;
use crate::store::hints::Subscribers;
use crate::{MemberId, StoreError, lock};

pub const CHANNEL_PREFIX: &str = "tenure_";

/// One connection.
pub struct Link {
    connection: Connection,
    /// The members whose channels it listens on.
    pub listening: BTreeSet<MemberId>,
    warned: Arc<AtomicBool>,
}

impl Link {
    /// Runs `sql` as one transaction, and returns the first column of its last row.
    pub async fn value(&self, sql: &str) -> Result<Option<String>, tokio_postgres::Error> {
        let messages = self.connection.simple_query(sql).await?;
        Ok(messages.iter().rev().find_map(|message| match message {
            SimpleQueryMessage::Row(row) => row.get(0).map(str::to_owned),
            _ => None,
        }))
    }

    /// Whether the server has reported a commit that its synchronous standby never confirmed. It
    /// does so with a warning and a success, when an administrator cancels the wait.
    pub fn has_unreplicated_commit(&self) -> bool {
        self.warned.load(Ordering::Relaxed)
    }
}

pub struct Pool {
    target: Target,
    subscribers: Arc<Subscribers>,
    idle: Mutex<Vec<Link>>,
    most_idle: usize,
    slots: Semaphore,
}

impl Pool {
    pub fn new(
        target: Target,
        subscribers: Arc<Subscribers>,
        most_idle: usize,
        most: usize,
    ) -> Self {
        Self { target, subscribers, idle: Mutex::default(), most_idle, slots: Semaphore::new(most) }
    }

    /// Lends a connection to `work`. After an error or a drop it is closed, and so are the idle
    /// ones, which most likely share its fate.
    pub async fn with<T>(
        &self,
        work: impl AsyncFnOnce(&mut Link) -> Result<T, StoreError>,
    ) -> Result<T, StoreError> {
        let _slot = self.slots.acquire().await;
        let idle = {
            let mut idle = lock(&self.idle);
            idle.retain(|link| !link.connection.is_closed());
            idle.pop()
        };
        let mut link = match idle {
            Some(link) => link,
            None => self.connect().await?,
        };
        let mut suspicion = Suspicion(Some(self));
        let result = work(&mut link).await?;
        suspicion.0 = None;
        let mut idle = lock(&self.idle);
        idle.push(link);
        if idle.len() > self.most_idle {
            idle.remove(0);
        }
        Ok(result)
    }

    pub fn close_idle(&self) {
        lock(&self.idle).clear();
    }

    async fn connect(&self) -> Result<Link, StoreError> {
        let warned = Arc::new(AtomicBool::new(false));
        let (warning, subscribers) = (warned.clone(), self.subscribers.clone());
        let on_message = move |message| match message {
            AsyncMessage::Notification(notification) => {
                let member = notification.channel().strip_prefix(CHANNEL_PREFIX).map(str::parse);
                if let Some(Ok(member)) = member {
                    subscribers.send(member, Hint::from_payload(notification.payload()));
                }
            }
            // The message is translated, so go by where it was raised.
            AsyncMessage::Notice(notice) if notice.routine() == Some("SyncRepWaitForLSN") => {
                warning.store(true, Ordering::Relaxed);
            }
            _ => {}
        };
        let connection = self.target.connect(on_message).await;
        let connection = connection.map_err(|error| errors::of_connect(&error))?;
        Ok(Link { connection, listening: BTreeSet::new(), warned })
    }
}

struct Suspicion<'a>(Option<&'a Pool>);

impl Drop for Suspicion<'_> {
    fn drop(&mut self) {
        self.0.inspect(|pool| pool.close_idle());
    }
}
