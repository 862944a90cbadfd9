//! `handover` and `release`.

use serde_json::json;
use tenure::{Cluster, Grant, Name, Successor};

use crate::failure::{self, Failure, Result};
use crate::settings::Settings;
use crate::{log, output};

pub async fn handover(settings: &Settings, name: &Name, to: Option<Name>) -> Result<u8> {
    let successor = to.clone().map_or(Successor::Next, Successor::Named);
    let cluster = settings.open().await?;
    let moved = cluster.hand_over(name, &successor).await?;
    record(settings, &cluster, name, "hand over").await;
    let Some(grant) = moved else {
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
    let cluster = settings.open().await?;
    let grant = cluster.revoke(name).await?;
    record(settings, &cluster, name, "release").await;
    report(settings, name, &grant, "was released by")
}

/// The lease has moved, so a history that cannot be written changes no result.
async fn record(settings: &Settings, cluster: &Cluster, name: &Name, verb: &str) {
    let what = format!("{verb} '{}'", name.as_str());
    if let Ok(controller) = cluster.controller()
        && let Err(error) = controller.record_request(name, &what, &settings.operator()).await
    {
        log::warn(format!("could not add this to the cluster's history: {error}"));
    }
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
