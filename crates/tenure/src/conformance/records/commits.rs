//! What a commit changes, and when it changes nothing.

use std::time::Duration;

use futures_util::StreamExt;

use super::{Bench, append, delete, expecting, fenced, put, text, writing};
use crate::basis::{Call, Epoch};
use crate::conformance::bench::{LONG, name, profile};
use crate::records::{
    Answer, Commit, MAX_COMMIT_BYTES, MAX_KEY_BYTES, MAX_WRITES, PAGE_RECORDS, Request, Scan,
    Version, Window, Write,
};
use crate::{StoreErrorKind, Token};

pub async fn writes_apply_in_order_under_one_version(bench: &Bench) {
    let first = [put("a", "1"), put("a", "2"), put("b", "1"), delete("b", "d"), put("c", "1")];
    let version = bench.committed(writing(first)).await;
    let found = bench.under("").await;
    let found: Vec<_> = found.iter().map(|it| (it.key.as_str(), text(it), it.version)).collect();
    assert_eq!(found, [("a", "2".to_owned(), version), ("c", "1".to_owned(), version)]);

    let same_value = bench.committed(writing([put("a", "2")])).await;
    let removed = bench.committed(writing([Write::delete("a")])).await;
    let again = bench.committed(writing([put("a", "2")])).await;
    assert!(Version::default() < version && version < same_value);
    assert!(same_value < removed && removed < again, "a key that came back has an old version");
}

pub async fn one_failed_expectation_stops_the_whole_commit(bench: &Bench) {
    let create = expecting("a", None, writing([put("a", "old"), put("b", "old")]));
    let version = bench.committed(create.clone()).await;
    assert_eq!(bench.commit(create).await, Answer::Conflict, "a second copy applied");
    let before = bench.under("").await;
    let change = writing([put("a", "new"), Write::delete("b"), append("log/", "new", 1)]);
    let change = expecting("a", Some(version), change);
    let (older, newer) = (Some(Version(version.0 - 1)), Some(Version(version.0 + 1)));
    let absent = [("c", Some(version)), ("c", Some(Version::default())), ("", Some(version))];
    for (key, wrong) in [("b", None), ("b", older), ("b", newer)].into_iter().chain(absent) {
        let answer = bench.commit(expecting(key, wrong, change.clone())).await;
        assert_eq!(answer, Answer::Conflict, "expecting {wrong:?} of {key:?}");
        assert_eq!(bench.under("").await, before);
    }
    bench.committed(expecting("b", Some(version), writing([]))).await;
    bench.committed(expecting("c", None, change.clone())).await;
    assert_eq!(bench.commit(change).await, Answer::Conflict, "a second copy applied");
    assert_eq!(bench.keys(Scan::under("")).await, ["a", "log/0000000000000001"]);
}

pub async fn a_commit_applies_only_in_its_window(bench: &Bench) {
    let page = bench.page(Scan::key("k")).await;
    let open = Window { epoch: page.epoch, not_before: page.now };
    let early = Window { not_before: page.now + 3_600_000_000, ..open };
    let other_epoch = Window { epoch: Epoch(page.epoch.0 + 1), ..open };
    let write = |window| Commit { window: Some(window), ..writing([put("k", "")]) };
    for closed in [early, other_epoch] {
        assert_eq!(bench.commit(write(closed)).await, Answer::Conflict, "{closed:?}");
        assert_eq!(bench.record("k").await, None);
    }
    bench.committed(write(open)).await;
    tokio::time::sleep(Duration::from_millis(20)).await;
    let passed = bench.page(Scan::key("k")).await.now - page.now;
    assert!(passed >= 15_000, "the store's clock moved {passed} microseconds in 20 ms");
}

/// Whether a write under `token` applies.
async fn passes(bench: &Bench, lease: &str, token: Token) -> bool {
    let before = bench.under("").await;
    let commit = fenced(lease, token, writing([put("k", ""), append("log/", "", 1)]));
    let answer = bench.commit(commit).await;
    assert_ne!(answer, Answer::Conflict);
    assert_eq!(answer == Answer::Fenced, bench.under("").await == before, "{answer:?}");
    answer != Answer::Fenced
}

pub async fn only_the_standing_grant_passes_the_fence(bench: &Bench) {
    let (mut a, mut b) = (bench.join("a").await, bench.join("b").await);
    assert!(!passes(bench, "x", Token::MAX).await, "a lease that was never granted");
    let (first, other) = (a.take("x").await, a.take("y").await);
    b.wait("x").await;
    assert!(bench.ask("x", first, None).await);
    assert!(passes(bench, "x", first).await, "a holder that was only asked to let go");
    assert!(!passes(bench, "x", other).await, "another lease's token");
    assert!(!passes(bench, "x", Token::MAX).await, "a token from the future");
    a.release("x").await;
    assert!(!passes(bench, "x", first).await, "a released token");

    let second = b.take("x").await;
    assert!(!passes(bench, "x", first).await, "a stale token");
    assert!(passes(bench, "x", second).await);
    let conflicting = |token| fenced("x", token, expecting("k", None, writing([])));
    assert_eq!(bench.commit(conflicting(first)).await, Answer::Fenced);
    assert_eq!(bench.commit(conflicting(second)).await, Answer::Conflict);
    bench.end(b.id(), None).await;
    assert!(!passes(bench, "x", second).await, "the token of a member that was ended");

    let late = bench.join_overdue("late").await.take("z").await;
    assert!(passes(bench, "z", late).await, "the store's clock ended a grant");
}

pub async fn a_token_of_an_old_epoch_is_fenced_until_it_is_affirmed(bench: &Bench) {
    let mut a = bench.join("a").await;
    let token = a.take("x").await;
    bench.done(Call::Forget { known: None }).await;
    let epoch = a.renew(10).await.history.epoch;
    assert!(!passes(bench, "x", token).await);
    a.write(|batch| batch.affirm = Some(epoch)).await;
    assert!(passes(bench, "x", token).await);
}

pub async fn appended_records_are_numbered_and_trimmed(bench: &Bench) {
    let prefix = "é'/";
    let numbered = |numbers: std::ops::RangeInclusive<u64>| -> Vec<_> {
        numbers.map(|number| (format!("{prefix}{number:016}"), number.to_string())).collect()
    };
    let log = async || {
        let records = bench.page(super::range("é'/0", "é'/:")).await.records;
        assert!(records.is_sorted_by(|one, next| one.version < next.version), "{records:?}");
        records.iter().map(|it| (it.key.clone(), text(it))).collect::<Vec<_>>()
    };
    let neighbours = [prefix, "é'/-", "é'/:", "é'/z", "é'0"];
    bench.committed(writing(neighbours.map(|key| put(key, "")))).await;
    let next = |number: u64, keep| append(prefix, number.to_string(), keep);
    bench.committed(writing((1..=11).map(|number| next(number, u32::MAX)))).await;
    assert_eq!(log().await, numbered(1..=11));
    for (number, keep, first) in [(12, 12, 1), (13, 12, 2), (14, 3, 12), (15, 9, 12), (16, 1, 16)] {
        bench.committed(writing([next(number, keep)])).await;
        assert_eq!(log().await, numbered(first..=number));
    }
    assert_eq!(bench.under("").await.len(), neighbours.len() + 1, "a neighbour was trimmed");
}

/// Hints may be lost, so a store fails only if it keeps delivering those of a request, and not these.
pub async fn a_commit_wakes_the_holders_that_it_names(bench: &Bench) {
    let profile = profile("a", LONG);
    let mut hints = bench.cluster.store.basis.hints(profile.id);
    let mut heard = async || {
        matches!(tokio::time::timeout(Duration::from_millis(200), hints.next()).await, Ok(Some(_)))
    };
    let mut holder = bench.join_as(profile).await;
    holder.renew(10).await;
    for lease in ["v", "w", "x", "y", "z"] {
        let token = holder.take(lease).await;
        let wake = ["nobody holds this", lease, lease].map(name).into();
        bench.committed(Commit { wake, ..writing([put("k", "")]) }).await;
        if heard().await || !bench.ask(lease, token, None).await || !heard().await {
            return;
        }
    }
    panic!("the store gives hints, but none for a commit");
}

pub async fn the_limits_can_be_reached_but_not_passed(bench: &Bench) {
    let keys = |count| (0..count).map(|number| format!("{number:05}"));
    let size = MAX_COMMIT_BYTES / MAX_WRITES;
    let largest = Commit {
        expect: keys(MAX_WRITES).map(|key| (key, None)).collect(),
        ..writing(keys(MAX_WRITES).map(|key| put(&key, vec![7; size])))
    };
    bench.committed(largest).await;
    assert_eq!(bench.under("").await.len(), PAGE_RECORDS as usize);
    let last = keys(MAX_WRITES).next_back().expect("there are keys");
    assert_eq!(bench.record(&last).await.map(|record| record.value), Some(vec![7; size]));
    bench.committed(writing([Write::delete_under("")])).await;

    let commits = [
        writing([put(&"k".repeat(MAX_KEY_BYTES + 1), "")]),
        writing([put("k", ""), put("\0", "")]),
        writing([put(&char::MAX.to_string(), "")]),
        writing([put("k", vec![7; MAX_COMMIT_BYTES]), put("l", "1")]),
        writing(keys(MAX_WRITES + 1).map(|key| put(&key, ""))),
        writing([append("log/", "", 0)]),
        writing([append(&"k".repeat(MAX_KEY_BYTES - 15), "", 1)]),
        expecting("\0", None, writing([put("k", "")])),
    ];
    let scans = [0, PAGE_RECORDS + 1].map(|limit| Request::Scan(Scan { limit, ..Scan::under("") }));
    for (index, request) in commits.map(Request::Commit).into_iter().chain(scans).enumerate() {
        let result = bench.try_request(request).await.map_err(|error| error.kind());
        assert_eq!(result, Err(StoreErrorKind::Refused), "request {index}");
    }
    assert_eq!(bench.under("").await, []);
}
