//! Exit statuses, and the one line that explains each failure.

use std::fmt::Display;
use std::io;

use tenure::node::OrderError;
use tenure::{Error, StoreErrorKind};

use crate::log;

pub const DONE: u8 = 0;
pub const NO: u8 = 1;
pub const USAGE: u8 = 2;
pub const UNREACHABLE: u8 = 69;
pub const OTHER: u8 = 70;
pub const BUSY: u8 = 75;
pub const LOST: u8 = 76;

pub type Result<T, E = Failure> = std::result::Result<T, E>;

/// The status that a shell reports for death by `signal`.
pub fn of_signal(signal: i32) -> u8 {
    u8::try_from(128 + signal).unwrap_or(u8::MAX)
}

#[derive(Debug)]
pub struct Failure {
    status: u8,
    message: Option<String>,
}

impl Failure {
    pub fn new(status: u8, message: impl Display) -> Self {
        Self { status, message: Some(message.to_string()) }
    }

    pub fn usage(message: impl Display) -> Self {
        Self::new(USAGE, message)
    }

    pub fn silent(status: u8) -> Self {
        Self { status, message: None }
    }

    pub fn is_outage(&self) -> bool {
        self.status == UNREACHABLE
    }

    pub fn report(self) -> u8 {
        if let Some(message) = self.message {
            log::failure(&message);
        }
        self.status
    }
}

impl Display for Failure {
    fn fmt(&self, to: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        to.write_str(self.message.as_deref().unwrap_or_default())
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        let status = match &error {
            Error::Store(store) if store.kind() == StoreErrorKind::HeldBack => BUSY,
            Error::Store(store) if store.is_transient() => UNREACHABLE,
            Error::Store(store)
                if matches!(store.kind(), StoreErrorKind::Config | StoreErrorKind::Unsupported) =>
            {
                USAGE
            }
            Error::Name(_) | Error::Config(_) | Error::Group | Error::Path | Error::Value => USAGE,
            Error::AmbiguousLabel(..) | Error::Service(..) | Error::TooManyServices => USAGE,
            Error::Job(..) | Error::NoSuchJob(_) | Error::NoCrontab(_) | Error::TooManyJobs => {
                USAGE
            }
            Error::Order(
                OrderError::Stopped(_)
                | OrderError::CannotTake(..)
                | OrderError::NowhereElse(_)
                | OrderError::Unrecovered(_),
            ) => NO,
            Error::Order(_) => USAGE,
            Error::NotHeld(_) | Error::NoStandby(_) | Error::NoSuchStandby(..) => NO,
            Error::ForeignHolder(..) => NO,
            Error::Lost(..) => LOST,
            _ => OTHER,
        };
        match next_step(&error) {
            Some(step) => Self::new(status, format!("{error}; {step}")),
            None => Self::new(status, error),
        }
    }
}

/// What to try, where the library cannot say since the answer is a command.
fn next_step(error: &Error) -> Option<&'static str> {
    Some(match error {
        Error::NotHeld(_) => "`tenure leases` lists what is held",
        Error::NoStandby(_) => "start one, or move a node's service with `tenure service move`",
        Error::NoSuchStandby(..) => "`tenure leases` lists its standbys",
        Error::NoSuchJob(_) => "`tenure cron list` lists them",
        Error::NoCrontab(_) => "`tenure cron list` shows the nodes that have one",
        Error::Order(OrderError::CannotTake(..) | OrderError::NowhereElse(_)) => {
            "`tenure status` shows the nodes"
        }
        _ => return None,
    })
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        Self::new(OTHER, error)
    }
}
