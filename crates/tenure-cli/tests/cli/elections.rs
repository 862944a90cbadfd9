//! `elect`.

use std::io::Write;

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::harness::{LONG, Process, Site, on_sql_stores, until};

on_sql_stores!(
    candidates_lead_in_turn_and_print_each_change,
    a_path_tells_groups_apart_and_the_leader_publishes_its_value,
);

fn candidate(site: &Site, label: &str, options: &str) -> Process {
    site.tenure("elect group --ttl").arg(LONG).words(options).label(label).start()
}

#[track_caller]
fn expect(line: &Value, id: &str, leader: bool) {
    let (ts, token) = (&line["ts"], &line["token"]);
    let expected =
        json!({ "group": "group", "id": id, "leader": leader, "ts": ts, "token": token });
    assert_eq!(line, &expected);
    assert_eq!(token.is_u64(), leader, "{line}");
    humantime::parse_rfc3339(ts.as_str().unwrap()).unwrap();
}

fn candidates_lead_in_turn_and_print_each_change(site: &Site) {
    let a = candidate(site, "a", "");
    expect(&a.printed(1), "a", true);
    let b = candidate(site, "b", "");
    site.await_standbys("group", &["b"]);
    let c = candidate(site, "c", "");
    site.await_standbys("group", &["b", "c"]);

    site.tenure("handover group").finish().exits(0);
    expect(&a.printed(2), "a", false);
    expect(&b.printed(1), "b", true);
    assert!(a.printed(2)["ts"].as_str() < b.printed(1)["ts"].as_str());
    site.await_standbys("group", &["c", "a"]);

    b.signal(Signal::KILL);
    expect(&c.printed(1), "c", true);
    assert!(c.printed(1)["token"].as_u64() > b.printed(1)["token"].as_u64());

    c.signal(Signal::TERM);
    expect(&c.printed(2), "c", false);
    assert_eq!(c.finish().exits(0).stdout.lines().count(), 2);
    expect(&a.printed(3), "a", true);
}

fn a_path_tells_groups_apart_and_the_leader_publishes_its_value(site: &Site) {
    let east = candidate(site, "a", "--path /east --value a.example:80");
    let west = candidate(site, "b", "--path /west");
    expect(&east.printed(1), "a", true);
    expect(&west.printed(1), "b", true);
    until("the value is published", || site.owner("/east/group")["value"] == "a.example:80");

    let _next = candidate(site, "c", "--path /east/ --value c.example:80");
    site.await_standbys("/east/group", &["c"]);
    east.signal(Signal::INT);
    east.finish().exits(0);
    until("the next value is", || site.owner("/east/group")["value"] == "c.example:80");
    assert_eq!(site.owner("/west/group")["value"], Value::Null);
}

#[test]
fn a_leader_that_nobody_reads_resigns() {
    let site = Site::sqlite();
    let (_, mut writer) = std::io::pipe().unwrap();
    // A process that another test is starting holds the read end for a moment.
    until("the pipe is closed", || writer.write(b"-").is_err());
    let leader = site.tenure("elect group --ttl").arg(LONG).stdout(writer).start();
    assert_eq!(leader.finish().exits(141).stderr, "");
    assert_eq!(site.owner("group")["state"], "free");
}
