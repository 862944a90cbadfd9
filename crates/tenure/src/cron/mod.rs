//! Scheduled jobs: every [node](crate::node) has the same ones, and each tick starts on one of them.
//!
//! A tick is claimed in the store before it starts, by the store's clock, and ends with one
//! recorded [`Outcome`]. The jobs are spread over the nodes, and move when one fails or is drained.
//!
//! ```no_run
//! use tenure::Store;
//! use tenure::cron::{Crontab, Job, Run, Schedule, TimeZone};
//! use tenure::node::Node;
//!
//! # async fn example() -> Result<(), Box<dyn std::error::Error>> {
//! let nightly = Schedule::parse("30 2 * * *", TimeZone::UTC)?;
//! let report = Job::new("report", nightly, |run: Run| async move {
//!     println!("the report for {}, with token {}", run.scheduled(), run.term().token());
//! })?;
//! let cluster = Store::open("postgres://app@db/jobs").await?.cluster("default")?;
//! let node = Node::builder(&cluster, "a")?.crontab(Crontab::new([report])?).start().await?;
//! node.stop_requested().await;
//! # Ok(node.shutdown().await?)
//! # }
//! ```

mod job;
mod operator;
mod run;
mod shadow;
mod survey;
mod timekeeper;

pub use jiff::Timestamp;
pub use jiff::tz::TimeZone;
pub use tenure_core::cron::{
    Cancelled, CatchUp, CronNode, CrontabVersion, Exit, JobStatus, Listing, Notice, Options,
    Outcome, Overlap, RunRecord, Schedule, ScheduleError, StopCause, When,
};

pub use self::job::{Crontab, Job};
pub use self::operator::Cron;
pub use self::run::Run;
pub use self::survey::Survey;
pub(crate) use self::timekeeper::{Listener, Timekeeper};
