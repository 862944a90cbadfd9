//! Answers to orders for nodes, services and jobs.

use std::time::Duration;

use serde::Serialize;
use tenure::Name;
use tenure::cron::{Cron, CrontabVersion, Timestamp};
use tenure::node::{Order, Progress};
use tokio::time::{sleep, timeout};
use utoipa::ToSchema;

const ACTIVATION_TIME: Duration = Duration::from_secs(10);

/// How far an order has come. It stays in force either way.
#[derive(Serialize, ToSchema)]
pub struct Ordered {
    pub done: bool,
    pub detail: String,
}

/// What an operator can ask of the scheduled jobs.
pub enum JobOrder {
    Run(Name),
    Pause(Name),
    Resume(Name),
    Cancel(Name, Option<Timestamp>),
    Activate(Name),
}

/// What came of an order for the scheduled jobs.
#[derive(Serialize, ToSchema)]
pub struct JobOrdered {
    /// False if there was nothing to cancel, or if an activation is only stored.
    pub done: bool,
    pub detail: String,
    /// The tick of a run that was asked for.
    #[schema(value_type = Option<String>)]
    pub scheduled: Option<Timestamp>,
}

impl Ordered {
    pub fn of(order: &Order, progress: &Progress) -> Self {
        let detail = match (progress, order) {
            (Progress::Pending(cause) | Progress::Stuck(cause), _) => {
                format!("the order is stored, but {cause}")
            }
            (_, Order::Drain(node)) => format!("{node} is drained"),
            (_, Order::Resume(node)) => format!("{node} is no longer drained"),
            (_, Order::StopNode(node)) => format!("{node} has stopped"),
            (_, Order::Start(name)) => format!("'{name}' is running"),
            (_, Order::Stop(name)) => format!("'{name}' has stopped"),
            (_, Order::Restart(name)) => format!("'{name}' has restarted"),
            (_, Order::Move(name, _)) => format!("'{name}' has moved"),
        };
        Self { done: *progress == Progress::Done, detail }
    }
}

impl JobOrdered {
    pub async fn give(cron: &Cron, order: &JobOrder, by: &Name) -> tenure::Result<Self> {
        let done = |detail| Self { done: true, detail, scheduled: None };
        Ok(match order {
            JobOrder::Run(job) => {
                let at = cron.run(job, by).await?;
                Self { scheduled: Some(at), ..done(format!("'{job}' is to run now, as of {at}")) }
            }
            JobOrder::Pause(job) => {
                cron.pause(job, by).await?;
                done(format!("'{job}' is paused"))
            }
            JobOrder::Resume(job) => {
                cron.resume(job, by).await?;
                done(format!("'{job}' is resumed"))
            }
            JobOrder::Cancel(job, tick) => {
                let found = cron.cancel(job, *tick, by).await?;
                let mut detail = match found.count {
                    0 => format!("'{job}' has no run to cancel"),
                    1 => format!("one run of '{job}' is being cancelled"),
                    count => format!("{count} runs of '{job}' are being cancelled"),
                };
                for run in &found.out_of_reach {
                    let (tick, node) = (run.scheduled, run.node.as_ref().map(Name::to_string));
                    detail += &format!(
                        "; the run for {tick} lost its node '{}', and may still be running on that host",
                        node.unwrap_or_default()
                    );
                }
                Self { done: found.count > 0, ..done(detail) }
            }
            JobOrder::Activate(node) => activated(cron, node, cron.activate(node, by).await?).await,
        })
    }
}

/// The node itself puts its version in force.
async fn activated(cron: &Cron, node: &Name, version: CrontabVersion) -> JobOrdered {
    let switch = async {
        loop {
            match cron.list().await {
                Ok(listing) if listing.version == Some(version) => break listing.is_served(),
                _ => sleep(ACTIVATION_TIME / 100).await,
            }
        }
    };
    let (done, detail) = match timeout(ACTIVATION_TIME, switch).await {
        Ok(true) => (true, format!("version {version} is in force")),
        Ok(false) => {
            let cause = "its ticks are missed until a node that has it takes work";
            (true, format!("version {version} is in force, but {cause}"))
        }
        Err(_) => (false, format!("the order is stored, but {node} has not carried it out yet")),
    };
    JobOrdered { done, detail, scheduled: None }
}
