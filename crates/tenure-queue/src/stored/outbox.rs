//! What `tenure.enqueue` writes: a line of JSON, and then the body.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::Deserialize;

use super::Damage;
use crate::protocol::Posting;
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
}

pub fn decode(value: &[u8]) -> Result<Posting, Damage> {
    let line = memchr::memchr(b'\n', value).ok_or(Damage::Contents)?;
    let head: Head = serde_json::from_slice(&value[..line]).map_err(|_| Damage::Contents)?;
    let attributes = Attributes {
        persistent: true,
        priority: head.priority.unwrap_or_default(),
        expires: head.expires,
        key: head.key.as_deref(),
    };
    let headers = head.headers.iter().flatten().map(|(name, value)| (&**name, &**value));
    let message = Message::new(attributes, headers, &value[line + 1..]);
    Ok(Posting {
        message: message.map_err(|_| Damage::Contents)?,
        destination: head.destination,
        delay: Duration::from_millis(head.delay.unwrap_or(0)),
        duplicate_id: head.duplicate_id,
    })
}
