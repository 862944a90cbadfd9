//! `tenure.enqueue` in an application's own transactions, through real nodes.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Command, Stdio};

use rustix::process::Signal;
use tenure_lab::{program_folder, psql};

use super::{Broker, CONFIG};
use crate::harness::Site;

/// An application's connection. It ends when this is dropped.
struct App(Child);

impl App {
    fn connect(site: &Site) -> Self {
        let mut psql = Command::new(program_folder().unwrap().join("psql"));
        psql.args(["--no-psqlrc", "--quiet", "--set=ON_ERROR_STOP=1", "--output=/dev/null"]);
        Self(psql.arg(&site.url).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap())
    }

    #[track_caller]
    fn run(&mut self, sql: &str) {
        writeln!(self.0.stdin.as_ref().unwrap(), "{sql};\n\\echo done").unwrap();
        let answer = BufReader::new(self.0.stdout.as_mut().unwrap()).lines().next();
        assert_eq!(answer.transpose().unwrap().as_deref(), Some("done"), "{sql}");
    }
}

impl Drop for App {
    fn drop(&mut self) {
        _ = self.0.wait();
    }
}

fn enqueue_numbers(site: &Site, queue: &str, count: usize) {
    let sql = format!("SELECT tenure.enqueue('{queue}', n) FROM generate_series(1, {count}) n");
    psql(&site.url, &sql).unwrap();
}

/// The numbers come once each and in order, and nothing after them.
#[track_caller]
fn expect_numbers(site: &Site, node: &Broker, count: usize) {
    let mut consumer = node.client();
    consumer.consume("/queue/q");
    for number in 1..=count {
        let message = consumer.message(&number.to_string());
        consumer.say(&format!("ACK|id:{}", &message["ack"]));
    }
    node.await_counts("/queue/q", 0, 0);
    assert_eq!(site.sql("SELECT count(*) FROM tenure.records WHERE key LIKE 'queues/%/o/%'"), "0");
}

#[test]
#[ignore = "needs PostgreSQL: run cargo xtask test"]
fn an_enqueue_that_commits_after_a_later_one_was_consumed_is_delivered_too() {
    let site = Site::postgres();
    let ([node], mut slow) = (site.cluster(["a"]), App::connect(&site));
    let mut consumer = node.client();
    consumer.consume("/queue/q");
    slow.run("BEGIN ISOLATION LEVEL SERIALIZABLE; SELECT tenure.enqueue('q', 'first')");
    App::connect(&site).run("SELECT tenure.enqueue('q', 'second')");
    let second = consumer.message("second");
    consumer.ack(&second);
    slow.run("COMMIT");
    consumer.message("first");
}

#[test]
#[ignore = "needs PostgreSQL: run cargo xtask test"]
fn what_is_rolled_back_is_never_sent() {
    let site = Site::postgres();
    let ([node], mut app) = (site.cluster(["a"]), App::connect(&site));
    app.run("BEGIN; SELECT tenure.enqueue('q', 'undone'); ROLLBACK");
    App::connect(&site).run("BEGIN; SELECT tenure.enqueue('q', 'abandoned')");
    app.run(
        "BEGIN; SELECT tenure.enqueue('q', '1'); SAVEPOINT s; SELECT tenure.enqueue('q', 'undone')",
    );
    app.run("ROLLBACK TO s; SELECT tenure.enqueue('q', '2'); COMMIT");
    expect_numbers(&site, &node, 2);
}

#[test]
#[ignore = "needs PostgreSQL: run cargo xtask test"]
fn the_broker_acts_on_every_argument() {
    let site = Site::postgres();
    let [node] = site.cluster(["a"]);
    let mut subscriber = node.client();
    subscriber.consume("/topic/t");
    App::connect(&site).run(
        r#"BEGIN;
        SELECT tenure.enqueue('q', 'later', delay => '1 day');
        SELECT tenure.enqueue('q', 'expired', ttl => '1 ms'), pg_sleep(0.01);
        SELECT tenure.enqueue('q', 'once', duplicate_id => 'd') FROM generate_series(1, 2);
        SELECT tenure.enqueue('/queue/q@default', 'urgent', priority => 9, key => 'k', headers => '{"n": 1}');
        SELECT tenure.enqueue('q', 'last');
        SELECT tenure.enqueue('/topic/t', '\x00ff'::bytea);
        COMMIT"#,
    );
    assert_eq!(subscriber.expect("MESSAGE").body, [0, 255]);
    let mut consumer = node.client();
    let urgent = consumer.consume("/queue/q").message("urgent");
    let headers = ["priority", "JMSXGroupID", "n", "content-length"].map(|name| urgent.get(name));
    assert_eq!(headers, [Some("9"), Some("k"), Some("1"), None]);
    consumer.message("once");
    consumer.message("last");
    assert_eq!(node.queue("/queue/q")["delayed"], 1);
}

#[test]
#[ignore = "needs PostgreSQL: run cargo xtask test"]
fn messages_wait_for_an_owner_and_are_stored_once_when_it_is_killed() {
    let site = Site::postgres();
    site.tenure("leases").finish().exits(0);
    enqueue_numbers(&site, "q", 3000);
    let [first, second] = site.cluster(["a", "b"]);
    psql(&site.url, "SELECT tenure.enqueue('q', n) FROM generate_series(3001, 6000) n").unwrap();
    first.process.signal(Signal::KILL);
    expect_numbers(&site, &second, 6000);
}

#[test]
#[ignore = "needs PostgreSQL: run cargo xtask test"]
fn a_full_queue_keeps_its_order_and_holds_up_no_other() {
    let site = Site::postgres();
    site.write(CONFIG, "[queues.default]\nmax_messages = 500");
    let [node] = site.cluster(["a"]);
    enqueue_numbers(&site, "q", 3000);
    enqueue_numbers(&site, "other", 1);
    node.client().consume("/queue/other").message("1");
    expect_numbers(&site, &node, 3000);
}
