//! Answers about the store itself.

use serde::Serialize;
use tenure::basis::{Finding, Level};
use utoipa::ToSchema;

/// The result of one of the doctor's checks.
#[derive(Serialize, ToSchema)]
pub struct Diagnosis {
    check: &'static str,
    /// `ok`, `warning` or `problem`.
    pub level: &'static str,
    found: String,
    advice: Option<String>,
}

/// A new epoch has begun.
#[derive(Serialize, ToSchema)]
pub struct Restored {
    pub restored: bool,
}

impl Diagnosis {
    pub fn of(finding: &Finding) -> Self {
        let level = match finding.level {
            Level::Ok => "ok",
            Level::Warning => "warning",
            Level::Problem => "problem",
        };
        let (found, advice) = (finding.found.clone(), finding.advice.clone());
        Self { check: finding.check, level, found, advice }
    }
}
