//! The view of a queue's dead letters.

use std::time::UNIX_EPOCH;

use axum::Json;
use axum::extract::State;
use serde::Serialize;
use tenure::queue::{Destination, Envelope};

use super::Shared;
use super::paging::{Named, Page, Wanted};
use crate::http::access::Role;
use crate::http::brokers;
use crate::http::extract::InQuery;
use crate::http::gate::Caller;
use crate::http::refusal::Answer;

/// How far into the queue a look reads, in letters and in bytes.
const REACH: (usize, usize) = (10_000, 64 << 20);
const SHOWN_BYTES: usize = 4096;

#[derive(Serialize)]
pub struct LettersView {
    letters: Page<Letter>,
    /// Whether the queue goes on past those that were read.
    has_more: bool,
    /// Whether this caller may see what is in them.
    readable: bool,
}

#[derive(Serialize)]
struct Letter {
    id: String,
    /// In milliseconds since 1970.
    stored_at: u128,
    bytes: usize,
    reason: Option<String>,
    headers: Vec<(String, String)>,
    /// The start of it; in hexadecimal if it is not text.
    body: String,
    is_text: bool,
    is_whole: bool,
}

impl Letter {
    fn of(message: &Envelope, readable: bool) -> Self {
        let headers = message.headers().filter(|_| readable);
        let (body, shown) = match message.text() {
            _ if !readable => (String::new(), 0),
            Some(text) => {
                let end = (0..=SHOWN_BYTES).rfind(|&end| text.is_char_boundary(end)).unwrap_or(0);
                (text[..end].to_owned(), end)
            }
            None => {
                let bytes = message.body().iter().take(SHOWN_BYTES / 4);
                (bytes.map(|byte| format!("{byte:02x} ")).collect(), SHOWN_BYTES / 4)
            }
        };
        Self {
            id: message.id().to_string(),
            stored_at: message
                .stored_at()
                .duration_since(UNIX_EPOCH)
                .unwrap_or_default()
                .as_millis(),
            bytes: message.body().len(),
            reason: message.header("dead-reason").map(str::to_owned),
            headers: headers.map(|(name, value)| (name.to_owned(), value.to_owned())).collect(),
            body,
            is_text: message.text().is_some(),
            is_whole: shown >= message.body().len(),
        }
    }

    fn text(&self) -> String {
        let headers = self.headers.iter().flat_map(|(name, value)| [name, value]);
        let parts = [&self.id, &self.body].into_iter().chain(&self.reason).chain(headers);
        Vec::from_iter(parts.map(String::as_str)).join(" ")
    }
}

pub async fn letters(
    State(console): Shared,
    caller: Caller,
    InQuery(Named { name }): InQuery<Named<Destination>>,
    InQuery(wanted): InQuery<Wanted>,
) -> Answer<LettersView> {
    // Where clients must log in to read messages, an open HTTP port is no way round that.
    let has_users = console.app.queues.as_ref().is_some_and(|queues| queues.has_users());
    let readable = caller.role == Role::Admin && (caller.token.is_some() || !has_users);
    let (mut found, mut bytes, mut has_more) = (Vec::new(), 0, false);
    // Browsing would make a queue that is not there.
    if let Some(queue) = console.traffic.clone().look().await?.letters(&name) {
        let client = brokers::administrator(&console.app)?;
        let mut browser = client.browse(&queue.destination, None).await?;
        while let Some(message) = browser.next().await? {
            has_more = found.len() >= REACH.0 || bytes >= REACH.1;
            if has_more {
                break;
            }
            bytes += message.headers().map(|(name, value)| name.len() + value.len()).sum::<usize>();
            bytes += message.body().len();
            found.push(Letter::of(&message, readable));
        }
    }
    Ok(Json(LettersView { letters: wanted.page(found, Letter::text), has_more, readable }))
}
