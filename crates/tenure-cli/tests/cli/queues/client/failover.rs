//! A program sends, receives and commits while connections and nodes fail under it.

use std::io;
use std::time::Duration;

use futures_util::future::try_join_all;
use rustix::process::Signal;
use tenure::queue::{Client, ClientEvent, Consumer, Draft};
use tenure_lab::Relay;
use tokio::{join, try_join};

use super::consumers::unprintable;
use super::{bodies, client_at, expect, queue, run, so_far};
use crate::harness::{SHORT, Site, on_sql_stores, until};
use crate::queues::{Broker, CONFIG};

on_sql_stores!(
    a_cut_before_or_after_a_commit_stores_it_once,
    a_pipeline_outlasts_each_node_in_turn,
    clients_wait_for_the_takeover_from_a_frozen_owner,
    clients_follow_when_the_failover_node_dies_in_its_takeover,
    drain_and_failback_drop_no_connection + mariadb,
    non_persistent_messages_outlast_a_move_but_not_a_crash,
);

/// Numbers go into one queue, are moved to another in transactions, and are taken from there.
struct Pipeline {
    client: Client,
    mover: Consumer,
    taker: Consumer,
    next: usize,
}

impl Pipeline {
    const BATCH: usize = 50;
    const ROUND: usize = 20 * Self::BATCH;

    async fn through(client: &Client) -> Self {
        let (from, to) = (queue("in"), queue("out"));
        let (mover, taker) = try_join!(client.consume(&from), client.consume(&to)).unwrap();
        Self { client: client.clone(), mover, taker, next: 0 }
    }

    /// Each number comes once and in order, with `fault` in the middle of an open transaction.
    async fn outlasts(&mut self, fault: impl FnOnce()) {
        let Self { client, mover, taker, next } = self;
        let (numbers, mut fault) = (*next..*next + Self::ROUND, Some(fault));
        let send = async {
            for number in numbers.clone() {
                client.enqueue(&queue("in"), &number.to_string()).await.unwrap();
                tokio::task::yield_now().await;
            }
        };
        let shift = async {
            let mut transaction = client.transaction();
            for number in numbers.clone() {
                let delivery = expect(mover, &number.to_string()).await;
                transaction.send(&queue("out"), delivery.body()).unwrap();
                transaction.ack(delivery).unwrap();
                if (number + 1) % Self::BATCH == 0 {
                    transaction.commit().await.unwrap();
                    transaction = client.transaction();
                } else if number - numbers.start > Self::BATCH * 2
                    && let Some(fault) = fault.take()
                {
                    fault();
                }
            }
        };
        let take = async {
            let mut acks = Vec::new();
            for number in numbers.clone() {
                acks.push(expect(taker, &number.to_string()).await.ack());
            }
            try_join_all(acks).await.unwrap();
        };
        join!(send, shift, take);
        client.flush().await.unwrap();
        *next = numbers.end;
    }

    async fn finish(self, node: &Broker) {
        self.client.close().await.unwrap();
        node.await_counts("/queue/in", 0, 0);
        node.await_counts("/queue/out", 0, 0);
    }
}

/// The nodes at which sessions were resumed, without repeats.
fn resumed_at(events: &[ClientEvent]) -> Vec<&str> {
    let mut servers = Vec::new();
    for event in events {
        if let ClientEvent::Resumed { server, .. } = event
            && !servers.contains(&server.as_str())
        {
            servers.push(server);
        }
    }
    servers
}

fn a_cut_before_or_after_a_commit_stores_it_once(site: &Site) {
    let node = Broker::start(site, "a");
    let cases = [("send", false), ("send", true), ("commit", false), ("commit", true)];
    run(async {
        for (number, (call, is_after)) in cases.into_iter().enumerate() {
            let relay = Relay::to(&node.address).unwrap();
            let client = client_at(&relay.address().to_string());
            let (from, to) = (queue(&format!("in{number}")), format!("out{number}"));
            client.send(&from, "job").await.unwrap();
            let mut consumer = client.consume(&from).await.unwrap();
            let (job, mut events) = (expect(&mut consumer, "job").await, client.events());

            if is_after {
                relay.lose_next_reply(b"result")
            } else {
                relay.stall_next(b"result")
            };
            let (caller, to_queue) = (client.clone(), queue(&to));
            let calling = tokio::spawn(async move {
                if call == "send" {
                    caller.send(&to_queue, "result").await?;
                    return job.ack().await;
                }
                let mut transaction = caller.transaction();
                transaction.send(&to_queue, "result")?;
                transaction.ack(job)?;
                transaction.commit().await
            });
            if !is_after {
                tokio::task::yield_now().await;
                until("the request is held", || relay.stalled() > 0);
                relay.cut();
            }
            assert_eq!(calling.await.unwrap(), Ok(()));
            assert_eq!(resumed_at(&so_far(&mut events)), [&node.address]);
            assert_eq!(bodies(&node.rust_client(), &to).await, ["result"]);
            node.await_counts(from.as_str(), 0, 0);
        }
    });
}

fn a_pipeline_outlasts_each_node_in_turn(site: &Site) {
    let [a, b, c] = site.cluster_with(["a", "b", "c"], SHORT);
    let client = a.rust_client();
    let mut events = client.events();
    run(async {
        let mut pipeline = Pipeline::through(&client).await;
        pipeline.outlasts(|| a.process.signal(Signal::KILL)).await;
        assert_eq!(resumed_at(&so_far(&mut events))[0], b.address);
        pipeline.outlasts(|| b.process.signal(Signal::KILL)).await;

        let d = Broker::of(site.broker("d").arg("--ttl").arg(SHORT));
        until("the client hears of the newcomer", || client.servers().contains(&d.address));
        pipeline.outlasts(|| c.process.signal(Signal::KILL)).await;
        pipeline.finish(&d).await;
    });
}

fn clients_wait_for_the_takeover_from_a_frozen_owner(site: &Site) {
    let [a, b] = site.cluster_with(["a", "b"], SHORT);
    run(async {
        let mut pipeline = Pipeline::through(&a.rust_client()).await;
        let (newcomer, mut early) = (b.rust_client(), None);
        let freeze = || {
            site.freeze(&[a.process.id()]);
            let newcomer = newcomer.clone();
            early = Some(tokio::spawn(async move { newcomer.send(&queue("new"), "early").await }));
        };
        pipeline.outlasts(freeze).await;
        assert_eq!(early.unwrap().await.unwrap(), Ok(()));

        pipeline.outlasts(|| a.process.signal(Signal::CONT)).await;
        assert_eq!(bodies(&newcomer, "new").await, ["early"]);
        pipeline.finish(&b).await;
    });
}

fn clients_follow_when_the_failover_node_dies_in_its_takeover(site: &Site) {
    let [a, b, c] = site.cluster_with(["a", "b", "c"], SHORT);
    let client = a.rust_client();
    run(async {
        // A takeover lasts until this consumer has come back, or its window has ended.
        client.send(&queue("held"), &unprintable()).await.unwrap();
        let (_unread, pipe) = io::pipe().unwrap();
        let absent = site.tenure("queue receive held").stdout(pipe).start();
        a.await_counts("/queue/held", 0, 1);

        let mut pipeline = Pipeline::through(&client).await;
        let kill_both = || {
            absent.signal(Signal::STOP);
            a.process.signal(Signal::KILL);
            let lease = || site.owner("tenure/queues/group/default");
            until("b has the lease", || lease()["holder"] == "b");
            b.process.signal(Signal::KILL);
        };
        pipeline.outlasts(kill_both).await;
        let mut heir = client.consume(&queue("held")).await.unwrap();
        let inherited = heir.receive_within(Duration::from_secs(45)).await.unwrap().unwrap();
        assert!(inherited.count() > 1);
        pipeline.finish(&c).await;
    });
}

fn drain_and_failback_drop_no_connection(site: &Site) {
    site.write(CONFIG, "[queues.default]\nprefer = 'a'\nfailback = '100ms'");
    let [a, b] = site.cluster_with(["a", "b"], SHORT);
    for entry in [&a, &b] {
        // Without heart-beats, a busy machine cannot be taken for a dropped connection.
        let options = tenure::queue::ClientOptions::new([&entry.address]);
        let options = options.heart_beat(Duration::ZERO).policy(tenure::queue::Policy::First);
        let client = Client::new(options).unwrap();
        run(async {
            let mut pipeline = Pipeline::through(&client).await;
            let mut events = client.events();
            for (order, owner) in [("node drain a", "b"), ("node resume a", "a")] {
                let give = || {
                    site.tenure(order).finish().exits(0);
                    a.await_seat("owner", owner);
                };
                pipeline.outlasts(give).await;
                let events = so_far(&mut events);
                assert!(events.iter().any(|it| matches!(it, ClientEvent::Moved { .. })));
                assert_eq!(resumed_at(&events), [""; 0], "{events:?}");
            }
            pipeline.finish(&a).await;
        });
    }
}

fn non_persistent_messages_outlast_a_move_but_not_a_crash(site: &Site) {
    let [a, b] = site.cluster_with(["a", "b"], SHORT);
    let client = a.rust_client();
    run(async {
        let send = async |body, persistent| {
            client.send(&queue("q"), Draft::text(body).persistent(persistent)).await.unwrap();
        };
        send("stored", true).await;
        send("moved", false).await;
        site.tenure("queue move --to b").finish().exits(0);
        assert_eq!(bodies(&client, "q").await, ["stored", "moved"]);

        send("lost", false).await;
        send("last", true).await;
        b.process.signal(Signal::KILL);
        let mut left = bodies(&client, "q").await;
        // The move has written it to the store, where it may stay.
        left.retain(|body| body != "moved");
        assert_eq!(left, ["stored", "last"]);
    });
}
