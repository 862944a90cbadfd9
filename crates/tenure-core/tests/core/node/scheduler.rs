use std::sync::Arc;
use std::time::Duration;

use jiff::tz::TimeZone;
use tenure_core::LeaseConfig;
use tenure_core::basis::StoreError;
use tenure_core::cron::{JobOrder, JobSpec, Jobs, Options, Replica, Schedule, Scheduler, Step};
use tenure_core::records::{Answer, Request};

use super::{Site, id, name, token};

const STEP: Duration = Duration::from_millis(50);

/// The scheduler of the only node, with `count` jobs.
fn seated(site: &mut Site, count: usize, fields: &str) -> Scheduler {
    let schedule = Schedule::parse(fields, TimeZone::UTC).unwrap();
    let job = |nth| JobSpec {
        name: name(&format!("j{nth}")),
        when: schedule.clone().into(),
        options: Options::default(),
        revision: 0,
    };
    let mut scheduler = Scheduler::new(id(1), name("a"), LeaseConfig::default());
    scheduler.configure(Some(Arc::new(Jobs::new((0..count).map(job).collect()).unwrap())));
    scheduler.handle_presence(Some(token(1)));
    let mut agent = site.node(1, "a", &[]);
    agent.update(0, |report| report.crontab = scheduler.report());
    site.settle(&mut agent);
    site.term(1, "a", &[]);
    scheduler
}

/// Runs it for `seconds`, with `answer` as the store. Returns the job of each start.
fn drive(
    site: &mut Site,
    scheduler: &mut Scheduler,
    seconds: u32,
    mut answer: impl FnMut(&mut Site, Request, Duration) -> Result<Answer, StoreError>,
) -> Vec<String> {
    let mut starts = Vec::new();
    for _ in 0..seconds * 20 {
        (site.now, site.wall) = (site.now + STEP, site.wall + 50_000);
        if let Some(outgoing) = scheduler.poll_request(site.now) {
            let (wall, patience) = (site.wall, outgoing.deadline.since(site.now));
            let result = answer(site, outgoing.request, patience);
            site.wall = wall + 1;
            scheduler.handle_answer(site.now, result);
        }
        while let Some(Step::Start(start)) = scheduler.poll_step(site.now) {
            starts.push(start.job.to_string());
        }
    }
    starts
}

/// Without the time that a request takes at other sites.
fn serve(site: &mut Site, request: Request) -> Answer {
    site.wall -= 100_000;
    site.serve(request)
}

#[test]
fn idle_jobs_cost_nothing_and_jobs_that_are_due_together_share_a_commit() {
    let traffic = |count, fields| {
        let (mut site, mut requests, mut commits) = (Site::new(), 0, 0);
        let mut scheduler = seated(&mut site, count, fields);
        drive(&mut site, &mut scheduler, 2, |site, request, _| Ok(serve(site, request)));
        let starts = drive(&mut site, &mut scheduler, 10, |site, request, _| {
            requests += 1;
            commits += usize::from(matches!(request, Request::Commit(_)));
            Ok(serve(site, request))
        });
        (requests, commits, starts.len())
    };
    assert_eq!([traffic(1, "@yearly"), traffic(2000, "@yearly")], [(40, 0, 0); 2]);
    assert!(matches!(traffic(100, "* * * * * *"), (_, 10, 1000)));
}

#[test]
fn a_store_that_reads_quickly_and_commits_slowly_stalls_nothing() {
    let mut site = Site::new();
    let mut scheduler = seated(&mut site, 1, "* * * * * *");
    let starts = drive(&mut site, &mut scheduler, 10, |site, request, patience| match request {
        Request::Commit(_) if patience < Duration::from_secs(3) => Err(StoreError::timed_out()),
        _ => Ok(serve(site, request)),
    });
    assert!(starts.len() >= 8, "{starts:?}");
}

#[test]
fn a_job_that_others_keep_changing_holds_up_no_other() {
    let mut site = Site::new();
    let mut scheduler = seated(&mut site, 2, "* * * * * *");
    let starts = drive(&mut site, &mut scheduler, 10, |site, request, _| {
        if let Request::Commit(_) = request {
            let mut replica = Replica::default();
            replica.mark_stale();
            while !replica.accept(serve(site, replica.request())).unwrap() {}
            if let Ok(order) = replica.prepare(&name("j0"), JobOrder::Resume) {
                serve(site, Request::Commit(order.commit));
            }
        }
        Ok(serve(site, request))
    });
    assert!(starts.len() >= 8 && starts.iter().all(|job| job == "j1"), "{starts:?}");
}
