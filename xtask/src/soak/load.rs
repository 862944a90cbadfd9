//! The steady load. Names, members and connections keep changing, since those are what can leak.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use futures_util::future::{join_all, try_join_all};
use futures_util::{StreamExt, TryStreamExt, stream};
use tenure::queue::{Client, ClientOptions, Consumer, Destination};
use tenure::{Cluster, Election, LeaseConfig, Member, Name, Store};
use tokio::time::{MissedTickBehavior, interval, timeout};

use super::site::{BUSY_JOBS, NODES, SERVICES, Site, address};
use super::verdict::Work;
use crate::process::run;

/// How many events the store keeps. They are there from the start, or their number would grow.
const EVENTS: usize = 10_000;
const LOCKS_AT_ONCE: usize = 4;
const MESSAGES_AT_ONCE: usize = 25;
const PATIENCE: Duration = Duration::from_secs(30);

#[derive(Clone, Copy)]
enum Activity {
    Locks,
    Terms,
    Commands,
    Restarts,
    Messages,
    Visits,
}

/// Each with its name, the milliseconds from one step to the next, and how much a step does.
const PACES: [(Activity, &str, u64, usize); 6] = [
    (Activity::Locks, "lock cycles", 200, LOCKS_AT_ONCE),
    (Activity::Terms, "elections", 1000, 1),
    (Activity::Commands, "locked commands", 2000, 1),
    (Activity::Restarts, "restart orders", RESTART_MILLIS, 1),
    (Activity::Messages, "messages", 250, MESSAGES_AT_ONCE),
    (Activity::Visits, "passing clients", 1000, 1),
];
const RESTART_MILLIS: u64 = 3000;

pub struct Load {
    site: Arc<Site>,
    tally: Arc<Tally>,
}

#[derive(Default)]
struct Tally {
    steps: [AtomicU64; PACES.len()],
    failures: AtomicU64,
}

struct Clients {
    site: Arc<Site>,
    cluster: Cluster,
    member: Member,
    producer: Client,
    consumer: tokio::sync::Mutex<Consumer>,
}

impl Load {
    /// It goes on until the process ends.
    pub fn start(site: &Arc<Site>) -> Result<Self> {
        let (runtime, tally) = (crate::runtime()?, Arc::new(Tally::default()));
        let (clients, shared) = (runtime.block_on(Clients::connect(site.clone()))?, tally.clone());
        thread::spawn(move || {
            runtime.block_on(join_all((0..PACES.len()).map(|it| clients.keep_up(it, &shared))))
        });
        Ok(Self { site: site.clone(), tally })
    }

    pub fn work(&self) -> Result<Vec<Work>> {
        let paced =
            PACES.iter().zip(&self.tally.steps).map(|(&(_, what, millis, each), steps)| Work {
                what,
                done: steps.load(Relaxed) * each as u64,
                pace: each as f64 * 1000.0 / millis as f64,
            });
        let restarts = 1000.0 / RESTART_MILLIS as f64;
        let started = [
            Work { what: "service starts", done: self.site.starts("services")?, pace: restarts },
            Work { what: "cron runs", done: self.site.starts("jobs")?, pace: BUSY_JOBS as f64 },
        ];
        Ok(paced.chain(started).collect())
    }

    pub fn failures(&self) -> u64 {
        self.tally.failures.load(Relaxed)
    }
}

impl Clients {
    async fn connect(site: Arc<Site>) -> Result<Self> {
        let cluster = Store::open(&site.url).await?.cluster("default")?;
        let (controller, name) = (cluster.controller()?, Name::new("soak")?);
        let events =
            stream::iter(0..EVENTS).map(|_| controller.record_request(&name, "fill", &name));
        events.buffer_unordered(2).try_collect::<()>().await?;

        let member = cluster.join("soak", LeaseConfig::default()).await?;
        let producer = connect(0).await?;
        let consumer = connect(1).await?.consume(&Destination::queue("steady")?).await?.into();
        Ok(Self { site, cluster, member, producer, consumer })
    }

    async fn keep_up(&self, index: usize, tally: &Tally) {
        let (activity, what, millis, _) = PACES[index];
        let mut ticks = interval(Duration::from_millis(millis));
        ticks.set_missed_tick_behavior(MissedTickBehavior::Skip);
        for step in 0.. {
            ticks.tick().await;
            let outcome = timeout(PATIENCE, self.step(activity, step)).await;
            match outcome.context("no answer").flatten() {
                Ok(()) => tally.steps[index].fetch_add(1, Relaxed),
                Err(error) => {
                    eprintln!("{what}: {error:#}");
                    tally.failures.fetch_add(1, Relaxed)
                }
            };
        }
    }

    async fn step(&self, activity: Activity, step: usize) -> Result<()> {
        match activity {
            Activity::Locks => {
                let cycle = async |task| {
                    self.member.acquire(format!("lock{step}-{task}")).await?.release().await
                };
                Ok(try_join_all((0..LOCKS_AT_ONCE).map(cycle)).await.map(drop)?)
            }
            Activity::Terms => self.elect(step).await,
            Activity::Commands => self.tenure(&["lock", &format!("job{step}"), "--", "true"]).await,
            Activity::Restarts => {
                self.tenure(&["service", "restart", &format!("service{}", step % SERVICES)]).await
            }
            Activity::Messages => self.pass_messages(step).await,
            Activity::Visits => visit(step).await,
        }
    }

    /// The lasting member leads, and resigns in favour of a new one, which leaves.
    async fn elect(&self, step: usize) -> Result<()> {
        let election = Election::new(format!("election{step}"))?;
        let (leader, mut statuses) = self.member.stand(&election)?;
        ensure!(statuses.next().await.is_some_and(|it| it.leader), "a lone candidate did not win");
        let newcomer = self.cluster.join(format!("newcomer{step}"), LeaseConfig::default()).await?;
        let (_candidate, mut successor) = newcomer.stand(&election)?;
        drop((leader, statuses));
        ensure!(successor.next().await.is_some_and(|it| it.leader), "the successor did not win");
        Ok(newcomer.leave().await?)
    }

    async fn pass_messages(&self, step: usize) -> Result<()> {
        let (queue, mut consumer) = (Destination::queue("steady")?, self.consumer.lock().await);
        let bodies =
            || (0..MESSAGES_AT_ONCE).map(|it| format!("{:256}", step * MESSAGES_AT_ONCE + it));
        for body in bodies() {
            drop(self.producer.enqueue(&queue, body.as_bytes()).await?);
        }
        self.producer.flush().await?;
        let (mut acks, mut in_order) = (Vec::new(), true);
        for body in bodies() {
            let delivery = consumer.receive().await?;
            in_order &= delivery.body() == body.as_bytes();
            acks.push(delivery.ack());
        }
        try_join_all(acks).await?;
        ensure!(in_order, "a message is missing, repeated or out of order");
        Ok(())
    }

    async fn tenure(&self, arguments: &[&str]) -> Result<()> {
        let mut tenure = self.site.tenure();
        tenure.args(arguments);
        tokio::task::spawn_blocking(move || run(&mut tenure)).await?.map(drop)
    }
}

/// A new client passes one message through a new queue, and removes that.
async fn visit(step: usize) -> Result<()> {
    let (client, queue) =
        (connect(step % NODES).await?, Destination::queue(&format!("visit{step}"))?);
    client.send(&queue, "hello").await?;
    let mut consumer = client.consume(&queue).await?;
    consumer.receive().await?.ack().await?;
    consumer.close().await?;
    client.delete(&queue).await?;
    Ok(client.close().await?)
}

async fn connect(node: usize) -> Result<Client> {
    Ok(Client::connect(ClientOptions::new([address(node)])).await?)
}
