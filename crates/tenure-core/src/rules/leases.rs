//! Grants, releases and the line of standbys.

use super::{LeaseRow, MemberRow, Stored, Transaction};
use crate::basis::{
    Batch, Claim, Grant, Hint, Lease, MemberInfo, Outcome, PAGE, Publication, Reply, Standing,
    StoreError, StoreErrorKind, Written,
};
use crate::{MemberId, Name, Token};

impl Transaction<'_> {
    pub(super) fn write(&mut self, batch: &Batch) -> Stored<Reply> {
        let Some(mut member) = self.tables.member(batch.member)? else { return Ok(Reply::Gone) };
        if !(batch.after..=batch.seq).contains(&member.seq) {
            return self.history().map(Reply::OutOfStep);
        }
        if let Some(epoch) = batch.open {
            self.open(epoch)?;
        }
        let history = self.history()?;
        for name in &batch.releases {
            self.release(name, batch.member)?;
        }
        let claims = batch.claims.iter();
        let outcomes = claims.map(|claim| self.claim(claim, &member, history.open, batch.floor));
        let outcomes = outcomes.collect::<Stored<_>>()?;
        for publication in &batch.publications {
            self.publish(publication, batch.member)?;
        }
        member.seq = batch.seq;
        if batch.affirm == Some(history.epoch) {
            member.epoch = history.epoch;
        }
        self.tables.put_member(&member)?;
        let stakes = if batch.audit { self.stakes(batch.member)? } else { Vec::new() };
        Ok(Reply::Written(Written { history, outcomes, stakes }))
    }

    pub(super) fn stakes(&mut self, member: MemberId) -> Stored<Vec<(Name, Option<Token>)>> {
        let held = self.tables.held_by(member)?.into_iter();
        let awaited = self.tables.awaited_by(member)?.into_iter().map(|name| (name, None));
        Ok(held.map(|(name, token)| (name, Some(token))).chain(awaited).collect())
    }

    pub(super) fn release(&mut self, name: &Name, member: MemberId) -> Stored<()> {
        self.tables.delete_standby(name, member)?;
        let lease = self.tables.lease(name)?;
        let holder = lease.as_ref().and_then(|lease| lease.member);
        if holder.is_some_and(|holder| holder != member) {
            return Ok(());
        }
        let line = self.tables.line(name)?;
        let Some(&(_, first)) = line.first() else { return self.tables.delete_lease(name) };
        if let Some(lease) = lease.filter(|_| holder.is_some()) {
            let ended = LeaseRow { member: None, asked: false, changed_at: self.now, ..lease };
            self.tables.put_lease(&ended)?;
        }
        let live = line.iter().find_map(|&(_, id)| self.live(id).transpose()).transpose()?;
        self.hints.push((live.map_or(first, |standby| standby.id()), Hint::Free(name.clone())));
        Ok(())
    }

    fn claim(&mut self, claim: &Claim, by: &MemberRow, open: bool, floor: i64) -> Stored<Outcome> {
        let (name, member) = (&claim.name, by.profile.id);
        let lease = self.tables.lease(name)?;
        if let Some(lease) = lease.as_ref().filter(|lease| lease.member == Some(member)) {
            return Ok(Outcome::Granted(lease.token));
        }
        match self.standing(name, lease.as_ref(), member)? {
            Standing::Behind(holder) if !claim.wait && !holder.is_overdue() => {
                self.tables.delete_standby(name, member)?;
                Ok(Outcome::Busy(holder))
            }
            Standing::Free { rank, .. } if open && (rank == 0 || claim.jump) => {
                self.grant(name, lease, by, floor).map(Outcome::Granted)
            }
            standing => {
                if self.tables.line(name)?.iter().all(|&(_, standby)| standby != member) {
                    let place = self.mint(0);
                    self.tables.put_standby(name, member, place)?;
                }
                Ok(Outcome::Waiting(standing))
            }
        }
    }

    fn grant(
        &mut self,
        name: &Name,
        last: Option<LeaseRow>,
        to: &MemberRow,
        floor: i64,
    ) -> Stored<Token> {
        let token = Token::try_from(self.mint(floor)).map_err(|_| {
            StoreError::new(StoreErrorKind::Damaged, "the store's token counter is out of range")
        })?;
        let token = planted!(token, ReusedToken => last.as_ref().map_or(token, |it| it.token));
        self.tables.delete_standby(name, to.profile.id)?;
        self.tables.put_lease(&LeaseRow {
            name: name.clone(),
            token,
            member: Some(to.profile.id),
            label: to.profile.label.clone(),
            predecessor: last.map(|last| last.label),
            value: None,
            asked: false,
            changed_at: self.now,
        })?;
        Ok(token)
    }

    fn publish(&mut self, publication: &Publication, member: MemberId) -> Stored<()> {
        match self.tables.lease(&publication.name)? {
            Some(lease) if lease.member == Some(member) && lease.token == publication.token => {
                let value = Some(publication.value.clone());
                self.tables.put_lease(&LeaseRow { value, ..lease })
            }
            _ => Ok(()),
        }
    }

    pub(super) fn standing(
        &mut self,
        name: &Name,
        lease: Option<&LeaseRow>,
        member: MemberId,
    ) -> Stored<Standing> {
        if let Some(holder) = self.holder(lease)? {
            return Ok(Standing::Behind(self.info(holder)));
        }
        let mut rank = 0;
        for (_, standby) in self.tables.line(name)? {
            if standby == member {
                break;
            }
            rank += u32::from(self.live(standby)?.is_some());
        }
        let since = lease.map_or(0, |lease| lease.changed_at).max(self.cluster()?.opened_at);
        Ok(Standing::Free { rank, after: lease.map(|lease| lease.token), age: self.age(since) })
    }

    pub(super) fn read(&mut self, name: &Name) -> Stored<Option<Lease>> {
        let lease = self.tables.lease(name)?;
        let mut standbys = Vec::new();
        for (_, standby) in self.tables.line(name)? {
            standbys.extend(self.tables.member(standby)?.map(|row| self.info(row)));
        }
        let (grant, predecessor) = match (self.holder(lease.as_ref())?, lease) {
            (Some(holder), Some(LeaseRow { token, value, asked, predecessor, .. })) => {
                let affirmed = holder.epoch == self.store.epoch;
                let holder = self.info(holder);
                (Some(Grant { holder, token, value, asked, affirmed }), predecessor)
            }
            (_, None) if standbys.is_empty() => return Ok(None),
            (_, ended) => (None, ended.map(|lease| lease.label)),
        };
        Ok(Some(Lease { name: name.clone(), grant, predecessor, standbys }))
    }

    /// A short page is the last, so rows that show nothing are made up for.
    pub(super) fn list(
        &mut self,
        mut after: Option<Name>,
        until: Option<&Name>,
    ) -> Stored<Vec<Lease>> {
        let mut leases = Vec::new();
        loop {
            let room = PAGE - leases.len();
            let mut names = self.tables.names(after.as_ref(), room)?;
            names.retain(|name| {
                Some(name) > after.as_ref() && until.is_none_or(|until| name < until)
            });
            for name in &names {
                leases.extend(self.read(name)?);
            }
            if names.len() < room || leases.len() == PAGE {
                return Ok(leases);
            }
            after = names.pop();
        }
    }

    pub(super) fn ask(
        &mut self,
        name: &Name,
        token: Token,
        successor: Option<MemberId>,
    ) -> Stored<bool> {
        let lease = self.tables.lease(name)?.filter(|lease| lease.token == token);
        let Some((holder, lease)) = lease.and_then(|lease| Some((lease.member?, lease))) else {
            return Ok(false);
        };
        self.tables.put_lease(&LeaseRow { asked: true, ..lease })?;
        let line = self.tables.line(name)?;
        if let Some(&(_, successor)) = line.iter().find(|&&(_, id)| Some(id) == successor) {
            self.tables.put_standby(name, successor, line[0].0.saturating_sub(1))?;
        }
        self.hints.push((holder, Hint::Look));
        Ok(true)
    }

    fn holder(&mut self, lease: Option<&LeaseRow>) -> Stored<Option<MemberRow>> {
        lease.and_then(|lease| lease.member).map_or(Ok(None), |id| self.tables.member(id))
    }

    fn live(&mut self, member: MemberId) -> Stored<Option<MemberInfo>> {
        Ok(self.tables.member(member)?.map(|row| self.info(row)).filter(|info| !info.is_overdue()))
    }
}
