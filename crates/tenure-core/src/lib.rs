//! Tenure's decisions, as state machines without I/O, clocks or randomness.
//!
//! Each machine is handed the time, receives through `handle_*`, emits through `poll_*` and
//! reports one next deadline. The `tenure` crate drives them against real stores; the simulator
//! drives the same code against a seeded world. Applications use `tenure`, not this crate.

/// The `right` expression; or the `wrong` one, while a test has planted the bug.
#[cfg(all(feature = "planted-bugs", debug_assertions))]
#[doc(hidden)]
#[macro_export]
macro_rules! planted {
    ($right:expr, $bug:ident => $wrong:expr) => {
        if $crate::planted::is_on($crate::planted::Bug::$bug) { $wrong } else { $right }
    };
}

#[cfg(not(all(feature = "planted-bugs", debug_assertions)))]
#[doc(hidden)]
#[macro_export]
macro_rules! planted {
    ($right:expr, $bug:ident => $wrong:expr) => {{
        let right = $right;
        right
    }};
}

pub mod basis;
mod config;
pub mod cron;
mod id;
mod lane;
pub mod member;
mod name;
pub mod node;
#[cfg(all(feature = "planted-bugs", debug_assertions))]
pub mod planted;
pub mod records;
pub mod rules;
pub mod supervise;
mod time;

pub use config::{ConfigError, LeaseConfig, LeaseTiming};
pub use id::{Epoch, IdError, MemberId, Token, list_ids};
pub use name::{Escaped, Name, NameError};
pub use time::{DurationError, Moment, format_duration, parse_duration};
