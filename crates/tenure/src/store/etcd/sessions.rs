//! Each member's etcd lease, to which its tickets and its presence are attached.

use std::collections::BTreeMap;
use std::sync::Mutex;

use tenure_core::rules::Stored;
use tonic::Code;

use super::client::Client;
use super::errors;
use super::proto::{KeepAlive, LeaseGrant};
use crate::basis::Profile;
use crate::{MemberId, Name, StoreError, StoreErrorKind, lock};

#[derive(Default)]
pub struct Sessions(Mutex<BTreeMap<(Name, MemberId), Session>>);

#[derive(Clone, Copy)]
struct Session {
    lease: LeaseGrant,
    has_lapsed: bool,
}

impl Sessions {
    /// The lease's id is chosen here, so that a repeated request makes no second one.
    pub async fn open(&self, client: &Client, cluster: &Name, member: &Profile) -> Stored<()> {
        let seconds = member.config.duration().as_secs_f64().ceil() as i64;
        let id = i64::from_ne_bytes(crate::random()) & i64::MAX | 1;
        let new = Session { lease: LeaseGrant { seconds, id }, has_lapsed: false };
        let lease = lock(&self.0).entry((cluster.clone(), member.id)).or_insert(new).lease;
        // The member's validity counts from this attempt, so one of an earlier attempt is refreshed.
        while !grant(client, lease).await? && !refresh(client, lease).await? {}
        Ok(())
    }

    pub fn lease(&self, cluster: &Name, member: MemberId) -> Stored<i64> {
        let left = || StoreError::new(StoreErrorKind::Unreachable, "the member has left");
        self.get(cluster, member).map(|session| session.lease.id).ok_or_else(left)
    }

    /// Grants a lease again that has ended. Its member hears of that with its next heartbeat.
    pub async fn reopen(&self, client: &Client, cluster: &Name, member: MemberId) -> Stored<()> {
        let Some(session) = self.update(cluster, member, true) else { return Ok(()) };
        grant(client, session.lease).await.map(drop)
    }

    pub async fn attend(&self, client: &Client, cluster: &Name, member: MemberId) -> Stored<bool> {
        let Some(session) = self.get(cluster, member) else { return Ok(false) };
        let has_lapsed = !refresh(client, session.lease).await?;
        Ok(self.update(cluster, member, has_lapsed).is_some_and(|session| !session.has_lapsed))
    }

    /// The lease is left to run out. Returns whether `cluster` still has a member here.
    pub fn close(&self, cluster: &Name, member: MemberId) -> bool {
        let mut sessions = lock(&self.0);
        sessions.remove(&(cluster.clone(), member));
        let next = sessions.range((cluster.clone(), MemberId::new(0))..).next();
        next.is_some_and(|((other, _), _)| other == cluster)
    }

    fn get(&self, cluster: &Name, member: MemberId) -> Option<Session> {
        self.update(cluster, member, false)
    }

    fn update(&self, cluster: &Name, member: MemberId, has_lapsed: bool) -> Option<Session> {
        let mut sessions = lock(&self.0);
        let session = sessions.get_mut(&(cluster.clone(), member))?;
        session.has_lapsed |= has_lapsed;
        Some(*session)
    }
}

/// False if it exists already.
async fn grant(client: &Client, lease: LeaseGrant) -> Stored<bool> {
    match client.attempt(lease).await? {
        Ok(()) => Ok(true),
        Err(status) if status.code() == Code::FailedPrecondition => Ok(false),
        Err(status) => Err(errors::of_status(&status)),
    }
}

/// False if it has ended.
async fn refresh(client: &Client, lease: LeaseGrant) -> Stored<bool> {
    Ok(client.call(KeepAlive { id: lease.id }).await?.seconds > 0)
}
