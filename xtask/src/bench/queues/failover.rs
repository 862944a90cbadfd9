//! From kill -9 of a group's owner until its client has both sent and received through the next.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use tenure::queue::{Client, Destination};
use tokio::time::{sleep, timeout};

use super::nodes::Nodes;
use super::{PATIENCE, Work, activemq};
use crate::bench::distance::Distance;
use crate::bench::report::{self, Figure, Times};
use crate::bench::rig::Rig;

const ROUNDS: usize = 8;
const BACKLOGS: [usize; 2] = [0, 1_000_000];
const LIMIT: Duration = Duration::from_millis(100);
/// For a node that was started again to get in line, and the client to hear of it.
const SETTLE: Duration = Duration::from_millis(1200);

pub async fn measure(rig: &Rig) -> Result<Vec<Figure>> {
    let theirs = activemq::pauses(rig)?;
    let (mut nodes, mut figures) = (Nodes::start(rig, 3, Distance::Near).await?, Vec::new());
    let (client, queue) = (nodes.client().await?, Destination::queue("bench")?);
    for backlog in BACKLOGS.map(|count| Work::bulk(count).sized_for(rig)) {
        backlog.send(&client, &queue).await?;
        let mut pauses = Times::default();
        for _ in 0..rig.size(ROUNDS, 1) {
            let pause = timeout(PATIENCE, round(&mut nodes, &queue)).await;
            pauses.add(pause.context("the client did not resume")??);
        }
        let what =
            format!("a client's pause after kill -9 of the owner, {} waiting", backlog.count);
        let target = format!("worst under {}", report::time(LIMIT));
        let figure = match backlog.count {
            0 => Figure::race(what, &pauses, "ActiveMQ's shared-store pair", &theirs),
            _ => Figure::new(what, &pauses),
        };
        figures.push(figure.target(target, pauses.worst() < LIMIT));
    }
    Ok(figures)
}

async fn round(nodes: &mut Nodes<'_>, queue: &Destination) -> Result<Duration> {
    nodes.settle().await?;
    sleep(SETTLE).await;
    let (owner, client) = (nodes.settle().await?, nodes.client().await?);
    let mut consumer = client.consume(queue).await?;
    send(&client, queue).await?;
    let first = consumer.receive().await?;
    let old_token = first.token();
    first.ack().await?;
    // The kill falls anywhere between two polls.
    sleep(Duration::from_millis(fastrand::u64(50..300))).await;

    let killed = Instant::now();
    nodes.processes[owner].0.kill()?;
    let receive = async {
        // What was prefetched comes first, and proves nothing.
        loop {
            let delivery = consumer.receive().await?;
            let is_new = delivery.token() > old_token;
            drop(delivery.ack());
            if is_new {
                return Ok(());
            }
        }
    };
    tokio::try_join!(send(&client, queue), receive)?;
    let pause = killed.elapsed();

    client.close().await?;
    nodes.restart(owner)?;
    Ok(pause)
}

async fn send(client: &Client, queue: &Destination) -> Result<()> {
    Work::singly(1).send(client, queue).await.map(drop)
}
