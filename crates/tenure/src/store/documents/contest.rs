//! One lease, where Tenure's line meets the store's own election.
//!
//! The document orders Tenure's members. Tickets order them against strangers: a grant needs no
//! stranger to be ahead of the member's ticket, and takes that ticket's number for its token.

use std::sync::Arc;

use tenure_core::rules::Stored;

use super::backend::{Election, Found, Key, Tenancy, Ticket, Write};
use super::bodies::{GrantBody, LeaseBody, encode};
use crate::basis::Profile;
use crate::{MemberId, Name};

pub struct Contest {
    pub seen: Arc<Found>,
    stored: LeaseBody,
    pub body: LeaseBody,
    /// The member that is asking, if any.
    viewer: Option<MemberId>,
    /// Whether the viewer had a grant that stands.
    held: bool,
    /// Whether the viewer bids for the lease, or stands in its line.
    pub needs_ticket: bool,
    /// Whether the viewer's grant is to be written again, as a renewal.
    pub renew: bool,
    /// A stranger whose time is up.
    pub evicted: Option<Ticket>,
}

impl Contest {
    pub fn new(name: &Name, seen: Arc<Found>, viewer: Option<MemberId>) -> Stored<Self> {
        let stored = LeaseBody::of(name, &seen)?;
        let body = stored.clone();
        let held = viewer.is_some() && stored.holder() == viewer;
        Ok(Self {
            seen,
            stored,
            body,
            viewer,
            held,
            needs_ticket: false,
            renew: false,
            evicted: None,
        })
    }

    pub fn is_stranger(&self, ticket: &Ticket) -> bool {
        ticket.stranger.is_some() && !self.stored.names(ticket.id) && Some(ticket.id) != self.viewer
    }

    pub fn own_ticket(&self) -> Option<&Ticket> {
        self.seen.tickets.iter().find(|ticket| Some(ticket.id) == self.viewer)
    }

    /// The stranger that the viewer must wait for. With no viewer, the one that holds the lease.
    pub fn obstacle(&self) -> Option<&Ticket> {
        let reach = if self.viewer.is_some() { usize::MAX } else { 1 };
        let ahead = self.seen.tickets.iter().take_while(|ticket| Some(ticket.id) != self.viewer);
        ahead.take(reach).find(|ticket| self.is_stranger(ticket))
    }

    /// The standbys, with the strangers that wait among them.
    pub fn mixed_line(&self) -> Vec<MemberId> {
        let (mut line, tickets) = (self.body.line.clone(), &self.seen.tickets);
        for (index, ticket) in tickets.iter().enumerate().skip(1) {
            if self.is_stranger(ticket) {
                let later = |id: &MemberId| tickets[..index].iter().all(|ahead| ahead.id != *id);
                line.insert(line.iter().position(later).unwrap_or(line.len()), ticket.id);
            }
        }
        line
    }

    /// Takes back the viewer's grant, which was written before a stranger was seen to be ahead, or
    /// its ticket to be gone. It was never answered, so its token stays free for the same ticket.
    pub fn step_back(&mut self) {
        let (Some(viewer), Some(grant)) = (self.viewer, self.body.grant.take()) else { return };
        self.body.grant = grant.predecessor.clone().map(|label| GrantBody {
            holder: None,
            token: grant.token - 1,
            label,
            ..grant
        });
        self.body.line.insert(0, viewer);
        self.held = false;
    }

    /// The write that stores what has changed, if anything has. `base` is that of tokens.
    pub fn settle(
        &mut self,
        name: &Name,
        viewer: Option<&Profile>,
        base: i64,
        election: Election,
    ) -> Option<Write> {
        let own = self.own_ticket().cloned();
        let holds = |body: &LeaseBody| self.viewer.is_some() && body.holder() == self.viewer;
        let mut granted = holds(&self.body) && !self.held;
        let mut wants = self.viewer.is_some_and(|viewer| self.body.names(viewer));
        let mut withdraw: Vec<Ticket> = self.evicted.take().into_iter().collect();

        // A ticket that is left over, or that was passed, would give a token that does not rise.
        let last = self.stored.grant.as_ref().map_or(0, |grant| grant.token);
        if let Some(own) = own.as_ref().filter(|_| wants && self.needs_ticket)
            && (!self.stored.names(own.id) || (granted && base + own.number <= last))
        {
            (self.body, granted, wants) = (self.stored.clone(), false, false);
            withdraw.push(own.clone());
        }
        if let Some(grant) = self.body.grant.as_mut().filter(|_| granted) {
            grant.token = base + own.as_ref().map_or(0, |own| own.number);
            grant.plus_revision = own.is_none();
        }
        // The store's own clients take the first ticket for the holder's, so those passed must go.
        let mut passed = granted;
        for ticket in self.seen.tickets.iter().filter(|ticket| !self.is_stranger(ticket)) {
            passed &= Some(ticket.id) != self.viewer;
            if (passed || !self.body.names(ticket.id)) && !withdraw.contains(ticket) {
                withdraw.push(ticket.clone());
            }
        }
        let lacks_ticket = election == Election::Tickets && own.is_none();
        let issue = viewer.filter(|_| wants && self.needs_ticket && lacks_ticket).cloned();
        let tenancy = match (viewer, self.stored.holder()) {
            (Some(viewer), _) if granted || (self.renew && holds(&self.body)) => {
                Tenancy::Hold(viewer.clone())
            }
            (_, Some(last)) if self.body.holder().is_none() => Tenancy::Vacate(last),
            _ => Tenancy::Keep,
        };

        let is_empty = self.body.holder().is_none() && self.body.line.is_empty();
        if is_empty {
            self.body.grant = None;
        }
        let is_idle = issue.is_none() && withdraw.is_empty() && matches!(tenancy, Tenancy::Keep);
        (self.body != self.stored || !is_idle).then(|| Write {
            key: Key::Lease(name.clone()),
            seen: self.seen.clone(),
            body: (!is_empty).then(|| encode(&self.body)),
            issue,
            withdraw,
            tenancy,
        })
    }
}
