//! A draft's documents, as the tables that the rules work on.

use std::time::Duration;

use tenure_core::rules::{
    ClusterRow, LeaseRow, MemberRow, StoreRow, Stored, Tables, TurnRow, WallTime,
};

use super::PART;
use super::backend::{Election, Key, Ticket};
use super::bodies::{self, AsksBody, GrantBody, MemberBody, StakesBody};
use super::draft::Draft;
use crate::basis::{PAGE, Profile};
use crate::records::{Record, Scan};
use crate::store::kind::lacking;
use crate::{Capability, LeaseConfig, MemberId, Name, Token};

/// How long a silent member's session may outlast its duration.
const SESSION_SLACK: Duration = Duration::from_secs(5);

impl Draft<'_> {
    fn stranger(&self, ticket: &Ticket) -> Option<MemberRow> {
        let stranger = ticket.stranger.as_ref()?;
        let (least, most) = (LeaseConfig::MIN_DURATION, LeaseConfig::MAX_DURATION);
        let duration = stranger.renewal.map_or(most, |it| it.duration.clamp(least, most));
        let config = LeaseConfig::from_duration(duration).expect("it is in range");
        Some(MemberRow {
            profile: Profile {
                id: ticket.id,
                label: stranger.label.clone(),
                config,
                process: None,
            },
            beat: stranger.renewal.map_or(0, |renewal| renewal.beat),
            beat_at: stranger.renewal.map_or(self.now, |renewal| renewal.at),
            seq: 0,
            epoch: self.store.epoch,
        })
    }

    /// A session would have ended long before its heartbeat was this old, so the clocks differ.
    fn allow_for_skew(&self, body: MemberBody) -> MemberBody {
        let found = self.used.get(&Key::Member(body.profile.id));
        let age = Duration::from_micros(self.now.abs_diff(body.beat_at));
        let is_skewed = age > body.profile.config.duration() + SESSION_SLACK
            && found.is_some_and(|found| !found.tickets.is_empty())
            && Some(body.profile.id) != self.viewer;
        MemberBody { beat_at: if is_skewed { self.now } else { body.beat_at }, ..body }
    }

    /// The viewer's stakes, if they can all end in one commit.
    fn few_stakes(&self) -> Option<&StakesBody> {
        let few = |it: &&StakesBody| !it.overflowed && it.held.len() + it.awaited.len() <= PART;
        self.stakes.as_ref().filter(few).filter(|_| self.backend.election() == Election::Tickets)
    }
}

impl Tables for Draft<'_> {
    fn store(&mut self) -> Stored<StoreRow> {
        Ok(StoreRow { last_number: self.last_number(), epoch: self.store.epoch })
    }

    /// The numbers that the rules mint are not kept: tokens come from revisions, and places from
    /// the order of a line.
    fn put_store(&mut self, row: &StoreRow) -> Stored<()> {
        if row.epoch != self.store.epoch {
            (self.store.epoch, self.store.base) = (row.epoch, row.epoch.0);
        }
        Ok(())
    }

    fn cluster(&mut self) -> Stored<Option<ClusterRow>> {
        self.get(Key::Cluster)
    }

    fn put_cluster(&mut self, row: &ClusterRow) -> Stored<()> {
        self.put(Key::Cluster, Some(row));
        Ok(())
    }

    fn member(&mut self, id: MemberId) -> Stored<Option<MemberRow>> {
        if let Some(ticket) = self.strangers.get(&id) {
            return Ok(self.stranger(ticket));
        }
        let body = self.member_body(id)?;
        let body = body.map(|body| self.allow_for_skew(body));
        let is_viewer = Some(id) == self.viewer;
        let seq = self.stakes.as_ref().filter(|it| is_viewer && !it.ended).map(|it| it.seq);
        let body = body.filter(|_| seq.is_some() || !is_viewer || !self.needs_stakes);
        Ok(body.map(|MemberBody { profile, beat, beat_at, epoch, .. }| MemberRow {
            profile,
            beat,
            beat_at,
            seq: seq.unwrap_or(0),
            epoch,
        }))
    }

    fn members(&mut self) -> Stored<Vec<MemberRow>> {
        self.lacks_census |= self.known.census.is_none();
        let census = self.known.census.iter().flatten();
        census.filter_map(|&id| self.member(id).transpose()).collect()
    }

    fn put_member(&mut self, row: &MemberRow) -> Stored<()> {
        let MemberRow { profile, beat, beat_at, seq, epoch } = row.clone();
        let id = profile.id;
        let old = self.member_body(id)?.map(|old| old.incarnation);
        let incarnation = old.unwrap_or_else(|| u32::from_ne_bytes(crate::random()));
        let body = MemberBody { profile, incarnation, beat, beat_at, epoch };
        self.put(Key::Member(id), Some(&body));
        self.members.insert(id, Some(body));
        if self.known.writes_stakes {
            let stakes = StakesBody { seq, ended: false, ..self.stakes.take().unwrap_or_default() };
            self.put(Key::Stakes(id), Some(&stakes));
            self.stakes = Some(stakes);
        }
        Ok(())
    }

    /// Unless its stakes are few, only the member ends here. That frees its leases, which are tidied
    /// afterwards.
    fn delete_member(&mut self, id: MemberId) -> Stored<()> {
        // Opened while it is there, so that the rules see what they release.
        let few = self.few_stakes().cloned();
        for name in few.iter().flat_map(|stakes| stakes.held.iter().chain(&stakes.awaited)) {
            self.contest(name)?;
        }
        self.members.insert(id, None);
        self.delete(Key::Member(id));
        self.delete(Key::Asks(id));
        if few.is_none() {
            self.stakes.iter_mut().for_each(|stakes| stakes.ended = true);
        }
        self.put(Key::Stakes(id), self.stakes.clone().filter(|stakes| stakes.ended).as_ref());
        Ok(())
    }

    fn is_foreign(&self, id: MemberId) -> bool {
        self.strangers.contains_key(&id)
    }

    fn lease(&mut self, name: &Name) -> Stored<Option<LeaseRow>> {
        let (base, now, is_read) = (self.store.base, self.now, self.viewer.is_none());
        let contest = self.contest(name)?;
        let obstacle = contest.obstacle().filter(|_| is_read || contest.body.holder().is_none());
        let stranger = obstacle.and_then(|ticket| {
            Some(GrantBody {
                token: base + ticket.number,
                plus_revision: false,
                holder: Some((ticket.id, 0)),
                label: ticket.stranger.as_ref()?.label.clone(),
                predecessor: None,
                value: None,
                asked: false,
                changed_at: now,
            })
        });
        let Some(grant) = stranger.or_else(|| contest.body.grant.clone()) else { return Ok(None) };
        let GrantBody { label, predecessor, value, asked, changed_at, .. } = grant;
        let (token, member) = (bodies::token(grant.token)?, grant.holder.map(|(id, _)| id));
        let name = name.clone();
        Ok(Some(LeaseRow { name, token, member, label, predecessor, value, asked, changed_at }))
    }

    fn put_lease(&mut self, row: &LeaseRow) -> Stored<()> {
        let LeaseRow { name, token, member, label, predecessor, value, asked, changed_at } =
            row.clone();
        let holder = match member {
            Some(id) if self.is_foreign(id) => return Ok(()),
            Some(id) => self.member_body(id)?.map(|body| (id, body.incarnation)),
            None => None,
        };
        if let Some((id, _)) = holder.filter(|_| asked && self.viewer.is_none()) {
            let mut asks: AsksBody = self.get(Key::Asks(id))?.unwrap_or_default();
            asks.retain(|(other, _)| *other != name);
            asks.insert(0, (name.clone(), token));
            asks.truncate(PAGE);
            self.put(Key::Asks(id), Some(&asks));
        }
        let (token, plus_revision) = (token.get(), false);
        self.contest(&name)?.body.grant = Some(GrantBody {
            token,
            plus_revision,
            holder,
            label,
            predecessor,
            value,
            asked,
            changed_at,
        });
        Ok(())
    }

    fn delete_lease(&mut self, name: &Name) -> Stored<()> {
        self.contest(name)?.body.grant = None;
        Ok(())
    }

    /// They are among [`Tables::held_by`], and go as they are released.
    fn delete_unawaited(&mut self, _: MemberId) -> Stored<()> {
        Ok(())
    }

    fn held_by(&mut self, member: MemberId) -> Stored<Vec<(Name, Token)>> {
        let held = self.leases.iter().filter(|(_, it)| it.body.holder() == Some(member));
        let grants = held.filter_map(|(name, it)| Some((name, it.body.grant.as_ref()?.token)));
        grants.map(|(name, token)| Ok((name.clone(), bodies::token(token)?))).collect()
    }

    fn asked_of(&mut self, member: MemberId) -> Stored<Vec<(Name, Token)>> {
        let mut asks: AsksBody = self.get(Key::Asks(member))?.unwrap_or_default();
        asks.retain(|(name, token)| self.known.was_granted(name, *token));
        Ok(asks)
    }

    fn names(&mut self, _: Option<&Name>, _: usize) -> Stored<Vec<Name>> {
        unreachable!("a list is made of reads")
    }

    fn line(&mut self, name: &Name) -> Stored<Vec<(i64, MemberId)>> {
        let is_read = self.viewer.is_none();
        let contest = self.contest(name)?;
        let line = if is_read { contest.mixed_line() } else { contest.body.line.clone() };
        Ok((0..).zip(line).collect())
    }

    fn put_standby(&mut self, name: &Name, member: MemberId, place: i64) -> Stored<()> {
        self.delete_standby(name, member)?;
        if !self.is_foreign(member) {
            let line = &mut self.contest(name)?.body.line;
            line.insert(if place < 0 { 0 } else { line.len() }, member);
        }
        Ok(())
    }

    fn delete_standby(&mut self, name: &Name, member: MemberId) -> Stored<()> {
        self.contest(name)?.body.line.retain(|&standby| standby != member);
        Ok(())
    }

    fn awaited_by(&mut self, member: MemberId) -> Stored<Vec<Name>> {
        let stakes = self.stakes.as_ref().filter(|stakes| !stakes.ended);
        let mut awaited = Vec::new();
        for name in stakes.map(|stakes| stakes.awaited.clone()).unwrap_or_default() {
            let contest = self.contest(&name)?;
            contest.needs_ticket = contest.body.line.contains(&member);
            awaited.extend(contest.needs_ticket.then_some(name));
        }
        Ok(awaited)
    }

    fn turn(&mut self, name: &Name) -> Stored<Option<TurnRow>> {
        self.get(Key::Turn(name.clone()))
    }

    fn put_turn(&mut self, name: &Name, row: &TurnRow) -> Stored<()> {
        self.put(Key::Turn(name.clone()), Some(row));
        Ok(())
    }

    /// That takes a listing, which follows the turn.
    fn delete_turns_expired_by(&mut self, _: WallTime) -> Stored<()> {
        Ok(())
    }

    fn records(&mut self, _: &Scan) -> Stored<Vec<Record>> {
        Err(lacking(Capability::Records))
    }

    fn put_record(&mut self, _: Record) -> Stored<()> {
        Err(lacking(Capability::Records))
    }

    fn delete_records(&mut self, _: &str, _: &str) -> Stored<()> {
        Err(lacking(Capability::Records))
    }
}
