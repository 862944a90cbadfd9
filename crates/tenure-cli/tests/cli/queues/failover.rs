//! A stock client's connection outlasts its group's owner, and the store.

use std::ops::Range;

use rustix::process::Signal;

use super::Broker;
use super::stomp::{Stomp, frame};
use crate::harness::{LONG, SHORT, Site, on_sql_stores, until};

/// A producer and a consumer, each with work in flight whenever something happens.
struct Traffic {
    producer: Stomp,
    consumer: Stomp,
    next: usize,
}

impl Traffic {
    fn at(entry: &Broker) -> Self {
        let mut consumer = entry.client();
        consumer.consume("/queue/q");
        Self { producer: entry.client(), consumer, next: 0 }
    }

    fn send(&mut self) -> Range<usize> {
        let numbers = self.next..self.next + 200;
        let send = |n| frame(&format!("SEND|destination:/queue/q|receipt:{n}"), &format!("{n}"));
        self.producer.write(numbers.clone().map(send).collect::<String>());
        self.next = numbers.end;
        numbers
    }

    /// Every message comes once and in order, and one that is held meanwhile can be committed.
    #[track_caller]
    fn outlasts(&mut self, fault: impl FnOnce()) {
        let held = self.producer.send("/queue/q", "held");
        held.say("BEGIN|transaction:t").say("SEND|destination:/queue/out|transaction:t");
        let held = self.consumer.message("held");
        self.consumer
            .say("BEGIN|transaction:t")
            .say(&format!("ACK|id:{}|transaction:t", &held["ack"]));
        let before = self.send();
        fault();
        for number in before.start..self.send().end {
            self.producer.receipt(&number.to_string());
            let message = self.consumer.message(&number.to_string());
            self.consumer.say(&format!("ACK|id:{}", &message["ack"]));
        }
        self.consumer.call("COMMIT|transaction:t", "");
        self.producer.call("COMMIT|transaction:t", "");
    }
}

on_sql_stores!(
    a_connection_to_another_node_outlasts_the_owner,
    a_connection_to_the_proxy_outlasts_the_nodes_behind_it,
    connections_stay_and_receipts_wait_while_the_store_is_down,
);

fn a_connection_to_another_node_outlasts_the_owner(site: &Site) {
    let [a, b, c] = site.cluster_with(["a", "b", "c"], SHORT);
    let mut traffic = Traffic::at(&c);
    traffic.outlasts(|| a.process.signal(Signal::KILL));
    traffic.outlasts(|| b.process.signal(Signal::TERM));
    c.await_counts("/queue/q", 0, 0);
    c.await_counts("/queue/out", 2, 0);
}

fn a_connection_to_the_proxy_outlasts_the_nodes_behind_it(site: &Site) {
    let [a, b, c] = site.cluster_with(["a", "b", "c"], SHORT);
    let proxy = site.proxy(&[&a]);
    let mut traffic = Traffic::at(&proxy);
    traffic.outlasts(|| a.process.signal(Signal::KILL));
    traffic.outlasts(|| b.process.signal(Signal::TERM));
    proxy.client().send("/queue/out", "a newcomer finds the last node");
    c.await_counts("/queue/q", 0, 0);
    c.await_counts("/queue/out", 3, 0);
}

fn connections_stay_and_receipts_wait_while_the_store_is_down(site: &Site) {
    let route = site.route();
    let node = Broker::of(site.broker("a").arg("--ttl").arg(SHORT).store(&route.url()));
    let mut client = node.client();
    let held = client.send("/queue/q", "before").consume("/queue/q").message("before");
    route.drop_traffic();
    client.write(frame("SEND|destination:/queue/other|receipt:during", "during"));
    crate::harness::until("the node is cut off", || node.get("/healthz").is_empty());
    let mut newcomer = node.client();
    newcomer.say("SUBSCRIBE|id:s|destination:/queue/other");
    client.stream.get_ref().set_nonblocking(true).unwrap();
    assert!(client.stream.get_ref().peek(&mut [0]).is_err(), "it was answered or closed");
    client.stream.get_ref().set_nonblocking(false).unwrap();

    route.mend();
    client.receipt("during").ack(&held);
    newcomer.message("during");
    node.await_counts("/queue/q", 0, 0);
}

#[test]
fn a_connection_to_the_owner_outlasts_a_move_and_a_drain() {
    let site = Site::sqlite();
    let [a, _b] = site.cluster(["a", "b"]);
    let mut traffic = Traffic::at(&a);
    for (order, owner) in [("queue move default --to b", "b"), ("node drain b", "a")] {
        traffic.outlasts(|| {
            site.tenure(order).finish().exits(0);
            a.await_seat("owner", owner);
        });
    }
    a.await_counts("/queue/q", 0, 0);
}

#[test]
fn a_group_that_no_node_stands_for_is_reported_everywhere() {
    let site = Site::sqlite();
    site.write(super::CONFIG, "[queues.billing]\ncandidates = ['a']\n");
    let [_a, b] = site.cluster(["a", "b"]);
    let is_owned = |value| format!("tenure_queue_group_owned{{group=\"billing\"}} {value}");
    site.tenure("queue send q@billing hello").finish().exits(0);
    site.tenure("queue send other hello").finish().exits(0);
    until("b knows the owner", || b.get("/metrics").contains(&is_owned(1)));
    until("a has reported its groups", || site.status()["nodes"][0]["queue_groups"][1].is_string());

    let drain = site.tenure("node drain a").finish();
    drain.refuses(1, "no other node can own the queues of 'billing'");
    let listed = site.tenure("queue list").finish().exits(69).says("no node owns the queues of");
    assert!(listed.stdout.contains("other"), "{}", listed.stdout);
    site.tenure("queue move billing").finish().refuses(69, "no node owns the queues of");
    assert!(b.get("/api/v1/queues").contains(r#""group":"billing","owner":null"#));
    until("b knows that there is none", || b.get("/metrics").contains(&is_owned(0)));

    until("b has reported its group", || site.status()["nodes"][1]["queue_groups"][0].is_string());
    site.tenure("node drain b").finish().exits(1);
    site.tenure("queue list --timeout 1s").finish().refuses(69, "tenure node resume");
}

#[test]
fn a_node_that_stops_says_so_and_gives_back_what_its_clients_held() {
    let site = Site::sqlite();
    let node = Broker::start(&site, "a");
    let mut client = node.client();
    client.send("/queue/q", "job").consume("/queue/q").message("job");
    node.process.signal(Signal::TERM);
    client.error("stopping");
    node.process.finish().exits(0);
    let next = Broker::of(site.broker("a").arg("--ttl").arg(LONG));
    assert_eq!(&next.client().consume("/queue/q").message("job")["JMSXDeliveryCount"], "2");
}
