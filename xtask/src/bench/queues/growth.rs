//! The time and a node's memory for so many queues, waiting messages or connections.

use std::time::Instant;

use anyhow::Result;
use futures_util::{StreamExt, TryStreamExt, stream};
use tenure::queue::{Client, Destination};

use super::Work;
use super::nodes::Nodes;
use crate::bench::distance::Distance;
use crate::bench::growth::Cost;
use crate::bench::rig::Rig;
use crate::process::status_mebibytes;

const AT_ONCE: usize = 16;

/// Each gets ten messages, and then each is emptied.
pub fn queues(rig: &Rig, count: usize) -> Result<Cost> {
    on_new_node(rig, async |client| {
        let queue = |number| Destination::queue(&format!("queue{number}"));
        let each = || stream::iter(0..count);
        let send = each().map(async |it| Work::bulk(10).send(client, &queue(it)?).await);
        send.buffer_unordered(AT_ONCE).try_collect::<Vec<_>>().await?;
        let receive = each().map(async |it| Work::bulk(10).receive(client, &queue(it)?).await);
        receive.buffer_unordered(AT_ONCE).try_collect::<Vec<_>>().await
    })
}

/// All are sent before any is received.
pub fn backlog(rig: &Rig, count: usize) -> Result<Cost> {
    on_new_node(rig, async |client| {
        let queue = Destination::queue("bench")?;
        Work::bulk(count).send(client, &queue).await?;
        Work::bulk(count).receive(client, &queue).await
    })
}

/// Each sends ten messages, one at a time, and stays open.
pub fn connections(rig: &Rig, count: usize) -> Result<Cost> {
    on_new_node(rig, async |client| {
        let queue = Destination::queue("bench")?;
        let connect = stream::iter(0..count).map(async |_| {
            let own = client.separate();
            Work::singly(10).send(&own, &queue).await.and(Ok(own))
        });
        connect.buffer_unordered(AT_ONCE).try_collect::<Vec<_>>().await
    })
}

fn on_new_node<T>(rig: &Rig, work: impl AsyncFnOnce(&Client) -> Result<T>) -> Result<Cost> {
    crate::runtime()?.block_on(async {
        let nodes = Nodes::start(rig, 1, Distance::Near).await?;
        let (client, node) = (nodes.client().await?, nodes.processes[0].0.id());
        let first = Destination::queue("first")?;
        Work::singly(1).send(&client, &first).await?;
        Work::singly(1).receive(&client, &first).await?;

        let (before, start) = (status_mebibytes(node, "VmHWM")?, Instant::now());
        let _kept = work(&client).await?;
        Ok(Cost { time: start.elapsed(), mebibytes: status_mebibytes(node, "VmHWM")? - before })
    })
}
