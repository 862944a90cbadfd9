//! `store restored` and `store schema`.

use tenure::{Name, Store};

use crate::answers::Restored;
use crate::failure::{self, Result};
use crate::output;
use crate::settings::Settings;

pub async fn restored(settings: &Settings) -> Result<u8> {
    Store::open(&settings.store).await?.restored().await?;
    if settings.json {
        output::json(&Restored { restored: true })?;
    } else {
        output::line("A new epoch has begun. Each cluster grants again after its longest lease.")?;
    }
    Ok(failure::DONE)
}

pub fn schema(role: Option<&Name>) -> Result<u8> {
    output::line(Store::postgres_schema(role)).and(Ok(failure::DONE))
}
