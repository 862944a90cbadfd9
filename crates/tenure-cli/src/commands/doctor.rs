//! `doctor`.

use serde_json::json;
use tenure::basis::{Finding, Level};
use tenure::{Escaped, LeaseConfig};

use crate::failure::{self, Result};
use crate::output;
use crate::settings::Settings;

/// A store that cannot be opened fails as it does for every command, with the cause and the remedy.
pub async fn doctor(settings: &Settings, config: LeaseConfig) -> Result<u8> {
    let findings = settings.open().await?.diagnose(config).await?;
    if settings.json {
        let entry = |it: &Finding| json!({ "check": it.check, "level": level(it), "found": it.found, "advice": it.advice });
        output::json(&findings.iter().map(entry).collect::<Vec<_>>())?;
    } else {
        output::table(["CHECK", "RESULT", "FOUND"], findings.iter().map(row))?;
    }
    let broken = findings.iter().any(|finding| finding.level == Level::Problem);
    Ok(if broken { failure::NO } else { failure::DONE })
}

fn level(finding: &Finding) -> &'static str {
    match finding.level {
        Level::Ok => "ok",
        Level::Warning => "warning",
        Level::Problem => "problem",
    }
}

fn row(finding: &Finding) -> [String; 3] {
    let advice =
        finding.advice.as_deref().map(|advice| format!("\nto change: {}", Escaped(advice)));
    let found = format!("{}{}", Escaped(&finding.found), advice.unwrap_or_default());
    [finding.check.to_owned(), level(finding).to_owned(), found]
}
