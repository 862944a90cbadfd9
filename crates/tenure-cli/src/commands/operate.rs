//! `handover` and `release`.

use tenure::Name;

use crate::answers::{self, Moved};
use crate::failure::{self, Failure, Result};
use crate::output;
use crate::settings::Settings;

pub async fn handover(settings: &Settings, name: &Name, to: Option<Name>) -> Result<u8> {
    let moved = answers::hand_over(&settings.open().await?, name, to, &settings.operator()).await?;
    report(settings, &moved.map_err(|instead| Failure::new(failure::NO, instead))?, "moved to")
}

pub async fn release(settings: &Settings, name: &Name) -> Result<u8> {
    let ended = answers::release(&settings.open().await?, name, &settings.operator()).await?;
    report(settings, &ended, "was released by")
}

fn report(settings: &Settings, moved: &Moved, verb: &str) -> Result<u8> {
    if settings.json {
        output::json(moved)?;
    } else {
        output::line(format!("'{}' {verb} {}", moved.name, moved.holder))?;
    }
    Ok(failure::DONE)
}
