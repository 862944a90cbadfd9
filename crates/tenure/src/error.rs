//! What can go wrong.

use tenure_core::basis::MAX_VALUE_BYTES;
use tenure_core::list_ids;

use crate::cron::Crontab;
use crate::node::{OrderError, Service};
use crate::{ConfigError, Loss, MemberId, Name, NameError, StoreError};

/// The result of a call to this crate.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a call failed.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The store could not be opened, or did not carry out a call.
    #[error(transparent)]
    Store(#[from] StoreError),
    /// Text that cannot be a name.
    #[error(transparent)]
    Name(#[from] NameError),
    /// Timings that cannot work.
    #[error(transparent)]
    Config(#[from] ConfigError),
    /// A group that starts with a slash.
    #[error("a group cannot start with '/'; give that part as the path")]
    Group,
    /// A path that does not start with a slash.
    #[error("a path must be empty or start with '/'")]
    Path,
    /// A value that cannot be published.
    #[error("a published value is at most {MAX_VALUE_BYTES} bytes, without a NUL character")]
    Value,
    /// Another task of this member holds the lease.
    #[error("this member already holds '{0}'")]
    AlreadyHeld(Name),
    /// Another task of this member is waiting for the lease.
    #[error("this member is already waiting for '{0}'")]
    AlreadyWaiting(Name),
    /// The wait was ended by a release of its name, or by the member's leaving.
    #[error("the wait for '{0}' was cancelled")]
    Cancelled(Name),
    /// The grant has ended.
    #[error("lost '{0}': {1}")]
    Lost(Name, Loss),
    /// A write was refused, because the grant under which it was made has ended.
    #[error("a write under '{0}' was fenced: that grant has ended")]
    Fenced(Name),
    /// The member has left its cluster.
    #[error("this member has left the cluster")]
    Left,
    /// Nobody holds the lease.
    #[error("nobody holds '{0}'")]
    NotHeld(Name),
    /// The holder is not a Tenure member, so it cannot be asked to let go.
    #[error("'{0}' is held by '{1}', which is not a Tenure member; stop it with its own tools")]
    ForeignHolder(Name, Name),
    /// No live standby could take the lease.
    #[error("no live standby is waiting for '{0}'")]
    NoStandby(Name),
    /// No live standby of the lease has this label or id.
    #[error("'{1}' is not a live standby of '{0}'")]
    NoSuchStandby(Name, Name),
    /// Several standbys have this label.
    #[error("several standbys are labelled '{0}'; name one by its id: {ids}", ids = list_ids(.1))]
    AmbiguousLabel(Name, Vec<MemberId>),
    /// A service that cannot work, with why.
    #[error("the service '{0}' {1}")]
    Service(Name, &'static str),
    /// More services than one node can name.
    #[error("a node can name at most {} services", Service::MOST_PER_NODE)]
    TooManyServices,
    /// A job that cannot work, or cannot do what was asked, with why.
    #[error("the job '{0}' {1}")]
    Job(Name, &'static str),
    /// More jobs than one crontab can hold.
    #[error(
        "a crontab holds at most {} jobs, and 10 MiB of their names and options",
        Crontab::MOST_JOBS
    )]
    TooManyJobs,
    /// The crontab in force has no job of this name.
    #[error("there is no job '{0}'")]
    NoSuchJob(Name),
    /// No live node of this label has a crontab.
    #[error("no live node '{0}' has a crontab")]
    NoCrontab(Name),
    /// A component of a node failed to start, with why.
    #[error("the component '{0}' could not start: {1}")]
    Component(Name, String),
    /// An order to the cluster was refused.
    #[error(transparent)]
    Order(#[from] OrderError),
}
