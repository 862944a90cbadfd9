//! PostgreSQL: the rules live in the `tenure` schema, and each call is one round trip.
//!
//! A call is a single simple-protocol message, which the server runs as one transaction. So it can
//! fix its isolation level, needs nothing of the session, as poolers demand, and cannot be left
//! half done by a client that freezes. Records need binary parameters, which that protocol lacks,
//! so they have ways in of their own that keep the same promises.

mod diagnose;
mod errors;
mod pool;
mod records;
pub mod schema;
mod statements;

use std::fmt::Write;
use std::mem::replace;
use std::sync::Arc;
use std::time::Duration;

use serde::de::DeserializeOwned;
use tenure_libpq::Target;

use self::pool::{CHANNEL_PREFIX, Link, Patience, Pool, Size};
use super::hints::Subscribers;
use crate::basis::{Basis, BoxStream, Call, Finding, Hint, Reply, async_trait};
use crate::records::Records;
use crate::{Capability, MemberId, Name, StoreError, StoreErrorKind, StoreKind};

/// Members that share a store take turns on one connection, and a stalled one holds none of them up.
const HEARTBEATS: Size = Size {
    most_idle: 1,
    most: 64,
    patience: Patience::WhileMoving {
        stall: Duration::from_millis(20),
        most: Duration::from_millis(500),
    },
};
const WORK: Size =
    Size { most_idle: 4, most: 8, patience: Patience::Shared(Duration::from_millis(25)) };

pub struct Postgres {
    target: Target,
    /// Its one idle connection also receives the hints.
    heartbeats: Pool,
    work: Pool,
    subscribers: Arc<Subscribers>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Purpose {
    Heartbeat,
    Survey,
    Other,
}

fn parse<T: DeserializeOwned>(answer: &str) -> Result<T, StoreError> {
    serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_str(answer))
        .map_err(|error| errors::of_answer(answer, &error))
}

impl Postgres {
    pub async fn open(url: &str) -> Result<Self, StoreError> {
        let target = Target::parse(url)
            .map_err(|error| StoreError::new(StoreErrorKind::Config, error.to_string()))?;
        let subscribers = Arc::new(Subscribers::default());
        let heartbeats = Pool::new(target.clone(), subscribers.clone(), HEARTBEATS);
        let work = Pool::new(target.clone(), subscribers.clone(), WORK);
        work.with(async |link| schema::ensure(link).await).await?;
        Ok(Self { target, heartbeats, work, subscribers })
    }

    /// Heartbeats carry the LISTENs, so hints return with the first one after a lost connection.
    fn update_channels(&self, link: &mut Link, sql: &mut String) {
        let members = self.subscribers.members();
        for member in members.symmetric_difference(&link.listening) {
            let verb = if members.contains(member) { "LISTEN" } else { "UNLISTEN" };
            _ = write!(sql, "{verb} {CHANNEL_PREFIX}{member};");
        }
        link.listening = members;
    }

    async fn exchange(
        &self,
        cluster: &Name,
        call: &Call,
        purpose: Purpose,
    ) -> Result<Reply, StoreError> {
        let select = statements::of_call(cluster, call);
        let pool = if purpose == Purpose::Heartbeat { &self.heartbeats } else { &self.work };
        let answer = pool.with(async |link| self.send(link, &select, purpose).await).await;
        // Whatever broke a heartbeat has most likely broken the other connections too.
        let answer = answer.inspect_err(|_| self.work.close_idle())?;
        parse(&answer)
    }

    async fn send(
        &self,
        link: &mut Link,
        select: &str,
        purpose: Purpose,
    ) -> Result<String, StoreError> {
        let mut sql = "SET TRANSACTION ISOLATION LEVEL READ COMMITTED;".to_owned();
        match purpose {
            Purpose::Heartbeat => self.update_channels(link, &mut sql),
            // A standby that keeps polling may well wait for long. One survey alone may be urgent.
            Purpose::Survey if replace(&mut link.surveyed, true) && !link.rehearsed => {
                link.rehearsed = true;
                _ = write!(sql, "{};", statements::rehearsal());
            }
            Purpose::Survey | Purpose::Other => {}
        }
        let answer = link.value(&(sql + select)).await.map_err(|error| errors::of_query(&error))?;
        link.check_replicated()?;
        answer.ok_or_else(StoreError::misfit)
    }
}

#[async_trait]
impl Basis for Postgres {
    async fn call(&self, cluster: &Name, call: Call) -> Result<Reply, StoreError> {
        let purpose = match call {
            _ if call.is_heartbeat() => Purpose::Heartbeat,
            Call::Survey { .. } => Purpose::Survey,
            _ => Purpose::Other,
        };
        self.exchange(cluster, &call, purpose).await
    }

    async fn warm_up(&self) {
        let rehearse = async |link: &mut Link| {
            if !replace(&mut link.rehearsed, true) {
                self.send(link, &statements::rehearsal(), Purpose::Other).await?;
            }
            Ok(())
        };
        _ = self.work.with(rehearse).await;
    }

    fn capabilities(&self) -> &'static [Capability] {
        StoreKind::POSTGRES.capabilities
    }

    fn records(&self) -> Option<&dyn Records> {
        Some(self)
    }

    fn hints(&self, member: MemberId) -> BoxStream<'static, Hint> {
        self.subscribers.subscribe(member)
    }

    async fn discard(&self, cluster: &Name) -> Result<(), StoreError> {
        let select = statements::discard(cluster);
        self.work.with(async |link| self.send(link, &select, Purpose::Other).await).await.map(drop)
    }

    async fn diagnose(&self) -> Result<Vec<Finding>, StoreError> {
        self.work.with(async |link| diagnose::server(link, &self.target).await).await
    }
}
