//! Standing in line: when to look at the store, and when to bid for a free lease.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::claims::Claims;
use super::{Event, MemberMachine};
use crate::basis::{MemberInfo, Standing, StoreError, StoreErrorKind};
use crate::{Moment, Name, Token};

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Lines {
    survey_at: Option<Moment>,
    vacancies: BTreeMap<Name, Vacancy>,
}

/// A free lease that the member awaits.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Vacancy {
    after: Option<Token>,
    since: Moment,
    /// Whether it was seen still free after the standbys ahead had had their time. Without that
    /// second look, a bid could jump the line of a later vacancy.
    may_jump: bool,
    bid_at: Option<Moment>,
}

impl Lines {
    pub fn survey_at(&self) -> Option<Moment> {
        self.survey_at
    }

    pub fn start_survey(&mut self) {
        self.survey_at = None;
    }

    pub fn look_by(&mut self, at: Moment) {
        self.survey_at = Some(self.survey_at.map_or(at, |planned| planned.min(at)));
    }

    pub fn may_jump(&self, name: &Name) -> bool {
        self.vacancies.get(name).is_some_and(|vacancy| vacancy.may_jump)
    }

    fn forget_vacancy(&mut self, name: &Name) {
        self.vacancies.remove(name);
    }

    pub fn forget_vacancies(&mut self) {
        self.vacancies.clear();
    }

    pub fn next_bid(&self) -> Option<Moment> {
        self.vacancies.values().filter_map(|vacancy| vacancy.bid_at).min()
    }

    pub fn make_due_bids(&mut self, now: Moment, claims: &mut Claims) {
        self.vacancies.retain(|name, vacancy| {
            if vacancy.bid_at.take_if(|at| *at <= now).is_some() {
                claims.bid_again(name);
            }
            claims.sought.get(name).is_some_and(|sought| sought.in_line_since.is_some())
        });
    }
}

impl MemberMachine {
    /// Takes the lines that the survey `number` found.
    pub(super) fn accept_standings(
        &mut self,
        now: Moment,
        number: u64,
        standings: Vec<(Name, Standing)>,
    ) {
        // A survey says nothing of a claim that joined its line after the survey left.
        let sought = self.claims.sought.iter();
        let in_line = sought.filter(|(_, it)| it.in_line_since.is_some_and(|since| since < number));
        let mut expected: BTreeSet<Name> = in_line.map(|(name, _)| name.clone()).collect();
        for (name, standing) in standings {
            if expected.remove(&name) {
                self.accept_standing(now, &name, standing, false);
            }
        }
        self.claims.requeue(expected.iter());
    }

    /// Takes the answer to a bid that put the claim in line, or left it there.
    pub(super) fn accept_waiting(&mut self, now: Moment, name: &Name, standing: Standing) {
        let Some(sought) = self.claims.sought.get_mut(name) else { return };
        if sought.in_line_since.is_none() {
            sought.in_line_since = Some(self.last_number);
            let holder = match &standing {
                Standing::Behind(holder) => Some(holder.clone()),
                Standing::Free { .. } => None,
            };
            self.events.push_back(Event::Waiting(sought.claim, holder));
        }
        self.accept_standing(now, name, standing, true);
    }

    fn accept_standing(&mut self, now: Moment, name: &Name, standing: Standing, after_bid: bool) {
        let config = self.profile.config;
        let poll = config.poll_interval();
        self.lines.look_by(now + poll);
        match standing {
            Standing::Behind(holder) => self.stand_behind(now, name, holder),
            Standing::Free { .. } if self.trust.is_closed() => {}
            Standing::Free { rank, after, age } => {
                let known = self.lines.vacancies.get(name).filter(|known| known.after == after);
                // The store's clock may hasten a bid by one poll, and no more.
                let since = known.map_or(now - age.min(poll), |known| known.since);
                let turn_at = since + config.challenge_delay(rank);
                // A refused bid means a fenced transaction, most often a short one.
                let pause = (now.since(since) / 4).clamp(Duration::from_millis(1), poll);
                let may_jump = turn_at <= now;
                if after_bid && turn_at + config.duration() + config.grace() <= now {
                    let message =
                        format!("'{name}' is held back by a fenced transaction that is still open");
                    let error = StoreError::new(StoreErrorKind::HeldBack, message);
                    self.claims.fail_if_once(name, &error, &mut self.events);
                }
                let bid_at = may_jump.then(|| if after_bid { now + pause } else { now });
                if !may_jump {
                    self.lines.look_by(turn_at);
                }
                let vacancy = Vacancy { after, since, may_jump, bid_at };
                self.lines.vacancies.insert(name.clone(), vacancy);
            }
        }
    }

    fn stand_behind(&mut self, now: Moment, name: &Name, holder: MemberInfo) {
        self.lines.forget_vacancy(name);
        let once = self.claims.sought.get(name).is_some_and(|sought| sought.once);
        let alive = !holder.is_overdue() || self.sightings.has_moved(&holder);
        self.observe(now, &holder);
        if once && alive && !self.sightings.is_condemned(holder.id()) {
            return self.claims.turn_away(name, holder, &mut self.events);
        }
        // The wait for a silent holder counts from the first sight of its last heartbeat, so look
        // just after each is due, and at growing intervals once it is late.
        let config = holder.profile.config;
        let margin = config.poll_interval() / 10;
        let until_due = config.renew_interval().abs_diff(holder.age);
        // A survey reads every line, so one who stands in many gives up that precision.
        let lines = u32::try_from(self.claims.sought.len()).unwrap_or(u32::MAX);
        self.lines.look_by(now + (until_due + margin).max(margin.saturating_mul(lines / 4)));
    }
}
