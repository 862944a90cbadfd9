//! Checks a recorded history of tenures and fenced writes, from a simulation or from real processes.
//!
//! ```
//! use std::time::Duration;
//! use tenure_sim::history::{History, Problem, Span, Work};
//!
//! let span = |token, who: &str, started, ended| Span {
//!     name: "backup".into(),
//!     token,
//!     who: who.into(),
//!     started: Duration::from_secs(started),
//!     ended: Duration::from_secs(ended),
//! };
//! let history = History { spans: vec![span(1, "a", 0, 5), span(2, "b", 4, 9)], writes: vec![] };
//! assert!(matches!(history.check(Work { spans: 2, writes: 0 })[..], [Problem::Overlap(..)]));
//! ```

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

/// A stretch in which someone acted as the holder of a lease. All spans share one clock.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Span {
    /// The lease.
    pub name: String,
    /// The grant's token.
    pub token: i64,
    /// Who acted.
    pub who: String,
    /// The first instant of the span.
    pub started: Duration,
    /// The first instant past it. For a process that was killed, its last sign of life.
    pub ended: Duration,
}

/// A committed write to a lease's counter: its holder read the counter, and stored one more.
///
/// Take these from the store, not from the writers: a write whose reply was lost counts too.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Write {
    /// The lease, which has one counter that starts at zero.
    pub name: String,
    /// The token that fenced the write.
    pub token: i64,
    /// The value stored.
    pub value: u64,
}

/// An amount of work.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Work {
    /// How many spans.
    pub spans: usize,
    /// How many writes.
    pub writes: usize,
}

/// What happened in one run.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct History {
    /// One span for each grant that was acted on, in any order.
    pub spans: Vec<Span>,
    /// The writes, in the order of their commits.
    pub writes: Vec<Write>,
}

/// A broken promise, or a run that proves nothing. Of two records the earlier comes first.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Problem {
    /// Two spans of one lease share an instant.
    Overlap(Span, Span),
    /// A span's token is not greater than that of an earlier one.
    TokenOrder(Span, Span),
    /// A write committed after one with a newer token.
    StaleWrite(Write, Write),
    /// A write does not follow from the counter, which had this value.
    LostUpdate(u64, Write),
    /// The run did less than was asked of it.
    TooLittleWork {
        /// What it did.
        done: Work,
        /// What was asked.
        least: Work,
    },
}

impl History {
    /// Every problem of this history, which must hold at least `least` work.
    pub fn check(&self, least: Work) -> Vec<Problem> {
        let mut problems = Vec::new();
        self.check_spans(&mut problems);
        self.check_writes(&mut problems);
        let done = Work { spans: self.spans.len(), writes: self.writes.len() };
        if done.spans < least.spans || done.writes < least.writes {
            problems.push(Problem::TooLittleWork { done, least });
        }
        problems
    }

    fn check_spans(&self, problems: &mut Vec<Problem>) {
        let mut spans: Vec<&Span> = self.spans.iter().collect();
        spans.sort_by_key(|span| (&span.name, span.started, span.ended, span.token));
        for spans in spans.chunk_by(|one, other| one.name == other.name) {
            let (mut last_to_end, mut highest) = (spans[0], spans[0]);
            for &span in &spans[1..] {
                if span.started < last_to_end.ended {
                    problems.push(Problem::Overlap(last_to_end.clone(), span.clone()));
                }
                if span.token <= highest.token {
                    problems.push(Problem::TokenOrder(highest.clone(), span.clone()));
                } else {
                    highest = span;
                }
                if span.ended > last_to_end.ended {
                    last_to_end = span;
                }
            }
        }
    }

    fn check_writes(&self, problems: &mut Vec<Problem>) {
        let mut counters: BTreeMap<&str, (u64, &Write)> = BTreeMap::new();
        for write in &self.writes {
            let (value, newest) = counters.entry(&write.name).or_insert((0, write));
            if write.token < newest.token {
                problems.push(Problem::StaleWrite((*newest).clone(), write.clone()));
            } else {
                *newest = write;
            }
            if value.checked_add(1) != Some(write.value) {
                problems.push(Problem::LostUpdate(*value, write.clone()));
            }
            *value = write.value;
        }
    }
}

impl fmt::Display for Span {
    fn fmt(&self, to: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { name, token, who, started, ended } = self;
        write!(to, "{who} held {name} with token {token} from {started:?} to {ended:?}")
    }
}

impl fmt::Display for Write {
    fn fmt(&self, to: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(to, "token {} set the counter of {} to {}", self.token, self.name, self.value)
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, to: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Overlap(first, second) => write!(to, "overlap: {first}, and {second}"),
            Self::TokenOrder(first, second) => write!(to, "token order: {first}, then {second}"),
            Self::StaleWrite(first, second) => write!(to, "stale write: {first}, then {second}"),
            Self::LostUpdate(value, write) => write!(to, "lost update: {write}, from {value}"),
            Self::TooLittleWork { done, least } => write!(
                to,
                "too little work: {} spans and {} writes, of at least {} and {}",
                done.spans, done.writes, least.spans, least.writes
            ),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn span(name: &str, token: i64, started: u64, ended: u64) -> Span {
        let [started, ended] = [started, ended].map(Duration::from_secs);
        Span { name: name.into(), token, who: "someone".into(), started, ended }
    }

    fn write(name: &str, token: i64, value: u64) -> Write {
        Write { name: name.into(), token, value }
    }

    fn problems(spans: &[Span], writes: &[Write]) -> Vec<Problem> {
        History { spans: spans.into(), writes: writes.into() }.check(Work::default())
    }

    #[test]
    fn spans_may_touch_and_names_are_independent() {
        let spans = [span("a", 7, 5, 9), span("b", 1, 2, 8), span("a", 3, 0, 5)];
        assert_eq!(problems(&spans, &[write("a", 3, 1), write("b", 1, 1), write("a", 7, 2)]), []);
    }

    #[test]
    fn a_long_span_overlaps_each_that_it_covers() {
        let spans = [span("a", 1, 0, 9), span("a", 2, 1, 2), span("a", 3, 4, 5)];
        let overlap = |later: usize| Problem::Overlap(spans[0].clone(), spans[later].clone());
        assert_eq!(problems(&spans, &[]), [overlap(1), overlap(2)]);
    }

    #[test]
    fn a_repeated_token_is_out_of_order() {
        let spans = [span("a", 4, 0, 1), span("a", 4, 2, 3)];
        assert_eq!(
            problems(&spans, &[]),
            [Problem::TokenOrder(spans[0].clone(), spans[1].clone())]
        );
    }

    #[test]
    fn a_late_write_is_stale_and_loses_an_update() {
        let (new, late) = (write("a", 2, 1), write("a", 1, 1));
        assert_eq!(
            problems(&[], &[new.clone(), late.clone()]),
            [Problem::StaleWrite(new, late.clone()), Problem::LostUpdate(1, late)]
        );
    }

    #[test]
    fn an_empty_history_is_too_little_work() {
        for least in [Work { spans: 1, writes: 0 }, Work { spans: 0, writes: 1 }] {
            let problem = Problem::TooLittleWork { done: Work::default(), least };
            assert_eq!(History::default().check(least), [problem]);
        }
    }
}
