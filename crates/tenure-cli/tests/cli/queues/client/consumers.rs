//! Consumers that are slow, and consumers that die.

use std::io::{self, Read};
use std::time::Duration;

use tenure::queue::{ConsumerOptions, Draft};

use super::{bodies, expect, queue, run};
use crate::harness::{Site, on_sql_stores};
use crate::queues::{Broker, CONFIG};

on_sql_stores!(
    a_slow_handler_keeps_its_message_and_a_killed_one_does_not,
    only_the_message_that_crashes_its_consumer_is_dead_lettered,
);

/// More than a pipe takes, so `queue receive` holds it for as long as nobody reads.
pub fn unprintable() -> String {
    "!".repeat(2 << 20)
}

fn a_slow_handler_keeps_its_message_and_a_killed_one_does_not(site: &Site) {
    let duration = Duration::from_millis(500);
    let node = Broker::of(site.broker("a").words("--ttl 500ms"));
    let (client, jobs) = (node.rust_client(), queue("jobs"));
    run(async {
        let one_by_one = ConsumerOptions::default().prefetch(0);
        let mut slow = client.consume_with(&jobs, one_by_one).await.unwrap();
        client.send(&jobs, "slow").await.unwrap();
        let work = expect(&mut slow, "slow").await;

        client.send(&jobs, &unprintable()).await.unwrap();
        let (_unread, pipe) = io::pipe().unwrap();
        let doomed = site.tenure("queue receive jobs").stdout(pipe).start();
        node.await_counts("/queue/jobs", 0, 2);
        let mut heir = client.consume(&jobs).await.unwrap();
        drop(doomed);
        // The handler blocks the program's whole runtime.
        std::thread::sleep(duration * 20);

        let inherited = heir.receive().await.unwrap();
        assert!(inherited.text() == Some(&unprintable()) && inherited.count() > 1);
        assert_eq!((work.ack().await, inherited.ack().await), (Ok(()), Ok(())));
        assert!(heir.receive_within(Duration::ZERO).await.unwrap().is_none());
    });
    node.await_counts("/queue/jobs", 0, 0);
}

fn only_the_message_that_crashes_its_consumer_is_dead_lettered(site: &Site) {
    site.write(CONFIG, "[queues.default]\ndelivery_limit = 3\nreplay_window = '200ms'");
    let node = Broker::start(site, "a");
    let (client, jobs, culprit) = (node.rust_client(), queue("jobs"), unprintable());
    run(async {
        for body in ["a", "b", &culprit, "c", "d"] {
            client.send(&jobs, Draft::text(body).header("kept", "yes")).await.unwrap();
        }
        // Each consumer is killed when it starts on the culprit.
        let (mut handled, mut crashes) = (String::new(), 0);
        while node.queue("/queue/jobs")["bytes"] != 0 {
            let (output, pipe) = io::pipe().unwrap();
            let consumer = site.tenure("queue receive jobs --idle 500ms").stdout(pipe).start();
            let mut output = io::BufReader::new(output);
            let mut bytes = output.by_ref().bytes().map(Result::unwrap);
            let is_culprit = |byte: u8| {
                handled.push(byte.into());
                byte == b'!'
            };
            crashes += usize::from(bytes.any(is_culprit));
            drop(consumer);
        }
        // The first crash blames no message, since the consumer held several.
        assert!((1..=4).contains(&crashes), "{crashes}");
        assert!("abcd".chars().all(|innocent| handled.contains(innocent)), "{handled}");
        assert!(bodies(&client, "jobs.dead").await == [culprit.as_str()]);

        assert_eq!(client.redrive(&queue("jobs.dead")).await, Ok(1));
        let again = client.consume(&jobs).await.unwrap().receive().await.unwrap();
        assert!(again.text() == Some(&culprit));
        assert_eq!((again.count(), again.header("kept")), (1, Some("yes")));
    });
}
