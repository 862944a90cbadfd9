//! The headers that ActiveMQ's users send, and what a node shows of its queues.

use super::stomp::{Stomp, frame};
use super::{Broker, CONFIG};
use crate::harness::{Site, until};

#[test]
fn a_send_is_ordered_delayed_dropped_or_deduplicated_as_its_headers_say() {
    let site = Site::sqlite();
    let node = Broker::start(&site, "a");
    let mut client = node.client();
    for (headers, body) in [
        ("AMQ_SCHEDULED_DELAY:3600000", "much later"),
        ("expires:1", "expired"),
        ("_AMQ_DUPL_ID:once|expires:0|JMSXGroupID:key", "original"),
        ("_AMQ_DUPL_ID:once", "duplicate"),
        ("priority:9|persistent:FALSE", "urgent"),
        ("delay:50|priority:0", "soon"),
    ] {
        client.call(&format!("SEND|destination:/queue/q|{headers}"), body);
    }
    let urgent = client.consume("/queue/q").message("urgent");
    assert_eq!([&urgent["priority"], &urgent["persistent"]], ["9", "false"]);
    let original = client.message("original");
    assert_eq!([&original["JMSXGroupID"], &original["persistent"]], ["key", "true"]);
    client.message("soon");
    assert_eq!(node.queue("/queue/q")["delayed"], 1);
}

#[test]
fn a_sender_cannot_forge_what_the_broker_says() {
    let site = Site::sqlite();
    let node = Broker::start(&site, "a");
    let names = "message-id ack subscription timestamp redelivered JMSXDeliveryCount tenure-token \
                 browser dead-reason original-destination";
    let forged: String = names.split(' ').map(|name| format!("|{name}:forged")).collect();
    let mut client = node.client();
    client.call(&format!("SEND|destination:/queue/q| ack:forged|own:kept{forged}"), "");
    let message = client.consume("/queue/q").message("");
    assert!(message.headers.iter().all(|(_, value)| value != "forged"), "{message:?}");
    assert_eq!(&message["own"], "kept");
}

#[test]
fn prefetch_limits_what_a_consumer_holds_and_unsubscribing_gives_it_back() {
    let site = Site::sqlite();
    let node = Broker::start(&site, "a");
    let mut client = node.client();
    (0..5).for_each(|n| _ = client.send("/queue/q", &n.to_string()));
    client.call("SUBSCRIBE|id:s|destination:/queue/q|ack:client|activemq.prefetchSize:2", "");
    let [first, _] = ["0", "1"].map(|body| client.message(body));
    node.await_counts("/queue/q", 3, 2);
    client.say("BEGIN|transaction:t").say(&format!("ACK|id:{}|transaction:t", &first["ack"]));
    client.message("2");
    client.call("UNSUBSCRIBE|id:s", "");
    node.await_counts("/queue/q", 4, 1);
    client.call("ABORT|transaction:t", "");
    node.await_counts("/queue/q", 5, 0);
}

#[test]
fn a_durable_subscription_collects_until_it_is_deleted() {
    let site = Site::sqlite();
    let node = Broker::start(&site, "a");
    let connect = || Stomp::connect(&node.address, "accept-version:1.2|client-id:billing");
    let durable = "id:s|destination:/topic/t|activemq.subscriptionName:all";
    connect().call(&format!("SUBSCRIBE|{durable}"), "").call("DISCONNECT", "");
    node.client().send("/topic/t", "while away");
    assert_eq!(node.queue("/topic/t")["subscription"], "billing.all");

    let mut back = connect();
    back.call(&format!("SUBSCRIBE|{durable}"), "").message("while away");
    connect().say(&format!("SUBSCRIBE|{durable}")).error("has a consumer");
    back.call(&format!("UNSUBSCRIBE|{durable}"), "").send("/topic/t", "to nobody");
    back.call(&format!("SUBSCRIBE|{durable}"), "").send("/topic/t", "anew").message("anew");
}

#[test]
fn a_selector_picks_and_a_browser_takes_nothing() {
    let site = Site::sqlite();
    let node = Broker::start(&site, "a");
    let mut client = node.client();
    for colour in ["red", "blue"] {
        client.call(&format!("SEND|destination:/queue/q|colour:{colour}"), colour);
    }
    client.call("SUBSCRIBE|id:b|destination:/queue/q|browser:true|activemq.prefetchSize:1", "");
    _ = ["red", "blue"].map(|body| client.message(body));
    assert_eq!(&client.message("")["browser"], "end");
    client.call("UNSUBSCRIBE|id:b", "");
    client.call("SUBSCRIBE|id:s|destination:/queue/q|selector:colour = 'blue'", "").message("blue");
    node.await_counts("/queue/q", 1, 0);
}

#[test]
fn a_reply_reaches_a_temporary_queue_while_its_connection_lasts() {
    let site = Site::sqlite();
    site.write(CONFIG, "[queues.eu]");
    let node = Broker::start(&site, "a");
    let (mut asker, mut other, mut server) = (node.client(), node.client(), node.client());
    other.consume("/temp-queue/answers");
    asker.call("SEND|destination:/queue/ask@eu|reply-to:/temp-queue/answers", "question");
    let question = server.consume("/queue/ask@eu").message("question");
    server.send(&question["reply-to"], "answer").ack(&question);
    let answer = asker.consume("/temp-queue/answers").message("answer");
    assert_eq!(&answer["destination"], "/temp-queue/answers");
    other.send("/temp-queue/answers", "own").message("own");

    asker.call("DISCONNECT", "");
    server.send(&question["reply-to"], "too late").send("/queue/q", "still connected");
}

#[test]
fn receipts_keep_their_order_across_groups_but_a_transaction_stays_in_one() {
    let site = Site::sqlite();
    site.write(CONFIG, "[queues.eu]");
    let node = Broker::start(&site, "a");
    let (mut client, queues) = (node.client(), ["/queue/q", "/queue/q@eu"]);
    let send = |n: usize| frame(&format!("SEND|destination:{}|receipt:{n}", queues[n % 2]), "");
    client.write((0..100).map(send).collect::<String>());
    (0..100).for_each(|n| _ = client.receipt(&n.to_string()));
    client.say("BEGIN|transaction:t");
    queues.iter().for_each(|it| _ = client.say(&format!("SEND|destination:{it}|transaction:t")));
    client.error("another group");
}

#[test]
fn the_owner_has_the_metrics_and_any_node_lists_the_queues() {
    let site = Site::sqlite();
    let [owner, other] = site.cluster(["a", "b"]);
    let mut client = other.client();
    client.consume("/temp-queue/secret").send("/queue/a\"b", "1").send("/queue/a\"b", "2");
    assert_eq!(other.queue("/queue/a\"b")["waiting"], 2);
    let labels = r#"{group="default",destination="/queue/a\"b",subscription=""} 2"#;
    let metrics = owner.get("/metrics");
    for name in ["tenure_queue_waiting", "tenure_queue_sent_total"] {
        assert!(metrics.contains(&format!("{name}{labels}")), "{metrics}");
    }
    assert!(!(metrics + &other.get("/api/v1/queues")).contains("temp-queue"));
    assert!(!other.get("/metrics").contains(labels));
    for (node, count) in [(owner, 0), (other, 1)] {
        let line = format!("tenure_stomp_connections {count}");
        until(&line, || node.get("/metrics").contains(&line));
    }
}
