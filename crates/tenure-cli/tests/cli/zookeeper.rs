//! The commands on ZooKeeper, beside Curator.

use std::time::Duration;

use rustix::process::Signal;
use serde_json::json;
use tenure_lab::{Elector, Relay, Server, ZooKeeper, shared_zookeeper};

use crate::harness::{Site, is_alive, until};

/// It outlasts every wait, and the shared server's sessions outlast it.
const LONG: &str = "90s";

fn site() -> Site {
    let (host, path) = shared_zookeeper();
    Site::on(&format!("zk://{host}{path}"))
}

#[test]
#[ignore = "needs ZooKeeper and Curator: run cargo xtask test"]
fn elect_meets_curator_under_a_path_and_with_credentials() {
    let (host, path) = shared_zookeeper();
    let site = Site::on(&format!("zk://me:secret@{host}{path}"));
    let elect = |label| site.tenure("elect g --path /p --ttl").arg(LONG).label(label).start();
    let a = elect("a");
    assert_eq!(a.printed(1)["leader"], true);
    let (latch, session) = (format!("{path}/p/g"), Duration::from_secs(4));
    let mut curator = Elector::curator(&host, &latch, "java", session, Some("me:secret")).unwrap();
    let b = elect("b");
    site.await_standbys("/p/g", &["java", "b"]);
    assert_eq!(curator.participants().unwrap(), ["a", "java", "b"]);

    assert_eq!(site.tenure("handover /p/g").finish().exits(0).stdout, "'/p/g' moved to java\n");
    curator.wait_for("leader").unwrap();
    assert_eq!(a.printed(2)["leader"], false);
    assert_eq!(site.tenure("owner /p/g").finish().exits(0).stdout, "java\n");
    for command in ["release /p/g", "handover /p/g", "handover /p/g --to b"] {
        site.tenure(command).finish().refuses(1, "java");
    }
    site.tenure("lock /p/g --no-wait -- true").finish().exits(75).says("held by java");
    assert_eq!(b.stdout(), "");

    curator.kill().unwrap();
    assert!(b.printed(1)["token"].as_u64() > a.printed(1)["token"].as_u64());
    site.tenure("leases").store(&format!("zk://{host}{path}")).finish().refuses(2, "credentials");
}

#[test]
#[ignore = "needs ZooKeeper: run cargo xtask test"]
fn a_killed_wrapper_is_succeeded_without_a_wait() {
    let site = site();
    let holder = site.run("a", LONG).script("begin; idle").start();
    let first = site.began(1, "a");
    let _standbys = ["b", "c"].map(|label| site.standby(label, LONG));
    holder.signal(Signal::KILL);
    let second = site.began(2, "b");
    assert!(second.token > first.token && !is_alive(first.command));
    assert!(site.is_live("job", second.token) && !site.is_live("job", first.token));
    site.lock("d", LONG).words("--cluster other --no-wait -- true").finish().exits(0);

    site.tenure("release job").finish().exits(0);
    site.began(3, "c");
    site.await_standbys("job", &["b"]);
    assert_eq!(site.tenure("leases --json").finish().exits(0).json()[0]["holder"], json!("c"));
}

#[test]
#[ignore = "needs ZooKeeper and faketime: run cargo xtask test"]
fn turns_and_ages_go_by_the_servers_clock() {
    let site = site();
    let ahead = |words: &str| {
        let faked = site.program("faketime -m -f +2d tenure").env("DONT_FAKE_MONOTONIC", "1");
        faked.words(words).finish().exits(0).stdout
    };
    let once = "lock nightly --once-per 24h -- echo ran";
    assert_eq!(site.tenure(once).finish().exits(0).stdout, "ran\n");
    assert_eq!(ahead(once), "");
    let _holder = site.run("a", LONG).script("begin; idle").start();
    site.began(1, "a");
    assert_eq!(ahead("owner job"), "a\n");
}

#[test]
#[ignore = "needs ZooKeeper: run cargo xtask test"]
fn the_guard_follows_a_ttl_that_the_server_shortens() {
    let server = ZooKeeper::builder().setting("maxSessionTimeout", "8000").start().unwrap();
    let (site, relay) = (Site::on(&server.url()), Relay::for_url(&server.url()).unwrap());
    let script = "trap 'note warned' TERM; begin; idle";
    let holder = site.lock("a", "10m").store(&relay.url()).script(script).start();
    let first = site.began(1, "a");
    holder.logged("too short for a ttl of 10m, so it is 6s");
    let _standby = site.standby("b", "10m");
    assert_eq!(site.story(), ["a began"]);

    relay.blackhole();
    until("the command is killed", || !is_alive(first.command));
    site.began(2, "b");
    assert_eq!(site.story(), ["a began", "a warned", "b began"]);
    relay.refuse(true);
    site.tenure("leases").store(&relay.url()).finish().refuses(69, "cannot reach ZooKeeper");
}
