//! Reading a node's config file.

use super::{CONFIG, IDLE, service};
use crate::harness::{LONG, Site};

/// The third line of a service's table, and how the complaint goes on after the service's name.
const BAD_KEYS: &[(&str, &str)] = &[
    ("comand = 'x'", ".comand: unknown field"),
    ("directory = 1", ".directory: "),
    ("directory = ''", ".directory: "),
    ("directory = \"a\\u0000\"", ".directory: "),
    ("env = 'KEY=hunter2'", ".env: write a table"),
    ("env = { KEY = ['hunter2'] }", ".env: write the value of KEY as a string"),
    ("env = { 'KEY=hunter2' = '' }", ".env: a variable's name"),
    ("env = { TENURE_TOKEN = '1' }", ".env: TENURE_TOKEN is for Tenure to set"),
    ("policy = 'exactly_once'", ".policy: unknown variant"),
    ("prefer = ''", ".prefer: "),
    ("prefer = ['a']", ".prefer: "),
    ("candidates = []", ".candidates: list at least one node"),
    ("candidates = 'a'", ".candidates: "),
    ("labels = { rack = 1 }", ".labels.rack: "),
    ("failback = 'soon'", ".failback: "),
    ("restarts = -1", ".restarts: "),
    ("restart_delay = 0", ".restart_delay: it must be 1ms or more"),
    ("stop_timeout = -1", ".stop_timeout: "),
    ("stop_timeout = true", ".stop_timeout: "),
    ("health = []", ".health: write a list of strings"),
    ("health = ['x', 1]", ".health: write a list of strings"),
    ("health = ' '", ".health: write a list of strings"),
    ("health_interval = '0s'", ".health_interval: it must be 1ms or more"),
    ("health_timeout = nan", ".health_timeout: "),
    ("health_failures = 0", ".health_failures: "),
];

/// Keys that are wrong only together, for which the table is blamed.
const BAD_TABLES: &[(&str, &str)] = &[
    ("health_interval = 1", "has health settings, but no `health` command"),
    ("policy = 'failure-recovery'", "needs a preferred node for failure-recovery"),
    ("failback = true", "needs a preferred node to fail back to"),
    ("prefer = 'a'\ncandidates = ['b']", "prefers a node that is not among its candidates"),
    ("prefer = 'a'\npolicy = 'manual'\nfailback = 1", "is manual, so it cannot fail back"),
];

const BAD_FILES: &[(&str, &str)] = &[
    ("[service.bad]\nprefer = 'a'", "3: service.bad: missing field `command`"),
    ("[service.bad]\ncommand = ['']", "4: service.bad.command: write a list"),
    ("[service.'tenure/x']\ncommand = 'x'", "3: service.tenure/x: it cannot start with"),
    ("[service.'']\ncommand = 'x'", "3: service"),
    ("[services.bad]\ncommand = 'x'", "3: services: unknown field"),
    ("[labels]\nrack = 1", "4: labels.rack: "),
    ("[service.good]\ncommand = 'x'", "3: duplicate key"),
    ("[service.bad]\nenv.KEY = hunter2", "4: service.bad.env.KEY: "),
    ("[service.bad]\ncommand = \"x", "4: service.bad.command: "),
    ("[service.bad]\ncommand = ['x',\ny]", "5: service.bad.command: "),
    ("[service.bad]\ncommand =", "4: service.bad.command: "),
    ("[service.bad]\ncommand = 'x' 'y'", "4: service.bad.command: "),
    ("[service.bad]\nstop_timeout = 10s", "4: service.bad.stop_timeout: "),
    ("hunter2==", "3: "),
    ("hunter2", "3: "),
];

#[test]
fn an_error_names_the_file_line_and_key_and_starts_nothing() {
    let site = Site::sqlite();
    let table = |keys| format!("[service.bad]\ncommand = 'x'\n{keys}");
    let keys = BAD_KEYS.iter().map(|(key, why)| (table(key), format!("5: service.bad{why}")));
    let tables =
        BAD_TABLES.iter().map(|(keys, why)| (table(keys), format!("3: service.bad: it {why}")));
    let files = BAD_FILES.iter().map(|&(text, why)| (text.to_owned(), why.to_owned()));
    for (index, (bad, complaint)) in keys.chain(tables).chain(files).enumerate() {
        let text = service("good", IDLE) + &bad;
        site.write(CONFIG, if index % 2 == 0 { text } else { as_on_windows(&text) });
        let refusal = site.serve("a", LONG).finish().refuses(2, &format!("{CONFIG}:{complaint}"));
        assert!(!refusal.stderr.contains("hunter2"), "{refusal:?}");
    }
    assert!(site.runs().is_empty() && !site.sqlite_file().unwrap().exists());
}

fn as_on_windows(text: &str) -> String {
    format!("\u{feff}{}", text.replace('\n', "\r\n"))
}

#[test]
fn a_byte_order_mark_and_crlf_change_nothing() {
    let site = Site::sqlite();
    let script = "\nnote \"$LINES_OF_TEXT\"\nbegin\nidle\n";
    let text = service("one", script) + "env.LINES_OF_TEXT = \"\"\"\nx\ny\"\"\"\n";
    site.write(CONFIG, as_on_windows(&text));
    let a = site.node("a");
    let run = site.running("one", &["a"]);
    assert!(site.read("journal").starts_with("one@a x\ny\n"), "{:?}", site.read("journal"));

    // A reload restarts a service if anything about it reads differently.
    site.write(CONFIG, text + &service("two", IDLE));
    a.signal(rustix::process::Signal::HUP);
    site.running("two", &["a"]);
    assert_eq!(site.running("one", &["a"]).token, run.token);
}
