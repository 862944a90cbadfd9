//! Adding grants to the history. The store itself remembers only a lease's last two holders.

use std::time::Duration;

use tenure_core::node::keys;
use tokio::sync::broadcast::{self, error::TryRecvError};

use super::{Event, EventKind};
use crate::clock::wall;
use crate::{Cluster, Measurement, Member, Name, Result, Term, Token, format_duration};

/// The work that a grant starts goes first.
const DELAY: Duration = Duration::from_millis(100);

/// Tells a cluster's history of a member's grants, and of why each came about. It suits leases that
/// seldom move: the history keeps 10,000 events in all.
#[derive(Debug)]
pub struct Chronicle {
    writer: Writer,
    measurements: broadcast::Receiver<Measurement>,
}

#[derive(Clone, Debug)]
struct Writer {
    cluster: Cluster,
    label: Name,
    duration: Duration,
}

impl Chronicle {
    /// The reason of a grant that followed no other directly.
    pub const WAS_FREE: &str = "it was free";

    /// Make it before `member` stands by, so that it sees how the takeover went.
    pub fn new(member: &Member) -> Self {
        let (cluster, duration) = (member.cluster().clone(), member.config().duration());
        let writer = Writer { cluster, label: member.label(), duration };
        Self { writer, measurements: member.measurements() }
    }

    /// Records `term` in the background, with one attempt, if the cluster has nodes.
    pub fn record(&mut self, term: &Term) {
        let (lease, token, time) = (term.name().clone(), term.token(), wall());
        let (writer, takeover) = (self.writer.clone(), self.last_takeover(&lease));
        tokio::spawn(async move {
            tokio::time::sleep(DELAY).await;
            _ = writer.write(&lease, token, time, takeover).await;
        });
    }

    fn last_takeover(&mut self, lease: &Name) -> Option<Duration> {
        let mut last = None;
        loop {
            match self.measurements.try_recv() {
                Ok(Measurement::Takeover(name, time)) if name == *lease => last = Some(time),
                Ok(_) | Err(TryRecvError::Lagged(_)) => {}
                Err(_) => return last,
            }
        }
    }
}

impl Writer {
    async fn write(
        self,
        lease: &Name,
        token: Token,
        time: i64,
        takeover: Option<Duration>,
    ) -> Result<()> {
        let controller = self.cluster.controller()?;
        let is_of_node = lease.as_str().starts_with(keys::RESERVED);
        if !is_of_node && self.cluster.lease(keys::coordinator_lease()).await?.is_none() {
            return Ok(());
        }
        let found = self.cluster.lease(lease).await?;
        let found = found.filter(|it| it.grant.as_ref().is_some_and(|grant| grant.token == token));
        // The store may no longer name the predecessor, and a takeover is not always measured.
        let before = found.and_then(|it| it.predecessor);
        let before = before.as_ref().map(Name::as_str).or(takeover.map(|_| "its holder"));
        let reason = match (before, takeover) {
            (None, _) => Chronicle::WAS_FREE.to_owned(),
            (Some(before), Some(time)) if time >= self.duration => {
                format!("{before} fell silent, and was waited out for {}", format_duration(time))
            }
            (Some(before), _) => format!("{before} let go or failed"),
        };
        let event = Event::new(time, EventKind::Granted, lease, reason);
        controller.announce(&Event { node: Some(self.label), ..event }).await
    }
}
