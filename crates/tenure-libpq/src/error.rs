//! What can go wrong, and what to tell the user to try.

use std::error::Error as _;
use std::{fmt, io};

use tokio_postgres::error::DbError;

/// A connection string, `PG*` variable or service file that cannot be used.
///
/// The message never repeats a value, because in a malformed string any value may be part of a password.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("invalid PostgreSQL connection settings: {0}")]
pub struct ParseError(pub(crate) String);

impl ParseError {
    pub(crate) fn new(reason: impl Into<String>) -> Self {
        Self(reason.into())
    }
}

/// Why no connection was made.
///
/// When hosts fail in different ways, the greatest kind, the one least likely to pass by itself, stands for all.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum ConnectErrorKind {
    /// No answer, or the server is starting up or shutting down.
    Unreachable,
    /// The server has no connection to spare.
    Crowded,
    /// The server is a standby or has been made read-only.
    ReadOnly,
    /// The server does not accept these credentials.
    Denied,
    /// The connection could not be secured as asked.
    Tls,
    /// The server has no database of that name.
    NoSuchDatabase,
    /// A local file cannot be used, or the server refuses a setting.
    Config,
}

/// Every host failed. Displays as one line with each host, its cause and what to try.
#[derive(Clone, Debug)]
pub struct ConnectError {
    failures: Vec<(String, Failure)>,
}

impl ConnectError {
    /// The class of the failure.
    pub fn kind(&self) -> ConnectErrorKind {
        self.failures
            .iter()
            .map(|(_, failure)| failure.kind)
            .max()
            .unwrap_or(ConnectErrorKind::Unreachable)
    }

    pub(crate) fn at(place: impl ToString, failure: Failure) -> Self {
        Self { failures: vec![(place.to_string(), failure)] }
    }

    pub(crate) fn join(errors: Vec<Self>) -> Self {
        Self { failures: errors.into_iter().flat_map(|error| error.failures).collect() }
    }
}

impl fmt::Display for ConnectError {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let causes: Vec<_> =
            self.failures.iter().map(|(place, it)| format!("at {place}: {}", it.cause)).collect();
        let kind = self.kind();
        let advice =
            self.failures.iter().find(|(_, it)| it.kind == kind).map_or("", |(_, it)| it.advice);
        let line = format!("cannot connect to PostgreSQL {}; {advice}", causes.join("; "));
        out.write_str(&line.replace(char::is_control, " "))
    }
}

impl std::error::Error for ConnectError {}

/// The outcome of one failed attempt.
#[derive(Clone, Debug)]
pub(crate) struct Failure {
    pub kind: ConnectErrorKind,
    pub cause: String,
    pub advice: &'static str,
    /// Whether the server said no, as opposed to this side giving up.
    pub is_refusal: bool,
}

impl Failure {
    pub fn new(kind: ConnectErrorKind, cause: impl ToString) -> Self {
        let advice = match kind {
            ConnectErrorKind::Unreachable => {
                "check the host and port, and that the server is accepting connections"
            }
            ConnectErrorKind::Crowded => "raise max_connections, or connect through a pooler",
            ConnectErrorKind::ReadOnly => {
                "name the primary, or list every host so that it can be found"
            }
            ConnectErrorKind::Denied => "check the user, the password and the server's pg_hba.conf",
            ConnectErrorKind::Tls => {
                "check sslmode, sslrootcert and the certificates on both sides"
            }
            ConnectErrorKind::NoSuchDatabase => {
                "check the name, or create the database with createdb"
            }
            ConnectErrorKind::Config => "check the connection string and the PG* variables",
        };
        Self { kind, cause: cause.to_string(), advice, is_refusal: false }
    }

    pub fn advise(self, advice: &'static str) -> Self {
        Self { advice, ..self }
    }
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        let cause = match error.get_ref().and_then(|inner| inner.downcast_ref()) {
            Some(rustls::Error::General(reason)) => reason.clone(),
            Some(rustls::Error::InvalidCertificate(rustls::CertificateError::UnknownIssuer)) => {
                "no trusted root vouches for the server's certificate".to_owned()
            }
            // rustls hides this reason in an error type that it does not export.
            Some(other) if other.to_string().contains("CaUsedAsEndEntity") => {
                "the server's certificate is self-signed or an authority's, and is not itself in sslrootcert".to_owned()
            }
            _ => error.to_string(),
        };
        Self::new(kind_of_io(&error), cause)
    }
}

impl From<tokio_postgres::Error> for Failure {
    fn from(error: tokio_postgres::Error) -> Self {
        if let Some(refusal) = error.as_db_error() {
            return Self {
                is_refusal: true,
                ..Self::new(kind_of_refusal(refusal), refusal.message())
            };
        }
        let summary = error.to_string();
        let cause = error.source().map_or_else(|| summary.clone(), ToString::to_string);
        // The driver keeps the kinds of its errors private, so only their text tells them apart.
        if cause == "password missing" {
            Self::new(ConnectErrorKind::Denied, "the server wants a password and none was found")
                .advise("give one in the connection string, PGPASSWORD or ~/.pgpass")
        } else if cause.contains("channel binding") {
            Self::new(ConnectErrorKind::Tls, cause)
                .advise("channel_binding=require needs TLS and scram-sha-256 authentication")
        } else if summary == "authentication error" {
            Self::new(ConnectErrorKind::Denied, cause)
        } else {
            let io = error.source().and_then(|source| source.downcast_ref());
            Self::new(io.map_or(ConnectErrorKind::Unreachable, kind_of_io), cause)
        }
    }
}

fn kind_of_io(error: &io::Error) -> ConnectErrorKind {
    match error.get_ref() {
        Some(inner) if inner.is::<rustls::Error>() => ConnectErrorKind::Tls,
        _ => ConnectErrorKind::Unreachable,
    }
}

fn kind_of_refusal(refusal: &DbError) -> ConnectErrorKind {
    let says = |phrases: &[&str]| phrases.iter().any(|phrase| refusal.message().contains(phrase));
    match refusal.code().code() {
        "53300" => ConnectErrorKind::Crowded,
        "3D000" => ConnectErrorKind::NoSuchDatabase,
        "28000" | "28P01" | "42501" => ConnectErrorKind::Denied,
        "22023" | "42601" | "42602" | "42704" | "55P02" => ConnectErrorKind::Config,
        // PgBouncer reports everything as a protocol violation.
        "08P01" if says(&["no such database"]) => ConnectErrorKind::NoSuchDatabase,
        "08P01" if says(&["authentication failed", "no such user", "login rejected"]) => {
            ConnectErrorKind::Denied
        }
        "08P01" if says(&["SSL required"]) => ConnectErrorKind::Tls,
        "08P01" if says(&["unsupported startup parameter"]) => ConnectErrorKind::Config,
        _ => ConnectErrorKind::Unreachable,
    }
}
