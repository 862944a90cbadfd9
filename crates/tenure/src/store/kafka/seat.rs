//! One grant's hold on its role: the epoch, and the lease record that other clients respect.
//!
//! Any InitProducerId fences the live holder, and one can come late, from a winner that has since
//! been ended. So an epoch is used only if the grant still stands in the journal *after* it was
//! minted: every successor then mints a later one. And a holder that is fenced with nobody's lease
//! record in place of its own mints again, on the same condition.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::{Duration, Instant};

use tokio::sync::Mutex;

use super::board::Board;
use super::brokers::Brokers;
use super::errors::{Fallible, unknown};
use super::journal::Journal;
use super::layout::{Change, LeaseRecord, STATE_TOPIC, Signature};
use super::role::View;
use super::session::{Failure, Parcels, Session};
use crate::basis::Profile;
use crate::{LeaseConfig, MemberId, Name, StoreError, Token};

/// How often a holder mints in a row before it gives way to whoever keeps fencing it.
const MINTINGS: usize = 3;

const LONGEST_TRANSACTION: Duration = Duration::from_secs(10);

/// What a seat works with.
pub struct Parts {
    pub brokers: Arc<Brokers>,
    pub journal: Arc<Journal>,
    pub board: Board,
}

/// One member's interest in one lease.
pub struct Party {
    pub cluster: Name,
    pub name: Name,
    pub id: MemberId,
    pub config: LeaseConfig,
    pub role: String,
    /// The member, as records name it.
    pub member: String,
}

pub struct Seat {
    parts: Arc<Parts>,
    party: Arc<Party>,
    pub token: Token,
    /// A transactional id has one transaction at a time.
    hold: Mutex<Hold>,
    /// Lets one of the user's transactions at a time queue for the hold, ahead of a renewal.
    turnstile: Mutex<()>,
    /// Set before the first lease record is begun.
    has_begun: AtomicBool,
}

#[derive(Default)]
struct Hold {
    session: Option<Session>,
    /// When the last lease record that was committed was begun.
    written_at: Option<Instant>,
    is_deposed: bool,
    is_vacated: bool,
}

impl Party {
    pub fn new(cluster: &Name, name: &Name, profile: &Profile, signature: &Signature) -> Self {
        Self {
            cluster: cluster.clone(),
            name: name.clone(),
            id: profile.id,
            config: profile.config,
            role: super::layout::role_of(cluster, name),
            member: signature.member(profile),
        }
    }

    /// Gives `work` time enough for a busy broker, and little enough to try again within a lease.
    pub async fn promptly<T>(&self, work: impl Future<Output = Fallible<T>>) -> Fallible<T> {
        let limit = (self.config.duration() / 4).clamp(Duration::from_secs(2), LONGEST_TRANSACTION);
        tokio::time::timeout(limit, work).await.unwrap_or_else(|_| Err(StoreError::timed_out()))
    }
}

/// `None` if it was fenced.
fn unless_fenced<T>(result: Result<T, Failure>) -> Fallible<Option<T>> {
    match result {
        Ok(value) => Ok(Some(value)),
        Err(Failure::Fenced) => Ok(None),
        Err(Failure::Store(error)) => Err(error),
    }
}

impl Seat {
    pub fn new(parts: Arc<Parts>, party: Arc<Party>, token: Token) -> Self {
        let (hold, turnstile, has_begun) = Default::default();
        Self { parts, party, token, hold, turnstile, has_begun }
    }

    /// Mints the epoch and commits the first lease record, unless that is done.
    pub async fn take(&self) -> Fallible<()> {
        let mut hold = self.hold.lock().await;
        if hold.written_at.is_none() {
            self.party.promptly(self.mint(&mut hold)).await?;
        }
        if hold.written_at.is_none() || hold.is_deposed {
            let name = &self.party.name;
            return Err(unknown(format!("another client took '{name}' at the same moment")));
        }
        Ok(())
    }

    /// Sees that the lease record outlasts a heartbeat that was sent before `sent_by`. Returns
    /// false if another client has taken the role.
    pub async fn renew(&self, sent_by: Instant) -> Fallible<bool> {
        // A first record that is still to come will be later than this heartbeat, which so need not
        // wait for a grant that is stuck.
        if !self.has_begun.load(SeqCst) {
            return Ok(true);
        }
        let mut hold = self.hold.lock().await;
        if hold.is_vacated || hold.written_at.is_none() {
            return Ok(true);
        }
        if !hold.is_deposed && hold.written_at < Some(sent_by) {
            let renewal = async {
                if !self.write_lease(&mut hold, Vec::new()).await? {
                    self.mint_again(&mut hold).await?;
                }
                Ok(())
            };
            self.party.promptly(renewal).await?;
        }
        Ok(!hold.is_deposed)
    }

    /// Commits the user's records. Returns false if they were fenced.
    pub async fn send(&self, parcels: Parcels) -> Fallible<bool> {
        let _turn = self.turnstile.lock().await;
        let mut hold = self.hold.lock().await;
        let sending = async {
            for is_retry in [false, true] {
                if is_retry && !hold.is_vacated && !hold.is_deposed {
                    self.mint_again(&mut hold).await?;
                }
                let Some(session) = &mut hold.session else { break };
                if unless_fenced(session.commit(|_, _| parcels.clone()).await)?.is_some() {
                    return Ok(true);
                }
            }
            Ok(false)
        };
        let limit = (self.party.config.duration() / 4).min(LONGEST_TRANSACTION);
        tokio::time::timeout(limit, sending).await.unwrap_or_else(|_| Err(StoreError::timed_out()))
    }

    /// Ends the renewals, and clears the lease record unless a successor will replace it.
    pub async fn vacate(&self) -> Fallible<()> {
        let mut hold = self.hold.lock().await;
        hold.is_vacated = true;
        let Party { cluster, name, id, .. } = &*self.party;
        // Whether a deposed holder may write is for the broker to say. One that lets go may not.
        let was_replaced = self.parts.journal.look(cluster, |tables| {
            let has_holder = tables.lease(name)?.is_some_and(|lease| lease.member.is_some());
            Ok(has_holder && tables.member(*id)?.is_none())
        });
        let session = hold.session.take_if(|_| was_replaced != Ok(true));
        self.party.promptly(self.parts.clear(&self.party, session)).await
    }

    fn stands(&self) -> Fallible<bool> {
        let Party { cluster, name, id, .. } = &*self.party;
        let lease = self.parts.journal.look(cluster, |tables| tables.lease(name))?;
        Ok(lease.is_some_and(|lease| lease.member == Some(*id) && lease.token == self.token))
    }

    /// Reads the journal and the role to their ends. Returns the registrations that this holder
    /// passes, or `None` if the role is not its to have.
    async fn verify(&self, hold: &mut Hold, is_settled: bool) -> Fallible<Option<Vec<Change>>> {
        let (journal, Party { role, member, .. }) = (&self.parts.journal, &*self.party);
        let reads = tokio::join!(journal.follower.catch_up(), self.parts.board.fresh_view(role));
        let view = reads.0.and(reads.1)?;
        // Until an epoch is minted, the marker of this holder's last commit may be outstanding.
        let was_replaced = is_settled && view.role.holder() != Some(member);
        let is_taken = view.foreign_holder().is_some();
        match hold.written_at {
            None => {
                let mut passed = self.left_by_the_dead(&view).await?;
                passed.extend(view.passed_by(member));
                Ok((self.stands()? && !is_taken).then_some(passed))
            }
            Some(_) => {
                hold.is_deposed |= self.stands()? && (is_taken || was_replaced);
                Ok((self.stands()? && !hold.is_deposed).then(Vec::new))
            }
        }
    }

    /// Whoever ends a member clears its registration, unless it never hears that it has.
    async fn left_by_the_dead(&self, view: &View) -> Fallible<Vec<Change>> {
        let (journal, cluster) = (&self.parts.journal, &self.party.cluster);
        let look = || {
            journal.look(cluster, |tables| {
                Ok(view.left_by_the_dead(|id| !matches!(tables.member(id), Ok(None))))
            })
        };
        if look()?.is_empty() {
            return Ok(Vec::new());
        }
        // A member may have joined and registered since the journal was read.
        journal.follower.catch_up().await?;
        look()
    }

    async fn mint_again(&self, hold: &mut Hold) -> Fallible<()> {
        if self.verify(hold, false).await?.is_some() { self.mint(hold).await } else { Ok(()) }
    }

    async fn mint(&self, hold: &mut Hold) -> Fallible<()> {
        let Party { role, config, .. } = &*self.party;
        for attempt in 0..MINTINGS {
            let is_taken = self.parts.board.fresh_view(role).await?.foreign_holder().is_some();
            if (attempt > 0 || is_taken) && self.verify(hold, false).await?.is_none() {
                return Ok(());
            }
            let session = Session::open(self.parts.brokers.clone(), role, config.duration()).await;
            let Some(session) = unless_fenced(session)? else { continue };
            let Some(passed) = self.verify(hold, true).await? else { return Ok(()) };
            hold.session = Some(session);
            self.has_begun.store(true, SeqCst);
            if self.write_lease(hold, passed).await? {
                return Ok(());
            }
        }
        Err(unknown(format!("another producer keeps taking the transactional id '{role}'")))
    }

    /// Returns false if it was fenced.
    async fn write_lease(&self, hold: &mut Hold, more: Vec<Change>) -> Fallible<bool> {
        let Party { role, member, config, .. } = &*self.party;
        let Some(session) = &mut hold.session else { return Ok(false) };
        let partition = self.parts.board.route(role).await?.partition;
        let (begun_at, granted_at) = (Instant::now(), self.parts.journal.now() / 1000);
        let deadline = granted_at + (config.duration() + config.grace()).as_millis() as i64;
        let compose = |producer_id, epoch| {
            let member = member.clone();
            let lease = LeaseRecord { member, producer_id, epoch, granted_at, deadline };
            parcel(role, partition, more.iter().chain(&[Change::Lease(Some(lease))]))
        };
        let is_written = unless_fenced(session.commit(compose).await)?.is_some();
        hold.written_at = is_written.then_some(begun_at).or(hold.written_at);
        Ok(is_written)
    }
}

fn parcel<'a>(role: &str, partition: i32, changes: impl Iterator<Item = &'a Change>) -> Parcels {
    let records = changes.map(|change| change.encode(role)).collect();
    Parcels::from([((STATE_TOPIC.to_owned(), partition), records)])
}

impl Parts {
    /// Writes the tombstone of a lease record that a member of this journal left behind, under the
    /// last holder's `session` or under a new epoch.
    ///
    /// The record stays if one of Tenure's members is next. On a tombstone, all of krabka's
    /// standbys would challenge at once, whatever their rank.
    pub async fn clear(&self, party: &Party, session: Option<Session>) -> Fallible<()> {
        let Party { cluster, name, role, config, .. } = party;
        let lease = self.journal.lease(cluster, name)?;
        if lease.as_ref().is_some_and(|lease| lease.grant.is_some()) {
            return Ok(());
        }
        if let Some(next) = lease.as_ref().and_then(|lease| lease.roster().next()) {
            let view = self.board.fresh_view(role).await?;
            if !view.has_foreign_standby_before(&view.signature.member(&next.profile)) {
                return Ok(());
            }
        }
        let partition = self.board.route(role).await?.partition;
        let tombstone = |_, _| parcel(role, partition, [Change::Lease(None)].iter());
        if let Some(mut session) = session
            && unless_fenced(session.commit(tombstone).await)?.is_some()
        {
            return Ok(());
        }
        if self.is_left_behind(party).await? {
            let session = Session::open(self.brokers.clone(), role, config.duration()).await;
            if let Some(mut session) = unless_fenced(session)?
                && self.is_left_behind(party).await?
            {
                unless_fenced(session.commit(tombstone).await)?;
            }
        }
        Ok(())
    }

    async fn is_left_behind(&self, Party { cluster, name, role, .. }: &Party) -> Fallible<bool> {
        // In this order, so that the writer of any record that is seen is seen to hold.
        let view = self.board.fresh_view(role).await?;
        if !view.role.holder().is_some_and(|holder| view.signature.is_on(holder)) {
            return Ok(false);
        }
        self.journal.follower.catch_up().await?;
        Ok(self.journal.lease(cluster, name)?.is_none_or(|lease| lease.grant.is_none()))
    }
}
