//! Commits that race. Whatever their order, the result must be that of some order.

use std::sync::atomic::{AtomicBool, Ordering};

use futures_util::future::{join, join_all};

use super::{Bench, append, expecting, fenced, put, text, writing};
use crate::basis::Outcome;
use crate::conformance::bench::claim;
use crate::records::{Answer, Scan, Write};

const ROUNDS: usize = 12;
const RACERS: usize = 5;

/// Writes that keep a commit busy between its checks and its last write, so that a rival fits in.
fn padding() -> impl Iterator<Item = Write> {
    (0..100).map(|_| put("padding", ""))
}

fn winners(answers: &[Answer]) -> usize {
    answers.iter().filter(|answer| matches!(answer, Answer::Committed(_))).count()
}

pub async fn racing_updates_lose_no_count(bench: &Bench) {
    let count = async |_| {
        let mut done = 0;
        while done < ROUNDS {
            let old = bench.record("count").await;
            let longer = old.as_ref().map(text).unwrap_or_default() + "|";
            let update = writing([put("count", longer)]);
            done += winners(&[bench
                .commit(expecting("count", old.map(|it| it.version), update))
                .await]);
        }
    };
    join_all((0..RACERS).map(count)).await;
    assert_eq!(bench.record("count").await.map(|it| it.value.len()), Some(ROUNDS * RACERS));
}

pub async fn commits_that_exclude_each_other_never_both_apply(bench: &Bench) {
    for round in 0..ROUNDS {
        let [x, y] = ["x", "y"].map(|key| format!("{round}/{key}"));
        // Each writes only what the other expects to be absent.
        let slow = expecting(&y, None, writing(padding().chain([put(&x, "")])));
        let quick = expecting(&x, None, writing([put(&y, "")]));
        assert_eq!(winners(&join_all([slow, quick].map(|it| bench.commit(it))).await), 1);
    }
}

pub async fn an_append_and_a_put_never_take_the_same_key(bench: &Bench) {
    for round in 0..ROUNDS {
        let log = format!("{round}/");
        let first = format!("{log}{:016}", 1);
        let slow = expecting(&first, None, writing(padding().chain([put(&first, "")])));
        let quick = writing([append(&log, "", 2)]);
        let answers = join_all([slow, quick].map(|it| bench.commit(it))).await;
        assert_eq!(bench.under(&log).await.len(), winners(&answers));
    }
}

pub async fn an_update_never_survives_the_deletion_of_its_range(bench: &Bench) {
    for _ in 0..ROUNDS {
        let version = bench.committed(writing([put("range/k", "old")])).await;
        let update = writing(padding().chain([put("range/k", "new")]));
        let update = bench.commit(expecting("range/k", Some(version), update));
        let (answer, _) =
            join(update, bench.committed(writing([Write::delete_under("range/")]))).await;
        // The update came first and was deleted, or came second and conflicted.
        assert_eq!(bench.record("range/k").await, None, "after {answer:?}");
    }
}

/// A reader that asks only for what is newer than it has seen must miss nothing.
pub async fn versions_rise_in_the_order_of_commits(bench: &Bench) {
    let write = async |racer: usize| {
        for round in 0..ROUNDS {
            let own = format!("{racer}.{round}");
            // Each names the keys in another order, which must not deadlock.
            let mut writes = ["x", "y", "z"].map(|key| put(&format!("same/{key}"), own.as_str()));
            writes.rotate_left(racer % 3);
            bench
                .committed(writing([put(&format!("own/{own}"), "")].into_iter().chain(writes)))
                .await;
            bench.committed(writing([append("log/", own, u32::MAX)])).await;
        }
    };
    let finished = AtomicBool::new(false);
    let follow = async |prefix| {
        let (mut scan, mut seen, mut last_look) = (Scan::under(prefix), 0, false);
        while !last_look {
            last_look = finished.load(Ordering::SeqCst);
            let fresh = bench.page(scan.clone()).await.records;
            seen += fresh.len();
            scan.newer_than = fresh.iter().map(|it| it.version).fold(scan.newer_than, Ord::max);
            let same = bench.under("same/").await;
            let whole = same.iter().all(|it| it.version == same[0].version && same.len() == 3);
            assert!(whole, "a scan saw part of a commit: {same:?}");
        }
        assert_eq!(seen, ROUNDS * RACERS, "under {prefix}");
    };
    let writers = async {
        join_all((0..RACERS).map(write)).await;
        finished.store(true, Ordering::SeqCst);
    };
    join(writers, join_all(["own/", "log/"].map(follow))).await;
    assert!(bench.under("log/").await.is_sorted_by(|one, next| one.version < next.version));
}

pub async fn nothing_is_written_under_a_token_once_a_newer_one_exists(bench: &Bench) {
    let mut holder = bench.join("holder").await;
    let mut token = holder.take("x").await;
    for _ in 0..ROUNDS {
        let mut successor = bench.join("successor").await;
        let write = || bench.commit(fenced("x", token, writing(padding())));
        assert_ne!(write().await, Answer::Fenced);
        let take_over = async {
            bench.end(holder.id(), None).await;
            loop {
                // A write in progress may hold the takeover off.
                if let Outcome::Granted(newer) = successor.bid(claim("x")).await {
                    return (newer, bench.record("padding").await);
                }
            }
        };
        let (_, (newer, at_takeover)) =
            join(join_all((0..RACERS).map(|_| write())), take_over).await;
        assert_eq!(write().await, Answer::Fenced);
        assert_eq!(bench.record("padding").await, at_takeover, "a write landed after the takeover");
        (holder, token) = (successor, newer);
    }
}
