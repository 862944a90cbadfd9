//! The guards of a node's jobs. Starting one costs more than most jobs do, so each stays a while
//! for the next run.

use std::collections::VecDeque;
use std::pin::pin;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use futures_util::future::{OptionFuture, join_all};
use tenure::supervise::Outcome;
use tenure::{Clock, Term};
use tokio::time::Instant;

use super::link::{GuardProcess, Messenger};
use super::protocol::{Ending, Order, Report};
use super::{Cut, Output, Pack, Plan};
use crate::log;

const MOST_IDLE: usize = 64;
const IDLE_FOR: Duration = Duration::from_secs(15);

pub struct Crew {
    pack: Arc<Pack>,
    /// The longest idle first, with when each is to go.
    idle: Mutex<VecDeque<(Hand, Instant)>>,
}

/// A guard, and its byte of the roll.
struct Hand {
    guard: GuardProcess,
    offset: u64,
}

/// How a chore ended.
pub enum Done {
    Finished(Outcome, Output, Option<Cut>),
    /// It was told to stop, or its lease ended, before it began.
    Withdrawn,
    /// The cause names no command.
    Failed(String),
}

impl Crew {
    pub fn new(pack: Arc<Pack>) -> Arc<Self> {
        Arc::new(Self { pack, idle: Mutex::default() })
    }

    /// Runs a chore to its end. Once `stop` resolves, its whole tree is stopped.
    pub async fn run(self: &Arc<Self>, plan: Plan, term: &Term, stop: impl Future) -> Done {
        let (mut stop, policy) = (pin!(stop), plan.policy);
        let ready = async {
            if policy.finish_on_loss {
                return Some(None);
            }
            Messenger::ready(term, policy).await.map(Some)
        };
        let messenger = tokio::select! {
            biased;
            _ = &mut stop => None,
            messenger = ready => messenger,
        };
        let Some(messenger) = messenger else { return Done::Withdrawn };
        let mut hand = match self.hire(plan) {
            Ok(hand) => hand,
            Err(failure) => return Done::Failed(failure.to_string()),
        };
        // A run that outlives its lease must not hold up the proof of its node's death.
        if let Some(messenger) = &messenger {
            if let Err(error) = self.pack.roll.set(hand.offset, true) {
                self.rest(hand);
                return Done::Failed(format!("cannot supervise it: {error}"));
            }
            messenger.start(&mut hand.guard);
        } else {
            hand.guard.begin(term.token(), Clock::SYSTEM.now() + Duration::MAX);
        }
        let followed = follow(&mut hand.guard, messenger, stop).await;
        if followed.is_none() {
            hand.guard.kill().await;
            hand.guard.clear_up().await;
        }
        _ = self.pack.roll.set(hand.offset, false);
        let (done, is_free) =
            followed.unwrap_or_else(|| (Done::Failed("its guard died".to_owned()), false));
        if is_free {
            self.rest(hand)
        } else {
            self.see_off(hand)
        }
        done
    }

    /// Sends the idle guards away.
    pub async fn disband(&self) {
        let idle = std::mem::take(&mut *self.idle());
        join_all(idle.into_iter().map(|(hand, _)| self.dismiss(hand))).await;
    }

    fn hire(self: &Arc<Self>, plan: Plan) -> crate::failure::Result<Hand> {
        while let Some((mut hand, _)) = { self.idle().pop_back() } {
            if hand.guard.is_alive() {
                hand.guard.channel.send(&self.pack.brief(plan, self.pack.mark(hand.offset)));
                return Ok(hand);
            }
            self.see_off(hand);
        }
        let (guard, offset) = self.pack.start_guard(|mark| self.pack.brief(plan, mark))?;
        Ok(Hand { guard, offset })
    }

    fn rest(self: &Arc<Self>, hand: Hand) {
        let (crew, until) = (self.clone(), Instant::now() + IDLE_FOR);
        self.idle().push_back((hand, until));
        tokio::spawn(async move {
            if crew.idle().len() <= MOST_IDLE {
                tokio::time::sleep_until(until).await;
            }
            let surplus = crew.idle().len() > MOST_IDLE;
            let oldest = crew.idle().pop_front_if(|(_, due)| surplus || *due <= until);
            if let Some((hand, _)) = oldest {
                crew.dismiss(hand).await;
            }
        });
    }

    async fn dismiss(&self, mut hand: Hand) {
        hand.guard.dismiss().await;
        self.pack.offsets().remove(&hand.offset);
    }

    /// Reaps a guard that is dead, or that stays only as the parent of what a job left running.
    fn see_off(&self, mut hand: Hand) {
        let pack = self.pack.clone();
        tokio::spawn(async move {
            while hand.guard.channel.receive().await.is_some() {}
            hand.guard.kill().await;
            pack.offsets().remove(&hand.offset);
        });
    }

    fn idle(&self) -> MutexGuard<'_, VecDeque<(Hand, Instant)>> {
        self.idle.lock().expect("nothing panics under this lock")
    }
}

/// How the run ended and whether the guard is free for another; `None` if the guard died.
async fn follow(
    guard: &mut GuardProcess,
    mut messenger: Option<Messenger<'_>>,
    mut stop: impl Future + Unpin,
) -> Option<(Done, bool)> {
    let (mut stopping, mut captured, mut is_free) = (false, Default::default(), true);
    loop {
        let order = OptionFuture::from(messenger.as_mut().map(Messenger::next));
        tokio::select! {
            report = guard.channel.receive() => match report? {
                Report::Captured { output, cut, stays } => (captured, is_free) = ((output, cut), !stays),
                Report::Ended(ending) => return Some((conclude(ending, captured), is_free)),
                Report::LeftBehind => log::warn(super::link::LEFT_BEHIND),
                Report::Suspended { .. } => {}
            },
            Some(order) = order => guard.channel.send(&order),
            _ = &mut stop, if !stopping => {
                stopping = true;
                guard.channel.send(&Order::Signal(libc::SIGTERM));
                guard.wake();
            }
        }
    }
}

fn conclude(ending: Ending, (output, cut): (Output, Option<Cut>)) -> Done {
    match ending {
        Ending::Finished(outcome) => Done::Finished(outcome, output, cut),
        Ending::TooLate => Done::Withdrawn,
        Ending::NotStarted { cause, .. } => Done::Failed(format!("it could not start: {cause}")),
    }
}
