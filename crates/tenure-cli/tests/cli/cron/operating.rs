//! What an operator sees and orders.

use std::collections::BTreeSet;

use rustix::process::Signal;

use super::{NOTE, by_hand, instant, ticking};
use crate::harness::{LONG, Site, until};
use crate::http::client::Server;

#[test]
fn a_paused_job_is_skipped_and_shown_so() {
    let site = Site::sqlite();
    assert!(site.order("cron list").contains("No crontab is in force"));
    site.crontab(
        "crontab",
        &(ticking("name=tick") + &by_hand("name=bad", r"printf '\033[2J'; false")),
    );
    let _node = site.cron_node("a");
    site.tick("tick", "succeeded");
    site.order("cron pause tick");
    let skipped = instant(&site.tick("tick", "skipped")["scheduled"]);
    assert!(site.order("cron list").contains("paused"));
    site.order("cron resume tick");
    site.await_starts(1, |start| start.scheduled > skipped);
    assert!(site.starts().iter().all(|start| start.scheduled != skipped));
    site.assert_accounted("tick");
    site.tenure("cron pause tock").finish().refuses(2, "tock");

    site.run_job("bad");
    let runs = site.order("cron runs bad --output");
    assert!(
        runs.contains("failed") && runs.contains(r"\u{1b}[2J") && !runs.contains('\u{1b}'),
        "{runs}"
    );
    let status = site.order("status");
    assert!(status.contains("crontab: version") && status.contains("bad"), "{status}");
    assert_eq!(site.status()["cron"]["jobs"][0]["last_outcome"], "failed");
}

#[test]
fn an_activation_says_when_its_node_takes_no_work() {
    let site = Site::sqlite();
    site.crontab("crontab", &by_hand("name=old", "true"));
    let _b = site.cron_node("b");
    site.order("node drain b");
    site.crontab("newer", &by_hand("name=new", "true"));
    let _a = site.enlist("a", site.serve_with("a", LONG, "--crontab newer"));
    site.await_in_force("a", true);
    assert!(site.order("cron activate b").contains("is in force, but its ticks are missed"));
    let listed = site.order("cron list");
    assert!(listed.contains("on b (takes no work), so its ticks are missed"), "{listed}");
    site.tenure("cron run old").finish().refuses(1, "has no node that can run it");
    assert!(site.order("cron activate a").ends_with("is in force\n"));
}

#[test]
fn local_jobs_and_those_at_start_run_on_every_node() {
    let site = Site::sqlite();
    site.crontab(
        "crontab",
        &format!("{}# tenure: name=boot\n@reboot {NOTE}\n", ticking("name=here local")),
    );
    let nodes = ["a", "b"].map(|label| site.cron_node(label));
    nodes[0].signal(Signal::HUP);
    nodes[0].logged("reloaded");
    for label in ["a", "b"] {
        site.await_starts(2, |start| start.job == "here" && start.node == label);
    }
    let boots = site.starts().into_iter().filter(|start| start.job == "boot");
    assert_eq!(boots.map(|start| start.node).collect::<Vec<_>>(), ["a", "b"]);
}

#[test]
fn a_job_runs_only_where_its_labels_are() {
    let site = Site::sqlite();
    let jobs: String = (0..4).map(|it| ticking(&format!("name=j{it} labels=disk=ssd"))).collect();
    site.crontab("crontab", &jobs);
    site.write("etc/b.toml", "labels.disk = 'ssd'\n[cron]\ncrontabs = ['../crontab']\n");
    let _a = site.cron_node("a");
    let _b = site.enlist("b", site.serve_with("b", LONG, "--config etc/b.toml"));
    site.await_starts(8, |_| true);
    let nodes: BTreeSet<_> = site.starts().into_iter().map(|start| start.node).collect();
    assert_eq!(nodes, ["b".to_owned()].into());
}

#[test]
fn shadow_mode_logs_and_runs_nothing() {
    let site = Site::sqlite();
    site.crontab("crontab", &ticking("name=tick"));
    let node = site.join("a", site.serve_with("a", LONG, "--crontab crontab --shadow"));
    until("two ticks are logged", || node.stderr().matches("would run").count() >= 2);
    assert!(site.starts().is_empty() && site.look("cron list")["version"].is_null());
}

#[test]
fn metrics_give_the_last_success_and_what_is_overdue() {
    let site = Site::sqlite();
    site.crontab(
        "crontab",
        &(ticking("name=tick") + &ticking("name=stuck labels=no=where lateness=1s")),
    );
    let node = Server::start(site.serve_with("a", LONG, "--crontab crontab"));
    until("the metrics tell them apart", || {
        let text = node.get("/metrics").text;
        let value = |series: &str| {
            text.lines().find_map(|line| line.strip_prefix(series)?.trim().parse::<f64>().ok())
        };
        value(r#"tenure_job_last_success_timestamp_seconds{name="tick"}"#) > Some(1e9)
            && value(r#"tenure_job_overdue_seconds{name="tick"}"#) == Some(0.0)
            && value(r#"tenure_job_last_success_timestamp_seconds{name="stuck"}"#).is_none()
            && value(r#"tenure_job_overdue_seconds{name="stuck"}"#) > Some(1.0)
    });
    node.post("/api/v1/cron/run", serde_json::json!({ "job": "tock" })).refuses(404, "no_such_job");
}
