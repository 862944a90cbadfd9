//! What each option of a job does.

use tenure::Error;
use tenure::cron::{CatchUp, Overlap, StopCause};

use super::*;

#[tokio::test(start_paused = true)]
async fn a_retry_prefers_another_node_and_the_hook_follows_the_last() {
    let job = line("job", NEVER_SOON).with(Options { retries: 3, ..Options::default() });
    let site = Site::start(&["a", "b", "c"], [job]).await;
    let nodes = || site.stage().starts.drain(..).map(|start| start.node).collect::<Vec<_>>();
    site.stage().broken = vec!["a"];
    site.cron().run(&name("job"), &name("tester")).await.unwrap();
    wait(20).await;
    assert_eq!(nodes(), ["a", "b"]);
    let [run] = &site.runs("job").await[..] else { panic!("one tick") };
    assert_eq!((run.outcome, run.attempt, run.manual), (Outcome::Succeeded, 2, true));
    assert_eq!((run.earlier[0].status, &*run.earlier[0].output), (Some(3), "no disk"));
    assert_eq!(site.stage().hooks, []);

    site.stage().broken = vec!["a", "b", "c"];
    site.cron().run(&name("job"), &name("tester")).await.unwrap();
    wait(6).await;
    assert_eq!(site.outcomes("job").await, [Outcome::Succeeded, Outcome::Waiting]);
    wait(2).await;
    assert_eq!(nodes(), ["a", "b", "c", "a"]);
    assert_eq!(site.outcomes("job").await, [Outcome::Succeeded, Outcome::Failed]);
    assert_eq!(Vec::from_iter(site.stage().hooks.iter().map(|it| it.attempt)), [4]);
}

#[tokio::test(start_paused = true)]
async fn overlap_is_allowed_skipped_or_waited_out() {
    let lines = [Overlap::Allow, Overlap::Skip, Overlap::Wait].map(|overlap| {
        let options = Options { overlap, lateness: seconds(1), ..Options::default() };
        line(&format!("{overlap:?}"), EVERY_TEN_SECONDS).with(options).taking(24)
    });
    let site = Site::start(&["a", "b"], lines).await;
    wait(60).await;
    let ticks = |job| {
        let starts = site.starts(job);
        Vec::from_iter(starts.iter().map(|it| (it.tick.as_second() % 100, it.abreast)))
    };
    assert_eq!(ticks("Allow"), [(10, 1), (20, 2), (30, 3), (40, 3), (50, 3), (60, 3)]);
    assert_eq!(ticks("Skip"), [(10, 1), (40, 1)]);
    assert_eq!(ticks("Wait"), [(10, 1), (30, 1), (50, 1)]);
    assert_eq!(site.audit("Skip", 10).await[&Outcome::Skipped], 4);
    assert_eq!(site.audit("Wait", 10).await[&Outcome::Skipped], 2);
}

#[tokio::test(start_paused = true)]
async fn a_run_that_times_out_is_told_and_then_dropped() {
    let mut site = Site::start(&[], []).await;
    let told = Arc::new(Mutex::new(None));
    let (heard, when) = (told.clone(), Schedule::parse(NEVER_SOON, TimeZone::UTC).unwrap());
    let deaf = Job::new("deaf", when.clone(), move |run: Run| {
        let heard = heard.clone();
        async move {
            *heard.lock().unwrap() = Some(run.stopping().await);
            std::future::pending::<()>().await;
        }
    });
    let deaf = deaf.unwrap().options(Options { timeout: Some(seconds(5)), ..Options::default() });
    let wild = Job::new("wild", when, |run: Run| async move { assert_eq!(run.attempt(), 0) });
    site.add_with("a", Crontab::new([deaf.unwrap(), wild.unwrap()]).unwrap()).await;
    wait(2).await;
    for job in ["deaf", "wild"] {
        site.cron().run(&name(job), &name("tester")).await.unwrap();
    }
    wait(20).await;
    assert_eq!(*told.lock().unwrap(), Some(StopCause::TimedOut));
    let run = site.runs("deaf").await.remove(0);
    assert_eq!((run.outcome, run.duration.unwrap().as_secs()), (Outcome::TimedOut, 15));
    assert_eq!(site.runs("wild").await[0].reason.as_deref(), Some("it panicked"));
}

#[tokio::test(start_paused = true)]
async fn jitter_delays_each_job_by_its_own_part() {
    let options = Options { jitter: seconds(5), ..Options::default() };
    let lines = (0..20).map(|n| line(&format!("job-{n}"), EVERY_TEN_SECONDS).with(options.clone()));
    let site = Site::start(&["a"], lines).await;
    wait(14).await;
    let runs = site.cron().runs(None, 100).await.unwrap();
    let delay =
        |run: &RunRecord| run.started.unwrap().as_millisecond() - run.scheduled.as_millisecond();
    let delays: BTreeSet<_> = runs.iter().map(delay).collect();
    assert!(runs.len() == 20 && delays.len() > 15, "{delays:?}");
    assert!(delays.iter().all(|delay| (0..5010).contains(delay)), "{delays:?}");
}

#[tokio::test(start_paused = true)]
async fn a_job_runs_only_on_a_node_with_its_labels() {
    let options = Options { labels: [(name("host"), name("b"))].into(), ..Options::default() };
    let mut site = Site::start(&["a", "b"], [line("job", EVERY_TEN_SECONDS).with(options)]).await;
    wait(20).await;
    site.shut_down("b").await;
    wait(80).await;
    assert_eq!(Vec::from_iter(site.starts("job").iter().map(|it| &*it.node)), ["b", "b"]);
    assert_eq!(site.status("job").await.node, None);
    assert_eq!(site.audit("job", 10).await[&Outcome::Missed], 2);
}

#[tokio::test(start_paused = true)]
async fn local_jobs_run_on_every_node_and_at_start_jobs_once_a_start() {
    let local =
        line("local", EVERY_TEN_SECONDS).with(Options { local: true, ..Options::default() });
    let mut site = Site::start(&["a", "b"], [local, line("boot", "@reboot")]).await;
    let nodes = |site: &Site, job| {
        let mut nodes: Vec<_> = site.starts(job).into_iter().map(|start| start.node).collect();
        nodes.sort();
        nodes.concat()
    };
    wait(10).await;
    // The version that b is left with is not in force, which is nothing to its local jobs.
    site.lines.push(line("other", NEVER_SOON));
    site.reload("a");
    wait(10).await;
    assert_eq!((nodes(&site, "local"), nodes(&site, "boot")), ("aabb".into(), "ab".into()));
    assert_eq!(site.runs("local").await.len(), 4);
    assert_eq!(site.cron().list().await.unwrap().jobs.len(), 5);
    site.shut_down("b").await;
    site.add("b").await;
    wait(3).await;
    assert_eq!(nodes(&site, "boot"), "abb");
}

#[tokio::test(start_paused = true)]
async fn a_shadow_tells_of_each_tick_and_runs_and_stores_nothing() {
    let mut site = Site::start(&[], [line("job", EVERY_TEN_SECONDS)]).await;
    site.add_with("a", site.crontab().shadow()).await;
    wait(20).await;
    let told: Vec<_> = site.stage().notices.iter().map(Notice::to_string).collect();
    let at = |time| format!("'job' for 2001-09-09T{time}Z: would run");
    assert_eq!(told, [at("01:46:50"), at("01:47:00")]);
    assert!(site.starts("job").is_empty());
    assert_eq!(site.cron().list().await.unwrap().version, None);
    site.reload("a");
    wait(10).await;
    assert_eq!(site.audit("job", 10).await, [(Outcome::Succeeded, 1)].into());
}

#[test]
fn jobs_that_cannot_work_are_refused() {
    let job = |name: &str| Job::new(name, When::Start, |_| async {});
    let flaw = |result: Result<Job, Error>| result.err().unwrap().to_string();
    assert!(flaw(job(&"x".repeat(201))).ends_with("has a name of more than 200 bytes"));
    for options in [
        Options { catch_up: CatchUp::All(0), ..Options::default() },
        Options { timeout: Some(Duration::ZERO), ..Options::default() },
        Options { jitter: Duration::MAX, ..Options::default() },
    ] {
        assert!(flaw(job("x").unwrap().options(options)).starts_with("the job 'x' "));
    }
    let twice = Crontab::new([job("x").unwrap(), job("x").unwrap()]);
    assert_eq!(twice.err(), Some(Error::Job(name("x"), "is given twice")));
}

#[tokio::test(start_paused = true)]
async fn only_so_many_retries_wait_and_a_failure_beyond_them_is_final() {
    let (retry_delay, lateness) = (seconds(3600), seconds(600));
    let options = Options { retries: 5, retry_delay, lateness, ..Options::default() };
    // One failure after another, and then 150 at once.
    for at_once in [false, true] {
        let site = Site::start(&["a"], [line("job", EVERY_SECOND).with(options.clone())]).await;
        site.stage().broken = vec!["a"];
        if at_once {
            site.memory.step_clock(150);
        }
        wait(if at_once { 5 } else { 155 }).await;
        let counts = site.audit("job", 1).await;
        let count = |outcome| counts.get(&outcome).copied().unwrap_or_default();
        let (failed, dropped) = (count(Outcome::Failed), count(Outcome::Cancelled));
        assert_eq!((count(Outcome::Waiting), failed + dropped), (100, 55), "{counts:?}");
        assert_eq!((site.stage().hooks.len(), dropped > 0), (failed, at_once));
        let runs = site.runs("job").await;
        let explained = runs.iter().filter_map(|run| run.reason.as_deref());
        assert_eq!(Vec::from_iter(explained), ["too many retries were waiting"; 55]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_hook_counts_as_part_of_a_run_that_must_not_overlap() {
    // With a retry the hook runs on b, and the next tick is a's.
    for (overlap, retries, next) in
        [(Overlap::Skip, 0, 40), (Overlap::Skip, 1, 40), (Overlap::Wait, 1, 30)]
    {
        let job = line("job", EVERY_TEN_SECONDS);
        let job = job.with(Options { overlap, retries, ..Options::default() });
        let site = Site::start(&["a", "b"], [Line { hook_takes: seconds(24), ..job }]).await;
        site.stage().broken = vec!["a", "b"];
        wait(12).await;
        assert_eq!(site.outcomes("job").await, [Outcome::Failed]);
        site.stage().broken.clear();
        wait(30).await;
        let second = site.starts("job").into_iter().filter(|it| it.attempt == 1).nth(1).unwrap();
        assert_eq!(second.tick.as_second() - site.starts("job")[0].tick.as_second() + 10, next);
        assert_eq!(site.audit("job", 10).await[&Outcome::Skipped] as i64, next / 10 - 2);
    }
}

#[tokio::test(start_paused = true)]
async fn a_hook_whose_node_dies_holds_up_nothing() {
    let options = Options { overlap: Overlap::Skip, ..Options::default() };
    let job = Line { hook_takes: seconds(50), ..line("job", EVERY_SECOND).with(options) };
    let mut site = Site::start(&["a", "b"], [job]).await;
    site.stage().broken = vec!["a"];
    wait(3).await;
    site.kill("a");
    wait(25).await;
    assert_eq!(site.outcomes("job").await.last(), Some(&Outcome::Succeeded));
    site.audit("job", 1).await;
}
