//! Statistics, and the table.

use std::fmt;
use std::fs;
use std::time::Duration;

use anyhow::Result;
use serde::{Deserialize, Serialize};

pub const HEADER: &str =
    "| measure | Tenure | beside | ratio | target | holds |\n|---|---|---|---|---|---|";

/// One line of the table.
#[derive(Deserialize, Serialize)]
pub struct Figure {
    pub what: String,
    pub tenure: String,
    /// The peer's name and result.
    pub beside: Option<String>,
    pub ratio: Option<f64>,
    /// The target, and whether it holds.
    pub target: Option<(String, bool)>,
    /// The target as a number, if it is one for the ratio. Such a figure is in the chart.
    pub goal: Option<Goal>,
}

#[derive(Clone, Copy, Deserialize, Serialize)]
pub enum Goal {
    AtLeast(f64),
    AtMost(f64),
}

impl Figure {
    pub fn new(what: impl Into<String>, tenure: impl fmt::Display) -> Self {
        Self {
            what: what.into(),
            tenure: tenure.to_string(),
            beside: None,
            ratio: None,
            target: None,
            goal: None,
        }
    }

    /// Tenure's times beside a peer's, with the ratio of their medians.
    pub fn race(what: impl Into<String>, tenure: &Times, peer: &str, theirs: &Times) -> Self {
        let ratio = Some(tenure.median().div_duration_f64(theirs.median()));
        Self { ratio, ..Self::new(what, tenure).beside(format!("{peer}: {theirs}")) }
    }

    /// Tenure's rates beside a peer's, with the ratio of their medians.
    pub fn rates(what: impl Into<String>, tenure: &Rates, peer: &str, theirs: &Rates) -> Self {
        let ratio = Some(tenure.median() / theirs.median());
        Self { ratio, ..Self::new(what, tenure).beside(format!("{peer}: {theirs}")) }
    }

    pub fn beside(self, peer: String) -> Self {
        Self { beside: Some(peer), ..self }
    }

    pub fn target(self, target: impl Into<String>, holds: bool) -> Self {
        Self { target: Some((target.into(), holds)), ..self }
    }

    pub fn within_times(self, limit: f64) -> Self {
        let holds = self.ratio.is_some_and(|ratio| ratio <= limit);
        Self { goal: Some(Goal::AtMost(limit)), ..self }
            .target(format!("within {limit} times"), holds)
    }

    pub fn at_least(self, least: f64) -> Self {
        let holds = self.ratio.is_some_and(|ratio| ratio >= least);
        Self { goal: Some(Goal::AtLeast(least)), ..self }
            .target(format!("at least {least} times"), holds)
    }

    /// As [`Figure::at_least`], for Tenure beside itself, which the chart leaves out.
    pub fn keeps(self, least: f64) -> Self {
        Self { goal: None, ..self.at_least(least) }
    }
}

/// One or more rounds of the same work, each as so many a second.
#[derive(Default)]
pub struct Rates(Vec<f64>);

impl Rates {
    pub fn add(&mut self, rate: f64) {
        self.0.insert(self.0.partition_point(|lower| *lower < rate), rate);
    }

    pub fn median(&self) -> f64 {
        self.0[(self.0.len() - 1) / 2].midpoint(self.0[self.0.len() / 2])
    }
}

impl fmt::Display for Rates {
    fn fmt(&self, to: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(to, "{:.0} a second, worst {:.0}", self.median(), self.0[0])
    }
}

/// One or more measurements of the same thing.
#[derive(Default)]
pub struct Times(Vec<Duration>);

impl Times {
    pub fn add(&mut self, time: Duration) {
        self.0.insert(self.0.partition_point(|shorter| *shorter < time), time);
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn median(&self) -> Duration {
        (self.0[(self.len() - 1) / 2] + self.0[self.len() / 2]) / 2
    }

    pub fn worst(&self) -> Duration {
        self.percentile(100)
    }

    /// By nearest rank.
    pub fn percentile(&self, percent: usize) -> Duration {
        self.0[(self.len() * percent).div_ceil(100) - 1]
    }
}

impl FromIterator<Duration> for Times {
    fn from_iter<I: IntoIterator<Item = Duration>>(times: I) -> Self {
        let mut times = Vec::from_iter(times);
        times.sort_unstable();
        Self(times)
    }
}

impl fmt::Display for Times {
    fn fmt(&self, to: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(to, "median {}, ", time(self.median()))?;
        // Of fewer, it is the worst.
        if self.len() >= 20 {
            write!(to, "p95 {}, ", time(self.percentile(95)))?;
        }
        write!(to, "worst {} of {}", time(self.worst()), self.len())
    }
}

pub fn time(time: Duration) -> String {
    match time.as_secs_f64() {
        seconds if seconds < 1.0 => format!("{:.1} ms", seconds * 1000.0),
        seconds => format!("{seconds:.3} s"),
    }
}

/// A line of Markdown.
impl fmt::Display for Figure {
    fn fmt(&self, to: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { what, tenure, beside, ratio, target, .. } = self;
        let beside = beside.as_deref().unwrap_or_default();
        let ratio = ratio
            .map_or(String::new(), |ratio| format!("{ratio:.*}", if ratio < 0.1 { 4 } else { 2 }));
        let (target, holds) = target
            .as_ref()
            .map_or(("", ""), |(target, holds)| (target, if *holds { "yes" } else { "**no**" }));
        write!(to, "| {what} | {tenure} | {beside} | {ratio} | {target} | {holds} |")
    }
}

pub fn table(figures: &[Figure]) -> String {
    figures.iter().fold(HEADER.to_owned(), |table, figure| format!("{table}\n{figure}"))
}

pub fn load() -> Result<String> {
    Ok(fs::read_to_string("/proc/loadavg")?.split(' ').next().unwrap_or_default().to_owned())
}

pub fn machine() -> Result<String> {
    let processors = fs::read_to_string("/proc/cpuinfo")?;
    let model =
        processors.lines().find_map(|line| line.strip_prefix("model name")?.split_once(": "));
    let (model, cores) =
        (model.map_or("a processor", |it| it.1), std::thread::available_parallelism()?);
    let kernel = rustix::system::uname().release().to_string_lossy().into_owned();
    let build = if cfg!(debug_assertions) {
        " The library and the advisory lock's client are unoptimised."
    } else {
        ""
    };
    Ok(format!("{cores} cores of {model}, Linux {kernel}.{build}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn times(millis: impl IntoIterator<Item = u64>) -> Times {
        let mut times = Times::default();
        millis.into_iter().for_each(|it| times.add(Duration::from_millis(it)));
        times
    }

    #[test]
    fn statistics_do_not_depend_on_the_order() {
        assert_eq!(
            times((1..=40).rev()).to_string(),
            "median 20.5 ms, p95 38.0 ms, worst 40.0 ms of 40"
        );
        assert_eq!(times([9, 1500, 2]).to_string(), "median 9.0 ms, worst 1.500 s of 3");
    }

    #[test]
    fn a_missed_target_is_shown() {
        let race = |ours| Figure::race("x", &times([ours]), "peer", &times([2])).within_times(4.0);
        assert!(table(&[race(8)]).ends_with("| 4.00 | within 4 times | yes |"));
        assert!(table(&[race(9)]).ends_with("| 4.50 | within 4 times | **no** |"));
    }
}
