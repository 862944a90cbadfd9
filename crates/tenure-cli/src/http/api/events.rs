//! The cluster's history, as a list and as server-sent events.

use std::time::Duration;

use axum::Json;
use axum::extract::State;
use axum::http::HeaderMap;
use axum::response::IntoResponse;
use axum::response::sse::{Event, KeepAlive, Sse};
use futures_util::{StreamExt, stream};
use serde::Deserialize;
use tenure::node::Entry;
use utoipa::IntoParams;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::{App, schemas};
use crate::http::extract::InQuery;
use crate::http::refusal::{Answer, Code, Refusal};

/// Comments at this interval keep proxies from closing a stream, and find readers that are gone.
const PULSE: Duration = Duration::from_secs(5);

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct Past {
    /// How many; 100 if left out.
    count: Option<u32>,
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct Start {
    /// Start past the event with this id; with the next new one if left out.
    after: Option<i64>,
}

pub fn routes() -> OpenApiRouter<App> {
    OpenApiRouter::new().routes(routes!(events)).routes(routes!(follow_events))
}

/// The last events, oldest first.
#[utoipa::path(get, path = "/events", tag = "events", params(Past),
    responses((status = 200, description = "The events", body = [schemas::Event])))]
async fn events(State(app): State<App>, InQuery(past): InQuery<Past>) -> Answer<Vec<Entry>> {
    Ok(Json(app.node.controller().events(past.count.unwrap_or(100)).await?))
}

/// Each event as it happens. An outage is sent as an event of the type `trouble`, with a refusal.
#[utoipa::path(get, path = "/events/stream", tag = "events",
    params(Start, ("Last-Event-ID" = Option<i64>, Header, description = "Overrides `after`")),
    responses((status = 200, description = "Server-sent events, whose data is an Event",
               content_type = "text/event-stream", body = String)))]
async fn follow_events(
    State(app): State<App>,
    headers: HeaderMap,
    InQuery(start): InQuery<Start>,
) -> Result<impl IntoResponse, Refusal> {
    let App { node, streams, mut access, closing, .. } = app;
    access.mark_unchanged();
    let place = streams.try_acquire_owned().map_err(|_| {
        Code::TooMany.because("this node has all the streams that http.max_streams allows")
    })?;
    let after = match last_event_id(&headers)?.or(start.after) {
        Some(after) => after,
        None => node.controller().events(1).await?.last().map_or(0, |entry| entry.id),
    };
    let events = node.controller().follow_events(after).map(|entry| match entry {
        Ok(entry) => Event::default().id(entry.id.to_string()).json_data(entry),
        Err(error) => Event::default().event("trouble").json_data(Refusal::from(error)),
    });
    // A reader that reconnects before any event then still misses none.
    let opening = stream::iter([Ok(Event::default().id(after.to_string()))]);
    // After a reload the reader comes back, and shows a token that is still good.
    let end = async move {
        let _place = place;
        tokio::select! {
            () = closing.begun() => {}
            _ = access.changed() => {}
        }
    };
    Ok(Sse::new(opening.chain(events).take_until(end)).keep_alive(KeepAlive::new().interval(PULSE)))
}

fn last_event_id(headers: &HeaderMap) -> Result<Option<i64>, Refusal> {
    let Some(header) = headers.get("last-event-id") else { return Ok(None) };
    let id = header.to_str().ok().and_then(|text| text.parse().ok());
    id.map(Some).ok_or_else(|| Code::BadRequest.because("Last-Event-ID is not an event's id"))
}
