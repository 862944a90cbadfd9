//! Kafka's failures, in Tenure's terms.

use std::time::Duration;

use krafka::KrafkaError;
use krafka::error::ErrorCode;

use crate::store::misconfigured;
use crate::{StoreError, StoreErrorKind};

pub type Fallible<T> = Result<T, StoreError>;

pub fn unreachable(message: impl Into<String>) -> StoreError {
    StoreError::new(StoreErrorKind::Unreachable, message)
}

pub fn unknown(message: impl Into<String>) -> StoreError {
    StoreError::new(StoreErrorKind::Unknown, message)
}

pub fn unreadable(error: KrafkaError) -> StoreError {
    StoreError::new(StoreErrorKind::Damaged, format!("cannot read Kafka's answer: {error}"))
}

/// A failure to connect, to shake hands or to log in.
pub fn connecting(address: &str, error: &KrafkaError) -> StoreError {
    let text = error.to_string();
    let was_cut = ["eof", "reset", "closed", "broken pipe"]
        .iter()
        .any(|sign| text.to_lowercase().contains(sign));
    match error {
        KrafkaError::Config { .. } => misconfigured(format!("cannot connect to Kafka: {text}")),
        // The client reports a handshake that was cut off like one that was refused.
        KrafkaError::Auth { .. } if !was_cut && text.contains("TLS") => {
            misconfigured(format!("TLS with Kafka at {address} failed: {text}"))
        }
        KrafkaError::Auth { .. } if !was_cut => {
            misconfigured(format!("Kafka at {address} refused the credentials: {text}"))
        }
        // A broker judges the client's certificate after the handshake.
        _ if text.contains("fatal alert") => {
            misconfigured(format!("TLS with Kafka at {address} failed: {text}"))
        }
        _ if was_cut => unreachable(format!(
            "Kafka at {address} hung up; if it is running, check that the URL has the TLS and SASL \
             that this port expects: {text}"
        )),
        _ => unreachable(format!("cannot reach Kafka at {address}: {text}")),
    }
}

/// `action` completes "Kafka did not let Tenure …".
pub fn check(code: ErrorCode, action: impl FnOnce() -> String) -> Fallible<()> {
    use ErrorCode::*;
    let kind = match code {
        None => return Ok(()),
        TopicAuthorizationFailed
        | ClusterAuthorizationFailed
        | TransactionalIdAuthorizationFailed => {
            return Err(misconfigured(format!("the Kafka user lacks the right to {}", action())));
        }
        InvalidTopic | InvalidConfig | PolicyViolation | InvalidTransactionTimeout => {
            StoreErrorKind::Config
        }
        UnknownTopicId
        | FencedLeaderEpoch
        | UnknownLeaderEpoch
        | OffsetNotAvailable
        | InconsistentTopicId
        | InvalidTxnState
        | TransactionAbortable
        | OutOfOrderSequenceNumber
        | UnknownProducerId
        | InvalidReplicationFactor => StoreErrorKind::Unknown,
        _ if code.is_retriable() => StoreErrorKind::Unknown,
        _ => StoreErrorKind::Refused,
    };
    Err(StoreError::new(kind, format!("Kafka did not let Tenure {}: {code:?}", action())))
}

/// Pauses between attempts, from a millisecond up to a quarter of a second.
#[derive(Default)]
pub struct Backoff(u32);

impl Backoff {
    pub async fn pause(&mut self) {
        tokio::time::sleep(Duration::from_millis(1 << (self.0 / 2).min(8))).await;
        self.0 = self.0.saturating_add(1);
    }
}
