//! Queues on PostgreSQL: their rates, a client's pause in a failover, and the node's memory.

mod activemq;
pub mod backlog;
pub mod brokers;
pub mod failover;
pub mod growth;
pub mod lines;
mod nodes;
pub mod rates;

use std::collections::VecDeque;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use tenure::queue::{Client, Confirmation, ConsumerOptions, Destination};
use tokio::time::timeout;

use super::rig::Rig;

const PATIENCE: Duration = Duration::from_secs(600);

/// Bodies are cut from this, so that no store can gain by compressing them.
static NOISE: LazyLock<Vec<u8>> =
    LazyLock::new(|| (0..1 << 20).map(|_| fastrand::u8(..)).collect());

/// What one producer sends, and one consumer then receives.
#[derive(Clone, Copy)]
struct Work {
    count: usize,
    size: usize,
    /// The most messages that are unconfirmed, or prefetched.
    in_flight: usize,
}

impl Work {
    /// `count` messages of 256 bytes, with 1,000 in flight.
    const fn bulk(count: usize) -> Self {
        Self { count, size: 256, in_flight: 1000 }
    }

    const fn singly(count: usize) -> Self {
        Self { in_flight: 1, ..Self::bulk(count) }
    }

    fn divided_by(self, divisor: usize) -> Self {
        Self { count: self.count.div_ceil(divisor), ..self }
    }

    fn sized_for(self, rig: &Rig) -> Self {
        self.divided_by(rig.size(1, 100))
    }

    /// The time until the last message is confirmed.
    async fn send(self, client: &Client, queue: &Destination) -> Result<Duration> {
        let (bodies, mut window) =
            (NOISE.chunks_exact(self.size).cycle(), Window::new(self.in_flight));
        let start = Instant::now();
        for body in bodies.take(self.count) {
            window.add(client.enqueue(queue, body).await?).await?;
        }
        window.finish().await?;
        Ok(start.elapsed())
    }

    /// The time until the last acknowledgement is confirmed.
    async fn receive(self, client: &Client, queue: &Destination) -> Result<Duration> {
        let options = ConsumerOptions::default().prefetch(self.in_flight.try_into()?);
        let (mut window, start) = (Window::new(self.in_flight), Instant::now());
        let receive = async {
            let mut consumer = client.consume_with(queue, options).await?;
            for _ in 0..self.count {
                let delivery = consumer.receive().await?;
                ensure!(delivery.body().len() == self.size, "a message has another size");
                window.add(delivery.ack()).await?;
            }
            window.finish().await
        };
        timeout(PATIENCE, receive).await.context("some messages did not arrive")??;
        Ok(start.elapsed())
    }
}

/// Confirmations that are still awaited.
struct Window {
    pending: VecDeque<Confirmation>,
    most: usize,
}

impl Window {
    fn new(most: usize) -> Self {
        Self { pending: VecDeque::new(), most }
    }

    /// Returns when there is room for another.
    async fn add(&mut self, confirmation: Confirmation) -> Result<()> {
        self.pending.push_back(confirmation);
        self.reduce_to(self.most - 1).await
    }

    async fn finish(&mut self) -> Result<()> {
        self.reduce_to(0).await
    }

    async fn reduce_to(&mut self, length: usize) -> Result<()> {
        while self.pending.len() > length
            && let Some(oldest) = self.pending.pop_front()
        {
            oldest.await?;
        }
        Ok(())
    }
}
