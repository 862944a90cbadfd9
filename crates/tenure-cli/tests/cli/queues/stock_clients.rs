//! stomp.py, stompit and @stomp/stompjs, as their users would call them.
//!
//! Each script sends and receives fifty numbers, prints `halfway`, waits for a line on stdin, and
//! does fifty more. It fails on an ERROR, a lost connection, or a message out of place.

use std::io::Write;
use std::path::Path;

use rustix::process::Signal;

use super::Broker;
use crate::harness::{SHORT, Site, until};

const SCRIPTS: [(&str, &str); 5] = [
    ("python3", "stomp_py.py 1.0"),
    ("python3", "stomp_py.py 1.1"),
    ("python3", "stomp_py.py 1.2"),
    ("node", "stompit.js"),
    ("node", "stompjs.js"),
];

/// Runs every script against `entry`, and `fault` once they are all halfway.
fn run_all(site: &Site, entry: &Broker, fault: impl FnOnce()) {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let (scripts, installed) =
        (root.join("tests/cli/queues/clients"), root.join("../../target/stomp-clients"));
    assert!(installed.is_dir(), "run {}", scripts.join("install").display());
    let running = SCRIPTS.map(|(interpreter, words)| {
        let (script, version) = words.split_once(' ').unwrap_or((words, ""));
        let (stdin, go_on) = std::io::pipe().unwrap();
        let launch = site.program(interpreter).arg(scripts.join(script)).arg(&entry.address);
        let launch = launch.words(version).env("PYTHONPATH", installed.join("python"));
        (launch.env("NODE_PATH", installed.join("node_modules")).stdin(stdin).start(), go_on)
    });
    until("all are halfway", || running.iter().all(|(it, _)| it.stdout().contains("halfway")));
    fault();
    running.iter().for_each(|(_, go_on)| (&*go_on).write_all(b"\n").unwrap());
    for (process, _) in running {
        assert_eq!(process.finish().exits(0).stdout, "halfway\ndone\n");
    }
}

#[test]
#[ignore = "needs the stock clients: run cargo xtask test"]
fn they_work_with_a_node() {
    let site = Site::sqlite();
    let node = Broker::start(&site, "a");
    run_all(&site, &node, || {});
    let group = node.group();
    let queues = group["queues"].as_array().unwrap();
    assert_eq!(queues.len(), SCRIPTS.len());
    assert!(queues.iter().all(|it| it["waiting"] == 0 && it["held"] == 0), "{group}");
}

#[test]
#[ignore = "needs the stock clients: run cargo xtask test"]
fn through_the_proxy_they_do_not_notice_that_their_node_is_killed() {
    let site = Site::postgres();
    let [owner, _failover] = site.cluster_with(["a", "b"], SHORT);
    run_all(&site, &site.proxy(&[&owner]), || owner.process.signal(Signal::KILL));
}
