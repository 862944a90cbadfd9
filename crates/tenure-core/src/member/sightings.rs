//! Timing other members' silence.

use std::collections::BTreeMap;

use crate::basis::MemberInfo;
use crate::{MemberId, Moment};

/// For each watched member, when it may be ended and on what condition.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Sightings(BTreeMap<MemberId, Sighting>);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Sighting {
    /// The beat that must not have moved; `None` when the member's end is certain.
    beat: Option<u64>,
    end_at: Moment,
}

impl Sightings {
    /// Notes a member as an answer that arrived at `now` shows it.
    pub fn observe(&mut self, now: Moment, member: &MemberInfo) {
        let end_at = member.profile.config.timing(now).challenge_at(0);
        let fresh = Sighting { beat: Some(member.beat), end_at };
        let sighting = self.0.entry(member.id()).or_insert(fresh);
        if sighting.beat.is_some_and(|beat| beat < member.beat) {
            *sighting = fresh;
        }
    }

    /// Notes that `member` can be ended from `end_at`, whatever its beat.
    pub fn condemn(&mut self, member: MemberId, end_at: Moment) {
        self.0.insert(member, Sighting { beat: None, end_at });
    }

    /// Whether `member` is being watched.
    pub fn contains(&self, member: MemberId) -> bool {
        self.0.contains_key(&member)
    }

    /// A member to end now, with the beat on which that is conditional.
    pub fn due(&self, now: Moment) -> Option<(MemberId, Option<u64>)> {
        let due = self.0.iter().filter(|(_, sighting)| sighting.end_at <= now);
        due.min_by_key(|(_, sighting)| sighting.end_at).map(|(id, sighting)| (*id, sighting.beat))
    }

    /// When the next member is due.
    pub fn next_due(&self) -> Option<Moment> {
        self.0.values().map(|sighting| sighting.end_at).min()
    }

    /// Stops watching `member` once the store has answered the attempt to end it at `beat`.
    pub fn settle(&mut self, member: MemberId, beat: Option<u64>) {
        if self.0.get(&member).is_some_and(|sighting| sighting.beat == beat) {
            self.0.remove(&member);
        }
    }

    pub(super) fn has_moved(&self, member: &MemberInfo) -> bool {
        let seen = self.0.get(&member.id()).and_then(|sighting| sighting.beat);
        seen.is_some_and(|beat| beat < member.beat)
    }

    pub(super) fn is_condemned(&self, member: MemberId) -> bool {
        self.0.get(&member).is_some_and(|sighting| sighting.beat.is_none())
    }

    /// A beat that was seen in another history proves nothing in this one.
    pub(super) fn forget_beats(&mut self) {
        self.0.retain(|_, sighting| sighting.beat.is_none());
    }

    pub(super) fn keep_only_certain(&mut self, end_at: Moment) {
        self.forget_beats();
        self.0.values_mut().for_each(|sighting| sighting.end_at = end_at);
    }
}
