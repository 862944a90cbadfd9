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
            Ok(Answer::Page(Page { epoch: transaction.store.epoch, records }))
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
        for (key, expected) in &commit.expect {
            if self.tables.records(&Scan::key(key))?.pop().map(|it| it.version) != *expected {
                return Ok(Answer::Conflict);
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
        let key = |number: u64| format!("{prefix}{number:016}");
        let numbered = Scan { from: key(0), until: format!("{prefix}:"), ..Scan::under(prefix) };
        let last = match self.tables.records(&Scan { limit: 1, reverse: true, ..numbered })?.pop() {
            None => 0,
            Some(last) => last.key[prefix.len()..].parse::<u64>().map_err(|_| {
                let message = format!("the record '{}' is not one that was appended", last.key);
                StoreError::new(StoreErrorKind::Damaged, message)
            })?,
        };
        let (next, version) = (last.saturating_add(1), Version(self.mint(0)));
        self.tables.put_record(Record { key: key(next), value: value.to_vec(), version })?;
        self.tables.delete_records(&key(0), &key(next.saturating_sub(u64::from(keep) - 1)))
    }
}
