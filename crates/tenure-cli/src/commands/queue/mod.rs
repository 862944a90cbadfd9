//! `queue`.

mod lines;
mod manage;
mod printer;
mod reach;
mod receive;
mod send;

use tenure::queue::{ClientError, Closure, Destination, DestinationKind, Refusal};

use self::reach::Nodes;
use crate::args::{Queue, QueueCommand};
use crate::failure::{self, Failure, Result};
use crate::settings::Settings;

pub async fn queue(
    Queue { reach, command }: Queue,
    json: bool,
    settings: impl FnOnce() -> Result<Settings>,
) -> Result<u8> {
    let needs_store = reach.servers.is_empty() || matches!(command, QueueCommand::Move { .. });
    let nodes = Nodes::find(reach, needs_store.then(settings).transpose()?).await?;
    match command {
        QueueCommand::Send(send) => send::send(&nodes, send, json).await,
        QueueCommand::Receive(receive) => receive::receive(&nodes, receive, json).await,
        QueueCommand::Peek { reading, count } => receive::peek(&nodes, reading, count, json).await,
        QueueCommand::List { group } => manage::list(&nodes, group, json).await,
        QueueCommand::Purge { place, damaged } => manage::purge(&nodes, place, damaged, json).await,
        QueueCommand::Delete(place) => manage::delete(&nodes, place, json).await,
        QueueCommand::Redrive { queue } => manage::redrive(&nodes, &queue, json).await,
        QueueCommand::Move { group, node, to } => {
            manage::relocate(&nodes, &group, node.or(to), json).await
        }
    }
    .and(Ok(failure::DONE))
}

/// A destination as it is typed.
fn short(destination: &Destination) -> &str {
    let is_bare =
        destination.kind() == DestinationKind::Queue && !destination.name().starts_with('/');
    if is_bare { destination.name() } else { destination.as_str() }
}

fn status_of(error: &ClientError) -> u8 {
    match error {
        ClientError::TimedOut(_) => failure::UNREACHABLE,
        ClientError::InDoubt(cause) => status_of(cause),
        ClientError::Refused(Refusal::NotFound | Refusal::InUse) => failure::NO,
        ClientError::Refused(Refusal::Damaged | Refusal::Forgotten | Refusal::TooMany) => {
            failure::OTHER
        }
        ClientError::Ended(Closure::NoGroup | Closure::Forbidden) => failure::USAGE,
        ClientError::Ended(_) | ClientError::Closed | ClientError::Revoked => failure::OTHER,
        _ => failure::USAGE,
    }
}

/// Makes a failure that names `destination`.
fn about(destination: &Destination) -> impl Fn(ClientError) -> Failure {
    move |error| failure_of(format!("'{}'", short(destination)), &error)
}

fn failure_of(subject: String, error: &ClientError) -> Failure {
    let next_step = match error {
        ClientError::Refused(Refusal::NotFound) => "; `tenure queue list` lists them",
        ClientError::Refused(Refusal::InUse) => "; `tenure queue list` counts its consumers",
        ClientError::Ended(Closure::NoGroup) => "; a node's config file names it as [queues.GROUP]",
        _ => "",
    };
    Failure::new(status_of(error), format!("{subject}: {error}{next_step}"))
}

impl From<ClientError> for Failure {
    fn from(error: ClientError) -> Self {
        Self::new(status_of(&error), error)
    }
}
