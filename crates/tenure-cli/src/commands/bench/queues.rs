//! Timing a queue, through a node in this process.

use std::collections::VecDeque;
use std::net::{Ipv4Addr, TcpListener};
use std::time::{Duration, Instant};

use futures_util::future::try_join_all;
use tenure::node::Node;
use tenure::queue::server::{Admission, Listener, Rights, User};
use tenure::queue::{
    Client, ClientError, ClientOptions, Confirmation, ConsumerOptions, Destination,
};
use tenure::{Cluster, Name};

use super::pace::{Pace, Tally};
use crate::failure::{self, Failure, Result};

pub const BODY_BYTES: usize = 256;
const IN_FLIGHT: u32 = 1000;
/// The store holds about so many at a time, and is sent [`MOST`] in all.
const AT_A_TIME: usize = 5000;
const MOST: usize = 100_000;

/// The node listens on loopback, with a password that only its client knows.
pub async fn start(cluster: &Cluster, label: &Name) -> Result<(Node, Client)> {
    let random = getrandom::u64().map_err(|error| Failure::new(failure::OTHER, error))?;
    let password = format!("{random:x}");
    let users = vec![User::new(label.clone(), &password, Rights::all())];
    let socket = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    let listener = Listener::new(socket, Admission { users, ..Admission::default() })?;
    let options = ClientOptions::new([listener.address().to_string()]);
    let client = Client::new(options.login(label.as_str(), password))?;
    let (name, queues) =
        (Name::new("queues").map_err(Failure::usage)?, listener.into_component(Vec::new()));
    Ok((Node::builder(cluster, label)?.component(name, queues).start().await?, client))
}

/// Messages a second that are sent, and that are received.
pub async fn rates(pace: &Pace, client: &Client) -> Result<[f64; 2]> {
    let (queue, mut sending) =
        (Destination::queue("bench").map_err(Failure::usage)?, Duration::ZERO);
    pace.watch(async {
        send(client, &queue, 1).await?;
        Ok(receive(client, &queue, 1).await?)
    })
    .await?;
    let burst = async || {
        let start = Instant::now();
        send(client, &queue, AT_A_TIME).await?;
        sending += start.elapsed();
        receive(client, &queue, AT_A_TIME).await?;
        Ok(AT_A_TIME)
    };
    let Tally { count, time } = pace.repeat("a queue", MOST, burst).await?;
    pace.watch(async { Ok(client.close().await?) }).await?;
    Ok([sending, time - sending].map(|time| Tally { count, time }.per_second()))
}

async fn send(client: &Client, queue: &Destination, count: usize) -> Result<(), ClientError> {
    let mut pending = VecDeque::new();
    for _ in 0..count {
        add(&mut pending, client.enqueue(queue, &[b'x'; BODY_BYTES][..]).await?).await?;
    }
    try_join_all(pending).await.map(drop)
}

async fn receive(client: &Client, queue: &Destination, count: usize) -> Result<(), ClientError> {
    let options = ConsumerOptions::default().prefetch(IN_FLIGHT);
    let (mut consumer, mut pending) = (client.consume_with(queue, options).await?, VecDeque::new());
    for _ in 0..count {
        add(&mut pending, consumer.receive().await?.ack()).await?;
    }
    try_join_all(pending).await?;
    consumer.close().await
}

/// Returns when there is room for another.
async fn add(pending: &mut VecDeque<Confirmation>, next: Confirmation) -> Result<(), ClientError> {
    pending.push_back(next);
    let is_full = pending.len() >= IN_FLIGHT as usize;
    match pending.pop_front_if(|_| is_full) {
        Some(oldest) => oldest.await,
        None => Ok(()),
    }
}
