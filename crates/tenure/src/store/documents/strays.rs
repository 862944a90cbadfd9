//! Claims that land after their member gave them up.
//!
//! On a store without transactions the next batch does not stop a late write of a lease. So after
//! a claim without an answer the member looks at that lease now and then, and takes itself out.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use tenure_core::rules::Stored;

use super::PART;
use super::backend::{Election, Key};
use super::draft::Draft;
use super::knowledge::{Knowledge, Style};
use super::site::{Resident, Site};
use crate::basis::Batch;
use crate::store::CONNECT_TIME;
use crate::{MemberId, Name};

/// TCP has given a request up by then.
const LATEST: Duration = Duration::from_secs(20 * 60);

#[derive(Default)]
pub struct Doubts {
    /// The claims of the member's batches that are under way.
    writing: Vec<Name>,
    /// When each claim was given up, and at which heartbeat.
    claims: BTreeMap<Name, (Instant, usize)>,
    /// The leases that the member may hold besides the grants that it has been told of.
    pub unsettled: BTreeSet<Name>,
}

/// A batch under way. Its claims are in doubt if it is dropped before it is answered.
pub struct Writing<'a> {
    site: &'a Site,
    batch: &'a Batch,
    pub is_answered: bool,
}

/// The leases that `batch` claims or releases.
pub fn named(batch: &Batch) -> impl Iterator<Item = &Name> {
    batch.claims.iter().map(|claim| &claim.name).chain(&batch.releases)
}

impl<'a> Writing<'a> {
    pub fn begin(site: &'a Site, batch: &'a Batch) -> Self {
        let claims = batch.claims.iter().map(|claim| claim.name.clone());
        site.resident(batch.member, |Resident { doubts, .. }| {
            doubts.writing.extend(claims);
            doubts.unsettled.extend(named(batch).cloned());
        });
        Self { site, batch, is_answered: false }
    }

    /// The batch has been written, and its grants noted.
    pub fn settle(self) {
        self.site.resident(self.batch.member, |Resident { doubts, .. }| {
            named(self.batch).for_each(|name| _ = doubts.unsettled.remove(name));
        });
    }
}

impl Drop for Writing<'_> {
    fn drop(&mut self) {
        let is_doubted = !self.is_answered && self.site.backend.election() == Election::Renewals;
        self.site.resident(self.batch.member, |Resident { doubts, beats, .. }| {
            for claim in &self.batch.claims {
                let place = doubts.writing.iter().position(|name| *name == claim.name);
                _ = place.map(|place| doubts.writing.swap_remove(place));
            }
            let claims = self.batch.claims.iter().filter(|_| is_doubted);
            doubts.claims.extend(claims.map(|it| (it.name.clone(), (Instant::now(), *beats))));
        });
    }
}

/// To be called with each heartbeat. The pauses between looks double.
pub fn look_for(site: &Arc<Site>, member: MemberId) {
    let due = site.resident(member, |Resident { doubts, beats, .. }| {
        doubts.claims.retain(|_, (since, _)| since.elapsed() < LATEST * 2);
        let due = doubts.claims.iter().filter(|(_, (_, beat))| (*beats - beat).is_power_of_two());
        due.map(|(name, _)| name.clone()).collect::<Vec<_>>()
    });
    if let Some(names) = due.filter(|names| !names.is_empty()) {
        tokio::spawn(tokio::time::timeout(CONNECT_TIME, remove(site.clone(), member, names)));
    }
}

async fn remove(site: Arc<Site>, member: MemberId, names: Vec<Name>) -> Stored<()> {
    // A later claim that finds the grant writes it again, so only one of the two commits applies.
    let is_unheld = |name: &Name| {
        site.resident(member, |it| {
            !it.doubts.writing.contains(name) && !it.granted.contains_key(name)
        })
    };
    for names in names.chunks(PART) {
        let mut known = Knowledge::new(&site, Style::Change, Some(member));
        let leases = names.iter().cloned().map(Key::Lease);
        known.read(leases.chain([Key::Store, Key::Stakes(member)])).await?;
        let removed = known.run(|draft| {
            let mut unheld = names.iter().filter(|name| is_unheld(name) == Some(true));
            unheld.try_for_each(|name| leave(draft, name, member))
        });
        removed.await?;
    }
    Ok(())
}

fn leave(draft: &mut Draft<'_>, name: &Name, member: MemberId) -> Stored<()> {
    let is_awaited = draft.stakes.as_ref().is_some_and(|stakes| stakes.awaited.contains(name));
    let now = draft.now;
    let body = &mut draft.contest(name)?.body;
    body.line.retain(|&standby| is_awaited || standby != member);
    let is_holder = body.holder() == Some(member);
    if let Some(grant) = body.grant.as_mut().filter(|_| is_holder) {
        (grant.holder, grant.asked, grant.changed_at) = (None, false, now);
    }
    Ok(())
}
