//! `store restored` and `store schema`.

use std::path::Path;

use tenure::{LeaseConfig, Name, StoreKind};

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
    let sentence = "A new epoch has begun. Each cluster grants again after its longest lease.";
    output::answer(settings.json, &Restored { restored: true }, sentence)?;
    Ok(failure::DONE)
}

/// What prints the SQL of each store that this build has.
const SCHEMAS: &[(StoreKind, Script)] = &[
    #[cfg(feature = "mysql")]
    (StoreKind::MYSQL, tenure::Store::mysql_schema),
    #[cfg(feature = "postgres")]
    (StoreKind::POSTGRES, tenure::Store::postgres_schema),
];

type Script = fn(Option<&Name>) -> String;

pub fn schema(role: Option<&Name>, mysql: bool) -> Result<u8> {
    let kind = if mysql { StoreKind::MYSQL } else { StoreKind::POSTGRES };
    let Some((_, script)) = SCHEMAS.iter().find(|(it, _)| *it == kind) else {
        let message = format!("this build lacks {}; add the feature '{}'", kind.name, kind.feature);
        return Err(Failure::usage(message));
    };
    output::line(script(role)).and(Ok(failure::DONE))
}
