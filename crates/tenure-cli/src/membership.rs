//! What every command that joins a cluster logs of its member.

use tenure::{Member, MemberEvent, format_duration};

use crate::log;

pub fn log_event(event: &MemberEvent) {
    match event {
        MemberEvent::HeartbeatMissed { remaining, .. } => {
            log::warn(format!(
                "missed a heartbeat; {} of validity left",
                format_duration(*remaining)
            ));
        }
        MemberEvent::StoreFailed(error) => log::warn(format!("{error}; trying again")),
        MemberEvent::LeaseLost { name, loss, .. } => log::warn(format!("lost '{name}': {loss}")),
        MemberEvent::Recovered => log::warn("the store answers again"),
        MemberEvent::Joined(_) => log::warn("joined the cluster again, at the end of the line"),
        _ => {}
    }
}

/// A failure here changes no result: the work is over, and the lease frees itself.
pub async fn leave(member: &Member) {
    if let Err(error) = member.leave().await {
        log::warn(format!("could not tell the store, so any lease is left to lapse: {error}"));
    }
}
