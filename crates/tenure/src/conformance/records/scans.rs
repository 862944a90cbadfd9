//! What a scan returns, and in which order.

use super::{Bench, delete, expecting, fenced, put, range, text, writing};
use crate::basis::Call;
use crate::records::{Answer, MAX_KEY_BYTES, PAGE_BYTES, Record, Scan, Version, Write};

const NONE: [&str; 0] = [];

pub async fn any_keys_are_kept_apart_in_byte_order(bench: &Bench) {
    let longest = "é".repeat(MAX_KEY_BYTES / 2);
    let mut keys = vec!["", " ", "a", "A", "B", "a ", "a\u{1}", "a/b", "a-b", "ab", "a%", "a_"];
    keys.extend(["10", "9", "09", "9.0", "null", "'; --", "\"", "\\", "\\u0000", "$$", "\r\n"]);
    // UTF-16 orders the last two the other way round.
    keys.extend([&longest, "é", "e\u{301}", "ß", "ss", "\u{ffff}", "🦀"]);
    bench.committed(writing(keys.iter().map(|&key| put(key, key)))).await;
    keys.sort_unstable();
    assert_eq!(bench.keys(Scan::under("")).await, keys);
    for key in &keys {
        let found = bench.page(Scan::key(key)).await.records;
        assert_eq!(found.iter().map(text).collect::<Vec<_>>(), [*key]);
    }
    assert_eq!(bench.keys(Scan::under("a%")).await, ["a%"]);
    bench.committed(writing([Write::delete("a"), Write::delete_under("a_")])).await;
    keys.retain(|key| !["a", "a_"].contains(key));
    keys.reverse();
    assert_eq!(bench.keys(Scan { reverse: true, ..Scan::under("") }).await, keys);
}

pub async fn a_value_is_any_bytes(bench: &Bench) {
    let every_byte: Vec<u8> = (0..=u8::MAX).cycle().take(1000).collect();
    for value in [&every_byte[..], b"", b"\0", b"\\x00", b"123", b"null", b"\xff\xfe"] {
        let version = bench.committed(writing([put("k", value)])).await;
        let expected = Record { key: "k".to_owned(), value: value.to_vec(), version };
        assert_eq!(bench.record("k").await, Some(expected));
    }
}

pub async fn a_range_has_its_start_but_not_its_end(bench: &Bench) {
    bench.committed(writing(["a", "b", "c", "d"].map(|key| put(key, "")))).await;
    assert_eq!(bench.keys(range("b", "d")).await, ["b", "c"]);
    assert_eq!(bench.keys(Scan { reverse: true, ..range("b", "d") }).await, ["c", "b"]);
    assert_eq!(bench.keys(range("aa", "cc")).await, ["b", "c"]);
    for (from, until) in [("b", "b"), ("d", "a"), ("a", ""), ("bb", "c"), ("x", "z")] {
        for reverse in [false, true] {
            assert_eq!(bench.keys(Scan { reverse, ..range(from, until) }).await, NONE);
        }
        bench.committed(writing([delete(from, until)])).await;
        assert_eq!(bench.under("").await.len(), 4, "deleting from {from:?} until {until:?}");
    }
    bench.committed(writing([delete("b", "d")])).await;
    assert_eq!(bench.keys(Scan::under("")).await, ["a", "d"]);
}

async fn paged_keys(bench: &Bench, scan: Scan) -> Vec<String> {
    let join = |page: Vec<Record>| page.into_iter().map(|record| record.key).collect();
    bench.pages(scan).await.into_iter().map(join).collect()
}

pub async fn a_page_ends_at_its_limit(bench: &Bench) {
    bench.committed(writing(["a", "b", "c", "d", "e"].map(|key| put(key, "")))).await;
    let scan = |limit, reverse| Scan { limit, reverse, ..Scan::under("") };
    assert_eq!(paged_keys(bench, scan(2, false)).await, ["ab", "cd", "e"]);
    assert_eq!(paged_keys(bench, scan(2, true)).await, ["ed", "cb", "a"]);
    assert_eq!(paged_keys(bench, scan(5, false)).await, ["abcde", ""]);
}

pub async fn a_page_ends_with_the_record_that_fills_it(bench: &Bench) {
    let sizes = [("a", PAGE_BYTES - 2), ("b", 1), ("c", 1), ("d", 1)];
    bench.committed(writing(sizes.map(|(key, size)| put(key, vec![7; size])))).await;
    assert_eq!(paged_keys(bench, Scan::under("")).await, ["abc", "d"]);
    assert_eq!(paged_keys(bench, Scan { reverse: true, ..Scan::under("") }).await, ["dcba", ""]);
    bench.committed(writing([Write::delete_under("")])).await;
}

pub async fn older_records_are_left_out_before_the_limit(bench: &Bench) {
    let first = bench.committed(writing(["a", "b", "c", "d", "e"].map(|key| put(key, "")))).await;
    let second = bench.committed(writing(["b", "d"].map(|key| put(key, "")))).await;
    let scan = |newer_than, reverse| Scan { newer_than, reverse, limit: 2, ..Scan::under("") };
    assert_eq!(bench.keys(scan(Version(first.0 - 1), false)).await, ["a", "b"]);
    assert_eq!(bench.keys(scan(first, false)).await, ["b", "d"]);
    assert_eq!(bench.keys(scan(first, true)).await, ["d", "b"]);
    assert_eq!(bench.keys(scan(second, false)).await, NONE);
}

pub async fn a_page_names_the_epoch(bench: &Bench) {
    let member = bench.join("a").await;
    let old = bench.page(Scan::under("")).await.epoch;
    assert_eq!(old, member.epoch().await);
    let before = bench.committed(writing([put("k", "")])).await;
    bench.done(Call::Forget { known: None }).await;
    let page = bench.page(Scan::under("")).await;
    assert!(page.epoch > old && page.epoch == member.epoch().await, "{page:?}");
    assert!(bench.committed(expecting("k", Some(before), writing([put("k", "")]))).await > before);
}

pub async fn the_records_of_clusters_never_meet(bench: &Bench) {
    let elsewhere = Bench::new(bench.cluster.store()).await;
    let token = bench.join("a").await.take("x").await;
    let log = || super::append("log/", "", 1);
    bench.committed(writing([put("k", "here"), log(), log()])).await;
    let here = bench.under("").await;

    assert_eq!(elsewhere.under("").await, []);
    assert_eq!(elsewhere.commit(fenced("x", token, writing([]))).await, Answer::Fenced);
    elsewhere.committed(expecting("k", None, writing([put("k", "there"), log()]))).await;
    assert_eq!(elsewhere.keys(Scan::under("")).await, ["k", "log/0000000000000001"]);
    elsewhere.committed(writing([Write::delete_under("")])).await;
    assert_eq!(bench.under("").await, here);
}
