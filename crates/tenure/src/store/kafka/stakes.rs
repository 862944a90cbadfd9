//! Keeps krabka's records in step with what the journal says of this process's members.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex};
use std::time::Instant;

use futures_util::future::join_all;
use futures_util::{StreamExt, stream};
use tokio::sync::Semaphore;

use super::errors::Fallible;
use super::layout::Signature;
use super::seat::{Parts, Party, Seat};
use crate::basis::Profile;
use crate::{MemberId, Name, Token, lock};

/// Roles that are worked on at once: by one heartbeat, and by all other calls together.
const ABREAST: usize = 8;

type ByName = BTreeMap<Name, Arc<Stake>>;

pub struct Stakes {
    parts: Arc<Parts>,
    members: Mutex<HashMap<(Name, MemberId), ByName>>,
    permits: Semaphore,
}

struct Stake {
    party: Arc<Party>,
    /// Locked for the whole of a change.
    registration: tokio::sync::Mutex<Registration>,
    seat: Mutex<Option<Arc<Seat>>>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Registration {
    #[default]
    None,
    InDoubt,
    Made,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Position {
    Holds(Token),
    Waits,
    Out,
}

impl Stakes {
    pub fn new(parts: Arc<Parts>) -> Self {
        Self { parts, members: Mutex::default(), permits: Semaphore::new(ABREAST) }
    }

    pub fn seat(&self, cluster: &Name, name: &Name, token: Token) -> Option<Arc<Seat>> {
        let members = lock(&self.members);
        let stakes = members.iter().filter(|(key, _)| key.0 == *cluster);
        let mut seats = stakes.filter_map(|(_, stakes)| lock(&stakes.get(name)?.seat).clone());
        seats.find(|seat| seat.token == token)
    }

    fn of(&self, cluster: &Name, member: MemberId) -> Vec<Arc<Stake>> {
        let members = lock(&self.members);
        members.get(&(cluster.clone(), member)).iter().flat_map(|it| it.values().cloned()).collect()
    }

    /// Renews each lease record of `member`. Returns false if another client has taken a role.
    pub async fn renew(
        &self,
        cluster: &Name,
        member: MemberId,
        sent_by: Instant,
    ) -> Fallible<bool> {
        let stakes = self.of(cluster, member).into_iter();
        let seats: Vec<_> = stakes.filter_map(|stake| lock(&stake.seat).clone()).collect();
        let renewals = seats.into_iter().map(|seat| async move { seat.renew(sent_by).await });
        let renewals: Vec<_> = renewals.collect();
        let results: Vec<_> = stream::iter(renewals).buffer_unordered(ABREAST).collect().await;
        if results.contains(&Ok(false)) {
            return Ok(false);
        }
        results.into_iter().try_for_each(|result| result.map(drop)).map(|()| true)
    }

    /// Takes, registers for, or leaves the roles of `names`. It goes on if the future is dropped,
    /// so that the next attempt at a long batch has less to do.
    pub async fn settle(
        self: &Arc<Self>,
        cluster: &Name,
        profile: &Profile,
        names: &[Name],
    ) -> Fallible<Vec<Fallible<()>>> {
        let signature = Signature::new(self.parts.journal.generation()?);
        let tasks: Vec<_> = {
            let mut members = lock(&self.members);
            let start = |name: &Name| {
                let stakes = members.entry((cluster.clone(), profile.id)).or_default();
                let stake = stakes.entry(name.clone()).or_insert_with(|| {
                    let party = Arc::new(Party::new(cluster, name, profile, &signature));
                    Arc::new(Stake { party, registration: <_>::default(), seat: <_>::default() })
                });
                tokio::spawn(self.clone().adjust_and_prune(stake.clone()))
            };
            names.iter().map(start).collect()
        };
        Ok(join_all(tasks).await.into_iter().map(|it| it.expect("it runs to its end")).collect())
    }

    /// Clears up after the end of `member`, which had a stake in `names`, in this process or in
    /// another. What fails is left: a lease record runs out, and a registration costs other clients
    /// a stagger.
    pub async fn retire(
        self: &Arc<Self>,
        cluster: &Name,
        member: MemberId,
        ended: Option<(Profile, Vec<Name>)>,
    ) {
        let own = self.of(cluster, member);
        let mut tasks = Vec::new();
        if let (Some((profile, names)), true, Ok(generation)) =
            (ended, own.is_empty(), self.parts.journal.generation())
        {
            for name in &names {
                let party = Party::new(cluster, name, &profile, &Signature::new(generation));
                tasks.push(tokio::spawn(self.clone().clear_after(party)));
            }
        }
        tasks.extend(own.into_iter().map(|it| tokio::spawn(self.clone().adjust_and_prune(it))));
        join_all(tasks).await;
    }

    async fn clear_after(self: Arc<Self>, party: Party) -> Fallible<()> {
        let _permit = self.permits.acquire().await;
        let work = async {
            self.parts.board.register(&party.role, &party.member, None).await?;
            self.parts.clear(&party, None).await
        };
        party.promptly(work).await
    }

    async fn adjust_and_prune(self: Arc<Self>, stake: Arc<Stake>) -> Fallible<()> {
        let mut registration = stake.registration.lock().await;
        let _permit = self.permits.acquire().await;
        let position = self.position(&stake.party)?;
        let result = self.adjust(&stake, position, &mut registration).await;
        let mut members = lock(&self.members);
        let key = (stake.party.cluster.clone(), stake.party.id);
        // Beyond the map and this task, whoever has the stake may be about to adjust it.
        if let Some(stakes) = members.get_mut(&key)
            && position == Position::Out
            && Arc::strong_count(&stake) == 2
        {
            stakes.remove(&stake.party.name);
            if stakes.is_empty() {
                members.remove(&key);
            }
        }
        result
    }

    async fn adjust(
        &self,
        Stake { party, seat, .. }: &Stake,
        position: Position,
        registration: &mut Registration,
    ) -> Fallible<()> {
        let ended = lock(seat).take_if(|seat| position != Position::Holds(seat.token));
        // A release stands even if the records cannot follow it.
        if let Some(ended) = &ended {
            _ = ended.vacate().await;
        }
        if *registration != Registration::None && (ended.is_some() || position == Position::Out) {
            *registration = Registration::None;
            _ = party.promptly(self.parts.board.register(&party.role, &party.member, None)).await;
            if ended.is_none() {
                // The last holder may have left its record for this standby to replace.
                _ = party.promptly(self.parts.clear(party, None)).await;
            }
        }
        match position {
            Position::Holds(token) => {
                let new = || Arc::new(Seat::new(self.parts.clone(), party.clone(), token));
                let seat = lock(seat).get_or_insert_with(new).clone();
                seat.take().await
            }
            Position::Waits if *registration != Registration::Made => {
                *registration = Registration::InDoubt;
                let now = Some(self.parts.journal.now() / 1000);
                party.promptly(self.parts.board.register(&party.role, &party.member, now)).await?;
                *registration = Registration::Made;
                Ok(())
            }
            Position::Waits | Position::Out => Ok(()),
        }
    }

    fn position(&self, Party { cluster, name, id, .. }: &Party) -> Fallible<Position> {
        self.parts.journal.look(cluster, |tables| {
            if let Some(lease) = tables.lease(name)?.filter(|lease| lease.member == Some(*id)) {
                return Ok(Position::Holds(lease.token));
            }
            let waits = tables.line(name)?.iter().any(|(_, standby)| standby == id);
            Ok(if waits { Position::Waits } else { Position::Out })
        })
    }
}
