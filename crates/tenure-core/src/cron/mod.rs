//! Scheduled jobs.

mod schedule;

pub use schedule::{Schedule, ScheduleError};
