//! `tenure demo` shows a real takeover, and leaves nothing behind however it ends.

use std::fs;
use std::io::{BufRead, BufReader};

use rustix::process::Signal;

use crate::harness::{Launch, Site, Terminal, is_alive, until};

/// Its name needs quoting.
const TEMPORARY: &str = "it's temporary";

fn site() -> Site {
    let site = Site::sqlite();
    fs::create_dir(site.path(TEMPORARY)).unwrap();
    site
}

fn demo(site: &Site, options: &str) -> Launch {
    site.tenure("demo").words(options).env("TMPDIR", site.path(TEMPORARY))
}

fn has_files(site: &Site) -> bool {
    fs::read_dir(site.path(TEMPORARY)).unwrap().count() > 0
}

#[track_caller]
fn assert_clean(site: &Site) {
    assert!(!has_files(site));
    // A run of the job may still be ending.
    until("its processes are gone", || site.processes().is_empty());
}

fn has_a_running_service(site: &Site) -> bool {
    let mut folders = fs::read_dir(site.path(TEMPORARY)).unwrap().flatten();
    folders.any(|folder| folder.path().join("relay.pid").exists())
}

#[test]
fn it_measures_a_takeover_and_ignores_the_users_settings() {
    let site = site();
    site.write(".config/tenure/config.toml", "not TOML");
    let launch = demo(&site, "--json").env("TENURE_CLUSTER", "").env("TENURE_CONFIG", "missing");
    let finished = launch.env("TZ", "Nowhere/Land").finish().exits(0);
    assert_clean(&site);
    assert!(!site.sqlite_file().unwrap().exists());

    let report = finished.json();
    let (before, after) = (&report["before"], &report["after"]);
    assert_eq!((&before["node"], &after["alone"]), (&"a".into(), &true.into()), "{report}");
    assert!(after["node"] != "a" && after["token"].as_u64() > before["token"].as_u64());
    assert!(!is_alive(before["process"].as_u64().unwrap() as u32));
    for positive in ["takeover_ms", "queue_pause_ms", "messages_queued_at_kill"] {
        assert!(report[positive].as_f64().unwrap() > 0.0, "{positive} in {report}");
    }
    assert!(report["messages_lost"] == 0 && report["ticks"]["succeeded"].as_u64() >= Some(2));
    assert_eq!(finished.stderr, "");
}

#[test]
fn at_a_terminal_it_waits_and_its_console_outlives_the_leader() {
    let site = site();
    let terminal = Terminal::open(&site);
    terminal.press(&format!("TMPDIR=\"{TEMPORARY}\" tenure demo\n"));
    terminal.shows("The console is at:");
    let console = terminal.shows("/\r\n").trim().to_owned();
    terminal.shows("another terminal:");
    let status = terminal.shows("Open the console").trim().to_owned();
    terminal.shows("on Enter.");
    terminal.press("\n");
    terminal.shows("Killed a, the leader");
    terminal.shows("was gone by then");
    terminal.shows("0 lost");
    terminal.shows("Press Enter to end");

    assert!(console.starts_with("http://127.0.0.1:"), "{console}");
    ureq::get(format!("{console}/healthz")).call().unwrap();
    let status = site.shell(&format!("{status} --json")).finish().exits(0).json();
    assert_eq!(status["services"][0]["name"], "relay");
    terminal.press("\x03");
    terminal.job_exits(0);
    terminal.hang_up();
    assert_clean(&site);
}

#[test]
fn a_signal_leaves_nothing() {
    let site = site();
    for (signal, status) in [(Signal::INT, 130), (Signal::TERM, 143), (Signal::HUP, 129)] {
        let demo = demo(&site, "").start();
        match signal {
            Signal::HUP => until("it has begun", || !demo.stdout().is_empty()),
            _ => until("the service runs", || has_a_running_service(&site)),
        }
        demo.signal_group(signal);
        assert_eq!(demo.finish().exits(status).stderr, "");
        assert_clean(&site);
    }
}

#[test]
fn kill_9_leaves_nothing_for_long() {
    let site = site();
    let demo = demo(&site, "").start();
    until("the service runs", || has_a_running_service(&site));
    demo.signal_group(Signal::KILL);
    until("the folder is gone", || !has_files(&site));
    assert_clean(&site);
}

#[test]
fn a_reader_that_leaves_ends_it() {
    let site = site();
    let (reader, writer) = std::io::pipe().unwrap();
    let demo = demo(&site, "").stdout(writer).start();
    BufReader::new(reader).lines().take(2).for_each(drop);
    assert_eq!(demo.finish().exits(141).stderr, "");
    assert_clean(&site);
}

#[test]
fn it_says_what_it_cannot_use() {
    let site = site();
    demo(&site, "--store sqlite:mine.db").finish().refuses(2, "leave out --store");
    let help = demo(&site, "--help").finish().exits(0).stdout;
    assert!(help.contains("--json") && !help.contains("--store"), "{help}");
    demo(&site, "").env("TMPDIR", "missing").finish().refuses(2, "set TMPDIR");
}
