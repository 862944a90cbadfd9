//! Promise 3, and the order of succession. Both are checked in calm runs only.

use std::time::Duration;

use tenure_core::LeaseConfig;

use super::{Grant, Verdict, ensure};
use crate::clock::Time;

/// "Milliseconds": ten round trips of a calm network.
const PROMPTLY: Duration = Duration::from_millis(2);

/// A live claim that has no grant yet.
#[derive(Clone, Copy, Debug)]
pub struct Waiter {
    pub process: usize,
    pub config: LeaseConfig,
    pub since: Time,
}

/// What may lawfully delay the succession to one lease.
#[derive(Clone, Debug, Default)]
pub struct Speed {
    /// When a standby last left the line, which may have been about to succeed.
    last_dropout: Time,
    /// When each standby that died in line becomes overdue, and so stops counting.
    dead_until: Vec<Time>,
}

impl Speed {
    pub fn drop_out(&mut self, now: Time) {
        self.last_dropout = now;
    }

    pub fn die_in_line(&mut self, now: Time, config: &LeaseConfig) {
        self.drop_out(now);
        self.dead_until.push(now + config.duration() + PROMPTLY);
    }

    /// The lease goes to `heir`, after the grant `last`, while `first` is the first live standby.
    pub fn succeed(
        &self,
        now: Time,
        last: Option<&Grant>,
        first: Waiter,
        heir: usize,
        hints: bool,
    ) -> Verdict {
        let free_at = last.and_then(|it| [it.let_go_at, it.vacated_at].into_iter().flatten().min());
        let free_at = free_at.unwrap_or_default();
        let dead = self.dead_until.iter().filter(|&&until| until > free_at).count() as u32;
        // Unless the first standby is woken, each finds the vacancy by its own poll and stagger.
        let woken = hints && dead == 0;
        let Waiter { process, config, since } = first;
        ensure!(!woken || heir == process, Succession, "p{heir} passed p{process}");
        let polling = if woken { Duration::ZERO } else { config.poll_interval() };
        let start = free_at.max(since).max(self.last_dropout);
        let due = start + polling + config.challenge_delay(dead) + PROMPTLY;
        ensure!(now <= due, Speed, "p{process} was due to succeed by {due:?}");
        Ok(())
    }

    /// The silent holder of `grant`, last heard at `beat_at`, is ended while `waiter` stands by.
    pub fn take_over(now: Time, grant: &Grant, beat_at: Time, waiter: Waiter) -> Verdict {
        let wait = grant.config.duration() + grant.config.grace() + waiter.config.poll_interval();
        let due = beat_at.max(grant.issued_at).max(waiter.since) + wait + PROMPTLY;
        ensure!(now <= due, Speed, "p{} was due to end {grant} by {due:?}", waiter.process);
        Ok(())
    }
}
