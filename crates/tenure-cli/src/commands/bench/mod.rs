//! `bench`: what this store gives, measured in a scratch cluster.

mod leases;
mod pace;
mod queues;
mod results;

use std::time::Duration;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use tenure::node::Node;
use tenure::{Capability, Cluster, LeaseConfig, Member, Name, Scratch};
use tokio::sync::watch;

use self::pace::Pace;
use self::results::Results;
use crate::failure::{self, Failure, Result};
use crate::settings::Settings;
use crate::signals::Signals;
use crate::{log, output};

const TASKS: usize = 64;
const CONTENDERS: usize = 4;

/// All that has been started in the scratch cluster, so that it can be ended whatever happens.
struct Trial {
    cluster: Cluster,
    label: Name,
    members: Vec<Member>,
    node: Option<Node>,
}

pub async fn bench(settings: &Settings, time: Duration) -> Result<u8> {
    let scratch = settings.open().await?.store().scratch();
    let (mut signals, cluster) = (Signals::catch()?, scratch.cluster().clone());
    let name = cluster.name().clone();
    log::info(format!("measuring in the cluster '{name}', which is removed afterwards"));
    log::flush();

    let has_queues = cluster.store().capabilities().contains(&Capability::Records);
    let (bar, interrupted) = (progress_bar(4 + u64::from(has_queues)), watch::Sender::new(None));
    let pace = Pace::new(time, bar.clone(), interrupted.subscribe());
    let mut trial =
        Trial { cluster, label: settings.label.clone(), members: Vec::new(), node: None };
    let run = async {
        let results = trial.measure(&pace, has_queues).await;
        bar.set_message("removing the scratch cluster");
        (results, trial.end(scratch).await)
    };
    let interrupt_twice = async {
        interrupted.send_replace(Some(signals.ending().await));
        signals.ending().await
    };
    let outcome = tokio::select! {
        outcome = run => Ok(outcome),
        signal = interrupt_twice => Err(signal),
    };
    bar.finish_and_clear();

    let left = format!("some of the cluster '{name}' may be left in the store");
    let (results, removal) = outcome.map_err(|it| Failure::new(failure::of_signal(it), &left))?;
    if let Err(cause) = &removal {
        log::warn(format!("{left}: {cause}"));
    }
    let results = results?;
    if settings.json { output::json(&results) } else { results.print() }?;
    Ok(if removal.is_ok() { failure::DONE } else { failure::OTHER })
}

/// It shows only on a terminal.
fn progress_bar(measures: u64) -> ProgressBar {
    let bar = if log::is_quiet() { ProgressBar::hidden() } else { ProgressBar::no_length() };
    let style = ProgressStyle::with_template("[{bar:30}] {percent:>3}% {msg}");
    bar.set_style(style.expect("a valid template").progress_chars("=> "));
    bar.set_length(measures * pace::STEPS);
    bar.with_finish(ProgressFinish::AndClear)
}

impl Trial {
    async fn measure(&mut self, pace: &Pace, has_queues: bool) -> Result<Results> {
        let mut members = Vec::new();
        for _ in 0..CONTENDERS {
            members.push(self.join(LeaseConfig::default()).await?);
        }
        // Any pause in grants lasts for the cluster's longest lease, so it is waited out first.
        pace.watch(async { Ok(members[0].acquire("lock-0").await?.release().await?) }).await?;
        let eager = self.join(leases::eager_config()?).await?;
        let heartbeats = leases::heartbeats(pace, &eager).await?;
        eager.leave().await?;

        let alone = leases::cycles(pace, &members[0], 1).await?;
        let together = leases::cycles(pace, &members[0], TASKS).await?;
        let hand_offs = leases::hand_offs(pace, &members).await?;
        let mut queue = None;
        if has_queues {
            let (node, client) = queues::start(&self.cluster, &self.label).await?;
            self.node = Some(node);
            queue = Some(queues::rates(pace, &client).await?);
        }
        Ok(Results::new(heartbeats, [alone, together], hand_offs, queue))
    }

    /// A signal does not cut this short, or the member could arrive after the removal.
    async fn join(&mut self, config: LeaseConfig) -> Result<Member> {
        let member = self.cluster.join(&self.label, config).await?;
        self.members.push(member.clone());
        Ok(member)
    }

    async fn end(&mut self, scratch: Scratch) -> tenure::Result<()> {
        let mut ended = Vec::new();
        if let Some(node) = self.node.take() {
            ended.push(node.shutdown().await);
        }
        ended.extend(futures_util::future::join_all(self.members.iter().map(Member::leave)).await);
        ended.push(scratch.remove().await);
        ended.into_iter().collect()
    }
}
