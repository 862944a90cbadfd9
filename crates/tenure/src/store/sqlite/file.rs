//! Opening the file, and one transaction on it.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use rusqlite::config::DbConfig;
use rusqlite::{Connection, ErrorCode, OpenFlags, TransactionBehavior};
use tenure_core::rules::{self, Applied, WallTime};

use super::tables::SqliteTables;
use crate::basis::Call;
use crate::store::Rule;
use crate::{Name, StoreError, StoreErrorKind, os};

const FORMAT: i64 = 1;

/// About two seconds of [`wait_for_lock`].
const LOCK_ATTEMPTS: i32 = 2000;

pub struct File {
    connection: Connection,
    inode: i64,
}

impl File {
    pub fn open(path: &Path) -> Result<Self, StoreError> {
        check_place(path)?;
        let flags = OpenFlags::default() - OpenFlags::SQLITE_OPEN_URI;
        let connection = Connection::open_with_flags(path, flags).map_err(failure)?;
        connection.busy_handler(Some(wait_for_lock)).map_err(failure)?;
        let inode = inode(path).ok_or_else(|| config("the file vanished while it was opened"))?;
        let mut file = Self { connection, inode };
        // Nothing is written before the file is known to be ours, or empty.
        let recorded = recorded_inode(&file.connection)?;
        file.configure().map_err(failure)?;
        if recorded != Some(inode) {
            file.adopt()?;
        }
        Ok(file)
    }

    pub fn is_at(&self, path: &Path) -> bool {
        inode(path) == Some(self.inode)
    }

    pub fn apply<T>(
        &mut self,
        cluster: &Name,
        is_read: bool,
        rule: impl Rule<T>,
    ) -> Result<Applied<T>, StoreError> {
        let behavior = match is_read {
            true => TransactionBehavior::Deferred,
            false => TransactionBehavior::Immediate,
        };
        let transaction = self.connection.transaction_with_behavior(behavior).map_err(failure)?;
        // A newer version may have upgraded the file since it was opened.
        check_format(&transaction)?;
        let applied = rule(&mut SqliteTables::new(&transaction, cluster), now())?;
        transaction.commit().map_err(failure)?;
        Ok(applied)
    }

    fn configure(&self) -> rusqlite::Result<()> {
        self.connection.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_TRIGGER, false)?;
        self.connection.set_prepared_statement_cache_capacity(32);
        self.connection.pragma_update(None, "synchronous", "FULL")?;
        // This one change reports a race with another first start instead of waiting for it.
        let mut attempt = 0;
        loop {
            match self.connection.pragma_update(None, "journal_mode", "WAL") {
                Err(error) if is_busy(&error) && wait_for_lock(attempt) => attempt += 1,
                result => return result,
            }
        }
    }

    /// Sets up an empty file, or starts a new epoch in a copy.
    fn adopt(&mut self) -> Result<(), StoreError> {
        let transaction = self.connection.transaction_with_behavior(TransactionBehavior::Immediate);
        let transaction = transaction.map_err(failure)?;
        let record = match recorded_inode(&transaction)? {
            Some(recorded) if recorded == self.inode => return Ok(()),
            Some(_) => {
                let any = Name::new("default").expect("a valid name");
                let forget = Call::Forget { known: None };
                rules::apply(&mut SqliteTables::new(&transaction, &any), now(), &forget)?;
                "UPDATE tenure_store SET format = ?, inode = ?"
            }
            None => {
                transaction.execute_batch(include_str!("schema.sql")).map_err(failure)?;
                "INSERT INTO tenure_store VALUES (?, ?, 0, 0, 0)"
            }
        };
        transaction.execute(record, [FORMAT, self.inode]).map_err(failure)?;
        transaction.commit().map_err(failure)
    }
}

fn check_place(path: &Path) -> Result<(), StoreError> {
    let existing = fs::canonicalize(path);
    let place = existing.as_deref().unwrap_or(path.parent().unwrap_or(path));
    if let Some(kind) = os::network_file_system(place) {
        let advice = "use a local disk, or PostgreSQL for several hosts";
        return Err(config(format!(
            "this is on {kind}, where SQLite's locks are unsafe; {advice}"
        )));
    }
    match (existing.is_ok(), fs::metadata(place)) {
        (true, Ok(found)) if !found.is_file() => Err(config("this is not a regular file")),
        // SQLite takes a file of one byte for an empty one, and would overwrite it.
        (true, Ok(found)) if found.len() == 1 => Err(not_ours()),
        (_, Err(error)) => Err(config(format!("cannot open its folder: {error}"))),
        _ => Ok(()),
    }
}

/// `None` for an empty file.
fn recorded_inode(connection: &Connection) -> Result<Option<i64>, StoreError> {
    let census =
        "SELECT count(*), count(*) FILTER (WHERE name = 'tenure_store') FROM sqlite_schema";
    match connection.query_row(census, [], |row| row.try_into()).map_err(failure)? {
        (0, 0) => Ok(None),
        (_, 0) => Err(not_ours()),
        (_, _) => {
            check_format(connection)?;
            let inode =
                connection.query_row("SELECT inode FROM tenure_store", [], |row| row.get(0));
            inode.map(Some).map_err(failure)
        }
    }
}

fn check_format(connection: &Connection) -> Result<(), StoreError> {
    let query = connection.prepare_cached("SELECT format FROM tenure_store");
    match query.and_then(|mut query| query.query_row([], |row| row.get(0))) {
        Ok(FORMAT) => Ok(()),
        Ok(format) => Err(crate::store::other_format(format, FORMAT)),
        Err(error @ rusqlite::Error::SqliteFailure(..)) => Err(failure(error)),
        Err(error) => Err(damaged("tenure_store", &error)),
    }
}

/// SQLite's own handler backs off to 100 ms, which would be most of a takeover.
fn wait_for_lock(attempt: i32) -> bool {
    std::thread::sleep(Duration::from_micros(100) * (attempt.unsigned_abs() + 1).min(10));
    attempt < LOCK_ATTEMPTS
}

fn inode(path: &Path) -> Option<i64> {
    fs::metadata(path).ok().map(|found| found.ino().cast_signed())
}

fn now() -> WallTime {
    let since = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
    since.as_micros().try_into().unwrap_or(WallTime::MAX)
}

fn is_busy(error: &rusqlite::Error) -> bool {
    error.sqlite_error_code() == Some(ErrorCode::DatabaseBusy)
}

fn config(message: impl Into<String>) -> StoreError {
    StoreError::new(StoreErrorKind::Config, message)
}

fn not_ours() -> StoreError {
    config("this file is not a Tenure store, and was left alone; name a new file")
}

pub fn damaged(row: &str, cause: &dyn std::fmt::Display) -> StoreError {
    StoreError::new(StoreErrorKind::Damaged, format!("damaged row in {row}: {cause}"))
}

pub fn failure(error: rusqlite::Error) -> StoreError {
    use StoreErrorKind::{Config, Damaged, Refused, Unknown, Unreachable};
    let (kind, advice) = match error.sqlite_error_code() {
        Some(ErrorCode::NotADatabase) => return not_ours(),
        Some(ErrorCode::DatabaseBusy | ErrorCode::FileLockingProtocolFailed) => {
            (Unreachable, "another process has a transaction open")
        }
        Some(ErrorCode::CannotOpen | ErrorCode::ReadOnly | ErrorCode::PermissionDenied) => {
            (Config, "this user must be able to write the file and its folder")
        }
        Some(ErrorCode::DiskFull) => (Refused, "free some space"),
        Some(ErrorCode::SystemIoFailure) => (Unknown, "the disk may be full or failing"),
        _ => (Damaged, "restore the file, or stop its users and delete it"),
    };
    StoreError::new(kind, format!("{error}; {advice}"))
}
