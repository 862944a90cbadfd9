//! Reaching the brokers of the cluster's queues, wherever they run.

use std::time::Duration;

use futures_util::future::join_all;
use tenure::Name;
use tenure::queue::{Client, DestinationKind, Group, QueueStatus, Seat};

use super::component::App;
use super::refusal::{Code, Refusal};

/// It outlasts a failover under the usual lease.
const PATIENCE: Duration = Duration::from_secs(15);

pub struct GroupReport {
    pub group: Group,
    pub owner: Option<Name>,
    pub failover: Option<Name>,
    /// `None` if it has no owner that answered in time, or this node serves no queues.
    pub queues: Option<Vec<QueueStatus>>,
}

/// Temporary queues are left out, since their names are secrets.
pub async fn reports(app: &App) -> Result<Vec<GroupReport>, Refusal> {
    let mut groups = app.cluster().queue_topology().await?.groups;
    let named = app.queues.iter().flat_map(|it| it.seats().into_keys());
    named.for_each(|group| _ = groups.entry(group).or_default());
    let reports = groups.into_iter().map(|(group, seat)| async move {
        let handle = app.queues.as_ref().filter(|_| seat != Seat::default());
        let mut queues = async { handle?.queues(&group).await }.await;
        if let Some(queues) = &mut queues {
            queues.retain(|it| it.destination.kind() != DestinationKind::Temporary);
        }
        let [owner, failover] = [seat.owner, seat.failover].map(|it| Some(it?.label));
        GroupReport { group, owner, failover, queues }
    });
    Ok(join_all(reports).await)
}

/// A client with every right. Its sessions end when it is dropped.
pub fn administrator(app: &App) -> Result<Client, Refusal> {
    let none = || Code::Refused.because("this node serves no queues; ask one that does");
    let options = app.queues.as_ref().ok_or_else(none)?.administrator();
    let options = options.map_err(|error| Code::QueuesUnreachable.because(error))?;
    Ok(Client::new(options.timeout(PATIENCE))?)
}
