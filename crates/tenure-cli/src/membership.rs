//! What every command that joins a cluster logs of its member.

use tenure::{LeaseConfig, Member, MemberEvent, format_duration};

use crate::log;

/// Says so if the store gave `member` a shorter duration than it `wanted`.
pub fn log_timings(member: &Member, wanted: LeaseConfig) {
    if member.config().duration() < wanted.duration() {
        log::info(format!(
            "the store's sessions are too short for a ttl of {}, so it is {}",
            format_duration(wanted.duration()),
            format_duration(member.config().duration())
        ));
    }
}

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
