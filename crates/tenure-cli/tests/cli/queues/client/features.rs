//! Topics, replies, and several consumers in one transaction.

use std::time::Duration;

use rustix::process::Signal;
use tenure::queue::{ClientError, ConsumerOptions, Destination, Draft, Group, Place, Refusal};

use super::{bodies, expect, queue, run};
use crate::harness::{SHORT, Site};
use crate::queues::Broker;

#[test]
fn subscriptions_and_a_temporary_queue_outlast_a_crash() {
    let site = Site::sqlite();
    let [a, b] = site.cluster_with(["a", "b"], SHORT);
    let (client, news) = (a.rust_client(), Destination::topic("news").unwrap());
    let durable = || ConsumerOptions::default().durable("audit").selector("kind = 'question'");
    run(async {
        client.consume_with(&news, durable()).await.unwrap().close().await.unwrap();
        let mut plain = client.consume(&news).await.unwrap();
        let mut replies = client.temporary_queue(&Group::default()).await.unwrap();
        let reply_to = replies.destination().clone();
        client.send(&news, "aside").await.unwrap();
        let question = Draft::text("well?").header("kind", "question").reply_to(&reply_to);
        client.send(&news, question).await.unwrap();

        a.process.signal(Signal::KILL);
        expect(&mut plain, "aside").await.ack();
        expect(&mut plain, "well?").await.ack();
        let other = b.rust_client();
        let mut audit = other.consume_with(&news, durable()).await.unwrap();
        let (question, mut answer) = (expect(&mut audit, "well?").await, other.transaction());
        answer.send(&question.reply_to().unwrap(), "yes").unwrap();
        answer.ack(question).unwrap();
        answer.commit().await.unwrap();
        expect(&mut replies, "yes").await.ack();

        client.close().await.unwrap();
        assert_eq!(replies.receive().await.unwrap_err(), ClientError::Closed);
        assert_eq!(client.send(&news, "late").await, Err(ClientError::Closed));
        assert_eq!(other.send(&reply_to, "late").await, Err(Refusal::NotFound.into()));
        let place = Place::Subscription(Group::default(), "audit".to_owned());
        assert_eq!(other.delete(place.clone()).await, Err(Refusal::InUse.into()));
        audit.close().await.unwrap();
        assert_eq!(other.delete(place).await, Ok(()));
    });
}

#[test]
fn a_transaction_joins_consumers_that_are_beside_each_other() {
    let site = Site::sqlite();
    let node = Broker::start(&site, "a");
    let (client, left, right) = (node.rust_client(), queue("left"), queue("right"));
    run(async {
        try_join(&client, &left, &right).await;
        let mut first = client.consume(&left).await.unwrap();
        let mut second = first.beside(&right, ConsumerOptions::default()).await.unwrap();
        let mut transaction = client.transaction();
        for (consumer, body) in [(&mut first, "l"), (&mut second, "r")] {
            let delivery = expect(consumer, body).await;
            assert_eq!(delivery.count(), 2);
            transaction.ack(delivery).unwrap();
        }
        transaction.send(&queue("joined"), "lr").unwrap();
        transaction.commit().await.unwrap();
        assert_eq!(bodies(&client, "joined").await, ["lr"]);
        assert!(first.receive_within(Duration::ZERO).await.unwrap().is_none());
    });
    node.await_counts("/queue/left", 0, 0);
    node.await_counts("/queue/right", 0, 0);
}

/// Consumers with sessions of their own cannot share a transaction, and their messages come again.
async fn try_join(client: &tenure::queue::Client, left: &Destination, right: &Destination) {
    let mut transaction = client.transaction();
    for (from, body) in [(left, "l"), (right, "r")] {
        client.send(from, body).await.unwrap();
        let mut consumer = client.consume(from).await.unwrap();
        assert_eq!(transaction.ack(expect(&mut consumer, body).await).is_ok(), from == left);
        consumer.close().await.unwrap();
    }
    assert!(matches!(transaction.commit().await, Err(ClientError::Invalid(_))));
}
