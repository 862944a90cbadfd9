//! The members' sessions, and the common one for whatever belongs to no member.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Weak};
use std::time::Duration;

use tenure_core::rules::Stored;
use tokio::sync::{Mutex, SemaphorePermit};
use zookeeper_client::{Client, Error, PersistentWatcher, SessionInfo};

use super::Ensemble;
use super::connection::Connection;
use super::errors::session_ended;
use crate::basis::Profile;
use crate::store::documents::{Exchange, Key, Write};
use crate::store::misconfigured;
use crate::{LeaseConfig, MemberId, Name, format_duration, lock};

/// How many exchanges of others may be ahead of a heartbeat. The rest take the common session.
pub const GUESTS: usize = 2;

/// A shorter session would end with every hiccup, and most servers grant none.
const LEAST_TIMEOUT: Duration = Duration::from_secs(2);

/// The common session is dropped after this long without use, so that it sends no pings.
const LINGER: Duration = Duration::from_secs(5);

pub type Common = Mutex<Option<Arc<Connection>>>;

pub struct Session {
    /// The least timeout under which its member's validity is safe.
    needs: Duration,
    has_expired: AtomicBool,
    connection: Mutex<Arc<Connection>>,
    /// A watch on the cluster's sessions, and the connection that it is on.
    pub roll: Mutex<Option<(Arc<Connection>, PersistentWatcher)>>,
}

impl Drop for Session {
    fn drop(&mut self) {
        self.connection.get_mut().retire();
    }
}

/// A follower tells the leader of a session's requests only now and then. If it is cut off, the
/// session expires counting from an earlier request: by up to a quarter of its timeout.
fn timeout_to_outlast(duration: Duration) -> Duration {
    let millis = (duration.as_micros() * 4).div_ceil(3000);
    Duration::from_millis(millis.try_into().expect("a duration is at most ten minutes"))
}

/// The longest duration that a session of `timeout` outlasts.
pub fn outlasted_by(timeout: Duration) -> Duration {
    let duration = timeout * 3 / 4;
    Duration::new(duration.as_secs(), duration.subsec_millis() * 1_000_000)
}

pub fn timeout_for(duration: Duration) -> Duration {
    timeout_to_outlast(duration).max(LEAST_TIMEOUT)
}

impl Ensemble {
    /// `None` if the session to resume has expired.
    async fn connect(
        &self,
        timeout: Duration,
        resumed: Option<(&SessionInfo, usize)>,
    ) -> Stored<Option<Arc<Connection>>> {
        let (mut connector, mut first) = (Client::connector(), self.last_host.load(Relaxed));
        if let Some((user, password)) = self.target.login()? {
            let login = format!("{user}:{password}");
            connector = connector.with_auth("digest", login.as_bytes());
        }
        if let Some((session, failed_host)) = resumed {
            (connector, first) = (connector.with_session(session.clone()), failed_host + 1);
        }
        let connection = match Connection::dial(connector, &self.target.hosts, first, timeout).await
        {
            Ok(connection) => connection,
            Err(Error::SessionExpired) => return Ok(None),
            Err(error) => return Err(self.unreachable(&error)),
        };
        self.last_host.store(connection.host, Relaxed);
        self.greet(&connection).await?;
        Ok(Some(Arc::new(connection)))
    }

    pub(super) async fn new_session(&self, timeout: Duration) -> Stored<Arc<Connection>> {
        self.connect(timeout, None).await?.ok_or_else(|| self.unreachable(&Error::SessionExpired))
    }

    /// The common session, with a `timeout` if that matters.
    pub(super) async fn common(&self, timeout: Option<Duration>) -> Stored<Arc<Connection>> {
        let mut common = self.common.lock().await;
        let fits = |it: &&Arc<Connection>| timeout.is_none_or(|timeout| timeout == it.asked);
        if let Some(connection) = common.as_ref().filter(|it| it.is_open()).filter(fits) {
            return Ok(connection.clone());
        }
        let timeout = timeout.unwrap_or(timeout_for(LeaseConfig::DEFAULT_DURATION));
        let connection = self.new_session(timeout).await?;
        tokio::spawn(drop_when_idle(Arc::downgrade(&self.common), Arc::downgrade(&connection)));
        Ok(common.insert(connection).clone())
    }

    /// The session that it asks with becomes the member's.
    pub(super) async fn fit(&self, wanted: LeaseConfig) -> Stored<LeaseConfig> {
        let connection = self.common(Some(timeout_for(wanted.duration()))).await?;
        let granted = connection.client.session_timeout();
        let fitted = if granted < timeout_to_outlast(wanted.duration()) {
            wanted.shortened_to(outlasted_by(granted)).map_err(|_| too_short(granted))?
        } else {
            wanted
        };
        let mut longest = lock(&self.longest_fitted);
        *longest = timeout_to_outlast(fitted.duration()).max(*longest);
        Ok(fitted)
    }

    pub(super) async fn enter(&self, cluster: &Name, member: &Profile) -> Stored<()> {
        if let Some(session) = self.session(cluster, member.id)
            && self.resume(&session).await?.is_some()
        {
            return Ok(());
        }
        let duration = member.config.duration();
        let fits = |it: &mut Arc<Connection>| it.is_open() && it.asked == timeout_for(duration);
        let common = self.common.try_lock().ok().and_then(|mut common| common.take_if(fits));
        let connection = match common {
            Some(connection) => connection,
            None => self.new_session(timeout_for(duration)).await?,
        };
        let needs = timeout_to_outlast(duration).min(*lock(&self.longest_fitted));
        check_timeout(&connection, needs)?;
        let (has_expired, roll) = Default::default();
        let session = Arc::new(Session { needs, has_expired, connection: connection.into(), roll });
        let mut sessions = lock(&self.sessions);
        let entered = sessions.entry((cluster.clone(), member.id)).or_insert(session.clone());
        if entered.has_expired.load(Relaxed) {
            *entered = session;
        }
        Ok(())
    }

    pub(super) fn session(&self, cluster: &Name, member: MemberId) -> Option<Arc<Session>> {
        lock(&self.sessions).get(&(cluster.clone(), member)).cloned()
    }

    /// Any member's session in `cluster` that is connected.
    pub(super) fn any_session(&self, cluster: &Name) -> Option<(Arc<Session>, Arc<Connection>)> {
        let sessions = lock(&self.sessions);
        let from = sessions.range((cluster.clone(), MemberId::new(0))..);
        from.take_while(|((it, _), _)| it == cluster).find_map(|(_, session)| {
            let connection = session.connection.try_lock().ok().filter(|it| it.is_open())?;
            Some((session.clone(), connection.clone()))
        })
    }

    /// The session's connection, or a new one. `None` once it has expired.
    pub(super) async fn resume(&self, session: &Session) -> Stored<Option<Arc<Connection>>> {
        let mut last = session.connection.lock().await;
        if session.has_expired.load(Relaxed) {
            return Ok(None);
        } else if !last.is_open() {
            let resumed = Some((last.client.session(), last.host));
            let Some(connection) = self.connect(last.asked, resumed).await? else {
                session.has_expired.store(true, Relaxed);
                // It cannot have timed out yet, so the server has lost the record of it.
                if last.silence() < outlasted_by(last.client.session_timeout()) {
                    self.history.note_break();
                }
                return Ok(None);
            };
            check_timeout(&connection, session.needs)?;
            *last = connection;
        }
        Ok(Some(last.clone()))
    }

    /// A member's heartbeats and tickets must go through its own session, and its other calls may.
    pub(super) async fn connection_for(
        &self,
        cluster: &Name,
        exchange: &Exchange,
    ) -> Stored<(Arc<Connection>, Option<SemaphorePermit<'_>>)> {
        let bound = |write: &Write| match (&write.key, &write.issue) {
            (_, Some(member)) => Some(member.id),
            (Key::Member(member), _) => write.body.as_ref().map(|_| *member),
            _ => None,
        };
        let bound = exchange.writes.iter().find_map(bound);
        let own = exchange.writes.iter().find_map(|write| match write.key {
            Key::Stakes(member) => Some(member),
            _ => None,
        });
        if let Some(session) = bound.or(own).and_then(|member| self.session(cluster, member))
            && let Some(connection) = self.resume(&session).await?
        {
            return Ok((connection, None));
        } else if bound.is_some() {
            return Err(session_ended());
        }
        match (self.any_session(cluster), self.guests.try_acquire()) {
            (Some((_, connection)), Ok(guest)) => Ok((connection, Some(guest))),
            _ => Ok((self.common(None).await?, None)),
        }
    }
}

/// Each server clamps the timeout afresh, and its limit may have been lowered.
fn check_timeout(connection: &Connection, needs: Duration) -> Stored<()> {
    let granted = connection.client.session_timeout();
    if granted < needs { Err(too_short(granted)) } else { Ok(()) }
}

fn too_short(granted: Duration) -> crate::StoreError {
    misconfigured(format!(
        "ZooKeeper grants sessions of only {}, too short for this member's leases; raise \
         maxSessionTimeout",
        format_duration(granted)
    ))
}

async fn drop_when_idle(common: Weak<Common>, connection: Weak<Connection>) {
    let mut answers = None;
    while let Some(latest) = connection.upgrade().map(|it| it.answers()) {
        if answers.replace(latest) == Some(latest) {
            let Some(common) = common.upgrade() else { return };
            common.lock().await.take_if(|it| Arc::as_ptr(it) == connection.as_ptr());
            return;
        }
        tokio::time::sleep(LINGER).await;
    }
}
