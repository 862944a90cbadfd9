use std::time::Duration;

use futures_util::{FutureExt, StreamExt};
use tenure::memory::{Fault, Memory};
use tenure::{Election, Error, NameError};
use tokio::time::sleep;

use crate::{DURATION, cluster, is_idle, join, settle};

#[test]
fn groups_and_paths_are_checked() {
    assert_eq!(Election::new("/jobs"), Err(Error::Group));
    assert_eq!(Election::new(""), Err(Error::Name(NameError::Empty)));
    assert_eq!(Election::under("site", "jobs"), Err(Error::Path));
    for (path, lease) in
        [("", "jobs"), ("/", "/jobs"), ("/site", "/site/jobs"), ("/site/", "/site/jobs")]
    {
        assert_eq!(*Election::under(path, "jobs").unwrap().lease(), lease);
    }
}

#[tokio::test(start_paused = true)]
async fn statuses_alternate_and_the_gauge_follows() {
    let (memory, election) = (Memory::new(), Election::under("/site", "jobs").unwrap());
    let ((host, a), (_, b)) = (join(&memory, "a").await, join(&memory, "b").await);
    let (first, mut of_first) = a.stand(&election).unwrap();
    assert!(matches!(a.stand(&election), Err(Error::AlreadyWaiting(_))));
    let won = of_first.next().await.unwrap();
    assert!(won.leader && won.group == "jobs" && won.id == "a");
    let (second, mut of_second) = b.stand(&election).unwrap();
    sleep(DURATION).await;
    assert_eq!((first.gauge(), second.gauge()), (1, 0));
    assert!(of_second.next().now_or_never().is_none());

    host.fail(Fault::Silent);
    let taken = of_second.next().await.unwrap();
    assert!(taken.leader && taken.token > won.token);
    assert_eq!((first.gauge(), second.gauge()), (0, 1));
    let lost = of_first.next().now_or_never().unwrap().unwrap();
    assert_eq!((lost.leader, lost.token), (false, won.token));

    host.heal();
    drop((second, of_second));
    assert!(of_first.next().await.is_some_and(|again| again.leader && again.token > taken.token));
}

#[tokio::test(start_paused = true)]
async fn a_leader_lets_go_once_its_reader_has_handled_the_news() {
    let (memory, election) = (Memory::new(), Election::new("jobs").unwrap());
    let ((_, a), (_, b)) = (join(&memory, "a").await, join(&memory, "b").await);
    let (first, mut statuses) = a.stand(&election).unwrap();
    assert!(statuses.next().await.unwrap().leader);
    let (second, _) = b.stand(&election).unwrap();

    first.resign();
    assert!(!statuses.next().await.unwrap().leader);
    sleep(Duration::from_secs(1)).await;
    assert_eq!((first.is_leader(), second.is_leader()), (false, false));
    assert_eq!(statuses.next().await, None);
    settle().await;
    assert!(second.is_leader());
    drop(second);
    settle().await;
    assert!(is_idle(&memory, "jobs").await);
}

#[tokio::test(start_paused = true)]
async fn an_observer_follows_the_leader_and_its_value_without_standing() {
    let (memory, election) = (Memory::new(), Election::new("jobs").unwrap());
    let host = memory.host();
    let mut leaders = cluster(&host).follow(&election).unwrap();
    let mut next = async || leaders.next().await.unwrap().map(|it| it.map(|grant| grant.value));
    assert_eq!(next().await, Ok(None));

    let (candidate, _) = join(&memory, "a").await.1.stand(&election).unwrap();
    assert_eq!(next().await, Ok(Some(None)));
    candidate.term().unwrap().publish("127.0.0.1:80").await.unwrap();
    assert_eq!(next().await, Ok(Some(Some("127.0.0.1:80".to_owned()))));
    assert!(cluster(&host).lease(&election).await.unwrap().unwrap().standbys.is_empty());

    host.fail(Fault::Unreachable);
    assert!(next().await.is_err());
    host.heal();
    drop(candidate);
    assert_eq!(next().await, Ok(None));
}
