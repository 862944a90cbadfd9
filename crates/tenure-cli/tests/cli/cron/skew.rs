//! Clocks that differ, and clocks that jump.

use jiff::{SignedDuration, Timestamp};

use super::{instant, ticking};
use crate::clocks::{SharedMemory, set_clock, with_own_clock};
use crate::harness::{LONG, Process, Site, until};

const DAY: i64 = 86_400;

fn node(site: &Site, label: &str, offset: i64) -> (Process, SharedMemory) {
    let launch = with_own_clock(site, label, site.serve_with(label, LONG, "--crontab crontab"));
    set_clock(site, label, offset);
    let node = site.enlist(label, launch);
    let shared = SharedMemory(vec![node.id()]);
    (node, shared)
}

#[test]
#[ignore = "needs PostgreSQL and faketime: run cargo xtask test"]
fn nodes_whose_clocks_differ_start_each_tick_once() {
    let site = Site::postgres();
    let jobs = ["j0", "j1", "j2", "j3", "j4", "j5"];
    site.crontab("crontab", &jobs.map(|job| ticking(&format!("name={job}"))).concat());
    let _nodes = [("a", 5), ("b", 0), ("c", -5)].map(|(label, offset)| node(&site, label, offset));
    for label in ["a", "b"] {
        site.await_starts(6, |_| true);
        site.order(&format!("node drain {label}"));
    }
    site.await_starts(12, |start| start.node == "c");
    jobs.iter().for_each(|job| site.assert_accounted(job));
    for tick in jobs.iter().flat_map(|job| site.ticks(job)).filter(|it| it["started"].is_string()) {
        assert!(instant(&tick["started"]) >= instant(&tick["scheduled"]), "{tick}");
    }
}

#[test]
#[ignore = "needs PostgreSQL and faketime: run cargo xtask test"]
fn a_lost_day_makes_no_storm_and_a_year_ahead_no_stall() {
    let site = Site::postgres();
    site.crontab("crontab", &ticking("name=tick lateness=5s"));
    let _node = node(&site, "a", 0);
    let began = Timestamp::now();
    for offset in [0, DAY, 365 * DAY, DAY + 3600] {
        set_clock(&site, "store", offset);
        let now = Timestamp::now() + SignedDuration::from_secs(offset);
        site.await_starts(2, |start| {
            (0..600).contains(&start.scheduled.duration_since(now).as_secs())
        });
        if offset == DAY {
            until("the day is on record", || {
                site.ticks("tick").iter().any(|it| it["through"].is_string())
            });
            site.assert_accounted("tick");
        }
    }
    let seconds = Timestamp::now().duration_since(began).as_secs();
    assert!(site.starts().len() as i64 <= seconds + 30, "{:?}", site.starts());
}
