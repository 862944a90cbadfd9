//! `store restored` and `store schema`.

use std::path::Path;

use tenure::{LeaseConfig, Name};

use crate::answers::Restored;
use crate::failure::{self, Failure, Result};
use crate::output;
use crate::settings::Settings;

pub async fn restored(settings: &Settings, longest: Option<LeaseConfig>) -> Result<u8> {
    if let Some(path) = settings.store.strip_prefix("sqlite:").filter(|it| !Path::new(it).exists())
    {
        return Err(Failure::usage(format!("{path} does not exist, so it was not restored")));
    }
    let cluster = settings.open().await?;
    if let Some(config) = longest {
        // Joining is what records a duration as in use.
        cluster.join(&settings.label, config).await?.leave().await?;
    }
    cluster.store().restored().await?;
    if settings.json {
        output::json(&Restored { restored: true })?;
    } else {
        output::line("A new epoch has begun. Each cluster grants again after its longest lease.")?;
    }
    Ok(failure::DONE)
}

#[cfg(feature = "postgres")]
pub fn schema(role: Option<&Name>) -> Result<u8> {
    output::line(tenure::Store::postgres_schema(role)).and(Ok(failure::DONE))
}

#[cfg(not(feature = "postgres"))]
pub fn schema(_: Option<&Name>) -> Result<u8> {
    Err(Failure::usage("this build lacks PostgreSQL; add the feature 'postgres'"))
}
