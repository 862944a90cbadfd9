//! Each tick once, whatever happens to nodes, clocks and the store.

use tenure::cron::{CatchUp, Overlap};
use tenure::memory::Fault;

use super::*;

#[tokio::test(start_paused = true)]
async fn a_short_job_starts_once_a_tick_and_on_time_whatever_the_nodes_clocks() {
    let mut site = Site::start(&[], (0..6).map(|n| line(&format!("job-{n}"), EVERY_SECOND))).await;
    for label in ["a", "b", "c"] {
        site.add(label).await;
    }
    wait(3).await;
    site.host("b").jump_clock(seconds(5));
    wait(3).await;
    site.stage().notices.clear();
    wait(30).await;
    let mut load = BTreeMap::new();
    for job in site.cron().list().await.unwrap().jobs {
        let counts = site.audit(job.name.as_str(), 1).await;
        assert_eq!(counts, [(Outcome::Succeeded, 36)].into());
        let starts = site.starts(job.name.as_str());
        assert!(starts.is_sorted_by(|one, next| one.token < next.token));
        *load.entry(starts[30].node.clone()).or_insert(0) += 1;
    }
    assert_eq!(Vec::from_iter(load.into_values()), [2, 2, 2]);
    let is_late = |it: &Notice| matches!(it, Notice::Started { late, .. } if late.as_millis() > 5);
    assert_eq!(site.stage().notices.iter().find(|it| is_late(it)), None);
}

#[tokio::test(start_paused = true)]
async fn a_tick_runs_late_when_its_node_or_the_coordinator_dies_just_before() {
    // The coordinator is a, and the second job is b's.
    for (victim, job) in [("a", "first"), ("b", "second")] {
        let lines = ["first", "second"].map(|name| line(name, EVERY_TEN_SECONDS));
        let mut site = Site::start(&["a", "b", "c"], lines).await;
        wait(7).await;
        assert_eq!(site.node_of(job).await, victim);
        site.kill(victim);
        wait(35).await;
        assert_eq!(site.audit(job, 10).await, [(Outcome::Succeeded, 4)].into());
        assert!(site.starts(job).iter().all(|start| start.node != victim));
    }
}

#[tokio::test(start_paused = true)]
async fn a_days_outage_brings_no_storm() {
    let catching = |catch_up| Options { catch_up, ..Options::default() };
    let lines = [
        line("default", "* * * * *"),
        line("often", EVERY_SECOND),
        line("nightly", "0 9 * * *"),
        line("latest", "0 * * * *").with(catching(CatchUp::Latest)),
        line("all", "0 * * * *").with(catching(CatchUp::All(5))).taking(1),
    ];
    let mut site = Site::start(&["a"], lines).await;
    site.shut_down("a").await;
    site.stage().starts.clear();
    site.memory.step_clock(DAY);
    assert!(site.status("nightly").await.overdue_since.is_some());
    site.add("a").await;
    wait(8).await;
    let counts = ["default", "nightly", "latest", "all"].map(|job| site.starts(job).len());
    assert_eq!(counts, [1, 0, 1, 5]);
    assert!(site.starts("all").iter().all(|start| start.abreast == 1));
    assert!(site.starts("all").is_sorted_by_key(|start| start.tick));
    assert!((60..=68).contains(&site.starts("often").len()));
    assert_eq!(site.outcomes("nightly").await, [Outcome::Missed]);
    assert!(site.status("nightly").await.overdue_since.is_some());
    assert_eq!(site.status("default").await.overdue_since, None);
    assert_eq!(site.audit("all", 3600).await[&Outcome::Missed], 19);
    // A hundred entries stand for its 1,439 missed ticks.
    assert_eq!(site.audit("default", 60).await[&Outcome::Missed], 100);
}

#[tokio::test(start_paused = true)]
async fn a_clock_set_a_year_ahead_and_back_stalls_nothing_and_repeats_nothing() {
    let site = Site::start(&["a", "b"], [line("job", EVERY_TEN_SECONDS)]).await;
    wait(30).await;
    site.memory.step_clock(365 * DAY);
    wait(100).await;
    assert_eq!(site.starts("job").len(), 3 + 6 + 10);
    site.memory.step_clock(-365 * DAY);
    wait(30).await;
    assert_eq!(site.starts("job").len(), 19 + 3);
    // The ticks that ran while the clock was ahead come round again, and are passed over.
    site.memory.step_clock(365 * DAY - 100);
    wait(70).await;
    assert_eq!(site.starts("job").len(), 22);
    wait(30).await;
    assert_eq!(site.starts("job").len(), 25);
}

#[tokio::test(start_paused = true)]
async fn a_crontab_that_was_activated_while_the_clock_was_ahead_goes_on() {
    let mut site = Site::start(&[], [line("job", EVERY_TEN_SECONDS)]).await;
    site.memory.step_clock(365 * DAY);
    site.add("a").await;
    wait(3).await;
    site.memory.step_clock(-365 * DAY);
    wait(30).await;
    assert_eq!(site.audit("job", 10).await, [(Outcome::Succeeded, 3)].into());
}

#[tokio::test(start_paused = true)]
async fn nothing_stays_stuck_when_the_store_fails_at_any_step_of_a_run() {
    let late = Fault::LateRequests(Duration::from_millis(1500));
    let faults = [Fault::Unreachable, Fault::Silent, Fault::LostReplies, late];
    // Just before the claim, during the run, and just before its end.
    for (fault, at) in faults.into_iter().flat_map(|it| [7490, 8000, 9490].map(|at| (it, at))) {
        for outage in [3, 25] {
            let site = Site::start(&["a", "b"], [line("job", EVERY_TEN_SECONDS).taking(2)]).await;
            tokio::time::sleep(Duration::from_millis(at)).await;
            site.host("a").fail(fault);
            wait(outage).await;
            site.host("a").heal();
            tokio::time::sleep(Duration::from_millis(53_000 - at) - seconds(outage)).await;
            let counts = site.audit("job", 10).await;
            assert_eq!(counts, [(Outcome::Succeeded, 5)].into(), "{fault:?} at {at} for {outage}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_run_outlasts_its_lease_and_its_outcome_replaces_unknown() {
    let site = Site::start(&["a", "b"], [line("backup", NEVER_SOON).taking(60)]).await;
    site.cron().run(&name("backup"), &name("tester")).await.unwrap();
    wait(1).await;
    assert_eq!(site.outcomes("backup").await, [Outcome::Running]);
    site.host("a").fail(Fault::Silent);
    wait(20).await;
    assert_eq!(site.outcomes("backup").await, [Outcome::Unknown]);
    wait(60).await;
    site.host("a").heal();
    wait(20).await;
    let [run] = &site.runs("backup").await[..] else { panic!("one tick") };
    assert_eq!((run.outcome, run.duration), (Outcome::Succeeded, Some(seconds(60))));
    assert_eq!(site.starts("backup").len(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_job_that_forbids_overlap_is_stopped_before_another_node_runs_it() {
    let options = Options { overlap: Overlap::Skip, ..Options::default() };
    let site = Site::start(&["a", "b"], [line("job", EVERY_SECOND).with(options).taking(99)]).await;
    site.host("a").fail(Fault::Silent);
    wait(20).await;
    site.host("a").heal();
    wait(20).await;
    let starts = site.starts("job");
    assert_eq!(
        Vec::from_iter(starts.iter().map(|it| (&*it.node, it.abreast))),
        [("a", 1), ("b", 1)]
    );
    let counts = site.audit("job", 1).await;
    assert_eq!((counts[&Outcome::Cancelled], counts[&Outcome::Running]), (1, 1));
}

#[tokio::test(start_paused = true)]
async fn a_run_whose_node_dies_is_run_again_only_if_the_job_asks() {
    for rerun in [false, true] {
        let job = line("job", NEVER_SOON).with(Options { rerun, ..Options::default() }).taking(5);
        let mut site = Site::start(&["a", "b"], [job]).await;
        site.cron().run(&name("job"), &name("tester")).await.unwrap();
        wait(1).await;
        site.kill("a");
        wait(30).await;
        let [run] = &site.runs("job").await[..] else { panic!("one tick") };
        let attempts: Vec<_> = run.earlier.iter().chain([run]).map(|it| it.outcome).collect();
        assert_eq!(attempts, [Outcome::Unknown, Outcome::Succeeded][..1 + usize::from(rerun)]);
    }
}

#[tokio::test(start_paused = true)]
async fn ticks_in_lost_history_are_unknown_and_do_not_run_again() {
    for announced in [true, false] {
        let site = Site::start(&["a", "b"], [line("job", EVERY_SECOND)]).await;
        let backup = site.memory.snapshot();
        wait(10).await;
        site.memory.restore(&backup);
        if announced {
            site.memory.host().store().restored().await.unwrap();
        }
        wait(60).await;
        let counts = site.audit("job", 1).await;
        assert!((10..=12).contains(&counts[&Outcome::Unknown]), "{counts:?}");
        assert!(counts[&Outcome::Succeeded] >= 60, "{counts:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_rerun_in_lost_history_is_not_run_again() {
    let options = Options { rerun: true, ..Options::default() };
    let mut site =
        Site::start(&["a", "b"], [line("job", NEVER_SOON).with(options).taking(5)]).await;
    site.cron().run(&name("job"), &name("tester")).await.unwrap();
    wait(1).await;
    site.kill("a");
    let backup = site.memory.snapshot();
    wait(30).await;
    site.memory.restore(&backup);
    site.memory.host().store().restored().await.unwrap();
    wait(60).await;
    assert_eq!(site.starts("job").len(), 2);
    let [run] = &site.runs("job").await[..] else { panic!("one tick") };
    assert_eq!((run.attempt, run.outcome), (2, Outcome::Unknown));
}

#[tokio::test(start_paused = true)]
async fn a_damaged_record_costs_its_job_no_more_than_a_tick() {
    use tenure::records::{Answer, Commit, Request, Scan, Write};

    let site = Site::start(&["a"], [line("job", EVERY_SECOND)]).await;
    let cluster = cluster(&site.memory.host());
    for prefix in ["cron/job/", "cron/book", "cron/head/in-force", "cron/head/seen"] {
        let found = cluster.records(Request::Scan(Scan::under(prefix))).await.unwrap();
        let Answer::Page(mut page) = found else { panic!("a page") };
        let writes = vec![Write::Put { key: page.records.remove(0).key, value: b"{".to_vec() }];
        cluster.records(Request::Commit(Commit { writes, ..Commit::default() })).await.unwrap();
        let before = site.starts("job").len();
        wait(10).await;
        assert!(site.starts("job").len() >= before + 9, "{prefix}");
    }
}
