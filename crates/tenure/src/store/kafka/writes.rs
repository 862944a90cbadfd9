//! A batch: past the other clients, through the journal, and on to krabka's records.

use std::collections::{BTreeMap, BTreeSet};

use super::Kafka;
use super::errors::{Fallible, unknown};
use super::journal::after_writing;
use super::layout::role_of;
use super::role::View;
use crate::basis::{Batch, Call, Outcome, Profile, Reply, Standing, Written};
use crate::{MemberId, MemberInfo, Name, StoreError};

/// Why a claim is kept from the journal.
enum Bar {
    /// Another client holds the role, and the claimant will not wait.
    Busy(MemberInfo),
    /// The claimant only joins the line.
    Queue(Box<View>),
}

impl Kafka {
    pub(super) async fn write(&self, cluster: &Name, batch: Batch) -> Fallible<Reply> {
        let journal = &self.parts.journal;
        journal.prepare().await?;
        let Some(profile) = self.profile(cluster, batch.member).await? else {
            return Ok(Reply::Gone);
        };
        let bars = self.bars(cluster, &batch, &profile).await?;
        let (mut admitted, mut queues) = (batch.clone(), Vec::new());
        admitted.claims.retain(|claim| !bars.contains_key(&claim.name));
        for (name, bar) in &bars {
            // It can hold in the journal what it then failed to take from another client.
            if matches!(bar, Bar::Busy(_)) || self.holder(cluster, name)? == Some(batch.member) {
                admitted.releases.push(name.clone());
            }
            queues.extend(matches!(bar, Bar::Queue(_)).then(|| name.clone()));
        }
        match journal.write(cluster, Call::Write(admitted), queues).await?.reply {
            Reply::Written(written) => {
                let finish = async {
                    self.settle(cluster, &batch, &profile).await?;
                    self.complete(cluster, &batch, &profile, bars, written)
                };
                finish.await.map(Reply::Written).map_err(after_writing)
            }
            other => Ok(other),
        }
    }

    /// `None` only if the member is missing from the journal as it is now.
    pub(super) async fn profile(&self, cluster: &Name, id: MemberId) -> Fallible<Option<Profile>> {
        let journal = &self.parts.journal;
        let find = || journal.look(cluster, |tables| Ok(tables.member(id)?.map(|it| it.profile)));
        if find()?.is_none() {
            journal.follower.catch_up().await?;
        }
        find()
    }

    fn holder(&self, cluster: &Name, name: &Name) -> Fallible<Option<MemberId>> {
        self.parts.journal.look(cluster, |tables| Ok(tables.lease(name)?.and_then(|it| it.member)))
    }

    async fn bars(
        &self,
        cluster: &Name,
        batch: &Batch,
        profile: &Profile,
    ) -> Fallible<BTreeMap<Name, Bar>> {
        let roles: Vec<_> = batch.claims.iter().map(|it| role_of(cluster, &it.name)).collect();
        self.parts.board.refresh(&roles).await?;
        let mut bars = BTreeMap::new();
        for (claim, role) in batch.claims.iter().zip(&roles) {
            let view = self.parts.board.view(role).await?;
            let is_free = self.holder(cluster, &claim.name)?.is_none_or(|holder| {
                holder == batch.member && batch.releases.contains(&claim.name)
            });
            let bar = match view.foreign_holder() {
                Some(holder) if !claim.wait && !holder.is_overdue() => Bar::Busy(holder),
                None if !is_free || !view.is_anothers_turn(&view.signature.member(profile)) => {
                    continue;
                }
                _ => Bar::Queue(Box::new(view)),
            };
            bars.insert(claim.name.clone(), bar);
        }
        Ok(bars)
    }

    async fn settle(&self, cluster: &Name, batch: &Batch, profile: &Profile) -> Fallible<()> {
        let claimed = batch.claims.iter().map(|claim| &claim.name);
        let names: BTreeSet<_> = batch.releases.iter().chain(claimed).cloned().collect();
        let names = Vec::from_iter(names);
        let results = self.stakes.settle(cluster, profile, &names).await?;
        let failures =
            names.into_iter().zip(results).filter_map(|(name, it)| Some((name, it.err()?)));
        let (passing, lasting): (Vec<_>, Vec<_>) = failures.partition(|(_, it)| it.is_transient());
        let Some((_, error)) = lasting.first().or(passing.first()).cloned() else { return Ok(()) };
        if !lasting.is_empty() {
            // A member that may not have a role must not keep it from those that may.
            let releases: Vec<_> = lasting.into_iter().map(|(name, _)| name).collect();
            let retreat = Batch { releases: releases.clone(), claims: Vec::new(), ..batch.clone() };
            self.parts.journal.write(cluster, Call::Write(retreat), Vec::new()).await?;
            self.stakes.settle(cluster, profile, &releases).await?;
        }
        Err(error)
    }

    /// Gives the barred claims their outcomes, among the journal's.
    fn complete(
        &self,
        cluster: &Name,
        batch: &Batch,
        profile: &Profile,
        bars: BTreeMap<Name, Bar>,
        written: Written,
    ) -> Fallible<Written> {
        let overtaken = || unknown("the journal moved on before the call was answered");
        let standings: BTreeMap<Name, Standing> = match bars.is_empty() {
            true => BTreeMap::new(),
            false => {
                match self.parts.journal.answer(cluster, &Call::Survey { member: profile.id })? {
                    Reply::Survey(_, standings) => standings.into_iter().collect(),
                    _ => return Err(overtaken()),
                }
            }
        };
        let mut decided = written.outcomes.into_iter();
        let outcomes = batch.claims.iter().map(|claim| match bars.get(&claim.name) {
            Some(Bar::Busy(holder)) => Ok(Outcome::Busy(holder.clone())),
            Some(Bar::Queue(view)) => {
                let standing = standings.get(&claim.name).ok_or_else(overtaken)?.clone();
                Ok(Outcome::Waiting(view.standing(&view.signature.member(profile), standing)))
            }
            None => match decided.next().ok_or_else(StoreError::misfit)? {
                Outcome::Granted(token) if self.seat(cluster, &claim.name, token).is_none() => {
                    Err(overtaken())
                }
                outcome => Ok(outcome),
            },
        });
        Ok(Written { outcomes: outcomes.collect::<Fallible<_>>()?, ..written })
    }
}
