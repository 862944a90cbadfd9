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
}

impl Lap {
    pub fn start(now: Moment, call: &Call) -> Self {
        let claims = match call {
            Call::Write(batch) => batch.claims.iter().map(|claim| claim.name.clone()).collect(),
            _ => Vec::new(),
        };
        Self { heartbeat_at: call.is_heartbeat().then_some(now), claims }
    }
}

impl Stopwatch {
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
                self.0.retain(|name, _| awaited.contains(name));
                standings.iter().for_each(|(name, standing)| self.stand(now, name, standing));
            }
            (Reply::Written(written), _) => {
                for (name, outcome) in lap.claims.into_iter().zip(&written.outcomes) {
                    if let Outcome::Waiting(standing) = outcome {
                        self.stand(now, &name, standing);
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
        if self.0.get(name).is_none_or(|wait| wait.behind != behind) {
            self.0.insert(name.clone(), Wait { behind, since: now });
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
