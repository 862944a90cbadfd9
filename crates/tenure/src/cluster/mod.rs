//! A namespace in a store: joining it, and reading who holds what.

mod doctor;
mod operator;
mod scratch;

use std::time::Duration;

use futures_util::{StreamExt, stream};

pub use self::doctor::shortest_lease;
pub use self::operator::Successor;
pub use self::scratch::Scratch;
use crate::basis::{BoxStream, Call, PAGE, Reply};
use crate::records::{Answer, Request};
use crate::{
    Grant, Lease, LeaseConfig, Member, MemberOptions, Name, Result, Store, StoreError, Token,
};

/// A namespace in a store.
///
/// What it reads can change at any moment afterwards; only a [`Guard`](crate::Guard) and the
/// [fence](crate::fence) say that *you* hold a lease. Dropping a read has no effect.
#[derive(Clone, Debug)]
pub struct Cluster {
    pub(crate) store: Store,
    pub(crate) name: Name,
}

impl Cluster {
    /// Its name.
    pub fn name(&self) -> &Name {
        &self.name
    }

    /// The store that it is in.
    pub fn store(&self) -> &Store {
        &self.store
    }

    /// Joins as a new member, which people will know by `label`. A process that needs several
    /// timings joins once for each.
    ///
    /// If the future is dropped, the member leaves.
    pub async fn join(&self, label: impl AsRef<str>, config: LeaseConfig) -> Result<Member> {
        self.join_with(label, MemberOptions::new(config)).await
    }

    /// Like [`Cluster::join`], with more choices.
    pub async fn join_with(
        &self,
        label: impl AsRef<str>,
        options: MemberOptions,
    ) -> Result<Member> {
        Member::join(self, Name::new(label)?, options).await
    }

    /// A lease with its holder and standbys, unless nobody holds or awaits it.
    pub async fn lease(&self, name: impl AsRef<str>) -> Result<Option<Lease>> {
        Ok(self.read(Call::Read { name: Name::new(name)? }).await?.pop())
    }

    /// Every lease that is held or awaited, in the byte order of their names.
    pub async fn leases(&self) -> Result<Vec<Lease>> {
        self.leases_between(None, None).await
    }

    /// The leases whose names start with `prefix` and go on.
    pub(crate) async fn leases_under(&self, prefix: &str) -> Result<Vec<Lease>> {
        let until = Name::new(format!("{prefix}{}", char::MAX))?;
        self.leases_between(Some(Name::new(prefix)?), Some(until)).await
    }

    async fn leases_between(&self, after: Option<Name>, until: Option<Name>) -> Result<Vec<Lease>> {
        let mut leases: Vec<Lease> = Vec::new();
        loop {
            let after = leases.last().map(|lease| &lease.name).or(after.as_ref()).cloned();
            let page = self.read(Call::List { after: after.clone(), until: until.clone() }).await?;
            if page.last().is_some_and(|last| Some(&last.name) <= after.as_ref()) {
                return Err(StoreError::misfit().into());
            }
            let is_last = page.len() < PAGE;
            leases.extend(page);
            if is_last {
                return Ok(leases);
            }
        }
    }

    /// The grant of `name`, unless there is none or its holder is overdue.
    pub async fn owner(&self, name: impl AsRef<str>) -> Result<Option<Grant>> {
        Ok(self.lease(name).await?.and_then(|lease| lease.owner().cloned()))
    }

    /// The label of whoever held `name` before its owner, or holds it but is overdue. A lease that
    /// ends with nobody waiting leaves no record.
    pub async fn previous_owner(&self, name: impl AsRef<str>) -> Result<Option<Name>> {
        Ok(self.lease(name).await?.and_then(|lease| lease.previous_owner().cloned()))
    }

    /// Whether `token` is the live grant of `name`. Unlike the fence, this holds nothing off.
    pub async fn check(&self, name: impl AsRef<str>, token: Token) -> Result<bool> {
        Ok(self.owner(name).await?.is_some_and(|grant| grant.token == token && grant.affirmed))
    }

    /// Follows a lease or an [`Election`](crate::Election) without standing: yields the owner now,
    /// and again when the owner or its published value changes. It looks four times a second, so
    /// it can miss a shorter term. An outage yields one error, and then the owner again.
    pub fn follow(
        &self,
        name: impl AsRef<str>,
    ) -> Result<BoxStream<'static, Result<Option<Grant>>>> {
        let start = (self.clone(), Name::new(name)?, None);
        let changes = stream::unfold(start, |(cluster, name, last)| async move {
            loop {
                if last.is_some() {
                    tokio::time::sleep(LeaseConfig::default().poll_interval()).await;
                }
                let owner = cluster.owner(&name).await;
                let identity = |grant: &Grant| (grant.token, grant.value.clone());
                let seen = Some(owner.as_ref().ok().map(|owner| owner.as_ref().map(identity)));
                if seen != last {
                    return Some((owner, (cluster, name, seen)));
                }
            }
        });
        Ok(changes.boxed())
    }

    /// Returns true to one caller per `period`, by the store's clock. A caller may be a tenth of the
    /// period early, as schedulers on several hosts are; that never adds up to an extra turn.
    ///
    /// If the future is dropped, the turn may be used up.
    pub async fn take_turn(&self, name: impl AsRef<str>, period: Duration) -> Result<bool> {
        self.decide(Call::Turn { name: Name::new(name)?, period, caller: crate::random_id() }).await
    }

    /// Scans or commits [records](crate::records). After an error of the kind
    /// [`Unknown`](crate::StoreErrorKind::Unknown), or if the future is dropped, a commit may have
    /// applied, or may yet.
    pub async fn records(&self, request: Request) -> Result<Answer> {
        Ok(self.store.request_in_background(&self.name, request).await?)
    }

    async fn read(&self, call: Call) -> Result<Vec<Lease>> {
        match self.store.call(&self.name, call).await? {
            Reply::Leases(leases) => Ok(leases),
            _ => Err(StoreError::misfit().into()),
        }
    }

    pub(crate) async fn decide(&self, call: Call) -> Result<bool> {
        match self.store.call(&self.name, call).await? {
            Reply::Done(done) => Ok(done),
            _ => Err(StoreError::misfit().into()),
        }
    }
}
