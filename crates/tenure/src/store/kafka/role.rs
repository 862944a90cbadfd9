//! One role as its records show it, and what that means for Tenure's members.
//!
//! No time that another client wrote decides anything: its lease has run out when this process has
//! itself seen the record stand still for as long as the record asks, and a grace.

use std::time::{Duration, Instant};

use tenure_core::rules::WallTime;

use super::layout::{self, Change, LeaseRecord, Signature};
use crate::basis::{Profile, Standing};
use crate::{Grant, Lease, LeaseConfig, MemberId, MemberInfo, Name, Token};

/// krabka's default. A registration does not say.
const STANDBY_DURATION: Duration = Duration::from_secs(30);

/// While the turn is another client's, a standby is told that it is too far back to bid.
const NOT_YET: Standing =
    Standing::Free { rank: 1_000_000, after: Some(Token::MAX), age: Duration::ZERO };

#[derive(Clone, Debug, Default)]
pub struct Role {
    lease: Option<Held>,
    /// The last holder, once it has resigned.
    resigned: Option<Sighting>,
    /// In the order of their offsets.
    roster: Vec<Sighting>,
}

#[derive(Clone, Debug)]
struct Held {
    record: LeaseRecord,
    /// The offset of the first of this holder's records that this process has read.
    since: i64,
    last: Sighting,
}

#[derive(Clone, Debug)]
struct Sighting {
    member: String,
    offset: i64,
    at: Instant,
}

impl Sighting {
    fn tombstone(&self) -> Change {
        Change::Registration { member: self.member.clone(), at: None }
    }
}

impl Held {
    fn duration(&self) -> Duration {
        let millis = self.record.deadline.saturating_sub(self.record.granted_at);
        Duration::from_millis(millis.clamp(0, i32::MAX.into()) as u64)
    }

    fn ends_at(&self) -> Instant {
        self.last.at + self.duration() + self.duration() / 20
    }
}

impl Role {
    pub fn apply(&mut self, change: Change, offset: i64, at: Instant) {
        match change {
            Change::Lease(Some(record)) => {
                let renewed = self.lease.take().filter(|it| it.record.member == record.member);
                let last = Sighting { member: record.member.clone(), offset, at };
                self.lease =
                    Some(Held { record, since: renewed.map_or(offset, |it| it.since), last });
            }
            Change::Lease(None) => {
                self.resigned = self.lease.take().map(|it| Sighting { offset, at, ..it.last });
            }
            // A transaction's records arrive at its commit, so after some with later offsets.
            Change::Registration { member, at: registered } => {
                self.roster.retain(|it| it.member != member || it.offset > offset);
                self.roster.extend(registered.map(|_| Sighting { member, offset, at }));
            }
        }
    }

    pub fn is_empty(&self) -> bool {
        self.lease.is_none() && self.roster.is_empty()
    }

    /// The member of the lease record.
    pub fn holder(&self) -> Option<&str> {
        self.lease.as_ref().map(|held| held.record.member.as_str())
    }
}

/// A [`Role`] at one moment, seen from one journal.
pub struct View {
    pub name: String,
    pub role: Role,
    pub signature: Signature,
    pub at: Instant,
    pub clock: WallTime,
    pub stagger: Duration,
}

impl View {
    fn foreign_lease(&self) -> Option<&Held> {
        self.role.lease.as_ref().filter(|held| !self.signature.is_on(&held.record.member))
    }

    /// The other client that may still be holding the role.
    pub fn foreign_holder(&self) -> Option<MemberInfo> {
        self.foreign_lease().filter(|held| self.at < held.ends_at()).map(|it| self.holder_info(it))
    }

    /// Other clients' registrations up to that of `member`, or all if it has none.
    fn before<'a>(&'a self, member: &'a str) -> impl Iterator<Item = &'a Sighting> {
        let earlier = self.role.roster.iter().take_while(move |it| it.member != member);
        earlier.filter(|it| !self.signature.is_on(&it.member))
    }

    /// A holder's own registration gives it no place in line.
    fn standbys_before<'a>(&'a self, member: &'a str) -> impl Iterator<Item = &'a Sighting> {
        let holder = self.role.lease.as_ref().map(|it| &it.last).or(self.role.resigned.as_ref());
        self.before(member).filter(move |it| {
            holder.is_none_or(|holder| holder.member != it.member || holder.offset < it.offset)
        })
    }

    pub fn has_foreign_standby_before(&self, member: &str) -> bool {
        self.standbys_before(member).next().is_some()
    }

    /// Whether the role, if free, is still being left to other clients that came before `member`.
    pub fn is_anothers_turn(&self, member: &str) -> bool {
        let ended = self.role.lease.as_ref().map(Held::ends_at);
        let vacated = ended.or(self.role.resigned.as_ref().map(|it| it.at));
        let Some(registered) = self.standbys_before(member).map(|it| it.at).max() else {
            return false;
        };
        let rank = u32::try_from(self.standbys_before(member).count()).unwrap_or(u32::MAX);
        self.at < vacated.map_or(registered, |it| it.max(registered)) + self.stagger * rank
    }

    /// Tombstones for the other clients that `member` passes. A registration has no heartbeat, so a
    /// dead one would cost a stagger for ever. A live client registers again, at the end.
    pub fn passed_by(&self, member: &str) -> Vec<Change> {
        self.before(member).map(Sighting::tombstone).collect()
    }

    /// Tombstones for the members of this journal that are registered, and not among the living.
    pub fn left_by_the_dead(&self, mut is_alive: impl FnMut(MemberId) -> bool) -> Vec<Change> {
        let is_dead =
            |it: &&Sighting| self.signature.id_of(&it.member).is_some_and(|id| !is_alive(id));
        self.role.roster.iter().filter(is_dead).map(Sighting::tombstone).collect()
    }

    /// What `member` is told, when the journal alone would say `standing`.
    pub fn standing(&self, member: &str, standing: Standing) -> Standing {
        match (self.foreign_holder(), standing) {
            (Some(holder), _) => Standing::Behind(holder),
            (None, Standing::Free { .. }) if self.is_anothers_turn(member) => NOT_YET,
            (None, standing) => standing,
        }
    }

    /// The journal's `lease`, with the other clients in it.
    pub fn lease(&self, name: &Name, lease: Option<Lease>) -> Option<Lease> {
        let empty =
            || Lease { name: name.clone(), grant: None, predecessor: None, standbys: vec![] };
        let mut lease = lease.unwrap_or_else(empty);
        if let Some(held) = self.foreign_lease() {
            let holder = self.holder_info(held);
            let token = Token::try_from(held.since + 1).unwrap_or(Token::MAX);
            if lease.grant.is_none() || !holder.is_overdue() {
                lease.grant =
                    Some(Grant { holder, token, value: None, asked: false, affirmed: true });
            }
        }
        let mut foreign = self.standbys_before("").map(|it| self.info(it, STANDBY_DURATION));
        let mut placed = 0;
        for own in std::mem::take(&mut lease.standbys) {
            let ahead = self.standbys_before(&self.signature.member(&own.profile)).count();
            lease.standbys.extend(foreign.by_ref().take(ahead.saturating_sub(placed)));
            lease.standbys.push(own);
            placed = placed.max(ahead);
        }
        lease.standbys.extend(foreign);
        (lease.grant.is_some() || !lease.standbys.is_empty()).then_some(lease)
    }

    fn holder_info(&self, held: &Held) -> MemberInfo {
        let age = self.clock.abs_diff(held.record.granted_at.saturating_mul(1000));
        MemberInfo { age: Duration::from_micros(age), ..self.info(&held.last, held.duration()) }
    }

    fn info(&self, seen: &Sighting, duration: Duration) -> MemberInfo {
        let digest = layout::digest(&self.name, &seen.member);
        let id = MemberId::new(u128::from_be_bytes(std::array::from_fn(|index| digest[index])));
        let label = Name::new(&seen.member).or_else(|_| Name::new("unnamed")).expect("a name");
        let duration = duration.clamp(LeaseConfig::MIN_DURATION, LeaseConfig::MAX_DURATION);
        let config = LeaseConfig::new(duration, duration / 3, duration / 6).expect("in range");
        let profile = Profile { id, label, config, process: None };
        MemberInfo { profile, beat: seen.offset as u64, age: Duration::ZERO, foreign: true }
    }
}
