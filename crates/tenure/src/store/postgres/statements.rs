//! Calls as SQL text, since the simple protocol has no parameters.

use postgres_protocol::escape::escape_literal;
use serde::Serialize;
use serde_json::json;

use super::schema::FORMAT;
use crate::Name;
use crate::basis::{Batch, Call};

pub fn of_call(cluster: &Name, call: &Call) -> String {
    match call {
        Call::Write(batch) => write(cluster, batch),
        call => general(cluster.as_str(), call),
    }
}

pub fn discard(cluster: &Name) -> String {
    general(cluster.as_str(), &json!({ "verb": "discard" }))
}

pub fn rehearsal() -> String {
    general("", &json!({ "verb": "rehearse" }))
}

fn general(cluster: &str, request: &impl Serialize) -> String {
    format!("SELECT tenure.call({FORMAT}, {}, {})", escape_literal(cluster), literal(request))
}

/// Numbers are quoted, which spares the server a cast of each.
fn write(cluster: &Name, batch: &Batch) -> String {
    let Batch { member, after, seq, floor, open, releases, claims, publications, affirm, audit } =
        batch;
    let rare = (open.is_some() || !publications.is_empty() || *audit)
        .then(|| literal(&json!({ "open": open, "publications": publications, "audit": audit })));
    format!(
        "SELECT tenure.write({FORMAT},{},'{member}','{after}','{seq}','{floor}',{},{},{},{},{},{})",
        escape_literal(cluster.as_str()),
        or_null(affirm.map(|epoch| format!("'{}'", epoch.0))),
        array(releases.iter().map(element)),
        array(claims.iter().map(|claim| element(&claim.name))),
        array(claims.iter().map(|claim| claim.wait.to_string())),
        array(claims.iter().map(|claim| claim.jump.to_string())),
        or_null(rare),
    )
}

fn literal(value: &impl Serialize) -> String {
    escape_literal(&serde_json::to_string(value).expect("a call is plain data"))
}

fn array(elements: impl Iterator<Item = String>) -> String {
    let elements = Vec::from_iter(elements).join(",");
    or_null((!elements.is_empty()).then(|| escape_literal(&format!("{{{elements}}}"))))
}

fn element(name: &Name) -> String {
    format!("\"{}\"", name.as_str().replace('\\', "\\\\").replace('"', "\\\""))
}

fn or_null(value: Option<String>) -> String {
    value.unwrap_or_else(|| "NULL".to_owned())
}
