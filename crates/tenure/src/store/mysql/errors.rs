//! What MySQL's errors mean to a member.

use std::fmt::Display;
use std::io::ErrorKind;

use mysql_async::{DriverError, Error, IoError};

use super::schema::FORMAT;
use crate::StoreError;
use crate::StoreErrorKind::{Config, Damaged, Refused, Unknown, Unreachable};
use crate::store::other_format;

pub const NO_TABLE: u16 = 1146;
pub const NO_PROCEDURE: u16 = 1305;
pub const INTERRUPTED: u16 = 1317;
pub const NO_EXECUTE: u16 = 1370;
/// On the database, a table, a column, the server and a procedure.
pub const DENIED: [u16; 5] = [1044, 1142, 1143, 1227, NO_EXECUTE];

/// The server's number for `error`, or 0 if it is not the server's.
pub fn code(error: &Error) -> u16 {
    if let Error::Server(report) = error { report.code } else { 0 }
}

/// Counts the attempts at one call.
#[derive(Default)]
pub struct Retries(usize);

impl Retries {
    /// Whether to make the call again at once: it was rolled back for the sake of another.
    pub fn are_due<T>(&mut self, outcome: &Result<T, Error>) -> bool {
        self.0 += 1;
        self.0 < 8 && matches!(outcome, Err(Error::Server(report)) if report.state == "40001")
    }
}

/// The driver wraps each cause in words of its own.
fn cause(error: &Error) -> String {
    match error {
        Error::Server(report) => report.message.clone(),
        Error::Io(IoError::Io(error)) => error.to_string(),
        Error::Io(IoError::Tls(error)) => error.to_string(),
        Error::Driver(error) => error.to_string(),
        other => other.to_string(),
    }
}

pub fn of_connect(host: &dyn Display, error: &Error) -> StoreError {
    let cause = cause(error);
    let is_tls = |error: &std::io::Error| {
        error.kind() == ErrorKind::InvalidData
            && error.get_ref().is_some_and(|inner| inner.is::<rustls::Error>())
    };
    let (kind, message) = match error {
        Error::Server(report) => match report.code {
            1045 | 1698 => (Config, format!("{host} refused the credentials: {cause}")),
            // The server is full, starting or stopping.
            1040 | 1047 | 1053 | 1135 | 1158..=1161 | 1203 | 1226 | 1927 | 3032 => {
                (Unreachable, format!("{host} takes no connection now: {cause}"))
            }
            _ => (Config, format!("{host} refused the connection: {cause}")),
        },
        Error::Driver(DriverError::NoClientSslFlagFromServer) => {
            (Config, format!("{host} offers no TLS, which ssl-mode demands"))
        }
        Error::Io(IoError::Tls(_)) => (Config, format!("TLS with {host} failed: {cause}")),
        Error::Io(IoError::Io(error)) if is_tls(error) => {
            (Config, format!("TLS with {host} failed: {cause}"))
        }
        Error::Io(_) | Error::Driver(DriverError::ConnectionClosed) => {
            (Unreachable, format!("cannot reach MySQL at {host}: {cause}"))
        }
        _ => (Config, format!("cannot log in to {host}: {cause}")),
    };
    StoreError::new(kind, message)
}

pub fn of_query(error: &Error) -> StoreError {
    let Error::Server(report) = error else {
        return StoreError::new(Unknown, format!("lost the connection to MySQL: {}", cause(error)));
    };
    let (kind, advice) = match (report.code, report.state.as_str()) {
        (_, "TN002") => return other_format(report.message.parse().unwrap_or(0), FORMAT),
        (_, "TN003") => return damaged(&report.message),
        (1153, _) => (Refused, "; raise max_allowed_packet"),
        // The session or the statement was ended, perhaps after the commit.
        (1180 | 3024 | 3100 | 4031, _) | (_, "08S01" | "70100") => (Unknown, ""),
        (1290 | 1836, _) | (_, "25006") => (Unreachable, "; this server is no longer the writer"),
        (1205, _) | (_, "40001") => (Unreachable, ""),
        (1665, _) => (Config, "; set binlog_format to ROW or MIXED"),
        (1449, _) => (Config, "; create that user again, or drop Tenure's procedures"),
        (code, _) if DENIED.contains(&code) => {
            (Config, "; `tenure store schema --mysql` prints the grants that a user needs")
        }
        (_, state) if ["22", "23", "42"].iter().any(|class| state.starts_with(class)) => {
            (Damaged, "; Tenure's tables or procedures are missing or damaged")
        }
        _ => (Refused, ""),
    };
    StoreError::new(kind, format!("MySQL: {}{advice}", report.message))
}

pub fn damaged(what: &str) -> StoreError {
    StoreError::new(Damaged, format!("the store is damaged: {what}"))
}
