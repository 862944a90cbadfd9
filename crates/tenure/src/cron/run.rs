//! One attempt at one tick: its lease, its job's function, and the hook after a failure.

use std::future::pending;
use std::panic::AssertUnwindSafe;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use tenure_core::cron::Start;
use tokio::sync::watch;
use tokio::time::sleep;

use super::job::Work;
use super::{Exit, Options, Overlap, StopCause, Timekeeper, Timestamp};
use crate::{Name, Term};

/// How long a hook has before it is told to stop.
const HOOK_TIME: Duration = Duration::from_secs(60);

/// Says when, and why, a run should stop.
pub(super) type StopSignal = watch::Receiver<Option<StopCause>>;

/// One attempt at one tick. Clones are cheap.
#[derive(Clone, Debug)]
pub struct Run {
    facts: Arc<Facts>,
    stop: StopSignal,
}

#[derive(Debug)]
struct Facts {
    start: Start,
    node: Name,
    term: Term,
    outlives_lease: bool,
}

impl Run {
    /// The job.
    pub fn job(&self) -> &Name {
        &self.facts.start.job
    }

    /// The tick's instant; for a run by hand or at a node's start, when that was.
    pub fn scheduled(&self) -> Timestamp {
        self.facts.start.scheduled
    }

    /// Which attempt this is, from 1.
    pub fn attempt(&self) -> u32 {
        self.facts.start.attempt
    }

    /// The label of this node.
    pub fn node(&self) -> &Name {
        &self.facts.node
    }

    /// The grant of this run's own lease, with which it can [fence](crate::fence) its writes.
    pub fn term(&self) -> &Term {
        &self.facts.term
    }

    /// Whether it goes on when that lease is lost. It does, unless the job forbids overlap.
    pub fn outlives_lease(&self) -> bool {
        self.facts.outlives_lease
    }

    /// Resolves when the run should end. Its outcome is then `timed_out` or `cancelled`, unless
    /// it returns an [`Exit::unprompted`]. Dropping the future has no effect.
    pub async fn stopping(&self) -> StopCause {
        requested(&self.stop).await
    }
}

/// A node that is dropped stops its runs.
async fn requested(signal: &StopSignal) -> StopCause {
    let cause = signal.clone().wait_for(Option::is_some).await.ok().and_then(|cause| *cause);
    cause.unwrap_or(StopCause::Shutdown)
}

/// Carries out a [`Step::Start`](tenure_core::cron::Step).
pub(super) async fn perform(
    keeper: Arc<Timekeeper>,
    start: Start,
    (options, work): (Options, Work),
    stop: StopSignal,
) {
    let (id, member) = (start.id, &keeper.core.member);
    let Some(guard) = keeper.acquire(&start.lease, requested(&stop)).await else {
        return keeper.input(|scheduler, _| scheduler.handle_unstarted(id));
    };
    let outlives_lease = options.overlap == Overlap::Allow;
    let facts = Arc::new(Facts { start, node: member.label(), term: guard.term(), outlives_lease });
    let attempt = Attempt { facts, work: &work, stop_timeout: options.stop_timeout };
    keeper.input(|scheduler, now| scheduler.handle_started(now, id));
    let (exit, stopped) = attempt.call(|run| (work.run)(run), requested(&stop)).await;
    let (sequel, holds_up) = keeper.input(|scheduler, now| {
        let sequel = work.on_failure.as_ref().zip(scheduler.handle_ended(now, id, exit, stopped));
        let holds_up = sequel.is_some() && !outlives_lease;
        if holds_up {
            scheduler.handle_hook(id, true);
        }
        (sequel, holds_up)
    });
    if let Some((hook, record)) = sequel {
        let limit = sleep(HOOK_TIME).map(|()| StopCause::TimedOut);
        _ = attempt.call(|run| hook(run, record).map(Exit::from), limit).await;
    }
    // The member goes on telling a store that fails, and a shutdown need not wait for that.
    drop(guard);
    if holds_up {
        keeper.input(|scheduler, _| scheduler.handle_hook(id, false));
    }
}

struct Attempt<'a> {
    facts: Arc<Facts>,
    work: &'a Work,
    stop_timeout: Duration,
}

impl Attempt<'_> {
    /// Runs `function` to its end, and returns why it was told to stop, if it was.
    async fn call<F: Future<Output = Exit>>(
        &self,
        function: impl FnOnce(Run) -> F,
        stop: impl Future<Output = StopCause>,
    ) -> (Exit, Option<StopCause>) {
        let Facts { term, outlives_lease, .. } = &*self.facts;
        let (tell, told) = watch::channel(None);
        let run = Run { facts: self.facts.clone(), stop: told };
        let shielded = AssertUnwindSafe(async { function(run).await }).catch_unwind();
        let shielded = async { shielded.await.unwrap_or_else(|_| Exit::failure("it panicked")) };
        let mut running = pin!(async {
            match self.work.is_supervised || *outlives_lease {
                true => shielded.await,
                false => term.while_valid(shielded).await.unwrap_or_else(Exit::interrupted),
            }
        });
        let cause = tokio::select! {
            biased;
            exit = &mut running => return (exit, None),
            cause = stop => cause,
            () = term.asked() => StopCause::Cancelled,
            () = term.stopping(), if !outlives_lease => StopCause::Lease,
        };
        tell.send_replace(Some(cause));
        let patience = async {
            if self.work.is_supervised { pending().await } else { sleep(self.stop_timeout).await }
        };
        tokio::select! {
            biased;
            exit = running => (exit, Some(cause)),
            () = patience => (Exit::interrupted(), Some(cause)),
        }
    }
}
