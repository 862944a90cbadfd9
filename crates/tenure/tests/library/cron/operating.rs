//! What operators see and ask for.

use tenure::Error;
use tenure::cron::{Cancelled, Overlap};
use tenure::node::Progress;
use tenure::records::{Answer, Request, Scan};

use super::*;

#[tokio::test(start_paused = true)]
async fn a_paused_job_skips_its_ticks_and_can_be_run_by_hand() {
    let mut site = Site::start(&["a"], [line("job", EVERY_TEN_SECONDS)]).await;
    let (cron, job, by) = (site.cron(), name("job"), name("tester"));
    cron.pause(&job, &by).await.unwrap();
    wait(10).await;
    let asked = cron.run(&job, &by).await.unwrap();
    wait(1).await;
    let status = site.status("job").await;
    assert!(
        status.paused && status.last_scheduled == Some(asked) && status.last_success > Some(asked)
    );
    // With no node there to see the end of the pause.
    site.shut_down("a").await;
    wait(10).await;
    cron.resume(&job, &by).await.unwrap();
    site.add("a").await;
    wait(10).await;
    assert_eq!(site.outcomes("job").await, [Outcome::Skipped, Outcome::Succeeded].repeat(2));
    assert_eq!(cron.pause(&name("typo"), &by).await, Err(Error::NoSuchJob(name("typo"))));
    let events = cluster(&site.memory.host()).controller().unwrap().events(99).await.unwrap();
    assert!(events.iter().any(|event| event.text == "tester asked to pause the job 'job'"));
}

#[tokio::test(start_paused = true)]
async fn a_cancelled_run_is_stopped_and_not_retried() {
    let options = Options { retries: 2, rerun: true, ..Options::default() };
    let site =
        Site::start(&["a", "b"], [line("job", EVERY_TEN_SECONDS).with(options).taking(99)]).await;
    let (cron, job, by) = (site.cron(), name("job"), name("tester"));
    assert_eq!(cron.cancel(&job, None, &by).await, Ok(Cancelled::default()));
    wait(30).await;
    assert_eq!(cron.cancel(&job, Some(site.starts("job")[1].tick), &by).await.unwrap().count, 1);
    wait(1).await;
    assert_eq!(
        site.outcomes("job").await,
        [Outcome::Running, Outcome::Cancelled, Outcome::Running]
    );
    assert_eq!(cron.cancel(&job, None, &by).await.unwrap().count, 2);
    wait(5).await;
    assert_eq!(site.outcomes("job").await, [Outcome::Cancelled; 3]);
    assert_eq!((site.starts("job").len(), site.stage().hooks.len()), (3, 0));
}

#[tokio::test(start_paused = true)]
async fn a_drain_moves_the_jobs_at_once_and_ends_with_the_last_run() {
    let site = Site::start(&["a", "b"], [line("job", EVERY_TEN_SECONDS).taking(25)]).await;
    wait(10).await;
    let controller = cluster(&site.memory.host()).controller().unwrap();
    let ticket = controller.order(&Order::Drain(name("a")), &name("tester")).await.unwrap();
    assert!(matches!(ticket.wait(seconds(20)).await, Ok(Progress::Pending(_))));
    assert_eq!(ticket.wait(seconds(5)).await, Ok(Progress::Done));
    assert_eq!(Vec::from_iter(site.starts("job").iter().map(|it| &*it.node)), ["a", "b", "b"]);
}

#[tokio::test(start_paused = true)]
async fn a_stopping_node_lets_its_runs_finish_up_to_a_limit() {
    let lines = [line("long", NEVER_SOON).taking(999), line("short", NEVER_SOON).taking(20)];
    let mut site = Site::start(&["a"], lines).await;
    for job in ["long", "short"] {
        site.cron().run(&name(job), &name("tester")).await.unwrap();
    }
    wait(1).await;
    let since = tokio::time::Instant::now();
    site.shut_down("a").await;
    assert_eq!(since.elapsed().as_secs(), 60);
    assert_eq!(site.outcomes("short").await, [Outcome::Succeeded]);
    assert_eq!(site.runs("long").await[0].reason.as_deref(), Some("its node shut down"));
}

#[tokio::test(start_paused = true)]
async fn history_and_output_are_bounded() {
    let idle = (0..4999).map(|n| line(&format!("idle-{n}"), NEVER_SOON));
    let site = Site::start(&["a"], idle.chain([line("job", EVERY_SECOND)])).await;
    wait(40).await;
    assert_eq!(site.audit("job", 1).await, [(Outcome::Succeeded, 20)].into());
    let stored =
        cluster(&site.memory.host()).records(Request::Scan(Scan::under("cron/run/"))).await;
    assert!(matches!(stored, Ok(Answer::Page(page)) if page.records.len() == 20));

    let tail = "é".repeat(Exit::OUTPUT_BYTES / 2 - 1) + "!";
    let long = Exit::success().with_output("é".repeat(9999) + &tail);
    assert_eq!(long, Exit::success().with_output(tail));
}

#[tokio::test(start_paused = true)]
async fn local_jobs_share_the_bound_on_history() {
    let local = Options { local: true, ..Options::default() };
    let idle = (0..1249).map(|n| line(&format!("idle-{n}"), NEVER_SOON));
    let lines = idle.chain([line("job", EVERY_SECOND)]).map(|it| it.with(local.clone()));
    let site = Site::start(&["a", "b"], lines).await;
    wait(60).await;
    assert_eq!(site.runs("job").await.len(), 2 * 100_000 / 2500);
}

#[tokio::test(start_paused = true)]
async fn the_last_node_to_stop_is_not_listed_and_is_given_no_run() {
    let mut site = Site::start(&["a"], [line("job", NEVER_SOON)]).await;
    let (cron, job) = (site.cron(), name("job"));
    assert_eq!(cron.list().await.unwrap().nodes.len(), 1);
    site.shut_down("a").await;
    assert_eq!(cron.list().await.unwrap().nodes, []);
    assert_eq!(site.status("job").await.node, None);
    let refusal = Error::Job(job.clone(), "has no node that can run it");
    assert_eq!(cron.run(&job, &name("tester")).await, Err(refusal));
}

#[tokio::test(start_paused = true)]
async fn a_run_that_outlives_every_node_is_shown_as_unknown() {
    let mut site = Site::start(&["a"], [line("job", NEVER_SOON).taking(99)]).await;
    site.cron().run(&name("job"), &name("tester")).await.unwrap();
    wait(1).await;
    assert_eq!(site.status("job").await.running, 1);
    site.kill("a");
    wait(30).await;
    assert_eq!(site.status("job").await.running, 0);
    assert_eq!(site.outcomes("job").await, [Outcome::Unknown]);
}

#[tokio::test(start_paused = true)]
async fn a_run_is_refused_until_a_node_has_taken_up_a_restored_store() {
    let mut site = Site::start(&["a"], [line("job", NEVER_SOON)]).await;
    site.kill("a");
    site.memory.host().store().restored().await.unwrap();
    let (cron, job, by) = (site.cron(), name("job"), name("tester"));
    let refusal = "cannot start until the store's pause is over; try again";
    assert_eq!(cron.run(&job, &by).await, Err(Error::Job(job.clone(), refusal)));
    site.add("a").await;
    wait(30).await;
    cron.run(&job, &by).await.unwrap();
    wait(1).await;
    assert_eq!(site.outcomes("job").await, [Outcome::Succeeded]);
}

#[tokio::test(start_paused = true)]
async fn a_node_that_was_down_finds_its_local_job_paused_or_resumed() {
    let job = line("job", EVERY_SECOND).with(Options { local: true, ..Options::default() });
    let mut site = Site::start(&["a", "b"], [job]).await;
    let (cron, job, by) = (site.cron(), name("job"), name("tester"));
    for (pauses, down) in [(true, &["b"][..]), (false, &["b"]), (true, &["a", "b"])] {
        for label in down {
            site.shut_down(label).await;
        }
        wait(2).await;
        if pauses { cron.pause(&job, &by).await } else { cron.resume(&job, &by).await }.unwrap();
        site.stage().starts.clear();
        for label in down {
            site.add(label).await;
        }
        wait(3).await;
        let nodes: BTreeSet<_> = site.starts("job").into_iter().map(|start| start.node).collect();
        assert_eq!(nodes.len(), if pauses { 0 } else { 2 });
    }
}

#[tokio::test(start_paused = true)]
async fn a_cancellation_names_the_runs_that_may_have_outlasted_their_node() {
    let plain = Options::default();
    for (options, may_go_on) in [
        (plain.clone(), true),
        (Options { timeout: Some(seconds(99)), ..plain.clone() }, true),
        (Options { timeout: Some(seconds(5)), ..plain.clone() }, false),
        (Options { overlap: Overlap::Skip, ..plain }, false),
    ] {
        let job = line("job", NEVER_SOON).with(options).taking(99);
        let mut site = Site::start(&["a", "b"], [job]).await;
        let (cron, job, by) = (site.cron(), name("job"), name("tester"));
        let tick = cron.run(&job, &by).await.unwrap();
        wait(1).await;
        site.kill("a");
        wait(30).await;
        let Cancelled { count, out_of_reach } = cron.cancel(&job, None, &by).await.unwrap();
        let found = Vec::from_iter(out_of_reach.into_iter().map(|run| (run.scheduled, run.node)));
        assert_eq!(found, Vec::from_iter(may_go_on.then(|| (tick, Some(name("a"))))));
        assert_eq!(count, 0);
    }
}
