//! The cluster's events, kept between looks so that each reads only the newest.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use tenure::node::{Controller, Entry};
use tokio::sync::Mutex;

use super::Shared;
use super::paging::{Page, Wanted};
use crate::http::extract::InQuery;
use crate::http::refusal::Answer;

/// As many as the store keeps.
const KEPT: u32 = 10_000;
const NEWEST: u32 = 50;

#[derive(Default)]
pub struct History(Mutex<Arc<Vec<Entry>>>);

impl History {
    /// Every event, oldest first.
    pub async fn read(&self, controller: &Controller) -> tenure::Result<Arc<Vec<Entry>>> {
        let mut known = self.0.lock().await;
        let newest = controller.events(NEWEST).await?;
        // They do not overlap after a burst, or if the store has lost history.
        match known.iter().rposition(|entry| Some(entry) == newest.first()) {
            Some(start) => {
                let known = Arc::make_mut(&mut known);
                known.splice(start.., newest);
                known.drain(..known.len().saturating_sub(KEPT as usize));
            }
            None => *known = Arc::new(controller.events(KEPT).await?),
        }
        Ok(known.clone())
    }
}

pub async fn events(
    State(console): Shared,
    InQuery(wanted): InQuery<Wanted>,
) -> Answer<Page<Entry>> {
    let events = console.history.read(console.app.node.controller()).await?;
    Ok(Json(newest_first(events.iter(), &wanted)))
}

pub fn newest_first<'a>(
    events: impl DoubleEndedIterator<Item = &'a Entry>,
    wanted: &Wanted,
) -> Page<Entry> {
    wanted.page(events.rev(), |it| it.text.clone()).map(Entry::clone)
}
