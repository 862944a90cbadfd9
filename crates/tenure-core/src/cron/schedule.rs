//! When a job runs: the time fields of a crontab line, with the meaning that Vixie cron gives them.
//!
//! `croner` searches the calendar. It is handed a canonical form of the fields, because it accepts
//! more than cron does, and because two of cron's rules hang on whether a field *begins* with `*`:
//!
//! - If a day field does, a day must match both day fields. Otherwise either is enough.
//! - If the minute or the hour does, the job follows the clock through a change of daylight saving
//!   time. Otherwise it runs once: at the end of a skipped hour, and in the first of a repeated one.

use std::fmt;
use std::sync::Arc;

use croner::Cron;
use croner::parser::{CronParser, FixedTimeRule};
use jiff::Timestamp;
use jiff::tz::TimeZone;

/// Time fields that cron would not take, or would silently never run.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct ScheduleError(String);

/// The instants at which a job runs. It is cheap to clone.
///
/// It is displayed as its canonical fields, which are the same for `mon-wed` and `1,2,3`, and which
/// [`Schedule::parse`] reads back. The zone is not part of that text.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Schedule {
    cron: Arc<Cron>,
    zone: TimeZone,
    /// Whether none of its months has any of its days. A search would go through millennia.
    is_never: bool,
}

impl Schedule {
    /// Reads five fields, six with the seconds first, or a word such as `@daily`. The fields are
    /// wall-clock time in `zone`.
    pub fn parse(text: &str, zone: TimeZone) -> Result<Self, ScheduleError> {
        let mut words: Vec<&str> = spell_out(text.trim())?.split_ascii_whitespace().collect();
        match words.len() {
            5 => words.insert(0, "0"),
            6 => {}
            count => return Err(ScheduleError(format!("{count} time fields instead of five"))),
        }
        let mut fields = Vec::new();
        for (unit, word) in UNITS.iter().zip(&words) {
            let refused = |why| ScheduleError(format!("bad {} {word:?}: {why}", unit.name));
            fields.push(unit.canonical(word).map_err(refused)?);
        }
        let starred = |index: usize| fields[index].starts_with('*');
        let follows_the_clock = starred(1) || starred(2);
        let both_days = starred(3) || starred(5);
        let parser =
            CronParser::builder().dom_and_dow(both_days).fixed_time_rule(if follows_the_clock {
                FixedTimeRule::NoWildcard
            } else {
                FixedTimeRule::All
            });
        let canonical = fields[usize::from(fields[0] == "0")..].join(" ");
        let cron = parser.build().parse(&canonical).map_err(|it| ScheduleError(it.to_string()))?;
        let (days, months) = (cron.pattern.days.values(), cron.pattern.months.values());
        let is_too_short = |&month: &u16| days[0] > MONTH_DAYS[usize::from(month) - 1];
        let is_never = both_days && months.iter().all(is_too_short);
        Ok(Self { cron: Arc::new(cron), zone, is_never })
    }

    /// The first instant later than `instant`; none for a day that never comes, as 30 February.
    pub fn next_after(&self, instant: Timestamp) -> Option<Timestamp> {
        if self.is_never {
            return None;
        }
        let whole = instant.as_second() - i64::from(instant.subsec_nanosecond() < 0);
        let from = Timestamp::from_second(whole).ok()?.to_zoned_datetime(self.zone.clone());
        self.cron.find_next_occurrence(&from, false).ok().map(|next| next.timestamp())
    }

    /// The zone whose wall clock the fields refer to.
    pub fn zone(&self) -> &TimeZone {
        &self.zone
    }

    /// The schedule in words.
    pub fn describe(&self) -> String {
        self.cron.pattern.describe().trim_end_matches('.').replacen("At every", "Every", 1)
    }
}

impl fmt::Display for Schedule {
    fn fmt(&self, to: &mut fmt::Formatter<'_>) -> fmt::Result {
        to.write_str(self.cron.as_str())
    }
}

fn spell_out(text: &str) -> Result<&str, ScheduleError> {
    Ok(match text.to_ascii_lowercase().as_str() {
        "@yearly" | "@annually" => "0 0 1 1 *",
        "@monthly" => "0 0 1 * *",
        "@weekly" => "0 0 * * 0",
        "@daily" | "@midnight" => "0 0 * * *",
        "@hourly" => "0 * * * *",
        other if other.starts_with('@') => {
            let known = "@hourly, @daily, @midnight, @weekly, @monthly, @yearly or @annually";
            return Err(ScheduleError(format!("{text:?} is not a schedule; try {known}")));
        }
        _ => text,
    })
}

/// What one time field counts.
struct Unit {
    name: &'static str,
    first: usize,
    last: usize,
    /// The names of the values from `first` on.
    names: &'static str,
}

const MONTHS: &str =
    "january february march april may june july august september october november december";
const MONTH_DAYS: [u16; 12] = [31, 29, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31];
const WEEKDAYS: &str = "sunday monday tuesday wednesday thursday friday saturday";

const UNITS: [Unit; 6] = [
    Unit { name: "second", first: 0, last: 59, names: "" },
    Unit { name: "minute", first: 0, last: 59, names: "" },
    Unit { name: "hour", first: 0, last: 23, names: "" },
    Unit { name: "day of the month", first: 1, last: 31, names: "" },
    Unit { name: "month", first: 1, last: 12, names: MONTHS },
    Unit { name: "day of the week", first: 0, last: 7, names: WEEKDAYS },
];

impl Unit {
    /// The one spelling of all that mean the same as `field`.
    fn canonical(&self, field: &str) -> Result<String, String> {
        let mut set = 0;
        for item in field.split(',') {
            set |= self.values(item)?;
        }
        let mut items = Vec::new();
        if field.starts_with('*') {
            // The widest `*/step` within the set; the last step is the first value alone.
            let stepped = |step| self.range(self.first, self.last, step);
            let step = (1..=self.last).find(|&step| stepped(step) & !set == 0);
            let step = step.unwrap_or(self.last + 1);
            set &= !stepped(step);
            items.push(if step == 1 { "*".to_owned() } else { format!("*/{step}") });
        }
        while set != 0 {
            let from = set.trailing_zeros();
            let to = from + (set >> from).trailing_ones() - 1;
            items.push(if from == to { from.to_string() } else { format!("{from}-{to}") });
            set &= u64::MAX << (to + 1);
        }
        Ok(items.join(","))
    }

    /// The values of one item of a list, as bits.
    fn values(&self, item: &str) -> Result<u64, String> {
        let (range, step) = item.split_once('/').map_or((item, None), |(a, b)| (a, Some(b)));
        let (from, to) = match range.split_once('-') {
            _ if range == "*" => (self.first, self.last),
            Some((from, to)) => (self.value(from)?, self.value(to)?),
            None if step.is_some() => {
                let from = self.value(range)?;
                return Err(format!("a step needs * or a range, such as {from}-{}", self.last));
            }
            None => (self.value(range)?, self.value(range)?),
        };
        let to = if self.names == WEEKDAYS && from > 0 && to == 0 { 7 } else { to };
        if from > to {
            return Err("a range cannot run backwards; write it as two".to_owned());
        }
        let step = step.map_or(Some(1), number).filter(|&step| step > 0);
        Ok(self.range(from, to, step.ok_or("a step is a number from 1 up")?))
    }

    fn range(&self, from: usize, to: usize, step: usize) -> u64 {
        let sunday_as_0 = |value| if self.names == WEEKDAYS { value % 7 } else { value };
        (from..=to).step_by(step).fold(0, |set, value| set | 1 << sunday_as_0(value))
    }

    fn value(&self, text: &str) -> Result<usize, String> {
        let is_it =
            |name: &str| text.eq_ignore_ascii_case(name) || text.eq_ignore_ascii_case(&name[..3]);
        let named = self.names.split_whitespace().position(is_it).map(|at| at + self.first);
        let Self { first, last, .. } = *self;
        named.or_else(|| number(text)).filter(|it| (first..=last).contains(it)).ok_or_else(|| {
            let or_name = self.names.get(..3).map(|it| format!(", or a name such as {it}"));
            format!("expected a number from {first} to {last}{}", or_name.unwrap_or_default())
        })
    }
}

fn number(text: &str) -> Option<usize> {
    text.parse().ok().filter(|_| !text.starts_with('+'))
}
