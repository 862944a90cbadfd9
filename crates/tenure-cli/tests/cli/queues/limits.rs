//! Past a limit comes an ERROR or back-pressure, and never growth or loss.

use std::io::Write;
use std::time::Duration;

use super::stomp::{PATIENCE, Stomp, frame};
use super::{Broker, CONFIG};
use crate::harness::{Site, until, wait_for};

const MIB: usize = 1 << 20;

/// Writes `unit` over and over until the server takes no more for a while. Returns how many whole
/// ones were written, and the rest of the last.
fn flood<'a>(client: &mut Stomp, unit: &'a str) -> (usize, &'a [u8]) {
    let (stream, mut written) = (client.stream.get_mut(), 0);
    stream.set_write_timeout(Some(Duration::from_secs(2))).unwrap();
    while let Ok(count) = stream.write(&unit.as_bytes()[written % unit.len()..]) {
        written += count;
        assert!(written < 128 * MIB, "the server reads without end");
    }
    stream.set_write_timeout(Some(PATIENCE)).unwrap();
    (written / unit.len(), &unit.as_bytes()[written % unit.len()..])
}

#[test]
fn a_frame_past_a_limit_is_refused_before_it_is_complete() {
    let site = Site::sqlite();
    let node = Broker::start(&site, "a");
    let send = "SEND\ndestination:/queue/q\n";
    for (start, complaint) in [
        (format!("{send}content-length:{}\n\n", 4 * MIB + 1), "body is at most 4194304"),
        (format!("{send}\n{}", "x".repeat(4 * MIB + 1)), "body is at most 4194304"),
        (format!("{send}{}", "a:b\n".repeat(40_000)), "headers are at most"),
        (format!("{send}a:{}\n\n\0", "b".repeat(70_000)), "at most 64 KiB"),
        (format!("{send}receipt:{}\n\n\0", "b".repeat(1025)), "receipt header is at most"),
        ("A".repeat(100), "not STOMP"),
    ] {
        node.client().write(start).error(complaint);
    }
    Stomp::open(&node.address).write("CONNECT\ncontent-length:9999\n\n").error("at most 1024");
    let largest = "x".repeat(4 * MIB);
    let message = node.client().send("/queue/q", &largest).consume("/queue/q").expect("MESSAGE");
    assert!(message.text() == largest);
}

#[test]
fn transactions_and_subscriptions_have_limits() {
    let site = Site::sqlite();
    let node = Broker::start(&site, "a");
    let send = |body: &str| frame("SEND|destination:/queue/q|transaction:t", body);
    let mut client = node.client();
    client
        .say("BEGIN|transaction:t")
        .write(send("").repeat(10_000))
        .call("COMMIT|transaction:t", "");
    client.say("BEGIN|transaction:t").write(send("").repeat(10_001)).error("10000 sends");
    node.client().say("BEGIN|transaction:t").write(send(&"x".repeat(MIB)).repeat(8)).error("8 MiB");
    let many =
        |head: &str| (0..=1000).map(|n| frame(&format!("{head}{n}"), "")).collect::<String>();
    node.client().write(many("BEGIN|transaction:")).error("256 open transactions");
    node.client().write(many("SUBSCRIBE|destination:/queue/idle|id:")).error("1000 subscriptions");
    assert_eq!(node.queue("/queue/q")["waiting"], 10_000);
}

#[test]
fn clients_past_the_limit_are_refused_but_other_nodes_are_not() {
    let site = Site::sqlite();
    site.write(CONFIG, "[stomp]\nmax_connections = 1");
    let [owner, other] = site.cluster(["a", "b"]);
    let admitted = |node: &Broker| {
        wait_for("a place is free", || {
            let mut client = Stomp::open(&node.address);
            (client.say("CONNECT|accept-version:1.2").next()?.command == "CONNECTED")
                .then_some(client)
        })
    };
    let mut only = admitted(&owner);
    Stomp::open(&owner.address).say("CONNECT").error("1 connections already");
    admitted(&other).send("/queue/q", "forwarded");
    only.consume("/queue/q").message("forwarded");
    drop(only);
    admitted(&owner);
}

#[test]
#[ignore = "waits out the time to connect: run cargo xtask test"]
fn a_connection_that_does_not_connect_in_time_is_closed() {
    let site = Site::sqlite();
    let node = Broker::start(&site, "a");
    let (mut mute, mut slow) = (Stomp::open(&node.address), Stomp::open(&node.address));
    slow.write("CONNECT\nhost:").error("no CONNECT came within 10s");
    assert!(mute.next().is_none());
}

#[test]
fn a_producer_that_never_stops_is_held_up_and_loses_nothing() {
    let site = Site::sqlite();
    site.write(CONFIG, "[queues.default]\nmax_messages = 20");
    let node = Broker::start(&site, "a");
    // It sends no heart-beat while it is held up, for longer than the server would otherwise wait.
    let mut producer = Stomp::connect(&node.address, "accept-version:1.2|heart-beat:600,0");
    let unit = frame("SEND|destination:/queue/q", &"x".repeat(100_000));
    let (whole, rest) = flood(&mut producer, &unit);
    node.await_counts("/queue/q", 20, 0);

    let mut consumer = node.client();
    consumer.say("SUBSCRIBE|id:s|destination:/queue/q");
    std::thread::scope(|scope| {
        scope.spawn(|| producer.write(rest).send("/queue/q", "end"));
        (0..=whole).for_each(|_| assert_eq!(consumer.expect("MESSAGE").body.len(), 100_000));
        consumer.message("end");
    });
}

#[test]
fn a_consumer_that_never_reads_is_sent_little_and_holds_up_nobody() {
    let site = Site::sqlite();
    let node = Broker::start(&site, "a");
    let mut deaf = node.client();
    deaf.call("SUBSCRIBE|id:s|destination:/queue/q", "");
    let mut producer = node.client();
    (0..48).for_each(|_| _ = producer.send("/queue/q", &"x".repeat(MIB / 2)));
    let queue = node.queue("/queue/q");
    assert!(queue["waiting"].as_u64() > Some(16) && queue["held"].as_u64() < Some(8), "{queue}");

    producer.send("/queue/q", "end").say("SUBSCRIBE|id:s|destination:/queue/q");
    while producer.expect("MESSAGE").body != b"end" {}
    // What never reached its socket was not acknowledged.
    drop(deaf);
    assert_eq!(&producer.expect("MESSAGE")["redelivered"], "true");
    until("it is gone", || node.queue("/queue/q")["consumers"] == 1);
}

#[test]
fn a_client_that_never_reads_its_receipts_is_held_up() {
    let site = Site::sqlite();
    let node = Broker::start(&site, "a");
    let (mut client, id) = (node.client(), "r".repeat(1000));
    let (whole, _) = flood(&mut client, &frame(&format!("ACK|id:1-1-4-0-0|receipt:{id}"), ""));
    (0..whole).for_each(|_| _ = client.receipt(&id));
}
