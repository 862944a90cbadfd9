//! Grants, releases, and the batches that carry them.

use super::bench::{Actor, Bench, batch, claim, name};
use crate::Token;
use crate::basis::{Batch, Call, Claim, MAX_VALUE_BYTES, Outcome, Publication, Reply};

pub async fn a_lease_has_one_holder(bench: &Bench) {
    let (mut a, mut b) = (bench.join("same").await, bench.join("same").await);
    let token = a.take("x").await;
    assert_eq!(a.take("x").await, token, "a repeated claim is the same grant");
    b.wait("x").await;
    let outcome = b.bid(Claim { wait: false, ..claim("x") }).await;
    assert!(matches!(&outcome, Outcome::Busy(holder) if holder.id() == a.id()), "{outcome:?}");
    assert_eq!(bench.line("x").await, [], "a claimant that hears 'busy' is not in line");

    b.release("x").await;
    b.release("never claimed").await;
    assert_eq!(bench.grant("x").await.token, token, "another member's release ended the grant");
    a.release("x").await;
    assert_eq!(bench.read("x").await, None);
    b.take("x").await;
    assert_eq!(bench.read("x").await.expect("it is held").predecessor, None);
}

pub async fn tokens_rise_and_exceed_the_floor(bench: &Bench) {
    let mut a = bench.join("a").await;
    let mut last = a.take("x").await;
    for ahead in [None, None, Some(0), Some(5_000_000), None] {
        let floor = ahead.map_or(0, |ahead| last.get() + ahead);
        let written = a.write(|batch| {
            (batch.floor, batch.releases, batch.claims) =
                (floor, vec![name("x")], vec![claim("x")]);
        });
        let [Outcome::Granted(token)] = written.await.outcomes[..] else { panic!("no grant") };
        assert!(token > last && token.get() > floor, "{token} after {last}, floor {floor}");
        last = token;
    }
    bench.end(a.id(), None).await;
    assert!(bench.join("b").await.take("x").await > last);
}

pub async fn a_batch_applies_only_in_step(bench: &Bench) {
    let mut a = bench.join("a").await;
    a.take("kept").await;
    a.write(|batch| batch.seq = 10).await;
    let change = |after, seq| {
        let (releases, claims) = (vec![name("kept")], vec![claim("new")]);
        Call::Write(Batch { releases, claims, ..batch(a.id(), after, seq) })
    };
    let history = a.survey().await.0.history;
    // One that a later attempt overtook, and one that follows a batch which the store lacks.
    for (after, seq) in [(2, 9), (11, 12)] {
        assert_eq!(bench.call(change(after, seq)).await, Reply::OutOfStep(history));
        assert!(bench.read("kept").await.is_some() && bench.read("new").await.is_none());
        assert_eq!(a.survey().await.0.seq, 10);
    }
    // An attempt, its copy, and its retry.
    let first = bench.call(change(10, 11)).await;
    assert!(matches!(first, Reply::Written(_)), "{first:?}");
    assert_eq!(bench.call(change(10, 11)).await, first);
    assert_eq!(bench.call(change(10, 13)).await, first);
    assert_eq!(a.survey().await.0.seq, 13);
}

pub async fn an_audit_lists_every_stake(bench: &Bench) {
    let (mut a, mut b) = (bench.join("a").await, bench.join("b").await);
    b.take("awaited").await;
    b.take("other").await;
    a.take("released").await;
    let held = a.take("held").await;
    assert_eq!(a.write(|_| ()).await.stakes, []);
    let written = a.write(|batch| {
        (batch.releases, batch.claims) = (vec![name("released")], vec![claim("awaited")]);
        batch.audit = true;
    });
    let mut stakes = written.await.stakes;
    stakes.sort();
    assert_eq!(stakes, [(name("awaited"), None), (name("held"), Some(held))]);
}

async fn publish(by: &mut Actor<'_>, token: Token, value: &str) {
    let publication = Publication { name: name("x"), token, value: value.to_owned() };
    by.write(|batch| batch.publications.push(publication)).await;
}

pub async fn a_value_belongs_to_one_grant(bench: &Bench) {
    let (mut a, mut b) = (bench.join("a").await, bench.join("b").await);
    let old = a.take("x").await;
    for value in [&"é".repeat(MAX_VALUE_BYTES / 2), "", "null", "'\"\\\n$$"] {
        publish(&mut a, old, value).await;
        publish(&mut b, old, "not the holder").await;
        assert_eq!(bench.grant("x").await.value.as_deref(), Some(value));
    }
    a.release("x").await;
    a.take("x").await;
    publish(&mut a, old, "late").await;
    assert_eq!(bench.grant("x").await.value, None);
}

pub async fn an_ask_reaches_the_holder_and_takes_nothing(bench: &Bench) {
    let (mut a, mut b) = (bench.join("a").await, bench.join("b").await);
    let (token, other) = (a.take("x").await, a.take("y").await);
    b.wait("x").await;
    assert!(!bench.ask("x", other, None).await && !bench.ask("z", token, None).await);
    assert_eq!(a.renew(10).await.asked, []);

    assert!(bench.ask("x", token, None).await && bench.ask("x", token, None).await);
    assert_eq!(a.renew(11).await.asked, [(name("x"), token)]);
    assert_eq!(a.survey().await.0.asked, [(name("x"), token)]);
    assert_eq!(b.renew(10).await.asked, []);
    let grant = bench.grant("x").await;
    assert!(grant.asked && grant.token == token, "{grant:?}");

    a.release("x").await;
    assert!(!bench.ask("x", token, None).await, "an ended grant does not stand");
    b.take("x").await;
    assert!(!bench.ask("x", token, None).await && !bench.grant("x").await.asked);
    assert_eq!(a.renew(12).await.asked, []);
}
