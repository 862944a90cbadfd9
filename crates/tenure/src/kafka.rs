//! Writing to Kafka as the holder of a lease.
//!
//! A [`Producer`] writes under the producer epoch that was minted for one grant. The next grant
//! mints the next epoch, and from then on the broker refuses the old holder, however long it was
//! paused. Consumers must read with `isolation.level=read_committed`.
//!
//! ```no_run
//! use tenure::kafka::{Producer, Record};
//! use tenure::{LeaseConfig, Store};
//!
//! # async fn example() -> tenure::Result<()> {
//! let store = Store::open("kafka://kafka-1:9092,kafka-2:9092").await?;
//! let member = store.cluster("default")?.join("host-a", LeaseConfig::default()).await?;
//! let guard = member.acquire("dispatcher").await?;
//!
//! let producer = Producer::new(&guard)?;
//! producer.send([Record::new("commands", "open").key("valve-7")]).await?;
//! # Ok(())
//! # }
//! ```

use std::fmt;
use std::sync::Arc;

use bytes::Bytes;
use krafka::__private::protocol::Record as Content;
use tokio::runtime::Handle;

use crate::store::kafka::{Kafka, Parcels, Seat};
use crate::{Capability, Error, Name, Result, Term};

/// A producer that is bound to one grant. Clones share its transactions' order.
#[derive(Clone)]
pub struct Producer {
    name: Name,
    kafka: Arc<Kafka>,
    seat: Arc<Seat>,
    runtime: Handle,
}

/// A record for a [`Producer`].
#[derive(Clone, Debug)]
pub struct Record {
    topic: String,
    partition: Option<i32>,
    content: Content,
}

impl Record {
    /// A record with this value, and no key.
    pub fn new(topic: impl Into<String>, value: impl Into<Bytes>) -> Self {
        Self {
            topic: topic.into(),
            partition: None,
            content: Content::new(None, Some(value.into())),
        }
    }

    /// A record with this key and no value, which deletes the key from a compacted topic.
    pub fn tombstone(topic: impl Into<String>, key: impl Into<Bytes>) -> Self {
        Self { topic: topic.into(), partition: None, content: Content::new(Some(key.into()), None) }
    }

    /// Sets the key, which picks the partition as it does for Kafka's Java producer.
    #[must_use]
    pub fn key(mut self, key: impl Into<Bytes>) -> Self {
        self.content.key = Some(key.into());
        self
    }

    /// Sets the partition, whatever the key.
    #[must_use]
    pub fn partition(self, partition: i32) -> Self {
        Self { partition: Some(partition), ..self }
    }

    /// Adds a header.
    #[must_use]
    pub fn header(self, name: impl Into<String>, value: impl Into<Bytes>) -> Self {
        Self { content: self.content.with_header(name.into(), value), ..self }
    }
}

impl Producer {
    /// The producer of the grant `term`. It fails on any store but Kafka, and with
    /// [`Error::Fenced`] if the grant is known to have ended.
    pub fn new(term: &Term) -> Result<Self> {
        let name = term.name().clone();
        let cluster = term.cluster().ok_or_else(|| Error::Fenced(name.clone()))?;
        let kafka = cluster.store.basis_for::<Kafka>(Capability::FencedProducer)?;
        let seat = kafka.seat(cluster.name(), &name, term.token());
        let seat = seat.ok_or_else(|| Error::Fenced(name.clone()))?;
        Ok(Self { name, kafka, seat, runtime: cluster.store.runtime.clone() })
    }

    /// Writes `records` in one transaction: all of them, or none. Those without a key or a
    /// partition stay together, on any one partition of their topic.
    ///
    /// After [`Error::Fenced`] nothing was written, and nothing ever will be. The lease is renewed
    /// by transactions of the same producer, so one gets a quarter of the lease's duration, and ten
    /// seconds at most. After that, or if the future is dropped, it may or may not commit.
    pub async fn send(&self, records: impl IntoIterator<Item = Record>) -> Result<()> {
        let (producer, records) = (self.clone(), Vec::from_iter(records));
        let sending = self.runtime.spawn(async move { producer.commit(records).await });
        sending.await.expect("a transaction runs to its end")
    }

    async fn commit(&self, records: Vec<Record>) -> Result<()> {
        let (mut parcels, any) = (Parcels::new(), crate::random::<8>());
        for Record { topic, partition, content } in records {
            let key = content.key.as_deref().unwrap_or(&any);
            let partition = self.kafka.place(&topic, partition, key).await?;
            parcels.entry((topic, partition)).or_default().push(content);
        }
        if parcels.is_empty() || self.seat.send(parcels).await? {
            return Ok(());
        }
        Err(Error::Fenced(self.name.clone()))
    }
}

impl fmt::Debug for Producer {
    fn fmt(&self, to: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = to.debug_struct("Producer");
        fields.field("name", &self.name).field("token", &self.seat.token).finish_non_exhaustive()
    }
}
