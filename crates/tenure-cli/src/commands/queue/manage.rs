//! `queue list`, `purge`, `delete`, `redrive` and `move`.

use futures_util::future::join_all;
use serde::Serialize;
use serde_json::json;
use tenure::queue::{
    Client, ClientError, Destination, DestinationKind, Group, Place, QueueStatus, Refusal, Seat,
    Topology,
};
use tenure::{Name, Successor};

use super::{Nodes, about, failure_of, short};
use crate::args::QueuePlace;
use crate::args::values::destination;
use crate::commands::operate::name_the_holder;
use crate::failure::{self, Failure, Result};
use crate::{answers, log, output};

#[derive(Serialize)]
struct Listed<'a> {
    name: String,
    group: &'a Group,
    owner: Option<&'a Name>,
    #[serde(flatten)]
    status: QueueStatus,
}

pub async fn list(nodes: &Nodes, group: Option<Group>, json: bool) -> Result<()> {
    let topology = nodes.topology().await?.unwrap_or_default();
    let mut groups: Vec<_> = match group {
        None if !topology.groups.is_empty() => topology.groups.keys().cloned().collect(),
        group => vec![group.unwrap_or_default()],
    };
    let unserved = groups.extract_if(.., |group| is_unserved(&topology, group));
    let mut outcome = unserved.last().map_or(Ok(()), |group| Err(no_owner(&group)));
    let Some(first) = groups.first() else { return outcome };
    let client = nodes.connect(first).await?;
    let reports = join_all(groups.iter().map(|group| client.list(group))).await;
    _ = client.close().await;

    let mut listed = Vec::new();
    for (group, report) in groups.iter().zip(reports) {
        let owner = topology.groups.get(group).and_then(|seat| Some(&seat.owner.as_ref()?.label));
        let entry = |status: QueueStatus| Listed {
            name: short(&status.destination).to_owned(),
            group,
            owner,
            status,
        };
        match report {
            Ok(queues) => listed.extend(queues.into_iter().map(entry)),
            Err(error) => {
                outcome = Err(failure_of(format!("group '{group}'"), &error));
            }
        }
    }
    if listed.is_empty() && outcome.is_err() {
        return outcome;
    }
    listed.sort_by_cached_key(|it| (it.group, it.name.clone(), it.status.subscription.clone()));
    if json {
        output::json(&listed)?;
    } else {
        let header =
            ["QUEUE", "SUBSCRIPTION", "WAITING", "HELD", "DELAYED", "BYTES", "CONSUMERS", "OWNER"];
        let advice = "There are no queues. The first `tenure queue send QUEUE` makes one.";
        output::listing(header, listed.iter().map(Listed::row), advice)?;
    }
    for Listed { name, status, .. } in listed.iter().filter(|it| !it.status.damaged.is_empty()) {
        let records = status.damaged.join(", ");
        log::warn(format!("'{name}' is damaged in {records}; see `tenure queue purge --damaged`"));
    }
    outcome
}

fn is_unserved(topology: &Topology, group: &Group) -> bool {
    topology.groups.get(group) == Some(&Seat::default())
}

fn no_owner(group: &Group) -> Failure {
    let advice = "its candidates are down or drained; see `tenure status`";
    Failure::new(failure::UNREACHABLE, format!("no node owns the queues of '{group}': {advice}"))
}

impl Listed<'_> {
    fn row(&self) -> [String; 8] {
        let QueueStatus { subscription, waiting, held, delayed, bytes, consumers, .. } =
            &self.status;
        [
            self.name.clone(),
            subscription.clone().unwrap_or_default(),
            waiting.to_string(),
            held.to_string(),
            delayed.to_string(),
            bytes.to_string(),
            consumers.to_string(),
            self.owner.map(Name::to_string).unwrap_or_default(),
        ]
    }
}

pub async fn purge(nodes: &Nodes, place: QueuePlace, damaged: bool, json: bool) -> Result<()> {
    let purge = async |client: &Client| {
        let found = find(client, &place).await?;
        if damaged { client.discard_damaged(found).await } else { client.purge(found).await }
    };
    check(&place)?;
    let count = order(nodes, &place.queue, purge).await?;
    let summary = json!({ "queue": short(&place.queue), "purged": count });
    output::answer(
        json,
        &summary,
        format!("removed {} from {}", output::count(count, "message"), describe(&place)),
    )
}

pub async fn delete(nodes: &Nodes, place: QueuePlace, json: bool) -> Result<()> {
    check(&place)?;
    order(nodes, &place.queue, async |client| client.delete(find(client, &place).await?).await)
        .await?;
    let summary = json!({ "queue": short(&place.queue), "deleted": true });
    output::answer(json, &summary, format!("deleted {}", describe(&place)))
}

pub async fn redrive(nodes: &Nodes, queue: &Destination, json: bool) -> Result<()> {
    let letters = queue.dead_letters().unwrap_or_else(|| queue.clone());
    let count = order(nodes, &letters, async |client| client.redrive(&letters).await).await?;
    let (name, moved) = (short(&letters), output::count(count, "message"));
    let summary = json!({ "queue": name, "redriven": count });
    output::answer(json, &summary, format!("moved {moved} back from '{name}'"))
}

pub async fn relocate(nodes: &Nodes, name: &str, to: Option<Name>, json: bool) -> Result<()> {
    let (settings, cluster) = nodes.store.as_ref().expect("a move opens the store");
    let topology = nodes.topology().await?.unwrap_or_default();
    let group = group_of(nodes, &topology, name).await?;
    if is_unserved(&topology, &group) {
        return Err(no_owner(&group));
    }
    let successor = to.clone().map_or(Successor::Next, Successor::Named);
    let lease = tenure::queue::group_lease(&group);
    let moving = cluster.move_queue_group(&group, &successor);
    let grant = log::if_slow(moving, name_the_holder(cluster, &lease)).await?;
    answers::record(cluster, &lease, "move", &settings.operator()).await;
    let no = |instead: String| Failure::new(failure::NO, format!("group '{group}' {instead}"));
    let grant = grant.ok_or_else(|| no("was let go, and nobody owns it now".to_owned()))?;
    if let Some(instead) = answers::went_astray(&grant, to) {
        return Err(no(instead));
    }
    let label = grant.holder.label();
    let summary = json!({ "group": group, "owner": label, "token": grant.token });
    output::answer(json, &summary, format!("group '{group}' moved to {label}"))
}

/// The group called `name`, or else that of the queue.
async fn group_of(nodes: &Nodes, topology: &Topology, name: &str) -> Result<Group> {
    if let Some(group) = topology.groups.keys().find(|group| group.as_str() == name) {
        return Ok(group.clone());
    }
    if let Ok(queue) = destination(name) {
        let queues = order(nodes, &queue, async |client| client.list(&queue.group()).await).await?;
        if queues.iter().any(|it| it.destination == queue) {
            return Ok(queue.group());
        }
    }
    let groups: Vec<_> = topology.groups.keys().map(Group::as_str).collect();
    Err(Failure::usage(format!("no such group or queue; the groups are {}", groups.join(", "))))
}

async fn order<T>(
    nodes: &Nodes,
    queue: &Destination,
    give: impl AsyncFnOnce(&Client) -> Result<T, ClientError>,
) -> Result<T> {
    let client = nodes.connect(&queue.group()).await?;
    let outcome = give(&client).await;
    _ = client.close().await;
    outcome.map_err(about(queue))
}

fn check(place: &QueuePlace) -> Result<()> {
    let fits = (place.queue.kind() == DestinationKind::Topic) == place.subscription.is_some();
    let rule = "a topic's messages are in its subscriptions: give /topic/NAME with --subscription";
    fits.then_some(()).ok_or_else(|| Failure::usage(rule))
}

/// A subscription goes by its name alone, so this makes sure that it is the named topic's.
async fn find(client: &Client, place: &QueuePlace) -> Result<Place, ClientError> {
    let QueuePlace { queue, subscription } = place;
    let Some(name) = subscription else { return Ok(queue.into()) };
    let is_it = |it: &QueueStatus| {
        it.durable && it.destination == *queue && it.subscription == *subscription
    };
    let exists = client.list(&queue.group()).await?.iter().any(is_it);
    exists.then(|| Place::Subscription(queue.group(), name.clone())).ok_or(Refusal::NotFound.into())
}

fn describe(place: &QueuePlace) -> String {
    let queue = short(&place.queue);
    match &place.subscription {
        Some(name) => format!("the subscription '{name}' of '{queue}'"),
        None => format!("'{queue}'"),
    }
}
