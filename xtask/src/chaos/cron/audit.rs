//! Comparing what the commands say of their starts with what the ledger says.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::time::Duration;

use tenure::cron::{Outcome, RunRecord};

use super::crontab::{self, JOBS, Start};
use crate::chaos::workload::Audit;

/// No command takes this many seconds, nor does a tick wait so long in a sound cluster.
const LONGEST_OPEN: i64 = 8;

/// Judges all starts, and the ticks of the seconds in `span`.
pub fn judge(
    starts: &[Start],
    records: &[RunRecord],
    span: RangeInclusive<i64>,
    faulty: Duration,
) -> Audit {
    let mut audit = Audit::default();
    let (mut outcomes, mut ticks) = (BTreeMap::<_, usize>::new(), 0);
    for (job, ..) in crontab::jobs() {
        let own: Vec<_> = records.iter().filter(|record| record.job == job.as_str()).collect();
        let started: Vec<_> = starts.iter().filter(|start| start.job == job).collect();
        audit.violations.extend(compare(&started, &own, *span.end()));
        for tick in span.clone() {
            ticks += 1;
            match account(&own, tick) {
                Some(record) => *outcomes.entry(record.outcome).or_default() += 1,
                None => audit.violations.push(format!("unexplained tick: '{job}' at {tick}")),
            }
        }
    }
    let succeeded = outcomes.get(&Outcome::Succeeded).copied().unwrap_or_default();
    let due = JOBS * faulty.as_secs() as usize;
    for (what, count, least) in [("ticks", ticks, due), ("successes", succeeded, due / 4)] {
        if count < least {
            audit.violations.push(format!("too little work: {count} of {least} {what}"));
        }
    }
    audit.work = vec![("commands started".into(), starts.len()), ("ticks".into(), ticks)];
    audit.work.extend(outcomes.into_iter().map(|(outcome, count)| (format!("  {outcome}"), count)));
    audit
}

/// An entry of the tick's own comes before one that stands for many.
fn account<'a>(records: &[&'a RunRecord], tick: i64) -> Option<&'a RunRecord> {
    let covering = records.iter().copied().filter(|record| {
        let last = record.through.unwrap_or(record.scheduled);
        (record.scheduled.as_second()..=last.as_second()).contains(&tick)
    });
    covering.min_by_key(|record| record.through.is_some())
}

/// Of one job.
fn compare(starts: &[&Start], records: &[&RunRecord], end: i64) -> Vec<String> {
    let (mut violations, mut seen) = (Vec::new(), BTreeMap::new());
    let attempts = records.iter().flat_map(|record| record.earlier.iter().chain([*record]));
    let attempts: BTreeMap<_, _> =
        attempts.map(|it| ((it.scheduled.as_second(), it.attempt), it)).collect();
    for start in starts {
        let attempt = (start.tick, start.attempt);
        if let Some(first) = seen.insert(attempt, start) {
            violations.push(format!("double start: {first:?} and {start:?}"));
        }
        let node = attempts.get(&attempt).and_then(|record| record.node.as_ref());
        if node.is_none_or(|node| *node != start.node.as_str()) {
            violations.push(format!("unrecorded start: {start:?} is {:?}", attempts.get(&attempt)));
        }
    }
    for (attempt, record) in attempts {
        let since = record.started.unwrap_or(record.scheduled).as_second();
        match record.outcome {
            Outcome::Succeeded if !seen.contains_key(&attempt) => {
                violations.push(format!("false success: {record}"));
            }
            Outcome::Waiting | Outcome::Running if since < end - LONGEST_OPEN => {
                violations.push(format!("stuck: {record}"));
            }
            _ => {}
        }
    }
    violations
}
