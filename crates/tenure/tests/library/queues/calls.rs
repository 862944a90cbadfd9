//! What the shared scripts leave to each client: pipelines, credit, events, and dropping things.

use std::time::Duration;

use futures_util::FutureExt;
use tenure::queue::{
    Client, ClientError, ClientEvent, ClientOptions, Consumer, ConsumerOptions, Destination, Draft,
    MessageError, Policy, Refusal, limits,
};
use tokio::join;

use super::server::Servers;

const OPEN: &str = "a accepts owner=a failover=b
    a <- open attempt=1 heard=0 sent=0
    a -> opened";

fn jobs() -> Destination {
    Destination::queue("jobs").unwrap()
}

async fn start(change: impl FnOnce(ClientOptions) -> ClientOptions) -> (Servers, Client) {
    let servers = Servers::listen().await;
    let options = ClientOptions::new([servers.address("a")]).policy(Policy::First);
    (servers, Client::new(change(options)).unwrap())
}

async fn consuming(prefetch: u32) -> (Servers, Client, Consumer) {
    let (mut servers, client) = start(|it| it).await;
    let script = format!("{OPEN}\na <- SUBSCRIBE receipt:1\na -> RECEIPT receipt-id:1");
    let (queue, options) = (jobs(), ConsumerOptions::default().prefetch(prefetch));
    let (consumer, ()) = join!(client.consume_with(&queue, options), servers.play(&script));
    (servers, client, consumer.unwrap())
}

/// Delivers the offsets up to `count`.
async fn deliver(servers: &mut Servers, count: usize) {
    for offset in 0..count {
        servers.play(&format!("a -> message 7-1-4-{offset}-0 | {offset}")).await;
    }
}

#[tokio::test]
async fn one_receipt_answers_a_pipeline_and_flush_reports_what_nobody_awaited() {
    let (mut servers, client) = start(|it| it).await;
    let first = client.enqueue(&jobs(), "1").await.unwrap();
    let second = client.enqueue(&jobs(), "2").await.unwrap();
    drop(client.enqueue(&jobs(), "3").await.unwrap());
    let script = "a <- SEND receipt:1 | 1
        a <- SEND receipt:2 | 2
        a <- SEND receipt:3 | 3
        a -> RECEIPT receipt-id:2 tenure-refusal:forbidden
        a <- ACK id: receipt:4
        a -> RECEIPT receipt-id:3 tenure-refusal:too-many
        a -> RECEIPT receipt-id:4";
    servers.play(OPEN).await;
    let flushed = async {
        assert_eq!((first.await, second.await), (Ok(()), Err(Refusal::Forbidden.into())));
        client.flush().await
    };
    assert_eq!(join!(flushed, servers.play(script)).0, Err(Refusal::TooMany.into()));
    assert_eq!(client.flush().await, Ok(()));
}

#[tokio::test]
async fn a_send_that_times_out_before_it_leaves_is_never_sent() {
    let (mut servers, client) = start(|it| it.timeout(Duration::from_secs(1))).await;
    servers.play("a stops").await;
    let error = client.send(&jobs(), "never").await.unwrap_err();
    assert!(matches!(error, ClientError::TimedOut(_)) && !error.is_in_doubt(), "{error}");

    client.set_servers(vec![servers.address("b")]).unwrap();
    let script = "b accepts\nb <- open attempt=1 heard=0 sent=0\nb -> opened\nb <- nothing";
    servers.play(script).await;
}

#[tokio::test]
async fn a_sender_that_is_not_answered_is_held_back() {
    let (_servers, client) = start(|it| it).await;
    let (queue, body) = (jobs(), vec![0; 100_000]);
    let taken = (0..1000).map_while(|_| client.enqueue(&queue, &body).now_or_never()).count();
    assert!((1..10).contains(&taken), "{taken}");
}

#[tokio::test]
async fn every_option_of_a_message_reaches_the_wire() {
    let (mut servers, client) = start(|it| it).await;
    let (queue, minute) = (jobs(), Duration::from_secs(60));
    let draft = Draft::bytes(b"x").priority(9).key("k").delay(minute).duplicate_id("d");
    let draft = draft.persistent(false).reply_to(&queue).header("a", "b:c");
    client.enqueue(&queue, draft.time_to_live(Duration::MAX)).await.unwrap();
    client.enqueue(&queue, "text").await.unwrap();
    servers.play(OPEN).await;
    let script = "a <- SEND priority:9 JMSXGroupID:k delay:60000 _AMQ_DUPL_ID:d persistent:false \
        reply-to:/queue/jobs a:b:c expires:9223372036854775807 content-length:1 | x
        a <- SEND content-length:! persistent:! expires:! | text";
    servers.play(script).await;
}

#[tokio::test]
async fn what_cannot_be_carried_is_refused_at_once() {
    let (mut servers, client) = start(|it| it).await;
    let (queue, large) = (jobs(), vec![0; limits::BODY_BYTES + 1]);
    let refusal = async |draft| client.send(&queue, draft).await.unwrap_err();
    assert_eq!(refusal(Draft::bytes(&large)).await, MessageError::Body.into());
    assert_eq!(refusal(Draft::text("").priority(10)).await, MessageError::Priority.into());
    for name in ["", "receipt", " priority", "tenure-token"] {
        let expected = ClientError::ReservedHeader(name.to_owned());
        assert_eq!(refusal(Draft::text("").header(name, "1")).await, expected);
    }
    for draft in [Draft::text("").header("a", "\0"), Draft::text("").duplicate_id("")] {
        assert!(matches!(refusal(draft).await, ClientError::Invalid(_)));
    }

    let mut transaction = client.transaction();
    transaction.send(&queue, "here").unwrap();
    let elsewhere = transaction.send(&Destination::queue("jobs@other").unwrap(), "there");
    assert_eq!(elsewhere, Err(Refusal::OtherGroup.into()));
    assert_eq!(transaction.commit().await, elsewhere);
    servers.play("a is-not-dialled").await;

    for servers in [&[][..], &["host"], &["host:0"], &["::1:5"], &["stomp://me:secret@host:1"]] {
        let error = Client::new(ClientOptions::new(servers.iter().copied())).unwrap_err();
        assert!(error.to_string().ends_with("HOST:PORT"), "{error}");
    }
}

#[tokio::test]
async fn credit_follows_what_the_program_takes() {
    let (mut servers, _client, mut consumer) = consuming(4).await;
    deliver(&mut servers, 4).await;
    servers.expect_credit("a", 4).await;
    let _held = [consumer.receive().await.unwrap(), consumer.receive().await.unwrap()];
    servers.expect_credit("a", 6).await;
}

#[tokio::test]
async fn with_no_prefetch_each_message_is_asked_for() {
    let (mut servers, _client, mut consumer) = consuming(0).await;
    servers.expect_credit("a", 0).await;
    assert!(consumer.try_receive().unwrap().is_none() && consumer.try_receive().unwrap().is_none());
    servers.expect_credit("a", 1).await;
    deliver(&mut servers, 1).await;
    let _held = consumer.receive().await.unwrap();
    servers.expect_credit("a", 1).await;
}

#[tokio::test]
async fn a_failover_is_reported_and_acknowledgements_made_during_it_go_together() {
    let (mut servers, client, mut consumer) = consuming(10).await;
    let (mut events, mut held) = (client.events(), Vec::new());
    deliver(&mut servers, 4).await;
    for _ in 0..4 {
        held.push(consumer.receive().await.unwrap());
    }
    servers.play("a stops").await;
    let (a, b) = (servers.address("a"), servers.address("b"));
    let event = events.next().await.unwrap();
    assert!(matches!(&event, ClientEvent::Interrupted { server, .. } if *server == a), "{event:?}");

    let last = held.pop().unwrap();
    let acks = futures_util::future::join_all(held.into_iter().map(|it| it.ack()));
    let script = "b accepts
        b <- SUBSCRIBE
        b <- open attempt=2 heard=1 sent=1 held=7-1-4-0-0,7-1-4-1-0,7-1-4-2-0,7-1-4-3-0
        b -> opened revoked=7-1-4-1-0
        b <- ACK id:7-1-4-0-0,7-1-4-2-0 receipt:2
        b -> RECEIPT receipt-id:2";
    assert_eq!(join!(acks, servers.play(script)).0, [Ok(()), Err(ClientError::Revoked), Ok(())]);
    let event = events.next().await.unwrap();
    assert!(matches!(&event, ClientEvent::Resumed { server, revoked: 1, .. } if *server == b));

    assert!(!last.is_revoked());
    servers.play("b -> opened token=9 revoked=7-1-4-3-0").await;
    assert!(matches!(events.next().await, Some(ClientEvent::Moved { revoked: 1, .. })));
    assert!(last.is_revoked());
}

#[tokio::test]
async fn what_is_dropped_is_given_back() {
    let (mut servers, client, mut consumer) = consuming(10).await;
    deliver(&mut servers, 3).await;
    drop(consumer.receive().await.unwrap());
    servers.play("a <- NACK id:7-1-4-0-0 tenure-verdict:! receipt:2").await;

    let mut transaction = client.transaction();
    transaction.send(&jobs(), "never").unwrap();
    transaction.ack(consumer.receive().await.unwrap()).unwrap();
    drop(transaction);
    servers.play("a <- NACK id:7-1-4-1-0 tenure-verdict:! receipt:3").await;

    drop(consumer);
    let script = "a <- UNSUBSCRIBE id:1 receipt:4
        a <- NACK id:7-1-4-2-0 tenure-verdict:unseen receipt:5
        a -> message 7-1-4-3-0 | on its way
        a -> RECEIPT receipt-id:5
        a <- NACK id:7-1-4-3-0 tenure-verdict:unseen receipt:6
        a -> RECEIPT receipt-id:6
        a <- DISCONNECT
        a -> RECEIPT receipt-id:close
        a is-left";
    servers.play(script).await;
}

#[tokio::test]
async fn a_change_of_owner_is_not_taken_for_an_empty_queue() {
    let (mut servers, _client, mut consumer) = consuming(10).await;
    let script = "a <- ACK id: receipt:2
        a -> opened token=8
        a -> RECEIPT receipt-id:2
        a <- ACK id: receipt:3
        a -> RECEIPT receipt-id:3";
    let (received, ()) = join!(consumer.receive_within(Duration::ZERO), servers.play(script));
    assert!(received.unwrap().is_none());
}
