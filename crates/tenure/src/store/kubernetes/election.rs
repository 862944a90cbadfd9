//! A Lease's spec, as client-go's leader election reads and writes it.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use tenure_core::rules::WallTime;

use super::clock::SECOND;
use super::object::Object;
use super::place::digest;
use crate::basis::Profile;
use crate::store::documents::bodies::LeaseBody;
use crate::store::documents::{Renewal, Stranger, Tenancy, Ticket, Write};
use crate::{LeaseConfig, MemberId, Name};

/// client-go's default, for a holder that states no duration.
const USUAL_SECONDS: u64 = 15;

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Spec {
    holder_identity: Option<String>,
    lease_duration_seconds: Option<u64>,
    acquire_time: Option<String>,
    renew_time: Option<String>,
    lease_transitions: Option<i32>,
    #[serde(flatten)]
    rest: Map<String, Value>,
}

impl Spec {
    pub fn is_unused(&self) -> bool {
        self.holder().is_none() && self.rest.is_empty()
    }

    pub fn renews(&self, write: &Write) -> bool {
        matches!(&write.tenancy, Tenancy::Hold(member) if self.is_held_by(member.id))
    }

    pub fn apply(&mut self, write: &Write, now: WallTime) {
        let is_evicted = write.withdraw.iter().any(|it| Some(&*it.handle) == self.holder());
        match &write.tenancy {
            Tenancy::Hold(member) => self.hold(member, now),
            Tenancy::Vacate(member) if self.is_held_by(*member) => self.vacate(),
            _ if is_evicted => self.vacate(),
            _ => {}
        }
    }

    fn holder(&self) -> Option<&str> {
        self.holder_identity.as_deref().filter(|identity| !identity.is_empty())
    }

    fn is_held_by(&self, member: MemberId) -> bool {
        self.holder().is_some_and(|identity| identity.ends_with(&format!("_{member}")))
    }

    fn renewed_at(&self) -> Option<WallTime> {
        Some(self.renew_time.as_ref()?.parse::<Timestamp>().ok()?.as_microsecond())
    }

    fn hold(&mut self, member: &Profile, now: WallTime) {
        let time = Timestamp::from_microsecond(now).ok().map(|time| format!("{time:.6}"));
        let mut seconds = member.config.duration().as_micros().div_ceil(SECOND as u128) as u64;
        if !self.is_held_by(member.id) {
            // client-go takes a lease with its own identity for its own, and labels can repeat.
            self.holder_identity = Some(format!("{}_{}", member.label.as_str(), member.id));
            self.lease_transitions =
                Some(self.lease_transitions.map_or(0, |count| count.saturating_add(1)));
            self.acquire_time = time.clone();
        } else if self.renewed_at().is_some_and(|last| last / SECOND == now / SECOND) {
            // client-go compares whole seconds, so it may count from the start of this one.
            seconds += 1;
        }
        (self.renew_time, self.lease_duration_seconds) = (time, Some(seconds));
    }

    fn vacate(&mut self) {
        (self.holder_identity, self.lease_duration_seconds) = (Some(String::new()), Some(1));
    }
}

/// The holder of a lease, unless that is the member whom its document names.
pub fn stranger(object: &Object, now: WallTime) -> Option<Ticket> {
    let (spec, identity) = (&object.spec, object.spec.holder()?);
    let body = serde_json::from_slice::<LeaseBody>(object.body()).ok();
    if body.and_then(|body| body.holder()).is_some_and(|member| spec.is_held_by(member)) {
        return None;
    }
    let label = identity[..identity.floor_char_boundary(Name::MAX_BYTES)].replace('\0', " ");
    let at = spec.renewed_at().unwrap_or(0);
    let duration = Duration::from_secs(spec.lease_duration_seconds.unwrap_or(USUAL_SECONDS));
    // No challenger waits longer than the longest duration, so the clock must cover the rest.
    let age = Duration::from_micros(now.saturating_sub(at).max(0).unsigned_abs());
    let can_be_timed = duration <= LeaseConfig::MAX_DURATION || age > duration;
    let renewal = can_be_timed.then_some(Renewal { beat: at.unsigned_abs(), at, duration });
    Some(Ticket {
        id: MemberId::new(digest(&[&object.metadata.name, identity])),
        // The revision that made it the holder is not kept. This is steady, and is no grant's.
        number: -i64::from(spec.lease_transitions.unwrap_or(0)),
        handle: identity.to_owned(),
        stranger: Some(Stranger { label: Name::new(label).ok()?, renewal }),
    })
}
