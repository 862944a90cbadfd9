//! Reads: the journal's answer, with the other clients added.

use std::collections::BTreeMap;

use super::Kafka;
use super::errors::Fallible;
use super::layout::{name_of, role_of};
use crate::basis::{Call, PAGE, Reply, Standing};
use crate::{MemberId, Name, StoreError};

impl Kafka {
    /// Sends nothing while the tails run. A late answer is harmless: a survey grants nothing, and
    /// whatever a member does about it is conditional.
    pub(super) async fn survey(&self, cluster: &Name, member: MemberId) -> Fallible<Reply> {
        let (journal, board) = (&self.parts.journal, &self.parts.board);
        if !journal.follower.is_tailing() {
            journal.follower.catch_up().await?;
        }
        journal.prepare().await?;
        let Some(profile) = self.profile(cluster, member).await? else { return Ok(Reply::Gone) };
        let mut reply = journal.answer(cluster, &Call::Survey { member })?;
        let Reply::Survey(_, standings) = &mut reply else { return Ok(reply) };
        for (name, standing) in standings {
            if matches!(standing, Standing::Behind(holder) if !holder.is_overdue()) {
                continue;
            }
            let role = role_of(cluster, name);
            let view = board.recent_view(&role).await?;
            let mixed = view.standing(&view.signature.member(&profile), standing.clone());
            if mixed != *standing {
                board.watch(&role, member).await?;
            }
            *standing = mixed;
        }
        Ok(reply)
    }

    pub(super) async fn read(&self, cluster: &Name, name: &Name) -> Fallible<Reply> {
        let (journal, board) = (&self.parts.journal, &self.parts.board);
        let roles = [role_of(cluster, name)];
        let reads = tokio::join!(journal.refresh(cluster), board.refresh(&roles));
        reads.0.and(reads.1)?;
        let lease = board.view(&roles[0]).await?.lease(name, journal.lease(cluster, name)?);
        Ok(Reply::Leases(lease.into_iter().collect()))
    }

    pub(super) async fn list(
        &self,
        cluster: &Name,
        after: Option<Name>,
        until: Option<Name>,
    ) -> Fallible<Reply> {
        let (journal, board) = (&self.parts.journal, &self.parts.board);
        let (refreshed, roles) = tokio::join!(journal.refresh(cluster), board.all_roles());
        let roles = refreshed.and(roles)?;
        let call = Call::List { after: after.clone(), until: until.clone() };
        let Reply::Leases(own) = journal.answer(cluster, &call)? else {
            return Err(StoreError::misfit());
        };
        let names = roles.iter().filter_map(|role| name_of(cluster, role)).filter(|name| {
            Some(name) > after.as_ref() && until.as_ref().is_none_or(|until| name < until)
        });
        let mut all: BTreeMap<_, _> = names.map(|name| (name, None)).collect();
        all.extend(own.into_iter().map(|lease| (lease.name.clone(), Some(lease))));
        let mut page = Vec::new();
        for (name, lease) in all {
            if page.len() == PAGE {
                break;
            }
            page.extend(board.view(&role_of(cluster, &name)).await?.lease(&name, lease));
        }
        Ok(Reply::Leases(page))
    }
}
