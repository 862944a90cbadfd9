//! Requests to the leader of one partition.

use std::time::Duration;

use bytes::{BufMut, Bytes, BytesMut};
use krafka::__private::protocol::{
    DeleteRecordsPartition, DeleteRecordsRequest, DeleteRecordsResponse, DeleteRecordsTopic,
    FetchPartitionRequest, FetchRequest, FetchResponse, FetchTopicRequest, ListOffsetsRequest,
    ListOffsetsRequestPartition, ListOffsetsRequestTopic, ListOffsetsResponse, ProduceResponse,
    Record, RecordBatch, RecordBatchHeader,
};
use krafka::error::ErrorCode;
use serde::{Deserialize, Serialize};

use super::brokers::{Brokers, DELETE_RECORDS, FETCH, LIST_OFFSETS, Link, PRODUCE, Route};
use super::errors::{Fallible, unreadable};
use crate::StoreError;
use crate::clock::wall;
use crate::store::misconfigured;

const FETCH_BYTES: i32 = 1 << 20;

/// How long a leader may wait for its followers.
const REPLICATION_MS: i32 = 10_000;

/// Tells a batch from any other that may come to lie at its offset.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Mark {
    pub offset: i64,
    pub checksum: u32,
}

pub struct Fetched {
    pub batches: Vec<(Mark, RecordBatch)>,
    /// The offset after the last that all replicas have.
    pub end: i64,
}

/// A broker's verdict on a batch.
pub struct Produced {
    pub code: ErrorCode,
    /// The broker's clock in milliseconds, if the topic is stamped with it.
    pub appended_at: Option<i64>,
}

#[derive(Clone, Copy)]
pub enum Edge {
    Start = -2,
    End = -1,
}

pub fn batch(records: impl IntoIterator<Item = Record>) -> RecordBatch {
    let mut batch = RecordBatch::new();
    for (record, index) in records.into_iter().zip(0..) {
        batch.last_offset_delta = index;
        batch.add_record(record.with_offset_delta(index));
    }
    let now = wall() / 1000;
    (batch.base_timestamp, batch.max_timestamp) = (now, now);
    batch
}

/// Writes outside any transaction, to all replicas.
pub async fn append(brokers: &Brokers, route: &Route, record: Record) -> Fallible<Produced> {
    let mut link = brokers.leader(route).await?;
    let is_keyless = record.key.is_none();
    let produced = link.produce(route, None, &batch([record])).await?;
    if produced.code == ErrorCode::InvalidRecord && is_keyless {
        return Err(misconfigured(format!("set cleanup.policy=delete on '{}'", route.topic)));
    }
    link.check(produced.code, || format!("write to the topic '{}'", route.topic))?;
    Ok(produced)
}

fn put_string(to: &mut BytesMut, text: Option<&str>) {
    to.put_i16(text.map_or(-1, |text| text.len() as i16));
    to.put_slice(text.unwrap_or_default().as_bytes());
}

impl Link<'_> {
    pub async fn produce(
        &mut self,
        route: &Route,
        transactional_id: Option<&str>,
        batch: &RecordBatch,
    ) -> Fallible<Produced> {
        // The client library's own request cannot be built from outside it.
        let encode = |body: &mut BytesMut| {
            let records = batch.encode()?;
            put_string(body, transactional_id);
            body.put_i16(-1); // acks=all
            body.put_i32(REPLICATION_MS);
            body.put_i32(1);
            put_string(body, Some(&route.topic));
            body.put_i32(1);
            body.put_i32(route.partition);
            body.put_i32(records.len() as i32);
            body.put_slice(&records);
            Ok(())
        };
        let answer: ProduceResponse = self.exchange(PRODUCE, encode).await?;
        let answer = answer.responses.first().and_then(|it| it.partition_responses.first());
        let answer = answer.ok_or_else(StoreError::misfit)?;
        let appended_at = Some(answer.log_append_time_ms).filter(|&at| at >= 0);
        Ok(Produced { code: answer.error_code, appended_at })
    }

    /// Reads from `offset`, open transactions included, and waits up to `wait` for anything to
    /// come. `None` if the partition has no such offset.
    pub async fn fetch(
        &mut self,
        route: &Route,
        offset: i64,
        wait: Duration,
    ) -> Fallible<Option<Fetched>> {
        let mut partition = FetchPartitionRequest::default();
        (partition.partition, partition.fetch_offset) = (route.partition, offset);
        partition.current_leader_epoch = route.leader_epoch;
        partition.partition_max_bytes = FETCH_BYTES;
        let mut topic = FetchTopicRequest::default();
        (topic.topic_id, topic.partitions) = (Some(route.topic_id), vec![partition]);
        let mut request = FetchRequest::default();
        (request.replica_id, request.isolation_level) = (-1, 0);
        (request.session_id, request.session_epoch) = (0, -1);
        (request.min_bytes, request.max_bytes) = (1, FETCH_BYTES);
        (request.max_wait_ms, request.topics) = (wait.as_millis() as i32, vec![topic]);

        let mut answer: FetchResponse = self.ask(FETCH, &request).await?;
        let action = || format!("read the topic '{}'", route.topic);
        self.check(answer.error_code, action)?;
        let answer = answer.responses.pop().and_then(|mut topic| topic.partitions.pop());
        // A broker answers with nothing when the reader is over its quota.
        let answer = answer.ok_or_else(StoreError::timed_out)?;
        if answer.error_code == ErrorCode::OffsetOutOfRange {
            return Ok(None);
        }
        self.check(answer.error_code, action)?;
        let batches = split(answer.records.unwrap_or_default())?;
        Ok(Some(Fetched { batches, end: answer.high_watermark }))
    }

    pub async fn edge(&mut self, route: &Route, edge: Edge) -> Fallible<i64> {
        let partitions = vec![ListOffsetsRequestPartition {
            partition_index: route.partition,
            current_leader_epoch: route.leader_epoch,
            timestamp: edge as i64,
        }];
        let topics = vec![ListOffsetsRequestTopic { name: route.topic.clone(), partitions }];
        let request =
            ListOffsetsRequest { replica_id: -1, isolation_level: 0, topics, timeout_ms: None };
        let answer: ListOffsetsResponse = self.ask(LIST_OFFSETS, &request).await?;
        let answer = answer.topics.first().and_then(|topic| topic.partitions.first());
        let answer = answer.ok_or_else(StoreError::misfit)?;
        self.check(answer.error_code, || format!("describe the topic '{}'", route.topic))?;
        Ok(answer.offset)
    }

    pub async fn delete_before(&mut self, route: &Route, offset: i64) -> Fallible<()> {
        let partitions = vec![DeleteRecordsPartition { partition_index: route.partition, offset }];
        let topics = vec![DeleteRecordsTopic { name: route.topic.clone(), partitions }];
        let request = DeleteRecordsRequest { topics, timeout_ms: REPLICATION_MS };
        let answer: DeleteRecordsResponse = self.ask(DELETE_RECORDS, &request).await?;
        let answer = answer.topics.first().and_then(|topic| topic.partitions.first());
        let code = answer.ok_or_else(StoreError::misfit)?.error_code;
        self.check(code, || format!("delete old records of the topic '{}'", route.topic))
    }
}

/// An answer may end with part of a batch.
fn split(mut bytes: Bytes) -> Fallible<Vec<(Mark, RecordBatch)>> {
    let mut batches = Vec::new();
    while bytes.len() >= RecordBatchHeader::SIZE {
        let header = RecordBatchHeader::peek(&bytes).map_err(unreadable)?;
        if header.total_size() > bytes.len() {
            break;
        }
        let batch = RecordBatch::decode(&mut bytes.split_to(header.total_size()));
        let mark = Mark { offset: header.base_offset, checksum: header.crc };
        batches.push((mark, batch.map_err(unreadable)?));
    }
    Ok(batches)
}
