//! What the application wants of each lease, and what the store has yet to be told.
//!
//! A batch states wishes, not steps. So after a failure its names are simply queued again, and the
//! next batch says whatever is wanted by then.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::mem;
use std::time::Duration;

use super::{ClaimId, Event, Loss, MemberMachine, Refusal};
use crate::basis::{MemberInfo, StoreError};
use crate::{Moment, Name, Token};

type Events = VecDeque<Event>;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Claims {
    last_serial: u64,
    pub sought: BTreeMap<Name, Sought>,
    pub held: BTreeMap<Name, Held>,
    /// Grants that an operator asked for, with when they end. An entry stays for a grace after
    /// that, and the store is told only then.
    notices: BTreeMap<Name, (ClaimId, Moment)>,
    /// Names under which the store may have something unwanted. The serial tells which wish a
    /// confirmation is for.
    pub dropping: BTreeMap<Name, u64>,
    changed: VecDeque<Name>,
    is_changed: BTreeSet<Name>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Sought {
    pub claim: ClaimId,
    /// Whether it ends at the sight of a live holder.
    pub once: bool,
    /// Whether the store may know of it.
    pub sent: bool,
    /// The number of the batch that put it in line.
    pub in_line_since: Option<u64>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Held {
    pub claim: ClaimId,
    pub token: Token,
    pub value: Option<String>,
}

impl MemberMachine {
    /// Starts a claim to `name`. A `once` claim ends at the sight of a live holder; any other waits
    /// until it is granted or released, through every failure of the store.
    pub fn acquire(&mut self, now: Moment, name: &Name, once: bool) -> Result<ClaimId, Refusal> {
        self.handle_time(now);
        let claims = &mut self.claims;
        if self.leaving {
            return Err(Refusal::Left);
        } else if claims.held.contains_key(name) {
            return Err(Refusal::AlreadyHeld);
        } else if claims.sought.contains_key(name) {
            return Err(Refusal::AlreadyWaiting);
        } else if claims.notices.contains_key(name) {
            claims.drop_from_store(name);
        }
        let claim = ClaimId(claims.serial());
        claims
            .sought
            .insert(name.clone(), Sought { claim, once, sent: false, in_line_since: None });
        claims.touch(name);
        Ok(claim)
    }

    /// Ends the claim to `name`, held or waiting; with `only`, just if it is that claim. Returns
    /// whether [`Event::Dropped`] will follow.
    pub fn release(&mut self, now: Moment, name: &Name, only: Option<ClaimId>) -> bool {
        self.handle_time(now);
        let claims = &mut self.claims;
        let meant = |claim: ClaimId| only.is_none_or(|only| only == claim);
        if let Some(claim) = claims.sought.get(name).map(|it| it.claim).filter(|&it| meant(it)) {
            claims.withdraw(name);
            self.events.push_back(Event::Cancelled(claim));
        } else if claims.held.get(name).is_some_and(|held| meant(held.claim)) {
            claims.lose(name, Loss::Released, &mut self.events);
            claims.drop_from_store(name);
        } else if claims.notices.get(name).is_some_and(|&(claim, _)| meant(claim)) {
            claims.drop_from_store(name);
        }
        claims.dropping.contains_key(name)
    }

    /// Attaches `value` to a grant. Returns whether the claim holds; if so, [`Event::Published`] or
    /// [`Event::Lost`] will follow.
    pub fn publish(&mut self, now: Moment, name: &Name, claim: ClaimId, value: String) -> bool {
        self.handle_time(now);
        let held = self.claims.held.get_mut(name).filter(|held| held.claim == claim);
        let Some(held) = held else { return false };
        held.value = Some(value);
        self.claims.touch(name);
        true
    }
}

impl Claims {
    fn serial(&mut self) -> u64 {
        self.last_serial += 1;
        self.last_serial
    }

    pub fn holding(&self, name: &Name, claim: ClaimId) -> Option<(Token, Option<Moment>)> {
        let held = self.held.get(name).filter(|held| held.claim == claim)?;
        Some((held.token, self.notices.get(name).map(|&(_, ends_at)| ends_at)))
    }

    pub fn touch(&mut self, name: &Name) {
        if self.is_changed.insert(name.clone()) {
            self.changed.push_back(name.clone());
        }
    }

    pub fn changes(&self) -> usize {
        self.changed.len()
    }

    pub fn next_change(&mut self) -> Option<Name> {
        self.changed.pop_front().inspect(|name| _ = self.is_changed.remove(name))
    }

    pub fn requeue<'a>(&mut self, names: impl Iterator<Item = &'a Name>) {
        names.for_each(|name| self.touch(name));
    }

    pub fn bid_again(&mut self, name: &Name) {
        if self.sought.contains_key(name) {
            self.touch(name);
        }
    }

    pub fn drop_from_store(&mut self, name: &Name) {
        let serial = self.serial();
        self.notices.remove(name);
        self.dropping.insert(name.clone(), serial);
        self.touch(name);
    }

    fn withdraw(&mut self, name: &Name) -> Option<ClaimId> {
        let sought = self.sought.remove(name)?;
        if sought.sent {
            self.drop_from_store(name);
        }
        Some(sought.claim)
    }

    pub fn turn_away(&mut self, name: &Name, holder: MemberInfo, events: &mut Events) {
        events.extend(self.withdraw(name).map(|claim| Event::Busy(claim, holder)));
    }

    pub fn lose(&mut self, name: &Name, loss: Loss, events: &mut Events) {
        if let Some((name, Held { claim, token, .. })) = self.held.remove_entry(name) {
            events.push_back(Event::Lost { claim, name, token, loss });
        }
    }

    /// For a member that starts afresh: its grants are gone, and its waits begin again.
    pub fn lose_all(&mut self, loss: Loss, events: &mut Events) {
        for (name, Held { claim, token, .. }) in mem::take(&mut self.held) {
            events.push_back(Event::Lost { claim, name, token, loss });
        }
        let dropped = mem::take(&mut self.dropping).into_keys();
        events.extend(dropped.map(|name| Event::Dropped(name, None)));
        self.notices.clear();
        for sought in self.sought.values_mut() {
            (sought.sent, sought.in_line_since) = (false, None);
        }
        self.is_changed = self.sought.keys().cloned().collect();
        self.changed = self.sought.keys().cloned().collect();
    }

    pub fn cancel_all(&mut self, events: &mut Events) {
        let sought = mem::take(&mut self.sought).into_values();
        events.extend(sought.map(|sought| Event::Cancelled(sought.claim)));
    }

    /// Answers those who wait on a failing store. Continuous claims go on.
    pub fn give_up(&mut self, error: &StoreError, events: &mut Events) {
        let once = self.sought.iter().filter(|(_, sought)| sought.once);
        for name in once.map(|(name, _)| name.clone()).collect::<Vec<_>>() {
            self.fail_if_once(&name, error, events);
        }
        let dropping = self.dropping.keys().cloned();
        events.extend(dropping.map(|name| Event::Dropped(name, Some(error.clone()))));
    }

    pub fn fail_if_once(&mut self, name: &Name, error: &StoreError, events: &mut Events) {
        if self.sought.get(name).is_some_and(|sought| sought.once) {
            events.extend(self.withdraw(name).map(|claim| Event::Failed(claim, error.clone())));
        }
    }

    pub fn give_notice(&mut self, name: &Name, token: Token, ends_at: Moment, events: &mut Events) {
        let Some(held) = self.held.get(name).filter(|held| held.token == token) else { return };
        if !self.notices.contains_key(name) {
            self.notices.insert(name.clone(), (held.claim, ends_at));
            events.push_back(Event::Asked(held.claim));
        }
    }

    pub fn enforce_notices(&mut self, now: Moment, grace: Duration, events: &mut Events) {
        let over = self.notices.iter().filter(|(_, (_, ends_at))| *ends_at <= now);
        for (name, ends_at) in over.map(|(name, it)| (name.clone(), it.1)).collect::<Vec<_>>() {
            self.lose(&name, Loss::Revoked, events);
            if ends_at + grace <= now {
                self.drop_from_store(&name);
            }
        }
    }

    pub fn next_notice(&self, grace: Duration) -> Option<Moment> {
        let steps = self.notices.iter().map(|(name, &(_, ends_at))| {
            if self.held.contains_key(name) { ends_at } else { ends_at + grace }
        });
        steps.min()
    }
}
