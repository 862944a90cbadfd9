//! `doctor`.

use tenure::LeaseConfig;
use tenure::basis::{Finding, Level};

use crate::answers::Diagnosis;
use crate::failure::{self, Result};
use crate::output;
use crate::settings::Settings;

/// A store that cannot be opened fails as it does for every command, with the cause and the remedy.
pub async fn doctor(settings: &Settings, config: LeaseConfig) -> Result<u8> {
    let findings = settings.open().await?.diagnose(config).await?;
    if settings.json {
        output::json(&findings.iter().map(Diagnosis::of).collect::<Vec<_>>())?;
    } else {
        output::table(["CHECK", "RESULT", "FOUND"], findings.iter().map(row))?;
    }
    let broken = findings.iter().any(|finding| finding.level == Level::Problem);
    Ok(if broken { failure::NO } else { failure::DONE })
}

fn row(finding: &Finding) -> [String; 3] {
    let advice = finding.advice.as_deref().map(|advice| format!("; to change: {advice}"));
    let found = format!("{}{}", finding.found, advice.unwrap_or_default());
    [finding.check.to_owned(), Diagnosis::of(finding).level.to_owned(), found]
}
