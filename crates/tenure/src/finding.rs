//! What an examination of a store reports.

/// The result of one check.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Finding {
    /// What was checked.
    pub check: &'static str,
    /// How it stands.
    pub level: Level,
    /// What was found.
    pub found: String,
    /// What to change, unless all is well.
    pub advice: Option<String>,
}

/// How much a [`Finding`] matters.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Level {
    /// Nothing to change.
    Ok,
    /// Tenure works, with a cost or a risk.
    Warning,
    /// Tenure does not work, or cannot keep its promises.
    Problem,
}

impl Finding {
    /// A finding of [`Level::Ok`].
    pub fn ok(check: &'static str, found: impl Into<String>) -> Self {
        Self { check, level: Level::Ok, found: found.into(), advice: None }
    }

    /// A finding of [`Level::Warning`].
    pub fn warning(
        check: &'static str,
        found: impl Into<String>,
        advice: impl Into<String>,
    ) -> Self {
        Self { level: Level::Warning, advice: Some(advice.into()), ..Self::ok(check, found) }
    }

    /// A finding of [`Level::Problem`].
    pub fn problem(
        check: &'static str,
        found: impl Into<String>,
        advice: impl Into<String>,
    ) -> Self {
        Self { level: Level::Problem, ..Self::warning(check, found, advice) }
    }

    /// Judges the store's time against this host's, read before and after it. All are in seconds.
    #[cfg(any(feature = "mysql", feature = "postgres"))]
    pub(crate) fn of_clock(before: f64, theirs: f64, after: f64) -> Self {
        let ahead = theirs - theirs.clamp(before.min(after), after);
        if ahead.abs() < 1.0 {
            return Self::ok("clock", "the store's is within a second of this host's");
        }
        let side = if ahead > 0.0 { "ahead of" } else { "behind" };
        let found = format!("the store's is {:.0}s {side} this host's", ahead.abs());
        let advice = "run NTP on both; leases are safe, but schedules and logs mislead";
        Self::warning("clock", found, advice)
    }
}
