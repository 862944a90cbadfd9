//! Changing a crontab under running nodes.

use rustix::process::Signal;

use super::{GATED, NEVER, NOTE, by_hand, instant, ticking};
use crate::harness::{LONG, Site, on_sql_stores, until};

on_sql_stores!(history_stays_with_a_job_through_a_rolling_deploy_and_back);

fn history_stays_with_a_job_through_a_rolling_deploy_and_back(site: &Site) {
    let old = ticking("name=named") + &ticking("");
    let new = ticking("timeout=1h") + &ticking("name=named").replace("echo", ": new; echo");
    let deploy = |label: &str, lines: &str| site.crontab(&format!("{label}.cron"), lines);
    let nodes = ["a", "b"].map(|label| {
        deploy(label, &old);
        site.enlist(label, site.serve_with(label, LONG, &format!("--crontab {label}.cron")))
    });
    let version = || site.look("cron list")["version"].take();
    let (first, began) = (version(), site.tick("named", "succeeded")["scheduled"].take());

    for lines in [&new, &old] {
        deploy("a", lines);
        nodes[0].signal(Signal::HUP);
        site.await_in_force("b", false);
        assert!(site.order("cron list").contains("on a; another is on b"));
        site.await_starts(4, |start| start.node == "a");
        deploy("b", lines);
        site.await_in_force("b", true);
        assert_eq!(version() == first, *lines == old);
    }
    let jobs = site.look("cron list")["jobs"].take();
    let names = jobs.as_array().unwrap().iter().map(|job| job["name"].as_str().unwrap());
    assert_eq!(names.inspect(|name| site.assert_accounted(name)).count(), 2);
    assert!(instant(&site.ticks("named")[0]["scheduled"]) <= instant(&began));
}

#[test]
fn the_version_follows_the_meaning_and_a_bad_file_changes_nothing() {
    let site = Site::sqlite();
    site.crontab("crontab", &format!("A=1\nB=2\n@daily true\n{}", ticking("name=tick retries=1")));
    let node = site.cron_node("a");
    let version = || site.look("cron list")["version"].take();
    let first = version();

    let same = "B = '2'\nA=1\n#tenure: retries=1\n#tenure: name=tick seconds\n*/1 * * * * *\t";
    site.crontab("crontab", &format!("{same}{NOTE}\r\n# daily\n00 0 * * * true"));
    let loaded = format!("version {}, jobs: 2", first.as_str().unwrap());
    until("it is read again", || node.stderr().matches(&loaded).count() == 2);

    site.crontab("crontab", "61 * * * * true\n");
    node.logged("crontab:3: bad minute");
    site.write("crontab", "");
    node.logged("the crontab is now empty");
    std::fs::remove_file(site.path("crontab")).unwrap();
    node.signal(Signal::HUP);
    node.logged("not a file that can be read again; the running configuration stays");
    site.await_starts(2, |_| true);
    assert_eq!(version(), first);

    site.crontab("crontab", &format!("A=1\nB=3\n@daily true\n{}", ticking("name=tick retries=1")));
    until("a changed variable makes a new version", || version() != first);
}

#[test]
fn an_empty_file_ends_no_job_until_a_hup() {
    let site = Site::sqlite();
    site.write("jobs/one", by_hand("name=one", "true"));
    site.write("jobs/two", by_hand("name=two", "true"));
    site.write("jobs/unused", "");
    let a = site.enlist("a", site.serve_with("a", LONG, "--crontab jobs"));
    site.write("crontab", "\n");
    let b = site.join("b", site.serve_with("b", LONG, "--crontab crontab"));
    b.logged("the crontab is empty");
    site.write("jobs/two", "");
    a.logged("jobs/two is now empty");
    assert_eq!(site.run_job("two")["outcome"], "succeeded");

    a.signal(Signal::HUP);
    until("the job is gone", || site.job("two").is_null());
    site.write("crontab", by_hand("name=one", "true"));
    site.await_in_force("b", true);
}

/// The name of the job with this schedule, once it is one of `count`.
#[track_caller]
fn name_among(site: &Site, count: usize, schedule: &str) -> String {
    crate::harness::wait_for("the crontab is in force", || {
        let list = site.look("cron list");
        let jobs = list["jobs"].as_array().filter(|jobs| jobs.len() == count)?;
        Some(jobs.iter().find(|job| job["schedule"] == schedule)?["name"].as_str()?.to_owned())
    })
}

#[test]
fn a_pause_outlasts_other_lines_with_the_same_command() {
    for options in ["retries=1", "local"] {
        let site = Site::sqlite();
        let line = by_hand(options, "true");
        site.crontab("crontab", &line);
        let node = site.cron_node("a");
        let deploy = |lines: &str, count| {
            site.crontab("crontab", lines);
            node.signal(Signal::HUP);
            name_among(&site, count, NEVER)
        };
        site.order(&format!("cron pause {}", name_among(&site, 1, NEVER)));

        let twin = deploy(&(line.replace(NEVER, "0 0 31 2 *") + &line), 2);
        assert_eq!(site.job(&twin)["paused"], true);
        assert_eq!(site.job(&name_among(&site, 2, "0 0 31 2 *"))["paused"], false);
        site.order(&format!("cron resume {twin}"));
        assert_eq!(site.job(&deploy(&line, 1))["paused"], false);
    }
}

#[test]
fn a_run_is_not_overlapped_when_a_line_with_the_same_command_is_added() {
    let site = Site::sqlite();
    let line = by_hand("overlap=skip", &format!("echo $WHICH $TENURE_LEASE >>leases; {GATED}"));
    site.crontab("crontab", &format!("WHICH=old\n{line}"));
    let _node = site.cron_node("a");
    let first = name_among(&site, 1, NEVER);
    site.start_job(&first);
    site.crontab("crontab", &format!("WHICH=new\n{line}WHICH=old\n{line}"));
    name_among(&site, 2, NEVER);
    for job in site.look("cron list")["jobs"].as_array().unwrap() {
        site.order(&format!("cron run {}", job["name"].as_str().unwrap()));
    }
    until("the added line starts", || site.read("leases").contains("new "));
    let old = format!("old tenure/job/{first}\n");
    assert_eq!(site.read("leases").matches("old ").count(), 1);
    site.open_gate("gate");
    until("the other follows, under its lease", || site.read("leases").matches(&old).count() == 2);
}
