//! Numbered messages through a queue, and an account of each.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::convert::Infallible;
use std::time::{Duration, Instant};

use tenure::queue::{Client, Destination, Draft};
use tokio::time::{MissedTickBehavior, interval};

use crate::failure::{Failure, Result};

pub const QUEUE: &str = "orders";
pub const PER_SECOND: u32 = 20;
/// So that some messages are always in the queue, and a takeover has something to lose.
const DELAY: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Ledger {
    /// The number of the last message that was confirmed. They count from one.
    pub sent: u64,
    /// Those that were sent, or are being sent, and have not arrived.
    pub awaited: BTreeSet<u64>,
    pub duplicates: u64,
    /// When the kill was, and how long after it a send that began later was first confirmed.
    pub outage: Option<(Instant, Option<Duration>)>,
}

impl Ledger {
    /// How many of the first `count` messages have not arrived.
    pub fn missing(&self, count: u64) -> usize {
        self.awaited.range(..=count).count()
    }
}

pub async fn flow(client: &Client, ledger: &RefCell<Ledger>) -> Result<Infallible> {
    let queue = Destination::queue(QUEUE).map_err(Failure::usage)?;
    tokio::select! {
        failed = send(client, &queue, ledger) => failed,
        failed = receive(client, &queue, ledger) => failed,
    }
}

async fn send(
    client: &Client,
    queue: &Destination,
    ledger: &RefCell<Ledger>,
) -> Result<Infallible> {
    let mut pace = interval(Duration::from_secs(1) / PER_SECOND);
    pace.set_missed_tick_behavior(MissedTickBehavior::Skip);
    loop {
        pace.tick().await;
        let (number, began) = (ledger.borrow().sent + 1, Instant::now());
        ledger.borrow_mut().awaited.insert(number);
        client.send(queue, Draft::text(&format!("order {number}")).delay(DELAY)).await?;
        let mut ledger = ledger.borrow_mut();
        ledger.sent = number;
        if let Some((kill, pause @ None)) = &mut ledger.outage
            && began >= *kill
        {
            *pause = Some(kill.elapsed());
        }
    }
}

async fn receive(
    client: &Client,
    queue: &Destination,
    ledger: &RefCell<Ledger>,
) -> Result<Infallible> {
    let mut consumer = client.consume(queue).await?;
    loop {
        let delivery = consumer.receive().await?;
        // The user may send messages of their own.
        let number = delivery.text().and_then(|it| it.strip_prefix("order ")?.parse().ok());
        if number.is_some_and(|number| !ledger.borrow_mut().awaited.remove(&number)) {
            ledger.borrow_mut().duplicates += 1;
        }
        delivery.ack();
    }
}
