//! Changing the crontab, one node at a time.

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
    wait(3).await;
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
    site.memory.step_clock(8 * 24 * 3600);
    wait(3).await;
    let forgotten = site.cron().runs(Some(&name("gone")), 1).await;
    assert_eq!(forgotten, Err(tenure::Error::NoSuchJob(name("gone"))));
}
