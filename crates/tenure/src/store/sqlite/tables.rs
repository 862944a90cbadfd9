//! The rules' tables, as SQL.

use std::cell::Cell;
use std::error::Error;
use std::time::Duration;

use rusqlite::{Connection, Row, ToSql};
use tenure_core::rules::{
    ClusterRow, LeaseRow, MemberRow, StoreRow, Stored, Tables, TurnRow, WallTime,
};

use super::errors::{damaged, failure};
use crate::basis::{Epoch, Profile};
use crate::records::{PAGE_BYTES, Record, Scan, Version};
use crate::{LeaseConfig, MemberId, Name, Token};

type Decoded<T> = Result<T, Box<dyn Error>>;

const MEMBERS: &str = "SELECT id, label, duration, renew_interval, challenge_stagger, grace, \
    process, beat, beat_at, seq, epoch FROM tenure_members WHERE cluster = ?";

pub struct SqliteTables<'a> {
    connection: &'a Connection,
    cluster: &'a str,
}

impl<'a> SqliteTables<'a> {
    pub fn new(connection: &'a Connection, cluster: &'a Name) -> Self {
        Self { connection, cluster: cluster.as_str() }
    }

    /// The first parameter of `sql` is the cluster; `rest` are the others.
    fn execute(&self, sql: &str, rest: &[&dyn ToSql]) -> Stored<()> {
        self.query("", sql, rest, |_| Ok(())).map(drop)
    }

    /// The first column names a row of `table` that cannot be decoded.
    fn query<T>(
        &self,
        table: &str,
        sql: &str,
        rest: &[&dyn ToSql],
        decode: impl Fn(&Row<'_>) -> Decoded<T>,
    ) -> Stored<Vec<T>> {
        self.query_while(table, sql, rest, decode, || true)
    }

    fn query_while<T>(
        &self,
        table: &str,
        sql: &str,
        rest: &[&dyn ToSql],
        decode: impl Fn(&Row<'_>) -> Decoded<T>,
        has_room: impl Fn() -> bool,
    ) -> Stored<Vec<T>> {
        let mut statement = self.connection.prepare_cached(sql).map_err(failure)?;
        let parameters = [&self.cluster as &dyn ToSql].into_iter().chain(rest.iter().copied());
        let mut rows = statement.query(rusqlite::params_from_iter(parameters)).map_err(failure)?;
        let mut decoded = Vec::new();
        while has_room()
            && let Some(row) = rows.next().map_err(failure)?
        {
            decoded.push(decode(row).map_err(|cause| {
                let key =
                    row.get_ref(0).ok().and_then(|key| key.as_bytes().ok()).unwrap_or_default();
                damaged(&format!("{table}, '{}'", String::from_utf8_lossy(key)), &cause)
            })?);
        }
        Ok(decoded)
    }

    fn grants(&self, condition: &str, member: MemberId) -> Stored<Vec<(Name, Token)>> {
        let sql = format!(
            "SELECT name, token FROM tenure_leases INDEXED BY tenure_leases_by_member \
             WHERE cluster = ? AND member = ? {condition}"
        );
        self.query("tenure_leases", &sql, &[&member.to_string()], |row| {
            Ok((text(row, 0)?, row.get::<_, i64>(1)?.try_into()?))
        })
    }
}

fn text<T: std::str::FromStr<Err: Error + 'static>>(row: &Row<'_>, column: usize) -> Decoded<T> {
    Ok(row.get_ref(column)?.as_str()?.parse()?)
}

fn optional<T: std::str::FromStr<Err: Error + 'static>>(
    row: &Row<'_>,
    column: usize,
) -> Decoded<Option<T>> {
    Ok(row.get_ref(column)?.as_str_or_null()?.map(str::parse).transpose()?)
}

fn duration(row: &Row<'_>, column: usize) -> Decoded<Duration> {
    Ok(Duration::from_micros(row.get(column)?))
}

fn micros(duration: Duration) -> i64 {
    duration.as_micros().try_into().unwrap_or(i64::MAX)
}

fn member(row: &Row<'_>) -> Decoded<MemberRow> {
    let config = LeaseConfig::new(duration(row, 2)?, duration(row, 3)?, duration(row, 4)?)?;
    let config = config.with_grace(duration(row, 5)?)?;
    Ok(MemberRow {
        profile: Profile { id: text(row, 0)?, label: text(row, 1)?, config, process: row.get(6)? },
        beat: row.get(7)?,
        beat_at: row.get(8)?,
        seq: row.get(9)?,
        epoch: Epoch(row.get(10)?),
    })
}

impl Tables for SqliteTables<'_> {
    fn store(&mut self) -> Stored<StoreRow> {
        let sql = "SELECT ?, last_number, epoch FROM tenure_store";
        let mut rows = self.query("tenure_store", sql, &[], |row| {
            let (last_number, epoch) = (row.get(1)?, Epoch(row.get(2)?));
            Ok(StoreRow { last_number, epoch })
        })?;
        rows.pop().ok_or_else(|| damaged("tenure_store", &"it is missing"))
    }

    fn put_store(&mut self, row: &StoreRow) -> Stored<()> {
        let sql = "UPDATE tenure_store SET last_number = ?2, epoch = ?3";
        self.execute(sql, &[&row.last_number, &row.epoch.0])
    }

    fn cluster(&mut self) -> Stored<Option<ClusterRow>> {
        let sql = "SELECT cluster, open_epoch, opened_at, longest, longest_at \
            FROM tenure_clusters WHERE cluster = ?";
        let decode = |row: &Row<'_>| {
            let (open_epoch, opened_at) = (Epoch(row.get(1)?), row.get(2)?);
            Ok(ClusterRow {
                open_epoch,
                opened_at,
                longest: duration(row, 3)?,
                longest_at: row.get(4)?,
            })
        };
        Ok(self.query("tenure_clusters", sql, &[], decode)?.pop())
    }

    fn put_cluster(&mut self, row: &ClusterRow) -> Stored<()> {
        self.execute(
            "REPLACE INTO tenure_clusters VALUES (?, ?, ?, ?, ?)",
            &[&row.open_epoch.0, &row.opened_at, &micros(row.longest), &row.longest_at],
        )
    }

    fn member(&mut self, id: MemberId) -> Stored<Option<MemberRow>> {
        let sql = format!("{MEMBERS} AND id = ?");
        Ok(self.query("tenure_members", &sql, &[&id.to_string()], member)?.pop())
    }

    fn members(&mut self) -> Stored<Vec<MemberRow>> {
        self.query("tenure_members", MEMBERS, &[], member)
    }

    fn put_member(&mut self, row: &MemberRow) -> Stored<()> {
        let Profile { id, label, config, process } = &row.profile;
        self.execute(
            "REPLACE INTO tenure_members VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            &[
                &id.to_string(),
                &label.as_str(),
                &micros(config.duration()),
                &micros(config.renew_interval()),
                &micros(config.challenge_stagger()),
                &micros(config.grace()),
                process,
                &row.beat,
                &row.beat_at,
                &row.seq,
                &row.epoch.0,
            ],
        )
    }

    fn delete_member(&mut self, id: MemberId) -> Stored<()> {
        self.execute("DELETE FROM tenure_members WHERE cluster = ? AND id = ?", &[&id.to_string()])
    }

    fn lease(&mut self, name: &Name) -> Stored<Option<LeaseRow>> {
        let sql = "SELECT name, token, member, label, predecessor, value, asked, changed_at \
            FROM tenure_leases WHERE cluster = ? AND name = ?";
        let decode = |row: &Row<'_>| {
            Ok(LeaseRow {
                name: name.clone(),
                token: row.get::<_, i64>(1)?.try_into()?,
                member: optional(row, 2)?,
                label: text(row, 3)?,
                predecessor: optional(row, 4)?,
                value: row.get(5)?,
                asked: row.get(6)?,
                changed_at: row.get(7)?,
            })
        };
        Ok(self.query("tenure_leases", sql, &[&name.as_str()], decode)?.pop())
    }

    fn put_lease(&mut self, row: &LeaseRow) -> Stored<()> {
        self.execute(
            "REPLACE INTO tenure_leases VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
            &[
                &row.name.as_str(),
                &row.token.get(),
                &row.member.map(String::from),
                &row.label.as_str(),
                &row.predecessor.as_ref().map(Name::as_str),
                &row.value,
                &row.asked,
                &row.changed_at,
            ],
        )
    }

    fn delete_lease(&mut self, name: &Name) -> Stored<()> {
        self.execute("DELETE FROM tenure_leases WHERE cluster = ? AND name = ?", &[&name.as_str()])
    }

    fn delete_unawaited(&mut self, member: MemberId) -> Stored<()> {
        let sql = "DELETE FROM tenure_leases INDEXED BY tenure_leases_by_member \
            WHERE cluster = ?1 AND member = ?2 AND NOT EXISTS \
            (SELECT 1 FROM tenure_standbys s WHERE s.cluster = ?1 AND s.name = tenure_leases.name)";
        self.execute(sql, &[&member.to_string()])
    }

    fn held_by(&mut self, member: MemberId) -> Stored<Vec<(Name, Token)>> {
        self.grants("", member)
    }

    fn asked_of(&mut self, member: MemberId) -> Stored<Vec<(Name, Token)>> {
        self.grants("AND asked = 1", member)
    }

    fn names(&mut self, after: Option<&Name>, limit: usize) -> Stored<Vec<Name>> {
        let sql = "SELECT name FROM tenure_leases WHERE cluster = ?1 AND name > ?2 UNION \
            SELECT name FROM tenure_standbys WHERE cluster = ?1 AND name > ?2 ORDER BY 1 LIMIT ?3";
        let after = after.map_or("", Name::as_str);
        self.query("tenure_leases or tenure_standbys", sql, &[&after, &limit], |row| text(row, 0))
    }

    fn line(&mut self, name: &Name) -> Stored<Vec<(i64, MemberId)>> {
        let sql = "SELECT name, place, member FROM tenure_standbys \
            WHERE cluster = ? AND name = ? ORDER BY place";
        self.query("tenure_standbys", sql, &[&name.as_str()], |row| {
            Ok((row.get(1)?, text(row, 2)?))
        })
    }

    fn put_standby(&mut self, name: &Name, member: MemberId, place: i64) -> Stored<()> {
        let sql = "REPLACE INTO tenure_standbys VALUES (?, ?, ?, ?)";
        self.execute(sql, &[&name.as_str(), &member.to_string(), &place])
    }

    fn delete_standby(&mut self, name: &Name, member: MemberId) -> Stored<()> {
        let sql = "DELETE FROM tenure_standbys WHERE cluster = ? AND name = ? AND member = ?";
        self.execute(sql, &[&name.as_str(), &member.to_string()])
    }

    fn awaited_by(&mut self, member: MemberId) -> Stored<Vec<Name>> {
        let sql = "SELECT name FROM tenure_standbys INDEXED BY tenure_standbys_by_member \
            WHERE cluster = ? AND member = ?";
        self.query("tenure_standbys", sql, &[&member.to_string()], |row| text(row, 0))
    }

    fn turn(&mut self, name: &Name) -> Stored<Option<TurnRow>> {
        let sql = "SELECT name, caller, started_at, expires_at FROM tenure_turns \
            WHERE cluster = ? AND name = ?";
        let decode = |row: &Row<'_>| {
            Ok(TurnRow { caller: text(row, 1)?, started_at: row.get(2)?, expires_at: row.get(3)? })
        };
        Ok(self.query("tenure_turns", sql, &[&name.as_str()], decode)?.pop())
    }

    fn put_turn(&mut self, name: &Name, row: &TurnRow) -> Stored<()> {
        self.execute(
            "REPLACE INTO tenure_turns VALUES (?, ?, ?, ?, ?)",
            &[&name.as_str(), &row.caller.to_string(), &row.started_at, &row.expires_at],
        )
    }

    fn delete_turns_expired_by(&mut self, now: WallTime) -> Stored<()> {
        self.execute("DELETE FROM tenure_turns WHERE cluster = ? AND expires_at <= ?", &[&now])
    }

    fn records(&mut self, scan: &Scan) -> Stored<Vec<Record>> {
        let order = if scan.reverse { "DESC" } else { "ASC" };
        let sql = format!(
            "SELECT key, version, value FROM tenure_records \
             WHERE cluster = ? AND key >= ? AND key < ? AND version > ? ORDER BY key {order} LIMIT ?"
        );
        let bytes = Cell::new(0);
        let decode = |row: &Row<'_>| {
            let value: Vec<u8> = row.get(2)?;
            bytes.set(bytes.get() + value.len());
            Ok(Record { key: row.get(0)?, version: Version(row.get(1)?), value })
        };
        let range: [&dyn ToSql; 4] = [&scan.from, &scan.until, &scan.newer_than.0, &scan.limit];
        self.query_while("tenure_records", &sql, &range, decode, || bytes.get() < PAGE_BYTES)
    }

    fn put_record(&mut self, record: Record) -> Stored<()> {
        let sql = "REPLACE INTO tenure_records VALUES (?, ?, ?, ?)";
        self.execute(sql, &[&record.key, &record.version.0, &record.value])
    }

    fn delete_records(&mut self, from: &str, until: &str) -> Stored<()> {
        let sql = "DELETE FROM tenure_records WHERE cluster = ? AND key >= ? AND key < ?";
        self.execute(sql, &[&from, &until])
    }
}
