//! One epoch of a role's transactional id, and the transactions that are written under it.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::try_join_all;
use krafka::__private::protocol::{
    AddPartitionsToTxnRequest, AddPartitionsToTxnResponse, AddPartitionsToTxnTopic, EndTxnRequest,
    EndTxnResponse, FindCoordinatorRequest, FindCoordinatorResponse, InitProducerIdRequest,
    InitProducerIdResponse, Record, VersionedDecode, VersionedEncode,
};
use krafka::error::ErrorCode;

use super::brokers::{
    self, ADD_PARTITIONS, Api, Brokers, END_TXN, FIND_COORDINATOR, INIT_PRODUCER,
};
use super::errors::{Backoff, Fallible, check, unknown};
use super::partition;
use crate::StoreError;

/// The least time after which the coordinator aborts a transaction.
const LEAST_TIMEOUT: Duration = Duration::from_secs(10);

/// The records of one transaction, by topic and partition.
pub type Parcels = BTreeMap<(String, i32), Vec<Record>>;

pub enum Failure {
    /// A later epoch exists, and nothing was written.
    Fenced,
    Store(StoreError),
}

impl From<StoreError> for Failure {
    fn from(error: StoreError) -> Self {
        Self::Store(error)
    }
}

/// Its methods try until they succeed or are refused, so the caller sets a limit. After a dropped
/// future or a failure, the next transaction first clears up.
pub struct Session {
    brokers: Arc<Brokers>,
    role: String,
    timeout: Duration,
    coordinator: Option<String>,
    producer_id: i64,
    epoch: i16,
    sequences: HashMap<(String, i32), i32>,
    phase: Phase,
    /// Whether a request to the coordinator has gone unanswered since this was last lowered.
    is_in_doubt: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
    Idle,
    /// A transaction may be open.
    Open,
    /// None is, but requests of the last may still be on their way. A new epoch shuts them out.
    Ended,
}

impl Session {
    /// Mints a new epoch, which fences whoever had the last and ends its open transaction.
    pub async fn open(brokers: Arc<Brokers>, role: &str, lease: Duration) -> Result<Self, Failure> {
        let mut session = Self {
            brokers,
            role: role.to_owned(),
            timeout: lease.max(LEAST_TIMEOUT),
            coordinator: None,
            producer_id: -1,
            epoch: -1,
            sequences: HashMap::new(),
            phase: Phase::Ended,
            is_in_doubt: false,
        };
        session.clear_up().await?;
        Ok(session)
    }

    /// Writes and commits what `compose` makes for the producer id and the epoch.
    pub async fn commit(
        &mut self,
        compose: impl Fn(i64, i16) -> Parcels + Send + Sync,
    ) -> Result<(), Failure> {
        let mut backoff = Backoff::default();
        loop {
            self.clear_up().await?;
            self.phase = Phase::Open;
            match self.write(compose(self.producer_id, self.epoch)).await {
                Ok(()) => break,
                Err(Failure::Store(error)) if error.is_transient() => backoff.pause().await,
                Err(Failure::Store(error)) => return self.clear_up().await.and(Err(error.into())),
                Err(Failure::Fenced) => return Err(Failure::Fenced),
            }
        }
        self.is_in_doubt = false;
        let code = self.end(true).await?;
        match self.judge(code) {
            Err(Failure::Fenced) if self.is_in_doubt => {
                Err(unknown("the answer to a commit was lost, and then the role passed on").into())
            }
            // A late copy of this commit would commit a part of the next transaction.
            verdict if self.is_in_doubt => verdict.inspect(|()| self.phase = Phase::Open),
            verdict => verdict.inspect(|()| self.phase = Phase::Idle),
        }
    }

    async fn clear_up(&mut self) -> Result<(), Failure> {
        if self.phase == Phase::Open {
            // This also finds out a fenced session, whose InitProducerId could abort the
            // transaction of its successor.
            match self.end(false).await? {
                ErrorCode::InvalidTxnState => {}
                code => self.judge(code)?,
            }
            self.phase = Phase::Ended;
        }
        if self.phase == Phase::Ended {
            let request = InitProducerIdRequest {
                transactional_id: Some(self.role.clone()),
                transaction_timeout_ms: self.timeout.as_millis() as i32,
                producer_id: self.producer_id,
                producer_epoch: self.epoch,
                enable_2pc: false,
                keep_prepared_txn: false,
            };
            let code = |it: &InitProducerIdResponse| it.error_code;
            let answer = self.coordinate(INIT_PRODUCER, &request, code).await?;
            self.judge(answer.error_code)?;
            (self.producer_id, self.epoch) = (answer.producer_id, answer.producer_epoch);
            self.sequences.clear();
            self.phase = Phase::Idle;
        }
        Ok(())
    }

    async fn write(&mut self, parcels: Parcels) -> Result<(), Failure> {
        self.add(&parcels).await?;
        let batches = parcels.into_iter().map(|(place, records)| {
            let mut batch = partition::batch(records);
            let sequence = self.sequences.entry(place.clone()).or_default();
            (batch.producer_id, batch.producer_epoch) = (self.producer_id, self.epoch);
            (batch.base_sequence, batch.attributes.is_transactional) = (*sequence, true);
            *sequence = sequence.wrapping_add(batch.last_offset_delta + 1) & i32::MAX;
            (place, batch)
        });
        let batches: Vec<_> = batches.collect();
        let (brokers, role) = (&self.brokers, self.role.as_str());
        let sends = batches.into_iter().map(|((topic, partition), batch)| async move {
            let route = brokers.route(&topic, partition).await?;
            let mut link = brokers.leader(&route).await?;
            match link.produce(&route, Some(role), &batch).await?.code {
                code if is_fence(code) => Err(Failure::Fenced),
                code => Ok(link.check(code, || format!("write to the topic '{topic}'"))?),
            }
        });
        try_join_all(sends).await.map(drop)
    }

    async fn add(&mut self, parcels: &Parcels) -> Result<(), Failure> {
        let mut topics = BTreeMap::<_, Vec<_>>::new();
        for (topic, partition) in parcels.keys() {
            topics.entry(topic.clone()).or_default().push(*partition);
        }
        let names = topics.keys().cloned().collect::<Vec<_>>().join("', '");
        let topics = topics.into_iter();
        let request = AddPartitionsToTxnRequest {
            transactional_id: self.role.clone(),
            producer_id: self.producer_id,
            producer_epoch: self.epoch,
            topics: topics
                .map(|(name, partitions)| AddPartitionsToTxnTopic { name, partitions })
                .collect(),
        };
        let code = |answer: &AddPartitionsToTxnResponse| {
            let codes = answer.results.iter().flat_map(|it| &it.partitions).map(|it| it.error_code);
            let mut causes = codes.filter(|&code| code != ErrorCode::OperationNotAttempted);
            causes.find(|code| !code.is_ok()).unwrap_or_default()
        };
        match code(&self.coordinate(ADD_PARTITIONS, &request, code).await?) {
            code @ ErrorCode::TopicAuthorizationFailed => {
                Ok(check(code, || format!("write to the topic '{names}'"))?)
            }
            code => self.judge(code),
        }
    }

    async fn end(&mut self, committed: bool) -> Fallible<ErrorCode> {
        let request = EndTxnRequest {
            transactional_id: self.role.clone(),
            producer_id: self.producer_id,
            producer_epoch: self.epoch,
            committed,
        };
        let code = |it: &EndTxnResponse| it.error_code;
        Ok(self.coordinate(END_TXN, &request, code).await?.error_code)
    }

    /// Asks the coordinator, and again while it is busy, moving or away.
    async fn coordinate<A: VersionedDecode>(
        &mut self,
        api: Api,
        request: &(impl VersionedEncode + Sync),
        code_of: fn(&A) -> ErrorCode,
    ) -> Fallible<A> {
        use ErrorCode::*;
        let mut backoff = Backoff::default();
        loop {
            match self.ask(api, request).await.map(|answer| (code_of(&answer), answer)) {
                Ok((ConcurrentTransactions, _)) => {}
                Ok((NotCoordinator | CoordinatorNotAvailable | CoordinatorLoadInProgress, _)) => {
                    (self.coordinator, self.is_in_doubt) = (Option::None, true);
                }
                Ok((_, answer)) => return Ok(answer),
                Err(error) if error.is_transient() => self.is_in_doubt = true,
                Err(error) => return Err(error),
            }
            backoff.pause().await;
        }
    }

    /// The coordinator's address is kept only if it answers.
    async fn ask<A: VersionedDecode>(
        &mut self,
        api: Api,
        request: &(impl VersionedEncode + Sync),
    ) -> Fallible<A> {
        let address = match self.coordinator.take() {
            Some(address) => address,
            None => find_coordinator(&self.brokers, &self.role).await?,
        };
        let answer = self.brokers.link(&address).await?.ask(api, request).await?;
        self.coordinator = Some(address);
        Ok(answer)
    }

    fn judge(&self, code: ErrorCode) -> Result<(), Failure> {
        if is_fence(code) { Err(Failure::Fenced) } else { Ok(check(code, || using(&self.role))?) }
    }
}

async fn find_coordinator(brokers: &Brokers, role: &str) -> Fallible<String> {
    const TRANSACTION: i8 = 1;
    let request = FindCoordinatorRequest { key: role.to_owned(), key_type: TRANSACTION };
    let answer: FindCoordinatorResponse = brokers.ask_any(FIND_COORDINATOR, &request).await?;
    check(answer.error_code, || using(role))?;
    Ok(brokers::address(&answer.host, answer.port))
}

fn using(role: &str) -> String {
    format!("use the transactional id '{role}'")
}

fn is_fence(code: ErrorCode) -> bool {
    use ErrorCode::*;
    matches!(code, ProducerFenced | InvalidProducerEpoch | InvalidProducerIdMapping)
}
