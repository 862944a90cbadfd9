//! What SQLite's errors mean to a member.

use rusqlite::ErrorCode;

use crate::{StoreError, StoreErrorKind};

pub const NEEDS_RIGHTS: &str = "this user must be able to write the file and its folder";

pub fn config(message: impl Into<String>) -> StoreError {
    StoreError::new(StoreErrorKind::Config, message)
}

pub fn not_ours() -> StoreError {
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
            (Config, NEEDS_RIGHTS)
        }
        Some(ErrorCode::DiskFull) => (Refused, "free some space"),
        Some(ErrorCode::SystemIoFailure) => (Unknown, "the disk may be full or failing"),
        _ => (Damaged, "restore the file, or stop its users and delete it"),
    };
    StoreError::new(kind, format!("{error}; {advice}"))
}
