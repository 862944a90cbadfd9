//! Nodes that die, and a store that fails.

use std::collections::BTreeMap;

use rustix::process::Signal;

use super::{GATED, NOTE, by_hand, ticking};
use crate::harness::{SHORT, Site, is_alive, on_sql_stores, until};

on_sql_stores!(
    every_tick_is_accounted_for_when_nodes_are_killed + mariadb,
    a_run_outlasts_the_store_unless_it_forbids_overlap,
);

fn every_tick_is_accounted_for_when_nodes_are_killed(site: &Site) {
    site.crontab("crontab", &ticking("name=tick"));
    let mut nodes = BTreeMap::from(["a", "b", "c"].map(|it| (it.to_owned(), site.cron_node(it))));
    for role in [&|| site.job("tick")["node"].take(), &|| site.status()["coordinator"].take()]
        as [&dyn Fn() -> serde_json::Value; 2]
    {
        site.await_starts(2, |start| nodes.contains_key(&start.node));
        until("that node is killed", || role().as_str().and_then(|it| nodes.remove(it)).is_some());
    }
    site.await_starts(2, |start| nodes.contains_key(&start.node));
    site.assert_accounted("tick");
}

fn a_run_outlasts_the_store_unless_it_forbids_overlap(site: &Site) {
    let lines = [
        by_hand("name=free", GATED),
        by_hand("name=alone overlap=skip", GATED),
        ticking("name=tick"),
    ];
    site.crontab("crontab", &lines.concat());
    let route = site.route();
    let node =
        site.enlist("a", site.serve_with("a", SHORT, "--crontab crontab").store(&route.url()));
    let [free, alone] = ["free", "alone"].map(|job| site.start_job(job));
    route.drop_traffic();
    node.logged("lost '");
    until("the one is stopped", || !is_alive(alone));
    assert!(is_alive(free));

    // Its end, too, comes while the store is away.
    site.open_gate("gate");
    until("the other ends", || !is_alive(free));
    route.mend();
    site.tick("free", "succeeded");
    site.await_starts(3, |_| true);
    until("the one is settled", || site.ticks("alone")[0]["outcome"] != "running");
    assert_eq!(site.run_job("alone")["outcome"], "succeeded");
    site.assert_accounted("tick");
}

#[test]
fn a_dead_nodes_run_is_unknown_and_is_run_again_only_on_request() {
    let site = Site::sqlite();
    let gated = format!("{NOTE}; {GATED}");
    let lines = [
        by_hand("name=once", &format!("{gated}; seq 100000 && touch finished")),
        by_hand("name=again rerun overlap=skip", &gated),
        by_hand("name=slow timeout=4s", "echo $$ >slow.pid; exec sleep 600"),
    ];
    site.crontab("crontab", &lines.concat());
    let a = site.cron_node("a");
    let [once, again, slow] = ["once", "again", "slow"].map(|job| site.start_job(job));
    let _b = site.cron_node("b");
    a.signal(Signal::KILL);
    until("it is run again", || site.starts().iter().any(|it| it.attempt == 2 && it.node == "b"));
    assert!(is_alive(once) && !is_alive(again));
    site.tick("once", "unknown");
    site.open_gate("gate");
    assert_eq!(site.tick("again", "succeeded")["earlier"][0]["outcome"], "unknown");
    until("the orphans end", || site.path("finished").exists() && !is_alive(slow));
    assert_eq!(site.starts().iter().filter(|start| start.job == "once").count(), 1);
}

#[test]
fn a_retry_leaves_a_broken_host_and_a_drain_moves_the_jobs() {
    let site = Site::sqlite();
    let broken = "[ -e broken ] || touch broken broken-$TENURE_NODE; [ ! -e broken-$TENURE_NODE ]";
    site.crontab(
        "crontab",
        &(by_hand("name=job retries=1 retry-delay=10ms", broken) + &ticking("name=tick")),
    );
    let _nodes = ["a", "b"].map(|label| site.cron_node(label));
    let tick = site.run_job("job");
    assert!(tick["outcome"] == "succeeded" && tick["earlier"][0]["outcome"] == "failed", "{tick}");
    assert_ne!(tick["node"], tick["earlier"][0]["node"]);

    let busy = site.job("tick")["node"].as_str().unwrap().to_owned();
    site.order(&format!("node drain {busy}"));
    site.await_starts(2, |start| start.node != busy);
    site.assert_accounted("tick");
}
