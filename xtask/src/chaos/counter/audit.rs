//! Judges the counters' history.

use std::collections::BTreeMap;
use std::time::Duration;

use tenure_sim::history::{History, Span, Work, Write};

use super::{Event, Term, What};
use crate::chaos::workload::Audit;

type Events = [(Duration, Event)];

pub fn judge(events: &Events, faulty: Duration) -> Audit {
    let history = History { spans: spans(events), writes: writes(events) };
    let seconds = faulty.as_secs() as usize;
    let least = Work { spans: seconds / 3 + 1, writes: seconds * 3 + 1 };
    let mut violations: Vec<_> = history.check(least).iter().map(ToString::to_string).collect();
    violations.extend(collisions(events));
    violations.extend(lost_writes(events));

    let stale = stale_refusals(events, &history.spans);
    if stale <= seconds / 2 {
        violations.push(format!("too little work: only {stale} stale writes were refused"));
    }
    let count = |what| events.iter().filter(|(_, event)| event.what == what).count();
    let work = [
        ("terms", history.spans.len()),
        ("writes in the store", history.writes.len()),
        ("confirmed to commands", count(What::Wrote)),
        ("confirmed to escaped writers", count(What::EscapeeWrote)),
        ("stale writes refused", stale),
    ];
    Audit { work: work.map(|(what, count)| (what.into(), count)).into(), violations }
}

/// One for each command, from its first sign of life to its last.
fn spans(events: &Events) -> Vec<Span> {
    let mut spans = BTreeMap::new();
    for (at, Event { who, term, .. }) in events.iter().filter(|(_, it)| it.what == What::Alive) {
        let (name, token) = (term.lease.clone(), term.token);
        let first = Span { name, token, who: who.clone(), started: *at, ended: *at };
        spans.entry((who, term)).or_insert(first).ended = *at;
    }
    spans.into_values().collect()
}

fn writes(events: &Events) -> Vec<Write> {
    let write = |(_, Event { what, term, .. }): &(_, Event)| match *what {
        What::Stored(value) => Some(Write { name: term.lease.clone(), token: term.token, value }),
        _ => None,
    };
    events.iter().filter_map(write).collect()
}

fn collisions(events: &Events) -> impl Iterator<Item = String> {
    events.iter().filter(|(_, event)| event.what == What::Collided).map(|(at, event)| {
        let Event { who, term: Term { lease, token }, .. } = event;
        format!("collision: {who} began {lease} with token {token} at {at:?}, beside an older tree")
    })
}

/// Terms with more confirmed writes than the store has.
fn lost_writes(events: &Events) -> impl Iterator<Item = String> {
    let mut missing = BTreeMap::new();
    for (_, event) in events {
        *missing.entry(&event.term).or_insert(0) += match event.what {
            What::Wrote | What::EscapeeWrote => 1,
            What::Stored(_) => -1,
            _ => 0,
        };
    }
    missing.into_iter().filter(|(_, count)| *count > 0).map(|(Term { lease, token }, count)| {
        format!("lost write: {count} confirmed under {lease} with token {token} are not stored")
    })
}

/// Refusals that came after a newer term began. The fence also refuses while a lease is vacant.
fn stale_refusals(events: &Events, spans: &[Span]) -> usize {
    let is_stale = |at, Term { lease, token }: &Term| {
        spans.iter().any(|span| span.name == *lease && span.token > *token && span.started < at)
    };
    events.iter().filter(|(at, it)| it.what == What::Refused && is_stale(*at, &it.term)).count()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Events are a second apart, and each token has a command of its own.
    fn sorts_of_violation(script: &[(i64, What)]) -> Vec<String> {
        let event = |(second, &(token, what)): (u64, &(i64, What))| {
            let term = Term { lease: "a".into(), token };
            (Duration::from_secs(second), Event { what, who: token.to_string(), term })
        };
        let events: Vec<_> = (0..).zip(script).map(event).collect();
        let violations = judge(&events, Duration::ZERO).violations;
        violations.iter().filter_map(|it| Some(it.split_once(':')?.0.to_owned())).collect()
    }

    const SOUND: [(i64, What); 5] = [
        (1, What::Alive),
        (1, What::Wrote),
        (2, What::Alive),
        (1, What::Stored(1)),
        (1, What::Refused),
    ];

    #[test]
    fn one_more_event_spoils_a_sound_history() {
        assert!(sorts_of_violation(&SOUND).is_empty());
        for (event, sort) in [
            ((1, What::Alive), "overlap"),
            ((2, What::Collided), "collision"),
            ((0, What::Alive), "token order"),
            ((2, What::Wrote), "lost write"),
            ((2, What::Stored(1)), "lost update"),
            ((0, What::Stored(2)), "stale write"),
        ] {
            assert_eq!(sorts_of_violation(&[&SOUND[..], &[event]].concat()), [sort]);
        }
    }

    #[test]
    fn refusing_the_newest_token_does_not_exercise_the_fence() {
        let script = [&SOUND[..4], &[(2, What::Refused)]].concat();
        assert_eq!(sorts_of_violation(&script), ["too little work"]);
    }
}
