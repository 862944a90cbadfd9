//! Measuring a member, for metrics.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use crate::basis::{Call, Hint, Outcome, Reply, Standing};
use crate::{MemberId, Moment, Name};

/// One measurement of a member.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Measurement {
    /// The store confirmed a heartbeat after this long.
    Heartbeat(Duration),
    /// The member took this lease over. The time counts from when it learnt that the holder had
    /// gone; or, if the holder fell silent, from the first sight of its last heartbeat.
    Takeover(Name, Duration),
}

/// What is needed of a call to measure its reply.
pub(super) struct Lap {
    heartbeat_at: Option<Moment>,
    claims: Vec<Name>,
}

#[derive(Default)]
pub(super) struct Stopwatch(HashMap<Name, Wait>);

struct Wait {
    /// The holder, its beat and its duration, until it is known to be gone.
    behind: Option<(MemberId, u64, Duration)>,
    since: Moment,
    /// A survey can miss a line that the bid has left, and be answered before it.
    is_bidding: bool,
}

impl Stopwatch {
    pub fn start(&mut self, now: Moment, call: &Call) -> Lap {
        let mut claims = Vec::new();
        if let Call::Write(batch) = call {
            batch.releases.iter().for_each(|name| _ = self.0.remove(name));
            claims.extend(batch.claims.iter().map(|claim| claim.name.clone()));
        }
        claims.iter().for_each(|name| self.note_bid(name, true));
        Lap { heartbeat_at: call.is_heartbeat().then_some(now), claims }
    }

    pub fn hint(&mut self, now: Moment, hint: &Hint) {
        if let Hint::Free(name) = hint {
            self.vacated(now, name);
        }
    }

    pub fn reply(
        &mut self,
        now: Moment,
        lap: Lap,
        reply: &Reply,
        mut emit: impl FnMut(Measurement),
    ) {
        match (reply, lap.heartbeat_at) {
            (Reply::Pulse(_), Some(sent)) => emit(Measurement::Heartbeat(now.since(sent))),
            (Reply::Survey(_, standings), _) => {
                let awaited: HashSet<_> = standings.iter().map(|(name, _)| name).collect();
                self.0.retain(|name, wait| wait.is_bidding || awaited.contains(name));
                standings.iter().for_each(|(name, standing)| self.stand(now, name, standing));
            }
            (Reply::Written(written), _) => {
                for (name, outcome) in lap.claims.into_iter().zip(&written.outcomes) {
                    if let Outcome::Waiting(standing) = outcome {
                        self.stand(now, &name, standing);
                        self.note_bid(&name, false);
                    } else if let (Some(wait), Outcome::Granted(_)) =
                        (self.0.remove(&name), outcome)
                    {
                        emit(Measurement::Takeover(name, now.since(wait.since)));
                    }
                }
            }
            _ => {}
        }
    }

    fn stand(&mut self, now: Moment, name: &Name, standing: &Standing) {
        let Standing::Behind(holder) = standing else { return self.vacated(now, name) };
        let behind = Some((holder.id(), holder.beat, holder.profile.config.duration()));
        let new = Wait { behind, since: now, is_bidding: false };
        let wait = self.0.entry(name.clone()).or_insert(new);
        if wait.behind != behind {
            (wait.behind, wait.since) = (behind, now);
        }
    }

    fn note_bid(&mut self, name: &Name, is_bidding: bool) {
        if let Some(wait) = self.0.get_mut(name) {
            wait.is_bidding = is_bidding;
        }
    }

    fn vacated(&mut self, now: Moment, name: &Name) {
        if let Some(wait) = self.0.get_mut(name)
            && wait.behind.take().is_some_and(|(_, _, duration)| now.since(wait.since) < duration)
        {
            wait.since = now;
        }
    }
}

#[cfg(test)]
mod tests {
    use tenure_core::Epoch;

    use super::*;
    use crate::Token;
    use crate::basis::{Batch, Claim, History, Pulse, Written};

    #[test]
    fn a_survey_that_overtakes_the_answer_to_a_bid_hides_no_takeover() {
        let (name, now) = (Name::new("x").unwrap(), Moment::ZERO);
        let wait = Wait { behind: None, since: now, is_bidding: false };
        let (mut stopwatch, mut measured) = (Stopwatch([(name.clone(), wait)].into()), Vec::new());
        let member = MemberId::new(1);
        let bid = Call::Write(Batch {
            member,
            after: 1,
            seq: 2,
            floor: 0,
            open: None,
            releases: Vec::new(),
            claims: vec![Claim { name: name.clone(), wait: true, jump: false }],
            publications: Vec::new(),
            affirm: None,
            audit: false,
        });
        let [bid, survey] = [bid, Call::Survey { member }].map(|it| stopwatch.start(now, &it));

        let history = History { epoch: Epoch(0), open: true, longest: Duration::ZERO };
        let no_lines = Reply::Survey(Pulse { seq: 2, history, asked: Vec::new() }, Vec::new());
        let outcomes = vec![Outcome::Granted(Token::try_from(1).unwrap())];
        let granted = Reply::Written(Written { history, outcomes, stakes: Vec::new() });
        for (lap, reply) in [(survey, no_lines), (bid, granted)] {
            stopwatch.reply(now, lap, &reply, |it| measured.push(it));
        }
        assert_eq!(measured, [Measurement::Takeover(name, Duration::ZERO)]);
    }
}
