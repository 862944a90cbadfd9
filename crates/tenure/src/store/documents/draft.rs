//! One attempt at a call: the documents that it looked at, and what it would write.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;
use tenure_core::rules::{self, Stored, WallTime};

use super::PART;
use super::backend::{Backend, Election, Found, Key, Tenancy, Ticket, Write};
use super::bodies::{FORMAT, Format, MemberBody, StakesBody, StoreBody, decode, encode};
use super::contest::Contest;
use super::knowledge::Knowledge;
use crate::basis::{self, Call, Outcome, Reply};
use crate::store::other_format;
use crate::{MemberId, Name, Token};

/// A document that is not known yet reads as absent, and spoils the attempt: it is made again once
/// all that was `missing` has been read.
pub struct Draft<'a> {
    pub(super) backend: &'a dyn Backend,
    pub(super) known: &'a Knowledge<'a>,
    pub(super) now: WallTime,
    pub(super) viewer: Option<MemberId>,
    pub used: BTreeMap<Key, Arc<Found>>,
    pub missing: BTreeSet<Key>,
    /// Set if the attempt wanted every member, and they have not been listed.
    pub lacks_census: bool,
    /// The holders of the leases that were looked at.
    pub holders: BTreeSet<MemberId>,
    /// The leases that the viewer bids for.
    pub claimed: BTreeSet<Name>,
    /// Whether the viewer counts as gone without its stakes. Only a join and an end take it whole.
    pub needs_stakes: bool,
    /// Whether this process knows every lease that the viewer may hold.
    pub knows_holdings: bool,
    pub(super) store: StoreBody,
    pub(super) leases: BTreeMap<Name, Contest>,
    pub(super) strangers: BTreeMap<MemberId, Ticket>,
    pub(super) members: BTreeMap<MemberId, Option<MemberBody>>,
    pub(super) stakes: Option<StakesBody>,
    pending: BTreeMap<Key, Option<Vec<u8>>>,
}

/// Whether the store still has a grant that it answered.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Standing {
    Intact,
    /// The store's own election no longer counts it as the holder.
    Deposed,
    Forgotten,
}

impl<'a> Draft<'a> {
    pub fn new(backend: &'a dyn Backend, known: &'a Knowledge<'a>) -> Stored<Self> {
        let (base, identity) = (backend.first_base(), backend.identity());
        let mut draft = Self {
            backend,
            known,
            now: backend.now(),
            viewer: known.viewer,
            used: BTreeMap::new(),
            missing: BTreeSet::new(),
            lacks_census: false,
            holders: BTreeSet::new(),
            claimed: BTreeSet::new(),
            needs_stakes: true,
            knows_holdings: false,
            store: StoreBody { format: FORMAT, epoch: Default::default(), base, identity },
            leases: BTreeMap::new(),
            strangers: BTreeMap::new(),
            members: BTreeMap::new(),
            stakes: None,
            pending: BTreeMap::new(),
        };
        match draft.get(Key::Store)? {
            Some(Format { format: FORMAT }) => {
                draft.store = draft.get(Key::Store)?.unwrap_or(draft.store);
            }
            Some(Format { format }) => return Err(other_format(format, FORMAT)),
            None => {}
        }
        if let Some(viewer) = draft.viewer {
            draft.stakes = draft.get(Key::Stakes(viewer))?;
        }
        Ok(draft)
    }

    pub fn apply(&mut self, call: &Call) -> Stored<Reply> {
        let now = self.now;
        let mut reply = rules::apply(self, now, call)?.reply;
        // No document says when a stranger let go, and too great an age would let a standby jump
        // the line early. With watches it hears of a vacancy at once anyway.
        let as_new = |standing: &mut basis::Standing| {
            if let basis::Standing::Free { age, .. } = standing {
                *age = Duration::ZERO;
            }
        };
        match &mut reply {
            Reply::Survey(_, standings) => standings.iter_mut().for_each(|(_, it)| as_new(it)),
            Reply::Written(written) => {
                for outcome in &mut written.outcomes {
                    if let Outcome::Waiting(standing) = outcome {
                        as_new(standing);
                    }
                }
            }
            _ => {}
        }
        Ok(reply)
    }

    /// Records the store if it is new, and starts an epoch if it has been restored.
    pub fn check_history(&mut self) -> Stored<()> {
        let identity = self.backend.identity();
        if identity.is_some() && self.store.identity != identity {
            self.forget(None)?;
        }
        self.put(Key::Store, Some(&self.store.clone()));
        Ok(())
    }

    pub fn forget(&mut self, known: Option<crate::basis::Epoch>) -> Stored<Reply> {
        let lacked_census = self.lacks_census;
        let reply = self.apply(&Call::Forget { known })?;
        // It lists the members only to nudge them, and their next heartbeat tells them as well.
        self.lacks_census = lacked_census;
        self.store.identity = self.backend.identity();
        self.put(Key::Store, Some(&self.store.clone()));
        Ok(reply)
    }

    /// Raises the base of tokens, if the store's revisions have fallen below `floor`.
    pub fn keep_above(&mut self, floor: i64) {
        if floor > self.last_number() {
            self.store.base = floor;
            self.put(Key::Store, Some(&self.store.clone()));
        }
    }

    pub(super) fn last_number(&self) -> i64 {
        let seen = self.used.values().filter_map(|found| Some(found.document.as_ref()?.revision));
        self.store.base.saturating_add(seen.fold(self.known.latest_revision(), i64::max))
    }

    /// Looks for the viewer's grant, and renews it where the store's own clients need that.
    pub fn vouch(&mut self, name: &Name, token: Token) -> Stored<Standing> {
        let (viewer, election) = (self.viewer, self.backend.election());
        let written = self.known.has_written(&Key::Lease(name.clone()));
        let contest = self.contest(name)?;
        let same = contest.body.grant.as_ref().is_some_and(|grant| grant.token == token.get());
        let lacks_ticket = election == Election::Tickets && contest.own_ticket().is_none();
        Ok(if !same || contest.body.holder() != viewer {
            Standing::Forgotten
        } else if lacks_ticket || contest.obstacle().is_some() {
            Standing::Deposed
        } else {
            contest.renew = election == Election::Renewals && !written;
            Standing::Intact
        })
    }

    /// Withdraws the ticket of the stranger `id`, if its beat is still `beat`. Says if it is gone.
    pub fn evict(&mut self, name: &Name, id: MemberId, beat: Option<u64>) -> Stored<bool> {
        let contest = self.contest(name)?;
        let Some(ticket) = contest.seen.tickets.iter().find(|it| it.id == id) else {
            return Ok(true);
        };
        let renewal = ticket.stranger.as_ref().and_then(|stranger| stranger.renewal);
        let is_due = renewal.is_some_and(|renewal| Some(renewal.beat) == beat);
        contest.evicted = is_due.then(|| ticket.clone());
        Ok(is_due)
    }

    /// A lease as it stands once the members that have ended are left out.
    pub fn contest(&mut self, name: &Name) -> Stored<&mut Contest> {
        if !self.leases.contains_key(name) {
            let seen = self.find(Key::Lease(name.clone()), false);
            let mut contest = Contest::new(name, seen, self.viewer)?;
            self.leave_out_the_ended(&mut contest)?;
            // Another client's edit moves the revision from which a new grant takes its token.
            if contest.body.holder() == self.viewer
                && !self.claimed.contains(name)
                && let (Some(grant), Some(told)) =
                    (&mut contest.body.grant, self.known.told_token(name))
            {
                grant.token = grant.token.min(told.get());
            }
            if self.claimed.contains(name) {
                contest.needs_ticket = true;
                let token = contest.body.grant.as_ref().and_then(|it| it.token.try_into().ok());
                let is_baseless = self.backend.election() == Election::Tickets
                    && contest.own_ticket().is_none()
                    && !token.is_some_and(|token| self.known.was_granted(name, token));
                if contest.body.holder() == self.viewer
                    && (is_baseless || contest.obstacle().is_some())
                {
                    contest.step_back();
                }
            }
            let strangers = contest.seen.tickets.iter().filter(|it| contest.is_stranger(it));
            self.strangers.extend(strangers.map(|ticket| (ticket.id, ticket.clone())));
            self.leases.insert(name.clone(), contest);
        }
        Ok(self.leases.get_mut(name).expect("it has been opened"))
    }

    /// The rules pass over ended standbys by themselves, but must know if any is left.
    fn leave_out_the_ended(&mut self, contest: &mut Contest) -> Stored<()> {
        let body = &mut contest.body;
        if let Some(grant) = &mut body.grant
            && let Some((holder, incarnation)) = grant.holder
        {
            self.holders.insert(holder);
            if self.member_body(holder)?.is_some_and(|it| it.incarnation == incarnation) {
                body.line.retain(|id| !self.known.has_ended(*id));
                return Ok(());
            }
            // What is remembered may be an earlier incarnation.
            self.missing.extend(Some(Key::Member(holder)).filter(|it| !self.known.is_fresh(it)));
            (grant.holder, grant.asked, grant.changed_at) = (None, false, self.now);
        }
        body.line.retain(|id| !self.known.has_ended(*id));
        while let Some(&first) = body.line.first()
            && self.member_body(first)?.is_none()
        {
            body.line.remove(0);
        }
        if body.line.is_empty() {
            body.grant = None;
        }
        Ok(())
    }

    pub(super) fn member_body(&mut self, id: MemberId) -> Stored<Option<MemberBody>> {
        if !self.members.contains_key(&id) {
            let found = self.find(Key::Member(id), self.holders.contains(&id));
            self.members.insert(id, decode(&Key::Member(id), &found)?);
        }
        Ok(self.members[&id].clone())
    }

    fn find(&mut self, key: Key, is_holder: bool) -> Arc<Found> {
        if let Some(found) = self.used.get(&key) {
            return found.clone();
        }
        let found = self.known.recall(&key, is_holder, self.now).unwrap_or_else(|| {
            self.missing.insert(key.clone());
            Arc::default()
        });
        self.used.insert(key, found.clone());
        found
    }

    pub fn get<T: DeserializeOwned>(&mut self, key: Key) -> Stored<Option<T>> {
        match self.pending.get(&key) {
            Some(body) => Ok(body.as_ref().and_then(|body| serde_json::from_slice(body).ok())),
            None => decode(&key, &self.find(key.clone(), false)),
        }
    }

    pub fn put<T: Serialize>(&mut self, key: Key, body: Option<&T>) {
        self.find(key.clone(), false);
        self.pending.insert(key, body.map(encode));
    }

    pub fn delete(&mut self, key: Key) {
        self.put::<()>(key, None);
    }

    /// What there is to write. Of the leases, only those that `wanted` picks.
    pub fn writes(&mut self, wanted: fn(&Write) -> bool) -> Vec<Write> {
        let viewer = self.viewer.and_then(|viewer| self.members.get(&viewer)?.as_ref());
        let (viewer, election) = (viewer.map(|it| it.profile.clone()), self.backend.election());
        let settle = |(name, contest): (&Name, &mut Contest)| {
            contest.settle(name, viewer.as_ref(), self.store.base, election)
        };
        let leases: Vec<_> = self.leases.iter_mut().filter_map(settle).filter(wanted).collect();
        self.index_stakes();

        let changed = std::mem::take(&mut self.pending).into_iter().filter_map(|(key, body)| {
            let seen = self.used[&key].clone();
            let (issue, withdraw, tenancy) = (None, Vec::new(), Tenancy::Keep);
            (body.as_ref() != seen.document.as_ref().map(|document| &document.body))
                .then_some(Write { key, seen, body, issue, withdraw, tenancy })
        });
        let mut writes: Vec<_> = changed.chain(leases).collect();
        writes.sort_by(|left, right| left.key.cmp(&right.key));
        writes
    }

    /// Notes which leases name the viewer, if its stakes are being written anyway.
    fn index_stakes(&mut self) {
        let (Some(viewer), Some(mut stakes)) = (self.viewer, self.stakes.take()) else { return };
        if stakes.ended || !self.pending.get(&Key::Stakes(viewer)).is_some_and(Option::is_some) {
            return;
        }
        for (name, Contest { body, .. }) in &self.leases {
            stakes.held.remove(name);
            stakes.awaited.remove(name);
            if body.line.contains(&viewer) {
                stakes.awaited.insert(name.clone());
            } else if body.holder() == Some(viewer) && stakes.held.len() < PART {
                stakes.held.insert(name.clone());
            } else {
                stakes.overflowed |= body.holder() == Some(viewer);
            }
        }
        // This keeps the names that are being released: without transactions that may yet fail.
        if stakes.overflowed
            && self.knows_holdings
            && let Some(held) = self.known.few_holdings()
        {
            (stakes.held, stakes.overflowed) = (held, false);
        }
        self.put(Key::Stakes(viewer), Some(&stakes));
    }
}
