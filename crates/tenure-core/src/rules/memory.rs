//! Tables in memory.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound::{Excluded, Unbounded};

use serde::{Deserialize, Serialize};

use super::{ClusterRow, LeaseRow, MemberRow, StoreRow, Stored, Tables, TurnRow, WallTime};
use crate::records::{PAGE_BYTES, Record, Scan};
use crate::{MemberId, Name, Token};

/// A whole store. A clone is a snapshot, and assigning it back is a restore.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct MemoryState {
    store: StoreRow,
    clusters: BTreeMap<Name, Cluster>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
struct Cluster {
    row: Option<ClusterRow>,
    members: BTreeMap<MemberId, MemberRow>,
    leases: BTreeMap<Name, LeaseRow>,
    asked: BTreeSet<Name>,
    lines: BTreeMap<Name, Vec<(i64, MemberId)>>,
    turns: BTreeMap<Name, TurnRow>,
    records: BTreeMap<String, Record>,
}

/// One cluster of a [`MemoryState`].
#[derive(Debug)]
pub struct MemoryTables<'a> {
    store: &'a mut StoreRow,
    cluster: &'a mut Cluster,
}

impl MemoryState {
    /// The tables of `cluster`.
    pub fn tables(&mut self, cluster: &Name) -> MemoryTables<'_> {
        let cluster = self.clusters.entry(cluster.clone()).or_default();
        MemoryTables { store: &mut self.store, cluster }
    }

    /// Drops all the rows of `cluster`.
    pub fn discard(&mut self, cluster: &Name) {
        self.clusters.remove(cluster);
    }
}

fn grants<'a>(rows: impl Iterator<Item = &'a LeaseRow>, member: MemberId) -> Vec<(Name, Token)> {
    let own = rows.filter(|row| row.member == Some(member));
    own.map(|row| (row.name.clone(), row.token)).collect()
}

impl Tables for MemoryTables<'_> {
    fn store(&mut self) -> Stored<StoreRow> {
        Ok(*self.store)
    }

    fn put_store(&mut self, row: &StoreRow) -> Stored<()> {
        *self.store = *row;
        Ok(())
    }

    fn cluster(&mut self) -> Stored<Option<ClusterRow>> {
        Ok(self.cluster.row)
    }

    fn put_cluster(&mut self, row: &ClusterRow) -> Stored<()> {
        self.cluster.row = Some(*row);
        Ok(())
    }

    fn member(&mut self, id: MemberId) -> Stored<Option<MemberRow>> {
        Ok(self.cluster.members.get(&id).cloned())
    }

    fn members(&mut self) -> Stored<Vec<MemberRow>> {
        Ok(self.cluster.members.values().cloned().collect())
    }

    fn put_member(&mut self, row: &MemberRow) -> Stored<()> {
        self.cluster.members.insert(row.profile.id, row.clone());
        Ok(())
    }

    fn delete_member(&mut self, id: MemberId) -> Stored<()> {
        self.cluster.members.remove(&id);
        Ok(())
    }

    fn lease(&mut self, name: &Name) -> Stored<Option<LeaseRow>> {
        Ok(self.cluster.leases.get(name).cloned())
    }

    fn put_lease(&mut self, row: &LeaseRow) -> Stored<()> {
        self.delete_lease(&row.name)?;
        self.cluster.asked.extend(row.asked.then(|| row.name.clone()));
        self.cluster.leases.insert(row.name.clone(), row.clone());
        Ok(())
    }

    fn delete_lease(&mut self, name: &Name) -> Stored<()> {
        self.cluster.asked.remove(name);
        self.cluster.leases.remove(name);
        Ok(())
    }

    fn delete_unawaited(&mut self, member: MemberId) -> Stored<()> {
        let Cluster { leases, lines, asked, .. } = &mut *self.cluster;
        leases.retain(|name, row| row.member != Some(member) || lines.contains_key(name));
        asked.retain(|name| leases.contains_key(name));
        Ok(())
    }

    fn held_by(&mut self, member: MemberId) -> Stored<Vec<(Name, Token)>> {
        Ok(grants(self.cluster.leases.values(), member))
    }

    fn asked_of(&mut self, member: MemberId) -> Stored<Vec<(Name, Token)>> {
        let Cluster { asked, leases, .. } = &*self.cluster;
        Ok(grants(asked.iter().filter_map(|name| leases.get(name)), member))
    }

    fn names(&mut self, after: Option<&Name>, limit: usize) -> Stored<Vec<Name>> {
        let range = (after.map_or(Unbounded, Excluded), Unbounded);
        let held = self.cluster.leases.range::<Name, _>(range).map(|(name, _)| name);
        let awaited = self.cluster.lines.range::<Name, _>(range).map(|(name, _)| name);
        let names: BTreeSet<_> = held.take(limit).chain(awaited.take(limit)).collect();
        Ok(names.into_iter().take(limit).cloned().collect())
    }

    fn line(&mut self, name: &Name) -> Stored<Vec<(i64, MemberId)>> {
        Ok(self.cluster.lines.get(name).cloned().unwrap_or_default())
    }

    fn put_standby(&mut self, name: &Name, member: MemberId, place: i64) -> Stored<()> {
        self.delete_standby(name, member)?;
        let line = self.cluster.lines.entry(name.clone()).or_default();
        line.push((place, member));
        line.sort_unstable();
        Ok(())
    }

    fn delete_standby(&mut self, name: &Name, member: MemberId) -> Stored<()> {
        if let Some(line) = self.cluster.lines.get_mut(name) {
            line.retain(|&(_, standby)| standby != member);
            if line.is_empty() {
                self.cluster.lines.remove(name);
            }
        }
        Ok(())
    }

    fn awaited_by(&mut self, member: MemberId) -> Stored<Vec<Name>> {
        let lines = self.cluster.lines.iter();
        let own = lines.filter(|(_, line)| line.iter().any(|&(_, standby)| standby == member));
        Ok(own.map(|(name, _)| name.clone()).collect())
    }

    fn turn(&mut self, name: &Name) -> Stored<Option<TurnRow>> {
        Ok(self.cluster.turns.get(name).copied())
    }

    fn put_turn(&mut self, name: &Name, row: &TurnRow) -> Stored<()> {
        self.cluster.turns.insert(name.clone(), *row);
        Ok(())
    }

    fn delete_turns_expired_by(&mut self, now: WallTime) -> Stored<()> {
        self.cluster.turns.retain(|_, turn| turn.expires_at > now);
        Ok(())
    }

    fn records(&mut self, scan: &Scan) -> Stored<Vec<Record>> {
        let range = scan.from.clone()..scan.until.as_str().max(&scan.from).to_owned();
        let mut found = self.cluster.records.range(range).map(|(_, record)| record);
        let ordered =
            std::iter::from_fn(|| if scan.reverse { found.next_back() } else { found.next() });
        let mut bytes = 0;
        let page = ordered.filter(|record| record.version > scan.newer_than).take_while(|record| {
            bytes += record.value.len();
            bytes - record.value.len() < PAGE_BYTES
        });
        Ok(page.take(scan.limit as usize).cloned().collect())
    }

    fn put_record(&mut self, record: Record) -> Stored<()> {
        self.cluster.records.insert(record.key.clone(), record);
        Ok(())
    }

    fn delete_records(&mut self, from: &str, until: &str) -> Stored<()> {
        let range = from.to_owned()..until.max(from).to_owned();
        self.cluster.records.extract_if(range, |_, _| true).for_each(drop);
        Ok(())
    }
}
