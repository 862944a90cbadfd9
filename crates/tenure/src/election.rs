//! Elections: a lease that is stood for again and again, with a stream of the results.

use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::SystemTime;

use futures_util::Stream;
use tokio::sync::{mpsc, oneshot, watch};

use crate::{Error, Member, Name, Result, Standby, Term, Token};

/// Which election: a group, under an optional path. Its lease is `GROUP`, or `PATH/GROUP`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Election {
    group: Name,
    lease: Name,
}

/// A change in one candidate's state.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Status {
    /// The election's group.
    pub group: Name,
    /// The candidate's label.
    pub id: Name,
    /// Whether it leads from now on.
    pub leader: bool,
    /// When that changed, by this host's wall clock.
    pub ts: SystemTime,
    /// The grant that begins or ends.
    pub token: Token,
}

/// A member that stands in an election. Dropping it resigns.
#[derive(Debug)]
#[must_use = "dropping it resigns"]
pub struct Candidate {
    term: watch::Receiver<Option<Term>>,
    resigned: watch::Sender<bool>,
}

/// A candidate's changes of state, in order, starting with its first win. It ends when the
/// candidate has resigned and let go.
///
/// A leader that steps down keeps the lease until you ask for the status after `leader: false`, for
/// up to three tenths of the duration. So what you stop in between has stopped before a successor
/// starts. Drop the stream if you do not read it.
#[derive(Debug)]
pub struct Statuses {
    changes: mpsc::UnboundedReceiver<(Status, oneshot::Sender<()>)>,
    handling: Option<oneshot::Sender<()>>,
}

impl Election {
    /// The election of `group`, which must not start with a slash.
    pub fn new(group: impl AsRef<str>) -> Result<Self> {
        Self::under("", group)
    }

    /// The election of `group` under `path`, which is empty or starts with a slash.
    pub fn under(path: impl AsRef<str>, group: impl AsRef<str>) -> Result<Self> {
        let (path, group) = (path.as_ref(), Name::new(group)?);
        if group.as_str().starts_with('/') {
            return Err(Error::Group);
        }
        let lease = match path {
            "" => group.clone(),
            _ if !path.starts_with('/') => return Err(Error::Path),
            _ => Name::new(format!("{}/{}", path.trim_end_matches('/'), group.as_str()))?,
        };
        Ok(Self { group, lease })
    }

    /// Its group.
    pub fn group(&self) -> &Name {
        &self.group
    }

    /// The lease that its leader holds.
    pub fn lease(&self) -> &Name {
        &self.lease
    }
}

impl AsRef<str> for Election {
    fn as_ref(&self) -> &str {
        self.lease.as_str()
    }
}

impl Member {
    /// Stands in an election, and again after every loss, until the candidate resigns.
    pub fn stand(&self, election: &Election) -> Result<(Candidate, Statuses)> {
        let standby = self.stand_by(election)?;
        let (changes, receiver) = mpsc::unbounded_channel();
        let (term, resigned) = (watch::Sender::new(None), watch::Sender::new(false));
        let candidate = Candidate { term: term.subscribe(), resigned };
        let (member, election) = (self.clone(), election.clone());
        let resigned = candidate.resigned.subscribe();
        let campaign = Campaign { member, election, term, resigned, changes };
        self.cluster().store.runtime.spawn(campaign.run(standby));
        Ok((candidate, Statuses { changes: receiver, handling: None }))
    }
}

impl Candidate {
    /// Whether it leads now, by this host's clock.
    pub fn is_leader(&self) -> bool {
        self.term().is_some()
    }

    /// [`Candidate::is_leader`] as a gauge: 1 or 0.
    pub fn gauge(&self) -> i64 {
        self.is_leader().into()
    }

    /// Its grant while it leads: the token, and the way to publish a value.
    pub fn term(&self) -> Option<Term> {
        self.term.borrow().clone().filter(Term::is_valid)
    }

    /// Leaves the election. A leader's last status says `leader: false`.
    pub fn resign(&self) {
        self.resigned.send_replace(true);
    }
}

impl Statuses {
    /// The next change. If the future is dropped, none is lost.
    pub async fn next(&mut self) -> Option<Status> {
        futures_util::StreamExt::next(self).await
    }
}

impl Stream for Statuses {
    type Item = Status;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Status>> {
        self.handling = None;
        let (status, handling) = std::task::ready!(self.changes.poll_recv(context)).unzip();
        self.handling = handling;
        Poll::Ready(status)
    }
}

struct Campaign {
    member: Member,
    election: Election,
    term: watch::Sender<Option<Term>>,
    resigned: watch::Receiver<bool>,
    changes: mpsc::UnboundedSender<(Status, oneshot::Sender<()>)>,
}

impl Campaign {
    async fn run(self, mut standby: Standby) -> Result<()> {
        loop {
            let guard = tokio::select! {
                biased;
                () = self.resignation() => return Ok(()),
                guard = standby.granted() => guard?,
            };
            self.announce(guard.token(), Some(guard.term()));
            let resigned = tokio::select! {
                () = self.resignation() => true,
                () = guard.stopping() => false,
            };
            let handled = self.announce(guard.token(), None);
            _ = tokio::time::timeout(self.member.config().duration() * 3 / 10, handled).await;
            let released = guard.was_released();
            _ = guard.release().await;
            if resigned || released {
                return Ok(());
            }
            standby = self.member.stand_by(&self.election)?;
        }
    }

    async fn resignation(&self) {
        _ = self.resigned.clone().wait_for(|&resigned| resigned).await;
    }

    /// The answer resolves when the reader is done with this status.
    fn announce(&self, token: Token, term: Option<Term>) -> oneshot::Receiver<()> {
        let (group, id) = (self.election.group.clone(), self.member.label());
        let status = Status { group, id, leader: term.is_some(), ts: SystemTime::now(), token };
        self.term.send_replace(term);
        let (handling, handled) = oneshot::channel();
        _ = self.changes.send((status, handling));
        handled
    }
}
