//! What one call knows, and the loop that reads, decides and commits until nothing has moved.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::try_join_all;
use tenure_core::rules::{Stored, WallTime};

use super::PART;
use super::backend::{Election, Exchange, Folder, Found, Key, Tenancy, Write};
use super::bodies::{MemberBody, decode};
use super::draft::Draft;
use super::site::{Resident, Site};
use crate::basis::PAGE;
use crate::{MemberId, Name, StoreError, Token};

/// The most keys in one exchange of reads.
const READS: usize = 2 * PART;

/// How a call uses what this process remembers.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Style {
    /// It reads what it needs, and writes nothing.
    Read,
    /// It reads what it needs, and its commit is conditional on that.
    Change,
    /// It decides from memory, and its commit is conditional on that. It is then decided again, on
    /// what the commit found.
    Batch,
    /// Like a batch, but what it does not write is read afterwards instead of being a condition: a
    /// heartbeat must not lose to the member's own batches.
    Heartbeat,
    /// It answers from watches, and writes only tickets that are lacking.
    Survey,
}

pub struct Knowledge<'a> {
    site: &'a Site,
    style: Style,
    pub viewer: Option<MemberId>,
    pub writes_stakes: bool,
    /// A member that is known to have ended.
    pub ended: Option<MemberId>,
    pub census: Option<Vec<MemberId>>,
    pub spare_reads: Vec<Key>,
    /// What the store has said during this call.
    fresh: BTreeMap<Key, Arc<Found>>,
    written: BTreeSet<Key>,
}

impl<'a> Knowledge<'a> {
    pub fn new(site: &'a Site, style: Style, viewer: Option<MemberId>) -> Self {
        Self {
            site,
            style,
            viewer,
            writes_stakes: style == Style::Batch,
            ended: None,
            census: None,
            spare_reads: Vec::new(),
            fresh: BTreeMap::new(),
            written: BTreeSet::new(),
        }
    }

    pub fn latest_revision(&self) -> i64 {
        self.site.latest_revision()
    }

    /// The token that the viewer was told for a grant that it has not begun to release.
    pub fn told_token(&self, name: &Name) -> Option<Token> {
        self.site.resident(self.viewer?, |resident| resident.granted.get(name).copied())?
    }

    /// Whether the viewer has been told of this grant, and has not begun to release it.
    pub fn was_granted(&self, name: &Name, token: Token) -> bool {
        self.told_token(name) == Some(token)
    }

    /// The leases that the viewer may hold, if its stakes have room for them.
    pub fn few_holdings(&self) -> Option<BTreeSet<Name>> {
        self.site.resident(self.viewer?, |Resident { granted, doubts, .. }| {
            let names = granted.keys().chain(&doubts.unsettled).cloned();
            (granted.len() + doubts.unsettled.len() <= PART).then(|| names.collect())
        })?
    }

    pub fn has_written(&self, key: &Key) -> bool {
        self.written.contains(key)
    }

    pub fn is_fresh(&self, key: &Key) -> bool {
        self.fresh.contains_key(key)
    }

    pub fn has_ended(&self, member: MemberId) -> bool {
        self.ended == Some(member)
    }

    /// What to take as the state of `key`, unless it must be read.
    pub fn recall(&self, key: &Key, is_holder: bool, now: WallTime) -> Option<Arc<Found>> {
        if let Some(found) = self.fresh.get(key) {
            return Some(found.clone());
        }
        let (remembered, is_watched) = match self.style {
            Style::Read | Style::Change => return None,
            _ => self.site.recall(key),
        };
        let is_survey = self.style == Style::Survey;
        match key {
            Key::Lease(_) | Key::Asks(_) if is_survey => remembered.filter(|_| is_watched),
            Key::Lease(_) if self.style == Style::Batch => Some(remembered.unwrap_or_default()),
            // No commit is conditional on another member, so only the store may say that it has
            // ended, or is overdue.
            Key::Member(id) if Some(*id) != self.viewer => remembered.filter(|found| {
                let Ok(Some(body)) = decode::<MemberBody>(key, found) else { return false };
                let age = Duration::from_micros(now.abs_diff(body.beat_at));
                is_watched || (!(is_survey && is_holder) && age <= body.profile.config.duration())
            }),
            _ => remembered,
        }
    }

    /// Carries out `plan` as one transaction.
    pub async fn run<T>(&mut self, plan: impl Fn(&mut Draft<'_>) -> Stored<T>) -> Stored<T> {
        let mut conflicts = 0;
        loop {
            let (result, used, missing, lacks_census, writes) = {
                let mut draft = Draft::new(&*self.site.backend, self)?;
                let result = plan(&mut draft);
                let writes = draft.writes(self.wanted());
                (result, draft.used, draft.missing, draft.lacks_census, writes)
            };
            if !missing.is_empty() {
                self.read(missing).await?;
                continue;
            } else if lacks_census {
                let members = self.list_all(Folder::Members).await?.into_iter();
                let id = |key| if let Key::Member(id) = key { Some(id) } else { None };
                self.census = Some(members.filter_map(id).collect());
                continue;
            }
            let result = result?;
            if writes.is_empty() || self.style == Style::Read {
                let doubted = used.into_keys().filter(|key| self.is_in_doubt(key));
                match doubted.collect::<Vec<_>>() {
                    doubted if doubted.is_empty() => return Ok(result),
                    doubted => self.read(doubted).await?,
                }
            } else if !self.commit(used, writes).await? {
                conflicts += 1;
                let pause = u64::from(crate::random::<1>()[0]) % conflicts.min(16);
                if conflicts > 2 && pause > 0 {
                    tokio::time::sleep(Duration::from_millis(pause)).await;
                }
            } else if matches!(self.style, Style::Change | Style::Survey) {
                return Ok(result);
            }
        }
    }

    fn wanted(&self) -> fn(&Write) -> bool {
        match self.style {
            Style::Survey => |write| write.issue.is_some(),
            Style::Heartbeat => |write| matches!(write.tenancy, Tenancy::Hold(_)),
            _ => |_| true,
        }
    }

    /// Whether an answer may not rest on what is remembered of `key`.
    fn is_in_doubt(&self, key: &Key) -> bool {
        let is_trusted = match key {
            // An end changes the stakes too, so a commit to those vouches for the member.
            Key::Member(id) => Some(*id) != self.viewer || self.has_written(&Key::Stakes(*id)),
            _ => false,
        };
        !is_trusted && self.style != Style::Survey && !self.is_fresh(key)
    }

    /// Returns whether it applied. If not, all that it rested on has been read again.
    async fn commit(
        &mut self,
        mut used: BTreeMap<Key, Arc<Found>>,
        mut writes: Vec<Write>,
    ) -> Stored<bool> {
        let own = self.viewer.map(Key::Member);
        let mut doubted: Vec<_> = used.keys().cloned().collect();
        doubted.retain(|key| !matches!(key, Key::Member(_)) || Some(key) == own.as_ref());
        if self.style == Style::Survey {
            writes.truncate(PART);
            used.clear();
        }
        let written: Vec<_> = writes.iter().map(|write| write.key.clone()).collect();
        used.retain(|key, _| !written.contains(key));

        let mut exchange = Exchange { writes, ..Exchange::default() };
        if self.style == Style::Heartbeat {
            exchange.reads = used.into_keys().collect();
            exchange.spare_reads = self.spare_reads.clone();
            exchange.spare_reads.retain(|key| !exchange.reads.contains(key));
        } else {
            let asked = |id: &MemberId| written.contains(&Key::Asks(*id));
            used.retain(|key, _| if let Key::Member(id) = key { asked(id) } else { true });
            if self.site.backend.election() == Election::Tickets && self.style == Style::Batch {
                let leases = used.keys().filter(|key| matches!(key, Key::Lease(_)));
                exchange.reads = leases.cloned().collect();
            }
            exchange.checks = used.into_iter().collect();
        }
        let checks = exchange.checks.clone();
        let (applied, found) = self.site.exchange(exchange).await?;
        if applied {
            self.fresh.extend(checks);
            self.fresh.extend(found);
            self.written.extend(written);
        } else {
            self.fresh = found.into_iter().collect();
            doubted.retain(|key| !self.fresh.contains_key(key));
            self.read(doubted).await?;
        }
        Ok(applied)
    }

    pub async fn read(&mut self, keys: impl IntoIterator<Item = Key>) -> Stored<()> {
        let keys: Vec<_> = keys.into_iter().collect();
        let exchange = |keys: &[Key]| Exchange { reads: keys.to_vec(), ..Exchange::default() };
        let parts = try_join_all(keys.chunks(READS).map(|it| self.site.exchange(exchange(it))));
        self.fresh.extend(parts.await?.into_iter().flat_map(|(_, found)| found));
        let is_whole = keys.iter().all(|key| self.fresh.contains_key(key));
        is_whole.then_some(()).ok_or_else(StoreError::misfit)
    }

    /// One page of keys, which have been read.
    pub async fn list(
        &mut self,
        folder: Folder,
        after: Option<&Key>,
        limit: usize,
    ) -> Stored<Vec<Key>> {
        let listed = self.site.backend.list(&self.site.cluster, folder, after, limit).await?;
        let (mut keys, mut unread) = (Vec::new(), Vec::new());
        for (key, found) in listed {
            keys.push(key.clone());
            match found {
                Some(found) => _ = self.fresh.insert(key, Arc::new(found)),
                None => unread.push(key),
            }
        }
        self.read(unread).await?;
        Ok(keys)
    }

    pub async fn list_all(&mut self, folder: Folder) -> Stored<Vec<Key>> {
        let mut keys = Vec::new();
        loop {
            let page = self.list(folder, keys.last(), PAGE).await?;
            let is_last = page.len() < PAGE;
            keys.extend(page);
            if is_last {
                return Ok(keys);
            }
        }
    }

    /// What the store has said of `key` during this call.
    pub fn found(&self, key: &Key) -> Arc<Found> {
        self.fresh.get(key).cloned().unwrap_or_default()
    }
}
