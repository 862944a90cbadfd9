//! Connections to the brokers, and which of them leads what.
//!
//! A broker answers one connection's requests in turn, so each request has a connection to itself.
//! Nothing is retried here: whether that is safe is for the caller to know.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use bytes::BytesMut;
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use krafka::__private::network::{BrokerConnection, ConnectionConfig};
use krafka::__private::protocol::{
    ApiKey, MetadataRequest, MetadataRequestTopic, MetadataResponse, VersionedDecode,
    VersionedEncode,
};
use krafka::error::ErrorCode;

use super::errors::{self, Fallible, check, unknown, unreachable};
use super::settings::Settings;
use super::topics;
use crate::store::misconfigured;
use crate::{StoreError, StoreErrorKind, lock};

/// A request, and the one version of it that is spoken.
pub type Api = (ApiKey, i16);

const METADATA: Api = (ApiKey::Metadata, 12);
/// The first that names a topic by its id, which tells it from an earlier one of the same name.
pub const FETCH: Api = (ApiKey::Fetch, 13);
/// From version 12 on, with EndTxn 5, each commit raises the epoch. Here a grant keeps its epoch.
pub const PRODUCE: Api = (ApiKey::Produce, 8);
pub const END_TXN: Api = (ApiKey::EndTxn, 3);
pub const ADD_PARTITIONS: Api = (ApiKey::AddPartitionsToTxn, 3);
pub const INIT_PRODUCER: Api = (ApiKey::InitProducerId, 4);
pub const FIND_COORDINATOR: Api = (ApiKey::FindCoordinator, 3);
pub const LIST_OFFSETS: Api = (ApiKey::ListOffsets, 6);
pub const CREATE_TOPICS: Api = (ApiKey::CreateTopics, 5);
pub const DELETE_RECORDS: Api = (ApiKey::DeleteRecords, 2);
pub const DESCRIBE_CONFIGS: Api = (ApiKey::DescribeConfigs, 4);

const ESSENTIAL: [Api; 6] = [METADATA, FETCH, PRODUCE, END_TXN, ADD_PARTITIONS, INIT_PRODUCER];

const CONNECT_TIME: Duration = Duration::from_secs(4);
const REQUEST_TIME: Duration = Duration::from_secs(15);

/// How long one broker has to answer before the next is asked as well.
const HEAD_START: Duration = Duration::from_millis(200);

/// Idle connections that are kept for each broker.
const SPARE: usize = 32;

pub struct Brokers {
    pub settings: Settings,
    known: Mutex<Known>,
}

#[derive(Default)]
struct Known {
    /// Whom to ask about the cluster, the most promising first.
    addresses: Vec<String>,
    idle: HashMap<String, Vec<BrokerConnection>>,
    topics: HashMap<String, Arc<[Route]>>,
}

/// The way to one partition.
#[derive(Clone)]
pub struct Route {
    pub topic: String,
    pub topic_id: [u8; 16],
    pub partition: i32,
    pub leader_epoch: i32,
    pub replicas: usize,
    leader: Option<String>,
}

/// The sole use of a connection. Unless its last request was answered, it is not used again.
pub struct Link<'a> {
    brokers: &'a Brokers,
    address: String,
    connection: Option<BrokerConnection>,
    is_sound: bool,
}

impl Brokers {
    pub fn new(settings: Settings) -> Self {
        let known = Known { addresses: settings.hosts.clone(), ..Known::default() };
        Self { settings, known: Mutex::new(known) }
    }

    pub async fn link(&self, address: &str) -> Fallible<Link<'_>> {
        let spare = lock(&self.known)
            .idle
            .get_mut(address)
            .and_then(|idle| std::iter::from_fn(|| idle.pop()).find(BrokerConnection::is_usable));
        let address = address.to_owned();
        let mut link = Link { brokers: self, address, connection: spare, is_sound: false };
        if link.connection.is_none() {
            link.connection = Some(Box::pin(self.connect(&link.address)).await?);
        }
        link.is_sound = true;
        Ok(link)
    }

    pub async fn leader(&self, route: &Route) -> Fallible<Link<'_>> {
        let Some(address) = &route.leader else {
            self.forget_routes();
            let Route { topic, partition, .. } = route;
            return Err(unreachable(format!("partition {partition} of '{topic}' has no leader")));
        };
        self.link(address).await
    }

    async fn connect(&self, address: &str) -> Fallible<BrokerConnection> {
        let builder = ConnectionConfig::builder().client_id("tenure").nodelay(true);
        let builder = builder.connect_timeout(CONNECT_TIME).request_timeout(REQUEST_TIME);
        let failed = |error| errors::connecting(address, &error);
        let settings = builder.auth(self.settings.security()?).build().map_err(failed)?;
        let connecting = BrokerConnection::connect(address, settings);
        let connection = tokio::time::timeout(CONNECT_TIME, connecting).await;
        let silent =
            |_| unreachable(format!("cannot reach Kafka at {address}: it does not answer"));
        let connection = connection.map_err(silent)?.map_err(failed)?;
        for (key, version) in ESSENTIAL {
            if connection.negotiate_api_version(key, version, version).is_none() {
                return Err(misconfigured(format!(
                    "the version of Kafka at {address} is not supported: it lacks {key:?} \
                     {version}; use a broker of Kafka 3.1 or later"
                )));
            }
        }
        Ok(connection)
    }

    /// Asks whichever broker answers first.
    pub async fn ask_any<A: VersionedDecode>(
        &self,
        api: Api,
        request: &(impl VersionedEncode + Sync),
    ) -> Fallible<A> {
        let mut untried = lock(&self.known).addresses.clone().into_iter();
        let ask =
            |address: String| async move { self.link(&address).await?.ask(api, request).await };
        let mut asked = FuturesUnordered::new();
        let mut failure: Option<StoreError> = None;
        loop {
            asked.extend(untried.next().map(ask));
            match tokio::time::timeout(HEAD_START, asked.next()).await {
                Ok(Some(Ok(answer))) => return Ok(answer),
                Ok(Some(Err(error))) if error.kind() == StoreErrorKind::Config => {
                    return Err(error);
                }
                Ok(Some(Err(error))) => failure = Some(error),
                Ok(None) => return Err(failure.unwrap_or_else(StoreError::timed_out)),
                Err(_) => {}
            }
        }
    }

    pub async fn metadata(&self, topics: &[&str]) -> Fallible<MetadataResponse> {
        let named = |it: &&str| MetadataRequestTopic { topic_id: None, name: Some((*it).into()) };
        let topics = Some(topics.iter().map(named).collect());
        let request = MetadataRequest { topics, allow_auto_topic_creation: false };
        let answer: MetadataResponse = self.ask_any(METADATA, &request).await?;
        let addresses = answer.brokers.iter().map(|it| (it.node_id, address(&it.host, it.port)));
        let addresses: HashMap<_, _> = addresses.collect();
        let mut known = lock(&self.known);
        let is_current =
            |it: &String| self.settings.hosts.contains(it) || addresses.values().any(|to| to == it);
        known.addresses.retain(is_current);
        for address in addresses.values() {
            if !known.addresses.contains(address) {
                known.addresses.push(address.clone());
            }
        }
        for topic in answer.topics.iter().filter(|it| !it.partitions.is_empty()) {
            let name = topic.name.clone().unwrap_or_default();
            let routes = topic.partitions.iter().map(|it| Route {
                topic: name.clone(),
                topic_id: topic.topic_id.unwrap_or_default(),
                partition: it.partition_index,
                leader_epoch: it.leader_epoch,
                replicas: it.replica_nodes.len(),
                leader: addresses.get(&it.leader_id).cloned(),
            });
            let mut routes: Vec<_> = routes.collect();
            routes.sort_by_key(|route| route.partition);
            known.topics.insert(name, routes.into());
        }
        Ok(answer)
    }

    /// The partitions of `topic`, one at least. Tenure's own topics are made if they are missing.
    pub async fn routes(&self, topic: &str) -> Fallible<Arc<[Route]>> {
        let cached = || lock(&self.known).topics.get(topic).cloned();
        if let Some(routes) = cached() {
            return Ok(routes);
        }
        let answer = self.metadata(&[topic]).await?;
        let code = answer.topics.first().ok_or_else(StoreError::misfit)?.error_code;
        if code == ErrorCode::UnknownTopicOrPartition {
            topics::create(self, topic, answer.brokers.len()).await?;
        }
        check(code, || format!("describe the topic '{topic}'"))?;
        cached().ok_or_else(|| unknown(format!("the topic '{topic}' is not ready")))
    }

    pub async fn route(&self, topic: &str, partition: i32) -> Fallible<Route> {
        let routes = self.routes(topic).await?;
        routes.iter().find(|route| route.partition == partition).cloned().ok_or_else(|| {
            self.forget_routes();
            misconfigured(format!("the topic '{topic}' has no partition {partition}"))
        })
    }

    fn forget_routes(&self) {
        lock(&self.known).topics.clear();
    }
}

pub fn address(host: &str, port: i32) -> String {
    if host.contains(':') { format!("[{host}]:{port}") } else { format!("{host}:{port}") }
}

impl Link<'_> {
    pub async fn ask<A: VersionedDecode>(
        &mut self,
        api: Api,
        request: &(impl VersionedEncode + Sync),
    ) -> Fallible<A> {
        self.exchange(api, |body| request.encode_versioned(api.1, body)).await
    }

    pub async fn exchange<A: VersionedDecode>(
        &mut self,
        (key, version): Api,
        encode: impl FnOnce(&mut BytesMut) -> krafka::Result<()> + Send,
    ) -> Fallible<A> {
        let connection = self.connection.as_ref().expect("a link keeps its connection");
        self.is_sound = false;
        let answer = connection.send_request(key, version, encode).await;
        let mut answer = answer.map_err(|error| self.broken(&error))?;
        self.is_sound = true;
        A::decode_versioned(version, &mut answer).map_err(errors::unreadable)
    }

    fn broken(&self, error: &krafka::KrafkaError) -> StoreError {
        let advice = match self.brokers.settings.has_login() {
            true => "",
            false => " (a port that expects SASL does that to a URL without a user)",
        };
        unknown(format!("lost the connection to Kafka at {}{advice}: {error}", self.address))
    }

    /// Like [`check`], and sees that the next attempt starts from fresh routes.
    pub fn check(&mut self, code: ErrorCode, action: impl FnOnce() -> String) -> Fallible<()> {
        check(code, action).inspect_err(|_| self.brokers.forget_routes())
    }
}

impl Drop for Link<'_> {
    fn drop(&mut self) {
        let mut known = lock(&self.brokers.known);
        if self.is_sound {
            let idle = known.idle.entry(std::mem::take(&mut self.address)).or_default();
            idle.extend(self.connection.take().filter(|_| idle.len() < SPARE));
        } else {
            // Whatever ails this connection is likely to ail the broker's others.
            known.idle.remove(&self.address);
            known.topics.clear();
            known.addresses.sort_by_key(|address| *address == self.address);
        }
    }
}
