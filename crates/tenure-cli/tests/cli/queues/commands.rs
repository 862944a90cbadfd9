//! `tenure queue`.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Write};
use std::net::TcpListener;

use rustix::process::Signal;
use serde_json::{Value, json};
use tenure::queue::limits::BODY_BYTES;

use super::access::{PASSWORD, users};
use super::transports::{TLS, certify};
use super::{Broker, CONFIG};
use crate::harness::{Finished, Launch, SHORT, Site, on_sql_stores, until};

on_sql_stores!(lines_go_through_once_and_in_order_while_the_owner_is_killed + mariadb);

impl Site {
    fn feed(&self, launch: Launch, input: impl AsRef<[u8]>) -> Finished {
        self.write("input", input);
        launch.stdin(File::open(self.path("input")).unwrap()).finish()
    }

    #[track_caller]
    fn queue(&self, words: &str) -> String {
        self.tenure("queue").words(words).finish().exits(0).stdout
    }

    #[track_caller]
    fn queue_json(&self, words: &str) -> Value {
        self.tenure("--json queue").words(words).finish().exits(0).json()
    }
}

fn numbers(range: std::ops::Range<usize>) -> String {
    range.map(|number| format!("{number}\n")).collect()
}

fn lines_go_through_once_and_in_order_while_the_owner_is_killed(site: &Site) {
    let [a, _b] = site.cluster_with(["a", "b"], SHORT);
    let receiver = site.tenure("queue receive jobs --count 20000").start();
    let (input, mut pipe) = io::pipe().unwrap();
    let sender = site.tenure("queue send jobs --json --servers").arg(&a.address);
    let sender = sender.stdin(input).start();
    pipe.write_all(numbers(0..10_000).as_bytes()).unwrap();
    until("some have arrived", || !receiver.stdout().is_empty());
    a.process.signal(Signal::KILL);
    pipe.write_all(numbers(10_000..20_000).as_bytes()).unwrap();
    drop(pipe);

    let sent = sender.finish().exits(0).says("going on at").json();
    assert_eq!(sent, json!({ "queue": "jobs", "sent": 20_000 }));
    assert!(receiver.finish().exits(0).stdout == numbers(0..20_000));
    assert_eq!(site.queue("receive jobs --idle 100ms"), "");
}

#[test]
fn receive_takes_for_good_only_what_it_was_asked_for_and_has_written() {
    let site = Site::sqlite();
    let node = Broker::start(&site, "a");
    site.feed(site.tenure("queue send jobs"), numbers(0..100)).exits(0);
    assert_eq!(site.queue("receive jobs --count 3"), numbers(0..3));
    assert_eq!(site.queue("receive jobs --count 0"), "");

    let (closed, pipe) = io::pipe().unwrap();
    drop(closed);
    assert_eq!(site.tenure("queue receive jobs").stdout(pipe).finish().exits(141).stderr, "");
    let full = File::options().write(true).open("/dev/full").unwrap();
    site.tenure("queue receive jobs").stdout(full).finish().refuses(70, "cannot write to stdout");
    let next = site.queue_json("receive jobs --count 1");
    assert_eq!((&next["body"], &next["deliveries"]), (&json!("3"), &json!(1)));

    let (output, pipe) = io::pipe().unwrap();
    let idle = site.tenure("queue receive jobs").stdout(pipe).start();
    assert_eq!(BufReader::new(output).lines().nth(95).unwrap().unwrap(), "99");
    idle.finish().exits(141);
    node.await_counts("/queue/jobs", 0, 0);

    site.feed(site.tenure("queue send jobs"), "x".repeat(2 << 20)).exits(0);
    let (output, pipe) = io::pipe().unwrap();
    let stalled = site.tenure("queue receive jobs").stdout(pipe).start();
    let mut output = BufReader::new(output);
    output.fill_buf().unwrap();
    stalled.signal(Signal::TERM);
    stalled.finish().exits(0);
    assert_eq!(site.queue_json("receive jobs --count 1")["deliveries"], 2);
}

#[test]
fn send_takes_lines_as_they_are_saved_and_says_where_it_stopped() {
    let site = Site::sqlite();
    let _node = Broker::start(&site, "a");
    site.feed(site.tenure("queue send jobs"), "\u{feff}é\r\n\r\n last").exits(0);
    assert_eq!(site.queue("receive jobs --count 3"), "é\n\n last\n");
    site.feed(site.tenure("queue send jobs -z"), b"two\r\nlines\0\xff\0").exits(0);
    assert_eq!(site.queue("receive jobs -z --count 1"), "two\r\nlines\0");
    let binary = site.queue_json("receive jobs --count 1");
    assert_eq!((&binary["body"], &binary["body_base64"]), (&Value::Null, &json!("/w==")));

    let input = format!("1\n2\n{}\n4\n", "x".repeat(BODY_BYTES + 1));
    let cause = "message 3: a message's body is at most 4 MiB; 2 before it stored";
    site.feed(site.tenure("queue send jobs"), input).refuses(2, cause);
    site.feed(site.tenure("queue send jobs"), b"\xff\xfea\0\n\0").refuses(2, "UTF-16");
    site.tenure("queue send jobs x -H receipt=1").finish().refuses(2, "'receipt'");
    site.tenure("queue send jobs.* x").finish().refuses(2, "wildcards");
    site.tenure("queue send jobs@nowhere x").finish().refuses(2, "no node serves this group");
    assert_eq!(site.queue("peek jobs"), "1\n2\n");
}

#[test]
fn a_send_to_a_queue_that_stays_full_fails_and_says_that_it_is_in_doubt() {
    let site = Site::sqlite();
    site.write(CONFIG, "[queues.default]\nmax_messages = 2");
    let _node = Broker::start(&site, "a");
    site.queue("send jobs 1 2");
    site.tenure("queue send jobs 3 --timeout 5s").finish().exits(69).says("not known whether");
}

#[test]
fn queues_are_listed_peeked_at_purged_redriven_and_moved() {
    let site = Site::sqlite();
    site.write(CONFIG, "[queues.default]\ndelivery_limit = 1\n[queues.eu]");
    let [a, _b] = site.cluster(["a", "b"]);
    for _ in 0..2 {
        site.queue("send jobs plain too --duplicate-id batch");
    }
    site.queue("send jobs urgent --priority 9 --key k --ttl 1h -H a=b=c");
    site.queue("send jobs later --delay 1h");
    site.queue("send jobs@eu abroad");
    assert_eq!(site.queue("peek jobs --count 2"), "urgent\nplain\n");
    let urgent = site.tenure("queue peek jobs --json --selector").arg("a = 'b=c'").finish().json();
    assert_eq!((&urgent["key"], &urgent["headers"]), (&json!("k"), &json!({ "a": "b=c" })));
    assert!(urgent["expires"].as_str() > urgent["stored"].as_str());

    site.tenure("queue peek jobs --selector a=").finish().refuses(2, "selector");

    let listed = site.queue_json("list");
    let facts = |it: &Value| json!([it["name"], it["group"], it["waiting"], it["delayed"]]);
    let listed: Vec<_> = listed.as_array().unwrap().iter().map(facts).collect();
    assert_eq!(listed, [json!(["jobs", "default", 3, 1]), json!(["jobs@eu", "eu", 1, 0])]);
    let table = site.queue("list default");
    let row: Vec<_> = table.lines().nth(1).unwrap().split_whitespace().collect();
    assert_eq!((&row[..5], row[7]), (&["jobs", "-", "3", "0", "1"][..], "a"));

    let mut client = a.client();
    client.say("SUBSCRIBE|id:s|destination:/queue/jobs|ack:client-individual|selector:a = 'b=c'");
    let failed = client.message("urgent");
    client.call(&format!("NACK|id:{}", &failed["ack"]), "");
    site.tenure("queue delete jobs").finish().refuses(1, "has a consumer");
    client.call("UNSUBSCRIBE|id:s", "");
    a.await_counts("/queue/jobs.dead", 1, 0);
    assert_eq!(site.queue("redrive jobs"), "moved 1 message back from 'jobs.dead'\n");

    assert_eq!(site.queue_json("move jobs --to b")["owner"], "b");
    assert_eq!(site.queue("move default a"), "group 'default' moved to a\n");
    site.tenure("queue move nothing").finish().refuses(2, "the groups are default, eu");
    assert_eq!(site.queue_json("purge jobs --damaged")["purged"], 0);
    assert_eq!(site.queue("purge jobs"), "removed 4 messages from 'jobs'\n");
    assert_eq!(site.queue("delete jobs"), "deleted 'jobs'\n");
    site.tenure("queue purge jobs").finish().refuses(1, "no such queue");
}

#[test]
fn a_damaged_batch_is_named_and_stops_its_queue_until_it_is_given_up() {
    let site = Site::sqlite();
    let node = Broker::start(&site, "a");
    let [before, rotten, after] = ["before", "rotten", "after"].map(|it| it.repeat(200_000) + "\n");
    for line in [&before, &rotten, &after] {
        site.feed(site.tenure("queue send jobs"), line).exits(0);
    }
    node.process.signal(Signal::TERM);
    node.process.finish().exits(0);
    let key = site.sql(
        "UPDATE tenure.records SET value = x'00' WHERE instr(value, CAST('rotten' AS BLOB)) \
         RETURNING CAST(key AS TEXT)",
    );
    assert!(key.starts_with("queues/default/"), "{key}");

    let _node = Broker::start(&site, "a");
    assert!(site.tenure("queue receive jobs").finish().exits(70).says("damaged").stdout == before);
    site.tenure("queue list").finish().exits(0).says(&key);
    assert_eq!(site.queue_json("purge jobs --damaged")["purged"], 1);
    assert!(site.queue("receive jobs --count 1") == after);
}

#[test]
fn a_durable_subscription_is_read_as_it_is_and_never_replaced() {
    let site = Site::sqlite();
    let node = Broker::start(&site, "a");
    let subscribe = "queue receive /topic/news --subscription audit --count 0 --selector";
    site.tenure(subscribe).arg("kind = 'a'").finish().exits(0);
    site.queue("send /topic/news one two -H kind=a");
    site.queue("send /topic/news other");
    site.tenure(subscribe).arg("kind = 'b'").finish().refuses(2, "another topic or selector");
    let elsewhere = site.tenure("queue receive /topic/other --subscription audit");
    elsewhere.finish().refuses(2, "another topic or selector");
    assert_eq!(site.queue("receive /topic/news --subscription audit --count 1"), "one\n");

    site.tenure("queue purge /topic/news").finish().refuses(2, "--subscription");
    site.tenure("queue purge /topic/other --subscription audit").finish().refuses(1, "no such");
    assert_eq!(site.queue_json("purge /topic/news --subscription audit")["purged"], 1);
    site.queue("delete /topic/news --subscription audit");
    assert_eq!(node.group()["queues"], json!([]));
}

#[test]
fn the_store_gives_every_right_and_servers_need_a_login() {
    let site = Site::sqlite();
    certify(&site);
    site.write(CONFIG, format!("{TLS}{}", users()));
    site.write("password", format!("\u{feff}{PASSWORD}\r\n"));
    let [_a, b] = site.cluster(["a", "b"]);
    site.queue("send orders.eu first");

    let send = |words: &str| {
        let launch = site.tenure("queue send --servers").arg(&b.address).words(words);
        launch.without("TENURE_STORE")
    };
    let secure = |words: &str| send(words).words("--ca .config/tenure/root.crt");
    let quiet = secure("orders.eu second --user shop --password-file password").finish().exits(0);
    assert_eq!(quiet.stderr, "");
    let login =
        |words, password| secure(words).words("--user shop").env("TENURE_PASSWORD", password);
    login("orders.eu third", PASSWORD).finish().exits(0);
    login("payroll x", PASSWORD).finish().refuses(2, "no right");
    let wrong = login("orders.eu x", "hunter2").finish().refuses(2, "credentials are refused");
    assert!(!wrong.stderr.contains("hunter2"));
    secure("orders.eu x").finish().refuses(2, "credentials are refused");
    secure("orders.eu x --user shop").finish().refuses(2, "TENURE_PASSWORD");
    send("orders.eu x --timeout 5s").finish().says("TLS");

    site.write("other.crt", tenure_lab::Authority::new().unwrap().root_certificate());
    send("orders.eu x --ca other.crt").finish().refuses(2, "certificate");
    assert_eq!(site.queue("receive orders.eu --idle 100ms"), "first\nsecond\nthird\n");
}

#[test]
fn no_node_is_an_unreachable_cluster() {
    let site = Site::sqlite();
    site.tenure("queue send jobs x --timeout 300ms").finish().refuses(69, "tenure serve");
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let servers = format!("--servers {}", silent.local_addr().unwrap());
    let receive = site.tenure("queue receive jobs --idle 1ms --timeout 300ms").words(&servers);
    receive.finish().refuses(69, "no node");
}
