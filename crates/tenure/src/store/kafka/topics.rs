//! The two topics: how they are made, and how they are set.

use std::collections::BTreeMap;

use krafka::__private::protocol::{
    ConfigResourceType, CreatableTopic, CreatableTopicConfig, CreateTopicsRequest,
    CreateTopicsResponse, DescribeConfigsRequest, DescribeConfigsResource, DescribeConfigsResponse,
};
use krafka::error::ErrorCode;

use super::brokers::{Brokers, CREATE_TOPICS, DESCRIBE_CONFIGS};
use super::errors::{Fallible, check};
use super::layout::{STATE_PARTITIONS, STATE_TOPIC};
use crate::StoreError;
use crate::store::misconfigured;

/// Tenure trims the journal itself. Its longest entry is a page of published values.
const JOURNAL: &[(&str, &str)] = &[
    ("cleanup.policy", "delete"),
    ("message.timestamp.type", "LogAppendTime"),
    ("retention.ms", "-1"),
    ("retention.bytes", "-1"),
    ("segment.bytes", "33554432"),
    ("max.message.bytes", "16777216"),
];

/// A start reads a whole partition, and the newest segment is never compacted.
const STATE: &[(&str, &str)] = &[
    ("cleanup.policy", "compact"),
    ("segment.bytes", "2097152"),
    ("segment.ms", "600000"),
    ("delete.retention.ms", "600000"),
];

/// Makes `topic` if it is one of the two, on up to three brokers.
pub async fn create(brokers: &Brokers, topic: &str, broker_count: usize) -> Fallible<()> {
    let (num_partitions, own) = match topic {
        STATE_TOPIC => (STATE_PARTITIONS, STATE),
        _ if topic == brokers.settings.journal => (1, JOURNAL),
        _ => return Err(misconfigured(format!("Kafka has no topic '{topic}'"))),
    };
    let replicas = broker_count.clamp(1, 3);
    let durable = [
        ("min.insync.replicas", if replicas == 3 { "2" } else { "1" }),
        ("unclean.leader.election.enable", "false"),
    ];
    let setting = |&(name, value): &(&str, &str)| CreatableTopicConfig {
        name: name.into(),
        value: Some(value.into()),
    };
    let topics = vec![CreatableTopic {
        name: topic.into(),
        num_partitions,
        replication_factor: replicas as i16,
        assignments: Vec::new(),
        configs: own.iter().chain(&durable).map(setting).collect(),
    }];
    let request = CreateTopicsRequest { topics, timeout_ms: 5_000, validate_only: false };
    let answer: CreateTopicsResponse = brokers.ask_any(CREATE_TOPICS, &request).await?;
    match answer.topics.first().ok_or_else(StoreError::misfit)?.error_code {
        ErrorCode::TopicAlreadyExists => Ok(()),
        code => check(code, || format!("create the topic '{topic}'")),
    }
}

pub async fn settings(brokers: &Brokers, topic: &str) -> Fallible<BTreeMap<String, String>> {
    let resources = vec![DescribeConfigsResource {
        resource_type: ConfigResourceType::Topic,
        resource_name: topic.into(),
        config_names: None,
    }];
    let request =
        DescribeConfigsRequest { resources, include_synonyms: false, include_documentation: false };
    let mut answer: DescribeConfigsResponse = brokers.ask_any(DESCRIBE_CONFIGS, &request).await?;
    let result = answer.results.pop().ok_or_else(StoreError::misfit)?;
    check(result.error_code, || format!("read the settings of the topic '{topic}'"))?;
    Ok(result.configs.into_iter().filter_map(|it| Some((it.name, it.value?))).collect())
}
