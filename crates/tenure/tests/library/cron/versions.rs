//! Changing the crontab, one node at a time.

use tenure::memory::Fault;

use super::*;

async fn in_force(site: &Site) -> String {
    let nodes = site.cron().list().await.unwrap().nodes;
    nodes.iter().filter(|node| node.in_force).map(|node| node.id.as_str()).collect()
}

#[tokio::test(start_paused = true)]
async fn history_stays_with_a_job_through_a_rolling_deploy_and_its_rollback() {
    let old = vec![line("edited", EVERY_SECOND), line("removed", EVERY_SECOND)];
    let new = vec![line("added", EVERY_SECOND), Line { revision: "new", ..old[0].clone() }];
    let mut site = Site::start(&["a", "b", "c"], old.clone()).await;
    let version = site.crontab().version();
    site.lines.reverse();
    assert_eq!(site.crontab().version(), version);

    for lines in [new, old] {
        site.lines = lines;
        for (label, having) in [("b", "b"), ("a", "ab"), ("c", "abc")] {
            if label == "a" {
                site.reload(label);
            } else {
                site.shut_down(label).await;
                site.add(label).await;
            }
            wait(5).await;
            assert_eq!(in_force(&site).await, having);
        }
    }
    assert_eq!(site.audit("edited", 1).await, [(Outcome::Succeeded, 32)].into());
    let mut revisions: Vec<_> = site.starts("edited").iter().map(|it| it.revision).collect();
    revisions.dedup();
    assert_eq!(revisions, ["", "new", ""]);
    // Neither was in the crontab for the other's fifteen seconds, so no tick of that time is due.
    assert_eq!(site.outcomes("removed").await, [Outcome::Succeeded; 17]);
    assert_eq!(site.outcomes("added").await, [Outcome::Succeeded; 15]);
}

#[tokio::test(start_paused = true)]
async fn neither_a_death_nor_a_restart_brings_an_old_crontab_back() {
    let mut site = Site::start(&["a", "b"], [line("job", EVERY_SECOND)]).await;
    let old = site.crontab();
    site.lines[0].revision = "new";
    site.reload("b");
    wait(2).await;
    site.kill("b");
    let before = site.starts("job").len();
    wait(15).await;
    site.shut_down("a").await;
    site.add_with("a", old.clone()).await;
    site.add_with("z", old.clone()).await;
    wait(25).await;
    assert_eq!((in_force(&site).await, site.starts("job").len()), (String::new(), before));
    assert_eq!(site.audit("job", 1).await[&Outcome::Missed], 30);
    assert!(site.status("job").await.overdue_since.is_some());

    assert_eq!(site.cron().activate(&name("z"), &name("tester")).await, Ok(old.version()));
    wait(2).await;
    assert_eq!(in_force(&site).await, "az");
    assert_eq!(site.status("job").await.overdue_since, None);
    site.audit("job", 1).await;
}

#[tokio::test(start_paused = true)]
async fn a_new_schedule_starts_at_its_activation_and_the_old_one_is_accounted_for() {
    let mut site =
        Site::start(&["a"], [line("job", EVERY_TEN_SECONDS), line("gone", "* * * * *")]).await;
    site.shut_down("a").await;
    wait(30).await;
    site.lines = vec![line("job", EVERY_SECOND)];
    site.add("a").await;
    // A node takes work, and so activates its crontab, a second after it starts.
    wait(4).await;
    assert_eq!(
        site.outcomes("job").await,
        [[Outcome::Missed; 3], [Outcome::Succeeded; 3]].concat()
    );
    assert_eq!(site.outcomes("gone").await, [Outcome::Missed]);
    assert_eq!(site.cron().list().await.unwrap().jobs.len(), 1);

    site.lines[0].revision = "new";
    site.reload("a");
    wait(3).await;
    assert_eq!(site.outcomes("gone").await, [Outcome::Missed]);
    site.memory.step_clock(8 * DAY);
    wait(3).await;
    let forgotten = site.cron().runs(Some(&name("gone")), 1).await;
    assert_eq!(forgotten, Err(tenure::Error::NoSuchJob(name("gone"))));
}

#[tokio::test(start_paused = true)]
async fn a_drained_nodes_crontab_comes_into_force_when_it_is_resumed() {
    for restarts in [false, true] {
        let mut site = Site::start(&["a", "b"], [line("job", EVERY_SECOND)]).await;
        let old = site.crontab();
        site.order(Order::Drain(name("a"))).await;
        site.lines[0].revision = "new";
        if restarts {
            site.shut_down("a").await;
            site.add("a").await;
        } else {
            site.reload("a");
        }
        wait(5).await;
        site.shut_down("b").await;
        site.add_with("b", old).await;
        wait(5).await;
        assert_eq!(in_force(&site).await, "b");
        site.order(Order::Resume(name("a"))).await;
        wait(2).await;
        assert_eq!(in_force(&site).await, "a");
        assert_eq!(site.audit("job", 1).await, [(Outcome::Succeeded, 16)].into());
    }
}

#[tokio::test(start_paused = true)]
async fn a_crontab_that_was_held_back_does_not_displace_a_later_one() {
    let mut site = Site::start(&["a", "b"], [line("job", EVERY_SECOND)]).await;
    site.order(Order::Drain(name("a"))).await;
    for (label, revision) in [("a", "new"), ("b", "newer")] {
        site.lines[0].revision = revision;
        site.reload(label);
        wait(5).await;
    }
    site.order(Order::Resume(name("a"))).await;
    wait(2).await;
    assert_eq!(in_force(&site).await, "b");
}

#[tokio::test(start_paused = true)]
async fn a_node_warns_of_a_job_that_its_crontab_leaves_without_a_node() {
    let options = Options { labels: [(name("host"), name("b"))].into(), ..Options::default() };
    let mut site = Site::start(&["b", "a"], [line("job", EVERY_SECOND).with(options)]).await;
    site.lines[0].revision = "new";
    for label in ["a", "b"] {
        site.reload(label);
        wait(5).await;
    }
    let mut notices = site.stage().notices.clone();
    notices.retain(|notice| matches!(notice, Notice::Unplaced { .. }));
    assert_eq!(notices, [Notice::Unplaced { job: name("job"), others: 0 }]);
    assert_eq!(site.audit("job", 1).await, [(Outcome::Succeeded, 12)].into());
}

#[tokio::test(start_paused = true)]
async fn a_tick_that_ran_while_an_activation_was_under_way_does_not_run_under_a_new_name() {
    let lines = |age| ["one", "two"].map(|job| line(&format!("{job}-{age}"), EVERY_SECOND));
    let mut site = Site::start(&["a", "b"], lines("old")).await;
    site.lines = lines("new").into();
    site.host("b").fail(Fault::LateRequests(Duration::from_millis(700)));
    site.reload("b");
    crate::settle().await;
    site.host("b").heal();
    wait(5).await;
    // Only a got to the third tick in time, and the second job was b's.
    assert_eq!(site.outcomes("one-old").await, [Outcome::Succeeded; 3]);
    assert_eq!(site.outcomes("two-old").await[2..], [Outcome::Missed]);
    let last = site.starts("one-old")[2].tick.as_second();
    for job in ["one-new", "two-new"] {
        assert_eq!(site.runs(job).await[0].scheduled.as_second(), last + 1);
    }
}

#[tokio::test(start_paused = true)]
async fn a_pause_and_history_are_kept_for_a_week_from_each_removal() {
    for local in [false, true] {
        let options = Options { local, ..Options::default() };
        let lines = ["ran", "idle"].map(|job| line(job, NEVER_SOON).with(options.clone()));
        let mut site = Site::start(&["a", "b"], lines.clone()).await;
        let (cron, by) = (site.cron(), name("tester"));
        cron.run(&name("ran"), &by).await.unwrap();
        for job in ["ran", "idle"] {
            cron.pause(&name(job), &by).await.unwrap();
        }
        let pass = async |site: &mut Site, lines: &[Line], days: i32| {
            site.lines = lines.to_vec();
            ["a", "b"].into_iter().for_each(|label| site.reload(label));
            wait(3).await;
            site.memory.step_clock(days * DAY);
            wait(3).await;
        };
        for _ in 0..2 {
            pass(&mut site, &lines, 10).await;
            site.shut_down("a").await;
            wait(3).await;
            site.add("a").await;
            pass(&mut site, &[], 6).await;
        }
        pass(&mut site, &lines, 0).await;
        let (listed, each) = (cron.list().await.unwrap().jobs, 1 + usize::from(local));
        assert_eq!(listed.iter().filter(|job| job.paused).count(), 2 * each);
        assert_eq!(site.outcomes("ran").await, [Outcome::Succeeded].repeat(each));
        pass(&mut site, &[], 8).await;
        assert_eq!(
            cron.runs(Some(&name("ran")), 1).await,
            Err(tenure::Error::NoSuchJob(name("ran")))
        );
        // The site's last check has to know that they were local.
        site.lines = lines.into();
    }
}
