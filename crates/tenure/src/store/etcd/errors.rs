//! etcd's failures, in Tenure's terms.

use std::error::Error;

use tonic::{Code, Status};

use crate::StoreError;
use crate::StoreErrorKind::{Config, Refused, Unknown, Unreachable};

/// A login that a new one would mend.
pub fn is_stale_login(status: &Status) -> bool {
    status.code() == Code::Unauthenticated || status.message().contains("auth store is old")
}

/// The innermost cause, which says the most.
pub fn cause(error: &(dyn Error + 'static)) -> String {
    std::iter::successors(Some(error), |&it| it.source()).last().unwrap_or(error).to_string()
}

pub fn of_status(status: &Status) -> StoreError {
    let said = status.source().map_or_else(|| status.message().to_owned(), cause);
    let said = said.trim_start_matches("etcdserver: ");
    let (kind, message) = match status.code() {
        Code::PermissionDenied => (
            Config,
            "etcd denies this user; its role needs readwrite on the prefix '__tenure/' and on each \
             lease's 'NAME/', below the URL's path"
                .to_owned(),
        ),
        _ if said.starts_with("authentication failed") || is_stale_login(status) => {
            (Config, "etcd refuses the user or the password".to_owned())
        }
        _ if said == "user name is empty" => {
            (Config, "etcd wants a user; write etcd://USER:PASSWORD@HOST".to_owned())
        }
        Code::Unimplemented => {
            (Config, "this server is not supported: it does not speak etcd's v3 protocol".to_owned())
        }
        _ if said == "no leader" => (Unreachable, "etcd has no leader".to_owned()),
        _ if said.contains("space exceeded") => {
            (Refused, "etcd is full; compact it, defragment it and disarm its alarm".to_owned())
        }
        Code::InvalidArgument
        | Code::FailedPrecondition
        | Code::ResourceExhausted
        | Code::NotFound
        | Code::OutOfRange => (Refused, format!("etcd refuses: {said}")),
        _ => (Unknown, format!("etcd did not answer: {said}")),
    };
    StoreError::new(kind, message)
}

/// Nothing has been written yet, so nothing is unknown.
pub fn of_connecting(host: &str, uses_tls: bool, cause: &str) -> StoreError {
    let is_about = |words: &[&str]| words.iter().any(|it| cause.to_lowercase().contains(it));
    if is_about(&["certificate", "corrupt message", "private key", "pem"]) {
        return StoreError::new(Config, format!("TLS with etcd at {host} failed: {cause}"));
    }
    let advice = match uses_tls {
        _ if is_about(&["refused", "in time", "lookup", "leader", "unreachable"]) => "",
        true => "; it may want a client certificate ('cert' and 'key'), or have no TLS",
        false => "; if it has TLS, add 'cacert' or 'tls=true' to the URL",
    };
    StoreError::new(Unreachable, format!("cannot reach etcd at {host}: {cause}{advice}"))
}
