//! The calls that look at many documents: ending, sweeping, auditing and listing.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use tenure_core::rules::{Stored, TurnRow, WallTime};

use super::PART;
use super::backend::{Folder, Key};
use super::bodies::{self, LeaseBody, StakesBody, decode};
use super::knowledge::{Knowledge, Style};
use super::site::Site;
use crate::basis::{Call, PAGE, Reply};
use crate::{Lease, MemberId, Name, Token};

/// A day, so that a caller whose clock is ahead does not clear the turns of others too soon.
const TURN_MARGIN: WallTime = 24 * 3600 * 1_000_000;

pub async fn end(site: &Arc<Site>, member: MemberId, beat: Option<u64>) -> Stored<Reply> {
    if let Some(name) = site.lease_of_stranger(member) {
        let mut known = Knowledge::new(site, Style::Change, None);
        return known.run(|draft| draft.evict(&name, member, beat)).await.map(Reply::Done);
    }
    let mut known = Knowledge::new(site, Style::Change, Some(member));
    known.read([Key::Store, Key::Member(member), Key::Stakes(member), Key::Asks(member)]).await?;
    let ended = known.run(|draft| {
        draft.needs_stakes = false;
        let reply = draft.apply(&Call::End { member, beat })?;
        // A store without transactions can be left with only the stakes.
        if draft.member_body(member)?.is_none()
            && let Some(stakes) = draft.get::<StakesBody>(Key::Stakes(member))?
        {
            draft.stakes = Some(StakesBody { ended: true, ..stakes });
            draft.put(Key::Stakes(member), draft.stakes.clone().as_ref());
        }
        Ok((reply, draft.stakes.as_ref().is_some_and(|stakes| stakes.ended)))
    });
    let (reply, is_untidy) = ended.await?;
    if reply == Reply::Done(true) {
        site.dismiss(member);
    }
    if is_untidy {
        // It goes on if this call's time is up, and a sweep finishes it after a failure.
        _ = tokio::spawn(tidy(site.clone(), member)).await;
    }
    Ok(reply)
}

/// Takes an ended member out of its leases.
async fn tidy(site: Arc<Site>, member: MemberId) -> Stored<()> {
    let names: Vec<_> = stakes_of(&site, member).await?.into_iter().map(|(it, _)| it).collect();
    for names in names.chunks(PART) {
        let mut known = Knowledge::new(&site, Style::Change, None);
        known.ended = Some(member);
        known.run(|draft| names.iter().try_for_each(|name| draft.contest(name).map(drop))).await?;
    }
    let mut known = Knowledge::new(&site, Style::Change, None);
    let finished = known.run(|draft| {
        if draft.get(Key::Stakes(member))?.is_some_and(|stakes: StakesBody| stakes.ended) {
            draft.delete(Key::Stakes(member));
        }
        Ok(())
    });
    finished.await
}

pub async fn audit(site: &Site, member: MemberId) -> Stored<Vec<(Name, Option<Token>)>> {
    let stakes = stakes_of(site, member).await?;
    site.resident(member, |resident| {
        let kept = stakes.iter().filter_map(|(name, token)| Some((name.clone(), (*token)?)));
        resident.granted = kept.filter(|(name, _)| resident.granted.contains_key(name)).collect();
        let untold =
            stakes.iter().filter(|it| it.1.is_some() && !resident.granted.contains_key(&it.0));
        resident.doubts.unsettled = untold.map(|(name, _)| name.clone()).collect();
    });
    Ok(stakes)
}

/// The leases that name `member`, with the tokens of those that it holds.
async fn stakes_of(site: &Site, member: MemberId) -> Stored<Vec<(Name, Option<Token>)>> {
    let (mut known, key) = (Knowledge::new(site, Style::Read, None), Key::Stakes(member));
    known.read([key.clone()]).await?;
    let index: StakesBody = decode(&key, &known.found(&key))?.unwrap_or_default();
    let mut keys: Vec<_> = index.held.union(&index.awaited).cloned().map(Key::Lease).collect();
    if index.overflowed {
        keys = known.list_all(Folder::Leases).await?;
    } else {
        known.read(keys.clone()).await?;
    }
    let mut stakes = Vec::new();
    for key in &keys {
        let Key::Lease(name) = key else { continue };
        let lease = LeaseBody::of(name, &known.found(key))?;
        if lease.names(member) {
            let grant = lease.grant.as_ref().filter(|_| lease.holder() == Some(member));
            stakes.push((name.clone(), grant.map(|it| bodies::token(it.token)).transpose()?));
        }
    }
    Ok(stakes)
}

pub async fn sweep(site: &Arc<Site>) -> Stored<Reply> {
    let is_quiet = site.backend.is_quiet(&site.cluster).await;
    if is_quiet && !site.is_unswept.load(Relaxed) {
        return Ok(Reply::Overdue(Vec::new()));
    }
    site.is_unswept.store(true, Relaxed);
    let mut known = Knowledge::new(site, Style::Read, None);
    let stakes = known.list_all(Folder::Stakes).await?;
    let reply = known.run(|draft| draft.apply(&Call::Sweep)).await?;
    for key in stakes {
        let Key::Stakes(member) = key else { continue };
        let site = site.clone();
        if decode(&key, &known.found(&key))?.is_some_and(|stakes: StakesBody| stakes.ended) {
            tokio::spawn(tidy(site, member));
        } else if known.found(&Key::Member(member)).document.is_none() {
            // An end was cut short. No beat is this high, so a member that is there stays.
            tokio::spawn(async move { end(&site, member, Some(u64::MAX)).await });
        }
    }
    site.is_unswept.store(reply != Reply::Overdue(Vec::new()), Relaxed);
    Ok(reply)
}

pub async fn discard(site: &Site) -> Stored<()> {
    let mut known = Knowledge::new(site, Style::Change, None);
    known.read([Key::Cluster]).await?;
    let deleted = known.run(|draft| {
        draft.delete(Key::Cluster);
        Ok(())
    });
    deleted.await?;
    site.backend.discard(&site.cluster).await
}

/// A short page is the last, so documents that show nothing are made up for.
pub async fn list(site: &Site, after: Option<Name>, until: Option<Name>) -> Stored<Vec<Lease>> {
    let (mut leases, mut after) = (Vec::new(), after.map(Key::Lease));
    let until = until.map(Key::Lease);
    loop {
        let (mut known, room) = (Knowledge::new(site, Style::Read, None), PAGE - leases.len());
        let mut keys = known.list(Folder::Leases, after.as_ref(), room).await?;
        keys.retain(|key| until.as_ref().is_none_or(|until| key < until));
        let page = known.run(|draft| {
            let mut page = Vec::new();
            for key in &keys {
                if let Key::Lease(name) = key.clone()
                    && let Reply::Leases(lease) = draft.apply(&Call::Read { name })?
                {
                    page.extend(lease);
                }
            }
            Ok(page)
        });
        leases.extend(page.await?);
        if keys.len() < room || leases.len() == PAGE {
            return Ok(leases);
        }
        after = keys.pop();
    }
}

/// Deletes the expired turns among a few that follow `name`, or that come first.
pub async fn clear_turns(site: &Site, name: &Name) -> Stored<()> {
    let mut known = Knowledge::new(site, Style::Change, None);
    let mut keys = known.list(Folder::Turns, Some(&Key::Turn(name.clone())), PART / 2).await?;
    keys.extend(known.list(Folder::Turns, None, PART / 2).await?);
    let cleared = known.run(|draft| {
        let long_ago = draft.now - TURN_MARGIN;
        for key in &keys {
            if draft.get(key.clone())?.is_some_and(|turn: TurnRow| turn.expires_at <= long_ago) {
                draft.delete(key.clone());
            }
        }
        Ok(())
    });
    cleared.await
}
