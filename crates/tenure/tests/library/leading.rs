use std::sync::Mutex;
use std::time::Duration;

use tenure::memory::{Fault, Memory};
use tenure::{Error, Successor, Term};
use tokio::time::{Instant, sleep};

use crate::{DURATION, cluster, is_idle, join, owner, settle};

#[tokio::test(start_paused = true)]
async fn a_task_that_ends_by_itself_releases_and_returns() {
    let memory = Memory::new();
    let (_, a) = join(&memory, "a").await;
    assert_eq!(a.lead("x", |term| async move { term.is_valid() }).await, Ok(true));
    assert!(is_idle(&memory, "x").await);
}

#[tokio::test(start_paused = true)]
async fn a_task_is_warned_then_dropped_at_the_loss_then_run_again() {
    struct Note<'a>(&'a Mutex<Vec<Duration>>, Instant);
    impl Drop for Note<'_> {
        fn drop(&mut self) {
            self.0.lock().unwrap().push(self.1.elapsed());
        }
    }
    let (host, a) = join(&Memory::new(), "a").await;
    let (times, start, mut first) = (Mutex::default(), Instant::now(), None);
    let output = a.lead("x", |term: Term| {
        let (first, host, times) = (*first.get_or_insert(term.token()), &host, &times);
        async move {
            if term.token() > first {
                return "second term";
            }
            let _dropped = Note(times, start);
            host.fail(Fault::Silent);
            term.stopping().await;
            drop(Note(times, start));
            tokio::spawn({
                let host = host.clone();
                async move { (sleep(DURATION).await, host.heal()) }
            });
            std::future::pending().await
        }
    });
    assert_eq!(output.await, Ok("second term"));
    assert_eq!(*times.lock().unwrap(), [DURATION * 69 / 100, DURATION * 99 / 100]);
}

#[tokio::test(start_paused = true)]
async fn a_task_takes_no_step_after_a_suspend() {
    let (host, a) = join(&Memory::new(), "a").await;
    let mut terms = 0;
    let output = a.lead("x", |_| {
        terms += 1;
        let (term, host) = (terms, &host);
        async move {
            if term == 1 {
                host.jump_clock(DURATION);
                tokio::task::yield_now().await;
            }
            term
        }
    });
    assert_eq!(output.await, Ok(2));
}

#[tokio::test(start_paused = true)]
async fn a_handover_waits_for_the_task_and_its_workers() {
    let memory = Memory::new();
    let ((_, a), (_, b)) = (join(&memory, "a").await, join(&memory, "b").await);
    let task = |term: Term| async move {
        let worker = term.worker();
        term.stopping().await;
        sleep(Duration::from_secs(1)).await;
        tokio::spawn(async move { (sleep(Duration::from_secs(2)).await, drop(worker)) });
    };
    let leader = tokio::spawn(async move { a.lead("x", task).await });
    settle().await;
    let standby = b.stand_by("x").unwrap();
    settle().await;

    let start = Instant::now();
    let operator = cluster(&memory.host());
    let (moved, guard) = tokio::join!(operator.hand_over("x", &Successor::Next), async {
        (standby.granted().await.unwrap(), start.elapsed())
    });
    assert_eq!((moved.unwrap().unwrap().token, guard.1), (guard.0.token(), Duration::from_secs(3)));
    drop(guard);
    settle().await;
    assert_eq!(owner(&memory, "x").await.as_deref(), Some("a"));
    assert!(!leader.is_finished());
}

#[tokio::test(start_paused = true)]
async fn releasing_the_name_ends_the_leading() {
    let (_, a) = join(&Memory::new(), "a").await;
    let release = async { (settle().await, a.release("x").await.unwrap()) };
    let (led, _) = tokio::join!(a.lead("x", |_| std::future::pending::<()>()), release);
    assert!(matches!(led, Err(Error::Cancelled(_))));
}
