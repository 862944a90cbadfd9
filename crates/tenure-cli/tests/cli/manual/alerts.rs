//! The Prometheus rules that are shipped.

use std::collections::BTreeSet;

use super::root;
use crate::harness::{Site, wait_for};
use crate::http::client::Server;

const RULES: &str = include_str!("../../../../../packaging/prometheus/alerts.yml");
const CASES: &str = include_str!("../../../../../packaging/prometheus/alerts.test.yml");

#[test]
#[ignore = "needs promtool: run cargo xtask test"]
fn each_fires_when_it_should() {
    let (site, folder) = (Site::sqlite(), root().join("packaging/prometheus"));
    site.program("promtool check rules").arg(folder.join("alerts.yml")).finish().exits(0);
    site.program("promtool test rules").arg(folder.join("alerts.test.yml")).finish().exits(0);
    for alert in RULES.lines().filter_map(|line| line.trim().strip_prefix("- alert: ")) {
        assert!(CASES.contains(&format!("alertname: {alert}\n")), "{alert} has no case");
    }
}

#[test]
fn a_node_serves_all_that_they_name() {
    let site = Site::sqlite();
    site.write(".config/tenure/config.toml", "cron.crontabs = ['jobs.cron']");
    site.write(".config/tenure/jobs.cron", "@yearly true\n");
    let node = Server::node(&site, "a");
    site.tenure("queue send jobs hello").finish().exits(0);

    let words = RULES.split(|it: char| !it.is_ascii_alphanumeric() && it != '_');
    let named: BTreeSet<_> = words.filter(|word| word.starts_with("tenure_")).collect();
    assert!(named.len() > 5, "{named:?}");
    let text = wait_for("the job is read", || {
        Some(node.get("/metrics").text).filter(|it| it.contains("{name="))
    });
    let served: BTreeSet<_> = text.lines().filter_map(|it| it.split(['{', ' ']).next()).collect();
    assert_eq!(&named - &served, BTreeSet::new());
    for (label, value) in [
        ("lease", "tenure/coordinator"),
        ("state", "running"),
        ("state", "stopped"),
        ("destination", "/queue/jobs"),
    ] {
        assert!(text.contains(&format!("{label}=\"{value}\"")), "{label}={value}: {text}");
    }
}
