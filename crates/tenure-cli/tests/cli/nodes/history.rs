//! `events`, and what else the store keeps.

use rustix::process::Signal;
use serde_json::{Value, json};

use super::{CONFIG, IDLE, items, service};
use crate::harness::{Site, on_sql_stores, until};

on_sql_stores!(
    events_say_who_led_what_moved_why_and_who_asked,
    the_store_holds_no_command_and_no_variable,
);

fn events_say_who_led_what_moved_why_and_who_asked(site: &Site) {
    assert_eq!((site.order("events").as_str(), site.history()), ("", vec![]));
    let [plain, json] = ["", "--json"].map(|it| site.tenure("events --follow").words(it).start());
    site.write(CONFIG, service("one", IDLE));
    let a = site.node("a");
    let first = site.running("one", &["a"]);
    let _b = site.node("b");
    site.tenure("service move one b").label("desk").env("SUDO_USER", "kim").finish().exits(0);
    a.signal(Signal::KILL);
    site.await_event("node a is down");
    site.await_event("b holds 'tenure/queues/group/default': a let go or failed");

    let history = site.history();
    let mut unread = history.iter();
    for expected in [
        "node a joined: version",
        "a coordinates, with token",
        "'one' goes to a: the least loaded candidate",
        &format!("'one' started on a, with token {}", first.token),
        "kim@desk asked to move 'one' to b",
        "'one' goes to b: an operator moved it",
        "'one' started on b",
        "b coordinates",
        "node a is down",
    ] {
        assert!(unread.any(|text| text.starts_with(expected)), "{expected}: {history:#?}");
    }
    let events = site.look("events");
    let order = items(&events).find(|event| event["kind"] == "ordered").unwrap();
    assert_eq!((&order["subject"], &order["by"]), (&json!("one"), &json!("kim@desk")));
    assert!(items(&events).is_sorted_by(|one, next| one["id"].as_i64() < next["id"].as_i64()));

    let line =
        |it: &Value| format!("{} {}\n", it["ts"].as_str().unwrap(), it["text"].as_str().unwrap());
    let lines: Vec<_> = items(&events).map(line).collect();
    assert_eq!(site.order("events"), lines.concat());
    assert_eq!(site.order("events -n 2"), lines[lines.len() - 2..].concat());
    until("the follower has printed each once", || plain.stdout() == lines.concat());
    assert_eq!(json!((1..=lines.len()).map(|it| json.printed(it)).collect::<Vec<_>>()), events);
}

fn the_store_holds_no_command_and_no_variable(site: &Site) {
    let keys =
        "env.KEY = 'private-value'\nhealth = ': private-check'\ndirectory = 'private-folder'\n";
    let failing = "[service.two]\ncommand = ['false', 'private-argument']\n\
        [service.three]\ncommand = ['./private-program']\n";
    site.write(CONFIG, service("one", ": private-script; begin; idle") + keys + failing);
    site.write("private-folder/file", "");
    let a = site.node("a");
    site.running("one", &["a"]);
    site.await_event("'two' failed on a");
    site.await_event("'three' failed on a");
    let stored = site.sql(match site.sqlite_file() {
        Some(_) => "SELECT CAST(group_concat(key || value) AS blob) FROM tenure.records",
        None if site.is_mysql() => "SELECT path, CONVERT(value USING latin1) FROM tenure.records",
        None => "SELECT string_agg(key || encode(value, 'escape'), ',') FROM tenure.records",
    });
    assert!(stored.contains("exactly-once") && stored.contains("exited with status 1"), "{stored}");
    assert!(!stored.contains("private") && !stored.contains("KEY"), "{stored}");
    assert!(!a.stderr().contains("private-value"), "{}", a.stderr());
}
