//! Lists, names, clusters and turns.

use std::time::Duration;

use super::bench::{Bench, LONG, claim, name};
use crate::basis::{Call, PAGE, Reply};
use crate::{Lease, Name, random_id};

fn names(leases: &[Lease]) -> Vec<&str> {
    leases.iter().map(|lease| lease.name.as_str()).collect()
}

pub async fn lists_are_paged_in_byte_order(bench: &Bench) {
    let (mut a, mut b) = (bench.join("a").await, bench.join("b").await);
    let prefixes = ["a", "B", "é", "_", "\u{ffee}", "\u{1f512}"].iter().cycle();
    let mut all: Vec<_> = prefixes.zip(0..PAGE + 40).map(|(it, n)| format!("{it}{n}")).collect();
    for part in all.chunks(PAGE / 4) {
        a.write(|batch| batch.claims = part.iter().map(|it| claim(it)).collect()).await;
    }
    // Some are held, some held and awaited, and some only awaited.
    b.write(|batch| batch.claims = all[..60].iter().map(|it| claim(it)).collect()).await;
    a.write(|batch| batch.releases = all[..30].iter().map(|it| name(it)).collect()).await;
    all.sort();
    assert_eq!(names(&bench.list(None).await), all[..PAGE]);
    assert_eq!(names(&bench.list(Some(name(&all[PAGE - 1]))).await), all[PAGE..]);
    assert_eq!(names(&bench.list(Some(name(&format!("{} ", all[99])))).await), all[100..]);
    assert_eq!(bench.list(all.last().map(|it| name(it))).await, []);
}

pub async fn any_name_stays_text(bench: &Bench) {
    let [longest, widest] = ["x".repeat(Name::MAX_BYTES), "\u{1f512}".repeat(Name::MAX_BYTES / 4)];
    let alike = ["a", "A", "a ", " ", "é", "e\u{301}", "1", "01", "1.0", "null", "NULL"];
    let syntax = ["'; --", "\"", "\\", "\\u0000", "$$", "%_*", "{a,b}", "../a", "\n\t\u{1b}"];
    let mut all = [&alike[..], &syntax, &[&longest, &widest]].concat();
    let mut standby = bench.join("standby").await;
    for text in &all {
        let mut holder = bench.join(text).await;
        let token = holder.take(text).await;
        standby.wait(text).await;
        assert!(bench.ask(text, token, None).await);
        assert_eq!(holder.renew(10).await.asked, [(name(text), token)]);
        assert_eq!(bench.grant(text).await.holder.label(), text);
        holder.release(text).await;
    }
    all.sort_unstable();
    assert_eq!(names(&bench.list(None).await), all);
}

pub async fn clusters_never_meet(bench: &Bench) {
    let elsewhere = Bench::new(bench.cluster.store()).await;
    let mut here = bench.join("a").await;
    let token = here.take("x").await;
    assert_eq!(elsewhere.call(Call::Survey { member: here.id() }).await, Reply::Gone);
    assert_eq!(elsewhere.list(None).await, []);
    assert!(!elsewhere.ask("x", token, None).await);

    let mut there = elsewhere.join_as(here.profile.clone()).await;
    let other = there.take("x").await;
    assert!(other != token && elsewhere.ask("x", other, None).await);
    assert_eq!(here.renew(10).await.asked, []);
    assert_eq!(here.write(|batch| batch.audit = true).await.stakes, [(name("x"), Some(token))]);
    assert!(bench.turn("x", LONG, random_id()).await);
    assert!(elsewhere.turn("x", LONG, random_id()).await);
    elsewhere.finish().await;
    assert_eq!(bench.grant("x").await.token, token);
}

pub async fn a_period_has_one_turn(bench: &Bench) {
    let (first, second) = (random_id(), random_id());
    for (lease, period) in [("x", LONG), ("for ever", Duration::MAX)] {
        assert!(bench.turn(lease, period, first).await);
        assert!(!bench.turn(lease, period, second).await);
        assert!(bench.turn(lease, period, first).await, "a retry lost its turn");
    }
    assert_eq!(bench.read("x").await, None, "a turn is no lease");

    // Callers that always come early get no extra turn.
    let (period, start) = (Duration::from_millis(100), std::time::Instant::now());
    for _ in 0..4 {
        while !bench.turn("often", period, random_id()).await {
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
    }
    assert!(start.elapsed() >= period * 3 - period / 8, "four turns in {:?}", start.elapsed());
}
