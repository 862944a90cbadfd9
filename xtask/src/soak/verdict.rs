//! Whether the last third of a run used more than the middle third, and whether both did their work.

use std::fmt;
use std::time::Duration;

/// By how much a level may rise and still be flat, beside its slack.
const TOLERANCE: f64 = 1.05;
/// The least share of the intended pace.
const ENOUGH: f64 = 0.5;

pub struct Sample {
    pub at: Duration,
    pub levels: Vec<Level>,
    pub work: Vec<Work>,
}

/// Something that must stay flat.
pub struct Level {
    what: String,
    value: f64,
    /// A rise that is too small to tell from a pool or an allocator settling.
    slack: f64,
}

pub struct Work {
    pub what: &'static str,
    /// Since the start.
    pub done: u64,
    /// What is intended, a second.
    pub pace: f64,
}

impl Level {
    pub fn new(what: impl Into<String>, value: f64, slack: f64) -> Self {
        Self { what: what.into(), value, slack }
    }
}

/// A Markdown table, and whether every line of it holds.
pub fn judge(samples: &[Sample]) -> (String, bool) {
    let third = samples.len() / 3;
    let thirds = [&samples[third..=2 * third], &samples[2 * third..]];
    let mut lines = Vec::new();
    for (index, Level { what, slack, .. }) in samples[0].levels.iter().enumerate() {
        let [middle, last] = thirds.map(|it| median(it.iter().map(|it| it.levels[index].value)));
        let most = middle * TOLERANCE + slack;
        lines.push((format!("{what} | {middle:.1} | {last:.1} | at most {most:.1}"), last <= most));
    }
    for (index, Work { what, pace, .. }) in samples[0].work.iter().enumerate() {
        let [middle, last] = thirds.map(|samples| {
            let (first, last) = (&samples[0], &samples[samples.len() - 1]);
            let done = last.work[index].done - first.work[index].done;
            done as f64 / (last.at - first.at).as_secs_f64()
        });
        let least = pace * ENOUGH;
        let line = format!("{what} a second | {middle:.1} | {last:.1} | at least {least:.2}");
        lines.push((line, middle.min(last) >= least));
    }
    let header = "| measure | middle third | last third | target | holds |\n|---|---|---|---|---|";
    let table = lines.iter().fold(header.to_owned(), |table, (line, holds)| {
        format!("{table}\n| {line} | {} |", if *holds { "yes" } else { "**no**" })
    });
    (table, lines.iter().all(|(_, holds)| *holds))
}

fn median(values: impl Iterator<Item = f64>) -> f64 {
    let mut values = Vec::from_iter(values);
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

impl fmt::Display for Sample {
    fn fmt(&self, to: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(to, "{} s", self.at.as_secs())?;
        self.levels.iter().try_for_each(|it| write!(to, "; {:.1} {}", it.value, it.what))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn passes(memory: impl Fn(u64) -> u64, done: impl Fn(u64) -> u64) -> bool {
        let sample = |second| Sample {
            at: Duration::from_secs(second),
            levels: vec![Level::new("memory", memory(second) as f64, 1.0)],
            work: vec![Work { what: "work", done: done(second), pace: 1.0 }],
        };
        judge(&Vec::from_iter((0..=90).map(sample))).1
    }

    #[test]
    fn warming_up_and_a_spike_pass_but_a_leak_fails() {
        assert!(passes(|second| second.min(30), |second| second));
        assert!(passes(|second| if second == 80 { 900 } else { 100 }, |second| second));
        assert!(!passes(|second| 100 + second / 3, |second| second));
    }

    #[test]
    fn a_flat_run_fails_if_its_work_stopped() {
        assert!(!passes(|_| 100, |second| second.min(70)));
    }
}
