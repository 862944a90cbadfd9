//! MySQL and MariaDB: the rules are stored procedures, and each call is one `CALL`.
//!
//! A procedure begins and ends its own transaction, so a client that freezes holds no lock.

mod calls;
mod diagnose;
mod errors;
mod link;
mod listener;
mod pool;
mod records;
pub mod schema;
mod target;
mod wire;

use std::sync::Arc;
use std::time::Duration;

use serde::de::DeserializeOwned;

use self::errors::Retries;
use self::link::{Dialer, Sets};
use self::listener::Listener;
use self::pool::{Loan, Pool};
use self::target::Target;
use self::wire::{Results, literal};
use crate::basis::{Basis, BoxStream, Call, Finding, Hint, Outcome, Reply, async_trait};
use crate::records::Records;
use crate::{Capability, MemberId, Name, StoreError, StoreErrorKind, StoreKind};

/// How long an answer may be kept from its caller for the sake of a hint.
const WAKE_TIME: Duration = Duration::from_millis(500);

pub struct MySql {
    dialer: Arc<Dialer>,
    heartbeats: Pool,
    work: Pool,
    listener: Arc<Listener>,
}

impl MySql {
    pub async fn open(url: &str) -> Result<Self, StoreError> {
        let dialer = Arc::new(Dialer::new(Target::parse(url)?));
        let (heartbeats, work) =
            (Pool::new(dialer.clone(), 1, 64), Pool::new(dialer.clone(), 8, 8));
        let mut link = work.lend().await?;
        match schema::ensure(&mut link).await? {
            true => link.give_back(),
            false => drop(link),
        }
        Ok(Self { listener: Listener::new(dialer.clone()), dialer, heartbeats, work })
    }

    /// Reads the head of an answer, passes its hints on, and gives the connection back.
    async fn conclude<T: DeserializeOwned>(
        &self,
        mut link: Loan<'_>,
        sets: Result<Sets, mysql_async::Error>,
    ) -> Result<(T, Results), StoreError> {
        // Whatever broke a heartbeat has most likely broken the other connections too.
        let sets =
            sets.map_err(|error| errors::of_query(&error)).inspect_err(|_| self.work.close_idle());
        let (answer, hints, results) = Results::open(sets?)?;
        // Not in the background, since a process often ends right after it has let go.
        let is_sound = match self.listener.pass_on(&hints) {
            Some(wake) => {
                matches!(tokio::time::timeout(WAKE_TIME, link.query(&wake)).await, Ok(Ok(_)))
            }
            None => true,
        };
        if is_sound {
            link.give_back();
        }
        Ok((answer, results))
    }
}

#[async_trait]
impl Basis for MySql {
    async fn call(&self, cluster: &Name, call: Call) -> Result<Reply, StoreError> {
        let statement = calls::statement(cluster, &call, self.listener.id);
        let pool = if call.is_heartbeat() { &self.heartbeats } else { &self.work };
        let mut link = pool.lend().await?;
        if statement.len() >= link.packet_limit {
            let message = "a batch of leases exceeds MySQL's max_allowed_packet; raise that to 16M";
            return Err(StoreError::new(StoreErrorKind::Refused, message));
        }
        let mut retries = Retries::default();
        let sets = loop {
            let sets = link.query(&statement).await;
            if !retries.are_due(&sets) {
                break sets;
            }
        };
        let (reply, results) = self.conclude(link, sets).await?;
        let is_waiting = |outcome: &Outcome| matches!(outcome, Outcome::Waiting(_));
        match &reply {
            Reply::Pulse(_) => self.listener.start(),
            Reply::Written(it) if it.outcomes.iter().any(is_waiting) => self.listener.hasten(),
            _ => {}
        }
        calls::complete(&call, reply, results)
    }

    /// Opens a connection, and has the server compile the procedure for it.
    async fn warm_up(&self) {
        if let Ok(cluster) = Name::new("default") {
            _ = self.call(&cluster, Call::End { member: crate::random_id(), beat: None }).await;
        }
    }

    async fn discard(&self, cluster: &Name) -> Result<(), StoreError> {
        let statement =
            format!("CALL tenure_dissolve({}, {})", schema::FORMAT, literal(cluster.as_str()));
        let mut link = self.work.lend().await?;
        let sets = link.query(&statement).await;
        self.conclude::<Reply>(link, sets).await.map(drop)
    }

    fn capabilities(&self) -> &'static [Capability] {
        StoreKind::MYSQL.capabilities
    }

    fn records(&self) -> Option<&dyn Records> {
        Some(self)
    }

    fn hints(&self, member: MemberId) -> BoxStream<'static, Hint> {
        self.listener.subscribe(member)
    }

    async fn diagnose(&self) -> Result<Vec<Finding>, StoreError> {
        let mut link = self.work.lend().await?;
        let findings = diagnose::server(&mut link, &self.dialer.target).await?;
        link.give_back();
        Ok(findings)
    }
}
