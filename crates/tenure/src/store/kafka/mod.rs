//! Apache Kafka, in two layers.
//!
//! Kafka has no conditional write, and whoever asks for a role's epoch fences its holder. So
//! Tenure's members first agree among themselves, in the [`journal`]: a partition of calls that each
//! process replays under the rules of every other store. Tokens, lines and heartbeats live there.
//!
//! krabka's protocol is then a gate on what the journal decides. A claim reaches the journal only
//! if no other client holds the [`role`] or has its turn. A grant is answered only once its [`seat`]
//! has the epoch and a committed lease record, and a heartbeat only once each such record is renewed.

mod board;
mod brokers;
mod diagnose;
mod entry;
mod errors;
mod follower;
mod journal;
mod layout;
mod partition;
mod reads;
mod replica;
mod role;
mod seat;
mod session;
mod settings;
mod stakes;
#[cfg(test)]
mod tests;
mod topics;
mod writes;

use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::task::AbortHandle;

use self::board::Board;
use self::brokers::Brokers;
use self::errors::{Backoff, Fallible};
use self::journal::{Journal, after_writing};
use self::layout::STATE_TOPIC;
use self::seat::Parts;
pub(crate) use self::seat::Seat;
pub(crate) use self::session::Parcels;
use self::settings::Settings;
use self::stakes::Stakes;
use super::hints::Subscribers;
use crate::basis::{Basis, BoxStream, Call, Finding, Hint, Reply, async_trait};
use crate::{Capability, MemberId, Name, StoreKind, Token};

/// How long new topics and leaders are waited for, within the time that opening a store has.
const SET_UP_TIME: Duration = Duration::from_secs(8);

pub struct Kafka {
    parts: Arc<Parts>,
    stakes: Arc<Stakes>,
    subscribers: Arc<Subscribers>,
    tail: AbortHandle,
}

impl Kafka {
    /// `rest` is what follows the scheme of the URL.
    pub async fn open(rest: &str) -> Fallible<Self> {
        let give_up_at = Instant::now() + SET_UP_TIME;
        let brokers = Arc::new(Brokers::new(Settings::parse(rest)?));
        let known = brokers.metadata(&[&brokers.settings.journal, STATE_TOPIC]).await;
        known.map_err(before_writing)?;
        let subscribers = Arc::new(Subscribers::default());
        let journal = Arc::new(Journal::new(brokers.clone(), subscribers.clone()));
        let mut backoff = Backoff::default();
        loop {
            match brokers.routes(STATE_TOPIC).await.and(journal.prepare().await) {
                Err(error) if error.is_transient() && Instant::now() < give_up_at => {
                    backoff.pause().await;
                }
                result => break result.map_err(before_writing)?,
            }
        }
        let board = Board::new(brokers.clone(), journal.clone(), subscribers.clone());
        let parts = Arc::new(Parts { brokers, journal: journal.clone(), board });
        let tail = tokio::spawn(async move { journal.follower.tail().await }).abort_handle();
        Ok(Self { stakes: Arc::new(Stakes::new(parts.clone())), parts, subscribers, tail })
    }

    /// The hold on its role of a grant that was answered here.
    pub(crate) fn seat(&self, cluster: &Name, name: &Name, token: Token) -> Option<Arc<Seat>> {
        self.stakes.seat(cluster, name, token)
    }

    /// The partition of `topic` that is `wanted`, or else the one for `key`.
    pub(crate) async fn place(
        &self,
        topic: &str,
        wanted: Option<i32>,
        key: &[u8],
    ) -> Fallible<i32> {
        let brokers = &self.parts.brokers;
        let place = async {
            if let Some(partition) = wanted {
                return Ok(brokers.route(topic, partition).await?.partition);
            }
            let routes = brokers.routes(topic).await?;
            Ok(routes[layout::partition_of(key, routes.len())].partition)
        };
        place.await.map_err(before_writing)
    }

    /// A member that has lost a role to another client is told that it is gone, since no other
    /// answer stops it at once.
    async fn heartbeat(&self, cluster: &Name, member: MemberId, call: Call) -> Fallible<Reply> {
        let sent_by = Instant::now();
        let reply = self.parts.journal.write(cluster, call, Vec::new()).await?.reply;
        let is_deposed = reply != Reply::Gone
            && !self.stakes.renew(cluster, member, sent_by).await.map_err(after_writing)?;
        Ok(if is_deposed { Reply::Gone } else { reply })
    }
}

fn before_writing(error: crate::StoreError) -> crate::StoreError {
    if error.is_transient() { errors::unreachable(error.to_string()) } else { error }
}

impl Drop for Kafka {
    fn drop(&mut self) {
        self.tail.abort();
    }
}

#[async_trait]
impl Basis for Kafka {
    async fn call(&self, cluster: &Name, call: Call) -> Fallible<Reply> {
        let journal = &self.parts.journal;
        match call {
            Call::Join { ref profile, .. } => self.heartbeat(cluster, profile.id, call).await,
            Call::Renew { member, .. } => self.heartbeat(cluster, member, call).await,
            Call::Write(batch) => self.write(cluster, batch).await,
            Call::Survey { member } => self.survey(cluster, member).await,
            Call::Read { name } => self.read(cluster, &name).await,
            Call::List { after, until } => self.list(cluster, after, until).await,
            Call::Sweep => {
                journal.refresh(cluster).await?;
                journal.answer(cluster, &call)
            }
            Call::End { member, .. } => {
                let answer = journal.write(cluster, call, Vec::new()).await?;
                if answer.reply == Reply::Done(true) {
                    self.stakes.retire(cluster, member, answer.ended).await;
                }
                Ok(answer.reply)
            }
            Call::Forget { .. } | Call::Ask { .. } | Call::Turn { .. } => {
                Ok(journal.write(cluster, call, Vec::new()).await?.reply)
            }
        }
    }

    fn capabilities(&self) -> &'static [Capability] {
        StoreKind::KAFKA.capabilities
    }

    fn hints(&self, member: MemberId) -> BoxStream<'static, Hint> {
        self.subscribers.subscribe(member)
    }

    /// The tail keeps the replay current. This leaves a second connection open, for the write.
    async fn warm_up(&self) {
        let follower = &self.parts.journal.follower;
        _ = tokio::join!(follower.catch_up(), follower.catch_up());
    }

    async fn discard(&self, cluster: &Name) -> Fallible<()> {
        self.parts.journal.discard(cluster).await
    }

    async fn diagnose(&self) -> Fallible<Vec<Finding>> {
        self.examine().await
    }
}
