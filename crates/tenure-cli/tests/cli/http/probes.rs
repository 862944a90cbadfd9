//! `/leader/NAME`, `/healthz` and `/metrics`.

use std::fs::File;

use rustix::process::Signal;

use super::client::{Client, Server};
use super::configure;
use crate::harness::{LONG, SHORT, Site, until};

fn metric(client: &Client, series: &str) -> Option<f64> {
    let text = client.get("/metrics").text;
    text.lines().find_map(|line| line.strip_prefix(series)?.strip_prefix(' ')?.parse().ok())
}

fn run(site: &Site, label: &str) -> Server {
    Server::start(site.run(label, LONG).words("--http 127.0.0.1:0").script("begin; idle"))
}

#[test]
fn run_shows_who_leads_and_counts_takeovers() {
    let site = Site::sqlite();
    let leader = run(&site, "a");
    site.began(1, "a");
    let standby = run(&site, "b");
    standby.process.logged("waiting for 'job'");
    for method in ["GET", "HEAD", "OPTIONS"] {
        leader.send(method, "/leader/job", "").is(200);
        leader.send(method, "/leader/other", "").is(503);
        standby.send(method, "/leader/job", "").is(503);
        standby.send(method, "/healthz", "").is(200);
    }
    assert!(leader.raw("OPTIONS /leader/job HTTP/1.0\r\n\r\n").starts_with("HTTP/1.0 200"));
    leader.get("/api/v1/status").refuses(404, "no_such_route");
    assert_eq!(metric(&leader, r#"tenure_is_leader{lease="job"}"#), Some(1.0));
    assert!(metric(&leader, r#"tenure_lease_remaining_seconds{lease="job"}"#) > Some(0.0));
    assert_eq!(metric(&standby, r#"tenure_is_leader{lease="job"}"#), Some(0.0));
    assert_eq!(metric(&standby, r#"tenure_lease_remaining_seconds{lease="job"}"#), Some(0.0));

    leader.process.signal(Signal::TERM);
    site.began(2, "b");
    standby.get("/leader/job").is(200);
    until("the takeover is counted", || metric(&standby, "tenure_takeovers_total") == Some(1.0));
    assert_eq!(metric(&standby, "tenure_takeover_duration_seconds_count"), Some(1.0));
}

#[test]
fn elect_is_unhealthy_without_a_heartbeat() {
    let site = Site::sqlite();
    let route = site.route();
    let elect = site.tenure("elect db --path /eu --http localhost:0 --ttl").arg(SHORT);
    let elect = Server::start(elect.store(&route.url()));
    until("it leads", || elect.get("/leader//eu/db").status == 200);
    until("it renews", || metric(&elect, "tenure_renewal_duration_seconds_count") > Some(0.0));

    route.drop_traffic();
    until("it is unhealthy", || elect.get("/healthz").status == 503);
    elect.get("/leader/%2Feu%2Fdb").is(503);
    until("that is counted", || metric(&elect, "tenure_missed_heartbeats_total") > Some(0.0));
    route.mend();
    until("it is healthy again", || elect.get("/healthz").status == 200);
}

#[test]
fn without_the_option_nothing_is_served() {
    let site = Site::sqlite();
    configure(&site, "http.address = '127.0.0.1:0'");
    let plain = site.run("a", LONG).script("begin; idle").start();
    site.began(1, "a");
    let has_thread = |id: u32| {
        let mut threads = std::fs::read_dir(format!("/proc/{id}/task")).unwrap().flatten();
        threads.any(|it| std::fs::read(it.path().join("comm")).is_ok_and(|it| it == b"http\n"))
    };
    let serving = run(&site, "b");
    serving.get("/healthz").is(200);
    assert_eq!((has_thread(plain.id()), has_thread(serving.process.id())), (false, true));
}

/// A node with a running service, a service for another node, and a lease with an awkward name.
fn busy_node(site: &Site) -> Server {
    let service = "command = ['sleep', '1000']";
    configure(
        site,
        &format!("[service.here]\n{service}\n[service.there]\n{service}\ncandidates = ['b']"),
    );
    let node = Server::start(site.tenure("serve --stomp 0 --http 0 --ttl 10s").label("a"));
    node.member("m").acquire("a\"b\\c\nd");
    until("it runs", || metric(&node, r#"tenure_services{state="running"}"#) == Some(1.0));
    node
}

#[test]
fn a_node_reports_its_services_and_its_view() {
    let site = Site::sqlite();
    let node = busy_node(&site);
    node.get("/leader/here").is(200);
    node.get("/leader/there").is(503);
    for (series, value) in [
        (r#"tenure_is_leader{lease="here"}"#, 1.0),
        (r#"tenure_is_leader{lease="there"}"#, 0.0),
        (r#"tenure_is_leader{lease="tenure/coordinator"}"#, 1.0),
        (r#"tenure_is_leader{lease="a\"b\\c\nd"}"#, 1.0),
        (r#"tenure_nodes{state="active"}"#, 1.0),
        (r#"tenure_nodes{state="down"}"#, 0.0),
        (r#"tenure_services{state="unplaced"}"#, 1.0),
        ("tenure_remote_members", 1.0),
    ] {
        assert_eq!(metric(&node, series), Some(value), "{series}");
    }
}

#[test]
#[ignore = "needs promtool: run cargo xtask test"]
fn metrics_pass_promtool() {
    let site = Site::sqlite();
    for server in [busy_node(&site), run(&site, "b")] {
        let metrics = server.get("/metrics").text;
        assert!(metrics.contains("tenure_is_leader"), "{metrics}");
        site.write("metrics", metrics);
        let input = File::open(site.path("metrics")).unwrap();
        site.program("promtool check metrics").stdin(input).finish().exits(0);
    }
}
