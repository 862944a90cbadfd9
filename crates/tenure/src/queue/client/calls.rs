//! The calls of one session, from when they are made until they are answered or time out.
//!
//! A call stays in the backlog until the session is open and has room. So one that times out there
//! has certainly not happened, and settlements that wait side by side become one operation.

use std::collections::VecDeque;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use tenure_queue::protocol::{DeliveryId, Operation, Outcome, QueueStatus, Refusal, Verdict};
use tenure_queue::session::Session;
use tokio::sync::oneshot;
use tokio::time::Instant;

use super::events::Hub;
use super::{ClientError, Result};

/// Senders wait while the backlog has this many calls, or bytes.
const BACKLOG: (usize, usize) = (1024, 512 << 10);
const SETTLEMENTS_PER_OPERATION: usize = 4000;
/// A report has no number, and no receipt answers it.
const REPORT: u64 = u64::MAX;

pub(super) enum Job {
    Apply(Operation),
    Settle(Verdict, DeliveryId),
    Inspect,
}

/// What an answer says beyond "done".
#[derive(Debug, Default)]
pub(super) struct Done {
    pub count: u64,
    pub queues: Vec<QueueStatus>,
}

/// The answer to a send or a settlement that is on its way. Await it to know that the store has it.
///
/// Dropping it cancels nothing. A failure is then reported by
/// [`Client::flush`](super::Client::flush) or [`Client::close`](super::Client::close).
#[derive(Debug)]
pub struct Confirmation(oneshot::Receiver<std::result::Result<Done, Box<Failed>>>);

/// A failure, which goes to the hub if it is dropped unread.
#[derive(Debug)]
struct Failed {
    error: ClientError,
    hub: Option<Arc<Hub>>,
}

struct Caller {
    since: Instant,
    answer: oneshot::Sender<std::result::Result<Done, Box<Failed>>>,
    /// Whether its failure matters even if nobody waits for it.
    matters: bool,
}

struct Call {
    job: Job,
    caller: Caller,
    /// For a caller that waits until the call has left the backlog.
    admission: Option<oneshot::Sender<()>>,
}

pub(super) struct Calls {
    timeout: Duration,
    hub: Arc<Hub>,
    /// What has timed out in the backlog, and must happen all the same.
    overdue: VecDeque<Job>,
    backlog: VecDeque<Call>,
    backlog_bytes: usize,
    /// Those whose operations the session has, by number.
    awaited: VecDeque<(u64, Caller)>,
    answered_at: Instant,
}

impl Job {
    /// An operation that does nothing, and is answered after all before it.
    pub fn round_trip() -> Self {
        Self::Apply(Operation::Settle(Verdict::Ack, Vec::new()))
    }

    fn weight(&self) -> usize {
        if let Self::Apply(operation) = self { operation.weight() } else { 0 }
    }
}

impl Confirmation {
    pub(super) fn poll_done(&mut self, context: &mut Context<'_>) -> Poll<Result<Done>> {
        let answer = ready!(Pin::new(&mut self.0).poll(context)).or(Err(ClientError::Closed))?;
        Poll::Ready(answer.map_err(|mut failed| {
            failed.hub = None;
            failed.error.clone()
        }))
    }
}

impl Future for Confirmation {
    type Output = Result<()>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Result<()>> {
        self.poll_done(context).map_ok(drop)
    }
}

impl Drop for Failed {
    fn drop(&mut self) {
        if let Some(hub) = &self.hub {
            hub.keep_unheard(self.error.clone());
        }
    }
}

impl Caller {
    fn new(job: &Job) -> (Self, Confirmation) {
        let (answer, confirmation) = oneshot::channel();
        let matters = matches!(
            job,
            Job::Apply(Operation::Send(_) | Operation::Transaction(_))
                | Job::Settle(Verdict::Ack, _)
        );
        (Self { since: Instant::now(), answer, matters }, Confirmation(confirmation))
    }

    fn succeed(self, done: Done) {
        _ = self.answer.send(Ok(done));
    }

    fn fail(self, error: ClientError, hub: &Arc<Hub>) {
        // A revoked message comes again, so nothing is lost.
        let hub = (self.matters && error != ClientError::Revoked).then(|| hub.clone());
        _ = self.answer.send(Err(Box::new(Failed { error, hub })));
    }
}

impl Calls {
    pub fn new(timeout: Duration, hub: Arc<Hub>) -> Self {
        let (overdue, backlog, awaited) = Default::default();
        let answered_at = Instant::now();
        Self { timeout, hub, overdue, backlog, backlog_bytes: 0, awaited, answered_at }
    }

    /// Whether nobody waits for anything.
    pub fn is_idle(&self) -> bool {
        self.backlog.is_empty() && self.awaited.is_empty()
    }

    /// Whether somebody waits for a send or an acknowledgement.
    pub fn matters(&self) -> bool {
        let callers = self.awaited.iter().map(|(_, caller)| caller);
        callers.chain(self.backlog.iter().map(|call| &call.caller)).any(|caller| caller.matters)
    }

    pub fn is_crowded(&self) -> bool {
        self.backlog.len() >= BACKLOG.0 || self.backlog_bytes >= BACKLOG.1
    }

    pub fn push(&mut self, job: Job, admission: Option<oneshot::Sender<()>>) -> Confirmation {
        let (caller, confirmation) = Caller::new(&job);
        self.backlog_bytes += job.weight();
        self.backlog.push_back(Call { job, caller, admission });
        confirmation
    }

    /// The answer to a call that comes too late.
    pub fn refuse(&self, job: &Job, error: ClientError) -> Confirmation {
        let (caller, confirmation) = Caller::new(job);
        caller.fail(error, &self.hub);
        confirmation
    }

    /// Gives `session` all that it can take, and says whether there was any.
    pub fn feed(&mut self, session: &mut Session) -> bool {
        let mut has_fed = false;
        while session.is_open()
            && session.has_room()
            && let Some((job, caller)) = self.pop()
        {
            has_fed = true;
            let number = match job {
                Job::Apply(operation) => session.submit(operation),
                Job::Settle(verdict, id) => {
                    self.feed_settlements(session, verdict, (id, caller));
                    continue;
                }
                Job::Inspect => {
                    session.inspect();
                    REPORT
                }
            };
            self.awaited.extend(caller.map(|caller| (number, caller)));
        }
        has_fed
    }

    fn feed_settlements(
        &mut self,
        session: &mut Session,
        verdict: Verdict,
        first: (DeliveryId, Option<Caller>),
    ) {
        let (number, mut ids, mut next) = (session.next_number(), Vec::new(), Some(first));
        while let Some((id, caller)) = next.take() {
            if session.holds(id) {
                ids.push(id);
                self.awaited.extend(caller.map(|caller| (number, caller)));
            } else if let Some(caller) = caller {
                caller.fail(ClientError::Revoked, &self.hub);
            }
            let following = self.overdue.front().or(self.backlog.front().map(|call| &call.job));
            if let Some(&Job::Settle(same, id)) = following
                && same == verdict
                && ids.len() < SETTLEMENTS_PER_OPERATION
            {
                next = self.pop().map(|(_, caller)| (id, caller));
            }
        }
        if !ids.is_empty() {
            session.submit(Operation::Settle(verdict, ids));
        }
    }

    fn pop(&mut self) -> Option<(Job, Option<Caller>)> {
        if let Some(job) = self.overdue.pop_front() {
            return Some((job, None));
        }
        let Call { job, caller, admission } = self.backlog.pop_front()?;
        self.backlog_bytes -= job.weight();
        if let Some(admission) = admission {
            _ = admission.send(());
        }
        Some((job, Some(caller)))
    }

    /// Answers every call up to `number`, whose own outcome this is.
    pub fn handle_answer(&mut self, number: u64, outcome: Option<Outcome>) {
        self.answered_at = Instant::now();
        while let Some((own, caller)) = self.awaited.pop_front_if(|(own, _)| *own <= number) {
            match outcome.filter(|_| own == number) {
                None => caller.succeed(Done::default()),
                Some(Outcome::Counted(count)) => caller.succeed(Done { count, ..Done::default() }),
                Some(Outcome::Refused(cause @ Refusal::Forgotten)) => {
                    caller.fail(ClientError::from(cause).in_doubt(), &self.hub);
                }
                Some(Outcome::Refused(cause)) => caller.fail(cause.into(), &self.hub),
            }
        }
    }

    /// A session that asks for a report asks for nothing else.
    pub fn handle_report(&mut self, queues: Vec<QueueStatus>) {
        if let Some((_, caller)) = self.awaited.pop_front_if(|(number, _)| *number == REPORT) {
            caller.succeed(Done { count: 0, queues });
        }
    }

    pub fn next_deadline(&self) -> Option<Instant> {
        let oldest = self.awaited.front().map(|(_, caller)| caller);
        let oldest = oldest.or(self.backlog.front().map(|call| &call.caller))?;
        Some(oldest.since.max(self.answered_at) + self.timeout)
    }

    /// Fails the oldest call, and says whether there was one.
    pub fn fail_oldest(&mut self, cause: ClientError) -> bool {
        if let Some((_, caller)) = self.awaited.pop_front() {
            caller.fail(cause.in_doubt(), &self.hub);
            return true;
        }
        let Some(Call { job, caller, .. }) = self.backlog.pop_front() else { return false };
        self.backlog_bytes -= job.weight();
        match job {
            Job::Settle(..) | Job::Apply(Operation::Unsubscribe(_)) => {
                self.overdue.push_back(job);
                let may_follow = matches!(cause, ClientError::TimedOut(_));
                caller.fail(if may_follow { cause.in_doubt() } else { cause }, &self.hub);
            }
            Job::Apply(operation) => {
                self.overdue
                    .extend(operation.settled().map(|id| Job::Settle(Verdict::Release, id)));
                caller.fail(cause, &self.hub);
            }
            Job::Inspect => caller.fail(cause, &self.hub),
        }
        true
    }
}
