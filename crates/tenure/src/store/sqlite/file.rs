//! Opening the file, and one transaction on it.

use std::path::Path;
use std::time::{Duration, Instant, SystemTime};

use rusqlite::config::DbConfig;
use rusqlite::{Connection, ErrorCode, OpenFlags, Row, TransactionBehavior};
use tenure_core::rules::{self, Applied, WallTime};

use super::errors::{NEEDS_RIGHTS, config, damaged, failure, not_ours};
use super::place::{Identity, Place, wall_time};
use super::tables::SqliteTables;
use crate::basis::Call;
use crate::store::Rule;
use crate::{Name, StoreError};

const FORMAT: i64 = 1;

/// About two seconds of [`wait_for_lock`].
const LOCK_ATTEMPTS: i32 = 2000;

/// How long another user may take to share the files that it has just created.
const SHARING_TIME: Duration = Duration::from_secs(2);

/// The size to which the log returns after a large commit, or a reader that held it up.
const LOG_BYTES: i64 = 16 << 20;

/// The free pages that a file keeps for later use.
const SPARE_PAGES: i64 = 4096;

/// Few enough pages to give back between two heartbeats.
const SHRINK_PAGES: i64 = 256;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Access {
    Read,
    /// A member's write that grants nothing, and so need not reach the disk. The only failure that
    /// could lose it also ends every member, and the next grant takes it to the disk.
    Fleeting,
    Write,
}

pub struct File {
    connection: Connection,
    syncs_for: Access,
    identity: Identity,
}

impl File {
    pub fn open(path: &Path) -> Result<Self, StoreError> {
        let (place, start) = (Place::check(path)?, Instant::now());
        loop {
            match Self::open_at(&place) {
                Err(error)
                    if place.is_shared()
                        && error.to_string().ends_with(NEEDS_RIGHTS)
                        && start.elapsed() < SHARING_TIME =>
                {
                    std::thread::sleep(Duration::from_millis(5));
                }
                result => return result,
            }
        }
    }

    fn open_at(place: &Place) -> Result<Self, StoreError> {
        let connection = connect(place).map_err(failure)?;
        place.share_new_file();
        let identity = Identity::of(place.path());
        let identity = identity.ok_or_else(|| config("the file vanished while it was opened"))?;
        let mut file = Self { connection, syncs_for: Access::Write, identity };
        // Nothing is written before the file is known to be ours, or empty.
        let recorded = recorded_identity(&file.connection)?;
        if recorded.is_none() {
            file.discard_old_index(place).map_err(failure)?;
            // This works only on an empty file, and a connection that has begun no write.
            file.connection = connect(place).map_err(failure)?;
            file.connection.pragma_update(None, "auto_vacuum", "INCREMENTAL").map_err(failure)?;
        }
        file.configure().map_err(failure)?;
        if !recorded.is_some_and(|recorded| recorded.matches(identity)) {
            file.adopt()?;
        }
        if place.is_shared() {
            place.share_log();
            file.check_writable()?;
        }
        Ok(file)
    }

    pub fn is_at(&self, path: &Path) -> bool {
        Identity::of(path).is_some_and(|found| found.matches(self.identity))
    }

    pub fn apply<T>(
        &mut self,
        cluster: &Name,
        access: Access,
        rule: impl Rule<T>,
    ) -> Result<Applied<T>, StoreError> {
        let behavior = match access {
            Access::Read => TransactionBehavior::Deferred,
            Access::Fleeting | Access::Write => TransactionBehavior::Immediate,
        };
        if access != Access::Read && access != self.syncs_for {
            let level = if access == Access::Write { "FULL" } else { "NORMAL" };
            self.connection.pragma_update(None, "synchronous", level).map_err(failure)?;
            self.syncs_for = access;
        }
        let transaction = self.connection.transaction_with_behavior(behavior).map_err(failure)?;
        // A newer version may have upgraded the file since it was opened.
        check_format(&transaction)?;
        let applied = rule(&mut SqliteTables::new(&transaction, cluster), now())?;
        transaction.commit().map_err(failure)?;
        Ok(applied)
    }

    pub fn discard(&mut self, cluster: &Name) -> Result<(), StoreError> {
        let sql = "DELETE FROM tenure_clusters WHERE cluster = ?1 \
            AND NOT EXISTS (SELECT 1 FROM tenure_members WHERE cluster = ?1)";
        self.connection.execute(sql, [cluster.as_str()]).map(drop).map_err(failure)
    }

    /// Whether the file is mostly free pages, and can give them back. Any sooner, that would mostly
    /// move messages that are about to be deleted.
    fn is_hollow(&self) -> bool {
        let sql = "SELECT auto_vacuum = 2 AND freelist_count > max(?, page_count * 3 / 4) \
            FROM pragma_auto_vacuum, pragma_freelist_count, pragma_page_count";
        let query = self.connection.prepare_cached(sql);
        query.and_then(|mut it| it.query_row([SPARE_PAGES], |row| row.get(0))).unwrap_or(false)
    }

    /// Gives some free pages back to the file system, and says whether to go on.
    pub fn shrink(&mut self) -> Result<bool, StoreError> {
        if !self.is_hollow() {
            return Ok(false);
        }
        self.connection
            .pragma(None, "incremental_vacuum", SHRINK_PAGES, |_| Ok(()))
            .map_err(failure)?;
        let goes_on = self.is_hollow();
        if !goes_on {
            // The file is cut short only by a checkpoint.
            self.connection
                .pragma(None, "wal_checkpoint", "PASSIVE", |_| Ok(()))
                .map_err(failure)?;
        }
        Ok(goes_on)
    }

    /// Those who still have a deleted file open keep its log's index alive, and SQLite would trust
    /// that index for the new file. Under this lock nobody can have begun to use the new one.
    fn discard_old_index(&mut self, place: &Place) -> rusqlite::Result<()> {
        let _lock = self.connection.transaction_with_behavior(TransactionBehavior::Exclusive)?;
        place.discard_index_if_empty();
        Ok(())
    }

    /// SQLite silently opens for reading what it may not write, such as a file that is not yet shared.
    fn check_writable(&self) -> Result<(), StoreError> {
        self.connection.busy_handler(None).map_err(failure)?;
        match self.connection.execute_batch("DELETE FROM tenure_store WHERE 0") {
            Err(error) if !is_busy(&error) => Err(failure(error)),
            _ => self.connection.busy_handler(Some(wait_for_lock)).map_err(failure),
        }
    }

    fn configure(&self) -> rusqlite::Result<()> {
        self.connection.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_TRIGGER, false)?;
        self.connection.set_prepared_statement_cache_capacity(32);
        self.connection.pragma_update(None, "synchronous", "FULL")?;
        self.connection.pragma_update(None, "journal_size_limit", LOG_BYTES)?;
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
        let record = match recorded_identity(&transaction)? {
            Some(recorded) if recorded.matches(self.identity) => return Ok(()),
            Some(_) => {
                let any = Name::new("default").expect("a valid name");
                let forget = Call::Forget { known: None };
                rules::apply(&mut SqliteTables::new(&transaction, &any), now(), &forget)?;
                "UPDATE tenure_store SET format = ?, inode = ?, born_at = ?"
            }
            None => {
                transaction.execute_batch(include_str!("schema.sql")).map_err(failure)?;
                "INSERT INTO tenure_store VALUES (?, ?, ?, 0, 0)"
            }
        };
        let Identity { inode, born_at } = self.identity;
        transaction.execute(record, (FORMAT, inode, born_at)).map_err(failure)?;
        transaction.commit().map_err(failure)
    }
}

fn connect(place: &Place) -> rusqlite::Result<Connection> {
    let flags = OpenFlags::default() - OpenFlags::SQLITE_OPEN_URI;
    let connection = Connection::open_with_flags(place.path(), flags)?;
    connection.busy_handler(Some(wait_for_lock))?;
    Ok(connection)
}

/// `None` for an empty file.
fn recorded_identity(connection: &Connection) -> Result<Option<Identity>, StoreError> {
    let census =
        "SELECT count(*), count(*) FILTER (WHERE name = 'tenure_store') FROM sqlite_schema";
    match connection.query_row(census, [], |row| row.try_into()).map_err(failure)? {
        (0, 0) => Ok(None),
        (_, 0) => Err(not_ours()),
        (_, _) => {
            check_format(connection)?;
            let (inode, born_at) =
                store_row(connection, "SELECT inode, born_at FROM tenure_store")?;
            Ok(Some(Identity { inode, born_at }))
        }
    }
}

fn check_format(connection: &Connection) -> Result<(), StoreError> {
    match store_row(connection, "SELECT format FROM tenure_store")? {
        (FORMAT,) => Ok(()),
        (format,) => Err(crate::store::other_format(format, FORMAT)),
    }
}

fn store_row<T>(connection: &Connection, sql: &str) -> Result<T, StoreError>
where
    T: for<'a> TryFrom<&'a Row<'a>, Error = rusqlite::Error>,
{
    let query = connection.prepare_cached(sql);
    query.and_then(|mut query| query.query_row([], |row| row.try_into())).map_err(|error| {
        match error {
            rusqlite::Error::SqliteFailure(..) => failure(error),
            _ => damaged("tenure_store", &error),
        }
    })
}

/// SQLite's own handler backs off to 100 ms, which would be most of a takeover.
fn wait_for_lock(attempt: i32) -> bool {
    std::thread::sleep(Duration::from_micros(100) * (attempt.unsigned_abs() + 1).min(10));
    attempt < LOCK_ATTEMPTS
}

fn now() -> WallTime {
    wall_time(SystemTime::now())
}

fn is_busy(error: &rusqlite::Error) -> bool {
    error.sqlite_error_code() == Some(ErrorCode::DatabaseBusy)
}
