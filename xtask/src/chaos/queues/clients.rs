//! The producers and consumers. No fault stops them, and they handle no error: any is a violation.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;
use fastrand::Rng;
use futures_util::future::{join_all, try_join_all};
use futures_util::{FutureExt, StreamExt};
use tenure::queue::{
    Client, ClientEvent, ClientOptions, Consumer, ConsumerOptions, Delivery, Destination, Draft,
    Group, MessageId, Policy,
};
use tokio::time::{sleep, timeout};

use super::ledger::{self, Arrival, Ledger};
use super::outbox;
use crate::chaos::LEASE_DURATION;
use crate::chaos::journal::Journal;

pub const GROUPS: [&str; 2] = ["default", "second"];
pub const LOGIN: (&str, &str) = ("lab", "password-of-the-fault-lab");

/// Sends each number with a call of its own, and many at a time.
const PLAIN: Producer = Producer { name: "plain", queue: "plain", share: 0.4 };
/// These two have a key each, and two consumers compete for them.
const KEYED: [Producer; 2] = [
    Producer { name: "left", queue: "keyed@second", share: 0.2 },
    Producer { name: "right", queue: "keyed@second", share: 0.2 },
];
/// Sends in transactions. Others take its messages and send them on to [`FORWARDED`].
const TRANSACTIONAL: Producer = Producer { name: "transactional", queue: "staged", share: 0.2 };
const FORWARDED: &str = "forwarded";
const OUTBOX: Producer = Producer { name: "outbox", queue: "outbox@second", share: 0.01 };

/// The most messages of one producer that are unconfirmed, and of one transaction.
const BURST: u64 = 1000;
const TRANSACTION: u64 = 200;
pub const PACE: Duration = Duration::from_millis(10);

#[derive(Clone, Copy)]
pub struct Producer {
    pub name: &'static str,
    pub queue: &'static str,
    share: f64,
}

#[derive(Clone)]
pub struct Clients(Arc<Shared>);

struct Shared {
    ledger: Mutex<Ledger<MessageId>>,
    servers: Vec<String>,
    /// Messages a second, since `start`.
    rate: f64,
    start: Instant,
    is_ending: AtomicBool,
    journal: Journal,
}

impl Clients {
    pub fn start(
        servers: Vec<String>,
        url: &str,
        rate: f64,
        journal: Journal,
        rng: Rng,
    ) -> Result<Self> {
        let outbox = url.starts_with("postgres:").then_some(OUTBOX);
        let producers = [PLAIN, TRANSACTIONAL].into_iter().chain(KEYED).chain(outbox);
        let ledger = Mutex::new(Ledger::new(producers.map(|producer| producer.name)));
        let (start, is_ending) = (Instant::now(), AtomicBool::new(false));
        let clients = Self(Arc::new(Shared { ledger, servers, rate, start, is_ending, journal }));
        if let Some(producer) = outbox {
            outbox::start(clients.clone(), producer, url)?;
        }
        let (runtime, running) = (crate::runtime()?, clients.clone());
        thread::spawn(move || runtime.block_on(running.run(rng)));
        Ok(clients)
    }

    pub fn ledger(&self) -> MutexGuard<'_, Ledger<MessageId>> {
        self.0.ledger.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Has the producers stop, and says what is still on its way or left in a queue.
    pub async fn wind_down(&self) -> Vec<String> {
        self.0.is_ending.store(true, Ordering::SeqCst);
        let mut outstanding = self.ledger().outstanding();
        match timeout(LEASE_DURATION * 2, self.leftovers()).await {
            Ok(Ok(leftovers)) => outstanding.extend(leftovers),
            Ok(Err(error)) => outstanding.push(format!("the queues cannot be listed: {error}")),
            Err(_) => outstanding.push("the queues are not listed in time".into()),
        }
        outstanding
    }

    /// Offers the next numbers from `next` on that are due, if any are.
    pub fn due(&self, producer: Producer, next: u64, most: u64) -> Range<u64> {
        let due = self.0.start.elapsed().as_secs_f64() * self.0.rate * producer.share;
        // Under the lock, so that nothing is offered once the end has seen all arrive.
        let mut ledger = self.ledger();
        if self.0.is_ending.load(Ordering::SeqCst) {
            return next..next;
        }
        let end = (due.ceil() as u64).clamp(next, next + most);
        ledger.offer(producer.name, end);
        next..end
    }

    async fn leftovers(&self) -> Result<Vec<String>> {
        let (client, mut leftovers) = (self.client(Policy::Owner)?, Vec::new());
        for group in GROUPS {
            for queue in client.list(&Group::new(group)?).await? {
                let left = queue.waiting + queue.held + queue.delayed;
                if left > 0 || !queue.damaged.is_empty() {
                    let (name, damaged) = (queue.destination, queue.damaged);
                    leftovers
                        .push(format!("{name} has {left} messages, and damage in {damaged:?}"));
                }
            }
        }
        client.close().await?;
        Ok(leftovers)
    }

    async fn run(&self, mut rng: Rng) {
        let mut roles = vec![
            self.role("the plain producer", Policy::Owner, |it| self.send(it, PLAIN)).boxed_local(),
        ];
        for producer in KEYED {
            let send = move |client| self.send(client, producer);
            roles.push(self.role("a keyed producer", Policy::Random, send).boxed_local());
        }
        let (one, other) = (rng.fork(), rng.fork());
        let transact = |client| self.transact(client, one);
        roles.push(
            self.role("the transactional producer", Policy::RoundRobin, transact).boxed_local(),
        );
        let forward = |client| self.forward(client, other);
        roles.push(self.role("the forwarder", Policy::Owner, forward).boxed_local());
        let queues = [PLAIN.queue, KEYED[0].queue, KEYED[1].queue, FORWARDED, OUTBOX.queue];
        for (queue, policy) in
            queues.into_iter().zip([Policy::RoundRobin, Policy::Owner].iter().cycle())
        {
            let rng = rng.fork();
            let consume = move |client| self.consume(client, queue, rng);
            roles.push(self.role(queue, policy.clone(), consume).boxed_local());
        }
        join_all(roles).await;
    }

    fn client(&self, policy: Policy) -> Result<Client> {
        let options = ClientOptions::new(&self.0.servers).login(LOGIN.0, LOGIN.1);
        Ok(Client::new(options.policy(policy).heart_beat(LEASE_DURATION / 4))?)
    }

    /// Gives `work` a client of its own, and records that client's failovers and its error.
    async fn role<F: Future<Output = Result<()>>>(
        &self,
        name: &str,
        policy: Policy,
        work: impl FnOnce(Client) -> F,
    ) {
        let watched = async {
            let client = self.client(policy)?;
            let watch = client.events().for_each(async |event| {
                _ = self.0.journal.note(format!("{name}: {event:?}"));
                match event {
                    ClientEvent::Resumed { .. } => self.ledger().count("clients resumed"),
                    ClientEvent::Moved { .. } => {
                        self.ledger().count("sessions moved by their nodes")
                    }
                    _ => {}
                }
            });
            tokio::try_join!(work(client), watch.map(Ok))
        };
        if let Err(error) = watched.await {
            _ = self.0.journal.note(format!("{name}: {error:#}"));
            self.ledger().violate(format!("client error: {name}: {error:#}"));
        }
    }

    async fn send(&self, client: Client, producer: Producer) -> Result<()> {
        let (queue, mut next) = (Destination::queue(producer.queue)?, 0);
        loop {
            let numbers = self.due(producer, next, BURST);
            let mut confirmations = Vec::new();
            next = numbers.end;
            for number in numbers {
                let body = ledger::body(producer.name, number);
                let draft = Draft::bytes(body.as_bytes());
                let draft =
                    if producer.name == PLAIN.name { draft } else { draft.key(producer.name) };
                confirmations.push(client.enqueue(&queue, draft).await?);
            }
            tokio::try_join!(try_join_all(confirmations), sleep(PACE).map(Ok))?;
            self.ledger().confirm(producer.name, next);
        }
    }

    async fn transact(&self, client: Client, mut rng: Rng) -> Result<()> {
        let (queue, mut next) = (Destination::queue(TRANSACTIONAL.queue)?, 0);
        loop {
            let numbers = self.due(TRANSACTIONAL, next, rng.u64(1..=TRANSACTION));
            if numbers.is_empty() {
                sleep(PACE).await;
                continue;
            }
            let mut transaction = client.transaction();
            next = numbers.end;
            for number in numbers {
                transaction.send(&queue, &ledger::body(TRANSACTIONAL.name, number))?;
            }
            transaction.commit().await?;
            self.ledger().confirm(TRANSACTIONAL.name, next);
            self.ledger().count("transactions");
        }
    }

    /// Some of its transactions stay open for long enough to span a failover.
    async fn forward(&self, client: Client, mut rng: Rng) -> Result<()> {
        let (mut consumer, to) =
            (consumer(&client, TRANSACTIONAL.queue).await?, Destination::queue(FORWARDED)?);
        loop {
            let mut transaction = client.transaction();
            for delivery in batch(&mut consumer, TRANSACTION).await? {
                transaction.send(&to, delivery.body())?;
                transaction.ack(delivery)?;
            }
            dawdle(&mut rng).await;
            transaction.commit().await?;
            self.ledger().count("transactions");
        }
    }

    async fn consume(&self, client: Client, queue: &str, mut rng: Rng) -> Result<()> {
        let mut consumer = consumer(&client, queue).await?;
        let group = consumer.destination().group();
        loop {
            let deliveries = batch(&mut consumer, BURST).await?;
            for it in &deliveries {
                let (group, token) = (group.as_str(), it.token().get());
                self.ledger().arrive(&Arrival { group, token, id: it.id(), body: it.body() });
            }
            dawdle(&mut rng).await;
            try_join_all(deliveries.into_iter().map(Delivery::ack)).await?;
        }
    }
}

async fn consumer(client: &Client, queue: &str) -> Result<Consumer> {
    let options = ConsumerOptions::default().prefetch(BURST as u32);
    Ok(client.consume_with(&Destination::queue(queue)?, options).await?)
}

/// The next delivery, and those that have come with it.
async fn batch(consumer: &mut Consumer, most: u64) -> Result<Vec<Delivery>> {
    let mut deliveries = vec![consumer.receive().await?];
    while deliveries.len() < most as usize
        && let Some(delivery) = consumer.try_receive()?
    {
        deliveries.push(delivery);
    }
    Ok(deliveries)
}

/// Now and then holds its messages, so that faults find some held and more waiting.
async fn dawdle(rng: &mut Rng) {
    if rng.usize(..100) == 0 {
        sleep(LEASE_DURATION.mul_f64(rng.f64() / 2.0)).await;
    }
}
