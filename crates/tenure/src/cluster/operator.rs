//! Moving a lease from outside: always a request to its holder, never a seizure.

use std::time::Duration;

use tenure_core::member::Sightings;

use super::Cluster;
use crate::basis::Call;
use crate::os::{self, Fate};
use crate::{Error, Grant, Lease, MemberId, Name, Result};

const FIRST_PAUSE: Duration = Duration::from_millis(2);
const LONGEST_PAUSE: Duration = Duration::from_millis(50);

/// Who should take a lease next.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Successor {
    /// The first live standby.
    Next,
    /// The live standby with this label or id.
    Named(Name),
}

impl Cluster {
    /// Asks the holder of `name` to let go, and returns its grant once that has ended: because the
    /// holder let go, its notice ran out, or it stayed silent for its duration and grace.
    ///
    /// If the future is dropped, the request may stand.
    pub async fn revoke(&self, name: impl AsRef<str>) -> Result<Grant> {
        let name = Name::new(name)?;
        let grant = self.lease(&name).await?.and_then(|lease| lease.grant);
        let grant = askable(&name, grant.as_ref())?;
        self.ask_and_watch(&name, grant, None, |_| true).await?;
        Ok(grant.clone())
    }

    /// Like [`Cluster::revoke`], but refused unless a live standby can take the lease. Returns the
    /// next grant, which is another standby's if the chosen one fails to take it; or `None` if the
    /// lease is idle again before that grant is seen.
    ///
    /// If the future is dropped, the request may stand.
    pub async fn hand_over(&self, name: impl AsRef<str>, to: &Successor) -> Result<Option<Grant>> {
        let name = Name::new(name)?;
        let lease = self.lease(&name).await?.ok_or_else(|| Error::NotHeld(name.clone()))?;
        self.hand_over_as_seen(&lease, to).await
    }

    /// Like [`Cluster::hand_over`], but it asks only the grant that `lease` shows. If that has
    /// ended since, no later holder is disturbed.
    pub async fn hand_over_as_seen(&self, lease: &Lease, to: &Successor) -> Result<Option<Grant>> {
        let grant = askable(&lease.name, lease.grant.as_ref())?;
        let successor = choose(lease, to)?;
        let settled = |lease: &Lease| lease.grant.is_some() || lease.roster().next().is_none();
        let moved = self.ask_and_watch(&lease.name, grant, Some(successor), settled).await?;
        Ok(moved.and_then(|lease| lease.grant))
    }

    /// Ends a member at once, with all its leases.
    ///
    /// This is for whoever has *proof* that the member's work has stopped, as the supervisor of its
    /// processes has. On a guess it lets two holders run at once. A member that is already gone is
    /// no error. If the future is dropped, this may or may not happen.
    pub async fn declare_dead(&self, member: MemberId) -> Result<()> {
        self.decide(Call::End { member, beat: None }).await.map(drop)
    }

    /// Returns the lease once `grant` has ended and `settled` holds.
    async fn ask_and_watch(
        &self,
        name: &Name,
        grant: &Grant,
        successor: Option<MemberId>,
        settled: impl Fn(&Lease) -> bool,
    ) -> Result<Option<Lease>> {
        let ask = Call::Ask { name: name.clone(), token: grant.token, successor };
        self.decide(ask.clone()).await?;
        let (mut sightings, mut pause) = (Sightings::default(), FIRST_PAUSE);
        loop {
            let Some(lease) = self.lease(name).await? else { return Ok(None) };
            let now = self.store.clock.now();
            match lease.grant.as_ref().filter(|current| current.token == grant.token) {
                None if settled(&lease) => return Ok(Some(lease)),
                None => {}
                // The store has lost the request.
                Some(Grant { asked: false, .. }) => _ = self.decide(ask.clone()).await?,
                Some(Grant { holder, .. }) => match holder.profile.process.as_deref().map(os::fate)
                {
                    Some(Fate::Dead) => sightings.condemn(holder.id(), now),
                    _ => sightings.observe(now, holder),
                },
            }
            if let Some((member, beat)) = sightings.due(now) {
                self.decide(Call::End { member, beat }).await?;
                sightings.settle(member, beat);
            }
            tokio::time::sleep(pause).await;
            pause = (pause * 5 / 4).min(LONGEST_PAUSE);
        }
    }
}

fn askable<'a>(name: &Name, grant: Option<&'a Grant>) -> Result<&'a Grant> {
    match grant.ok_or_else(|| Error::NotHeld(name.clone()))? {
        Grant { holder, .. } if holder.foreign => {
            Err(Error::ForeignHolder(name.clone(), holder.label().clone()))
        }
        grant => Ok(grant),
    }
}

fn choose(lease: &Lease, to: &Successor) -> Result<MemberId> {
    let name = lease.name.clone();
    let Successor::Named(wanted) = to else {
        return lease.roster().next().map(|standby| standby.id()).ok_or(Error::NoStandby(name));
    };
    let id = wanted.as_str().parse().ok();
    let named = lease.roster().filter(|it| it.label() == wanted || Some(it.id()) == id);
    match named.map(|standby| standby.id()).collect::<Vec<_>>()[..] {
        [] => Err(Error::NoSuchStandby(name, wanted.clone())),
        [only] => Ok(only),
        ref several => Err(Error::AmbiguousLabel(wanted.clone(), several.to_vec())),
    }
}
