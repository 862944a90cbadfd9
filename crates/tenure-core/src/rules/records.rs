//! Scans and commits of records.

use super::{Applied, Stored, Tables, Transaction, WallTime, passes_fence};
use crate::basis::{Hint, StoreError, StoreErrorKind};
use crate::records::{Answer, Commit, Page, Record, Request, Scan, Version, Write};

/// Carries out `request`. On an error the caller must roll the transaction back.
pub fn apply_records(
    tables: &mut dyn Tables,
    now: WallTime,
    request: &Request,
) -> Stored<Applied<Answer>> {
    Transaction::run(tables, now, |transaction| match request {
        Request::Scan(scan) => {
            let records = transaction.tables.records(scan)?;
            Ok(Answer::Page(Page { epoch: transaction.store.epoch, now, records }))
        }
        Request::Commit(commit) => transaction.commit(commit),
    })
}

impl Transaction<'_> {
    fn commit(&mut self, commit: &Commit) -> Stored<Answer> {
        if let Some((name, token)) = &commit.fence
            && !passes_fence(self.tables, name, *token)?
        {
            return Ok(Answer::Fenced);
        }
        if commit.window.is_some_and(|it| it.epoch != self.store.epoch || self.now < it.not_before)
        {
            return Ok(Answer::Conflict);
        }
        for (key, expected) in &commit.expect {
            if self.tables.records(&Scan::key(key))?.pop().map(|it| it.version) != *expected {
                return Ok(Answer::Conflict);
            }
        }
        // Damage is found before the first write, since tables in memory cannot roll back.
        for write in &commit.writes {
            if let Write::Append { prefix, .. } = write {
                self.last_appended(prefix)?;
            }
        }
        let version = Version(self.mint(0));
        for write in &commit.writes {
            match write {
                Write::Put { key, value } => {
                    let (key, value) = (key.clone(), value.clone());
                    self.tables.put_record(Record { key, value, version })?;
                }
                Write::Delete { from, until } => self.tables.delete_records(from, until)?,
                Write::Append { prefix, value, keep } => self.append(prefix, value, *keep)?,
            }
        }
        for name in &commit.wake {
            let holder = self.tables.lease(name)?.and_then(|lease| lease.member);
            self.hints.extend(holder.map(|holder| (holder, Hint::Look)));
        }
        Ok(Answer::Committed(version))
    }

    fn append(&mut self, prefix: &str, value: &[u8], keep: u32) -> Stored<()> {
        let (next, version) = (self.last_appended(prefix)? + 1, Version(self.mint(0)));
        let (key, value) = (numbered(prefix, next), value.to_vec());
        self.tables.put_record(Record { key, value, version })?;
        let oldest = (next + 1).saturating_sub(keep.into());
        self.tables.delete_records(&numbered(prefix, 0), &numbered(prefix, oldest))
    }

    fn last_appended(&mut self, prefix: &str) -> Stored<u64> {
        let (from, until) = (numbered(prefix, 0), format!("{prefix}:"));
        let scan = Scan { from, until, limit: 1, reverse: true, ..Scan::under(prefix) };
        let Some(last) = self.tables.records(&scan)?.pop() else { return Ok(0) };
        let digits = last.key.strip_prefix(prefix).filter(|digits| digits.len() == 16);
        digits.and_then(|digits| digits.parse().ok()).ok_or_else(|| {
            let message = format!("the record '{}' is not one that was appended", last.key);
            StoreError::new(StoreErrorKind::Damaged, message)
        })
    }
}

fn numbered(prefix: &str, number: u64) -> String {
    format!("{prefix}{number:016}")
}
