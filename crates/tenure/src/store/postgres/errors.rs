//! What PostgreSQL's errors mean to a member.

use std::error::Error;

use serde_json::Value;
use serde_path_to_error::Segment;
use tenure_libpq::{ConnectError, ConnectErrorKind};

use super::schema::FORMAT;
use crate::StoreError;
use crate::StoreErrorKind::{Config, Damaged, Refused, Unknown, Unreachable};
use crate::store::other_format;

const OTHER_FORMAT: &str = "TN002";
pub const FOREIGN: &str = "TN003";

pub fn of_connect(error: &ConnectError) -> StoreError {
    let passing =
        matches!(error.kind(), ConnectErrorKind::Unreachable | ConnectErrorKind::ReadOnly);
    StoreError::new(if passing { Unreachable } else { Config }, error.to_string())
}

pub fn of_query(error: &tokio_postgres::Error) -> StoreError {
    let Some(report) = error.as_db_error() else {
        let cause = error.source().map_or_else(|| error.to_string(), ToString::to_string);
        return StoreError::new(Unknown, format!("lost the connection to PostgreSQL: {cause}"));
    };
    let code = report.code().code();
    let (kind, advice) = match (code, code.get(..2)) {
        (FOREIGN, _) => return foreign(),
        (OTHER_FORMAT, _) => return other_format(report.message().parse().unwrap_or(0), FORMAT),
        // The session ended, perhaps after the commit.
        _ if report.severity() == "FATAL" => (Unknown, ""),
        (_, Some("08" | "57" | "58")) => (Unknown, ""),
        ("25006", _) => (Unreachable, "; this server is no longer the writer"),
        ("55P03", _) | (_, Some("40")) => (Unreachable, ""),
        ("42501", _) => (Config, "; `tenure store schema` prints the grants that a role needs"),
        ("22P05" | "22021", _) => (Config, "; use a database whose encoding is UTF8"),
        (_, Some("3F" | "42" | "XX")) => (Damaged, "; the 'tenure' schema is missing or damaged"),
        _ => (Refused, ""),
    };
    StoreError::new(kind, format!("PostgreSQL: {}{advice}", report.message()))
}

pub fn foreign() -> StoreError {
    let message = "the schema 'tenure' in this database is not Tenure's, and was left alone; \
        use another database";
    StoreError::new(Config, message)
}

/// Names the lease or member in which an answer stops making sense.
pub fn of_answer(
    answer: &str,
    error: &serde_path_to_error::Error<serde_json::Error>,
) -> StoreError {
    let whole: Value = serde_json::from_str(answer).unwrap_or_default();
    let (mut value, mut row) = (&whole, "the 'tenure' schema".to_owned());
    for segment in error.path() {
        value = match segment {
            Segment::Seq { index } => &value[index],
            Segment::Map { key } | Segment::Enum { variant: key } => &value[key],
            Segment::Unknown => break,
        };
        if let Some(id) = value["profile"]["id"].as_str() {
            row = format!("tenure.members, '{id}'");
        } else if let Some(name) = value["name"].as_str().or(value[0].as_str()) {
            row = format!("tenure.leases, '{name}'");
        }
    }
    StoreError::new(Damaged, format!("damaged row in {row}: {}", error.inner()))
}
