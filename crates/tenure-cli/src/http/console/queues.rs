//! The views of queues.

use std::collections::BTreeSet;

use axum::Json;
use axum::extract::State;
use serde::{Deserialize, Serialize};
use tenure::queue::{Destination, Group, QueueStatus};

use super::paging::{Page, Wanted};
use super::traffic::{Key, Reading, Sample, Seat};
use super::{Console, Shared, text};
use crate::http::extract::InQuery;
use crate::http::refusal::{Answer, Code};

const SPARK_SAMPLES: usize = 60;

#[derive(Serialize)]
pub struct QueuesView {
    /// Whether this node serves queues. Otherwise it cannot see them.
    served: bool,
    groups: Vec<GroupRow>,
    queues: Page<QueueRow>,
}

#[derive(Serialize)]
struct GroupRow {
    group: Group,
    #[serde(flatten)]
    seat: Seat,
}

#[derive(Serialize)]
pub struct QueueRow {
    #[serde(flatten)]
    queue: QueueStatus,
    group: Group,
    #[serde(flatten)]
    seat: Option<Seat>,
    /// How many dead letters wait, and how many have ever come under this owner.
    dead: u64,
    dead_ever: u64,
    trend: Vec<Sample>,
}

#[derive(Deserialize)]
pub struct Which {
    name: Destination,
    subscription: Option<String>,
}

impl QueueRow {
    fn of(
        console: &Console,
        reading: &Reading,
        (key, queue): (&Key, &QueueStatus),
        samples: usize,
    ) -> Self {
        let letters = reading.letters(&key.0);
        Self {
            queue: queue.clone(),
            group: key.0.group(),
            seat: reading.seat(&key.0).cloned(),
            dead: letters.map_or(0, |it| it.waiting),
            dead_ever: letters.map_or(0, |it| it.totals.sent),
            trend: console.traffic.trend(key, samples),
        }
    }
}

/// Dead letters are shown with their queue, and by themselves only if that is gone.
pub fn listed(reading: &Reading) -> impl Iterator<Item = (&Key, &QueueStatus)> {
    let shown: BTreeSet<_> = reading.queues.keys().filter_map(|key| key.0.dead_letters()).collect();
    reading.queues.iter().filter(move |(key, _)| !shown.contains(&key.0))
}

pub async fn queues(
    State(console): Shared,
    InQuery(wanted): InQuery<Wanted>,
) -> Answer<QueuesView> {
    let reading = console.traffic.clone().look().await?;
    let page = wanted.page(listed(&reading), |((destination, subscription), _)| {
        let owner = reading.seat(destination).map_or("", |seat| text(&seat.owner));
        let has_dead = reading.letters(destination).is_some_and(|it| it.waiting > 0);
        let dead = if has_dead { "dead letters" } else { "" };
        [destination.as_str(), subscription.as_deref().unwrap_or_default(), owner, dead].join(" ")
    });
    let groups = reading.groups.clone().into_iter().map(|(group, seat)| GroupRow { group, seat });
    Ok(Json(QueuesView {
        served: console.app.queues.is_some(),
        groups: groups.collect(),
        queues: page.map(|it| QueueRow::of(&console, &reading, it, SPARK_SAMPLES)),
    }))
}

pub async fn queue(State(console): Shared, InQuery(it): InQuery<Which>) -> Answer<QueueRow> {
    let (reading, key) = (console.traffic.clone().look().await?, (it.name, it.subscription));
    match reading.queues.get_key_value(&key) {
        Some(found) => Ok(Json(QueueRow::of(&console, &reading, found, usize::MAX))),
        None if reading.seat(&key.0).is_some_and(|seat| !seat.answered) => {
            let group = key.0.group();
            Err(Code::QueuesUnreachable.because(format!("no node answers for the group '{group}'")))
        }
        None => Err(Code::NoSuchQueue.because(format!("there is no queue '{}'", key.0))),
    }
}
