//! `handover` and `release`.

use serde_json::json;
use tenure::{Grant, Name, Successor};

use crate::failure::{self, Failure, Result};
use crate::output;
use crate::settings::Settings;

pub async fn handover(settings: &Settings, name: &Name, to: Option<Name>) -> Result<u8> {
    let successor = to.clone().map_or(Successor::Next, Successor::Named);
    let Some(grant) = settings.open().await?.hand_over(name, &successor).await? else {
        return Err(Failure::new(
            failure::NO,
            format!("'{name}' was let go, and nobody holds it now"),
        ));
    };
    let (label, id) = (grant.holder.label(), grant.holder.id().to_string());
    if let Some(wanted) = to.filter(|wanted| wanted != label && wanted.as_str() != id) {
        return Err(Failure::new(
            failure::NO,
            format!("'{name}' moved to {label}, not to {wanted}"),
        ));
    }
    report(settings, name, &grant, "moved to")
}

pub async fn release(settings: &Settings, name: &Name) -> Result<u8> {
    let grant = settings.open().await?.revoke(name).await?;
    report(settings, name, &grant, "was released by")
}

fn report(settings: &Settings, name: &Name, grant: &Grant, verb: &str) -> Result<u8> {
    let holder = grant.holder.label();
    if settings.json {
        output::json(&json!({ "name": name, "holder": holder, "token": grant.token }))?;
    } else {
        output::line(format!("'{name}' {verb} {holder}"))?;
    }
    Ok(failure::DONE)
}
