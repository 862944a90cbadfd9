//! Following keys.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures_util::{StreamExt, stream};

use super::client::Client;
use super::layout::Layout;
use super::proto::{Action, Event, Range, Txn, Watch, WatchCreate};
use super::transaction::{as_of, operations, ranges, readings};
use crate::basis::BoxStream;
use crate::store::documents::{Found, Key};

/// The events in `ranges` from `start_revision` on, or from now if that is 0, until one may be missed.
pub async fn events(
    client: &Client,
    ranges: Vec<Range>,
    start_revision: i64,
) -> Option<BoxStream<'static, Vec<Event>>> {
    let create = |Range { key, end, .. }| Some(WatchCreate { key, end, start_revision });
    let requests = ranges.into_iter().map(|range| Watch { create: create(range) }).collect();
    let responses = client.subscribe(requests).await.ok()?;
    let responses = responses.take_while(|response| std::future::ready(!response.canceled));
    Some(responses.map(|it| it.events).filter(|it| std::future::ready(!it.is_empty())).boxed())
}

pub fn findings(client: Arc<Client>, layout: Layout, key: Key) -> BoxStream<'static, Found> {
    let start = async move {
        let ranges: Vec<_> = ranges(&layout, &key).collect();
        let success = operations(ranges.iter().cloned().map(Action::Read));
        let response = client.call(Txn { success, ..Txn::default() }).await.ok()?;
        let mut revision = response.header?.revision;
        let mut entries: BTreeMap<_, _> =
            readings(response).into_iter().flatten().map(|it| (it.key.clone(), it)).collect();
        let first = layout.found(&key, entries.values(), as_of(revision, true));
        let later = events(&client, ranges, revision + 1).await?.map(move |events| {
            for Event { is_deletion, entry } in events {
                let entry = entry.unwrap_or_default();
                revision = revision.max(entry.mod_revision);
                match is_deletion {
                    true => entries.remove(&entry.key),
                    false => entries.insert(entry.key.clone(), entry),
                };
            }
            layout.found(&key, entries.values(), as_of(revision, false))
        });
        Some(stream::iter([first]).chain(later))
    };
    stream::once(start).flat_map(|findings| stream::iter(findings).flatten()).boxed()
}
