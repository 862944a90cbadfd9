//! What `tenure.enqueue` writes: a line of JSON, and then the body.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::Deserialize;

use super::Damage;
use crate::protocol::{Posting, QueueId};
use crate::{Attributes, Destination, Message, Priority};

#[derive(Deserialize)]
struct Head {
    destination: Destination,
    priority: Option<Priority>,
    delay: Option<u64>,
    expires: Option<u64>,
    key: Option<String>,
    duplicate_id: Option<String>,
    headers: Option<BTreeMap<String, String>>,
    /// The last subscription that has its copy, if they take several commits.
    after: Option<QueueId>,
}

pub fn decode(value: &[u8]) -> Result<(Posting, QueueId), Damage> {
    let line = memchr::memchr(b'\n', value).ok_or(Damage::Contents)?;
    let head = serde_json::from_slice::<Head>(&value[..line]).ok().filter(|_| value[0] == b'{');
    let head = head.ok_or(Damage::Contents)?;
    let attributes = Attributes {
        persistent: true,
        priority: head.priority.unwrap_or_default(),
        expires: head.expires,
        key: head.key.as_deref(),
    };
    let headers = head.headers.iter().flatten().map(|(name, value)| (&**name, &**value));
    let message = Message::new(attributes, headers, &value[line + 1..]);
    let posting = Posting {
        message: message.map_err(|_| Damage::Contents)?,
        destination: head.destination,
        delay: Duration::from_millis(head.delay.unwrap_or(0)),
        duplicate_id: head.duplicate_id.filter(|_| head.after.is_none()),
    };
    Ok((posting, head.after.unwrap_or(QueueId(0))))
}

/// What is left of a value that [`decode`] has read, when the queues up to `after` have their copies.
pub fn rest(value: &[u8], after: QueueId) -> Vec<u8> {
    let (head, body) = value.split_at(memchr::memchr(b'\n', value).unwrap_or(0));
    let mut head: serde_json::Map<_, _> = serde_json::from_slice(head).unwrap_or_default();
    head.insert("after".to_owned(), after.0.into());
    [serde_json::Value::from(head).to_string().as_bytes(), body].concat()
}
