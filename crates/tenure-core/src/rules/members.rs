//! Joining, heartbeats, and the end of a member.

use super::{MemberRow, Stored, Transaction};
use crate::MemberId;
use crate::basis::{MemberInfo, PAGE, Profile, Pulse, Reply};

impl Transaction<'_> {
    pub(super) fn join(&mut self, profile: &Profile, number: u64) -> Stored<Reply> {
        self.record_duration(profile.config.duration())?;
        let row = match self.tables.member(profile.id)? {
            Some(row) if row.seq >= number => row,
            old => MemberRow {
                profile: profile.clone(),
                beat: old.map_or(number, |old| old.beat.max(number)),
                beat_at: self.now,
                seq: number,
                epoch: self.store.epoch,
            },
        };
        self.tables.put_member(&row)?;
        self.pulse(&row).map(Reply::Pulse)
    }

    pub(super) fn renew(&mut self, member: MemberId, beat: u64) -> Stored<Reply> {
        let Some(mut row) = self.tables.member(member)? else { return Ok(Reply::Gone) };
        if beat > row.beat {
            (row.beat, row.beat_at) = (beat, self.now);
        }
        self.tables.put_member(&row)?;
        self.pulse(&row).map(Reply::Pulse)
    }

    pub(super) fn survey(&mut self, member: MemberId) -> Stored<Reply> {
        let Some(row) = self.tables.member(member)? else { return Ok(Reply::Gone) };
        let mut standings = Vec::new();
        for name in self.tables.awaited_by(member)? {
            let lease = self.tables.lease(&name)?;
            let standing = self.standing(&name, lease.as_ref(), member)?;
            standings.push((name, standing));
        }
        Ok(Reply::Survey(self.pulse(&row)?, standings))
    }

    pub(super) fn end(&mut self, member: MemberId, beat: Option<u64>) -> Stored<bool> {
        let Some(row) = self.tables.member(member)? else { return Ok(true) };
        if beat.is_some_and(|beat| beat != row.beat) {
            return Ok(false);
        }
        self.tables.delete_member(member)?;
        self.tables.delete_unawaited(member)?;
        for (name, _) in self.stakes(member)? {
            self.release(&name, member)?;
        }
        Ok(true)
    }

    pub(super) fn overdue(&mut self) -> Stored<Vec<MemberInfo>> {
        let members = self.tables.members()?.into_iter().map(|row| self.info(row));
        Ok(members.filter(MemberInfo::is_overdue).take(PAGE).collect())
    }

    pub(super) fn info(&self, row: MemberRow) -> MemberInfo {
        let foreign = self.tables.is_foreign(row.profile.id);
        MemberInfo { age: self.age(row.beat_at), beat: row.beat, profile: row.profile, foreign }
    }

    fn pulse(&mut self, row: &MemberRow) -> Stored<Pulse> {
        let asked = self.tables.asked_of(row.profile.id)?;
        Ok(Pulse { seq: row.seq, history: self.history()?, asked })
    }
}
