//! The calls that a member makes for itself.

use std::collections::BTreeSet;
use std::sync::Arc;

use futures_util::future;
use tenure_core::rules::Stored;

use super::PART;
use super::backend::{Election, Key};
use super::draft::Standing;
use super::knowledge::{Knowledge, Style};
use super::site::{Resident, Site};
use super::strays::{self, Writing};
use super::tidying;
use crate::basis::{Batch, Call, Outcome, Profile, Reply, Written};
use crate::{MemberId, Name, Token};

/// How many of a member's grants a heartbeat looks for, and how many watched keys it reads again.
const SAMPLE: usize = PART / 2;

pub async fn join(site: &Arc<Site>, profile: &Profile, call: &Call) -> Stored<Reply> {
    site.backend.enter(&site.cluster, profile).await?;
    let seen_before = site.latest_revision();
    let mut known = Knowledge::new(site, Style::Change, Some(profile.id));
    known.writes_stakes = true;
    let reply = known.run(|draft| {
        draft.needs_stakes = false;
        draft.check_history()?;
        draft.apply(call)
    });
    let reply = reply.await?;
    if let Some(document) = &known.found(&Key::Stakes(profile.id)).document
        && known.has_written(&Key::Stakes(profile.id))
        && document.revision <= seen_before
    {
        site.recount_from(document.revision);
    }
    site.watch(profile.id, [], |_| true);
    Ok(reply)
}

pub async fn renew(site: &Arc<Site>, member: MemberId, call: &Call) -> Stored<Reply> {
    site.prune();
    let all = site.backend.election() == Election::Renewals;
    let sample = site.resident(member, |resident| next_sample(resident, all)).unwrap_or_default();
    let mut known = Knowledge::new(site, Style::Heartbeat, Some(member));
    known.spare_reads = site.watched_by(member, SAMPLE);
    let beat = known.run(|draft| {
        let Reply::Pulse(mut pulse) = draft.apply(call)? else { return Ok(Reply::Gone) };
        let epoch = pulse.history.epoch;
        draft.check_history()?;
        if draft.store.epoch != epoch {
            return draft.apply(call);
        }
        let mut worst = Standing::Intact;
        let known = draft.known;
        for (name, token) in sample.iter().filter(|(name, token)| known.was_granted(name, *token)) {
            worst = worst.max(draft.vouch(name, *token)?);
        }
        match worst {
            Standing::Intact => {}
            Standing::Deposed => return Ok(Reply::Gone),
            // A store that lacks a grant has lost the batch that made it.
            Standing::Forgotten => pulse.seq = 0,
        }
        Ok(Reply::Pulse(pulse))
    });
    let (reply, attends) = future::join(beat, site.backend.attend(&site.cluster, member)).await;
    strays::look_for(site, member);
    // This starts a watch again that has ended.
    site.watch(member, [], |_| true);
    // The beat itself may fail for want of the session.
    if attends? { reply } else { Ok(Reply::Gone) }
}

/// The grants that the next heartbeat looks for: `all`, or a few in rotation.
fn next_sample(resident: &mut Resident, all: bool) -> Vec<(Name, Token)> {
    resident.beats += 1;
    let count = resident.granted.len();
    let (skipped, taken) = if all { (0, count) } else { (resident.beats * SAMPLE, SAMPLE) };
    let grants = resident.granted.iter().cycle().skip(skipped % count.max(1));
    grants.take(taken.min(count)).map(|(name, token)| (name.clone(), *token)).collect()
}

pub async fn survey(site: &Arc<Site>, member: MemberId, call: &Call) -> Stored<Reply> {
    let mut known = Knowledge::new(site, Style::Survey, Some(member));
    let survey = known.run(|draft| {
        let reply = draft.apply(call)?;
        let leases = draft.used.keys().filter(|key| matches!(key, Key::Lease(_))).cloned();
        let holders = draft.holders.iter().filter(|&&id| id != member).map(|&id| Key::Member(id));
        Ok((reply, leases.chain(holders).collect::<Vec<_>>()))
    });
    let (reply, keys) = survey.await?;
    site.watch(member, keys, |_| false);
    Ok(reply)
}

pub async fn write(site: &Arc<Site>, batch: Batch) -> Stored<Reply> {
    let member = batch.member;
    let mut outcomes = Vec::new();
    let mut reply = Reply::Gone;
    for part in parts(&batch) {
        let mut writing = Writing::begin(site, &part);
        reply = write_part(site, &part, batch.audit).await?;
        writing.is_answered = true;
        let Reply::Written(written) = &mut reply else { return Ok(reply) };
        writing.settle();
        outcomes.append(&mut written.outcomes);
    }
    let Reply::Written(Written { history, .. }) = reply else { return Ok(reply) };
    let stakes = if batch.audit { tidying::audit(site, member).await? } else { Vec::new() };

    let claims = batch.claims.iter().map(|claim| &claim.name);
    let waits = claims.zip(&outcomes).filter(|(_, it)| matches!(it, Outcome::Waiting(_)));
    let waits: Vec<_> = waits.map(|(name, _)| Key::Lease(name.clone())).collect();
    let named: BTreeSet<_> = strays::named(&batch).collect();
    site.watch(member, waits, |key| !matches!(key, Key::Lease(name) if named.contains(name)));
    if site.watched_by(member, usize::MAX).iter().all(|key| !matches!(key, Key::Lease(_))) {
        site.watch(member, [], |_| false);
    }
    Ok(Reply::Written(Written { history, outcomes, stakes }))
}

/// Each part names a few leases. None releases a lease and claims it, so each can be decided twice.
fn parts(batch: &Batch) -> Vec<Batch> {
    let blank = Batch {
        open: None,
        releases: Vec::new(),
        claims: Vec::new(),
        publications: Vec::new(),
        affirm: None,
        audit: false,
        ..*batch
    };
    let mut parts = vec![Batch { open: batch.open, ..blank.clone() }];
    let mut add = |name: &Name, fill: &dyn Fn(&mut Batch)| {
        let last = parts.last().expect("there is a first");
        let size = last.releases.len() + last.claims.len() + last.publications.len();
        if size == PART || last.releases.contains(name) {
            parts.push(Batch { after: batch.seq, ..blank.clone() });
        }
        fill(parts.last_mut().expect("there is a first"));
    };
    batch.releases.iter().for_each(|it| add(it, &|part| part.releases.push(it.clone())));
    batch.claims.iter().for_each(|it| add(&it.name, &|part| part.claims.push(it.clone())));
    let publications = batch.publications.iter();
    publications.for_each(|it| add(&it.name, &|part| part.publications.push(it.clone())));
    parts.last_mut().expect("there is a first").affirm = batch.affirm;
    parts
}

async fn write_part(site: &Arc<Site>, part: &Batch, is_audited: bool) -> Stored<Reply> {
    let (member, call) = (part.member, Call::Write(part.clone()));
    // Before the release, or a heartbeat could take it for the store's loss.
    let (beats, released) = site
        .resident(member, |resident| {
            let released = part.releases.iter().filter_map(|it| resident.granted.remove_entry(it));
            (resident.beats, released.collect::<Vec<_>>())
        })
        .unwrap_or_default();
    let attempt = async || {
        let mut known = Knowledge::new(site, Style::Batch, Some(member));
        let decided = known.run(|draft| {
            draft.claimed = part.claims.iter().map(|claim| claim.name.clone()).collect();
            // Before an audit, the store may have grants that the member does not know of.
            draft.knows_holdings = !is_audited;
            draft.check_history()?;
            draft.keep_above(part.floor);
            let reply = draft.apply(&call)?;
            for (name, token) in grants(part, &reply) {
                draft.vouch(&name, token)?;
            }
            Ok(reply)
        });
        decided.await
    };
    let reply = attempt().await?;
    let granted = grants(part, &reply);
    let is_renewed = granted.is_empty() || site.backend.election() != Election::Renewals;
    let overtaken = site.resident(member, |resident| {
        resident.granted.extend(granted);
        if matches!(reply, Reply::OutOfStep(_)) {
            resident.granted.extend(released);
        }
        resident.beats != beats
    });
    // A heartbeat that began meanwhile will extend these grants, and has not renewed them.
    if !is_renewed && overtaken == Some(true) {
        let again = attempt().await?;
        site.resident(member, |resident| resident.granted.extend(grants(part, &again)));
        return Ok(again);
    }
    Ok(reply)
}

fn grants(batch: &Batch, reply: &Reply) -> Vec<(Name, Token)> {
    let Reply::Written(written) = reply else { return Vec::new() };
    let granted = batch.claims.iter().zip(&written.outcomes).filter_map(|(claim, outcome)| {
        if let Outcome::Granted(token) = outcome {
            Some((claim.name.clone(), *token))
        } else {
            None
        }
    });
    granted.collect()
}
