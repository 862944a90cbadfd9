//! `owner`, `check` and `leases`.

use tenure::{Lease, Name, format_duration};

use crate::answers::{self, LeaseSummary, state};
use crate::failure::{self, Failure, Result};
use crate::output;
use crate::settings::Settings;

pub async fn owner(settings: &Settings, name: &Name) -> Result<u8> {
    let lease = answers::lease(&settings.open().await?, name).await?;
    if settings.json {
        output::json(&LeaseSummary::of(&lease))?;
        return Ok(if lease.owner().is_some() { failure::DONE } else { failure::NO });
    }
    match lease.grant.map(|grant| grant.holder) {
        None => Err(tenure::Error::NotHeld(name.clone()).into()),
        Some(holder) if holder.is_overdue() => {
            let (label, age) = (holder.label(), format_duration(holder.age));
            Err(Failure::new(
                failure::NO,
                format!("'{name}' is overdue: {label} has been silent for {age}"),
            ))
        }
        Some(holder) => output::line(holder.label()).and(Ok(failure::DONE)),
    }
}

pub async fn check(settings: &Settings, name: &Name, number: u64) -> Result<u8> {
    let checked = answers::check(&settings.open().await?, name, number).await?;
    if settings.json {
        output::json(&checked)?;
    }
    Ok(if checked.live { failure::DONE } else { failure::NO })
}

/// Without a line `etcdctl txn` would misread what follows, so a failure gets one that never holds.
#[cfg(feature = "etcd")]
pub async fn comparison(settings: &Settings, name: &Name, token: tenure::Token) -> Result<u8> {
    let fence: Result<_> =
        async { Ok(tenure::etcd::fence(&settings.open().await?, name, token).await?) }.await;
    match &fence {
        Ok(fence) if settings.json => output::json(&fence.as_ref().map(
            |it| serde_json::json!({ "key": it.key, "create_revision": it.create_revision }),
        ))?,
        Err(_) if settings.json => {}
        Ok(Some(fence)) => output::line(fence)?,
        _ => output::line(r#"create("stale") = "-1""#)?,
    }
    Ok(if fence?.is_some() { failure::DONE } else { failure::NO })
}

pub async fn leases(settings: &Settings) -> Result<u8> {
    let leases = settings.open().await?.leases().await?;
    if settings.json {
        output::json(&leases.iter().map(LeaseSummary::of).collect::<Vec<_>>())?;
    } else {
        let advice = format!("No lease is held or awaited in the cluster '{}'.", settings.cluster);
        output::listing(
            ["NAME", "STATE", "HOLDER", "TOKEN", "STANDBYS"],
            leases.iter().map(row),
            &advice,
        )?;
    }
    Ok(failure::DONE)
}

fn row(lease: &Lease) -> [String; 5] {
    let grant = lease.grant.as_ref();
    let standbys: Vec<_> = lease.roster().map(|standby| standby.label().to_string()).collect();
    [
        lease.name.to_string(),
        state(lease).to_owned(),
        grant.map(|grant| grant.holder.label().to_string()).unwrap_or_default(),
        grant.map(|grant| grant.token.to_string()).unwrap_or_default(),
        standbys.join(", "),
    ]
}
