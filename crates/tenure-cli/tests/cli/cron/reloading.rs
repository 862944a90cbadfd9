//! Changing a crontab under running nodes.

use rustix::process::Signal;

use super::{NOTE, instant, ticking};
use crate::harness::{LONG, Site, on_both_stores, until};

on_both_stores!(history_stays_with_a_job_through_a_rolling_deploy_and_back);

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
