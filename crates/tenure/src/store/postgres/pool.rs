//! Connections, each used by one call at a time and only while it has never failed.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use futures_util::future::try_join3;
use tenure_libpq::{ConnectErrorKind, Connection, Target};
use tokio::sync::{Notify, Semaphore, oneshot};
use tokio_postgres::types::{ToSql, Type};
use tokio_postgres::{AsyncMessage, Row, SimpleQueryMessage};

use super::errors;
use crate::basis::Hint;
use crate::store::hints::Subscribers;
use crate::store::{CONNECT_TIME, within};
use crate::{MemberId, StoreError, StoreErrorKind, lock};

pub const CHANNEL_PREFIX: &str = "tenure_";

/// A burst of short commands can fill a server for a moment.
const CROWDED_PAUSE: Duration = Duration::from_millis(250);

/// Waiting that long ago says nothing of the load now.
const WAITS_COUNT_FOR: Duration = Duration::from_secs(1);

/// One connection.
pub struct Link {
    connection: Connection,
    /// The members whose channels it listens on.
    pub listening: BTreeSet<MemberId>,
    pub surveyed: bool,
    pub rehearsed: bool,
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

    /// Runs one statement, with its parameters and its rows in binary.
    pub async fn rows(
        &self,
        sql: &str,
        parameters: &[(&(dyn ToSql + Sync), Type)],
    ) -> Result<Vec<Row>, tokio_postgres::Error> {
        self.connection.query_typed(sql, parameters).await
    }

    /// The same under READ COMMITTED. The three requests leave together.
    pub async fn rows_committed(
        &self,
        sql: &str,
        parameters: &[(&(dyn ToSql + Sync), Type)],
    ) -> Result<Vec<Row>, tokio_postgres::Error> {
        let begin = self.connection.batch_execute("BEGIN ISOLATION LEVEL READ COMMITTED");
        let commit = self.connection.batch_execute("COMMIT");
        Ok(try_join3(begin, self.rows(sql, parameters), commit).await?.1)
    }

    /// Fails if the server has reported a commit that its synchronous standby never confirmed. It
    /// does so with a warning and a success, when an administrator cancels the wait.
    pub fn check_replicated(&self) -> Result<(), StoreError> {
        if self.warned.load(Ordering::Relaxed) {
            let message = "PostgreSQL committed without its synchronous standby";
            return Err(StoreError::new(StoreErrorKind::Unknown, message));
        }
        Ok(())
    }
}

pub struct Pool {
    target: Target,
    subscribers: Arc<Subscribers>,
    idle: Arc<Idle>,
    slots: Semaphore,
    size: Size,
    /// How long calls have waited for a busy connection since the last was opened, and when one last did.
    waited: Mutex<(Duration, Instant)>,
}

#[derive(Clone, Copy)]
pub struct Size {
    pub most_idle: usize,
    pub most: usize,
    pub patience: Patience,
}

/// How long calls wait for a busy connection before one opens another.
#[derive(Clone, Copy)]
pub enum Patience {
    /// This long, all told.
    Shared(Duration),
    /// Until none has come back for `stall`, and for `most` at most.
    WhileMoving { stall: Duration, most: Duration },
}

struct Idle {
    links: Mutex<Vec<Link>>,
    most: usize,
    added: Notify,
    /// When a connection last came back, or a call gave up waiting for one.
    moved_at: Mutex<Instant>,
}

impl Idle {
    fn take(&self) -> Option<Link> {
        let mut links = lock(&self.links);
        links.retain(|link| !link.connection.is_closed());
        links.pop()
    }

    fn put(&self, link: Link) {
        let mut links = lock(&self.links);
        links.push(link);
        if links.len() > self.most {
            links.remove(0);
        }
        *lock(&self.moved_at) = Instant::now();
        self.added.notify_one();
    }

    /// Of the calls that wait, a stall sends only one away at a time.
    async fn next_while_moving(&self, stall: Duration, most: Duration) -> Option<Link> {
        let since = Instant::now();
        while since.elapsed() < most {
            if let Ok(link) = tokio::time::timeout(stall, self.next()).await {
                return Some(link);
            }
            let mut moved_at = lock(&self.moved_at);
            if moved_at.elapsed() >= stall {
                *moved_at = Instant::now();
                break;
            }
        }
        None
    }

    async fn next(&self) -> Link {
        loop {
            match self.take() {
                Some(link) => return link,
                None => self.added.notified().await,
            }
        }
    }
}

impl Pool {
    pub fn new(target: Target, subscribers: Arc<Subscribers>, size: Size) -> Self {
        let (added, moved_at) = (Notify::new(), Instant::now().into());
        let idle = Idle { links: Mutex::default(), most: size.most_idle, added, moved_at };
        let (slots, waited) = (Semaphore::new(size.most), (Duration::ZERO, Instant::now()));
        Self { target, subscribers, idle: Arc::new(idle), slots, size, waited: waited.into() }
    }

    /// Lends a connection to `work`. After an error or a drop it is closed, and so are the idle
    /// ones, which most likely share its fate.
    pub async fn with<T>(
        &self,
        work: impl AsyncFnOnce(&mut Link) -> Result<T, StoreError>,
    ) -> Result<T, StoreError> {
        let _slot = self.slots.acquire().await;
        let mut link = match self.reuse().await {
            Some(link) => link,
            None => self.connect().await?,
        };
        let mut suspicion = Suspicion(Some(self));
        let result = work(&mut link).await?;
        suspicion.0 = None;
        self.idle.put(link);
        Ok(result)
    }

    pub fn close_idle(&self) {
        lock(&self.idle.links).clear();
    }

    /// An idle connection, or a busy one that is soon done. A new one, with its first plans, takes as
    /// long as dozens of calls, so the short burst of a failover is better off without.
    async fn reuse(&self) -> Option<Link> {
        let is_alone = self.slots.available_permits() + 1 == self.size.most;
        let link = self.idle.take();
        if link.is_some() || is_alone {
            return link;
        }
        let patience = match self.size.patience {
            Patience::Shared(patience) => patience,
            Patience::WhileMoving { stall, most } => {
                return self.idle.next_while_moving(stall, most).await;
            }
        };
        let lately = |(total, at): (Duration, Instant)| {
            if at.elapsed() < WAITS_COUNT_FOR { total } else { Duration::ZERO }
        };
        let (left, since) = (patience.checked_sub(lately(*lock(&self.waited))), Instant::now());
        let link = match left {
            Some(left) => tokio::time::timeout(left, self.idle.next()).await.ok(),
            None => None,
        };
        let mut waited = lock(&self.waited);
        let total = if link.is_some() { lately(*waited) + since.elapsed() } else { Duration::ZERO };
        *waited = (total, Instant::now());
        link
    }

    /// An attempt outlives its caller, and serves the next. Otherwise a server that is slower to
    /// accept than callers are patient would see nothing but abandoned attempts.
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
        let (target, idle, (to_caller, result)) =
            (self.target.clone(), self.idle.clone(), oneshot::channel());
        tokio::spawn(async move {
            let since = Instant::now();
            let connect = async {
                loop {
                    let connection = target.connect(on_message.clone()).await;
                    let crowded =
                        matches!(&connection, Err(it) if it.kind() == ConnectErrorKind::Crowded);
                    if !crowded || to_caller.is_closed() || since.elapsed() > CONNECT_TIME / 2 {
                        return connection.map_err(|error| errors::of_connect(&error));
                    }
                    tokio::time::sleep(CROWDED_PAUSE).await;
                }
            };
            let connection = within(CONNECT_TIME, connect).await;
            let link = connection.map(|connection| Link {
                connection,
                listening: BTreeSet::new(),
                surveyed: false,
                rehearsed: false,
                warned,
            });
            if let Err(Ok(link)) = to_caller.send(link) {
                idle.put(link);
            }
        });
        result.await.unwrap_or_else(|_| Err(StoreError::timed_out()))
    }
}

struct Suspicion<'a>(Option<&'a Pool>);

impl Drop for Suspicion<'_> {
    fn drop(&mut self) {
        self.0.inspect(|pool| pool.close_idle());
    }
}
