//! What PostgreSQL's errors mean to a member.

use std::error::Error;
use std::fmt::Display;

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
    let passing = matches!(
        error.kind(),
        ConnectErrorKind::Unreachable | ConnectErrorKind::Crowded | ConnectErrorKind::ReadOnly
    );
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
        // Every other value that Tenure inserts comes from its own call.
        ("23502", _) => return damaged("tenure.store", &"it is missing"),
        (_, Some("22" | "23")) => return damaged(&culprit(report.where_()), &report.message()),
        (_, Some("3F" | "42" | "XX")) => (Damaged, "; the 'tenure' schema is missing or damaged"),
        _ => (Refused, ""),
    };
    StoreError::new(kind, format!("PostgreSQL: {}{advice}", report.message()))
}

fn damaged(row: &str, cause: &dyn Display) -> StoreError {
    StoreError::new(Damaged, format!("damaged row in {row}: {cause}"))
}

/// The table of the innermost statement in an error's context, or else its function.
fn culprit(context: Option<&str>) -> String {
    let mut words = context.unwrap_or_default().split([' ', '(', '\n', '"']);
    match words.find(|word| word.starts_with("tenure.")) {
        Some(object) => format!("the 'tenure' schema, near {object}"),
        None => "the 'tenure' schema".to_owned(),
    }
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
    let (mut value, mut row) = (&whole, "tenure.members".to_owned());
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
        } else if let Segment::Map { key } | Segment::Enum { variant: key } = segment {
            match key.as_str() {
                "history" | "out_of_step" => row = "tenure.store or tenure.clusters".to_owned(),
                "outcomes" => row = "tenure.leases or tenure.store".to_owned(),
                _ => {}
            }
        }
    }
    damaged(&row, error.inner())
}
