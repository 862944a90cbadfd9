//! ZooKeeper's failures, in Tenure's terms.

use zookeeper_client::Error;

use super::Ensemble;
use crate::store::misconfigured;
use crate::{StoreError, StoreErrorKind};

pub fn damaged(path: &str, fault: &str) -> StoreError {
    StoreError::new(StoreErrorKind::Damaged, format!("the ZooKeeper node {path} {fault}"))
}

pub fn session_ended() -> StoreError {
    StoreError::new(StoreErrorKind::Unreachable, "the member's ZooKeeper session has expired")
}

/// What was tried on a node.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Act {
    Read,
    Create,
    Write,
    Delete,
}

impl Ensemble {
    /// For an attempt to connect.
    pub(super) fn unreachable(&self, error: &Error) -> StoreError {
        let hosts = self.target.hosts.join(",");
        if *error == Error::AuthFailed {
            let advice = "it wants authentication, and Tenure has only the digest scheme";
            return misconfigured(format!(
                "ZooKeeper at {hosts} refuses the credentials: {advice}"
            ));
        }
        let advice = "check that it runs, has a quorum, and is not at its maxClientCnxns";
        let message = format!("cannot reach ZooKeeper at {hosts}; {advice}");
        StoreError::new(StoreErrorKind::Unreachable, message)
    }

    pub(super) fn failure(&self, error: Error, act: Act, path: &str) -> StoreError {
        let refused = |message| StoreError::new(StoreErrorKind::Refused, message);
        match error {
            Error::NoAuth => misconfigured(self.denial(act, path)),
            Error::AuthFailed => self.unreachable(&error),
            Error::Unimplemented => misconfigured(
                "this ZooKeeper is of an unsupported version; Tenure needs 3.6 or later",
            ),
            Error::NoChildrenForEphemerals | Error::InvalidAcl | Error::BadArguments(_) => {
                misconfigured(format!("ZooKeeper cannot make {path}: {error}"))
            }
            Error::QuotaExceeded => refused(format!("ZooKeeper's quota has no room for {path}")),
            Error::NoNode => {
                let message = format!("the ZooKeeper node {path} was removed while in use");
                StoreError::new(StoreErrorKind::Unreachable, message)
            }
            Error::Throttled => StoreError::new(StoreErrorKind::Unknown, "ZooKeeper is overloaded"),
            _ => StoreError::new(StoreErrorKind::Unknown, "lost the connection to ZooKeeper"),
        }
    }

    /// The server takes any digest password, so a wrong one shows only as a lack of rights.
    fn denial(&self, act: Act, path: &str) -> String {
        let verb = match act {
            Act::Read => "read",
            Act::Create => "create",
            Act::Write => "write",
            Act::Delete => "delete",
        };
        match &self.target.user {
            Some(user) => format!(
                "ZooKeeper denies the user '{user}' permission to {verb} {path}: the password is \
                 wrong, or the ACL lacks that right"
            ),
            None => format!(
                "ZooKeeper denies permission to {verb} {path} without credentials; give a user and \
                 a password in the URL"
            ),
        }
    }
}
