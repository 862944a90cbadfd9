//! `handover` and `release`.

use tenure::{Cluster, Name};

use crate::answers::{self, Moved};
use crate::failure::{self, Failure, Result};
use crate::settings::Settings;
use crate::{log, output};

pub async fn handover(settings: &Settings, name: &Name, to: Option<Name>) -> Result<u8> {
    let (cluster, by) = (settings.open().await?, settings.operator());
    let moving = answers::hand_over(&cluster, name, None, to, &by);
    let moved = log::if_slow(moving, name_the_holder(&cluster, name)).await?;
    report(settings, &moved.map_err(|instead| Failure::new(failure::NO, instead))?, "moved to")
}

pub async fn release(settings: &Settings, name: &Name) -> Result<u8> {
    let (cluster, by) = (settings.open().await?, settings.operator());
    let ending = answers::release(&cluster, name, &by);
    let ended = log::if_slow(ending, name_the_holder(&cluster, name)).await?;
    report(settings, &ended, "was released by")
}

/// Says who has been asked for the lease, and has yet to let go.
pub async fn name_the_holder(cluster: &Cluster, name: &Name) {
    while let Ok(Some(lease)) = cluster.lease(name).await {
        if let Some(grant) = lease.grant.filter(|grant| grant.asked) {
            let holder = grant.holder.label();
            return log::info(format!(
                "waiting for {holder} to let go of '{name}', or run out of time"
            ));
        }
        tokio::time::sleep(log::SLOW).await;
    }
}

fn report(settings: &Settings, moved: &Moved, verb: &str) -> Result<u8> {
    output::answer(settings.json, moved, format!("'{}' {verb} {}", moved.name, moved.holder))?;
    Ok(failure::DONE)
}
