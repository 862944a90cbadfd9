//! The Rust client against real nodes. It has a thread of its own, so a test may block.

mod consumers;
mod failover;
mod features;

use std::time::Duration;

use futures_util::FutureExt;
use tenure::queue::{
    Client, ClientEvent, ClientEvents, ClientOptions, Consumer, Delivery, Destination, Policy,
};

use super::Broker;

fn run(test: impl Future<Output = ()>) {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let limited = async { tokio::time::timeout(Duration::from_secs(180), test).await };
    runtime.block_on(limited).expect("the test ends");
}

/// A client that is told of `address` alone, and enters there.
fn client_at(address: &str) -> Client {
    Client::new(ClientOptions::new([address]).policy(Policy::First)).unwrap()
}

fn queue(name: &str) -> Destination {
    Destination::queue(name).unwrap()
}

async fn expect(consumer: &mut Consumer, body: &str) -> Delivery {
    let delivery = consumer.receive().await.unwrap();
    assert_eq!(delivery.text(), Some(body));
    delivery
}

/// The bodies in a queue.
async fn bodies(client: &Client, name: &str) -> Vec<String> {
    let (mut browser, mut bodies) = (client.browse(&queue(name), None).await.unwrap(), Vec::new());
    while let Some(message) = browser.next().await.unwrap() {
        bodies.push(message.text().unwrap().to_owned());
    }
    bodies
}

fn so_far(events: &mut ClientEvents) -> Vec<ClientEvent> {
    std::iter::from_fn(|| tokio::task::unconstrained(events.next()).now_or_never()?).collect()
}

impl Broker {
    fn rust_client(&self) -> Client {
        client_at(&self.address)
    }
}
