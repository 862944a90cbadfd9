//! The one heartbeat that keeps all of a member's leases.

use std::collections::VecDeque;
use std::time::Duration;

use super::history::Knowledge;
use super::{Event, MemberMachine, Sent};
use crate::basis::{Call, Profile, Pulse};
use crate::lane::PATIENCE;
use crate::{LeaseConfig, LeaseTiming, Moment};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Heartbeat {
    /// The latest heartbeat that the store confirmed; `None` while joining.
    pub confirmed: Option<LeaseTiming>,
    pub send_at: Moment,
    /// When the next heartbeat counts as missed.
    miss_at: Option<Moment>,
    missed: u32,
    failures: u32,
}

impl Heartbeat {
    pub fn new(send_at: Moment) -> Self {
        Self { confirmed: None, send_at, miss_at: None, missed: 0, failures: 0 }
    }

    /// A slow attempt is not cancelled when the next starts: on a store that is merely slow, its
    /// answer is the first to come.
    pub fn send(&mut self, now: Moment, number: u64, profile: &Profile) -> (Call, Moment) {
        let config = &profile.config;
        self.send_at = now + self.eased(config.slice(), LeaseConfig::slice);
        let call = match self.confirmed {
            Some(_) => Call::Renew { member: profile.id, beat: number },
            None => Call::Join { profile: profile.clone(), number },
        };
        (call, now + config.duration() / 2)
    }

    /// A member with no validity to defend slows down to the pace of the default timings. Otherwise
    /// members with short leases would keep a struggling store from recovering.
    fn eased(&self, pause: Duration, usual: fn(&LeaseConfig) -> Duration) -> Duration {
        let doublings = if self.confirmed.is_some() { 0 } else { self.failures.min(10) };
        (pause * (1 << doublings)).min(usual(&LeaseConfig::default()).max(pause))
    }

    /// Returns whether callers have waited long enough.
    pub fn fail(&mut self, now: Moment, config: &LeaseConfig) -> bool {
        self.failures = self.failures.saturating_add(1);
        self.send_at =
            self.send_at.min(now + self.eased(config.poll_interval(), LeaseConfig::poll_interval));
        self.failures >= PATIENCE
    }

    /// Returns whether validity grew.
    fn confirm(&mut self, sent_at: Moment, config: &LeaseConfig) -> bool {
        let timing = config.timing(sent_at);
        if self.confirmed.is_some_and(|last| last.expires_at() >= timing.expires_at()) {
            return false;
        }
        let renew_at = timing.renew_at().min(timing.expires_at() - config.slice());
        *self = Self::new(renew_at);
        (self.confirmed, self.miss_at) = (Some(timing), Some(renew_at + config.slice()));
        true
    }

    pub fn report_misses(&mut self, now: Moment, config: &LeaseConfig, to: &mut VecDeque<Event>) {
        let Some(timing) = self.confirmed else { return };
        while let Some(at) = self.miss_at.filter(|&at| at <= now.min(timing.expires_at())) {
            self.missed += 1;
            self.miss_at = Some(at + config.renew_interval());
            let remaining = timing.remaining(now);
            to.push_back(Event::HeartbeatMissed { missed: self.missed, remaining });
        }
    }

    pub fn next_alarm(&self) -> Option<Moment> {
        Some(self.miss_at?.min(self.confirmed?.expires_at()))
    }
}

impl MemberMachine {
    pub(super) fn accept_pulse(
        &mut self,
        now: Moment,
        sent_at: Moment,
        known: Knowledge,
        pulse: &Pulse,
    ) {
        let config = self.profile.config;
        if self.timing().is_none() {
            // Earlier attempts to join knew nothing that their answers could be checked against.
            self.in_flight.retain(|_, sent| !matches!(sent, Sent::Heartbeat(..)));
            self.trust.start(pulse);
            self.note_history(now, pulse.history);
            self.heartbeat.confirm(sent_at, &config);
            self.events.push_back(Event::Joined(self.profile.id));
            self.handle_time(now);
        } else if self.check_pulse(now, known, pulse) && self.heartbeat.confirm(sent_at, &config) {
            self.events.push_back(Event::Renewed);
        }
    }

    /// Returns whether the store agrees with what the member knew when it asked.
    pub(super) fn check_pulse(&mut self, now: Moment, known: Knowledge, pulse: &Pulse) -> bool {
        for (name, token) in &pulse.asked {
            self.claims.give_notice(name, *token, now + self.notice, &mut self.events);
        }
        self.note_history(now, pulse.history);
        self.trust.check(known, pulse.history.epoch, pulse.seq < known.seq)
    }
}
