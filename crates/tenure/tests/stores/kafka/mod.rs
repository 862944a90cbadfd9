//! Kafka, on a real broker and beside Kafka's own Java clients.

mod access;
mod fence;
mod journal;
mod mixed;
mod outages;

use std::sync::{Arc, Mutex, Weak};

use tenure::{Error, Store, StoreError, conformance};
use tenure_lab::{Authority, Kafka, KafkaPeer};

use crate::support::*;

/// One broker for the tests that run at the same time. Each has a journal and roles of its own.
struct Shared {
    peer: Mutex<KafkaPeer>,
    kafka: Kafka,
    authority: Authority,
}

fn shared() -> Arc<Shared> {
    static SHARED: Mutex<Weak<Shared>> = Mutex::new(Weak::new());
    let mut slot = SHARED.lock().unwrap();
    slot.upgrade().unwrap_or_else(|| {
        let authority = Authority::new().unwrap();
        let kafka = Kafka::builder().secured(&authority).relayed().start().unwrap();
        let shared = Arc::new(Shared { peer: kafka.peer().unwrap().into(), kafka, authority });
        *slot = Arc::downgrade(&shared);
        shared
    })
}

impl Shared {
    fn url(&self, journal: &str) -> String {
        format!("kafka://{}?journal={journal}", self.kafka.hosts("DIRECT"))
    }

    fn ask(&self, order: &str) -> String {
        let answer = self.peer.lock().unwrap().ask(order);
        answer.unwrap()
    }

    /// Commits show a moment after they are acknowledged.
    async fn answers(&self, order: &str, holds: impl Fn(&str) -> bool) {
        until(&format!("the answer to '{order}' is right"), async || holds(&self.ask(order))).await;
    }
}

fn store_error<T>(result: tenure::Result<T>) -> StoreError {
    match result {
        Err(Error::Store(error)) => error,
        Err(other) => panic!("not the store's error: {other}"),
        Ok(_) => panic!("it succeeded"),
    }
}

#[tokio::test]
#[ignore = "needs Kafka: run cargo xtask test"]
async fn a_broker_conforms() {
    let shared = shared();
    let store = Store::open(&shared.url("whole")).await.unwrap();
    conformance::run(&store).await.unwrap_or_else(|failure| panic!("{failure}"));
}

#[tokio::test]
#[ignore = "needs Kafka: run cargo xtask test"]
async fn a_broker_conforms_to_handles_that_open_it_at_once() {
    let shared = shared();
    let url = shared.url("apart");
    let handles = tokio::try_join!(Store::open(&url), Store::open(&url), Store::open(&url));
    let outcome = conformance::run_apart(&handles.unwrap().into()).await;
    outcome.unwrap_or_else(|failure| panic!("{failure}"));
}
