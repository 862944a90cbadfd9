//! Requests to the store, and their pace while it fails.

use std::time::Duration;

use tenure_core::basis::StoreError;
use tenure_core::records::{Answer, Page, Request};
use tenure_core::{Escaped, Moment};

use super::arrivals::Source;
use super::pages::PageRead;
use crate::stored::Damage;

const FIRST_PAUSE: Duration = Duration::from_millis(10);
const LONGEST_PAUSE: Duration = Duration::from_millis(250);
const FIRST_PATIENCE: Duration = Duration::from_secs(2);

/// A request for the driver to make, once. It owes the broker one result, and gives up with an
/// error at the deadline.
#[derive(Clone, Debug)]
pub struct Call {
    /// To hand back with the result.
    pub ticket: Ticket,
    /// What to ask.
    pub request: Request,
    /// When to give up.
    pub deadline: Moment,
}

/// What a [`Call`] is for.
#[derive(Clone, Debug)]
pub struct Ticket(pub(super) Purpose);

#[derive(Clone, Debug)]
pub(super) enum Purpose {
    Journal,
    Page(PageRead),
    Arrivals(Source),
}

#[derive(Debug, Default)]
pub(super) struct Pace {
    failures: u32,
    /// Those of them that may have been for lack of time.
    timeouts: u32,
    /// The end of the pause after the last failure, until that has been seen to pass.
    pub paused_until: Option<Moment>,
    last_refusal: Option<StoreError>,
}

impl Pace {
    pub fn is_free(&mut self, now: Moment) -> bool {
        self.paused_until.take_if(|until| *until <= now);
        self.paused_until.is_none()
    }

    pub fn call(&self, now: Moment, purpose: Purpose, request: Request) -> Call {
        let deadline = now + FIRST_PATIENCE * (1 << self.timeouts.min(4));
        Call { ticket: Ticket(purpose), request, deadline }
    }

    pub fn succeed(&mut self) {
        (self.failures, self.timeouts, self.last_refusal) = (0, 0, None);
    }

    pub fn pause(&mut self, now: Moment) {
        let pause = FIRST_PAUSE * (1 << self.failures.min(8));
        self.failures = self.failures.saturating_add(1);
        self.paused_until = Some(now + pause.min(LONGEST_PAUSE));
    }

    /// Returns what to report. Outages are the member's to report, and a refusal is told once.
    pub fn fail(&mut self, now: Moment, error: StoreError) -> Option<String> {
        self.pause(now);
        self.timeouts = self.timeouts.saturating_add((error == StoreError::timed_out()).into());
        let is_news = !error.is_transient() && self.last_refusal.as_ref() != Some(&error);
        is_news.then(|| self.last_refusal.insert(error).to_string())
    }
}

pub(super) fn page(result: Result<Answer, StoreError>) -> Result<Page, StoreError> {
    match result? {
        Answer::Page(page) => Ok(page),
        _ => Err(StoreError::misfit()),
    }
}

pub(super) fn damage_report(key: &str, damage: Damage) -> String {
    format!("the record '{}' is damaged: {damage}", Escaped(key))
}
